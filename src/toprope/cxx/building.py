"""How Ascend C is built: the compiler's flags, and what its complaints mean."""

import ctypes
import re
from collections.abc import Sequence
from pathlib import Path

from toprope.cxx import bridge
from toprope.cxx.headers import include_dir
from toprope.cxx.rewriting import rewrite
from toprope.cxx.unmodelled import explain
from toprope.toolchain import CompileError, Unit, build_library

# The sanitizers only insert calls. native/kernel.cpp answers them, and none of their libraries is linked.
_CHECKS = (
    "-fsanitize=kernel-address,signed-integer-overflow,integer-divide-by-zero",
    "--param=asan-instrumentation-with-call-threshold=0",
)
# The vendor's compiler is clang, which accepts some code that g++ frowns on.
_DIALECT = ("-fpermissive", "-Wno-narrowing", "-fno-strict-aliasing", "-fno-plt")
_KEEP_CALLERS = "-fno-optimize-sibling-calls"  # lines are found by return addresses, also if the user adds -O2
_DEBUG_FORMAT = "-gdwarf-4"  # in version 5, addr2line mistakes the first file of a unit for the compiler's input


def under_debugger() -> bool:
    return not re.search(r"TracerPid:\s*0\n", Path("/proc/self/status").read_text())


def host_flags() -> list[str]:
    return [*_DIALECT, _KEEP_CALLERS, _DEBUG_FORMAT, "-g" if under_debugger() else "-g1"]


def unit(
    path: Path,
    *,
    prelude: str,
    text: str | None = None,
    defines: Sequence[str] = (),
    include_dirs: Sequence[Path] = (),
) -> Unit:
    """A source that may hold kernels or launches. `prelude` names one of our headers, to be precompiled."""
    headers = include_dir()
    return Unit(path, text, defines, [*include_dirs, headers], [*_CHECKS, *host_flags()], headers / prelude, rewrite)


def build(units: Sequence[Unit], link: Sequence[str | Path] = ()) -> Path:
    """Like `build_library`, but code that fails for want of something unmodelled raises UnsupportedError."""
    try:
        return build_library(units, link)
    except CompileError as error:
        raise explain(error) from None


def load(units: Sequence[Unit], link: Sequence[str | Path] = ()) -> ctypes.CDLL:
    return bridge.load(build(units, link))

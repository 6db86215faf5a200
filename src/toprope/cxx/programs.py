"""Build a C++ program and run its main."""

import ctypes
import re
from collections.abc import Sequence
from functools import partial
from os import PathLike, fsencode
from pathlib import Path

from toprope.cxx import bridge, building, isolation
from toprope.engine import machine
from toprope.errors import BuildError, UsageError
from toprope.toolchain import Unit, read_source

Paths = Sequence[str | PathLike[str]]

SUFFIXES = (".asc", ".aicpu", ".cpp", ".cc", ".cxx", ".c", ".cce")
_KERNEL_CODE = re.compile(r"kernel_operator|__global__|__aicore__|<<<")


def run_program(
    sources: Paths,
    args: Sequence[str] = (),
    defines: Sequence[str] = (),
    include_dirs: Paths = (),
    *,
    link: Sequence[Path] = (),
) -> int:
    """Returns the program's exit status. Findings and launches go to the current session, a crash among them."""
    from toprope.cxx import operators

    directories = [*map(Path, include_dirs), operators.include_dir()]
    library = building.build([_unit(Path(source), defines, directories) for source in sources], link)
    bridge.runtime()
    machine.load()
    main = partial(_main, library, [str(sources[0]), *args])
    return main() if building.under_debugger() else isolation.run(main)


def _unit(source: Path, defines: Sequence[str], include_dirs: Sequence[Path]) -> Unit:
    if source.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{source} is not a C++ source; those end in {', '.join(SUFFIXES)}")
    has_kernels = source.suffix.lower() in (".asc", ".aicpu", ".cce") or _KERNEL_CODE.search(read_source(source))
    prelude = "program_prelude.h" if has_kernels else "host_prelude.h"
    return building.unit(source, prelude=prelude, defines=defines, include_dirs=include_dirs)


def _main(library: Path, words: Sequence[str]) -> int:
    bridge.runtime().toprope_unbuffer()
    main = getattr(bridge.load(library), "main", None)
    if main is None:
        raise BuildError("the program has no main function; name the source that holds it too")
    buffers = [ctypes.create_string_buffer(fsencode(word)) for word in words]
    argv = (ctypes.c_size_t * (len(words) + 1))(*map(ctypes.addressof, buffers))
    call = bridge.Callback(bridge.address_of("toprope_main"), ctypes.cast(main, ctypes.c_void_p).value or 0)
    return int(call(len(words), ctypes.addressof(argv))) & 0xFF

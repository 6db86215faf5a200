"""Build a C++ program and run its main."""

import ctypes
import re
from collections.abc import Sequence
from functools import partial
from os import PathLike, fsencode
from pathlib import Path

from toprope.cxx import bridge, building, isolation
from toprope.cxx.launchers import launchers, mentioned_kernels
from toprope.engine import machine
from toprope.errors import BuildError, UsageError
from toprope.toolchain import Unit, cached_tree, read_source

Paths = Sequence[str | PathLike[str]]

SUFFIXES = (".asc", ".aicpu", ".cpp", ".cc", ".cxx", ".c", ".cce")
_BUILT = (".o", ".a", ".so")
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

    files = [file for source in map(Path, sources) for file in files_of(source)]
    built = [file.absolute() for file in files if file.suffix in _BUILT]
    units = _units(
        [file for file in files if file.suffix not in _BUILT],
        defines,
        [*map(Path, include_dirs), operators.include_dir()],
    )
    return run_library(building.build(units, [*built, *link]), [str(sources[0]), *args])


def run_library(library: Path, words: Sequence[str]) -> int:
    """Run the main of a built program, whose name is the first of `words`."""
    bridge.runtime()
    machine.load()
    main = partial(_main, library, words)
    return main() if building.under_debugger() else isolation.run(main)


def files_of(source: Path) -> list[Path]:
    """A folder stands for the sources directly in it."""
    if not source.is_dir() and source.suffix.lower() not in SUFFIXES + _BUILT:
        raise UsageError(f"{source} is not a C++ source; those end in {', '.join(SUFFIXES)}")
    files = (
        sorted(file for file in source.iterdir() if file.suffix.lower() in SUFFIXES) if source.is_dir() else [source]
    )
    if not files:
        raise UsageError(f"{source} holds no C++ source")
    return files


def _units(sources: Sequence[Path], defines: Sequence[str], include_dirs: Sequence[Path]) -> list[Unit]:
    texts = {source: read_source(source) for source in sources}
    kernels, headers = mentioned_kernels(texts.values()), {}
    for source, text in texts.items():
        for launcher in launchers(text, kernels):
            headers[launcher.header_name] = launcher.header
            texts[source] += launcher.definition
    directories = [*include_dirs, *([cached_tree(headers)] if headers else [])]

    def unit(source: Path, text: str) -> Unit:
        has_kernels = source.suffix.lower() in (".asc", ".aicpu", ".cce") or _KERNEL_CODE.search(text)
        prelude = "program_prelude.h" if has_kernels else "host_prelude.h"
        changed = text if headers else None  # a unit with its own text gets a new place in the cache at each edit
        return building.unit(source, prelude=prelude, text=changed, defines=defines, include_dirs=directories)

    return [unit(source, text) for source, text in texts.items()]


def _main(library: Path, words: Sequence[str]) -> int:
    bridge.runtime().toprope_unbuffer()
    main = getattr(bridge.load(library), "main", None)
    if main is None:
        raise BuildError("the program has no main function; name the source that holds it too")
    buffers = [ctypes.create_string_buffer(fsencode(word)) for word in words]
    argv = (ctypes.c_size_t * (len(words) + 1))(*map(ctypes.addressof, buffers))
    call = bridge.Callback(bridge.address_of("toprope_main"), ctypes.cast(main, ctypes.c_void_p).value or 0)
    return int(call(len(words), ctypes.addressof(argv))) & 0xFF

"""Builds host code. Sources of other folders join as they are needed, and what nothing defines fails only if called."""

import ctypes
import re
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NoReturn

from toprope.cxx import bridge, building
from toprope.cxx.folders.layout import Folder, code_of
from toprope.cxx.headers import include_dir
from toprope.errors import BuildError, UnsupportedError
from toprope.toolchain import CompileError, Unit, compile_unit, demangle

_CLASS_TABLES = ("_ZTV", "_ZTI")  # the symbols of a class's virtual functions and of its type
_VIRTUAL_FUNCTIONS = 64


@dataclass(frozen=True)
class Options:
    """The user's -D and -I."""

    defines: tuple[str, ...] = ()
    include_dirs: tuple[Path, ...] = ()


def host_unit(folder: Folder, source: Path, options: Options, prelude: str, *more: Path) -> Unit:
    """A source has the same unit whichever folder needs it, so that it is built once."""
    dirs = [*options.include_dirs, *folder.host_dirs(), *more, include_dir()]
    dirs += folder.declaration_dirs()
    return Unit(
        source,
        None,
        options.defines,
        dirs,
        [*building.host_flags(), "-fsanitize=integer-divide-by-zero"],
        include_dir() / prelude,
    )


def link(
    units: Sequence[Unit],
    spare: Mapping[Path, Unit],
    support: Sequence[Path | str],
    *,
    preferred: Collection[Path] = (),
    doubtful: Collection[Path] = (),
) -> Path:
    """A library of `units`, and of those in `spare` that define a function that it would lack.

    `preferred` sources replace even what `support` defines, and `doubtful` ones are left out if they do not compile.
    """
    units, spare = list(units), dict(spare)
    libraries = [ctypes.CDLL(None), bridge.runtime(), *(bridge.load(one) for one in support if isinstance(one, Path))]
    while True:
        library = building.build(units, support)
        wanted = _wanted_functions(library)
        missing = [symbol for symbol in wanted if not any(hasattr(one, symbol) for one in libraries)]
        own = [path for path in spare if path in preferred]
        found = [path for symbol in missing for path in defining(spare, _bare(wanted[symbol]))]
        found += [path for name in wanted.values() if name.startswith("l0op::") for path in defining(own, _bare(name))]
        if not found:
            break
        joining = map(spare.pop, dict.fromkeys(found))
        units += [unit for unit in joining if unit.path not in doubtful or _compiles(unit)]
    if not missing:
        return library
    text = '#include "toprope/bridge.h"\n' + "".join(map(_stand_in, missing))
    return building.build([*units, Unit(include_dir() / "missing.cpp", text, (), [include_dir()])], support)


def _bare(name: str) -> str:
    """The function's own name, or the class of a table."""
    return re.sub(r"\[abi:\w+]|.* for ", "", name).partition("(")[0].rpartition("::")[2]


def _compiles(unit: Unit) -> bool:
    try:
        return bool(compile_unit(unit))
    except CompileError:
        return False


def _stand_in(symbol: str) -> str:
    body = f'{{ toprope::call("folders.linking.refuse_call", "{symbol}"); }}'
    if not symbol.startswith(_CLASS_TABLES):
        return f'extern "C" void {symbol}() {body}\n'
    return f"static void any{symbol}() {body}\nvoid (*{symbol}[])() = {{{f'any{symbol}, ' * _VIRTUAL_FUNCTIONS}}};\n"


def defining(sources: Iterable[Path], name: str) -> list[Path]:
    """The first source with a body for the function `name`, or for a method of the class."""
    pattern = rf"(?:\w\s+|[*&>:]\s*){re.escape(name)}(?:::\w+)?\s*\([^;{{}}]*\)\s*(?:const\s*)?{{"
    return mentioning((path for path in sources if name in code_of(path)), pattern)[:1]


def mentioning(sources: Iterable[Path], pattern: str) -> list[Path]:
    return [path for path in sources if re.search(pattern, code_of(path))]


def refuse_call(symbol: str) -> NoReturn:
    name = demangle(symbol)
    if name.startswith("l0op::DSA"):
        raise UnsupportedError(f"{name.partition('(')[0]} is a DSA task, and those are not modelled")
    if name.startswith(("l0op::", "aclnn")):
        raise UnsupportedError(f"{name.partition('(')[0]} is one of CANN's own operators, and is not modelled")
    raise BuildError(f"the operator needs {name}, which none of its sources for this chip defines")


def _symbols(library: Path, *options: str) -> list[str]:
    listing = subprocess.run(["nm", "-D", *options, str(library)], capture_output=True, text=True, check=True).stdout
    return [line.split(maxsplit=1)[-1] for line in listing.splitlines()]


@cache
def _wanted_functions(library: Path) -> dict[str, str]:
    """Undefined symbols with their readable names. Those of the system's libraries are listed with a version."""
    pairs = zip(_symbols(library, "-up"), _symbols(library, "-upC"), strict=True)
    return {
        symbol: name
        for symbol, name in pairs
        if ("(" in name or symbol.startswith(("aclnn", *_CLASS_TABLES))) and "@" not in symbol
    }

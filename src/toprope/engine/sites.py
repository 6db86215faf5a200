"""Numbers for source lines. The engine works with the numbers, and reports turn them back."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import CodeType

from toprope.engine.core.python_entry import INSIDE_TOPROPE
from toprope.engine.core.state import MAX_SITES
from toprope.errors import UnsupportedError
from toprope.findings import Site

_DIALECT = tuple(str(Path(__file__).parents[1] / package) for package in ("asc", "engine"))

LazySite = Callable[[], Site]  # for lines that are costly to look up, and that most runs never report

_sites: list[Site | LazySite] = [Site("<unknown>", 0)]
_numbers: dict[Site | LazySite, int] = {}
_known_code: dict[int, CodeType] = {}  # the engine remembers code by its address, so it must stay alive


def number_of(site: Site | LazySite) -> int:
    if site not in _numbers:
        if len(_sites) == MAX_SITES:
            raise UnsupportedError(f"kernels with more than {MAX_SITES:,} lines in one process are not modelled")
        _numbers[site] = len(_sites)
        _sites.append(site)
    return _numbers[site]


def python_site(code: CodeType, offset: int) -> int:
    _known_code[id(code)] = code
    if code.co_filename.startswith(_DIALECT):
        return INSIDE_TOPROPE
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return number_of(Site(code.co_filename, line or code.co_firstlineno))


def site_at(number: int, note: str = "") -> Site:
    site = _sites[number]
    if not isinstance(site, Site):
        site = _sites[number] = site()
    return replace(site, note=note)

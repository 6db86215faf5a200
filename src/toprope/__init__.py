"""Run, check and profile Ascend operators on any CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toprope.errors import AclError as AclError
    from toprope.errors import KernelError as KernelError
    from toprope.errors import UnsupportedError as UnsupportedError
    from toprope.findings import Finding as Finding
    from toprope.sessions import session as session

# Names load on first use, so that `toprope --help` does not pay for NumPy and LLVM.
_HOMES = {
    "AclError": "errors",
    "KernelError": "errors",
    "UnsupportedError": "errors",
    "Finding": "findings",
    "session": "sessions",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("asc", "ops"):
        return import_module(f"toprope.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'toprope' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"toprope.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "asc", "ops"]

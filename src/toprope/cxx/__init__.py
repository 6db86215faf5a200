"""Ascend C programs: built with the system compiler, and run on the same engine as Python kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toprope.cxx.folders.running import run_folders as run_folders
    from toprope.cxx.kernels import load_kernel as load_kernel
    from toprope.cxx.programs import run_program as run_program

_HOMES = {"load_kernel": "kernels", "run_folders": "folders.running", "run_program": "programs"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'toprope.cxx' has no attribute {name!r}")
    return getattr(import_module(f"toprope.cxx.{_HOMES[name]}"), name)

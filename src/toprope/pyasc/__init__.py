"""For programs that were written for pyasc: `import asc` means `toprope.asc`, and PyTorch gets an `npu` device."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType

from toprope.errors import UnsupportedError


class _Alias(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "asc":
            return None
        if find_spec(f"toprope.{name}") is None:
            raise UnsupportedError(f"pyasc's module {name} is not modelled")
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(f"toprope.{module.__name__}")


class _TorchWatcher(MetaPathFinder, Loader):
    """Waits for the program to import PyTorch, which takes seconds that other programs should not pay."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        is_installed = name in ("torch", "torch_npu") and PathFinder.find_spec("torch")
        return ModuleSpec(name, self) if is_installed else None

    def exec_module(self, module: ModuleType) -> None:
        sys.meta_path.remove(self)
        del sys.modules[module.__name__]
        _map_npu()


def _map_npu() -> None:
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # a real torch_npu would look for a device
    import_module("toprope.npu").install()


def install() -> None:
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())
        sys.path.insert(0, os.path.join(os.path.dirname(__file__), "on_path"))
        if "torch" in sys.modules:
            _map_npu()
        else:
            sys.meta_path.insert(0, _TorchWatcher())

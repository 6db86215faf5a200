"""The Python end of include/toprope/bridge.h: what C++ calls, and how Python calls C++.

A handle is the address of a cell that holds a Python object. To C++ it is a pointer to a `toprope::Object`, so a class
like `aclTensor` can derive from that and forward its methods. One object has one handle, valid until it is released.
"""

import ctypes
import os
import re
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from toprope.errors import TopropeError
from toprope.toolchain import CompileError, Unit, build_library, demangle

_QUARANTINE = 1 << 16


class ProgramError(TopropeError):
    """The user's C++ code crashed, or threw an exception that it did not catch."""


@cache
def runtime_library() -> Path:
    from toprope.cxx.headers import include_dir

    sources = sorted(Path(__file__).with_name("native").glob("*.cpp"))
    return build_library(
        [Unit(source, include_dirs=[include_dir()], flags=["-O2", "-fno-semantic-interposition"]) for source in sources]
    )


@cache
def runtime() -> ctypes.PyDLL:
    """The compiled half of the headers, which every loaded library links to."""
    library = ctypes.PyDLL(str(runtime_library()), os.RTLD_GLOBAL)
    library.toprope_connect(ctypes.py_object(sys.modules[__name__]))
    library.toprope_enter.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object]
    library.toprope_enter.restype = ctypes.py_object
    return library


@cache
def address_of(function: str) -> int:
    return ctypes.cast(runtime()[function], ctypes.c_void_p).value or 0


class _Stranded(threading.local):
    errors: list[BaseException] | None = None  # a list while this thread is loading a library


_stranded = _Stranded()
on_stranded: Callable[[BaseException], None] = traceback.print_exception


def load(library: Path) -> ctypes.CDLL:
    """Load a built library, which runs its static initialisers. The first error in one of those is raised here."""
    runtime()
    outer, errors = _stranded.errors, list[BaseException]()
    _stranded.errors = errors
    try:
        loaded = ctypes.CDLL(str(library), os.RTLD_NOW)
    except OSError as error:
        missing = re.search(r"undefined symbol: (\S+)", str(error))
        reason = f"undefined reference to '{demangle(missing[1])}'" if missing else str(error)
        raise CompileError("the program does not link", reason) from None
    finally:
        _stranded.errors = outer
    if errors:
        raise errors[0]
    return loaded


def strand(error: BaseException) -> None:
    """Take an error that has no Python caller to go to."""
    if _stranded.errors is None:
        on_stranded(error)
    else:
        _stranded.errors.append(error)


def raise_uncaught(what: bytes) -> None:
    raise ProgramError(f"uncaught C++ exception: {what.decode(errors='replace')}")


@dataclass(frozen=True)
class Callback:
    """A C++ function, as `toprope::callback` passes it. Other Python threads run while it does."""

    body: int
    data: int

    def __call__(self, *args: Any) -> Any:
        return runtime().toprope_enter(self.body, self.data, args)


@cache
def find(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"toprope.cxx.{module}"), name)


def forward(header: str, index: int, caller: int, addresses: int) -> None:
    find(header).call(index, caller, addresses)


_strings: dict[str, ctypes.Array[ctypes.c_char]] = {}


def c_string(text: str | None) -> int:
    """The address of a copy of `text` that lives as long as the process."""
    if text is None:
        return 0
    return ctypes.addressof(_strings.setdefault(text, ctypes.create_string_buffer(text.encode())))


_Cell: Any = ctypes.py_object * 1
_cells: dict[int, Any] = {}  # by the object's id
_targets: dict[int, Any] = {}  # by handle
_released: deque[Any] = deque(
    maxlen=_QUARANTINE
)  # kept for a while, so that a stale handle is not mistaken for a new one


def handle(value: object) -> int:
    if value is None:
        return 0
    address = ctypes.addressof(_cells.get(id(value)) or _cells.setdefault(id(value), _Cell(value)))
    _targets[address] = value
    return address


def target(address: int) -> Any:
    """The object behind a handle. Raises KeyError if it was released, or never was one."""
    return _targets[address] if address else None


def release(value: object) -> None:
    if (cell := _cells.pop(id(value), None)) is not None:
        del _targets[ctypes.addressof(cell)]
        cell[0] = Ellipsis  # any use from C++ now fails, and the object can go
        _released.append(cell)

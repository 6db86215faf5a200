"""The one simulated device of this process, and the native library that works on it."""

import ctypes
import functools
import mmap
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from toprope.dtypes import DTYPES
from toprope.engine.core import gm_races, lifecycle, log, polling, python_entry, replay
from toprope.engine.core import issue as native_entry
from toprope.engine.core.races import PLANE
from toprope.engine.core.state import MEMORY_BYTES, PIPES, Core, Machine, Shade, Table
from toprope.engine.memory import POISON, bytes_at
from toprope.native.jit import Library
from toprope.native.language import Struct, address_of, fill_bytes, words_at

LIBRARY = Library(
    "the engine",
    python_entry.issue_from_python,
    python_entry.current_site,
    native_entry.issue,
    lifecycle.reset,
    lifecycle.start_block,
    lifecycle.finish_block,
    log.log_sync,
    polling.undo_unordered,
    polling.redo,
    gm_races.search_races,
    replay.replay,
)
OUTSIDE_KERNEL = "this call works only inside a kernel, launched as kernel[cores](...)"
_METH_FASTCALL = 0x80


class LaunchStopped(BaseException):
    """Unwinds a kernel whose launch cannot go on. The launch itself knows why."""


def zeroed_pages(size: int) -> NDArray[np.uint8]:
    """Memory that costs nothing until it is touched."""
    return np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), np.uint8)


machine = Machine()
ADDRESS = address_of(machine)
_spare_shadow = zeroed_pages(MEMORY_BYTES)
machine.spare_shadow = _spare_shadow.ctypes.data
machine.none, machine.tuple_type, machine.type_word = id(None), id(tuple), object.__basicsize__ // 8 - 1
machine.items_word = tuple.__basicsize__ // 8
for _dtype in DTYPES:
    machine.dtype_bits[_dtype.code] = _dtype.bits


class _Self(int):
    def __call__(self) -> NoReturn:
        if machine.core:
            raise LaunchStopped
        raise RuntimeError(OUTSIDE_KERNEL)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


# Importing compiles nothing: until `load`, the function only calls its `self`.
_definition = _MethodDefinition(
    b"issue", ctypes.cast(ctypes.pythonapi.PyObject_CallNoArgs, ctypes.c_void_p), _METH_FASTCALL
)
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
issue: Callable[..., Any] = _new_builtin(("PyCFunction_NewEx", ctypes.pythonapi))(
    ctypes.addressof(_definition), _Self(ADDRESS), None
)
"""Hand the engine one record, as integers and tuples of integers. `engine.core.records` gives the layouts."""


@functools.cache
def load() -> None:
    _definition.code = LIBRARY.address(python_entry.issue_from_python)
    call(lifecycle.reset)


def call(function: Callable[..., int | None], *arguments: int) -> int:
    """Call an export of the library that takes the machine first."""
    return LIBRARY.function(function, hold_gil=True)(ADDRESS, *arguments)


def current_site() -> int:
    """The number of the user's line that the running kernel has reached."""
    return call(python_entry.current_site)


def rows(table: Table, item: type[Struct] | None = None) -> NDArray[Any]:
    """A view of a table of structs, or of words. It lasts until the table grows or the launch ends."""
    if table.overflowed:
        raise MemoryError("the record of this launch does not fit in memory")
    layout = item.layout() if item else np.dtype(np.int64)
    return bytes_at(table.data, table.count * layout.itemsize).view(layout) if table.count else np.empty(0, layout)


class CoreSlot:
    """The memory of one running block. Blocks that never wait for each other all take turns in one."""

    def __init__(self, number: int) -> None:
        planes = 2 * PIPES * 8
        sizes = (MEMORY_BYTES, MEMORY_BYTES, planes * PLANE, planes * PLANE, planes * MEMORY_BYTES)
        self._pages = [zeroed_pages(size) for size in sizes]
        ub, shadow, *histories = (pages.ctypes.data for pages in self._pages)
        fill_bytes(ub, POISON, MEMORY_BYTES)
        fill_bytes(shadow, Shade.FRESH, MEMORY_BYTES)
        self.number = number
        self.core = Core(ub, shadow, *map(words_at, histories))

    def enter(self) -> None:
        machine.core, machine.bench.ub = ctypes.pointer(self.core), self.core.ub  # type: ignore[assignment]

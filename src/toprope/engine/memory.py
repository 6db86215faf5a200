"""Global memory: device allocations, and the spans of memory that a launch receives."""

import bisect
import ctypes
import threading
import weakref
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from toprope.dtypes import DType, uint8

POISON = 0xFF  # a NaN in every float type
ALLOCATION_ALIGNMENT = 512

Bytes = NDArray[np.uint8]


class Role(IntEnum):
    """What the caller knows of an argument. A direct launch knows nothing."""

    UNKNOWN = 0
    INPUT = 1
    OUTPUT = 2  # the kernel must write all of it
    PARTIAL_OUTPUT = 3  # in place, scattered or of variable length
    WORKSPACE = 4  # may hold undefined bytes


class Span(NamedTuple):
    """The bytes of global memory that one kernel argument may touch."""

    address: int
    size: int
    dtype: DType = uint8
    role: Role = Role.UNKNOWN
    name: str = ""
    writable: bool = True


def bytes_at(address: int, size: int) -> Bytes:
    return np.frombuffer(cast(bytes, (ctypes.c_char * size).from_address(address)), np.uint8)


def aligned_bytes(size: int) -> Bytes:
    raw = np.empty(size + ALLOCATION_ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALLOCATION_ALIGNMENT
    return raw[start : start + size]


def bit_runs(bitmap: Bytes, start: int, size: int) -> list[tuple[int, int]]:
    """The runs of set bits among `size` bits from `start`, as (first, end) counted from `start`."""
    window = bitmap[start // 8 : (start + size + 7) // 8]
    if not window.any():
        return []
    if window.min() == 0xFF:
        return [(0, size)] if size else []
    bits = np.unpackbits(window, bitorder="little")[start % 8 :][:size]
    edges = np.flatnonzero(np.diff(bits, prepend=np.uint8(0), append=np.uint8(0))).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


class Allocation:
    """Device memory. It starts poisoned and undefined, and lives as long as this object does."""

    def __init__(self, size: int) -> None:
        self.bytes = aligned_bytes(size)
        self.bytes.fill(POISON)
        self.address: int = self.bytes.ctypes.data
        self.size = size
        self.undefined: Bytes | None = None  # a bit for each byte; None when all are defined
        self.mark(0, size, defined=False)
        _register(self)

    def mark(self, offset: int, size: int, *, defined: bool = True) -> None:
        """Note that the host or a replayed launch wrote these bytes, or that their contents no longer count."""
        if defined and (self.undefined is None or size == self.size):
            self.undefined = None
            return
        if self.undefined is None:
            self.undefined = np.zeros(self.size // 8 + 1, np.uint8)
        first, last = offset // 8, (offset + size) // 8
        head, tail = 0xFF << offset % 8 & 0xFF, (1 << (offset + size) % 8) - 1
        self.undefined[first + 1 : last] = 0 if defined else 0xFF
        for index, bits in [(first, head & tail)] if first == last else [(first, head), (last, tail)]:
            self.undefined[index] = self.undefined[index] & (0xFF ^ bits) if defined else self.undefined[index] | bits

    def undefined_ranges(self, offset: int, size: int) -> list[tuple[int, int]]:
        """The undefined runs among these bytes, as (first, end) counted from `offset`."""
        return [] if self.undefined is None else bit_runs(self.undefined, offset, size)


_lock = threading.RLock()  # re-entrant: the collector can drop an allocation while another registers
_edges: list[int] = []  # where each allocation starts, and the address after its end; an odd position is inside one
_allocations: dict[int, weakref.ref[Allocation]] = {}


def _register(allocation: Allocation) -> None:
    address = allocation.address
    edges = address, address + allocation.size + 1

    def forget(_: object) -> None:
        with _lock:
            del _allocations[address]
            for edge in edges:
                del _edges[bisect.bisect_left(_edges, edge)]

    with _lock:
        _allocations[address] = weakref.ref(allocation, forget)
        for edge in edges:
            bisect.insort(_edges, edge)


def find_allocation(address: int) -> Allocation | None:
    """The live allocation that holds `address` or ends at it. None means host memory."""
    with _lock:
        index = bisect.bisect(_edges, address)
        return _allocations[_edges[index - 1]]() if index & 1 else None


def allocations_among(addresses: Sequence[int]) -> list[tuple[int, Allocation, int]]:
    """For each address in device memory: its index, its allocation and its offset there."""
    found = []
    with _lock:
        for index, address in enumerate(addresses):
            if bisect.bisect(_edges, address) & 1 and (allocation := find_allocation(address)):
                found.append((index, allocation, address - allocation.address))
    return found

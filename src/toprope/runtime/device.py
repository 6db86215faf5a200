"""Device and pinned host memory: allocating, freeing, copying and filling."""

import ctypes
import threading
from collections import deque

from toprope import sessions
from toprope.engine.memory import Allocation, Role, Span, find_allocation
from toprope.runtime import streams
from toprope.runtime.status import Place, Status, here, refusal
from toprope.runtime.streams import Stream

_QUARANTINE_BYTES, _QUARANTINE_BLOCKS = 64 << 20, 1024


class Memory(streams.Tracked):
    """One allocation. Pinned memory is the host's, which kernels can reach too."""

    def __init__(self, size: int, *, pinned: bool = False) -> None:
        chip = sessions.current.options.chip
        if not 0 <= size <= chip.hbm_bytes:
            raise refusal(
                Status.MEMORY_ALLOCATION, f"cannot allocate {size:,} bytes: {chip.name} has {chip.hbm_bytes:,}"
            )
        try:
            super().__init__(size)
        except MemoryError:
            raise refusal(Status.MEMORY_ALLOCATION, f"this machine has no room for {size:,} bytes") from None
        self.pinned = pinned
        self.made = here()
        self.freed: Place | None = None
        if pinned:
            self.mark(0, size)

    def check_alive(self, name: str, code: Status = Status.PARAM_INVALID) -> None:
        if self.freed:
            sites = self.freed("freed here"), self.made("allocated here")
            raise refusal(code, f"{name} is in memory that was freed", *sites, kind="use-after-free")

    def free(self) -> None:
        global frees
        self.check_alive("the address to free", Status.INVALID_PARAM)
        streams.check_release(self)
        with _lock:
            self.freed = here()
            frees += 1
            _held.pop(self.address, None)
            _quarantine.append(self)
            while len(_quarantine) > _QUARANTINE_BLOCKS or sum(old.size for old in _quarantine) > _QUARANTINE_BYTES:
                _quarantine.popleft()


frees = 0  # executors check their addresses again when this has moved
_lock = threading.Lock()
_held: dict[int, Memory] = {}
_quarantine: deque[Memory] = deque()  # freed lately, and kept so that a stale address can be explained


def malloc(size: int, *, pinned: bool = False) -> int:
    """The address of memory that lives until `free`."""
    memory = Memory(size, pinned=pinned)
    _held[memory.address] = memory
    return memory.address


def free(address: int, *, pinned: bool = False) -> None:
    memory = memory_at(address)
    if memory is None or memory.address != address or memory.pinned != pinned:
        kind = "pinned host" if pinned else "device"
        raise refusal(Status.INVALID_PARAM, f"{address:#x} is not the start of a {kind} allocation")
    memory.free()


def allocated() -> list[Memory]:
    """What `malloc` gave that has not been freed."""
    return list(_held.values())


def memory_at(address: int) -> Memory | None:
    found = find_allocation(address)
    return found if isinstance(found, Memory) else None


def locate(span: Span, code: Status = Status.PARAM_INVALID, kind: str = "aclnn-arguments") -> Memory:
    """The live allocation that holds all of `span`."""
    memory = memory_at(span.address)
    if memory is None:
        raise refusal(code, f"{span.name} is at {span.address:#x}, which is not device memory", kind=kind)
    memory.check_alive(span.name, code)
    if (room := memory.address + memory.size - span.address) < span.size:
        message = f"{span.name} needs {span.size:,} bytes, but its allocation ends after {room:,}"
        raise refusal(code, message, memory.made("allocated here"), kind=kind)
    return memory


def copy(destination: int, source: int, size: int, stream: Stream | None = None) -> None:
    """Copy between any two kinds of memory: in order on `stream`, or at once without one."""
    if size:
        written = Span(destination, size, role=Role.OUTPUT, name="the destination")
        _admit("a copy", stream, written, Span(source, size, role=Role.INPUT, name="the source"))
        move_bytes(destination, source, size)


def fill(destination: int, byte: int, size: int, stream: Stream | None = None) -> None:
    if size:
        _admit("a fill", stream, Span(destination, size, role=Role.OUTPUT, name="the destination"))
        ctypes.memset(destination, byte, size)
        mark(destination, size)


def _admit(work: str, stream: Stream | None, *spans: Span) -> None:
    for span in spans:
        if not span.address:
            raise refusal(Status.INVALID_PARAM, f"{span.name} of {work} is null")
        if memory_at(span.address):
            locate(span, Status.INVALID_PARAM, "out-of-bounds")
    streams.submit(stream, work, spans)


def move_bytes(destination: int, source: int, size: int) -> None:
    """Copy without checks. Undefined bytes stay undefined where they land."""
    origin = find_allocation(source)
    undefined = origin.undefined_ranges(source - origin.address, size) if origin else []
    ctypes.memmove(destination, source, size)
    mark(destination, size)
    for first, end in undefined:
        mark(destination + first, end - first, defined=False)


def mark(address: int, size: int, *, defined: bool = True) -> None:
    """Note whether these bytes hold values. What the host can write directly always does."""
    allocation: Allocation | None = find_allocation(address)
    if size and allocation and not (isinstance(allocation, Memory) and allocation.pinned):
        allocation.mark(address - allocation.address, size, defined=defined)

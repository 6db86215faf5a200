"""Checks of a local operand: that it is set, alive, aligned and within its tensor."""

from toprope.engine.core.faults import FaultKind, fault
from toprope.engine.core.records import LEASE_BUFFER_SHIFT, LEASE_GENERATION_SHIFT, LEASE_SITE_SHIFT, Tensor
from toprope.engine.core.state import ARENA_BYTES, MAX_SITES, REGISTER_BYTES, BufferState, Machine
from toprope.native.language import native

GENERATIONS = 1 << 14


@native
def lease_start(lease: int) -> int:
    return lease & (1 << LEASE_SITE_SHIFT) - 1


@native
def lease_site(lease: int) -> int:
    return lease >> LEASE_SITE_SHIFT & MAX_SITES - 1


@native
def lease_buffer(lease: int) -> int:
    """The index of the queue buffer, or -1."""
    return (lease >> LEASE_BUFFER_SHIFT & 0xFF) - 1 if lease > 0 else -1


@native
def is_current(m: Machine, lease: int) -> bool:
    """Whether a queue buffer is still in the hands of this lease."""
    buffer = m.core[0].buffers[lease_buffer(lease)]
    return buffer.state >= BufferState.HELD and buffer.generation == lease >> LEASE_GENERATION_SHIFT


@native
def check_local(m: Machine, tensor: Tensor, operand: int, alignment: int) -> bool:
    """False if the tensor cannot be used at all."""
    if tensor.lease <= 0:
        fault(m, FaultKind.WRONG_MEMORY if tensor.lease else FaultKind.UNSET_TENSOR, 0, operand, 0, 0, 0, 0)
        return False
    index = lease_buffer(tensor.lease)
    if index >= 0 and not is_current(m, tensor.lease):
        fault(
            m, FaultKind.USE_AFTER_FREE, m.core[0].buffers[index].site, operand, index, lease_site(tensor.lease), 0, 0
        )
    if tensor.address & alignment - 1:
        fault(m, FaultKind.MISALIGNED, lease_site(tensor.lease), operand, tensor.address, alignment, 0, 0)
    return True


@native
def add_access(
    m: Machine, tensor: Tensor, operand: int, start: int, size: int, count: int, stride: int, writes: int
) -> bool:
    """List runs of bytes that the instruction touches. False if they leave the core's memory altogether.

    An overrun inside UB lands on the neighbour, as on a device. It is reported once, and only the part inside the
    tensor is listed, so that it does not come back as a race with that neighbour.
    """
    m.core[0].watch.fingerprint = 31 * m.core[0].watch.fingerprint + start
    if stride == 0 or stride == size or count == 1:
        size, count = size + (count - 1) * stride, 1
    low, end = lease_start(tensor.lease), start + (count - 1) * stride + size
    usable = start >= 0 and end <= (ARENA_BYTES if low < ARENA_BYTES else ARENA_BYTES + REGISTER_BYTES)
    if usable and writes:
        m.core[0].dirty = max(m.core[0].dirty, min(end, ARENA_BYTES) if low < ARENA_BYTES else 0)
    if start < low or end > tensor.end or not usable:
        fault(m, FaultKind.LOCAL_BOUNDS, lease_site(tensor.lease), 2 * operand + writes, start, end, low, tensor.end)
        m.overrun = m.stamp
        size = min(size, tensor.end - start) if start >= low else 0
        count = min(count, (tensor.end - start - size) // max(stride, 1) + 1)
    if usable and size > 0:
        access = m.accesses[m.access_count]
        access.start, access.size, access.count, access.stride, access.writes = start, size, count, stride, writes
        m.access_count += 1
    return usable

"""Placing buffers in UB: TPipe, TBufPool and tensors at fixed addresses."""

from toprope.chips import BLOCK_BYTES
from toprope.engine.core.faults import FaultKind, Parameter, Resource, fault, in_range
from toprope.engine.core.records import LEASE_SITE_SHIFT, Reserve
from toprope.engine.core.shadow import origin_shade
from toprope.engine.core.state import ARENA_BYTES, MAX_EXTENTS, MAX_POOLS, Machine, Shade, Source
from toprope.native.language import native, replace_byte

MAX_BUFFER_BYTES = (1 << 32) - 1


@native
def give_tensor(m: Machine, start: int, end: int, lease: int, dtype: int) -> None:
    m.results[0], m.results[1], m.results[3] = start, end, dtype
    m.results[2] = start | m.site << LEASE_SITE_SHIFT | lease


@native
def claim(m: Machine, start: int, size: int) -> None:
    """Note a new buffer, for reports. Its fresh bytes are from now on blamed on this line."""
    core = m.core[0]
    for index in range(min(core.extent_count, MAX_EXTENTS)):
        if core.extents[index].start == start and core.extents[index].end == start + size:
            core.extents[index].site = m.site
            return
    extent = core.extents[core.extent_count % MAX_EXTENTS]
    extent.start, extent.end, extent.site = start, start + size, m.site
    core.extent_count += 1
    if start + size <= ARENA_BYTES:
        replace_byte(core.shadow + start, size, Shade.FRESH, origin_shade(m, Source.BUFFER))
        core.dirty = max(core.dirty, start + size)


@native
def check_capacity(m: Machine, pool: int, end: int) -> None:
    owner = m.core[0].pools[pool]
    if end > ARENA_BYTES or (end > owner.end and not m.core[0].unchecked):
        fault(m, FaultKind.CAPACITY, owner.site, end - owner.start, owner.end - owner.start, end <= ARENA_BYTES, 0, 0)
        m.stopped |= end > ARENA_BYTES


@native
def reserve(m: Machine, pool: int, size: int) -> int:
    """The start of the next `size` bytes of a pool, which must be whole blocks."""
    start = m.core[0].pools[pool].next
    m.core[0].pools[pool].next += size
    return start


@native
def whole_blocks(m: Machine, size: int) -> int:
    return size + BLOCK_BYTES - 1 & -BLOCK_BYTES if in_range(m, Parameter.BUFFER_SIZE, size, 0, MAX_BUFFER_BYTES) else 0


@native
def declare(m: Machine, pool: int, start: int, size: int, dtype: int) -> None:
    if not (in_range(m, Parameter.ADDRESS, start, 0, ARENA_BYTES) and whole_blocks(m, size) >= size >= 0):
        start = size = 0
    claim(m, start, size)
    check_capacity(m, pool, start + size)
    give_tensor(m, start, start + size, 0, dtype)


@native
def init_pool(m: Machine, record: Reserve) -> int:
    pools, size = m.core[0].pools, whole_blocks(m, record.size)
    for number in range(1, MAX_POOLS):
        if not pools[number].site:
            start = pools[record.shares].start if record.shares else reserve(m, record.pool, size)
            check_capacity(m, record.shares if record.shares else record.pool, start + size)
            pool = pools[number]
            pool.start, pool.next, pool.end, pool.parent, pool.site = start, start, start + size, record.pool, m.site
            return number
    fault(m, FaultKind.TOO_MANY, 0, Resource.POOLS, MAX_POOLS - 1, 0, 0, 0)
    return 0

"""Accesses to global memory: their bounds, their undefined bytes, and the list that is searched for races."""

from toprope.chips import BLOCK_BYTES, Pipe
from toprope.engine.core.containers import append
from toprope.engine.core.faults import FaultKind, fault
from toprope.engine.core.polling import watch_global
from toprope.engine.core.records import DIRECT, UNCACHED, Tensor
from toprope.engine.core.shadow import origin_shade
from toprope.engine.core.state import PIPES, TICK, GmAccess, GmUse, Machine, Region, Shade, Source, Spill
from toprope.native.language import (
    address_of,
    array_at,
    at,
    bytes_at,
    calloc,
    fill_bytes,
    highest_byte,
    native,
    size_of,
)


@native
def region_number(tensor: Tensor) -> int:
    return ~tensor.lease & UNCACHED - 1


@native
def region_at(m: Machine, number: int) -> Region:
    return array_at(Region, m.regions.data)[number]


@native
def find_region(m: Machine, address: int) -> int:
    """The known region that holds an address, or -1."""
    for number in range(m.regions.count):
        if region_at(m, number).start <= address < region_at(m, number).end:
            return number
    return -1


@native
def _list_access(
    m: Machine, tensor: Tensor, pipe: int, use: int, start: int, size: int, count: int, stride: int
) -> int:
    """Returns its index."""
    core, number = m.core[0], region_number(tensor)
    cached = pipe == Pipe.S and not ~tensor.lease & DIRECT
    core.epoch += pipe == Pipe.MTE3
    recent = m.recent_gm[m.site & 63]
    if pipe == Pipe.S and 0 < recent <= m.gm_accesses.count:
        # A scalar loop walks through memory: with no synchronisation in between, that is one interval.
        last = array_at(GmAccess, m.gm_accesses.data)[recent - 1]
        same_line = last.stamp - m.stamp & TICK - 1 == 0 and last.use == use and last.region == number
        same_line &= last.cached == cached
        if same_line and last.block == core.block and last.epoch == core.epoch and 0 <= start - last.start <= last.size:
            last.size = max(last.size, start + size - last.start)
            return recent - 1
    access = at(GmAccess, append(m.gm_accesses, size_of(GmAccess)))
    access.start, access.size, access.count, access.stride = start, size, count, stride
    access.use, access.region, access.block, access.pipe, access.stamp = use, number, core.block, pipe, m.stamp
    # Auto-sync sees GetValue and operator(), but neither SetValue nor raw pointers.
    access.automatic = core.unchecked or (cached and core.auto_sync and use == GmUse.READ and not m.stamp & 1)
    access.cached, access.epoch, access.outlook, access.entry = cached, core.epoch, core.outlook, m.entries.count
    for other in range(PIPES):
        access.done[other] = core.clocks[pipe].done[other]
    if pipe == Pipe.S:
        m.recent_gm[m.site & 63] = m.gm_accesses.count
    return m.gm_accesses.count - 1


@native
def access_global(
    m: Machine, tensor: Tensor, pipe: int, use: int, start: int, size: int, count: int, stride: int
) -> int:
    """Check and list an access, and set the bench's bounds. Returns the shade of what is read past them."""
    number = region_number(tensor)
    region, end = region_at(m, number), start + (count - 1) * stride + size
    beyond: int = Shade.DATA
    m.bench.low, m.bench.high = region.start, region.end
    if use != GmUse.READ and not region.writable:
        fault(m, FaultKind.READ_ONLY, 0, number, 0, 0, 0, 0)
        m.bench.high = region.start
        return beyond
    if stride == size or count == 1:
        size, count = end - start, 1
    if start < region.start or end > region.end:
        if pipe == Pipe.MTE2 and region.start <= start < region.end and end - region.end < BLOCK_BYTES:
            fault(m, FaultKind.OVERREAD, 0, number, start, end, 0, 0)
            beyond = origin_shade(m, Source.GLOBAL_MEMORY)
        else:
            fault(m, FaultKind.GLOBAL_BOUNDS, 0, number, start, end, use != GmUse.READ, 0)
        size = min(size, region.end - start) if start >= region.start else 0
        count = min(count, (region.end - start - size) // max(stride, 1) + 1)
    elif tensor.end and end - tensor.end >= (BLOCK_BYTES if use == GmUse.READ else 1):
        fault(m, FaultKind.DECLARED_SIZE, 0, number, end, tensor.end, 0, 0)
    if size > 0:
        index = _list_access(m, tensor, pipe, use, start, size, count, stride)
        watch_global(m, region, index, use, start, size, count, stride)
    return beyond


@native
def _is_undefined(region: Region, address: int) -> bool:
    return region.undefined[address - region.origin >> 3] >> (address - region.origin & 7) & 1 == 1


@native
def _mark(region: Region, address: int, undefined: bool) -> None:
    index, bit = address - region.origin >> 3, 1 << (address - region.origin & 7)
    region.undefined[index] = region.undefined[index] & ~bit | (bit if undefined else 0)


@native
def read_shades(m: Machine, region: Region, start: int, end: int, shadow: int) -> None:
    """Shade the bytes at `shadow` as a copy of these bytes of global memory."""
    fill_bytes(shadow, Shade.DATA, end - start)
    bitmap, first = address_of(region.undefined), start - region.origin >> 3
    if bitmap and highest_byte(bitmap + first, (end - region.origin + 7 >> 3) - first):
        shade = origin_shade(m, Source.GLOBAL_MEMORY)
        for address in range(start, end):
            if _is_undefined(region, address):
                bytes_at(shadow)[address - start] = shade
                region.reread = m.spills.count


@native
def define(region: Region, start: int, end: int) -> None:
    if address_of(region.undefined):
        while start < end and start - region.origin & 7:
            _mark(region, start, False)
            start += 1
        fill_bytes(address_of(region.undefined) + (start - region.origin >> 3), 0, end - start >> 3)
        for address in range(end - (end - start & 7), end):
            _mark(region, address, False)


@native
def write_shades(m: Machine, number: int, start: int, end: int, shadow: int) -> None:
    """These bytes of global memory become a copy of bytes that are shaded as at `shadow`."""
    region, shade = region_at(m, number), highest_byte(shadow, end - start)
    if shade < Shade.FRESH or m.damaged:
        define(region, start, end)
        return
    if not address_of(region.undefined):
        region.undefined, region.origin = bytes_at(calloc((region.end - region.start >> 3) + 1, 1)), region.start
    for address in range(start, end):
        _mark(region, address, bytes_at(shadow)[address - start] >= Shade.FRESH)
    spill = at(Spill, append(m.spills, size_of(Spill)))
    spill.region, spill.start, spill.end = number, start, end
    spill.site, spill.shade, spill.block = m.site, shade, m.core[0].block
    is_rounded = (end - start) % BLOCK_BYTES == 0
    spill.is_padding = is_rounded and highest_byte(shadow, end - start - BLOCK_BYTES + 1) < Shade.FRESH
    m.replayable = 0

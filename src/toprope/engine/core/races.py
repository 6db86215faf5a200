"""Races in UB: two accesses to a byte, one of them a write, of which neither is ordered before the other.

The history keeps each pipe's last read and last write. That is enough, since whatever follows one instruction of a
pipe by a flag or a barrier follows all its earlier ones too.
"""

from toprope.chips import BLOCK_BYTES, Pipe
from toprope.engine.core.clocks import synchronise
from toprope.engine.core.faults import FaultKind, fault
from toprope.engine.core.state import ARENA_BYTES, MEMORY_BYTES, PIPES, Access, Core, Machine, site_in
from toprope.native.language import Pointer, native

# A plane has a stamp for each block, then one for each page. An access stamps no block of a page that it covers.
PAGE_BYTES = 1024
BLOCKS = MEMORY_BYTES // BLOCK_BYTES
PLANE = BLOCKS + MEMORY_BYTES // PAGE_BYTES + 1


@native
def _latest(stamps: Pointer[int], first: int, end: int) -> int:
    latest = 0
    for index in range(first, end):
        latest = max(latest, stamps[index])
    return latest


@native
def _stamp(stamps: Pointer[int], first: int, end: int, stamp: int) -> None:
    for index in range(first, end):
        stamps[index] = stamp


@native
def _byte_stamp(core: Core, plane: int, byte: int) -> int:
    whole = max(core.covered[plane * PLANE + (byte >> 5)], core.covered[plane * PLANE + BLOCKS + (byte >> 10)])
    return max(whole, core.byte_stamps[plane * MEMORY_BYTES + byte])


@native
def _touched_since(core: Core, plane: int, start: int, end: int, time: int) -> bool:
    """Whether a block among these bytes has a later access."""
    blocks, pages = plane * PLANE, plane * PLANE + BLOCKS
    for page in range(start >> 10, end + PAGE_BYTES - 1 >> 10):
        if core.touched[pages + page] > time:
            first, last = max(start >> 5, page << 5), min(end + 31 >> 5, page + 1 << 5)
            if max(core.covered[pages + page], _latest(core.touched, blocks + first, blocks + last)) > time:
                return True
    return False


@native
def _examine(m: Machine, pipe: int, writes: int, plane: int, start: int, end: int) -> None:
    """Some block among these bytes has an unordered access in `plane`: see whether a byte does."""
    core, other = m.core[0], plane >> 1
    while start < end:
        stamp, first = _byte_stamp(core, plane, start), start
        start += 1
        if core.clocks[pipe].done[other] < stamp < m.now:
            raw = (stamp | m.stamp) & 1
            if core.auto_sync and not raw and (pipe == Pipe.S or other == Pipe.S):
                synchronise(m, other, pipe)
            else:
                while start < end and _byte_stamp(core, plane, start) == stamp:
                    start += 1
                fault(m, FaultKind.RACE, site_in(stamp), plane, 2 * pipe + writes, first, start, stamp)
            return


@native
def _check(m: Machine, pipe: int, access: Access) -> None:
    core = m.core[0]
    for plane in range(2 * PIPES):
        known = core.clocks[pipe].done[plane >> 1]
        in_order = pipe == Pipe.S and plane >> 1 == Pipe.S
        if core.latest[plane] > known and (plane | access.writes) & 1 and not in_order:
            for index in range(access.count):
                start = access.start + index * access.stride
                end = start + access.size
                if _touched_since(core, plane, start, end, known):
                    _examine(m, pipe, access.writes, plane, start, end)


@native
def _record_blocks(core: Core, plane: int, start: int, end: int, stamp: int) -> None:
    blocks, singles = plane * PLANE, plane * MEMORY_BYTES
    whole_start = min(start + 31 & -32, end)
    whole_end = max(end & -32, whole_start)
    _stamp(core.touched, blocks + (start >> 5), blocks + (end + 31 >> 5), stamp)
    _stamp(core.covered, blocks + (whole_start >> 5), blocks + (whole_end >> 5), stamp)
    _stamp(core.byte_stamps, singles + start, singles + whole_start, stamp)
    _stamp(core.byte_stamps, singles + whole_end, singles + end, stamp)


@native
def _record(core: Core, plane: int, access: Access, stamp: int) -> None:
    pages = plane * PLANE + BLOCKS
    for index in range(access.count):
        start = access.start + index * access.stride
        end = start + access.size
        whole_start, whole_end = start + PAGE_BYTES - 1 & -PAGE_BYTES, end & -PAGE_BYTES
        _stamp(core.touched, pages + (start >> 10), pages + (end + PAGE_BYTES - 1 >> 10), stamp)
        if whole_start < whole_end:
            _stamp(core.covered, pages + (whole_start >> 10), pages + (whole_end >> 10), stamp)
            _record_blocks(core, plane, start, whole_start, stamp)
            start = whole_end
        _record_blocks(core, plane, start, end, stamp)
    core.latest[plane] = stamp


@native
def check_races(m: Machine, pipe: int) -> None:
    """Check the accesses of the instruction in hand, then add them to the history."""
    core = m.core[0]
    if not core.unchecked:
        for index in range(m.access_count):
            if m.accesses[index].start < ARENA_BYTES:  # the hardware orders the use of registers
                _check(m, pipe, m.accesses[index])
    for index in range(m.access_count):
        _record(core, 2 * pipe + m.accesses[index].writes, m.accesses[index], m.stamp)


@native
def record_if_ordered(m: Machine, start: int, size: int, writes: int) -> bool:
    """`check_races` for the scalar pipe's usual case: part of one block, with nothing on it still under way."""
    core, block, page, own = m.core[0], start >> 5, BLOCKS + (start >> 10), 2 * Pipe.S + writes
    if (start & 31) + size > BLOCK_BYTES:
        return False
    for plane in range(2 * Pipe.V, 2 * PIPES):
        latest = max(core.touched[plane * PLANE + block], core.covered[plane * PLANE + page])
        if (plane | writes) & 1 and latest > core.clocks[Pipe.S].done[plane >> 1]:
            return False
    core.touched[own * PLANE + block] = core.touched[own * PLANE + page] = core.latest[own] = m.stamp
    _stamp(core.byte_stamps, own * MEMORY_BYTES + start, own * MEMORY_BYTES + start + size, m.stamp)
    return True

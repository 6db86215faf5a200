"""Global memory: L2 and HBM, which all cores share.

A copy is cut into requests of one line at most. Its pipe keeps a fixed number of them open, so its rate is that number
over their latency. HBM's latency grows with its load, and all the copies that it is serving slow down together.
"""

from toprope.chips import BLOCK_BYTES, L2_LINE_BYTES
from toprope.engine.core.records import UNCACHED
from toprope.engine.core.state import LINE_BYTES, PIPES, Step, StepKind
from toprope.engine.timing.state import ONE, SCALAR_CACHE_LINES, Core, Lane, Line, Tally, Timer
from toprope.native.language import native

_PIECE_BYTES = 128  # requests are rounded up to these
_BLOCKS = L2_LINE_BYTES // BLOCK_BYTES


@native
def _is_cached(t: Timer, line: Line) -> bool:
    return line.fetched > max(0, t.fills - t.costs.l2_lines)


@native
def _fill(t: Timer, line: Line) -> int:
    """Put a line in L2 in place of the oldest. Returns 1 if that one must be written back."""
    line.fetched = t.fills = t.fills + 1
    place = t.fills % t.costs.l2_lines
    evicted, t.dirty[place] = t.dirty[place], 0
    return evicted


@native
def _count_repeats(line: Line, first: int, end: int, stores: int) -> int:
    """Note that these bytes of a line have moved, and count those that had before. Only whole blocks count."""
    blocks = (1 << end // BLOCK_BYTES) - 1 & -(1 << -(-first // BLOCK_BYTES))
    again = line.moved >> _BLOCKS * stores & blocks
    line.moved |= blocks << _BLOCKS * stores
    if stores:  # what is loaded next is new
        line.moved &= ~blocks
    if again == blocks:
        return end - first if again else 0
    count = 0
    while again:
        again, count = again & again - 1, count + BLOCK_BYTES
    return count


@native
def _is_contended(t: Timer, line: Line, entry: int) -> bool:
    """Whether another core's copy is at work on the line with which this one begins."""
    other, line.visitor = line.visitor - 1, entry + 1
    if other < 0 or t.events[other].lane // PIPES == t.events[entry].lane // PIPES:
        return False
    return not 0 < t.events[other].end <= t.now


@native
def request_copy(t: Timer, lane: Lane, step: Step, tally: Tally) -> int:
    """Send the lane's copy through L2, and note its demands in the lane. Returns the time that idle HBM would take."""
    costs, stores, region = t.costs, step.kind == StepKind.STORE, t.regions[step.region & UNCACHED - 1]
    origin, limit = region.start, region.end
    region.longest_load = max(region.longest_load, 0 if stores else step.count * step.repeats)
    address, stride = origin + t.entries[lane.head].value, step.operands[1 - stores].repeat_stride
    hits = hit_bytes = misses = miss_bytes = evictions = 0
    for burst in range(step.repeats):
        start, end = max(address + burst * stride, origin), min(address + burst * stride + step.count, limit)
        lines = (end - 1) // L2_LINE_BYTES + 1 - start // L2_LINE_BYTES if end > start else 0
        is_split, misses_before = lines > -(-step.count // L2_LINE_BYTES), misses
        for number in range(start // L2_LINE_BYTES, start // L2_LINE_BYTES + lines):
            line = t.lines[number]
            first, last = max(start - number * L2_LINE_BYTES, 0), min(end - number * L2_LINE_BYTES, L2_LINE_BYTES)
            size = (last + _PIECE_BYTES - 1 & -_PIECE_BYTES) - (first & -_PIECE_BYTES)
            tally.repeated_bytes += _count_repeats(line, first, last, stores)
            is_cached = _is_cached(t, line)
            if step.region & UNCACHED:
                misses, miss_bytes = misses + 1, miss_bytes + size
                tally.hbm_bytes += last - first
                continue
            if not is_cached:
                evictions += _fill(t, line)
            if stores:
                t.dirty[line.fetched % costs.l2_lines] = 1
            if is_cached or stores:
                hits, hit_bytes = hits + 1, hit_bytes + size
            else:
                misses, miss_bytes = misses + 1, miss_bytes + L2_LINE_BYTES
                tally.hbm_bytes += last - first
        tally.split_bursts += is_split
        if is_split and 0 < misses - misses_before < lines:  # a line that two bursts share is fetched for each
            misses, miss_bytes = misses + 1, miss_bytes + L2_LINE_BYTES
    tally.bursts += step.repeats
    tally.evictions += evictions
    hbm_work = miss_bytes * (costs.hbm_written_line if stores else costs.hbm_line) // L2_LINE_BYTES
    lane.l2_work = hit_bytes * costs.l2_line // L2_LINE_BYTES
    if origin <= address < limit and _is_contended(t, t.lines[address // L2_LINE_BYTES], lane.head):
        tally.contended += 1
        hbm_work, lane.l2_work = hbm_work * costs.same_line // ONE, lane.l2_work * costs.same_line // ONE
    hbm_work += evictions * costs.hbm_written_line
    hbm_time = max(misses, evictions) * costs.hbm_request
    port_time = hit_bytes * (costs.store_line if stores else costs.load_line) // L2_LINE_BYTES
    lane.l2_time = max(hits * costs.l2_request, port_time)
    lane.latency = costs.hbm_latency if misses else costs.l2_latency
    lane.hbm_load = hbm_work * costs.hbm_latency // hbm_time if hbm_time else 0
    t.hbm_work += hbm_work
    t.l2_work += lane.l2_work
    return hbm_time


@native
def change_hbm_load(t: Timer, change: int) -> None:
    """As in any queue, latency = idle + queue * busy / (1 - busy). By Little's law, busy = load / latency."""
    t.hbm_load += change
    idle, load = float(t.costs.hbm_latency), float(t.hbm_load)
    gap = (idle - load) / 2
    t.stretch = int(ONE * ((idle + load) / 2 + (gap * gap + t.costs.hbm_queue * load) ** 0.5) / idle)


@native
def scalar_delay(t: Timer, core: Core, step: Step, cache_line: int) -> int:
    """How long a scalar access to global memory waits for its core's data cache."""
    region = t.regions[step.region & UNCACHED - 1]
    address = region.start + cache_line * LINE_BYTES
    number = address // LINE_BYTES
    if core.cached[number % SCALAR_CACHE_LINES] == number + 1 or not region.start <= address < region.end:
        return 0
    core.cached[number % SCALAR_CACHE_LINES] = number + 1
    line = t.lines[address // L2_LINE_BYTES]
    if _is_cached(t, line):
        return t.costs.l2_latency
    _fill(t, line)
    return t.costs.hbm_latency

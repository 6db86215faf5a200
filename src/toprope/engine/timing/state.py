"""The state of the timing pass. Times are in ticks, and a time of 0 is not yet known."""

from typing import Annotated

from toprope.engine.core.state import PIPES, Entry, Map, Step
from toprope.native.language import Byte, Pointer, Struct

ONE = 1024  # ticks in a cycle, and the unit of ratios
MAX_LANES = 256  # a lane is one pipe of one core, numbered core * PIPES + pipe
BANK_GROUPS = 16
SCALAR_CACHE_LINES = 512


class Costs(Struct):
    """`chips.Timing` in ticks. A "line" is the time that 512 bytes take."""

    warm_up: int
    dispatch: int
    issue: int
    queue_depth: int
    flag: int
    cross_core: int
    scalar_access: int
    vector_start: int
    copy_start: int
    load_line: int
    store_line: int
    l2_lines: int  # its capacity
    l2_latency: int
    l2_request: int  # a pipe's time for each request, with all its requests open
    l2_line: int
    hbm_latency: int
    hbm_request: int
    hbm_line: int
    hbm_written_line: int
    hbm_queue: int
    same_line: int  # a ratio


class Tally(Struct):
    """All instructions of one kind on one source line."""

    step: int  # any one of them
    repeat: int  # the time of one repeat of a vector instruction
    meets: int  # a barrier in which other cores take part
    count: int
    time: int  # for which they kept their pipe busy, or waiting
    size: int  # bytes copied, or repeats
    conflict_time: int  # lost to bank conflicts
    bursts: int
    split_bursts: int  # that touch more lines than their length needs
    repeated_bytes: int  # that this launch had moved in the same direction before
    hbm_bytes: int  # of `size`, those that L2 did not serve
    contended: int  # copies that met another core's on one line
    evictions: int  # of lines that had to be written back


class Price(Struct):
    """What a step costs each time, where that does not depend on the moment."""

    tally: int
    time: int  # of a copy, the time that it needs of UB's banks
    size: int
    conflict_time: int


class Event(Struct):
    """An entry of the log, in time."""

    start: int  # until it starts, when it was issued
    end: int
    next: int  # in its pipe
    lane: int
    tally: int
    detail: int  # its size; of a wait, the lane that it waited for; until it ends, -1 if another core is waiting for it


class Line(Struct):
    """512 bytes of global memory."""

    fetched: int  # the count of L2's fills when it came in
    visitor: int  # one more than the latest entry whose copy began here
    moved: int  # a bit for each block that has been loaded, and above them one for each that has been stored


class Region(Struct):
    """Its addresses are as if all regions were packed together."""

    start: int
    end: int
    longest_load: int


class Lane(Struct):
    head: int  # the entry to run next
    tail: int
    pending: int  # entries from the head on
    oldest: int  # of the entries that take up places in its queue
    queued: int
    free: int  # when it can start another
    done: int  # when all that it has started is complete

    copying: int  # the head is a copy that global memory has yet to finish
    started: int
    hbm_load: int  # HBM's time for the requests that the copy keeps open
    l2_time: int  # the copy's own time for the part that L2 serves
    l2_work: int  # and L2's time for it
    latency: int
    conflicts_seen: int  # the core's `conflict_time` when the last copy ended


class Core(Struct):
    turn: int
    end_turn: int
    running: int  # the turn's block has started
    arrived: int  # at the barrier that is its next entry
    conflict_time: int  # of its vector instructions so far
    conflict_end: int  # of the latest that had a conflict
    lanes: Annotated[Pointer[Lane], PIPES]
    cached: Annotated[Pointer[int], SCALAR_CACHE_LINES]


class Turn(Struct):
    block: int
    next: int
    end: int


class Block(Struct):
    start: int
    end: int
    busy: Annotated[Pointer[int], PIPES]


class Meeting(Struct):
    """A barrier of several cores."""

    missing: int
    time: int


class Heap(Struct):
    """Lanes, earliest first. A key is time * MAX_LANES + lane."""

    count: int
    keys: Annotated[Pointer[int], MAX_LANES]


class Timer(Struct):
    steps: Pointer[Step]
    entries: Pointer[Entry]
    prices: Pointer[Price]
    tallies: Pointer[Tally]
    events: Pointer[Event]
    cores: Pointer[Core]
    turns: Pointer[Turn]
    blocks: Pointer[Block]
    meetings: Pointer[Meeting]
    regions: Pointer[Region]
    lines: Pointer[Line]
    dirty: Pointer[Byte]  # for each place in L2
    step_count: int
    core_count: int
    costs: Costs

    now: int
    signalled: int  # something has happened that another core may be waiting for
    starts: Heap  # of copies that are due
    flows: Heap  # of copies that HBM is serving, by the `progress` at which they end
    progress: int  # time as those copies feel it: it runs `stretch` times slower
    stretch: int
    hbm_load: int
    hbm_work: int
    l2_free: int
    l2_work: int
    fills: int

    tally_index: Map
    group_use: Annotated[Pointer[int], 2 * BANK_GROUPS]

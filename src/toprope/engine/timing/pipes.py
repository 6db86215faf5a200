"""The pipes of all cores, in time. Each runs its instructions in order, and waits only where the log says so.

A core runs ahead as far as it can alone. Only copies touch what cores share, so only they go through the event queue.
"""

from toprope.chips import Pipe
from toprope.engine.core.records import ALL_PIPES
from toprope.engine.core.state import FOLD_BITS, OTHER_CORE, PIPES, Step, StepKind
from toprope.engine.timing.memory import change_hbm_load, request_copy, scalar_delay
from toprope.engine.timing.pricing import price_steps
from toprope.engine.timing.state import MAX_LANES, ONE, Core, Heap, Lane, Timer
from toprope.native.language import native


@native
def _push(heap: Heap, time: int, lane: int) -> None:
    key, place = time * MAX_LANES + lane, heap.count
    heap.count += 1
    while place and heap.keys[place - 1 >> 1] > key:
        heap.keys[place] = heap.keys[place - 1 >> 1]
        place = place - 1 >> 1
    heap.keys[place] = key


@native
def _pop(heap: Heap) -> int:
    heap.count -= 1
    first, key, place = heap.keys[0], heap.keys[heap.count], 0
    while 2 * place + 1 < heap.count:
        child = 2 * place + 1
        child += child + 1 < heap.count and heap.keys[child + 1] < heap.keys[child]
        if heap.keys[child] >= key:
            break
        heap.keys[place], place = heap.keys[child], child
    heap.keys[place] = key
    return first % MAX_LANES


@native
def _complete(t: Timer, core: Core, lane: Lane, entry: int, start: int, end: int) -> None:
    """Record an entry's time. What overlaps the instruction before it counts for that one."""
    event, number = t.events[entry], t.entries[entry].step
    price, tally = t.prices[number], t.tallies[event.tally]
    event.start, event.end = max(start, lane.done), max(end, lane.done)
    lane.done = event.end
    t.signalled |= event.detail < 0
    tally.count += 1
    tally.time += event.end - event.start
    if t.steps[number].kind < StepKind.SET:
        event.detail = price.size
        tally.size += price.size
        tally.conflict_time += price.conflict_time
        t.blocks[t.turns[core.turn].block].busy[event.lane % PIPES] += event.end - event.start


@native
def _synchronise(t: Timer, core: Core, lane: Lane, entry: int, step: Step, start: int) -> bool:
    """A flag, or a barrier of one pipe. False if it waits for a flag whose time is not yet known."""
    end = max(start, lane.done)
    if step.kind == StepKind.WAIT:
        sent = t.events[t.entries[entry].value]
        if not sent.end:
            sent.detail = -(step.scalar == OTHER_CORE)
            return False
        lane.free = end = max(start, sent.end + (t.costs.cross_core if step.scalar == OTHER_CORE else t.costs.flag))
        t.events[entry].detail = sent.lane
    elif step.kind == StepKind.BARRIER:
        lane.free = end
    _complete(t, core, lane, entry, start, end)
    return True


@native
def _run_pipe(t: Timer, core: Core, lane: Lane) -> bool:
    """Run what has been issued to a pipe, up to a copy or an open wait. True if anything ran."""
    pending = lane.pending
    while lane.pending and not lane.copying:
        event, number = t.events[lane.head], t.entries[lane.head].step
        step, start = t.steps[number], max(lane.free, event.start)
        if step.kind == StepKind.LOAD or step.kind == StepKind.STORE:
            lane.copying = 1
            _push(t.starts, start, event.lane)
            break
        if step.kind < StepKind.SET:
            lane.free = start + t.prices[number].time
            if t.prices[number].conflict_time:
                core.conflict_time, core.conflict_end = core.conflict_time + t.prices[number].conflict_time, lane.free
            _complete(t, core, lane, lane.head, start, lane.free)
        elif not _synchronise(t, core, lane, lane.head, step, start):
            break
        lane.head, lane.pending = event.next, lane.pending - 1
    return lane.pending < pending


@native
def _drained(core: Core) -> int:
    """When all of a core's pipes are empty, or 0 if that is not yet known."""
    time = 0
    for pipe in range(PIPES):
        if core.lanes[pipe].pending:
            return 0
        time = max(time, core.lanes[pipe].free, core.lanes[pipe].done)
    return time


@native
def _pass_barrier(t: Timer, core: Core, entry: int) -> bool:
    """A barrier of all pipes. Its entry numbers a meeting from 1, if other cores take part."""
    scalar, time = core.lanes[Pipe.S], _drained(core)
    if time and t.entries[entry].value:
        meeting = t.meetings[t.entries[entry].value - 1]
        t.tallies[t.events[entry].tally].meets = 1
        if not core.arrived:
            meeting.missing, meeting.time = meeting.missing - 1, max(meeting.time, time)
            t.signalled |= not meeting.missing
        core.arrived = meeting.missing
        time = 0 if meeting.missing else meeting.time + t.costs.cross_core
    if time:
        t.events[entry].detail = t.events[entry].lane
        _complete(t, core, scalar, entry, scalar.free, time)
        scalar.free = time
    return time > 0


@native
def _enqueue(t: Timer, scalar: Lane, lane: Lane, entry: int) -> bool:
    """Hand an entry to its pipe. A full queue holds the scalar pipe until the oldest entry has started."""
    if lane.queued == t.costs.queue_depth:
        oldest = t.events[lane.oldest]
        if not oldest.end:
            return False
        scalar.free, lane.oldest, lane.queued = max(scalar.free, oldest.start), oldest.next, lane.queued - 1
    if lane.queued:
        t.events[lane.tail].next = entry
    else:
        lane.oldest = entry
    if not lane.pending:
        lane.head = entry
    lane.tail, lane.pending, lane.queued = entry, lane.pending + 1, lane.queued + 1
    t.events[entry].start = scalar.free + t.costs.issue
    return True


@native
def _issue(t: Timer, core: Core, number: int, entry: int) -> bool:
    """The scalar pipe's part in an entry. False if it must wait for something whose time is not yet known."""
    scalar, step, event = core.lanes[Pipe.S], t.steps[t.entries[entry].step], t.events[entry]
    event.lane = number * PIPES + (Pipe.S if step.pipe == ALL_PIPES else step.pipe)
    event.tally = t.prices[t.entries[entry].step].tally
    if step.pipe == Pipe.S and step.kind < StepKind.SET:
        start, accesses = scalar.free, t.entries[entry].value & (1 << FOLD_BITS) - 1
        scalar.free += accesses * t.costs.scalar_access
        if step.region >= 0:
            scalar.free += scalar_delay(t, core, step, t.entries[entry].value >> FOLD_BITS)
        _complete(t, core, scalar, entry, start, scalar.free)
        event.detail = accesses * step.count
        t.tallies[event.tally].count += accesses - 1
        t.tallies[event.tally].size += event.detail
        return True
    if step.pipe == ALL_PIPES:
        issued = _pass_barrier(t, core, entry)
    elif step.pipe == Pipe.S:
        issued = _synchronise(t, core, scalar, entry, step, scalar.free)
    else:
        issued = _enqueue(t, scalar, core.lanes[step.pipe], entry)
    scalar.free += issued * t.costs.issue
    t.blocks[t.turns[core.turn].block].busy[Pipe.S] += issued * t.costs.issue
    return issued


@native
def _run_scalar(t: Timer, core: Core, number: int) -> None:
    """Go through the blocks of a core, one after another, as far as can be told."""
    scalar = core.lanes[Pipe.S]
    while core.turn < core.end_turn:
        turn = t.turns[core.turn]
        block = t.blocks[turn.block]
        if not core.running:
            # Later blocks find the code in the core's cache.
            block.start = scalar.free if scalar.free else 1 + number * t.costs.dispatch
            block.busy[Pipe.S] = t.costs.dispatch if scalar.free else t.costs.warm_up
            scalar.free, core.running = block.start + block.busy[Pipe.S], 1
        while turn.next < turn.end:
            if not _issue(t, core, number, turn.next):
                return
            turn.next += 1
        if core.turn + 1 == core.end_turn or t.turns[core.turn + 1].block != turn.block:
            block.end = _drained(core)
            if not block.end:
                return
            scalar.free, core.running = block.end, 0
        core.turn += 1


@native
def _advance(t: Timer, number: int) -> None:
    core, moving = t.cores[number], True
    while moving:
        _run_scalar(t, core, number)
        moving = False
        for pipe in range(1, PIPES):
            moving |= _run_pipe(t, core, core.lanes[pipe])


@native
def _finish_copy(t: Timer, number: int) -> None:
    """HBM has done its part of a copy. L2 does the rest, and the next copy need not wait for the last answers."""
    core = t.cores[number // PIPES]
    lane, end = core.lanes[number % PIPES], t.now
    if lane.l2_work:
        t.l2_free = max(t.l2_free, t.now) + lane.l2_work
        end = max(t.now + lane.l2_time, t.l2_free)
    if core.conflict_end > lane.started:  # banks that vector instructions are queueing for keep a copy waiting too
        end += min(core.conflict_time - lane.conflicts_seen, t.prices[t.entries[lane.head].step].time)
    lane.conflicts_seen = core.conflict_time
    lane.free = max(end, lane.started + t.costs.copy_start)
    _complete(t, core, lane, lane.head, lane.started, max(lane.free + lane.latency, lane.done + t.costs.copy_start))
    lane.head, lane.pending, lane.copying = t.events[lane.head].next, lane.pending - 1, 0
    _advance(t, number // PIPES)


@native
def _start_copy(t: Timer, number: int) -> None:
    lane = t.cores[number // PIPES].lanes[number % PIPES]
    lane.started = t.now
    hbm_time = request_copy(t, lane, t.steps[t.entries[lane.head].step], t.tallies[t.events[lane.head].tally])
    if hbm_time:
        _push(t.flows, t.progress + hbm_time, number)
        change_hbm_load(t, lane.hbm_load)
    else:
        _finish_copy(t, number)


@native
def simulate(t: Timer) -> int:
    """Time every entry that can run. Those behind a deadlock keep an end of 0."""
    price_steps(t)
    t.stretch, t.signalled = ONE, 1
    while t.signalled or t.starts.count or t.flows.count:
        if t.signalled:
            t.signalled = 0
            for number in range(t.core_count):
                _advance(t, number)
            continue
        due, target = max(t.starts.keys[0] // MAX_LANES, t.now), t.flows.keys[0] // MAX_LANES
        served = t.now + (target - t.progress) * t.stretch // ONE
        if t.flows.count and (not t.starts.count or served <= due):
            t.now, t.progress, number = served, target, _pop(t.flows)
            change_hbm_load(t, -t.cores[number // PIPES].lanes[number % PIPES].hbm_load)
            _finish_copy(t, number)
        else:
            t.now, t.progress = due, t.progress + (due - t.now) * ONE // t.stretch
            _start_copy(t, _pop(t.starts))
    return 0

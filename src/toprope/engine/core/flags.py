"""SetFlag, WaitFlag and the pool of event ids."""

from toprope.chips import Pipe
from toprope.engine.core.clocks import check_scalar_pipe, receive, send
from toprope.engine.core.faults import FaultKind, Parameter, fault, in_range
from toprope.engine.core.records import Event, Op
from toprope.engine.core.state import EVENT_IDS, PIPES, Core, Machine
from toprope.native.language import native


@native
def _flag_number(event: Event) -> int:
    # Hardware keeps an id's low bits.
    return (event.source * PIPES + event.target) * EVENT_IDS + (event.id & EVENT_IDS - 1)


@native
def _latest(core: Core, pipe: int) -> int:
    return max(core.latest[2 * pipe], core.latest[2 * pipe + 1])


@native
def set_flag(m: Machine, event: Event) -> None:
    in_range(m, Parameter.EVENT_ID, event.id, 0, EVENT_IDS - 1)
    core, number = m.core[0], _flag_number(event)
    flag = core.flags[number]
    # If the source has had work since the earlier set and the target has none, its wait will almost surely come first.
    source_works = _latest(core, event.source) > flag.token.done[event.source]
    is_in_time = source_works and _latest(core, event.target) <= core.clocks[Pipe.S].done[event.target]
    send(m, event.source, event.target, flag.token)
    if flag.pending < 0 and not flag.token.stalled and not core.early_flag:
        # The wait came first, yet this set does not depend on it. From here on, sets and waits are only counted.
        core.early_flag, core.early_site = number, m.site
    if flag.pending > 0 and not core.starved:
        fault(m, FaultKind.FLAG_SET_TWICE, flag.site, number, is_in_time, 0, 0, 0)
    flag.pending += 1
    flag.site = m.site


@native
def wait_flag(m: Machine, event: Event) -> None:
    core = m.core[0]
    flag = core.flags[_flag_number(event)]
    flag.pending -= 1
    if flag.pending >= 0:
        receive(m, event.source, event.target, flag.token)
        return
    if not flag.starved_at and (core.early_flag != 0 or not core.clocks[event.target].stalled):
        flag.starved_at = m.site
    core.clocks[event.target].stalled = core.starved = core.unchecked = m.damaged = 1
    check_scalar_pipe(m)


@native
def manage_event_id(m: Machine, event: Event) -> int:
    """Fetch, allocate or release an id."""
    taken, pair = m.core[0].taken_ids, event.source * PIPES + event.target
    if event.op == Op.RELEASE_EVENT:
        taken[pair] &= ~(1 << (event.id & EVENT_IDS - 1))
        return 0
    for free_id in range(EVENT_IDS):
        if not taken[pair] >> free_id & 1:
            taken[pair] |= (event.op == Op.ALLOC_EVENT) << free_id
            return free_id
    fault(m, FaultKind.NO_EVENT_ID, 0, pair * EVENT_IDS, 0, 0, 0, 0)
    return 0

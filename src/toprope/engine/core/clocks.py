"""Vector clocks: which instructions of a core are known to be complete when another starts.

A pipe's own instructions may overlap, so its entry in its own clock advances only as another pipe's would.
"""

from toprope.chips import Pipe
from toprope.engine.core.faults import FaultKind, fault
from toprope.engine.core.log import log_sync
from toprope.engine.core.records import ALL_PIPES
from toprope.engine.core.state import PIPES, TICK, Clock, Machine, StepKind
from toprope.native.language import native


@native
def _join(clock: Clock, other: Clock) -> None:
    for pipe in range(PIPES):
        clock.done[pipe] = max(clock.done[pipe], other.done[pipe])
    clock.stalled |= other.stalled


@native
def begin(m: Machine, pipe: int) -> None:
    """Start an instruction. The scalar pipe issues it, so it follows whatever that pipe has waited for."""
    core = m.core[0]
    m.now += TICK
    m.stamp = m.now | m.site << 1
    m.access_count = 0
    _join(core.clocks[pipe], core.clocks[Pipe.S])
    if pipe == Pipe.V and core.auto_sync:
        core.clocks[pipe].done[pipe] = m.now - 1


@native
def send(m: Machine, source: int, target: int, token: Clock) -> None:
    """Set a flag: `token` is filled with all that `source` has done or waited for."""
    core = m.core[0]
    _join(core.clocks[source], core.clocks[Pipe.S])
    for pipe in range(PIPES):
        token.done[pipe] = core.clocks[source].done[pipe]
    token.done[source] = m.now + TICK - 1
    token.stalled, token.entry = core.clocks[source].stalled, m.entries.count
    core.epoch += 1
    log_sync(m, StepKind.SET, source, target, 0)


@native
def check_scalar_pipe(m: Machine) -> None:
    """A stalled scalar pipe issues nothing more, so the flag that it depends on is never set."""
    if m.core[0].clocks[Pipe.S].stalled and not m.core[0].early_flag:
        fault(m, FaultKind.DEADLOCK, 0, 0, 0, 0, 0, 0)


@native
def receive(m: Machine, source: int, target: int, token: Clock) -> None:
    """Wait for a flag."""
    _join(m.core[0].clocks[target], token)
    m.core[0].epoch += 1
    log_sync(m, StepKind.WAIT, target, source, token.entry)
    check_scalar_pipe(m)


@native
def synchronise(m: Machine, source: int, target: int) -> None:
    """Set a flag and wait for it, just before the instruction in hand, as auto-sync does."""
    m.now -= TICK
    send(m, source, target, m.passing_token)
    m.now += TICK
    receive(m, source, target, m.passing_token)


@native
def barrier(m: Machine, pipe: int) -> None:
    core = m.core[0]
    for waiter in range(PIPES):
        for other in range(PIPES):
            if pipe == ALL_PIPES or waiter == other == pipe:
                core.clocks[waiter].done[other] = m.now + TICK - 1
                core.clocks[waiter].stalled |= core.clocks[other].stalled
    core.epoch += 1
    log_sync(m, StepKind.BARRIER, pipe, pipe, 0)
    check_scalar_pipe(m)

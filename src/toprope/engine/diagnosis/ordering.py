"""Races in UB, flags and deadlocks, in words."""

from collections import defaultdict
from typing import TYPE_CHECKING

from toprope.chips import Pipe
from toprope.engine.core.faults import FaultKind
from toprope.engine.core.state import EVENT_IDS, PIPES, Queue
from toprope.engine.diagnosis.case import Case, byte_range, describes, finding
from toprope.engine.scheduler import Waiter
from toprope.engine.sites import site_at
from toprope.errors import UnsupportedError
from toprope.findings import Finding, Severity

if TYPE_CHECKING:
    from toprope.engine.launch import Launch


def _flag(number: int) -> str:
    source, target = divmod(number // EVENT_IDS, PIPES)
    return f"flag {Pipe(source).name}_{Pipe(target).name} {number % EVENT_IDS}"


def missing_order(earlier: Pipe, later: Pipe, *, auto_sync: bool) -> str:
    """The synchronisation that would order an access of one pipe before an access of another."""
    if earlier is later:
        reason = " (auto-sync, which would add it, is off)" if earlier is Pipe.V and not auto_sync else ""
        return f"put PipeBarrier(PIPE_{earlier.name}) between them{reason}"
    flags = f"SetFlag and WaitFlag with HardEvent {earlier.name}_{later.name}"
    if Pipe.S in (earlier, later):
        return f"put {flags} between them ({'auto-sync does not see this access' if auto_sync else 'auto-sync is off'})"
    if (earlier, later) in ((Pipe.MTE2, Pipe.V), (Pipe.V, Pipe.MTE3)):
        return f"pass the tensor through EnQue and DeQue, or put {flags} between them"
    if (later, earlier) in ((Pipe.MTE2, Pipe.V), (Pipe.V, Pipe.MTE3)):
        return f"pass the buffer through FreeTensor and AllocTensor, or put {flags} between them"
    return f"put {flags} between them"


def _misplaced_queue(queue: Queue, pipes: set[Pipe]) -> str:
    """Advice for a race that the queue's own calls cannot order, since its position serves other pipes."""
    for pipe, role, position in ((Pipe.MTE2, "an input", "VECIN"), (Pipe.MTE3, "a result", "VECOUT")):
        if pipes == {Pipe.V, pipe} and pipe not in (queue.producer, queue.consumer):
            return (
                f"their queue orders {Pipe(queue.producer).name} with {Pipe(queue.consumer).name}, not {pipe.name}: "
                f"{role} needs a queue at {position}, or SetFlag and WaitFlag"
            )
    return ""


def race_severity(earlier: Pipe, writes: bool) -> Severity:
    """The manual asks for a flag after a scalar read too, but one whose value is in use is over by then."""
    return "warning" if earlier is Pipe.S and not writes else "error"


def stuck_blocks(launch: "Launch", waiters: list[Waiter]) -> Finding:
    groups = defaultdict(list)
    for waiter in waiters:
        groups[waiter.site, waiter.awaits].append(waiter.block)
    lines = [
        site_at(site, f"{_cores(blocks)} wait{'s' * (len(blocks) == 1)} for {awaits}")
        for (site, awaits), blocks in groups.items()
    ]
    if launch.cores > launch.chip.vector_cores:
        fix = f"launch at most {launch.chip.vector_cores} blocks: later ones start only when a core is free"
    else:
        fix = "every core must reach each barrier, even one that has no work, and each wait needs its signal"
    message = f"{len(waiters)} of {launch.cores} cores wait for ever"
    if others := set(range(launch.cores)) - {waiter.block for waiter in waiters}:
        message += f"; {_cores(list(others))} will never get there"
    return finding("deadlock", message, lines, fix)


def _cores(blocks: list[int]) -> str:
    listed = ", ".join(map(str, sorted(blocks)[:4])) + (", ..." if len(blocks) > 4 else "")
    return f"core {listed}" if len(blocks) == 1 else f"cores {listed}"


@describes(FaultKind.RACE)
def _race(case: Case, earlier: int, later: int, start: int, end: int, stamp: int) -> Finding:
    (first, first_writes), (second, second_writes) = divmod(earlier, 2), divmod(later, 2)
    verbs, nouns = ("reads", "writes"), ("read", "write")
    block, pipes = case.launch.core.block, (Pipe(first), Pipe(second))
    message = (
        f"a {nouns[second_writes]} on pipe {pipes[1].name} can overtake a {nouns[first_writes]} "
        f"on pipe {pipes[0].name} of UB bytes {byte_range(start, end)}"
    )
    lines = [
        *case.there(f"core {block}, pipe {pipes[0].name} {verbs[first_writes]} them"),
        case.here(f"pipe {pipes[1].name} {verbs[second_writes]} them"),
        *case.owner(start, "their buffer"),
    ]
    fix = missing_order(*pipes, auto_sync=case.launch.auto_sync)
    if queue := case.queue_at(start):
        fix = _misplaced_queue(queue, {*pipes}) or fix
    if pipes == (Pipe.V, Pipe.V) and case.launch.core.clocks[Pipe.V].done[Pipe.MTE2] > stamp:
        # Shipped operators rely on this, though the wait takes no time once loads run ahead.
        return finding("race", f"{message}, unless the wait for a load between them takes time", lines, fix, "warning")
    return finding("race", message, lines, fix, race_severity(pipes[0], bool(first_writes)))


@describes(FaultKind.FLAG_SET_TWICE)
def _set_twice(case: Case, flag: int, is_in_time: int) -> Finding:
    message = f"{_flag(flag)} is set twice with no wait between; a flag is one bit, so the device can hang"
    return finding(
        "flag-misuse",
        message,
        [case.here(), *case.there("the earlier set")],
        "wait first, or use another id",
        "warning" if is_in_time else "error",
    )


@describes(FaultKind.FLAG_LEFT_SET)
def _left_set(case: Case, flag: int) -> Finding:
    message = f"{_flag(flag)} is still set when the kernel ends, so a wait in the next kernel would pass too early"
    return finding("flag-misuse", message, [case.here()], "wait for it before the kernel ends")


@describes(FaultKind.NO_EVENT_ID)
def _no_event_id(case: Case, flag: int) -> Finding:
    message = f"all {EVENT_IDS} ids of {_flag(flag).removesuffix(' 0')} are taken"
    return finding("flag-misuse", message, [case.here()], "call ReleaseEventID for each AllocEventID")


@describes(FaultKind.DEADLOCK)
def _deadlock(case: Case) -> Finding:
    case.stop()
    core = case.launch.core
    flags = [(number, core.flags[number]) for number in range(PIPES * PIPES * EVENT_IDS)]
    short = [(number, flag.starved_at or flag.site) for number, flag in flags if flag.pending < 0]
    waits = short if core.early_flag else [(number, flag.starved_at) for number, flag in flags if flag.starved_at]
    lines = [
        site_at(site, f"core {core.block}, pipe {Pipe(number // EVENT_IDS % PIPES).name} waits for {_flag(number)}")
        for number, site in waits
    ]
    if case.fault.site and case.fault.site not in dict(waits).values():
        lines.append(case.here("the scalar pipe then waits for that pipe"))
    cause = "is set less often than it is awaited" if core.early_flag else "nothing can set by then"
    message = f"a pipe waits for {_flag(waits[0][0])}, which {cause}"
    return finding("deadlock", message, lines, "set the flag before the wait, with the same event and id")


@describes(FaultKind.EARLY_WAIT)
def _early_wait(case: Case, flag: int) -> Finding:
    lines = "\n".join(map(str, [site_at(case.launch.core.flags[flag].starved_at, "the wait"), case.here("the set")]))
    raise UnsupportedError(
        f"a wait for {_flag(flag)} that is issued before its set is legal, but not modelled\n{lines}"
    )

"""Streams and events. Work runs as it is submitted, but counts as pending until the host has waited for it.

Each allocation remembers what pending work touches it, so a missing wait is found whatever the numbers were.
"""

import itertools
import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toprope import sessions
from toprope.engine.memory import Allocation, Role, Span, find_allocation
from toprope.findings import Finding
from toprope.runtime.status import Place, Status, here, refusal

Clock = dict["Stream", int]  # for each stream, how much of its work comes first

busy: set["Stream"] = set()  # the streams with pending work
_lock = threading.RLock()
_numbers = itertools.count(1)


class Stream:
    """A queue of device work. As a context manager, it waits for that work at the end of the block."""

    def __init__(self) -> None:
        self.name = f"stream {next(_numbers)}"
        self._clock: Clock = {self: 0}
        self._finished = 0

    def synchronize(self) -> None:
        _finish(self._clock)

    def wait(self, event: "Event") -> None:
        """Order later work on this stream after the event's latest record, if it has one."""
        with _lock:
            for stream, count in event._clock.items():
                self._clock[stream] = max(count, self._clock.get(stream, 0))

    def record(self) -> "Event":
        event = Event()
        event.record(self)
        return event

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.synchronize()


class Event:
    """A point in a stream."""

    def __init__(self) -> None:
        self._clock: Clock = {}
        self._seconds: float | None = None

    def record(self, stream: Stream) -> None:
        with _lock:
            self._clock, self._seconds = dict(stream._clock), time.perf_counter()

    def reset(self) -> None:
        self._clock, self._seconds = {}, None

    def synchronize(self) -> None:
        _finish(self._clock)

    def milliseconds_since(self, start: "Event") -> float:
        """The simulator's own time between two records, which says nothing of a device's."""
        if self._seconds is None or start._seconds is None:
            raise refusal(Status.INVALID_PARAM, "both events must be recorded first", kind="aclnn-sequence")
        return (self._seconds - start._seconds) * 1000


def synchronize() -> None:
    """Wait for all streams."""
    for stream in list(busy):
        stream.synchronize()


def _finish(clock: Clock) -> None:
    with _lock:
        for stream, count in clock.items():
            stream._finished = max(stream._finished, count)
            if stream._finished == stream._clock[stream]:
                busy.discard(stream)


class _Access(NamedTuple):
    number: int  # of the work in its stream
    span: Span
    work: str
    place: Place


class Tracked(Allocation):
    """An allocation, and each stream's latest access to each range of it, oldest first."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.accesses: dict[Stream, dict[tuple[int, int, Role], _Access]] = {}

    def unordered(self, clock: Clock) -> Iterator[tuple[Stream, _Access]]:
        """The pending accesses that need not be over by `clock`, newest first."""
        for stream, accesses in list(self.accesses.items()):
            if next(reversed(accesses.values())).number <= stream._finished:
                del self.accesses[stream]
                continue
            ordered = max(stream._finished, clock.get(stream, 0))
            for access in reversed(accesses.values()):
                if access.number <= ordered:
                    break
                yield stream, access


def submit(stream: Stream | None, work: str, spans: Iterable[Span]) -> None:
    """Check `work` against what is pending, and add it to `stream`. Without a stream, the host does it at once.

    A span of unknown role clashes with nothing, but its memory must not be freed.
    """
    if stream is None and not busy:
        return
    place = here()
    with _lock:
        found = [(span, find_allocation(span.address)) for span in spans if span.size]
        tracked = [(span, memory) for span, memory in found if isinstance(memory, Tracked)]
        races = [
            _race(_Access(0, span, work, place), stream, earlier, other)
            for span, memory in tracked
            for other, earlier in memory.unordered(stream._clock if stream else {})
            if _clash(span, earlier.span)
        ]
        sessions.current.report(races[:1])
        if stream:
            stream._clock[stream] += 1
            busy.add(stream)
            for span, memory in tracked:
                accesses, key = memory.accesses.setdefault(stream, {}), (span.address, span.size, span.role)
                accesses.pop(key, None)
                accesses[key] = _Access(stream._clock[stream], span, work, place)


def check_release(memory: Tracked) -> None:
    with _lock:
        pending = next(memory.unordered({}), None)
    if pending:
        stream, access = pending
        message = f"memory is freed while {access.work} on {stream.name} may still use it as {access.span.name}"
        sites = here()("freed here"), access.place("still pending")
        sessions.current.report([Finding("use-after-free", "error", message, sites, "synchronize the stream first")])


def _clash(one: Span, other: Span) -> bool:
    overlap = one.address < other.address + other.size and other.address < one.address + one.size
    return overlap and Role.UNKNOWN not in (one.role, other.role) and not one.role == other.role == Role.INPUT


def _race(access: _Access, stream: Stream | None, earlier: _Access, other: Stream) -> Finding:
    verb, earlier_verb = ("read" if span.role == Role.INPUT else "write" for span in (access.span, earlier.span))
    message = (
        f"{access.work}{f' on {stream.name}' if stream else ''} {verb}s memory that {earlier.work} on {other.name} "
        f"may still {earlier_verb} as {earlier.span.name}"
    )
    fix = f"make {stream.name} wait for an event of {other.name}" if stream else "synchronize the stream first"
    return Finding("stream-race", "error", message, (access.place(f"{verb}s"), earlier.place("still pending")), fix)

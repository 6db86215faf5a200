"""Places buffers in one workspace, so that no two that live at the same time share a byte."""

import bisect
import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from toprope.errors import TopropeError, UsageError


class Buffer(NamedTuple):
    """It lives from `lower` up to, but not including, `upper`."""

    id: str
    lower: int
    upper: int
    size: int


@dataclass(frozen=True)
class Layout:
    buffers: tuple[Buffer, ...]
    offsets: tuple[int, ...]

    @property
    def peak(self) -> int:
        return _peak(self.buffers, self.offsets)

    @property
    def lower_bound(self) -> int:
        return lower_bound(self.buffers)


class PlanError(TopropeError):
    """A layout gives the same bytes to two buffers at once."""


def _peak(buffers: Sequence[Buffer], offsets: Sequence[int]) -> int:
    return max((offset + buffer.size for buffer, offset in zip(buffers, offsets, strict=True)), default=0)


def lower_bound(buffers: Sequence[Buffer]) -> int:
    """The most bytes that are alive at once. No layout needs fewer."""
    changes = sorted([(one.lower, one.size) for one in buffers] + [(one.upper, -one.size) for one in buffers])
    return max(accumulate(change for _, change in changes), default=0)


def _visiting_order(buffers: Sequence[Buffer]) -> list[int]:
    return sorted(range(len(buffers)), key=lambda index: buffers[index].lower)


def _linear(buffers: Sequence[Buffer]) -> list[int]:
    """CANN's LinearAllocator: end to end, with no reuse."""
    offsets, end = [0] * len(buffers), 0
    for index in _visiting_order(buffers):
        offsets[index], end = end, end + buffers[index].size
    return offsets


def _max(buffers: Sequence[Buffer]) -> list[int]:
    """CANN's MaxAllocator: each buffer joins the last free bucket, which is as large as its largest member."""
    bucket_of, sizes = [0] * len(buffers), list[int]()
    taken: list[tuple[int, int]] = []  # a heap of (free from, bucket)
    free: list[int] = []  # a heap of negated buckets
    for index in _visiting_order(buffers):
        _, lower, upper, size = buffers[index]
        while taken and taken[0][0] <= lower:
            heapq.heappush(free, -heapq.heappop(taken)[1])
        if free:
            bucket = -heapq.heappop(free)
            sizes[bucket] = max(sizes[bucket], size)
        else:
            bucket = len(sizes)
            sizes.append(size)
        bucket_of[index] = bucket
        heapq.heappush(taken, (upper, bucket))
    starts = [0, *accumulate(sizes)]
    return [starts[bucket] for bucket in bucket_of]


def _best(buffers: Sequence[Buffer]) -> list[int]:
    offsets, bound = _max(buffers), lower_bound(buffers)
    if (peak := _peak(buffers, offsets)) == bound:
        return offsets
    from toprope.runtime.packing import pack  # most executors have no need of the native search

    return pack(buffers, bound, offsets, peak)


STRATEGIES: dict[str, Callable[[Sequence[Buffer]], list[int]]] = {"best": _best, "max": _max, "linear": _linear}


def check_strategy(name: str) -> str:
    if name not in STRATEGIES:
        raise UsageError(f"there is no planner {name!r}; choose from {', '.join(STRATEGIES)}")
    return name


def place(buffers: Sequence[Buffer], strategy: str = "best") -> Layout:
    layout = Layout(tuple(buffers), tuple(STRATEGIES[check_strategy(strategy)](buffers)))
    verify(layout)
    return layout


def verify(layout: Layout) -> None:
    """Raise PlanError if two buffers collide. This shares nothing with the strategies."""
    placed = zip(layout.buffers, layout.offsets, strict=True)
    events = sorted(
        (time, is_birth, offset, offset + buffer.size, buffer.id)
        for buffer, offset in placed
        if buffer.size
        for time, is_birth in ((buffer.lower, True), (buffer.upper, False))
    )
    alive: list[tuple[int, int, str]] = []
    for time, is_birth, start, end, name in events:
        position = bisect.bisect_left(alive, (start, end, name))
        if not is_birth:
            del alive[position]
            continue
        if start < 0:
            raise PlanError(f"{name} is placed before the start of the workspace")
        for other_start, other_end, other in alive[max(position - 1, 0) : position + 1]:
            if other_start < end and start < other_end:
                raise PlanError(f"{name} and {other} share byte {max(start, other_start)} at time {time}")
        alive.insert(position, (start, end, name))

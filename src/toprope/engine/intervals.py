"""Many ranges of bytes at once, as arrays of starts and ends."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.int64]


def expand(start: Words, size: Words, count: Words, stride: Words) -> tuple[Words, Words, Words]:
    """The runs of strided accesses: for each, the index of its access, its start and its end."""
    owner = np.repeat(np.arange(len(start)), count)
    first = start[owner] + (np.arange(len(owner)) - np.repeat(np.cumsum(count) - count, count)) * stride[owner]
    return owner, first, first + size[owner]


def _clusters(start: Words, end: Words, gap: int) -> tuple[Words, Words]:
    """The order that sorts the ranges, and where in it a range lies at least `gap` beyond all before it."""
    order = np.argsort(start, kind="stable")
    reach = np.maximum.accumulate(end[order])
    return order, np.flatnonzero(np.append(True, start[order][1:] >= reach[:-1] + gap))


def union(start: Words, end: Words) -> tuple[Words, Words]:
    """The same bytes, as sorted ranges that neither overlap nor touch."""
    if not len(start):
        return start, end
    order, firsts = _clusters(start, end, 1)
    return start[order[firsts]], np.maximum.reduceat(end[order], firsts)


def contested(start: Words, end: Words, writes: NDArray[np.bool_], parties: Words | None = None) -> Words:
    """The indices, in order, of the ranges that are joined by overlaps to another one, with a write among them.

    Given `parties`, the ranges that are joined must belong to more than one.
    """
    if not writes.any():
        return np.empty(0, np.int64)
    order, firsts = _clusters(start, end, 0)
    sizes = np.diff(firsts, append=len(order))
    party = order if parties is None else parties[order]
    shared = np.minimum.reduceat(party, firsts) < np.maximum.reduceat(party, firsts)
    return np.sort(order[np.repeat(shared & np.logical_or.reduceat(writes[order], firsts), sizes)])


def touching(start: Words, end: Words, ranges: Iterable[tuple[int, int]]) -> NDArray[np.bool_]:
    """Which of the ranges from `start` to `end` share a byte with one of `ranges`."""
    low, high = union(*np.array(list(ranges), np.int64).reshape(-1, 2).T)
    return np.searchsorted(high, start, "right") < np.searchsorted(low, end, "left")

"""The search behind the `best` planner.

Buffers are dropped one by one to the lowest offset that is free for their lifetime. Some order gives the optimum, so
the search is over orders: it moves a buffer that sticks out above the lower bound to an earlier turn, and keeps the
move unless it makes things worse. It is seeded and counts its own work, so the same input gives the same layout.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from toprope.engine.hostdata import address_of as array_address
from toprope.native.jit import Library
from toprope.native.language import Pointer, Struct, address_of, copy_bytes, native, size_of

_LEAST_WORK, _WORK_PER_PAIR, _MOST_WORK = 100_000, 10_000, 250_000_000  # in comparisons between two buffers


class Item(Struct):
    lower: int
    upper: int
    size: int
    first_period: int
    last_period: int
    offset: int
    best_offset: int


class Placed(Struct):
    offset: int
    end: int
    lower: int
    upper: int


class Period(Struct):
    """A stretch of time and the buffers placed in it so far, by offset. Neighbours are sought only in these."""

    placed: Pointer[Placed]
    count: int
    cursor: int


class Search(Struct):
    items: Pointer[Item]
    item_count: int
    periods: Pointer[Period]
    period_count: int
    orders: Pointer[int]  # several starting orders, end to end
    order_count: int
    bound: int
    best_peak: int
    work_left: int
    seed: int


@native
def _random(search: Search, limit: int) -> int:
    search.seed = search.seed * 48271 % 2147483647
    return search.seed % limit


@native
def _lowest_gap(search: Search, item: Item) -> int:
    lower, upper, size = item.lower, item.upper, item.size
    for index in range(item.first_period, item.last_period + 1):
        search.periods[index].cursor = 0
    offset, index, agreeing = 0, item.first_period, 0
    while agreeing <= item.last_period - item.first_period:
        period, proposed = search.periods[index], offset
        placed, cursor, count = period.placed, period.cursor, period.count
        while cursor < count and placed[cursor].offset < offset + size:
            other = placed[cursor]
            offset = max(offset, other.end * ((other.lower < upper) & (lower < other.upper)))
            cursor += 1
        search.work_left -= cursor - period.cursor + 8
        period.cursor = cursor
        agreeing = agreeing + 1 if offset == proposed else 1
        index = index + 1 if index < item.last_period else item.first_period
    return offset


@native
def _insert(period: Period, item: Item) -> None:
    position = period.cursor
    while position and period.placed[position - 1].offset > item.offset:
        position -= 1
    new = period.placed[position]
    copy_bytes(address_of(new) + size_of(Placed), address_of(new), (period.count - position) * size_of(Placed))
    new.offset, new.end, new.lower, new.upper = item.offset, item.offset + item.size, item.lower, item.upper
    period.count += 1


@native
def _try_order(search: Search, start: int, limit: int) -> int:
    """Place all buffers in one order, and return how far they stick out in total. Past `limit` it gives up."""
    for index in range(search.period_count):
        search.periods[index].count = 0
    peak = excess = 0
    for turn in range(search.item_count):
        item = search.items[search.orders[start + turn]]
        item.offset = _lowest_gap(search, item)
        for index in range(item.first_period, item.last_period + 1):
            _insert(search.periods[index], item)
        peak = max(peak, item.offset + item.size)
        excess += max(0, item.offset + item.size - search.bound)
        if excess > limit and peak >= search.best_peak:
            return excess
    if peak < search.best_peak:
        search.best_peak = peak
        for index in range(search.item_count):
            search.items[index].best_offset = search.items[index].offset
    return excess


@native
def _move(order: Pointer[int], source: int, target: int) -> None:
    moved, step = order[source], 1 if target > source else -1
    for index in range(source, target, step):
        order[index] = order[index + step]
    order[target] = moved


@native
def _turn_to_advance(search: Search, start: int) -> int:
    turn = _random(search, search.item_count)
    if _random(search, 8):  # now and then any buffer moves, to get out of a rut
        for _ in range(search.item_count):
            item = search.items[search.orders[start + turn]]
            if item.offset + item.size > search.bound:
                break
            turn = (turn + 1) % search.item_count
    return turn


@native
def search_orders(search: Search) -> int:
    start, excess = 0, 1 << 62
    for index in range(search.order_count):
        if search.best_peak > search.bound and search.work_left > 0:
            found = _try_order(search, index * search.item_count, excess)
            if found < excess:
                start, excess = index * search.item_count, found
    while search.best_peak > search.bound and search.work_left > 0:
        source = _turn_to_advance(search, start)
        target = _random(search, source + 1) if _random(search, 4) else _random(search, search.item_count)
        _move(search.orders, start + source, start + target)
        found = _try_order(search, start, excess)
        if found <= excess:
            excess = found
        else:
            _move(search.orders, start + target, start + source)
    return search.best_peak


@cache
def _search() -> Any:
    return Library("the workspace planner", search_orders).function(search_orders)


def _pointer(array: Any, element: Any) -> Any:
    return ctypes.cast(array_address(array), ctypes.POINTER(element))


def pack(buffers: Sequence[tuple[str, int, int, int]], bound: int, known: Sequence[int], peak: int) -> list[int]:
    """Offsets that come as close to `bound` as the search gets, or the `known` ones if their `peak` is no higher."""
    _, *columns = zip(*buffers, strict=True)
    lower, upper, size = np.array(columns, np.int64)
    count, births = len(size), np.sort(lower)
    # Counting time in births keeps all overlaps, and makes periods of one mean lifetime about equally crowded.
    first, end = births.searchsorted(lower), births.searchsorted(upper)
    length = max(16, 2 * int((end - first).sum()) // count)
    items = np.stack([first, end, size, first // length, (end - 1) // length, size, np.array(known)], axis=1)
    period_count = (count - 1) // length + 1
    capacities = np.cumsum(
        np.bincount(items[:, 3], minlength=period_count + 1) - np.bincount(items[:, 4] + 1, minlength=period_count + 1)
    )[:-1]
    placed = np.empty((capacities.sum(), 4), np.int64)
    periods = np.zeros((period_count, 3), np.int64)
    periods[:, 0] = array_address(placed) + (np.cumsum(capacities) - capacities) * size_of(Placed)
    life = end - first
    rankings = [(-life, -size), (-size, -life), (-size, -life * size.astype(float)), (-size, first), (-size, -end)]
    orders = np.concatenate([np.lexsort(ranking) for ranking in rankings])
    work = min(_LEAST_WORK + _WORK_PER_PAIR * count * count, _MOST_WORK)
    search = Search(
        _pointer(items, Item),
        count,
        _pointer(periods, Period),
        period_count,
        _pointer(orders, ctypes.c_int64),
        len(rankings),
        bound,
        peak,
        work,
        1,
    )
    _search()(address_of(search))
    return list(items[:, -1].tolist())

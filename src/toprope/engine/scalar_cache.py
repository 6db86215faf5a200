"""The scalar pipe's data cache, which hardware keeps coherent neither with other cores nor with copies.

A line stays in the cache from the first access until DataCacheCleanAndInvalid or the end of the kernel. So a read may
really happen as early as that first access, and a store as late as the flush, when the whole line is written back.
With each access stretched in this way, a fault of the cache is a race.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.engine import intervals
from toprope.engine.core.state import LINE_BYTES, TICK, GmUse

Words = intervals.Words
NEVER = np.iinfo(np.int64).max
WRITE_BACK = 2  # in `cached`: the bytes of a dirty line that are written back as they were read


def stretch(accesses: NDArray[Any], flushes: NDArray[Any], skews: Words) -> NDArray[Any]:
    """The accesses as memory sees them, still in the order of issue."""
    pieces, source, line = _by_line(accesses, skews)
    flushed = _next_flush(pieces, line, flushes)
    order = np.lexsort((flushed, line, pieces["block"]))
    pieces, source, line, flushed = pieces[order], source[order], line[order], flushed[order]
    starts_stay = np.append(True, np.diff([pieces["block"], line, flushed]).any(axis=0))
    firsts, stay = np.flatnonzero(starts_stay), np.cumsum(starts_stay) - 1
    fill, writes = pieces[firsts][stay], pieces["use"] == GmUse.WRITE
    dirty = np.logical_or.reduceat(writes, firsts)[stay]

    pieces["stamp"] = np.where(dirty, flushed & -TICK | pieces["stamp"] % TICK, pieces["stamp"])
    stores = np.flatnonzero(writes)
    stores = stores[np.unique(stay[stores], return_index=True)[1]]
    whole = pieces[stores]
    whole["outlook"], whole["done"] = fill["outlook"][stores], fill["done"][stores]
    pieces["outlook"][~writes], pieces["done"][~writes] = fill["outlook"][~writes], fill["done"][~writes]
    whole["start"], whole["size"], whole["use"], whole["cached"] = line[stores], LINE_BYTES, GmUse.READ, WRITE_BACK

    others = np.flatnonzero(accesses["cached"] == 0)
    direct = accesses[others]
    direct["done"][:, Pipe.S] = direct["stamp"]  # a missing flag from the scalar pipe is a plain race
    issued = np.argsort(np.concatenate([others, source, source[stores]]), kind="stable")
    return np.concatenate([direct, pieces, whole])[issued]


def _by_line(accesses: NDArray[Any], skews: Words) -> tuple[NDArray[Any], Words, Words]:
    """The cached accesses, cut at the edges of lines: the pieces, the index of each one's access, and its line."""
    cached = np.flatnonzero(accesses["cached"])
    start, end = accesses["start"][cached], (accesses["start"] + accesses["size"])[cached]
    first = start - (start - skews[accesses["region"][cached]]) % LINE_BYTES
    width = np.full(len(cached), LINE_BYTES)
    owner, line, line_end = intervals.expand(first, width, -((first - end) // LINE_BYTES), width)
    pieces = accesses[cached[owner]]
    automatic = pieces["automatic"] != 0  # which orders only what was issued before it
    pieces["done"][automatic], pieces["automatic"] = pieces["stamp"][automatic, None], 0
    pieces["start"] = np.maximum(start[owner], line)
    pieces["size"] = np.minimum(end[owner], line_end) - pieces["start"]
    return pieces, cached[owner], line


def _next_flush(pieces: NDArray[Any], line: Words, flushes: NDArray[Any]) -> Words:
    """When each piece's line next leaves the cache, by a flush of that line or of the whole cache."""
    earliest = np.full(len(pieces), NEVER)
    blocks, stamps = (np.concatenate([pieces[field], flushes[field]]) for field in ("block", "stamp"))
    for wanted in (line, np.zeros_like(line)):
        lines = np.concatenate([wanted, flushes["line"]])
        order = np.lexsort((stamps, lines, blocks))
        places = np.flatnonzero(order >= len(pieces))
        if len(places):
            own = np.flatnonzero(order < len(pieces))
            piece, flush = order[own], order[places[np.minimum(np.searchsorted(places, own), len(places) - 1)]]
            found = (blocks[flush] == blocks[piece]) & (lines[flush] == lines[piece]) & (stamps[flush] > stamps[piece])
            earliest[piece] = np.minimum(earliest[piece], np.where(found, stamps[flush], NEVER))
    return earliest

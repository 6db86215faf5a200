"""Turns a recorded launch into loops that go from global memory to global memory, with no UB between.

Fusion moves each load to the store that uses it, and lets loops run in any order. So it needs every byte that the
launch writes to be written once, and read only by the same lane of the same loop, before.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toprope.engine import intervals
from toprope.engine.core.records import UNCACHED
from toprope.engine.core.replay import REGION_SHIFT, WIDTH_SHIFT
from toprope.engine.core.replay import Loop as LoopHeader
from toprope.engine.intervals import Words
from toprope.engine.log import Log
from toprope.engine.replay.dataflow import Arithmetic, Copy, Load, Store, Unfusable, Value, decode, stores_of
from toprope.engine.replay.formulas import Formula, Loop, body_of, lane_type
from toprope.isa.lowering import PREFETCH_BYTES
from toprope.sessions import Options

MAX_FORMULAS = 16  # each costs a compilation
MIN_PIECES, PIECES_PER_ENTRY = 2000, 2  # more bursts and repeats cost more to follow than the launch did to check
TASK_BYTES = 1 << 20  # at least
_TASKS_PER_THREAD = 12
CACHED_BYTES = 64 << 20  # a launch that moves more finds nothing in the host's caches the next time
_OFFSET = (1 << REGION_SHIFT) - 1


@dataclass
class Batch:
    """The loops that share a formula, one in each row."""

    formula: Formula
    widths: Words  # of each operand's lanes
    lanes: Words
    operands: Words
    scalars: Words

    @property
    def input_count(self) -> int:
        return len(self.widths) - len(self.formula.outputs)


def _loads_behind(value: Value) -> Iterator[tuple[int, int]]:
    pending, seen = [value], set()
    while pending:
        origin, offset = pending.pop()
        if isinstance(origin, Load):
            yield origin.entry, offset
        elif id(origin) not in seen:
            seen.add(id(origin))
            pending += filter(None, origin.sources)


def _loops(stores: list[Store]) -> Iterator[Loop]:
    """Stores of one length that share a load go into one loop, which reads it once."""
    groups: dict[object, list[Store]] = {}
    for store in stores:
        lanes = store.size // lane_type(store).bits
        keys: list[object] = [id(store), *((lanes, store.value.offset, load) for load in _loads_behind(store.value))]
        shared = {id(groups[key]): groups[key] for key in keys if key in groups}
        group, *others = shared.values() or [[]]
        group.append(store)
        if others:
            group += (member for other in others for member in other)
            groups.update({key: group for key, known in groups.items() if id(known) in shared})
        groups.update(dict.fromkeys(keys, group))
    for group in {id(group): group for group in groups.values()}.values():
        loop = Loop(group[0].size // lane_type(group[0]).bits)
        for store in group:
            loop.add(store)
        yield loop


def _batches(log: Log) -> list[Batch]:
    steps: list[Copy | Arithmetic] = [decode(step) for step in log.steps]
    step_numbers = log.entries["step"]
    places = (log.steps["region"] & UNCACHED - 1)[step_numbers] << REGION_SHIFT | log.entries["value"]
    programs = defaultdict(list)  # most blocks issue the same steps, at other addresses
    for turn in log.turns:
        programs[step_numbers[turn.first : turn.end].tobytes()].append(turn.first)
    pieces = sum(log.steps["repeats"][np.frombuffer(program, np.int64)].sum() for program in programs)
    if pieces > MIN_PIECES + PIECES_PER_ENTRY * len(log.entries):
        raise Unfusable
    parts = defaultdict(list)
    for program, firsts in programs.items():
        loops = defaultdict(list)
        for loop in _loops(list(stores_of([steps[number] for number in np.frombuffer(program, np.int64).tolist()]))):
            if max(loop.inputs, default=(0,))[0] > min(loop.outputs).entry and _may_feed_itself(
                loop, places, firsts, log
            ):
                raise Unfusable
            loops[loop.formula].append(loop)
        for formula, alike in loops.items():
            entry, offset, width = np.array([loop.inputs + loop.outputs for loop in alike]).transpose(2, 0, 1)
            operands = (places[np.add.outer(firsts, entry)] + offset).reshape(-1, entry.shape[1])
            lanes = np.tile([loop.lanes for loop in alike], len(firsts))
            scalars = np.tile(np.array([loop.scalars for loop in alike], np.int64), (len(firsts), 1))
            parts[formula].append((width[0], lanes, operands, scalars))
        if len(parts) > MAX_FORMULAS:
            raise Unfusable
    return [
        Batch(formula, found[0][0], *(np.concatenate([part[field] for part in found]) for field in (1, 2, 3)))
        for formula, found in parts.items()
    ]


def _addresses(operands: Words, log: Log) -> Words:
    starts = np.array([span.address for span in log.regions], np.int64)
    return starts.take(operands >> REGION_SHIFT) + (operands & _OFFSET)


def _may_feed_itself(loop: Loop, places: Words, firsts: list[int], log: Log) -> bool:
    """Whether the loop loads from where it has already stored."""
    return any(
        np.any(
            _addresses(places[np.add(firsts, load.entry)], log) + load.offset
            == _addresses(places[np.add(firsts, store.entry)], log) + store.offset
        )
        for load in loop.inputs
        for store in loop.outputs
        if load.entry > store.entry
    )


def _check_independence(batches: list[Batch], log: Log) -> bool:
    """Returns whether some loop works in place."""
    ranges, in_place = [], False
    for batch in batches:
        start, size = _addresses(batch.operands, log), np.multiply.outer(batch.lanes, batch.widths)
        counts = np.ones(start.shape, bool)
        for output in range(batch.input_count, len(batch.widths)):
            same = (start == start[:, [output]]) & (size == size[:, [output]])
            counts[:, : batch.input_count] &= ~same[:, : batch.input_count]
        in_place |= not counts.all()
        writes = np.broadcast_to(np.arange(len(batch.widths)) >= batch.input_count, start.shape)
        ranges.append((start[counts], (start + size)[counts], writes[counts]))
    if len(intervals.contested(*map(np.concatenate, zip(*ranges, strict=True)))):
        raise Unfusable
    return in_place


def _retile(batch: Batch, task_bytes: int) -> Batch:
    """Join loops that continue each other, and cut the long ones into tasks."""
    order = np.argsort(batch.operands[:, -1], kind="stable")
    lanes, operands, scalars = batch.lanes[order], batch.operands[order], batch.scalars[order]
    continues = (operands[1:] == operands[:-1] + np.multiply.outer(lanes[:-1], batch.widths)).all(axis=1)
    firsts = np.flatnonzero(np.append(True, ~(continues & (scalars[1:] == scalars[:-1]).all(axis=1))))
    lanes = np.add.reduceat(lanes, firsts)
    step = np.full_like(lanes, max(task_bytes // int(batch.widths.sum()) & -1024, 1024))
    owner, first, end = intervals.expand(np.zeros_like(lanes), step, -(-lanes // step), step)
    shifted = operands[firsts[owner]] + np.multiply.outer(first, batch.widths)
    return Batch(batch.formula, batch.widths, np.minimum(end, lanes[owner]) - first, shifted, scalars[firsts[owner]])


def _prefetch_distance(batch: Batch) -> int:
    """Short loops are the rows of a matrix: what comes next is a later row, not the gap after this one."""
    if len(batch.lanes) < 2 or np.median(batch.lanes) * batch.widths[0] > 8 * PREFETCH_BYTES:
        return PREFETCH_BYTES
    pitch = int(np.median(np.diff(batch.operands[:, 0])))
    return -(-PREFETCH_BYTES // pitch) * pitch if pitch > 0 else 0


def fuse(log: Log) -> tuple[Words, Words]:
    """The words of the loops, as `core.replay` reads them, and where each task starts and the last one ends."""
    batches = _batches(log)
    if not batches:
        raise Unfusable
    in_place = _check_independence(batches, log)
    moved = sum(int(batch.lanes.sum() * batch.widths.sum()) for batch in batches)
    # Long tasks keep two threads from faulting on one fresh huge page, which both would then clear.
    is_large, task_bytes = moved > CACHED_BYTES, max(TASK_BYTES, moved // (_TASKS_PER_THREAD * Options().threads))
    tables, work = [], []
    for batch in (_retile(batch, task_bytes) for batch in batches):
        header = np.empty(len(batch.lanes), LoopHeader.layout())
        ahead = _prefetch_distance(batch) if is_large else 0
        header["body"] = body_of(batch.formula, prefetch=ahead, streaming=False)
        header["streaming_body"] = is_large and not in_place and body_of(batch.formula, prefetch=ahead, streaming=True)
        header["lanes"], header["inputs"] = batch.lanes, batch.input_count
        header["operands"], header["scalars"] = len(batch.widths), batch.scalars.shape[1]
        operands = batch.operands | batch.widths << WIDTH_SHIFT
        tables.append(np.hstack([header.view(np.int64).reshape(len(header), -1), operands, batch.scalars]))
        work.append(batch.lanes * batch.widths.sum())
    bounds = np.cumsum([0, *np.repeat([table.shape[1] for table in tables], [len(table) for table in tables])])
    progress = np.cumsum(np.concatenate([[0], *work])) // task_bytes
    cuts = np.unique([0, *np.flatnonzero(np.diff(progress)) + 1, len(bounds) - 1])
    return np.concatenate([table.ravel() for table in tables]), bounds[cuts]

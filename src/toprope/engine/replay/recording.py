"""A recorded launch, ready to run on other memory of the same sizes."""

import contextlib
import functools
from array import array
from collections.abc import Callable, Sequence

import numpy as np

from toprope.engine import intervals
from toprope.engine.core.forwarding import Reach
from toprope.engine.core.records import UNCACHED
from toprope.engine.core.replay import Plan, Task, replay
from toprope.engine.core.state import Entry, Step, StepKind
from toprope.engine.log import Log
from toprope.engine.machine import LIBRARY
from toprope.engine.memory import Allocation
from toprope.engine.replay import threads
from toprope.engine.replay.dataflow import Unfusable
from toprope.engine.replay.fusion import fuse
from toprope.engine.replay.reaches import reaches
from toprope.native.language import address_of, array_at, words_at

SHARED_BYTES = 1 << 20  # of global memory moved: below this, waking another thread costs more than it saves
FUSED_BYTES = 1 << 18  # below this, so does compiling a loop

Ranges = list[tuple[int, int]]
Tracked = Sequence[tuple[int, Allocation, int]]  # regions in device memory: number, allocation, offset in it


def undefined_at_start(sizes: Sequence[int], tracked: Tracked) -> dict[int, Ranges]:
    return {number: allocation.undefined_ranges(offset, sizes[number]) for number, allocation, offset in tracked}


def _covers(outer: Ranges, inner: Ranges) -> bool:
    joined = intervals.union(*np.array(outer + inner).T)
    return list(zip(*(edges.tolist() for edges in joined), strict=True)) == outer


class Recording:
    """`harmless` are the bytes of each region that were undefined in the recorded launch, which was clean even so."""

    def __init__(self, log: Log, harmless: dict[int, Ranges]) -> None:
        self._log, self._harmless = log, harmless
        self._footprints: dict[tuple[int, int], Ranges] = {}
        self.is_fused = False

    def bind(self, addresses: Sequence[int], thread_count: int) -> Callable[[], object]:
        plan, starts = address_of(self._plan), array("q", addresses)
        bound: Callable[[], object]
        if self._bytes_moved < SHARED_BYTES:
            bound = LIBRARY.quick_call(replay, plan, starts.buffer_info()[0], threads.shared_bench().address, 0)
        else:
            thread_count = 1 if self._log.in_order else min(thread_count, self._plan.task_count)
            bound = functools.partial(threads.run_shared, plan, starts.buffer_info()[0], thread_count)
        vars(bound)["borrowed"] = self, starts
        return bound

    def accepts(self, tracked: Tracked) -> bool:
        """Whether all that the launch reads is as well defined as when it was checked."""
        for number, allocation, offset in tracked:
            if allocation.undefined is not None and (read := self._footprint(number, StepKind.LOAD)):
                first, end = read[0][0], read[-1][1]
                undefined = [
                    (first + low, first + high)
                    for low, high in allocation.undefined_ranges(offset + first, end - first)
                ]
                if undefined and not _covers(self._harmless.get(number, []), undefined):
                    return False
        return True

    def mark_written(self, tracked: Tracked) -> None:
        for number, allocation, offset in tracked:
            if allocation.undefined is not None:
                for start, end in self._footprint(number, StepKind.STORE):
                    allocation.mark(offset + start, end - start)

    def _footprint(self, number: int, kind: StepKind) -> Ranges:
        if (number, kind) not in self._footprints:
            steps, entries = self._log.steps, self._log.entries
            is_atomic = steps["code"] != 0
            wanted = (steps["kind"] == kind) | (is_atomic & (kind is StepKind.LOAD))
            chosen = entries[(wanted & (steps["region"] & UNCACHED - 1 == number))[entries["step"]]]
            strides = steps["operands"]["repeat_stride"]
            stride = np.where(steps["kind"] == StepKind.LOAD, strides[:, 1], strides[:, 0])
            joined = np.where(stride == steps["count"], steps["repeats"], 1)  # bursts that touch are one run
            columns = (steps["count"] * joined, steps["repeats"] // np.maximum(joined, 1), stride)
            shapes = (column[chosen["step"]] for column in columns)
            start, end = intervals.union(*intervals.expand(chosen["value"], *shapes)[1:])
            self._footprints[number, kind] = list(zip(start.tolist(), end.tolist(), strict=True))
        return self._footprints[number, kind]

    @functools.cached_property
    def _bytes_moved(self) -> int:
        steps = self._log.steps
        uses = np.bincount(self._log.entries["step"], minlength=len(steps))
        return int((steps["count"] * steps["repeats"] * uses)[steps["region"] >= 0].sum())

    @functools.cached_property
    def _plan(self) -> Plan:
        log = self._log
        sizes = np.array([span.size for span in log.regions], np.int64)
        tasks = np.array([(turn.first, turn.end, turn.slot) for turn in log.turns], np.int64)
        loops, extents = None, reaches(log)
        if self._bytes_moved >= FUSED_BYTES and not log.in_order:
            with contextlib.suppress(Unfusable):
                loops, bounds = fuse(log)
                tasks = np.column_stack([bounds[:-1], bounds[1:], np.zeros_like(bounds[1:])])
                self.is_fused = True
        plan = Plan(
            tasks=array_at(Task, tasks.ctypes.data),
            task_count=len(tasks),
            loops=words_at(0 if loops is None else loops.ctypes.data),
            entries=array_at(Entry, log.entries.ctypes.data),
            steps=array_at(Step, log.steps.ctypes.data),
            reaches=array_at(Reach, extents.ctypes.data),
            payloads=words_at(log.payloads.ctypes.data),
            sizes=words_at(sizes.ctypes.data),
        )
        vars(plan)["borrowed"] = tasks, loops, sizes, extents
        return plan

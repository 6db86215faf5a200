"""The estimated timing of a launch. It is plain data, so that it can outlive the process that ran the kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Chip, Pipe
from toprope.dtypes import as_dtype
from toprope.engine.memory import Role
from toprope.engine.timing.state import ONE

Kind = Literal["vector", "load", "store", "scalar", "set", "wait"]

# `lane` is core * 4 + pipe, and `activity` indexes Profile.activities. `detail` is the bytes of a copy, the repeats of
# a vector instruction, or the lane that a wait was for.
SLICE = np.dtype([("start_us", "f8"), ("end_us", "f8"), ("activity", "u4"), ("detail", "u4"), ("lane", "u1")])


class SourceLine(NamedTuple):
    file: str
    line: int
    text: str


class Activity(NamedTuple):
    """All instructions of one name on one source line, summed over the cores."""

    name: str
    kind: Kind
    pipe: Pipe
    source: SourceLine
    times: int
    time_us: float  # for which they kept their pipe busy, or waiting
    size: int  # bytes, or the repeats of vector instructions
    conflict_us: float  # lost to bank conflicts
    bursts: int
    split_bursts: int  # that touch more 512-byte lines than their length needs
    repeated_bytes: int  # that this launch had moved in the same direction before
    hbm_bytes: int  # that L2 did not serve
    contended: int  # copies that met another core's on one line
    evictions: int  # of lines of L2 that had to be written back

    @property
    def is_work(self) -> bool:
        return self.kind not in ("set", "wait")


class Argument(NamedTuple):
    role: Role
    dtype: str
    elements: int
    longest_load: int  # in elements too


class UbBuffer(NamedTuple):
    start: int
    end: int
    source: SourceLine


@dataclass(frozen=True, eq=False)
class Profile:
    chip: Chip
    duration_us: float
    block_spans_us: NDArray[np.float64]  # the start and end of each block
    block_busy_us: NDArray[np.float64]  # by block and pipe
    hbm_us: float  # the time that the launch's traffic takes at HBM's peak
    l2_us: float
    identities: list[
        tuple[str, Kind, Pipe, SourceLine]
    ]  # these two make `activities`, which few launches are asked for
    tallies: NDArray[Any]  # of state.Tally
    tensors: list[tuple[Role, str, int]]  # and these two `arguments`; sizes are in bytes
    longest_loads: NDArray[np.int64]
    ub_buffers: tuple[UbBuffer, ...]  # of the first block
    timeline: NDArray[Any]  # of SLICE: the earliest of them, if the launch is long or one of many
    slice_count: int  # in the whole launch

    @cached_property
    def activities(self) -> list[Activity]:
        us = 1 / (ONE * self.chip.clock_mhz)
        rows = zip(self.identities, self.tallies.tolist(), strict=True)
        return [
            Activity(*identity, count, time * us, size, conflict * us, *traffic)
            for identity, (_, _, _, count, time, size, conflict, *traffic) in rows
        ]

    @property
    def arguments(self) -> list[Argument]:
        return [
            Argument(role, dtype, *(8 * size // as_dtype(dtype).bits for size in (whole, longest)))
            for (role, dtype, whole), longest in zip(self.tensors, self.longest_loads.tolist(), strict=True)
        ]

    @property
    def cores(self) -> int:
        return min(len(self.block_spans_us), self.chip.vector_cores)

    @property
    def block_times_us(self) -> NDArray[np.float64]:
        return self.block_spans_us[:, 1] - self.block_spans_us[:, 0]

    @property
    def core_time_us(self) -> float:
        """The mean over the cores in use, as are the pipes' times."""
        return float(self.block_times_us.sum()) / self.cores

    @property
    def pipe_times_us(self) -> dict[Pipe, float]:
        return dict(zip(Pipe, (self.block_busy_us.sum(axis=0) / self.cores).tolist(), strict=True))

    @property
    def cycles(self) -> int:
        """Summed over the cores."""
        return round(float(self.block_times_us.sum()) * self.chip.clock_mhz)


def earliest(starts: NDArray[Any], count: int) -> NDArray[np.bool_] | slice:
    """An index of at most `count` slices, cut off at one time so that every lane keeps its share."""
    return slice(None) if len(starts) <= count else starts < np.partition(starts, count)[count]

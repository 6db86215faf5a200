"""What a launch did, for replay and for the profiler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Chip
from toprope.engine.memory import Span


class Turn(NamedTuple):
    """A stretch of the log in which one block ran without waiting for another."""

    block: int
    slot: int  # blocks that are alive together have different ones
    first: int
    end: int


@dataclass(frozen=True, eq=False)
class Log:
    chip: Chip
    regions: Sequence[Span]
    steps: NDArray[Any]  # of core.state.Step
    entries: NDArray[Any]  # of core.state.Entry
    payloads: NDArray[np.int64]
    turns: Sequence[Turn]
    barriers: Sequence[dict[int, int]]  # for each all-core barrier, how long the log was when each block reached it
    ub_buffers: Sequence[tuple[int, int, int]]  # the start, end and site of each that the first block had
    in_order: bool  # its blocks depend on each other, through atomics or synchronisation

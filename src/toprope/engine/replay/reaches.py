"""Works out, for all steps at once, what `core.forwarding` needs to know of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.engine import intervals
from toprope.engine.core.forwarding import Reach
from toprope.engine.core.records import UNCACHED
from toprope.engine.core.state import MEMORY_BYTES, StepKind
from toprope.engine.log import Log


def _steady_regions(log: Log) -> NDArray[np.bool_]:
    """Which regions share no byte with one that the launch writes."""
    start, size = np.array([span[:2] for span in log.regions], np.int64).reshape(-1, 2).T
    written = np.isin(np.arange(len(start)), log.steps["region"][log.steps["kind"] == StepKind.STORE] & UNCACHED - 1)
    steady = ~written
    steady[intervals.contested(start, start + size, written)] = False
    return steady


def reaches(log: Log) -> NDArray[Any]:
    steps, operands = log.steps, log.steps["operands"]
    kind, count, repeats, lanes = (steps[field][:, None] for field in ("kind", "count", "repeats", "lanes"))
    is_dst, is_load = np.arange(4) == 0, steps["kind"] == StepKind.LOAD
    is_copy = np.isin(kind, (StepKind.LOAD, StepKind.STORE, StepKind.MOVE))
    blocks = -(-lanes * operands["bits"] // (8 * BLOCK_BYTES))
    one_repeat = np.select(
        [is_copy, (kind == StepKind.REDUCE) & is_dst, count > 0],
        [count + (steps["left"] + steps["right"])[:, None], REPEAT_BYTES, (count * operands["bits"] + 7) // 8],
        (blocks - 1) * operands["block_stride"] + BLOCK_BYTES,
    )
    table = np.zeros(len(steps), Reach.layout())
    table["start"] = operands["address"]
    # Lanes narrower than a byte are read and written through a window one byte longer.
    table["end"] = table["start"] + (repeats - 1) * operands["repeat_stride"] + one_repeat + (operands["bits"] < 8)
    table["end"][steps["kind"] == StepKind.STORE, 0] = 0
    irregular = ~(is_copy[:, 0] | np.isin(steps["kind"], (StepKind.LANEWISE, StepKind.REDUCE)))
    table["start"][irregular, 0], table["end"][irregular, 0] = 0, MEMORY_BYTES
    is_dense = (steps["repeats"] == 1) | (operands["repeat_stride"][:, :2] == count).all(axis=1)
    plain = (
        is_load & is_dense & (steps["left"] + steps["right"] == 0) & (operands["bits"][:, 0] >= 8) & (not log.in_order)
    )
    table["can_wait"][plain] = _steady_regions(log)[steps["region"][plain] & UNCACHED - 1]
    return table

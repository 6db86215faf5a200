"""The instructions that reduce each pair of lanes, each block or each repeat."""

import math
from collections.abc import Callable

from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.isa.instruction import Reduction
from toprope.isa.lanes import Lanes, maximum, minimum
from toprope.isa.lanewise import FLOATS
from toprope.isa.modes import ReduceOrder

_OPERATIONS: dict[str, tuple[Callable[[Lanes, Lanes], Lanes], float]] = {
    "sum": (Lanes.__add__, 0.0),
    "max": (maximum, -math.inf),
    "min": (minimum, math.inf),
}
_GROUPS = {"pair": (0, (1, 1)), "block": (BLOCK_BYTES, (7, 1)), "whole": (REPEAT_BYTES, (7, 7))}


def _reduction(group: str, operation: str) -> Reduction:
    combine, identity = _OPERATIONS[operation]
    group_bytes, cycles = _GROUPS[group]
    gives_index = group == "whole" and operation != "sum"
    return Reduction(
        name=f"{group}_reduce_{operation}",
        summary=f"the {operation} of each {'repeat' if group == 'whole' else group}",
        signatures={(dtype, dtype): list(ReduceOrder) if gives_index else [0] for dtype in FLOATS},
        modes=ReduceOrder if gives_index else None,
        combine=combine,
        identity=identity,
        group_bytes=group_bytes,
        cycles=cycles,
    )


PAIR_SUM = _reduction("pair", "sum")
BLOCK = {operation: _reduction("block", operation) for operation in _OPERATIONS}
WHOLE = {operation: _reduction("whole", operation) for operation in _OPERATIONS}

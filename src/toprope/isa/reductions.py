"""The instructions that reduce each pair of lanes, each block, each repeat or all repeats."""

import math
from collections.abc import Callable

from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.isa.instruction import Reduction, Trait
from toprope.isa.lanes import Lanes, maximum, minimum
from toprope.isa.lanewise import FLOATS
from toprope.isa.modes import ReduceOrder, Spr

_OPERATIONS: dict[str, tuple[Callable[[Lanes, Lanes], Lanes], float]] = {
    "sum": (Lanes.__add__, 0.0),
    "max": (maximum, -math.inf),
    "min": (minimum, math.inf),
}
# By the start of the name: what is reduced, its bytes, and the cycles.
_GROUPS = {
    "pair_": ("each pair", 0, (1, 1)),
    "block_": ("each block", BLOCK_BYTES, (7, 1)),
    "whole_": ("each repeat", REPEAT_BYTES, (7, 7)),
    "": ("all elements", REPEAT_BYTES, (7, 7)),
}


def _reduction(prefix: str, operation: str) -> Reduction:
    combine, identity = _OPERATIONS[operation]
    reduced, group_bytes, cycles = _GROUPS[prefix]
    is_total, gives_index = not prefix, group_bytes == REPEAT_BYTES and operation != "sum"
    tensors = 3 if is_total and gives_index else 2
    return Reduction(
        name=f"{prefix}reduce_{operation}",
        summary=f"the {operation} of {reduced}" + ", and its index" * gives_index,
        signatures={(dtype,) * tensors: list(ReduceOrder) if gives_index else [0] for dtype in FLOATS},
        modes=ReduceOrder if gives_index else None,
        traits=Trait.REDUCES | Trait.TOTALS if is_total else Trait.REDUCES,
        combine=combine,
        identity=identity,
        group_bytes=group_bytes,
        register=Spr.EXTREME if gives_index else Spr.SUM if is_total else None,
        cycles=cycles,
    )


PAIR_SUM = _reduction("pair_", "sum")
BLOCK, WHOLE, TOTAL = (
    {operation: _reduction(prefix, operation) for operation in _OPERATIONS} for prefix in ("block_", "whole_", "")
)

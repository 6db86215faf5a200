"""The Atlas A2 and A3 chips. Both generations have the same cores (architecture 2201).

Figures are those of CANN's platform files, except the 910B4's clock, which is the one that published profiles show.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from toprope.errors import UnsupportedError, UsageError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

BLOCK_BYTES = 32
REPEAT_BYTES = 256
L2_LINE_BYTES = 512  # also the most that one request to global memory moves
UB_BYTES = 192 * KIB
# CANN's platform files give the whole UB, but tilings that were dumped on devices start from this much less.
WITHHELD_UB_BYTES = 256
SYSTEM_WORKSPACE_BYTES = 16 * MIB


class Pipe(IntEnum):
    """The pipes of a vector core. The cube's M, MTE1 and FIX would follow."""

    S = 0
    V = 1
    MTE2 = 2
    MTE3 = 3


def _constant(value: float, basis: Literal["documented", "fitted", "assumed"], meaning: str) -> float:
    return field(default=value, metadata={"basis": basis, "meaning": meaning})


@dataclass(frozen=True)
class Timing:
    """The constants of the timing model. `benchmarks/timing/accuracy.py --fit` finds the fitted ones."""

    task_ns: float = _constant(600, "assumed", "starting a task and noting its end")
    dispatch_ns: float = _constant(50, "assumed", "from the start of one core to the next")
    warm_up_ns: float = _constant(1510, "fitted", "a core's cold start: fetching code and arguments")
    issue_cycles: float = _constant(4, "assumed", "the scalar work of issuing one instruction")
    queue_depth: float = _constant(32, "assumed", "instructions that can wait for one pipe")
    flag_cycles: float = _constant(8, "assumed", "from setting a flag to the end of its wait")
    cross_core_ns: float = _constant(500, "assumed", "the same between cores")
    scalar_access_cycles: float = _constant(11.33, "fitted", "a scalar load or store, with the arithmetic around it")
    vector_start_cycles: float = _constant(22.3, "fitted", "filling the vector pipeline, for each instruction")
    copy_start_cycles: float = _constant(21.1, "fitted", "the least time between two copies of one pipe")
    requests_in_flight: float = _constant(64, "assumed", "requests of up to 512 bytes that a copy pipe keeps open")
    load_bytes_per_cycle: float = _constant(110, "documented", "from L2 to one core")
    store_bytes_per_cycle: float = _constant(86, "documented", "from one core to L2")
    l2_latency_ns: float = _constant(120, "documented", "a request that L2 serves")
    l2_bytes_per_cycle: float = _constant(50.3, "fitted", "of L2 as a whole, for each vector core that the chip has")
    hbm_latency_ns: float = _constant(240, "fitted", "a request that idle HBM serves")
    hbm_bytes_per_ns: float = _constant(1800, "documented", "HBM's peak on a chip with 64 GiB")
    small_hbm_share: float = _constant(0.655, "documented", "the share of that on a chip with 32 GiB")
    hbm_queue_ns: float = _constant(208, "fitted", "the wait that a request has on top when HBM is half busy")
    hbm_write_cost: float = _constant(1.68, "fitted", "HBM's time for a byte written, against a byte read")
    same_line_cost: float = _constant(2, "assumed", "the same for a line that another core is using")


@dataclass(frozen=True)
class Chip:
    name: str
    cube_cores: int
    clock_mhz: int
    l2_bytes: int
    hbm_bytes: int
    ub_bytes: int = UB_BYTES
    timing: Timing = field(default=Timing(), repr=False)

    @property
    def vector_cores(self) -> int:
        return 2 * self.cube_cores

    @property
    def hbm_bytes_per_ns(self) -> float:
        return self.timing.hbm_bytes_per_ns * (1 if self.hbm_bytes >= 64 * GIB else self.timing.small_hbm_share)

    @property
    def family(self) -> str:
        """The name under which operator definitions list this chip."""
        return "ascend910b" if self.name.startswith("Ascend910B") else "ascend910_93"


CHIPS = {
    chip.name: chip
    for chip in (
        Chip("Ascend910B1", 24, 1850, 192 * MIB, 64 * GIB),
        Chip("Ascend910B2", 24, 1800, 192 * MIB, 64 * GIB),
        Chip("Ascend910B2C", 24, 1800, 192 * MIB, 64 * GIB),
        Chip("Ascend910B3", 20, 1800, 192 * MIB, 64 * GIB),
        Chip("Ascend910B4", 20, 1650, 96 * MIB, 32 * GIB),
        Chip("Ascend910B4-1", 20, 1650, 168 * MIB, 32 * GIB),
        Chip("Ascend910_9391", 24, 1850, 192 * MIB, 64 * GIB),
        Chip("Ascend910_9392", 24, 1850, 192 * MIB, 64 * GIB),
        Chip("Ascend910_9381", 24, 1800, 192 * MIB, 64 * GIB),
        Chip("Ascend910_9382", 24, 1800, 192 * MIB, 64 * GIB),
        Chip("Ascend910_9372", 20, 1800, 192 * MIB, 64 * GIB),
        Chip("Ascend910_9362", 20, 1500, 168 * MIB, 64 * GIB),
        Chip("Ascend910_9363", 20, 1500, 168 * MIB, 32 * GIB),
    )
}
DEFAULT_CHIP = CHIPS["Ascend910B1"]

_OTHER_GENERATIONS = ("310", "610", "910a", "910pro", "910premium", "910_95", "950", "kirin")


def find_chip(name: str) -> Chip:
    """Look a chip up by name, in any letter case and with or without "Ascend"."""
    version = name.strip().lower().removeprefix("ascend")
    for chip in CHIPS.values():
        if chip.name.lower() == f"ascend{version}":
            return chip
    choices = ", ".join(CHIPS)
    if version.startswith(_OTHER_GENERATIONS):
        raise UnsupportedError(f"chip {name} is not modelled; the A2 and A3 chips are: {choices}")
    raise UsageError(f"unknown chip {name!r}; choose from {choices}")

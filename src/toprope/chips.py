"""The Atlas A2 and A3 chips. Both generations have the same cores (architecture 2201).

Figures are those of CANN's platform files, except the 910B4's clock, which is the one that published profiles show.
"""

from dataclasses import dataclass
from enum import IntEnum

from toprope.errors import UnsupportedError, UsageError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

BLOCK_BYTES = 32
REPEAT_BYTES = 256
UB_BYTES = 192 * KIB
SYSTEM_WORKSPACE_BYTES = 16 * MIB


class Pipe(IntEnum):
    """The pipes of a vector core. The cube's M, MTE1 and FIX would follow."""

    S = 0
    V = 1
    MTE2 = 2
    MTE3 = 3


@dataclass(frozen=True)
class Chip:
    name: str
    cube_cores: int
    clock_mhz: int
    l2_bytes: int
    hbm_bytes: int
    ub_bytes: int = UB_BYTES

    @property
    def vector_cores(self) -> int:
        return 2 * self.cube_cores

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

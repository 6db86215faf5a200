"""The choice of chip, as pyasc's programs make it. Both backends mean toprope."""

from dataclasses import replace
from enum import Enum

from toprope import sessions
from toprope.chips import CHIPS, find_chip


class Backend(Enum):
    Model = "Model"
    NPU = "NPU"


Platform = Enum("Platform", {name.replace("-", "_"): name for name in CHIPS})  # type: ignore[misc]


class KernelType(Enum):
    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


def set_platform(
    backend: Backend | str, soc_version: Platform | str | None = None, device_id: int | None = None, check: bool = True
) -> None:
    """Choose the chip for the rest of the session. Without `soc_version` it stays as it is."""
    Backend(backend)
    if soc_version is not None:
        chip = find_chip(soc_version if isinstance(soc_version, str) else soc_version.value)
        sessions.current.options = replace(sessions.current.options, chip=chip)

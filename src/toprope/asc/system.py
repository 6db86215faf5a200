"""What a kernel can ask of its core and its launch."""

import time
from typing import Any

from toprope.asc.copies import set_atomic_none
from toprope.asc.enums import SaturationMode
from toprope.asc.scalars import Int32, Int64
from toprope.chips import BLOCK_BYTES, UB_BYTES
from toprope.engine.core.records import Masking, Op, Register
from toprope.engine.launch import active_launch
from toprope.engine.machine import current_site, issue, machine
from toprope.isa.modes import Overflow

DEFAULT_C0_SIZE = ONE_BLK_SIZE = BLOCK_BYTES
TOTAL_UB_SIZE = UB_BYTES
_NANOSECONDS_PER_CYCLE = 20


def get_block_idx() -> Any:
    return Int32(active_launch().core.block)


def get_block_num() -> Any:
    return Int32(active_launch().cores)


def get_sub_block_idx() -> Any:
    return Int32(0)


def get_task_ratio() -> Any:
    return Int32(1)


def get_sub_block_num() -> Any:
    return Int32(1)


def get_arch_version(core_version: int = 0) -> int:
    """Returned, since a Python argument cannot be written to."""
    return 220


def get_system_cycle() -> Any:
    """A 50 MHz clock. It runs in the host's time; a profile predicts the device's."""
    machine.replayable = 0
    return Int64(time.perf_counter_ns() // _NANOSECONDS_PER_CYCLE)


def get_program_counter() -> Any:
    """A number that stands for the calling line."""
    return Int64(current_site())


def icache_preload(pre_fetch_len: int) -> None:
    """A hint that changes no result."""


def get_icache_preload_status() -> Any:
    return Int64(0)  # idle


def metrics_prof_start() -> None:
    """Changes nothing: a profile covers the whole launch."""


def metrics_prof_stop() -> None:
    """Changes nothing: a profile covers the whole launch."""


def get_data_block_size_in_bytes() -> int:
    return BLOCK_BYTES


def ascend_is_aiv() -> bool:
    return True


def ascend_is_aic() -> bool:
    return False


def property(constant: int) -> Any:
    """The value of a chip constant, such as DEFAULT_C0_SIZE."""
    return Int32(constant)


def init_soc_state() -> None:
    set_atomic_none()
    issue(Op.SET_MASK, Masking.COUNT, 0, 0)


def _overflow() -> Overflow:
    return Overflow(active_launch().core.registers[Register.SATURATION])


def get_saturation_flag(mode: SaturationMode) -> bool:
    if mode == SaturationMode.FLOAT:
        return Overflow.SATURATE_ARITHMETIC in _overflow()
    return Overflow.WRAP_CASTS not in _overflow()


def set_saturation_flag(mode: SaturationMode, enable_sat: bool) -> None:
    """FLOAT, at first off, keeps 16-bit floats and integer arithmetic in range, and turns NaN into 0.

    CAST, at first on, does so for casts to integers. When it is off they keep the low bits.
    """
    if get_saturation_flag(mode) != bool(enable_sat):
        switch = Overflow.SATURATE_ARITHMETIC if mode == SaturationMode.FLOAT else Overflow.WRAP_CASTS
        issue(Op.SET_REGISTER, Register.SATURATION, _overflow() ^ switch)

"""What a kernel can ask of its core and its launch."""

from typing import Any

from toprope.asc.copies import set_atomic_none
from toprope.asc.scalars import Int32
from toprope.chips import BLOCK_BYTES, UB_BYTES
from toprope.engine.core.records import Masking, Op
from toprope.engine.launch import active_launch
from toprope.engine.machine import issue

DEFAULT_C0_SIZE = ONE_BLK_SIZE = BLOCK_BYTES
TOTAL_UB_SIZE = UB_BYTES


def get_block_idx() -> Any:
    return Int32(active_launch().core.block)


def get_block_num() -> Any:
    return Int32(active_launch().cores)


def get_sub_block_idx() -> Any:
    return Int32(0)


def get_task_ratio() -> Any:
    return Int32(1)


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

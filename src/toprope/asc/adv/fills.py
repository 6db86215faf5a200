"""Calls that make values from nothing."""

from toprope.asc.adv.calls import (
    STAGE_BYTES,
    Scratch,
    keep_order,
    library_call,
    require,
    require_type,
    staging,
    unchecked,
)
from toprope.asc.adv.lines import Line, Slot
from toprope.asc.adv.programs import Number, View, copy, program
from toprope.asc.copies import data_copy_pad
from toprope.asc.params import DataCopyExtParams
from toprope.asc.tensors import GlobalTensor, LocalTensor
from toprope.asc.vector import duplicate
from toprope.dtypes import float32, int32
from toprope.isa.lanes import Lanes
from toprope.isa.lanewise import NUMBERS, WORDS


@program(cycles=2)
def _arange(line: Line, dst: Slot, first: Lanes, step: Lanes) -> None:
    exact = float32 if dst.dtype.is_float() else int32
    line.each(lambda: dst.put(first.to(exact) + line.columns().to(exact) * step.to(exact)))


@library_call("Arange", Scratch.NONE)
def arange(dst: LocalTensor, first_value: float, diff_value: float, count: int) -> None:
    """dst = first_value, first_value + diff_value and so on."""
    require_type(NUMBERS, dst)
    _arange(1, int(count), View(dst), Number(first_value, dst.dtype), Number(diff_value, dst.dtype))


@library_call("Fill", Scratch.NONE)
def fill(dst: GlobalTensor, size: int, value: float = 0) -> None:
    """Set `size` elements of global memory, by copies on the MTE3 pipe."""
    require(size >= 0, "size is {}", size)
    stage, size, most = staging(dst.dtype), int(size), STAGE_BYTES // dst.dtype.size
    keep_order()
    with unchecked():
        if dst.dtype in WORDS:
            duplicate(stage, value, min(size, most))  # which a replay can fuse
        else:
            copy(1, min(size, most), View(stage), Number(value, dst.dtype))
        for start in range(0, size, most):
            data_copy_pad(dst[start:], stage, DataCopyExtParams(1, min(most, size - start) * dst.dtype.size))

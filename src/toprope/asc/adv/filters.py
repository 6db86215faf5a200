"""Calls that choose elements by a mask of bytes or bits."""

from dataclasses import dataclass

from toprope.asc.adv.calls import Scratch, library_call, require, require_rows, require_type
from toprope.asc.adv.lines import Line, Slot
from toprope.asc.adv.programs import Number, View, lanes_of, program, view_or_number
from toprope.asc.tensors import LocalTensor
from toprope.dtypes import bit, bool_, int8, uint8
from toprope.isa.lanes import Lanes, where
from toprope.isa.lanewise import FLOATS, INTEGERS

_BIT_MODES = (3, 4)


@dataclass(slots=True)
class MaskShapeInfo:
    """The rows of the mask may be longer than they need to be."""

    first_axis: int = 0
    src_last_axis: int = 0
    mask_last_axis: int = 0


@program(cycles=3)
def _drop_out(line: Line, dst: Slot, src: Slot, mask: Slot, gain: Lanes) -> None:
    line.each(lambda: dst.put(where(mask.raw().equals(0), 0, src.raw() * gain)))


@library_call("DropOut", Scratch.BLOCK)
def drop_out(
    dst: LocalTensor,
    src: LocalTensor,
    mask: LocalTensor,
    keep_prob: float,
    info: MaskShapeInfo,
    temp_buffer: LocalTensor | None = None,
    drop_out_mode: int = 0,
) -> None:
    """dst = src / keep_prob where the mask is set, otherwise 0. In mode 0, a mask with shorter rows holds bits."""
    require_type(FLOATS, dst, src)
    require_type([uint8], mask)
    require(keep_prob > 0, "keepProb is {}, which is not a probability above 0", keep_prob)
    rows, width, mask_width = int(info.first_axis), int(info.src_last_axis), int(info.mask_last_axis)
    if drop_out_mode in _BIT_MODES or (not drop_out_mode and mask_width < width):
        mask, mask_width = mask.reinterpret_cast(bit), 8 * mask_width
    require(mask_width >= width, "a row of the mask covers {} of {} elements", mask_width, width)
    gain = Number(1 / float(keep_prob), src.dtype)
    _drop_out(rows, width, View(dst, width), View(src, width), View(mask, mask_width), gain)


@program(cycles=4)
def _select(line: Line, dst: Slot, src0: Slot | Lanes, src1: Slot | Lanes, mask: Slot) -> None:
    line.each(lambda: dst.put(where(mask.raw().equals(0), lanes_of(src0), lanes_of(src1))))


@library_call("Select", Scratch.BLOCK)
def select(
    dst: LocalTensor,
    src0: LocalTensor | float,
    src1: LocalTensor | float,
    mask: LocalTensor,
    info: MaskShapeInfo,
    temp_buffer: LocalTensor | None = None,
) -> None:
    """dst = src0 where the mask's element is 0, otherwise src1."""
    require_type(FLOATS, dst, *(src for src in (src0, src1) if isinstance(src, LocalTensor)))
    require_type((bool_, int8, uint8, *INTEGERS), mask)
    rows, width, mask_width = int(info.first_axis), int(info.src_last_axis), int(info.mask_last_axis)
    require_rows(rows, width, width, dst.dtype)
    require_rows(rows, mask_width, width, mask.dtype)
    sources = (view_or_number(src, dst.dtype, width) for src in (src0, src1))
    _select(rows, width, View(dst, width), *sources, View(mask, mask_width))

"""BilinearInterpolation, which A2 builds from Gatherb, Brcb, Mul and Add."""

from operator import index

from toprope.asc.enums import PipeID
from toprope.asc.gathers import gatherb
from toprope.asc.layouts import brcb
from toprope.asc.params import BinaryRepeatParams, BrcbRepeatParams, CopyRepeatParams, GatherRepeatParams
from toprope.asc.routines import in_range, refuse
from toprope.asc.sync import pipe_barrier
from toprope.asc.tensors import LocalTensor
from toprope.asc.vector import TABLE_FUNCTIONS, Mask, copy, set_mask_norm
from toprope.dtypes import float16, uint16
from toprope.engine.core.vector import MAX_REPEATS

_LANES = 128
_WEIGHT_REPEATS = 254  # the most that leave the next weights at the start of a block


def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Mask,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
    shared_tmp_buffer: LocalTensor,
) -> None:
    """Each of `v_repeat` results is the weighted sum of `h_repeat` repeats, gathered from src0 block by block.

    src1 holds a weight for each block if `repeat_mode`, and otherwise one for each repeat.
    """
    if dst.dtype is not float16:
        refuse(f"there is no BilinearInterpolation for {dst.dtype}", "use float16")
        return
    if not (in_range("h_repeat", h_repeat, 1, MAX_REPEATS) and in_range("v_repeat", v_repeat, 1, MAX_REPEATS)):
        return
    terms, rows, weight_blocks = index(h_repeat), index(v_repeat), 8 if repeat_mode else 1
    products = shared_tmp_buffer.reinterpret_cast(float16)
    weights, weight_repeats = products[terms * _LANES], -(-terms * rows * weight_blocks // 8)
    set_mask_norm()
    for first in range(0, weight_repeats, _WEIGHT_REPEATS):
        brcb(weights[first * _LANES], src1[first * 8], min(weight_repeats - first, _WEIGHT_REPEATS), BrcbRepeatParams())
    for row in range(rows):
        target, row_weights = dst[row * index(v_r_offset)], weights[row * terms * weight_blocks * 16]
        gatherb(
            products.reinterpret_cast(uint16),
            src0.reinterpret_cast(uint16),
            src0_offset[row * terms * 8],
            terms,
            GatherRepeatParams(),
        )
        pipe_barrier(PipeID.PIPE_V)
        weighting = BinaryRepeatParams(src1_blk_stride=int(repeat_mode), src1_rep_stride=weight_blocks)
        TABLE_FUNCTIONS["mul"](products, products, row_weights, mask, terms, weighting)
        pipe_barrier(PipeID.PIPE_V)
        copy(target, products, mask, 1, CopyRepeatParams(dst_blk_stride))
        pipe_barrier(PipeID.PIPE_V)
        summing = BinaryRepeatParams(dst_blk_stride, 1, dst_blk_stride, 0, 8, 0)
        TABLE_FUNCTIONS["add"](target, products[_LANES], target, mask, terms - 1, summing)
        pipe_barrier(PipeID.PIPE_V)

"""The instructions that pick elements by offsets or by bits."""

from operator import index
from typing import Any

from toprope.asc.enums import GatherMaskMode
from toprope.asc.params import GatherMaskParams, GatherRepeatParams
from toprope.asc.routines import (
    CONTROL,
    READ,
    WRITE,
    has_repeats,
    in_range,
    issue_routine,
    masked_runs,
    operand,
    restore_mask,
    strided_blocks,
)
from toprope.asc.scalars import SCALAR_TYPES
from toprope.asc.tensors import LocalTensor
from toprope.asc.vector import Mask, set_mask_norm
from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.dtypes import uint64
from toprope.engine.core.records import MEASURED
from toprope.engine.core.vector import MAX_REPEAT_LANES, MAX_STRIDE
from toprope.engine.launch import active_launch
from toprope.isa.gathers import COMPRESS, GATHER, GATHER_BLOCKS

_FIXED_PATTERNS = (0x55, 0xAA, 0x11, 0x22, 0x44, 0x88, 0xFF)


def gather(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: int,
    count: Any = None,
    repeat_times: int | None = None,
    dst_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """dst[i] = the element that starts `src_base + src_offset[i]` bytes into src."""
    width, stride = dst.dtype.size, index(dst_rep_stride) * BLOCK_BYTES
    per_repeat = REPEAT_BYTES // width
    if repeat_times is None:
        restore_mask()
        runs = [(0, 1, 0, index(count))] if count else []
    else:
        runs = masked_runs(dst.dtype, count if mask is None else mask, repeat_times)
    for first_repeat, repeats, first, lanes in runs:
        target, offsets = first_repeat * stride + first * width, 4 * (first_repeat * per_repeat + first)
        operands = (
            operand(dst, 0, WRITE, lanes * width, repeats, stride, target),
            operand(src_offset, 2, CONTROL, 4 * lanes, repeats, 4 * per_repeat, offsets),
            operand(src, 1, READ, MEASURED, alignment=width),
            operand(src, 1, READ, 0),
        )
        starts = dst.words[0] + target, src.words[0] + index(src_base), src_offset.words[0] + offsets
        shape = width, lanes, repeats, width, stride, 4 * per_repeat
        issue_routine(GATHER, (dst, src, src_offset), -(-lanes * repeats // per_repeat), operands, *starts, *shape, 0)


def gatherb(
    dst: LocalTensor,
    src0: LocalTensor,
    offset: LocalTensor,
    repeat_times: int = 0,
    repeat_params: GatherRepeatParams = GatherRepeatParams(),  # noqa: B008
    *,
    repeat_time: int = 0,
) -> None:
    """Block i of dst = the block that starts `offset[i]` bytes into src0. A repeat is eight blocks."""
    repeats = index(repeat_times or repeat_time)
    if has_repeats(repeats):
        block_stride, repeat_stride = repeat_params.byte_strides()
        operands = (
            *strided_blocks(dst, 0, WRITE, REPEAT_BYTES, block_stride, repeats, repeat_stride),
            operand(offset, 2, CONTROL, 8 * 4 * repeats),
            operand(src0, 1, READ, MEASURED),
        )
        starts, shape = (dst.words[0], src0.words[0], offset.words[0]), (8, repeats, block_stride, repeat_stride, 8 * 4)
        issue_routine(GATHER_BLOCKS, (dst, src0, offset), repeats, operands, *starts, BLOCK_BYTES, *shape, 0)


def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Any:
    """Pack into dst the elements of src0 whose bits are set in the pattern, and return how many they are.

    The pattern is a tensor of bits, or a number: 1 and 2 keep each first or second of two elements, 3 to 6 one of each
    four, and 7 all. A repeat is 256 bytes, or with `reduce_mode` is `mask` elements.
    """
    restore_mask() if reduce_mode else set_mask_norm()
    width, repeats, kept = src0.dtype.size, index(params.repeat_times), 0
    lanes = index(mask) if reduce_mode else REPEAT_BYTES // width
    block_stride, repeat_stride, bits_stride = params.byte_strides()
    valid = in_range("the mask", lanes, 0, MAX_REPEAT_LANES) and in_range("the repeat time", repeats, 0, MAX_STRIDE)
    operands = strided_blocks(src0, 1, READ, lanes * width, block_stride, repeats, repeat_stride)
    if isinstance(src1_pattern, LocalTensor):
        bits = src1_pattern.words[0]
        operands.append(operand(src1_pattern, 2, CONTROL, lanes + 7 >> 3, repeats, bits_stride))
    else:
        valid &= in_range("the pattern", src1_pattern, 1, len(_FIXED_PATTERNS))
        bits = -_FIXED_PATTERNS[src1_pattern - 1 if valid else 0]
    if valid and lanes and repeats:
        operands.append(operand(dst, 0, WRITE, MEASURED))
        arguments = dst.words[0], src0.words[0], bits, width, lanes, repeats, block_stride, repeat_stride, bits_stride
        kept = issue_routine(
            COMPRESS, (dst, src0), repeats * -(-lanes * width // REPEAT_BYTES), operands, *arguments, 0
        )
    active_launch().locals[COMPRESS] = kept
    return SCALAR_TYPES[uint64](kept)


def get_gather_mask_remain_count() -> Any:
    """What the last `gather_mask` returned."""
    return SCALAR_TYPES[uint64](active_launch().locals.get(COMPRESS, 0))

"""The instructions that fill, broadcast and transpose."""

from collections.abc import Sequence
from operator import index
from typing import Any

from toprope.asc.enums import TransposeType
from toprope.asc.params import BrcbRepeatParams, TransDataTo5HDParams, TransposeParamsExt
from toprope.asc.routines import (
    READ,
    SCRATCH,
    WRITE,
    has_repeats,
    in_range,
    issue_routine,
    masked_runs,
    operand,
    refuse,
    restore_mask,
    strided_blocks,
    tensors_at,
)
from toprope.asc.scalars import bits_of
from toprope.asc.tensors import LocalTensor
from toprope.asc.vector import Mask
from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.dtypes import DType, float16
from toprope.isa.layouts import BROADCAST, INDEX, ROWS, TRANSPOSE, TRANSPOSE_BLOCKS, TRANSPOSE_PLANES

Rows = Sequence[LocalTensor] | Sequence[int] | LocalTensor
_MATRIX_BYTES = ROWS * BLOCK_BYTES


def create_vec_index(
    dst: LocalTensor,
    first_value: float,
    count: Any = None,
    repeat_times: int | None = None,
    dst_blk_stride: int = 1,
    dst_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """dst[i] = first_value + i. Masked lanes are counted but not written."""
    width, stride = dst.dtype.size, index(dst_rep_stride) * BLOCK_BYTES
    per_repeat, bits = REPEAT_BYTES // width, bits_of(first_value, dst.dtype)
    if repeat_times is None:
        restore_mask()
        runs = [(0, 1, 0, index(count))] if count else []
    else:
        runs = masked_runs(dst.dtype, count if mask is None else mask, repeat_times, by_block=dst_blk_stride != 1)
    for first_repeat, repeats, first, lanes in runs:
        block, inside = divmod(first * width, BLOCK_BYTES)
        start = first_repeat * stride + block * index(dst_blk_stride) * BLOCK_BYTES + inside
        written = operand(dst, 0, WRITE, lanes * width, repeats, stride, start)
        arguments = dst.words[0] + start, stride, repeats, lanes, bits, first_repeat * per_repeat + first, per_repeat
        issue_routine(INDEX, (dst,), -(-lanes * repeats // per_repeat), (written,), *arguments)


def brcb(dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams) -> None:
    """Block i of dst is filled with src0[i]. A repeat is eight blocks."""
    if has_repeats(repeats := index(repeat_times)):
        strides = repeat_params.byte_strides()
        operands = strided_blocks(dst, 0, WRITE, REPEAT_BYTES, strides[0], repeats, strides[1])
        operands.append(operand(src0, 1, READ, 8 * repeats * src0.dtype.size))
        issue_routine(BROADCAST, (dst, src0), repeats, operands, dst.words[0], src0.words[0], repeats, *strides)


def _transpose_planes(dst: LocalTensor, src: LocalTensor, scratch: LocalTensor, params: TransposeParamsExt) -> None:
    count, channels, area = index(params.n_size), index(params.c_size), index(params.h_size) * index(params.w_size)
    limits = ("n_size", count, 65535), ("c_size", channels, 4095), ("h_size * w_size", area, 4095)
    width = dst.dtype.size
    if area * width % BLOCK_BYTES:
        refuse(f"a plane of {area:,} elements is not a whole number of {BLOCK_BYTES}-byte blocks")
    elif all(in_range(name, value, 0, highest) for name, value, highest in limits) and count * channels * area:
        to_nhwc, size = params.transpose_type == TransposeType.TRANSPOSE_NCHW2NHWC, count * channels * area * width
        room = (channels + 2 if to_nhwc else 2 * channels + 1) * _MATRIX_BYTES * (2 if width == 1 else 1)
        operands = operand(dst, 0, WRITE, size), operand(src, 1, READ, size), operand(scratch, 2, SCRATCH, room)
        arguments = dst.words[0], src.words[0], count, *((channels, area) if to_nhwc else (area, channels))
        issue_routine(TRANSPOSE_PLANES, (dst, src), -(-size // REPEAT_BYTES), operands, *arguments)


def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """Transpose a matrix of 16 by 16, or with `params` turn NCHW into NHWC or back."""
    kind = params.transpose_type if params else TransposeType.TRANSPOSE_ND2ND_B16
    if kind == TransposeType.TRANSPOSE_ND2ND_B16:
        operands = operand(dst, 0, WRITE, _MATRIX_BYTES), operand(src, 1, READ, _MATRIX_BYTES)
        targets, sources = (range(start, start + _MATRIX_BYTES, BLOCK_BYTES) for start in (dst.words[0], src.words[0]))
        issue_routine(TRANSPOSE, (dst, src), 2, operands, 1, 0, 0, *targets, *sources)
    elif params and kind in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        _transpose_planes(dst, src, shared_tmp_buffer or LocalTensor(), params)
    elif kind != TransposeType.TRANSPOSE_TYPE_NONE:
        refuse(f"this Transpose has no {TransposeType(kind).name}")


def _rows(listed: Rows, dtype: DType) -> Sequence[LocalTensor]:
    rows: Sequence[Any] = [listed.get_value(row) for row in range(ROWS)] if isinstance(listed, LocalTensor) else listed
    if len(rows) != ROWS:
        raise ValueError(f"trans_data_to_5hd needs lists of {ROWS} tensors or addresses, not of {len(rows)}")
    return rows if isinstance(rows[0], LocalTensor) else tensors_at(rows, dtype)


def trans_data_to_5hd(dst_list: Rows, src_list: Rows, params: TransDataTo5HDParams, dtype: DType = float16) -> None:
    """In each repeat, take 16 blocks as the rows of a matrix, and write its columns to 16 blocks.

    A list holds tensors, or their addresses, or is a uint64 tensor of addresses. `dtype` is what addresses point at.
    """
    targets, sources, repeats = _rows(dst_list, dtype), _rows(src_list, dtype), index(params.repeat_times)
    if not has_repeats(repeats):
        return
    size = ROWS if targets[0].dtype.size == 1 else BLOCK_BYTES
    strides = index(params.dst_rep_stride) * BLOCK_BYTES, index(params.src_rep_stride) * BLOCK_BYTES
    sides = (targets, WRITE, params.dst_high_half), (sources, READ, params.src_high_half)
    operands, starts = [], []
    for number, (rows, use, high_half) in enumerate(sides):
        # A single repeat starts one stride in.
        offset = strides[number] * (repeats == 1) + (BLOCK_BYTES - size) * bool(high_half)
        shape = number, use, BLOCK_BYTES, offset, size, repeats, strides[number]
        operands += [row.words + shape for row in rows]
        starts += [row.words[0] + offset for row in rows]
    issue_routine(TRANSPOSE_BLOCKS, (targets[0], sources[0]), 2 * repeats, operands, repeats, *strides, *starts)

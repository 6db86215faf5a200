"""Calls that only rearrange elements: broadcasts, padding, transposes and changes of format."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from math import gcd, prod
from typing import Any

from toprope.asc.adv.calls import (
    Scratch,
    in_whole_blocks,
    library_call,
    perform,
    require,
    require_rows,
    require_type,
    round_up,
    routine,
)
from toprope.asc.adv.programs import Number, View, copy, per_row
from toprope.asc.adv.tilings import Tiling
from toprope.asc.enums import DataFormat
from toprope.asc.routines import READ, WRITE, operand
from toprope.asc.tensors import LocalTensor
from toprope.chips import BLOCK_BYTES
from toprope.dtypes import DTYPES, bfloat16, float16, int16, uint8, uint16
from toprope.isa.instruction import Routine
from toprope.isa.lanewise import FLOATS, INTEGERS
from toprope.isa.lowering import Body

Axis = tuple[int, int, int]  # its length, and its strides in dst and in src

_CUBE = 16  # the side of a fractal
_BYTE_TYPES = [dtype for dtype in DTYPES if dtype.bits >= 8]
_NUMBERS = (*FLOATS, *INTEGERS)


@dataclass(slots=True)
class PadParams:
    left_pad: int = 0
    right_pad: int = 0
    pad_value: int = 0


@dataclass(slots=True)
class TransDataConfig:
    src_format: DataFormat
    dst_format: DataFormat


@functools.cache
def _mover(rank: int, unit: int) -> Routine:
    def code(_: object) -> int:
        body = Body(2 + 3 * rank, direct=2)
        dst, src = (body.offset(body.direct[0], (start, 1)) for start in body.arguments[:2])
        with ExitStack() as loops:
            for first in range(2, len(body.arguments), 3):
                length, dst_stride, src_stride = body.arguments[first : first + 3]
                index = loops.enter_context(body.loop(length))
                dst, src = body.offset(dst, (index, dst_stride)), body.offset(src, (index, src_stride))
            body.store(dst, body.load(src, uint8, unit))
        return body.finish()

    return routine("move", uint8, 3, code)


def move(dst: LocalTensor, src: LocalTensor, axes: Sequence[Axis], dst_start: int = 0, src_start: int = 0) -> None:
    """Copy a strided array. All sizes count elements."""
    size, total = src.dtype.size, prod(length for length, _, _ in axes)
    if total <= 0:
        return
    *outer, (length, dst_stride, src_stride) = ((axis[0], axis[1] * size, axis[2] * size) for axis in axes)
    unit = gcd(length * size, BLOCK_BYTES) if dst_stride == src_stride == size else size
    inner = (length * size // unit, unit, unit) if unit > size else (length, dst_stride, src_stride)
    loops = [axis for axis in (*outer, inner) if axis[0] > 1]
    accesses = [
        operand(
            tensor, side - 1, use, size * (1 + sum((axis[0] - 1) * axis[side] for axis in axes)), offset=start * size
        )
        for side, tensor, use, start in ((1, dst, WRITE, dst_start), (2, src, READ, src_start))
    ]
    starts = dst.words[0] + dst_start * size, src.words[0] + src_start * size
    perform(_mover(len(loops), unit), total * size, accesses, chain(starts, *loops))


def _clear(dst: LocalTensor, count: int) -> None:
    copy(1, count, View(dst), Number(0, dst.dtype))


@library_call("Broadcast", Scratch.BLOCK)
def broadcast(
    dst: LocalTensor,
    src: LocalTensor,
    dst_shape: Sequence[int],
    src_shape: Sequence[int],
    axis: int | None = None,
    temp_buffer: LocalTensor | None = None,
) -> None:
    """Repeat src along the axis on which its length is 1. The rows of dst are not padded."""
    require_type(_BYTE_TYPES, dst, src)
    require(len(dst_shape) == len(src_shape) and len(dst_shape) in (1, 2), "the shapes must both have 1 or 2 axes")
    (rows, width), (src_rows, src_width) = ((1, *map(int, shape))[-2:] for shape in (dst_shape, src_shape))
    fits = src_rows in (1, rows) and src_width in (1, width)
    require(fits, "the shape {} does not broadcast to {}", list(src_shape), list(dst_shape))
    stride = src_width if src_rows == rows else 0
    if src_rows != rows and src_width > 1:
        require_rows(rows, width, width, src.dtype)
    copy(
        rows, width, View(dst, width), View(src, stride) if src_width == width else per_row(src)._replace(stride=stride)
    )


@library_call("Pad", Scratch.BLOCK)
def pad(
    dst: LocalTensor, src: LocalTensor, params: PadParams, tiling: Tiling, temp_buffer: LocalTensor | None = None
) -> None:
    """Pad rows up to whole blocks, or overwrite the spare end of rows that are whole blocks already."""
    require_type(_NUMBERS, dst, src)
    rows, width, left, right = map(int, (tiling.src_height, tiling.src_width, params.left_pad, params.right_pad))
    padded = in_whole_blocks(width, src.dtype)
    kept = int(tiling.src_ori_width) if padded == width else width
    require(padded > width or not left, "rows that are whole blocks can be padded only on the right")
    require(left + kept + right <= padded, "{} + {} + {} elements do not fit a row of {}", left, kept, right, padded)
    copy(rows, width, View(dst, padded, left), View(src, width))
    for start, count in ((0, left), (left + kept, right)):
        copy(rows, count, View(dst, padded, start), Number(params.pad_value, dst.dtype))


@library_call("UnPad", Scratch.BLOCK)
def unpad(
    dst: LocalTensor, src: LocalTensor, params: PadParams, tiling: Tiling, temp_buffer: LocalTensor | None = None
) -> None:
    """Drop the last `right_pad` elements of each row."""
    require_type(_NUMBERS, dst, src)
    rows, width = int(tiling.src_height), int(tiling.src_width)
    kept = width - int(params.right_pad)
    require_rows(rows, width, kept, src.dtype)
    require(0 < (width - kept) * src.dtype.size < BLOCK_BYTES, "rightPad must be more than 0 and less than a block")
    copy(rows, kept, View(dst, kept), View(src, width))


# A layout of [B, N, S, D] gives the size of one B, the stride of S, and the place of (n, d) in between.
Heads = tuple[int, int, Callable[[int, int], int]]


def _heads(layout: str, heads: int, tokens: int, depth: int) -> Heads:
    """Capital letters name the axes in their order; H is N and D together. NZ is split into strips of 16 columns."""
    deep, wide, strip = round_up(depth, _CUBE), round_up(heads * depth, _CUBE), round_up(tokens, _CUBE) * _CUBE
    head_strip = round_up(heads, _CUBE) * _CUBE

    def strips(column: int, leap: int) -> int:
        return column // _CUBE * leap + column % _CUBE

    layouts: dict[str, Heads] = {
        "NSD nz": (heads * deep * strip // _CUBE, _CUBE, lambda n, d: strips(n * deep + d, strip)),
        "NSD": (heads * tokens * deep, deep, lambda n, d: n * tokens * deep + d),
        "SND nz": (
            tokens * deep * head_strip // _CUBE,
            deep * head_strip // _CUBE,
            lambda n, d: n * _CUBE + strips(d, head_strip),
        ),
        "SND": (tokens * heads * deep, heads * deep, lambda n, d: n * deep + d),
        "SH nz": (wide * strip // _CUBE, _CUBE, lambda n, d: strips(n * depth + d, strip)),
        "SH": (tokens * wide, wide, lambda n, d: n * depth + d),
    }
    return layouts[layout]


_TRANSPOSES = {  # from, to
    "TRANSPOSE_NZ2ND_0213": ("NSD nz", "SND"),
    "TRANSPOSE_NZ2NZ_0213": ("NSD nz", "SND nz"),
    "TRANSPOSE_NZ2NZ_012_WITH_N": ("SH nz", "NSD nz"),
    "TRANSPOSE_NZ2ND_012_WITH_N": ("SH nz", "NSD"),
    "TRANSPOSE_NZ2ND_012_WITHOUT_N": ("NSD nz", "SH"),
    "TRANSPOSE_NZ2NZ_012_WITHOUT_N": ("NSD nz", "SH nz"),
}


@library_call("Transpose", Scratch.BLOCK)
def transpose(
    dst: LocalTensor, src: LocalTensor, transpose_type: Any, tiling: Tiling, temp_buffer: LocalTensor | None = None
) -> None:
    """Transpose a matrix, or swap, split or merge the heads of [B, N, S, H / N]. Padding in dst is cleared."""
    require_type(_NUMBERS, dst, src)
    batch, heads, tokens, depth = map(int, (tiling.param0, tiling.param1, tiling.param2, tiling.param3))
    if transpose_type.name == "TRANSPOSE_ND2ND_ONLY":
        rows, width = batch, heads
        require(rows % _CUBE == width % _CUBE == 0, "the sides of {} by {} are not multiples of 16", rows, width)
        move(dst, src, [(rows // _CUBE, _CUBE, _CUBE * width), (width, rows, 1), (_CUBE, 1, width)])
        return
    require(transpose_type.name in _TRANSPOSES, "A2 and A3 have no {} with a tiling", transpose_type.name)
    source, target = (_heads(layout, heads, tokens, depth) for layout in _TRANSPOSES[transpose_type.name])
    if target[0] > heads * tokens * depth:
        _clear(dst, batch * target[0])
    outer = (batch, target[0], source[0]), (tokens, target[1], source[1])
    for n in range(heads):
        cuts = sorted({*range(0, depth, _CUBE), *range(-n * depth % _CUBE, depth, _CUBE)})
        for d, end in zip(cuts, [*cuts[1:], depth], strict=False):
            move(dst, src, [*outer, (end - d, 1, 1)], target[2](n, d), source[2](n, d))


def _fractals(length: int) -> Iterator[tuple[int, int, int]]:
    """An axis as whole fractals and a rest: the first fractal, how many there are, and how full each is."""
    yield 0, length // _CUBE, _CUBE
    yield length // _CUBE, 1, length % _CUBE


@library_call("TransData")
def trans_data(
    dst: LocalTensor,
    src: LocalTensor,
    config: TransDataConfig,
    src_shape: Sequence[int],
    dst_shape: Sequence[int],
    temp_buffer: LocalTensor | None = None,
) -> None:
    """Between NCDHW, whose H * W is padded to whole blocks, and NDC1HWC0 or FRACTAL_Z_3D. Padding in dst is cleared."""
    require_type((int16, uint16, float16, bfloat16), dst, src)
    formats, packs = {config.src_format, config.dst_format}, config.src_format == DataFormat.NCDHW
    is_weight = formats == {DataFormat.NCDHW, DataFormat.FRACTAL_Z_3D}
    require(
        is_weight or formats == {DataFormat.NCDHW, DataFormat.NDC1HWC0}, "there is no conversion between these formats"
    )
    plain_shape = list(map(int, src_shape if packs else dst_shape))
    require(len(plain_shape) == 5, "an NCDHW shape needs five axes, not {}", plain_shape)
    samples, channels, depth, area = *plain_shape[:3], prod(plain_shape[3:])
    plane, strips = round_up(area, _CUBE), -(-channels // _CUBE)
    point = (
        round_up(samples, _CUBE) * _CUBE if is_weight else _CUBE
    )  # in the packed format, from one (h, w) to the next
    sample = _CUBE if is_weight else depth * strips * area * _CUBE
    packed_size = depth * strips * area * point * (1 if is_weight else samples)
    size = packed_size if packs else samples * channels * depth * plane
    if size > samples * channels * depth * area:
        _clear(dst, size)
    for first, count, filled in _fractals(channels):
        axes = [
            (samples, sample, channels * depth * plane),
            (depth, strips * area * point, plane),
            (count, area * point, _CUBE * depth * plane),
            (area, point, 1),
            (filled, 1, depth * plane),
        ]
        starts = first * area * point, first * _CUBE * depth * plane
        if packs:
            move(dst, src, axes, *starts)
        else:
            move(dst, src, [(length, plain, packed) for length, packed, plain in axes], *reversed(starts))

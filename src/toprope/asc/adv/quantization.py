"""Quantisation to int8, and the ways back. Each rounds where the manual's steps do."""

from dataclasses import dataclass
from enum import IntEnum

from toprope.asc.adv.calls import Scratch, in_whole_blocks, library_call, require, require_rows, require_type
from toprope.asc.adv.lines import Line, Slot
from toprope.asc.adv.programs import View, lanes_of, per_row, program, view_or_number
from toprope.asc.tensors import LocalTensor
from toprope.dtypes import bfloat16, float16, float32, int4, int8, int32, uint32, uint64
from toprope.isa.lanes import Lanes
from toprope.isa.lanewise import FLOATS
from toprope.isa.modes import RoundMode
from toprope.isa.rounding import convert


class DeQuantMode(IntEnum):
    DEQUANT_WITH_SINGLE_ROW = 0  # one long row is taken as many rows of `cal_count`
    DEQUANT_WITH_MULTI_ROW = 1


@dataclass(slots=True)
class QuantConfig:
    """Counts that replace the call's own, unless they are 0."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


@dataclass(slots=True)
class DequantParams:
    m: int = 0
    n: int = 0
    cal_count: int = 0


@dataclass(slots=True)
class AntiQuantShapeInfo:
    offset_height: int = 0
    offset_width: int = 0
    scale_height: int = 0
    scale_width: int = 0


@program(cycles=3)
def _quant(line: Line, dst: Slot, src: Slot, scale: Slot | Lanes, offset: Slot | Lanes) -> None:
    def work() -> None:
        value, factor, shift = (lanes_of(operand).to(float16) for operand in (src, scale, offset))
        dst.put(convert(value * factor + shift, int8, RoundMode.CAST_RINT))

    line.each(work)


@library_call("AscendQuant")
def quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: LocalTensor | float,
    offset: LocalTensor | float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
    config: QuantConfig | None = None,
    scale_count: int | None = None,
    offset_count: int | None = None,
) -> None:
    """dst = src * scale + offset in half precision, rounded and saturated. Tensors hold a value for each channel."""
    require_type([int8], dst)
    require_type(FLOATS, src, *(operand for operand in (scale, offset) if isinstance(operand, LocalTensor)))
    if config and config.calc_count and config.work_local_size:
        count, scale_count = config.calc_count, config.scale_count or scale_count
    width = total = int(src.get_size() if count is None else count)
    if isinstance(scale, LocalTensor):
        width = int(scale.get_size() if scale_count is None else scale_count)
        require(width > 0 and width % 32 == 0, "scaleCount is {}, which is not a multiple of 32", width)
        require(total % width == 0 and offset_count in (None, width), "the counts do not all agree with scaleCount")
    factors = (view_or_number(operand, float32) for operand in (scale, offset))
    _quant(total // (width or 1), width, View(dst, width), View(src, width), *factors)


@program(cycles=3)
def _dequant(line: Line, dst: Slot, src: Slot, scale: Slot | Lanes) -> None:
    def work() -> None:
        factor = lanes_of(scale)
        dst.put(src.get() * (factor.to(uint32).view(float32) if factor.dtype is uint64 else factor.to(float32)))

    line.each(work)


@library_call("AscendDequant", Scratch.BLOCK)
def dequant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: LocalTensor | float,
    params: DequantParams | None = None,
    temp_buffer: LocalTensor | None = None,
    mode: DeQuantMode = DeQuantMode.DEQUANT_WITH_SINGLE_ROW,
    count: int | None = None,
) -> None:
    """dst = src * scale, for the first `cal_count` elements of each row. A uint64 scale holds a float32."""
    require_type([int32], src)
    require_type((*FLOATS, bfloat16) if isinstance(scale, LocalTensor) else (float32, bfloat16), dst)
    if isinstance(scale, LocalTensor):
        require_type([uint64] if dst.dtype is float16 else (float32, bfloat16), scale)
        params = params or DequantParams(1, src.get_size(), scale.get_size() if count is None else count)
    require(params, "a scalar scale needs DequantParams")
    assert params
    rows, width, valid = int(params.m), int(params.n), int(params.cal_count)
    require_rows(rows, width, valid, int32)
    is_foldable = rows == 1 and in_whole_blocks(valid, dst.dtype) == valid and width % valid == 0
    if is_foldable and mode == DeQuantMode.DEQUANT_WITH_SINGLE_ROW:
        rows, width = width // valid, valid
    _dequant(
        rows, valid, View(dst, in_whole_blocks(width, dst.dtype)), View(src, width), view_or_number(scale, float32)
    )


@program(cycles=2)
def _anti_quant(line: Line, dst: Slot, src: Slot, scale: Slot | Lanes, offset: Slot | Lanes | None) -> None:
    exact = float16 if dst.dtype is float16 else float32

    def work() -> None:
        value = src.raw().to(exact)
        dst.put((value + lanes_of(offset).to(exact) if offset else value) * lanes_of(scale).to(exact))

    line.each(work)


def _scale_shape(stated: AntiQuantShapeInfo | None, *tensors: LocalTensor) -> tuple[int, int] | None:
    stated = stated or AntiQuantShapeInfo()
    shapes = [(stated.scale_height, stated.scale_width), (stated.offset_height, stated.offset_width)]
    known = (shape for shape in (*shapes, *(tensor.get_shape_info().shape for tensor in tensors)) if len(shape) == 2)
    return next(((int(shape[0]), int(shape[1])) for shape in known if all(shape)), None)


@library_call("AscendAntiQuant", Scratch.BLOCK)
def anti_quant(
    dst: LocalTensor,
    src: LocalTensor,
    offset: LocalTensor | float | None,
    scale: LocalTensor | float,
    k: int,
    temp_buffer: LocalTensor | None = None,
    shape_info: AntiQuantShapeInfo | None = None,
    is_transpose: bool = False,
) -> None:
    """dst = (src + offset) * scale. src is [K, N], or [N, K] if transposed; groups along K share a scale and offset."""
    tensors = [operand for operand in (scale, offset) if isinstance(operand, LocalTensor)]
    require_type((int8, int4), src)
    require_type((float16, bfloat16), dst, *tensors)
    if not isinstance(scale, LocalTensor):
        numbers = (None if number is None else view_or_number(number, dst.dtype) for number in (scale, offset))
        _anti_quant(1, int(src.get_size()), View(dst), View(src), *numbers)
        return
    k = int(k)
    require(k > 0, "k is {}", k)
    shape = _scale_shape(shape_info, *tensors)
    groups, channels = shape[:: -1 if is_transpose else 1] if shape else (1, int(src.get_size()) // k)
    require(k % groups == 0, "k = {} does not make {} equal groups", k, groups)
    members, absent = k // groups, [None] * (2 - len(tensors))
    require_rows(1, k if is_transpose else channels, 1, src.dtype)
    if is_transpose:
        _anti_quant(channels * groups, members, View(dst, members), View(src, members), *map(per_row, tensors), *absent)
        return
    for group in range(groups):
        matrices = (View(tensor, channels, group * members * channels) for tensor in (dst, src))
        _anti_quant(members, channels, *matrices, *(View(tensor, 0, group * channels) for tensor in tensors), *absent)

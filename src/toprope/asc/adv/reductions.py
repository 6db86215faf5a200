"""Reductions and running sums along either axis of a matrix. All but Sum and Mean accumulate in float32."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from toprope.asc.adv.calls import (
    Scratch,
    give_up,
    hidden,
    in_whole_blocks,
    keep_order,
    library_call,
    require,
    require_rows,
    require_type,
)
from toprope.asc.adv.lines import WIDTH, Line, Slot
from toprope.asc.adv.programs import Program, View, copy, per_row, program
from toprope.asc.reductions import whole_reduce_sum
from toprope.asc.routines import restore_mask
from toprope.asc.tensors import LocalTensor
from toprope.chips import BLOCK_BYTES, KIB, REPEAT_BYTES, UB_BYTES
from toprope.dtypes import DType, float32, int16, int32, uint8
from toprope.engine.core.vector import MAX_REPEATS
from toprope.isa.lanes import Lanes, clamp, limits, where
from toprope.isa.lanewise import FLOATS


class ReducePattern(IntEnum):
    """A letter for each axis: R if it is reduced."""

    AR = 0
    RA = 1


@dataclass(slots=True)
class SumParams:
    outter: int = 1
    inner: int = 0
    n: int = 0


@dataclass(slots=True)
class CumSumInfo:
    outter: int = 0
    inner: int = 0


@dataclass(slots=True)
class CumSumConfig:
    is_last_axis: bool = True
    is_reuse_source: bool = False
    output_last_row: bool = False


def _folding(combine: Callable[[Lanes, Lanes], Lanes], identity: float) -> Program:
    def _reduce(line: Line, dst: Slot, src: Slot) -> None:
        dst.put(line.fold(src.get, combine, identity))

    return Program(_reduce, cycles=2)


@program(cycles=2)
def _mean(line: Line, dst: Slot, src: Slot) -> None:
    dst.put(line.mean(src.get))


def _keeping(beats: Callable[[Lanes, Lanes], Lanes]) -> Callable[[Lanes, Lanes], Lanes]:
    """The better of two, or NaN: a NaN sets every bit, which is quicker than choosing it."""
    return lambda best, new: (where(beats(new, best), new, best).bits() | -new.is_nan().to(int32)).view(float32)


_sum = _folding(Lanes.__add__, 0)
_max, _min = _folding(_keeping(Lanes.__gt__), -math.inf), _folding(_keeping(Lanes.__lt__), math.inf)


def _by_pattern(name: str, reduce: Program, *types: DType) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        src_shape: Sequence[int],
        pattern: ReducePattern,
        temp_buffer: LocalTensor | None = None,
        src_inner_pad: bool = True,
        is_reuse_source: bool = False,
    ) -> None:
        """Reduce one axis of a matrix whose rows are padded to whole blocks."""
        require_type(types, dst, src)
        require(len(src_shape) == 2 and src_inner_pad, "A2 and A3 take only two axes, with srcInnerPad true")
        rows, width = map(int, src_shape)
        down, stride = pattern == ReducePattern.RA, in_whole_blocks(width, src.dtype)
        reduce(rows, width, View(dst) if down else per_row(dst), View(src, stride), down=down)
        if is_reuse_source:
            give_up(src, rows * stride, dst)

    return library_call(name, Scratch.BLOCK)(call)


reduce_sum = _by_pattern("ReduceSum", _sum, float32)
reduce_mean = _by_pattern("ReduceMean", _mean, float32)
reduce_prod = _by_pattern("ReduceProd", _folding(Lanes.__mul__, 1), float32)
reduce_max = _by_pattern("ReduceMax", _max, *FLOATS)
reduce_min = _by_pattern("ReduceMin", _min, *FLOATS)
reduce_any = _by_pattern("ReduceAny", _max, uint8, float32)
reduce_all = _by_pattern("ReduceAll", _min, uint8, float32)


def _sum_repeats(dst: LocalTensor, dst_stride: int, src: LocalTensor, stride: int, repeats: int, lanes: int) -> None:
    for first in range(0, repeats, MAX_REPEATS):
        count, blocks = min(repeats - first, MAX_REPEATS), stride * src.dtype.size // BLOCK_BYTES
        whole_reduce_sum(dst[first * dst_stride], src[first * stride], lanes, count, dst_stride, 1, blocks)


def _sum_as_trees(dst: LocalTensor, src: LocalTensor, rows: int, width: int, valid: int, level: int = 0) -> None:
    """Each row's neighbours are added in pairs, and then those sums, all in the tensors' own type."""
    lanes = REPEAT_BYTES // src.dtype.size
    keep_order()
    if valid <= lanes:
        _sum_repeats(dst, 1, src, width, rows, valid)
        return
    (whole, tail), count = divmod(valid, lanes), -(-valid // lanes)
    sums, pitch = hidden(src.dtype, level * 32 * KIB), in_whole_blocks(count, src.dtype)
    for row in range(rows if rows <= whole else 0):
        _sum_repeats(sums[row * pitch], 1, src[row * width], lanes, whole, lanes)
    for repeat in range(whole if rows <= whole else 0, count):
        _sum_repeats(sums[repeat], pitch, src[repeat * lanes], width, rows, lanes if repeat < whole else tail)
    _sum_as_trees(dst, sums, rows, pitch, count, level + 1)


def _rows(dst: LocalTensor, src: LocalTensor, params: SumParams) -> tuple[int, int, int]:
    require_type(FLOATS, dst, src)
    rows, width, valid = int(params.outter), int(params.inner), int(params.n)
    require_rows(rows, width, valid, src.dtype)
    require(rows * width * src.dtype.size <= UB_BYTES, "{} rows of {} elements are more than UB holds", rows, width)
    restore_mask()
    return rows, width, valid


@library_call("Sum", Scratch.BLOCK)
def sum_(dst: LocalTensor, src: LocalTensor, params: SumParams, temp_buffer: LocalTensor | None = None) -> None:
    """The sum of the first `n` elements of each row."""
    _sum_as_trees(dst, src, *_rows(dst, src, params))
    restore_mask()


@program(cycles=1)
def _divide(line: Line, values: Slot, divisor: Lanes) -> None:
    line.each(lambda: values.put(values.get() / divisor))


@library_call("Mean", Scratch.BLOCK)
def mean(
    dst: LocalTensor,
    src: LocalTensor,
    params: SumParams,
    temp_buffer: LocalTensor | None = None,
    acc_type: DType | None = None,
) -> None:
    """Their mean. An `acc_type` of float32 keeps a sum of halves from overflowing."""
    rows, width, valid = _rows(dst, src, params)
    if acc_type is float32 and src.dtype is not float32:
        _mean(rows, valid, per_row(dst), View(src, width))
    else:
        _sum_as_trees(dst, src, rows, width, valid)
        _divide(1, rows, View(dst), float(valid))


@program(cycles=4)
def _reduce_xor_sum(line: Line, dst: Slot, src0: Slot, src1: Slot) -> None:
    total = line.fold(lambda: (src0.raw() ^ src1.raw()).to(int32), Lanes.__add__, line.columns().like(0))
    dst.put(clamp(total, *limits(int16)))


@library_call("ReduceXorSum")
def reduce_xor_sum(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: int,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst[0] = the sum of src0 ^ src1, saturated."""
    require_type([int16], dst, src0, src1)
    _reduce_xor_sum(1, int(count), per_row(dst), View(src0), View(src1))
    for used in (src0, src1) if is_reuse_source else ():
        give_up(used, count, dst)


@program(cycles=6)
def _cumsum(line: Line, dst: Slot, src: Slot, along_rows: bool) -> None:
    def step(total: Lanes) -> Lanes:
        lanes = src.get()
        for distance in (1, 2, 4, 8) if along_rows else ():
            lanes += lanes.pick(
                [lane - distance if lane >= distance else WIDTH for lane in range(WIDTH)], lanes.like(0)
            )
        dst.put(total + lanes)
        return total + (lanes.pick([WIDTH - 1] * WIDTH) if along_rows else lanes)

    line.scan(step, 0)


@library_call("CumSum", Scratch.BLOCK)
def cumsum(
    dst: LocalTensor,
    last_row: LocalTensor | None,
    src: LocalTensor,
    info: CumSumInfo,
    temp_buffer: LocalTensor | None = None,
    config: CumSumConfig | None = None,
) -> None:
    """Running sums along the rows, or down the columns."""
    config, rows, width = config or CumSumConfig(), int(info.outter), int(info.inner)
    last_row = last_row if config.output_last_row else None
    require_type(FLOATS, dst, src, last_row)
    require_rows(rows, width, width, src.dtype)
    _cumsum(rows, width, View(dst, width), View(src, width), bool(config.is_last_axis), down=not config.is_last_axis)
    if last_row and rows:
        copy(1, width, View(last_row), View(dst, 0, (rows - 1) * width))

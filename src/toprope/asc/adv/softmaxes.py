"""Softmax along rows, with its running ("flash") forms and its gradient.

A row's maximum or sum is stored as a block of copies. Padding past `ori_src_k` counts in neither, but is computed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial, reduce

from toprope.asc.adv.calls import Scratch, hidden, library_call, require, require_rows, require_type, unchecked
from toprope.asc.adv.lines import WIDTH, Line, Slot
from toprope.asc.adv.programs import Number, View, per_row, program
from toprope.asc.adv.tilings import Tiling
from toprope.asc.tensors import LocalTensor
from toprope.chips import BLOCK_BYTES
from toprope.dtypes import float16, float32, uint16, uint32
from toprope.isa.elementary import exp, ln
from toprope.isa.lanes import Lanes, maximum, where
from toprope.isa.lanewise import FLOATS

_PARTS = 8  # into which SoftmaxFlashV3 splits a row
_SUMMED_IN_BLOCKS = 512  # elements at the start of its rows


class SoftmaxMode(IntEnum):
    SOFTMAX_NORMAL = 0
    SOFTMAX_OUTPUT_WITHOUT_BRC = 1  # one value for each row, not a block


@dataclass(slots=True)
class SoftmaxConfig:
    is_check_tiling: bool = True
    ori_src_m: int = 0
    ori_src_k: int = 0
    mode: SoftmaxMode = SoftmaxMode.SOFTMAX_NORMAL


@dataclass(slots=True)
class SoftMaxShapeInfo:
    src_m: int = 0
    src_k: int = 0
    ori_src_m: int = 0
    ori_src_k: int = 0


@dataclass(slots=True)
class SoftMaxParams(SoftMaxShapeInfo):
    loop_cnt: int = 1
    split_mean_cnt: int = _PARTS
    alpha: float = 0.9375


class _Rows:
    """The shape of a call's matrices: as stated, or else from the source's ShapeInfo, or else from the tiling."""

    def __init__(
        self, src: LocalTensor, tiling: Tiling | None, stated: SoftMaxShapeInfo | None, is_nz: bool = False
    ) -> None:
        if stated and stated.src_k:
            sizes = stated.src_m, stated.src_k, stated.ori_src_k or stated.src_k
        elif shape := (info := src.get_shape_info()).shape:
            sizes = math.prod(map(int, shape)) // int(shape[-1]), shape[-1], (info.original_shape or shape)[-1]
        else:
            require(tiling and tiling.src_k, "the shape is in neither a SoftMaxShapeInfo, the source nor the tiling")
            assert tiling
            sizes = tiling.src_m, tiling.src_k, tiling.src_k
        self.count, self.width, self.valid = map(int, sizes)
        self._is_nz = is_nz
        require_rows(self.count, self.width, self.valid, src.dtype)

    def of(self, tensor: LocalTensor) -> View:
        return View(tensor, WIDTH, 0, self.count * WIDTH) if self._is_nz else View(tensor, self.width)


def _blocks(tensor: LocalTensor | None) -> View | None:
    return per_row(tensor, BLOCK_BYTES // tensor.dtype.size) if tensor else None


def _require_types(matrices: tuple[LocalTensor, ...], *totals: LocalTensor | None) -> None:
    require_type(FLOATS, *matrices)
    require_type(FLOATS if matrices[0].dtype is float16 else [float32], *totals)


def _peak(line: Line, values: Callable[[], Lanes]) -> Lanes:
    # A NaN is lost here, which is faster, but reaches the whole row through its sum.
    return line.fold(values, lambda best, lanes: where(lanes > best, lanes, best), -math.inf)


def _exponentiate(line: Line, dst: Slot | None, values: Callable[[], Lanes], peak: Lanes) -> Lanes:
    """The sum of e^(values - peak), whose terms go to `dst`."""

    def term() -> Lanes:
        grown = exp(values() - peak)
        if dst:
            dst.put(grown)
        return grown

    return line.sum(term)


def _put(*pairs: tuple[Slot | None, Lanes]) -> None:
    for slot, lanes in pairs:
        if slot:
            slot.put(lanes)


@program(cycles=10)
def _softmax(
    line: Line, dst: Slot, src: Slot, sums: Slot | None, peaks: Slot | None, earlier: bool, *running: Slot
) -> None:
    """With `earlier`, the row goes on from parts whose sum and maximum are known."""
    peak, holds_terms = _peak(line, src.get), dst.dtype is float32
    if earlier:
        shares, in_sum, in_max = running
        peak = maximum(peak, in_max.get())
    total = _exponentiate(line, dst if holds_terms else None, src.get, peak)
    if earlier:
        before = exp(in_max.get() - peak) * in_sum.get()
        total += before
        shares.put(before / total)
    line.each(lambda: dst.put((dst.get() if holds_terms else exp(src.get() - peak)) / total))
    _put((sums, total), (peaks, peak))


@library_call("SoftMax")
def softmax(
    dst: LocalTensor,
    sum: LocalTensor | None,
    max: LocalTensor | None,
    src: LocalTensor,
    tiling: Tiling,
    temp_buffer: LocalTensor | SoftMaxShapeInfo | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
    shape_info: SoftMaxShapeInfo | None = None,
) -> None:
    """dst = e^(src - max) / sum. pyasc's manual also passes the shape in the place of the scratch buffer."""
    _require_types((dst, src), sum, max)
    rows = _Rows(src, tiling, temp_buffer if isinstance(temp_buffer, SoftMaxShapeInfo) else shape_info, data_format_nz)
    _softmax(rows.count, rows.width, rows.of(dst), rows.of(src), _blocks(sum), _blocks(max), False, valid=rows.valid)


@library_call("SoftmaxFlash")
def softmax_flash(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    exp_max: LocalTensor,
    in_sum: LocalTensor,
    in_max: LocalTensor,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    is_update: bool = False,
    shape_info: SoftMaxShapeInfo | None = None,
) -> None:
    """Softmax of one more part of each row. `exp_max` gets the factor that corrects the earlier parts."""
    _require_types((dst, src), sum, max)
    rows, running = _Rows(src, tiling, shape_info), map(_blocks, (exp_max, in_sum, in_max))
    totals = _blocks(sum), _blocks(max)
    _softmax(rows.count, rows.width, rows.of(dst), rows.of(src), *totals, bool(is_update), *running, valid=rows.valid)


@program(cycles=13)
def _log_softmax(line: Line, dst: Slot, src: Slot, sums: Slot, peaks: Slot) -> None:
    peak = _peak(line, src.get)
    total = _exponentiate(line, None, src.get, peak)
    shift = ln(total)
    line.each(lambda: dst.put((src.get() - peak - shift) * math.log10(math.e)))
    _put((sums, total), (peaks, peak))


@library_call("LogSoftMax")
def log_softmax(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    data_format_nz: bool = False,
    shape_info: SoftMaxShapeInfo | None = None,
) -> None:
    """dst = the logarithm of softmax, to base 10 as on a device."""
    require_type(FLOATS, dst, src, sum, max)
    rows = _Rows(src, tiling, shape_info, data_format_nz)
    _log_softmax(rows.count, rows.width, rows.of(dst), rows.of(src), _blocks(sum), _blocks(max), valid=rows.valid)


@program(cycles=5)
def _simple_softmax(line: Line, dst: Slot, src: Slot, sums: Slot, peaks: Slot) -> None:
    total, peak = sums.get(), peaks.get()
    line.each(lambda: dst.put(exp(src.get() - peak) / total))


@library_call("SimpleSoftMax", Scratch.REPEAT_FOR_HALF)
def simple_softmax(
    dst: LocalTensor,
    in_sum: LocalTensor,
    in_max: LocalTensor,
    src: LocalTensor,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    data_format_nz: bool = False,
    shape_info: SoftMaxShapeInfo | None = None,
) -> None:
    """dst = e^(src - in_max) / in_sum."""
    _require_types((dst, src), in_sum, in_max)
    rows = _Rows(src, tiling, shape_info, data_format_nz)
    _simple_softmax(rows.count, rows.width, rows.of(dst), rows.of(src), _blocks(in_sum), _blocks(in_max))


@program(cycles=8)
def _softmax_flash_v2(
    line: Line, dst: Slot, src: Slot, earlier: bool, own_peaks: Slot | None, sums: Slot, peaks: Slot, *running: Slot
) -> None:
    decays, in_sum, in_max = running
    own_peak = _peak(line, src.get)
    peak = maximum(own_peak, in_max.get()) if earlier else own_peak
    total = _exponentiate(line, dst, src.get, peak)
    if earlier:
        decay = exp(in_max.get() - peak)
        total += decay * in_sum.get()
        _put((decays, decay), (own_peaks, own_peak))
    _put((sums, total), (peaks, peak))


@library_call("SoftmaxFlashV2")
def softmax_flash_v2(
    dst: LocalTensor,
    exp_sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    exp_max: LocalTensor,
    in_exp_sum: LocalTensor,
    in_max: LocalTensor,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    is_update: bool = False,
    data_format_nz: bool = False,
    shape_info: SoftMaxShapeInfo | None = None,
    config: SoftmaxConfig | None = None,
    out_reduce_max: LocalTensor | None = None,
) -> None:
    """dst = e^(src - max), for one more part of each row. `exp_max` gets e^(in_max - max)."""
    _require_types((dst, src), exp_sum, max)
    is_packed = config and config.mode == SoftmaxMode.SOFTMAX_OUTPUT_WITHOUT_BRC
    require(
        is_packed or not out_reduce_max, "the form with outReduceMax does nothing without SOFTMAX_OUTPUT_WITHOUT_BRC"
    )
    rows = _Rows(src, tiling, shape_info, data_format_nz)
    tensors = out_reduce_max, exp_sum, max, exp_max, in_exp_sum, in_max
    totals = [tensor and per_row(tensor) if is_packed else _blocks(tensor) for tensor in tensors]
    _softmax_flash_v2(rows.count, rows.width, rows.of(dst), rows.of(src), bool(is_update), *totals, valid=rows.valid)


def _part_means(line: Line, src: Slot) -> list[Lanes]:
    """The manual's parts are not stretches of the row: they follow the way in which a device sums blocks."""

    def share(part: int) -> Lanes:
        column = line.columns()
        return where(where(column < _SUMMED_IN_BLOCKS, column >> 6, column >> 3 & 7).equals(part), src.get(), 0)

    return [line.mean(partial(share, part)) * _PARTS for part in range(_PARTS)]


@program(cycles=12)
def _softmax_flash_v3(
    line: Line, dst: Slot, src: Slot, earlier: bool, gain: Lanes, loops: Lanes, *totals: Slot
) -> None:
    means, sums, peaks, decays, in_mean, in_sum, in_max = totals
    parts = _part_means(line, src)
    own_mean = reduce(Lanes.__add__, parts) / _PARTS
    mean = (own_mean + in_mean.get() * (loops - 1)) / loops if earlier else own_mean
    shift = (own_mean - mean) * gain

    def shifted() -> Lanes:
        place, part_mean = line.columns().to(float32) * _PARTS, parts[0]
        for number in range(1, _PARTS):
            part_mean = where(place >= line.length() * number, parts[number], part_mean)
        return src.get() - (own_mean - part_mean) * gain

    peak = shift + _peak(line, shifted)
    if earlier:
        earlier_peak = in_max.get() + (in_mean.get() - mean) * gain
        peak = maximum(peak, earlier_peak)
    total = _exponentiate(line, dst, shifted, peak - shift)
    if earlier:
        decay = exp(earlier_peak - peak)
        total += decay * in_sum.get()
        decays.put(decay)
    _put((means, mean), (sums, total), (peaks, peak))


@library_call("SoftmaxFlashV3")
def softmax_flash_v3(
    dst: LocalTensor,
    mean: LocalTensor,
    exp_sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    exp_max: LocalTensor,
    in_mean: LocalTensor,
    in_exp_sum: LocalTensor,
    in_max: LocalTensor,
    tiling: Tiling,
    params: SoftMaxParams,
    temp_buffer: LocalTensor | None = None,
    is_update: bool = False,
) -> None:
    """As `softmax_flash_v2`, on rows that are first shifted by the means of their parts."""
    require_type([float16], dst, src)
    require_type([float32], mean, exp_sum, max)
    rows, alpha = _Rows(src, tiling, params), float(params.alpha)
    require(rows.width >= _SUMMED_IN_BLOCKS and rows.width % 64 == 0, "srcK must be a multiple of 64, from 512 on")
    require(params.split_mean_cnt == _PARTS and alpha != 1, "splitMeanCnt must be 8, and alpha must not be 1")
    numbers = bool(is_update), alpha / (1 - alpha), float(params.loop_cnt)
    totals = map(_blocks, (mean, exp_sum, max, exp_max, in_mean, in_exp_sum, in_max))
    _softmax_flash_v3(rows.count, rows.width, rows.of(dst), rows.of(src), *numbers, *totals)


@program(cycles=4)
def _softmax_grad(line: Line, dst: Slot, grad: Slot, src: Slot) -> None:
    total = line.sum(lambda: grad.get() * src.get())
    if dst.copies:
        dst.put(total)
    else:
        line.each(lambda: dst.put((grad.get() - total) * src.get()))


@library_call("SoftmaxGrad")
def softmax_grad(
    dst: LocalTensor,
    grad: LocalTensor,
    src: LocalTensor,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    is_front: bool = False,
    data_format_nz: bool = False,
    shape_info: SoftMaxShapeInfo | None = None,
) -> None:
    """dst = (grad - sum(grad * src)) * src. With `is_front`, dst gets only the sums."""
    require_type(FLOATS, dst, grad, src)
    rows = _Rows(src, tiling, shape_info, data_format_nz)
    output = _blocks(dst) if is_front else rows.of(dst)
    _softmax_grad(rows.count, rows.width, output, rows.of(grad), rows.of(src), valid=rows.valid)


@program(cycles=2)
def _adjust_softmax_res(line: Line, res: Slot, peaks: Slot, sought: Lanes, to: Lanes) -> None:
    hit = peaks.raw().equals(sought)
    line.each(lambda: res.put(where(hit, to, res.raw())))


@program(cycles=1)
def _any_equal(line: Line, found: Slot, peaks: Slot, sought: Lanes) -> None:
    found.put(line.fold(lambda: peaks.raw().equals(sought).to(float32), maximum, 0))


@library_call("AdjustSoftMaxRes", Scratch.NONE)
def adjust_softmax_res(
    softmax_res: LocalTensor,
    max: LocalTensor,
    from_bits: int,
    to: float,
    shape_info: SoftMaxShapeInfo,
    data_format_nz: bool = False,
    step_size_mode: int = 0,
) -> bool:
    """Set each row whose maximum has these bits to `to`. Returns whether there was such a row."""
    require_type(FLOATS, softmax_res)
    require_type(FLOATS, max)
    rows = _Rows(softmax_res, None, shape_info, data_format_nz)
    patterns = max.reinterpret_cast(uint16 if max.dtype is float16 else uint32)
    peaks, sought = per_row(patterns) if step_size_mode else _blocks(patterns), Number(from_bits, patterns.dtype)
    _adjust_softmax_res(rows.count, rows.width, rows.of(softmax_res), peaks, sought, Number(to, softmax_res.dtype))
    _any_equal(rows.count, 1, View(hidden(float32)), peaks, sought, down=True)
    with unchecked():
        return bool(hidden(float32).get_value(0))

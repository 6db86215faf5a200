"""Normalisations, their gradients, and Welford's running variance. All compute in float32."""

from collections.abc import Callable
from dataclasses import dataclass

from toprope.asc.adv.calls import (
    Scratch,
    give_up,
    hidden,
    in_whole_blocks,
    library_call,
    require,
    require_rows,
    require_type,
)
from toprope.asc.adv.functions import sqrt
from toprope.asc.adv.layouts import move
from toprope.asc.adv.lines import Line, Slot
from toprope.asc.adv.programs import Number, View, copy, per_row, program
from toprope.asc.adv.tilings import Tiling
from toprope.asc.tensors import LocalTensor
from toprope.chips import BLOCK_BYTES, KIB
from toprope.dtypes import float16, float32, int32
from toprope.isa.lanes import Lanes, where
from toprope.isa.lanewise import FLOATS


@dataclass(slots=True)
class LayerNormPara:
    a_length: int = 0
    r_length: int = 0
    r_length_with_padding: int = 0


@dataclass(slots=True)
class LayerNormConfig:
    is_no_beta: bool = False
    is_no_gamma: bool = False
    is_only_output: bool = False
    is_output_rstd: bool = True


@dataclass(slots=True)
class WelfordUpdateParam:
    rn_length: int = 1
    ab_length: int = 0
    ab_compute_length: int = 0
    n_rec: float = 1


@dataclass(slots=True)
class WelfordFinalizePara:
    rn_length: int = 0
    ab_length: int = 0
    head_count: int = 0
    head_count_length: int = 0
    tail_count: int = 0
    tail_count_length: int = 0
    ab_rec: float = 0
    r_rec: float = 0
    r_rec_with_correction: float = 0


def _shape(tiling: Tiling, *tensors: LocalTensor) -> tuple[int, int, int]:
    """Rows, their width, and how much of it is not padding. The tensors must have one type."""
    require_type(FLOATS, *tensors)
    shape = int(tiling.b_length) * int(tiling.s_length), int(tiling.h_length), int(tiling.original_h_length)
    require_rows(*shape, tensors[0].dtype)
    return shape


def _moments(line: Line, values: Callable[[], Lanes]) -> tuple[Lanes, Lanes]:
    mean = line.mean(values)
    return mean, line.mean(lambda: (gap := values() - mean) * gap)


def _rescale(
    line: Line, dst: Slot, centred: Callable[[], Lanes], spread: Lanes, gamma: Slot | None, beta: Slot | None
) -> Lanes:
    """Write centred / sqrt(spread) * gamma + beta, and return that inverse root."""
    inverse = 1 / sqrt(spread)

    def work() -> None:
        scaled = centred() * inverse * gamma.get() if gamma else centred() * inverse
        dst.put(scaled + beta.get() if beta else scaled)

    line.each(work)
    return inverse


@program(cycles=11)
def _layer_norm(
    line: Line,
    dst: Slot,
    src: Slot,
    gamma: Slot | None,
    beta: Slot | None,
    means: Slot,
    spreads: Slot,
    epsilon: Lanes,
    gives_rstd: bool = False,
    residual: Slot | None = None,
    alpha: Lanes | float = 1,
) -> None:
    def values() -> Lanes:
        return src.get() * alpha + residual.get() if residual else src.get()

    mean, variance = _moments(line, values)
    rstd = _rescale(line, dst, lambda: values() - mean, variance + epsilon.to(float32), gamma, beta)
    means.put(mean)
    spreads.put(rstd if gives_rstd else variance)


@library_call("LayerNorm")
def layer_norm(
    dst: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    epsilon: float,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Normalise each row of [B, S, H]."""
    rows, width, valid = _shape(tiling, dst, mean, variance, src, gamma, beta)
    operands = View(dst, width), View(src, width), View(gamma), View(beta), per_row(mean), per_row(variance)
    _layer_norm(rows, width, *operands, Number(epsilon, src.dtype), valid=valid)
    if is_reuse_source and src.dtype is float32:
        give_up(src, rows * width, dst)


def _weights(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    para: LayerNormPara,
    config: LayerNormConfig,
) -> tuple[int, int, tuple[View | None, ...]]:
    """Rows, width and the four operands of the calls on [A, R]."""
    rows, width = int(para.a_length), int(para.r_length_with_padding)
    require_type(FLOATS, dst, src)
    require_rows(rows, width, int(para.r_length), src.dtype)
    weights = None if config.is_no_gamma else gamma, None if config.is_no_beta else beta
    require_type(FLOATS if src.dtype is float16 else [float32], *weights)
    return rows, width, (View(dst, width), View(src, width), *(View(weight) if weight else None for weight in weights))


@library_call("LayerNorm")
def layer_norm_rstd(
    dst: LocalTensor,
    mean: LocalTensor,
    rstd: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    epsilon: float,
    para: LayerNormPara,
    temp_buffer: LocalTensor | None = None,
    config: LayerNormConfig | None = None,
) -> None:
    """Normalise each row of [A, R]. The statistics are float32."""
    config = config or LayerNormConfig()
    require_type([float32], mean, rstd)
    rows, width, operands = _weights(dst, src, gamma, beta, para, config)
    statistics = per_row(mean), per_row(rstd), float(epsilon), bool(config.is_output_rstd)
    _layer_norm(rows, width, *operands, *statistics, valid=int(para.r_length))


@program(cycles=5)
def _normalize(
    line: Line,
    dst: Slot,
    src: Slot,
    gamma: Slot | None,
    beta: Slot | None,
    means: Slot,
    variances: Slot,
    rstds: Slot | None,
    epsilon: Lanes,
) -> None:
    mean = means.get()
    rstd = _rescale(line, dst, lambda: src.get() - mean, variances.get() + epsilon, gamma, beta)
    if rstds:
        rstds.put(rstd)


@library_call("Normalize")
def normalize(
    dst: LocalTensor,
    rstd: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    epsilon: float,
    para: LayerNormPara,
    temp_buffer: LocalTensor | None = None,
    config: LayerNormConfig | None = None,
) -> None:
    """Normalise each row of [A, R] by a known mean and variance."""
    require_type([float32], rstd, mean, variance)
    rows, width, operands = _weights(dst, src, gamma, beta, para, config or LayerNormConfig())
    _normalize(rows, width, *operands, per_row(mean), per_row(variance), per_row(rstd), float(epsilon))


@library_call("DeepNorm")
def deep_norm(
    dst: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gx: LocalTensor,
    beta: LocalTensor,
    gamma: LocalTensor,
    alpha: float,
    epsilon: float,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """LayerNorm of alpha * src + gx. The manual calls the third output rstd, but its sample expects the variance."""
    rows, width, valid = _shape(tiling, dst, mean, variance, src, gx, gamma, beta)
    operands = View(dst, width), View(src, width), View(gamma), View(beta), per_row(mean), per_row(variance)
    _layer_norm(rows, width, *operands, Number(epsilon, src.dtype), False, View(gx, width), float(alpha), valid=valid)
    if is_reuse_source and src.dtype is float32:
        give_up(src, rows * width, dst)


@library_call("BatchNorm")
def batch_norm(
    dst: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    epsilon: float,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
) -> None:
    """Normalise [B, S, H] along B. gamma and beta have B elements."""
    require_type(FLOATS, dst, mean, variance, src, gamma, beta)
    rows, width = int(tiling.original_b_length), int(tiling.mean_var_size)
    require_rows(rows, width, width, src.dtype)
    operands = View(dst, width), View(src, width), per_row(gamma), per_row(beta), View(mean), View(variance)
    _layer_norm(rows, width, *operands, Number(epsilon, src.dtype), down=True)


@program(cycles=6)
def _rms_norm(line: Line, dst: Slot, src: Slot, gamma: Slot, epsilon: Lanes) -> None:
    _rescale(line, dst, src.get, line.mean(lambda: src.get() * src.get()) + epsilon.to(float32), gamma, None)


@library_call("RmsNorm", Scratch.BLOCK)
def rmsnorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: float,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """dst = src / sqrt(mean(src²) + epsilon) * gamma, for each row of [B, S, H]."""
    rows, width, valid = _shape(tiling, dst, src, gamma)
    _rms_norm(rows, width, View(dst, width), View(src, width), View(gamma), Number(epsilon, src.dtype), valid=valid)


@program(cycles=6)
def _row_moments(line: Line, src: Slot, means: Slot, variances: Slot, within: Slot | None = None) -> None:
    """With `within`, each element is itself the mean of a group that has this variance."""
    mean, variance = _moments(line, src.get)
    variance = variance + line.mean(within.get) if within else variance
    means.put(mean)
    variances.put(variance)


@library_call("GroupNorm")
def group_norm(
    dst: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    epsilon: float,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Normalise each group of channels of [N, C, H, W]. Each H * W is padded to whole blocks."""
    require_type(FLOATS, dst, mean, variance, src, gamma, beta)
    samples, channels, groups, valid = int(tiling.n), int(tiling.c), int(tiling.g), int(tiling.hw)
    require(groups and channels % groups == 0, "{} channels do not make {} equal groups", channels, groups)
    members, width = channels // groups, in_whole_blocks(valid, src.dtype)
    means, variances = hidden(float32), hidden(float32, 32 * KIB)
    for sample in range(samples):
        start = sample * channels * width
        _row_moments(channels, valid, View(src, width, start), per_row(means), per_row(variances))
        firsts = (View(tensor, members, copies=1) for tensor in (means, variances))
        _row_moments(groups, members, View(means, members), *firsts, View(variances, members))
        for output, values in ((mean, means), (variance, variances)):
            copy(groups, 1, per_row(output, 1, sample * groups), View(values, members, copies=1))
            move(values, values, [(groups, members, members), (members, 1, 0)])
        operands = View(dst, width, start), View(src, width, start), per_row(gamma), per_row(beta)
        _normalize(channels, width, *operands, per_row(means), per_row(variances), None, float(epsilon))
    if is_reuse_source and src.dtype is float32:
        give_up(src, samples * channels * width, dst)


@program(cycles=20)
def _layer_norm_grad(line: Line, pd_x: Slot, for_gamma: Slot, epsilon: Lanes, *inputs: Slot) -> None:
    dy, src, variances, means, gamma = inputs
    mean, rstd = means.get(), 1 / sqrt(variances.get() + epsilon.to(float32))
    pd_variance = line.sum(lambda: dy.get() * gamma.get() * (src.get() - mean)) * (rstd * rstd * rstd * -0.5)
    pd_mean = line.sum(lambda: dy.get() * gamma.get()) * -rstd - 2 * pd_variance * line.mean(lambda: src.get() - mean)
    slope, level = 2 * pd_variance / line.length(), pd_mean / line.length()

    def work() -> None:
        gap = src.get() - mean
        pd_x.put(dy.get() * gamma.get() * rstd + slope * gap + level)
        for_gamma.put(gap * rstd)

    line.each(work)


@library_call("LayerNormGrad")
def layer_norm_grad(
    pd_x: LocalTensor,
    res_for_gamma: LocalTensor,
    dy: LocalTensor,
    src: LocalTensor,
    variance: LocalTensor,
    mean: LocalTensor,
    gamma: LocalTensor,
    epsilon: float,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The gradient of LayerNorm's input, and the normalised input that `layer_norm_grad_beta` needs."""
    rows, width, valid = _shape(tiling, pd_x, res_for_gamma, dy, src, variance, mean, gamma)
    outputs = View(pd_x, width), View(res_for_gamma, width)
    inputs = View(dy, width), View(src, width), per_row(variance), per_row(mean), View(gamma)
    _layer_norm_grad(rows, width, *outputs, Number(epsilon, src.dtype), *inputs, valid=valid)
    for used in (src, dy) if is_reuse_source and src.dtype is float32 else ():
        give_up(used, rows * width, pd_x, res_for_gamma)


@program(cycles=3)
def _layer_norm_grad_beta(line: Line, pd_gamma: Slot, pd_beta: Slot, for_gamma: Slot, dy: Slot) -> None:
    totals = line.sum(lambda: dy.get() * for_gamma.get()), line.sum(dy.get)
    pd_gamma.put(totals[0])
    pd_beta.put(totals[1])


@library_call("LayerNormGradBeta", Scratch.BLOCK)
def layer_norm_grad_beta(
    pd_gamma: LocalTensor,
    pd_beta: LocalTensor,
    res_for_gamma: LocalTensor,
    dy: LocalTensor,
    tiling: Tiling,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The gradients of LayerNorm's gamma and beta."""
    rows, width, _ = _shape(tiling, pd_gamma, pd_beta, res_for_gamma, dy)
    operands = View(pd_gamma), View(pd_beta), View(res_for_gamma, width), View(dy, width)
    _layer_norm_grad_beta(rows, width, *operands, down=True)
    if is_reuse_source and dy.dtype is float32:
        give_up(dy, rows * width, pd_gamma, pd_beta)


@program(cycles=6)
def _welford_update(
    line: Line, means: Slot, squares: Slot, in_mean: Slot, in_squares: Slot, src: Slot, share: Lanes
) -> None:
    def work() -> None:
        gap = src.get() - in_mean.get()
        mean = in_mean.get() + gap * share
        squares.put(in_squares.get() + gap * (src.get() - mean))
        means.put(mean)

    line.each(work)


@library_call("WelfordUpdate", Scratch.BLOCK)
def welford_update(
    mean: LocalTensor,
    variance: LocalTensor,
    in_mean: LocalTensor,
    in_variance: LocalTensor,
    src: LocalTensor,
    para: WelfordUpdateParam,
    temp_buffer: LocalTensor | None = None,
    is_inplace: bool = False,
    is_reuse_source: bool = False,
) -> None:
    """Add one value to each running mean and sum of squares. With `is_inplace`, the others are carried over."""
    require_type([float32], mean, variance, in_mean, in_variance)
    require_type(FLOATS, src)
    width, count = int(para.ab_length), int(para.ab_compute_length)
    require(para.rn_length == 1, "rnLength must be 1")
    require_rows(1, width, count, src.dtype)
    _welford_update(1, count, *map(View, (mean, variance, in_mean, in_variance, src)), float(para.n_rec))
    for dst, carried in ((mean, in_mean), (variance, in_variance)) if is_inplace else ():
        copy(1, width - count, View(dst, 0, count), View(carried, 0, count))
    if is_reuse_source and src.dtype is float32:
        give_up(src, count, mean, variance)


@program(cycles=10)
def _welford_finalize(
    line: Line, means: Slot, variances: Slot, in_mean: Slot, in_squares: Slot, counts: Slot | None, *numbers: Lanes
) -> None:
    head_length, head_count, tail_count, mean_share, variance_share = numbers

    def weight() -> Lanes:
        return counts.get() if counts else where(line.columns().to(float32) < head_length, head_count, tail_count)

    mean = line.sum(lambda: weight() * in_mean.get()) * mean_share
    variance = line.sum(lambda: in_squares.get() + weight() * (gap := in_mean.get() - mean) * gap) * variance_share
    means.put(mean)
    variances.put(variance)


@library_call("WelfordFinalize", Scratch.BLOCK)
def welford_finalize(
    mean: LocalTensor,
    variance: LocalTensor,
    in_mean: LocalTensor,
    in_variance: LocalTensor,
    para: WelfordFinalizePara,
    counts: LocalTensor | None = None,
    temp_buffer: LocalTensor | None = None,
    is_correction: bool = False,
) -> None:
    """Combine running means and sums of squares into one mean and one variance."""
    require_type([float32], mean, variance, in_mean, in_variance)
    require_type([int32], counts)
    width = int(para.ab_length)
    require(width % (BLOCK_BYTES // float32.size) == 0, "abLength is {}, which is not a multiple of 8", width)
    if counts or para.tail_count_length:
        numbers = para.head_count_length, para.head_count, para.tail_count, para.r_rec
    else:
        numbers = width, para.rn_length, 0, float(para.ab_rec) / max(int(para.rn_length), 1)
    share = para.r_rec_with_correction if is_correction else para.r_rec
    operands = per_row(mean), per_row(variance), View(in_mean), View(in_variance), counts and View(counts)
    _welford_finalize(1, width, *operands, *map(float, (*numbers, share)))

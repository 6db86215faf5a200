"""Softmax, normalisations and reductions, against PyTorch and NumPy in float64."""

import numpy as np
import pytest
import torch
from adv.device import Blank, assert_close, normal, run
from torch.nn import functional

from toprope import asc
from toprope.asc import adv

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float16])
SHAPES = pytest.mark.parametrize(("rows", "width", "valid"), [(5, 16, 16), (3, 208, 197), (9, 48, 3)])
NO_TILING = adv.SoftMaxTiling()


def exact(array):
    return torch.from_numpy(array.astype(np.float64))


def blocks(rows, dtype=np.float32):
    return Blank((rows, 32 // np.dtype(dtype).itemsize), dtype)


@FLOATS
@SHAPES
def test_softmax_family(rows, width, valid, dtype):
    x, grad, shape = (
        normal((rows, width), dtype),
        normal((rows, width), dtype, 1),
        adv.SoftMaxShapeInfo(rows, width, rows, valid),
    )

    def body(dst, again, logs, sums, peaks, src):
        adv.log_softmax(logs, sums, peaks, src, NO_TILING, shape_info=shape)
        adv.simple_softmax(again, sums, peaks, src, NO_TILING, shape_info=shape)
        adv.softmax(src, sums, peaks, src, NO_TILING, shape_info=shape)
        adv.softmax_grad(dst, dst, src, NO_TILING, shape_info=shape)

    gradient, again, logs, sums, peaks, result = run(
        body, grad, Blank(x.shape, dtype), Blank(x.shape, dtype), blocks(rows, dtype), blocks(rows, dtype), x
    )
    leaf = exact(x[:, :valid]).requires_grad_()
    expected = leaf.softmax(1)
    expected.backward(exact(grad[:, :valid]))
    for actual in (result, again):
        assert_close(actual[:, :valid], expected.detach())
    assert_close(logs[:, :valid], expected.detach().log10())
    assert_close(peaks, x[:, :valid].max(1, keepdims=True))
    assert_close(sums, 1 / expected.detach().amax(1, keepdim=True))
    np.testing.assert_allclose(gradient[:, :valid], leaf.grad, atol=3e-3 if dtype is np.float16 else 1e-6)


def test_softmax_keeps_special_rows_apart():
    x = normal((4, 8))
    x[0, 3], x[1, 2], x[2, :7] = np.nan, np.inf, -np.inf
    result = run(lambda src: adv.softmax(src, None, None, src, adv.softmax_tiling((4, 8), 4)), x)[0]
    np.testing.assert_allclose(result, exact(x).softmax(1), rtol=1e-6)


def test_softmax_in_the_nz_format_with_float32_sums():
    x, shape = normal((16, 48), np.float16), adv.SoftMaxShapeInfo(16, 48, 16, 41)

    def body(src, sums, peaks):
        adv.softmax(src, sums, peaks, src, NO_TILING, data_format_nz=True, shape_info=shape)

    result, _, peaks = run(body, x.reshape(16, 3, 16).transpose(1, 0, 2), blocks(16), blocks(16))
    assert_close(result.transpose(1, 0, 2).reshape(16, 48)[:, :41], exact(x[:, :41]).softmax(1))
    assert_close(peaks, x[:, :41].max(1, keepdims=True))


@pytest.mark.parametrize("version", ["first", "second", "packed"])
def test_flash_softmax_joins_two_parts(version):
    x, shape = normal((2, 8, 72)), adv.SoftMaxShapeInfo(8, 72, 8, 72)
    config = adv.SoftmaxConfig(mode=adv.SoftmaxMode(version == "packed"))
    call = (
        adv.softmax_flash
        if version == "first"
        else lambda *args, **named: adv.softmax_flash_v2(*args, **named, config=config)
    )

    def body(first, second, sums, peaks, decays):
        for part in (first, second):
            call(part, sums, peaks, part, decays, sums, peaks, NO_TILING, is_update=part is second, shape_info=shape)

    first, second, sums, _, decays = run(body, *x, *(Blank((8, 1 if version == "packed" else 8)) for _ in range(3)))
    joined = np.hstack([first * decays[:, :1], second]) / (1 if version == "first" else sums[:, :1])
    assert_close(joined, exact(np.hstack(x)).softmax(1))


def test_third_flash_softmax_joins_parts_whose_means_are_level():
    x = np.tile(normal((2, 8, 8), np.float16), 128)
    params = [adv.SoftMaxParams(8, 1024, 8, 1024, loop) for loop in (1, 2)]

    def body(first, second, means, sums, peaks, decays):
        for part, own in zip((first, second), params, strict=True):
            adv.softmax_flash_v3(
                part, means, sums, peaks, part, decays, means, sums, peaks, NO_TILING, own, is_update=part is second
            )

    first, second, means, sums, _, decays = run(body, *x, blocks(8), blocks(8), blocks(8), blocks(8, np.float16))
    restored = x + 15 * x.mean(2, float, keepdims=True)  # the call takes its input as shifted by 15/16 of the mean
    joined = np.hstack([first * decays[:, :1].astype(float), second]) / sums[:, :1]
    assert_close(joined.astype(np.float16), exact(np.hstack(restored)).softmax(1))
    assert_close(means, x.mean((0, 2), float)[:, None])


@pytest.mark.parametrize("present", [True, False])
def test_adjusting_rows_by_their_maximum(present):
    x, peaks, answers = normal((3, 24)), np.full((3, 8), 2, np.float32), []
    peaks[1] = 1 if present else 3

    def body(result, maxima):
        answers.append(adv.adjust_softmax_res(result, maxima, 0x3F800000, 7, adv.SoftMaxShapeInfo(3, 24, 3, 24)))

    np.testing.assert_array_equal(run(body, x, peaks)[0], np.where(peaks[:, :1] == 1, 7, x))
    assert answers == [present] * 2


@FLOATS
@SHAPES
def test_row_norms(rows, width, valid, dtype):
    x, gx, (gamma, beta) = normal((rows, width), dtype), normal((rows, width), dtype, 1), normal((2, width), dtype, 2)
    tiling, para = adv.norm_tiling(adv.LayerNormTiling, (1, rows, width), valid), adv.LayerNormPara(rows, valid, width)

    def body(layer, split, known, deep, rms, mean, variance, wide_mean, wide_variance, rstd, x, gx, gamma, beta):
        adv.deep_norm(deep, mean, variance, x, gx, beta, gamma, 1.5, 0.25, tiling)
        adv.layer_norm(layer, mean, variance, x, gamma, beta, 0.25, tiling)
        config = adv.LayerNormConfig(is_no_beta=True, is_output_rstd=False)
        adv.layer_norm_rstd(split, wide_mean, wide_variance, x, gamma, beta, 0.25, para, config=config)
        adv.normalize(known, rstd, wide_mean, wide_variance, x, gamma, beta, 0.25, para)
        adv.rmsnorm(rms, x, gamma, 0.25, tiling)

    outputs = [Blank(x.shape, dtype)] * 5 + [Blank(rows, dtype)] * 2 + [Blank(rows)] * 3
    layer, split, known, deep, rms, mean, variance, _, _, rstd, *_ = run(body, *outputs, x, gx, gamma, beta)
    x, gx, gamma, beta = (exact(array[..., :valid]) for array in (x, gx, gamma, beta))
    for actual, src, shift in ((layer, x, beta), (split, x, None), (known, x, beta), (deep, 1.5 * x + gx, beta)):
        assert_close(actual[:, :valid], functional.layer_norm(src, [valid], gamma, shift, 0.25))
    assert_close(rms[:, :valid], functional.rms_norm(x, [valid], gamma, 0.25))
    assert_close(mean, x.mean(1))
    assert_close(variance, x.var(1, correction=0))
    assert_close(rstd, (x.var(1, correction=0) + 0.25).rsqrt())


def test_layer_norm_gradients():
    x, dy, (gamma, beta) = normal((6, 40)), normal((6, 40), seed=1), normal((2, 40), seed=2)
    tiling = adv.norm_tiling(adv.LayerNormGradTiling, (2, 3, 40))

    def body(dx, dgamma, dbeta, normalised, mean, variance, x, dy, gamma, beta):
        adv.layer_norm(dx, mean, variance, x, gamma, beta, 1e-3, tiling)
        adv.layer_norm_grad(dx, normalised, dy, x, variance, mean, gamma, 1e-3, tiling)
        adv.layer_norm_grad_beta(dgamma, dbeta, normalised, dy, tiling)

    results = run(body, *map(Blank, (x.shape, 40, 40, x.shape, 6, 6)), x, dy, gamma, beta)
    leaves = [exact(array).requires_grad_() for array in (x, gamma, beta)]
    functional.layer_norm(leaves[0], [40], *leaves[1:], 1e-3).backward(exact(dy))
    for actual, leaf in zip(results, leaves, strict=False):
        assert_close(actual, leaf.grad)


@FLOATS
def test_batch_norm(dtype):
    x, (gamma, beta) = normal((7, 48), dtype), normal((2, 7), dtype, 1)
    tiling = adv.batch_norm_tiling((7, 3, 16), (7, 3, 16))
    outputs = Blank(x.shape, dtype), Blank(48, dtype), Blank(48, dtype)
    result, mean, variance, *_ = run(lambda *tensors: adv.batch_norm(*tensors, 0.25, tiling), *outputs, x, gamma, beta)
    assert_close(result, functional.layer_norm(exact(x.T), [7], exact(gamma), exact(beta), 0.25).T)
    assert_close(np.stack([mean, variance]), [x.mean(0, float), x.var(0, float)])


@FLOATS
def test_group_norm(dtype):
    x, (gamma, beta) = normal((2, 6, 16), dtype), normal((2, 6), dtype, 1)
    tiling = adv.group_norm_tiling((2, 6, 3, 5), x.itemsize, 2)
    outputs = Blank(x.shape, dtype), Blank(4, dtype), Blank(4, dtype)
    result, mean, variance, *_ = run(lambda *tensors: adv.group_norm(*tensors, 0.25, tiling), *outputs, x, gamma, beta)
    assert_close(result[..., :15], functional.group_norm(exact(x[..., :15]), 2, exact(gamma), exact(beta), 0.25))
    groups = x[..., :15].reshape(4, -1)
    assert_close(np.stack([mean, variance]), [groups.mean(1, float), groups.var(1, float)])


@pytest.mark.parametrize(("length", "with_counts"), [(96, False), (83, False), (83, True)])
def test_welford_gives_the_mean_and_variance(length, with_counts):
    x, head = normal(96), length - 72
    finish = adv.WelfordFinalizePara(4, 24, 4, head, 3, 24 - head, 1 / 24, 1 / length)

    def body(mean, variance, means, squares, counts, src):
        for part in range(4):
            para = adv.WelfordUpdateParam(1, 24, min(24, length - 24 * part), 1 / (part + 1))
            adv.welford_update(means, squares, means, squares, src[24 * part :], para, is_inplace=True)
        adv.welford_finalize(mean, variance, means, squares, finish, counts if with_counts else None)

    counts = np.where(np.arange(24) < head, 4, 3).astype(np.int32)
    mean, variance, *_ = run(body, Blank(1), Blank(1), *np.zeros((2, 24), np.float32), counts, x)
    assert_close(np.hstack([mean, variance]), [x[:length].mean(dtype=float), x[:length].var(dtype=float)])


@pytest.mark.parametrize("pattern", adv.ReducePattern)
@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, np.float32) for name in ("sum", "mean", "prod", "max", "any")), ("min", np.float16), ("all", np.uint8)],
)
def test_reductions_along_either_axis(name, dtype, pattern):
    x = (normal((5, 32)) > (3 if name == "any" else -3) if name in ("any", "all") else normal((5, 32))).astype(dtype)
    expected = getattr(np, name)(x[:, :27].astype(float), 1 - pattern)
    result, _ = run(
        lambda dst, src: getattr(adv, f"reduce_{name}")(dst, src, (5, 27), pattern), Blank(expected.shape, dtype), x
    )
    assert_close(result, expected)


@pytest.mark.parametrize("name", ["max", "min"])
def test_extremes_keep_nans_and_infinities(name):
    x = normal((43, 40))
    x[range(40), range(40)], x[40], x[41, 7] = np.nan, -np.inf, np.inf
    call = getattr(adv, f"reduce_{name}")
    result, _ = run(lambda dst, src: call(dst, src, x.shape, adv.ReducePattern.AR), Blank(43), x)
    np.testing.assert_array_equal(result, getattr(x, name)(1))


@FLOATS
@pytest.mark.parametrize(("rows", "width", "valid"), [(300, 16, 3), (9, 208, 197), (2, 1040, 1030), (1, 20000, 19999)])
def test_sum_and_mean_add_neighbours_as_a_tree(rows, width, valid, dtype):
    x, params = normal((rows, width), dtype), adv.SumParams(rows, width, valid)

    def body(sums, means, wide_means, src):
        adv.sum(sums, src, params)
        adv.mean(means, src, params)
        adv.mean(wide_means, src, params, acc_type=asc.float32)

    sums, means, wide_means, _ = run(body, *[Blank(rows, dtype)] * 3, x)
    tree = np.pad(x[:, :valid], ((0, 0), (0, 2 ** valid.bit_length() - valid)))
    while tree.shape[1] > 1:
        tree = tree[:, ::2] + tree[:, 1::2]
    np.testing.assert_array_equal(sums, tree[:, 0])
    assert_close(means, tree[:, 0].astype(float) / valid)
    assert_close(wide_means, x[:, :valid].mean(1, float))


@pytest.mark.parametrize(("step", "expected"), [(1, sum(number ^ 5 for number in range(37))), (800, 32767)])
def test_the_sum_of_xors_saturates(step, expected):
    operands = np.arange(37, dtype=np.int16) * step, np.full(37, 5, np.int16)
    assert run(lambda *tensors: adv.reduce_xor_sum(*tensors, 37), Blank(1, np.int16), *operands)[0] == expected


@FLOATS
@pytest.mark.parametrize("axis", [0, 1])
def test_cumsum(axis, dtype):
    x, config = normal((11, 80), dtype), adv.CumSumConfig(is_last_axis=axis == 1, output_last_row=True)
    last, result = run(
        lambda last, src: adv.cumsum(src, last, src, adv.CumSumInfo(11, 80), config=config), Blank(80, dtype), x
    )
    assert_close(result, x.cumsum(axis, float))
    np.testing.assert_array_equal(last, result[-1])


def test_softmax_takes_its_shape_from_the_source():
    x = normal((2, 3, 8))

    def body(src):
        src.set_shape_info(asc.ShapeInfo((2, 3, 8)))
        adv.softmax(src, None, None, src, adv.SoftmaxTiling())

    assert_close(run(body, x)[0], exact(x).softmax(2))

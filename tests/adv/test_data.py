"""Layouts, sorting, quantisation, filters and fills."""

import ml_dtypes
import numpy as np
import pytest
from adv.device import Blank, assert_close, normal, run
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from toprope import asc
from toprope.asc import adv


def numbered(shape, dtype=np.int16):
    return (np.arange(np.prod(shape)) + 1).reshape(shape).astype(dtype)


def padded(array, *axes):
    return np.pad(
        array, [(0, -length % 16 if axis - array.ndim in axes else 0) for axis, length in enumerate(array.shape)]
    )


def nz(array):
    """The last two axes, as strips of 16 columns."""
    array = padded(array, -1, -2)
    return array.reshape(*array.shape[:-1], -1, 16).swapaxes(-2, -3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
@pytest.mark.parametrize(
    ("source", "target"), [((1,), (45,)), ((7, 1), (7, 19)), ((1, 32), (5, 32)), ((1, 1), (3, 5)), ((3, 5), (3, 5))]
)
def test_broadcast(source, target, dtype):
    x = numbered(source, dtype)
    result, _ = run(lambda dst, src: adv.broadcast(dst, src, target, source), Blank(target, dtype), x)
    assert_array_equal(result, np.broadcast_to(x, target))


def test_pad_and_unpad():
    x, whole = numbered((8, 13), np.float32), numbered((8, 16), np.float32)

    def body(wider, patched, narrower, src, whole):
        adv.pad(wider, src, adv.PadParams(1, 2, -7), adv.pad_tiling((8, 13), (8, 13)))
        adv.pad(patched, whole, adv.PadParams(0, 2, 9), adv.pad_tiling((8, 16), (8, 14)))
        adv.unpad(narrower, whole, adv.PadParams(0, 3), adv.unpad_tiling((8, 16)))

    wider, patched, narrower, *_ = run(body, Blank((8, 16)), Blank((8, 16)), Blank((8, 13)), x, whole)
    assert_array_equal(wider, np.pad(x, ((0, 0), (1, 2)), constant_values=-7))
    assert_array_equal(patched, np.pad(whole[:, :14], ((0, 0), (0, 2)), constant_values=9))
    assert_array_equal(narrower, whole[:, :13])


@pytest.mark.parametrize("depth", [32, 20])
@pytest.mark.parametrize("scenario", range(1, 7))
def test_transposes_of_heads(scenario, depth):
    x = numbered((2, 3, 16, depth))
    swapped, merged = x.swapaxes(1, 2), x.swapaxes(1, 2).reshape(2, 16, -1)
    source, expected = [
        (nz(x), padded(swapped, -1)),
        (nz(x), nz(swapped)),
        (nz(merged), nz(x)),
        (nz(merged), padded(x, -1)),
        (nz(x), padded(merged, -1)),
        (nz(x), nz(merged)),
    ][scenario - 1]
    kind, tiling = list(asc.TransposeType)[scenario], adv.transpose_tiling(x.shape)
    assert_array_equal(
        run(lambda *tensors: adv.transpose(*tensors, kind, tiling), Blank(expected.shape, np.int16), source)[0],
        expected,
    )


def test_transpose_of_a_matrix():
    x, kind = numbered((32, 48), np.float32), asc.TransposeType.TRANSPOSE_ND2ND_ONLY
    result, _ = run(lambda *tensors: adv.transpose(*tensors, kind, adv.transpose_tiling(x.shape)), Blank((48, 32)), x)
    assert_array_equal(result, x.T)


@pytest.mark.parametrize("name", ["NDC1HWC0", "FRACTAL_Z_3D"])
def test_formats_there_and_back(name):
    shape, formats = (3, 19, 2, 2, 3), (asc.DataFormat.NCDHW, asc.DataFormat[name])
    x = numbered((3, 19, 2, 6))
    if name == "NDC1HWC0":
        expected = padded(x, -3).reshape(3, 2, 16, 2, 6).transpose(0, 3, 1, 4, 2)
    else:
        expected = padded(x, -3, -4).reshape(16, 2, 16, 2, 6).transpose(3, 1, 4, 0, 2)

    def body(packed, back, src):
        adv.trans_data(packed, src, adv.TransDataConfig(*formats), shape, expected.shape)
        adv.trans_data(back, packed, adv.TransDataConfig(*formats[::-1]), expected.shape, shape)

    packed, back, source = run(body, Blank(expected.shape, np.int16), Blank((3, 19, 2, 16), np.int16), padded(x, -1))
    assert_array_equal(packed, expected)
    assert_array_equal(back, source)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("repeats", "full"), [(1, True), (7, True), (32, True), (3, False)])
def test_sort_is_stable(repeats, full, dtype):
    x = normal(32 * repeats).round(1).astype(dtype) + 0
    labels, size = numbered(x.shape, np.uint32), adv.get_sort_len(x.size, asc.float32) * 4 // x.itemsize

    def body(values, indices, records, spare):
        scores = asc.LocalTensor(values.dtype)
        adv.concat(scores, values, spare, 2 * repeats)
        asc.sort(records, scores, indices, spare, repeats, is_full_sort=full)
        adv.extract(values, indices, records, repeats)

    values, indices, *_ = run(body, x, labels, Blank(size, dtype, kept=False), Blank(size, dtype, kept=False))
    order = np.lexsort((-x, np.arange(x.size) // (x.size if full else 32)))
    assert_array_equal(values, x[order])
    assert_array_equal(indices, labels[order])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 9), st.data(), st.booleans(), st.booleans(), st.sampled_from([np.float32, np.float16]))
def test_topk(groups, data, largest, labelled, dtype):
    inner = 32 * groups
    k = data.draw(st.integers(1, inner - 1))
    x, labels = normal((3, inner), seed=k).round(1).astype(dtype), numbered(inner, np.int32) * 3
    x[0, 5], x[0, 9], x[1, 7] = np.nan, np.inf, -np.nan
    info = adv.TopKInfo(3, inner, inner - 1)

    def body(*tensors):
        adv.topk(*tensors, k, adv.TopkTiling(), info, largest, is_init_index=labelled, is_has_finish=True)

    outputs = np.zeros((3, k + -k % (32 // x.itemsize)), dtype), np.zeros((3, k + -k % 8), np.int32)
    values, indices, *_ = run(body, *outputs, x, labels, np.array([False, False, True]))
    order = np.lexsort((-x if largest else x, ~np.isnan(x)))[:, :k]
    assert_array_equal(values[:, :k], np.take_along_axis(x, order, 1))
    assert_array_equal(indices[:2, :k], (labels[order] if labelled else order)[:2])
    assert_array_equal(indices[2, :k], inner - 1)


def test_topk_of_small_rows_is_not_padded():
    x, labels = normal((5, 32)), numbered((5, 32), np.int32)

    def body(*tensors):
        adv.topk(
            *tensors,
            None,
            3,
            adv.TopkTiling(),
            adv.TopKInfo(5, 32, 32),
            is_init_index=True,
            topk_mode=adv.TopKMode.TOPK_NSMALL,
        )

    _, indices, *_ = run(body, Blank((5, 3)), Blank((5, 3), np.int32), x, labels)
    assert_array_equal(indices, np.take_along_axis(labels, np.argsort(-x)[:, :3], 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_quant_rounds_in_half_precision_and_saturates(dtype):
    x, (scale, offset) = normal((4, 64), dtype) * 20, normal((2, 64), dtype, 1)

    def body(by_tensor, by_channel, src, scale, offset):
        adv.quant(by_tensor, src, 2.3, 0.9)
        adv.quant(by_channel, src, scale, offset)

    results = run(body, *[Blank(x.shape, np.int8)] * 2, x, scale, offset)
    for result, factor, shift in zip(results, (2.3, scale), (0.9, offset), strict=False):
        assert_array_equal(result, np.rint(np.float16(x) * np.float16(factor) + np.float16(shift)).clip(-128, 127))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_dequant(dtype):
    x, scale = numbered((4, 24), np.int32), normal(24)
    stored = scale.view(np.uint32).astype(np.uint64) | 5 << 32 if dtype is np.float16 else scale
    result, *_ = run(
        lambda *tensors: adv.dequant(*tensors, adv.DequantParams(4, 24, 21)),
        np.zeros((4, 24 if dtype is np.float32 else 32), dtype),
        x,
        stored,
    )
    assert_array_equal(result[:, :21], (x.astype(np.float32) * scale).astype(dtype)[:, :21])
    assert not result[:, 21:].any()


@pytest.mark.parametrize("mode", adv.DeQuantMode)
def test_dequant_folds_a_single_row(mode):
    x = numbered(32, np.int32)
    result, _ = run(
        lambda *tensors: adv.dequant(*tensors, 0.5, adv.DequantParams(1, 32, 8), mode=mode), np.zeros(32, np.float32), x
    )
    assert_array_equal(result, x * 0.5 * (np.arange(32) < (8 if mode else 32)))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("dtype", "bits"), [(np.float16, 8), (ml_dtypes.bfloat16, 4)])
def test_anti_quant_by_groups(dtype, bits, transposed):
    x, (offset, scale) = np.random.default_rng(0).integers(-8, 8, (64, 64), np.int8), normal((2, 2, 64), dtype)
    expected = (x + offset.astype(float).repeat(32, 0)) * scale.astype(float).repeat(32, 0)
    x, offset, scale, expected = (array.T if transposed else array for array in (x, offset, scale, expected))
    stored = x if bits == 8 else x[:, ::2] & 15 | x[:, 1::2] << 4

    def body(dst, src, offset_tensor, scale):
        src = src.reinterpret_cast(asc.int4) if bits == 4 else src
        adv.anti_quant(dst, src, offset_tensor, scale, 64, None, adv.AntiQuantShapeInfo(*offset.shape * 2), transposed)

    assert_close(run(body, Blank(x.shape, dtype), stored, offset, scale)[0], expected)


def test_anti_quant_by_scalars():
    x = np.arange(-32, 32, dtype=np.int8)
    assert_array_equal(
        run(lambda *tensors: adv.anti_quant(*tensors, 3, 0.5, 64), Blank(64, np.float16), x)[0], (x + 3) / 2
    )


@pytest.mark.parametrize(("mask_width", "in_bits"), [(40, False), (64, False), (5, True), (32, True)])
def test_drop_out(mask_width, in_bits):
    x, mask = normal((3, 40)), np.random.default_rng(0).integers(0, 256 if in_bits else 2, (3, mask_width), np.uint8)
    result, _ = run(lambda src, mask: adv.drop_out(src, src, mask, 0.25, adv.MaskShapeInfo(3, 40, mask_width)), x, mask)
    assert_array_equal(result, x * 4 * (np.unpackbits(mask, 1, bitorder="little") if in_bits else mask)[:, :40])


def test_select():
    x, mask, info = normal((3, 16), np.float16), normal((3, 32)) > 0, adv.MaskShapeInfo(3, 16, 32)

    def body(first, second, src, mask):
        adv.select(first, src, -1, mask, info)
        adv.select(second, -1, src, mask, info)

    first, second, *_ = run(body, *[Blank(x.shape, np.float16)] * 2, x, mask)
    assert_array_equal([first, second], [np.where(mask[:, :16], -1, x), np.where(mask[:, :16], x, -1)])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.int16])
def test_arange(dtype):
    assert_array_equal(run(lambda dst: adv.arange(dst, -5, 3, 101), Blank(101, dtype))[0], np.arange(101) * 3 - 5)


@asc.jit
def fill_twice(memory, size):
    whole = asc.GlobalTensor()
    whole.set_global_buffer(memory)
    adv.fill(whole, size, 7)
    adv.fill(whole[size:], 3, 9)


@pytest.mark.parametrize("dtype", [np.float16, np.int32, np.int8, np.int64])
def test_fill(dtype):
    for _ in range(2):
        memory = np.zeros(40_010, dtype)
        fill_twice[1](memory, 40_001)
        assert_array_equal(memory, np.repeat([7, 9, 0], [40_001, 3, 6]))

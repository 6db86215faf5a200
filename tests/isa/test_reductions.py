"""Reductions, against NumPy in the hardware's order of addition."""

import numpy as np
import pytest
from isa.device import assert_same, awkward, findings, places, random_mask, run

from toprope import asc
from toprope.asc import ReduceOrder

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
floats = pytest.mark.parametrize("dtype", [np.float16, np.float32])
extremes = pytest.mark.parametrize("operation", ["max", "min"])
IDENTITY = {"sum": 0, "max": -np.inf, "min": np.inf}


def tree(values):
    """The sums along the last axis, neighbours first."""
    while values.shape[-1] > 1:
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, values.shape[-1] % 2)])
        values = values[..., ::2] + values[..., 1::2]
    return values[..., 0]


def reduced(operation, values):
    return tree(values) if operation == "sum" else getattr(np, operation)(values, axis=-1)


def source(rng, dtype):
    """Mostly finite, or one NaN would decide every result."""
    values = awkward(rng, dtype)
    tame = rng.integers(-40, 40, values.size) / 3 + 0.01
    return np.where((rng.random(values.size) < rng.choice([0, 0.003])) & (values != 0), values, tame.astype(dtype))


def cases(dtype, count=25):
    rng, size = np.random.default_rng(1), np.dtype(dtype).itemsize
    for _ in range(count):
        mask, on = random_mask(rng, 256 // size)
        repeats, block, stride = (int(rng.integers(*bounds)) for bounds in ((1, 12), (0, 4), (0, 20)))
        src = source(rng, dtype)
        yield rng, src, mask, on, repeats, block, stride, src[places(8 * size, len(on), repeats, block, stride)]


@floats
@pytest.mark.parametrize("name", ["pair_reduce_sum", "block_reduce_sum", "block_reduce_max", "block_reduce_min"])
def test_groups(name, dtype):
    operation = name[-3:]
    for rng, src, mask, on, repeats, block, stride, lanes in cases(dtype):
        results, gap, before = len(on) // 2 if "pair" in name else 8, int(rng.integers(1, 4)), awkward(rng, dtype)
        after, _ = run(lambda dst, src: getattr(asc, name)(dst, src, repeats, mask, gap, block, stride), before, src)
        values = reduced(operation, np.where(on, lanes, dtype(IDENTITY[operation])).reshape(repeats, results, -1))
        used, expected = on.reshape(results, -1).any(axis=1), before.copy()
        expected.reshape(-1, results)[: repeats * gap : gap, used] = values[:, used]
        assert_same(after, expected)


@floats
def test_sum_of_each_repeat(dtype):
    for rng, src, mask, on, repeats, block, stride, lanes in cases(dtype):
        gap, before = int(rng.integers(1, 4)), awkward(rng, dtype)

        def body(dst, src):
            asc.whole_reduce_sum(dst[1:], src, mask, repeats, gap, block, stride)
            asc.repeat_reduce_sum(dst[101:], src, repeats, mask, 0, block, gap, stride)

        expected = before.copy()
        expected[1:][: repeats * gap : gap] = expected[101:][: repeats * gap : gap] = tree(np.where(on, lanes, 0))
        assert_same(run(body, before, src)[0], expected)


def best(operation, lanes, on):
    """Of each row: the extreme, and its first place as the bits of the same type."""
    chosen = np.where(on, lanes, lanes.dtype.type(IDENTITY[operation]))
    value = reduced(operation, chosen)
    place = (on & ((chosen == value[:, None]) | np.isnan(chosen))).argmax(axis=1)
    return value, place.astype(f"u{lanes.itemsize}").view(lanes.dtype)


@floats
@extremes
@pytest.mark.parametrize("order", ReduceOrder)
def test_extreme_of_each_repeat(operation, dtype, order):
    function = getattr(asc, f"whole_reduce_{operation}")
    for rng, src, mask, on, repeats, block, stride, lanes in cases(dtype, 10):
        gap, before = int(rng.integers(1, 4)), awkward(rng, dtype)
        after, _ = run(lambda dst, src: function(dst, src, mask, repeats, gap, block, stride, order), before, src)
        value, place = best(operation, lanes, on)
        wide = place.view(f"u{place.itemsize}").astype(np.uint32).view(dtype).reshape(repeats, -1)
        results, expected = np.column_stack([[value, place], [place, value], [value], [wide]][order]), before.copy()
        expected.reshape(-1, results.shape[1])[: repeats * gap : gap] = results
        assert_same(after, expected)


@floats
def test_sum_of_a_count_adds_repeats_in_sequence(dtype):
    rng, lanes = np.random.default_rng(2), 256 // np.dtype(dtype).itemsize
    for count in (1, lanes - 1, lanes, lanes + 1, 3 * lanes, *rng.integers(1, 4000, 8).tolist()):
        src, seen = source(rng, dtype)[:count], []

        def body(dst, src, work):
            asc.reduce_sum(dst[1:], src, work, count)
            seen.append(asc.get_acc_val(dst.dtype))
            asc.set_mask_count()
            asc.set_vector_mask(count, dst.dtype, asc.MaskMode.COUNTER)
            asc.reduce_sum(dst[2:], src, work, 1, is_set_mask=False)

        total = np.add.accumulate(tree(np.pad(src, (0, -count % lanes)).reshape(-1, lanes)))[-1]
        assert_same(run(body, np.ones(4, dtype), src, src[:0])[0], np.array([1, total, total, 1], dtype))
        assert_same(np.array(seen, dtype), np.array([total]))


@floats
def test_sum_of_masked_repeats_is_a_tree(dtype):
    for rng, src, mask, on, repeats, _, stride, _ in cases(dtype):
        repeats, stride = (repeats, stride) if rng.random() < 0.6 else (int(rng.integers(60, 400)), 1)
        lanes = src[places(8 * src.itemsize, len(on), repeats, 1, stride)]
        dst, *_ = run(lambda *tensors: asc.reduce_sum(*tensors, mask, repeats, stride), src[:1], src, src[:0])
        assert_same(dst, tree(tree(np.where(on, lanes, 0))[None]))


@floats
@extremes
@pytest.mark.parametrize("cal_index", [False, True])
def test_extreme_of_all(operation, dtype, cal_index):
    function = getattr(asc, f"reduce_{operation}")
    for rng, src, mask, on, repeats, _, stride, _ in cases(dtype):
        count, lanes = int(rng.integers(1, 3000)), src[places(8 * src.itemsize, len(on), repeats, 1, stride)]

        def body(dst, src, work):
            function(dst, src, work, count, cal_index)
            function(dst[2:], src, work, mask, repeats, stride, cal_index)

        expected = [
            *best(operation, src[None, :count], True),
            *best(operation, lanes.reshape(1, -1), np.tile(on, repeats)),
        ]
        expected = np.where([True, cal_index] * 2, np.concatenate(expected), 7)
        assert_same(run(body, np.full(4, 7, dtype), src, src[:0])[0], expected)


def test_the_register_holds_the_extreme_of_all_repeats():
    src, seen = np.random.default_rng(3).permutation(640).astype(np.float32), []

    def body(dst, src):
        asc.whole_reduce_max(dst, src, 64, 10, 1, 1, 8)
        seen.extend(asc.get_reduce_max_min_count(asc.float32))

    run(body, src[:20], src)
    assert seen[0] == 639
    assert np.float32(seen[1]).view(np.uint32) == src.argmax()


def test_a_sum_may_land_in_its_own_source():
    (after,) = run(lambda x: asc.reduce_sum(x[70:], x, x, 100), np.ones(100, np.float32))
    assert after[70] == 100


def test_saturation_applies_at_each_addition():
    def body(dst, src):
        asc.set_saturation_flag(asc.SaturationMode.FLOAT, True)
        asc.block_reduce_sum(dst, src, 1, 4, 1, 1, 8)

    src = np.array([60000, 60000, -30000, 100], np.float16)
    assert run(body, src[:1], src)[0] == np.float16(65504) + (src[2] + src[3])


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        (lambda dst, src: asc.reduce_sum(dst, src, src, 100), []),
        (lambda dst, src: asc.reduce_sum(dst, src, src, 101), ["uninitialized"]),
        (lambda dst, src: asc.reduce_max(dst, src, dst[8:], 100, True), []),
        (lambda dst, src: asc.reduce_max(dst, src, src, 100), ["uninitialized"]),
        (
            lambda dst, src: asc.reduce_max(dst, src, asc.LocalTensor(dst.dtype, asc.TPosition.VECIN, 64, 2), 100),
            ["out-of-bounds"],
        ),
        (lambda dst, src: asc.whole_reduce_sum(dst, src, 36, 2, 1, 1, 8), []),
        (lambda dst, src: asc.whole_reduce_sum(dst, src, 37, 2, 1, 1, 8), ["uninitialized"]),
        (lambda dst, src: asc.whole_reduce_sum(dst, src, 8, 256, 0, 1, 0), ["bad-argument"]),
        (lambda dst, src: asc.block_reduce_sum(dst[1:], src, 1, 8, 1, 1, 8), ["misaligned"]),
        (lambda dst, src: asc.get_acc_val(), ["uninitialized"]),
    ],
)
def test_findings(body, codes):
    assert findings(body, np.zeros(2, np.float32), np.ones(100, np.float32)) == codes

"""Conversions, against rounding done in exact arithmetic."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from isa.device import assert_same, awkward, findings, places, random_form, random_mask, run

from toprope import asc
from toprope.asc import RoundMode
from toprope.dtypes import as_dtype
from toprope.isa.lanewise import CAST

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NAMED = "RINT FLOOR CEIL ROUND TRUNC"
PAIRS = {
    "NONE": "int4>float16 int8>float16 uint8>float16 int16>float32 float16>float32 bfloat16>float32 int32>int16 "
    "int32>int64 int64>int32",
    f"{NAMED} NONE": "int16>float16 float16>int4 float16>int8 float16>uint8 int32>float32",
    f"{NAMED} NONE ODD": "float32>float16",
    NAMED: "float16>int16 float16>int32 bfloat16>int32 float32>int16 float32>int32 float32>int64 float32>bfloat16 "
    "float32>float32 int64>float32",
}
CASES = [
    (*map(as_dtype, pair.split(">")), RoundMode[f"CAST_{mode}"])
    for modes, pairs in PAIRS.items()
    for pair in pairs.split()
    for mode in modes.split()
]
TO_WHOLE = {
    RoundMode.CAST_NONE: round,
    RoundMode.CAST_RINT: round,
    RoundMode.CAST_FLOOR: math.floor,
    RoundMode.CAST_CEIL: math.ceil,
    RoundMode.CAST_ROUND: lambda x: math.trunc(x + Fraction(1 if x > 0 else -1, 2)),
    RoundMode.CAST_TRUNC: math.trunc,
    RoundMode.CAST_ODD: lambda x: x if x == int(x) else math.floor(x) | 1,
}


def converted(value, source, to, mode):
    if to.is_int():
        limits = ml_dtypes.iinfo(to.numpy)
        return 0 if math.isnan(value) else TO_WHOLE[mode](Fraction(min(max(value, limits.min), limits.max)))
    if not math.isfinite(value):
        return value
    if to is source:
        return float(TO_WHOLE[mode](Fraction(value)))
    info, exact = ml_dtypes.finfo(to.numpy), Fraction(value)
    exponent = max(exact.numerator.bit_length() - exact.denominator.bit_length(), info.minexp)
    step = Fraction(2) ** (exponent - info.nmant)
    size = abs(float(TO_WHOLE[mode](exact / step) * step))
    inwards = RoundMode.CAST_TRUNC, RoundMode.CAST_ODD, RoundMode.CAST_FLOOR if value > 0 else RoundMode.CAST_CEIL
    if size > float(info.max):
        size = float(info.max) if mode in inwards else math.inf
    return math.copysign(size, value)


def test_the_table_has_these_casts_and_no_others():
    assert {(source, to, mode) for (to, source), modes in CAST.signatures.items() for mode in modes} == set(CASES)


def pack_nibbles(values):
    return (values[::2] & 15 | values[1::2] << 4).astype(np.uint8)


@pytest.mark.parametrize(("source", "to", "mode"), CASES, ids=lambda value: getattr(value, "name", None))
def test_cast(source, to, mode):
    rng, count = np.random.default_rng(7), 610
    values = rng.integers(-8, 8, count) if source is asc.int4 else awkward(rng, source, count)
    if source.bits > to.bits >= 16 and to.is_float():  # exact ties
        values[:99] = (
            (values[:99].view(f"i{source.size}") & -4096 | rng.choice([0, 0x8000], 99))
            .astype(f"i{source.size}")
            .view(values.dtype)
        )
    numbers = values.astype(np.float64 if source.is_float() else np.int64).tolist()
    expected = np.array([converted(number, source, to, mode) for number in numbers])
    expected = pack_nibbles(expected) if to is asc.int4 else expected.astype(to.numpy)

    def body(dst, src):
        asc.cast(dst.reinterpret_cast(to), src.reinterpret_cast(source), mode, count)

    assert_same(run(body, np.ones_like(expected), pack_nibbles(values) if source is asc.int4 else values)[0], expected)


@pytest.mark.parametrize(
    ("source", "to"), [("float32", "float16"), ("float16", "float32"), ("int8", "float16"), ("int32", "int64")]
)
def test_the_wider_type_sizes_a_repeat(source, to):
    rng = np.random.default_rng(8)
    for _ in range(20):
        before, src = awkward(rng, to), awkward(rng, source)
        finish, (targets, sources) = random_form(rng, [8 * before.itemsize, 8 * src.itemsize])

        def body(dst, src):
            finish(lambda *form, **named: asc.cast(dst, src, RoundMode.CAST_NONE, *form, **named))

        after, _ = run(body, before, src)
        before[targets] = src[sources]
        assert_same(after, before)


@pytest.mark.parametrize(
    ("switch", "on", "src", "expected"),
    [
        ("CAST", False, np.array([70000, -70000, 5], np.int32), np.array([4464, -4464, 5], np.int16)),
        ("CAST", False, np.array([300, -1, 5], np.float16), np.array([44, 255, 5], np.uint8)),
        ("FLOAT", True, np.array([1e9, -np.inf, np.nan], np.float32), np.array([65504, -65504, 0], np.float16)),
    ],
)
def test_the_saturation_switches(switch, on, src, expected):
    def body(dst, src):
        assert asc.get_saturation_flag(asc.SaturationMode[switch]) != on
        asc.set_saturation_flag(asc.SaturationMode[switch], on)
        assert asc.get_saturation_flag(asc.SaturationMode[switch]) == on
        asc.cast(dst, src, RoundMode.CAST_NONE, 3)

    assert_same(run(body, expected * 0, src)[0], expected)


@pytest.mark.parametrize(
    "call",
    [lambda *tensors: asc.cast(*tensors, RoundMode.CAST_ROUND, 999), lambda *tensors: asc.cast_deq(*tensors, 999)],
)
def test_int32_to_half_is_scaled(call):
    src = awkward(np.random.default_rng(9), asc.int32, 999)
    after, _ = run(lambda *tensors: asc.set_deq_scale(0.375) or call(*tensors), np.zeros(999, np.float16), src)
    assert_same(after, (src.astype(np.float32) * np.float32(0.375)).astype(np.float16))
    assert findings(call, after, src) == ["uninitialized"]


@pytest.mark.parametrize("to", [np.int8, np.uint8])
@pytest.mark.parametrize("by_lane", [False, True])
@pytest.mark.parametrize("half", [False, True])
def test_cast_deq_fills_half_blocks(to, by_lane, half):
    rng, signed = np.random.default_rng(10), to is np.int8
    before, src, (mask, on) = awkward(rng, to), awkward(rng, np.int16), random_mask(rng, 128)
    scales, offsets = rng.uniform(-2, 2, 16).astype(np.float32), rng.integers(-256, 256, 16)
    if not by_lane:
        scales[:], offsets[:] = scales[0], offsets[0]

    def body(dst, src, table):
        if by_lane:
            asc.set_deq_scale(table, asc.VdeqInfo(scales, offsets, [signed] * 16))
        else:
            asc.set_deq_scale(scales[0], offsets[0], signed)
        asc.cast_deq(dst, src, 4500, by_lane, half)
        asc.cast_deq(dst[9600:], src, mask, 3, asc.UnaryRepeatParams(2, 3, 17, 5), is_vec_deq=by_lane, half_block=half)

    after, *_ = run(body, before, src, np.zeros(0, np.uint64))
    exact = src.reshape(-1, 16) * (scales.view(np.int32) >> 13 << 13).view(np.float32) + offsets.astype(np.float32)
    results = np.clip(np.rint(exact), np.iinfo(to).min, np.iinfo(to).max).ravel()
    halves = np.arange(before.size).reshape(-1, 2, 16)[:, int(half)].ravel()
    before[halves[:4500]] = results[:4500]
    before[9600 + halves[places(16, 128, 3, 2, 17)[:, on]]] = results[places(16, 128, 3, 3, 5)[:, on]]
    assert_same(after, before)


@pytest.mark.parametrize(
    ("to", "mode"), [(asc.half, "ODD"), *((asc.int32, mode) for mode in NAMED.split()[:4])], ids=str
)
def test_scalar_cast(to, mode):
    values, mode = awkward(np.random.default_rng(11), asc.float32, 300).tolist(), RoundMode[f"CAST_{mode}"]
    expected = np.array([converted(value, asc.float32, to, mode) for value in values], to.numpy)
    assert_same(np.array([asc.scalar_cast(value, to, mode) for value in values], to.numpy), expected)


def test_cast_deq_reads_the_table_as_it_now_is():
    def body(dst, src, table):
        asc.set_deq_scale(table, asc.VdeqInfo([1] * 16, [0] * 16, [True] * 16))
        table.set_value(1, table.get_value(1) | 5 << 37)
        asc.cast_deq(dst, src, 3, half_block=False)

    arrays = np.zeros(3, np.int8), np.ones(3, np.int16), np.zeros(0, np.uint64)
    assert run(body, *arrays)[0].tolist() == [1, 6, 1]
    assert findings(lambda dst, src, _: asc.set_deq_scale(1, 0, True) or asc.cast_deq(dst, src, 3), *arrays) == [
        "bad-argument"
    ]


def test_modes_that_the_chip_lacks_are_refused():
    arrays = np.zeros(8, np.int32), np.zeros(8, np.float32)
    assert findings(lambda dst, src: asc.cast(dst, src, RoundMode.CAST_NONE, 8), *arrays) == ["bad-argument"]
    assert findings(lambda *_: asc.scalar_cast(1.5, asc.int32, RoundMode.CAST_ODD), *arrays) == ["bad-argument"]

"""Compare and Select, through tensors of bits and through the comparison register."""

import numpy as np
import pytest
from isa.device import assert_same, awkward, findings, places, random_mask, run

from toprope import asc
from toprope.asc import CMPMODE, SelMode

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
floats = pytest.mark.parametrize("dtype", [asc.float16, asc.float32], ids=str)
RELATIONS = {
    CMPMODE.LT: np.less,
    CMPMODE.GT: np.greater,
    CMPMODE.EQ: np.equal,
    CMPMODE.LE: np.less_equal,
    CMPMODE.GE: np.greater_equal,
    CMPMODE.NE: lambda a, b: (a != b) & ~np.isnan(a) & ~np.isnan(b),
}


def packed(bits):
    return np.packbits(bits, bitorder="little")


@pytest.mark.parametrize(
    ("dtype", "mode"),
    [(asc.int32, CMPMODE.EQ), *((dtype, mode) for dtype in (asc.half, asc.float32) for mode in CMPMODE)],
    ids=str,
)
def test_compare(dtype, mode):
    rng, lanes = np.random.default_rng(12), 256 // dtype.size
    a, b, before = awkward(rng, dtype), awkward(rng, dtype), awkward(rng, asc.uint8, 1024)

    def body(dst, a, b):
        asc.compare(dst, a, b, mode, 1024)
        asc.compare(dst[256:], a, b, mode, 5, 3, asc.BinaryRepeatParams(1, 2, 0, 8, 3, 9))  # the mask has no effect
        asc.compare_scalar(dst[512:], a, 1, mode, count=1024)
        asc.compare_scalar(dst[768:], a, 0, mode, [1, 0], 3, asc.UnaryRepeatParams(1, 2, 8, 3))

    after, *_ = run(body, before, a, b)
    strided = a[places(dtype.bits, lanes, 3, 2, 3)]
    pairs = (a[:1024], b[:1024]), (strided, b[places(dtype.bits, lanes, 3, 0, 9)]), (a[:1024], 1), (strided, 0)
    for row, pair in zip(before.reshape(4, -1), pairs, strict=True):
        row[: pair[0].size // 8] = packed(RELATIONS[mode](*pair))
    assert_same(after, before)


@floats
@pytest.mark.parametrize("mode", SelMode)
def test_select(dtype, mode):
    rng, lanes = np.random.default_rng(13), 256 // dtype.size
    for _ in range(6):
        before, a, b, bits = *(awkward(rng, dtype) for _ in range(3)), rng.random((8, lanes)) < 0.5
        (mask, on), count, params = (
            random_mask(rng, lanes),
            int(rng.integers(500)),
            asc.BinaryRepeatParams(2, 1, 3, 16, 7, 2),
        )
        table = packed(bits)
        if mode == SelMode.VSEL_CMPMASK_SPR:
            bits[:] = bits[0]
        elif mode == SelMode.VSEL_TENSOR_SCALAR_MODE:
            b[:] = 2.5

        def body(dst, a, b, table, address):
            second = 2.5 if mode == SelMode.VSEL_TENSOR_SCALAR_MODE else b
            asc.select(dst, table, a, second, mode, count)
            asc.select(dst[1024:], table, a, second, mode, mask, 4, params)
            address.set_value(0, table.get_phy_addr())
            asc.set_cmp_mask([table, b, address][mode])
            if mode == SelMode.VSEL_TENSOR_SCALAR_MODE:  # the mask is still that of the last call
                asc.select(dst[2048:], table, a, 4, params)
            else:
                asc.select(dst[2048:], a, b, 4, params, mode)

        after, *_ = run(body, before, a, b, table, np.zeros(0, np.uint32))
        before[:count] = np.where(bits.ravel()[:count], a[:count], b[:count])
        chosen = np.where(bits[:4], a[places(dtype.bits, lanes, 4, 1, 7)], b[places(dtype.bits, lanes, 4, 3, 2)])
        for start in (1024, 2048):
            before[start + places(dtype.bits, lanes, 4, 2, 16)[:, on]] = chosen[:, on]
        assert_same(after, before)


@floats
def test_the_comparison_register(dtype):
    rng, lanes, params = np.random.default_rng(14), 256 // dtype.size, asc.BinaryRepeatParams()
    a, b = awkward(rng, dtype, lanes), awkward(rng, dtype, lanes)

    def body(dst, bits, a, b):
        asc.compare(a, b, CMPMODE.LT, lanes, params)
        asc.select(dst, a, b, 1, params, SelMode.VSEL_CMPMASK_SPR)
        asc.get_cmp_mask(bits)

    lesser, bits, *_ = run(body, a, np.zeros(lanes // 8, np.uint8), a, b)
    assert_same(lesser, np.where(a < b, a, b))
    assert_same(bits, packed(a < b))


@floats
def test_a_masked_comparison_keeps_the_other_bits_of_the_register(dtype):
    rng, lanes = np.random.default_rng(19), 256 // dtype.size
    for _ in range(8):
        a, b, before, (mask, on) = (
            awkward(rng, dtype),
            awkward(rng, dtype),
            rng.random(128) < 0.5,
            random_mask(rng, lanes),
        )

        def body(bits, a, b):
            asc.set_cmp_mask(bits)
            asc.compare(src0=a, src1=b, cmp_mode=CMPMODE.GE, mask=mask, repeat_params=asc.BinaryRepeatParams(1, 2))
            asc.get_cmp_mask(bits)

        after, *_ = run(body, packed(before), a, b)
        before[:lanes][on] = (a[places(dtype.bits, lanes, 1, 2, 0)[0]] >= b[:lanes])[on]
        assert_same(after, packed(before))


def keep_positive(count):
    def body(dst, src, bits):
        asc.compare_scalar(bits, src, 0, CMPMODE.GT, 64)
        asc.select(dst, bits, src, 0.0, SelMode.VSEL_TENSOR_SCALAR_MODE, count)

    return body


def pack_positive(count):
    def body(dst, src, bits):
        asc.compare_scalar(bits, src, 0, CMPMODE.GT, 64)
        asc.gather_mask(dst, src, bits.reinterpret_cast(asc.uint32), True, count, asc.GatherMaskParams(1, 1, 8, 8))

    return body


def choose_defined(dst, src, bits):
    asc.duplicate(bits.reinterpret_cast(asc.uint16), 0, 16)
    asc.select(dst, bits, src[64:], 1.0, SelMode.VSEL_TENSOR_SCALAR_MODE, 64)


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        (keep_positive(21), []),
        (keep_positive(22), ["uninitialized"]),
        (pack_positive(21), []),
        (pack_positive(25), ["uninitialized"]),
        (choose_defined, []),
        (lambda dst, src, bits: asc.compare(bits, dst, dst, CMPMODE.EQ, 65), ["dropped-tail"]),
        (
            lambda dst, src, bits: asc.compare(bits, *[dst.reinterpret_cast(asc.int32)] * 2, CMPMODE.LT, 64),
            ["bad-argument"],
        ),
        (lambda dst, src, bits: asc.get_cmp_mask(dst), ["uninitialized"]),
    ],
)
def test_findings(body, codes):
    assert findings(body, np.zeros(64, np.float32), np.ones(21, np.float32), np.zeros(0, np.uint8)) == codes


def test_a_float_tensor_can_hold_the_bits():
    def body(dst, bits, a):
        asc.compare_scalar(bits, a, 40, asc.CMPMODE.LT, count=64)
        asc.select(dst, bits, a, -1, SelMode.VSEL_TENSOR_SCALAR_MODE, 64)

    a = np.arange(64, dtype=np.float32)
    after, *_ = run(body, np.zeros_like(a), np.zeros_like(a), a)
    assert after.tolist() == np.where(a < 40, a, -1).tolist()

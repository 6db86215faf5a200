"""Each lane-wise instruction, in each form, against NumPy. A new one needs a line in REFERENCES."""

import numpy as np
import pytest
from isa.device import assert_same, awkward, findings, places, random_form, random_mask, run

from toprope import asc
from toprope.isa.instruction import INSTRUCTIONS, Lanewise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SCALE = 0.3125
F, FI, INTEGERS = "f2 f4", "f2 f4 i2 i4", "i2 u2 i4 u4"
NARROWED = "i1:f2 i1:i2 f2:f4"


def larger(a, b):
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def smaller(a, b):
    return np.where((a == 0) & (b == 0), -(-a - b), np.minimum(a, b))


def relu(x):
    return larger(x, np.zeros_like(x))


def precisely(function):
    return lambda dst, src: function(src.astype(np.float64)).astype(src.dtype)


def narrowed(values, like):
    if like.dtype.kind == "f":
        return values.astype(like.dtype)
    limits = np.iinfo(like.dtype)
    return np.clip(np.nan_to_num(np.rint(values.astype(np.float64))), limits.min, limits.max).astype(like.dtype)


def roomy(x):
    return x.astype(np.int64) if x.dtype.kind == "i" else x


# The types ("destination:sources" if they differ), and the result from the old destination and the operands.
REFERENCES = {
    "add": (FI, lambda dst, a, b: a + b),
    "sub": (FI, lambda dst, a, b: a - b),
    "mul": (FI, lambda dst, a, b: a * b),
    "div": (F, lambda dst, a, b: a / b),
    "max": (FI, lambda dst, a, b: larger(a, b)),
    "min": (FI, lambda dst, a, b: smaller(a, b)),
    "adds": (FI, lambda dst, a, scalar: a + scalar),
    "muls": (FI, lambda dst, a, scalar: a * scalar),
    "maxs": (FI, lambda dst, a, scalar: larger(a, scalar)),
    "mins": (FI, lambda dst, a, scalar: smaller(a, scalar)),
    "leaky_relu": (F, lambda dst, a, scalar: np.where(np.signbit(a), a * scalar, a)),
    "abs": (F, lambda dst, a: abs(a)),
    "relu": ("f2 f4 i4", lambda dst, a: relu(a)),
    "exp": (F, precisely(np.exp)),
    "ln": (F, precisely(np.log)),
    "sqrt": (F, precisely(np.sqrt)),
    "reciprocal": (F, precisely(np.reciprocal)),
    "rsqrt": (F, precisely(lambda a: 1 / np.sqrt(a))),
    "bitwise_not": ("i2 u2", lambda dst, a: ~a),
    "bitwise_and": ("i2 u2", lambda dst, a, b: a & b),
    "bitwise_or": ("i2 u2", lambda dst, a, b: a | b),
    "shift_left": (INTEGERS, lambda dst, a, scalar: a << scalar),
    "shift_right": (INTEGERS, lambda dst, a, scalar: a >> scalar),
    "add_relu": ("f2 f4 i2", lambda dst, a, b: relu(a + b)),
    "sub_relu": ("f2 f4 i2", lambda dst, a, b: relu(a - b)),
    "axpy": ("f2 f4 f4:f2", lambda dst, a, scalar: a.astype(dst.dtype) * scalar + dst),
    "mul_add_dst": ("f2 f4 f4:f2", lambda dst, a, b: a.astype(dst.dtype) * b + dst),
    "fused_mul_add": (F, lambda dst, a, b: a * dst + b),
    "fused_mul_add_relu": (F, lambda dst, a, b: relu(a * dst + b)),
    "add_relu_cast": (NARROWED, lambda dst, a, b: narrowed(relu(roomy(a) + b), dst)),
    "sub_relu_cast": (NARROWED, lambda dst, a, b: narrowed(relu(roomy(a) - b), dst)),
    "mul_cast": ("i1:f2 u1:f2", lambda dst, a, b: narrowed(a * b, dst)),
    "add_deq_relu": ("f2:i4", lambda dst, a, b: relu(((a + b).astype(np.float32) * SCALE).astype(np.float16))),
}
APPROXIMATE = {"exp", "ln", "rsqrt"}
CASES = [(name, types) for name, (listed, _) in REFERENCES.items() for types in listed.split()]


def dtypes_of(types):
    return np.dtype(types[:2]), np.dtype(types[-2:])


def test_the_table_has_these_instructions_and_types_and_no_others():
    table = {
        (entry.name, signature[0].numpy, signature[-1].numpy)
        for entry in INSTRUCTIONS
        if isinstance(entry, Lanewise) and entry.regular and not entry.modes
        for signature in entry.signatures
    }
    assert table == {(name, *dtypes_of(types)) for name, types in CASES}


def check(name, types, reference, *, rounds=12, prepare=lambda: None, **options):
    (to, source), rng = dtypes_of(types), np.random.default_rng(5)
    operands = reference.__code__.co_varnames[1 : reference.__code__.co_argcount]
    for _ in range(rounds):
        arrays = [awkward(rng, to), *(awkward(rng, source) for name in operands if name != "scalar")]
        scalar = source.type(rng.integers(8 * source.itemsize + 1)) if "shift" in name else awkward(rng, source, 1)[0]
        scalars = [scalar] * ("scalar" in operands)
        finish, indices = random_form(rng, [8 * array.itemsize for array in arrays])

        def body(*tensors):
            asc.set_deq_scale(SCALE)
            prepare()
            finish(lambda *form, **named: getattr(asc, name)(*tensors, *scalars, *form, **named, **options))

        expected = arrays[0].copy()
        expected[indices[0]] = reference(*(array[at] for array, at in zip(arrays, indices, strict=True)), *scalars)
        assert_same(run(body, *arrays)[0], expected, ulps=name in APPROXIMATE)


@pytest.mark.parametrize(("name", "types"), CASES)
def test_instruction(name, types):
    check(name, types, REFERENCES[name][1])


@pytest.mark.parametrize("types", INTEGERS.split())
def test_shift_right_can_round(types):
    def reference(dst, a, scalar):
        return a.astype(np.int64) + (1 << int(scalar) >> 1) * (a.dtype.kind == "i") >> int(scalar)

    check("shift_right", types, reference, round_en=True)


@pytest.mark.parametrize(
    ("name", "types", "reference"),
    [
        ("add", "f2", lambda dst, a, b: np.nan_to_num(a + b)),
        ("add", "f4", lambda dst, a, b: a + b),
        ("abs", "f2", lambda dst, a: np.nan_to_num(abs(a))),
        ("relu", "f2", lambda dst, a: np.nan_to_num(relu(a))),
        ("axpy", "f2", lambda dst, a, scalar: np.nan_to_num(np.nan_to_num(a * scalar) + dst)),
        ("sub", "i2", lambda dst, a, b: narrowed(roomy(a) - b, dst)),
        ("muls", "i4", lambda dst, a, scalar: narrowed(roomy(a) * scalar, dst)),
        ("shift_left", "i2", lambda dst, a, scalar: a << scalar),
    ],
)
def test_saturation(name, types, reference):
    check(name, types, reference, rounds=5, prepare=lambda: asc.set_saturation_flag(asc.SaturationMode.FLOAT, True))


@pytest.mark.parametrize("dtype", [asc.float16, asc.bfloat16, asc.float32, asc.int16, asc.uint32], ids=str)
def test_duplicate_and_copy(dtype):
    rng, lanes = np.random.default_rng(6), 256 // dtype.size
    for _ in range(8):
        before, src, (mask, on) = awkward(rng, dtype), awkward(rng, dtype), random_mask(rng, lanes)
        block, src_block, src_stride, count = (int(rng.integers(1, top)) for top in (4, 4, 12, 99))

        def body(dst, src):
            asc.duplicate(dst, 5, count)
            asc.duplicate(dst[128:], 7, mask, 3, block, 25)
            asc.copy(dst[2048:], src, mask, 3, asc.CopyRepeatParams(block, src_block, 25, src_stride))

        after, targets = run(body, before, src)[0], places(dtype.bits, lanes, 3, block, 25)[:, on]
        before[:count], before[128 + targets] = 5, 7
        before[2048 + targets] = src[places(dtype.bits, lanes, 3, src_block, src_stride)[:, on]]
        assert_same(after, before)


def test_in_counter_mode_copy_counts_the_lanes_of_each_repeat():
    def body(dst, src):
        asc.set_mask_count()
        asc.copy(dst, src, 150, 3, asc.CopyRepeatParams(1, 2, 20, 1))

    src, expected = np.arange(1, 999, dtype=np.int32), np.zeros(999, np.int32)
    after, _ = run(body, expected, src)
    expected[places(32, 150, 3, 1, 20)] = src[places(32, 150, 3, 2, 1)]
    assert_same(after, expected)


def test_a_later_repeat_adds_to_what_an_earlier_one_wrote():
    rows = np.arange(640, dtype=np.float32).reshape(10, 64)
    after, _ = run(
        lambda dst, src: asc.add(dst, src, dst, 64, 10, asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0)), rows[0], rows
    )
    assert_same(after, rows[0] + rows.sum(axis=0))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_logic_on_other_sizes_counts_16_bit_lanes(dtype):
    ones = np.full(32, 255, np.uint8).view(dtype)
    after, _ = run(lambda dst, src: asc.bitwise_or(dst, src, src, 7), 0 * ones, ones)
    assert after.tobytes() == b"\xff" * 14 + bytes(18)


UNARY = asc.UnaryRepeatParams()


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        (lambda dst, src: asc.abs(dst, src, 90), []),
        (lambda dst, src: asc.abs(dst, src, 91), ["uninitialized"]),
        (lambda dst, src: asc.abs(dst, src, 26, 2, UNARY), []),
        (lambda dst, src: asc.abs(dst, src, [1 << 26 | 1], 2, UNARY), ["uninitialized"]),
        (lambda dst, src: asc.axpy(dst[128:], src, 2, 8) or asc.abs(dst, dst[128:], 1), ["uninitialized"]),
        (lambda dst, src: asc.abs(dst, src[1:], 8), ["misaligned"]),
        (lambda dst, src: asc.abs(dst, src, 8, 256, UNARY), ["bad-argument"]),
        (lambda dst, src: asc.abs(dst, src, 8, 1, asc.UnaryRepeatParams(1, -1)), ["bad-argument"]),
        (lambda dst, src: asc.abs(dst, src, -1), ["bad-argument"]),
        (lambda dst, src: asc.abs(dst, src, 2**30), ["out-of-bounds"]),
        (lambda dst, src: asc.abs(dst, src.reinterpret_cast(asc.half), 8), ["bad-argument"]),
        (lambda dst, src: asc.add(*[dst.reinterpret_cast(asc.bfloat16)] * 3, 8), ["bad-argument"]),
    ],
)
def test_findings(body, codes):
    assert findings(body, np.zeros(128, np.float32), np.ones(90, np.float32)) == codes


@pytest.mark.parametrize("to", [np.float16, np.float32])
def test_undefined_lanes_spoil_only_their_own_results(to):
    """Each source is defined in random stretches. A result may be copied out if, and only if, its sources were."""
    rng = np.random.default_rng(17)
    for _ in range(25):
        finish, (targets, *sources) = random_form(rng, [8 * np.dtype(to).itemsize, 16, 16])
        defined = np.repeat(rng.random((2, 2048)) < 0.8, rng.choice([1, 3, 50]), axis=1)[:, :2048]
        good = defined[0, sources[0]] & defined[1, sources[1]]

        def reading(indices):
            def body(dst, a, b):
                for tensor, on in zip((a, b), defined, strict=True):
                    for first, words in enumerate(np.packbits(on, bitorder="little").view(np.uint64).reshape(-1, 2)):
                        asc.duplicate(tensor[128 * first :], 1, words.tolist(), 1, 1, 8)
                asc.duplicate(dst, 0, 4096)
                finish(lambda *form, **named: asc.mul_add_dst(dst, a, b, *form, **named))
                for place in indices.tolist():
                    dst.get_value(place)

            return findings(body, np.zeros(0, to), *np.zeros((2, 0), np.float16))

        assert reading(targets[good]) == []
        for spoiled in rng.permutation(targets[~good])[:3]:
            assert reading(spoiled[None]) == ["uninitialized"]

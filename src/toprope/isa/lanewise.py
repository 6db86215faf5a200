"""The lane-wise vector instructions of A2 and A3, for the types that those chips accept."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from toprope.dtypes import (
    DType,
    bfloat16,
    bit,
    float16,
    float32,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from toprope.isa import elementary
from toprope.isa.instruction import Lanewise, Signature, Trait
from toprope.isa.lanes import Lanes, clamp, maximum, minimum, where
from toprope.isa.modes import CMPMODE, RoundMode
from toprope.isa.rounding import convert

FLOATS = (float16, float32)
NUMBERS = (*FLOATS, int16, int32)
INTEGERS = (int16, uint16, int32, uint32)
WORDS = (*FLOATS, bfloat16, *INTEGERS)

Types = Iterable[DType | Signature] | Mapping[Signature, Iterable[int]]


def lanewise(name: str, types: Types, compute: Callable[..., Lanes], summary: str, **details: Any) -> Lanewise:
    """Add an entry. In `types`, one type stands for a signature whose tensors all have it."""
    signatures: dict[Signature, Iterable[int]] = {}
    entry = Lanewise(name=name, summary=summary, signatures=signatures, compute=compute, **details)
    for listed in types:
        signature = (listed,) * (1 + len(entry.sources)) if isinstance(listed, DType) else listed
        signatures[signature] = types[signature] if isinstance(types, Mapping) else [0]
    return entry


def relu(src: Lanes) -> Lanes:
    return maximum(src, 0)


def _shift_left(src: Lanes, scalar: Lanes) -> Lanes:
    return where((scalar & -src.dtype.bits).equals(0), src << scalar, 0)


def _shift_right(src: Lanes, scalar: Lanes) -> Lanes:
    all_out = src >> src.dtype.bits - 1 if src.dtype.is_signed() else 0
    return where((scalar & -src.dtype.bits).equals(0), src >> scalar, all_out)


def _shift_right_rounding(src: Lanes, scalar: Lanes) -> Lanes:
    last_out = where(scalar.equals(0), 0, _shift_right(src, scalar - 1) & 1) if src.dtype.is_signed() else 0
    return _shift_right(src, scalar) + last_out


def _compare(src0: Lanes, src1: Lanes, mode: CMPMODE) -> Lanes:
    if mode is CMPMODE.NE:  # unlike IEEE 754, false for NaN
        return (src0 < src1) | (src0 > src1)
    return (Lanes.__lt__, Lanes.__gt__, Lanes.equals, Lanes.__le__, Lanes.__ge__)[mode](src0, src1)


def _dequantize(src: Lanes, scalar: Lanes) -> Lanes:
    return (src.to(float32) * scalar.to(int16).view(float16).to(float32)).to(float16)


def _requantize(src: Lanes, table: Lanes, to: DType) -> Lanes:
    """A word of the table holds a scale with ten bits of mantissa, a 9-bit offset, and whether the result is signed."""
    scale, offset = (table.to(int32) & -1 << 13).view(float32), (table >> 37).to(int32) << 23 >> 23
    whole = convert(src.to(float32) * scale + offset.to(float32), int32)
    return where((table >> 46 & 1).equals(1), clamp(whole, -128, 127), clamp(whole, 0, 255)).to(to)


def _roomy(src: Lanes) -> Lanes:
    return src.to(int32) if src.dtype.is_int() else src


_SLOW = {"cycles": (4, 2)}
_ACCUMULATES = {"traits": Trait.READS_DESTINATION}
_BITWISE = {"traits": Trait.BITWISE}
_DEQUANTIZES = {"traits": Trait.DEQ_SCALE}
# Whatever the size of the elements, the count is one of 16-bit lanes.
_LOGICAL = {
    "traits": Trait.BITWISE | Trait.LOGICAL,
    "reinterprets": dict.fromkeys((int8, uint8, int32, uint32), uint16),
}

ADD = lanewise("add", NUMBERS, lambda src0, src1: src0 + src1, "src0 + src1")
lanewise("sub", NUMBERS, lambda src0, src1: src0 - src1, "src0 - src1")
lanewise("mul", NUMBERS, lambda src0, src1: src0 * src1, "src0 * src1", traits=Trait.MULTIPLIES)
lanewise("div", FLOATS, lambda src0, src1: src0 / src1, "src0 / src1", **_SLOW)
lanewise("max", NUMBERS, lambda src0, src1: maximum(src0, src1), "the larger of src0 and src1")
lanewise("min", NUMBERS, lambda src0, src1: minimum(src0, src1), "the smaller of src0 and src1")

lanewise("adds", NUMBERS, lambda src, scalar: src + scalar, "src + scalar")
lanewise("muls", NUMBERS, lambda src, scalar: src * scalar, "src * scalar")
lanewise("maxs", NUMBERS, lambda src, scalar: maximum(src, scalar), "the larger of src and scalar")
lanewise("mins", NUMBERS, lambda src, scalar: minimum(src, scalar), "the smaller of src and scalar")
lanewise(
    "leaky_relu", FLOATS, lambda src, scalar: where(src.bits() < 0, src * scalar, src), "src, times scalar if negative"
)

lanewise("abs", FLOATS, lambda src: abs(src), "the magnitude of src")
lanewise("relu", (*FLOATS, int32), relu, "src, or 0 if it is negative")
lanewise("exp", FLOATS, elementary.exp, "e to the power of src", **_SLOW)
lanewise("ln", FLOATS, elementary.ln, "the natural logarithm of src", **_SLOW)
lanewise("sqrt", FLOATS, lambda src: src.intrinsic("sqrt"), "the square root of src", **_SLOW)
lanewise("reciprocal", FLOATS, lambda src: 1 / src, "1 / src")
lanewise("rsqrt", FLOATS, lambda src: (1 / src.to(float32).intrinsic("sqrt")).to(src.dtype), "1 / sqrt(src)")

lanewise("bitwise_not", (int16, uint16), lambda src: ~src, "~src", cxx=("Not",), traits=Trait.BITWISE | Trait.LOGICAL)
lanewise("bitwise_and", (int16, uint16), lambda src0, src1: src0 & src1, "src0 & src1", cxx=("And",), **_LOGICAL)
lanewise("bitwise_or", (int16, uint16), lambda src0, src1: src0 | src1, "src0 | src1", cxx=("Or",), **_LOGICAL)
lanewise("shift_left", INTEGERS, _shift_left, "src << scalar", **_BITWISE)
SHIFT_RIGHT = lanewise("shift_right", INTEGERS, _shift_right, "src >> scalar", **_BITWISE)
SHIFT_RIGHT_ROUNDING = lanewise(
    "shift_right",
    INTEGERS,
    _shift_right_rounding,
    "with round_en: the same, plus the last bit shifted out of a signed type",
    regular=False,
    **_BITWISE,
)

lanewise("add_relu", (*FLOATS, int16), lambda src0, src1: relu(src0 + src1), "relu(src0 + src1)")
lanewise("sub_relu", (*FLOATS, int16), lambda src0, src1: relu(src0 - src1), "relu(src0 - src1)")
lanewise(
    "axpy",
    (*FLOATS, (float32, float16)),
    lambda dst, src, scalar, to: src.to(to) * scalar.to(to) + dst,
    "src * scalar + dst",
    **_ACCUMULATES,
)
lanewise(
    "mul_add_dst",
    (*FLOATS, (float32, float16, float16)),
    lambda dst, src0, src1, to: src0.to(to) * src1.to(to) + dst,
    "src0 * src1 + dst",
    cycles=(2, 2),
    **_ACCUMULATES,
)
lanewise("fused_mul_add", FLOATS, lambda dst, src0, src1: src0 * dst + src1, "src0 * dst + src1", **_ACCUMULATES)
lanewise(
    "fused_mul_add_relu",
    FLOATS,
    lambda dst, src0, src1: relu(src0 * dst + src1),
    "relu(src0 * dst + src1)",
    cxx=("MulAddRelu", "FusedMulAddRelu"),
    **_ACCUMULATES,
)

_NARROWED = [(int8, float16, float16), (int8, int16, int16), (float16, float32, float32)]
lanewise(
    "add_relu_cast",
    _NARROWED,
    lambda src0, src1, to: convert(relu(_roomy(src0) + _roomy(src1)), to),
    "relu(src0 + src1), converted",
)
lanewise(
    "sub_relu_cast",
    _NARROWED,
    lambda src0, src1, to: convert(relu(_roomy(src0) - _roomy(src1)), to),
    "relu(src0 - src1), converted",
)
lanewise(
    "mul_cast",
    [(int8, float16, float16), (uint8, float16, float16)],
    lambda src0, src1, to: convert(src0 * src1, to),
    "src0 * src1, converted",
)
lanewise(
    "add_deq_relu",
    [(float16, int32, int32)],
    lambda src0, src1, scalar: relu(_dequantize(src0 + src1, scalar)),
    "relu((src0 + src1) * the scale of set_deq_scale)",
    **_DEQUANTIZES,
)
_CAST_DEQ = {"cxx": ("CastDequant", "CastDeq"), "regular": False}
DEQUANTIZE = lanewise(
    "cast_deq", [(float16, int32)], _dequantize, "src * the scale of set_deq_scale", **_CAST_DEQ, **_DEQUANTIZES
)
REQUANTIZE = lanewise(
    "cast_deq",
    [(int8, int16, uint64), (uint8, int16, uint64)],
    _requantize,
    "src * scale + offset, into one half of each block; the third type is that of set_deq_scale's table",
    alignment=16,
    **_CAST_DEQ,
    **_BITWISE,
)

DUPLICATE = lanewise("duplicate", WORDS, lambda scalar: scalar, "scalar", regular=False, **_BITWISE)
COPY = lanewise("copy", WORDS, lambda src: src, "src", regular=False, traits=Trait.BITWISE | Trait.COUNTS_EACH_REPEAT)

_EXACT = [RoundMode.CAST_NONE]
_NAMED = [RoundMode.CAST_RINT, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL, RoundMode.CAST_ROUND, RoundMode.CAST_TRUNC]
_CASTS: dict[Signature, Iterable[int]] = {
    **dict.fromkeys([(float16, int4), (float16, int8), (float16, uint8), (float32, int16)], _EXACT),
    **dict.fromkeys([(float32, float16), (float32, bfloat16), (int16, int32), (int64, int32), (int32, int64)], _EXACT),
    **dict.fromkeys([(int4, float16), (int8, float16), (uint8, float16)], _EXACT + _NAMED),
    **dict.fromkeys([(float16, int16), (float32, int32)], _EXACT + _NAMED),
    **dict.fromkeys([(int16, float16), (int32, float16), (int32, bfloat16), (float32, int64)], _NAMED),
    **dict.fromkeys([(to, float32) for to in (int16, int32, int64, bfloat16, float32)], _NAMED),
    (float16, float32): list(RoundMode),
}
CAST = lanewise("cast", _CASTS, convert, "src, converted under the rounding mode", modes=RoundMode, stand_in=DEQUANTIZE)

_COMPARED = {float16: list(CMPMODE), float32: list(CMPMODE), int32: [CMPMODE.EQ]}
_COMPARES = {"modes": CMPMODE, "traits": Trait.WHOLE_REPEATS}
COMPARE = lanewise(
    "compare",
    {(bit, dtype, dtype): modes for dtype, modes in _COMPARED.items()},
    _compare,
    "one bit for each lane: src0 against src1",
    **_COMPARES,
)
COMPARE_SCALAR = lanewise(
    "compare_scalar",
    {(bit, dtype): modes for dtype, modes in _COMPARED.items()},
    lambda src0, scalar, mode: _compare(src0, scalar, mode),
    "one bit for each lane: src0 against scalar",
    cxx=("Compares", "CompareScalar"),
    **_COMPARES,
)
COMPARE_TO_REGISTER = lanewise(
    "compare",
    {(bit, dtype, dtype): list(CMPMODE) for dtype in FLOATS},
    _compare,
    "with no dst: the same for one repeat, into the comparison register",
    modes=CMPMODE,
    regular=False,
)

# Select's three modes, in the order of SelMode.
SELECTS = tuple(
    lanewise(
        "select",
        [(dtype, bit, *[dtype] * tensors) for dtype in FLOATS],
        compute,
        "src0 where the bit of sel_mask is 1, otherwise src1",
        traits=Trait.SELECTS | Trait.BITWISE | traits,
        regular=False,
    )
    for tensors, compute, traits in (
        (2, lambda sel_mask, src0, src1: where(sel_mask, src0, src1), Trait.REUSES_BITS),
        (1, lambda sel_mask, src0, scalar: where(sel_mask, src0, scalar), Trait.NONE),
        (2, lambda sel_mask, src0, src1: where(sel_mask, src0, src1), Trait.NONE),
    )
)


def _atomic(name: str, combine: Callable[[Lanes, Lanes], Lanes]) -> Lanewise:
    def compute(dst: Lanes, src: Lanes) -> Lanes:
        return combine(dst.to(float32), src.to(float32)).to(bfloat16) if src.dtype is bfloat16 else combine(dst, src)

    types = (*NUMBERS, bfloat16, int8)
    return lanewise(
        f"atomic_{name}", types, compute, f"the {name} of global memory and a copy to it", regular=False, **_ACCUMULATES
    )


ATOMIC_ADD, ATOMIC_MAX, ATOMIC_MIN = _atomic("add", Lanes.__add__), _atomic("max", maximum), _atomic("min", minimum)

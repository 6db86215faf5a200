"""The scalar unit's conversions and counts of bits."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from toprope.asc.routines import refuse
from toprope.asc.scalars import SCALAR_TYPES, Float32, Int32, Int64
from toprope.dtypes import DType, float16, int32
from toprope.isa.modes import RoundMode

_WORD = (1 << 64) - 1
_TO_INTEGER: dict[RoundMode, Any] = {
    RoundMode.CAST_RINT: round,
    RoundMode.CAST_FLOOR: math.floor,
    RoundMode.CAST_CEIL: math.ceil,
    RoundMode.CAST_ROUND: lambda value: math.trunc(Fraction(value) + Fraction(1 if value > 0 else -1, 2)),
}


def _to_odd_half(value: float) -> Any:
    with np.errstate(over="ignore"):
        nearest = np.float16(value)
    if float(nearest) != value and not nearest.view(np.uint16) & 1:
        nearest = np.nextafter(nearest, np.float16(math.inf if value > float(nearest) else -math.inf))
    return SCALAR_TYPES[float16](nearest)


def scalar_cast(value_in: float, dtype: DType, round_mode: RoundMode) -> Any:
    """Convert a float32: to half under CAST_ODD, or to int32 under RINT, FLOOR, CEIL or ROUND."""
    value = float(Float32.of(value_in))
    if dtype is float16 and round_mode == RoundMode.CAST_ODD:
        return _to_odd_half(value)
    if dtype is int32 and round_mode in _TO_INTEGER:
        return Int32(0 if math.isnan(value) else _TO_INTEGER[round_mode](min(max(value, Int32.lowest), Int32.highest)))
    refuse(
        f"there is no ScalarCast to {dtype} under {RoundMode(round_mode).name}",
        "use CAST_ODD for half, and CAST_RINT, CAST_FLOOR, CAST_CEIL or CAST_ROUND for int32",
    )
    return SCALAR_TYPES[dtype](0)


def _bits_equal_to(bit: int, value: int) -> int:
    return (int(value) if bit else ~int(value)) & _WORD


def scalar_get_count_of_value(value_in: int, count_value: int) -> Any:
    """How many of 64 bits equal `count_value`."""
    return Int64(_bits_equal_to(count_value, value_in).bit_count())


def scalar_get_sff_value(value_in: int, count_value: int) -> Any:
    """The place of the lowest bit that equals `count_value`, or -1."""
    bits = _bits_equal_to(count_value, value_in)
    return Int64((bits & -bits).bit_length() - 1)


def scalar_count_leading_zero(value_in: int) -> Any:
    return Int64(64 - _bits_equal_to(1, value_in).bit_length())


def count_bits_cnt_same_as_sign_bit(value_in: int) -> Any:
    """How many bits after the sign equal it; -1 if all do."""
    others = _bits_equal_to(not int(value_in) >> 63 & 1, value_in)
    return Int64(63 - others.bit_length() if others else -1)

"""Exp and Ln, to within one unit in the last place and with the same bits on every host."""

import math
from collections.abc import Sequence

from toprope.dtypes import float32, int32
from toprope.isa.lanes import Lanes, Operand, clamp, where

# ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
_SQRT_HALF_BITS = 0x3F3504F3


def fma(left: Lanes, right: Operand, addend: Operand) -> Lanes:
    return left.intrinsic("fma", right, addend)


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """Lowest power first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _power_of_two(exponent: Lanes) -> Lanes:
    return (exponent + 127 << 23).view(float32)


def exp(src: Lanes) -> Lanes:
    x = clamp(src.to(float32), -105, 89)
    # Adding 1.5 * 2**23 rounds to an integer and leaves it in the low bits.
    shifted = fma(x, 1 / math.log(2), 1.5 * 2**23)
    twos = shifted - 1.5 * 2**23
    rest = fma(twos, -_LN2_LOW, fma(twos, -_LN2_HIGH, x))
    series = polynomial(rest, [1 / math.factorial(power) for power in range(8)])
    exponent = shifted.bits() - x.like(1.5 * 2**23).bits()
    # Two factors, since neither a denormal result nor an overflow has an exponent field of its own.
    return (series * _power_of_two(exponent >> 1) * _power_of_two(exponent - (exponent >> 1))).to(src.dtype)


def ln(src: Lanes) -> Lanes:
    x = src.to(float32)
    denormal = x < 2.0**-126
    bits = where(denormal, x * 2.0**23, x).bits()
    exponent = bits - _SQRT_HALF_BITS >> 23
    excess = (bits - (exponent << 23)).view(float32) - 1  # the mantissa, in [sqrt(1/2), sqrt(2)), less one
    twos = (exponent - denormal.to(int32) * 23).to(float32)
    # ln(1 + f) = 2 atanh(s) with s = f / (2 + f), arranged so that the exact f is the leading term.
    ratio = excess / (excess + 2)
    square = ratio * ratio
    half_square = excess * excess * 0.5
    tail = fma(square, polynomial(square, [2 / odd for odd in (3, 5, 7, 9)]), half_square)
    result = fma(twos, _LN2_HIGH, excess - (half_square - fma(ratio, tail, twos * _LN2_LOW)))
    special = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, special).to(src.dtype)

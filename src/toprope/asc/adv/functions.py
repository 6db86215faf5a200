"""The mathematical functions, in vector arithmetic. Each takes and gives float32 lanes, unless it says otherwise."""

import functools
import math
from collections.abc import Callable

import numpy as np

from toprope.dtypes import float32, float64, int32
from toprope.isa.elementary import exp, fma, ln, polynomial
from toprope.isa.lanes import Lanes, clamp, where

_HALF_PI = math.pi / 2
_HALF_PI_REST = 6.123233995736766e-17  # what a double leaves out
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_GAMMA_SHIFT = 6  # from here on, four terms of Stirling's series are enough
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30}
_FASTEST_ERFC = 10.1  # beyond this, erfc is 0 in float32


def _fitted(function: Callable[[float], float], low: float, high: float, degree: int) -> Callable[[Lanes], Lanes]:
    """The polynomial that meets `function` at the Chebyshev points of a range."""

    @functools.cache
    def coefficients() -> list[float]:
        series = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, (low, high))
        return list(series.convert(kind=np.polynomial.Polynomial, domain=(0, 1), window=(0, 1)).coef)

    return lambda x: polynomial(x, coefficients())


def _odd(function: Callable[[float], float], reach: float, degree: int) -> Callable[[Lanes], Lanes]:
    """An odd function with slope 1 at zero, up to `reach`. The exact x is the leading term."""
    rest = _fitted(lambda square: (function(square**0.5) / square**0.5 - 1) / square, 0, reach**2, degree)
    return lambda x: fma(x * (x * x), rest(x * x), x)


_small_tanh = _odd(math.tanh, 0.625, 4)
_small_sinh = _odd(math.sinh, 1, 3)
_small_asin = _odd(math.asin, 0.5, 4)
_small_atan = _odd(math.atan, 1, 8)
_small_sin = _odd(math.sin, 0.8, 3)
_small_cos = _fitted(lambda square: (math.cos(square**0.5) - 1) / square, 0, 0.64, 3)
_small_erf = _fitted(lambda square: math.erf(square**0.5) / square**0.5 - 1, 0, 1, 6)
# erfc(x) e^(x²) / t, where t = 2 / (2 + x)
_erfc_ratio = _fitted(lambda t: math.erfc(2 / t - 2) * math.exp((2 / t - 2) ** 2) / t, 2 / (2 + _FASTEST_ERFC), 1, 9)


def sqrt(x: Lanes) -> Lanes:
    return x.intrinsic("sqrt")


def _signed_like(size: Lanes, x: Lanes) -> Lanes:
    return size.intrinsic("copysign", x)


def _log1p(x: Lanes) -> Lanes:
    rounded = 1 + x
    return ln(rounded) + where(x < 2.0**24, (x - (rounded - 1)) / rounded, 0)


def _ln_double(x: Lanes) -> Lanes:
    """Of float64 lanes, to eleven digits."""
    exponent = x.bits() - _SQRT_HALF_BITS + (1023 << 52) & 0x7FF << 52
    mantissa = (x.bits() - exponent + (1023 << 52)).view(float64)
    twos = (exponent >> 52 | x.like(2.0**52).bits()).view(float64) - (2.0**52 + 1023)
    ratio = (mantissa - 1) / (mantissa + 1)
    result = fma(ratio, polynomial(ratio * ratio, [2 / odd for odd in range(1, 15, 2)]), twos * math.log(2))
    return where((x > 0) & (x < math.inf), result, where(x.equals(0), -math.inf, where(x < 0, math.nan, x)))


def log_to_base(base: float) -> Callable[[Lanes], Lanes]:
    return lambda x: (_ln_double(x.to(float64)) * (1 / math.log(base))).to(float32)


def tanh(x: Lanes) -> Lanes:
    size = abs(x)
    return _signed_like(where(size < 0.625, _small_tanh(size), 1 - 2 / (exp(size + size) + 1)), x)


def _half_exponentials(x: Lanes) -> tuple[Lanes, Lanes]:
    """Half of e^|x| and of e^-|x|. The first is finite for longer than e^|x| is."""
    large = abs(x) > 88
    grown = exp(where(large, abs(x) - 2, abs(x)))
    return grown * where(large, x.like(math.exp(2) / 2), 0.5), 0.5 / grown


def sinh(x: Lanes) -> Lanes:
    rising, falling = _half_exponentials(x)
    return _signed_like(where(abs(x) < 1, _small_sinh(x), rising - falling), x)


def cosh(x: Lanes) -> Lanes:
    rising, falling = _half_exponentials(x)
    return rising + falling


def _log1p_or_doubled(excess: Lanes, size: Lanes) -> Lanes:
    """ln(1 + excess), which for a large `size` is ln(2 size) and would overflow on the way."""
    large = size > 2.0**30
    return _log1p(where(large, size, excess)) + where(large, size.like(math.log(2)), 0)


def asinh(x: Lanes) -> Lanes:
    return _signed_like(_log1p_or_doubled(abs(x) + x * x / (1 + sqrt(fma(x, x, 1))), abs(x)), x)


def acosh(x: Lanes) -> Lanes:
    excess = x - 1
    return where(x < 1, math.nan, _log1p_or_doubled(excess + sqrt(fma(excess, excess, excess + excess)), x))


def atanh(x: Lanes) -> Lanes:
    size = abs(x)
    return _signed_like(0.5 * _log1p((size + size) / (1 - size)), x)


def _folded_asin(x: Lanes) -> tuple[Lanes, Lanes]:
    """Whether |x| is small, and then asin |x|, or else half of acos |x|."""
    small = abs(x) <= 0.5
    return small, _small_asin(where(small, abs(x), sqrt((1 - abs(x)) * 0.5)))


def asin(x: Lanes) -> Lanes:
    small, angle = _folded_asin(x)
    return _signed_like(where(small, angle, fma(angle, -2, _HALF_PI)), x)


def acos(x: Lanes) -> Lanes:
    small, angle = _folded_asin(x)
    return where(small, _HALF_PI - _signed_like(angle, x), where(x < 0, fma(angle, -2, math.pi), angle + angle))


def atan(x: Lanes) -> Lanes:
    steep = abs(x) > 1
    angle = _small_atan(where(steep, 1 / abs(x), abs(x)))
    return _signed_like(where(steep, _HALF_PI - angle, angle), x)


def _quadrant(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The nearest number of quarter turns, and the sine and cosine of the rest. NaN from 2^48 on."""
    wide = where(abs(x) < 2.0**48, x, math.nan).to(float64)
    shifted = fma(wide, 1 / _HALF_PI, 1.5 * 2**52)
    turns = shifted - 1.5 * 2**52
    rest = fma(turns, -_HALF_PI_REST, fma(turns, -_HALF_PI, wide)).to(float32)
    return shifted.bits().to(int32), _small_sin(rest), fma(rest * rest, _small_cos(rest * rest), 1)


def _turned(turns: Lanes, sine: Lanes, cosine: Lanes) -> Lanes:
    return (where((turns & 1).equals(0), sine, cosine).bits() ^ (turns & 2) << 30).view(float32)


def sin(x: Lanes) -> Lanes:
    return where(x.equals(0), x, _turned(*_quadrant(x)))


def cos(x: Lanes) -> Lanes:
    turns, sine, cosine = _quadrant(x)
    return _turned(turns + 1, sine, cosine)


def tan(x: Lanes) -> Lanes:
    turns, sine, cosine = _quadrant(x)
    even = (turns & 1).equals(0)
    return where(x.equals(0), x, where(even, sine, -cosine) / where(even, cosine, sine))


def _erfc_of_size(x: Lanes) -> Lanes:
    size = clamp(abs(x), 0, _FASTEST_ERFC + 0.5)
    t, square = 2 / (2 + size), size * size
    scaled = t * _erfc_ratio(t)
    return exp(-square) * fma(scaled, fma(-size, size, square), scaled)  # allowing for the rounding of the square


def erfc(x: Lanes) -> Lanes:
    tail = _erfc_of_size(x)
    return where(abs(x) < 0.5, 1 - fma(x, _small_erf(x * x), x), where(x < 0, 2 - tail, tail))


def erf(x: Lanes) -> Lanes:
    return _signed_like(where(abs(x) < 1, fma(x, _small_erf(x * x), x), 1 - _erfc_of_size(x)), x)


def _sin_pi(x: Lanes) -> Lanes:
    """Of float64 lanes up to one half."""
    angle = x * math.pi
    return angle * polynomial(angle * angle, [(-1) ** term / math.factorial(2 * term + 1) for term in range(8)])


def _reflect(x: Lanes) -> tuple[Lanes, Lanes]:
    """In float64: x, or 1 - x if x is negative; and how far x is from an integer."""
    return where(x < 0, 1 - x.to(float64), x.to(float64)), (x - x.intrinsic("roundeven")).to(float64)


def lgamma(x: Lanes) -> Lanes:
    positive, fraction = _reflect(x)
    product = functools.reduce(Lanes.__mul__, (positive + step for step in range(1, _GAMMA_SHIFT)), positive)
    z = positive + _GAMMA_SHIFT
    inverse = 1 / z
    series = polynomial(inverse * inverse, [number / (n * (n - 1)) for n, number in _BERNOULLI.items()])
    stirling = fma(z - 0.5, _ln_double(z), fma(inverse, series, math.log(2 * math.pi) / 2) - z)
    logarithm = _ln_double(where(x < 0, product * math.pi / _sin_pi(abs(fraction)), product))
    result = where(x < 0, logarithm - stirling, stirling - logarithm).to(float32)
    return where(x.equals(1) | x.equals(2), 0, where(abs(x).equals(math.inf), math.inf, result))


def digamma(x: Lanes) -> Lanes:
    positive, fraction = _reflect(x)
    product, slope = positive, positive.like(1)  # their ratio is the sum of 1 / (x + step)
    for step in range(1, _GAMMA_SHIFT):
        product, slope = product * (positive + step), fma(slope, positive + step, product)
    z = positive + _GAMMA_SHIFT
    inverse = 1 / z
    series = polynomial(inverse * inverse, [0, *(number / n for n, number in _BERNOULLI.items())])
    pole = where(fraction.equals(0), math.nan, math.pi * _sin_pi(0.5 - abs(fraction)) / _sin_pi(fraction))
    result = _ln_double(z) - fma(inverse, 0.5, series) - slope / product - where(x < 0, pole, 0)
    return where(x.equals(math.inf), x, result.to(float32))


def power(base: Lanes, exponent: Lanes) -> Lanes:
    """With C's special cases. Also for int32 lanes."""
    if base.dtype is int32:
        return _integer_power(base, exponent)
    logarithm = clamp(exponent.to(float64) * _ln_double(abs(base).to(float64)), -110, 90)
    coarse = logarithm.to(float32)
    size = exp(coarse) * (1 + (logarithm - coarse.to(float64)).to(float32))
    whole, halved = exponent.intrinsic("trunc").equals(exponent), exponent * 0.5
    result = where(whole & halved.intrinsic("trunc").differs(halved), _signed_like(size, base), size)
    result = where((base < 0) & (base > -math.inf) & ~whole, math.nan, result)
    return where(exponent.equals(0) | base.equals(1) | base.equals(-1) & abs(exponent).equals(math.inf), 1, result)


def _integer_power(base: Lanes, exponent: Lanes) -> Lanes:
    result, square = base.like(1), base
    for place in range(31):
        result, square = where((exponent & 1 << place).equals(0), result, result * square), square * square
    return where((exponent < 0) & base.differs(1) & base.differs(-1), 0, result)


def fmod(dividend: Lanes, divisor: Lanes) -> Lanes:
    """Exact: each round takes 48 bits off the quotient, and loses nothing in float64."""
    rest, step = abs(dividend).to(float64), abs(divisor).to(float64)
    inverse = 1 / step
    for twos in range(240, -1, -48):
        rest = fma(-(rest * (inverse * 2.0**-twos)).intrinsic("roundeven"), step * 2.0**twos, rest)
    result = _signed_like(where(rest < 0, rest + step, rest).to(float32), dividend)
    return where(abs(dividend) < abs(divisor), dividend, result)


def sign(x: Lanes) -> Lanes:
    return where(x > 0, 1, where(x < 0, x.like(-1), 0))


def taylor_exp(x: Lanes, level: int) -> Lanes:
    """e to the whole part of x, times the series of its fraction, cut off at this power."""
    whole = clamp(x, -110, 90).intrinsic("floor")
    return exp(whole) * polynomial(clamp(x - whole, 0, 1), [1 / math.factorial(term) for term in range(level + 1)])


def sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp(-x))


def swish(x: Lanes, beta: Lanes | float) -> Lanes:
    return x / (1 + exp(-x * beta))


def gelu(x: Lanes) -> Lanes:
    """The usual approximation by tanh."""
    return swish(x, polynomial(x * x, [math.sqrt(8 / math.pi) * factor for factor in (1, 0.044715)]))


def faster_gelu_v2(x: Lanes) -> Lanes:
    short = clamp(abs(x), 0, 1.769) - 1.769
    return x * (_signed_like(fma(short * short, -0.1444, 0.5), x + 1e-12) + 0.5)

"""Cast: conversion between types under each rounding mode. By default integers saturate, and NaN gives 0."""

from toprope.dtypes import DType, float32, float64, int32, int64
from toprope.isa.lanes import Lanes, clamp, limits, where
from toprope.isa.modes import Overflow, RoundMode

_TO_WHOLE_NUMBER = {
    RoundMode.CAST_NONE: "roundeven",
    RoundMode.CAST_RINT: "roundeven",
    RoundMode.CAST_FLOOR: "floor",
    RoundMode.CAST_CEIL: "ceil",
    RoundMode.CAST_ROUND: "round",
    RoundMode.CAST_TRUNC: "trunc",
}


def convert(src: Lanes, to: DType, mode: RoundMode = RoundMode.CAST_NONE) -> Lanes:
    if src.overflow & Overflow.WRAP_CASTS and not to.is_float():
        return convert(src.under(Overflow.DEFAULT), int64, mode).to(to)
    if not src.dtype.is_float():
        if not to.is_float():
            return (clamp(src, *limits(to)) if to.bits < src.dtype.bits else src).to(to)
        return src.to(to) if to.bits > src.dtype.bits else _narrow(_as_wider_float(src), to, mode)
    if to.is_float() and to is not src.dtype:
        return src.to(to) if to.bits > src.dtype.bits else _narrow(src, to, mode)
    whole = src.to(float32).intrinsic(_TO_WHOLE_NUMBER[mode])
    # Unlike IEEE 754, the chip rounds to +0 from either side.
    return whole + 0 if to is float32 else _saturate(whole, to)


def _saturate(whole: Lanes, to: DType) -> Lanes:
    lowest, highest = limits(to)
    # float32 cannot hold the largest int32, so that end is chosen after the conversion.
    too_high = whole >= highest + 1
    fitting = where(too_high | whole.is_nan(), 0, where(whole < lowest, lowest, whole))
    return where(too_high, highest, fitting.to(int64 if to.bits == 64 else int32)).to(to)


def _as_wider_float(integer: Lanes) -> Lanes:
    """A float that rounds as the integer does."""
    if integer.dtype.bits == 64:
        # Fold the bits that a double cannot hold into one sticky bit, so that there is no double rounding.
        sticky = integer & ~0x7FF | (integer & 0x7FF).differs(0).to(int64) << 11
        integer = where((integer > 1 << 53) | (integer < -(1 << 53)), sticky, integer)
    return integer.to(float32 if integer.dtype.bits == 16 else float64)


def _narrow(wide: Lanes, to: DType, mode: RoundMode) -> Lanes:
    nearest = wide.to(to)
    if mode in (RoundMode.CAST_NONE, RoundMode.CAST_RINT):
        return nearest
    # Neighbouring floats of one sign have neighbouring bit patterns.
    size, nearest_size, patterns = abs(wide), abs(nearest.to(wide.dtype)), nearest.bits().dtype
    went_up, inexact = nearest_size > size, (nearest_size > size) | (nearest_size < size)
    truncated = nearest.bits() - went_up.to(patterns)
    if mode is RoundMode.CAST_ODD:
        return (truncated | inexact.to(patterns)).view(to)
    if mode is RoundMode.CAST_ROUND:
        next_size = abs((truncated + 1).view(to).to(wide.dtype))
        away = went_up | inexact & (size - nearest_size).equals(next_size - size)
    elif mode is RoundMode.CAST_TRUNC:
        return truncated.view(to)
    else:
        away = inexact & (wide < 0 if mode is RoundMode.CAST_FLOOR else wide > 0)
    return (truncated + away.to(patterns)).view(to)

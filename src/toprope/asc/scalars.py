"""Run-time scalars. As in pyasc, they have a C type: integer `/`, `//` and `%` truncate, and floats round each step."""

import builtins
import ctypes
import functools
import math
import operator
import struct
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from toprope.dtypes import DTYPES, DType, float16, float32, float64, int32, int64
from toprope.engine.launch import active_launch

_HALF, _SINGLE, _WORD = map(struct.Struct, "efI")


def _quotient(left: int, right: int) -> int:
    quotient = int.__floordiv__(left, right)
    return quotient + 1 if quotient < 0 and int.__mod__(left, right) else quotient


def _remainder(left: int, right: int) -> int:
    return int(left) - int(right) * _quotient(left, right)


def _float_quotient(left: float, right: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float64(left) / right)


def _float_remainder(left: float, right: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.fmod(left, right))


class Integer(int):
    __slots__ = ()
    dtype: ClassVar[DType]
    lowest: ClassVar[int]
    highest: ClassVar[int]

    @classmethod
    def of(cls, value: Any) -> "Integer":
        return cls((int(value) - cls.lowest) % (1 << cls.dtype.bits) + cls.lowest)

    @classmethod
    def overflowed(cls, exact: int) -> "Integer":
        wrapped = cls.of(exact)
        if cls.dtype in (int32, int64):
            message = f"a result of {exact:,} does not fit {cls.dtype} and becomes {wrapped:,}"
            active_launch().report("integer-overflow", message, fix="compute it in int64, or as a ConstExpr")
        return wrapped

    def ceildiv(self, other: int) -> Any:
        return (self + other - 1) // other

    def cast(self, dtype: DType) -> Any:
        return SCALAR_TYPES[dtype].of(self)

    def __neg__(self) -> Any:
        return 0 - self

    def __invert__(self) -> Any:
        return self.of(int.__invert__(self))


class Real(float):
    __slots__ = ()
    dtype: ClassVar[DType]

    @classmethod
    def of(cls, value: Any) -> "Real":
        return cls(ctypes.c_float(value).value if cls.dtype is float32 else _rounded(value, cls.dtype))

    def cast(self, dtype: DType) -> Any:
        return SCALAR_TYPES[dtype].of(self if dtype.is_float() or math.isfinite(self) else 0)

    def __neg__(self) -> Any:
        return type(self)(float.__neg__(self))


def _rounded(value: float, dtype: DType) -> Any:
    with np.errstate(all="ignore"):
        return dtype.numpy.type(float(value))


def _scalar_type(dtype: DType) -> Any:
    if dtype.is_float():
        return type(dtype.name, (Real,), {"__slots__": (), "dtype": dtype})
    lowest = -(1 << dtype.bits - 1) if dtype.is_signed() else 0
    limits = {"lowest": lowest, "highest": lowest + (1 << dtype.bits) - 1}
    return type(dtype.name, (Integer,), {"__slots__": (), "dtype": dtype, **limits})


SCALAR_TYPES: dict[DType, Any] = {dtype: _scalar_type(dtype) for dtype in DTYPES}
Int32, Int64, Float32 = SCALAR_TYPES[int32], SCALAR_TYPES[int64], SCALAR_TYPES[float32]


@functools.cache
def _common_type(own: Any, other: Any) -> Any:
    """A plain Python number takes the other operand's type. Otherwise floats win, then width, then unsigned."""
    if not issubclass(other, Integer | Real):
        if not issubclass(other, int | float):
            return None
        other = Float32 if issubclass(other, float) and issubclass(own, Integer) else own
    return max(own, other, key=lambda kind: (kind.dtype.is_float(), kind.dtype.bits, kind.dtype.is_unsigned()))


def _define(name: str, on_integers: Callable[[Any, Any], int], on_floats: Callable[[Any, Any], float] | None) -> None:
    def apply(kind: Any, left: Any, right: Any) -> Any:
        if kind and issubclass(kind, Integer):
            exact = on_integers(left, right) if kind.lowest else on_integers(kind.of(left), kind.of(right))
            return kind(exact) if kind.lowest <= exact <= kind.highest else kind.overflowed(exact)
        return kind.of(on_floats(float(kind.of(left)), float(kind.of(right)))) if kind and on_floats else NotImplemented

    def forward(self: Any, other: Any) -> Any:
        return apply(_common_type(self.__class__, other.__class__), self, other)

    def reflected(self: Any, other: Any) -> Any:
        return apply(_common_type(self.__class__, other.__class__), other, self)

    def on_int32(self: Any, other: Any) -> Any:  # most of a kernel's scalar code, so it has a short path
        if type(other) is int or type(other) is Int32:
            exact = on_integers(self, other)
            return Int32(exact) if -0x80000000 <= exact <= 0x7FFFFFFF else Int32.overflowed(exact)
        return forward(self, other)

    for base in (Integer, Real):
        setattr(base, f"__{name}__", forward)
        setattr(base, f"__r{name}__", reflected)
    setattr(Int32, f"__{name}__", on_int32)


_define("add", int.__add__, operator.add)
_define("sub", int.__sub__, operator.sub)
_define("mul", int.__mul__, operator.mul)
_define("truediv", _quotient, _float_quotient)
_define("floordiv", _quotient, _float_quotient)
_define("mod", _remainder, _float_remainder)
for _name in ("and", "or", "xor", "lshift", "rshift"):
    _define(_name, getattr(int, f"__{_name}__"), None)


def run_time(value: Any) -> Any:
    """The scalar that a kernel sees for a number from the host. NumPy's numbers keep their type."""
    if type(value) is int:
        if not Int32.lowest <= value <= Int32.highest:
            raise OverflowError(f"{value:,} does not fit int32, the type of an int argument; pass a numpy.int64")
        return Int32(value)
    return Float32.of(value) if type(value) is float else value


def bits_of(value: Any, dtype: DType) -> int:
    """The bits of a number after it is converted to `dtype`."""
    if dtype is float32 or dtype is float16:
        try:
            return int.from_bytes((_SINGLE if dtype is float32 else _HALF).pack(value), "little")
        except OverflowError:  # it rounds to infinity
            pass
        except struct.error:
            raise TypeError(f"this call needs a number, not {value!r}") from None
    return int.from_bytes(_rounded(value, dtype).tobytes(), "little") if dtype.is_float() else int(value)


def from_bits(bits: int, dtype: DType) -> Any:
    if dtype is float32:
        return Float32(_SINGLE.unpack(_WORD.pack(bits & 0xFFFFFFFF))[0])
    if dtype.is_float():
        return SCALAR_TYPES[dtype](np.array(bits, np.int64).reshape(1).view(dtype.numpy)[0].astype(float64.numpy))
    return SCALAR_TYPES[dtype].of(bits)


def range(*bounds: int) -> Iterable[Any]:
    """A loop whose variable is a run-time scalar. Inside a kernel, the built-in `range` means this one."""
    steps = builtins.range(*bounds)
    is_wide = Int64 in map(type, bounds) or max(abs(steps.start), abs(steps.stop)) > Int32.highest
    return map(Int64 if is_wide else Int32, steps)


def ceildiv(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def array(dtype: DType, values: Iterable[Any] | int) -> list[Any]:
    """An array of scalars: these values, or this many zeros."""
    return list(map(SCALAR_TYPES[dtype].of, [0] * values if isinstance(values, int) else values))

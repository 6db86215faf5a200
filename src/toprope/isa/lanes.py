"""Vector values, in which instructions state their arithmetic. Operators on them emit LLVM IR.

Every operation rounds to the type of its operands, and none is contracted into a fused multiply-add.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir

from toprope.dtypes import DType, bfloat16, bit, float16, float32, float64, int16, int32, int64
from toprope.isa.modes import Overflow

_FLOAT_TYPES = {float16: ir.HalfType(), float32: ir.FloatType(), float64: ir.DoubleType()}
SIGNED_OF_WIDTH = {16: int16, 32: int32, 64: int64}
_LARGEST = {float16: 65504.0, bfloat16: 2.0**128 - 2.0**120}  # of the types that can saturate


def vector_type(dtype: DType, width: int) -> Any:
    # bfloat16 stays an integer: x86's own conversion to it flushes denormals.
    return ir.VectorType(_FLOAT_TYPES.get(dtype) or ir.IntType(dtype.bits), width)


def _arithmetic(on_floats: str, on_integers: str, *, reflected: bool = False) -> Callable[[Lanes, Operand], Lanes]:
    def operator(self: Lanes, other: Operand) -> Lanes:
        left, right = (self.like(other), self) if reflected else (self, self.like(other))
        if self.dtype is float16:  # one operation in float32, rounded back, is the correctly rounded one
            return _arithmetic(on_floats, on_integers)(left.to(float32), right.to(float32)).to(float16)
        emit = getattr(self.builder, on_floats if self.dtype.is_float() else on_integers)
        return self.holding(emit(left.value, right.value))

    return operator


def _comparison(relation: str) -> Callable[[Lanes, Operand], Lanes]:
    def operator(self: Lanes, other: Operand) -> Lanes:
        left, right, builder = self, self.like(other), self.builder
        if self.dtype in (float16, bfloat16):
            left, right = left.to(float32), right.to(float32)
        if self.dtype.is_float():
            emit = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        else:
            emit = builder.icmp_signed if self.dtype.is_signed() else builder.icmp_unsigned
        return self.holding(emit(relation, left.value, right.value), bit)

    return operator


@dataclass(frozen=True, eq=False)
class Lanes:
    builder: Any
    value: Any
    dtype: DType
    overflow: Overflow = Overflow.DEFAULT  # results inherit it

    @property
    def width(self) -> int:
        return int(self.value.type.count)

    def holding(self, value: Any, dtype: DType | None = None) -> Lanes:
        return Lanes(self.builder, value, dtype or self.dtype, self.overflow)

    def under(self, overflow: Overflow) -> Lanes:
        return replace(self, overflow=overflow)

    def like(self, other: Operand) -> Lanes:
        """`other` itself, or a number in every lane of this type."""
        if isinstance(other, Lanes):
            return other
        if self.dtype in (float16, bfloat16):
            return self.to(float32).like(other).under(Overflow.DEFAULT).to(self.dtype).under(self.overflow)
        number = float(other) if self.dtype.is_float() else int(other)
        return self.holding(ir.Constant(self.value.type, [number] * self.width))

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", reflected=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "sdiv", reflected=True)
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")  # by less than the width
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")

    def __rshift__(self, amount: Operand) -> Lanes:
        return _arithmetic("", "ashr" if self.dtype.is_signed() else "lshr")(self, amount)

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __neg__(self) -> Lanes:
        return (self.bits() ^ -(1 << self.dtype.bits - 1)).view(self.dtype) if self.dtype.is_float() else 0 - self

    def __abs__(self) -> Lanes:
        return (self.bits() & (1 << self.dtype.bits - 1) - 1).view(self.dtype)

    def is_nan(self) -> Lanes:
        return self.differs(self)

    def view(self, dtype: DType) -> Lanes:
        """The same bits as another type of the same width."""
        return self.holding(self.builder.bitcast(self.value, vector_type(dtype, self.width)), dtype)

    def numbers(self, dtype: DType) -> Lanes:
        """0, 1, 2 and so on, in as many lanes."""
        return self.holding(ir.Constant(vector_type(dtype, self.width), list(range(self.width))), dtype)

    def bits(self) -> Lanes:
        return self.view(SIGNED_OF_WIDTH[self.dtype.bits])

    def pick(self, indices: Sequence[int], more: Lanes | None = None) -> Lanes:
        """The lanes at `indices`, which count on into `more`."""
        order = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), list(indices))
        return self.holding(self.builder.shuffle_vector(self.value, (more or self).value, order))

    def intrinsic(self, name: str, *others: Operand) -> Lanes:
        """Apply LLVM's `llvm.<name>`, whose operands and result are all of this type."""
        if self.dtype is float16:
            return self.to(float32).intrinsic(name, *(self.like(other).to(float32) for other in others)).to(float16)
        operands = [self.value, *(self.like(other).value for other in others)]
        full_name = f"llvm.{name}.v{self.width}{'f' if self.dtype.is_float() else 'i'}{self.dtype.bits}"
        module, signature = self.builder.module, ir.FunctionType(self.value.type, [self.value.type] * len(operands))
        function = module.globals.get(full_name) or ir.Function(module, signature, full_name)
        return self.holding(self.builder.call(function, operands))

    def to(self, dtype: DType) -> Lanes:
        """Convert as C does: floats round to nearest even, integers wrap, and a float must fit its integer."""
        source = self.dtype
        if dtype is source:
            return self
        if source is bfloat16:
            return (self.bits().to(int32) << 16).view(float32).to(dtype)
        if self.overflow & Overflow.SATURATE_ARITHMETIC and dtype in _LARGEST:
            single = clamp(self.to(float32), -_LARGEST[dtype], _LARGEST[dtype])
            return where(single.is_nan(), 0, single).under(Overflow.DEFAULT).to(dtype).under(self.overflow)
        if dtype is bfloat16:
            single = self.to(float32)
            rounded = (single.bits() + 0x7FFF + (single.bits() >> 16 & 1)) >> 16
            return where(single.is_nan(), 0x7FFF, rounded).to(int16).view(bfloat16)
        if float16 in (source, dtype) and float32 not in (source, dtype):
            return self.to(float32).to(dtype)
        if source.is_float() and dtype.is_float():
            conversion = "fpext" if dtype.bits > source.bits else "fptrunc"
        elif source.is_float():
            conversion = "fptosi" if dtype.is_signed() else "fptoui"
        elif dtype.is_float():
            conversion = "sitofp" if source.is_signed() else "uitofp"
        else:
            conversion = "trunc" if dtype.bits < source.bits else "sext" if source.is_signed() else "zext"
        return self.holding(getattr(self.builder, conversion)(self.value, vector_type(dtype, self.width)), dtype)


Operand = Lanes | int | float


def where(condition: Lanes, chosen: Operand, otherwise: Operand) -> Lanes:
    """At least one of the two choices must be lanes: it gives the type."""
    typed = chosen if isinstance(chosen, Lanes) else otherwise
    assert isinstance(typed, Lanes)
    return typed.holding(typed.builder.select(condition.value, typed.like(chosen).value, typed.like(otherwise).value))


def maximum(left: Lanes, right: Operand) -> Lanes:
    """NaN wins, and +0 is above -0."""
    return left.intrinsic("maximum" if left.dtype.is_float() else "smax" if left.dtype.is_signed() else "umax", right)


def minimum(left: Lanes, right: Operand) -> Lanes:
    return left.intrinsic("minimum" if left.dtype.is_float() else "smin" if left.dtype.is_signed() else "umin", right)


def limits(integer: DType) -> tuple[int, int]:
    lowest = -(1 << integer.bits - 1) if integer.is_signed() else 0
    return lowest, lowest + (1 << integer.bits) - 1


def joined(parts: Sequence[Lanes]) -> Lanes:
    """A power of two of equal parts, end to end."""
    while len(parts) > 1:
        parts = [low.pick(range(2 * low.width), high) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def clamp(value: Lanes, low: float, high: float) -> Lanes:
    """NaN passes through."""
    raised = where(value < low, low, value)
    return where(raised > high, high, raised)

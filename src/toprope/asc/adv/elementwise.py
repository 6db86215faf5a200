"""Mathematical functions and activations, element by element. All but the integer ones compute in float32.

Most are entries of the instruction table, so a replay fuses them with their neighbours. Their `cycles` stand for the
chain of instructions that a device runs.
"""

from collections.abc import Callable
from typing import Any

from toprope.asc.adv import functions
from toprope.asc.adv.calls import Scratch, give_up, keep_order, library_call, require, require_type
from toprope.asc.adv.lines import Line, Slot
from toprope.asc.adv.programs import View, program
from toprope.asc.scalars import bits_of
from toprope.asc.tensors import LocalTensor
from toprope.dtypes import bfloat16, float16, float32, int16, int32, uint16
from toprope.engine.core.records import Masking, Op
from toprope.engine.machine import issue
from toprope.isa import elementary
from toprope.isa.instruction import Lanewise, Trait
from toprope.isa.lanes import Lanes, where
from toprope.isa.lanewise import FLOATS, Types, lanewise, relu

_VECTOR, _COUNT = int(Op.VECTOR), int(Masking.COUNT)
_REUSING = ("Sin", "Cos", "Lgamma", "Digamma")  # the others ignore `is_reuse_source`, except Exp
_EXACT_TAYLOR_LEVEL = 11  # further terms are below float32's rounding


def _entry(
    name: str, compute: Callable[..., Lanes], cycles: float, types: Types = FLOATS, traits: Trait = Trait.NONE
) -> Lanewise:
    details = {"cycles": (2 * cycles + 4, cycles), "traits": Trait.LIBRARY | traits, "cxx": (name,), "regular": False}
    return lanewise(f"adv.{name.lower()}", types, compute, f"the library call {name}", **details)


def _in_float32(function: Callable[..., Lanes], *operands: Lanes) -> Lanes:
    dtype = operands[0].dtype
    return function(*(lanes.to(float32) if dtype.is_float() else lanes for lanes in operands)).to(dtype)


def _apply(entry: Lanewise, count: int | None, scalar: float | None, dst: LocalTensor, *sources: LocalTensor) -> None:
    """Without a count, all of the first source takes part."""
    count = sources[0].get_size() if count is None else count
    bits = 0 if scalar is None else bits_of(scalar, sources[-1].dtype)
    keep_order()
    issue(_VECTOR, entry.number, 1 + len(sources), 0, _COUNT, count, bits, dst.words, *[src.words for src in sources])


def _named(call: Callable[..., None], name: str, need: Scratch) -> Callable[..., None]:
    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"dst = {name} of the first `count` elements, or of all."
    return library_call(name, need)(call)


def _unary(
    name: str, function: Callable[[Lanes], Lanes], cycles: float, need: Scratch = Scratch.REPEAT
) -> Callable[..., None]:
    entry = _entry(name, lambda src: _in_float32(function, src), cycles)

    def call(
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        _apply(entry, count, None, dst, src)
        if is_reuse_source and name in _REUSING and src.dtype is float32:
            give_up(src, src.get_size() if count is None else count, dst)

    return _named(call, name, need)


def _binary(
    name: str, function: Callable[[Lanes, Lanes], Lanes], cycles: float, types: Types = FLOATS
) -> Callable[..., None]:
    entry = _entry(name, lambda src0, src1: _in_float32(function, src0, src1), cycles, types)

    def call(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        _apply(entry, count, None, dst, src0, src1)

    return _named(call, name, Scratch.REPEAT)


def _with_scalar(name: str, entry: Lanewise, need: Scratch) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: float,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        _apply(entry, count, scalar, dst, src)

    return _named(call, name, need)


def _rounding(name: str, intrinsic: str) -> Callable[..., None]:
    return _unary(name, lambda x: x.intrinsic(intrinsic), 1, Scratch.REPEAT_FOR_HALF)


acos = _unary("Acos", functions.acos, 50)
acosh = _unary("Acosh", functions.acosh, 8)
asin = _unary("Asin", functions.asin, 48)
asinh = _unary("Asinh", functions.asinh, 20)
atan = _unary("Atan", functions.atan, 70)
atanh = _unary("Atanh", functions.atanh, 8)
cos = _unary("Cos", functions.cos, 28)
cosh = _unary("Cosh", functions.cosh, 9)
digamma = _unary("Digamma", functions.digamma, 120)
erf = _unary("Erf", functions.erf, 25)
erfc = _unary("Erfc", functions.erfc, 42)
lgamma = _unary("Lgamma", functions.lgamma, 120)
log = _unary("Log", elementary.ln, 2, Scratch.NONE)
log2 = _unary("Log2", functions.log_to_base(2), 3, Scratch.REPEAT_FOR_HALF)
log10 = _unary("Log10", functions.log_to_base(10), 3, Scratch.NONE)
sign = _unary("Sign", functions.sign, 6)
sin = _unary("Sin", functions.sin, 26)
sinh = _unary("Sinh", functions.sinh, 9)
tan = _unary("Tan", functions.tan, 36)
tanh = _unary("Tanh", functions.tanh, 9)
ceil, floor = _rounding("Ceil", "ceil"), _rounding("Floor", "floor")
round_, trunc = _rounding("Round", "roundeven"), _rounding("Trunc", "trunc")
frac = _unary("Frac", lambda x: x - x.intrinsic("trunc"), 2, Scratch.REPEAT_FOR_HALF)
fmod = _binary("Fmod", functions.fmod, 14)
xor = _binary("Xor", Lanes.__xor__, 0, (int16, uint16))

sigmoid = _unary("Sigmoid", functions.sigmoid, 7)
silu = _unary("Silu", lambda x: functions.swish(x, 1), 6, Scratch.NONE)
gelu = _unary("Gelu", functions.gelu, 14)
faster_gelu = _unary("FasterGelu", lambda x: functions.swish(x, 1.702), 6)
faster_gelu_v2 = _unary("FasterGeluV2", functions.faster_gelu_v2, 13)
geglu = _binary("GeGLU", lambda x, gate: x * functions.gelu(gate), 11)
reglu = _binary("ReGlu", lambda x, gate: x * relu(gate), 2, (*FLOATS, bfloat16))

_AXPY = _entry(
    "Axpy",
    lambda dst, src, scalar, to: (src.to(float32) * scalar.to(float32) + dst.to(float32)).to(to),
    2,
    (*FLOATS, (float32, float16)),
    Trait.READS_DESTINATION,
)
axpy = _with_scalar("Axpy", _AXPY, Scratch.BLOCK)
clamp_max = _with_scalar(
    "ClampMax", _entry("ClampMax", lambda src, scalar: where(src > scalar, scalar, src), 2), Scratch.BLOCK
)
clamp_min = _with_scalar(
    "ClampMin", _entry("ClampMin", lambda src, scalar: where(src < scalar, scalar, src), 2), Scratch.BLOCK
)
swish = _with_scalar(
    "Swish", _entry("Swish", lambda src, scalar: _in_float32(functions.swish, src, scalar), 6), Scratch.NONE
)

_POWER, _POWER_OF_SCALAR, _POWER_TO_SCALAR = (
    _entry("Power", compute, 30, (*FLOATS, int32))
    for compute in (
        lambda src0, src1: _in_float32(functions.power, src0, src1),
        lambda src, scalar: _in_float32(functions.power, scalar, src),
        lambda src, scalar: _in_float32(functions.power, src, scalar),
    )
)
_SQUARE = _entry("Power", lambda src: src * src, 30, (*FLOATS, int32))


@library_call("Power")
def power(
    dst: LocalTensor,
    src0: Any,
    src1: Any,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst = src0 to the power of src1. Either may be a scalar."""
    if not isinstance(src0, LocalTensor):
        _apply(_POWER_OF_SCALAR, count, src0, dst, src1)
    elif isinstance(src1, LocalTensor):
        _apply(_POWER, count, None, dst, src0, src1)
    elif src1 == 2:
        _apply(_SQUARE, count, None, dst, src0)
    else:
        _apply(_POWER_TO_SCALAR, count, src1, dst, src0)


def _exponential(level: int) -> Lanewise:
    function = (lambda x: functions.taylor_exp(x, level)) if 0 < level < _EXACT_TAYLOR_LEVEL else elementary.exp
    return _entry("Exp", lambda src: _in_float32(function, src), 3 * level + 5 if level else 2)


_EXPONENTIALS: dict[int, Lanewise] = {}


@library_call("Exp", Scratch.BLOCK)
def exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: int,
    taylor_expand_level: int,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst = e to the power of src. A level other than 0 is the number of terms of the series for the fraction."""
    level = int(taylor_expand_level)
    require(0 <= level <= 255, "taylor_expand_level is {}, outside 0 to 255", level)
    _apply(_EXPONENTIALS.get(level) or _EXPONENTIALS.setdefault(level, _exponential(level)), count, None, dst, src)
    if is_reuse_source and level and src.dtype is float32:
        give_up(src, count, dst)


@program(cycles=7)
def _swiglu(line: Line, dst: Slot, src0: Slot, src1: Slot, beta: Lanes) -> None:
    line.each(lambda: dst.put(src0.get() * functions.swish(src1.get(), beta)))


@library_call("SwiGLU", Scratch.BLOCK)
def swiglu(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    scalar: float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst = src0 * swish(src1), whose beta is the scalar."""
    require_type(FLOATS, dst, src0, src1)
    _swiglu(1, int(src0.get_size() if count is None else count), View(dst), View(src0), View(src1), float(scalar))

"""aclnnAdd and aclnnMul: composites that promote types, broadcast, and take any strides."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.dtypes import as_dtype, float32
from toprope.ops import primitives
from toprope.runtime.builder import Builder
from toprope.runtime.definitions import Input, OpDef, Output
from toprope.runtime.operators import register
from toprope.runtime.status import invalid
from toprope.runtime.tensors import Scalar, Tensor

DTYPES = ("float32", "float16", "bfloat16", "float64", "int8", "uint8", "int16", "int32", "int64", "bool")
_OPERANDS = [Input("x", any_dtype=DTYPES), Input("y", any_dtype=DTYPES)]
_RESULT = [Output("out")]


def _promoted(builder: Builder, x: Tensor, y: Tensor) -> list[Tensor]:
    dtype = primitives.promote_types(x.dtype, y.dtype)
    return [tensor if tensor.dtype is dtype else primitives.cast(builder, tensor, dtype) for tensor in (x, y)]


def _stored(builder: Builder, result: Tensor) -> Tensor:
    """`result` in the type of the caller's output."""
    (out,) = builder.outputs
    if not isinstance(out, Tensor):
        return result
    if not primitives.can_cast(result.dtype, out.dtype):
        raise invalid(f"{builder.name}: the result is {result.dtype}, which cannot be stored in out of {out.dtype}")
    return primitives.cast(builder, result, out.dtype)


def _add(builder: Builder, x: Tensor, y: Tensor, alpha: Scalar) -> Tensor:
    """x + alpha * y, with broadcasting and type promotion."""
    x, y = _promoted(builder, x, y)
    if alpha.value == 1:
        return _stored(builder, primitives.add(builder, x, y))
    if not x.dtype.is_float() and not (isinstance(alpha.value, int) and -(1 << 63) <= alpha.value < 1 << 63):
        raise invalid(f"Add: alpha is {alpha.value}, but operands of {x.dtype} need an integer of 64 bits")
    return _stored(builder, primitives.axpy(builder, x, y, alpha.value))


def _mul(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    """x * y, with broadcasting and type promotion."""
    return _stored(builder, primitives.mul(builder, *_promoted(builder, x, y)))


def _add_reference(x: NDArray[Any], y: NDArray[Any], alpha: float = 1) -> NDArray[Any]:
    dtype = primitives.promote_types(as_dtype(x.dtype), as_dtype(y.dtype))
    wide = (float32 if dtype.is_float() and dtype.bits == 16 else dtype).numpy
    x, y = (operand.astype(dtype.numpy).astype(wide) for operand in (x, y))
    return np.asarray(x + y * np.array(alpha).astype(wide)).astype(dtype.numpy)


def _mul_reference(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    dtype = primitives.promote_types(as_dtype(x.dtype), as_dtype(y.dtype)).numpy
    return np.asarray(x.astype(dtype) * y.astype(dtype))


_ALPHA = Input("alpha", scalar=True, default=1)
add = register(OpDef("Add", [*_OPERANDS, _ALPHA], _RESULT, compose=_add, reference=_add_reference))
mul = register(OpDef("Mul", _OPERANDS, _RESULT, compose=_mul, reference=_mul_reference))

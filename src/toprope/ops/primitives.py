"""What composites chain, as CANN's `l0op` functions. Each takes the builder first, and returns a dense tensor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toprope import dtypes
from toprope.dtypes import DType, as_dtype
from toprope.ops import elementwise
from toprope.runtime.builder import Builder
from toprope.runtime.status import invalid
from toprope.runtime.tensors import Format, Shape, ShapeLike, Tensor


def promote_types(one: DType, other: DType) -> DType:
    """The type that two operands compute in, by CANN's and PyTorch's rule: an integer never widens a float."""
    if one.is_float() != other.is_float():
        return one if one.is_float() else other
    if one.is_float() and one.bits == other.bits:
        return one if one is other else dtypes.float32
    return (
        max(one, other, key=lambda dtype: dtype.bits)
        if one.is_float()
        else as_dtype(np.promote_types(one.numpy, other.numpy))
    )


def can_cast(source: DType, to: DType) -> bool:
    """Whether a result may be stored as `to`: a float not as an integer, and a number not as a bool."""
    return to.is_float() or source is dtypes.bool_ or (to.is_int() and source.is_int())


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise invalid(f"shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def contiguous(builder: Builder, x: Tensor) -> Tensor:
    return builder.contiguous(x)


def view_copy(builder: Builder, x: Tensor, out: Tensor) -> Tensor:
    """Copy into `out`, which may be strided, and return it."""
    return builder.copy(x, out)


def reshape(builder: Builder, x: Tensor, shape: Sequence[int]) -> Tensor:
    """One length may be -1. A dense tensor is not copied."""
    try:
        return builder.contiguous(x).view(np.broadcast_to(0, x.size).reshape(shape).shape)
    except ValueError:
        raise invalid(f"cannot reshape {x} to {tuple(shape)}") from None


def transpose(builder: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    return builder.contiguous(x.permute(axes))


def broadcast(builder: Builder, x: Tensor, shape: ShapeLike) -> Tensor:
    return builder.contiguous(x.expand(shape))


def fill(builder: Builder, shape: ShapeLike, value: float, dtype: Any) -> Tensor:
    filled = builder.empty(shape, dtype)
    return builder.copy(builder.constant(value, filled.dtype).expand(shape), filled)


def cast(builder: Builder, x: Tensor, dtype: Any) -> Tensor:
    """Floats round to the nearest even float, and towards zero to an integer."""
    if (dtype := as_dtype(dtype)) is x.dtype:
        return builder.contiguous(x)
    definition = elementwise.CAST.ai_core if (dtype, x.dtype) in elementwise.CASTS else elementwise.CAST.aicpu
    result: Tensor = builder.call(definition, replace(x, format=Format.ND), out=builder.empty(x.shape, dtype))
    return replace(result, format=x.format)


def _apply(builder: Builder, operation: elementwise.Elementwise, *operands: Tensor, **attrs: float) -> Tensor:
    shape = broadcast_shapes(*(x.shape for x in operands))
    spread = (replace(x if x.shape == shape else x.expand(shape), format=Format.ND) for x in operands)
    result: Tensor = builder.call(operation.of(operands[0].dtype), *spread, **attrs)
    return replace(result, format=operands[0].format)


def add(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The arithmetic primitives broadcast, and take operands of one dtype."""
    return _apply(builder, elementwise.ADD, x, y)


def sub(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    return _apply(builder, elementwise.SUB, x, y)


def mul(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    return _apply(builder, elementwise.MUL, x, y)


def div(builder: Builder, x: Tensor, y: Tensor) -> Tensor:
    return _apply(builder, elementwise.DIV, _floating(x), y)


def sqrt(builder: Builder, x: Tensor) -> Tensor:
    return _apply(builder, elementwise.SQRT, _floating(x))


def axpy(builder: Builder, x: Tensor, y: Tensor, alpha: float) -> Tensor:
    """x + alpha * y. Types of 16 bits compute in float32, and round once."""
    if x.dtype in elementwise.FLOATS:
        return _apply(builder, elementwise.AXPY, x, y, alpha=alpha)
    factor = builder.constant(np.array(alpha).astype(x.dtype.numpy))  # an integer wraps, as the product would
    return add(builder, x, mul(builder, y, factor))


def _floating(x: Tensor) -> Tensor:
    if not x.dtype.is_float():
        raise invalid(f"this primitive takes floats, not {x.dtype}; cast first")
    return x

"""What the l0op functions do, beyond ops/primitives.py. Those that no kernel serves run as NumPy on the AICPU."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from toprope.cxx.api import aclnn, ge
from toprope.cxx.host_calls import required
from toprope.dtypes import DType
from toprope.errors import UnsupportedError
from toprope.ops import primitives
from toprope.runtime.builder import Builder
from toprope.runtime.definitions import AiCpu, Input, OpDef, Output
from toprope.runtime.status import invalid
from toprope.runtime.tensors import Scalar, Tensor


def view_copy(builder: Builder, x: Tensor, y: Tensor | None) -> Tensor:
    y = required(y, "the destination of l0op::ViewCopy")
    return builder.copy(primitives.reshape(builder, x, y.shape) if x.shape != y.shape and x.size == y.size else x, y)


def values_in(host_tensor: Tensor) -> list[int]:
    return list(map(int, host_tensor.numpy().ravel()))


def axes_of(dims: int | Sequence[int], rank: int) -> tuple[int, ...]:
    listed = [dims] if isinstance(dims, int) else dims
    if not all(-max(rank, 1) <= axis < max(rank, 1) for axis in listed):
        raise invalid(f"axes {listed} are out of range for rank {rank}")
    return tuple(axis % max(rank, 1) for axis in listed)


def squeeze(builder: Builder, x: Tensor, dims: int | list[int]) -> Tensor:
    axes = axes_of(dims, x.ndim) or range(x.ndim)
    return primitives.reshape(builder, x, [n for axis, n in enumerate(x.shape) if n != 1 or axis not in axes])


def unsqueeze(builder: Builder, x: Tensor, dims: int | list[int]) -> Tensor:
    axes = axes_of(dims, x.ndim + np.size(dims))
    return primitives.reshape(builder, x, np.expand_dims(np.broadcast_to(0, x.shape), axes).shape)


def sliced(builder: Builder, x: Tensor, offsets: list[int], sizes: list[int]) -> Tensor:
    parts = (slice(start, None if size < 0 else start + size) for start, size in zip(offsets, sizes, strict=True))
    return builder.copy(part := x[tuple(parts)], builder.empty(part.shape, x.dtype, x.format))


def split(builder: Builder, x: Tensor, sizes: list[int], dim: int) -> aclnn.TensorList:
    (axis,), after = axes_of(dim, x.ndim), x.ndim
    starts = np.cumsum([0, *sizes]).tolist()
    return aclnn.TensorList(
        sliced(
            builder, x, ([0] * axis + [start] + [0] * after)[: x.ndim], ([-1] * axis + [size] + [-1] * after)[: x.ndim]
        )
        for start, size in zip(starts, sizes, strict=False)
    )


def concatenate(builder: Builder, tensors: list[Tensor], dim: int, code: int | None = None) -> Tensor:
    first, (axis,) = tensors[0], axes_of(dim, tensors[0].ndim)
    shape = [sum(one.shape[axis] for one in tensors) if index == axis else n for index, n in enumerate(first.shape)]
    whole, start = builder.empty(shape, first.dtype if code is None else ge.dtype_of(code)), 0
    for one in tensors:
        part = whole[(*[slice(None)] * axis, slice(start, start := start + one.shape[axis]))]
        builder.copy(primitives.cast(builder, one, whole.dtype), part)
    return whole


def filled(builder: Builder, _dims: Tensor, value: Tensor, shape: list[int]) -> Tensor:
    return builder.copy(value.view(()).expand(shape), builder.empty(shape, value.dtype))


def reformat(_: Builder | None, x: Tensor, code: int) -> Tensor:
    return x if x.format == code else replace(x, format=ge.format_of(code))


def trans_data(_: Builder, x: Tensor, code: int, _groups: int) -> Tensor:
    if x.format != code:
        raise UnsupportedError(f"l0op::TransData from {x.format.name} to {ge.format_name(code)} is not modelled")
    return x


def promoted(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(builder: Builder, x: Tensor, y: Tensor, *rest: Any) -> Tensor:
        dtype = primitives.promote_types(x.dtype, required(y, "the second operand").dtype)
        return operation(
            builder, *(one if one.dtype is dtype else primitives.cast(builder, one, dtype) for one in (x, y)), *rest
        )

    return call


def with_numpy(
    builder: Builder, name: str, compute: Callable[..., Any], tensors: Sequence[Tensor], *dtypes: DType
) -> Any:
    """Launch `compute` on the AICPU. Its results have `dtypes`, and 16-bit floats reach it as float32."""

    def results(arrays: Sequence[Any]) -> tuple[Any, ...]:
        wide = (
            one.astype(np.float32) if tensor.dtype.is_float() and tensor.dtype.size == 2 else one
            for tensor, one in zip(tensors, arrays, strict=True)
        )
        with np.errstate(all="ignore"):
            return computed if isinstance(computed := compute(*wide), tuple) else (computed,)

    def kernel(*arrays: Any) -> None:
        for output, result in zip(arrays[len(tensors) :], results(arrays[: len(tensors)]), strict=True):
            output[...] = result

    try:  # the shapes follow from a run on zeros
        shapes = [np.shape(one) for one in results([np.zeros(one.shape, one.dtype.numpy) for one in tensors])]
    except (ValueError, IndexError) as error:
        raise invalid(f"l0op::{name}: {error}") from None
    inputs = [Input(f"x{index}", auto_contiguous=True) for index in range(len(tensors))]
    definition = OpDef(name, inputs, [Output(f"y{index}") for index in range(len(dtypes))], aicpu=AiCpu(kernel))
    outputs = list(map(builder.empty, shapes, dtypes))
    builder.launch(definition, [replace(one, format=outputs[0].format) for one in tensors], outputs, {})
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def reduce(function: Callable[..., Any], x: Any, dims: list[int], keeps: bool, empty_is_none: bool = False) -> Any:
    return (
        x
        if empty_is_none and not dims
        else function(x, axes_of(dims, x.ndim) if dims and x.ndim else None, keepdims=keeps)
    )


def cumsum(x: Any, dim: Any, exclusive: bool = False, reverse: bool = False) -> Any:
    flip = partial(np.flip, axis=dim.item()) if reverse else np.asarray
    sums = np.cumsum(flip(x), dim.item())
    if exclusive:
        sums = np.roll(sums, 1, dim.item())
        np.moveaxis(sums, dim.item(), 0)[:1] = 0
    return flip(sums)


def sort(builder: Builder, x: Tensor, count: int | None, dim: int, descending: bool, code: int) -> Any:
    def compute(values: Any) -> tuple[Any, Any]:
        flip = partial(np.flip, axis=dim) if descending else np.asarray
        order = flip(np.argsort(flip(values), dim, kind="stable"))
        order = (values.shape[dim] - 1 - order if descending else order).take(range(values.shape[dim])[:count], dim)
        return np.take_along_axis(values, order, dim), order

    return with_numpy(builder, "Sort", compute, [x], x.dtype, ge.dtype_of(code))


def arange(builder: Builder, start: Scalar, _end: Scalar, step: Scalar, out: Tensor, _closed: bool) -> Any:
    return with_numpy(builder, "Range", lambda: start.value + step.value * np.arange(out.size), [], out.dtype)


def pad(
    builder: Builder,
    x: Tensor,
    paddings: Tensor,
    value: Tensor | None = None,
    mode: str = "constant",
    paired: bool = True,
) -> Any:
    widths = paddings.numpy().reshape(-1, 2).tolist() if paired else paddings.numpy().reshape(2, -1).T.tolist()
    kind: Any = {"replicate": "edge", "circular": "wrap"}.get(mode.lower(), mode.lower())

    def compute(values: Any, *fill: Any) -> Any:
        has_value = fill and kind == "constant"
        return np.pad(values, widths, constant_values=fill[0].item()) if has_value else np.pad(values, widths, kind)

    return with_numpy(builder, "Pad", compute, [x, value] if value else [x], x.dtype)


def gather(x: Any, axis: int, indices: Any, batch_dims: int, _negative: bool) -> Any:
    if batch_dims:
        return np.stack(
            [gather(a, axis % x.ndim - 1, b, batch_dims - 1, True) for a, b in zip(x, indices, strict=True)]
        )
    return np.take(x, indices, axis)

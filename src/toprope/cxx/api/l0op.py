"""The `l0op` functions of CANN's own operators, which op_api code chains. A folder's function of that name wins."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from toprope.cxx.api import aclnn, ge
from toprope.cxx.classes import ClassHeader
from toprope.cxx.folders.executors import OpenExecutor, values_of
from toprope.cxx.host_calls import required
from toprope.dtypes import DType, bool_, float32
from toprope.errors import UnsupportedError
from toprope.ops import primitives
from toprope.runtime.builder import Builder
from toprope.runtime.definitions import AiCpu, Input, OpDef, Output
from toprope.runtime.status import invalid
from toprope.runtime.tensors import Scalar, Tensor

header = ClassHeader(__name__, '#include "toprope/op_api.h"', reports=True)
FILES: dict[str, str] = {}  # each header declares only its own functions, since folders reuse the other names
FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {}  # by name and count of parameters

_SHORT = {"T": "const aclTensor*", "I": "const aclIntArray*", "S": "const aclScalar*", "L": "const aclTensorList*"}
_PAIR = "std::tuple<aclTensor*, aclTensor*>"


def _add(path: str, declaration: str, target: Callable[..., Any]) -> None:
    """In `declaration`, E is the executor, and T, I, S and L are pointers to a tensor, integers, a scalar and a list.

    `target` gets the builder, and then the other arguments.
    """
    head, _, listed = declaration.removesuffix(")").partition("(")
    words = listed.split(", ")
    result, _, name = head.rpartition(" ")
    parameters = [
        "aclOpExecutor* executor" + word[1:]
        if word[0] == "E"
        else " ".join(_SHORT.get(part, part) for part in word.split())
        for word in words
    ]
    text = f"{_SHORT.get(result or 'T', result)} {name}({', '.join(parameters)})"
    FILES[f"{path}.h"] = (
        FILES.get(f"{path}.h", '#pragma once\n#include "toprope/op_api.h"\n') + f"namespace l0op {{ {text}; }}\n"
    )
    function = FUNCTIONS[name, len(words)] = partial(_call, name, target, [word[0] for word in words].index("E"))
    with header.namespace("l0op"):
        header.define(text, function)


def _call(name: str, target: Callable[..., Any], position: int, *arguments: Any) -> Any:
    executor: OpenExecutor | None = arguments[position]
    others = [values_of(value) for index, value in enumerate(arguments) if index != position]
    required(others[0], f"the first argument of l0op::{name}")
    result = target(executor and executor.builder, *others)
    for value in result if isinstance(result, tuple) else [*result, result] if isinstance(result, list) else [result]:
        if executor and not any(value is argument for argument in arguments):
            executor.own(value)
    return result


def _unstored(target: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The storage shape of a dense result is its own shape."""

    def call(builder: Builder, *arguments: Any) -> Tensor:
        result = target(builder, *arguments)
        is_padded = result.reach[1] != result.nbytes
        return (
            result if is_padded or result.storage_shape in (None, result.shape) else replace(result, storage_shape=None)
        )

    return call


def _view_copy(builder: Builder, x: Tensor, y: Tensor | None) -> Tensor:
    y = required(y, "the destination of l0op::ViewCopy")
    return builder.copy(primitives.reshape(builder, x, y.shape) if x.shape != y.shape and x.size == y.size else x, y)


def _listed(host_tensor: Tensor) -> list[int]:
    return list(map(int, host_tensor.numpy().ravel()))


def _axes(dims: int | Sequence[int], rank: int) -> tuple[int, ...]:
    listed = [dims] if isinstance(dims, int) else dims
    if not all(-max(rank, 1) <= axis < max(rank, 1) for axis in listed):
        raise invalid(f"axes {listed} are out of range for rank {rank}")
    return tuple(axis % max(rank, 1) for axis in listed)


def _squeeze(builder: Builder, x: Tensor, dims: int | list[int]) -> Tensor:
    axes = _axes(dims, x.ndim) or range(x.ndim)
    return primitives.reshape(builder, x, [n for axis, n in enumerate(x.shape) if n != 1 or axis not in axes])


def _unsqueeze(builder: Builder, x: Tensor, dims: int | list[int]) -> Tensor:
    axes = _axes(dims, x.ndim + np.size(dims))
    return primitives.reshape(builder, x, np.expand_dims(np.broadcast_to(0, x.shape), axes).shape)


def _slice(builder: Builder, x: Tensor, offsets: list[int], sizes: list[int]) -> Tensor:
    parts = (slice(start, None if size < 0 else start + size) for start, size in zip(offsets, sizes, strict=True))
    return builder.copy(part := x[tuple(parts)], builder.empty(part.shape, x.dtype, x.format))


def _split(builder: Builder, x: Tensor, sizes: list[int], dim: int) -> aclnn.TensorList:
    (axis,), after = _axes(dim, x.ndim), x.ndim
    starts = np.cumsum([0, *sizes]).tolist()
    return aclnn.TensorList(
        _slice(
            builder, x, ([0] * axis + [start] + [0] * after)[: x.ndim], ([-1] * axis + [size] + [-1] * after)[: x.ndim]
        )
        for start, size in zip(starts, sizes, strict=False)
    )


def _concatenate(builder: Builder, tensors: list[Tensor], dim: int, code: int | None = None) -> Tensor:
    first, (axis,) = tensors[0], _axes(dim, tensors[0].ndim)
    shape = [sum(one.shape[axis] for one in tensors) if index == axis else n for index, n in enumerate(first.shape)]
    whole, start = builder.empty(shape, first.dtype if code is None else ge.dtype_of(code)), 0
    for one in tensors:
        part = whole[(*[slice(None)] * axis, slice(start, start := start + one.shape[axis]))]
        builder.copy(primitives.cast(builder, one, whole.dtype), part)
    return whole


def _fill(builder: Builder, _dims: Tensor, value: Tensor, shape: list[int]) -> Tensor:
    return builder.copy(value.view(()).expand(shape), builder.empty(shape, value.dtype))


def _reformat(_: Builder | None, x: Tensor, code: int) -> Tensor:
    return x if x.format == code else replace(x, format=ge.format_of(code))


def _trans_data(_: Builder, x: Tensor, code: int, _groups: int) -> Tensor:
    if x.format != code:
        raise UnsupportedError(f"l0op::TransData from {x.format.name} to {ge.format_name(code)} is not modelled")
    return x


def _promoted(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(builder: Builder, x: Tensor, y: Tensor, *rest: Any) -> Tensor:
        dtype = primitives.promote_types(x.dtype, required(y, "the second operand").dtype)
        return operation(
            builder, *(one if one.dtype is dtype else primitives.cast(builder, one, dtype) for one in (x, y)), *rest
        )

    return call


def _with_numpy(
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


def _add_numpy(path: str, declaration: str, compute: Callable[..., Any], dtype: DType | int = 0) -> None:
    """`compute` gets the arguments in order. The result has `dtype`, or that of the tensor at that position."""
    name = declaration.partition("(")[0]

    def target(builder: Builder, *arguments: Any) -> Any:
        tensors = [one for one in arguments if isinstance(one, Tensor)]

        def bound(*arrays: Any) -> Any:
            remaining = iter(arrays)
            return compute(
                *(next(remaining) if isinstance(one, Tensor) else getattr(one, "value", one) for one in arguments)
            )

        return _with_numpy(builder, name, bound, tensors, tensors[dtype].dtype if isinstance(dtype, int) else dtype)

    _add(f"level0/{path}", declaration, target)


def _reduce(function: Callable[..., Any], x: Any, dims: list[int], keeps: bool, empty_is_none: bool = False) -> Any:
    return (
        x
        if empty_is_none and not dims
        else function(x, _axes(dims, x.ndim) if dims and x.ndim else None, keepdims=keeps)
    )


def _cumsum(x: Any, dim: Any, exclusive: bool = False, reverse: bool = False) -> Any:
    flip = partial(np.flip, axis=dim.item()) if reverse else np.asarray
    sums = np.cumsum(flip(x), dim.item())
    if exclusive:
        sums = np.roll(sums, 1, dim.item())
        np.moveaxis(sums, dim.item(), 0)[:1] = 0
    return flip(sums)


def _sort(builder: Builder, x: Tensor, count: int | None, dim: int, descending: bool, code: int) -> Any:
    def compute(values: Any) -> tuple[Any, Any]:
        flip = partial(np.flip, axis=dim) if descending else np.asarray
        order = flip(np.argsort(flip(values), dim, kind="stable"))
        order = (values.shape[dim] - 1 - order if descending else order).take(range(values.shape[dim])[:count], dim)
        return np.take_along_axis(values, order, dim), order

    return _with_numpy(builder, "Sort", compute, [x], x.dtype, ge.dtype_of(code))


def _arange(builder: Builder, start: Scalar, _end: Scalar, step: Scalar, out: Tensor, _closed: bool) -> Any:
    return _with_numpy(builder, "Range", lambda: start.value + step.value * np.arange(out.size), [], out.dtype)


def _pad(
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

    return _with_numpy(builder, "Pad", compute, [x, value] if value else [x], x.dtype)


def _gather(x: Any, axis: int, indices: Any, batch_dims: int, _negative: bool) -> Any:
    if batch_dims:
        return np.stack(
            [_gather(a, axis % x.ndim - 1, b, batch_dims - 1, True) for a, b in zip(x, indices, strict=True)]
        )
    return np.take(x, indices, axis)


_target: Callable[..., Any]
_compute: Any
_INTEGERS = ("int64_t dim", "I dim")
for _path, _declaration, _target in (
    ("aclnn_kernels/contiguous", "Contiguous(T x, E)", primitives.contiguous),
    ("aclnn_kernels/cast", "Cast(T x, op::DataType to, E)", lambda b, x, to: primitives.cast(b, x, ge.dtype_of(to))),
    ("aclnn_kernels/reshape", "Reshape(T x, const op::Shape& shape, E)", primitives.reshape),
    ("aclnn_kernels/reshape", "Reshape(T x, I shape, E)", primitives.reshape),
    ("aclnn_kernels/transpose", "Transpose(T x, I axes, E)", primitives.transpose),
    ("aclnn_kernels/slice", "Slice(T x, I offsets, I sizes, E)", _slice),
    ("level0/broadcast_to", "BroadcastTo(T x, I shape, E)", primitives.broadcast),
    ("level0/broadcast_to", "BroadcastTo(T x, T y, T shape, E)", lambda b, x, y, _: b.copy(x.expand(y.shape), y)),
    (
        "aclnn_kernels/transpose",
        "Transpose(T x, T y, T axes, E)",
        lambda b, x, y, axes: b.copy(x.permute(_listed(axes)), y),
    ),
    (
        "aclnn_kernels/slice",
        "Slice(T x, T y, T offsets, T sizes, E)",
        lambda builder, x, y, *bounds: builder.copy(_slice(builder, x, *map(_listed, bounds)), y),
    ),
    ("level0/expand", "Expand(T x, I shape, E)", primitives.broadcast),
    ("level0/fill", "Fill(T dims, T value, I shape, E)", _fill),
    ("level0/ones_like", "OnesLike(T x, E)", lambda builder, x: primitives.fill(builder, x.shape, 1, x.dtype)),
    ("level0/zero_op", "ZerosLike(T x, E)", lambda builder, x: primitives.fill(builder, x.shape, 0, x.dtype)),
    ("level0/add", "Add(T x, T y, E)", _promoted(primitives.add)),
    ("level0/sub", "Sub(T x, T y, E)", _promoted(primitives.sub)),
    ("level0/mul", "Mul(T x, T y, E)", _promoted(primitives.mul)),
    ("level0/realdiv", "RealDiv(T x, T y, E)", _promoted(primitives.div)),
    ("level0/axpy", "Axpy(T x, T y, float alpha, E)", _promoted(primitives.axpy)),
    ("level0/sqrt", "Sqrt(T x, E)", primitives.sqrt),
    *(("level0/squeeze", f"SqueezeNd(T x, {dim}, E)", _squeeze) for dim in _INTEGERS),
    *(("level0/unsqueeze", f"UnsqueezeNd(T x, {dim}, E)", _unsqueeze) for dim in _INTEGERS),
):
    _add(_path, _declaration, _unstored(_target))
for _path, _declaration, _target in (
    ("aclnn_kernels/contiguous", "ViewCopy(T x, T y, E)", _view_copy),
    ("aclnn_kernels/transdata", "ReFormat(T x, const op::Format& format, E = nullptr)", _reformat),
    ("aclnn_kernels/transdata", "TransData(T x, op::Format format, int64_t groups, E)", _trans_data),
    ("aclnn_kernels/transdata", "TransDataSpecial(T x, op::Format format, int64_t groups, E)", _trans_data),
    ("aclnn_kernels/pad", "Pad(T x, T paddings, E)", _pad),
    ("level0/padv3", "PadV3(T x, T paddings, T value, const std::string& mode, bool paired, E)", _pad),
    ("level0/tensor_move", "TensorMove(T x, T y, E)", _view_copy),
    ("level0/tensor_move", "TensorMoveAiCore(T x, T y, E)", _view_copy),
    ("level0/split_v", "L SplitV(T x, I sizes, int64_t dim, E)", _split),
    ("level0/concat", "aclTensor* ConcatD(L tensors, int64_t dim, E)", _concatenate),
    ("level0/concat", "aclTensor* ConcatD(L tensors, int64_t dim, op::DataType type, E)", _concatenate),
    ("level0/arange", "Arange(S start, S end, S step, T out, bool closed, E)", _arange),
    (
        "level0/sort",
        f"const {_PAIR} Sort(T x, int64_t dim, bool descending, bool stable, op::DataType type, E)",
        lambda builder, x, dim, descending, _, code: _sort(builder, x, None, dim, descending, code),
    ),
    (
        "level0/topk",
        f"{_PAIR} Topk(T x, int64_t k, int64_t dim, bool largest, bool sorted, op::DataType type, E)",
        lambda builder, x, count, dim, largest, _, code: _sort(builder, x, count, dim, largest, code),
    ),
):
    _add(_path, _declaration, _target)

for _name, _compute in {"Abs": np.abs, "Exp": np.exp, "Neg": np.negative, "Rsqrt": lambda x: 1 / np.sqrt(x)}.items():
    _add_numpy(_name.lower(), f"{_name}(T x, E)", _compute)
for _name, _compute in {"Maximum": np.maximum, "Minimum": np.minimum, "Pow": np.power, "Mod": np.fmod}.items():
    _add_numpy(_name.lower(), f"{_name}(T x, T y, E)", _compute)
for _path in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and", "logical_or"):
    _add_numpy(_path, f"{_path.title().replace('_', '')}(T x, T y, E)", getattr(np, _path), bool_)
for _name, _compute in {"SumOp": np.sum, "Mean": np.mean, "Min": np.min, "Max": np.max, "Any": np.any}.items():
    _path = f"reduce_{_name.lower().replace('op', '_op')}"
    _add_numpy(_path, f"Reduce{_name}(T x, I dims, bool keeps, E)", partial(_reduce, _compute))
_add_numpy("reduce_mean", "ReduceMean(T x, I dims, bool keeps, bool empty_is_none, E)", partial(_reduce, np.mean))
_add_numpy("div", "Div(T x, T y, E)", lambda x, y: x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y)
_add_numpy("muls", "Muls(T x, float alpha, E)", lambda x, alpha: x * float32.numpy.type(alpha))
_add_numpy(
    "log",
    "Log(T x, float base, float scale, float shift, E)",
    lambda x, base, scale, shift: np.log(shift + scale * x) / (np.log(base) if base > 0 else 1),
)
_add_numpy("select", "SelectV2(T condition, T x, T y, E)", np.where, 1)
_add_numpy("masked_fill", "MaskedFill(T x, T mask, T value, E)", lambda x, mask, value: np.where(mask, value.item(), x))
_add_numpy("threshold", "Threshold(T x, S limit, S value, E)", lambda x, limit, value: np.where(x <= limit, value, x))
_add_numpy("dot", "Dot(T x, T y, E)", np.dot)
_add_numpy("cumsum", "Cumsum(T x, T dim, E)", _cumsum)
_add_numpy("cumsum", "Cumsum(T x, T dim, bool exclusive, bool reverse, E)", _cumsum)
_add_numpy("gather_v2", "GatherV2(T x, int64_t axis, T indices, E, int batch_dims = 0, bool negative = false)", _gather)
_add_numpy(
    "gather_elements",
    "GatherElements(T x, int64_t dim, T index, E)",
    lambda x, dim, index: x[
        tuple(index if axis == dim % x.ndim else grid for axis, grid in enumerate(np.indices(index.shape, sparse=True)))
    ],
)

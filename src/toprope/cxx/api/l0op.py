"""The `l0op` functions of CANN's own operators, which op_api code chains. A folder's function of that name wins."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from toprope.cxx.api import ge
from toprope.cxx.classes import ClassHeader
from toprope.cxx.folders import l0
from toprope.cxx.folders.executors import OpenExecutor, values_of
from toprope.cxx.host_calls import required
from toprope.dtypes import DType, bool_, float32
from toprope.ops import primitives
from toprope.runtime.builder import Builder
from toprope.runtime.tensors import Tensor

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

        return l0.with_numpy(builder, name, bound, tensors, tensors[dtype].dtype if isinstance(dtype, int) else dtype)

    _add(f"level0/{path}", declaration, target)


_target: Any
_compute: Any
_INTEGERS = ("int64_t dim", "I dim")
for _path, _declaration, _target in (
    ("aclnn_kernels/contiguous", "Contiguous(T x, E)", primitives.contiguous),
    ("aclnn_kernels/cast", "Cast(T x, op::DataType to, E)", lambda b, x, to: primitives.cast(b, x, ge.dtype_of(to))),
    ("aclnn_kernels/reshape", "Reshape(T x, const op::Shape& shape, E)", primitives.reshape),
    ("aclnn_kernels/reshape", "Reshape(T x, I shape, E)", primitives.reshape),
    ("aclnn_kernels/transpose", "Transpose(T x, I axes, E)", primitives.transpose),
    ("aclnn_kernels/slice", "Slice(T x, I offsets, I sizes, E)", l0.sliced),
    ("level0/broadcast_to", "BroadcastTo(T x, I shape, E)", primitives.broadcast),
    ("level0/broadcast_to", "BroadcastTo(T x, T y, T shape, E)", lambda b, x, y, _: b.copy(x.expand(y.shape), y)),
    (
        "aclnn_kernels/transpose",
        "Transpose(T x, T y, T axes, E)",
        lambda b, x, y, axes: b.copy(x.permute(l0.values_in(axes)), y),
    ),
    (
        "aclnn_kernels/slice",
        "Slice(T x, T y, T offsets, T sizes, E)",
        lambda builder, x, y, *bounds: builder.copy(l0.sliced(builder, x, *map(l0.values_in, bounds)), y),
    ),
    ("level0/expand", "Expand(T x, I shape, E)", primitives.broadcast),
    ("level0/fill", "Fill(T dims, T value, I shape, E)", l0.filled),
    ("level0/ones_like", "OnesLike(T x, E)", lambda builder, x: primitives.fill(builder, x.shape, 1, x.dtype)),
    ("level0/zero_op", "ZerosLike(T x, E)", lambda builder, x: primitives.fill(builder, x.shape, 0, x.dtype)),
    ("level0/add", "Add(T x, T y, E)", l0.promoted(primitives.add)),
    ("level0/sub", "Sub(T x, T y, E)", l0.promoted(primitives.sub)),
    ("level0/mul", "Mul(T x, T y, E)", l0.promoted(primitives.mul)),
    ("level0/realdiv", "RealDiv(T x, T y, E)", l0.promoted(primitives.div)),
    ("level0/axpy", "Axpy(T x, T y, float alpha, E)", l0.promoted(primitives.axpy)),
    ("level0/sqrt", "Sqrt(T x, E)", primitives.sqrt),
    *(("level0/squeeze", f"SqueezeNd(T x, {dim}, E)", l0.squeeze) for dim in _INTEGERS),
    *(("level0/unsqueeze", f"UnsqueezeNd(T x, {dim}, E)", l0.unsqueeze) for dim in _INTEGERS),
):
    _add(_path, _declaration, _unstored(_target))
for _path, _declaration, _target in (
    ("aclnn_kernels/contiguous", "ViewCopy(T x, T y, E)", l0.view_copy),
    ("aclnn_kernels/transdata", "ReFormat(T x, const op::Format& format, E = nullptr)", l0.reformat),
    ("aclnn_kernels/transdata", "TransData(T x, op::Format format, int64_t groups, E)", l0.trans_data),
    ("aclnn_kernels/transdata", "TransDataSpecial(T x, op::Format format, int64_t groups, E)", l0.trans_data),
    ("aclnn_kernels/pad", "Pad(T x, T paddings, E)", l0.pad),
    ("level0/padv3", "PadV3(T x, T paddings, T value, const std::string& mode, bool paired, E)", l0.pad),
    ("level0/tensor_move", "TensorMove(T x, T y, E)", l0.view_copy),
    ("level0/tensor_move", "TensorMoveAiCore(T x, T y, E)", l0.view_copy),
    ("level0/split_v", "L SplitV(T x, I sizes, int64_t dim, E)", l0.split),
    ("level0/concat", "aclTensor* ConcatD(L tensors, int64_t dim, E)", l0.concatenate),
    ("level0/concat", "aclTensor* ConcatD(L tensors, int64_t dim, op::DataType type, E)", l0.concatenate),
    ("level0/arange", "Arange(S start, S end, S step, T out, bool closed, E)", l0.arange),
    (
        "level0/sort",
        f"const {_PAIR} Sort(T x, int64_t dim, bool descending, bool stable, op::DataType type, E)",
        lambda builder, x, dim, descending, _, code: l0.sort(builder, x, None, dim, descending, code),
    ),
    (
        "level0/topk",
        f"{_PAIR} Topk(T x, int64_t k, int64_t dim, bool largest, bool sorted, op::DataType type, E)",
        lambda builder, x, count, dim, largest, _, code: l0.sort(builder, x, count, dim, largest, code),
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
    _add_numpy(_path, f"Reduce{_name}(T x, I dims, bool keeps, E)", partial(l0.reduce, _compute))
_add_numpy("reduce_mean", "ReduceMean(T x, I dims, bool keeps, bool empty_is_none, E)", partial(l0.reduce, np.mean))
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
_add_numpy("cumsum", "Cumsum(T x, T dim, E)", l0.cumsum)
_add_numpy("cumsum", "Cumsum(T x, T dim, bool exclusive, bool reverse, E)", l0.cumsum)
_add_numpy(
    "gather_v2", "GatherV2(T x, int64_t axis, T indices, E, int batch_dims = 0, bool negative = false)", l0.gather
)
_add_numpy(
    "gather_elements",
    "GatherElements(T x, int64_t dim, T index, E)",
    lambda x, dim, index: x[
        tuple(index if axis == dim % x.ndim else grid for axis, grid in enumerate(np.indices(index.shape, sparse=True)))
    ],
)

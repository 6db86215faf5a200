"""aclOpExecutor, and the functions behind the macros that add launches to it."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from toprope.cxx import bridge
from toprope.cxx.api import aclnn, ge
from toprope.cxx.api.op_types import ARRAYS, ITEMS
from toprope.cxx.classes import ClassHeader
from toprope.cxx.folders import executors
from toprope.cxx.folders.executors import Array, OpenExecutor, values_of
from toprope.dtypes import DTYPES
from toprope.runtime.tensors import Scalar, Tensor

header = ClassHeader(__name__, '#include "toprope/op_types.h"', reports=True)

_FORMAT = "op::Format format = op::Format::FORMAT_ND"
_BOTH = "const op::Shape& stored, const op::Shape& shape, op::DataType type, op::Format format, op::Format original"
_FROM = "const aclTensor* tensor, const op::Shape& shape"


def _allocate(
    executor: OpenExecutor, stored: list[int], shape: list[int], *codes: int, on_host: bool = False
) -> Tensor:
    dtype, layout = ge.dtype_of(codes[0]), ge.format_of(codes[1])
    if on_host:
        return executor.own(replace(executor.host_tensor(np.zeros(shape), dtype), format=layout))
    tensor = executor.builder.empty(shape, dtype, layout)
    tensor.storage_shape = None if stored == shape else tuple(stored)
    return executor.own(tensor)


def _view(
    executor: OpenExecutor, tensor: Tensor, shape: list[int], stored: Sequence[int], strides: Sequence[int], offset: int
) -> Tensor:
    layout = Tensor.at(0, shape, tensor.dtype, strides or None, offset, tensor.format, stored or None)
    return executor.own(replace(layout, storage=tensor.storage))


def _to_tensor(executor: OpenExecutor, values: Any, code: int) -> Tensor | None:
    listed = [values.value] if isinstance(values, Scalar) else values_of(values)
    return None if listed is None else executor.own(executor.host_tensor(listed, ge.dtype_of(code)))


with header.wrapper("aclOpExecutor"):
    for _name, _on_host in {"AllocTensor": False, "AllocHostTensor": True}.items():
        header.declare(f"aclTensor* {_name}({_BOTH})", partial(_allocate, on_host=_on_host))
        header.text(f"""aclTensor* {_name}(const op::Shape& shape, op::DataType type, {_FORMAT})
            {{ return {_name}(shape, shape, type, format, format); }}""")
    header.declare_all(
        {
            "aclTensor* AllocTensor(op::DataType type, op::Format format, op::Format original)": lambda one, *codes: (
                _allocate(one, [], [], *codes)
            ),
            "aclTensor* ConvertToTensor(const toprope::Object& values, op::DataType type)": _to_tensor,
            f"aclTensor* CreateView({_FROM}, const op::Shape& stored, const op::Strides& steps, int64_t offset)": _view,
            f"aclTensor* CreateView({_FROM}, int64_t offset)": lambda one, tensor, shape, offset: _view(
                one, tensor, shape, (), (), offset
            ),
            "aclScalar* AllocScalar(const void* data, op::DataType type)": lambda one, data, code: one.own(
                aclnn.create_scalar(data, ge.dtype_of(code))
            ),
            "uint64_t GetWorkspaceSize()": lambda executor: executor.close("best").workspace_size,
            "uint64_t GetLinearWorkspaceSize()": lambda executor: executor.close("linear").workspace_size,
            "void UpdateTensorAddr(void* workspace, size_t size)": OpenExecutor.place,
            "void* GetWorkspaceAddr() const": lambda executor: executor.workspace[0],
            "void SetStream(aclrtStream stream)": lambda executor, stream: setattr(executor, "stream", stream),
            "aclrtStream GetStream() const": lambda executor: executor.stream,
            "aclnnStatus Run()": OpenExecutor.run_as_placed,
            "aclnnStatus SetRepeatable()": lambda executor: executor.close().make_repeatable(),
            "bool IsRepeatable() const": lambda executor: executor.repeatable,
            "void AbandonCache(bool disableRepeat = false)": OpenExecutor.abandon_cache,
        }
    )
    header.text("void AddTensorRelation(const aclTensor*, const aclTensor*) {}  // views share their storage anyway")
    for _name in ("AllocHostTensor", "ConvertToTensor"):
        header.text(f"""template <typename T> aclTensor* {_name}(const T* values, uint64_t size, op::DataType type)
            {{ return ConvertToTensor(std::vector<T>(values, values + size), type); }}""")
    for _dtype in DTYPES:
        _type = {"half": "op::fp16_t", "bfloat16_t": "op::bfloat16"}.get(_dtype.cxx, _dtype.cxx)
        if _dtype.bits >= 8:
            header.text(
                f"aclScalar* AllocScalar({_type} value) {{ return AllocScalar(&value, op::DataType({_dtype.code})); }}"
            )
    for _name, _item in ARRAYS.items():
        header.declare(
            f"acl{_name}Array* Alloc{_name}Array(const {_item}* values, uint64_t size)",
            partial(lambda item, one, at, size: one.own(Array(item, at, size)), ITEMS[_item]),
        )
    for _name, _kind in {"Tensor": aclnn.TensorList, "Scalar": aclnn.ScalarList}.items():
        header.declare(
            f"acl{_name}List* Alloc{_name}List(const acl{_name}* const* members, uint64_t size)",
            partial(
                lambda kind, one, at, size: one.own(kind(map(bridge.target, Array(ctypes.c_size_t, at, size)))), _kind
            ),
        )

header.declare(
    "aclnnStatus CommonOpExecutorRun(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream stream)",
    executors.run,
)
with header.namespace("toprope"):
    _CALL = "const char* op, aclOpExecutor* executor, std::initializer_list<Object> groups"
    header.declare_all(
        {
            "aclOpExecutor* open_executor(const char* name)": OpenExecutor,
            "void close_executor(aclOpExecutor* executor, bool is_kept)": OpenExecutor.leave,
            "Object group(const char* kind, std::initializer_list<Object> values)": lambda *group: group,
            "aclnnStatus infer_shape(const char* op, std::initializer_list<Object> groups)": executors.infer_shape,
            f"aclnnStatus add_launch({_CALL})": executors.launch,
            f"aclnnStatus add_aicpu_launch({_CALL})": partial(executors.launch, on_aicpu=True),
            "aclnnStatus add_dsa_launch(const char* op)": executors.refuse_dsa,
        }
    )

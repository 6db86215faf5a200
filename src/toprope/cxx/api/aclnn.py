"""aclnn/acl_meta.h: tensors, scalars, arrays, lists and executors, on the Python runtime."""

import ctypes
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from itertools import product
from typing import Any

from toprope.cxx import bridge
from toprope.cxx.api import acl
from toprope.cxx.codecs import snake_case
from toprope.cxx.host_calls import HostHeader, required
from toprope.dtypes import DType
from toprope.engine.memory import bytes_at
from toprope.runtime.executor import Executor
from toprope.runtime.status import Status, invalid
from toprope.runtime.streams import Stream
from toprope.runtime.tensors import Format, Scalar, Tensor

header = HostHeader(__name__, '#include "toprope/acl.h"')
ALIASES = {"toprope/aclnn.h": "aclnn/acl_meta.h aclnn/aclnn_base.h"}

_STATUS_NAMES = {
    Status.PARAM_NULLPTR: "PARAM_NULLPTR",
    Status.PARAM_INVALID: "PARAM_INVALID",
    Status.RUNTIME_ERROR: "RUNTIME_ERROR",
    Status.INNER: "INNER",
    Status.INFERSHAPE_ERROR: "INNER_INFERSHAPE_ERROR",
    Status.TILING_ERROR: "INNER_TILING_ERROR",
    Status.FIND_KERNEL_ERROR: "INNER_FIND_KERNEL_ERROR",
    Status.INNER_NULLPTR: "INNER_NULLPTR",
}
_spent: deque[Executor] = deque()  # their handles last a while, so that a second run can be explained
_KEPT_SPENT = 256


class TensorList(list[Tensor]):
    pass


class ScalarList(list[Scalar]):
    pass


def run(workspace: int, size: int, executor: Executor | None, stream: Stream | None) -> None:
    """The second phase of any operator."""
    executor = required(executor, "the executor")
    acl.submit(stream, executor.plan.name, partial(_run, workspace, size, executor))


def _run(workspace: int, size: int, executor: Executor, stream: Stream) -> None:
    executor.run(workspace or None, stream, size=size)
    if not executor.repeatable:
        _retire(executor)


def _retire(executor: Executor) -> None:
    _spent.append(executor)
    if len(_spent) > _KEPT_SPENT:
        bridge.release(_spent.popleft())


def _destroy_executor(executor: Executor | None) -> None:
    executor = required(executor, "the executor", Status.INNER_NULLPTR)
    executor.destroy()
    _retire(executor)


def _create_tensor(
    shape: list[int] | None,
    rank: int,
    dtype: DType,
    strides: list[int] | None,
    offset: int,
    format: Format,
    stored: list[int] | None,
    stored_rank: int,
    address: int,
) -> Tensor:
    return Tensor.at(
        address,
        required(shape, "the shape"),
        dtype,
        strides,
        offset,
        format,
        required(stored, "the storage shape") or None,
    )


def _init_tensor(tensor: Tensor | None, **layout: Any) -> None:
    new = _create_tensor(**layout)
    for field in fields(new):
        setattr(required(tensor, "the tensor"), field.name, getattr(new, field.name))


def create_scalar(value: int, dtype: DType) -> Scalar:
    return Scalar(
        bytes_at(required(value or None, "the scalar's value"), dtype.size).view(dtype.numpy)[0].item(), dtype
    )


def _destroy(value: Any) -> None:
    for member in value if isinstance(value, TensorList | ScalarList) else ():
        bridge.release(member)
    bridge.release(value)


def _new_array(values: Sequence[int]) -> tuple[int, int]:
    """A copy for the caller to delete, and its length."""
    allocate = bridge.runtime()["_Znam"]  # operator new[]
    allocate.restype = ctypes.c_size_t
    address = allocate(ctypes.c_size_t(8 * len(values)))
    (ctypes.c_int64 * len(values)).from_address(address)[:] = list(values)
    return address, len(values)


def _refresh(
    method: str, executor: Executor | None, index: int, tensor: Tensor | None, address: int, *position: int
) -> None:
    executor = required(executor, "the executor", Status.INNER_NULLPTR)
    tensor = required(tensor, "the tensor", Status.INNER_NULLPTR)
    if executor.plan.composite:
        executor.move(tensor, address)
    else:
        getattr(executor, method)(index, *position, address)
        tensor.storage.move(address)


def _refresh_member(
    method: str, executor: Executor | None, index: int, position: int, tensors: TensorList | None, address: int
) -> None:
    if position >= len(listed := required(tensors, "the list", Status.INNER_NULLPTR)):
        raise invalid(f"there is no list member {position}: the list has {len(listed)}")
    _refresh(method, executor, index, listed[position], address, position)


def _getter(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: read(required(value, "the argument"))


header.text("using aclnnStatus = int32_t;\n#define OK 0\n#define ACLNN_SUCCESS 0\n#define ACLNN_API")
header.text("\n".join(f"#define ACLNN_ERR_{name} {int(code)}" for code, name in _STATUS_NAMES.items()))
header.handle("aclOpExecutor", Executor)
_KINDS = {"Tensor": Tensor, "Scalar": Scalar, "TensorList": TensorList, "ScalarList": ScalarList}
_ARRAYS = {"IntArray": "int64_t", "FloatArray": "float", "BoolArray": "bool"}
for _name, _kind in (_KINDS | dict.fromkeys(_ARRAYS, list)).items():
    header.handle(f"acl{_name}", _kind)
    header.function(f"aclnnStatus aclDestroy{_name}(const acl{_name}* value)", _destroy)
for _name, _item in (_ARRAYS | {"TensorList": "aclTensor* const", "ScalarList": "aclScalar* const"}).items():
    header.function(
        f"acl{_name}* aclCreate{_name}(const {_item} values[size], uint64_t size)",
        partial(lambda kind, values, size: kind(required(values, "the array")), _KINDS.get(_name, list)),
    )
    header.function(f"aclnnStatus aclGet{_name}Size(const acl{_name}* value, out uint64_t* size)", _getter(len))

_LAYOUT = """const int64_t shape[rank], uint64_t rank, aclDataType dtype, const int64_t strides[rank], int64_t offset,
    aclFormat format, const int64_t stored[stored_rank], uint64_t stored_rank, void* address"""
header.function(f"aclTensor* aclCreateTensor({_LAYOUT})", _create_tensor)
header.function("aclScalar* aclCreateScalar(void* value, aclDataType dtype)", create_scalar)

_DIMS = "const aclTensor* value, out int64_t** dims, out uint64_t* rank"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "aclnnInit(const char*)": lambda: None,
    "aclnnFinalize()": lambda: None,
    f"aclInitTensor(aclTensor* tensor, {_LAYOUT})": _init_tensor,
    f"aclGetViewShape({_DIMS})": _getter(lambda tensor: _new_array(tensor.shape)),
    f"aclGetViewStrides({_DIMS})": _getter(lambda tensor: _new_array(tensor.strides)),
    f"aclGetStorageShape({_DIMS})": _getter(lambda tensor: _new_array(tensor.storage_shape or ())),
    "aclGetViewOffset(const aclTensor* value, out int64_t* offset)": _getter(lambda tensor: tensor.offset),
    "aclGetFormat(const aclTensor* value, out aclFormat* format)": _getter(lambda tensor: tensor.format),
    "aclGetDataType(const aclTensor* value, out aclDataType* dtype)": _getter(lambda tensor: tensor.dtype),
    "aclGetRawTensorAddr(const aclTensor* value, out void** address)": _getter(lambda tensor: tensor.storage.address),
    "aclSetRawTensorAddr(aclTensor* tensor, void* address)": lambda tensor, address: required(
        tensor, "the tensor"
    ).storage.move(address),
    "aclSetAclOpExecutorRepeatable(aclOpExecutor* executor)": lambda executor: required(
        executor, "the executor", Status.INNER_NULLPTR
    ).make_repeatable(),
    "aclDestroyAclOpExecutor(aclOpExecutor* executor)": _destroy_executor,
}
for _prefix, _side in product(("acl", "Acl"), ("", "Input", "Output")):
    _method, _start = snake_case(f"{_side}TensorAddr"), "TensorAddr(aclOpExecutor* executor, size_t index"
    _FUNCTIONS[f"{_prefix}Set{_side}{_start}, aclTensor* tensor, void* address)"] = partial(_refresh, f"set_{_method}")
    _FUNCTIONS[f"{_prefix}SetDynamic{_side}{_start}, size_t position, aclTensorList* tensors, void* address)"] = (
        partial(_refresh_member, f"set_dynamic_{_method}")
    )
for _declaration, _target in _FUNCTIONS.items():
    header.function(f"aclnnStatus {_declaration}", _target)

"""aclTensor, aclScalar and their arrays and lists, as the classes that op_api code knows."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from toprope.cxx import bridge
from toprope.cxx.api import ge
from toprope.cxx.classes import ClassHeader
from toprope.cxx.folders import executors
from toprope.cxx.folders.executors import Array, converted, detail, values_of
from toprope.dtypes import DTYPES
from toprope.runtime.inference import Constant
from toprope.runtime.status import invalid
from toprope.runtime.tensors import Scalar, Tensor, row_major

header = ClassHeader(__name__, '#include "toprope/aclnn.h"\n#include "toprope/op_host.h"', reports=True)

_SOCS = """ASCEND910 ASCEND910B ASCEND910_93 ASCEND950 ASCEND910E ASCEND310 ASCEND310P ASCEND310B ASCEND310C
    ASCEND610LITE KIRINX90 KIRIN9030 RESERVED_VERSION"""
SOC_CODES = {name: code for code, name in enumerate(_SOCS.split())}
_MODES = """DEFAULT HIGH_PERFORMANCE HIGH_PRECISION SUPER_PERFORMANCE SUPPORT_OUT_OF_BOUND_INDEX
    ENABLE_FLOAT32_EXECUTION ENABLE_HI_FLOAT32_EXECUTION KEEP_FP16"""
ARRAYS = {"Int": "int64_t", "Float": "float", "Bool": "bool"}
ITEMS: dict[str, Any] = {"int64_t": ctypes.c_int64, "float": ctypes.c_float, "bool": ctypes.c_bool}


@cache
def _lasting(item: Any, values: tuple[Any, ...]) -> Any:
    return (item * len(values))(*values)


def _array_data(item: Any, array: list[Any], index: int | None = None) -> int:
    if index is not None and index >= len(array):
        raise invalid(f"there is no element {index}: the array has {len(array)}")
    memory = array.memory if isinstance(array, Array) else _lasting(item, tuple(array))
    return ctypes.addressof(memory) + ctypes.sizeof(item) * (index or 0)


def _scalar_data(scalar: Scalar) -> int:
    assert scalar.dtype
    return ctypes.addressof(_lasting(ctypes.c_uint8, tuple(converted(scalar.value, scalar.dtype).tobytes())))


def _overflows(scalar: Scalar, is_float: bool, low: float, high: float) -> bool:
    return not (low <= scalar.value <= high or (is_float and not np.isfinite(scalar.value)))


def _set_view_shape(tensor: Tensor, shape: list[int]) -> None:
    tensor.shape, tensor.strides = tuple(shape), row_major(tuple(shape))


def _set_data(tensor: Tensor, first: int, values: list[Any]) -> None:
    if not isinstance(tensor.storage, Constant) or first + len(values) > tensor.size:
        raise invalid(f"SetData needs a host tensor of at least {first + len(values)} elements, not {tensor}")
    tensor.numpy().reshape(-1)[first : first + len(values)] = converted(values, tensor.dtype)


def _setter(field: str, convert: Callable[[Any], Any]) -> Callable[[Tensor, Any], None]:
    return lambda tensor, value: setattr(tensor, field, convert(value))


header.text("""#define ACLNN_ERR_INNER_CREATE_EXECUTOR 561101
#define ACLNN_ERR_INNER_NOT_TRANS_EXECUTOR 561102
using rtError_t = int32_t;
constexpr rtError_t RT_ERROR_NONE = 0;""")
with header.namespace("op"):
    header.text(f"""using Shape = gert::Shape; using DataType = ge::DataType; using Format = ge::Format;
using fp16_t = Ops::Base::fp16_t; using bfloat16 = Ops::Base::bfloat16;
constexpr uint64_t MAX_DIM_NUM = {ge.MAX_RANK};
template <typename T, size_t = 0>  // a vector of bool has no data()
using FVector = std::conditional_t<std::is_same_v<T, bool>, std::basic_string<bool>, std::vector<T>>;
using Strides = FVector<int64_t>; using ShapeVector = Strides;
enum TensorPlacement {{ kOnDeviceHbm, kOnHost }};
enum CoreType {{ AI_CORE, AI_CPU }};
enum class OpExecMode : uint32_t {{ OP_EXEC_MODE_DEFAULT, OP_EXEC_MODE_HF32 }};
namespace internal {{ struct AicpuTaskSpace {{ template <typename... Args> AicpuTaskSpace(Args...) {{}}
    void SetRef(size_t, bool = true) {{}} }}; }}""")
    header.enum(SOC_CODES | {"ASCEND910_95": SOC_CODES["ASCEND950"]}, "SocVersion")
    header.enum({f"IMPL_MODE_{name}": 1 << bit for bit, name in enumerate(_MODES.split())}, "OpImplMode")
header.text("namespace ge { enum { DEPEND_IN_SHAPE = 1, DEPEND_CONST_VALUE, DEPEND_SHAPE_RANGE, DEPEND_COMPUTE }; }")

with header.wrapper("aclTensor"):
    header.declare_all(
        {
            "const op::Shape& GetViewShape() const": lambda tensor: ge.shape_address(tensor.shape),
            "const op::Shape& GetStorageShape() const": lambda one: ge.shape_address(one.storage_shape or one.shape),
            "const op::Shape& GetOriginalShape() const": lambda one: ge.shape_address(detail(one, "shape")),
            "const op::Strides GetViewStrides() const": lambda tensor: tensor.strides,
            "int64_t GetViewOffset() const": lambda tensor: tensor.offset,
            "int64_t GetStorageOffset() const": lambda _: 0,  # the view's offset is the whole of it
            "op::DataType GetDataType() const": lambda tensor: tensor.dtype.code,
            "op::Format GetStorageFormat() const": lambda tensor: tensor.format,
            "op::Format GetViewFormat() const": partial(detail, name="view format"),
            "op::Format GetOriginalFormat() const": partial(detail, name="original format"),
            "int64_t Numel() const": lambda tensor: tensor.size,
            "int64_t Size() const": lambda tensor: tensor.size,
            "bool IsEmpty() const": lambda tensor: not tensor.size,
            "void* GetData() const": lambda tensor: tensor.address,
            "void* GetStorageAddr() const": lambda tensor: tensor.storage.address,
            "op::TensorPlacement GetPlacement() const": lambda tensor: isinstance(tensor.storage, Constant),
            "bool IsFromWorkspace() const": executors.is_in_workspace,
            "ge::AscendString ToString() const": repr,
            "void SetViewShape(const op::Shape& shape) const": _set_view_shape,
            "void SetStorageShape(const op::Shape& shape) const": _setter("storage_shape", tuple),
            "void SetOriginalShape(const op::Shape& shape) const": partial(executors.set_detail, "shape"),
            "void SetViewStrides(const op::Strides& strides) const": _setter("strides", tuple),
            "void SetViewOffset(int64_t offset) const": _setter("offset", int),
            "void SetDataType(op::DataType type) const": _setter("dtype", ge.dtype_of),
            "void SetStorageFormat(op::Format format) const": _setter("format", ge.format_of),
            "void SetViewFormat(op::Format format) const": partial(executors.set_detail, "view format"),
            "void SetOriginalFormat(op::Format format) const": partial(executors.set_detail, "original format"),
            "void SetStorageAddr(void* address) const": executors.set_address,
            "void SetValues(int64_t first, const toprope::Object& values) const": _set_data,
        }
    )
    header.text("""void SetFromWorkspace(bool) const {}  // SetStorageAddr says all
template <typename T> void SetData(int64_t index, T value, op::DataType)
{ SetValues(index, std::vector<T>{value}); }""")
    for _name in ("", "Int", "Float", "Bool", "Fp16", "Bf16"):
        header.text(f"""template <typename T> void Set{_name}Data(const T* values, uint64_t size, op::DataType)
            {{ SetValues(0, std::vector<T>(values, values + size)); }}""")

with header.wrapper("aclScalar"):
    header.declare_all(
        {
            "op::DataType GetDataType() const": lambda scalar: scalar.dtype.code,
            "const void* GetData() const": _scalar_data,
            "uint64_t Size() const": lambda scalar: scalar.dtype.size,
            "ge::AscendString ToString() const": lambda scalar: str(scalar.value),
            "bool Overflows(bool is_float, double low, double high) const": _overflows,
        }
    )
    header.text("""template <typename T> bool CheckOverflows() const
    { return Overflows(!std::is_integral_v<T>, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()); }
op::fp16_t ToFp16() const { return ToDouble(); }
op::bfloat16 ToBf16() const { return ToDouble(); }""")
    for _dtype in DTYPES:
        if _dtype.bits >= 8 and _dtype.cxx.startswith(("int", "uint", "float", "double", "bool")):
            header.declare(
                f"{_dtype.cxx} To{_dtype.cxx.removesuffix('_t').capitalize()}() const",
                partial(lambda dtype, scalar: converted(scalar.value, dtype).item(), _dtype),
            )

for _name, _item in ARRAYS.items():
    with header.wrapper(f"acl{_name}Array"):
        header.declare("uint64_t Size() const", len)
        header.declare("ge::AscendString ToString() const", lambda array: str(values_of(array)))
        header.declare(f"const {_item}* GetData() const", partial(_array_data, ITEMS[_item]))
        header.declare(f"{_item}& operator[](uint64_t index) const", partial(_array_data, ITEMS[_item]))
for _name in ("Tensor", "Scalar"):
    with header.wrapper(f"acl{_name}List"):
        header.declare("uint64_t Size() const", len)
        header.declare("ge::AscendString ToString() const", repr)
        header.declare(
            f"const acl{_name}* const* GetData() const",
            lambda members: _array_data(ctypes.c_size_t, list(map(bridge.handle, members))),
        )
        header.declare(
            f"acl{_name}* operator[](uint64_t index) const", lambda all, index: all[index] if index < len(all) else None
        )

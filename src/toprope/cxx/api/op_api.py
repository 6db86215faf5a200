"""What hand-written op_api code is written against: aclTensor and its kin as classes, the executor, and the macros."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from toprope.chips import BLOCK_BYTES
from toprope.cxx import bridge
from toprope.cxx.api import aclnn, ge, op_host, platform
from toprope.cxx.classes import ClassHeader
from toprope.cxx.folders import executors
from toprope.cxx.folders.executors import Array, OpenExecutor, converted, detail, values_of
from toprope.dtypes import BY_CODE, DTYPES, DType
from toprope.ops import primitives
from toprope.runtime.inference import Constant
from toprope.runtime.status import invalid
from toprope.runtime.tensors import Format, Scalar, Tensor, row_major

header = ClassHeader(__name__, '#include "toprope/aclnn.h"\n#include "toprope/op_host.h"', reports=True)

_OPDEV = """op_dfx op_executor op_log make_op_executor shape_utils common_types data_type_utils format_utils op_def
    platform tensor_view_utils framework_op fast_vector small_vector fp16_t bfloat16 op_errno op_arg_def object
    op_config op_cache aicpu/aicpu_task"""
ALIASES = {
    "toprope/op_api.h": " ".join(f"{prefix}opdev/{name}.h" for prefix in ("", "aclnn/") for name in _OPDEV.split())
    + " op_api_prelude.h runtime/context.h"
}
_CHECKS = "aclnn_kernels/common/op_error_check.h"
# A repository may keep its own copy of this header, with further helpers.
FILES = {
    _CHECKS: f"""#include "toprope/op_api.h"
#if __has_include_next(<{_CHECKS}>)
#include_next <{_CHECKS}>
#endif
"""
}

_SOCS = """ASCEND910 ASCEND910B ASCEND910_93 ASCEND950 ASCEND910E ASCEND310 ASCEND310P ASCEND310B ASCEND310C
    ASCEND610LITE KIRINX90 KIRIN9030 RESERVED_VERSION"""
_SOC_CODES = {name: code for code, name in enumerate(_SOCS.split())}
_MODES = """DEFAULT HIGH_PERFORMANCE HIGH_PRECISION SUPER_PERFORMANCE SUPPORT_OUT_OF_BOUND_INDEX ENABLE_FLOAT32_EXECUTION
    ENABLE_HI_FLOAT32_EXECUTION KEEP_FP16"""
_ARRAYS = {"Int": "int64_t", "Float": "float", "Bool": "bool"}
_ITEMS: dict[str, Any] = {"int64_t": ctypes.c_int64, "float": ctypes.c_float, "bool": ctypes.c_bool}
_PLAIN_FORMATS = ("NCHW", "NHWC", "ND", "HWCN", "NDHWC", "NCDHW", "NC", "NCL")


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


def _is_kind(test: Callable[[DType], bool], *others: str) -> Callable[[int], bool]:
    return lambda code: test(BY_CODE[code]) if code in BY_CODE else any(word in ge.type_name(code) for word in others)


def _promote(one: int, other: int) -> int:
    return one if one == other else primitives.promote_types(ge.dtype_of(one), ge.dtype_of(other)).code


def _can_cast(source: int, to: int) -> bool:
    return source == to or primitives.can_cast(ge.dtype_of(source), ge.dtype_of(to))


def _soc_version() -> int:
    return _SOC_CODES[platform.chip().family.upper()]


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
enum CoreType {{ AI_CORE, AI_CPU }};
enum class OpExecMode : uint32_t {{ OP_EXEC_MODE_DEFAULT, OP_EXEC_MODE_HF32 }};
namespace internal {{ struct AicpuTaskSpace {{ template <typename... Args> AicpuTaskSpace(Args...) {{}}
    void SetRef(size_t, bool = true) {{}} }}; }}""")
    header.enum(_SOC_CODES | {"ASCEND910_95": _SOC_CODES["ASCEND950"]}, "SocVersion")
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
            "op::DataType GetDataType() const": lambda tensor: tensor.dtype.code,
            "op::Format GetStorageFormat() const": lambda tensor: tensor.format,
            "op::Format GetViewFormat() const": partial(detail, name="view format"),
            "op::Format GetOriginalFormat() const": partial(detail, name="original format"),
            "int64_t Numel() const": lambda tensor: tensor.size,
            "int64_t Size() const": lambda tensor: tensor.size,
            "bool IsEmpty() const": lambda tensor: not tensor.size,
            "void* GetData() const": lambda tensor: tensor.address,
            "void* GetStorageAddr() const": lambda tensor: tensor.storage.address,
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

for _name, _item in _ARRAYS.items():
    with header.wrapper(f"acl{_name}Array"):
        header.declare("uint64_t Size() const", len)
        header.declare("ge::AscendString ToString() const", lambda array: str(values_of(array)))
        header.declare(f"const {_item}* GetData() const", partial(_array_data, _ITEMS[_item]))
        header.declare(f"{_item}& operator[](uint64_t index) const", partial(_array_data, _ITEMS[_item]))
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
    for _name in ("AllocHostTensor", "ConvertToTensor"):
        header.text(f"""template <typename T> aclTensor* {_name}(const T* values, uint64_t size, op::DataType type)
            {{ return ConvertToTensor(std::vector<T>(values, values + size), type); }}""")
    for _dtype in DTYPES:
        _type = {"half": "op::fp16_t", "bfloat16_t": "op::bfloat16"}.get(_dtype.cxx, _dtype.cxx)
        if _dtype.bits >= 8:
            header.text(
                f"aclScalar* AllocScalar({_type} value) {{ return AllocScalar(&value, op::DataType({_dtype.code})); }}"
            )
    for _name, _item in _ARRAYS.items():
        header.declare(
            f"acl{_name}Array* Alloc{_name}Array(const {_item}* values, uint64_t size)",
            partial(lambda item, one, at, size: one.own(Array(item, at, size)), _ITEMS[_item]),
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

with header.namespace("op"):
    with header.wrapper("PlatformInfo"):
        header.declare_all(
            {
                "SocVersion GetSocVersion() const": lambda _: _soc_version(),
                "const std::string GetSocLongVersion() const": lambda _: platform.chip().name,
                "NpuArch GetCurNpuArch() const": lambda _: 2201,
                "int64_t GetBlockSize() const": lambda _: BLOCK_BYTES,
                "uint32_t GetCubeCoreNum() const": lambda _: platform.chip().cube_cores,
                "uint32_t GetVectorCoreNum() const": lambda _: platform.chip().vector_cores,
                "fe::PlatFormInfos* GetPlatformInfos() const": lambda _: platform,
            }
        )
    _is_number = _is_kind(lambda dtype: dtype.name != "bool", "FLOAT", "INT", "COMPLEX")
    _is_integral = _is_kind(DType.is_int)
    header.declare_all(
        {
            "const PlatformInfo& GetCurrentPlatformInfo()": lambda: platform,
            "ge::AscendString ToString(const Shape& shape)": op_host.shape_text,
            "ge::AscendString ToString(const Strides& strides)": op_host.shape_text,
            "ge::AscendString ToString(DataType type)": ge.type_name,
            "ge::AscendString ToString(aclDataType type)": ge.type_name,
            "ge::AscendString ToString(Format format)": ge.format_name,
            "ge::AscendString ToString(SocVersion soc)": lambda code: list(_SOC_CODES)[code],
            "ge::AscendString ToString(const std::initializer_list<DataType>& types)": lambda codes: (
                f"[{', '.join(map(ge.type_name, codes))}]"
            ),
            "bool CheckType(DataType type, const std::initializer_list<DataType>& types)": lambda one, all: one in all,
            "size_t TypeSize(DataType type)": ge.type_size,
            "int64_t CalcShapeBytes(int64_t size, DataType type, bool ceil = false)": lambda size, code, ceil: (
                (size * ge.dtype_of(code).bits + 7 * ceil) // 8
            ),
            "DataType PromoteType(DataType one, DataType other)": _promote,
            "bool CanCast(DataType from, DataType to)": _can_cast,
            "bool IsFloatingType(DataType type)": _is_kind(DType.is_float, "FLOAT"),
            "bool IsComplexType(DataType type)": _is_kind(lambda _: False, "COMPLEX"),
            "bool IsBasicType(DataType type)": _is_kind(lambda _: True, "FLOAT", "COMPLEX"),
            "bool IsNumberType(DataType type)": _is_number,
            "bool IsRealNumberType(DataType type)": lambda code: _is_number(code) and code in BY_CODE,
            "bool IsIntegralType(DataType type, bool with_bool = false)": lambda code, with_bool: (
                _is_integral(code) or (with_bool and ge.type_name(code) == "DT_BOOL")
            ),
            "DataType ToOpDataType(aclDataType type)": lambda code: ge.UNDEFINED if code < 0 else code,
            "aclDataType ToAclDataType(DataType type)": lambda code: -1 if code == ge.UNDEFINED else code,
            "Format ToOpFormat(aclFormat format)": int,
            "aclFormat ToAclFormat(Format format)": lambda code: code if code in list(Format) else Format.UNDEFINED,
            "Format GetPrimaryFormat(Format format)": lambda code: code & 0xFF,
            "bool IsPrivateFormat(Format format)": lambda code: ge.format_name(code) not in _PLAIN_FORMATS,
            "bool IsContiguous(const aclTensor* tensor)": lambda tensor: tensor is None or tensor.is_contiguous,
            "bool BroadcastInferShape(const Shape& one, const Shape& other, Shape& to)": op_host.broadcast_into,
            "bool CheckBroadcastShape(const Shape& one, const Shape& other)": op_host.broadcast_into,
            "ShapeVector ToShapeVector(const Shape& shape)": list,
            "void ToShape(const ShapeVector& dims, Shape& to)": lambda dims, at: ge.Shape.from_address(at).write(dims),
            "Strides ContiguousStrides(const Shape& shape)": lambda shape: row_major(tuple(shape)),
            "const aclTensor* CopyToNpu(const aclTensor* from, aclOpExecutor* executor)": executors.to_device,
            "const aclTensor* CopyToNpuSync(const aclTensor* from, aclOpExecutor* executor)": executors.to_device,
            "aclnnStatus CopyNpuToNpu(const aclTensor* from, const aclTensor* to, aclOpExecutor* executor)": (
                executors.copy_on_device
            ),
        }
    )

header.text('#include "toprope/op_macros.h"')

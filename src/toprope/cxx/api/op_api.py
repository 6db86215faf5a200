"""All that hand-written op_api code includes, and the helpers of namespace `op`."""

from collections.abc import Callable

from toprope.chips import BLOCK_BYTES
from toprope.cxx.api import ge, op_host, platform
from toprope.cxx.api.op_types import SOC_CODES
from toprope.cxx.classes import ClassHeader
from toprope.cxx.folders import executors
from toprope.dtypes import BY_CODE, DType
from toprope.errors import AclError
from toprope.ops import primitives
from toprope.runtime.tensors import Format, Tensor, row_major

header = ClassHeader(__name__, '#include "toprope/op_executor.h"', reports=True)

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

_HANDLES = "Tensor TensorList Scalar ScalarList IntArray FloatArray BoolArray"
_PLAIN_FORMATS = ("NCHW", "NHWC", "ND", "HWCN", "NDHWC", "NCDHW", "NC", "NCL")


def _is_kind(test: Callable[[DType], bool], *others: str) -> Callable[[int], bool]:
    return lambda code: test(BY_CODE[code]) if code in BY_CODE else any(word in ge.type_name(code) for word in others)


def _promote(one: int, other: int) -> int:
    return one if one == other else primitives.promote_types(ge.dtype_of(one), ge.dtype_of(other)).code


def _can_cast(source: int, to: int) -> bool:
    return source == to or primitives.can_cast(ge.dtype_of(source), ge.dtype_of(to))


def _is_in_bounds(tensor: Tensor) -> bool:
    try:
        tensor.check_bounds("the tensor")
    except AclError:
        return False
    return True


def _are_permuted_alike(tensors: list[Tensor]) -> bool:
    """Whether one order of the axes makes them all dense."""
    first = tensors[0]
    order = sorted(range(first.ndim), key=lambda axis: -first.strides[axis])
    is_alike = all((one.shape, one.strides) == (first.shape, first.strides) for one in tensors)
    return is_alike and first.permute(order).is_contiguous


def _soc_version() -> int:
    return SOC_CODES[platform.chip().family.upper()]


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
            **{f"ge::AscendString ToString(const acl{kind}* value)": repr for kind in _HANDLES.split()},
            "DataType ToDataType(const std::string& name)": lambda name: ge.TYPE_CODES.get(name, ge.UNDEFINED),
            "ge::AscendString ToString(DataType type)": ge.type_name,
            "ge::AscendString ToString(aclDataType type)": ge.type_name,
            "ge::AscendString ToString(Format format)": ge.format_name,
            "ge::AscendString ToString(SocVersion soc)": lambda code: list(SOC_CODES)[code],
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
            "bool Validate(const aclTensor* tensor)": _is_in_bounds,
            "bool CanPickViewAsContiguous(const aclTensor* tensor)": lambda tensor: _are_permuted_alike([tensor]),
            "bool CanPickViewAsContiguous(std::initializer_list<const aclTensor*> tensors)": _are_permuted_alike,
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

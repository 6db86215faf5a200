"""All that an operator's op_host code includes, and the helpers of Ops::Base."""

import ctypes
from collections.abc import Sequence
from itertools import product

import numpy as np

from toprope.chips import BLOCK_BYTES, SYSTEM_WORKSPACE_BYTES
from toprope.cxx.api import ge, platform
from toprope.cxx.api.contexts import Node
from toprope.cxx.api.library_types import UNARY
from toprope.cxx.classes import ClassHeader
from toprope.dtypes import bfloat16, float16

# Operators count on CANN's headers to bring these in.
_STANDARD = """algorithm array bitset cfloat cinttypes climits cmath cstring functional iostream limits map memory
    numeric set sstream string tuple unordered_map unordered_set vector securec.h toprope/logs.h toprope/op_def.h"""
header = ClassHeader(__name__, "\n".join(f"#include <{name}>" for name in _STANDARD.split()))

_CONTEXTS = """tiling_context tiling_parse_context infer_shape_context infer_datatype_context infer_shape_range_context
    kernel_context kernel_run_context extended_kernel_context shape storage_shape storage_format tensor runtime_attrs
    continuous_vector tiling_data compute_node_info"""
_COMMON = """log/log log/error_code util/shape_util util/platform_util util/const_util util/fp16 util/bfloat16
    util/opbase_export tiling_base_util infershape_elewise_util infershape_broadcast_util infershape_reduce_util"""
_OTHERS = """op_host_prelude register/op_def_registry register/op_def register/op_impl_registry
    register/op_impl_kernel_registry register/device_op_impl_registry register/op_config_registry
    register/tilingdata_base platform/platform_info platform/platform_infos_def platform/platform_info_def
    platform/soc_spec register/register_types graph/operator tiling/tiling_api"""
_PROTOTYPE_PARTS = "INPUT OPTIONAL_INPUT DYNAMIC_INPUT OUTPUT DYNAMIC_OUTPUT ATTR REQUIRED_ATTR DATATYPE GRAPH"
_LIBRARIES = {
    "math": f"{UNARY} axpy clamp cumsum exp fmod power round xor",
    "activation": "geglu gelu logsoftmax reglu sigmoid silu softmax swiglu swish",
    "normalization": "batchnorm deepnorm groupnorm layernorm normalize rmsnorm",
    "reduce": "mean reduce sum",
    "sort": "sort topk",
    "pad": "broadcast pad",
    "broadcast": "broadcast",
}
_PREFIXES = ("", "op_common/", "op_host/", "op_common/op_host/")
ALIASES = {
    "toprope/op_host.h": " ".join(
        f"{prefix}{name}.h"
        for prefixes, names in ((("exe_graph/runtime/", "runtime/"), _CONTEXTS), (_PREFIXES, _COMMON), ([""], _OTHERS))
        for prefix, name in product(prefixes, names.split())
    ),
    "toprope/math_util.h": " ".join(f"{prefix}util/math_util.h {prefix}tiling_base_util.h" for prefix in _PREFIXES)
    + " op_kernel/math_util.h op_kernel/platform_util.h",
    "toprope/tiling_steps.h": " ".join(f"{prefix}tiling_base_class.h" for prefix in _PREFIXES),
    "tiling/tiling_api.h": " ".join(
        f"{prefix}/{group}/{name}_tiling.h"
        for prefix in ("tiling", "adv_api")
        for group, names in _LIBRARIES.items()
        for name in names.split()
    ),
}
# Graph mode's declaration of an operator, which host code includes and has no use for.
FILES = {
    "graph/operator_reg.h": """#include "toprope/op_host.h"
#define REG_OP(name) namespace op { static const auto declared_##name = ::toprope::Skipped()
#define OP_END_FACTORY_REG(name) skip(); }
"""
    + "".join(f"#define {name}(...) skip()\n" for name in _PROTOTYPE_PARTS.split())
}


def shape_text(shape: Sequence[int]) -> str:
    return str(list(shape))


def _write_outputs(node: Node, shape: Sequence[int]) -> None:
    for output in node.outputs.descriptions:
        output.origin.write(shape)


def _infer_broadcast(node: Node, count: int = 2) -> bool:
    try:
        shape = np.broadcast_shapes(*(one.origin.read() for one in node.inputs.descriptions[:count]))
    except ValueError:
        return True
    _write_outputs(node, shape)
    return False


def _infer_reduce(node: Node) -> bool:
    """The axes are the second input, and the first attribute keeps them."""
    x, axes = node.inputs.tensors[:2]
    assert x and axes
    reduced = {axis + x.ndim * (axis < 0) for axis in axes.numpy().ravel().tolist()} or set(range(x.ndim))
    keeps = bool(node.attrs) and ctypes.c_bool.from_address(node.attrs[0]).value
    _write_outputs(
        node, [1 if axis in reduced else n for axis, n in enumerate(x.shape) if keeps or axis not in reduced]
    )
    return not reduced <= set(range(x.ndim))


def _read_values(node: Node, index: int, address: int) -> bool:
    """Only a value-dependent input has values in phase one."""
    description = node.inputs.find(index, 0)
    if description and description.address and (tensor := node.inputs.tensors[node.inputs.anchors[index][0]]):
        ge.Shape.from_address(address).write(list(map(int, tensor.numpy().ravel())))
        return True
    return False


def broadcast_into(one: Sequence[int], other: Sequence[int], address: int = 0) -> bool:
    try:
        shape = np.broadcast_shapes(one, other)
    except ValueError:
        return False
    if address:
        ge.Shape.from_address(address).write(shape)
    return True


header.text("""
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define OPBASE_API
#define FUNC_CHECK_SUPPORTED "check_supported"
namespace optiling { struct OpCheckFuncHelper { template <typename... Args> OpCheckFuncHelper(Args...) {} }; }
using std::map, std::string, std::vector;
namespace AscendC {}
namespace toprope {
struct Skipped { constexpr Skipped skip() const { return {}; } };
// The 16-bit floats of host code. A uint16_t is taken as their bits.
template <bool is_brain> struct Float16 {
    constexpr Float16(uint16_t bits = 0) : val(bits) {}
    template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
    Float16(T value) : val(narrowed(value, is_brain)) {}
    operator float() const { return widened(val, is_brain); }
    float toFloat() const { return *this; }
    static uint16_t narrowed(double value, bool brain) { return call("api.op_host.narrowed", value, brain); }
    static float widened(uint16_t bits, bool brain) { return call("api.op_host.widened", bits, brain); }
    union { uint16_t val, value; };
};
}""")


def narrowed(value: float, is_brain: bool) -> int:
    with np.errstate(over="ignore"):
        return int(np.array(value, (bfloat16 if is_brain else float16).numpy).view(np.uint16))


def widened(bits: int, is_brain: bool) -> float:
    return float(np.array(bits, np.uint16).view((bfloat16 if is_brain else float16).numpy))


with header.namespace("Ops::Base"):
    header.text("using fp16_t = toprope::Float16<false>; using bfloat16 = toprope::Float16<true>;")
    header.declare_all(
        {
            "std::string ToString(const gert::Shape& shape)": shape_text,
            "std::string ToString(ge::DataType type)": ge.type_name,
            "std::string ToString(ge::Format format)": ge.format_name,
            "bool IsUnknownRank(const gert::Shape& shape)": lambda shape: shape == [-2],
            "bool IsUnknownShape(const gert::Shape& shape)": lambda shape: -1 in shape,
            "void SetUnknownRank(gert::Shape& shape)": lambda at: ge.Shape.from_address(at).write([-2]),
            "void SetUnknownShape(int64_t rank, gert::Shape& shape)": lambda rank, at: ge.Shape.from_address(at).write(
                [-1] * rank
            ),
            "const gert::Shape& EnsureNotScalar(const gert::Shape& shape)": lambda shape: ge.shape_address(
                shape or [1]
            ),
            "ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context)": lambda node: _infer_broadcast(
                node, 1
            ),
            "ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context)": _infer_broadcast,
            "ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs)": _infer_broadcast,
            "ge::graphStatus InferShape4Reduce(gert::InferShapeContext* context)": _infer_reduce,
        }
    )
    header.declare(
        "bool GetConstIntToShape(const gert::ExtendedKernelContext* context, int64_t index, gert::Shape& to)",
        _read_values,
    )
    header.declare("bool BroadcastInto(const gert::Shape& a, const gert::Shape& b, gert::Shape& to)", broadcast_into)
    header.text("""
inline bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* to)
{ return BroadcastInto(*a, *b, *to); }
inline bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* to)
{
    gert::Shape all;
    for (auto shape : shapes) if (!BroadcastInto(all, *shape, all)) return false;
    return *to = all, true;
}
template <typename T> bool GetConstInt(const gert::ExtendedKernelContext* context, int64_t index, T& value)
{
    gert::Shape values;
    return GetConstIntToShape(context, index, values) && !values.IsScalar() && (value = values[0], true);
}
inline bool IsRegbaseSocVersion(const void*) { return false; }
template <typename T> const char* GetOpInfo(const T&) { return ""; }
inline const char* GetSafeStr(const char* text) { return text; }""")
    for _name, _answer in {
        "UbBlockSize": lambda _: BLOCK_BYTES,
        "VRegSize": lambda _: 8 * BLOCK_BYTES,
        "CacheLineSize": lambda _: 256,
        "SectorCacheLineSize": lambda _: 128,
        "WorkspaceSize": lambda _: SYSTEM_WORKSPACE_BYTES,
        "UbSize": lambda _: platform.chip().ub_bytes,
        "AivCoreNum": lambda _: platform.chip().vector_cores,
        "AicCoreNum": lambda _: platform.chip().cube_cores,
    }.items():
        header.declare(f"uint32_t Get{_name}(const void* context)", _answer)

"""gert's contexts: what the C++ functions of an operator see of a call, and where they leave their answers."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

from toprope import sessions
from toprope.cxx import bridge
from toprope.cxx.api import acl, ge, logs, platform
from toprope.cxx.classes import ClassHeader
from toprope.cxx.sites import site_of
from toprope.findings import Finding
from toprope.runtime.definitions import Attr, Context, Tiling, members
from toprope.runtime.inference import Constant
from toprope.runtime.status import Status, refusal
from toprope.runtime.tensors import Format, Tensor

header = ClassHeader(__name__, '#include "toprope/ge.h"\n#include "toprope/platform.h"')

_TILING_CAPACITY = 1 << 18
_MAX_WORKSPACES = 16
_FAILED = 0xFFFFFFFF
_Pair = ctypes.c_size_t * 2  # a gert::ContinuousVector, or a gert::AnchorInstanceInfo
_NUMBERS: dict[type, Any] = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_float}


class _Running(threading.local):
    stage = ""


_running = _Running()


def divide_by_zero(caller: int) -> None:
    """Inference and tiling run in the user's own process, which the processor's trap would end."""
    if _running.stage:
        message = f"{_running.stage} divides an integer by zero"
        sessions.current.report([Finding("divide-by-zero", "error", message, (site_of(caller),))], fatal=True)


def describe(tensor: Tensor | None) -> ge.Description:
    """Without a tensor, a description for shape inference to fill in."""
    description = ge.Description(origin_format=Format.ND, storage_format=Format.ND, dtype=ge.UNDEFINED)
    if tensor is not None:
        is_plain = tensor.is_contiguous and tensor.reach[1] == tensor.nbytes
        description.origin.write(tensor.shape)
        description.storage.write(tensor.shape if is_plain else tensor.storage_shape or tensor.shape)
        description.strides.write(tensor.strides)
        description.origin_format = description.storage_format = tensor.format
        description.dtype, description.size = tensor.dtype.code, tensor.nbytes
        description.address = tensor.address if isinstance(tensor.storage, Constant) else 0
    return description


class _Side:
    """The inputs or the outputs. A flat index counts the members of lists, and skips what is absent."""

    def __init__(self, groups: Iterable[Sequence[Tensor | None]]) -> None:
        listed = list(groups)
        self.tensors = [tensor for group in listed for tensor in group]
        starts = accumulate(map(len, listed), initial=0)
        self.anchors = [_Pair(start, len(group)) for start, group in zip(starts, listed, strict=False)]

    @cached_property
    def descriptions(self) -> list[ge.Description]:
        return list(map(describe, self.tensors))

    @property
    def was_reached(self) -> bool:
        return "descriptions" in vars(self)

    def find(self, index: int, position: int | None = None) -> ge.Description | None:
        """By flat index, or by declared index and position."""
        if position is not None:
            if index >= len(self.anchors) or position >= self.anchors[index][1]:
                return None
            index = self.anchors[index][0] + position
        return self.descriptions[index] if index < len(self.descriptions) else None

    def grouped(self) -> list[list[ge.Description]]:
        return [self.descriptions[start : start + count] for start, count in self.anchors]


class Node:
    """One call, as C++ sees it. It stands for every kind of context, and for their attributes and node information."""

    def __init__(
        self,
        name: str,
        inputs: Iterable[Sequence[Tensor]] = (),
        outputs: Iterable[Sequence[Tensor | None]] = (),
        attrs: Iterable[tuple[Attr, Any]] = (),
    ) -> None:
        self.name, self.inputs, self.outputs = name, _Side(inputs), _Side(outputs)
        self._kept: list[Any] = []
        self.attrs = [self._store(attr.type, value) for attr, value in attrs]
        self.compile_info = self.cores = self.key = self.workspace_count = self.schedule_mode = 0
        self.workspaces = (ctypes.c_size_t * _MAX_WORKSPACES)()
        self.data = ctypes.create_string_buffer(_TILING_CAPACITY)
        self.raw = (ctypes.c_size_t * 3)(_TILING_CAPACITY, 0, ctypes.addressof(self.data))

    @classmethod
    def of(cls, context: Context, outputs: Iterable[Sequence[Tensor | None]]) -> "Node":
        definition = context.definition
        attrs = [(attr, context.attrs[attr.name]) for attr in definition.attrs]
        return cls(definition.name, map(members, context.inputs), outputs, attrs)

    def _store(self, kind: Any, value: Any) -> int:
        if kind is str:
            return bridge.c_string(value)
        if kind in _NUMBERS:
            return self._keep((_NUMBERS[kind] * 8)(value))  # code often reads one through a wider type
        (item,) = kind.__args__
        if item in _NUMBERS:
            return self._keep(_Pair(len(value), self._keep((_NUMBERS[item] * len(value))(*value))))
        rows = (_Pair * len(value))(*(_Pair.from_address(self._store(item, row)) for row in value))
        return self._keep(_Pair(len(value), self._keep(rows)))

    def _keep(self, memory: Any) -> int:
        self._kept.append(memory)
        return ctypes.addressof(memory)

    def run(self, function: Callable[["Node"], int], stage: str, code: Status) -> None:
        """Call a C++ function with this context. If it fails, the errors that it logged say why."""
        outer, _running.stage = _running.stage, f"the {stage} of {self.name}"
        try:
            with logs.collected() as errors:
                status = function(self)
        finally:
            _running.stage = outer
            bridge.release(self)
        if status:
            reason = f": {errors[0].note}" if errors else ""
            raise refusal(code, f"{self.name}: {stage} failed{reason}", *errors[:3])

    def tiling(self) -> Tiling:
        if self.raw[1] > _TILING_CAPACITY:
            message = f"{self.name}: the tiling data has {self.raw[1]:,} bytes, over the {_TILING_CAPACITY:,} allowed"
            raise refusal(Status.TILING_ERROR, message)
        data = ctypes.string_at(self.data, self.raw[1])
        return Tiling(self.cores, data, self.key, sum(self.workspaces), batch_mode=self.schedule_mode == 1)

    def workspace_sizes(self, count: int) -> int:
        self.workspace_count = count
        return ctypes.addressof(self.workspaces) if count <= _MAX_WORKSPACES else 0

    def claim_data(self, size: int) -> int:
        self.raw[1] = size
        return self.raw[2] if size <= _TILING_CAPACITY else 0


def _address(memory: Any, offset: int = 0) -> int:
    return 0 if memory is None else ctypes.addressof(memory) + offset


def _declare_getters(side: str, kinds: dict[str, tuple[str, Callable[[ge.Description | None], int]]]) -> None:
    """Get<Side><Kind>, and its Required, Optional and Dynamic forms."""

    def get(read: Callable[[Any], int], node: Node, *place: int, position: int | None = None) -> int:
        return read(getattr(node, f"{side.lower()}s").find(*place, *[position] * (position is not None)))

    for kind, (result, read) in kinds.items():
        header.declare(f"{result} Get{side}{kind}(size_t index) const", partial(get, read))
        header.declare(f"{result} GetDynamic{side}{kind}(size_t index, size_t position) const", partial(get, read))
        for form in ("Required", "Optional"):
            header.declare(f"{result} Get{form}{side}{kind}(size_t index) const", partial(get, read, position=0))


def _anchor(side: str, node: Node, index: int) -> int:
    anchors = getattr(node, side).anchors
    return _address(anchors[index]) if index < len(anchors) else 0


def _dtype(description: ge.Description | None) -> int:
    return ge.UNDEFINED if description is None else int(description.dtype)


def _set_dtype(node: Node, index: int, code: int) -> int:
    if (description := node.outputs.find(index)) is None:
        return _FAILED
    description.dtype = code
    return 0


def _setter(name: str) -> Callable[[Node, int], None]:
    return lambda node, value: setattr(node, name, value)


def _resource(label: str, key: str) -> str | None:
    chip = sessions.current.options.chip
    short_name = chip.family.replace("ascend", "Ascend").replace("b", "B")
    known: dict[str, dict[str, object]] = {
        "version": {"SoC_version": chip.name, "Short_SoC_version": short_name, "NpuArch": 2201},
        "SoCInfo": {
            **dict.fromkeys(["ai_core_cnt", "cube_core_cnt"], chip.cube_cores),
            "vector_core_cnt": chip.vector_cores,
            "l2_size": chip.l2_bytes,
            "memory_size": chip.hbm_bytes,
        },
        "AICoreSpec": {"ub_size": chip.ub_bytes, "ubblock_size": 32, "cube_freq": chip.clock_mhz},
    }
    return str(known[label][key]) if key in known.get(label, {}) else None


def _core_count(_: object, kind: str = "VectorCore") -> int:
    chip = sessions.current.options.chip
    return chip.vector_cores if kind == "VectorCore" else chip.cube_cores


def _write_memory_size(_: object, kind: int, address: int) -> None:
    ctypes.c_uint64.from_address(address).value = platform.memory_size(kind)


_DESCRIPTION = "const Tensor*", _address

with header.namespace("fe"):
    header.text("enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };")
    header.declare("const char* Resource(const std::string& label, const std::string& key)", _resource)
    with header.wrapper("PlatFormInfos"):
        header.declare("uint32_t GetCoreNum() const", _core_count)
        header.declare("uint32_t GetCoreNumByType(const std::string& type) const", _core_count)
        header.declare("void GetLocalMemSize(LocalMemType type, uint64_t& size) const", _write_memory_size)
        for _name in ("GetPlatformRes", "GetPlatformResWithLock"):
            header.text(f"""bool {_name}(const std::string& label, const std::string& key, std::string& value) const
                {{ return Resource(label, key) && (value = Resource(label, key), true); }}""")
    header.text("""struct OptionalInfo {};
struct PlatformInfo {
    struct { std::string short_soc_version = Resource("version", "Short_SoC_version"); } str_info;
    struct { uint64_t ai_core_cnt = Count("ai_core_cnt"), vector_core_cnt = Count("vector_core_cnt"),
                      l2_size = Count("l2_size"); } soc_info;
    static uint64_t Count(const char* key) { return std::stoull(Resource("SoCInfo", key)); }
};
struct PlatformInfoManager {
    static PlatformInfoManager Instance() { return {}; }
    uint32_t GetPlatformInfoWithOutSocVersion(PlatformInfo&, OptionalInfo&) { return 0; }
};""")

with header.namespace("gert"):
    with header.wrapper("RuntimeAttrs"):
        _attribute = lambda node, index: node.attrs[index] if index < len(node.attrs) else 0  # noqa: E731
        header.declare("size_t GetAttrNum() const", lambda node: len(node.attrs))
        header.declare("const void* GetPointerByIndex(size_t index) const", _attribute)
        header.text(
            "template <typename T> const T* GetAttrPointer(size_t i) const { return (const T*)GetPointerByIndex(i); }"
        )
        for _name, _type in {
            "Bool": "bool",
            "Int": "int64_t",
            "Float": "float",
            "Str": "char",
            "ListInt": "TypedContinuousVector<int64_t>",
            "ListFloat": "TypedContinuousVector<float>",
            "ListListInt": "ContinuousVectorVector",
        }.items():
            header.text(f"const {_type}* Get{_name}(size_t index) const {{ return GetAttrPointer<{_type}>(index); }}")

    header.text("class ExtendedKernelContext; using ComputeNodeInfo = ExtendedKernelContext;")
    with header.wrapper("ExtendedKernelContext"):
        for _name in ("const RuntimeAttrs* GetAttrs", "const ComputeNodeInfo* GetComputeNodeInfo"):
            header.declare(f"{_name}() const", lambda node: node)
        for _name in ("NodeName", "NodeType", "KernelName", "KernelType"):
            header.declare(f"const char* Get{_name}() const", lambda node: node.name)
        for _side in ("Input", "Output"):
            _declare_getters(_side, {"Desc": _DESCRIPTION, "TdInfo": _DESCRIPTION})
            _field = f"{_side.lower()}s"
            for _name in (f"GetIr{_side}InstanceInfo", f"Get{_side}InstanceInfo"):
                header.declare(f"const AnchorInstanceInfo* {_name}(size_t index) const", partial(_anchor, _field))
            for _name, _counted in {
                f"GetComputeNode{_side}Num": "tensors",
                f"Get{_side}sNum": "tensors",
                f"GetIr{_side}sNum": "anchors",
            }.items():
                header.declare(
                    f"size_t {_name}() const",
                    partial(lambda side, what, node: len(getattr(getattr(node, side), what)), _field, _counted),
                )

    with header.wrapper("InferShapeContext", "ExtendedKernelContext"):
        _declare_getters("Input", {"Shape": ("const Shape*", _address), "Tensor": _DESCRIPTION})
        _declare_getters("Output", {"Shape": ("Shape*", _address)})

    with header.wrapper("InferDataTypeContext", "ExtendedKernelContext"):
        for _side in ("Input", "Output"):
            _declare_getters(_side, {"DataType": ("ge::DataType", _dtype)})
        header.declare("ge::graphStatus SetOutputDataType(size_t index, ge::DataType type)", _set_dtype)

    # Only graph mode infers ranges, so nothing calls the functions that take this.
    with header.wrapper("InferShapeRangeContext", "ExtendedKernelContext"):
        for _side in ("Input", "Output"):
            _declare_getters(_side, {"ShapeRange": ("Range<Shape>*", lambda _: 0)})
        _declare_getters("Input", {"TensorRange": ("Range<Tensor>*", lambda _: 0)})

    with header.wrapper("TilingParseContext", "ExtendedKernelContext"):
        header.declare("fe::PlatFormInfos* GetPlatformInfo() const", lambda _: platform)
        header.declare("const char* GetCompiledJson() const", lambda _: "{}")
        header.text('template <typename T> T* GetCompiledInfo() const { return get("compile_info"); }')

    with header.wrapper("TilingContext", "ExtendedKernelContext"):
        for _side in ("Input", "Output"):
            _strides = "const Stride*", partial(_address, offset=ge.Description.strides.offset)
            _declare_getters(_side, {"Shape": ("const StorageShape*", _address), "Stride": _strides})
            # A kernel is given the address of a view's first element.
            _declare_getters(_side, {"Tensor": _DESCRIPTION, "Offset": ("int64_t", lambda _: 0)})
        header.text('template <typename T = void> const T* GetCompileInfo() const { return get("compile_info"); }')
        header.text("template <typename T> T* GetTilingData() { return static_cast<T*>(ClaimData(sizeof(T))); }")
        header.declare_all(
            {
                "void* ClaimData(size_t size)": Node.claim_data,
                "fe::PlatFormInfos* GetPlatformInfo() const": lambda _: platform,
                "TilingData* GetRawTilingData() const": lambda node: _address(node.raw),
                "size_t* GetWorkspaceSizes(size_t count)": Node.workspace_sizes,
                "size_t GetWorkspaceNum() const": lambda node: node.workspace_count,
                "bool InputIsView(size_t index) const": lambda node, index: any(
                    not tensor.is_contiguous for tensor in node.inputs.tensors[index : index + 1]
                ),
                "int32_t GetDeterministic() const": lambda _: acl.deterministic_level() > 0,
                "int32_t GetDeterministicLevel() const": lambda _: acl.deterministic_level(),
            }
        )
        for _name, _field in {"TilingKey": "key", "BlockDim": "cores", "SimdNumBlocks": "cores"}.items():
            _type = "uint64_t" if _field == "key" else "uint32_t"
            header.declare(f"ge::graphStatus Set{_name}({_type} value)", _setter(_field))
            header.declare(f"{_type} Get{_name}() const", partial(lambda field, node: getattr(node, field), _field))
        header.declare("ge::graphStatus SetScheduleMode(uint32_t value)", _setter("schedule_mode"))
        for _name in ("NeedAtomic", "LocalMemorySize", "DynUBufSize", "TilingCond", "AicpuBlockDim"):
            header.text(f"ge::graphStatus Set{_name}(uint32_t) {{ return ge::GRAPH_SUCCESS; }}")

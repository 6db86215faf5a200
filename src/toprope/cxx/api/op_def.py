"""OpDef and the registration macros. They only record what C++ says; folders/definitions.py reads the records."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from toprope.cxx.classes import ClassHeader
from toprope.cxx.declarations import split_list
from toprope.errors import UsageError

header = ClassHeader(__name__, '#include "toprope/contexts.h"\n#include "toprope/tiling_data.h"')


@dataclass
class Record:
    """The arguments of the setters that were called on one C++ object, by the setter's name, and its parts."""

    name: str = ""
    calls: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    extra: dict[str, str] = field(default_factory=dict)
    parts: dict[str, dict[str, "Record"]] = field(default_factory=lambda: defaultdict(dict))

    def part(self, kind: str, name: str = "") -> "Record":
        return self.parts[kind].setdefault(name, Record(name))

    def value(self, setter: str, default: Any = None) -> Any:
        return next(iter(self.calls.get(setter, ())), default)

    def copy(self) -> "Record":
        copied = Record(self.name, dict(self.calls), dict(self.extra))
        for kind, parts in self.parts.items():
            copied.parts[kind] = {name: part.copy() for name, part in parts.items()}
        return copied


@dataclass
class Registry:
    """What one library registered as it loaded."""

    definitions: dict[str, Record] = field(default_factory=dict)
    functions: dict[str, Record] = field(default_factory=dict)
    configs: list[tuple[str, str, Record]] = field(default_factory=list)  # operator, chip family and configuration
    structs: dict[str, dict[str, tuple[str, int]]] = field(default_factory=dict)  # each field's type and count
    tilings: dict[str, str] = field(default_factory=dict)  # the struct for "Operator" or "Operator_key"
    templates: dict[str, Any] = field(default_factory=dict)


_loading: list[Registry] = []


@contextmanager
def registering() -> Iterator[Registry]:
    _loading.append(Registry())
    try:
        yield _loading[-1]
    finally:
        _loading.pop()


def registry() -> Registry:
    if not _loading:
        raise UsageError("this source belongs to an operator; give toprope the operator's folder instead")
    return _loading[-1]


def _note(setter: str, record: Record, *arguments: Any) -> Record:
    if setter == "ExtendCfgInfo":
        record.extra[arguments[0]] = arguments[1]
    else:
        record.calls[setter] = arguments
    return record


def _setters(owner: str, declarations: str) -> None:
    for declaration in split_list(declarations, ";"):
        header.declare(f"{owner}& {declaration}", partial(_note, declaration.partition("(")[0]))


def _parts(result: str, *kinds: str, parameter: str = "const char* name") -> None:
    for kind in kinds:
        header.declare(f"{result}& {kind}({parameter})", partial(lambda kind, one, *name: one.part(kind, *name), kind))


def _ignored(owner: str, names: str) -> None:
    """Setters for graph mode and for the device's compiler."""
    for name in names.split():
        header.text(f"template <typename... Args> {owner}& {name}(const Args&...) {{ return *this; }}")


def _add_config(core: Record, family: str, config: Record | None = None) -> Record:
    core.parts["configs"][family.lower()] = config.copy() if config else Record()
    return core


def initial_value(pair: list[int]) -> int | float:
    """The number in a ScalarVar."""
    kind, bits = pair
    return struct.unpack_from("QqIiHhBbff"[kind], bits.to_bytes(8, "little"))[0]  # type: ignore[no-any-return]


def _note_field(owner: str, name: str, kind: str, count: int) -> None:
    if _loading:
        registry().structs.setdefault(owner, {})[name] = kind.rpartition("::")[2], count


def _note_tiling(op: str, kind: str) -> None:
    if _loading:
        registry().tilings[op] = kind


DATA_DEPENDENCIES = ("InputsDataDependency", "TilingInputsDataDependency")
_FLAGS = "DynamicCompileStatic DynamicFormat DynamicRankSupport DynamicShapeSupport NeedCheckSupport PrecisionReduce"
_EXTEND = "ExtendCfgInfo(const char* key, const char* value)"
_ATTRIBUTE_TYPES = {"Bool": "bool", "Int": "int64_t", "Float": "float"}
_ATTRIBUTE_TYPES |= {f"List{name}": f"const std::vector<{item}>&" for name, item in _ATTRIBUTE_TYPES.items()}
_ATTRIBUTE_TYPES |= {"String": "const char*", "ListListInt": "const std::vector<std::vector<int64_t>>&"}

with header.namespace("toprope"):
    # Inline, since programs without an operator declare tilings too.
    header.function("bool note_field(const char* owner, const char* name, const char* kind, size_t count)", _note_field)
    header.function("bool note_tiling(const char* op, const char* kind)", _note_tiling)
    header.declare("Object record(const char* name)", Record)
    header.declare("Object copy_record(const Object& record)", Record.copy)
    header.declare(
        "bool add_definition(const Object& record)", lambda one: registry().definitions.update({one.name: one})
    )
    header.declare(
        "bool add_config(const char* op, const char* family, const Object& config)",
        lambda *config: registry().configs.append(config),
    )

with header.namespace("gert"):
    with header.wrapper("OpImplRegisterV2"):
        for _stage in ("InferShape", "InferDataType", "InferShapeRange", "Tiling"):
            header.text(f"using {_stage}KernelFunc = ge::graphStatus (*)({_stage}Context*);")
        header.text("using TilingParseFunc = ge::graphStatus (*)(TilingParseContext*); using Maker = void* (*)();")
        _setters(
            "OpImplRegisterV2",
            """InferShape(InferShapeKernelFunc function); InferDataType(InferDataTypeKernelFunc function);
            Tiling(TilingKernelFunc function); TilingParse(TilingParseFunc function, Maker make);
            InferOutDataTypeSameWithFirstInput()""",
        )
        header.text("""OpImplRegisterV2& Tiling(TilingKernelFunc function, size_t) { return Tiling(function); }
template <typename T> OpImplRegisterV2& TilingParse(TilingParseFunc parse)
{ return TilingParse(parse, []() -> void* { return new T(); }); }""")
        _INDICES = "std::initializer_list<int32_t> indices, std::initializer_list<int> places = {}"
        for _name in (*DATA_DEPENDENCIES, "OutputShapeDependOnCompute"):
            _setters("OpImplRegisterV2", f"{_name}({_INDICES})")
        _ignored("OpImplRegisterV2", "InferShapeRange PrivateAttr GenSimplifiedKey HostInputs InferSymbolShape")
    header.text("enum TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };")
    header.declare(
        "OpImplRegisterV2& Functions(const char* op)", lambda op: registry().functions.setdefault(op, Record(op))
    )

OPTIONS = {"IGNORE": 0, "OPTIONAL": 1, "REQUIRED": 2, "DYNAMIC": 3, "VIRTUAL": 4}
FOLLOWS = ("all", "dtype", "format", "shape")

with header.namespace("ops"):
    header.enum(OPTIONS, "Option", prefix="")
    header.text(f"""enum class FollowType {{ {", ".join(FOLLOWS).upper()} }};
enum class DependScope {{ ALL, TILING }};
enum class FormatCheckOption {{ DEFAULT, STRICT }};
enum class CommentSection {{ CATEGORY, BRIEF, CONSTRAINTS, RESTRICTIONS, SEE, THIRDPARTYFWKCOMPAT }};
enum class ScalarType {{ UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 }};
struct ScalarVar {{
    template <typename T> ScalarVar(ScalarType type, T value) : words{{uint64_t(type),
        type >= ScalarType::FLOAT32 ? __builtin_bit_cast(uint32_t, float(value)) : uint64_t(int64_t(value))}} {{}}
    using value_type = uint64_t;
    const uint64_t *begin() const {{ return words; }}
    const uint64_t *end() const {{ return words + 2; }}
    uint64_t words[2];
}};""")
    with header.wrapper("OpParamDef"):
        for _kind in ("DataType", "Format"):
            for _name in (_kind, f"{_kind}List", f"{_kind}ForBinQuery", f"UnknownShape{_kind}"):
                _setters("OpParamDef", f"{_name}(const std::vector<ge::{_kind}>& choices)")
        _setters(
            "OpParamDef",
            """ParamType(Option option); AutoContiguous(); IgnoreContiguous(); Scalar(); ScalarList();
            ValueDepend(Option option, DependScope scope = DependScope::ALL); To(ge::DataType type);
            To(const char* name); Follow(const char* name, FollowType type = FollowType::ALL);
            Version(uint32_t version); InitValue(uint64_t value); InitValue(const ScalarVar& value);
            OutputShapeDependOnCompute(); InitValue(const std::vector<ScalarVar>& values); Comment(const char* text)""",
        )
    with header.wrapper("OpAttrDef"):
        _setters("OpAttrDef", "AttrType(Option option); Version(uint32_t version); Comment(const char* text)")
        for _name, _type in _ATTRIBUTE_TYPES.items():
            _setters("OpAttrDef", f"{_name}(); {_name}({_type} value)")
    with header.wrapper("OpAICoreConfig"):
        header.text("""OpAICoreConfig(const char* = "") : Object(toprope::record("")) {}
OpAICoreConfig(const OpAICoreConfig& other) : Object(toprope::copy_record(other)) {}""")
        _parts("OpParamDef", "Input", "Output")
        _setters("OpAICoreConfig", _EXTEND)
        for _name in _FLAGS.split():
            header.text(f"OpAICoreConfig& {_name}Flag(bool) {{ return *this; }}")
    with header.wrapper("OpAICoreDef"):
        header.declare("OpAICoreDef& AddConfig(const char* soc)", _add_config)
        header.declare("OpAICoreDef& AddConfig(const char* soc, const OpAICoreConfig& config)", _add_config)
        _setters(
            "OpAICoreDef",
            "SetTiling(gert::OpImplRegisterV2::TilingKernelFunc function); LaunchWithZeroEleOutputTensors(bool flag)",
        )
        header.text("void* GetCheckSupport() const { return nullptr; }")
        _ignored("OpAICoreDef", "SetCheckSupport SetOpSelectFormat SetOpSpecInfo SetOpSupportInfo SetParamGeneralize")
    with header.wrapper("OpAICPUDef"):
        for _name in ("Engine", "ComputeCost", "OpKernelLib", "KernelSo", "FunctionName"):
            _setters("OpAICPUDef", f"{_name}(const char* value)")
        _setters("OpAICPUDef", f"FlagPartial(bool flag); FlagAsync(bool flag); UserDefined(bool flag); {_EXTEND}")
        header.text("OpAICPUDef& OpkernelLib(const char* value) { return OpKernelLib(value); }")
    header.text("using OpHostCPUDef = OpAICPUDef;")
    with header.wrapper("OpDef"):
        header.text("explicit OpDef(const char* name) : Object(toprope::record(name)) {}")
        _parts("OpParamDef", "Input", "Output")
        _parts("OpAttrDef", "Attr")
        _parts("OpAICoreDef", "AICore", parameter="")
        _parts("OpAICPUDef", "AICPU", "HostCPU", parameter="")
        for _stage in ("InferShape", "InferDataType"):
            _setters("OpDef", f"Set{_stage}(gert::OpImplRegisterV2::{_stage}KernelFunc function)")
        _setters("OpDef", "FormatMatchMode(FormatCheckOption option)")
        _ignored("OpDef", "SetInferShapeRange EnableFallBack Comment")

header.text("""
#define OP_ADD(Name, ...) static const bool TOPROPE_UNIQUE = ::toprope::add_definition(Name(#Name))
#define REGISTER_OP_AICORE_CONFIG(Name, soc, make) \\
    static const bool TOPROPE_UNIQUE = ::toprope::add_config(#Name, #soc, (make)())
#define IMPL_OP(Name) static const auto& TOPROPE_UNIQUE = ::gert::Functions(#Name)
#define IMPL_OP_INFERSHAPE IMPL_OP
#define IMPL_OP_OPTILING IMPL_OP
#define DEVICE_IMPL_OP_OPTILING IMPL_OP""")

"""ASCENDC_TPL_*: tiling keys that encode the template arguments of a kernel."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from toprope.cxx.api import ge, op_def
from toprope.cxx.classes import ClassHeader
from toprope.runtime.status import Status, refusal

header = ClassHeader(__name__)
ALIASES = {
    "toprope/tiling_keys.h": "ascendc/host_api/tiling/template_argument.h tiling/template_argument.h graph/c_types.h"
}

_RANGE, _LIST, _MIX = range(3)
_OF_A_TENSOR = 1 << 16  # ASCENDC_TPL_INPUT and ASCENDC_TPL_OUTPUT allow whatever that tensor has
KERNEL_TYPES = """AIV_ONLY AIC_ONLY MIX_AIV_1_0 MIX_AIC_1_0 MIX_AIC_1_1 MIX_AIC_1_2 AICORE VECTORCORE MIX_AICORE
    MIX_VECTOR_CORE""".split()  # noqa: SIM905


class Parameter(NamedTuple):
    kind: str
    name: str
    bits: int
    values: list[int]

    @classmethod
    def parse(cls, words: list[Any]) -> "Parameter":
        kind, name, bits, *values = words
        if kind == "UINT":
            mode, *values = values
            if mode != _LIST:
                count, *rest = values
                ranges = zip(rest[: 2 * count : 2], rest[1 : 2 * count : 2], strict=True)
                values = [value for low, high in ranges for value in range(low, high + 1)] + rest[2 * count :]
        return cls(kind, name, bits, values)

    def allows(self, value: int) -> bool:
        return value in self.values or (self.kind != "UINT" and _OF_A_TENSOR in self.values)


@dataclass
class Template:
    """A key holds the first parameter in its lowest bits: an integer by its place in the list, others as they are."""

    parameters: list[Parameter]
    selections: list[list[Parameter]]

    def encode(self, values: list[int]) -> int:
        if len(values) != len(self.parameters):
            names = ", ".join(parameter.name for parameter in self.parameters)
            raise _mismatch(f"the tiling key is made of {len(values)} values, but the kernel's template has {names}")
        key = 0
        for parameter, value in reversed(list(zip(self.parameters, values, strict=True))):
            if not parameter.allows(value):
                raise _mismatch(f"{parameter.name} is {value}, but ASCENDC_TPL_ARGS_DECL allows {parameter.values}")
            key = key << parameter.bits | (parameter.values.index(value) if parameter.kind == "UINT" else value)
        return key

    def decode(self, key: int) -> dict[str, int]:
        values, rest = {}, key
        for parameter in self.parameters:
            rest, code = divmod(rest, 1 << parameter.bits)
            choices = parameter.values[code : code + 1] if parameter.kind == "UINT" else [code]
            if choices and parameter.allows(choices[0]):
                values[parameter.name] = choices[0]
        if rest or len(values) < len(self.parameters):
            raise _mismatch(f"tiling key {key} stands for no arguments that ASCENDC_TPL_ARGS_DECL declares")
        return values

    def selection(self, values: dict[str, int]) -> list[Parameter]:
        """The ASCENDC_TPL_ARGS_SEL that has a kernel built for these arguments."""
        for selection in self.selections or [[]]:
            if all(one.allows(values[one.name]) for one in selection if one.name in values):
                return selection
        listed = ", ".join(f"{name} = {value}" for name, value in values.items())
        raise _mismatch(f"tiling asks for the kernel with {listed}, which no ASCENDC_TPL_ARGS_SEL selects")


def _mismatch(message: str) -> Exception:
    return refusal(Status.FIND_KERNEL_ERROR, message, kind="tiling-mismatch")


def _declare(op: str, parameters: list[list[Any]]) -> Template:
    template = op_def.registry().templates[op] = Template(list(map(Parameter.parse, parameters)), [])
    return template


def _select(template: Template, selections: list[list[list[Any]]]) -> None:
    template.selections += [list(map(Parameter.parse, selection)) for selection in selections]


def _define(macro: str, kind: str, bits: object, name: str = "#name") -> None:
    parameters = "name, " * (name == "#name") + "bits, " * (bits == "bits")
    header.text(
        f'#define ASCENDC_TPL_{macro}({parameters}...) ::toprope::choices("{kind}", {name}, {{{bits}, __VA_ARGS__}})'
    )


_CONSTANTS = {"UI_RANGE": _RANGE, "UI_LIST": _LIST, "UI_MIX": _MIX, "INPUT(index)": _OF_A_TENSOR}
_CONSTANTS |= {"OUTPUT(index)": _OF_A_TENSOR} | {f"{bits}_BW": bits for bits in (1, 2, 4, 8)}
_CONSTANTS |= {name: code for code, name in enumerate(KERNEL_TYPES)}
header.text("\n".join(f"#define ASCENDC_TPL_{name} {value}" for name, value in _CONSTANTS.items()))
header.enum(ge.TYPE_CODES, "C_DataType", prefix="C_")
header.enum(ge.FORMAT_CODES, "C_Format", prefix="C_")
header.text("""#ifdef __CCE_AICORE__
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#else
#include <string>
#include <vector>""")
with header.namespace("toprope"):
    header.text("using Choices = std::initializer_list<Object>;")
    header.declare(
        "Object choices(const char* kind, const char* name, std::initializer_list<uint64_t> numbers)",
        lambda kind, name, numbers: [kind, name, *numbers],
    )
    header.declare("Object declare_template(const char* op, Choices parameters)", _declare)
    header.declare("bool select_kernels(const Object& declared, std::initializer_list<Choices> selections)", _select)
    header.declare(
        "uint64_t encode_key(const Object& declared, std::initializer_list<uint64_t> values)", Template.encode
    )
for _kind, _bits in {"DTYPE": 8, "DATATYPE": 8, "FORMAT": 8, "BOOL": 1}.items():
    _define(f"{_kind}_DECL", _kind, _bits)
    _define(f"{_kind}_SEL", _kind, _bits)
_define("UINT_DECL", "UINT", "bits")
_define("UINT_SEL", "UINT", 0)
_define("KERNEL_TYPE_DECL", "KERNEL_TYPE", 8)
_define("SHARED_KERNEL_TYPE_SEL", "KERNEL_TYPE", 8)
_define("KERNEL_TYPE_SEL", "KERNEL_TYPE", 8, name='""')
_define("DETERMINISTIC_SEL", "DETERMINISTIC", 1, name='""')
header.text("""#define ASCENDC_TPL_TILING_STRUCT_SEL(...) ::toprope::choices("STRUCT", #__VA_ARGS__, {0})
#define ASCENDC_TPL_ARGS_DECL(op, ...) \\
    static const ::toprope::Object toprope_template = ::toprope::declare_template(#op, {__VA_ARGS__})
#define ASCENDC_TPL_ARGS_SEL(...) {__VA_ARGS__}
#define ASCENDC_TPL_SEL(...) \\
    static const bool toprope_selected = ::toprope::select_kernels(toprope_template, {__VA_ARGS__})
#define GET_TPL_TILING_KEY(...) ::toprope::encode_key(toprope_template, {__VA_ARGS__})
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
#endif""")

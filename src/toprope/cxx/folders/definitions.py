"""Turns what C++ recorded of an operator into an OpDef, whose functions call the C++ ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from toprope.cxx.api import ge
from toprope.cxx.api.contexts import Node
from toprope.cxx.api.op_def import FOLLOWS, OPTIONS, Record, initial_value
from toprope.dtypes import BY_CODE
from toprope.errors import UnsupportedError, UsageError
from toprope.runtime.definitions import REQUIRED, Attr, Context, Input, Output, Tiling, members
from toprope.runtime.status import Status, refusal
from toprope.runtime.tensors import Format, Tensor

_FORMATS = {layout.value: layout for layout in Format}
_ATTRIBUTE_TYPES: dict[str, Any] = {
    "Bool": bool,
    "Int": int,
    "Float": float,
    "String": str,
    "ListBool": list[bool],
    "ListInt": list[int],
    "ListFloat": list[float],
    "ListListInt": list[list[int]],
}


def attributes(definition: Record) -> list[Attr]:
    attrs = []
    for record in definition.parts["Attr"].values():
        setter = next((name for name in record.calls if name in _ATTRIBUTE_TYPES), None)
        if setter is None:
            raise UsageError(f"{definition.name}: attribute {record.name} has no type")
        default = record.value(setter, REQUIRED)
        attrs.append(Attr(record.name, _ATTRIBUTE_TYPES[setter], default, record.value("Version", 0)))
    return attrs


def parameters(definition: Record, config: Record) -> dict[str, Any]:
    """The `inputs` and `outputs` of an OpDef, as `config` changes them, less combinations that are not modelled."""

    def merged(kind: str) -> list[Record]:
        changes = config.parts[kind]
        return [
            Record(name, record.calls | changes.get(name, record).calls)
            for name, record in definition.parts[kind].items()
        ]

    inputs, outputs = merged("Input"), merged("Output")
    unknown = {
        index
        for record in inputs + outputs
        for setter, known in (("DataType", BY_CODE), ("Format", _FORMATS))
        for index, code in enumerate(record.value(setter, ()))
        if code not in known
    }
    count = max(
        [1, *(len(record.value(setter, ())) for record in inputs + outputs for setter in ("DataType", "Format"))]
    )
    if not (kept := [index for index in range(count) if index not in unknown]):
        raise UnsupportedError(f"{definition.name} takes only dtypes or formats that are not modelled")
    return {
        "inputs": [_input(record, _common(record, kept, count)) for record in inputs],
        "outputs": [_output(record, _common(record, kept, count)) for record in outputs],
    }


def _common(record: Record, kept: Sequence[int], count: int) -> dict[str, Any]:
    def choices(setter: str, known: dict[int, Any]) -> tuple[list[Any], list[Any]]:
        listed = record.value(setter, [])
        if len(listed) == count:
            return [known[listed[index]] for index in kept], []
        return [], [known[code] for code in dict.fromkeys(listed or record.value(f"{setter}List", ())) if code in known]

    (dtypes, any_dtype), (formats, any_format) = choices("DataType", BY_CODE), choices("Format", _FORMATS)
    leader, follow = record.calls.get("Follow", (None, 0))
    kind = record.value("ParamType")
    return {
        "dtypes": dtypes,
        "any_dtype": any_dtype,
        "formats": formats,
        "any_format": any_format,
        "follows": leader,
        "follow": FOLLOWS[follow],
        "optional": kind == OPTIONS["OPTIONAL"],
        "is_list": kind == OPTIONS["DYNAMIC"] or "ScalarList" in record.calls,
    }


def _input(record: Record, common: dict[str, Any]) -> Input:
    to = record.value("To")
    return Input(
        record.name,
        **common,
        auto_contiguous="AutoContiguous" in record.calls,
        ignore_contiguous="IgnoreContiguous" in record.calls and "AutoContiguous" not in record.calls,
        value_depend="ValueDepend" in record.calls,
        scalar="Scalar" in record.calls or "ScalarList" in record.calls,
        to=ge.dtype_of(to) if isinstance(to, int) else to,
        version=record.value("Version", 0),
    )


def _output(record: Record, common: dict[str, Any]) -> Output:
    initial = record.value("InitValue")
    if isinstance(initial, list):
        values = {initial_value(pair) for pair in (initial if isinstance(initial[0], list) else [initial])}
        if len(values) > 1:
            raise UnsupportedError(f"{record.name} has an InitValue that differs between dtypes, which is not modelled")
        (initial,) = values
    return Output(record.name, **common, initial=initial, data_dependent="OutputShapeDependOnCompute" in record.calls)


@dataclass(eq=False)
class HostFunctions:
    """The C++ functions of one operator, from IMPL_OP and from its definition's setters."""

    registered: Record
    _compile_info: dict[str, int] = field(default_factory=dict)

    def fields(self) -> dict[str, Any]:
        """Those of an OpDef."""
        calls = self.registered.calls
        infers_dtype = calls.keys() & {"InferDataType", "InferOutDataTypeSameWithFirstInput"}
        return {
            "infer_shape": self.infer_shape if "InferShape" in calls else None,
            "infer_dtype": self.infer_dtype if infers_dtype else None,
            "checks_output_shapes": False,
        }

    def _infer(self, context: Context, stage: str, words: str) -> list[list[ge.Description]]:
        # A list that was not given is taken to be as long as the first list among the inputs.
        length = next((len(one) for one in context.inputs if isinstance(one, tuple)), 1)
        outputs: list[Sequence[Tensor | None]] = [
            members(given) or [None] * (length if output.is_list else 1)
            for output, given in zip(context.definition.outputs, context.outputs, strict=True)
        ]
        node = Node.of(context, outputs)
        node.run(self.registered.value(stage), words, Status.INFERSHAPE_ERROR)
        # Many operators register a function that sets nothing. That does not make their outputs scalars.
        return node.outputs.grouped() if node.outputs.was_reached else [[] for _ in outputs]

    def infer_shape(self, context: Context) -> list[Any]:
        answers: list[Any] = []
        for output, group in zip(
            context.definition.outputs, self._infer(context, "InferShape", "shape inference"), strict=True
        ):
            shapes = [one.origin.read() for one in group]
            is_unknown = not shapes or any(length < 0 for shape in shapes for length in shape)
            answers.append(None if is_unknown else shapes if output.is_list else shapes[0])
        return answers

    def infer_dtype(self, context: Context) -> list[Any]:
        if "InferDataType" not in self.registered.calls:
            return [members(context.inputs[0])[0].dtype] * len(context.outputs)
        return [
            BY_CODE.get(group[0].dtype) if group else None
            for group in self._infer(context, "InferDataType", "dtype inference")
        ]

    def tiling(self, context: Context) -> Tiling:
        name = context.definition.name
        if "Tiling" not in self.registered.calls:
            raise refusal(Status.TILING_ERROR, f"{name} registers no tiling function for this chip")
        if "TilingParse" in self.registered.calls and context.chip.name not in self._compile_info:
            parse, make = self.registered.calls["TilingParse"]
            parsing = Node.of(context, map(members, context.outputs))
            parsing.compile_info = make()
            parsing.run(parse, "TilingParse", Status.TILING_ERROR)
            self._compile_info[context.chip.name] = parsing.compile_info
        node = Node.of(context, map(members, context.outputs))
        node.compile_info = self._compile_info.get(context.chip.name, 0)
        node.run(self.registered.value("Tiling"), "tiling", Status.TILING_ERROR)
        return node.tiling()

"""What a cases file or `--set` says about an operator's arguments, checked against its definition."""

import difflib
import json
import math
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from toprope.errors import AclError, UsageError
from toprope.runtime.definitions import REQUIRED, Attr, Input, OpDef, Parameter
from toprope.runtime.tensors import MAX_RANK, Format, Shape
from toprope.toolchain import read_source

Table = Mapping[str, Any]
Pattern = tuple[int | str, ...]  # a shape whose lengths may be "n" or "4*n", where n is swept

_LIST_LENGTH = 3
_GENERAL_KEYS = ("name", "shape", "dtype", "range", "rtol", "atol")
_TENSOR_KEYS = ("shape", "range", "values", "format")
_GUESSES = {float: 0.5, int: 1, bool: False}
_SWEPT_LENGTH = re.compile(r"(?:(\d+)\s*\*\s*)?n")


@dataclass(frozen=True)
class TensorSpec:
    shape: Pattern | None = None  # None is the swept shape for an input, and the inferred one for an output
    range: tuple[float, float] | None = None
    values: Any = None
    format: Format | None = None

    @property
    def has_n(self) -> bool:
        return any(isinstance(length, str) for length in self.shape or ())

    def shape_at(self, swept: Shape) -> Shape:
        if self.shape is None:
            return swept
        return tuple(one if isinstance(one, int) else int(one[:-2]) * math.prod(swept) for one in self.shape)


@dataclass(frozen=True)
class Setting:
    """One `[[case]]`, or the whole sweep if there is none. It becomes a case for each dtype and shape."""

    inputs: Mapping[str, tuple[TensorSpec, ...]]  # absent ones and numbers are left out
    outputs: Mapping[str, tuple[TensorSpec, ...]]
    numbers: Mapping[str, Any]  # attributes and scalar inputs
    guessed: tuple[str, ...] = ()  # the numbers that nobody gave
    shapes: tuple[Shape, ...] = ()  # to use in place of the swept ones
    dtypes: tuple[str, ...] = ()
    rtol: float | None = None
    atol: float | None = None
    name: str = ""
    options: tuple[str, ...] = ()  # what selects it on the command line

    @property
    def tensors(self) -> list[TensorSpec]:
        return [spec for specs in self.inputs.values() for spec in specs]

    @property
    def has_n(self) -> bool:
        return any(spec.has_n for spec in self.tensors)

    @property
    def is_fixed(self) -> bool:
        return not self.has_n and all(spec.shape is not None for spec in self.tensors)


@dataclass(frozen=True)
class CasesFile:
    path: Path | None = None
    reference: str | None = None
    shared: Table = field(default_factory=dict)
    cases: Sequence[Table] = ()

    @classmethod
    def read(cls, path: Path) -> "CasesFile":
        try:
            shared = tomllib.loads("\n".join(read_source(path).replace("\r\n", "\n").split("\r")))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UsageError(f"{path} is not valid TOML: {error}") from None
        reference, cases = shared.pop("reference", None), shared.pop("case", [])
        cases = [cases] if isinstance(cases, dict) else cases
        if not isinstance(cases, list) or not all(isinstance(case, dict) for case in cases):
            raise UsageError(f"{path}: start each case with a line that says [[case]]")
        if not isinstance(reference, str | None):
            raise UsageError(f'{path}: reference must be text, such as "reference.py:gelu", not {reference!r}')
        return cls(path, reference, shared, cases)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`NAME=VALUE`, as in a cases file. A bare word needs no quotes."""
    table: dict[str, Any] = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        value = {"True": "true", "False": "false"}.get(value, value)
        if not re.search("['\"]", value):
            value = re.sub(r"(?<=[\[,])\s*((?:\d+\*)?n)\s*(?=[],])", r'"\1"', value)
        is_word = re.fullmatch(r"(?!(true|false|inf|nan)$)[^\W\d][\w.-]*", value)
        try:
            parsed = tomllib.loads(f"{name} = {json.dumps(value, ensure_ascii=False) if is_word else value}")
        except (tomllib.TOMLDecodeError, RecursionError):
            raise UsageError(f"--set needs NAME=VALUE, such as alpha=0.5 or x=[4,n], not {assignment}") from None
        for key, item in parsed.items():
            both_tables = isinstance(item, dict) and isinstance(table.get(key), dict)
            table[key] = table[key] | item if both_tables else item
    return table


def assignment(name: str, value: Any) -> str:
    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return "{" + ",".join(assignment(*item) for item in value.items()) + "}"
        if isinstance(value, list | tuple):
            return f"[{','.join(map(text, value))}]"
        is_like_json = isinstance(value, str | bool)
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f") if is_like_json else str(value)

    return f"{name}={text(value)}"


def parse_setting(definition: OpDef, layers: Sequence[tuple[str, Table]]) -> Setting:
    """`layers` are tables, each with the words that say where it stands. Later ones win."""
    listed: list[Parameter | Attr] = [*definition.outputs, *definition.inputs, *definition.attrs]
    declared = {one.name: one for one in listed}
    general: dict[str, Any] = {}
    given: dict[str, Any] = {}
    for place, table in layers:
        for key, value in table.items():
            try:
                if key in declared:
                    given[key] = _argument(declared[key], value, given.get(key))
                elif key in _GENERAL_KEYS:
                    general[key] = _general(key, value)
                else:
                    raise UsageError(_unknown(key, [*declared, *_GENERAL_KEYS], definition.name))
            except (UsageError, AclError) as error:
                raise UsageError(f"{place}: {key}: {getattr(error, 'message', error)}") from None
    return _completed(definition, given, general)


def _completed(definition: OpDef, given: dict[str, Any], general: dict[str, Any]) -> Setting:
    def tensors(parameters: Iterable[Parameter]) -> dict[str, tuple[TensorSpec, ...]]:
        return {
            one.name: given.get(one.name, (TensorSpec(),) * (_LIST_LENGTH if one.is_list else 1))
            for one in parameters
            if not _is_number(one) and given.get(one.name) != ()
        }

    inputs, shapes = tensors(definition.inputs), general.get("shape", ())
    leading = next(iter(inputs.values()), (TensorSpec(),))
    if shapes and TensorSpec(shapes[0]).has_n:
        leading, shapes = (TensorSpec(shapes[0]),), ()
    for name, specs in inputs.items():
        if name not in given and len(leading) > 1 and len(specs) > 1:
            specs = (TensorSpec(),) * len(leading)
        inputs[name] = tuple(
            replace(
                spec,
                shape=leading[index % len(leading)].shape if spec.shape is None and not shapes else spec.shape,
                range=spec.range or general.get("range"),
            )
            for index, spec in enumerate(specs)
        )
    numbers, guessed = {}, []
    scalars: list[Input | Attr] = [*filter(_is_number, definition.inputs), *definition.attrs]
    for one in scalars:
        if one.name in given:
            numbers[one.name] = given[one.name]
        elif one.default is REQUIRED or (isinstance(one, Input) and one.default is None and not one.optional):
            numbers[one.name] = _guess(definition, one, len(leading))
            guessed.append(one.name)
    outputs = tensors(one for one in definition.outputs if definition.in_place(one) is None)
    options = (general.get("rtol"), general.get("atol"), general.get("name", ""))
    return Setting(inputs, outputs, numbers, tuple(guessed), shapes, general.get("dtype", ()), *options)


def _is_number(one: Parameter | Attr) -> bool:
    return isinstance(one, Attr) or (isinstance(one, Input) and one.scalar)


def _guess(definition: OpDef, one: Input | Attr, list_length: int) -> Any:
    if isinstance(one, Input):
        return [2] * list_length if one.is_list else 2
    if one.type not in _GUESSES:
        raise UsageError(
            f"{definition.name} needs a value for its attribute {one.name}; "
            f"give it as --set {one.name}=VALUE, or in a cases file"
        )
    return _GUESSES[one.type]


def _unknown(key: str, known: Sequence[str], owner: str) -> str:
    if key == "reference":
        return "it belongs at the top of a cases file, above the first [[case]], or in --reference"
    close = difflib.get_close_matches(key.lower(), known, 1)
    return f"{owner} has nothing of that name; " + (f"did you mean {close[0]}?" if close else f"use {', '.join(known)}")


def _general(key: str, value: Any) -> Any:
    if key == "range":
        return _range(value)
    if key == "name":
        return str(value)
    if key == "dtype":
        return tuple(map(str, value if isinstance(value, list | tuple) else [value]))
    if key == "shape":
        shapes = tuple(map(_pattern, value if _is_nested(value) else [value]))
        if len(shapes) > 1 and any(TensorSpec(shape).has_n for shape in shapes):
            raise UsageError("a shape with n needs a [[case]] of its own")
        return shapes
    if not (_is_real(value) and value >= 0):
        raise UsageError(f"a tolerance is a number from 0 up, not {value!r}")
    return float(value)


def _argument(declared: Parameter | Attr, value: Any, earlier: Any) -> Any:
    if isinstance(declared, Attr):
        declared.convert(value)
        return value
    if _is_number(declared):
        numbers = value if declared.is_list and isinstance(value, list | tuple) else [value]
        if not all(isinstance(number, int | float) for number in numbers) or declared.is_list != (numbers is value):
            raise UsageError(f"it takes {'a list of numbers' if declared.is_list else 'a number'}, not {value!r}")
        return value
    if value is False:
        if not declared.optional:
            raise UsageError("it is required, so it cannot be left out")
        return ()
    earlier = earlier or (TensorSpec(),) * (_LIST_LENGTH if declared.is_list else 1)
    if declared.is_list and _is_nested(value):
        return tuple(_tensor(item, earlier[0]) for item in value)
    return tuple(_tensor(value, spec) for spec in earlier)


def _tensor(value: Any, earlier: TensorSpec) -> TensorSpec:
    if _is_real(value):
        return replace(earlier, shape=(1,), values=value)
    table = value if isinstance(value, Mapping) else {"shape": value}
    for key in table.keys() - _TENSOR_KEYS:
        raise UsageError(f"{key}: {_unknown(key, _TENSOR_KEYS, 'a tensor')}")
    spec = earlier
    if "shape" in table:
        spec = replace(spec, shape=_pattern(table["shape"]))
    if "range" in table:
        spec = replace(spec, range=_range(table["range"]), values=None)
    if "format" in table:
        if (name := str(table["format"]).upper()) not in Format.__members__:
            raise UsageError(f"the format is one of {', '.join(Format.__members__)}, not {table['format']}")
        spec = replace(spec, format=Format[name])
    if "values" in table:
        spec = replace(spec, values=table["values"])
        if (shape := _array(spec.values).shape) and "shape" not in table:
            spec = replace(spec, shape=shape)
    if np.ndim(spec.values) and (spec.has_n or np.size(spec.values) != math.prod(spec.shape_at(()))):
        raise UsageError(f"{np.size(spec.values)} values do not fill the shape {list(spec.shape or ())}")
    return spec


def _array(values: Any) -> np.ndarray[Any, Any]:
    try:
        if (array := np.array(values)).dtype.kind in "biuf":
            return array
    except ValueError:
        pass
    raise UsageError(f"values are a number, or lists of numbers with equal lengths, not {values!r}")


def _pattern(value: Any) -> Pattern:
    def length(item: Any) -> int | str:
        if type(item) is int and item >= 0:
            return item
        if isinstance(item, str) and (swept := _SWEPT_LENGTH.fullmatch(item.strip().lower())):
            return f"{swept[1] or 1}*n"
        raise UsageError(f'a shape holds whole numbers, "n" or "2*n", not {item!r}; data goes in {{values = [...]}}')

    if not isinstance(value, list | tuple) or len(value) > MAX_RANK:
        raise UsageError(f"a shape is a list of up to {MAX_RANK} lengths, such as [4, 100], not {value!r}")
    return tuple(map(length, value))


def _range(value: Any) -> tuple[float, float]:
    is_pair = isinstance(value, list | tuple) and len(value) == 2 and all(map(_is_real, value))
    if not (is_pair and -math.inf < value[0] <= value[1] < math.inf):
        raise UsageError(f"a range is [lowest, highest], not {value!r}")
    return value[0], value[1]


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(item, list | tuple | Mapping) for item in value)


def _is_real(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)

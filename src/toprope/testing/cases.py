"""A case is one call: a setting, a choice of dtypes and a shape. This module names and selects them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from toprope.dtypes import DT_NAMES, DType, float32
from toprope.errors import UsageError
from toprope.runtime.definitions import Input, OpDef, Output, Parameter
from toprope.runtime.tensors import Shape
from toprope.testing.settings import Setting

MAX_INPUT_BYTES = 16 << 30
_MAX_MIXED_CHOICES = 256
_DTYPE_SPELLINGS = {name.lower().removeprefix("dt_"): dtype.name for dtype, name in DT_NAMES.items()} | {
    "fp16": "float16",
    "half": "float16",
    "fp32": "float32",
    "fp64": "float64",
}


@dataclass(frozen=True)
class Choice:
    """One declared combination of dtypes. Its label tells it from the others, and `--dtype` accepts it."""

    label: str
    dtypes: Mapping[str, DType]


@dataclass(frozen=True)
class Case:
    setting: Setting
    choice: Choice
    swept: Shape = ()
    is_survey: bool = False  # it only looks for the shapes at which the tiling changes

    @property
    def shapes(self) -> dict[str, list[Shape]]:
        return {name: [spec.shape_at(self.swept) for spec in specs] for name, specs in self.setting.inputs.items()}

    @property
    def elements(self) -> int:
        return sum(math.prod(shape) for shapes in self.shapes.values() for shape in shapes)

    @property
    def input_bytes(self) -> int:
        dtypes = self.choice.dtypes
        return sum(math.prod(one) * dtypes[name].size for name, shapes in self.shapes.items() for one in shapes)

    @property
    def rank(self) -> tuple[int, int]:
        """Sorts the simplest case first."""
        return self.elements, len(self.swept) or 2

    @property
    def options(self) -> list[str]:
        """What selects this case alone on the command line."""
        shape = [] if self.setting.is_fixed else ["--shape", ",".join(map(str, self.swept)) or "scalar"]
        return [*self.setting.options, "--dtype", self.choice.label, *shape]

    def __str__(self) -> str:
        shapes = {name: "".join(str(list(one)) for one in shapes) for name, shapes in self.shapes.items()}
        first_users = {text: name for name, text in reversed(shapes.items())}
        listed = [f"{name}{text}" for name, text in shapes.items() if first_users[text] == name]
        name = f" ({self.setting.name})" if self.setting.name else ""
        return " ".join([self.choice.label, *(listed if len(listed) > 1 else first_users)]) + name


def parse_shape(text: str) -> Shape:
    """`4,100`, `4x100`, `[4, 100]` or `scalar`."""
    bare = text.strip().lower().strip("[](),")
    if not re.fullmatch(r"scalar||[0-9]{1,18}(\s*[,x*]\s*[0-9]{1,18}){0,31}", bare):
        raise UsageError(f"a shape is written 1000, 4,100, 4x100 or scalar, not {text}")
    return tuple(map(int, re.findall(r"\d+", bare)))


def check_size(case: Case) -> Case:
    if case.input_bytes > MAX_INPUT_BYTES:
        raise UsageError(f"the inputs of {case} take {case.input_bytes:,} bytes; the limit is {MAX_INPUT_BYTES:,}")
    return case


def choices(definition: OpDef) -> list[Choice]:
    """Every declared combination. An input that sets no limit is float32, or whatever it follows."""
    combinations = _without_excess_mixing(definition).combinations()
    for dtypes in combinations:
        for one in definition.inputs:
            if not one.scalar:
                dtypes.setdefault(one.name, dtypes.get(one.leader("dtype") or "", float32))

    def distinct(names: Sequence[str]) -> int:
        return len({tuple(dtypes[name] for name in names) for dtypes in combinations})

    names = list(dict.fromkeys(one.name for one in definition.parameters if one.name in combinations[0]))
    names.sort(key=lambda name: distinct([name]) == 1)  # a bare dtype means the first that varies
    telling = names[:1]
    for name in names[1:]:
        if distinct([*telling, name]) > distinct(telling):
            telling.append(name)

    def label(dtypes: Mapping[str, DType]) -> str:
        return ",".join(f"{name}=" * (len(telling) > 1) + dtypes[name].name for name in telling) or "any"

    return [Choice(label(dtypes), {name: dtypes[name] for name in names}) for dtypes in combinations]


def _without_excess_mixing(definition: OpDef) -> OpDef:
    """Ten inputs that each take any of three dtypes make 59,049 combinations. Then they change together."""
    if math.prod(len(one.any_dtype) or 1 for one in definition.parameters) <= _MAX_MIXED_CHOICES:
        return definition
    leaders = {tuple(one.any_dtype): one.name for one in reversed(definition.inputs) if not one.follows}

    def tied(one: Parameter) -> Parameter:
        leader = leaders.get(tuple(one.any_dtype), one.name)
        is_free = one.any_dtype and not one.follows and leader != one.name
        return replace(one, follows=leader, follow="dtype") if is_free else one

    inputs: list[Input] = list(map(tied, definition.inputs))  # type: ignore[arg-type]
    outputs: list[Output] = list(map(tied, definition.outputs))  # type: ignore[arg-type]
    return replace(definition, inputs=inputs, outputs=outputs)


def select(among: Sequence[Choice], wanted: Iterable[str]) -> list[Choice]:
    """Each of `wanted` is the leading dtype, or `NAME=DTYPE` pairs with commas between. None means all."""
    chosen = []
    for text in wanted:
        matching = [choice for choice in among if _matches(choice, text)]
        if not matching:
            labels = "; ".join(choice.label for choice in among[:12]) + "; ..." * (len(among) > 12)
            raise UsageError(f"the operator declares no dtypes that match {text}; it has {labels}")
        chosen += matching
    return [choice for choice in among if not chosen or choice in chosen]


def _matches(choice: Choice, text: str) -> bool:
    def dtype_name(spelling: str) -> str:
        spelling = spelling.strip().lower().removeprefix("dt_")
        return _DTYPE_SPELLINGS.get(spelling, spelling)

    first = next(iter(choice.dtypes), "")
    wanted: dict[str, set[str]] = {}
    for name, _, spelling in (part.rpartition("=") for part in text.split(",")):
        wanted.setdefault(name.strip() or first, set()).add(dtype_name(spelling))
    return text == choice.label or all(str(choice.dtypes.get(name)) in names for name, names in wanted.items())

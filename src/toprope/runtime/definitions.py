"""What an operator's author writes: parameters, and the functions that infer shapes, tile and compute."""

import itertools
import keyword
import numbers
import re
import typing
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from toprope.chips import Chip
from toprope.dtypes import DType, as_dtype
from toprope.errors import UsageError
from toprope.runtime.status import Status, invalid, refusal
from toprope.runtime.tensors import Format, Shape, Tensor

Argument = Tensor | tuple[Tensor, ...] | None
REQUIRED: Any = type("Required", (), {"__repr__": lambda _: "REQUIRED"})()

_ATTRIBUTE_TYPES = (bool, int, float, str, list[bool], list[int], list[float], list[list[int]])
_ACCEPTED: dict[Any, Any] = {bool: (bool, np.bool_), int: numbers.Integral, float: numbers.Real, str: str}


class Prepared(Protocol):
    def bind(self, addresses: Sequence[int]) -> Callable[[], object]: ...


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def members(argument: Any) -> tuple[Tensor, ...]:
    """The tensors of one parameter: none, one or a list."""
    return argument if isinstance(argument, tuple) else (argument,) if isinstance(argument, Tensor) else ()


def each(argument: Any, change: Callable[[Any], Any]) -> Any:
    """`argument` with each of its tensors changed."""
    return None if argument is None else tuple(map(change, argument)) if type(argument) is tuple else change(argument)


@dataclass(frozen=True)
class Named:
    name: str

    @property
    def keyword(self) -> str:
        """The name as a Python parameter."""
        return self.name + "_" * (keyword.iskeyword(self.name) or self.name in ("out", "repeatable", "planner"))


@dataclass(frozen=True)
class Parameter(Named):
    """An input or output. `dtypes` and `formats` are positional: entry i of all parameters is combination i."""

    dtypes: Sequence[Any] = ()
    _: KW_ONLY
    formats: Sequence[Format] = ()
    any_dtype: Sequence[Any] = ()  # allowed in every combination
    any_format: Sequence[Format] = ()
    optional: bool = False
    is_list: bool = False
    follows: str | None = None  # the input whose dtype, format and (for an output) shape this one takes
    follow: Literal["all", "dtype", "format", "shape"] = "all"

    def __post_init__(self) -> None:
        if (self.dtypes and self.any_dtype) or (self.formats and self.any_format):
            raise UsageError(f"{self.name} cannot have both a positional list and an any_ list of one kind")
        for choices in ("dtypes", "any_dtype"):
            listed = getattr(self, choices)
            listed = [listed] if isinstance(listed, str | DType) else listed
            object.__setattr__(self, choices, tuple(map(as_dtype, listed)))

    def leader(self, aspect: str) -> str | None:
        return self.follows if self.follow in ("all", aspect) else None

    def dtypes_in(self, combination: int) -> Sequence[DType]:
        """Empty if the parameter sets no limit."""
        return self.any_dtype or self.dtypes[combination : combination + 1]

    def formats_in(self, combination: int) -> Sequence[Format]:
        return self.any_format or self.formats[combination : combination + 1]


@dataclass(frozen=True, kw_only=True)
class Input(Parameter):
    auto_contiguous: bool = False  # on one input, it gives dense copies of all that do not ignore it
    ignore_contiguous: bool = False  # the kernel follows the strides itself
    value_depend: bool = False  # shape inference and tiling read its values; a list of numbers will do
    scalar: bool = False  # a number, which a kernel gets as a tensor of one element
    to: Any = None  # the dtype that a scalar is converted to, or the input that has it
    default: bool | int | float | None = None  # of a scalar
    version: int = 0  # the first version of the operator that has it

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.auto_contiguous and self.ignore_contiguous:
            raise UsageError(f"{self.name} cannot have both auto_contiguous and ignore_contiguous")
        if self.follows and self.follow == "shape":
            raise UsageError(f"input {self.name} cannot follow a shape; only outputs can")


@dataclass(frozen=True, kw_only=True)
class Output(Parameter):
    """An output that has the name of an input is that input, changed in place."""

    partial: bool = False  # the kernel may leave some of it unwritten
    initial: bool | int | float | None = None  # the value that it is filled with before the kernel runs
    data_dependent: bool = False  # the inferred shape is a limit, and the kernel reports the real one


@dataclass(frozen=True)
class Attr(Named):
    """An attribute: a bool, int, float or str, a `list[...]` of one of the first three, or a `list[list[int]]`."""

    type: Any
    default: Any = REQUIRED
    version: int = 0

    def __post_init__(self) -> None:
        if self.type not in _ATTRIBUTE_TYPES:
            raise UsageError(f"attribute {self.name} cannot be of type {self.type}")

    def convert(self, value: Any) -> Any:
        value = self.default if value is None else value
        if value is REQUIRED:
            raise refusal(Status.PARAM_NULLPTR, f"attribute {self.name} is required")
        try:
            return _convert(self.type, value)
        except TypeError:
            expected = self.type.__name__ if self.type in _ACCEPTED else self.type
            raise invalid(f"attribute {self.name} must be {expected}, not {value!r}") from None


def _convert(kind: Any, value: Any) -> Any:
    if kind not in _ACCEPTED:
        return tuple(_convert(typing.get_args(kind)[0], item) for item in value)
    if not isinstance(value, _ACCEPTED[kind]):
        raise TypeError
    if kind is float:
        with np.errstate(over="ignore"):
            return float(np.float32(value))
    return kind(value)


@dataclass(frozen=True)
class AiCpu:
    """Where an AICPU operator's kernel is: a Python function, or the library named by `kernel_so`."""

    kernel: Callable[..., Any] | None = None
    _: KW_ONLY
    kernel_so: str | None = None
    engine: str = "DNN_VM_AICPU"
    function_name: str = "RunCpuKernel"
    op_kernel_lib: str = "CUSTAICPUKernel"
    flag_partial: bool = False
    flag_async: bool = False
    compute_cost: str = "100"
    user_defined: bool = True
    extra: Mapping[str, str] = field(default_factory=dict)
    library: Path | None = None  # the file that stands for kernel_so, which is otherwise looked for as CANN does

    def __post_init__(self) -> None:
        if (self.kernel is None) == (self.kernel_so is None):
            raise UsageError("an AICPU operator needs either a Python kernel or a kernel_so")
        if self.kernel_so is not None and not re.fullmatch(r"[^/\\]+\.so", self.kernel_so):
            raise UsageError(f"kernel_so must be the file name of a .so, with no folder, not {self.kernel_so!r}")
        for name in ("engine", "function_name", "flag_partial", "flag_async", "compute_cost"):
            if getattr(self, name) != getattr(AiCpu, name):
                raise UsageError(f"{name} must be {getattr(AiCpu, name)!r}, not {getattr(self, name)!r}")
        if (self.op_kernel_lib, self.user_defined) not in [("CUSTAICPUKernel", True), ("AICPUKernel", False)]:
            raise UsageError("op_kernel_lib must be 'CUSTAICPUKernel' if user_defined, and 'AICPUKernel' if not")

    @property
    def info(self) -> dict[str, str]:
        """The settings under CANN's keys."""
        settings = {
            "engine": self.engine,
            "flagPartial": self.flag_partial,
            "computeCost": self.compute_cost,
            "flagAsync": self.flag_async,
            "opKernelLib": self.op_kernel_lib,
            "kernelSo": self.kernel_so or "",
            "functionName": self.function_name,
            "userDefined": self.user_defined,
        }
        return {f"opInfo.{key}": str(value) for key, value in settings.items()} | dict(self.extra)


@dataclass(frozen=True)
class Tiling:
    """How to launch a kernel. Its arguments are the inputs, the outputs, the workspace if any, then `data`."""

    cores: int
    data: Any = ()  # a struct, or a tuple of arguments
    key: int = 0
    workspace: int | None = None  # bytes of scratch memory; None if the kernel has no such parameter
    batch_mode: bool = True  # False for a C++ tiling that does not call SetScheduleMode(1)


@dataclass
class Context:
    """What shape inference and tiling know of one call. Tensors have no contents, unless value-dependent."""

    definition: "OpDef"
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]  # None where shape inference has yet to say
    attrs: Mapping[str, Any]
    chip: Chip
    tuning: Mapping[str, Any]

    @property
    def cores(self) -> int:
        return self.chip.vector_cores

    @property
    def ub_bytes(self) -> int:
        return self.chip.ub_bytes

    def __getitem__(self, name: str) -> Any:
        """An input, output or attribute."""
        for parameter, argument in zip(self.definition.parameters, self.inputs + self.outputs, strict=True):
            if parameter.name == name:
                return argument
        return self.attrs[name]

    def common_shape(self) -> Shape:
        """The shape that all input tensors must share."""
        pairs = zip(self.definition.inputs, self.inputs, strict=True)
        named = [(one.name, tensor) for one, argument in pairs if not one.scalar for tensor in members(argument)]
        first_name, first = named[0]
        for name, tensor in named:
            if tensor.shape != first.shape:
                raise invalid(
                    f"{self.definition.name}: {name} has shape {tensor.shape}, but {first_name} has {first.shape}"
                )
        return first.shape


@dataclass(frozen=True, eq=False)
class OpDef:
    """An operator. Its work is done by one of `kernel` (with `tiling`), `aicpu` and `compose`."""

    name: str
    inputs: Sequence[Input]
    outputs: Sequence[Output]
    attrs: Sequence[Attr] = ()
    _: KW_ONLY
    infer_shape: Callable[[Context], Sequence[Any]] | None = None  # a shape, or a list of them, for each output
    infer_dtype: Callable[[Context], Sequence[Any]] | None = None
    tiling: Callable[[Context], Tiling] | None = None
    kernel: Any = None  # a kernel, a mapping from tiling keys to kernels, or a function of (context, tiling)
    aicpu: AiCpu | None = None
    compose: Callable[..., Any] | None = None  # a function of (builder, *inputs, *attrs) that returns the outputs
    chips: Collection[str] = ("ascend910b", "ascend910_93")  # as a mapping, with the fields that differ on each
    tunables: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # candidates, the default first
    reference: Callable[..., Any] | None = None  # a function of (*inputs, *attrs) in NumPy, for tests
    doc: str = ""
    strict_formats: bool = False
    launches_empty: bool = False  # launch even if all outputs are empty
    checks_output_shapes: bool = True  # False takes the caller's outputs as they are, as CANN does

    def __post_init__(self) -> None:
        for problem in self._problems():
            raise UsageError(f"{self.name}: {problem}")

    def _problems(self) -> Iterator[str]:
        if not (self.kernel or self.aicpu or self.compose) or (self.compose and (self.kernel or self.aicpu)):
            yield "give it a kernel, an aicpu or a compose function"
        if self.kernel and not self.tiling:
            yield "a kernel needs a tiling function"
        for group in ([*self.inputs, *self.attrs], [*self.outputs, *self.attrs]):
            names = [one.name for one in group]
            yield from (f"{name} is declared twice" for name in names if names.count(name) > 1)
            yield from (f"{name!r} is not a valid name" for name in [self.name, *names] if not name.isidentifier())
        yield from (f"tunable {name} has no candidates" for name, values in self.tunables.items() if not values)
        earlier: dict[str, Parameter] = {}
        for parameter in self.parameters:
            for listed in (parameter.dtypes, parameter.formats):
                if listed and len(listed) != self.combination_count:
                    yield f"{parameter.name} lists {len(listed)} combinations, not {self.combination_count}"
            if parameter.follows and parameter.follows not in earlier:
                yield f"{parameter.name} follows {parameter.follows}, which is not an earlier input"
            if (
                parameter.follows
                and earlier[parameter.follows].follows
                and earlier[parameter.follows].follow != parameter.follow
            ):
                yield f"{parameter.name} and {parameter.follows} form a chain, so they must follow in the same way"
            if isinstance(parameter, Input):
                earlier[parameter.name] = parameter

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (*self.inputs, *self.outputs)

    @property
    def combination_count(self) -> int:
        return max([1, *(len(listed) for one in self.parameters for listed in (one.dtypes, one.formats))])

    def combinations(self) -> list[dict[str, DType]]:
        """Every declared choice of dtypes, by parameter name. Parameters that set no limit are left out."""
        free = [one for one in self.parameters if not one.leader("dtype") and one.dtypes_in(0)]
        choices: list[dict[str, DType]] = []
        for index in range(self.combination_count):
            for dtypes in itertools.product(*(one.dtypes_in(index) for one in free)):
                choice = {one.name: dtype for one, dtype in zip(free, dtypes, strict=True)}
                for one in self.parameters:
                    if (leader := one.leader("dtype")) in choice:
                        choice[one.name] = choice[leader]
                if choice not in choices:
                    choices.append(choice)
        return choices

    def in_place(self, output: Output) -> int | None:
        """The position of the input that `output` changes, if it has the name of one."""
        return next((index for index, one in enumerate(self.inputs) if one.name == output.name), None)

    def on(self, chip: Chip) -> "OpDef":
        """The definition as configured for `chip`."""
        if self.kernel and chip.family not in self.chips:
            message = f"{self.name} is defined for {', '.join(self.chips)}, but {chip.name} is an {chip.family}"
            raise refusal(Status.FIND_KERNEL_ERROR, message)
        changes = self.chips.get(chip.family) if isinstance(self.chips, Mapping) else None
        return replace(self, **changes) if changes else self

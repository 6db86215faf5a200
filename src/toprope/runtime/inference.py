"""Checks one call against its definition, and works out the outputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from toprope import sessions
from toprope.dtypes import DType, as_dtype
from toprope.errors import TopropeError
from toprope.runtime.definitions import Argument, Context, Input, OpDef, Output, Parameter, Tiling, members
from toprope.runtime.status import Status, invalid, refusal
from toprope.runtime.tensors import Format, Scalar, Storage, Tensor, as_shape, as_tensor, row_major

MAX_LIST_LENGTH = 256
_PLAIN_FORMATS = frozenset({Format.ND, Format.NCHW, Format.NHWC, Format.NCDHW, Format.DHWCN, Format.NCL})

Result = TypeVar("Result")


class Constant(Storage):
    """Host memory that belongs to a plan."""


def constant(values: Any, dtype: DType | None = None) -> Tensor:
    with np.errstate(over="ignore"):
        tensor = as_tensor(np.array(values, dtype.numpy if dtype else None, order="C"))
    tensor.storage = Constant(tensor.storage.address, tensor.storage.size, tensor.storage.owner)
    return tensor


def blank(shape: Any, dtype: Any, format: Format = Format.ND) -> Tensor:
    """A dense tensor that has no memory yet."""
    shape = as_shape(shape)
    return Tensor(Storage(), shape, as_dtype(dtype), row_major(shape), format=format)


class Matcher:
    """Narrows a definition's combinations of dtypes and formats, one tensor at a time."""

    def __init__(self, definition: OpDef) -> None:
        self.definition = definition
        self.combinations = list(range(definition.combination_count))
        self.seen: dict[str, Tensor] = {}

    def dtypes(self, parameter: Parameter) -> list[DType]:
        """What `parameter` may be, given the tensors so far. Empty if there is no limit."""
        if leader := self.seen.get(parameter.leader("dtype") or ""):
            return [leader.dtype]
        return list(dict.fromkeys(dtype for index in self.combinations for dtype in parameter.dtypes_in(index)))

    def formats(self, parameter: Parameter) -> list[Format]:
        if leader := self.seen.get(parameter.leader("format") or ""):
            return [leader.format]
        return list(dict.fromkeys(format for index in self.combinations for format in parameter.formats_in(index)))

    def take(self, parameter: Parameter, tensor: Tensor) -> None:
        if (dtypes := self.dtypes(parameter)) and tensor.dtype not in dtypes:
            raise self._mismatch(parameter, tensor.dtype.name, [dtype.name for dtype in dtypes])
        if parameter.dtypes and not parameter.leader("dtype"):
            self.combinations = [index for index in self.combinations if parameter.dtypes[index] is tensor.dtype]
        formats = self.formats(parameter) or [Format.ND]
        if not self.definition.compose and not any(self._same(format, tensor.format) for format in formats):
            raise self._mismatch(parameter, tensor.format.name, [format.name for format in formats])
        if parameter.formats and not parameter.leader("format"):
            self.combinations = [
                index for index in self.combinations if self._same(parameter.formats[index], tensor.format)
            ]
        self.seen.setdefault(parameter.name, tensor)

    def _same(self, one: Format, other: Format) -> bool:
        return one == other or (not self.definition.strict_formats and {one, other} <= _PLAIN_FORMATS)

    def _mismatch(self, parameter: Parameter, given: str, allowed: list[str]) -> Exception:
        others = ", ".join(f"{name} {tensor.dtype}" for name, tensor in list(self.seen.items())[:3])
        context = f" (with {others}{', ...' * (len(self.seen) > 3)})" if others else ""
        return invalid(
            f"{self.definition.name}: {parameter.name} is {given}, but must be {' or '.join(allowed)}{context}"
        )

    def number_tensor(self, parameter: Input, value: Scalar | list[Any]) -> Tensor:
        """The tensor that a kernel gets for a scalar, or for a list of numbers."""
        numbers = [
            item if isinstance(item, Scalar) else Scalar(item)
            for item in (value if isinstance(value, list) else [value])
        ]
        if parameter.to in self.seen:
            dtype = self.seen[parameter.to].dtype
        elif parameter.to is not None:
            dtype = as_dtype(parameter.to)
        elif numbers and numbers[0].dtype:
            dtype = numbers[0].dtype
        else:
            natural, allowed = as_dtype(np.array([number.value for number in numbers]).dtype), self.dtypes(parameter)
            fitting = [dtype for dtype in allowed if dtype.is_float() or not (numbers and natural.is_float())]
            dtype = fitting[0] if fitting and natural not in allowed else natural
        try:
            return constant([number.value for number in numbers], dtype)
        except (OverflowError, ValueError):
            raise invalid(f"{self.definition.name}: the value of {parameter.name} does not fit {dtype}") from None


def check_call(
    definition: OpDef,
    inputs: Sequence[Any],
    outputs: Sequence[Argument],
    attrs: Mapping[str, Any],
    tuning: Mapping[str, Any],
) -> tuple[Context, Matcher]:
    """Check what the caller gave. Inputs are tensors, tuples of them, None, Scalars or lists of numbers."""
    chip = sessions.current.options.chip
    definition, inputs = definition.on(chip), list(inputs)
    matcher = Matcher(definition)
    for parameter, argument in zip(definition.parameters, (*inputs, *outputs), strict=True):
        if argument is None and isinstance(parameter, Input) and not parameter.optional:
            raise refusal(Status.PARAM_NULLPTR, f"{definition.name}: {parameter.name} is required")
        if len(members(argument)) > MAX_LIST_LENGTH and not definition.compose:
            raise invalid(
                f"{definition.name}: {parameter.name} has {len(members(argument))} tensors, over {MAX_LIST_LENGTH}"
            )
        for tensor in members(argument):
            tensor.check_bounds(f"{definition.name}: {parameter.name}")
            matcher.take(parameter, tensor)
    for index, parameter in enumerate(definition.inputs):
        if isinstance(inputs[index], Scalar | list) and not definition.compose:
            inputs[index] = matcher.number_tensor(parameter, inputs[index])
            matcher.take(parameter, inputs[index])
    defaults = {name: candidates[0] for name, candidates in definition.tunables.items()}
    return Context(definition, tuple(inputs), tuple(outputs), attrs, chip, defaults | dict(tuning)), matcher


def infer_outputs(context: Context, matcher: Matcher, absent: bool) -> tuple[Argument, ...]:
    """The caller's outputs, checked, and blank tensors for the rest. `absent` leaves out optional ones not given."""
    definition = context.definition
    wanted = [
        given is None and not (absent and one.optional)
        for one, given in zip(definition.outputs, context.outputs, strict=True)
    ]
    if not any(wanted) and not definition.checks_output_shapes:
        return context.outputs
    shapes = _per_output(definition.infer_shape, context, "shape inference")
    dtypes = _per_output(
        definition.infer_dtype if any(wanted) or definition.checks_output_shapes else None, context, "dtype inference"
    )
    outputs = list(context.outputs)
    for index, (output, shape, dtype) in enumerate(zip(definition.outputs, shapes, dtypes, strict=True)):
        if not definition.infer_shape and (leader := output.leader("shape")) and context[leader] is not None:
            followed = [tensor.shape for tensor in members(context[leader])]
            shape = followed if output.is_list else followed[0]
        listed = None if shape is None else [as_shape(one) for one in (shape if output.is_list else [shape])]
        if wanted[index] and not (listed is None and output.optional):
            outputs[index] = _blank_output(output, listed, dtype, matcher)
        elif outputs[index] is not None and definition.checks_output_shapes:
            check_output(definition, output, members(outputs[index]), listed, dtype)
    return tuple(outputs)


def check_output(
    definition: OpDef, output: Output, given: Sequence[Tensor], shapes: list[Any] | None, dtype: Any
) -> None:
    actual = [tensor.shape for tensor in given]
    if shapes is not None and actual != shapes:
        found, expected = (actual, shapes) if output.is_list else (actual[0], shapes[0])
        raise invalid(f"{definition.name}: {output.name} has shape {found}, but must have {expected}")
    for tensor in given:
        if dtype is not None and tensor.dtype is not as_dtype(dtype):
            raise invalid(f"{definition.name}: {output.name} is {tensor.dtype}, but must be {as_dtype(dtype)}")


def _blank_output(output: Output, shapes: list[Any] | None, dtype: Any, matcher: Matcher) -> Argument:
    dtype = next(iter(matcher.dtypes(output)), None) if dtype is None else dtype
    if shapes is None or dtype is None:
        message = f"{matcher.definition.name} cannot infer the {'dtype' if shapes else 'shape'} of {output.name}"
        advice = "pass the output, or define how to infer it"
        raise refusal(Status.INFERSHAPE_ERROR, f"{message}; {advice}") from NotImplementedError(output.name)
    tensors = tuple(blank(shape, dtype, next(iter(matcher.formats(output)), Format.ND)) for shape in shapes)
    for tensor in tensors:
        matcher.take(output, tensor)
    return tensors if output.is_list else tensors[0]


def _per_output(infer: Callable[[Context], Sequence[Any]] | None, context: Context, stage: str) -> list[Any]:
    count = len(context.definition.outputs)
    if infer is None:
        return [None] * count
    answers = _guarded(infer, context, Status.INFERSHAPE_ERROR, stage)
    if not isinstance(answers, list | tuple) or len(answers) != count:
        message = f"{context.definition.name}: {stage} must return a list with {count} entries, one for each output"
        raise refusal(Status.INFERSHAPE_ERROR, f"{message}, not {answers!r}")
    return list(answers)


def tile(context: Context) -> Tiling:
    name, function = context.definition.name, context.definition.tiling
    if function is None:
        raise refusal(Status.TILING_ERROR, f"{name} has no tiling of its own")
    tiling = _guarded(function, context, Status.TILING_ERROR, "tiling")
    if not isinstance(tiling, Tiling) or tiling.cores < 1 or (tiling.workspace or 0) < 0:
        message = f"{name}: tiling must return a Tiling with at least one core and no negative workspace"
        raise refusal(Status.TILING_ERROR, f"{message}, not {tiling!r}")
    return tiling


def _guarded(function: Callable[[Context], Result], context: Context, code: Status, stage: str) -> Result:
    try:
        return function(context)
    except TopropeError:
        raise
    except Exception as error:
        raise refusal(code, f"{context.definition.name}: {stage} failed: {type(error).__name__}: {error}") from error

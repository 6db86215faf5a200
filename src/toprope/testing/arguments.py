"""The arguments of a case: seeded values, and tensors in device memory."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.dtypes import DType, float32, float64
from toprope.errors import AclError, UnsupportedError, UsageError
from toprope.runtime.definitions import OpDef, Parameter, members
from toprope.runtime.operators import Operator
from toprope.runtime.tensors import Format, Shape, Tensor, empty, to_device
from toprope.testing.cases import Case
from toprope.testing.settings import TensorSpec

_FLOAT_RANGE, _INTEGER_RANGE = (-4, 4), (-100, 100)

Arguments = dict[str, Any]  # by parameter name; a list of tensors is a list, and an absent one is None


def input_arrays(definition: OpDef, case: Case, seed: int) -> Arguments:
    """A parameter's values depend only on the seed and its name, so a smaller case gets the first of a larger's."""

    def make(one: Parameter, position: int, spec: TensorSpec) -> NDArray[Any]:
        random = np.random.default_rng([seed, position, zlib.crc32(one.name.encode())])
        return _values(one.name, spec, spec.shape_at(case.swept), case.choice.dtypes[one.name], random)

    return _for_each_input(definition, case, make)


def on_device(definition: OpDef, case: Case, arrays: Arguments) -> Arguments:
    def make(one: Parameter, position: int, spec: TensorSpec) -> Tensor:
        array = arrays[one.name][position] if one.is_list else arrays[one.name]
        return replace(to_device(array), format=_format(definition, one, spec, case))

    return _for_each_input(definition, case, make)


def input_layouts(definition: OpDef, case: Case) -> Arguments:
    """Tensors without memory, which are enough for tiling unless it reads their values."""

    def make(one: Parameter, _position: int, spec: TensorSpec) -> Tensor:
        dtype = case.choice.dtypes[one.name]
        return Tensor.at(0, spec.shape_at(case.swept), dtype, format=_format(definition, one, spec, case))

    return _for_each_input(definition, case, make)


def in_order(operator: Operator, case: Case, inputs: Arguments) -> list[Any]:
    """Inputs, then attributes, as the operator and its reference take them."""
    given = inputs | dict(case.setting.numbers)
    return [given.get(one.name, one.default) for one in operator.signature.visible]


def new_outputs(operator: Operator, case: Case, arguments: list[Any], make: Callable[..., Tensor] = empty) -> Any:
    """What to pass as `out`. Shapes come from the case, or else from inference, or else from the first input."""
    definition, specs = operator.definition, case.setting.outputs
    is_open = any(spec.shape is None for listed in specs.values() for spec in listed)
    inferred = _inferred(operator, arguments) if is_open else {}
    tensors = (members(tuple(one) if isinstance(one, list) else one) for one in arguments)
    leading = next((group for group in tensors if group and isinstance(group[0], Tensor)), [Tensor.at(0, (), float32)])

    def output(one: Parameter) -> Any:
        if one.name not in specs or (inferred and inferred[one.name] is None):
            return None
        listed, models = specs[one.name], members(inferred.get(one.name)) or leading
        tensors = []
        for position in range(len(listed) if listed[0].shape is not None or not one.is_list else len(models)):
            spec, model = listed[position % len(listed)], models[position % len(models)]
            shape = model.shape if spec.shape is None else spec.shape_at(case.swept)
            tensor = make(shape, case.choice.dtypes.get(one.name, model.dtype))
            tensors.append(replace(tensor, format=_format(definition, one, spec, case, model.format)))
        return tensors if one.is_list else tensors[0]

    outputs = [output(one) for one in operator.signature.pure_outputs]
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def _inferred(operator: Operator, arguments: list[Any]) -> dict[str, Any]:
    """Empty if the operator leaves its outputs' shapes to the caller."""
    names = [one.name for one in operator.definition.outputs]
    try:
        results = operator.infer(*arguments)
    except AclError as error:
        if isinstance(error.__cause__, NotImplementedError):
            return {}
        raise
    return dict(zip(names, [results] if len(names) == 1 else results, strict=True))


def _for_each_input(definition: OpDef, case: Case, make: Callable[[Parameter, int, TensorSpec], Any]) -> Arguments:
    inputs: Arguments = {}
    for one in definition.inputs:
        if not one.scalar:
            made = [make(one, *item) for item in enumerate(case.setting.inputs.get(one.name, ()))]
            inputs[one.name] = (made if one.is_list else made[0]) if made else None
    return inputs


def _format(definition: OpDef, one: Parameter, spec: TensorSpec, case: Case, usual: Format = Format.ND) -> Format:
    allowed = [
        format
        for index in range(definition.combination_count)
        if _is_combination(definition, index, case.choice.dtypes)
        for format in one.formats_in(index)
    ]
    return spec.format if spec.format is not None else usual if usual in allowed or not allowed else allowed[0]


def _is_combination(definition: OpDef, index: int, dtypes: Mapping[str, DType]) -> bool:
    return all(one.dtypes[index] is dtypes.get(one.name) for one in definition.parameters if one.dtypes)


def _values(name: str, spec: TensorSpec, shape: Shape, dtype: DType, random: np.random.Generator) -> NDArray[Any]:
    if dtype.bits < 8:
        raise UnsupportedError(f"{name} is {dtype}, and sweeps over packed types are not modelled")
    if spec.values is not None:
        values = np.array(spec.values)
        stored = values.astype(dtype.numpy)
        if not dtype.is_float() and not np.array_equal(stored, values):
            raise UsageError(f"the values of {name} do not fit {dtype}")
        return stored.reshape(shape) if values.ndim else np.full(shape, stored)
    if dtype.is_float():
        low, high = spec.range or _FLOAT_RANGE
        unit = random.random(shape, np.float64 if dtype is float64 else np.float32)
        return np.asarray(unit * (high - low) + low).astype(dtype.numpy, copy=False)
    limits = (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max) if dtype.is_int() else (0, 1)
    low, high = spec.range or _INTEGER_RANGE
    lowest, highest = max(math.ceil(low), limits[0]), min(math.floor(high), limits[1])
    if lowest > highest:
        raise UsageError(f"the range [{low}, {high}] of {name} holds no value of {dtype}")
    return np.asarray(random.integers(lowest, highest, shape, dtype.numpy, endpoint=True))

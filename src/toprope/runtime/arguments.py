"""Turns the arguments of a Python call into one entry for each declared parameter, and into a cache key."""

import inspect
import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from types import NoneType
from typing import Any

import numpy as np

from toprope.dtypes import as_dtype, bfloat16
from toprope.engine.hostdata import addresses_of, array_of, is_torch
from toprope.runtime.definitions import REQUIRED, Attr, Input, OpDef, Parameter, each
from toprope.runtime.inference import Constant, constant
from toprope.runtime.status import Status, invalid, refusal
from toprope.runtime.tensors import Scalar, Tensor, as_tensor

Call = tuple[list[Any], dict[str, Any], list[Any]]  # inputs, attributes and outputs

_ARRAY_LAYOUT = attrgetter("dtype", "shape", "strides", "flags.writeable")
_TORCH_LAYOUT = attrgetter("dtype", "shape", "is_cpu")
_TENSOR_LAYOUT = attrgetter("dtype", "shape", "strides", "offset", "format", "storage_shape", "writable")


class Signature:
    """The parameters of one version of a definition: inputs, then attributes, then `out` for the pure outputs."""

    def __init__(self, definition: OpDef, version: int = sys.maxsize) -> None:
        self.definition, self.version = definition, version
        self._declared: list[Input | Attr] = [*definition.inputs, *definition.attrs]
        self.visible = [one for one in self._declared if one.version <= version]
        self._twins = [definition.in_place(output) for output in definition.outputs]
        self.pure_outputs = [one for one, twin in zip(definition.outputs, self._twins, strict=True) if twin is None]
        self._special = [
            (index, one) for index, one in enumerate(definition.inputs) if one.is_list or one.scalar or one.value_depend
        ]
        self._plain_outputs = all(twin is None for twin in self._twins) and not any(
            one.is_list for one in definition.outputs
        )

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any], out: Any) -> Call:
        """Tensor lists become tuples, scalars Scalars, and value-dependent tensors constants. Other tensors stay."""
        definition = self.definition
        complete = not kwargs and len(args) == len(self._declared) == len(self.visible)
        inputs = list(args) if complete else self._by_name(args, kwargs)
        attrs = {}
        if definition.attrs:
            values, inputs = inputs[len(definition.inputs) :], inputs[: len(definition.inputs)]
            attrs = {attr.name: attr.convert(value) for attr, value in zip(definition.attrs, values, strict=True)}
        for index, parameter in self._special:
            inputs[index] = self._convert(parameter, inputs[index])
        count = len(self.pure_outputs)
        if out is None:
            outputs = [None] * count
        elif count == 1:
            outputs = [out]
        elif not isinstance(out, tuple | list) or len(outputs := list(out)) != count:
            names = ", ".join(one.name for one in self.pure_outputs)
            raise invalid(f"{definition.name}: out must be a tuple of {count} tensors ({names})")
        if not self._plain_outputs:
            pure = (
                self._listed(one, value) if one.is_list else value
                for one, value in zip(self.pure_outputs, outputs, strict=True)
            )
            outputs = [next(pure) if twin is None else inputs[twin] for twin in self._twins]
        return inputs, attrs, outputs

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        name, keywords = self.definition.name, [one.keyword for one in self.visible]
        if len(args) > len(keywords):
            raise TypeError(f"{name} takes at most {len(keywords)} arguments ({', '.join(keywords)}), not {len(args)}")
        for keyword in kwargs:
            if keyword not in keywords[len(args) :]:
                raise TypeError(
                    f"{name} got {keyword} twice" if keyword in keywords else f"{name} has no parameter {keyword}"
                )
        given = dict(zip(keywords, args, strict=False)) | dict(kwargs)
        return [given.get(one.keyword) for one in self._declared]

    def _convert(self, parameter: Input, value: Any) -> Any:
        value = parameter.default if value is None else value
        if value is None:
            return None
        if parameter.scalar and not parameter.is_list:
            return self._scalar(parameter, value)
        if parameter.scalar or (parameter.value_depend and not parameter.is_list and isinstance(value, list | tuple)):
            return [self._scalar(parameter, item) for item in self._listed(parameter, value)]
        argument = self._listed(parameter, value) if parameter.is_list else value
        return each(argument, partial(self._snapshot, parameter)) if parameter.value_depend else argument

    def _listed(self, parameter: Parameter, value: Any) -> Any:
        if value is not None and not isinstance(value, list | tuple):
            raise invalid(f"{self.definition.name}: {parameter.name} must be a list, not {type(value).__name__}")
        return None if value is None else tuple(value)

    def _scalar(self, parameter: Input, value: Any) -> Scalar:
        if isinstance(value, Scalar):
            return value
        if isinstance(value, np.generic) and (value.dtype.kind in "biuf" or value.dtype.name == bfloat16.name):
            return Scalar(value.item(), as_dtype(value.dtype))
        if not isinstance(value, numbers.Real):
            raise invalid(f"{self.definition.name}: {parameter.name} must be a number, not {type(value).__name__}")
        return Scalar(value if isinstance(value, int) else float(value))

    def _snapshot(self, parameter: Parameter, value: Any) -> Tensor:
        tensor = self._tensor(parameter, value)
        return constant(tensor.numpy(), tensor.dtype)

    def _tensor(self, parameter: Parameter, value: Any) -> Tensor:
        if value is None:
            raise refusal(Status.PARAM_NULLPTR, f"{self.definition.name}: {parameter.name} holds None")
        try:
            return as_tensor(value)
        except (TypeError, BufferError, RuntimeError) as error:
            raise invalid(f"{self.definition.name}: {parameter.name}: {error}") from None

    def tensors(self, inputs: Sequence[Any], attrs: dict[str, Any], outputs: Sequence[Any]) -> Call:
        """A bound call, with Tensors for all its arrays."""

        def convert(parameter: Parameter, value: Any) -> Any:
            is_numbers = isinstance(parameter, Input) and (parameter.scalar or parameter.value_depend)
            if value is None or is_numbers:
                return value
            return (
                each(value, partial(self._tensor, parameter)) if parameter.is_list else self._tensor(parameter, value)
            )

        return (
            list(map(convert, self.definition.inputs, inputs)),
            attrs,
            list(map(convert, self.definition.outputs, outputs)),
        )

    def python(self, **options: Any) -> inspect.Signature:
        """The signature that help() shows, with `options` as further keyword parameters."""
        parameters: list[inspect.Parameter] = []
        for one in reversed(self.visible):
            may_default = not parameters or parameters[0].default is not inspect.Parameter.empty
            has_default = (
                one.default is not REQUIRED if isinstance(one, Attr) else one.optional or one.default is not None
            )
            default = one.default if may_default and has_default else inspect.Parameter.empty
            parameters.insert(
                0, inspect.Parameter(one.keyword, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
            )
        keywords = ({"out": None} if self.pure_outputs else {}) | options
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value) for name, value in keywords.items()
        ]
        return inspect.Signature(parameters)


class Description:
    """What the plan depends on (`key`) and what it does not (`addresses`, one for each slot)."""

    __slots__ = ("addresses", "has_torch", "key", "needs_executor", "value_bytes")

    def __init__(self, *key: object) -> None:
        self.key = list(key)
        self.addresses: list[int] = []
        self.needs_executor = False  # a tensor is on the device, where its address must be checked
        self.has_torch = False
        self.value_bytes = 0

    def add(self, values: Iterable[Any]) -> None:
        # This is most of a small call's time, so it takes each run of like values in bulk.
        for kind, group in groupby(values, type):
            run = list(group)
            if kind is np.ndarray:
                self.key += map(_ARRAY_LAYOUT, run)
                self.addresses += addresses_of(run)
            elif kind is NoneType:
                self.key += run
                self.addresses += [0] * len(run)
            elif is_torch(run[0]):
                self._add_torch(kind, run)
            else:
                for value in run:
                    self._add_other(value)

    def _add_torch(self, kind: Any, run: list[Any]) -> None:
        self.has_torch = True
        try:
            self.addresses += map(kind.data_ptr, run)
            self.key += map(_TORCH_LAYOUT, run)
            self.key.append(all(map(kind.is_contiguous, run)) or tuple(map(kind.stride, run)))
            self.key.append(any(map(kind.is_neg, run)))
        except RuntimeError:
            self.key.append(kind)  # no plan has this key, and making one names the argument

    def _add_other(self, value: Any) -> None:
        if type(value) is tuple:
            self.key += tuple, len(value)
            self.add(value)
        elif isinstance(value, Scalar | list):
            self.key.append(repr(value))  # unlike ==, this tells 0.0 from -0.0 and 1 from True
            self.addresses.append(0)
            self.value_bytes += 8 * len(value) if isinstance(value, list) else 8
        elif isinstance(value, Tensor) and isinstance(value.storage, Constant):
            self.key += value.dtype, value.shape, value.numpy().tobytes()
            self.addresses.append(0)
            self.value_bytes += value.nbytes
        elif isinstance(value, Tensor):
            self.key.append(_TENSOR_LAYOUT(value))
            self.addresses.append(value.address)
            self.needs_executor = True
        else:
            try:
                self.add([np.asarray(array_of(value))])
            except (TypeError, BufferError, RuntimeError):
                self.key.append(type(value))

"""The executor that hand-written op_api code fills with launches."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import GenericAlias
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from toprope import sessions
from toprope.cxx import bridge
from toprope.cxx.api import acl, aclnn
from toprope.cxx.folders import loading
from toprope.cxx.host_calls import required
from toprope.dtypes import DType
from toprope.errors import UnsupportedError
from toprope.runtime.builder import Builder
from toprope.runtime.definitions import Attr, OpDef, Parameter, members
from toprope.runtime.executor import Executor
from toprope.runtime.inference import check_call, constant, infer_outputs
from toprope.runtime.status import Status, invalid, refusal
from toprope.runtime.tensors import Scalar, Storage, Tensor

Value = TypeVar("Value")
Groups = Sequence[tuple[str, list[Any]]]  # OP_INPUT(x, y) is ("input", [x, y])

_details: dict[Tensor, dict[str, Any]] = {}  # what only op_api code can set on a tensor, and only it reads
_open: list["OpenExecutor"] = []


class Array(list[Any]):
    """A copy of a C array, whose elements C++ may assign to."""

    def __init__(self, item: Any, address: int, size: int) -> None:
        super().__init__((item * size).from_address(address) if size else ())
        self.memory = (item * size)(*self)


def values_of(value: Any) -> Any:
    return list(value.memory) if isinstance(value, Array) else value


def converted(values: Any, dtype: DType) -> NDArray[Any]:
    """As C++ converts: integers wrap, and floats overflow to infinity."""
    with np.errstate(all="ignore"):
        return np.array(values).astype(dtype.numpy)


def detail(tensor: Tensor, name: str) -> Any:
    return _details.get(tensor, {}).get(name, tensor.shape if name == "shape" else tensor.format)


def set_detail(name: str, tensor: Tensor, value: Any) -> None:
    _details.setdefault(tensor, {})[name] = value


class OpenExecutor(Executor):
    """It takes launches until ReleaseTo, and is an ordinary executor from then on."""

    def __init__(self, function: str) -> None:
        self.builder = Builder(function.removesuffix("GetWorkspaceSize") or "the executor")
        self.workspace, self.stream = (0, 0), 0
        self._strategy = "best"
        self._owned: list[object] = []
        weakref.finalize(self, _release_all, self._owned)
        self.close()
        _open.append(self)

    def own(self, value: Value) -> Value:
        """C++ may use `value` for as long as the executor lives."""
        self._owned.append(value)
        return value

    def host_tensor(self, values: Any, dtype: DType) -> Tensor:
        return constant(converted(values, dtype), dtype)

    def close(self, strategy: str | None = None) -> "OpenExecutor":
        """Plan the launches so far."""
        self._strategy = strategy or self._strategy
        if self in _open or not hasattr(self, "plan"):
            repeatable = getattr(self, "repeatable", False)
            super().__init__(self.builder.finish(strategy=self._strategy))
            self.repeatable = repeatable
        return self

    def leave(self, is_kept: bool) -> None:
        """The end of phase one: ReleaseTo, or a return without it."""
        if is_kept:
            self.close()
        else:
            bridge.release(self)
        _open.remove(self)
        if not _open:
            _details.clear()

    def place(self, workspace: int, size: int) -> None:
        """UpdateTensorAddr: tensors in the workspace get their addresses."""
        self.close().workspace = workspace, size
        for storage, offset in self.plan.offsets.items():
            storage.address = workspace + offset

    def run_as_placed(self) -> None:
        run(*self.workspace, self, self.stream)

    def abandon_cache(self, disable_repeat: bool) -> None:
        if disable_repeat:
            self.builder.unrepeatable = "its code calls AbandonCache(true)"


def _release_all(values: list[object]) -> None:
    for value in values:
        bridge.release(value)


def is_in_workspace(tensor: Tensor) -> bool:
    return any(executor.builder.is_intermediate(tensor) for executor in _open)


def set_address(tensor: Tensor, address: int) -> None:
    """A tensor of the executor's that is given an address leaves the workspace."""
    if is_in_workspace(tensor):
        tensor.storage = Storage()
    tensor.storage.move(address)


def run(workspace: int, size: int, executor: Executor | None, stream: int) -> None:
    aclnn.run(
        workspace, size, executor.close() if isinstance(executor, OpenExecutor) else executor, acl.stream_at(stream)
    )


def to_device(tensor: Tensor | None, executor: OpenExecutor) -> Tensor:
    return executor.own(executor.builder.to_device(required(tensor, "the tensor to copy")))


def copy_on_device(source: Tensor | None, destination: Tensor | None, executor: OpenExecutor) -> None:
    source, destination = required(source, "the source"), required(destination, "the destination")
    if source.nbytes > destination.nbytes:
        raise invalid(f"CopyNpuToNpu cannot copy {source} into {destination}")
    executor.builder.unrepeatable = "it calls CopyNpuToNpu"
    offset = destination.offset_bytes // source.dtype.size
    executor.builder.copy(source, replace(source, storage=destination.storage, offset=offset, storage_shape=None))


def refuse_dsa(name: str) -> NoReturn:
    raise UnsupportedError(f"{name} is a DSA task, and those are not modelled")


def _argument(parameter: Parameter, value: Any) -> Any:
    if isinstance(value, aclnn.TensorList):
        tensors = tuple(_as_stored(tensor) for tensor in value if tensor is not None)
        return tensors if parameter.is_list else next(iter(tensors), None)
    if isinstance(value, Tensor):
        return (
            (_as_stored(value),) if parameter.is_list and not getattr(parameter, "scalar", False) else _as_stored(value)
        )
    return values_of(value)


def _as_stored(tensor: Tensor) -> Tensor:
    """A kernel's tiling goes by the storage shape."""
    stored = tensor.storage_shape
    is_other = stored and stored != tensor.shape and tensor.is_contiguous and np.prod(stored) == tensor.size
    return tensor.view(stored) if stored and is_other else tensor


def _attribute(attr: Attr, value: Any) -> Any:
    """C++ passes whatever type it has at hand."""
    value = value.value if isinstance(value, Scalar) else values_of(value)
    is_number = attr.type in (bool, int, float) and isinstance(value, int | float)
    return attr.convert(attr.type(value) if is_number else value)


def _call(definition: OpDef, groups: Groups) -> tuple[list[Any], list[Any], dict[str, Any]]:
    given: dict[str, list[Any]] = {"input": [], "output": [], "attr": [], "names": []}
    for kind, values in groups:
        if any(value is ... for value in values):
            raise refusal(
                Status.INNER, f"{definition.name} is given an object that was destroyed", kind="use-after-free"
            )
        given.setdefault(kind, []).extend(values)
    if given.get("workspace"):
        raise UnsupportedError(f"{definition.name} is launched with OP_WORKSPACE, which is not modelled")

    def arguments(kind: str, parameters: Sequence[Parameter]) -> list[Any]:
        if any(value is not None for value in given[kind][len(parameters) :]):
            raise invalid(f"{definition.name} has {len(parameters)} {kind}s, but is launched with {len(given[kind])}")
        return list(map(_argument, parameters, given[kind] + [None] * len(parameters)))

    names = next(iter(given["names"]), [attr.name for attr in definition.attrs])
    named = dict(zip(names, given["attr"], strict=False))
    attrs = {attr.name: _attribute(attr, named.get(attr.name)) for attr in definition.attrs}
    return arguments("input", definition.inputs), arguments("output", definition.outputs), attrs


def _undeclared_attrs(definition: OpDef, groups: Groups) -> Iterator[Attr]:
    """Tiling gets all that OP_ATTR lists, even if the definition has fewer."""
    given = [values_of(value) for kind, values in groups if kind == "attr" for value in values]
    for index, value in list(enumerate(given))[len(definition.attrs) :]:
        if isinstance(value, int | float | str):
            yield Attr(f"attribute_{index}", type(value))
        elif isinstance(value, list):
            yield Attr(f"attribute_{index}", GenericAlias(list, type(value[0]) if value else int))


def launch(name: str, executor: OpenExecutor | None, groups: Groups, *, on_aicpu: bool = False) -> None:
    definition = loading.find_definition(name, on_aicpu=on_aicpu).on(sessions.current.options.chip)
    groups = [group for group in groups if isinstance(group, tuple)]  # the AI Core has no use for OP_ATTR_NAMES
    if not on_aicpu:
        definition = replace(definition, attrs=[*definition.attrs, *_undeclared_attrs(definition, groups)])
    inputs, outputs, attrs = _call(definition, groups)
    reported = [values[1] for kind, values in groups if kind == "outshape"]
    read = {tensor.storage for argument in inputs for tensor in members(argument)}
    marked = [
        replace(
            one,
            data_dependent=one.data_dependent or index in reported,
            partial=any(tensor.storage in read for tensor in members(outputs[index])),  # it is changed in place
        )
        for index, one in enumerate(definition.outputs)
    ]
    definition = replace(definition, outputs=marked, chips=list(definition.chips))
    required(executor, "the executor").builder.launch(definition, inputs, outputs, attrs, absent=True)


def infer_shape(name: str, groups: Groups) -> None:
    """INFER_SHAPE: give the outputs the shapes that the operator infers."""
    definition = loading.find_definition(name)
    inputs, outputs, attrs = _call(definition, groups)
    context, matcher = check_call(replace(definition, infer_dtype=None), inputs, [None] * len(outputs), attrs, {})
    for given, inferred in zip(outputs, infer_outputs(context, matcher, absent=False), strict=True):
        for tensor, model in zip(members(given), members(inferred), strict=False):
            tensor.shape, tensor.strides, tensor.storage_shape = model.shape, model.strides, None

"""Callable operators, and the registry that holds them by name."""

import difflib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from toprope import sessions
from toprope.engine.hostdata import address_of, array_of, is_torch, note_written
from toprope.errors import UsageError
from toprope.runtime import plan_cache, streams
from toprope.runtime.arguments import Call, Description, Signature
from toprope.runtime.builder import Builder
from toprope.runtime.definitions import Attr, Context, Input, OpDef, Parameter, Tiling, each, snake_case
from toprope.runtime.device import Memory
from toprope.runtime.executor import Executor
from toprope.runtime.inference import Constant, blank, check_call, infer_outputs, tile
from toprope.runtime.planner import check_strategy
from toprope.runtime.plans import Launch, Plan, Slot
from toprope.runtime.tensors import Storage, Tensor, empty

_SMALL_CALL_BYTES = 1 << 20
_SPARE_WORKSPACE_BYTES = 64 << 20
_spare_workspaces: list[Memory] = []  # one-call runs reuse these, since new memory has to be poisoned


class Operator:
    """Call it to run both phases, or `prepare` it for the first alone."""

    def __init__(self, definition: OpDef, version: int = sys.maxsize, tuning: Mapping[str, Any] | None = None) -> None:
        self.definition = definition
        self.signature = Signature(definition, version)
        self.tuning = dict(tuning or {})
        self._identity = definition, version, repr(sorted(self.tuning.items()))
        self.__name__ = snake_case(definition.name)
        self.__doc__ = _docstring(self.signature)
        self.__signature__ = self.signature.python()

        def prepare(
            *args: Any, out: Any = None, repeatable: bool = False, planner: str = "best", **kwargs: Any
        ) -> Executor:
            """Phase one: check the arguments, tile, and place the workspace by `planner`: best, max or linear."""
            call = self.signature.bind(args, kwargs, out)
            plan, _ = self._plan(call, check_strategy(planner), out is not None)
            executor = _executor(plan, call)
            if repeatable:
                executor.make_repeatable()
            return executor

        prepare.__signature__ = self.signature.python(repeatable=False, planner="best")  # type: ignore[attr-defined]
        self.prepare = prepare

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        call = self.signature.bind(args, kwargs, out)
        plan, description = self._plan(call, "best", out is not None)
        spare = _take_workspace(plan.workspace_size) if plan.workspace_size else None
        if description.needs_executor or streams.busy or not plan.self_contained:
            results = _executor(plan, call).run(spare and spare.address)
        else:
            results = _run_on_host(plan, description, call[2], spare.address if spare else 0)
        if spare and spare.size <= _SPARE_WORKSPACE_BYTES:
            _spare_workspaces.append(spare)
        return results

    def tuned(self, **tuning: Any) -> "Operator":
        """This operator with other values for some of its tunables."""
        for name in tuning.keys() - self.definition.tunables.keys():
            raise UsageError(f"{self.definition.name} has no tunable {name}; it has {list(self.definition.tunables)}")
        return Operator(self.definition, self.signature.version, self.tuning | tuning)

    def version(self, number: int) -> "Operator":
        """This operator without the inputs and attributes that came after that version."""
        return Operator(self.definition, number, self.tuning)

    def infer(self, /, *args: Any, **kwargs: Any) -> Any:
        """The outputs of this call as tensors without memory. Nothing runs, so `Tensor.at(0, ...)` will do as input."""
        if self.definition.compose:
            return Builder(self.definition.name).call(self, *args, **kwargs)
        outputs = self._context(args, kwargs).outputs
        return outputs[0] if len(outputs) == 1 else outputs

    def tile(self, /, *args: Any, **kwargs: Any) -> Tiling:
        """The tiling of this call."""
        return tile(self._context(args, kwargs))

    def _context(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Context:
        out = kwargs.pop("out", None)
        inputs, attrs, outputs = self.signature.tensors(*self.signature.bind(args, kwargs, out))
        context, matcher = check_call(self.definition, inputs, outputs, attrs, self.tuning)
        context.outputs = infer_outputs(context, matcher, out is not None)
        return context

    def _plan(self, call: Call, strategy: str, has_out: bool) -> tuple[Plan, Description]:
        inputs, attrs, outputs = call
        chip = sessions.current.options.chip.name
        description = Description(self._identity, chip, strategy, has_out, repr(attrs) if attrs else "")
        description.add(inputs + outputs if has_out else inputs)
        find = plan_cache.entry_of_composite if self.definition.compose else plan_cache.entry
        entry = find(tuple(description.key)) if description.value_bytes <= plan_cache.MAX_KEY_BYTES else []
        if entry:
            return entry[0], description
        plan = self._build(call, strategy, has_out)
        if plan.self_contained:
            entry.append(plan)
        return plan, description

    def _build(self, call: Call, strategy: str, has_out: bool) -> Plan:
        definition, builder = self.definition, Builder(self.definition.name)
        inputs, attrs, outputs = self.signature.tensors(*call)
        inputs, outputs = ([each(argument, _layout_of) for argument in group] for group in (inputs, outputs))
        results = list(builder.launch(definition, inputs, outputs, attrs, self.tuning, absent=has_out))
        for index, given in enumerate(outputs):
            if given is None and definition.compose:
                results[index] = each(
                    results[index], lambda made: builder.copy(made, blank(made.shape, made.dtype, made.format))
                )
        slots, ranges = list[Slot](), list[range]()
        for parameter, argument in zip(definition.parameters, inputs + results, strict=True):
            ranges.append(range(len(slots), len(slots) + len(new := list(_slots(parameter, argument)))))
            slots += new
        input_ranges, output_ranges = ranges[: len(inputs)], ranges[len(inputs) :]
        for output, written in zip(definition.outputs, output_ranges, strict=True):
            if (twin := definition.in_place(output)) is not None:
                for read, slot in zip(input_ranges[twin], written, strict=True):
                    slots[read] = slots[read]._replace(twin=slot)
        plan = builder.finish(slots, strategy, composite=definition.compose is not None)
        plan.inputs = tuple(
            slots
            for one, slots in zip(definition.inputs, input_ranges, strict=True)
            if one.version <= self.signature.version
        )
        plan.overwrites = any(given is not None for given in outputs)
        plan.outputs, plan.results = tuple(output_ranges), tuple(results)
        if any(given is None and result is not None for given, result in zip(outputs, results, strict=True)):
            model = next((value for slot, value in zip(slots, _flat(call[0]), strict=False) if slot.tensor), None)
            missing = (result if given is None else None for given, result in zip(outputs, results, strict=True))
            plan.makers = tuple(None if result is None else _maker(result, model) for result in missing)
        return plan

    def __repr__(self) -> str:
        return f"<operator {self.__name__}{self.__signature__}>"


def _layout_of(value: Any) -> Any:
    """The same layout over storage of its own, so that the plan holds for any addresses and any aliasing."""
    if not isinstance(value, Tensor) or isinstance(value.storage, Constant):
        return value
    return replace(value, storage=Storage(size=value.offset_bytes + value.reach[1]))


def _slots(parameter: Parameter, argument: Any) -> Iterator[Slot]:
    def slot(name: str, value: Any) -> Slot:
        return Slot(name, value if isinstance(value, Tensor) and not isinstance(value.storage, Constant) else None)

    if isinstance(argument, tuple):
        yield from (slot(f"{parameter.name}[{index}]", tensor) for index, tensor in enumerate(argument))
    else:
        yield slot(parameter.name, argument)


def _flat(values: Sequence[Any]) -> list[Any]:
    return [item for value in values for item in (value if type(value) is tuple else [value])]


def _executor(plan: Plan, call: Call) -> Executor:
    outputs = _completed(plan, call[2]) if plan.makers else call[2]
    return Executor(plan, _flat(call[0] + outputs), outputs[0] if len(outputs) == 1 else tuple(outputs))


def _run_on_host(plan: Plan, description: Description, outputs: list[Any], workspace: int) -> Any:
    """Phase two without an executor: host arrays need none of its checks."""
    bases = description.addresses
    if description.has_torch and plan.overwrites:
        note_written([value for value in _flat(outputs) if is_torch(value)])
    if plan.makers:
        outputs = _completed(plan, outputs)
    if plan.makers or len(bases) < len(plan.slots):
        bases[plan.outputs[0].start :] = _addresses(outputs)
    for storage in plan.captured:
        bases.append(storage.address)
    bases.append(workspace)
    is_small = plan.proven and plan.total_bytes <= _SMALL_CALL_BYTES
    for launch in _recent_binding(plan, *bases) if is_small else plan.bind(bases):
        launch()
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


@functools.lru_cache(32)
def _recent_binding(plan: Plan, *bases: int) -> list[Launch]:
    """Allocators hand a loop the same few addresses again and again, and binding costs more than a small launch."""
    return plan.bind(bases)


def _addresses(values: Sequence[Any]) -> list[int]:
    addresses: list[int] = []
    for value in values:
        if type(value) is np.ndarray:
            addresses.append(address_of(value))
        elif data_ptr := getattr(value, "data_ptr", None):
            addresses.append(data_ptr())
        elif type(value) is tuple:
            addresses += _addresses(value)
        else:
            addresses.append(0 if value is None else address_of(array_of(value)))
    return addresses


def _completed(plan: Plan, outputs: list[Any]) -> list[Any]:
    return [make() if make else outputs[index] for index, make in enumerate(plan.makers)]


def _maker(layout: Any, model: Any) -> Callable[[], Any]:
    """What makes an output of the same kind as `model`, the caller's first tensor."""
    if isinstance(layout, tuple):
        makers = [_maker(member, model) for member in layout]
        return lambda: tuple(make() for make in makers)
    if isinstance(model, Tensor):
        return lambda: replace(empty(layout.shape, layout.dtype), format=layout.format)
    if is_torch(model):
        torch = sys.modules["torch"]
        new_empty = torch.empty(0, dtype=getattr(torch, layout.dtype.name), device="cpu").new_empty
        return functools.partial(new_empty, *layout.shape or [()])  # spread lengths parse in half the time
    return functools.partial(np.empty, layout.shape, layout.dtype.numpy)


def _take_workspace(size: int) -> Memory:
    try:
        spare = _spare_workspaces.pop()
    except IndexError:
        return Memory(size)
    return spare if spare.size >= size else Memory(size)


def _docstring(signature: Signature) -> str:
    def line(one: Parameter | Attr) -> str:
        if isinstance(one, Attr):
            return f"    {one.keyword}: {inspect.formatannotation(one.type)}"
        kind = "number" if getattr(one, "scalar", False) else "tensor"
        dtypes = ", ".join(dict.fromkeys(dtype.name for dtype in (*one.dtypes, *one.any_dtype)))
        details = [
            "optional " * one.optional + (f"list of {kind}s" if one.is_list else kind),
            f"of {dtypes}" if dtypes else "",
            f"like {one.follows}" if one.follows else "",
            "(changed in place)" if one.name in changed else "",
        ]
        return f"    {one.keyword if isinstance(one, Input) else one.name}: {' '.join(filter(None, details))}"

    definition = signature.definition
    changed = {output.name for output in definition.outputs if definition.in_place(output) is not None}
    summary = inspect.cleandoc(
        definition.doc or (definition.compose and definition.compose.__doc__) or f"The {definition.name} operator."
    )
    return "\n".join(
        [summary, "", "Args:", *map(line, signature.visible), "", "Returns:", *map(line, definition.outputs)]
    )


_registry: dict[str, Operator] = {}


def _loaded_registry() -> dict[str, Operator]:
    import_module("toprope.ops")  # the built-in operators register first, so that a user's can take their names
    return _registry


def _spelling(name: str) -> str:
    return name.lower().removeprefix("aclnn").replace("_", "")


def register(definition: OpDef) -> Operator:
    """Make the operator of a definition, and let it be found by name. It replaces any earlier one of that name."""
    operator = _loaded_registry()[_spelling(definition.name)] = Operator(definition)
    return operator


def registered() -> list[Operator]:
    return list(_loaded_registry().values())


def find_operator(name: str) -> Operator:
    """The operator called `AddCustom`, `add_custom` or `aclnnAddCustom`."""
    if operator := _loaded_registry().get(_spelling(name)):
        return operator
    names = [operator.__name__ for operator in registered()]
    close = difflib.get_close_matches(snake_case(name), names) or names
    raise UsageError(f"no operator is called {name!r}; choose from {', '.join(close)}")

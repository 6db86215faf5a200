"""Phase two: an executor is a plan and the addresses to run it on."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from toprope.engine.hostdata import address_of, array_of, is_torch, note_written
from toprope.engine.memory import Role, Span
from toprope.findings import Site
from toprope.runtime import device, streams
from toprope.runtime.addresses import Home, check_move, check_workspace
from toprope.runtime.inference import Constant
from toprope.runtime.planner import Layout
from toprope.runtime.plans import Launch, Plan
from toprope.runtime.status import Status, here, invalid, refusal
from toprope.runtime.streams import Stream
from toprope.runtime.tensors import Storage, Tensor


class _Binding(NamedTuple):
    """Launches that are ready, for as long as the workspace is the same and no memory has been freed."""

    launches: list[Launch]
    workspace: Any
    size: int | None
    frees: int
    workspace_address: int
    held: list[object]  # the memory that the launches use


class Executor:
    """Runs once, or until it is destroyed if it is repeatable. As a context manager, it is destroyed at the end.

    Where an address is asked for, give an array, a tensor, or the address of storage in device memory.
    """

    def __init__(self, plan: Plan, arguments: Sequence[Any] = (), outputs: Any = None) -> None:
        self.plan = plan
        self.outputs = self._untrimmed = outputs  # as the one-call form returns them; a refresh does not change this
        self.repeatable = False
        self._made = here()
        self._ended: Site | None = None
        self._binding: _Binding | None = None
        self._homes: list[Home] = []  # one for each base
        self._descriptors: dict[int, tuple[Storage, int]] = {}  # bases that are read again at launch, with an offset
        self._torch_outputs = {base: arguments[base] for base in chain(*plan.outputs) if is_torch(arguments[base])}
        for slot, value in zip(plan.slots, arguments, strict=True):
            if slot.tensor is None:
                self._homes.append(Home())
            elif isinstance(value, Tensor):
                self._add_base(value.storage, value.offset_bytes)
            else:
                self._homes.append(Home(address_of(array := array_of(value)), array))
        for storage in plan.captured:
            self._add_base(storage, 0)

    def _add_base(self, storage: Storage, offset: int) -> None:
        if self.plan.composite and not isinstance(storage, Constant):
            self._descriptors[len(self._homes)] = storage, offset
        self._homes.append(Home(storage.address + offset, storage.owner))

    @property
    def workspace_size(self) -> int:
        return self.plan.workspace_size

    @property
    def layout(self) -> Layout:
        """Where each buffer is in the workspace, and which kernels it lives for."""
        return self.plan.layout

    @property
    def kernels(self) -> list[str]:
        return [step.name for step in self.plan.steps]

    def run(self, workspace: Any = None, stream: Stream | None = None, *, size: int | None = None) -> Any:
        """Launch, and return the outputs. Without a stream the work is over on return.

        `size` is the number of bytes of `workspace` that may be used, if that is not all of it.
        """
        if self._ended:
            self._check_alive()
        if self._descriptors:
            self._follow_descriptors()
        binding = self._binding
        if not (binding and workspace is binding.workspace and size == binding.size and binding.frees == device.frees):
            binding = self._bind(workspace, size)
        if stream or streams.busy:
            streams.submit(stream, self.plan.name, self._spans(binding.workspace_address))
        if self._torch_outputs:
            note_written(list(self._torch_outputs.values()))
        try:
            for launch in binding.launches:
                launch()
        finally:
            if not self.repeatable:
                self._end("ran here")
        if self.plan.reports:
            self.outputs = self.plan.trimmed(self._untrimmed)
        return self.outputs

    def make_repeatable(self) -> None:
        self._check_alive()
        if self.plan.unrepeatable:
            raise refusal(Status.INNER, f"{self.plan.name} cannot be repeatable: {self.plan.unrepeatable}")
        self.repeatable = True

    def destroy(self) -> None:
        self._check_alive()
        self._end("destroyed here")

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._ended:
            self.destroy()

    def _check_alive(self) -> None:
        if self._ended:
            reason = "has run, and was not repeatable" if self._ended.note == "ran here" else "was destroyed"
            message = f"the executor of {self.plan.name} {reason}"
            raise refusal(Status.INNER, message, self._ended, self._made("made here"), kind="aclnn-sequence")

    def _end(self, note: str) -> None:
        self._ended = here()(note)
        self._binding, self._homes, self._descriptors, self._torch_outputs = None, [], {}, {}

    def _follow_descriptors(self) -> None:
        for base, (storage, offset) in self._descriptors.items():
            if self._homes[base].address != storage.address + offset:
                self._homes[base], self._binding = Home(storage.address + offset, storage.owner), None

    def _bind(self, workspace: Any, size: int | None) -> _Binding:
        frees, plan, scratch, held = device.frees, self.plan, Home(), list[object]()
        for base, span in plan.touched.items():
            address, owner = self._homes[base]
            if not isinstance(owner, np.ndarray):
                name = f"{plan.name}: {span.name}"
                if not address:
                    raise refusal(Status.PARAM_NULLPTR, f"{name} has no address", self._made("prepared here"))
                held.append(device.locate(Span(address + span.address, span.size, name=name)))
        if plan.workspace_size or (size and workspace is None):
            scratch = check_workspace(workspace, size, plan.workspace_size, f"the workspace of {plan.name}", self._made)
            for base, span in plan.touched.items():
                if -plan.workspace_size < scratch.address - (self._homes[base].address + span.address) < span.size:
                    message = f"{plan.name}: the workspace overlaps {span.name}"
                    raise refusal(Status.PARAM_INVALID, message, kind="aclnn-workspace")
        is_proven = plan.proven  # a plan's first run has extra steps, which are not worth keeping
        launches = plan.bind([home.address for home in (*self._homes, scratch)])
        binding = _Binding(launches, workspace, size, frees, scratch.address, [*held, scratch.owner])
        self._binding = binding if is_proven else None
        return binding

    def _spans(self, workspace: int) -> list[Span]:
        touched = self.plan.touched.items()
        spans = [span._replace(address=self._homes[base].address + span.address) for base, span in touched]
        return [*spans, Span(workspace, self.workspace_size, role=Role.WORKSPACE, name="its workspace")]

    def set_tensor_addr(self, index: int, data: Any) -> None:
        """Move a tensor. The index counts all inputs and then all outputs, with each member of a list."""
        self._refresh(_pick(list(chain(*self.plan.inputs, *self.plan.outputs)), index, "tensor"), data)

    def set_input_tensor_addr(self, index: int, data: Any) -> None:
        self._refresh(_pick(list(chain(*self.plan.inputs)), index, "input tensor"), data)

    def set_output_tensor_addr(self, index: int, data: Any) -> None:
        self._refresh(_pick(list(chain(*self.plan.outputs)), index, "output tensor"), data)

    def set_dynamic_tensor_addr(self, index: int, position: int, data: Any) -> None:
        """Move one member of a list. The index counts declared parameters: inputs, then outputs."""
        slots = _pick(self.plan.inputs + self.plan.outputs, index, "parameter")
        self._refresh(_pick(slots, position, "list member"), data)

    def set_dynamic_input_tensor_addr(self, index: int, position: int, data: Any) -> None:
        self._refresh(_pick(_pick(self.plan.inputs, index, "input"), position, "list member"), data)

    def set_dynamic_output_tensor_addr(self, index: int, position: int, data: Any) -> None:
        self._refresh(_pick(_pick(self.plan.outputs, index, "output"), position, "list member"), data)

    def move(self, tensor: Tensor, address: int) -> None:
        """Give `tensor` new storage after the checks of a refresh. A composite executor follows its descriptors."""
        self._check_alive()
        check_move(tensor, tensor.address if tensor.storage.address else 0, address, "the tensor", is_written=False)
        tensor.storage.move(address)

    def _refresh(self, base: int, data: Any) -> None:
        self._check_alive()
        name, layout, twin = self.plan.slots[base]
        name = f"{self.plan.name}: {name}"
        if layout is None:
            raise invalid(f"{name} has no address to refresh: it was absent in phase one, or its values were read then")
        moved = [base] if twin is None else [base, twin]
        is_written = bool(self.plan.outputs) and moved[-1] >= self.plan.outputs[0].start
        home = check_move(layout, self._homes[base].address, data, name, is_written=is_written)
        for slot in moved:
            self._homes[slot], self._binding = home, None
            self._descriptors.pop(slot, None)
            self._torch_outputs.pop(slot, None)
        if is_written and is_torch(data):
            self._torch_outputs[moved[-1]] = data


def _pick(choices: Sequence[Any], index: int, what: str) -> Any:
    if not 0 <= index < len(choices):
        raise invalid(f"there is no {what} {index}: the executor has {len(choices)}")
    return choices[index]

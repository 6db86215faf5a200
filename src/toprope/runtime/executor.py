"""Phase two: an executor is a plan and the addresses to run it on."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from toprope.dtypes import uint8
from toprope.engine.hostdata import address_of, array_of, is_torch, note_written
from toprope.engine.memory import Role, Span
from toprope.findings import Site
from toprope.runtime import device, streams
from toprope.runtime.device import ADDRESS_ALIGNMENT
from toprope.runtime.inference import Constant
from toprope.runtime.planner import Layout
from toprope.runtime.plans import Launch, Plan
from toprope.runtime.status import Status, here, invalid, refusal
from toprope.runtime.streams import Stream
from toprope.runtime.tensors import Storage, Tensor, as_tensor, row_major

PCIE_VARIABLE = "OP_PCIE_THROUGH_ACCESS_HOST_MEM_CHECK_ENABLE"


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
        self._launches: list[Launch] | None = None  # bound to the addresses, the workspace and the count of frees below
        self._workspace: tuple[Any, int | None, int] = (None, None, -1)
        self._workspace_address = 0
        self._held: list[object] = []
        self._bases = [0] * (len(plan.slots) + len(plan.captured))
        self._owners: list[object] = [None] * len(self._bases)  # an array for host memory
        self._descriptors: dict[int, tuple[Storage, int]] = {}  # bases that are read again at launch, with an offset
        self._torch_outputs = {base: arguments[base] for base in chain(*plan.outputs) if is_torch(arguments[base])}
        for base, (slot, value) in enumerate(zip(plan.slots, arguments, strict=True)):
            if slot.tensor and isinstance(value, Tensor):
                self._bases[base], self._owners[base] = value.address, value.storage.owner
                if plan.composite:
                    self._descriptors[base] = value.storage, value.offset_bytes
            elif slot.tensor:
                self._owners[base] = array = array_of(value)
                self._bases[base] = address_of(array)
        for base, storage in enumerate(plan.captured, len(plan.slots)):
            self._bases[base], self._owners[base] = storage.address, storage.owner
            if not isinstance(storage, Constant):
                self._descriptors[base] = storage, 0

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
        for base, (storage, offset) in self._descriptors.items() if self._descriptors else ():
            if self._bases[base] != storage.address + offset:
                self._bases[base], self._owners[base], self._launches = storage.address + offset, storage.owner, None
        known, known_size, frees = self._workspace
        if self._launches is None or workspace is not known or size != known_size or frees != device.frees:
            self._bind(workspace, size)
        if stream or streams.busy:
            streams.submit(stream, self.plan.name, self._spans())
        if self._torch_outputs:
            note_written(list(self._torch_outputs.values()))
        launches: Any = self._launches
        try:
            for launch in launches:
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
        self._launches, self._workspace, self._held, self._owners, self._descriptors = (
            None,
            (None, None, -1),
            [],
            [],
            {},
        )

    def _bind(self, workspace: Any, size: int | None) -> None:
        frees, plan, held = device.frees, self.plan, list[object]()
        for base, span in plan.touched.items():
            if not isinstance(self._owners[base], np.ndarray):
                name = f"{plan.name}: {span.name}"
                if not self._bases[base]:
                    raise refusal(Status.PARAM_NULLPTR, f"{name} has no address", self._made("prepared here"))
                held.append(device.locate(Span(self._bases[base] + span.address, span.size, name=name)))
        start = 0
        if plan.workspace_size or (size and workspace is None):
            start, owner = self._check_workspace(workspace, size)
            held.append(owner)
            for base, span in plan.touched.items():
                if -plan.workspace_size < start - (self._bases[base] + span.address) < span.size:
                    message = f"{plan.name}: the workspace overlaps {span.name}"
                    raise refusal(Status.PARAM_INVALID, message, kind="aclnn-workspace")
        self._workspace_address, self._held = start, held
        self._workspace = (
            workspace,
            size,
            frees if plan.proven else -1,
        )  # the first run takes more care than later ones
        self._launches = plan.bind([*self._bases, start])

    def _spans(self) -> list[Span]:
        spans = [span._replace(address=self._bases[base] + span.address) for base, span in self.plan.touched.items()]
        return [*spans, Span(self._workspace_address, self.workspace_size, role=Role.WORKSPACE, name="its workspace")]

    def _check_workspace(self, workspace: Any, size: int | None) -> tuple[int, object]:
        name, needed, kind = f"the workspace of {self.plan.name}", self.workspace_size, "aclnn-workspace"
        asked = self._made(f"asked for {needed:,} bytes")
        owner = None
        if workspace is not None and not isinstance(workspace, int):
            tensor = _tensor_of(workspace, name)
            if not (tensor.is_contiguous and tensor.writable):
                raise refusal(Status.PARAM_INVALID, f"{name} must be contiguous and writable", kind=kind)
            workspace, size, owner = (
                tensor.address,
                min(tensor.nbytes, tensor.nbytes if size is None else size),
                tensor.storage.owner,
            )
        if not workspace and size != 0:
            raise refusal(Status.PARAM_NULLPTR, f"{name} is missing", asked, kind=kind)
        if size is not None and size < needed:
            raise refusal(Status.PARAM_INVALID, f"{name} has {size:,} bytes, but needs {needed:,}", asked, kind=kind)
        span = Span(workspace, needed, uint8, Role.WORKSPACE, name)
        _check_alignment(workspace, name, kind)
        return workspace, owner if isinstance(owner, np.ndarray) else device.locate(span, kind=kind)

    def set_tensor_addr(self, index: int, data: Any) -> None:
        """Move a tensor. The index counts all inputs and then all outputs, with each member of a list."""
        self._refresh(_pick(list(chain(*self.plan.inputs, *self.plan.outputs)), index, "tensor"), data)

    def set_input_tensor_addr(self, index: int, data: Any) -> None:
        self._refresh(_pick(list(chain(*self.plan.inputs)), index, "input tensor"), data)

    def set_output_tensor_addr(self, index: int, data: Any) -> None:
        self._refresh(_pick(list(chain(*self.plan.outputs)), index, "output tensor"), data)

    def set_dynamic_tensor_addr(self, index: int, position: int, data: Any) -> None:
        """Move one member of a list. The index counts declared parameters: inputs, then outputs."""
        self._refresh(
            _pick(_pick(self.plan.inputs + self.plan.outputs, index, "parameter"), position, "list member"), data
        )

    def set_dynamic_input_tensor_addr(self, index: int, position: int, data: Any) -> None:
        self._refresh(_pick(_pick(self.plan.inputs, index, "input"), position, "list member"), data)

    def set_dynamic_output_tensor_addr(self, index: int, position: int, data: Any) -> None:
        self._refresh(_pick(_pick(self.plan.outputs, index, "output"), position, "list member"), data)

    def move(self, tensor: Tensor, address: int) -> None:
        """Give `tensor` new storage after the checks of a refresh. A composite executor follows its descriptors."""
        self._check_alive()
        moved = replace(tensor, storage=Storage(address))
        self._check_address(tensor.storage.address, address, None, moved.span(name="the tensor"))
        tensor.storage.move(address)

    def _refresh(self, base: int, data: Any) -> None:
        self._check_alive()
        name, layout, twin = self.plan.slots[base]
        name = f"{self.plan.name}: {name}"
        if layout is None:
            raise invalid(f"{name} has no address to refresh: it was absent in phase one, or its values were read then")
        if data is None:
            raise refusal(Status.INNER_NULLPTR, f"{name} cannot be refreshed with None")
        moved = [base] if twin is None else [base, twin]
        is_written = bool(self.plan.outputs) and moved[-1] >= self.plan.outputs[0].start
        if isinstance(data, int | np.integer):
            start, first, owner = int(data), int(data) + layout.offset_bytes, None
        else:
            tensor = _tensor_of(data, name)
            if is_written and not tensor.writable:
                raise invalid(f"{name} is written, but its replacement is read-only")
            first, owner = _first_element(layout, tensor, name), tensor.storage.owner
            start = (
                first - layout.offset_bytes
                if (tensor.shape, tensor.offset) == (layout.shape, layout.offset)
                else tensor.address
            )
        low, high = layout.reach
        self._check_address(self._bases[base], start, owner, Span(first + low, high - low, name=name))
        for slot in moved:
            self._bases[slot], self._owners[slot] = first, owner
            self._descriptors.pop(slot, None)
            self._torch_outputs.pop(slot, None)
        if is_written and is_torch(data):
            self._torch_outputs[moved[-1]] = data
        self._launches = None

    def _check_address(self, old: int, new: int, owner: object, reach: Span) -> None:
        if not reach.size:
            return
        if not isinstance(owner, np.ndarray):
            device.locate(reach)
        _check_alignment(new, reach.name)
        if os.environ.get(PCIE_VARIABLE) == "1" and old and _is_pinned(old) != _is_pinned(new):
            raise invalid(
                f"{reach.name} cannot move between pinned host memory and device memory while {PCIE_VARIABLE}=1"
            )


def _pick(choices: Sequence[Any], index: int, what: str) -> Any:
    if not 0 <= index < len(choices):
        raise invalid(f"there is no {what} {index}: the executor has {len(choices)}")
    return choices[index]


def _tensor_of(data: Any, name: str) -> Tensor:
    try:
        return as_tensor(data)
    except TypeError as error:
        raise invalid(f"{name}: {error}") from None


def _first_element(layout: Tensor, new: Tensor, name: str) -> int:
    """Where a slot starts in its replacement, which is either a view like it or dense storage to lay it over."""
    if new.dtype not in (layout.dtype, uint8):
        raise invalid(f"{name} is {layout.dtype}, but its replacement is {new.dtype}")
    if (new.shape, new.dtype) == (layout.shape, layout.dtype):
        if new.strides != layout.strides and not (new.is_contiguous and layout.is_contiguous):
            raise invalid(f"{name} has strides {layout.strides}, but its replacement has {new.strides}")
        return new.address
    if not new.is_contiguous:
        raise invalid(f"the replacement of {name} has another shape, so it must have strides {row_major(new.shape)}")
    if new.nbytes < (needed := layout.offset_bytes + layout.reach[1]):
        raise invalid(f"{name} needs {needed:,} bytes, but its replacement has {new.nbytes:,}")
    return new.address + layout.offset_bytes


def _check_alignment(address: int, name: str, kind: str = "misaligned") -> None:
    """A host array counts as a fresh allocation, so only addresses in device memory can be misaligned."""
    if address % ADDRESS_ALIGNMENT and device.memory_at(address):
        message = f"{name} is {address % ADDRESS_ALIGNMENT} bytes past a multiple of {ADDRESS_ALIGNMENT}"
        raise refusal(Status.PARAM_INVALID, message, kind=kind)


def _is_pinned(address: int) -> bool:
    memory = device.memory_at(address)
    return memory is not None and memory.pinned

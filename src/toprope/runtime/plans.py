"""The result of phase one: launches whose addresses are offsets from bases that phase two supplies.

A plan holds no caller's address, so one serves every call of the same layout, on any thread.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from toprope import sessions
from toprope.engine.hostdata import address_of
from toprope.engine.memory import Span
from toprope.runtime import device
from toprope.runtime.definitions import Argument, Prepared
from toprope.runtime.inference import Constant
from toprope.runtime.planner import Layout
from toprope.runtime.status import Status, refusal
from toprope.runtime.tensors import Shape, Storage, Tensor, row_major

Launch = Callable[[], object]


class Step(NamedTuple):
    name: str
    prepared: Prepared
    operands: tuple[tuple[int, int], ...]  # (base, offset in bytes) for each of the kernel's spans
    fresh: tuple[tuple[int, int], ...]  # (offset, size) of the workspace buffers whose life starts here


class Slot(NamedTuple):
    """One of the caller's tensors, in CANN's flat order: inputs, then outputs, with lists spread out."""

    name: str
    tensor: Tensor | None  # its layout; None for an absent argument, or for values that were read in phase one
    twin: int | None = None  # for an in-place input, its output slot


class Report(NamedTuple):
    """An output whose shape depends on data."""

    output: Tensor
    limit: int  # its elements before the kernel ran
    words: Tensor  # where the kernel writes a rank, with flags in its higher bits, and then the lengths

    @property
    def storage(self) -> Storage:
        return self.output.storage

    def shape(self, operator: str) -> Shape:
        rank, *lengths = self.words.numpy().tolist()
        shape = tuple(lengths[: rank & 0xFF])
        if math.prod(shape) > self.limit:
            raise refusal(Status.INNER, f"{operator} reported shape {shape} for an output of {self.limit:,} elements")
        return shape


@dataclass(eq=False)
class Plan:
    """The bases are the first element of each slot, then the start of each captured storage, then the workspace."""

    name: str
    steps: tuple[Step, ...]
    workspace_size: int
    layout: Layout
    offsets: dict[Storage, int]  # of the intermediates, in the workspace
    slots: tuple[Slot, ...]
    captured: tuple[Storage, ...]  # memory that the launches use and that no slot holds
    touched: dict[int, Span]  # by base, with addresses counted from it; the workspace is left out
    direct: tuple[int, ...]  # bases that a kernel writes in place of a final copy
    composite: bool
    unrepeatable: str  # the reason, if there is one
    reports: tuple[Report, ...]
    inputs: tuple[range, ...] = ()  # the slots of each declared parameter
    outputs: tuple[range, ...] = ()
    results: tuple[Argument, ...] = ()  # the layout of each declared output
    makers: tuple[Callable[[], Any] | None, ...] = ()  # of the outputs that were not given; empty if all were
    overwrites: bool = False  # some output was given
    proven: bool = False  # it has run once

    def __post_init__(self) -> None:
        self.total_bytes = self.workspace_size + sum(span.size for span in self.touched.values())
        self.self_contained = not self.reports and all(isinstance(one, Constant) for one in self.captured)

    def bind(self, bases: Sequence[int]) -> list[Launch]:
        last: list[Launch] = []
        if self.direct:
            bases, last = self._staged(bases)
        launches: list[Launch] = [self._show_profiler] if self.layout.buffers else []
        if self.proven:
            for step in self.steps:
                launches.append(step.prepared.bind([bases[base] + offset for base, offset in step.operands]))
            return launches + last
        for step in self.steps:
            # What an earlier owner left in a buffer must not pass for its contents.
            launches += [partial(device.mark, bases[-1] + offset, size, defined=False) for offset, size in step.fresh]
            launches.append(step.prepared.bind([bases[base] + offset for base, offset in step.operands]))
        return [*launches, *last, partial(setattr, self, "proven", True)]

    def _show_profiler(self) -> None:
        if sessions.current.options.profile:
            sessions.current.workspace = self.name, self.layout, [step.name for step in self.steps]

    def trimmed(self, outputs: Any) -> Any:
        """`outputs`, with each data-dependent one cut to the shape that its kernel has reported."""
        shapes = {report.storage: report.shape(self.name) for report in self.reports}

        def trim(layout: Any, output: Any) -> Any:
            if isinstance(layout, tuple):
                return tuple(map(trim, layout, output))
            if layout is None or (shape := shapes.get(layout.storage)) is None:
                return output
            if isinstance(output, Tensor):  # CANN changes the caller's descriptor
                output.shape, output.strides = shape, row_major(shape)
                return output
            return output.reshape(-1)[: math.prod(shape)].reshape(shape)

        if outputs is None:  # a hand-made executor declares no results
            for report in self.reports:
                trim(report.output, report.output)
            return None
        return trim(self.results[0] if len(self.results) == 1 else self.results, outputs)

    def _staged(self, bases: Sequence[int]) -> tuple[list[int], list[Launch]]:
        """Put the final copy back for each direct output that shares bytes with another tensor."""
        moved, copies = list(bases), list[Launch]()
        ranges = {base: (bases[base] + span.address, span.size) for base, span in self.touched.items()}
        for base in self.direct:
            start, size = ranges[base]
            if any(
                other != base and first < start + size and start < first + length
                for other, (first, length) in ranges.items()
            ):
                staging = np.empty(size, np.uint8)
                moved[base] += address_of(staging) - start
                copies.append(partial(_copy_back, start, staging))
        return moved, copies


def _copy_back(address: int, staging: np.typing.NDArray[np.uint8]) -> None:
    device.move_bytes(address, address_of(staging), staging.size)

"""Runs AICPU kernels: Python functions, and shared libraries found by their KernelSo name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from toprope import sessions
from toprope.engine.memory import Role, Span, find_allocation
from toprope.findings import Finding
from toprope.runtime import device
from toprope.runtime.definitions import Context, each
from toprope.runtime.status import Status, here, refusal
from toprope.runtime.tensors import Tensor

_STATUS_NAMES = {1: "invalid parameter", 2: "inner error", 3: "timeout"}


@dataclass(frozen=True)
class AiCpuKernel:
    """A prepared launch. `compute` takes the address of each tensor's first element, and returns a status."""

    name: str
    tensors: Sequence[Tensor]
    spans: Sequence[Span]
    compute: Callable[[Sequence[int]], int | None]

    def bind(self, addresses: Sequence[int]) -> Callable[[], None]:
        return partial(self._launch, addresses)

    def _launch(self, addresses: Sequence[int]) -> None:
        session = sessions.current
        for tensor, span, address in zip(self.tensors, self.spans, addresses, strict=True):
            if span.role == Role.INPUT and (allocation := find_allocation(address)) and tensor.is_contiguous:
                for first, end in allocation.undefined_ranges(address - allocation.address, span.size)[:1]:
                    message = (
                        f"{self.name} is given bytes {first:,} to {end:,} of {span.name}, which nothing has written"
                    )
                    session.report(
                        [Finding("uninitialized", "error", message, (here()("launched here"),), kernel=self.name)]
                    )
        if session.keeps_history:
            session.launches.append(sessions.Launch(self.name, 1, notes=("ran on the AICPU",)))
        status = self.compute(
            [address - tensor.reach[0] for tensor, address in zip(self.tensors, addresses, strict=True)]
        )
        if status:
            message = (
                f"the AICPU kernel of {self.name} failed with status {status} ({_STATUS_NAMES.get(status, 'unknown')})"
            )
            raise refusal(Status.RUNTIME_ERROR, message, kind="aicpu-failure")
        for span, address in zip(self.spans, addresses, strict=True):
            if span.role != Role.INPUT:
                device.mark(address, span.size)


def prepare(context: Context, tensors: Sequence[Tensor], spans: Sequence[Span]) -> AiCpuKernel:
    """`tensors` are all inputs and outputs, and then the table of shapes if an output depends on data."""
    settings = context.definition.aicpu
    assert settings
    compute: Callable[[Sequence[int]], int | None]
    if settings.kernel:
        compute = partial(_call_python, settings.kernel, context, tensors, spans)
    else:
        from toprope.runtime.aicpu_library import call_library, find_entry

        compute = partial(call_library, find_entry(context.definition.name, settings), context, tensors)
    return AiCpuKernel(context.definition.name, tensors, spans, compute)


def _call_python(
    kernel: Callable[..., Any],
    context: Context,
    tensors: Sequence[Tensor],
    spans: Sequence[Span],
    addresses: Sequence[int],
) -> int | None:
    arrays = [tensor.array_at(address) for tensor, address in zip(tensors, addresses, strict=True)]
    for array, span in zip(arrays, spans, strict=True):
        array.flags.writeable = span.role != Role.INPUT
    remaining = iter(arrays)
    arguments = [each(argument, lambda _: next(remaining)) for argument in context.inputs + context.outputs]
    with np.errstate(all="ignore"):
        status = kernel(*arguments, *remaining, *context.attrs.values())
    if any(status is array for array in arrays):  # as NumPy's functions return their `out`
        return None
    if not (status is None or isinstance(status, int)):
        raise TypeError(
            f"the kernel of {context.definition.name} must write its outputs in place, and return None or a status"
        )
    return status

"""Copies between strided views."""

from collections.abc import Sequence

from toprope.engine.memory import Span
from toprope.runtime.aicpu import AiCpuKernel
from toprope.runtime.definitions import Prepared
from toprope.runtime.tensors import Tensor


def repeats_elements(tensor: Tensor) -> bool:
    """Whether two indices may name one element. It errs towards yes only for views whose axes interleave."""
    reach = 1
    for stride, length in sorted(
        (abs(stride), length) for stride, length in zip(tensor.strides, tensor.shape, strict=True) if length > 1
    ):
        if stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def prepare_copy(source: Tensor, destination: Tensor, read: Span, written: Span) -> Prepared:
    def compute(addresses: Sequence[int]) -> None:
        destination.array_at(addresses[1])[...] = source.array_at(addresses[0])

    return AiCpuKernel("ViewCopy", [source, destination], [read, written], compute)

"""The rules for the addresses that phase two is given: a workspace, and new homes for tensors."""

import os
from typing import Any, NamedTuple

import numpy as np

from toprope.dtypes import uint8
from toprope.engine.memory import Span
from toprope.runtime import device
from toprope.runtime.status import Place, Status, invalid, refusal
from toprope.runtime.tensors import Tensor, as_tensor, row_major

ALIGNMENT = 32
PCIE_VARIABLE = "OP_PCIE_THROUGH_ACCESS_HOST_MEM_CHECK_ENABLE"


class Home(NamedTuple):
    """Where a first element is, and what keeps it there: an array for host memory, and None for a bare address."""

    address: int = 0
    owner: object = None


def check_workspace(workspace: Any, size: int | None, needed: int, name: str, prepared: Place) -> Home:
    kind, asked = "aclnn-workspace", f"asked for {needed:,} bytes"
    if workspace is None or isinstance(workspace, int):
        home = Home(workspace or 0)
    else:
        tensor = _tensor_of(workspace, name)
        if not (tensor.is_contiguous and tensor.writable):
            raise refusal(Status.PARAM_INVALID, f"{name} must be contiguous and writable", kind=kind)
        home = Home(tensor.address, tensor.storage.owner)
        size = tensor.nbytes if size is None else min(size, tensor.nbytes)
    if not home.address and size != 0:
        raise refusal(Status.PARAM_NULLPTR, f"{name} is missing", prepared(asked), kind=kind)
    if size is not None and size < needed:
        message = f"{name} has {size:,} bytes, but needs {needed:,}"
        raise refusal(Status.PARAM_INVALID, message, prepared(asked), kind=kind)
    _check_alignment(home.address, name, kind)
    if isinstance(home.owner, np.ndarray):
        return home
    return Home(home.address, device.locate(Span(home.address, needed, name=name), kind=kind))


def check_move(layout: Tensor, old: int, data: Any, name: str, *, is_written: bool) -> Home:
    """The new home of a tensor of this layout, which is now at `old`. `data` is an array, a tensor or an address."""
    if data is None:
        raise refusal(Status.INNER_NULLPTR, f"{name} cannot be refreshed with None")
    if isinstance(data, int | np.integer):
        start, home = int(data), Home(int(data) + layout.offset_bytes)
    else:
        new = _tensor_of(data, name)
        if is_written and not new.writable:
            raise invalid(f"{name} is written, but its replacement is read-only")
        home = Home(_first_element(layout, new, name), new.storage.owner)
        is_same_view = (new.shape, new.offset) == (layout.shape, layout.offset)
        start = new.storage.address if is_same_view else new.address
    first, end = layout.reach
    if end:
        if not isinstance(home.owner, np.ndarray):
            device.locate(Span(home.address + first, end - first, name=name))
        _check_alignment(start, name, "misaligned")
        if old and os.environ.get(PCIE_VARIABLE) == "1" and _is_pinned(old) != _is_pinned(start):
            raise invalid(f"{name} cannot move between pinned host memory and device memory while {PCIE_VARIABLE}=1")
    return home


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


def _check_alignment(address: int, name: str, kind: str) -> None:
    """A host array counts as a fresh allocation, so only addresses in device memory can be misaligned."""
    if address % ALIGNMENT and device.memory_at(address):
        message = f"{name} is {address % ALIGNMENT} bytes past a multiple of {ALIGNMENT}"
        raise refusal(Status.PARAM_INVALID, message, kind=kind)


def _is_pinned(address: int) -> bool:
    memory = device.memory_at(address)
    return memory is not None and memory.pinned

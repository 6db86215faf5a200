"""Printing from a kernel, in the device's format. Looking at a tensor is no access: it adds no order and no finding."""

import re
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.asc.params import ShapeInfo
from toprope.asc.system import get_program_counter, get_system_cycle
from toprope.asc.tensors import BaseTensor, GlobalAddress
from toprope.engine.core.state import ARENA_BYTES
from toprope.engine.launch import active_launch
from toprope.engine.machine import LaunchStopped, machine
from toprope.engine.memory import bytes_at

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)(?:hh|h|ll|l|z)?([a-zA-Z%])")
_ESCAPES = {"\\n": "\n", "\\t": "\t"}  # pyasc pastes the text into C++, so its users write these two escaped


def _write(text: str) -> None:
    machine.replayable = 0
    print(text, end="", flush=True)


def formatted(desc: str, params: Sequence[Any]) -> str:
    """As on a device, a conversion that does not fit its argument is no error."""
    values = (value.address if isinstance(value, GlobalAddress) else value for value in params)

    def convert(match: re.Match[str]) -> str:
        flags, kind = match.groups()
        value = "%" if kind == "%" else next(values, match[0])
        if isinstance(value, int) and value < 0 and kind in "uxXop":
            value = int(value) % (1 << (32 if value >= -(1 << 31) and "l" not in match[0] else 64))
        try:
            return ("%#x" if kind == "p" else f"%{flags}{kind}") % (0 if value is None else value)
        except (TypeError, ValueError, OverflowError):
            return str(value)

    return _CONVERSION.sub(convert, desc)


def printf(desc: str, *params: Any) -> None:
    """Print with C's conversions."""
    _write(formatted(re.sub(r"\\[nt]", lambda match: _ESCAPES[match[0]], desc), params))


def peek(tensor: BaseTensor, count: int) -> NDArray[Any]:
    """A copy of a tensor's first `count` elements, or of as many as its memory holds."""
    launch, (address, _, lease, _) = active_launch(), tensor.words
    machine.replayable = 0
    if span := launch.regions.span_of(lease):
        low, high = span.address, span.address + span.size
    else:
        address, low, high = launch.core.ub + address, launch.core.ub, launch.core.ub + ARENA_BYTES * bool(lease)
    size = min(int(count), (high - address) // tensor.dtype.size) * tensor.dtype.size if address >= low else 0
    return bytes_at(address, max(size, 0)).view(tensor.dtype.numpy).copy()


def _nested(cells: Sequence[str], shape: Sequence[int]) -> str:
    if len(shape) == 1:
        return f"[{','.join(cells)}]"
    size = prod(shape[1:])
    return "[" + ",\n".join(_nested(cells[row * size : (row + 1) * size], shape[1:]) for row in range(shape[0])) + "]"


def dump_tensor(tensor: BaseTensor, desc: int, dump_size: int, shape_info: ShapeInfo | None = None) -> None:
    """Print a tensor's first `dump_size` elements, under the label `desc`."""
    values = peek(tensor, dump_size)
    cells = [f"{value:f}" for value in values.astype(np.float64)] if tensor.dtype.is_float() else list(map(str, values))
    shape = list(map(int, shape_info.shape)) if shape_info else []
    body = _nested((cells + ["-"] * prod(shape))[: prod(shape)], shape) if shape else f"[{', '.join(cells)}]"
    position = "GM" if tensor.words[2] < 0 else "UB"
    head = (
        f"desc={desc}, addr={tensor.words[0]:#x}, data_type={tensor.dtype}, position={position}, dump_size={dump_size}"
    )
    _write(f"DumpTensor: {head}\n{body}\n")


def dump_acc_chk_point(tensor: BaseTensor, index: int, count_off: int, dump_size: int) -> None:
    dump_tensor(tensor[count_off:], index, dump_size)


def trap() -> None:
    """Stop the launch, as a failed assertion does."""
    launch = active_launch()
    launch.report("trap", f"core {launch.core.block} stopped the kernel")
    launch.stop()
    raise LaunchStopped


def print_time_stamp(desc_id: int) -> None:
    """Print the system's cycle count under a label."""
    _write(f"descId is {desc_id}, rsv is 0, timeStamp is {get_system_cycle()}, pcPtr is {get_program_counter()}.\n")

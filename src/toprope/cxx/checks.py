"""What compiled code reports by itself: assertions, arithmetic, stray pointers and the end of a launch."""

import ctypes
import os
import sys
from dataclasses import replace
from typing import Any, NoReturn

from toprope import sessions
from toprope.asc.debug import formatted
from toprope.cxx import bridge
from toprope.cxx.sites import site_of
from toprope.engine.core.records import TPosition
from toprope.engine.launch import active_launch
from toprope.engine.machine import LaunchStopped
from toprope.engine.memory import Role, find_allocation
from toprope.errors import UnsupportedError
from toprope.findings import Finding
from toprope.runtime import device


def stop() -> NoReturn:
    active_launch().stop()
    raise LaunchStopped


def crashed() -> NoReturn:
    raise bridge.ProgramError("a kernel crashed")


def outside_kernel() -> NoReturn:
    raise bridge.ProgramError("host code made a call that works only inside a kernel")


def cube_memory(position: int) -> NoReturn:
    raise UnsupportedError(f"TPosition::{TPosition(position).name} belongs to the cube unit, which is not modelled")


def cube_pipe() -> NoReturn:
    raise UnsupportedError("events of the pipes M, MTE1 and FIX belong to the cube unit, which is not modelled")


def user_tags() -> object:
    """By address, since a tag travels with its buffer through queues."""
    return active_launch().locals.setdefault(user_tags, {})


def show(template: str, *values: Any) -> None:
    bridge.runtime().fflush(None)
    print(formatted(template, values), end="", flush=True)


def fail(caller: int, condition: str, template: str, *values: Any) -> None:
    message = f"assertion failed: {condition}" + (f": {formatted(template, values).strip()}" if template else "")
    if not bridge.runtime().toprope_in_kernel():
        site = site_of(caller)
        print(f"{site.file}:{site.line}: {message}", file=sys.stderr, flush=True)
        os.abort()
    active_launch().report("assertion", message, site_of(caller))
    stop()


def host_access(caller: int, address: int, writes: bool) -> None:
    memory = device.memory_at(address)
    assert memory
    device.mark(memory.address, memory.size * writes)  # what follows from this fault is no news
    message = f"host code {'writes' if writes else 'reads'} device memory through a pointer, which faults on a device"
    sites = replace(site_of(caller), note="here"), memory.made("allocated here")
    sessions.current.report([Finding("host-access", "error", message, sites, "copy the data with aclrtMemcpy")])


def tiling_bytes(caller: int, address: int, size: int) -> int:
    """How much of a tiling struct of `size` bytes the launch has at this address."""
    launch = active_launch()
    span = next((span for span in launch.regions.spans if 0 <= address - span.address < span.size), None)
    if span is None:
        return size
    given = min(size, span.address + span.size - address)
    never_written = (memory := find_allocation(address)) and memory.undefined_ranges(address - memory.address, given)
    if span.role is Role.WORKSPACE or never_written == [(0, given)]:
        message = f"the tiling is read from {span.name}, which the host has not filled with it"
        fix = "put the parameters in this order: inputs, outputs, workspace, tiling"
        launch.report("tiling-mismatch", message, site_of(caller), fix=fix)
        stop()
    if given < size:
        message = f"the kernel reads a tiling struct of {size:,} bytes, and {span.name} has only {given:,}"
        launch.report("tiling-mismatch", message, site_of(caller), fix="use the same struct as the host does")
    return given


def overflow(caller: int, symbol: str, description: int, left: int, right: int) -> None:
    """`description` is the compiler's, of the type: its second 16 bits hold the logarithm of its width, doubled."""
    bits = 1 << (ctypes.c_uint16.from_address(description + 2).value >> 1)
    left, right = _wrapped(left, bits), _wrapped(right, bits)
    if symbol == "/" and right == 0:
        active_launch().report("divide-by-zero", f"an integer is divided by zero ({left:,} / 0)", site_of(caller))
        stop()
    exact = {"+": left + right, "-": left - right, "*": left * right, "/": -left}[symbol]
    message = (
        f"{left:,} {symbol} {right:,} is {exact:,}, which wraps to {_wrapped(exact, bits):,} in {bits} signed bits"
    )
    fix = "compute it in int64_t" if bits < 64 else ""
    active_launch().report("integer-overflow", message, site_of(caller), fix=fix)
    if symbol == "/":  # the host's processor would trap
        stop()


def _wrapped(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)

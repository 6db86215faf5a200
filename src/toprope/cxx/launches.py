"""Launching a C++ kernel: calling its function gathers the arguments, and the engine then runs its body."""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from toprope.cxx import bridge
from toprope.cxx.sites import constant_at, lazy_site
from toprope.engine.core import issue
from toprope.engine.core.state import GmAccess, GmUse
from toprope.engine.cross_core import Contract
from toprope.engine.launch import Launch
from toprope.engine.machine import ADDRESS, LIBRARY, machine, rows
from toprope.engine.memory import Role, Span
from toprope.errors import UnsupportedError
from toprope.native.language import Struct

AICPU, CUBE, MIXED, VECTORS_ONLY = -1, 0, 256, 512  # as in language.h
_ROLES: dict[int, Role] = {GmUse.READ: Role.INPUT, GmUse.WRITE: Role.OUTPUT}


class _Argument(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("address", ctypes.c_size_t))


class _Work(Struct):  # as in kernel.cpp
    issue: int
    machine: int
    ub: int
    index: int
    count: int
    ratio: int
    workspace: int
    pipe: int
    run: int
    body: int


@dataclass(frozen=True)
class Call:
    """A kernel with its arguments."""

    name: str
    cores: int
    code: int
    body: np.typing.NDArray[np.uint8]  # the closure that holds the arguments
    pointers: dict[str, int]

    def run(
        self,
        blocks: int,
        spans: Sequence[Span],
        *,
        auto_sync: bool = True,
        workspace: int = 0,
        batch_mode: bool | None = None,
    ) -> list[Span]:
        """Returns the memory that the kernel used. `batch_mode` is None unless a tiling prepared the launch."""
        if self.cores == CUBE:
            raise UnsupportedError(f"kernel {self.name} runs on the cube unit, which is not modelled")
        ratio = self.cores % MIXED
        contract = Contract(
            bool(self.cores & VECTORS_ONLY), bool(self.cores & MIXED), batch_mode is not False, batch_mode is not None
        )

        unfinished, used = set(range(blocks * ratio)), list[Span]()

        def run_block(index: int) -> None:
            self._enter(LIBRARY.address(issue.issue), ADDRESS, launch.core.ub, index, blocks, ratio, workspace)
            unfinished.remove(index)
            if not unfinished:
                used.extend(_uses(launch))

        launch = Launch(
            self.name, blocks * ratio, spans, run_block, auto_sync=auto_sync, contract=contract, native_site=lazy_site
        )
        launch.regions.constant_at = self._constant_at
        if self.cores & MIXED:
            launch.notes["this is a mixed kernel, and only its vector cores ran"] = None
        launch.run()
        return used

    def _constant_at(self, address: int) -> Span | None:
        """A `const __gm__` table is loaded with the kernel. One that comes as an argument is the host's."""
        table = constant_at(address)
        is_argument = table and any(0 <= one - table.address < table.size for one in self.pointers.values())
        return None if is_argument else table

    def run_on_aicpu(self, blocks: int) -> None:
        for index in range(blocks):
            self._enter(0, 0, 0, index, blocks, 1, 0)

    def _enter(self, *block: int) -> None:
        work = _Work(*block, 0, self.code, self.body.ctypes.data)
        try:
            bridge.Callback(bridge.address_of("toprope_run_block"), ctypes.addressof(work))()
        finally:
            bridge.runtime().toprope_leave_block()


def _uses(launch: Launch) -> Iterator[Span]:
    """A range with gaps has no role, since other work may use the gaps."""
    accesses = rows(machine.gm_accesses, GmAccess)
    starts, sizes, counts = (accesses[name] for name in ("start", "size", "count"))
    ends, groups = starts + (counts - 1) * accesses["stride"] + sizes, accesses["region"] * len(GmUse) + accesses["use"]
    for group in np.flatnonzero(np.bincount(groups)).tolist():
        own, (region, use) = np.flatnonzero(groups == group), divmod(group, len(GmUse))
        first, end = int(starts[own].min()), int(ends[own].max())
        role = _ROLES.get(use, Role.UNKNOWN) if sizes[own] @ counts[own] >= end - first else Role.UNKNOWN
        yield Span(first, end - first, role=role, name=launch.regions.name(region))


class _Gathered(threading.local):
    call: Call | None = None
    cores: int | None = None


_gathered = _Gathered()


def gather(name: str, cores: int, code: int, body: int, size: int, arguments: int, count: int) -> None:
    listed = (_Argument * count).from_address(arguments) if count else ()
    pointers = {argument.name.decode(): argument.address for argument in listed if argument.address}
    cores = cores if _gathered.cores is None else _gathered.cores
    _gathered.call = Call(name, cores, code, np.frombuffer(ctypes.string_at(body, size), np.uint8), pointers)


def run_kernels_on(cores: int) -> None:
    """From now on, whatever cores this thread's kernels declare."""
    _gathered.cores = cores


def take_call() -> Call:
    """The kernel that this thread has just called."""
    call, _gathered.call = _gathered.call, None
    if call is None:
        raise bridge.ProgramError("the function that was launched is not a __global__ kernel")
    return call

"""The host threads that share a replay."""

import ctypes
import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from toprope.engine.core.forwarding import Desk
from toprope.engine.core.replay import replay
from toprope.engine.core.state import MEMORY_BYTES, Bench
from toprope.engine.machine import LIBRARY, zeroed_pages
from toprope.native.language import address_of

_MAX_SLOTS = 64  # at least the vector cores of any chip
_FINISHED = 1 << 60


class Workbench:
    def __init__(self) -> None:
        self._memory = zeroed_pages(_MAX_SLOTS * MEMORY_BYTES)
        self._desk = Desk(Bench(ub=self._memory.ctypes.data))
        self.address = address_of(self._desk)


class _PerThread(threading.local):
    @functools.cached_property
    def bench(self) -> Workbench:
        return Workbench()


_per_thread = _PerThread()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "toprope replay")


os.register_at_fork(after_in_child=_pool.cache_clear)


@functools.cache
def shared_bench() -> Workbench:
    """For replays so short that they keep the interpreter's lock."""
    return Workbench()


def run_shared(plan: int, starts: int, threads: int) -> None:
    next_task = ctypes.c_int64()

    def work() -> None:
        LIBRARY.function(replay)(plan, starts, _per_thread.bench.address, ctypes.addressof(next_task))

    helpers = [_pool().submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:  # the helpers write to the caller's memory, so they must be done even after Ctrl-C
        next_task.value = _FINISHED
        for helper in helpers:
            if not helper.cancel():
                helper.result()

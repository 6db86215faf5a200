"""Runs the blocks of a launch one at a time. A block that must wait keeps its thread, and the next one takes over."""

import ctypes
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from toprope.engine.machine import LaunchStopped, machine


@dataclass(eq=False)
class Waiter:
    block: int
    site: int
    awaits: str
    is_ready: Callable[[], bool]
    patient: bool  # False: it goes on anyway when no other block can
    turn: threading.Event = field(default_factory=threading.Event)


class Scheduler:
    """Only the thread whose turn it is touches the machine or these fields."""

    def __init__(
        self, blocks: int, cores: int, run_block: Callable[[int], None], report_deadlock: Callable[[list[Waiter]], None]
    ) -> None:
        self._unstarted = iter(range(blocks))
        self._remaining, self._cores = blocks, cores
        self._run_block, self._report_deadlock = run_block, report_deadlock
        self._waiters: list[Waiter] = []
        self._finished = threading.Event()
        self._running_thread = 0

    def run(self) -> None:
        """`run_block` must not raise. The first blocks run on the calling thread, so that debuggers just work."""
        self._work()
        self._await(self._finished)

    def is_running_here(self) -> bool:
        return self._running_thread == threading.get_ident()

    def wait(self, waiter: Waiter) -> None:
        self._waiters.append(waiter)
        self._pass_turn()
        self._await(waiter.turn)
        self._running_thread = threading.get_ident()

    def _work(self) -> None:
        self._running_thread = threading.get_ident()
        while self._remaining and not machine.stopped:
            self._remaining -= 1
            self._run_block(next(self._unstarted))
        self._pass_turn()

    def _pass_turn(self) -> None:
        ready = next((waiter for waiter in self._waiters if machine.stopped or waiter.is_ready()), None)
        can_start = self._remaining and len(self._waiters) < self._cores and not machine.stopped
        if not ready and not can_start:
            ready = next((waiter for waiter in self._waiters if not waiter.patient), None)
        if ready:
            self._waiters.remove(ready)
            ready.turn.set()
        elif can_start:
            threading.Thread(target=self._work, name="toprope core", daemon=True).start()
        elif self._waiters:
            self._report_deadlock(self._waiters)
            machine.stopped = 1
            self._pass_turn()
        else:
            self._finished.set()

    def _await(self, event: threading.Event) -> None:
        try:
            event.wait()
        except KeyboardInterrupt:
            # The other blocks must unwind before the machine is free again, even one that is in an endless loop.
            machine.stopped = 1
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._running_thread), ctypes.py_object(LaunchStopped)
            )
            event.wait()
            raise

"""Ordering between the blocks of a launch.

An outlook says, for each block and pipe, up to what time that pipe's work is known to be complete. A block has one
outlook at a time, since it is the scalar pipe that waits for other cores, and all its later instructions follow.
"""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.engine.core.records import ALL_PIPES, Op
from toprope.engine.core.state import PIPES, TICK
from toprope.engine.machine import issue, machine

if TYPE_CHECKING:
    from toprope.engine.launch import Launch

Outlook = NDArray[np.int64]


class CrossCore:
    def __init__(self, launch: "Launch") -> None:
        self._launch = launch
        self._outlooks: list[Outlook] = []  # numbered from 1; 0 knows nothing
        self._passed: Counter[int] = Counter()
        self._meetings: list[int] = []  # the outlook that each barrier gives
        self.barriers: list[dict[int, int]] = []

    @property
    def was_used(self) -> bool:
        return bool(self._outlooks)

    def outlooks(self) -> Outlook:
        return np.stack([self._blank(), *self._outlooks])

    def release(self, pipe: Pipe) -> Outlook:
        """What another block learns from a signal that the running one sends on `pipe`."""
        core = self._launch.core
        news = self._current().copy()
        news[core.block] = np.maximum(core.clocks[pipe].done, core.clocks[Pipe.S].done)  # type: ignore[call-overload]
        news[core.block, [pipe, Pipe.S]] = machine.now + TICK - 1
        core.epoch += 1
        return news

    def acquire(self, news: Outlook) -> None:
        """Order the rest of the running block after a signal."""
        self._outlooks.append(np.maximum(self._current(), news))
        self._adopt(len(self._outlooks))

    def sync_all(self, participants: int = 0) -> None:
        """Wait until `participants` blocks, or all of them, have finished all that they issued before this barrier."""
        issue(Op.BARRIER, ALL_PIPES)
        block = self._launch.core.block
        number = self._passed[block]
        self._passed[block] += 1
        if number == len(self.barriers):
            self.barriers.append({})
            self._outlooks.append(self._blank())
            self._meetings.append(len(self._outlooks))
        arrivals, shared = self.barriers[number], self._outlooks[self._meetings[number] - 1]
        arrivals[block] = machine.entries.count
        np.maximum(shared, self.release(Pipe.S), out=shared)
        expected = participants or self._launch.cores
        self._launch.wait_until(lambda: len(arrivals) >= expected, f"SyncAll number {number + 1}")
        self._adopt(self._meetings[number])

    def _blank(self) -> Outlook:
        return np.zeros((self._launch.cores, PIPES), np.int64)

    def _current(self) -> Outlook:
        number = self._launch.core.outlook
        return self._outlooks[number - 1] if number else self._blank()

    def _adopt(self, number: int) -> None:
        self._launch.core.outlook = number
        self._launch.core.epoch += 1

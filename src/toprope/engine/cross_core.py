"""Ordering between the blocks of a launch.

An outlook says, for each block and pipe, up to what time that pipe's work is known to be complete. A block has one
outlook at a time, since it is the scalar pipe that waits for other cores, and all its later instructions follow.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.engine.core.log import log_sync
from toprope.engine.core.records import ALL_PIPES, Op
from toprope.engine.core.state import OTHER_CORE, PIPES, TICK, StepKind
from toprope.engine.machine import call, current_site, issue, machine
from toprope.native.language import words_at

if TYPE_CHECKING:
    from toprope.engine.launch import Launch

Outlook = NDArray[np.int64]


class Contract(NamedTuple):
    """What a kernel's declaration and its tiling say about it."""

    vector_only: bool = False  # declared AIV_ONLY, which leaves the hardware's barrier off
    mixed: bool = False  # it has cube cores too
    batch_mode: bool = True  # False if the tiling left it off
    host_tiled: bool = False  # an operator's tiling function chose its buffer sizes


class Signal(NamedTuple):
    news: Outlook  # what the receiver learns
    entry: int  # its SET in the log


class CrossCore:
    def __init__(self, launch: "Launch") -> None:
        self._launch = launch
        self._outlooks: list[Outlook] = []  # numbered from 1; 0 knows nothing
        self._passed: Counter[Hashable] = Counter()
        self._meetings: dict[Hashable, tuple[dict[int, int], int]] = {}  # the arrivals, and the outlook it gives
        self._channels: defaultdict[Hashable, deque[Signal]] = defaultdict(deque)
        self.barriers: list[dict[int, int]] = []
        self.workspaces: dict[int, int] = {}  # from start to end: global memory that belongs to synchronising calls

    @property
    def was_used(self) -> bool:
        return bool(self._outlooks)

    def outlooks(self) -> Outlook:
        return np.stack([self.outlook(0), *self._outlooks])

    def outlook(self, number: int) -> Outlook:
        return self._outlooks[number - 1] if number else np.zeros((self._launch.cores, PIPES), np.int64)

    def release(self, pipe: Pipe) -> Signal:
        """A signal that leaves the running block once `pipe` has finished all that was issued to it."""
        entry = machine.entries.count
        self._log(StepKind.SET, pipe, 0)
        return Signal(self._news(pipe), entry)

    def acquire(self, signals: Sequence[Signal]) -> None:
        """Order the rest of the running block after these signals."""
        core = self._launch.core
        known = np.max([self.outlook(core.outlook), *(signal.news for signal in signals)], axis=0)
        self._outlooks.append(known)
        self._adopt(len(self._outlooks))
        for pipe in Pipe:  # its own signal may be among them
            core.clocks[Pipe.S].done[pipe] = max(core.clocks[Pipe.S].done[pipe], known[core.block, pipe])
        for signal in signals:
            self._log(StepKind.WAIT, Pipe.S, signal.entry)

    def send(self, channel: Hashable) -> None:
        """Finish all that was issued, then let one `receive` on this channel pass."""
        issue(Op.BARRIER, ALL_PIPES)
        self._channels[channel].append(self.release(Pipe.S))

    def receive(self, channel: Hashable, awaits: str) -> None:
        issue(Op.BARRIER, ALL_PIPES)
        signals = self._channels[channel]
        self._launch.wait_until(lambda: bool(signals), awaits)
        self.acquire([signals.popleft()])

    def sync_all(self, participants: int = 0) -> None:
        """Wait until `participants` blocks, or all of them, have finished all that they issued before this barrier."""
        issue(Op.BARRIER, ALL_PIPES)
        block, expected = self._launch.core.block, participants or self._launch.cores
        self._passed[block, expected] += 1
        number = self._passed[block, expected]
        if (expected, number) not in self._meetings:
            self.barriers.append({})
            self._outlooks.append(self.outlook(0))
            self._meetings[expected, number] = self.barriers[-1], len(self._outlooks)
        arrivals, outlook = self._meetings[expected, number]
        arrivals[block] = machine.entries.count
        np.maximum(self.outlook(outlook), self._news(Pipe.S), out=self.outlook(outlook))
        self._launch.wait_until(lambda: len(arrivals) >= expected, f"SyncAll number {number}")
        self._adopt(outlook)

    def _news(self, pipe: Pipe) -> Outlook:
        core = self._launch.core
        news = self.outlook(core.outlook).copy()
        news[core.block] = np.maximum(core.clocks[pipe].done, core.clocks[Pipe.S].done)  # type: ignore[call-overload]
        news[core.block, [pipe, Pipe.S]] = machine.now + TICK - 1
        core.epoch += 1
        return news

    def _adopt(self, number: int) -> None:
        core = self._launch.core
        core.outlook, core.known = number, words_at(self.outlook(number).ctypes.data)
        core.epoch += 1

    def _log(self, kind: StepKind, pipe: Pipe, entry: int) -> None:
        if machine.profiling:
            machine.site = current_site()
            call(log_sync, kind, pipe, OTHER_CORE, entry)

"""The hardware's flags between vector cores. A wait passes when every core of the group has set the flag."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from toprope.chips import Pipe
from toprope.engine.cross_core import Signal
from toprope.engine.machine import current_site
from toprope.engine.sites import site_at
from toprope.errors import UnsupportedError

if TYPE_CHECKING:
    from toprope.engine.launch import Launch

ALL_CORES, PAIRED_CORES, WITH_CUBE = range(3)
FLAG_IDS = 16
MAX_PENDING = 15
SYNC_ALL_IDS = range(11, 15)


@dataclass
class _Round:
    cores: int
    signals: list[Signal] = field(default_factory=list)


class _Pending(NamedTuple):
    round: _Round
    mode: int
    site: int


class CoreFlags:
    def __init__(self, launch: "Launch") -> None:
        self._launch = launch
        self._rounds: dict[tuple[int, ...], _Round] = {}
        self._sets: Counter[tuple[int, ...]] = Counter()
        self._pending: defaultdict[tuple[int, int], deque[_Pending]] = defaultdict(deque)  # by block and id

    def set(self, flag_id: int, mode: int, pipe: Pipe) -> None:
        launch, flag = self._launch, flag_id % FLAG_IDS  # hardware keeps the low four bits
        block, pending = launch.core.block, self._pending[launch.core.block, flag]
        if mode == WITH_CUBE:
            raise UnsupportedError("a cross-core flag in mode 2 signals the cube unit, which is not modelled")
        if len(pending) == MAX_PENDING:
            self._misuse(f"is set more than {MAX_PENDING} times with no wait", flag, pending[0], "wait more often")
        if pending and pending[-1].mode != mode:
            message = f"is set in mode {mode} while a set in mode {pending[-1].mode} is pending"
            self._misuse(message, flag, pending[-1], "wait first, or use another id")
        group, cores = (block // 2, 2) if mode == PAIRED_CORES else (0, launch.cores)
        self._sets[block, flag, mode] += 1
        current = self._rounds.setdefault((flag, mode, group, self._sets[block, flag, mode]), _Round(cores))
        current.signals.append(launch.cross_core.release(pipe))
        pending.append(_Pending(current, mode, current_site()))

    def wait(self, flag_id: int) -> None:
        launch, flag = self._launch, flag_id % FLAG_IDS
        pending = self._pending[launch.core.block, flag]
        if not pending and launch.contract.mixed:
            raise UnsupportedError(f"cross-core flag {flag} would come from the cube unit, which is not modelled")
        current = pending.popleft().round if pending else _Round(1)
        awaits = f"cross-core flag {flag}" + ("" if current.signals else ", without having set it")
        launch.wait_until(lambda: len(current.signals) == current.cores, awaits)
        launch.cross_core.acquire(current.signals)

    def check_sync_all(self) -> None:
        for flag in SYNC_ALL_IDS:
            if pending := self._pending.get((self._launch.core.block, flag)):
                self._misuse("is pending, and SyncAll uses ids 11 to 14 itself", flag, pending[0], "use an id below 11")

    def check_end(self) -> None:
        for (block, flag), pending in self._pending.items():
            if pending:
                message = f"cross-core flag {flag} is still set when the kernel ends, and the next kernel inherits it"
                site = site_at(pending[0].site, f"core {block}")
                self._launch.report("flag-misuse", message, site, fix="give each set its CrossCoreWaitFlag")

    def _misuse(self, problem: str, flag: int, earlier: _Pending, fix: str) -> None:
        lines = site_at(current_site(), f"core {self._launch.core.block}"), site_at(earlier.site, "the pending set")
        self._launch.report("flag-misuse", f"cross-core flag {flag} {problem}", *lines, fix=fix)

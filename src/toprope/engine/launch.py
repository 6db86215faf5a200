"""A checked launch. Both front ends describe their kernel as a function that runs one block."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from toprope import sessions
from toprope.engine import codes, diagnosis, gm_races, sites
from toprope.engine.core import lifecycle
from toprope.engine.core.polling import redo
from toprope.engine.core.state import MAX_EXTENTS, MAX_FAULTS, Core, Entry, Request, Step
from toprope.engine.core_flags import CoreFlags
from toprope.engine.cross_core import Contract, CrossCore
from toprope.engine.log import Log, Turn
from toprope.engine.machine import OUTSIDE_KERNEL, CoreSlot, LaunchStopped, call, current_site, load, machine, rows
from toprope.engine.memory import Span
from toprope.engine.polling import Polling
from toprope.engine.regions import Regions
from toprope.engine.scheduler import Scheduler, Waiter
from toprope.errors import UsageError
from toprope.findings import Finding, Severity, Site

MAX_BLOCKS = 65535

_device_lock = threading.Lock()
_idle_slots: list[CoreSlot] = []
_active: "Launch | None" = None


def active_launch() -> "Launch":
    if _active is None:
        raise RuntimeError(OUTSIDE_KERNEL)
    return _active


def check_cores(cores: int) -> None:
    if not 1 <= cores <= MAX_BLOCKS:
        raise UsageError(f"a kernel runs on 1 to {MAX_BLOCKS:,} blocks, not {cores:,}")


def _site_by_name(file: int, line: int) -> Site:
    return Site(ctypes.string_at(file).decode(errors="surrogateescape"), line)


class Launch:
    """`spans` become regions 0, 1, ... of global memory. Other device allocations join them when first located."""

    def __init__(
        self,
        kernel: str,
        cores: int,
        spans: Sequence[Span],
        run_block: Callable[[int], None],
        *,
        auto_sync: bool = True,
        contract: Contract = Contract(),
        recording: bool = False,
        native_site: Callable[[int, int], Site | sites.LazySite] = _site_by_name,
    ) -> None:
        check_cores(cores)
        self.session = sessions.current
        self.chip = self.session.options.chip
        self.kernel, self.cores = kernel, cores
        self.auto_sync = auto_sync and self.session.options.auto_sync
        self.regions = Regions(spans)
        self.contract = contract
        self.cross_core, self.core_flags, self.polling = CrossCore(self), CoreFlags(self), Polling(self)
        self.notes: dict[str, None] = {}  # what the report must say about the checks, in order
        self.locals: dict[object, object] = {}  # the dialect's state for the running block
        self._run_block, self._recording, self._native_site = run_block, recording, native_site
        self._scheduler = Scheduler(cores, self.chip.vector_cores, self._run, self._report_deadlock)
        self._findings: dict[object, Finding] = {}  # by the index of their fault, or by their code and lines
        self._failure: BaseException | None = None
        self._turns: list[Turn] = []
        self._ub_buffers: list[tuple[int, int, int]] = []
        self._busy_slots: list[CoreSlot] = []
        self._slot: CoreSlot

    @property
    def core(self) -> Core:
        """The state of the running block."""
        return self._slot.core

    def run(self) -> Log | None:
        """Run and report. Returns the log, if it was asked for and replaying it would be safe."""
        global _active
        if _active is not None and _active._scheduler.is_running_here():
            raise UsageError(f"kernel {self.kernel} was launched from inside kernel {_active.kernel}")
        with _device_lock:
            load()
            _active = self
            try:
                findings, log = self._execute()
                stopped, replayable = bool(machine.stopped), machine.replayable and not findings
            finally:
                _active, machine.core = None, None  # type: ignore[assignment]
                self.regions.release()
                call(lifecycle.reset)
        if self.session.keeps_history:
            self.session.launches.append(self._record(log))
        try:
            self.session.report(findings, fatal=stopped and self._failure is None)
        finally:
            if self._failure:
                raise self._failure
        return log if replayable else None

    def report(self, code: str, message: str, *lines: Site, fix: str = "", severity: Severity = "error") -> None:
        """Add a finding, at the running line unless `lines` are given."""
        lines = lines or (sites.site_at(current_site()),)
        key = (code, *((line.file, line.line) for line in lines))
        known = self._findings.get(key)
        self._findings[key] = (
            replace(known, count=known.count + 1) if known else Finding(code, severity, message, lines, fix)
        )

    def stop(self, failure: BaseException | None = None) -> None:
        """End the launch at the next instruction: with this exception, or else with its findings."""
        self._failure = self._failure or failure
        machine.stopped = 1

    def wait_until(self, is_ready: Callable[[], bool], awaits: str, *, patient: bool = True) -> None:
        """Let other blocks run until they have made `is_ready` true or, unless `patient`, until none of them can."""
        if not is_ready():
            slot, state = self._slot, self.locals
            self._end_turn()
            try:
                self._scheduler.wait(Waiter(slot.core.block, current_site(), awaits, is_ready, patient))
            finally:
                self._begin_turn(slot, state)
        if machine.stopped:
            raise LaunchStopped

    def answer(self, request: int, first: int, second: int) -> int:
        if request == Request.PYTHON_SITE:
            return sites.python_site(ctypes.cast(first, ctypes.py_object).value, second)
        if request == Request.NATIVE_SITE:
            return sites.number_of(self._native_site(first, second))
        if request == Request.CODE:
            return codes.code_address(first, second)
        if request == Request.REPEATS_BODY:
            return codes.add_repeats_body(first)
        if request == Request.REGION:
            return self.regions.discover(first)
        if request == Request.POLL:
            return self.polling.pause()
        found = diagnosis.describe(self, machine.faults[first])
        if first < MAX_FAULTS - 1:
            self._findings[first] = found
        else:  # the engine's table is full, and its last place is reused
            self.report(found.code, found.message, *found.sites, fix=found.fix, severity=found.severity)
        return 0

    def _execute(self) -> tuple[list[Finding], Log | None]:
        machine.ub_bytes, machine.profiling = self.chip.ub_bytes, self.session.options.profile
        machine.replayable, machine.blocks = self._recording, self.cores
        self.regions.install()
        self._scheduler.run()
        if not machine.stopped:
            self.core_flags.check_end()
        implied = diagnosis.implied_faults()
        findings = [
            replace(finding, count=machine.faults[key].count) if isinstance(key, int) else finding
            for key, finding in self._findings.items()
            if key not in implied
        ]
        if not self._failure:
            findings += gm_races.find(self)
            findings += self.regions.check_results(self.cores, may_skip_outputs=self.contract.host_tiled)
        log = self._log() if machine.replayable or machine.profiling else None
        return [replace(finding, kernel=self.kernel) for finding in findings], log

    def _log(self) -> Log:
        tables = (rows(machine.steps, Step), rows(machine.entries, Entry), rows(machine.payloads))
        steps, entries, payloads = (table.copy() for table in tables)
        in_order = bool(machine.has_atomics) or self.cross_core.was_used
        course = self._turns, self.cross_core.barriers, self._ub_buffers
        return Log(self.chip, self.regions.spans, steps, entries, payloads, *course, in_order)

    def _record(self, log: Log | None) -> sessions.Launch:
        record = sessions.Launch(self.kernel, self.cores, notes=tuple(self.notes))
        if log and self.session.options.profile and not self._failure:
            from toprope.engine.timing.estimate import profile_launch

            record.profile = profile_launch(log, self.kernel, self.session.timelines)
            record.workspace, self.session.workspace = self.session.workspace, None
        return record

    def _run(self, block: int) -> None:
        slot = _idle_slots.pop() if _idle_slots else CoreSlot(len(self._busy_slots))
        self._busy_slots.append(slot)
        try:
            self._begin_turn(slot, {})
            call(lifecycle.start_block, block, self.auto_sync)
            self._run_block(block)
            if not machine.stopped:
                call(lifecycle.finish_block)
        except LaunchStopped:
            pass
        except BaseException as error:
            self.stop(error)
        self._end_turn()
        if machine.profiling and not block:
            extents = slot.core.extents[: min(slot.core.extent_count, MAX_EXTENTS)]  # type: ignore[index]
            self._ub_buffers = [(extent.start, extent.end, extent.site) for extent in extents]  # type: ignore[attr-defined]
        self._busy_slots.remove(slot)
        _idle_slots.append(slot)
        _idle_slots.sort(key=lambda idle: -idle.number)

    def _begin_turn(self, slot: CoreSlot, state: dict[object, object]) -> None:
        self._slot, self.locals, machine.turn_start = slot, state, machine.entries.count
        slot.enter()

    def _end_turn(self) -> None:
        if machine.undone:
            call(redo)
        self._turns.append(Turn(self.core.block, self._slot.number, machine.turn_start, machine.entries.count))

    def _report_deadlock(self, waiters: list[Waiter]) -> None:
        self._findings["deadlock"] = diagnosis.stuck_blocks(self, waiters)


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)  # type: ignore[untyped-decorator]
def _serve(request: int, first: int, second: int) -> int:
    launch = active_launch()
    try:
        return launch.answer(request, first, second)
    except LaunchStopped:
        return 0
    except BaseException as error:  # it cannot pass through native code
        launch.stop(error)
        return 0


machine.service = ctypes.cast(_serve, ctypes.c_void_p).value or 0

"""Runs cases in forked processes. One that crashes or never ends is replaced, and only its case fails."""

import contextlib
import ctypes
import faulthandler
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import IO

from toprope.engine import machine
from toprope.findings import Finding
from toprope.runtime.definitions import OpDef
from toprope.testing.cases import Case
from toprope.testing.results import Outcome, Result
from toprope.testing.trials import Subject, run_case, user_sites

# The limit is on processor time, which a busy machine and the compiler leave alone. A sleeper uses none.
PATIENCE_FACTOR, MIN_PATIENCE_SECONDS = 10, 120
_OUTPUT_BYTES = 4000


class Workers:
    """With a count of 0 the cases run in this process, where a debugger can reach them."""

    def __init__(self, subject: Subject, count: int) -> None:
        self._subject, self._count = subject, count
        self._idle: list[_Worker] = []
        self._busy: dict[Connection, _Worker] = {}
        self._failed_builds: dict[str, Result] = {}
        _ = machine.load(), subject.operator, subject.reference  # once, for all children

    def close(self) -> None:
        for worker in (*self._idle, *self._busy.values()):
            worker.close()

    def run(self, cases: Iterable[Case]) -> Iterator[Result]:
        waiting = deque(cases)
        while waiting or self._busy:
            if not waiting or len(self._busy) == max(self._count, 1):
                yield from map(self._noted, self._finished())
            elif failed := self._failed_builds.get(waiting[0].choice.label):  # each new try would take seconds
                yield replace(failed, case=waiting.popleft(), seconds=0.0)
            elif not self._count:
                yield self._noted(run_case(self._subject, waiting.popleft(), []))
            else:
                worker = self._idle.pop() if self._idle else _Worker(self._subject)
                self._busy[worker.connection] = worker
                worker.start(waiting.popleft())

    def _noted(self, result: Result) -> Result:
        if result.build_failed:
            self._failed_builds[result.case.choice.label] = result
        return result

    def _finished(self) -> Iterator[Result]:
        ready = wait(self._busy, max(0, min(worker.deadline for worker in self._busy.values()) - time.monotonic()))
        for connection, worker in list(self._busy.items()):
            if (connection in ready or worker.deadline <= time.monotonic()) and (result := worker.receive()):
                del self._busy[connection]
                if not connection.closed:
                    self._idle.append(worker)
                yield result


class _Worker:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._output, self._trace = (tempfile.TemporaryFile(buffering=0) for _ in range(2))  # noqa: SIM115
        self.connection, theirs = multiprocessing.Pipe()
        given = (subject, theirs, self.connection, self._output, self._trace)
        self._process = multiprocessing.get_context("fork").Process(target=_serve, args=given, daemon=True)
        with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # it needs no other thread
            self._process.start()

    def start(self, case: Case) -> None:
        self._case, self._findings, self._started = case, list[Finding](), time.monotonic()
        self._limit = self._subject.seconds_for(case)
        self.deadline = self._started + max(PATIENCE_FACTOR * self._limit, MIN_PATIENCE_SECONDS)
        self._output.truncate(self._output.seek(0))  # the child shares the position
        with contextlib.suppress(OSError):  # `receive` reports a death
            self.connection.send(case)

    def receive(self) -> Result | None:
        """The result, or None if the case is still running."""
        try:
            message = self.connection.recv() if self.connection.poll() else None
        except (EOFError, OSError):
            self._process.join()
            message = None
        if isinstance(message, Finding):
            self._findings.append(message)
            return None
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        output = self._output.read().decode(errors="replace")
        if message is None:
            findings, seconds = (*self._findings, self._last_words()), time.monotonic() - self._started
            message = Result(self._case, Outcome.FAILED, findings, launches=1, seconds=seconds)
            self.close()
        return replace(message, output=output)

    def _last_words(self) -> Finding:
        status = self._process.exitcode
        if status is None:
            return Finding("timeout", "error", f"the case was stuck for {self.deadline - self._started:.0f} s")
        self._trace.seek(0)
        trace = self._trace.read().decode(errors="surrogateescape")
        if trace[:1].isdigit():
            from toprope.cxx.isolation import crash_finding

            finding, status = crash_finding(trace.splitlines()), -int(trace.split()[0])
        else:
            frames = re.findall(r'File "(.*)", line (\d+) in', trace.encode().decode("unicode_escape", "replace"))
            cause = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
            sites = user_sites((file, int(line)) for file, line in frames)
            finding = Finding("crash", "error", f"the operator {cause}", sites)
        if status != -signal.SIGPROF:
            return finding
        message = f"the case was still running after {self._limit:g} s of processor time"
        return Finding("timeout", "error", message, finding.sites, "look for an endless loop, or raise --timeout")

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        for resource in (self.connection, self._output, self._trace):
            resource.close()


class _Forwarded(list[Finding]):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def append(self, finding: Finding) -> None:
        self._connection.send(finding)
        super().append(finding)


def _is_cxx(definition: OpDef) -> bool:
    aicpu = definition.aicpu
    return type(definition.kernel).__module__.startswith("toprope.cxx") or bool(aicpu and aicpu.kernel_so)


def _serve(subject: Subject, connection: Connection, parents: Connection, output: IO[bytes], trace: IO[bytes]) -> None:
    parents.close()
    for number in (1, 2):
        os.dup2(output.fileno(), number)
    sys.stdout, sys.stderr = (open(number, "w", 1, errors="replace", closefd=False) for number in (1, 2))  # noqa: SIM115
    for number in (signal.SIGINT, signal.SIGPROF):
        signal.signal(number, signal.SIG_DFL)
    if _is_cxx(subject.operator.definition):
        from toprope.cxx import bridge

        bridge.runtime().toprope_watch(trace.fileno())
        bridge.runtime().toprope_unbuffer()
    else:
        faulthandler.enable(trace, all_threads=False)
        faulthandler.register(signal.SIGPROF, trace, all_threads=False, chain=True)
    with contextlib.suppress(EOFError):
        while True:
            case = connection.recv()
            signal.setitimer(signal.ITIMER_PROF, subject.seconds_for(case))
            result = run_case(subject, case, _Forwarded(connection))
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.stdout.flush()
            ctypes.pythonapi.fflush(None)
            if os.fstat(trace.fileno()).st_size:  # a C++ kernel crashed, and came back only to hand over its findings
                os._exit(1)
            connection.send(result)

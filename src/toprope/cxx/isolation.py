"""Runs a program in a child process, which sends each finding and launch as it comes. A crash then loses none."""

import ctypes
import os
import signal
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, NoReturn

from toprope import sessions
from toprope.cxx import bridge
from toprope.cxx.sites import lines_at, remember_source
from toprope.errors import TopropeError
from toprope.findings import Finding

_CAUSES = {
    signal.SIGSEGV: "a segmentation fault",
    signal.SIGBUS: "a bus error",
    signal.SIGFPE: "an integer division by zero",
    signal.SIGILL: "an illegal instruction",
    signal.SIGTRAP: "a trap",
    signal.SIGABRT: "an abort",
    signal.SIGPROF: "its time running out",
}
_SHOWN_FRAMES = 6
_LAST_WORDS_SECONDS = 2

Send = Callable[[Any], None]


def run(main: Callable[[], int]) -> int:
    """The exit status of `main`, as a shell would give it. What it raises is raised here."""
    sys.stdout.flush()
    sys.stderr.flush()
    receiver, sender = Pipe(duplex=False)
    with receiver, tempfile.TemporaryFile("w+", errors="surrogateescape") as crash_report:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child needs no other thread
            child = os.fork()
        if child == 0:
            _be_child(main, sender, crash_report.fileno())
        sender.close()
        try:
            failure = _listen(receiver)
        except BaseException as error:
            try:
                if isinstance(error, KeyboardInterrupt):  # the child says where it is, and hands over its findings
                    os.kill(child, signal.SIGPROF)
                    _listen(receiver, _LAST_WORDS_SECONDS)
                    for site in crash_finding(trace).sites if (trace := _lines_of(crash_report)) else ():
                        error.add_note(str(site))
            finally:
                os.kill(child, signal.SIGKILL)
            raise
        finally:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        trace = _lines_of(crash_report)
    if trace:
        sessions.current.report([crash_finding(trace)])
        return 128 + int(trace[0].split()[0])
    if isinstance(failure, bridge.ProgramError):
        sessions.current.report([Finding("crash", "error", f"the program crashed: {failure}")])
    elif failure:
        raise failure
    return status if status >= 0 else 128 - status


def _lines_of(file: IO[str]) -> list[str]:
    file.seek(0)
    return file.read().splitlines()


def _listen(receiver: Connection, patience: float | None = None) -> BaseException | None:
    failure = None
    while receiver.poll(patience):
        try:
            message = receiver.recv()
        except (EOFError, OSError):
            break
        if isinstance(message, sessions.Launch):
            sessions.current.launches.append(message)
        elif isinstance(message, BaseException):
            failure = message
        else:
            findings, fatal = message
            for finding in findings:
                for site in finding.sites:
                    remember_source(site.file)
            sessions.current.report(findings, fatal=fatal)
    return failure


def crash_finding(trace: list[str]) -> Finding:
    number, address = map(int, trace[0].split())
    frames = (line.split(" ", 1) for line in trace[1:])
    lines = [site for offset, library in frames for site in lines_at(library, int(offset))][:_SHOWN_FRAMES]
    where = f" at address {address:#x}" if number in (signal.SIGSEGV, signal.SIGBUS) else ""
    sites = tuple(replace(site, note="called from here" if index else "here") for index, site in enumerate(lines))
    return Finding("crash", "error", f"the program crashed with {_CAUSES[signal.Signals(number)]}{where}", sites)


class _Launches(list[sessions.Launch]):
    def __init__(self, send: Send) -> None:
        self.append = send  # type: ignore[method-assign]


class _Relay(sessions.Session):
    send: Send

    def report(self, findings: Iterable[Finding], *, fatal: bool = False) -> None:
        if findings := list(findings):
            self.send((findings, fatal))
            super().report(findings, fatal=fatal)


def _be_child(main: Callable[[], int], sender: Connection, crash_report: int) -> NoReturn:
    lock = threading.Lock()

    def send(message: Any) -> None:
        with lock:
            sender.send(message)

    def fail(error: BaseException) -> NoReturn:
        try:
            if not isinstance(error, TopropeError):  # its traceback cannot travel
                error.add_note("".join(traceback.format_tb(error.__traceback__)))
            send(error)
        finally:
            sys.stdout.flush()
            libc.fflush(None)
            os._exit(1)

    libc = ctypes.CDLL(None)
    try:
        outer = sessions.current
        relay = sessions.current = _Relay(
            replace(outer.options, raises=False), outer.keeps_history, [], _Launches(send)
        )
        relay.send, bridge.on_stranded = send, fail
        sys.stdout, sys.stderr = (open(number, "w", 1, closefd=False) for number in (1, 2))  # noqa: SIM115
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGINT, lambda *_: None)  # the parent's to act on; SIG_IGN would pass to subprocesses
        bridge.runtime().toprope_watch(crash_report)
        status = main()
        sys.stdout.flush()
        libc.exit(status)  # runs the program's destructors, and none of Python's
    except BaseException as error:
        fail(error)
    raise AssertionError("exit returned")

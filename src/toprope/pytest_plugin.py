"""`pytest --toprope` runs tests written for pyasc. pytest loads this for every project, so it imports late."""

import contextlib
from collections.abc import Generator
from types import TracebackType

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("toprope")
    group.addoption("--toprope", action="store_true", help="Run pyasc's kernels on the CPU, with every check on.")
    group.addoption("--toprope-soc", metavar="NAME", help="Any A2 or A3 chip.")
    group.addoption("--toprope-no-auto-sync", action="store_true", help="Assume no compiler-inserted synchronisation.")
    group.addoption(
        "--toprope-suppress", action="append", default=[], metavar="CODE", help="Do not report findings of this code."
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may itself import `asc`."""
    if early_config.known_args_namespace.toprope:
        from toprope import pyasc

        pyasc.install()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "expect_finding(*codes): the test must give toprope findings of these codes")
    if not config.option.toprope:
        return
    from toprope.errors import TopropeError
    from toprope.sessions import session

    in_a_thread = "error:(?s).*toprope.errors.KernelError:pytest.PytestUnhandledThreadExceptionWarning"
    config.addinivalue_line("filterwarnings", in_a_thread)
    options, stack = config.option, contextlib.ExitStack()
    config.add_cleanup(stack.close)
    try:
        stack.enter_context(
            session(
                soc=options.toprope_soc, auto_sync=not options.toprope_no_auto_sync, suppress=options.toprope_suppress
            )
        ).keeps_history = False
    except TopropeError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    expected = {code for marker in item.iter_markers("expect_finding") for code in marker.args}
    if not expected:
        return (yield)
    from toprope.errors import KernelError
    from toprope.sessions import checked_codes, session

    checked_codes(expected)
    with session(raises=False) as run, contextlib.suppress(KernelError):  # a launch that cannot go on still raises
        yield
    problems = [f"no finding of code {code}" for code in sorted(expected - {finding.code for finding in run.findings})]
    problems += [
        f"unexpected {finding}" for finding in run.findings if finding.is_error and finding.code not in expected
    ]
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Findings name the kernel's lines, so the simulator's own frames would only bury them."""
    if call.excinfo and call.excinfo.type.__module__ == "toprope.errors":
        entry: TracebackType | None = call.excinfo.tb
        while entry:
            while entry.tb_next and entry.tb_next.tb_frame.f_globals.get("__name__", "").startswith("toprope."):
                entry.tb_next = entry.tb_next.tb_next
            entry = entry.tb_next
    return (yield)

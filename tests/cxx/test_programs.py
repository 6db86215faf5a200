"""Whole programs: launches, the acl runtime, the checks on C++ itself, and crashes."""

import contextlib
import signal
from pathlib import Path

import pytest

import toprope
from toprope.cxx import run_program

PROGRAMS = Path(__file__).with_name("programs")
SOURCE = PROGRAMS / "cases.asc"
MARKS = {number: line.partition("// @")[2] for number, line in enumerate(SOURCE.read_text().splitlines(), 1)}


def run(*args, **options):
    with toprope.session(raises=False, **options) as session:
        session.status = None
        with contextlib.suppress(toprope.KernelError):
            session.status = run_program([SOURCE, PROGRAMS / "cases.aicpu"], list(map(str, args)))
    return session


def summary(session):
    """Each finding as its code and the marks of its lines."""
    assert {site.file for finding in session.findings for site in finding.sites} <= {str(SOURCE)}
    return [(found.code, *filter(None, (MARKS[site.line] for site in found.sites))) for found in session.findings]


@pytest.mark.parametrize(
    ("args", "output"),
    [
        (["scale"], "0 3 189"),
        (["pointers", 63, 1], "0 252 0"),
        (["peek", 0], "7 0 0"),
        (["repeats", 255], "0 0 0"),
        (["gathers"], "1 1 0"),
        (["threads"], "0 2 126"),
        (["aicpu"], "10 10 10"),
        (["graph", 0], "0 0 0"),
        (["graph", 3], "0 8 504"),
        (
            ["greet"],
            "host: " + "".join(f"core {core} of 1, half 1.5\nffffffff text% %d\n" for core in (0, 1)) + "0 0 0",
        ),
    ],
)
def test_a_correct_program_gives_its_values_and_no_findings(args, output, capfd):
    session = run(*args)
    assert (session.status, session.findings) == (0, [])
    assert capfd.readouterr().out == output + "\n"


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["race"], ("race", "load", "multiply")),
        (["peek", 1], ("race", "fill", "peek")),
        (["pointers", 64, 0], ("out-of-bounds", "raw-read")),
        (["pointers", 70, 0], ("out-of-bounds", "raw-read")),
        (["pointers", 0, 64], ("out-of-bounds", "raw-write")),
        (["pointers", 0, -1], ("out-of-bounds", "raw-write")),
        (["pointers", 0, 1 << 30], ("out-of-bounds", "raw-write")),
        (["host-pointer"], ("out-of-bounds", "raw-write")),
        (["arithmetic", 1 << 16, 1 << 15], ("integer-overflow", "overflow")),
        (["arithmetic", 5, 0], ("divide-by-zero", "divide")),
        (["arithmetic", 5, 1], ("assertion", "assert")),
        (["freed"], ("use-after-free", "launch", "free", "allocate")),
        (["host-access", 63], ("host-access", "host-access", "allocate")),
        (["early"], ("stream-race", "read-back", "launch")),
        (["short"], ("unwritten-output", "read-back")),
    ],
)
def test_a_fault_is_found_at_its_lines(args, expected):
    assert summary(run(*args)) == [expected]


def test_a_host_pointer_is_not_blamed_on_the_tiling():
    (finding,) = run("host-pointer").findings
    assert finding.message.endswith("is not device memory") and "aclrtMalloc" in finding.fix


def test_an_overflow_shows_the_value_before_and_after():
    (finding,) = run("arithmetic", -(1 << 16), 40_000).findings
    assert "-2,621,440,000" in finding.message
    assert f"{2**32 - 2_621_440_000:,}" in finding.message


def test_a_repeat_count_does_not_wrap_unseen():
    (finding,) = run("repeats", 256).findings
    assert "256" in finding.message
    assert MARKS[finding.sites[0].line] == "repeats"


def test_auto_sync_covers_the_call_operator_only_while_it_is_on():
    assert summary(run("peek", 0, auto_sync=False)) == [("race", "fill", "peek")]


def test_a_crash_keeps_earlier_findings_and_launches():
    session = run("crash", profile=True)
    assert summary(session) == [("race", "load", "multiply"), ("crash", "crash", "crash-caller")]
    assert session.status == 128 + signal.SIGSEGV
    assert [(launch.kernel, launch.cores, launch.profile is not None) for launch in session.launches] == [
        ("scale", 1, True)
    ]


def test_a_crash_in_a_kernel_keeps_the_findings_of_its_launch():
    assert [found[:2] for found in summary(run("stack"))] == [
        ("integer-overflow", "before-crash"),
        ("crash", "descend"),
    ]


def test_a_failed_assertion_on_the_host_is_a_crash(capfd):
    assert summary(run("host-assert")) == [("crash", "host-assert")]
    assert "first == 1" in capfd.readouterr().err


def test_an_uncaught_exception_is_a_crash():
    (finding,) = run("throw").findings
    assert (finding.code, "no such tiling" in finding.message) == ("crash", True)


def test_the_exit_status_is_the_programs():
    assert run("exit", 7).status == 7


def test_a_cube_kernel_is_not_modelled():
    with pytest.raises(toprope.UnsupportedError, match=r"on_cube.*cube unit"):
        run("cube")


def test_errors_raise_unless_the_session_says_otherwise():
    with toprope.session(), pytest.raises(toprope.KernelError, match="race"):
        run_program([SOURCE, PROGRAMS / "cases.aicpu"], ["race"])

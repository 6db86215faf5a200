"""`toprope run` and `toprope demo`, as processes."""

import json
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

PROGRAM = """\
import sys
import numpy as np
import asc
import asc.lib.runtime as rt
from asc.runtime import config

@asc.jit
def negate(x: asc.GlobalAddress, synchronise: asc.ConstExpr[bool]):
    memory = asc.GlobalTensor()
    memory.set_global_buffer(x)
    local = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 8)
    asc.data_copy(local, memory, 8)  # 搬入
    if synchronise:
        asc.set_flag(asc.HardEvent.MTE2_V)
        asc.wait_flag(asc.HardEvent.MTE2_V)
    asc.muls(local, local, -1, 8)
    asc.adds(local, local, 0, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(memory, local, 8)

config.set_platform(config.Backend.Model)
x = np.ones(8, np.float32)
negate[1, rt.current_stream()](x, "--racy" not in sys.argv)
print(x[0], rt.current_platform(), *sys.argv[1:])
"""


def toprope(*arguments, cwd=None):
    return subprocess.run([sys.executable, "-m", "toprope", *arguments], capture_output=True, text=True, cwd=cwd)


@pytest.fixture
def run(tmp_path):
    def run(*arguments, text=PROGRAM, encoding="utf-8"):
        (tmp_path / "my 程序.py").write_bytes(text.encode(encoding))
        result = toprope("run", "my 程序.py", "--json", "out.json", *arguments, cwd=tmp_path)
        report = tmp_path / "out.json"
        result.report = json.loads(report.read_text("utf-8")) if report.exists() else None
        return result

    return run


def test_a_clean_script_keeps_its_arguments_and_exit_status(run):
    text = (PROGRAM + "sys.exit(42)").replace("\n", "\r\n")
    result = run("--soc", "ascend910b4", "--", "--json", "-x", text=text, encoding="utf-8-sig")
    assert (result.returncode, result.stdout) == (42, "-1.0 Ascend910B4 --json -x\n")
    assert result.report["findings"] == []
    assert [(launch["kernel"], launch["cores"]) for launch in result.report["launches"]] == [("negate", 1)]


def test_a_race_fails_the_run_though_the_numbers_are_right(run):
    result = run("--", "--racy")
    assert result.returncode == 1 and result.stdout.startswith("-1.0")
    finding = result.report["findings"][0]
    assert (finding["code"], finding["severity"]) == ("race", "error")
    assert [(site["file"], site["line"]) for site in finding["sites"][:2]] == [("my 程序.py", 12), ("my 程序.py", 16)]
    assert "asc.muls(local, local, -1, 8)" in result.stderr


def test_without_auto_sync_dependent_vector_calls_race(run):
    result = run("--no-auto-sync")
    assert result.returncode == 1 and "PIPE_V" in result.stderr


@pytest.mark.parametrize(
    ("text", "arguments", "status", "message"),
    [
        ("def broken(:", [], 2, "SyntaxError"),
        ("raise KeyError('mine')", [], 1, "KeyError: 'mine'"),
        ("import asc\nasc.TQue(asc.TPosition.A1)", [], 3, "cube"),
        ("import asc.no_such_module", [], 3, "asc.no_such_module"),
        ("", ["--soc", "Ascend950"], 3, "not modelled"),
        ("", ["--soc", "Pentium"], 2, "Ascend910B1"),
        ("", ["-D", "N=1"], 2, "-D"),
    ],
)
def test_each_kind_of_failure_has_its_status(run, text, arguments, status, message):
    result = run(*arguments, text=text)
    assert result.returncode == status and message in result.stderr
    assert "toprope/" not in result.stderr
    assert result.report is None or result.report["exit_status"] == status


LAUNCH = PROGRAM[PROGRAM.index("config.set_platform") :]
ELSEWHERE = """
import multiprocessing, toprope

def launch():
    negate[1](np.ones(8, np.float32), False)

if __name__ == "__main__":
    with {} as place:
        {}
"""


@pytest.mark.parametrize(
    ("place", "call", "status"),
    [
        ("toprope.profile()", "launch()", 1),
        ("toprope.session(soc='910b4')", "launch()", 1),
        ("toprope.session(raises=True)", "launch()", 1),
        ("toprope.session(raises=False)", "launch()", 0),
        ("multiprocessing.get_context('fork').Pool(1)", "place.apply(launch)", 1),
        ("multiprocessing.get_context('spawn').Pool(1)", "place.apply_async(launch).get(60)", 1),
    ],
)
def test_a_race_fails_the_run_unless_the_program_takes_charge_of_it(run, place, call, status):
    result = run(text=PROGRAM.replace(LAUNCH, ELSEWHERE.format(place, call)))
    assert result.returncode == result.report["exit_status"] == status
    assert {finding["code"] for finding in result.report["findings"]} == ({"race"} if status else set())


@pytest.mark.parametrize(
    ("call", "message"),
    [("add(local, local, 0.5, 8)", "needs a tensor, not 0.5"), ("adds(local, local, local, 8)", "needs a number")],
)
def test_a_number_and_a_tensor_that_are_mixed_up_are_named(run, call, message):
    result = run(text=PROGRAM.replace("adds(local, local, 0, 8)", call))
    assert message in result.stderr and f"asc.{call}" in result.stderr and "toprope/" not in result.stderr


ENDLESS = {
    "endless.py": """import asc, time
@asc.jit
def spin():
    while not print("go", flush=True): time.sleep(1)
spin[1]()
""",
    "endless.asc": """#include <unistd.h>
#include "kernel_operator.h"
__global__ __vector__ void spin() {
    for (long turn = 0;; ++turn) if (turn == 9) write(1, "go\\n", 3);
}
int main() { spin<<<1, nullptr, nullptr>>>(); }
""",
}


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_ends_an_endless_kernel_and_names_its_line(name, tmp_path):
    (tmp_path / name).write_text(ENDLESS[name])
    command = [sys.executable, "-m", "toprope", "run", name, "--json", "new/out.json"]
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, process_group=0, preexec_fn=heeding) as run:
        assert run.stdout.readline() == b"go\n"
        os.killpg(run.pid, signal.SIGINT)
    report = json.loads((tmp_path / "new" / "out.json").read_text())
    assert run.returncode == report["exit_status"] == 130
    assert report["failure"].startswith("interrupted") and ENDLESS[name].splitlines()[3].strip() in report["failure"]


def test_json_taken_for_a_switch_does_not_overwrite_the_program(tmp_path):
    (tmp_path / "kernel.py").write_text(PROGRAM)
    result = toprope("run", "--json", "kernel.py", "kernel.py", cwd=tmp_path)
    assert result.returncode == 2 and "looks like source code" in result.stderr
    assert (tmp_path / "kernel.py").read_text() == PROGRAM


def test_a_part_of_an_operator_points_to_its_folder(tmp_path):
    toprope("new", "my_op", "--cxx", cwd=tmp_path)
    result = toprope("run", "my_op/op_kernel/my_op.cpp", cwd=tmp_path)
    assert result.returncode == 2 and f"whole folder: {tmp_path / 'my_op'}" in result.stderr


def test_the_demo_compares_with_numpy_and_shows_a_race():
    result = toprope("demo")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("the same bits as NumPy") == 2 and "error[race]" in result.stdout


def test_unhandled_refusal_is_a_finding_with_its_lines(tmp_path):
    script = "import numpy, toprope\nx = numpy.ones(3)\nonce = toprope.ops.add.prepare(x, x)\nonce.run()\nonce.run()\n"
    (tmp_path / "twice.py").write_text(script)
    assert toprope("run", "twice.py", "--json", "out.json", cwd=tmp_path).returncode == 1
    (finding,) = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert (finding["code"], [site["line"] for site in finding["sites"]]) == ("aclnn-sequence", [5, 4, 3])

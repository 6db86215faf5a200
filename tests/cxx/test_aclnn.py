"""The aclnn C API, on operators that are written in Python."""

import subprocess
import sys
from pathlib import Path

import pytest

import toprope
from toprope.cxx import run_program
from toprope.runtime.definitions import AiCpu, Attr, Input, OpDef, Output
from toprope.runtime.operators import register

SOURCE = Path(__file__).with_name("programs") / "aclnn.cpp"


def blend(x, bias, factor, out, weight, mode, terms):
    assert mode == "plus"
    out[...] = x * factor + (0 if bias is None else bias) + weight + sum(terms)


def shift_all(inputs, outputs):
    for source, target in zip(inputs, outputs, strict=True):
        target[...] = source + 1


@pytest.fixture(scope="module", autouse=True)
def operators():
    inputs = [Input("x", "float32"), Input("bias", "float32", optional=True), Input("factor", "float32", scalar=True)]
    attrs = [Attr("weight", float), Attr("mode", str), Attr("terms", list[int])]
    register(OpDef("Blend", inputs, [Output("y", follows="x")], attrs, aicpu=AiCpu(blend)))
    lists = [Input("x", "float32", is_list=True)], [Output("y", follows="x", is_list=True)]
    register(OpDef("ShiftAll", *lists, aicpu=AiCpu(shift_all)))


@pytest.mark.parametrize(
    ("case", "output", "codes"),
    [
        ("arguments", "1320.5 320.5", []),
        ("refresh", "320.5 330.5 340.5 0", []),
        ("lists", "3 8 2 0", []),
        ("adam", "16 4 -1", []),
        ("describe", "2 2 4 4 0 2048", []),
        ("twice", "561000", ["aclnn-sequence"]),
        ("null", "161001", ["aclnn-arguments"]),
        ("dtype", "161002 1", ["aclnn-arguments"]),
        ("destroyed", "561000", ["use-after-free"]),
    ],
)
def test_a_call_gives_its_values_or_canns_code_and_a_finding(case, output, codes, capfd):
    with toprope.session(raises=False) as session:
        assert run_program([SOURCE], [case]) == 0
    assert capfd.readouterr().out.strip() == output
    assert [finding.code for finding in session.findings] == codes
    assert all(site.file == str(SOURCE) for finding in session.findings for site in finding.sites)


def test_the_command_takes_operators_from_a_script(tmp_path):
    (tmp_path / "answer.py").write_text(
        "import toprope\n"
        "kernel = toprope.AiCpu(lambda x, y: print('computed') or y.fill(0))\n"
        "toprope.register(toprope.OpDef('Answer', [toprope.Input('x')], [toprope.Output('y')], aicpu=kernel))"
    )
    (tmp_path / "main.cpp").write_text("""#include "aclnn_answer.h"
        int main() {
            void* memory; uint64_t size; aclOpExecutor* executor;
            aclrtMalloc(&memory, 4, ACL_MEM_MALLOC_HUGE_FIRST), aclrtMemset(memory, 4, 0, 4);
            auto x = aclCreateTensor(nullptr, 0, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, memory);
            return aclnnAnswerGetWorkspaceSize(x, x, &size, &executor) || aclnnAnswer(nullptr, 0, executor, nullptr);
        }""")
    command = [sys.executable, "-m", "toprope", "run", "answer.py", "main.cpp"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "computed\n"), result.stderr

"""`toprope test` on the template, with one fault put in at a time."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from toprope import AiCpu, Attr, Input, OpDef, Operator, Output, sweep
from toprope.testing import workers
from toprope.testing.results import Outcome

KERNEL_START = "    start = asc.get_block_idx()"
TILING_START = "    block = BLOCK_BYTES"
WHOLE_BLOCKS = (
    "asc.data_copy_pad(z_gm[offset:], z_local, exact)",
    "asc.data_copy(z_gm[offset:], z_local, asc.ceildiv(count, 16) * 16)",
)
FEW = "--dtype fp32 --shape 1 --shape 7 --shape 8 --shape 9"


def before(anchor, statement):
    return anchor, f"    {statement}\n{anchor}"


def line_of(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def repeat_command(output):
    return re.search(r"Repeat it with:\n  (.*)", output)[1]


def test_the_sweep_finds_the_edges_of_the_tiling(variant):
    verdict = sweep(variant())
    assert verdict.passed, verdict
    for dtype, tile in [("float16", 16384), ("float32", 8192)]:
        shapes = {result.case.swept for result in verdict.results if result.case.choice.label == dtype}
        edges = {(edge + step,) for edge in (1, tile, 48 * tile) for step in (-1, 0, 1)}
        assert edges | {(), (2, 0), (3, 5)} <= shapes
        assert max(shapes)[0] > 2 * 48 * tile


def test_a_fault_at_one_tile_edge_is_found(variant, toprope):
    variant(
        ("range(0, length, data.tile)", "range(0, length - (data.elements == 48 * data.tile) * data.tile, data.tile)")
    )
    result = toprope("test op.py --dtype float32")
    assert result.exit_code == 1
    assert "The smallest failing case: float32 [393216]" in result.stdout


def test_the_smallest_failing_case_can_be_repeated(variant, toprope):
    path = variant(WHOLE_BLOCKS)
    result = toprope("test op.py --dtype float16 --set alpha=3 --soc 910B3 --seed 5")
    assert result.exit_code == 1
    assert "The smallest failing case: float16 [1]\n\nerror[out-of-bounds]" in result.stdout
    assert f"{path}:{line_of(path, WHOLE_BLOCKS[1])}" in result.stdout
    command = repeat_command(result.stdout)
    assert command == "toprope test op.py --soc Ascend910B3 --seed 5 --set alpha=3 --dtype float16 --shape 1"
    again = toprope(command)
    assert (again.exit_code, repeat_command(again.stdout)) == (1, command)
    assert "Op: 1 failed in" in again.stdout


def test_wrong_values_show_the_worst_element(variant, toprope):
    variant(("asc.add(z_local", "asc.sub(z_local"))
    result = toprope("test op.py --dtype float32 --set x.values=[1,2,3] --set y.values=[0,5,1]")
    assert result.exit_code == 1
    assert "error[mismatch]: z differs from the reference in 2 of 3 elements, from flat index 1 to 2" in result.stdout
    assert "worst: z[1] is -8 and should be 12, where x = 2, y = 5" in result.stdout
    assert toprope(repeat_command(result.stdout)).stdout.split("Op:")[0] == result.stdout.split("Op:")[0]
    assert toprope(f"test op.py {FEW} --atol 20").exit_code == 0


def test_without_a_reference_it_says_so(variant, toprope):
    variant(("reference=reference,", ""), ("asc.add(z_local", "asc.sub(z_local"))
    result = toprope(f"test op.py {FEW}")
    assert result.exit_code == 0
    assert "Values were not compared: there is no reference" in result.stdout
    Path("golden.py").write_text("def golden(x, y, alpha): return x - alpha * y\ndef other(x, y, alpha): return x")
    assert "Values were compared in 4 cases" in toprope(f"test op.py {FEW} --reference golden.py").stdout
    assert toprope(f"test op.py {FEW} --reference golden.py:other").exit_code == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [("return x[0, 0]", "the reference failed with IndexError"), ("pass", "must return z, but returned nothing")],
)
def test_a_faulty_reference_is_not_the_operators_failure(variant, toprope, body, message):
    variant(("return x + alpha * y", body))
    result = toprope(f"test op.py {FEW}")
    assert result.exit_code == 2
    assert message in result.stdout


def test_refusals_are_counted_apart(variant, toprope):
    variant(before(TILING_START, "if x.size % 8: raise ValueError(f'{x.size} is not a multiple of 8')"))
    result = toprope(f"test op.py {FEW}")
    assert result.exit_code == 0
    assert "1 is not a multiple of 8 (code 561002)\n  in float32 [1] and 2 other cases" in result.stdout
    assert "Op: 1 passed, 3 refused" in result.stdout
    nothing = toprope("test op.py --shape 0 --shape 3")
    assert nothing.exit_code == 2
    assert "No kernel ran" in nothing.stdout


def test_an_operator_of_one_rank_is_swept_at_that_rank(variant):
    verdict = sweep(variant(before(TILING_START, "assert x.ndim == 4")), dtypes=["float32"])
    assert verdict.passed
    assert (1, 1, 1, 48 * 8192 + 1) in {result.case.swept for result in verdict.with_outcome(Outcome.PASSED)}


def test_an_operator_that_limits_its_last_axis_is_swept_below_the_limit(variant):
    verdict = sweep(variant(before(TILING_START, "assert x.ndim == 2 and x.shape[1] <= 1000")), dtypes=["float32"])
    assert {(1, 1), (1, 65), (1, 1000)} < {result.case.swept for result in verdict.with_outcome(Outcome.PASSED)}
    assert (1, 1001) in {result.case.swept for result in verdict.with_outcome(Outcome.REFUSED)}


@pytest.mark.parametrize(
    ("anchor", "statement", "code", "words"),
    [
        (TILING_START, "1 // (x.size - 7)", "crash", "ZeroDivisionError"),
        (KERNEL_START, "[0] [int(data.elements == 7)]", "crash", "IndexError"),
        (KERNEL_START, "if data.elements == 7: __import__('os').abort()", "crash", "Abort"),
        (KERNEL_START, "while data.elements == 7: pass", "timeout", "after 0.5 s of processor time"),
    ],
)
def test_a_crash_or_an_endless_loop_fails_one_case(variant, anchor, statement, code, words):
    path = variant(before(anchor, statement))
    verdict = sweep(path, dtypes=["float32"], shapes=[1, 7, 8, 9], timeout=0.5, jobs=1)
    assert [result.outcome for result in verdict.results] == ["passed", "failed", "passed", "passed"]
    (finding,) = verdict.results[1].findings
    assert (finding.code, finding.sites[0].line) == (code, line_of(path, statement))
    assert words in finding.message


@pytest.mark.parametrize(("call", "words"), [("time').sleep(60)", "stuck"), ("os')._exit(0)", "exited with status 0")])
def test_a_case_that_sleeps_or_exits_fails(variant, monkeypatch, call, words):
    monkeypatch.setattr(workers, "PATIENCE_FACTOR", 0)
    monkeypatch.setattr(workers, "MIN_PATIENCE_SECONDS", 2)
    path = variant(before(KERNEL_START, f"if data.elements == 7: print('last words'); __import__('{call}"))
    failed, passed = sweep(path, dtypes=["float32"], shapes=[7, 8], jobs=1).results
    assert words in failed.findings[0].message
    assert (failed.output, passed.outcome, passed.output) == ("last words\n", "passed", "")


def test_what_is_not_modelled_gives_status_3(variant, toprope):
    variant(("@asc.jit\n", "@asc.jit(matmul_cube_only=True)\n"))
    result = toprope(f"test op.py {FEW} -j 0")
    assert result.exit_code == 3
    assert "not modelled: kernel op_kernel is declared for the cube unit" in result.stdout


def test_the_sessions_options_reach_the_workers(variant, toprope):
    variant(("asc.pipe_barrier(asc.PipeID.PIPE_V)", "pass"))
    assert toprope(f"test op.py {FEW}").exit_code == 0
    assert "error[race]" in toprope(f"test op.py {FEW} --no-auto-sync").stdout
    assert toprope(f"test op.py {FEW} --no-auto-sync --suppress race").exit_code == 0


def test_a_sweep_that_cannot_start_replaces_the_last_reports(variant, toprope):
    variant()
    line = "test op.py --dtype half --shape 16 -j 0 --junit reports/out.xml --json reports/out.json"
    assert toprope(line).exit_code == json.loads(Path("reports/out.json").read_text())["exit_status"] == 0
    assert toprope(f"{line} --set beta=1").exit_code == 2
    report, suite = json.loads(Path("reports/out.json").read_text()), ElementTree.parse("reports/out.xml")
    assert (report["exit_status"], report["cases"]) == (2, []) and "beta" in report["failure"]
    assert suite.find("testsuite").get("errors") == "1" and "beta" in suite.find(".//error").text


def test_junit_and_json(variant, toprope):
    variant(
        WHOLE_BLOCKS,
        before(TILING_START, "if x.size == 2: raise ValueError('<not> & \\x1b two')"),
        before(KERNEL_START, "print('\\0]]>')"),
    )
    toprope("test op.py --dtype half --shape 1 --shape 2 --shape 16 -j 1 --junit out.xml --json out.json")
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert [suite.get(key) for key in ("name", "tests", "failures", "errors", "skipped")] == ["Op", "3", "1", "0", "1"]
    failed, refused, passed = suite
    assert (failed.get("name"), failed.find("failure").get("type")) == ("float16 [1]", "out-of-bounds")
    assert "repeat: toprope test op.py --dtype float16 --shape 1" in failed.find("failure").text
    assert "<not> & \\x1b two" in refused.find("skipped").get("message")
    assert failed.find("system-out").text == passed.find("system-out").text == "\\x00]]>\n"
    report = json.loads(Path("out.json").read_text())
    assert [case["outcome"] for case in report["cases"]] == ["failed", "refused", "passed"]
    assert report["findings"][0]["code"] == "out-of-bounds"


def test_a_terminal_gets_a_progress_bar(variant):
    variant()
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "toprope", "test", "op", "--shape", "5"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"2/2" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


def test_lists_optional_inputs_and_changes_in_place():
    def kernel(xs, bias, steps, ys, _steps, scale):
        for x, y in zip(xs, ys, strict=True):
            y[...] = x * scale + (0 if bias is None else bias)
        steps += 1

    definition = OpDef(
        "Scale",
        [Input("xs", "float32", is_list=True), Input("bias", "float32", optional=True), Input("steps", "int8")],
        [Output("ys", is_list=True, follows="xs"), Output("steps", "int8")],
        [Attr("scale", float)],
        aicpu=AiCpu(kernel),
        infer_shape=lambda context: [[x.shape for x in context["xs"]], context["steps"].shape],
    )

    def reference(xs, bias, steps, scale):
        return [x * scale + (0 if bias is None else bias) for x in xs], steps + 1

    verdict = sweep(Operator(definition), reference=reference)
    assert verdict.passed, verdict
    assert {result.case.setting.name for result in verdict.results} == {"", "without bias"}
    assert "the sweep used scale=0.5" in repr(verdict)
    wrong = sweep(Operator(definition), reference=lambda xs, bias, steps, scale: (None, steps), shapes=[4])
    assert "steps differs from the reference in 4 of 4 elements" in repr(wrong)


def test_an_index_out_of_range_gets_a_hint_and_a_range_settles_it(variant):
    path = variant(
        ('Input("y", DTYPES', 'Input("y", ("int32", "int32")'),
        ("asc.muls(z_local, y_local, data.alpha, count)", "asc.adds(z_local, x_local, 0, count)"),
        before(KERNEL_START, "at = asc.GlobalTensor(); at.set_global_buffer(y); first = at.get_value(0)"),
        before("    pipe = asc.TPipe()", "x_gm.get_value(first)"),
        ("reference=reference,", ""),
    )
    assert "If y holds indices" in repr(sweep(path, dtypes=["float32"], shapes=[1]))
    assert sweep(path, dtypes=["float32"], shapes=[1], settings={"y": {"range": [0, 0]}}).passed


@pytest.mark.parametrize("reference", ["numpy:multiply", "torch:mul", np.multiply])
def test_a_librarys_function_can_be_the_reference(reference):
    verdict = sweep("aclnnMul", reference=reference, dtypes=["x=bf16,y=bf16", "x=int8,y=int8"], shapes=[(3, 50)])
    assert verdict.passed, verdict
    assert [result.worst is not None for result in verdict.results] == [True, True]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("test adam", "no operator is called 'adam'"),
        ("test missing.py", "there is no file or folder missing.py"),
        ("test op.py:other", "defines op; choose one of these, not other"),
        ("test two.py", "defines add_a, add_b; choose one: two.py:NAME"),
        ("test script.py", "defines no operator"),
        ("test broken.py", "broken.py failed while loading"),
        ("test op.py --dtype int8", "declares no dtypes that match int8; it has float16; float32"),
        ("test op.py --shape 1.5", "a shape is written"),
        ("test op.py --shape 100000,100000", "the limit is"),
        ("test op.py --reference script.py", "script.py has no function called op or reference or golden"),
        ("test op.py --reference numpy:nothing", "cannot find the function numpy:nothing"),
        ("test op.py --set alpha", "--set needs NAME=VALUE"),
        ("test op.py --set x=[3] --shape 4", "--shape has nothing to change"),
        ("test op.py --case 2", "there is no case 2"),
        ("test op.py --cases missing.toml", "cannot read missing.toml"),
        ("test op.py --junit op.py", "looks like source code"),
    ],
)
def test_bad_usage(variant, toprope, line, message):
    variant()
    Path("script.py").write_text("from toprope.ops import add")
    Path("broken.py").write_text("1 / 0")
    Path("two.py").write_text(
        "import dataclasses, toprope.ops\n"
        "a, b = (dataclasses.replace(toprope.ops.add.definition, name=name) for name in ('AddA', 'AddB'))"
    )
    result = toprope(line)
    assert result.exit_code == 2
    assert message in result.stderr

"""`toprope new`, and the sweep of a C++ folder."""

import subprocess
import sys
from pathlib import Path

import pytest

FAULTS = """
        if (data.elements == 7) { __builtin_trap(); }
        for (volatile int64_t size = data.elements; size == 9;) {}
"""


def run(target):
    return subprocess.run([sys.executable, "-m", "toprope", "run", target], capture_output=True, text=True)


def test_the_python_template_passes_and_runs(toprope):
    assert "toprope test my_op.py" in toprope("new my_op").stdout
    result = toprope("test my_op")
    assert (result.exit_code, "Values were compared" in result.stdout) == (0, True)
    example = run("my_op.py")
    assert (example.returncode, example.stdout.split()[-1]) == (0, "13.5]")


def test_the_cxx_template_passes_and_runs(toprope):
    assert toprope("new ops/MyOp2 --cxx").exit_code == 0
    result = toprope("test ops/MyOp2")
    assert result.exit_code == 0, result.output
    assert "Values were compared" in result.stdout
    assert "warning" not in result.stdout
    assert "x, y and z must have one shape" in toprope("test ops/MyOp2 --set x=[3] --set y=[4] --dtype fp32").stdout
    example = run("ops/MyOp2")
    assert (example.returncode, example.stdout.splitlines()[-1]) == (0, "z[999] = 1498.5")
    assert "no findings" in example.stderr

    inference = Path("ops/MyOp2/op_host/my_op2_infershape.cpp")
    inference.write_text(inference.read_text().replace("*context->GetOutputShape(0) = ", ""))
    assert toprope("test ops/MyOp2 --dtype float32 --shape 3,5").exit_code == 0

    tiling = Path("ops/MyOp2/op_host/my_op2_tiling.cpp")
    sound = tiling.read_text()
    tiling.write_text(sound.replace("context->GetWorkspaceSizes(1)[0] = 0;", "data->tile += 0 * (1 / (elements - 4));"))
    assert "The smallest failing case: float32 [4]" in toprope("test ops/MyOp2 --dtype float32").stdout
    tiling.write_text(sound)

    header = Path("ops/MyOp2/op_kernel/my_op2.h")
    clean = header.read_text()
    header.write_text(clean.replace("        tile = data.tile;", f"        tile = data.tile;{FAULTS}"))
    result = toprope("test ops/MyOp2 --dtype float32 --shape 7 --shape 8 --shape 9 --shape 10 --timeout 1")
    assert "MyOp2: 2 passed, 2 failed" in result.stdout
    assert "error[crash]: the program crashed with " in result.stdout
    assert "error[timeout]" in result.stdout
    assert all(line.strip() in result.stdout for line in FAULTS.splitlines())

    header.write_text(clean.replace("tile = data.tile;", "tile = data.tile"))
    result = toprope("test ops/MyOp2 --dtype float32")
    assert result.exit_code == 2
    assert result.stdout.count("does not compile") == 1


@pytest.mark.parametrize("name", ["2x", "my op", "算子", "class", "new", "a" * 200, "a/.."])
def test_a_name_that_cannot_work_is_refused(toprope, name):
    assert toprope(f"new '{name}'").exit_code == 2
    assert list(Path().iterdir()) == []


def test_nothing_is_overwritten(toprope):
    Path("mine.py").write_text("precious")
    Path("mine").mkdir()
    Path("mine/README.md").write_text("precious")
    for line in ("new mine", "new mine.py", "new mine --cxx"):
        result = toprope(line)
        assert (result.exit_code, "exists already" in result.stderr) == (2, True)
    assert [path.read_text() for path in Path().rglob("*.*")] == ["precious"] * 2

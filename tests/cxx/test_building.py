"""Sources as users save them, the messages of a failed build, and the debugger."""

import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

import toprope
from toprope.cli import main
from toprope.cxx import run_program

PROGRAM = """#include "kernel_operator.h"
#include "常量.h"
// 这行注释以一个特殊的汉字结尾 昞
__global__ __vector__ void square(int value)
{
    int result = value * FACTOR * N;  // 溢出
    AscendC::printf("%d\\n", result);
}
int main(int argc, char* argv[]) { square<<<1, nullptr, nullptr>>>(atoi(argv[1])); }
"""
HEADER = "// 昞\nconstexpr int FACTOR = 1 << 20;\n"  # in GBK that character ends in a backslash


def save(folder, encoding="utf-8", newline="\n"):
    folder.mkdir(exist_ok=True)
    (folder / "常量.h").write_text(HEADER, encoding, newline=newline)
    (folder / "算子 1.asc").write_text(PROGRAM, encoding, newline=newline)
    return folder / "算子 1.asc"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("gbk", "\r\n")])
def test_any_encoding_builds_and_keeps_its_lines(encoding, newline, tmp_path, capfd):
    source = save(tmp_path / "我的 算子", encoding, newline)
    with toprope.session(raises=False) as session:
        run_program([source], ["1024"], ["N=2"])
    ((site,),) = (finding.sites for finding in session.findings)
    assert (site.file, site.line, site.source) == (str(source), 6, "int result = value * FACTOR * N;  // 溢出")
    assert capfd.readouterr().out == f"{-(2**31)}\n"


def test_a_folder_of_sources_launches_through_a_generated_function(tmp_path, capfd):
    (tmp_path / "shape.h").write_text("struct Shape { int rows, columns; };")
    (tmp_path / "kernel.cpp").write_text("""#include "kernel_operator.h"
        #include "shape.h"
        extern "C" __global__ __aicore__ void area(GM_ADDR unused, float scale, /* by value */ Shape shape)
        { AscendC::printf("%g ", scale * shape.rows * shape.columns); }""")
    (tmp_path / "main.cpp").write_text("""#include "aclrtlaunch_area.h"
        #include "shape.h"
        int main() { Shape shape{3, 4}; return ACLRT_LAUNCH_KERNEL(area)(2, nullptr, nullptr, 0.5, &shape); }""")
    assert run_program([tmp_path]) == 0
    assert capfd.readouterr().out == "6 6 "


def command(tmp_path, text, name="program.asc"):
    (tmp_path / name).write_text(text)
    return CliRunner().invoke(main, ["run", str(tmp_path / name)])


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("void f() {\n  AscendC::Ad(1); }", 2, "program.asc:2:12: error: 'Ad' is not a member"),
        ("void f() {\n  AscendC::Mmad(1); }", 3, "program.asc:2: Mmad is not modelled (the cube unit)"),
        ("AscendC::Reg::MaskReg mask;", 3, "Reg is not modelled (the Ascend 950)"),
        ("__simt_vf__ void f() {}", 3, "__simt_vf__ is not modelled (SIMT)"),
        ("void helper() {}", 2, "no main function"),
        ("void helper(); int main() { helper(); }", 2, "undefined reference to 'helper()'"),
    ],
)
def test_a_failed_build_says_why(text, status, message, tmp_path):
    result = command(tmp_path, text)
    assert (result.exit_code, message in result.output) == (status, True), result.output


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    result = command(tmp_path, "int main() {}")
    assert (result.exit_code, "no C++ compiler" in result.output) == (2, True)


def test_a_file_of_another_kind_is_refused(tmp_path):
    result = command(tmp_path, "int main() {}", "notes.txt")
    assert (result.exit_code, "not a C++ source" in result.output) == (2, True)


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_a_debugger_stops_in_a_kernel(tmp_path):
    source = tmp_path / "debug.asc"
    source.write_text(PROGRAM.replace('#include "常量.h"', "#define FACTOR 2"))
    steps = ["set breakpoint pending on", "break debug.asc:7", "run", "print result", "print value"]
    run = [sys.executable, "-m", "toprope", "run", source, "-D", "N=3", "--", "7"]
    debugger = ["gdb", "-nx", "-batch", *(f"-ex={step}" for step in steps), "--args", *run]
    output = subprocess.run(debugger, capture_output=True, text=True).stdout
    assert output.splitlines()[-2:] == ["$1 = 42", "$2 = 7"]

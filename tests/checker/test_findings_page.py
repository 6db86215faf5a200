"""Each example of docs/findings.md gives its finding and no other, and its mended twin gives none."""

import contextlib
import re
from pathlib import Path

import pytest

import toprope
from toprope.cxx import run_program
from toprope.findings import CODES

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "findings.md").read_text("utf-8")
EXAMPLES = dict(re.findall(r"^### ([a-z-]+)\n.*?^```diff\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
CXX = [code for code, diff in EXAMPLES.items() if "void run()" in diff]
PYTHON = [code for code in EXAMPLES if code not in CXX]
SEVERITIES = dict(re.findall(r"^\| \[?`([a-z-]+)`\S* \| (error|warning|either) ", PAGE, re.MULTILINE))


def beginning(language):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]


def version(code, sign):
    return "".join(line[1:] for line in EXAMPLES[code].splitlines(keepends=True) if line[0] in (" ", sign))


def findings_of(run):
    with toprope.session(raises=False) as session, contextlib.suppress(toprope.KernelError):
        try:
            run()
        except toprope.AclError as refusal:
            return [refusal.finding]
    return session.findings


def assert_twins(code, file, run):
    (finding,) = findings_of(lambda: run("-"))
    assert finding.code == code
    assert SEVERITIES[code] in (finding.severity, "either")
    assert {site.file for site in finding.sites} == {str(file)}
    assert findings_of(lambda: run("+")) == []


@pytest.mark.parametrize("code", PYTHON)
def test_python_example(code, tmp_path):
    file = tmp_path / "example.py"
    assert_twins(code, file, lambda sign: exec(compile(beginning("python") + version(code, sign), file, "exec"), {}))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """All examples in one file, so that the compiler runs once."""
    cases = [version(code, sign) for code in CXX for sign in "-+"]
    spaces = "".join(f"namespace case{number} {{\n{case}}}\n" for number, case in enumerate(cases))
    table = ", ".join(f"case{number}::run" for number in range(len(cases)))
    main = f"void (*cases[])() = {{{table}}};\nint main(int, char** argv) {{ cases[atoi(argv[1])](); }}\n"
    file = tmp_path_factory.mktemp("examples") / "examples.asc"
    file.write_text(beginning("cpp") + spaces + main)
    return file


@pytest.mark.parametrize("code", CXX)
def test_cxx_example(code, program):
    assert_twins(code, program, lambda sign: run_program([program], [str(2 * CXX.index(code) + (sign == "+"))]))


def test_the_page_has_every_code_that_the_source_reports():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    reported = set(re.findall(r'(?:\bFinding\(|\b_?finding\(|\.report\(|refusal\([^\n]*kind=)\s*"([a-z-]+)"', source))
    assert reported <= CODES == set(SEVERITIES)
    assert CODES - set(EXAMPLES) == {"aicpu-failure", "mismatch", "timeout"}  # tested with their own features

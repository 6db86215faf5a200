import runpy
import sys
from pathlib import Path

import pytest

import toprope
from toprope.runtime import operators

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_passes_its_own_checks_without_findings(path, monkeypatch):
    operators.registered()
    monkeypatch.setattr(operators, "_registry", dict(operators._registry))
    monkeypatch.setattr(sys, "argv", [str(path)])
    with toprope.session() as session:
        runpy.run_path(str(path), run_name="__main__")
    assert session.launches and not session.findings

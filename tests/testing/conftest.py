import shlex
import sys

import pytest
from click.testing import CliRunner

from toprope.cli import main
from toprope.runtime import operators
from toprope.testing.scaffold import create


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(operators, "_registry", dict(operators._loaded_registry()))


@pytest.fixture
def toprope():
    """Runs a command line in this process."""
    return lambda line: CliRunner().invoke(main, shlex.split(line.removeprefix("toprope ")), catch_exceptions=False)


@pytest.fixture
def variant(tmp_path):
    """Writes the Python template as op.py, with some of its text replaced."""

    def write(*changes):
        (tmp_path / "op.py").unlink(missing_ok=True)
        path = create(tmp_path / "op", cxx=False)
        text = path.read_text()
        for old, new in changes:
            assert old in text
            text = text.replace(old, new, 1)
        path.write_text(text)
        return path

    return write

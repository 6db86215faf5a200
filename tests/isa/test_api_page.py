"""The page of the kernel API agrees with the code."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from toprope import asc

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "api.md").read_text("utf-8")


def test_the_tables_are_current(tmp_path):
    shutil.copy(DOCS / "api.md", tmp_path)
    subprocess.run([sys.executable, shutil.copy(DOCS / "api_tables.py", tmp_path)], check=True)
    assert (tmp_path / "api.md").read_text("utf-8") == PAGE, "run python docs/api_tables.py"


def test_listed_names_exist_unless_they_are_listed_as_not_modelled():
    modelled, absent = PAGE.split("## Not modelled")
    names = re.findall(r"`([a-z]\w+)`(?=,| \|)", modelled.partition("## Other calls")[2])
    assert len(names) > 100
    assert [name for name in names if not hasattr(asc, name)] == []
    assert [name for name in re.findall(r"`(\w+)`", absent) if hasattr(asc, name)] == []

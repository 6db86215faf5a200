"""The rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "toprope"


def layers():
    """Each top-level module's row in the page's table, counted from the top."""
    table = (ROOT / "docs" / "architecture.md").read_text("utf-8").split("## Layers")[1].split("\n## ")[0]
    rows = [re.findall(r"`(\w+)", row.split("|")[1]) for row in table.splitlines() if row.startswith("| `")]
    return {name: depth for depth, names in enumerate(rows) for name in names}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [f"{prefix}{alias.name}".split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "toprope" and len(name) > 1)


def test_imports_point_down():
    depth = layers()
    modules = {path: path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    modules = {path: name for path, name in modules.items() if not name.startswith("__")}
    assert set(modules.values()) == set(depth)
    upward = [
        (str(path), used) for path, own in modules.items() for used in imported_by(path) if depth[used] < depth[own]
    ]
    assert upward == []


def test_cxx_is_under_a_quarter_of_the_source():
    def size(*patterns):
        return sum(path.stat().st_size for pattern in patterns for path in PACKAGE.rglob(pattern))

    assert size("*.h", "*.cpp") < size("*.py", "*.h", "*.cpp") / 4


def test_help_loads_nothing_heavy():
    script = "import sys, toprope.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "llvmlite", "numba", "rich", "torch", "jinja2"}.isdisjoint(loaded)

"""`toprope new`."""

import shlex
from pathlib import Path

import click


@click.command(short_help="Write a working operator to start from.")
@click.argument("name", type=click.Path(path_type=Path))
@click.option("--cxx", "--cpp", "cxx", is_flag=True, help="A CANN operator folder in C++, not a Python file.")
def command(name: Path, cxx: bool) -> None:
    """Write NAME.py, or the folder NAME: definition, shape inference, tiling, kernel, example and reference."""
    from toprope.testing.scaffold import create

    target = shlex.quote(str(create(name, cxx=cxx)))
    click.echo(f"Wrote {target}, which computes z = x + alpha * y. Next:")
    click.echo(f"  toprope test {target}\n  toprope run {target}")

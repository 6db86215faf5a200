"""`toprope test`."""

import sys
from pathlib import Path
from typing import Any

import click

from toprope.cli import _options
from toprope.cli._options import ReportFile


@click.command(short_help="Sweep an operator's dtypes and awkward shapes.")
@click.argument("operator")
@click.option("--reference", metavar="FILE.py[:NAME]", help="Compare values with this function; or MODULE:NAME.")
@click.option("--cases", metavar="FILE.toml", help="Shapes and attributes. [default: FOLDER/tests/cases.toml]")
@click.option("--case", "only", multiple=True, metavar="NUMBER|NAME", help="Run only this case of the file.")
@click.option("--dtype", "dtypes", multiple=True, metavar="DTYPE", help="Only float16, say, or x=float16,y=int8.")
@click.option("--shape", "shapes", multiple=True, metavar="4,100", help="Use this shape in place of the swept ones.")
@click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="A line as in a cases file.")
@click.option("--rtol", type=click.FloatRange(0), help="Relative tolerance. [default: by dtype]")
@click.option("--atol", type=click.FloatRange(0), help="Absolute tolerance. [default: by the output's size]")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Other random values.")
@click.option("--timeout", type=click.FloatRange(0, 1e5, min_open=True), metavar="SECONDS", help="For each case.")
@click.option("-j", "--jobs", type=click.IntRange(0), metavar="N", help="Processes; 0 uses this one, for a debugger.")
@click.option("--dask", metavar="ADDRESS", help="Run the cases on this Dask cluster.")
@click.option("--junit", "--junit-xml", "junit", type=ReportFile(), help="Write JUnit XML.")
@click.option("--json", "json_file", type=ReportFile(), help="Write findings and cases.")
@_options.soc_option
@_options.auto_sync_option
@_options.suppress_option
@_options.defines_option
@_options.include_dirs_option
def command(
    shapes: tuple[str, ...],
    assignments: tuple[str, ...],
    rtol: float | None,
    atol: float | None,
    junit: Path | None,
    json_file: Path | None,
    soc: str,
    auto_sync: bool,
    suppress: tuple[str, ...],
    **options: Any,
) -> None:
    """Run OPERATOR over every dtype and over empty, tiny, unaligned, tile-edge, core-edge and large shapes.

    OPERATOR is an operator folder, a Python FILE.py or FILE.py:NAME, or the name of a built-in.

    The exit status is 1 if a case fails, 2 for bad usage, a failed build or an operator that refuses every case, and
    3 if a case needs something that is not modelled.
    """
    from toprope.sessions import session
    from toprope.testing import records
    from toprope.testing.cases import parse_shape
    from toprope.testing.settings import parse_assignments
    from toprope.testing.sweeps import sweep

    tolerances = {name: value for name, value in (("rtol", rtol), ("atol", atol)) if value is not None}
    try:
        settings = parse_assignments(assignments) | tolerances
        with session(soc=soc, auto_sync=auto_sync, suppress=suppress):
            verdict = sweep(shapes=list(map(parse_shape, shapes)), settings=settings, **options)
    except BaseException as failure:
        records.write_failure(options["operator"], failure, junit, json_file)
        raise
    click.echo(verdict.text())
    if junit:
        records.write_junit(verdict, junit)
    if json_file:
        records.write_json(verdict, json_file)
    sys.exit(verdict.exit_status)

"""`toprope tune`."""

import json
import sys
from pathlib import Path

import click

from toprope.chips import DEFAULT_CHIP
from toprope.cli._options import ReportFile


@click.command(short_help="Rank an operator's tilings by estimated time.")
@click.argument("operator")
@click.option("--shape", default="1048576", show_default=True, metavar="4,100", help="Of the inputs.")
@click.option("--dtype", metavar="DTYPE", help="Such as float16, or x=float16,y=int8. [default: float32, if declared]")
@click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="An attribute, or one input's shape.")
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="How many to list.")
@click.option("--json", "json_file", type=ReportFile(), help="Write every candidate.")
@click.option("--soc", default=DEFAULT_CHIP.name, show_default=True, metavar="NAME", help="Any A2 or A3 chip.")
@click.option("--suppress", multiple=True, metavar="CODE", help="Keep candidates with findings of this code.")
def command(
    operator: str,
    shape: str,
    dtype: str | None,
    assignments: tuple[str, ...],
    top: int,
    json_file: Path | None,
    soc: str,
    suppress: tuple[str, ...],
) -> None:
    """Run OPERATOR with every choice of the tunables that it declares, drop those with findings, and rank the rest.

    OPERATOR is a Python FILE.py or FILE.py:NAME, or the name of a built-in. The exit status is 1 if no choice is left.
    """
    from toprope.sessions import session
    from toprope.testing.cases import parse_shape
    from toprope.testing.settings import parse_assignments
    from toprope.testing.tuning import tune

    with session(soc=soc, suppress=suppress):
        ranking = tune(operator, shape=parse_shape(shape), dtype=dtype, settings=parse_assignments(assignments))
    click.echo(ranking.text(top))
    if json_file:
        json_file.write_text(json.dumps(ranking.as_json(), indent=2, default=str) + "\n")
    sys.exit(0 if ranking.ranked else 1)

"""toprope plan"""

import sys
from pathlib import Path

import click

from toprope.errors import UsageError


@click.command(short_help="Place buffers in a workspace.")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--strategy",
    type=click.Choice(["best", "max", "linear"], case_sensitive=False),
    default="best",
    show_default=True,
    help="max and linear are CANN's two allocators.",
)
@click.option("--draw", type=click.Path(dir_okay=False, path_type=Path), help="Also draw the plan, as this SVG file.")
def command(file: Path, strategy: str, draw: Path | None) -> None:
    """Place the buffers of a CSV file with the columns id,lower,upper,size. Lifetimes are [lower, upper).

    The same rows go to standard output with an offset, and a summary goes to standard error.
    """
    from toprope.report import plan_drawing, plan_table
    from toprope.runtime.planner import place

    layout = place(plan_table.read_buffers(file), strategy)
    if draw:
        if draw.exists() and draw.samefile(file):
            raise UsageError(f"the drawing would overwrite {file}")
        try:
            draw.write_text(plan_drawing.draw(layout), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"cannot write {draw}: {error.strerror}") from None
    plan_table.write_layout(layout, sys.stdout)
    click.echo(f"{strategy}: {plan_drawing.summary(layout)}", err=True)

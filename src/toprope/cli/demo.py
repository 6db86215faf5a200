"""`toprope demo`."""

import click


@click.command()
def command() -> None:
    """Run the Adam operator end to end, then catch a race."""
    from toprope.demo import run

    run()

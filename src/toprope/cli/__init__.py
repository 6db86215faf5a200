"""The `toprope` command. Each subcommand is the `command` of the module of its name, and imports its work lazily."""

import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from toprope.errors import TopropeError, exit_status_of, message_of


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (TopropeError, KeyboardInterrupt) as error:
            click.echo(f"toprope: {message_of(error)}", err=True)
            sys.exit(exit_status_of(error))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="toprope")
def main() -> None:
    """Run, check and profile Ascend operators on any CPU."""


for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        main.add_command(import_module(f"{__name__}.{_module.name}").command, _module.name)

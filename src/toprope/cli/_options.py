"""Options and parameter types that several commands share."""

import os
from pathlib import Path
from typing import Any

import click

from toprope.chips import DEFAULT_CHIP

_SOURCE_SUFFIXES = (".py", ".asc", ".aicpu", ".cpp", ".cc", ".cxx", ".c", ".h", ".hpp", ".toml")

soc_option = click.option(
    "--soc", default=DEFAULT_CHIP.name, show_default=True, metavar="NAME", help="Any A2 or A3 chip."
)
auto_sync_option = click.option(
    "--auto-sync/--no-auto-sync", default=True, help="Whether to assume the compiler's synchronisation."
)
suppress_option = click.option("--suppress", multiple=True, metavar="CODE", help="Do not report findings of this code.")
defines_option = click.option(
    "-D", "defines", multiple=True, metavar="NAME=VALUE", help="Define a macro, as for a compiler."
)
include_dirs_option = click.option(
    "-I", "include_dirs", multiple=True, type=click.Path(path_type=Path), help="Search for headers here."
)


class ReportFile(click.Path):
    """A file to write at the end of a run. It is checked at the start, and the program may change directory."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, writable=True, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(str(super().convert(value, param, ctx))).absolute()
        if path.resolve().suffix.lower() in _SOURCE_SUFFIXES:
            self.fail(f"this option names the report to write, and {value} looks like source code", param, ctx)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            self.fail(f"cannot make the folder {path.parent}: {error.strerror}", param, ctx)
        if not (path.exists() or os.access(path.parent, os.W_OK)):
            self.fail(f"cannot write in {path.parent}", param, ctx)
        return path

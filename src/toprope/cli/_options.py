"""Parameter types that several commands share."""

from pathlib import Path
from typing import Any

import click

_SOURCE_SUFFIXES = (".py", ".asc", ".aicpu", ".cpp", ".cc", ".cxx", ".c", ".h", ".hpp", ".toml")


class ReportFile(click.Path):
    """A file to write at the end of a run. It is checked at the start, and the program may change directory."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, writable=True, resolve_path=True, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(str(super().convert(value, param, ctx)))
        if path.suffix.lower() in _SOURCE_SUFFIXES:
            self.fail(f"this option names the report to write, and {value} looks like source code", param, ctx)
        if not path.parent.is_dir():
            self.fail(f"there is no folder {path.parent}", param, ctx)
        return path

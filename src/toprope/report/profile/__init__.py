"""The reports of a profiled session. Every time in them is an estimate, and they say so."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import click

from toprope import sessions
from toprope.errors import UsageError

_PAGE = "report.html"
_FILES = (_PAGE, "trace.json", "timeline.svg", "op_summary.csv", "PipeUtilization.csv")
_SIGNATURE = b'<meta name="generator" content="toprope">'


@contextmanager
def profile(folder: str | PathLike[str] | None = None, **options: Any) -> Iterator[sessions.Session]:
    """A session that times its launches. At its end it prints a summary, and writes the reports into `folder`."""
    target = None if folder is None else claim_folder(Path(folder))
    with sessions.session(**options, profile=True) as run:
        try:
            yield run
        finally:
            publish(run, target)


def claim_folder(folder: Path) -> Path:
    """Make the folder before the run, and see that nothing in it but an earlier profile will be overwritten."""
    page = folder / _PAGE
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_ours = page.is_file() and _SIGNATURE in _head(page)
    except OSError as error:
        raise UsageError(f"cannot write a profile into {folder}: {error.strerror}") from None
    if not is_ours and (taken := [name for name in _FILES if (folder / name).exists()]):
        raise UsageError(f"{folder / taken[0]} is not part of an earlier toprope profile; choose another folder")
    return folder.resolve()


def publish(session: sessions.Session, folder: Path | None) -> None:
    from toprope.report.profile import chrome_trace, drawing, msprof, page, terminal
    from toprope.report.profile.tasks import schedule

    tasks = schedule(session.launches)
    if not tasks and sys.exception():  # a failed build, say, leaves the last profile as it is
        return
    click.echo(terminal.summary(tasks), err=True)
    if folder is None:
        return
    contents = (
        page.render(tasks, session.findings),  # first, since it marks the folder
        chrome_trace.render(tasks),
        drawing.render(tasks),
        msprof.op_summary(tasks),
        msprof.pipe_utilization(tasks),
    )
    try:
        for name, parts in zip(_FILES, contents, strict=True):
            with (folder / name).open("w", encoding="utf-8", errors="replace", newline="") as file:
                file.writelines(parts)
    except OSError as error:
        raise UsageError(f"cannot write the profile into {folder}: {error.strerror}") from None
    click.echo(f"\nOpen {folder / _PAGE} in a browser, or trace.json in Perfetto.", err=True)


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(256)

"""A progress bar, on terminals only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bar(name: str) -> Iterator[Callable[[int, int], object]]:
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    # A thread that redraws could hold a lock while a worker is forked.
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    options: dict[str, Any] = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    with Progress(*columns, console=Console(stderr=True), transient=True, **options) as progress:
        task = progress.add_task(f"{name}: building and surveying", total=None)
        progress.refresh()
        yield lambda done, total: progress.update(task, description=name, completed=done, total=total, refresh=True)

"""Runs whatever `toprope run` is given, inside the current session."""

import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from toprope import pyasc, sessions
from toprope.errors import AclError, BuildError, TopropeError, UsageError
from toprope.runtime.status import Refusal


def run_program(
    paths: Sequence[Path], arguments: Sequence[str], defines: Sequence[str], include_dirs: Sequence[Path]
) -> int:
    """Returns the program's own exit status."""
    scripts = [path for path in paths if path.suffix.lower() == ".py"]
    if sources := [path for path in paths if path not in scripts]:
        from toprope import cxx
        from toprope.cxx.folders.layout import enclosing, involves_folder

        for script in scripts:  # they register the operators that the sources call
            if status := _run_script(script, [], script.stem):
                return status
        run = cxx.run_folders if involves_folder(sources) else cxx.run_program
        try:
            return run(sources, arguments, defines, include_dirs)
        except BuildError as error:
            if run is cxx.run_program and (folder := enclosing(sources[0])):
                error.add_note(f"This is one part of an operator. Run or test its whole folder: {folder.path}")
            raise
    if len(paths) > 1 or defines or include_dirs:
        raise UsageError("a Python script runs alone, without -D or -I; put its own arguments after --")
    return _run_script(paths[0], arguments)


def _run_script(script: Path, arguments: Sequence[str], name: str = "__main__") -> int:
    pyasc.install()
    os.register_at_fork(after_in_child=_raise_errors)
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name=name)
    except SystemExit as request:
        if not isinstance(request.code, int | None):
            print(request.code, file=sys.stderr)
            return 1
        return request.code or 0
    except (Exception, KeyboardInterrupt) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_ours(frame.filename)]
        if isinstance(error, TopropeError | KeyboardInterrupt) and not isinstance(error, AclError):
            located = [frame for frame in frames if frame.lineno]  # the jump that closes a loop may have no line
            error.add_note("".join(traceback.format_list(located[-1:])).rstrip())
            raise
        if isinstance(error, Refusal):  # the script did not handle it, so it is a fault
            sessions.current.report([error.finding])
            if error.__cause__ is None:
                return 1
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = frames
        report.print()
        return 2 if isinstance(error, SyntaxError) else 1
    return 0


def _raise_errors() -> None:
    """Nobody would read what a forked process collects."""
    sessions.current.options = replace(sessions.current.options, raises=True)


def _is_ours(file: str) -> bool:
    return file.startswith((str(Path(__file__).parent), "<frozen"))

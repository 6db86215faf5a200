"""Finds the operator or the function that a command line names."""

import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from toprope import pyasc
from toprope.cache import digest
from toprope.errors import TopropeError, UsageError
from toprope.runtime.definitions import OpDef, snake_case
from toprope.runtime.operators import Operator, find_operator, registered


def split(spec: str) -> tuple[Path | None, str]:
    """The file or folder that `spec` starts with, if any, and the name that remains."""
    path, _, name = spec.rpartition(":")
    if path.lower().endswith(".py") or (path and os.path.isdir(Path(path, "op_host"))):
        return Path(path), name
    if os.path.isfile(f"{spec}.py") and not os.path.isdir(spec):
        return Path(f"{spec}.py"), ""
    return (Path(spec), "") if spec.lower().endswith(".py") or "/" in spec or os.path.isdir(spec) else (None, spec)


def locate_operator(spec: str, defines: Sequence[str] = (), include_dirs: Sequence[Path] = ()) -> Operator:
    """A registered operator's name, or else an operator folder or a Python file, with an optional `:NAME`."""
    path, name = split(spec)
    if path and path.is_dir():
        from toprope.cxx.folders.loading import load_operator

        return load_operator(path, name or None, defines=defines, include_dirs=include_dirs)
    if defines or include_dirs:
        raise UsageError(f"-D and -I are for operator folders, and {spec} is not one")
    if path is None:
        return find_operator(name)
    known = set(registered())
    values = vars(_import_file(path))
    # What the file registers comes before what it only imports.
    found = {one.definition: one for one in registered() if one not in known}
    for value in values.values():
        if isinstance(value, Operator | OpDef):
            operator = value if isinstance(value, Operator) else Operator(value)
            if all(operator.definition is not one.definition for one in known):
                found.setdefault(operator.definition, operator)
    if isinstance(value := values.get(name), Operator | OpDef):
        return value if isinstance(value, Operator) else Operator(value)
    chosen = [one for one in found.values() if snake_case(name) in ("", one.__name__)]
    if len(chosen) == 1:
        return chosen[0]
    if not found:
        raise UsageError(f"{path} defines no operator; a script that launches kernels itself goes to `toprope run`")
    names = ", ".join(one.__name__ for one in found.values())
    raise UsageError(f"{path} defines {names}; choose {f'one of these, not {name}' if name else f'one: {path}:NAME'}")


def locate_function(spec: str, *usual_names: str) -> Callable[..., Any]:
    """`MODULE:NAME`, or `FILE.py` with an optional `:NAME`, which defaults to the first of `usual_names` in it."""
    path, name = split(spec)
    if path is None:
        try:
            function = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise UsageError(f"cannot find the function {spec}: {error}") from None
    else:
        module, names = _import_file(path), [name] if name else usual_names
        function = next((getattr(module, one) for one in names if hasattr(module, one)), None)
        if function is None:
            raise UsageError(f"{path} has no function called {' or '.join(names)}; name yours as {path}:NAME")
    if not callable(function):
        raise UsageError(f"{spec} is not a function")
    return function  # type: ignore[no-any-return]


def _import_file(path: Path) -> ModuleType:
    if not path.exists():
        raise UsageError(f"there is no file or folder {path}")
    file = path.resolve()
    spec = spec_from_file_location(f"{file.stem}_{digest(str(file))[:8]}", file)
    if spec is None or spec.loader is None or path.suffix != ".py":
        raise UsageError(f"{path} is neither a Python file nor an operator folder")
    pyasc.install()
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # last, since an operator may well be called `select` or `random`
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))  # a cached .pyc could miss an edit of this second
    except TopropeError:
        raise
    except (Exception, SystemExit) as error:
        lines = traceback.format_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        raise UsageError(f"{path} failed while loading:\n{''.join(lines).rstrip()}") from None
    return module

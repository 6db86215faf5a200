"""`toprope test`: plans the cases of an operator, and has them run."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from toprope import sessions
from toprope.chips import DEFAULT_CHIP
from toprope.dtypes import as_dtype
from toprope.errors import AclError, UsageError
from toprope.runtime.definitions import OpDef
from toprope.runtime.operators import Operator
from toprope.runtime.tensors import Shape, ShapeLike, as_shape
from toprope.testing import lookup
from toprope.testing.cases import Case, check_size, choices, select
from toprope.testing.progress import progress_bar
from toprope.testing.results import Result
from toprope.testing.settings import CasesFile, Setting, Table, assignment, parse_setting
from toprope.testing.shapes import swept_cases
from toprope.testing.trials import Subject
from toprope.testing.verdicts import Verdict
from toprope.testing.workers import Workers

USUAL_CASES_FILE = Path("tests", "cases.toml")  # in an operator folder


def sweep(
    operator: str | os.PathLike[str] | Operator,
    *,
    reference: str | Callable[..., Any] | None = None,
    cases: str | os.PathLike[str] | None = None,
    only: Sequence[str | int] = (),
    dtypes: Sequence[Any] = (),
    shapes: Sequence[ShapeLike] = (),
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    timeout: float | None = None,
    jobs: int | None = None,
    dask: str | None = None,
    defines: Sequence[str] = (),
    include_dirs: Sequence[str | os.PathLike[str]] = (),
) -> Verdict:
    """Run an operator over its dtypes and awkward shapes, under the current session's chip and options.

    The parameters are the options of `toprope test`; `only` is `--case`, and `settings` is `--set`.
    """
    start = time.perf_counter()
    spec = operator if isinstance(operator, Operator) else os.fspath(operator)
    file = _cases_file(spec, cases)
    directories = tuple(Path(directory).resolve() for directory in include_dirs)
    subject = Subject(spec, reference or _reference_of(file), seed, timeout, tuple(defines), directories)
    try:
        definition = subject.operator.definition.on(sessions.current.options.chip)
    except AclError as error:
        raise UsageError(f"{error.message}; choose another with --soc") from None
    compares = subject.reference is not None
    chosen = _settings(definition, file, only, settings or {}, tuple(map(as_shape, shapes)))
    listed = [dtypes] if isinstance(dtypes, str) else dtypes
    planned = _plan(definition, chosen, [one if isinstance(one, str) else as_dtype(one).name for one in listed])
    results = _run(subject, planned, sessions.current.options.threads if jobs is None else jobs, dask)
    command = _command(subject, cases, reference, settings or {})
    return Verdict(definition, results, compares, command, time.perf_counter() - start)


def _cases_file(spec: str | Operator, named: str | os.PathLike[str] | None) -> CasesFile:
    if named:
        return CasesFile.read(Path(named))
    folder = lookup.split(spec)[0] if isinstance(spec, str) else None
    usual = folder and folder / USUAL_CASES_FILE
    return CasesFile.read(usual) if usual and usual.is_file() else CasesFile()


def _reference_of(file: CasesFile) -> str | None:
    """A path in the file counts from the file's folder."""
    if file.path and file.reference and lookup.split(file.reference)[0]:
        return str(file.path.parent / file.reference)
    return file.reference


def _settings(
    definition: OpDef, file: CasesFile, only: Sequence[str | int], overrides: Table, shapes: tuple[Shape, ...]
) -> list[Setting]:
    def setting(*own: tuple[str, Table]) -> Setting:
        parsed = parse_setting(definition, [(str(file.path), file.shared), *own, ("--set", overrides)])
        return replace(parsed, shapes=shapes or parsed.shapes)

    if only or (file.cases and not shapes):
        listed = {}
        for number, table in enumerate(file.cases, 1):
            one = setting((f"{file.path}, case {number}", table))
            listed[str(number)] = replace(one, name=one.name or f"case {number}", options=("--case", str(number)))
        wanted = set(map(str, only))
        for missing in wanted - listed.keys() - {one.name for one in listed.values()}:
            raise UsageError(
                f"there is no case {missing}; {file.path or 'without --cases the sweep'} has {len(listed)}"
            )
        settings = [one for number, one in listed.items() if not wanted or wanted & {number, one.name}]
    else:
        settings = [setting()]
        optional = [one.name for one in definition.inputs if one.optional and not one.scalar]
        absent = {name: False for name in optional if name not in overrides and name not in file.shared}
        if absent and not shapes:
            options = tuple(word for item in absent.items() for word in ("--set", assignment(*item)))
            settings.append(replace(setting(("", absent)), name=f"without {', '.join(absent)}", options=options))
    if shapes and all(one.is_fixed for one in settings):
        raise UsageError("--shape has nothing to change, since every input's shape is given")
    if any(len(shape) != 1 for shape in shapes) and any(one.has_n for one in settings):
        raise UsageError("where shapes are written with n, --shape gives n, so it takes one number")
    return settings


def _plan(definition: OpDef, settings: Sequence[Setting], dtypes: Sequence[str]) -> list[Case]:
    """Cases with a known shape, and a survey for each of the others."""
    declared = choices(definition)
    wanted, planned = select(declared, dtypes), []
    for setting in settings:
        for choice in select(declared, setting.dtypes):
            if choice in wanted and (setting.is_fixed or setting.shapes):
                shapes = [()] if setting.is_fixed else setting.shapes
                planned += [check_size(Case(setting, choice, shape)) for shape in shapes]
            elif choice in wanted:
                planned.append(check_size(Case(setting, choice, (2,), is_survey=True)))
    if not planned:
        raise UsageError(f"no case has the dtypes {' or '.join(dtypes)}")
    return planned


def _run(subject: Subject, planned: Sequence[Case], jobs: int, dask: str | None) -> list[Result]:
    if dask:
        from toprope.testing.cluster import Cluster

    def order(case: Case) -> int:
        return next(
            place for place, one in enumerate(planned) if (one.setting, one.choice) == (case.setting, case.choice)
        )

    runner = Cluster(subject, dask) if dask else Workers(subject, jobs)
    results: list[Result] = []
    with closing(runner), progress_bar(subject.operator.definition.name) as show:
        batches = [[case] for case in planned if not case.is_survey]
        for survey in runner.run(case for case in planned if case.is_survey):
            batches.append(list(survey.surveyed) or swept_cases(survey.case, sessions.current.options.chip))
        # Neighbours differ in dtype, so that workers build different kernels at the same time.
        cases = list(filter(None, chain.from_iterable(zip_longest(*batches))))
        for result in runner.run(cases):
            results.append(result)
            show(len(results), len(cases))
    return sorted(results, key=lambda result: (result.case.rank, order(result.case), result.case.swept))


def _command(subject: Subject, cases: object, reference: object, settings: Table) -> list[str]:
    """The start of the command that repeats a case."""
    options, given = sessions.current.options, subject.given_operator
    pairs = [
        ("--soc", options.chip is not DEFAULT_CHIP and options.chip.name),
        *(("-D", define) for define in subject.defines),
        *(("-I", directory) for directory in subject.include_dirs),
        ("--cases", cases),
        ("--reference", isinstance(reference, str) and reference),
        ("--seed", subject.seed),
        ("--timeout", subject.timeout and f"{subject.timeout:g}"),
        *(("--suppress", code) for code in sorted(options.suppress)),
        *(("--set", assignment(*item)) for item in settings.items()),
    ]
    words = [word for option, value in pairs if value for word in (option, str(value))]
    name = given if isinstance(given, str) else given.__name__
    return ["toprope", "test", name, *["--no-auto-sync"] * (not options.auto_sync), *words]

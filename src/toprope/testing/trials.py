"""Runs one case in this process, with every check on."""

import contextlib
import sysconfig
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from toprope import sessions
from toprope.errors import AclError, BuildError, KernelError, TopropeError, UnsupportedError, UsageError
from toprope.findings import Finding, Site
from toprope.runtime.definitions import each
from toprope.runtime.operators import Operator
from toprope.runtime.status import Status
from toprope.runtime.tensors import Tensor
from toprope.testing import arguments, shapes
from toprope.testing.cases import Case
from toprope.testing.comparison import Comparison
from toprope.testing.lookup import locate_function, locate_operator
from toprope.testing.results import Outcome, Result
from toprope.toolchain import CompileError

_PACKAGE = Path(__file__).parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_SHOWN_FRAMES = 4
_BASE_SECONDS, _SECONDS_PER_BYTE = 10, 4e-6


@dataclass(frozen=True)
class Subject:
    """What all cases of a sweep share. Given as text, the operator and the reference can go to another machine."""

    given_operator: str | Operator
    given_reference: str | Callable[..., Any] | None = None
    seed: int = 0
    timeout: float | None = None
    defines: tuple[str, ...] = ()
    include_dirs: tuple[Path, ...] = ()

    @cached_property
    def operator(self) -> Operator:
        given = self.given_operator
        return locate_operator(given, self.defines, self.include_dirs) if isinstance(given, str) else given

    @cached_property
    def reference(self) -> Callable[..., Any] | None:
        if isinstance(self.given_reference, str):
            return locate_function(self.given_reference, self.operator.__name__, "reference", "golden")
        return self.given_reference or self.operator.definition.reference

    def seconds_for(self, case: Case) -> float:
        """The processor time after which a case counts as an endless loop."""
        if case.is_survey:
            case = shapes.sized(case, shapes.large_size(case, sessions.current.options.chip))
        return self.timeout or round(_BASE_SECONDS + _SECONDS_PER_BYTE * case.input_bytes)


def run_case(subject: Subject, case: Case, findings: list[Finding]) -> Result:
    """The checker's findings go into `findings` as they come, in case the process dies."""
    start = time.perf_counter()
    with sessions.session(raises=False, replay=False, profile=case.is_survey, threads=1) as run:
        run.findings = findings
        try:
            result = (_survey if case.is_survey else _try)(subject, case)
        except (Exception, SystemExit) as error:
            result = _explained(case, error)
    found = (*findings, *result.findings)
    outcome = Outcome.FAILED if any(finding.is_error for finding in found) else result.outcome
    seconds = time.perf_counter() - start
    return replace(result, outcome=outcome, findings=found, launches=len(run.launches), seconds=seconds)


def _call(subject: Subject, case: Case) -> tuple[arguments.Arguments, Any]:
    operator = subject.operator
    arrays = arguments.input_arrays(operator.definition, case, subject.seed)
    given = arguments.in_order(operator, case, arguments.on_device(operator.definition, case, arrays))
    return arrays, operator(*given, out=arguments.new_outputs(operator, case, given))


def _try(subject: Subject, case: Case) -> Result:
    arrays, returned = _call(subject, case)
    if subject.reference is None:
        return Result(case, Outcome.PASSED)
    operator, declared = subject.operator, subject.operator.definition.outputs
    names = [one.name for one in operator.signature.visible]
    outputs = {
        one.name: each(tuple(value) if one.is_list and value is not None else value, _contents)
        for one, value in zip(declared, [returned] if len(declared) == 1 else returned, strict=True)
    }
    inputs = dict(zip(names, arguments.in_order(operator, case, arrays), strict=True))
    try:
        findings, worst = Comparison(subject.reference, inputs, outputs, case.setting.rtol, case.setting.atol).run()
    except UsageError:
        raise
    except Exception as error:
        if any(0 in shape for listed in case.shapes.values() for shape in listed):  # as a maximum of nothing does
            return Result(case, Outcome.PASSED)
        lines = [f"the reference failed with {type(error).__name__}: {error}", *map(str, _sites_of(error))]
        raise UsageError("\n".join(lines)) from None
    return Result(case, Outcome.PASSED, tuple(findings), worst=worst)


def _contents(tensor: Tensor) -> Any:
    if tensor.dtype.bits < 8:
        raise UnsupportedError(f"comparing outputs of {tensor.dtype} is not modelled")
    return tensor.array_at(tensor.address)


def _survey(subject: Subject, case: Case) -> Result:
    """Run the first of some large cases that the operator takes, and see how it is tiled."""
    run, chip = sessions.current, sessions.current.options.chip
    large = shapes.large_size(case, chip)
    for candidate in shapes.survey_candidates(case, large):
        with contextlib.suppress(AclError):
            with contextlib.suppress(KernelError):
                _call(subject, candidate)
            case = candidate
            break
    cores = max((launch.cores for launch in run.launches), default=0)
    firsts = (first for launch in run.launches if launch.profile for first in launch.profile.arguments[:1])
    tile = max((first.longest_load for first in firsts), default=0)

    def tiling_at(size: int) -> object:
        operator, probe = subject.operator, shapes.sized(case, size)
        given = arguments.in_order(operator, probe, arguments.input_layouts(operator.definition, probe))
        try:
            tiling = operator.tile(*given, out=arguments.new_outputs(operator, probe, given, partial(Tensor.at, 0)))
        except (AclError, KernelError) as error:  # the sizes at which this begins become cases, which report it
            return type(error)
        return tiling.key, tiling.cores > 1, tiling.cores >= cores

    changes = shapes.changes_of(tiling_at, large) if subject.operator.definition.tiling else []
    return Result(case, Outcome.PASSED, surveyed=tuple(shapes.swept_cases(case, chip, tile, cores, changes)))


def _explained(case: Case, error: BaseException) -> Result:
    if isinstance(error, KernelError):  # its findings are in the session
        return Result(case, Outcome.FAILED)
    if isinstance(error, AclError):
        return _refused(case, error)
    if isinstance(error, UnsupportedError | UsageError | BuildError):
        outcome = Outcome.UNMODELLED if isinstance(error, UnsupportedError) else Outcome.BROKEN
        build_failed = isinstance(error, BuildError) or isinstance(error.__context__, CompileError)
        reason = "\n".join(map(str, [error, *_sites_of(error)[:1]]))
        return Result(case, outcome, reason=reason, build_failed=build_failed)
    kind = "" if isinstance(error, TopropeError) else f"{type(error).__name__}: "
    finding = Finding("crash", "error", f"the operator crashed with {kind}{error}", _sites_of(error))
    return Result(case, Outcome.FAILED, (finding,))


def _refused(case: Case, error: AclError) -> Result:
    """The runtime turns any fault of tiling into a return code. Only what the author meant is a refusal."""
    cause, finding = error.__cause__, getattr(error, "finding", None)
    if cause and not isinstance(cause, ValueError | AssertionError | NotImplementedError):
        return Result(case, Outcome.FAILED, (Finding("crash", "error", error.message, _sites_of(cause)),))
    if finding and finding.code != "aclnn-arguments":
        return Result(case, Outcome.FAILED, (replace(finding, sites=()),))
    outcome = Outcome.BROKEN if error.code == Status.MEMORY_ALLOCATION else Outcome.REFUSED
    return Result(case, outcome, reason=f"{error.message} (code {int(error.code)})")


def _sites_of(error: BaseException) -> tuple[Site, ...]:
    return user_sites((frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)[::-1])


def user_sites(innermost_first: Iterable[tuple[str, int]]) -> tuple[Site, ...]:
    """The frames between the sweep and the fault, other than those of toprope's and Python's machinery."""
    lines: list[Site] = []
    for file, line in innermost_first:
        if file == __file__:
            break
        path = Path(file)
        is_python = path.is_relative_to(_STANDARD_LIBRARY) and "site-packages" not in path.parts
        if not (is_python or path.is_relative_to(_PACKAGE)) or path.is_relative_to(_PACKAGE / "ops"):
            lines.append(Site(file, line, "called from here" if lines else "here"))
    return tuple(lines[:_SHOWN_FRAMES])

"""`toprope tune`: runs an operator with each choice of its tunables, and ranks them by estimated time."""

import contextlib
import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toprope import sessions
from toprope.asc.structs import Struct
from toprope.errors import AclError, KernelError, UsageError
from toprope.findings import Finding
from toprope.report.profile.advice import bottleneck
from toprope.report.profile.tasks import readable_time, schedule
from toprope.report.summary import counted
from toprope.runtime.definitions import OpDef
from toprope.runtime.operators import Operator
from toprope.runtime.tensors import ShapeLike, as_shape
from toprope.testing import arguments
from toprope.testing.cases import Case, check_size, choices, select
from toprope.testing.lookup import locate_operator
from toprope.testing.progress import progress_bar
from toprope.testing.settings import parse_setting

USUAL_SHAPE = (1 << 20,)
MAX_CANDIDATES = 10_000


@dataclass
class Candidate:
    tuning: dict[str, Any]
    duration_us: float = math.inf  # estimated
    cores: int = 0
    bottleneck: str = ""
    findings: tuple[Finding, ...] = ()
    refusal: str = ""
    twins: list[dict[str, Any]] = field(default_factory=list)  # other choices that give the same tiling

    @property
    def objection(self) -> str:
        return self.refusal or ", ".join(dict.fromkeys(finding.code for finding in self.findings))

    def as_json(self) -> dict[str, Any]:
        verdict = {"refusal": self.refusal, "findings": [finding.as_json() for finding in self.findings]}
        figures = {"duration_us": self.duration_us, "cores": self.cores, "bottleneck": self.bottleneck}
        return {"tuning": self.tuning, "same_tiling": self.twins} | (verdict if self.objection else figures)


@dataclass(frozen=True)
class Ranking:
    title: str
    ranked: list[Candidate]  # the fastest first
    dropped: list[Candidate]
    default: Candidate

    def as_json(self) -> dict[str, Any]:
        lists = {name: [one.as_json() for one in getattr(self, name)] for name in ("ranked", "dropped")}
        return {"case": self.title, "duration_is_estimate": True, "default": self.default.tuning, **lists}

    def text(self, top: int = 10) -> str:
        names = list(self.default.tuning)
        rows = [["", *names, "cores used", "estimated", "", "bottleneck"]]
        for place, one in enumerate(self.ranked, 1):
            if place <= top or one is self.default:
                ratio = f"{one.duration_us / self.ranked[0].duration_us:.2f}x"
                figures = [str(one.cores), readable_time(one.duration_us), ratio, one.bottleneck]
                rows.append([f"{'default ' * (one is self.default)}{place}", *map(str, one.tuning.values()), *figures])
        widths = [max(len(row[column]) for row in rows) for column in range(len(names) + 4)]
        table = ["  ".join(map(str.rjust, row, [*widths, 0])) for row in rows] if self.ranked else []
        objections = [f"dropped {_spelled(one.tuning)}: {one.objection}" for one in self.dropped]
        total = f"{counted(len(self.ranked), 'tiling')} ranked, {len(self.dropped):,} dropped"
        best = f"; the fastest is operator.tuned({_spelled(self.ranked[0].tuning)})" if self.ranked else ""
        return "\n".join([self.title, "", *table, *objections[:top], "", total + best])


def _spelled(tuning: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in tuning.items())


def tune(
    operator: str | os.PathLike[str] | Operator,
    *,
    shape: ShapeLike = USUAL_SHAPE,
    dtype: Any = None,
    settings: Mapping[str, Any] | None = None,
) -> Ranking:
    """Rank an operator's tilings for one call with random inputs, on the current session's chip.

    The parameters are the options of `toprope tune`; `settings` is `--set`.
    """
    subject = operator if isinstance(operator, Operator) else locate_operator(os.fspath(operator))
    chip = sessions.current.options.chip
    try:
        definition = subject.definition.on(chip)
    except AclError as error:
        raise UsageError(f"{error.message}; choose another with --soc") from None
    tunings = _tunings(definition)
    declared = select(choices(definition), [] if dtype is None else [str(dtype)])
    choice = next((one for one in declared if one.label == "float32"), declared[0])
    case = check_size(Case(parse_setting(definition, [("--set", settings or {})]), choice, as_shape(shape)))
    inputs = arguments.on_device(definition, case, arguments.input_arrays(definition, case, 0))
    given = arguments.in_order(subject, case, inputs)

    tried: dict[object, Candidate] = {}
    with progress_bar(definition.name) as show:
        for done, tuning in enumerate(tunings):
            show(done, len(tunings))
            _try(subject.tuned(**tuning), case, given, tried)
    candidates = list(tried.values())
    ranked = sorted((one for one in candidates if not one.objection), key=lambda one: one.duration_us)
    dropped = [one for one in candidates if one.objection]
    return Ranking(f"{definition.name}, {case}, on {chip.name}", ranked, dropped, candidates[0])


def _tunings(definition: OpDef) -> list[dict[str, Any]]:
    """Every combination. The first is the default."""
    tunables = definition.tunables
    if not tunables:
        example = 'tunables={"buffers": (2, 1, 3)}'
        raise UsageError(f"{definition.name} declares nothing to tune; give its OpDef, say, {example}")
    if (count := math.prod(map(len, tunables.values()))) > MAX_CANDIDATES:
        raise UsageError(f"the tunables of {definition.name} make {count:,} choices; the limit is {MAX_CANDIDATES:,}")
    return [dict(zip(tunables, values, strict=True)) for values in itertools.product(*tunables.values())]


def _try(operator: Operator, case: Case, given: list[Any], tried: dict[object, Candidate]) -> None:
    """Add the operator's candidate to `tried`, which is by tiling, unless an equal tiling is there."""
    candidate, key = Candidate(operator.tuning), object()
    try:
        out = arguments.new_outputs(operator, case, given)
        key = _identity(operator, given, out)
        if key in tried:
            tried[key].twins.append(operator.tuning)
            return
        with sessions.session(profile=True, raises=False) as run, contextlib.suppress(KernelError):
            operator(*given, out=out)
    except AclError as error:
        candidate.refusal = error.message
    else:
        tasks = schedule(run.launches)
        candidate.findings, candidate.duration_us = tuple(run.findings), sum(task.profile.duration_us for task in tasks)
        if slowest := max((task.profile for task in tasks), key=lambda profile: profile.duration_us, default=None):
            candidate.cores, candidate.bottleneck = slowest.cores, bottleneck(slowest)
    tried[key] = candidate


def _identity(operator: Operator, given: list[Any], out: Any) -> object:
    """Equal for two tunings only if they surely make the same launch."""
    definition = operator.definition
    if not definition.tiling or not (hasattr(definition.kernel, "prepare") or isinstance(definition.kernel, Mapping)):
        return object()
    tiling = operator.tile(*given, out=out)
    values = tiling.data if type(tiling.data) is tuple else (tiling.data,)
    if not all(isinstance(value, int | float | str | bytes | Struct) for value in values):
        return object()
    data = tuple(value.key() if isinstance(value, Struct) else repr(value) for value in values)
    return tiling.cores, tiling.key, tiling.workspace, data

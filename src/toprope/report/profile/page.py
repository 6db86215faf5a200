"""report.html: one page that needs no other file and no network."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.engine.timing.profile import Activity, Profile, SourceLine
from toprope.findings import Finding
from toprope.report import plan_drawing
from toprope.report.profile.advice import advise, bottleneck
from toprope.report.profile.tasks import (
    PIPE_COLOURS,
    PIPE_TITLES,
    Task,
    by_kernel,
    readable_time,
    short_place,
    timelines,
)

MAX_SLICES = 2_000_000
_MAX_LAUNCHES = 40  # beyond the slowest of each kernel
_MAX_LINES = 200
_STEPS_PER_US = 10_000


class _Line(NamedTuple):
    """A source line's times, for the mean core."""

    source: SourceLine
    names: str
    times: int
    busy_us: dict[Pipe, float]
    waiting_us: float
    conflict_us: float
    copied_bytes: int


def render(tasks: Sequence[Task], findings: Sequence[Finding]) -> Iterator[str]:
    totals = by_kernel(tasks)
    drawn = [task for task in tasks if len(task.profile.timeline)]
    firsts = {task.kernel: task for task in reversed(drawn)}.values()
    chosen = {task.number: task for task in (*(total.slowest for total in totals), *firsts, *drawn[:_MAX_LAUNCHES])}
    shown = [chosen[number] for number in sorted(chosen)]
    packed = {task.number: _pack(task.profile, slices) for task, slices in timelines(shown, MAX_SLICES)}
    opening = next((total.slowest for total in totals if total.slowest.number in packed), next(iter(shown), None))
    pipes = [(int(pipe), title, PIPE_COLOURS[pipe]) for pipe, title in PIPE_TITLES.items()]

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"time": readable_time, "bytes": plan_drawing.readable_bytes, "place": short_place}
    environment.filters |= {"advice": advise, "bottleneck": bottleneck, "lines": _lines, "plan": _plan}
    template, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    return environment.from_string(template).generate(
        totals=totals,
        tasks=shown,
        opening=opening,
        findings=findings,
        pipes=pipes,
        timelines=packed,
        data={"pipes": pipes, "stepsPerUs": _STEPS_PER_US, "timelines": packed},
        max_lines=_MAX_LINES,
        style=style,
        script=script,
    )


def _pack(profile: Profile, slices: NDArray[Any]) -> dict[str, Any]:
    """Columns, with each time as the step from the one before: loops then compress to almost nothing."""
    times = np.rint(np.column_stack([slices["start_us"], slices["end_us"]]).ravel() * _STEPS_PER_US)
    columns = np.diff(times, prepend=0), slices["activity"], slices["detail"]
    packed = zlib.compress(b"".join(column.tobytes() for column in columns), 1)
    return {
        "count": len(slices),
        "laneSizes": np.bincount(slices["lane"], minlength=profile.cores * len(Pipe)).tolist(),
        "activities": [(one.name, one.kind, short_place(one.source), one.source.text) for one in profile.activities],
        "columns": base64.b64encode(packed).decode(),
    }


def _lines(profile: Profile) -> list[_Line]:
    """The busiest first."""
    groups = defaultdict(list)
    for activity in profile.activities:
        if activity.time_us:
            groups[activity.source].append(activity)
    lines = (_line(source, group, profile.cores) for source, group in groups.items())
    return sorted(lines, key=lambda line: (-sum(line.busy_us.values()), -line.waiting_us))


def _line(source: SourceLine, group: Sequence[Activity], cores: int) -> _Line:
    work = [one for one in group if one.is_work]
    return _Line(
        source,
        ", ".join(dict.fromkeys(one.name for one in work or group)),
        sum(one.times for one in work or group),
        {pipe: sum(one.time_us for one in work if one.pipe == pipe) / cores for pipe in Pipe},
        sum(one.time_us for one in group if not one.is_work) / cores,
        sum(one.conflict_us for one in work) / cores,
        sum(one.size for one in work if one.kind in ("load", "store")),
    )


def _plan(workspace: Any) -> str:
    _, layout, kernels = workspace
    return plan_drawing.draw(layout, kernels)

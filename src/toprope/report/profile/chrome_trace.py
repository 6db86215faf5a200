"""trace.json, in the Trace Event format that Perfetto opens. A core is a process, and a pipe a thread."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.engine.timing.profile import Activity
from toprope.report.profile.tasks import PIPE_TITLES, Task, timelines

MAX_SLICES = 500_000  # about 100 MB, which a browser still loads
_UNITS = {"vector": "repeats", "wait": "from_core"}
_PIPES = len(Pipe)


def render(tasks: Sequence[Task]) -> Iterator[str]:
    notes = {"generator": "toprope", "times": "estimates from a model, not measurements"}
    yield f'{{"displayTimeUnit":"ns","otherData":{json.dumps(notes)},"traceEvents":[\n'
    shown = dict.fromkeys((task.number for task in tasks), 0)
    for task, slices in timelines(tasks, MAX_SLICES):
        yield from _slices(task, slices, sum(shown.values()))
        shown[task.number] = len(slices)
    launches = (_launch(task, shown[task.number]) for task in tasks)
    cores = max((task.profile.cores for task in tasks), default=0)
    yield ",\n".join(map(json.dumps, [*launches, *_names(cores)])) + "\n]}\n"


def _launch(task: Task, shown: int) -> dict[str, Any]:
    details = {"blocks": len(task.profile.block_spans_us), "slices": task.profile.slice_count, "slices_shown": shown}
    start, end = (round(1000 * time) for time in (task.start_us, task.start_us + task.profile.duration_us))
    times = {"ts": start / 1000, "dur": (end - start) / 1000}
    return {"ph": "X", "name": task.kernel, "cat": "launch", "pid": 1, "tid": 1, **times, "args": details}


def _names(cores: int) -> Iterator[dict[str, Any]]:
    def label(kind: str, pid: int, tid: int, name: str, place: int) -> Iterator[dict[str, Any]]:
        yield {"ph": "M", "name": f"{kind}_name", "pid": pid, "tid": tid, "args": {"name": name}}
        yield {"ph": "M", "name": f"{kind}_sort_index", "pid": pid, "tid": tid, "args": {"sort_index": place}}

    yield from label("process", 1, 1, "launches (all times are toprope's estimates)", 0)
    for core in range(cores):
        yield from label("process", *_ids(core * _PIPES), f"core{core}", core + 1)
        for place, (pipe, title) in enumerate(PIPE_TITLES.items()):
            yield from label("thread", *_ids(core * _PIPES + pipe), title, place)


def _ids(lane: int) -> tuple[int, int]:
    """Viewers take 0 for the idle task, and a thread's id must not be another process's."""
    return 2 + lane // _PIPES, 1000 + lane


def _opening(activity: Activity) -> str:
    """An event, up to the value of its last argument."""
    details = {"source": f"{activity.source.file}:{activity.source.line}", "code": activity.source.text}
    details[_UNITS.get(activity.kind, "bytes")] = ""
    event = {"ph": "X", "name": activity.name, "cat": activity.kind, "args": details}
    return json.dumps(event, separators=(",", ":")).removesuffix('""}}')


def _slices(task: Task, slices: NDArray[Any], first_id: int) -> Iterator[str]:
    # Whole nanoseconds, as viewers keep them, so that neighbours do not come to overlap.
    starts, ends = (np.rint(1000 * (task.start_us + slices[edge])) for edge in ("start_us", "end_us"))
    slices, starts, ends = (column[ends > starts] for column in (slices, starts, ends))
    openings = list(map(_opening, task.profile.activities))
    places = ['"pid":{},"tid":{}'.format(*_ids(lane)) for lane in range(task.profile.cores * _PIPES)]
    waits = np.array([activity.kind == "wait" for activity in task.profile.activities])[slices["activity"]]
    details = np.where(waits, slices["detail"] // _PIPES, slices["detail"])
    columns = (slices["activity"], details, slices["lane"], starts / 1000, (ends - starts) / 1000)
    for first in range(0, len(slices), 20_000):
        yield "".join(
            f'{openings[activity]}{detail}}},{places[lane]},"ts":{start:.3f},"dur":{length:.3f}}},\n'
            for activity, detail, lane, start, length in zip(
                *(column[first : first + 20_000].tolist() for column in columns), strict=True
            )
        )

    # An arrow runs from the last slice that the awaited pipe finished to the end of the wait.
    span = ends.max(initial=0) + 1
    targets = np.flatnonzero(waits & (slices["detail"] != slices["lane"]))
    sources = (
        np.searchsorted(slices["lane"] * span + ends, slices["detail"][targets] * span + ends[targets], "right") - 1
    )
    found = (sources >= 0) & (slices["lane"][sources] == slices["detail"][targets])
    for phase, picked in ('"s"', sources[found]), ('"f","bp":"e"', targets[found]):
        points = zip(slices["lane"][picked].tolist(), ((ends[picked] - 1) / 1000).tolist(), strict=True)
        yield "".join(
            f'{{"ph":{phase},"name":"flag","cat":"wait","id":{number},{places[lane]},"ts":{time:.3f}}},\n'
            for number, (lane, time) in enumerate(points, first_id + 1)
        )

"""The timed launches of a session, laid end to end."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.engine.timing.profile import Profile, SourceLine, earliest
from toprope.sessions import Launch

PIPE_TITLES = {Pipe.MTE2: "MTE2 (copy in)", Pipe.V: "V (vector)", Pipe.MTE3: "MTE3 (copy out)", Pipe.S: "S (scalar)"}
PIPE_COLOURS = {Pipe.MTE2: "#2b7bba", Pipe.V: "#e08214", Pipe.MTE3: "#2a9d6f", Pipe.S: "#8a63b8"}


class Task(NamedTuple):
    number: int
    kernel: str
    start_us: float
    profile: Profile
    workspace: Any


class KernelTotal(NamedTuple):
    slowest: Task
    launches: int
    duration_us: float


def schedule(launches: Iterable[Launch]) -> list[Task]:
    tasks, time = [], 0.0
    for number, launch in enumerate(launches):
        if launch.profile:
            tasks.append(Task(number, launch.kernel, time, launch.profile, launch.workspace))
            time += launch.profile.duration_us
    return tasks


def by_kernel(tasks: Sequence[Task]) -> list[KernelTotal]:
    """The kernel that takes the most time comes first."""
    groups = defaultdict(list)
    for task in tasks:
        groups[task.kernel].append(task)
    totals = (
        KernelTotal(max(group, key=_duration), len(group), sum(map(_duration, group))) for group in groups.values()
    )
    return sorted(totals, key=lambda total: -total.duration_us)


def _duration(task: Task) -> float:
    return task.profile.duration_us


def timelines(tasks: Sequence[Task], room: int) -> Iterator[tuple[Task, NDArray[Any]]]:
    """The tasks that have a timeline, each with its slices in order of lane and time. Long ones share the room."""
    timed = [task for task in tasks if len(task.profile.timeline)]
    share = room
    for done, size in enumerate(sorted(len(task.profile.timeline) for task in timed)):
        share = room // (len(timed) - done)
        if size > share:
            break
        room -= size
    for task in timed:
        slices = task.profile.timeline[earliest(task.profile.timeline["start_us"], share)]
        yield task, slices.take(np.argsort(slices["lane"], kind="stable"))


def readable_time(us: float) -> str:
    return f"{us:.2f} us" if us < 1e3 else f"{us / 1e3:.3f} ms" if us < 1e6 else f"{us / 1e6:.3f} s"


def short_place(source: SourceLine) -> str:
    return f"{PurePath(source.file).name}:{source.line}"

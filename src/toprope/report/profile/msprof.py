"""op_summary.csv and PipeUtilization.csv. They have msprof's columns, and after them toprope's own."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from toprope.chips import Pipe
from toprope.dtypes import DT_NAMES, as_dtype
from toprope.engine.memory import Role
from toprope.engine.timing.profile import Argument
from toprope.report.profile.tasks import Task

_ESTIMATE = "toprope estimate"
_VECTOR_PIPES = {Pipe.V: "aiv_vec", Pipe.S: "aiv_scalar", Pipe.MTE2: "aiv_mte2", Pipe.MTE3: "aiv_mte3"}


def _timed(*units: str) -> list[str]:
    return [f"{unit}_{figure}" for unit in units for figure in ("time(us)", "ratio")]


_VECTOR_COLUMNS = ["aiv_time(us)", "aiv_total_cycles", *_timed(*_VECTOR_PIPES.values()), "aiv_icache_miss_rate"]
_CUBE_COLUMNS = ["aicore_time(us)", "aic_total_cycles"]
_CUBE_COLUMNS += [*_timed("aic_mac", "aic_scalar", "aic_mte1", "aic_mte2", "aic_fixpipe"), "aic_icache_miss_rate"]
_TASK_COLUMNS = (
    "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,OP State,Task Type,Task Start Time(us),Task Duration(us),"
    "Task Wait Time(us),Block Num,Mix Block Num,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,"
    "Output Shapes,Output Data Types,Output Formats,Context ID"
)
_BLOCK_CUBE_COLUMNS = ["aic_time(us)", "aic_total_cycles"]
_BLOCK_CUBE_COLUMNS += _timed("aic_cube", "aic_scalar", "aic_mte1", "aic_mte2", "aic_mte3", "aic_fixpipe")
_BLOCK_CUBE_COLUMNS += ["aic_icache_miss_rate"]
_NO_MODEL = 4294967295


def op_summary(tasks: Sequence[Task]) -> Iterator[str]:
    """A row for each launch. Times are means over the cores, and cycles are sums."""
    yield _csv([[*_TASK_COLUMNS.split(","), *_CUBE_COLUMNS, *_VECTOR_COLUMNS, "cube_utilization(%)", "Source"]])
    yield _csv(map(_task_row, tasks))


def pipe_utilization(tasks: Sequence[Task]) -> Iterator[str]:
    """A row for each block of each launch."""
    yield _csv([["block_id", "sub_block_id", *_BLOCK_CUBE_COLUMNS, *_VECTOR_COLUMNS, "Task ID", "Op Name", "Source"]])
    for task in tasks:
        yield _csv(_block_rows(task))


def _block_rows(task: Task) -> Iterator[list[Any]]:
    profile, no_cube = task.profile, ["NA"] * len(_BLOCK_CUBE_COLUMNS)
    for block, (time, busy) in enumerate(
        zip(profile.block_times_us.tolist(), profile.block_busy_us.tolist(), strict=True)
    ):
        figures = _vector_figures(time, round(time * profile.chip.clock_mhz), busy)
        yield [block, "vector0", *no_cube, *figures, "NA", task.number, _as_text(task.kernel), _ESTIMATE]


def _task_row(task: Task) -> list[Any]:
    profile, name = task.profile, _as_text(task.kernel)
    row = [0, _NO_MODEL, task.number, 0, name, name, "dynamic", "AI_VECTOR_CORE", f"{task.start_us:.3f}"]
    row += [f"{profile.duration_us:.3f}", 0, len(profile.block_spans_us), 0, "NO"]
    row += [*_tensors(profile.arguments, Role.INPUT), *_tensors(profile.arguments, Role.OUTPUT, Role.PARTIAL_OUTPUT)]
    row += ["N/A", *[0] * len(_CUBE_COLUMNS)]
    row += _vector_figures(profile.core_time_us, profile.cycles, list(profile.pipe_times_us.values()))
    return [*row, "N/A", 0, _ESTIMATE]


def _tensors(arguments: Sequence[Argument], *roles: Role) -> list[str]:
    """A kernel sees flat memory, so a shape is a number of elements. A direct launch gives its tensors no roles."""
    chosen = [argument for argument in arguments if argument.role in roles]
    shapes = ";".join(str(argument.elements) for argument in chosen)
    types = ";".join(DT_NAMES[as_dtype(argument.dtype)].removeprefix("DT_") for argument in chosen)
    return [f'"{shapes}"', types, ";".join(["ND"] * len(chosen))] if chosen else ["N/A"] * 3


def _vector_figures(time: float, cycles: int, busy: Sequence[float]) -> list[Any]:
    pairs = ((f"{busy[pipe]:.3f}", f"{busy[pipe] / time if time else 0:.3f}") for pipe in _VECTOR_PIPES)
    return [f"{time:.3f}", cycles, *(figure for pair in pairs for figure in pair)]


def _as_text(name: str) -> str:
    """A spreadsheet would take some names for formulas."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()

"""From a launch's log to its profile: lays out the native pass's tables, runs it, and names the results."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.chips import L2_LINE_BYTES, Chip, Pipe
from toprope.engine import hostdata, sites
from toprope.engine.codes import VARIANTS
from toprope.engine.core.records import ALL_PIPES
from toprope.engine.core.state import OTHER_CORE, StepKind
from toprope.engine.log import Log
from toprope.engine.memory import Span
from toprope.engine.timing import pipes, pricing
from toprope.engine.timing.profile import SLICE, Kind, Profile, SourceLine, UbBuffer, earliest
from toprope.engine.timing.state import ONE, Block, Core, Costs, Event, Line, Price, Region, Tally, Timer
from toprope.native.jit import Library
from toprope.native.language import Struct, address_of, words_at

LIBRARY = Library("the timing model", pricing.group_steps, pipes.simulate)

MAX_SLICES = 2_000_000  # in the timeline of one launch
SESSION_SLICES = 8_000_000
TIMELINES_OF_A_KERNEL = 16

_NAMES: dict[int, tuple[str, Kind]] = {
    StepKind.LOAD: ("copy in", "load"),
    StepKind.STORE: ("copy out", "store"),
    StepKind.MOVE: ("copy in UB", "vector"),
    StepKind.SCALAR_READ: ("scalar read", "scalar"),
    StepKind.SCALAR_WRITE: ("scalar write", "scalar"),
    StepKind.SET: ("set flag", "set"),
    StepKind.BARRIER: ("barrier", "wait"),
}
_AWAITED = {int(pipe): pipe.name for pipe in Pipe} | {OTHER_CORE: "cores"}


def profile_launch(log: Log, kernel: str, kept: Counter[str]) -> Profile:
    """`kept` counts a session's timelines by kernel, and their slices under "". Past the limits only totals stay."""
    room = min(MAX_SLICES, SESSION_SLICES - kept[""]) if kept[kernel] < TIMELINES_OF_A_KERNEL else 0
    profile = estimate(log, room)
    kept[kernel] += 1
    kept[""] += len(profile.timeline)
    return profile


def estimate(log: Log, max_slices: int = 0) -> Profile:
    chip, blocks = log.chip, 1 + max((turn.block for turn in log.turns), default=0)
    regions = _pack(log.regions)
    entries, meetings = _mark_meetings(log)
    turns, cores = _assign_turns(log, min(blocks, chip.vector_cores))
    tables = {"steps": log.steps, "entries": entries, "meetings": meetings, "regions": regions}
    tables |= {"turns": turns, "cores": cores, "blocks": _table(Block, blocks), "events": _table(Event, len(entries))}
    tables |= {"prices": _table(Price, len(log.steps)), "tallies": _table(Tally, len(log.steps))}
    tables["lines"] = _table(Line, int(regions["end"].max(initial=0)) // L2_LINE_BYTES + 1)
    tables["dirty"] = np.zeros(min(chip.l2_bytes // L2_LINE_BYTES, len(tables["lines"]) + 1), np.uint8)
    timer = Timer(step_count=len(log.steps), core_count=len(cores), costs=_costs(chip))
    fields = words_at(address_of(timer))
    for name, table in tables.items():
        fields[getattr(Timer, name).offset // 8] = hostdata.address_of(table)

    tallies = tables["tallies"][: LIBRARY.function(pricing.group_steps)(address_of(timer))]
    samples = log.steps[tallies["step"]][["kind", "pipe", "site", "code", "scalar"]].tolist()
    tallies["repeat"] = [_repeat_ticks(code) for _, _, _, code, _ in samples]
    LIBRARY.function(pipes.simulate)(address_of(timer))

    us, events, times = 1 / (ONE * chip.clock_mhz), tables["events"], tables["blocks"]
    if not times["end"].all():  # a deadlock: the launch is timed up to it
        last = max(cores["lanes"]["free"].max(), cores["lanes"]["done"].max())
        times["end"] = np.where(times["end"] > 0, times["end"], last * (times["start"] > 0))
    shown = events["end"] > events["start"]
    return Profile(
        chip=chip,
        duration_us=int(times["end"].max()) * us + chip.timing.task_ns / 1000,
        block_spans_us=np.column_stack([times["start"], times["end"]]) * us,
        block_busy_us=times["busy"] * us,
        hbm_us=timer.hbm_work * us,
        l2_us=timer.l2_work * us,
        identities=[
            _identity(*sample, meets) for sample, meets in zip(samples, tallies["meets"].tolist(), strict=True)
        ],
        tallies=tallies.copy(),
        tensors=[(span.role, span.dtype.name, span.size) for span in log.regions],
        longest_loads=regions["longest_load"],
        ub_buffers=tuple(UbBuffer(start, end, _source(site)) for start, end, site in log.ub_buffers),
        timeline=_timeline(events, shown, max_slices, us),
        slice_count=int(np.count_nonzero(shown)),
    )


def _table(item: type[Struct], count: int) -> NDArray[Any]:
    return np.zeros(count, item.layout())


@functools.lru_cache(16)
def _costs(chip: Chip) -> Costs:
    timing, ns = chip.timing, ONE * chip.clock_mhz / 1000
    hbm_line = ns * L2_LINE_BYTES / chip.hbm_bytes_per_ns
    costs = {
        "warm_up": ns * timing.warm_up_ns,
        "dispatch": ns * timing.dispatch_ns,
        "issue": ONE * timing.issue_cycles,
        "queue_depth": timing.queue_depth,
        "flag": ONE * timing.flag_cycles,
        "cross_core": ns * timing.cross_core_ns,
        "scalar_access": ONE * timing.scalar_access_cycles,
        "vector_start": ONE * timing.vector_start_cycles,
        "copy_start": ONE * timing.copy_start_cycles,
        "load_line": ONE * L2_LINE_BYTES / timing.load_bytes_per_cycle,
        "store_line": ONE * L2_LINE_BYTES / timing.store_bytes_per_cycle,
        "l2_lines": chip.l2_bytes // L2_LINE_BYTES,
        "l2_latency": ns * timing.l2_latency_ns,
        "l2_request": ns * timing.l2_latency_ns / timing.requests_in_flight,
        "l2_line": ONE * L2_LINE_BYTES / (timing.l2_bytes_per_cycle * chip.vector_cores),
        "hbm_latency": ns * timing.hbm_latency_ns,
        "hbm_request": ns * timing.hbm_latency_ns / timing.requests_in_flight,
        "hbm_line": hbm_line,
        "hbm_written_line": hbm_line * timing.hbm_write_cost,
        "hbm_queue": ns * timing.hbm_queue_ns,
        "same_line": ONE * timing.same_line_cost,
    }
    return Costs(**{name: round(cost) for name, cost in costs.items()})


def _pack(spans: Sequence[Span]) -> NDArray[Any]:
    """Each region's start and end with the gaps closed. Regions that overlap still do; the others start on a line."""
    regions, shift, reach = [(0, 0, 0)] * len(spans), 0, 0
    for start, size, number in sorted((span.address, span.size, number) for number, span in enumerate(spans)):
        if start >= reach:
            shift = -(-(reach + shift) // L2_LINE_BYTES) * L2_LINE_BYTES - start
        regions[number], reach = (start + shift, start + shift + size, 0), max(reach, start + size)
    return np.array(regions, Region.layout())


def _mark_meetings(log: Log) -> tuple[NDArray[Any], NDArray[np.int64]]:
    entries = log.entries.copy() if log.barriers else log.entries
    for number, arrivals in enumerate(log.barriers, 1):
        entries["value"][[length - 1 for length in arrivals.values()]] = number
    return entries, np.array([(len(arrivals), 0) for arrivals in log.barriers], np.int64)


def _assign_turns(log: Log, core_count: int) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Blocks go round the cores. Returns the turns by core, and the cores."""
    turns = np.array(
        sorted((turn.block % core_count, turn.block, turn.first, turn.end) for turn in log.turns), np.int64
    )
    bounds = np.searchsorted(turns[:, 0], np.arange(core_count + 1))
    cores = _table(Core, core_count)
    cores["turn"], cores["end_turn"] = bounds[:-1], bounds[1:]
    return np.ascontiguousarray(turns[:, 1:]), cores


@functools.cache
def _repeat_ticks(code: int) -> int:
    if not code:
        return ONE
    variant = VARIANTS[code]
    widest = max((dtype.bits for dtype in variant.dtypes), default=32)
    return round(ONE * variant.instruction.cycles[widest > 16])


@functools.cache
def _source(number: int) -> SourceLine:
    site = sites.site_at(number)
    return SourceLine(site.file, site.line, site.source)


@functools.cache
def _identity(kind: int, pipe: int, site: int, code: int, other: int, meets: int) -> tuple[str, Kind, Pipe, SourceLine]:
    if meets:
        kind, other = StepKind.WAIT, OTHER_CORE
    if kind in _NAMES:
        name, family = _NAMES[kind]
    elif kind == StepKind.WAIT:
        name, family = f"wait for {_AWAITED[other]}", "wait"
    else:
        name, family = VARIANTS[code].instruction.name, "vector"
    return name, family, Pipe.S if pipe == ALL_PIPES else Pipe(pipe), _source(site)


def _timeline(events: NDArray[Any], shown: NDArray[np.bool_], room: int, us: float) -> NDArray[Any]:
    chosen = np.flatnonzero(shown) if room > 0 else np.empty(0, np.intp)
    chosen = chosen[earliest(events["start"][chosen], room)]
    slices = np.empty(len(chosen), SLICE)
    slices["start_us"], slices["end_us"] = events["start"][chosen] * us, events["end"][chosen] * us
    for column, field in ("activity", "tally"), ("detail", "detail"), ("lane", "lane"):
        slices[column] = events[field][chosen]
    return slices

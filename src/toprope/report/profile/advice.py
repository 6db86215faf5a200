"""What limits a launch, and what might help. Each piece of advice comes with the time that is at stake."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from toprope.chips import KIB, L2_LINE_BYTES, Pipe
from toprope.engine.timing.profile import Activity, Profile, SourceLine
from toprope.report.plan_drawing import readable_bytes
from toprope.report.profile.tasks import PIPE_TITLES, readable_time

_WORTH_SAYING = 0.03  # of the duration
_BEST_HBM_SHARE = 0.8  # the most that copies reach of HBM's peak
_SATURATED = 0.7
_FULL_RATE_BYTES = 16 * KIB  # the manual's size for a copy that comes close to the full rate
_COPY_PIPES = (Pipe.MTE2, Pipe.MTE3)


class Advice(NamedTuple):
    topic: str
    text: str
    stake_us: float  # of one core's time; the launch gains less if something else then limits it
    source: SourceLine | None = None


def bottleneck(profile: Profile) -> str:
    duration, (pipe, share) = profile.duration_us, _busiest(profile)
    if _launch_us(profile) > duration / 2:
        return f"the launch itself, which takes {readable_time(_launch_us(profile))} whatever the kernel does"
    for name, time in ("HBM", profile.hbm_us), ("L2", profile.l2_us):
        if time > _SATURATED * duration:
            return f"{name} bandwidth, at {time / duration:.0%} of its peak"
    if share > _SATURATED:
        return PIPE_TITLES[pipe]
    return f"waiting: even the busiest pipe, {pipe.name}, is idle {1 - share:.0%} of the time"


def advise(profile: Profile) -> list[Advice]:
    """The most promising first."""
    rules = (_overlap, _cores, _balance, _copy_sizes, _alignment, _repeats, _cache, _vectors, _scalars)
    found = (advice for rule in rules for advice in rule(profile))
    worthy = (advice for advice in found if advice.stake_us >= _WORTH_SAYING * profile.duration_us)
    return sorted(worthy, key=lambda advice: -advice.stake_us)


def _launch_us(profile: Profile) -> float:
    timing = profile.chip.timing
    return (timing.task_ns + timing.warm_up_ns + timing.dispatch_ns * (profile.cores - 1)) / 1000


def _working_us(profile: Profile) -> float:
    return max(profile.core_time_us - profile.chip.timing.warm_up_ns / 1000, 1e-9)


def _work_times(profile: Profile) -> dict[Pipe, float]:
    times = profile.pipe_times_us
    return times | {Pipe.S: times[Pipe.S] - profile.chip.timing.warm_up_ns / 1000}


def _busiest(profile: Profile) -> tuple[Pipe, float]:
    pipe, time = max(_work_times(profile).items(), key=lambda item: item[1])
    return pipe, time / _working_us(profile)


def _work(profile: Profile, *pipes: Pipe) -> list[Activity]:
    return [one for one in profile.activities if one.pipe in pipes and one.is_work and one.times]


def _headroom_us(profile: Profile) -> float:
    """How much sooner a core could end before the chip's memories are the limit."""
    return _working_us(profile) - max(profile.hbm_us / _BEST_HBM_SHARE, profile.l2_us)


def _streaming_us(profile: Profile, copies: Activity) -> float:
    """The time of these bytes in large copies, on a core that has the memories to itself."""
    timing = profile.chip.timing
    latency_bytes = copies.hbm_bytes * timing.hbm_latency_ns + (copies.size - copies.hbm_bytes) * timing.l2_latency_ns
    return latency_bytes / (timing.requests_in_flight * L2_LINE_BYTES) / 1000


def _blame(profile: Profile, lines: Sequence[Activity], loss: Callable[[Activity], float]) -> tuple[float, Activity]:
    """A core's loss on all these lines, and the worst of them."""
    return sum(map(loss, lines)) / profile.cores, max(lines, key=loss)


def _overlap(profile: Profile) -> Iterator[Advice]:
    pipe, share = _busiest(profile)
    waits = [one for one in profile.activities if one.kind == "wait" and one.pipe in (pipe, Pipe.S)]
    waits = [one for one in waits if one.times >= 2 * len(profile.block_spans_us) and one.name != "wait for cores"]
    waits = [one for one in waits if one.name != "barrier" or one.pipe != Pipe.V]
    if not waits:
        return
    stalled, worst = _blame(profile, waits, lambda one: one.time_us)
    floors = _work_times(profile) | {
        copier: sum(_streaming_us(profile, one) for one in _work(profile, copier)) / profile.cores
        for copier in _COPY_PIPES
    }
    stake = min(_working_us(profile) - max(floors.values()), _headroom_us(profile))
    if stalled > _WORTH_SAYING * profile.core_time_us and share < 0.95:
        cure = "another buffer in each queue would let tiles overlap"
        if worst.name == "barrier":
            cure = "flags or queues in place of this barrier, with two buffers or more, would let tiles overlap"
        yield Advice("buffers", f"{pipe.name} is idle {1 - share:.0%} of the time; {cure}", stake, worst.source)


def _cores(profile: Profile) -> Iterator[Advice]:
    used, available, timing = profile.cores, profile.chip.vector_cores, profile.chip.timing
    dispatch, one_tile = timing.dispatch_ns / 1000, (timing.hbm_latency_ns + timing.l2_latency_ns) / 1000
    working = max(_working_us(profile) - one_tile, 0)  # every core waits for its first load and its last store
    best = min(available, max(1, round((working * used / dispatch) ** 0.5)))  # minimises work / n + n * dispatch
    gain = working * (1 - used / best)
    if best > used:
        text = f"{used} of {available} vector cores are in use; there is work for about {best}"
        yield Advice("idle cores", text, min(gain, _headroom_us(profile)) - (best - used) * dispatch)
    elif best < used:
        text = f"starting {used} cores takes longer than their work saves; try about {best}"
        yield Advice("fewer cores", text, gain + (used - best) * dispatch)


def _balance(profile: Profile) -> Iterator[Advice]:
    if waits := [one for one in profile.activities if one.name == "wait for cores"]:
        waited, worst = _blame(profile, waits, lambda one: one.time_us)
        late_start = profile.chip.timing.dispatch_ns * (profile.cores - 1) / 2000  # the mean core's wait for the last
        yield Advice(
            "balance", f"a core waits {readable_time(waited)} for the others", waited - late_start, worst.source
        )
        return
    times = [float(profile.block_times_us[core :: profile.cores].sum()) for core in range(profile.cores)]
    if max(times) > 1.15 * profile.core_time_us:
        text = f"core {times.index(max(times))} runs for {readable_time(max(times))}, and the mean core for "
        text += f"{readable_time(profile.core_time_us)}; share the work more evenly"
        yield Advice("balance", text, max(times) - profile.core_time_us)


def _copy_sizes(profile: Profile) -> Iterator[Advice]:
    copies = _work(profile, *_COPY_PIPES)
    small = [one for one in copies if one.size < _FULL_RATE_BYTES * one.times or one.size < L2_LINE_BYTES * one.bursts]
    if small := [one for one in small if one.bursts > len(profile.block_spans_us)]:
        stake, worst = _blame(profile, small, lambda one: one.time_us - _streaming_us(profile, one))
        text = f"these copies move {readable_bytes(worst.size // worst.times)} each; the full rate needs about 16 KiB"
        if worst.bursts > worst.times and worst.size < L2_LINE_BYTES * worst.bursts:
            text = (
                f"these copies have bursts of {worst.size // worst.bursts} bytes; a request can carry {L2_LINE_BYTES}"
            )
        others = max(time for pipe, time in _work_times(profile).items() if pipe not in _COPY_PIPES)
        yield Advice(
            "larger copies", text, min(stake, _headroom_us(profile), _working_us(profile) - others), worst.source
        )


def _alignment(profile: Profile) -> Iterator[Advice]:
    def loss(one: Activity) -> float:
        return one.time_us * one.split_bursts / (max(one.size / L2_LINE_BYTES, one.bursts) + one.split_bursts)

    if copies := _work(profile, *_COPY_PIPES):
        stake, worst = _blame(profile, copies, loss)
        text = f"{worst.split_bursts / worst.bursts:.0%} of these bursts touch an extra line of global memory; "
        yield Advice("alignment", text + f"start them at multiples of {L2_LINE_BYTES} bytes", stake, worst.source)


def _repeats(profile: Profile) -> Iterator[Advice]:
    if copies := _work(profile, *_COPY_PIPES):
        stake, worst = _blame(profile, copies, lambda one: one.time_us * one.repeated_bytes / one.size)
        text = f"{readable_bytes(worst.repeated_bytes)} of the {readable_bytes(worst.size)} that this line moves had "
        text += f"been {'loaded' if worst.kind == 'load' else 'stored'} before; keep in UB what is used again"
        yield Advice("moved twice", text, stake, worst.source)
        stake, worst = _blame(profile, copies, lambda one: one.time_us * one.contended / one.times / 2)
        text = "several cores copy the same lines of global memory at once; let each start at another place"
        yield Advice("same address", text, stake * worst.hbm_bytes / worst.size, worst.source)


def _cache(profile: Profile) -> Iterator[Advice]:
    chip = profile.chip
    if streams := [one for one in _work(profile, Pipe.MTE2) if one.evictions and not one.repeated_bytes]:
        written_back = sum(one.evictions for one in streams) * L2_LINE_BYTES
        text = f"inputs that are read once push {readable_bytes(written_back)} of results out of L2; "
        text += "give them the hint CACHE_MODE_DISABLE"
        stored = sum(one.size for one in _work(profile, Pipe.MTE3))
        stake = written_back * chip.timing.hbm_write_cost / chip.hbm_bytes_per_ns / 1000
        stake *= min(1, chip.l2_bytes / max(stored, 1)) * profile.hbm_us / profile.duration_us
        yield Advice("L2", text, stake, max(streams, key=lambda one: one.evictions).source)


def _vectors(profile: Profile) -> Iterator[Advice]:
    if vectors := _work(profile, Pipe.V):
        stake, worst = _blame(profile, vectors, lambda one: one.conflict_us)
        text = f"{worst.name} loses {worst.conflict_us / worst.time_us:.0%} of its time to UB's banks; align operands "
        text += "to 256 bytes, put two sources an odd multiple of that apart, and keep block strides odd"
        limits = _busiest(profile)[0] == Pipe.V
        text += "" if limits else " (V is not the busiest pipe, so expect less)"
        yield Advice("bank conflict", text, stake, worst.source)
        start_us = profile.chip.timing.vector_start_cycles / profile.chip.clock_mhz
        if short := [one for one in vectors if 2 * start_us * one.times > one.time_us]:
            stake, worst = _blame(profile, short, lambda one: start_us * (one.times - len(profile.block_spans_us)))
            text = f"{worst.name} spends most of its time starting; give each call more than its "
            text += f"{readable_bytes(256 * worst.size // worst.times)}"
            if limits:
                yield Advice("longer vectors", text, stake, worst.source)


def _scalars(profile: Profile) -> Iterator[Advice]:
    if accesses := [one for one in _work(profile, Pipe.S) if one.times > 16 * len(profile.block_spans_us)]:
        stake, worst = _blame(profile, accesses, lambda one: one.time_us)
        text = f"this line moves {worst.times:,} elements one at a time; vector instructions and copies take many"
        yield Advice("scalar loop", text, stake, worst.source)

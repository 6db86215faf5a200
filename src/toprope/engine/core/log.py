"""The log of a launch, for replay and for the profiler. Equal steps are stored once."""

from toprope.chips import Pipe
from toprope.engine.core.containers import HASH_FACTOR, append, insert, look_up
from toprope.engine.core.state import FOLD_BITS, Entry, Machine, Step, StepKind
from toprope.native.language import Pointer, address_of, array_at, at, fill_bytes, native, size_of, words_at

_IDENTITY_WORDS = Step.payload.offset // 8  # type: ignore[attr-defined]
_FOLD_REACH = 8  # entries


@native
def new_step(m: Machine, kind: int, pipe: int) -> Step:
    step = m.step
    fill_bytes(address_of(step), 0, size_of(Step))
    step.kind, step.pipe, step.site, step.region = kind, pipe, m.site, -1
    return step


@native
def _hash(words: Pointer[int], count: int) -> int:
    total, factor = 0, HASH_FACTOR
    for index in range(count):
        total += (words[index] ^ words[index] >> 32) * factor
        factor += 2 * index * 0x1E3779B97F4A7C15
    return total


@native
def _same(left: Pointer[int], right: Pointer[int], count: int) -> bool:
    difference = 0
    for index in range(count):
        difference |= left[index] ^ right[index]
    return difference == 0


@native
def _intern(m: Machine, step: Step) -> int:
    words, arguments = words_at(address_of(step)), m.bench.arguments
    argument_count = step.count if step.kind == StepKind.ROUTINE else 0
    key, attempt = _hash(words, _IDENTITY_WORDS) + _hash(arguments, argument_count), 0
    found = look_up(m.step_index, key, attempt)
    while found:
        known = array_at(Step, m.steps.data)[found - 1]
        if _same(words, words_at(address_of(known)), _IDENTITY_WORDS) and _same(
            arguments, words_at(m.payloads.data + 8 * known.payload), argument_count
        ):
            return found - 1
        attempt += 1
        found = look_up(m.step_index, key, attempt)
    step.payload = m.payloads.count
    for index in range(argument_count):
        words_at(append(m.payloads, 8))[0] = arguments[index]
    array_at(Step, append(m.steps, size_of(Step)))[0] = step
    insert(m.step_index, key, attempt, m.steps.count)
    return m.steps.count - 1


@native
def _log(m: Machine, step: Step, value: int) -> None:
    entry = at(Entry, append(m.entries, size_of(Entry)))
    entry.step, entry.value = _intern(m, step), value


@native
def log(m: Machine, value: int) -> None:
    """Log the step in hand."""
    if m.replayable or m.profiling:
        _log(m, m.step, value)


@native
def log_scalar(m: Machine, kind: int, size: int, region: int, line: int, may_fold: bool) -> None:
    """Log a scalar access for the profiler. In a loop it mostly just counts on an entry for its cache line."""
    entries, steps = array_at(Entry, m.entries.data), array_at(Step, m.steps.data)
    for index in range(m.entries.count - 1, max(m.entries.count - _FOLD_REACH * may_fold, m.turn_start) - 1, -1):
        entry = entries[index]
        known = steps[entry.step]
        if known.kind != StepKind.SCALAR_READ and known.kind != StepKind.SCALAR_WRITE:
            break
        is_alike = known.site == m.site and known.kind == kind and known.region == region and known.count == size
        if is_alike and entry.value >> FOLD_BITS == line == entry.value + 1 >> FOLD_BITS:
            entry.value += 1
            return
    step = new_step(m, kind, Pipe.S)
    step.count, step.region = size, region
    _log(m, step, line << FOLD_BITS | 1)


@native
def log_sync(m: Machine, kind: int, pipe: int, other_pipe: int, value: int) -> None:
    if m.profiling:
        step = m.sync_step
        step.kind, step.pipe, step.site, step.region, step.scalar = kind, pipe, m.site, -1, other_pipe
        _log(m, step, value)

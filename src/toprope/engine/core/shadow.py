"""Follows undefined bytes through UB. Using them is no fault until they reach an output, an address or scalar code."""

from toprope.engine.core.execute import lane_bit, split_runs
from toprope.engine.core.faults import FaultKind, fault
from toprope.engine.core.state import Access, Code, Machine, Operand, Shade, Source, Step
from toprope.isa.instruction import Trait
from toprope.native.language import at, bytes_at, fill_bytes, highest_byte, native, words_at


@native
def origin_shade(m: Machine, source: int) -> int:
    """The shade of undefined bytes that arise at the current site."""
    for shade in range(Shade.FRESH + 1, Shade.FRESH + 1 + m.origin_count):
        if m.origins[shade].site == m.site and m.origins[shade].source == source:
            return shade
    if Shade.FRESH + m.origin_count == 255:
        return Shade.FRESH
    m.origin_count += 1
    origin = m.origins[Shade.FRESH + m.origin_count]
    origin.source, origin.site = source, m.site
    return Shade.FRESH + m.origin_count


@native
def shade_of(m: Machine, access: Access) -> int:
    shade = 0
    for index in range(access.count):
        shade = max(shade, highest_byte(m.core[0].shadow + access.start + index * access.stride, access.size))
    return shade


@native
def paint(m: Machine, access: Access, shade: int) -> None:
    for index in range(access.count):
        fill_bytes(m.core[0].shadow + access.start + index * access.stride, shade, access.size)


@native
def shade_of_reads(m: Machine) -> int:
    shade = 0
    for index in range(m.access_count):
        if not m.accesses[index].writes:
            shade = max(shade, shade_of(m, m.accesses[index]))
    return shade


@native
def paint_writes(m: Machine, shade: int) -> None:
    for index in range(m.access_count):
        if m.accesses[index].writes:
            paint(m, m.accesses[index], shade)


@native
def consume(m: Machine, shade: int, as_address: int) -> None:
    """Bytes of this shade steer the kernel."""
    if shade >= Shade.DATA:
        m.replayable, m.steered = 0, 1
    if shade >= Shade.FRESH and not m.damaged:
        fault(m, FaultKind.UNDEFINED_USE, 0, shade, as_address, 0, 0, 0)


@native
def _lane_shade(m: Machine, operand: Operand, repeat: int, lane: int) -> int:
    position = lane_bit(operand, repeat, lane)
    shade = highest_byte(m.core[0].shadow + (position >> 3), operand.bits + 7 >> 3)
    if shade > Shade.FRESH and m.origins[shade].source == Source.PADDING:
        # Narrow elements are also computed a word at a time, and the last word then ends in a copy's padding.
        shade = highest_byte(m.core[0].shadow + (position >> 3), 1)
    if Shade.DATA < shade < Shade.FRESH:
        return Shade.FRESH if operand.bits == 1 and position & 7 >= Shade.FRESH - shade else Shade.DATA
    return shade


@native
def _paint_lane(m: Machine, operand: Operand, repeat: int, lane: int, shade: int) -> None:
    position, shadow = lane_bit(operand, repeat, lane), bytes_at(m.core[0].shadow)
    byte, bit = position >> 3, position & 7
    if operand.bits >= 8:
        fill_bytes(m.core[0].shadow + byte, shade, operand.bits >> 3)
    elif bit == 0:
        shadow[byte] = shade if shade >= Shade.FRESH else Shade.FRESH - operand.bits
    elif shade < Shade.FRESH:
        shadow[byte] = Shade.FRESH - bit - operand.bits


@native
def _trace_bytes(m: Machine, step: Step, repeat: int, lane: int) -> None:
    """Comparison results are combined a word at a time, of which only some bits may be defined."""
    shadow = bytes_at(m.core[0].shadow)
    for byte in range(step.operands[0].bits >> 3):
        shade = 0
        for index in range(1, step.arity):
            shade = max(shade, shadow[(lane_bit(step.operands[index], repeat, lane) >> 3) + byte])
        shadow[(lane_bit(step.operands[0], repeat, lane) >> 3) + byte] = shade


@native
def _wipes_padding(m: Machine, step: Step, repeat: int, lane: int, shade: int) -> bool:
    """Whether a defined zero multiplies padding. Padding that holds no copy of real data is NaN, and survives."""
    if shade <= Shade.FRESH or m.origins[shade].source != Source.PADDING:
        return False
    size, wipes = step.operands[0].bits >> 3, False
    for index in (1, 2):
        zero = m.core[0].ub + (lane_bit(step.operands[index], repeat, lane) >> 3)
        other = m.core[0].ub + (lane_bit(step.operands[3 - index], repeat, lane) >> 3)
        is_zero = _lane_shade(m, step.operands[index], repeat, lane) < Shade.FRESH and not highest_byte(zero, size)
        wipes |= is_zero and bytes_at(other)[size - 1] & 0x7F != 0x7F
    return wipes


@native
def _trace_lanes(m: Machine, step: Step, repeat: int, first: int, end: int) -> None:
    traits = at(Code, step.code).traits
    for lane in range(first, end):
        if traits & Trait.LOGICAL:
            _trace_bytes(m, step, repeat, lane)
            continue
        shade = unselected = 0
        if traits & Trait.SELECTS:
            position = lane_bit(step.operands[1], repeat, lane)
            unselected = 2 + (bytes_at(m.core[0].ub)[position >> 3] >> (position & 7) & 1)
        for index in range(0 if traits & Trait.READS_DESTINATION else 1, step.arity):
            if index == 0 or index != unselected:
                shade = max(shade, _lane_shade(m, step.operands[index], repeat, lane))
            elif _lane_shade(m, step.operands[index], repeat, lane) >= Shade.FRESH and shade == Shade.DATA:
                m.replayable = 0  # other data could select the undefined lane
        if traits & Trait.MULTIPLIES and _wipes_padding(m, step, repeat, lane, shade):
            shade = m.replayable = 0
        _paint_lane(m, step.operands[0], repeat, lane, max(shade, Shade.DATA))


@native
def _same_bytes(address: int, size: int) -> int:
    """How many of these bytes, from the first on, equal the first."""
    data, count = bytes_at(address), 0
    word = data[0] * 0x0101010101010101
    while count + 8 <= size and words_at(address + count)[0] == word:
        count += 8
    while count < size and data[count] == data[0]:
        count += 1
    return count


@native
def _trace_stretch(m: Machine, step: Step, repeat: int, lane: int, lanes: int) -> int:
    """Shade as many of these lanes as have alike sources, or at least one. Returns their number."""
    shadow, dst, traits, shade = m.core[0].shadow, step.operands[0], at(Code, step.code).traits, 0
    for index in range(0 if traits & Trait.READS_DESTINATION else 1, step.arity):
        source = step.operands[index]
        position = lane_bit(source, repeat, lane)
        start, size = shadow + (position >> 3), (position & 7) + lanes * source.bits + 7 >> 3
        own = highest_byte(start, size)
        if own > Shade.DATA:
            own, alike = bytes_at(start)[0], _same_bytes(start, size) * 8 - (position & 7)
            lanes = 0 if Shade.DATA < own < Shade.FRESH else min(lanes, alike // source.bits)
        shade = max(shade, own)
    target = lane_bit(dst, repeat, lane)
    whole_bytes = 0 if target & 7 else lanes * dst.bits >> 3
    is_padding = shade > Shade.FRESH and m.origins[shade].source == Source.PADDING
    looks_at_values = traits & Trait.SELECTS != 0 or (traits & Trait.MULTIPLIES != 0 and is_padding)
    if whole_bytes and not (looks_at_values and shade > Shade.DATA):
        fill_bytes(shadow + (target >> 3), shade, whole_bytes)
        return 8 * whole_bytes // dst.bits
    _trace_lanes(m, step, repeat, lane, lane + max(lanes, 1))
    return max(lanes, 1)


@native
def trace_lanewise(m: Machine, step: Step) -> None:
    """Shade each lane of the result, in stretches that grow while the sources stay alike."""
    run_count = split_runs(m.bench, step)
    for repeat in range(step.repeats):
        for run in range(run_count):
            lane, done = m.bench.runs[run].first, 0
            end = lane + m.bench.runs[run].lanes
            while lane < end:
                done = _trace_stretch(m, step, repeat, lane, min(2 * done + 128, end - lane))
                lane += done


@native
def trace_reduction(m: Machine, step: Step) -> None:
    code, dst, src, shadow = at(Code, step.code), step.operands[0], step.operands[1], m.core[0].shadow
    run_count = split_runs(m.bench, step)
    for repeat in range(step.repeats):
        result = shade = -1
        for run in range(run_count):
            lane = m.bench.runs[run].first
            end = lane + m.bench.runs[run].lanes
            while lane < end:
                if lane // code.group != result:
                    result, shade = lane // code.group, 0
                lanes = min(end, (result + 1) * code.group) - lane
                shade = max(shade, highest_byte(shadow + (lane_bit(src, repeat, lane) >> 3), lanes * src.bits >> 3))
                start = dst.address + repeat * dst.repeat_stride + result * code.result_bytes
                fill_bytes(shadow + start, shade, code.result_bytes)
                lane += lanes

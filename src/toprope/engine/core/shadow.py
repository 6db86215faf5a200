"""Follows undefined bytes through UB. Using them is no fault until they reach an output, an address or scalar code."""

from toprope.engine.core.execute import lane_bit, lane_is_on, split_runs
from toprope.engine.core.faults import FaultKind, fault
from toprope.engine.core.state import Access, Code, Machine, Operand, Shade, Step
from toprope.isa.instruction import Trait
from toprope.native.language import at, bytes_at, fill_bytes, highest_byte, native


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
        m.replayable = 0
    if shade >= Shade.FRESH and not m.damaged:
        fault(m, FaultKind.UNDEFINED_USE, 0, shade, as_address, 0, 0, 0)


@native
def _lane_shade(m: Machine, operand: Operand, repeat: int, lane: int) -> int:
    position = lane_bit(operand, repeat, lane)
    shade = highest_byte(m.core[0].shadow + (position >> 3), operand.bits + 7 >> 3)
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
def _trace_lanes(m: Machine, step: Step, repeat: int, first: int, end: int) -> None:
    traits = at(Code, step.code).traits
    for lane in range(first, end):
        shade = unselected = 0
        if traits & Trait.SELECTS:
            position = lane_bit(step.operands[1], repeat, lane)
            unselected = 2 + (bytes_at(m.core[0].ub)[position >> 3] >> (position & 7) & 1)
        for index in range(0 if traits & Trait.READS_DESTINATION else 1, step.arity):
            if index == 0 or index != unselected:
                shade = max(shade, _lane_shade(m, step.operands[index], repeat, lane))
        _paint_lane(m, step.operands[0], repeat, lane, max(shade, Shade.DATA))


@native
def trace_lanewise(m: Machine, step: Step) -> None:
    """Shade each lane of the result. Stretches whose sources are all defined take one fill."""
    shadow, dst = m.core[0].shadow, step.operands[0]
    first_source = 0 if at(Code, step.code).traits & Trait.READS_DESTINATION else 1
    run_count = split_runs(m.bench, step)
    for repeat in range(step.repeats):
        for run in range(run_count):
            lane = m.bench.runs[run].first
            end = lane + m.bench.runs[run].lanes
            while lane < end:
                lanes, shade = min(64, end - lane), 0
                for index in range(first_source, step.arity):
                    source = step.operands[index]
                    position = lane_bit(source, repeat, lane)
                    size = (position & 7) + lanes * source.bits + 7 >> 3
                    shade = max(shade, highest_byte(shadow + (position >> 3), size))
                if shade <= Shade.DATA and dst.bits >= 8:
                    fill_bytes(shadow + (lane_bit(dst, repeat, lane) >> 3), shade, lanes * dst.bits >> 3)
                else:
                    _trace_lanes(m, step, repeat, lane, lane + lanes)
                lane += lanes


@native
def trace_reduction(m: Machine, step: Step) -> None:
    code, dst = at(Code, step.code), step.operands[0]
    for repeat in range(step.repeats):
        for result in range((step.lanes + code.group - 1) // code.group):
            shade = -1
            for lane in range(result * code.group, min((result + 1) * code.group, step.lanes)):
                if not step.mask_low | step.mask_high or lane_is_on(step, lane):
                    shade = max(shade, _lane_shade(m, step.operands[1], repeat, lane))
            if shade >= 0:
                start = dst.address + repeat * dst.repeat_stride + result * code.result_bytes
                fill_bytes(m.core[0].shadow + start, shade, code.result_bytes)

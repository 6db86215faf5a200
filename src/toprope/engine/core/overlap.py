"""A vector instruction whose destination overlaps a source.

Within a repeat the two must coincide or be disjoint, and no repeat may read what an earlier one wrote. Where the lanes
differ in width, the destination may lie over source lanes that have already been read, as in a narrowing cast in place.
"""

from toprope.chips import REPEAT_BYTES
from toprope.engine.core.execute import lane_bit, split_runs
from toprope.engine.core.faults import FaultKind, fault
from toprope.engine.core.records import Use
from toprope.engine.core.state import Code, Machine, Operand, Step, StepKind
from toprope.isa.instruction import Trait
from toprope.native.language import at, fill_bytes, highest_byte, native


@native
def _end(step: Step, operand: Operand, repeat: int) -> int:
    if step.count:
        return operand.address + (step.count * operand.bits + 7 >> 3)
    return lane_bit(operand, repeat, step.lanes - 1) + operand.bits + 7 >> 3


@native
def _dense_clash(step: Step, dst: Operand, src: Operand) -> bool:
    if dst.bits == src.bits and dst.address < src.address:
        return src.address - dst.address < REPEAT_BYTES
    return step.count > 1 and (dst.address > src.address or _end(step, dst, 0) > _end(step, src, 0))


@native
def _visit(m: Machine, operand: Operand, repeat: int, run_count: int, marks: bool) -> int:
    """Mark the bytes of one repeat, or tell whether any of them is marked."""
    found = 0
    for index in range(run_count):
        run = m.bench.runs[index]
        start = lane_bit(operand, repeat, run.first) >> 3
        size = (lane_bit(operand, repeat, run.first + run.lanes - 1) + operand.bits + 7 >> 3) - start
        if marks:
            fill_bytes(m.spare_shadow + start, 1, size)
        else:
            found |= highest_byte(m.spare_shadow + start, size)
    return found


@native
def _strided_clash(m: Machine, step: Step, dst: Operand, src: Operand, accumulates: bool) -> bool:
    run_count, code = split_runs(m.bench, step), at(Code, step.code)
    size = _end(step, src, step.repeats - 1) + REPEAT_BYTES - src.address
    for repeat in range(step.repeats):
        if repeat == 0 or accumulates:
            fill_bytes(m.spare_shadow + src.address, 0, size)
        lead = lane_bit(dst, repeat, 0) - lane_bit(src, repeat, 0)
        if step.kind == StepKind.REDUCE or dst.bits < src.bits:
            overtakes = step.kind != StepKind.REDUCE and lead > 0
        elif dst.bits == src.bits:
            overtakes = lead != 0 or (dst.block_stride != src.block_stride and step.lanes * dst.bits > 256)
        else:
            overtakes = _end(step, dst, repeat) > _end(step, src, repeat) and step.lanes > 1
        if overtakes:
            _visit(m, dst, repeat, run_count, True)
        if _visit(m, src, repeat, run_count, False):
            return True
        if step.kind == StepKind.REDUCE:
            results = (step.lanes + code.group - 1) // code.group * code.result_bytes
            fill_bytes(m.spare_shadow + dst.address + repeat * dst.repeat_stride, 1, results)
        else:
            _visit(m, dst, repeat, run_count, True)
    return False


@native
def check_overlap(m: Machine, step: Step) -> None:
    """The operands must lie within the core's memory."""
    dst = step.operands[0]
    is_total = step.kind == StepKind.REDUCE and (step.count != 0 or dst.repeat_stride == 0)  # which is written last
    if is_total or m.overrun == m.stamp:
        return
    dst_end = _end(step, dst, step.repeats - 1)
    for index in range(1, step.arity):
        src = step.operands[index]
        src_end = _end(step, src, step.repeats - 1)
        if dst.address < src_end and src.address < dst_end:
            # The second source of an arithmetic instruction may gather a result, if either of them stays in place.
            is_second = index == 2 and not at(Code, step.code).traits & Trait.SELECTS
            accumulates = is_second and dst.repeat_stride * src.repeat_stride == 0
            if _dense_clash(step, dst, src) if step.count else _strided_clash(m, step, dst, src, accumulates):
                fault(m, FaultKind.OVERLAP, 0, index, dst.address, dst_end, src.address, src_end)


@native
def check_disjoint(m: Machine, repeats: int) -> None:
    """The accesses of a routine, which are tagged with their Use in `bench.runs`."""
    for target in range(m.access_count):
        for source in range(m.access_count if m.accesses[target].writes and m.overrun != m.stamp else 0):
            dst, src = m.accesses[target], m.accesses[source]
            for run in range(dst.count if m.bench.runs[source].first == Use.READ and src.count == 1 else 0):
                start = max(dst.start + run * dst.stride, src.start)
                end = min(dst.start + run * dst.stride + dst.size, src.start + src.size)
                if start < end:
                    fault(m, FaultKind.SHARED_MEMORY, 0, start, end, repeats, 0, 0)
                    return

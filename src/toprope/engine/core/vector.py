"""Lane-wise and reducing vector instructions: masks, repeats and strides, once for all of them."""

from toprope.chips import BLOCK_BYTES, REPEAT_BYTES, Pipe
from toprope.engine.core.bounds import add_access, check_local
from toprope.engine.core.clocks import begin
from toprope.engine.core.containers import ask_once
from toprope.engine.core.execute import execute, lane_bit, low_bits, split_runs
from toprope.engine.core.faults import FaultKind, Parameter, fault, in_range
from toprope.engine.core.log import log, new_step
from toprope.engine.core.overlap import check_overlap
from toprope.engine.core.races import check_races
from toprope.engine.core.records import Masking, Register, Repeats, Vector
from toprope.engine.core.shadow import (
    origin_shade,
    paint,
    paint_writes,
    shade_of,
    shade_of_reads,
    trace_lanewise,
    trace_reduction,
)
from toprope.engine.core.state import Code, Machine, Request, Shade, Source, Step, StepKind
from toprope.isa.instruction import Trait
from toprope.native.language import address_of, at, fill_bytes, native

MAX_COUNT = (1 << 31) - 1
MAX_REPEATS = 255
MAX_STRIDE = 65535
MAX_REPEAT_LANES = 1 << 20  # more than fit in UB


@native
def find_code(m: Machine, instruction: int, mode: int, dtypes: int) -> int:
    """The address of a variant's Code, or 0. `dtypes` holds a byte for each tensor: its code, plus one."""
    key = instruction | (mode & 0xFF) << 16 | m.core[0].registers[Register.SATURATION] << 24
    address = ask_once(m, Request.CODE, key, dtypes)
    if address and not at(Code, address).body:
        fault(m, FaultKind.NO_VARIANT, 0, key, dtypes, 0, 0, 0)
        return 0
    return address


@native
def set_mask(m: Machine, masking: int, low: int, high: int, site: int) -> None:
    registers, sites = m.core[0].registers, m.core[0].register_sites
    if masking == Masking.COUNT:
        low = high = -1
        registers[Register.MASK_COUNTS] = sites[Register.MASK_COUNTS] = 0
    elif masking == Masking.LEADING and not registers[Register.MASK_COUNTS]:
        in_range(m, Parameter.MASK, low, 0, MAX_COUNT)
        low, high = low_bits(low), low_bits(low - 64)
    registers[Register.MASK_LOW], registers[Register.MASK_HIGH] = low, high
    sites[Register.MASK_LOW] = site if low != -1 else 0


@native
def _list_accesses(m: Machine, record: Vector, step: Step) -> bool:
    code, usable, run_count = at(Code, step.code), True, split_runs(m.bench, step)
    if run_count > 1 and step.kind == StepKind.LANEWISE:
        ask_once(m, Request.REPEATS_BODY, step.code, 0)
    for index in range(step.arity):
        operand, tensor = step.operands[index], record.tensors[index]
        # The runs are cut for all operands alike, but under a plain mask this one's may be neighbours, or the same.
        in_one_piece = operand.block_stride <= BLOCK_BYTES and not step.mask_low | step.mask_high
        for run in range(1 if in_one_piece else run_count):
            first = m.bench.runs[run].first
            lanes = m.bench.runs[run].lanes
            if in_one_piece and run_count > 1:
                lanes = step.lanes if operand.block_stride else min(step.lanes, 8 * BLOCK_BYTES // operand.bits)
            last = first + lanes - 1
            start, end = lane_bit(operand, 0, first) >> 3, lane_bit(operand, 0, last) + operand.bits + 7 >> 3
            if index == 0 and code.traits & Trait.TOTALS:
                start, end = operand.address, operand.address + code.result_bytes
            elif index == 0 and step.kind == StepKind.REDUCE:
                start = operand.address + first // code.group * code.result_bytes
                end = operand.address + (last // code.group + 1) * code.result_bytes
            usable &= add_access(m, tensor, index, start, end - start, step.repeats, operand.repeat_stride, index == 0)
    repeats = max(step.repeats, (step.count + code.lanes - 1) // code.lanes)
    if step.arity < record.arity and repeats > 1:  # scratch, for a value and an index from each repeat
        scratch = record.tensors[step.arity]
        usable &= add_access(m, scratch, step.arity, scratch.address, repeats * code.bits[0] >> 2, 1, 0, 1)
    return usable


@native
def _trace_total(m: Machine, step: Step, shade: int) -> None:
    for index in range(m.access_count):
        if m.accesses[index].writes:
            paint(m, m.accesses[index], origin_shade(m, Source.SCRATCH))
    fill_bytes(m.core[0].shadow + step.operands[0].address, shade, at(Code, step.code).result_bytes)


@native
def _perform(m: Machine, record: Vector, step: Step) -> None:
    m.access_count = 0
    if not _list_accesses(m, record, step):
        m.damaged = 1
        return
    check_overlap(m, step)
    check_races(m, Pipe.V)
    shade = shade_of_reads(m)
    if at(Code, step.code).traits & Trait.READS_DESTINATION:
        for index in range(m.access_count):
            shade = max(shade, shade_of(m, m.accesses[index]) if m.accesses[index].writes else 0)
    if step.kind == StepKind.REDUCE:
        fill_bytes(m.core[0].shadow + at(Code, step.code).register, shade, 8)
    if step.arity < record.arity:
        _trace_total(m, step, shade)
    elif shade <= Shade.DATA or at(Code, step.code).traits & Trait.TOTALS:
        paint_writes(m, shade)
    elif step.kind == StepKind.REDUCE:
        trace_reduction(m, step)
    else:
        trace_lanewise(m, step)
    log(m, 0)
    execute(m.bench, step, 0)


@native
def _read_strides(m: Machine, step: Step, repeats: Repeats) -> int:
    """Returns -1 if a stride is out of range, 1 if the repeats lie end to end, and otherwise 0."""
    code, dense = at(Code, step.code), 1
    for index in range(step.arity):
        operand, strides = step.operands[index], repeats.strides[index]
        if operand.bits > 1:
            if not in_range(m, Parameter.BLOCK_STRIDE, strides.block, 0, MAX_STRIDE):
                return -1
            if not in_range(m, Parameter.REPEAT_STRIDE, strides.repeat, 0, MAX_STRIDE):
                return -1
            operand.block_stride, operand.repeat_stride = strides.block * BLOCK_BYTES, strides.repeat * BLOCK_BYTES
        if operand.block_stride != BLOCK_BYTES or 8 * operand.repeat_stride != code.lanes * operand.bits:
            dense = 0
    if code.traits & Trait.TOTALS:
        step.operands[0].repeat_stride = 0
    elif step.kind == StepKind.REDUCE:
        step.operands[0].repeat_stride = repeats.strides[0].repeat * (code.lanes // code.group) * code.result_bytes
        return 0
    return dense


@native
def _perform_counted(m: Machine, record: Vector, step: Step, count: int, dense: int) -> None:
    code = at(Code, step.code)
    if not in_range(m, Parameter.COUNT, count, 0, MAX_COUNT):
        m.damaged = 1
        return
    if code.traits & Trait.WHOLE_REPEATS and count % code.lanes:
        lane_bytes = REPEAT_BYTES // code.lanes
        fault(m, FaultKind.DROPPED_TAIL, 0, count * lane_bytes, count // code.lanes * REPEAT_BYTES, REPEAT_BYTES, 0, 0)
        count, m.damaged = count - count % code.lanes, 1
    if dense and not code.traits & Trait.REUSES_BITS:
        step.count, step.repeats = count, 1
        if count:
            _perform(m, record, step)
        return
    step.repeats = count // code.lanes
    if step.repeats:
        _perform(m, record, step)
    if count % code.lanes:
        for index in range(step.arity):
            step.operands[index].address += step.repeats * step.operands[index].repeat_stride
        step.lanes, step.repeats = count % code.lanes, 1
        _perform(m, record, step)


@native
def _perform_long_repeats(m: Machine, record: Vector, step: Step, lanes: int) -> None:
    """Each repeat goes on, block after block, for this many lanes."""
    most = at(Code, step.code).lanes
    for first in range(0, lanes if step.repeats else 0, most):
        step.lanes = min(most, lanes - first)
        _perform(m, record, step)
        for index in range(step.arity):
            step.operands[index].address += 8 * step.operands[index].block_stride


@native
def _perform_masked(m: Machine, record: Vector, step: Step, repeats: Repeats) -> None:
    code, registers = at(Code, step.code), m.core[0].registers
    if record.masking != Masking.REGISTER and not code.traits & Trait.WHOLE_REPEATS:
        set_mask(m, record.masking, record.mask, repeats.mask_high, 0)
    dense = _read_strides(m, step, repeats)
    counts = registers[Register.MASK_COUNTS] != 0 and not code.traits & Trait.WHOLE_REPEATS
    if dense >= 0 and counts and not code.traits & Trait.COUNTS_EACH_REPEAT:
        _perform_counted(m, record, step, registers[Register.MASK_LOW], dense)
        return
    most = MAX_COUNT if code.traits & Trait.TOTALS else MAX_REPEATS
    if dense < 0 or not in_range(m, Parameter.REPEAT_TIME, repeats.count, 0, most):
        m.damaged = 1
        return
    step.repeats = repeats.count
    if counts:
        if in_range(m, Parameter.MASK, registers[Register.MASK_LOW], 0, MAX_REPEAT_LANES):
            _perform_long_repeats(m, record, step, registers[Register.MASK_LOW])
        return
    low, high = low_bits(code.lanes), low_bits(code.lanes - 64)
    if not code.traits & Trait.WHOLE_REPEATS:
        low, high = low & registers[Register.MASK_LOW], high & registers[Register.MASK_HIGH]
    leading = _trailing_ones(low) + (_trailing_ones(high) if low == -1 else 0)
    if low == low_bits(leading) and high == low_bits(leading - 64):
        step.lanes = leading
    else:
        step.mask_low, step.mask_high = low, high
    if dense and not step.mask_low | step.mask_high and (step.lanes == code.lanes or step.repeats == 1):
        step.count, step.repeats, step.lanes = step.lanes * step.repeats, 1, code.lanes
        if step.count == 0:
            return
    if step.lanes and step.repeats:
        _perform(m, record, step)


@native
def _trailing_ones(word: int) -> int:
    count = 0
    for width in (32, 16, 8, 4, 2, 1, 1):
        if word >> count & low_bits(width) == low_bits(width):
            count += width
    return count


@native
def issue_vector(m: Machine, record: Vector) -> None:
    dtypes = 0
    for index in range(record.arity):
        dtypes |= record.tensors[index].dtype + 1 << 8 * index
    address = find_code(m, record.instruction, record.mode, dtypes)
    if not address:
        m.damaged = 1
        return
    code = at(Code, address)
    begin(m, Pipe.V)
    step = new_step(m, StepKind.REDUCE if code.traits & Trait.REDUCES else StepKind.LANEWISE, Pipe.V)
    step.code, step.arity, step.lanes = address, record.arity, code.lanes
    step.scalar = m.core[0].registers[Register.DEQ_SCALE] if code.traits & Trait.DEQ_SCALE else record.scalar
    if code.traits & Trait.DEQ_SCALE and not m.core[0].register_sites[Register.DEQ_SCALE]:
        fault(m, FaultKind.NO_DEQ_SCALE, 0, 0, 0, 0, 0, 0)
    for index in range(record.arity):
        if not check_local(m, record.tensors[index], index, BLOCK_BYTES if index else code.result_alignment):
            m.damaged = 1
            return
        operand = step.operands[index]
        operand.address, operand.bits, operand.block_stride = (
            record.tensors[index].address,
            code.bits[index],
            BLOCK_BYTES,
        )
        operand.repeat_stride = 0 if index == 1 and code.traits & Trait.REUSES_BITS else code.lanes * operand.bits >> 3
    if code.traits & Trait.TOTALS:
        step.arity, step.operands[0].repeat_stride = 2, 0
    if record.masking == Masking.COUNT:
        set_mask(m, Masking.COUNT, 0, 0, 0)
        _perform_counted(m, record, step, record.mask, 1)
    else:
        _perform_masked(m, record, step, at(Repeats, address_of(record.tensors[record.arity])))

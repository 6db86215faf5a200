"""DataCopy and DataCopyPad, between global memory and UB and within UB."""

from toprope.chips import BLOCK_BYTES, Pipe
from toprope.engine.core.bounds import add_access, check_local
from toprope.engine.core.clocks import begin
from toprope.engine.core.execute import execute, move
from toprope.engine.core.faults import FaultKind, Parameter, fault, in_range
from toprope.engine.core.global_memory import access_global, read_shades, region_at, region_number, write_shades
from toprope.engine.core.log import log, new_step
from toprope.engine.core.races import check_races
from toprope.engine.core.records import Copy, Op, Register, Tensor
from toprope.engine.core.shadow import origin_shade
from toprope.engine.core.state import Fill, GmUse, Machine, Shade, Source, Step, StepKind
from toprope.engine.core.vector import MAX_COUNT, find_code
from toprope.native.language import bytes_at, fill_bytes, highest_byte, native

MAX_BURSTS = 4095
MAX_BLOCKS = 65535
MAX_PADDED_BYTES = (1 << 21) - 1
MAX_PADDED_GAP = (1 << 32) - 1


@native
def _read_padding(m: Machine, record: Copy, step: Step) -> bool:
    size, core = step.operands[0].bits + 7 >> 3, m.core[0]
    step.left, right = record.left_padding * size, record.right_padding * size
    step.right = right + (-(step.left + step.count + right) & BLOCK_BYTES - 1)
    if not record.is_pad and core.register_sites[Register.PAD_VALUE]:
        step.scalar = core.registers[Register.PAD_VALUE]
    elif not step.left | right:
        step.fill = Fill.FIRST_ELEMENT
    elif record.is_pad:
        step.scalar = record.padding_value
    else:
        step.fill, step.scalar = Fill.POISON, -1
    return in_range(m, Parameter.PADDING_BYTES, step.left, 0, BLOCK_BYTES) and in_range(
        m, Parameter.PADDING_BYTES, right, 0, BLOCK_BYTES
    )


@native
def _read_bursts(m: Machine, record: Copy, step: Step) -> bool:
    """Fill in the size, number and strides of the bursts. False if a parameter is out of range."""
    dst, src = step.operands[0], step.operands[1]
    if record.op == Op.COPY:
        size = record.count * dst.bits >> 3
        step.count, step.repeats = size & -BLOCK_BYTES, 1
        if not in_range(m, Parameter.COUNT, record.count, 0, MAX_COUNT):
            return False
        if size != step.count:
            fault(m, FaultKind.DROPPED_TAIL, 0, size, step.count, BLOCK_BYTES, 0, 0)
            m.damaged = 1
        return True
    padded = record.op == Op.COPY_PAD
    max_gap = MAX_PADDED_GAP if padded else MAX_BLOCKS
    valid = in_range(m, Parameter.BLOCK_COUNT, record.count, 0, MAX_BURSTS)
    valid &= in_range(m, Parameter.BLOCK_LEN, record.length, 0, MAX_PADDED_BYTES if padded else MAX_BLOCKS)
    if record.count > 1:
        valid &= in_range(m, Parameter.SRC_STRIDE, record.src_gap, 0, max_gap)
        valid &= in_range(m, Parameter.DST_STRIDE, record.dst_gap, 0, max_gap)
    step.count, step.repeats = record.length * (1 if padded else BLOCK_BYTES), record.count
    if padded and step.kind == StepKind.LOAD:
        valid &= _read_padding(m, record, step)
    if step.repeats > 1:
        in_ub = step.left + step.count + step.right + BLOCK_BYTES - 1 & -BLOCK_BYTES
        dst.repeat_stride = in_ub + record.dst_gap * BLOCK_BYTES
        src.repeat_stride = in_ub + record.src_gap * BLOCK_BYTES
        if padded and step.kind == StepKind.LOAD:
            src.repeat_stride = step.count + record.src_gap
        elif padded:
            dst.repeat_stride = step.count + record.dst_gap
    return valid


@native
def _list_local(m: Machine, tensor: Tensor, step: Step, index: int) -> bool:
    operand = step.operands[index]
    operand.address = tensor.address
    if step.right:  # padding to the end of a block stays inside the buffer, whatever the tensor's stated size
        tensor.end = tensor.end + BLOCK_BYTES - 1 & -BLOCK_BYTES
    size = step.left + step.count + step.right
    return check_local(m, tensor, index, BLOCK_BYTES) and add_access(
        m, tensor, index, tensor.address, size, step.repeats, operand.repeat_stride, index == 0
    )


@native
def _shade_load(m: Machine, step: Step, src: Tensor, beyond: int) -> None:
    padding = origin_shade(m, Source.PADDING) if step.fill != Fill.VALUE and step.left | step.right else Shade.CONSTANT
    for burst in range(step.repeats):
        source = src.address + burst * step.operands[1].repeat_stride
        shadow = m.core[0].shadow + step.operands[0].address + burst * step.operands[0].repeat_stride + step.left
        first, end = max(source, m.bench.low), min(source + step.count, m.bench.high)
        if end - first != step.count:
            fill_bytes(shadow, beyond, step.count)
        if end > first:
            read_shades(m, region_at(m, region_number(src)), first, end, shadow + first - source)
        if step.left | step.right:
            fill_bytes(shadow - step.left, padding, step.left)
            fill_bytes(shadow + step.count, padding, step.right)


@native
def _shade_store(m: Machine, step: Step, dst: Tensor) -> None:
    number = region_number(dst)
    for burst in range(step.repeats):
        target = dst.address + burst * step.operands[0].repeat_stride
        first, end = max(target, m.bench.low), min(target + step.count, m.bench.high)
        shadow = m.core[0].shadow + step.operands[1].address + burst * step.operands[1].repeat_stride + first - target
        if end > first and step.code:  # an atomic result is as undefined as either of its operands
            combined = bytes_at(m.spare_shadow)
            read_shades(m, region_at(m, number), first, end, m.spare_shadow)
            if max(highest_byte(m.spare_shadow, end - first), highest_byte(shadow, end - first)) >= Shade.FRESH:
                for index in range(end - first):
                    combined[index] = max(combined[index], bytes_at(shadow)[index])
                write_shades(m, number, first, end, m.spare_shadow)
        elif end > first:
            write_shades(m, number, first, end, shadow)


@native
def _copy(m: Machine, record: Copy) -> bool:
    dst, src, registers = record.dst, record.src, m.core[0].registers
    kind, pipe = StepKind.MOVE, Pipe.V
    if src.lease < 0 <= dst.lease:
        kind, pipe = StepKind.LOAD, Pipe.MTE2
    elif dst.lease < 0:
        kind, pipe = StepKind.STORE, Pipe.MTE3
    begin(m, pipe)
    step = new_step(m, kind, pipe)
    step.arity = 2
    step.operands[0].bits = step.operands[1].bits = m.dtype_bits[dst.dtype]
    if dst.dtype != src.dtype and dst.lease and src.lease:
        fault(m, FaultKind.MIXED_TYPES, 0, dst.dtype, src.dtype, 0, 0, 0)
    if not _read_bursts(m, record, step):
        return False
    if step.count == 0 or step.repeats == 0:
        return True
    if (kind != StepKind.LOAD and not _list_local(m, src, step, 1)) or (
        kind != StepKind.STORE and not _list_local(m, dst, step, 0)
    ):
        return False
    if kind == StepKind.STORE and registers[Register.ATOMIC]:
        step.code = find_code(m, registers[Register.ATOMIC], 0, (registers[Register.ATOMIC_TYPE] + 1) * 0x101)
        m.has_atomics = 1
    check_races(m, pipe)
    if kind == StepKind.MOVE:
        move(step, m.core[0].shadow)
        log(m, 0)
        execute(m.bench, step, 0)
        return True
    loads = kind == StepKind.LOAD
    outside = src if loads else dst
    use = GmUse.READ if loads else GmUse.ATOMIC if step.code else GmUse.WRITE
    stride = step.operands[loads].repeat_stride
    beyond = access_global(m, outside, pipe, use, outside.address, step.count, step.repeats, stride)
    if loads:
        _shade_load(m, step, src, beyond)
    else:
        _shade_store(m, step, dst)
    step.region = ~outside.lease
    log(m, outside.address - m.bench.low)
    execute(m.bench, step, outside.address)
    return True


@native
def issue_copy(m: Machine, record: Copy) -> None:
    if not _copy(m, record):
        m.damaged = 1

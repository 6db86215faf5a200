"""Executes steps. A first launch and a replay both come here, so they cannot disagree."""

from toprope.chips import BLOCK_BYTES
from toprope.engine.core.state import Bench, Code, Fill, Operand, Step, StepKind
from toprope.engine.memory import POISON
from toprope.native.language import address_of, at, bytes_at, call, copy_bytes, fill_bytes, native, transfer, words_at


@native
def _lane_is_on(step: Step, lane: int) -> bool:
    return (step.mask_low if lane < 64 else step.mask_high) >> (lane & 63) & 1 == 1


@native
def low_bits(count: int) -> int:
    return 0 if count <= 0 else -1 if count >= 64 else (1 << count) - 1


@native
def split_runs(bench: Bench, step: Step) -> int:
    """Fill `bench.runs` with the runs of one repeat, and count them. A dense step is one run, in one repeat."""
    if step.count:
        bench.runs[0].first, bench.runs[0].lanes = 0, step.count
        return 1
    span, scattered = step.lanes, step.mask_low | step.mask_high
    for index in range(step.arity):
        if step.operands[index].block_stride != BLOCK_BYTES:
            span = min(span, 8 * BLOCK_BYTES // step.operands[index].bits)
    lane = count = 0
    while lane < step.lanes:
        end = min(step.lanes, (lane // span + 1) * span)
        if scattered:
            limit, end = end, lane
            while end < limit and _lane_is_on(step, end):
                end += 1
        if end > lane:
            bench.runs[count].first, bench.runs[count].lanes = lane, end - lane
            count += 1
        lane = max(end, lane + 1)
    return count


@native
def lane_bit(operand: Operand, repeat: int, lane: int) -> int:
    """Where a lane starts in UB, in bits."""
    offset = lane * operand.bits
    return 8 * (operand.address + repeat * operand.repeat_stride + (offset >> 8) * operand.block_stride) + (
        offset & 255
    )


@native
def _by_repeats(bench: Bench, step: Step) -> None:
    arguments = bench.arguments
    arguments[0], arguments[1], arguments[2] = step.mask_low, step.mask_high, step.scalar
    if not step.mask_low | step.mask_high:
        arguments[0], arguments[1] = low_bits(step.lanes), low_bits(step.lanes - 64)
    for index in range(step.arity):
        operand = step.operands[index]
        arguments[3 + 3 * index] = bench.ub + operand.address
        arguments[4 + 3 * index], arguments[5 + 3 * index] = operand.block_stride, operand.repeat_stride
    call(at(Code, step.code).repeats_body, address_of(arguments), step.repeats)


@native
def _lanewise(bench: Bench, step: Step) -> None:
    body, run_count = at(Code, step.code).body, split_runs(bench, step)
    if run_count > 1 and at(Code, step.code).repeats_body:
        _by_repeats(bench, step)
        return
    bench.arguments[step.arity] = step.scalar
    for repeat in range(step.repeats):
        for run in range(run_count):
            for index in range(step.arity):
                bench.arguments[index] = 8 * bench.ub + lane_bit(step.operands[index], repeat, bench.runs[run].first)
            call(body, address_of(bench.arguments), bench.runs[run].lanes)


@native
def _reduce(bench: Bench, step: Step) -> None:
    arguments, dst, src, code = bench.arguments, step.operands[0], step.operands[1], at(Code, step.code)
    arguments[1], arguments[2], arguments[3] = bench.ub + src.address, dst.repeat_stride, src.repeat_stride
    arguments[4], arguments[7], arguments[8] = src.block_stride, bench.ub + code.register, 0
    lanes = step.lanes
    if step.count:  # a total of consecutive lanes: all but its last repeat go only into the register
        whole = (step.count - 1) // code.lanes
        arguments[0], arguments[5], arguments[6] = arguments[7], -1, -1
        call(code.body, address_of(arguments), whole)
        arguments[1] += whole * src.repeat_stride
        arguments[8], lanes = whole, step.count - whole * code.lanes
    arguments[0], arguments[5], arguments[6] = bench.ub + dst.address, step.mask_low, step.mask_high
    if not step.mask_low | step.mask_high:
        arguments[5], arguments[6] = low_bits(lanes), low_bits(lanes - 64)
    call(code.body, address_of(arguments), step.repeats)


@native
def _pad(start: int, size: int, pattern: int) -> None:
    """`pattern` is a word of equal elements."""
    end = start + size
    while start + 8 <= end:
        words_at(start)[0] = pattern
        start += 8
    if size >= 8:
        words_at(end - 8)[0] = pattern
        return
    for index in range(size):
        bytes_at(start)[index] = pattern >> 8 * index


@native
def _copy_burst(destination: int, source: int, size: int) -> None:
    if size == 4:  # a transpose moves single elements, for which a call would cost more than the copy
        copy_bytes(destination, source, 4)
    elif size == 2:
        copy_bytes(destination, source, 2)
    else:
        transfer(destination, source, size)


@native
def _load(bench: Bench, step: Step, address: int) -> None:
    bits, ones = step.operands[0].bits, 1  # `ones` has a 1 in each element of a word
    element = low_bits(bits)
    while bits < 64:
        ones, bits = ones | ones << bits, 2 * bits
    for burst in range(step.repeats):
        source = address + burst * step.operands[1].repeat_stride
        target = bench.ub + step.operands[0].address + burst * step.operands[0].repeat_stride + step.left
        first, end = max(source, bench.low), min(source + step.count, bench.high)
        if end - first != step.count:
            fill_bytes(target, POISON, step.count)
        if end > first:
            _copy_burst(target + first - source, first, end - first)
        if step.left | step.right:
            value = words_at(target)[0] if step.fill == Fill.FIRST_ELEMENT else step.scalar
            _pad(target - step.left, step.left, (value & element) * ones)
            _pad(target + step.count, step.right, (value & element) * ones)


@native
def _store(bench: Bench, step: Step, address: int) -> None:
    for burst in range(step.repeats):
        target = address + burst * step.operands[0].repeat_stride
        first, end = max(target, bench.low), min(target + step.count, bench.high)
        source = bench.ub + step.operands[1].address + burst * step.operands[1].repeat_stride + first - target
        if end > first and step.code:
            atomic = at(Code, step.code)
            bench.arguments[0], bench.arguments[1] = 8 * first, 8 * source
            call(atomic.body, address_of(bench.arguments), 8 * (end - first) // atomic.bits[0])
        elif end > first:
            _copy_burst(first, source, end - first)


@native
def move(step: Step, memory: int) -> None:
    dst, src = step.operands[0], step.operands[1]
    for burst in range(step.repeats):
        target = memory + dst.address + burst * dst.repeat_stride
        copy_bytes(target, memory + src.address + burst * src.repeat_stride, step.count)


@native
def execute(bench: Bench, step: Step, address: int) -> int:
    """`address` is that of a copy's global memory, or of a routine's arguments."""
    if step.kind == StepKind.LANEWISE:
        _lanewise(bench, step)
    elif step.kind == StepKind.LOAD:
        _load(bench, step, address)
    elif step.kind == StepKind.STORE:
        _store(bench, step, address)
    elif step.kind == StepKind.REDUCE:
        _reduce(bench, step)
    elif step.kind == StepKind.MOVE:
        move(step, bench.ub)
    elif step.kind == StepKind.SCALAR_WRITE:
        bench.arguments[0] = step.scalar
        copy_bytes(bench.ub + step.operands[0].address, address_of(bench.arguments), step.count)
    elif step.kind == StepKind.ROUTINE:
        return call(at(Code, step.code).body, address, bench.ub, bench.ub)
    return 0

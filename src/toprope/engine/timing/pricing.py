"""What each distinct step costs. Vector instructions pay for their repeats and for conflicts between UB's banks."""

from toprope.chips import BLOCK_BYTES, REPEAT_BYTES, Pipe
from toprope.engine.core.containers import insert, look_up
from toprope.engine.core.state import Code, Operand, Step, StepKind
from toprope.engine.timing.state import BANK_GROUPS, ONE, Timer
from toprope.native.language import address_of, at, fill_bytes, free, native

_BANK_BYTES = 1 << 16  # of addresses that share one bank in each group


@native
def group_steps(t: Timer) -> int:
    """Give each step its tally, and count the tallies."""
    count = 0
    for index in range(t.step_count):
        step = t.steps[index]
        other = step.scalar if step.kind == StepKind.WAIT else step.region >= 0
        key = step.site << 16 | step.kind << 8 | step.pipe << 4 | other
        number = look_up(t.tally_index, key, step.code)
        if not number:
            t.tallies[count].step = index
            number = count = count + 1
            insert(t.tally_index, key, step.code, number)
        t.prices[index].tally = number - 1
    free(address_of(t.tally_index.slots))
    return count


@native
def _touch(t: Timer, operand: Operand, blocks: int, repeat: int, writes: int) -> int:
    """Count an operand's blocks of one repeat in their groups. Returns a bit for each bank that they are in."""
    banks = 0
    for block in range(blocks if operand.block_stride else min(blocks, 1)):
        address = operand.address + repeat * operand.repeat_stride + block * operand.block_stride
        group = address // BLOCK_BYTES & BANK_GROUPS - 1
        t.group_use[writes * BANK_GROUPS + group] += 1
        banks |= 1 << (address // _BANK_BYTES & 3) * BANK_GROUPS + group
    return banks


@native
def _repeat_time(t: Timer, step: Step, repeats: int, ideal: int) -> int:
    """The mean time of a repeat that takes `ideal` without conflicts. Addresses come round within 16 repeats.

    A group serves one read and one write in a cycle, but not in the same bank. The writes may slip by one repeat.
    """
    samples, in_step, slipped, written = min(repeats, BANK_GROUPS), 0, 0, 0
    lanes = min(step.lanes, step.count) if step.count else step.lanes
    for repeat in range(samples):
        fill_bytes(address_of(t.group_use), 0, 16 * BANK_GROUPS)
        read, written_before, written = 0, written, 0
        for index in range(step.arity if step.kind == StepKind.LANEWISE else 2):
            operand = step.operands[index]
            blocks = -(-lanes * operand.bits // (8 * BLOCK_BYTES)) if operand.bits > 1 else 0
            if index and (operand.repeat_stride or not repeat) and not _is_read_already(step, index):
                read |= _touch(t, operand, blocks, repeat, 0)
            elif not index and step.kind == StepKind.LANEWISE:
                written = _touch(t, operand, blocks, repeat, 1)
        cycles = 1
        for group in range(2 * BANK_GROUPS):
            cycles = max(cycles, t.group_use[group])
        in_step += max(cycles * ideal, 2 * ONE if read & written else 0)
        slipped += max(cycles * ideal, 2 * ONE if read & written_before else 0)
    return min(in_step, slipped) // samples


@native
def _is_read_already(step: Step, index: int) -> bool:
    """Whether a source is the same as the one before it, as in x * x."""
    this, last = step.operands[index], step.operands[index - 1]
    return index > 1 and this.address == last.address and this.repeat_stride == last.repeat_stride


@native
def price_steps(t: Timer) -> None:
    for index in range(t.step_count):
        step, price = t.steps[index], t.prices[index]
        if step.kind == StepKind.LOAD or step.kind == StepKind.STORE:
            price.size = step.count * step.repeats
            price.time = ONE * price.size // REPEAT_BYTES
        elif step.pipe == Pipe.V and step.kind <= StepKind.MOVE:
            price.size = step.repeats
            repeat = ideal = t.tallies[price.tally].repeat
            if step.kind == StepKind.MOVE:
                price.size *= -(-step.count // REPEAT_BYTES)
            elif step.kind != StepKind.ROUTINE:
                price.size = -(-step.count // at(Code, step.code).lanes) if step.count else step.repeats
                repeat = _repeat_time(t, step, max(price.size, 1), ideal)
            price.time = t.costs.vector_start + price.size * repeat
            price.conflict_time = price.size * (repeat - ideal)

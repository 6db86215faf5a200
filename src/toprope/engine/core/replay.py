"""Runs a recorded launch with no checks. Threads share a job, and each takes its next task."""

from toprope.engine.core.forwarding import Desk, Reach, execute_lazily
from toprope.engine.core.records import UNCACHED
from toprope.engine.core.state import MEMORY_BYTES, Entry, Step, StepKind
from toprope.native.language import Pointer, Struct, address_of, at, call, fetch_add, native, size_of, words_at

# An operand of a fused loop is one word: its region, the bytes in one lane, and its offset.
REGION_SHIFT, WIDTH_SHIFT = 48, 44
LINE_BYTES = 64
_WORTH_ALIGNING = 128  # lanes


class Loop(Struct):
    """A fused loop. Its inputs, outputs and scalars follow."""

    body: int
    streaming_body: int  # 0, or a twin whose stores bypass the caches and must be aligned to whole lines
    lanes: int
    inputs: int
    operands: int
    scalars: int


class Task(Struct):
    first: int  # entries of the log, or words of `loops`
    end: int
    slot: int  # which UB the entries work in


class Plan(Struct):
    tasks: Pointer[Task]
    task_count: int
    loops: Pointer[int]  # null unless the launch is fused
    entries: Pointer[Entry]
    steps: Pointer[Step]
    reaches: Pointer[Reach]  # one for each step
    payloads: Pointer[int]
    sizes: Pointer[int]  # of the regions


@native
def _run_loop(loop: Loop, starts: Pointer[int], arguments: Pointer[int]) -> None:
    words = words_at(address_of(loop) + size_of(Loop))
    for index in range(loop.operands):
        arguments[index] = 8 * (starts[words[index] >> REGION_SHIFT] + (words[index] & (1 << WIDTH_SHIFT) - 1))
    for index in range(loop.operands, loop.operands + loop.scalars):
        arguments[index] = words[index]
    if loop.lanes < _WORTH_ALIGNING:
        call(loop.body, address_of(arguments), loop.lanes)
        return
    # Arrays from one allocator are equally far from a line, so a short head aligns them all.
    head = (-(arguments[loop.inputs] >> 3) & LINE_BYTES - 1) // (words[loop.inputs] >> WIDTH_SHIFT & 15)
    call(loop.body, address_of(arguments), head)
    misaligned = 0
    for index in range(loop.operands):
        arguments[index] += 8 * head * (words[index] >> WIDTH_SHIFT & 15)
        misaligned |= arguments[index] & 8 * LINE_BYTES - 1 if index >= loop.inputs else 0
    body = loop.streaming_body if loop.streaming_body and not misaligned else loop.body
    call(body, address_of(arguments), loop.lanes - head)


@native
def _run_loops(words: Pointer[int], task: Task, starts: Pointer[int], arguments: Pointer[int]) -> None:
    place = task.first
    while place < task.end:
        loop = at(Loop, address_of(words) + 8 * place)
        _run_loop(loop, starts, arguments)
        place += (size_of(Loop) >> 3) + loop.operands + loop.scalars


@native
def _run_steps(plan: Plan, task: Task, starts: Pointer[int], desk: Desk) -> None:
    bench, memory = desk.bench, desk.bench.ub
    desk.pending_count = 0
    bench.ub += task.slot * MEMORY_BYTES
    for index in range(task.first, task.end):
        step, address = plan.steps[plan.entries[index].step], plan.entries[index].value
        if step.kind == StepKind.ROUTINE:
            address = address_of(plan.payloads) + 8 * step.payload
        elif step.region >= 0:
            bench.low = starts[step.region & UNCACHED - 1]
            bench.high = bench.low + plan.sizes[step.region & UNCACHED - 1]
            address += bench.low
        execute_lazily(desk, step, plan.reaches[plan.entries[index].step], address)
    bench.ub = memory


@native
def replay(plan: Plan, starts: Pointer[int], desk: Desk, counter: int) -> int:
    """`starts` are the regions' addresses. `counter` is the address of the next task's number, or 0 to run them all."""
    number = fetch_add(counter, 1) if counter else 0
    while number < plan.task_count:
        if address_of(plan.loops):
            _run_loops(plan.loops, plan.tasks[number], starts, desk.bench.arguments)
        else:
            _run_steps(plan, plan.tasks[number], starts, desk)
        number = fetch_add(counter, 1) if counter else number + 1
    return 0

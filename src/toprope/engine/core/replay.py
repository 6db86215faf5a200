"""Runs a recorded launch with no checks. Threads share a job, and each takes its next task."""

from toprope.engine.core.execute import execute
from toprope.engine.core.records import UNCACHED
from toprope.engine.core.state import MEMORY_BYTES, Bench, Entry, Step, StepKind
from toprope.native.language import Pointer, Struct, address_of, call, fetch_add, native

REGION_SHIFT = 48  # an operand of a fused loop is its region, shifted by this, plus its offset
LOOP_HEADER = 4  # a fused loop's words: its body, its lanes, and how many operands and scalars follow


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
    payloads: Pointer[int]
    sizes: Pointer[int]  # of the regions


@native
def _run_loops(words: Pointer[int], task: Task, starts: Pointer[int], arguments: Pointer[int]) -> None:
    place = task.first
    while place < task.end:
        body, lanes, operands, scalars = words[place], words[place + 1], words[place + 2], words[place + 3]
        place += LOOP_HEADER
        for index in range(operands + scalars):
            word = words[place + index]
            if index < operands:
                word = 8 * (starts[word >> REGION_SHIFT] + (word & (1 << REGION_SHIFT) - 1))
            arguments[index] = word
        call(body, address_of(arguments), lanes)
        place += operands + scalars


@native
def _run_steps(plan: Plan, task: Task, starts: Pointer[int], bench: Bench) -> None:
    memory = bench.ub
    bench.ub += task.slot * MEMORY_BYTES
    for index in range(task.first, task.end):
        step, address = plan.steps[plan.entries[index].step], plan.entries[index].value
        if step.kind == StepKind.ROUTINE:
            address = address_of(plan.payloads) + 8 * step.payload
        elif step.region >= 0:
            bench.low = starts[step.region & UNCACHED - 1]
            bench.high = bench.low + plan.sizes[step.region & UNCACHED - 1]
            address += bench.low
        execute(bench, step, address)
    bench.ub = memory


@native
def replay(plan: Plan, starts: Pointer[int], bench: Bench, counter: int) -> int:
    """`starts` are the regions' addresses. `counter` is the address of the next task's number, or 0 to run them all."""
    number = fetch_add(counter, 1) if counter else 0
    while number < plan.task_count:
        if address_of(plan.loops):
            _run_loops(plan.loops, plan.tasks[number], starts, bench.arguments)
        else:
            _run_steps(plan, plan.tasks[number], starts, bench)
        number = fetch_add(counter, 1) if counter else number + 1
    return 0

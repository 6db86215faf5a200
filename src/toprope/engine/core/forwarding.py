"""Saves the copy into UB during a replay: a load is put off, and steps that only read its bytes read global memory."""

from typing import Annotated

from toprope.engine.core.execute import execute
from toprope.engine.core.state import Bench, Step, StepKind
from toprope.native.language import Pointer, Struct, address_of, copy_bytes, native, size_of, transfer

MAX_PENDING = 8


class Reach(Struct):
    """The bytes of UB within which each operand of a step stays."""

    start: Annotated[Pointer[int], 4]
    end: Annotated[Pointer[int], 4]
    can_wait: bool  # it is a plain load, from memory that the launch never writes


class Pending(Struct):
    start: int
    end: int
    source: int


class Desk(Struct):
    """What one replay thread works with."""

    bench: Bench
    step: Step
    pending_count: int
    pending: Annotated[Pointer[Pending], MAX_PENDING]


@native
def _settle(desk: Desk, start: int, end: int, overwritten: bool) -> None:
    """Make the loads that touch these bytes, except those that are about to be overwritten whole."""
    for index in range(desk.pending_count - 1, -1, -1):
        load = desk.pending[index]
        if load.start < end and start < load.end:
            if not (overwritten and start <= load.start and load.end <= end):
                transfer(desk.bench.ub + load.start, load.source, load.end - load.start)
            desk.pending_count -= 1
            desk.pending[index] = desk.pending[desk.pending_count]


@native
def execute_lazily(desk: Desk, step: Step, reach: Reach, address: int) -> None:
    _settle(desk, reach.start[0], reach.end[0], reach.can_wait)
    if reach.can_wait and desk.pending_count < MAX_PENDING:
        load = desk.pending[desk.pending_count]
        load.start, load.end, load.source = reach.start[0], reach.end[0], address
        desk.pending_count += 1
        return
    if desk.pending_count and step.kind != StepKind.LOAD:
        copy_bytes(address_of(desk.step), address_of(step), size_of(Step))
        step = desk.step
        for operand in range(1, step.arity):
            start, end, shift = reach.start[operand], reach.end[operand], 0
            for index in range(desk.pending_count):
                load = desk.pending[index]
                if load.start <= start and end <= load.end:
                    shift = load.source - load.start - desk.bench.ub
            step.operands[operand].address += shift
            if not shift:
                _settle(desk, start, end, False)
    execute(desk.bench, step, address)

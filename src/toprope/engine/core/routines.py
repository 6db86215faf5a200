"""Irregular vector instructions, whose callers list the bytes that they touch."""

from toprope.chips import Pipe
from toprope.engine.core.bounds import add_access, check_local
from toprope.engine.core.clocks import begin
from toprope.engine.core.execute import execute
from toprope.engine.core.faults import Parameter, in_range
from toprope.engine.core.log import log, new_step
from toprope.engine.core.overlap import check_disjoint
from toprope.engine.core.races import check_races
from toprope.engine.core.records import MEASURED, Routine, RoutineOperand, Use
from toprope.engine.core.shadow import consume, origin_shade, paint, shade_of
from toprope.engine.core.state import Code, Machine, Shade, Source, StepKind
from toprope.engine.core.vector import MAX_COUNT, find_code
from toprope.isa.instruction import Trait
from toprope.isa.measures import Measured
from toprope.native.language import address_of, at, call, copy_bytes, native


@native
def _list_operand(m: Machine, code: Code, operand: RoutineOperand) -> bool:
    """An access is tagged with its operand's Use, in `bench.runs`."""
    tensor, start = operand.tensor, operand.tensor.address + operand.offset
    if operand.size == MEASURED:
        extent = at(Measured, address_of(m.results))
        call(code.measure, address_of(m.bench.arguments), m.core[0].ub, address_of(extent))
        start, operand.size, tensor.address = extent.start, extent.size, extent.sample
    elif not (
        in_range(m, Parameter.COUNT, operand.size, 0, MAX_COUNT)
        and in_range(m, Parameter.REPEAT_TIME, operand.count, 0, MAX_COUNT)
        and in_range(m, Parameter.REPEAT_STRIDE, operand.stride, 0, MAX_COUNT)
    ):
        return False
    if not check_local(m, tensor, operand.number, operand.alignment):
        return False
    if operand.size == 0 or operand.count == 0:
        return True
    listed, writes = m.access_count, operand.use == Use.WRITE or operand.use == Use.SCRATCH
    m.bench.runs[listed].first = operand.use
    usable = add_access(m, tensor, operand.number, start, operand.size, operand.count, operand.stride, writes)
    if operand.use == Use.CONTROL and m.access_count > listed:
        shade = shade_of(m, m.accesses[listed])
        consume(m, shade, 1)
        return usable and shade < Shade.FRESH
    return usable


@native
def _trace(m: Machine, code: Code) -> None:
    shade = 0
    for index in range(m.access_count):
        if m.bench.runs[index].first == Use.READ:
            shade = max(shade, shade_of(m, m.accesses[index]))
        elif m.bench.runs[index].first == Use.SCRATCH:
            paint(m, m.accesses[index], origin_shade(m, Source.SCRATCH))
    if shade > Shade.DATA:
        call(code.body, address_of(m.bench.arguments), m.core[0].shadow, m.core[0].ub)
        return
    for index in range(m.access_count):
        if m.bench.runs[index].first == Use.WRITE:
            paint(m, m.accesses[index], shade)


@native
def issue_routine(m: Machine, record: Routine) -> int:
    address = find_code(m, record.instruction, 0, record.dtypes)
    begin(m, Pipe.V)
    copy_bytes(address_of(m.bench.arguments), address_of(record.operands[record.arity]), 8 * record.parameters)
    for index in range(record.arity):
        if not address or not _list_operand(m, at(Code, address), record.operands[index]):
            m.damaged = 1
            return 0
    if at(Code, address).traits & Trait.DISJOINT:
        check_disjoint(m, record.repeats)
    check_races(m, Pipe.V)
    _trace(m, at(Code, address))
    if at(Code, address).traits & Trait.ONLY_CHECKED:
        return 0
    step = new_step(m, StepKind.ROUTINE, Pipe.V)
    step.code, step.count, step.repeats = address, record.parameters, record.repeats
    step.operands[0].bits = at(Code, address).bits[0]
    log(m, 0)
    return execute(m.bench, step, address_of(m.bench.arguments))

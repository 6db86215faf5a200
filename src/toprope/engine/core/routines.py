"""Irregular vector instructions, whose callers list the bytes that they touch."""

from toprope.chips import Pipe
from toprope.engine.core.bounds import add_access, check_local
from toprope.engine.core.clocks import begin
from toprope.engine.core.execute import execute
from toprope.engine.core.log import log, new_step
from toprope.engine.core.races import check_races
from toprope.engine.core.records import Routine, Use
from toprope.engine.core.shadow import consume, origin_shade, paint, shade_of
from toprope.engine.core.state import Code, Machine, Shade, Source, StepKind
from toprope.engine.core.vector import find_code
from toprope.isa.instruction import Trait
from toprope.native.language import address_of, at, call, native, words_at


@native
def _list_accesses(m: Machine, record: Routine) -> bool:
    """Each access is tagged with its operand's Use, in `bench.runs`."""
    for index in range(record.arity):
        operand = record.operands[index]
        tensor, writes = operand.tensor, operand.use != Use.READ and operand.use != Use.CONTROL
        m.bench.runs[m.access_count].first = operand.use
        m.bench.arguments[index] = tensor.address
        if not check_local(m, tensor, index, operand.alignment):
            return False
        if operand.size > 0 < operand.count and not add_access(
            m, tensor, index, tensor.address, operand.size, operand.count, operand.stride, writes
        ):
            return False
    return True


@native
def _trace(m: Machine, code: Code) -> None:
    shade = 0
    for index in range(m.access_count):
        use = m.bench.runs[index].first
        if use == Use.CONTROL:
            consume(m, shade_of(m, m.accesses[index]), 1)
        elif use == Use.READ or use == Use.UPDATE:
            shade = max(shade, shade_of(m, m.accesses[index]))
    for index in range(m.access_count):
        if m.bench.runs[index].first == Use.SCRATCH:
            paint(m, m.accesses[index], origin_shade(m, Source.SCRATCH))
    if code.traits & Trait.MOVES:
        call(code.body, m.core[0].shadow, m.core[0].ub, address_of(m.bench.arguments))
        return
    for index in range(m.access_count):
        if m.accesses[index].writes and m.bench.runs[index].first != Use.SCRATCH:
            paint(m, m.accesses[index], Shade.DATA if Shade.DATA < shade < Shade.FRESH else shade)


@native
def issue_routine(m: Machine, record: Routine) -> int:
    address = find_code(m, record.instruction, 0, 0)
    begin(m, Pipe.V)
    if not address or not _list_accesses(m, record):
        m.damaged = 1
        return 0
    parameters = words_at(address_of(record.operands[record.arity]))
    for index in range(record.parameters):
        m.bench.arguments[record.arity + index] = parameters[index]
    check_races(m, Pipe.V)
    _trace(m, at(Code, address))
    step = new_step(m, StepKind.ROUTINE, Pipe.V)
    step.code, step.count, step.repeats = address, record.arity + record.parameters, record.repeats
    step.operands[0].bits = m.dtype_bits[record.operands[0].tensor.dtype]
    log(m, 0)
    return execute(m.bench, step, address_of(m.bench.arguments))

"""The one way into the engine."""

from toprope.dtypes import uint8
from toprope.engine.core.buffers import declare, init_pool, reserve, whole_blocks
from toprope.engine.core.clocks import barrier
from toprope.engine.core.containers import ask_once
from toprope.engine.core.copies import issue_copy
from toprope.engine.core.flags import manage_event_id, set_flag, wait_flag
from toprope.engine.core.global_memory import find_region
from toprope.engine.core.polling import redo
from toprope.engine.core.queues import init_queue, issue_queue_call, reset_pool
from toprope.engine.core.records import (
    Copy,
    Declare,
    Event,
    InitQueue,
    Op,
    QueueCall,
    Register,
    Reserve,
    Routine,
    Scalar,
    SetMask,
    SetRegister,
    Touch,
    Vector,
)
from toprope.engine.core.routines import issue_routine
from toprope.engine.core.scalar import issue_flush, issue_scalar, issue_touch
from toprope.engine.core.state import Machine, Request
from toprope.engine.core.vector import issue_vector, set_mask
from toprope.native.language import at, call, native, words_at

STOP = -1
_BYTES = uint8.code


@native
def _answer(m: Machine, value: int) -> int:
    m.results[0] = value
    return 1


@native
def _manage_memory(m: Machine, op: int, record: int) -> int:
    request = at(Reserve, record)
    if op == Op.INIT_QUEUE:
        return _answer(m, init_queue(m, at(InitQueue, record)))
    if op == Op.INIT_POOL:
        return _answer(m, init_pool(m, request))
    if op == Op.RESET_POOL:
        reset_pool(m, request.pool)
        return 0
    if op == Op.LOCATE:
        number = find_region(m, at(Touch, record).address)
        return _answer(m, ~(number if number >= 0 else call(m.service, Request.REGION, at(Touch, record).address, 0)))
    if op == Op.INIT_BUFFER:
        size = whole_blocks(m, request.size)
        declare(m, request.pool, reserve(m, request.pool, size), size, _BYTES)
    else:
        declare(m, 0, at(Declare, record).address, at(Declare, record).size, at(Declare, record).dtype)
    return 4


@native
def _control(m: Machine, op: int, record: int) -> int:
    if op == Op.SET_FLAG:
        set_flag(m, at(Event, record))
    elif op == Op.WAIT_FLAG:
        wait_flag(m, at(Event, record))
    elif op == Op.BARRIER:
        barrier(m, at(Event, record).source)
    elif op == Op.FLUSH:
        issue_flush(m, at(Scalar, record))
    elif op == Op.SET_MASK:
        mask = at(SetMask, record)
        set_mask(m, mask.masking, mask.low, mask.high, m.site)
    elif op == Op.SET_REGISTER:
        setting = at(SetRegister, record)
        m.core[0].registers[setting.register] = setting.value
        is_default = (
            setting.value == 0 and setting.register != Register.PAD_VALUE and setting.register != Register.DEQ_SCALE
        )
        m.core[0].register_sites[setting.register] = 0 if is_default else m.site
    else:
        return _answer(m, manage_event_id(m, at(Event, record)))
    return 0


@native
def _dispatch(m: Machine, record: int) -> int:
    op = words_at(record)[0]
    if op == Op.VECTOR:
        issue_vector(m, at(Vector, record))
        return 0
    if op <= Op.COPY_PAD:
        issue_copy(m, at(Copy, record))
        return 0
    if op <= Op.SET:
        issue_scalar(m, at(Scalar, record))
        return op == Op.GET
    if op == Op.TOUCH:
        return _answer(m, issue_touch(m, at(Touch, record)))
    if op == Op.ROUTINE:
        return _answer(m, issue_routine(m, at(Routine, record)))
    if op <= Op.QUERY_QUEUE:
        return issue_queue_call(m, at(QueueCall, record))
    return _manage_memory(m, op, record) if op <= Op.LOCATE else _control(m, op, record)


@native
def issue_at(m: Machine, site: int, record: int) -> int:
    """Validate, check, execute and log one record. Returns the number of words in `m.results`, or STOP."""
    if m.stopped:
        return STOP
    if m.undone:
        redo(m)
    m.site = site
    count = _dispatch(m, record)
    return STOP if m.stopped else count


@native
def issue(m: Machine, file: int, line: int, record: int) -> int:
    """The entry for C++. `file` is the address of a C string; with `line` 0 it is the address of machine code."""
    site = m.core[0].pinned_site
    return issue_at(m, site if site else ask_once(m, Request.NATIVE_SITE, file, line), record)

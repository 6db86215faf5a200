"""How native checks report. `engine.diagnosis` puts each kind into words."""

from enum import IntEnum

from toprope.engine.core.state import MAX_FAULTS, Machine, Request
from toprope.native.language import call, native


class FaultKind(IntEnum):
    """The comments name the other site, if there is one, and then the details."""

    RACE = 0  # the earlier access; its plane, this access's plane, first byte, end, the earlier stamp
    LOCAL_BOUNDS = 1  # the buffer; operand, first byte, end, the tensor's start and end
    GLOBAL_BOUNDS = 2  # region, first byte, end, whether it writes
    OVERREAD = 3  # region, first byte, end
    DECLARED_SIZE = 4  # region, end of the access, end of the tensor
    READ_ONLY = 5  # region
    MISALIGNED = 6  # the buffer; operand, address, alignment
    UNSET_TENSOR = 7  # operand
    WRONG_MEMORY = 8  # operand
    USE_AFTER_FREE = 9  # the latest call on the buffer; operand, buffer, site of the allocation
    DROPPED_TAIL = 10  # bytes asked, bytes handled, the unit
    RANGE = 11  # Parameter, value, lowest, highest
    NO_VARIANT = 12  # instruction and mode, packed dtypes
    MIXED_TYPES = 13  # the two dtypes
    UNDEFINED_USE = 14  # shade, whether as an address
    CAPACITY = 15  # the pool; bytes needed, bytes available, whether the launch can go on
    TOO_MANY = 16  # Resource, limit, whether the launch can go on
    NO_QUEUE = 17
    NO_IDLE_BUFFER = 18  # the queue; queue
    QUEUE_EMPTY = 19  # the queue; queue
    QUEUE_FULL = 20  # the queue; queue
    WRONG_QUEUE = 21  # the queue; queue
    WRONG_STATE = 22  # the latest call on the buffer; Op, the buffer's state
    LEAK = 23  # buffer
    FLAG_SET_TWICE = 24  # the earlier set; flag, whether the first wait is likely to come in time
    FLAG_LEFT_SET = 25  # flag
    NO_EVENT_ID = 26  # flag
    DEADLOCK = 27
    EARLY_WAIT = 28  # flag
    STATE_LEFT_SET = 29  # Register
    OVERLAP = 30  # the source's number; start and end of the destination, then of the source
    NO_DEQ_SCALE = 31
    SHARED_MEMORY = 32  # first shared byte, end, the instruction's repeats


class Parameter(IntEnum):
    COUNT = 0
    MASK = 1
    REPEAT_TIME = 2
    BLOCK_STRIDE = 3
    REPEAT_STRIDE = 4
    BLOCK_COUNT = 5
    BLOCK_LEN = 6
    SRC_STRIDE = 7
    DST_STRIDE = 8
    PADDING_BYTES = 9
    EVENT_ID = 10
    BUFFER_COUNT = 11
    BUFFER_SIZE = 12
    ADDRESS = 13
    INDEX = 14


class Resource(IntEnum):
    BUFFERS = 0
    HELD_BUFFERS = 1
    QUEUES = 2
    POOLS = 3


@native
def fault(m: Machine, kind: int, other_site: int, a: int, b: int, c: int, d: int, e: int) -> None:
    """Count a fault at the current site. Python describes the first of its kind there, and may stop the launch."""
    m.replayable = 0
    for index in range(m.fault_count):
        known = m.faults[index]
        if known.kind == kind and known.site == m.site and known.other_site == other_site:
            known.count += kind != FaultKind.RACE or known.stamp != m.stamp  # one instruction races once
            known.stamp = m.stamp
            return
    new = m.faults[m.fault_count]
    new.kind, new.site, new.other_site, new.count, new.stamp = kind, m.site, other_site, 1, m.stamp
    new.details[0], new.details[1], new.details[2], new.details[3], new.details[4] = a, b, c, d, e
    m.fault_count += 1
    call(m.service, Request.FAULT, m.fault_count - 1, 0)
    m.fault_count = min(m.fault_count, MAX_FAULTS - 1)


@native
def in_range(m: Machine, parameter: int, value: int, lowest: int, highest: int) -> bool:
    if lowest <= value <= highest:
        return True
    fault(m, FaultKind.RANGE, 0, parameter, value, lowest, highest, 0)
    return False

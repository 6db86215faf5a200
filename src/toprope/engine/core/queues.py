"""TQue and TQueBind. EnQue and FreeTensor set a flag; DeQue and AllocTensor wait for it."""

from toprope.chips import Pipe
from toprope.engine.core.bounds import GENERATIONS, is_current, lease_buffer
from toprope.engine.core.buffers import check_capacity, claim, give_tensor, reserve, whole_blocks
from toprope.engine.core.clocks import receive, send
from toprope.engine.core.faults import FaultKind, Parameter, Resource, fault, in_range
from toprope.engine.core.records import (
    LEASE_BUFFER_SHIFT,
    LEASE_GENERATION_SHIFT,
    InitQueue,
    Op,
    QueueCall,
    TPosition,
)
from toprope.engine.core.state import (
    ARENA_BYTES,
    MAX_BUFFERS,
    MAX_POOLS,
    MAX_QUEUE_BUFFERS,
    MAX_QUEUES,
    TICK,
    Buffer,
    BufferState,
    Machine,
    Queue,
)
from toprope.native.language import native

DEVICE_BUFFERS = 64
DEVICE_HELD_BUFFERS = 8  # at one position, since each can need an event id


@native
def _producer(position: int) -> int:
    return Pipe.MTE2 if position == TPosition.GM or position == TPosition.VECIN else Pipe.V


@native
def _consumer(position: int) -> int:
    return Pipe.MTE3 if position == TPosition.GM or position == TPosition.VECOUT else Pipe.V


@native
def _add_buffer(m: Machine, number: int, start: int, size: int) -> None:
    core, index = m.core[0], 0
    while index < MAX_BUFFERS and core.buffers[index].state != BufferState.UNUSED:
        index += 1
    if index == DEVICE_BUFFERS or index == MAX_BUFFERS:
        fault(m, FaultKind.TOO_MANY, 0, Resource.BUFFERS, DEVICE_BUFFERS, index < MAX_BUFFERS, 0, 0)
    if index == MAX_BUFFERS:
        m.stopped = 1
        return
    buffer, queue = core.buffers[index], core.queues[number]
    buffer.start, buffer.end, buffer.queue, buffer.site = start, start + size, number, m.site
    buffer.state, buffer.waiter = BufferState.IDLE, -1
    queue.buffers[queue.count] = index
    queue.count += 1
    core.buffer_count = max(core.buffer_count, index + 1)
    claim(m, start, size)


@native
def init_queue(m: Machine, record: InitQueue) -> int:
    core, number = m.core[0], record.queue
    if not number:
        number = 1
        while number <= MAX_QUEUES and core.queues[number].count:
            number += 1
        if number > MAX_QUEUES:
            fault(m, FaultKind.TOO_MANY, 0, Resource.QUEUES, MAX_QUEUES, 0, 0, 0)
            return 0
    queue, size = core.queues[number], whole_blocks(m, record.size)
    if not in_range(m, Parameter.BUFFER_COUNT, record.count, 1, MAX_QUEUE_BUFFERS - queue.count):
        return 0
    if not in_range(m, Parameter.ADDRESS, record.address, -1, ARENA_BYTES):
        return 0
    queue.pool, queue.site, queue.depth, queue.cursor, queue.queued = record.pool, m.site, record.depth, 0, 0
    queue.position = record.target if record.source == TPosition.GM else record.source
    queue.producer, queue.consumer = _producer(record.source), _consumer(record.target)
    start = record.address if record.address >= 0 else reserve(m, record.pool, record.count * size)
    for index in range(record.count):
        _add_buffer(m, number, start + index * size, size)
    check_capacity(m, record.pool, start + record.count * size)
    return number


@native
def _signal(m: Machine, buffer: Buffer, state: int, sender: int, waiter: int) -> None:
    m.now += TICK
    buffer.state, buffer.site, buffer.time, buffer.sender, buffer.waiter = state, m.site, m.now, sender, waiter
    send(m, sender, waiter, buffer.token)


@native
def _await(m: Machine, buffer: Buffer) -> None:
    if buffer.waiter >= 0:
        receive(m, buffer.sender, buffer.waiter, buffer.token)
        buffer.waiter = -1


@native
def _hand_out(m: Machine, index: int, dtype: int) -> None:
    buffer = m.core[0].buffers[index]
    _await(m, buffer)
    buffer.state, buffer.site = BufferState.HELD, m.site
    lease = index + 1 << LEASE_BUFFER_SHIFT | buffer.generation << LEASE_GENERATION_SHIFT
    give_tensor(m, buffer.start, buffer.end, lease, dtype)


@native
def _alloc(m: Machine, queue: Queue, record: QueueCall) -> None:
    core = m.core[0]
    for _ in range(queue.count):
        index = queue.buffers[queue.cursor]
        queue.cursor = queue.cursor + 1 if queue.cursor + 1 < queue.count else 0
        if core.buffers[index].state == BufferState.IDLE:
            core.buffers[index].generation = core.buffers[index].generation + 1 & GENERATIONS - 1
            core.held[queue.position] += 1
            if core.held[queue.position] == DEVICE_HELD_BUFFERS + 1:
                fault(m, FaultKind.TOO_MANY, 0, Resource.HELD_BUFFERS, DEVICE_HELD_BUFFERS, 1, 0, 0)
            _hand_out(m, index, record.dtype)
            return
    fault(m, FaultKind.NO_IDLE_BUFFER, queue.site, record.queue, 0, 0, 0, 0)


@native
def _deque(m: Machine, queue: Queue, record: QueueCall) -> None:
    buffers, oldest = m.core[0].buffers, -1
    for place in range(queue.count):
        index = queue.buffers[place]
        wanted = buffers[index].state == BufferState.QUEUED and (
            not record.lease or index == lease_buffer(record.lease)
        )
        if wanted and (oldest < 0 or buffers[index].time < buffers[oldest].time):
            oldest = index
    if oldest < 0:
        fault(m, FaultKind.QUEUE_EMPTY, queue.site, record.queue, 0, 0, 0, 0)
    else:
        queue.queued -= 1
        _hand_out(m, oldest, record.dtype)


@native
def _give_back(m: Machine, queue: Queue, record: QueueCall) -> None:
    """EnQue or FreeTensor."""
    core, index = m.core[0], lease_buffer(record.lease)
    if index < 0 or core.buffers[index].queue != record.queue:
        fault(m, FaultKind.WRONG_QUEUE, queue.site, record.queue, 0, 0, 0, 0)
        if index < 0:
            return
    buffer = core.buffers[index]
    owner, current = core.queues[buffer.queue], is_current(m, record.lease)
    if not current or buffer.state != BufferState.HELD:
        state = buffer.state if current else BufferState.IDLE
        fault(m, FaultKind.WRONG_STATE, buffer.site, record.op, state, 0, 0, 0)
        if not current:
            return
        owner.queued -= 1
    if record.op == Op.FREE:
        core.held[owner.position] -= 1
        _signal(m, buffer, BufferState.IDLE, owner.consumer, owner.producer)
        return
    if owner.queued >= owner.depth > 0:
        fault(m, FaultKind.QUEUE_FULL, owner.site, buffer.queue, 0, 0, 0, 0)
    owner.queued += 1
    if record.source == TPosition.MAX:
        _signal(m, buffer, BufferState.QUEUED, owner.producer, owner.consumer)
    else:
        _signal(m, buffer, BufferState.QUEUED, _producer(record.source), _consumer(record.target))


@native
def _count_idle(m: Machine, queue: Queue, awaiting: bool) -> int:
    idle = 0
    for place in range(queue.count):
        buffer = m.core[0].buffers[queue.buffers[place]]
        if buffer.state == BufferState.IDLE:
            idle += 1
            if awaiting:
                _await(m, buffer)
    return idle


@native
def issue_queue_call(m: Machine, record: QueueCall) -> int:
    """Returns the number of result words."""
    queue = m.core[0].queues[record.queue if 0 < record.queue <= MAX_QUEUES else 0]
    if record.op == Op.FREE_EVENTS:
        _count_idle(m, queue, True)
        return 0
    if record.op == Op.QUERY_QUEUE:
        m.results[0], m.results[1], m.results[2] = (
            queue.queued,
            _count_idle(m, queue, False),
            queue.depth - queue.queued,
        )
        return 3
    if not queue.count:
        fault(m, FaultKind.NO_QUEUE, 0, 0, 0, 0, 0, 0)
    elif record.op == Op.ALLOC:
        _alloc(m, queue, record)
    elif record.op == Op.DEQUE:
        _deque(m, queue, record)
    else:
        _give_back(m, queue, record)
        return 0
    return 4


@native
def reset_pool(m: Machine, number: int) -> None:
    """Release a pool's buffers and the pools inside it, after waiting for the flags that FreeTensor set."""
    core, released = m.core[0], 1 << number
    for inner in range(number + 1, MAX_POOLS):
        if core.pools[inner].site and released >> core.pools[inner].parent & 1:
            released |= 1 << inner
            core.pools[inner].site = 0
    for queue_number in range(1, MAX_QUEUES + 1):
        queue = core.queues[queue_number]
        if released >> queue.pool & 1:
            core.held[queue.position] -= queue.count - _count_idle(m, queue, True)
            for place in range(queue.count):
                core.buffers[queue.buffers[place]].state = BufferState.UNUSED
                core.buffers[queue.buffers[place]].site = m.site
            queue.count = 0
    core.pools[number].next = core.pools[number].start

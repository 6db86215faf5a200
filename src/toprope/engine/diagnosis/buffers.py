"""Faults of capacity, queues and the lifetime of buffers, in words."""

from collections import defaultdict

from toprope.chips import WITHHELD_UB_BYTES
from toprope.engine.core.faults import FaultKind, Resource
from toprope.engine.core.records import Op
from toprope.engine.core.state import BufferState
from toprope.engine.diagnosis.case import Case, describes, finding, operand_name
from toprope.engine.machine import machine
from toprope.engine.sites import site_at
from toprope.findings import Finding


@describes(FaultKind.USE_AFTER_FREE)
def _use_after_free(case: Case, operand: int, buffer: int, allocation: int) -> Finding:
    state = "freed" if case.launch.core.buffers[buffer].state < BufferState.HELD else "handed out again"
    lines = [case.here(), site_at(allocation, "the tensor was taken here"), *case.there(f"its buffer was {state} here")]
    message = f"{operand_name(operand)} is used after its buffer was freed"
    return finding("use-after-free", message, lines, "call FreeTensor after the tensor's last use")


@describes(FaultKind.CAPACITY)
def _capacity(case: Case, needed: int, available: int) -> Finding:
    sizes: dict[int, int] = defaultdict(int)
    for extent in case.extents():
        sizes[extent.site] += extent.end - extent.start
    lines = [case.here(f"{sizes.pop(case.fault.site, 0):,} bytes"), *case.there("the pool")]
    lines += [site_at(site, f"{size:,} bytes") for site, size in sizes.items()]
    room = "the pool" if case.fault.other_site else f"the UB of {case.launch.chip.name}"
    message = f"the buffers need {needed:,} bytes, and {room} has {available:,}"
    if case.launch.contract.host_tiled and not case.fault.other_site and needed - available <= WITHHELD_UB_BYTES:
        fix = f"this fits only if the device tells the tiling {WITHHELD_UB_BYTES} bytes less than it has; leave room"
        return finding("capacity", message, lines, fix, "warning")
    return finding("capacity", message, lines, "use smaller tiles or fewer buffers")


@describes(FaultKind.TOO_MANY)
def _too_many(case: Case, resource: int, limit: int, survivable: int) -> Finding:
    if not survivable:
        case.stop()
    if resource == Resource.HELD_BUFFERS:
        message = f"more than {limit} buffers are held at one queue position, which has only {limit} event ids"
        return finding("capacity", message, [case.here()], "let several tensors share one queue buffer", "warning")
    message = f"a kernel can have at most {limit} {Resource(resource).name.lower()}"
    return finding("capacity", message, [case.here()], "cut several tensors from one buffer")


def _queue_misuse(case: Case, message: str, queue: int, fix: str) -> Finding:
    lines = [case.here(), *case.there("the queue"), *case.buffers_of(queue)]
    return finding("queue-misuse", message, lines, fix)


@describes(FaultKind.NO_QUEUE)
def _no_queue(case: Case) -> Finding:
    case.stop()
    return _queue_misuse(case, "this queue has no buffers", 0, "call InitBuffer first, and again after a Reset")


@describes(FaultKind.NO_IDLE_BUFFER)
def _no_idle_buffer(case: Case, queue: int) -> Finding:
    case.stop()
    message = f"AllocTensor finds all {case.launch.core.queues[queue].count} buffers of its queue in use"
    return _queue_misuse(case, message, queue, "call FreeTensor on an earlier tensor, or give the queue more buffers")


@describes(FaultKind.QUEUE_EMPTY)
def _queue_empty(case: Case, queue: int) -> Finding:
    case.stop()
    return _queue_misuse(case, "DeQue on an empty queue", queue, "call EnQue first")


@describes(FaultKind.QUEUE_FULL)
def _queue_full(case: Case, queue: int) -> Finding:
    message = f"EnQue on a full queue, of depth {case.launch.core.queues[queue].depth}"
    return _queue_misuse(case, message, queue, "call DeQue first, or declare a deeper queue")


@describes(FaultKind.WRONG_QUEUE)
def _wrong_queue(case: Case, queue: int) -> Finding:
    return _queue_misuse(case, "the tensor does not come from this queue", queue, "use the queue that allocated it")


@describes(FaultKind.WRONG_STATE)
def _wrong_state(case: Case, op: int, state: int) -> Finding:
    name = "FreeTensor" if op == Op.FREE else "EnQue"
    if state == BufferState.QUEUED:
        lines = [case.here(), *case.there("it was queued here")]
        return finding("queue-misuse", f"{name} on a tensor that is still in its queue", lines, "call DeQue first")
    lines = [case.here(), *case.there("the last call on its buffer")]
    return finding("use-after-free", f"{name} on a tensor that was already freed", lines, "free each tensor once, last")


@describes(FaultKind.LEAK)
def _leak(case: Case, buffer: int) -> Finding:
    queued = case.launch.core.buffers[buffer].state == BufferState.QUEUED
    message = f"the kernel ends with this tensor {'in its queue' if queued else 'not freed'}"
    return finding("leak", message, [case.here()], f"call {'DeQue and ' * queued}FreeTensor", "warning")


def implied_faults() -> set[int]:
    """Each buffer past the end of a full pool is a fault, but the report on the furthest one lists them all."""
    faults = {index: machine.faults[index] for index in range(machine.fault_count)}
    overflows = {index: fault for index, fault in faults.items() if fault.kind == FaultKind.CAPACITY}
    by_need = sorted(overflows, key=lambda index: overflows[index].details[0])
    return overflows.keys() - {overflows[index].other_site: index for index in by_need}.values()

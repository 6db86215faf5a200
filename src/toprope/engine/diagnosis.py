"""Puts the faults that native checks raise into words. Each is described once, while the core's state is at hand."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from toprope.chips import Pipe
from toprope.dtypes import BY_CODE
from toprope.engine import codes
from toprope.engine.core.faults import FaultKind, Parameter, Resource
from toprope.engine.core.records import Op, Register
from toprope.engine.core.state import EVENT_IDS, MAX_EXTENTS, PIPES, BufferState, Extent, Fault, Shade, Source
from toprope.engine.machine import machine
from toprope.engine.scheduler import Waiter
from toprope.engine.sites import site_at
from toprope.errors import UnsupportedError
from toprope.findings import Finding, Severity, Site

if TYPE_CHECKING:
    from toprope.engine.launch import Launch


@dataclass
class Case:
    """A fault that is being described."""

    launch: "Launch"
    fault: Fault

    def here(self, note: str = "") -> Site:
        return site_at(self.fault.site, f"core {self.launch.core.block}" + (f", {note}" if note else ""))

    def there(self, note: str) -> list[Site]:
        return [site_at(self.fault.other_site, note)] if self.fault.other_site else []

    def extents(self) -> list[Extent]:
        core = self.launch.core
        return [core.extents[index % MAX_EXTENTS] for index in range(core.extent_count)[-MAX_EXTENTS:]]

    def owner(self, address: int, note: str) -> list[Site]:
        """The line that placed the buffer which holds a byte of UB."""
        holders = [extent for extent in self.extents() if extent.start <= address < extent.end]
        return [site_at(extent.site, f"{note}, UB bytes {_range(extent.start, extent.end)}") for extent in holders[-1:]]

    def buffers_of(self, queue_number: int) -> list[Site]:
        core, states = (
            self.launch.core,
            {BufferState.IDLE: "idle", BufferState.HELD: "held", BufferState.QUEUED: "queued"},
        )
        queue = core.queues[queue_number]
        buffers = (core.buffers[queue.buffers[place]] for place in range(queue.count))
        notes = (
            (buffer.site, f"a buffer has been {states[BufferState(buffer.state)]} since here") for buffer in buffers
        )
        return [site_at(site, note) for site, note in dict.fromkeys(notes) if site != queue.site]

    def stop(self) -> None:
        self.launch.stop()


_DESCRIBERS: dict[int, Callable[..., Finding]] = {}


def describe(launch: "Launch", fault: Fault) -> Finding:
    describer = _DESCRIBERS[fault.kind]
    details = [fault.details[index] for index in range(describer.__code__.co_argcount - 1)]
    return describer(Case(launch, fault), *details)


def _describes(kind: FaultKind) -> Callable[[Callable[..., Finding]], None]:
    return lambda describer: _DESCRIBERS.__setitem__(kind, describer)


def _finding(code: str, message: str, lines: Iterable[Site], fix: str, severity: Severity = "error") -> Finding:
    return Finding(code, severity, message, tuple(lines), fix)


def _range(start: int, end: int) -> str:
    return f"{start:,} to {end - 1:,}"


def _operand(index: int) -> str:
    return "the destination" if index == 0 else f"source {index}"


def _flag(number: int) -> str:
    source, target = divmod(number // EVENT_IDS, PIPES)
    return f"flag {Pipe(source).name}_{Pipe(target).name} {number % EVENT_IDS}"


def missing_order(earlier: Pipe, later: Pipe, *, auto_sync: bool) -> str:
    """The synchronisation that would order an access of one pipe before an access of another."""
    if earlier is later:
        reason = " (auto-sync, which would add it, is off)" if earlier is Pipe.V and not auto_sync else ""
        return f"put PipeBarrier(PIPE_{earlier.name}) between them{reason}"
    flags = f"SetFlag and WaitFlag with HardEvent {earlier.name}_{later.name}"
    if Pipe.S in (earlier, later):
        return f"put {flags} between them ({'auto-sync does not see this access' if auto_sync else 'auto-sync is off'})"
    if (earlier, later) in ((Pipe.MTE2, Pipe.V), (Pipe.V, Pipe.MTE3)):
        return f"pass the tensor through EnQue and DeQue, or put {flags} between them"
    if (later, earlier) in ((Pipe.MTE2, Pipe.V), (Pipe.V, Pipe.MTE3)):
        return f"pass the buffer through FreeTensor and AllocTensor, or put {flags} between them"
    return f"put {flags} between them"


def race_severity(earlier: Pipe, writes: bool) -> Severity:
    """The manual asks for a flag after a scalar read too, but one whose value is in use is over by then."""
    return "warning" if earlier is Pipe.S and not writes else "error"


def undefined_origin(shade: int) -> tuple[list[Site], str]:
    """Where undefined bytes of this shade come from, and the likely fix."""
    note, fix = {
        Source.BUFFER: (
            "nothing wrote them since this buffer was placed",
            "fill the buffer first, or use fewer elements",
        ),
        Source.PADDING: ("they are this copy's padding", "give the padding a value, or leave it out of the result"),
        Source.GLOBAL_MEMORY: ("they come from global memory that holds no value", "write or clear that memory first"),
        Source.SCRATCH: ("this call used them as scratch space", "keep scratch space apart from live data"),
    }[Source(machine.origins[shade].source)]
    return ([site_at(machine.origins[shade].site, note)] if shade > Shade.FRESH else []), fix


def stuck_blocks(launch: "Launch", waiters: list[Waiter]) -> Finding:
    groups = defaultdict(list)
    for waiter in waiters:
        groups[waiter.site, waiter.awaits].append(waiter.block)
    lines = [site_at(site, f"{_cores(blocks)} for {awaits}") for (site, awaits), blocks in groups.items()]
    if launch.cores > launch.chip.vector_cores:
        fix = f"launch at most {launch.chip.vector_cores} blocks: later ones start only when a core is free"
    else:
        fix = "every core must reach each barrier, even one that has no work, and each wait needs its signal"
    return _finding("deadlock", f"{len(waiters)} of {launch.cores} cores wait for ever", lines, fix)


def _cores(blocks: list[int]) -> str:
    listed = ", ".join(map(str, sorted(blocks)[:4])) + (", ..." if len(blocks) > 4 else "")
    return f"core {listed} waits" if len(blocks) == 1 else f"cores {listed} wait"


@_describes(FaultKind.RACE)
def _race(case: Case, earlier: int, later: int, start: int, end: int) -> Finding:
    (first, first_writes), (second, second_writes) = divmod(earlier, 2), divmod(later, 2)
    verbs, nouns = ("reads", "writes"), ("read", "write")
    block, pipes = case.launch.core.block, (Pipe(first), Pipe(second))
    message = (
        f"a {nouns[second_writes]} on pipe {pipes[1].name} can overtake a {nouns[first_writes]} "
        f"on pipe {pipes[0].name} of UB bytes {_range(start, end)}"
    )
    lines = [
        *case.there(f"core {block}, pipe {pipes[0].name} {verbs[first_writes]} them"),
        case.here(f"pipe {pipes[1].name} {verbs[second_writes]} them"),
        *case.owner(start, "their buffer"),
    ]
    fix = missing_order(*pipes, auto_sync=case.launch.auto_sync)
    return _finding("race", message, lines, fix, race_severity(pipes[0], bool(first_writes)))


@_describes(FaultKind.LOCAL_BOUNDS)
def _local_bounds(case: Case, access: int, start: int, end: int, low: int, high: int) -> Finding:
    verb = "writes" if access & 1 else "reads"
    excess = f"{low - start:,} bytes before the start" if start < low else f"{end - high:,} bytes past the end"
    lines = [
        case.here(f"{verb} UB bytes {_range(start, end)}"),
        *case.there(f"the tensor, UB bytes {_range(low, high)}"),
        *case.owner(start if start < low else high, "the neighbour that is hit"),
    ]
    message = f"an instruction {verb} {excess} of a local tensor of {high - low:,} bytes"
    return _finding("out-of-bounds", message, lines, "check the length and the offset, or make the buffer larger")


@_describes(FaultKind.GLOBAL_BOUNDS)
def _global_bounds(case: Case, number: int, start: int, end: int, writes: int) -> Finding:
    span, verb = case.launch.regions.spans[number], "writes" if writes else "reads"
    excess = end - span.address - span.size
    where = (
        f"{span.address - start:,} bytes before the start" if start < span.address else f"{excess:,} bytes past the end"
    )
    message = f"an instruction {verb} {where} of {case.launch.regions.name(number)}, which has {span.size:,} bytes"
    fix = (
        "copy the exact length with DataCopyPad" if 0 < excess < 32 else "check the offset and the length in the tiling"
    )
    return _finding(
        "out-of-bounds", message, [case.here(f"{verb} {case.launch.regions.describe(number, start, end)}")], fix
    )


@_describes(FaultKind.OVERREAD)
def _overread(case: Case, number: int, start: int, end: int) -> Finding:
    span = case.launch.regions.spans[number]
    excess, name = end - span.address - span.size, case.launch.regions.name(number)
    message = f"a copy rounded up to whole blocks reads {excess} bytes past the end of {name}, which has {span.size:,}"
    lines = [case.here(f"reads {case.launch.regions.describe(number, start, end)}")]
    return _finding("overread", message, lines, "copy the exact length with DataCopyPad", "warning")


@_describes(FaultKind.DECLARED_SIZE)
def _declared_size(case: Case, number: int, end: int, limit: int) -> Finding:
    message = (
        f"an access to {case.launch.regions.name(number)} ends {end - limit:,} bytes past the size given to "
        "SetGlobalBuffer, though inside the memory"
    )
    return _finding("declared-size", message, [case.here()], "give SetGlobalBuffer the true size, or none", "warning")


@_describes(FaultKind.READ_ONLY)
def _read_only(case: Case, number: int) -> Finding:
    message = f"the kernel writes to {case.launch.regions.name(number)}, which is read-only"
    return _finding("read-only", message, [case.here()], "write to an output, or pass a writable array")


@_describes(FaultKind.MISALIGNED)
def _misaligned(case: Case, operand: int, address: int, alignment: int) -> Finding:
    message = f"{_operand(operand)} starts at UB byte {address:,}, which is not a multiple of {alignment}"
    fix = f"keep offsets into local tensors to multiples of {alignment} bytes"
    return _finding("misaligned", message, [case.here(), *case.there("the tensor")], fix)


@_describes(FaultKind.OVERLAP)
def _overlap(case: Case, operand: int, dst_start: int, dst_end: int, start: int, end: int) -> Finding:
    message = (
        f"the destination, UB bytes {_range(dst_start, dst_end)}, overlaps {_operand(operand)}, {_range(start, end)}"
    )
    dst, src = machine.step.operands[0], machine.step.operands[operand]
    if dst.bits > src.bits:
        fix = "widen into another buffer: the results would overwrite lanes that are still to be read"
    elif dst.address == src.address and not dst.repeat_stride:
        fix = "a repeat may read an earlier one's result only as the second source of Add, Sub, Mul, Max or Min"
    else:
        fix = "use another buffer, or exactly the source's address and strides"
    return _finding("operand-overlap", message, [case.here(), *case.owner(dst_start, "their buffer")], fix)


@_describes(FaultKind.UNSET_TENSOR)
def _unset_tensor(case: Case, operand: int) -> Finding:
    fix = "call InitBuffer or SetGlobalBuffer before the tensor is used"
    return _finding("unset-tensor", f"{_operand(operand)} has no memory", [case.here()], fix)


@_describes(FaultKind.WRONG_MEMORY)
def _wrong_memory(case: Case, operand: int) -> Finding:
    message = f"{_operand(operand)} is in global memory, where this instruction needs a local tensor"
    return _finding("bad-argument", message, [case.here()], "copy the data to UB first")


@_describes(FaultKind.USE_AFTER_FREE)
def _use_after_free(case: Case, operand: int, buffer: int, allocation: int) -> Finding:
    state = "freed" if case.launch.core.buffers[buffer].state < BufferState.HELD else "handed out again"
    lines = [case.here(), site_at(allocation, "the tensor was taken here"), *case.there(f"its buffer was {state} here")]
    message = f"{_operand(operand)} is used after its buffer was freed"
    return _finding("use-after-free", message, lines, "call FreeTensor after the tensor's last use")


@_describes(FaultKind.DROPPED_TAIL)
def _dropped_tail(case: Case, asked: int, handled: int, unit: int) -> Finding:
    message = f"of {asked:,} bytes only {handled:,} are handled: the length is rounded down to a multiple of {unit}"
    fix = (
        "copy the exact length with DataCopyPad" if unit == 32 else f"round the count up to a multiple of {unit} bytes"
    )
    return _finding("dropped-tail", message, [case.here()], fix)


@_describes(FaultKind.RANGE)
def _out_of_range(case: Case, parameter: int, value: int, lowest: int, highest: int) -> Finding:
    name = Parameter(parameter).name.lower().replace("_", " ")
    code = "flag-misuse" if parameter == Parameter.EVENT_ID else "bad-argument"
    message = f"the {name} is {value:,}; {case.launch.chip.name} allows {lowest:,} to {highest:,}"
    return _finding(code, message, [case.here()], "split the work into several calls" if value > highest else "")


@_describes(FaultKind.NO_VARIANT)
def _no_variant(case: Case, key: int, packed_dtypes: int) -> Finding:
    instruction, dtypes, mode = codes.unpack(key, packed_dtypes)

    def spell(signature: Iterable[object]) -> str:
        names = list(map(str, signature))
        return names[0] if len(set(names)) == 1 else f"({', '.join(names)})"

    modes = [other for other in instruction.modes or () if instruction.variant(dtypes, other)]
    given = f"{spell(dtypes)}" + (f" in mode {mode}" if modes else "")
    allowed = [other.name for other in modes] or list(map(spell, instruction.signatures))
    message = f"{case.launch.chip.name} has no {instruction.cxx[0]} for {given}"
    return _finding("bad-argument", message, [case.here()], f"use one of: {', '.join(allowed)}")


@_describes(FaultKind.MIXED_TYPES)
def _mixed_types(case: Case, dst: int, src: int) -> Finding:
    message = f"a copy from {BY_CODE[src]} to {BY_CODE[dst]}: copies do not convert"
    return _finding("bad-argument", message, [case.here()], "use Cast to convert, or ReinterpretCast to keep the bytes")


@_describes(FaultKind.UNDEFINED_USE)
def _undefined_use(case: Case, shade: int, as_address: int) -> Finding:
    origin, fix = undefined_origin(shade)
    message = "undefined bytes " + (
        "decide which memory an instruction uses" if as_address else "are read by scalar code"
    )
    return _finding("uninitialized", message, [case.here(), *origin], fix)


@_describes(FaultKind.NO_DEQ_SCALE)
def _no_deq_scale(case: Case) -> Finding:
    message = "a conversion from int32 to half multiplies by a scale that this kernel has not set"
    return _finding("uninitialized", message, [case.here()], "call SetDeqScale first, with 1.0 for a plain conversion")


@_describes(FaultKind.CAPACITY)
def _capacity(case: Case, needed: int, available: int) -> Finding:
    sizes: dict[int, int] = defaultdict(int)
    for extent in case.extents():
        sizes[extent.site] += extent.end - extent.start
    lines = [case.here(f"{sizes.pop(case.fault.site, 0):,} bytes"), *case.there("the pool")]
    lines += [site_at(site, f"{size:,} bytes") for site, size in sizes.items()]
    room = "the pool" if case.fault.other_site else f"the UB of {case.launch.chip.name}"
    message = f"the buffers need {needed:,} bytes, and {room} has {available:,}"
    return _finding("capacity", message, lines, "use smaller tiles or fewer buffers")


@_describes(FaultKind.TOO_MANY)
def _too_many(case: Case, resource: int, limit: int, survivable: int) -> Finding:
    if not survivable:
        case.stop()
    if resource == Resource.HELD_BUFFERS:
        message = f"more than {limit} buffers are held at one queue position, which has only {limit} event ids"
        return _finding("capacity", message, [case.here()], "let several tensors share one queue buffer", "warning")
    message = f"a kernel can have at most {limit} {Resource(resource).name.lower()}"
    return _finding("capacity", message, [case.here()], "cut several tensors from one buffer")


def _queue_misuse(case: Case, message: str, queue: int, fix: str) -> Finding:
    lines = [case.here(), *case.there("the queue"), *case.buffers_of(queue)]
    return _finding("queue-misuse", message, lines, fix)


@_describes(FaultKind.NO_QUEUE)
def _no_queue(case: Case) -> Finding:
    case.stop()
    return _queue_misuse(case, "this queue has no buffers", 0, "call InitBuffer first, and again after a Reset")


@_describes(FaultKind.NO_IDLE_BUFFER)
def _no_idle_buffer(case: Case, queue: int) -> Finding:
    case.stop()
    message = f"AllocTensor finds all {case.launch.core.queues[queue].count} buffers of its queue in use"
    return _queue_misuse(case, message, queue, "call FreeTensor on an earlier tensor, or give the queue more buffers")


@_describes(FaultKind.QUEUE_EMPTY)
def _queue_empty(case: Case, queue: int) -> Finding:
    case.stop()
    return _queue_misuse(case, "DeQue on an empty queue", queue, "call EnQue first")


@_describes(FaultKind.QUEUE_FULL)
def _queue_full(case: Case, queue: int) -> Finding:
    message = f"EnQue on a full queue, of depth {case.launch.core.queues[queue].depth}"
    return _queue_misuse(case, message, queue, "call DeQue first, or declare a deeper queue")


@_describes(FaultKind.WRONG_QUEUE)
def _wrong_queue(case: Case, queue: int) -> Finding:
    return _queue_misuse(case, "the tensor does not come from this queue", queue, "use the queue that allocated it")


@_describes(FaultKind.WRONG_STATE)
def _wrong_state(case: Case, op: int, state: int) -> Finding:
    name = "FreeTensor" if op == Op.FREE else "EnQue"
    if state == BufferState.QUEUED:
        lines = [case.here(), *case.there("it was queued here")]
        return _finding("queue-misuse", f"{name} on a tensor that is still in its queue", lines, "call DeQue first")
    lines = [case.here(), *case.there("the last call on its buffer")]
    return _finding(
        "use-after-free", f"{name} on a tensor that was already freed", lines, "free each tensor once, last"
    )


@_describes(FaultKind.LEAK)
def _leak(case: Case, buffer: int) -> Finding:
    queued = case.launch.core.buffers[buffer].state == BufferState.QUEUED
    message = f"the kernel ends with this tensor {'in its queue' if queued else 'not freed'}"
    return _finding("leak", message, [case.here()], f"call {'DeQue and ' * queued}FreeTensor", "warning")


@_describes(FaultKind.FLAG_SET_TWICE)
def _set_twice(case: Case, flag: int) -> Finding:
    message = f"{_flag(flag)} is set twice with no wait between; a flag is one bit, so the device can hang"
    return _finding(
        "flag-misuse", message, [case.here(), *case.there("the earlier set")], "wait first, or use another id"
    )


@_describes(FaultKind.FLAG_LEFT_SET)
def _left_set(case: Case, flag: int) -> Finding:
    message = f"{_flag(flag)} is still set when the kernel ends, so a wait in the next kernel would pass too early"
    return _finding("flag-misuse", message, [case.here()], "wait for it before the kernel ends")


@_describes(FaultKind.NO_EVENT_ID)
def _no_event_id(case: Case, flag: int) -> Finding:
    message = f"all {EVENT_IDS} ids of {_flag(flag).removesuffix(' 0')} are taken"
    return _finding("flag-misuse", message, [case.here()], "call ReleaseEventID for each AllocEventID")


@_describes(FaultKind.DEADLOCK)
def _deadlock(case: Case) -> Finding:
    case.stop()
    core = case.launch.core
    flags = [(number, core.flags[number]) for number in range(PIPES * PIPES * EVENT_IDS)]
    short = [(number, flag.starved_at or flag.site) for number, flag in flags if flag.pending < 0]
    waits = short if core.early_flag else [(number, flag.starved_at) for number, flag in flags if flag.starved_at]
    lines = [
        site_at(site, f"core {core.block}, pipe {Pipe(number // EVENT_IDS % PIPES).name} waits for {_flag(number)}")
        for number, site in waits
    ]
    if case.fault.site and case.fault.site not in dict(waits).values():
        lines.append(case.here("the scalar pipe then waits for that pipe"))
    cause = "is set less often than it is awaited" if core.early_flag else "nothing can set by then"
    message = f"a pipe waits for {_flag(waits[0][0])}, which {cause}"
    return _finding("deadlock", message, lines, "set the flag before the wait, with the same event and id")


@_describes(FaultKind.EARLY_WAIT)
def _early_wait(case: Case, flag: int) -> Finding:
    lines = "\n".join(map(str, [site_at(case.launch.core.flags[flag].starved_at, "the wait"), case.here("the set")]))
    raise UnsupportedError(
        f"a wait for {_flag(flag)} that is issued before its set is legal, but not modelled\n{lines}"
    )


@_describes(FaultKind.STATE_LEFT_SET)
def _state_left_set(case: Case, register: int) -> Finding:
    state, call = {
        Register.MASK_COUNTS: ("the mask in counter mode", "SetMaskNorm"),
        Register.ATOMIC: ("atomic writes switched on", "SetAtomicNone"),
    }.get(Register(register), ("a mask set", "ResetMask"))
    message = f"the kernel ends with {state}, which the next kernel on this core inherits"
    return _finding("state-left-set", message, [case.here()], f"call {call} before the kernel ends", "warning")

"""The state of the simulated device.

Time is a counter that every instruction advances by TICK. A stamp is that time with the instruction's site, and a
flag for raw pointers, in its low bits. Stamps therefore compare as times do, and each one leads back to a line.
"""

from enum import IntEnum
from typing import Annotated

from toprope.chips import KIB, Pipe
from toprope.engine.core.records import MAX_RECORD_WORDS, Register, TPosition
from toprope.native.language import Byte, Pointer, Struct, native

PIPES = len(Pipe)
OTHER_CORE = PIPES  # in the log, the other pipe of a signal between cores
EVENT_IDS = 8
LINE_BYTES = 64  # of the scalar pipe's data cache
MAX_SITES = 1 << 20
TICK = 2 * MAX_SITES

# UB is followed by spare room, in which a kernel that asks for too much can still run, and then by the registers
# that vector instructions fill, such as the comparison mask.
ARENA_BYTES = 512 * KIB
REGISTER_BYTES = 2 * KIB
MEMORY_BYTES = ARENA_BYTES + REGISTER_BYTES + 256

MAX_BUFFERS = 255
MAX_QUEUES = MAX_POOLS = MAX_QUEUE_BUFFERS = 64
MAX_EXTENTS = 256
MAX_FAULTS = 256

# For the profiler, an entry's value counts scalar accesses in its low bits, and has their cache line above those.
FOLD_BITS = 12


@native
def site_in(stamp: int) -> int:
    return stamp >> 1 & MAX_SITES - 1


class Shade(IntEnum):
    """What the shadow of a UB byte says of it. A result takes the highest shade among its sources."""

    CONSTANT = 0  # the same in every launch
    DATA = 1  # depends on the contents of global memory
    # In between: a byte of comparison results, of which only the lowest FRESH - shade bits are defined.
    FRESH = 9  # undefined, as are all higher shades; these index Machine.origins


class Source(IntEnum):
    """Where undefined bytes come from."""

    BUFFER = 0
    PADDING = 1
    GLOBAL_MEMORY = 2
    SCRATCH = 3


class Request(IntEnum):
    """What the engine asks of Python, through Machine.service(request, a, b)."""

    PYTHON_SITE = 0  # the site of offset b in the code object at a; -1 inside toprope's own dialect
    NATIVE_SITE = 1  # the site of line b in the file named at a; with b = 0, of the machine code at a
    CODE = 2  # the address of the Code for instruction and mode a, and the packed dtypes b
    FAULT = 3  # describe Machine.faults[a]
    REGION = 4  # the region that holds address a, or -1
    POLL = 5  # the running block seems to be waiting for global memory to change
    REPEATS_BODY = 6  # fill in that field of the Code at a


class StepKind(IntEnum):
    LANEWISE = 0
    REDUCE = 1
    ROUTINE = 2
    LOAD = 3
    STORE = 4
    MOVE = 5  # a copy within UB
    SCALAR_WRITE = 6
    # The rest move no data, and are logged only for the profiler.
    SCALAR_READ = 7
    SET = 8
    WAIT = 9
    BARRIER = 10


class Fill(IntEnum):
    VALUE = 0
    FIRST_ELEMENT = 1
    POISON = 2


class GmUse(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2


class BufferState(IntEnum):
    UNUSED = 0
    IDLE = 1
    HELD = 2
    QUEUED = 3


class Table(Struct):
    """A growing array."""

    data: int
    count: int
    capacity: int
    overflowed: int


class Slot(Struct):
    first: int
    second: int
    value: int


class Map(Struct):
    """A hash table from pairs of words to words."""

    slots: Pointer[Slot]
    capacity: int
    count: int


class Code(Struct):
    """A compiled variant of an instruction."""

    body: int  # 0 if the chip has no such variant
    traits: int
    bits: Annotated[Pointer[int], 4]  # of one lane of each tensor
    lanes: int  # in a repeat
    group: int  # source lanes for each result of a reduction
    result_bytes: int
    result_alignment: int
    register: int  # where in memory a reduction keeps its result over all repeats
    measure: int  # of a routine
    repeats_body: int  # 0, or a second body for repeats that fall into several runs


class Operand(Struct):
    address: int  # in UB; global addresses stay outside the step, so that the tiles of a loop share it
    bits: int
    block_stride: int  # in bytes
    repeat_stride: int  # in bytes; of a copy, from the start of one burst to the next


class Step(Struct):
    """An instruction, decoded. Executing, replaying and timing all read this."""

    kind: int
    pipe: int
    site: int
    code: int  # the address of a Code: the arithmetic, or the atomic operation of a store
    arity: int
    scalar: int  # of a load: the padding's bytes; of SET and WAIT: the other pipe
    count: int  # lanes of a dense instruction, 0 if it has repeats; bytes in a burst; a routine's argument words
    repeats: int  # or bursts
    lanes: int  # that the mask spans
    mask_low: int  # both 0 if all those lanes are on
    mask_high: int
    region: int  # of the global memory, with UNCACHED; -1 for none
    left: int  # bytes of padding before and after each burst
    right: int
    fill: int
    operands: Annotated[Pointer[Operand], 4]  # destination first
    payload: int  # where a routine's arguments start in Machine.payloads; no part of a step's identity


class Entry(Struct):
    """An issued instruction."""

    step: int  # an index into Machine.steps
    value: int  # its offset in the global region; of a WAIT, the index of the SET's entry


class Run(Struct):
    """Neighbouring lanes of a repeat that are neighbours in memory too."""

    first: int
    lanes: int


class Bench(Struct):
    """What executing a step needs. Each replay thread has its own."""

    ub: int
    low: int  # the bounds of the global memory in use
    high: int
    arguments: Annotated[Pointer[int], MAX_RECORD_WORDS]
    runs: Annotated[Pointer[Run], 64]


class Access(Struct):
    """`count` runs of `size` bytes, `stride` bytes apart."""

    start: int
    size: int
    count: int
    stride: int
    writes: int


class Clock(Struct):
    """For each pipe, the time up to which its instructions are known to be complete."""

    done: Annotated[Pointer[int], PIPES]
    stalled: int  # it follows a wait whose flag has not been set
    entry: int  # of a token: where its SET is in the log


class GmAccess(Struct):
    start: int
    size: int
    count: int
    stride: int
    use: int
    region: int
    block: int
    pipe: int
    stamp: int
    automatic: int  # auto-sync orders it with the other pipes of its core
    entry: int  # where it is in the log
    cached: int  # it goes through the scalar pipe's data cache
    epoch: int
    outlook: int
    done: Annotated[Pointer[int], PIPES]


class Region(Struct):
    """The global memory of one argument or allocation."""

    start: int
    end: int
    writable: int
    undefined: Pointer[Byte]  # a bit for each byte from `origin` on, or null if all are defined
    origin: int
    skew: int  # by how much its addresses exceed those on a device, modulo LINE_BYTES
    has_flags: int  # some of it has an Undo
    reread: int  # how many spills there were when the kernel last read undefined bytes from it


class Flush(Struct):
    """A DataCacheCleanAndInvalid."""

    block: int
    line: int  # its address; 0 for the whole cache
    stamp: int


class Undo(Struct):
    """What one line of global memory held before a write that is small enough to be a flag."""

    access: int
    line: int
    mask: int  # a bit for each byte that was written
    earlier: int  # the number of the line's previous Undo, counted from 1
    undone: int  # the bytes that are swapped with memory just now
    undone_before: int  # the number of the Undo that was swapped before this one
    old: Annotated[Pointer[Byte], LINE_BYTES]


class Watch(Struct):
    """Looks for a loop that does the same thing over and over. A round ends with each scalar read of one place."""

    place: int
    misses: int  # scalar reads of other places in this round
    patience: int  # how many of them it takes to watch another place
    fingerprint: int  # of the addresses that this round has used
    previous: int  # that of the round before
    reads_global: int
    rounds: int  # that read global memory
    equal_rounds: int  # in a row
    started: int  # when the round began after which Python is asked; otherwise 0
    first_access: int  # where that round starts in Machine.gm_accesses


class Spill(Struct):
    """A write of undefined bytes to global memory."""

    region: int
    start: int
    end: int
    site: int
    shade: int
    block: int
    is_padding: int  # they only fill up the last block of a burst


class Origin(Struct):
    source: int
    site: int


class Extent(Struct):
    start: int
    end: int
    site: int


class Buffer(Struct):
    """One of a queue's buffers."""

    start: int
    end: int
    queue: int
    state: int
    generation: int
    site: int  # of the latest call on it
    time: int
    waiter: int  # the pipe that must wait for `token`, or -1
    sender: int
    token: Clock


class Queue(Struct):
    pool: int
    site: int
    position: int
    producer: int
    consumer: int
    depth: int
    count: int  # 0 marks an unused queue
    cursor: int
    queued: int
    buffers: Annotated[Pointer[Byte], MAX_QUEUE_BUFFERS]


class Pool(Struct):
    start: int
    end: int
    next: int
    parent: int
    site: int  # 0 for the TPipe, and for an unused pool


class Flag(Struct):
    pending: int  # sets not yet waited for; negative if waits came first
    site: int
    starved_at: int  # the site of the first wait that found it down
    token: Clock


class Core(Struct):
    ub: int
    shadow: int
    # Stamps in 2 * PIPES planes, the reads and the writes of each pipe. For each block and page of UB: the last access
    # to any of it, and the last to all of it. For each byte: the last that covered only part of its block.
    touched: Pointer[int]
    covered: Pointer[int]
    byte_stamps: Pointer[int]
    dirty: int  # UB is still poisoned from here on

    block: int  # this field and those after it start as 0 for each block
    auto_sync: int
    unchecked: int  # a compiler places buffers and flags, so races and capacity go unchecked
    pinned_site: int  # inside a library call, the caller's site
    outlook: int  # what this core knows of the others' progress: an index that the launch gives a meaning
    known: Pointer[int]  # that outlook, by block and pipe; null at first
    epoch: int  # counts synchronisations
    watch: Watch
    starved: int  # a wait has found its flag down
    early_flag: int  # the first such flag that was set after all, and where
    early_site: int
    clocks: Annotated[Pointer[Clock], PIPES]
    latest: Annotated[Pointer[int], 2 * PIPES]
    registers: Annotated[Pointer[int], len(Register)]
    register_sites: Annotated[Pointer[int], len(Register)]  # where a register left its default; otherwise 0
    flags: Annotated[Pointer[Flag], PIPES * PIPES * EVENT_IDS]
    taken_ids: Annotated[Pointer[int], PIPES * PIPES]
    held: Annotated[Pointer[int], TPosition.MAX]
    pools: Annotated[Pointer[Pool], MAX_POOLS]
    queues: Annotated[Pointer[Queue], MAX_QUEUES + 1]
    buffer_count: int
    buffers: Annotated[Pointer[Buffer], MAX_BUFFERS]
    extent_count: int
    extents: Annotated[Pointer[Extent], MAX_EXTENTS]  # a ring of the latest buffers, for reports


class Fault(Struct):
    kind: int
    site: int
    other_site: int
    count: int
    stamp: int
    details: Annotated[Pointer[int], 5]


class Machine(Struct):
    results: Annotated[Pointer[int], 4]  # first, so that a front end finds them at the machine's address
    core: Pointer[Core]
    service: int
    none: int  # these two are Python objects, for the Python front end
    tuple_type: int
    type_word: int  # which word of a Python object is its type; a tuple's length is the next
    items_word: int  # where a tuple's items begin
    memo: Map  # what `service` has answered
    dtype_bits: Annotated[Pointer[int], 64]
    now: int
    spare_shadow: int  # room for the shades of one burst

    site: int  # the instruction in hand
    stamp: int
    overrun: int  # the stamp of the latest instruction that left a local tensor
    step: Step
    sync_step: Step  # an automatic flag comes in the middle of another instruction
    passing_token: Clock
    access_count: int
    accesses: Annotated[Pointer[Access], 512]
    bench: Bench
    record: Annotated[Pointer[int], MAX_RECORD_WORDS]

    regions: Table
    gm_accesses: Table
    spills: Table
    flushes: Table
    undos: Table
    undo_index: Map  # from a line to the number of its latest Undo
    entries: Table
    steps: Table
    payloads: Table
    step_index: Map

    ub_bytes: int  # this field and those after it start as 0 for each launch
    blocks: int
    undone: int  # the number of the Undo that was last swapped with memory
    stopped: int
    damaged: int  # an instruction was skipped, so undefined bytes are no news
    steered: int  # data in UB has reached scalar code or an address
    replayable: int
    profiling: int
    turn_start: int  # the first entry since the running block took over
    has_atomics: int
    recent_gm: Annotated[Pointer[int], 64]  # by site: its latest scalar access, which the next may extend
    origin_count: int
    origins: Annotated[Pointer[Origin], 256]
    fault_count: int
    faults: Annotated[Pointer[Fault], MAX_FAULTS]

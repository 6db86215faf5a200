"""The records in which a front end, Python or C++, hands an instruction to the engine. Every field is one word."""

from enum import IntEnum
from typing import Annotated

from toprope.native.language import Pointer, Struct

MAX_RECORD_WORDS = 512
MAX_ROUTINE_OPERANDS = 40


class Op(IntEnum):
    """A record's first word. The comments give the record, and after the arrow the words of the result."""

    VECTOR = 0  # Vector
    COPY = 1  # Copy, up to `count`, which counts elements
    COPY_BLOCKS = 2  # Copy, up to `dst_gap`, in blocks
    COPY_PAD = 3  # Copy; in bytes, except that a gap in UB counts blocks
    GET = 4  # Scalar, up to `index` -> the element's bits
    SET = 5  # Scalar
    TOUCH = 6  # Touch: check an access that the caller makes itself -> Verdict
    ROUTINE = 7  # Routine -> what the routine returns

    ALLOC = 8  # QueueCall, up to `dtype` -> Tensor
    ENQUE = 9  # QueueCall
    DEQUE = 10  # QueueCall, up to `lease`, which is 0 unless the caller names the tensor -> Tensor
    FREE = 11  # QueueCall, up to `lease`
    FREE_EVENTS = 12  # QueueCall, up to `queue`
    QUERY_QUEUE = 13  # QueueCall, up to `queue` -> tensors queued, idle buffers, vacant places

    INIT_QUEUE = 14  # InitQueue -> the queue's handle
    INIT_BUFFER = 15  # Reserve, up to `size` -> Tensor
    INIT_POOL = 16  # Reserve -> the pool's handle
    RESET_POOL = 17  # Reserve, up to `pool`
    DECLARE = 18  # Declare: a tensor at a fixed address -> Tensor
    LOCATE = 19  # Touch, up to `address` -> the lease of that global memory

    SET_FLAG = 20  # Event
    WAIT_FLAG = 21  # Event
    FETCH_EVENT = 22  # Event, up to `target` -> an id
    ALLOC_EVENT = 23  # Event, up to `target` -> an id
    RELEASE_EVENT = 24  # Event
    BARRIER = 25  # Event, up to `source`, which may be ALL_PIPES

    SET_MASK = 26  # SetMask
    SET_REGISTER = 27  # SetRegister
    FLUSH = 28  # Scalar, up to `index`, which is 1 for the whole data cache and 0 for the tensor's first line


ALL_PIPES = 15


class TPosition(IntEnum):
    GM = 0
    A1 = 1
    A2 = 2
    B1 = 3
    B2 = 4
    C1 = 5
    C2 = 6
    CO1 = 7
    CO2 = 8
    VECIN = 9
    VECOUT = 10
    VECCALC = 11
    LCM = 11
    SPM = 12
    TSCM = 13
    C2PIPE2GM = 14
    C2PIPE2LOCAL = 15
    MAX = 16


class Masking(IntEnum):
    COUNT = 0  # `mask` consecutive elements, with no strides
    LEADING = 1  # the first `mask` lanes of each repeat
    BITS = 2  # a bit for each lane, in `mask` and `mask_high`
    REGISTER = 3  # as SET_MASK left it


class Register(IntEnum):
    MASK_LOW = 0
    MASK_HIGH = 1
    MASK_COUNTS = 2  # 1 in counter mode
    ATOMIC = 3  # the number of the atomic instruction, or 0 for none
    ATOMIC_TYPE = 4
    PAD_VALUE = 5
    DEQ_SCALE = 6
    SATURATION = 7  # an Overflow


class Use(IntEnum):
    READ = 0
    WRITE = 1
    CONTROL = 2  # read, and its values decide which bytes move
    SCRATCH = 3  # written, and left undefined


# A local lease packs what is known of the tensor's buffer; a global one is ~(region | UNCACHED | DIRECT).
LEASE_SITE_SHIFT, LEASE_BUFFER_SHIFT, LEASE_GENERATION_SHIFT = 20, 40, 48
UNCACHED = 1 << 20  # in L2
DIRECT = 1 << 21  # scalar accesses bypass the core's data cache


class Tensor(Struct):
    address: int  # an offset into UB, or the host address of global memory
    end: int  # where the tensor ends; 0 for a global tensor of no stated size
    lease: int  # positive in UB, negative in global memory, 0 for a tensor that was never set
    dtype: int


class Vector(Struct):
    """`arity` tensors, destination first. Unless `masking` is COUNT, a Repeats follows the last of them."""

    op: int
    instruction: int
    arity: int
    mode: int
    masking: int
    mask: int
    scalar: int  # the bits of a value of the last tensor's type
    tensors: Annotated[Pointer[Tensor], 4]


class Strides(Struct):
    """In blocks; a reduction's destination counts whole results of one repeat."""

    block: int
    repeat: int


class Repeats(Struct):
    mask_high: int
    count: int
    strides: Annotated[Pointer[Strides], 4]


class Copy(Struct):
    op: int
    dst: Tensor
    src: Tensor
    count: int  # of bursts
    length: int
    src_gap: int
    dst_gap: int
    is_pad: int  # this and the rest are read only in a copy into UB
    left_padding: int  # in elements
    right_padding: int
    padding_value: int


class Scalar(Struct):
    op: int
    tensor: Tensor
    index: int
    value: int


class Touch(Struct):
    op: int
    address: int
    size: int
    writes: int
    raw: int  # through a raw pointer, which auto-sync does not see
    tensor: Tensor  # that it belongs to; with a lease of 0, the address must tell


class Verdict(IntEnum):
    UNKNOWN = 0  # the address is neither in UB nor in a known region
    ALLOWED = 1
    REFUSED = 2


MEASURED = -1  # as an operand's size: the routine finds it from the values of the operands before it


class RoutineOperand(Struct):
    """`count` runs of `size` bytes, `stride` bytes apart, from `offset` bytes into the tensor."""

    tensor: Tensor
    number: int  # among the instruction's tensors, for reports
    use: int
    alignment: int
    offset: int
    size: int
    count: int
    stride: int


class Routine(Struct):
    """`arity` operands, then `parameters` words, which are the routine's arguments."""

    op: int
    instruction: int
    dtypes: int  # a byte for each type of the signature: its code, plus one
    repeats: int  # for the timing model
    arity: int
    parameters: int
    operands: Annotated[Pointer[RoutineOperand], MAX_ROUTINE_OPERANDS]


class QueueCall(Struct):
    op: int
    queue: int
    dtype: int
    lease: int
    source: int  # TPositions that replace the queue's own, or MAX
    target: int


class InitQueue(Struct):
    op: int
    pool: int  # 0 is the TPipe
    queue: int  # 0, or a queue that gets more buffers
    source: int
    target: int
    depth: int
    count: int
    size: int
    address: int  # -1 for the pool's next free one


class Reserve(Struct):
    op: int
    pool: int
    size: int
    shares: int  # 0, or the pool whose memory the new one reuses


class Declare(Struct):
    op: int
    address: int
    size: int
    dtype: int


class Event(Struct):
    op: int
    source: int
    target: int
    id: int


class SetMask(Struct):
    op: int
    masking: int  # COUNT restores the default
    low: int
    high: int


class SetRegister(Struct):
    op: int
    register: int
    value: int

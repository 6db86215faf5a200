"""TPipe and what it hands out: queues, scratch buffers and pools. Their state lives in the engine."""

from operator import index
from typing import Any

from toprope.asc.enums import HardEvent
from toprope.asc.scalars import Int32
from toprope.asc.sync import PIPES_OF
from toprope.asc.tensors import LocalTensor, Words, check_position, local_tensor
from toprope.chips import BLOCK_BYTES
from toprope.dtypes import DType
from toprope.engine.core.records import ALL_PIPES, Op, TPosition
from toprope.engine.launch import active_launch
from toprope.engine.machine import issue

_ALLOC, _ENQUE, _DEQUE, _FREE = map(int, (Op.ALLOC, Op.ENQUE, Op.DEQUE, Op.FREE))
_OWN_POSITIONS = int(TPosition.MAX)
_new = object.__new__


def _in_place(call: str, tensor: object) -> LocalTensor:
    if not isinstance(tensor, LocalTensor):
        raise TypeError(
            f"{call} takes an element type, such as asc.float32, or a LocalTensor to fill in, not {tensor!r}; "
            "a buffer's size is given once, to init_buffer"
        )
    return tensor


class TQueBind:
    """A queue from position `src` to position `dst`. `depth` is how many tensors may wait in it."""

    def __init__(
        self, src: TPosition = TPosition.VECIN, dst: TPosition = TPosition.VECIN, depth: int = 0, mask: int = 0
    ) -> None:
        self.source, self.target, self.depth = check_position(src), check_position(dst), depth
        self.position = dst if src is TPosition.GM else src
        self.handle = 0

    def alloc_tensor(self, dtype: Any = None, tensor: LocalTensor | None = None) -> LocalTensor:
        """Take an idle buffer, once the pipe that last read it is done. Its size is the one given to `init_buffer`."""
        if type(dtype) is DType:
            tensor = _new(LocalTensor)
            tensor.dtype = dtype
        else:
            tensor = _in_place("alloc_tensor", tensor or dtype)
        tensor.position = self.position
        tensor.words = issue(_ALLOC, self.handle, tensor.dtype.code)
        return tensor

    def enque(self, tensor: LocalTensor, src_user_pos: int = _OWN_POSITIONS, dst_user_pos: int = 0) -> None:
        """Signal that the work issued so far will fill the tensor. This does not wait."""
        issue(_ENQUE, self.handle, 0, tensor.words[2], src_user_pos, dst_user_pos)

    def deque(
        self, dtype: Any = None, src_user_pos: int = 0, dst_user_pos: int = 0, tensor: LocalTensor | None = None
    ) -> LocalTensor:
        """Take the oldest tensor. The consumer's pipe waits until it is filled."""
        lease = 0
        if type(dtype) is DType:
            tensor = _new(LocalTensor)
            tensor.dtype = dtype
        else:
            tensor = _in_place("deque", tensor or dtype)
            lease = tensor.words[2]
        tensor.position = self.position
        tensor.words = issue(_DEQUE, self.handle, tensor.dtype.code, lease)
        return tensor

    def free_tensor(self, tensor: LocalTensor) -> None:
        issue(_FREE, self.handle, 0, tensor.words[2])

    def free_all_event(self) -> None:
        issue(Op.FREE_EVENTS, self.handle)

    def get_tensor_count_in_que(self) -> int:
        return Int32(issue(Op.QUERY_QUEUE, self.handle)[0])  # type: ignore[no-any-return]

    def has_tensor_in_que(self) -> bool:
        return self.get_tensor_count_in_que() > 0

    def has_idle_buffer(self) -> bool:
        return bool(issue(Op.QUERY_QUEUE, self.handle)[1] > 0)

    def vacant_in_que(self) -> bool:
        return bool(issue(Op.QUERY_QUEUE, self.handle)[2] > 0)


class TQue(TQueBind):
    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1) -> None:
        ends = {TPosition.VECIN: (TPosition.GM, pos), TPosition.VECOUT: (pos, TPosition.GM)}
        super().__init__(*ends.get(pos, (pos, pos)), depth)


class TBuf:
    """A scratch buffer. It has no queue, so it brings no synchronisation."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self.position = check_position(pos)
        self.words: Words = (0, 0, 0, 0)

    def get(self, dtype: DType, len: int | None = None, shape: object = None) -> LocalTensor:
        if len is not None:
            return self.get_with_offset(len, 0, dtype)
        address, end, lease, _ = self.words
        return local_tensor((address, end, lease, dtype.code), dtype, self.position)

    def alloc_tensor(self, dtype: DType) -> LocalTensor:
        """As in Ascend C, where a TBuf is a kind of queue, this and `free_tensor` are accepted."""
        return self.get(dtype)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Nothing needs freeing."""

    def get_with_offset(self, size: int, buf_offset: int, dtype: DType) -> LocalTensor:
        """`size` elements, from `buf_offset` bytes into the buffer."""
        address, end, lease, _ = self.words
        start = address + index(buf_offset)
        end = min(end, start + ((index(size) * dtype.bits >> 3) + BLOCK_BYTES - 1 & -BLOCK_BYTES))
        tensor = local_tensor((start, end, lease, dtype.code), dtype, self.position)
        tensor.set_size(size)
        return tensor


class _Pool:
    handle = 0

    def init_buffer(
        self, que: TQueBind | TBuf | None = None, num: int = 0, len: int = 0, *, buf: TBuf | None = None
    ) -> None:
        """Give a queue `num` buffers of `len` bytes (2 is double buffering), or give a TBuf its bytes."""
        owner = que or buf
        if isinstance(owner, TQueBind):
            owner.handle = issue(Op.INIT_QUEUE, self.handle, 0, owner.source, owner.target, owner.depth, num, len, -1)
        elif isinstance(owner, TBuf):
            owner.words = issue(Op.INIT_BUFFER, self.handle, len or num)
        else:
            raise TypeError(f"init_buffer needs a TQue, TQueBind or TBuf, not {type(owner).__name__}")

    def init_buf_pool(self, buf_pool: "TBufPool", len: int = 0, share_buf: "TBufPool | None" = None) -> None:
        buf_pool.handle = issue(Op.INIT_POOL, self.handle, len, share_buf.handle if share_buf else 0)

    def reset(self) -> None:
        """Release every buffer, so that the memory can be laid out anew."""
        issue(Op.RESET_POOL, self.handle)


class TBufPool(_Pool):
    def __init__(self, pos: TPosition = TPosition.VECCALC, buf_id_size: int = 4) -> None:
        check_position(pos)


class TPipe(_Pool):
    """Places a kernel's buffers in UB, and hands out event ids."""

    def __init__(self) -> None:
        active_launch().locals[TPipe] = self

    def init(self) -> None:
        self.reset()

    def destroy(self) -> None:
        issue(Op.BARRIER, ALL_PIPES)
        self.reset()

    def fetch_event_id(self, event: HardEvent = HardEvent["V_S"]) -> int:
        return Int32(issue(Op.FETCH_EVENT, PIPES_OF[event]))  # type: ignore[no-any-return]

    def alloc_event_id(self, event: HardEvent = HardEvent["V_S"]) -> int:
        return Int32(issue(Op.ALLOC_EVENT, PIPES_OF[event]))  # type: ignore[no-any-return]

    def release_event_id(self, id: int, event: HardEvent = HardEvent["V_S"]) -> None:
        issue(Op.RELEASE_EVENT, PIPES_OF[event], id)


def get_tpipe_ptr() -> TPipe:
    pipe = active_launch().locals.get(TPipe)
    return pipe if isinstance(pipe, TPipe) else TPipe()

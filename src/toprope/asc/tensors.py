"""Tensors in UB and in global memory. Each is four words for the engine: address, end, lease and type."""

import sys
from dataclasses import dataclass
from math import prod
from operator import index
from types import FrameType
from typing import Any, NoReturn, Self

from toprope.asc.enums import CacheMode, CacheRwMode, Hardware
from toprope.asc.params import ShapeInfo
from toprope.asc.scalars import SCALAR_TYPES, Int64, bits_of, from_bits
from toprope.chips import BLOCK_BYTES, UB_BYTES
from toprope.dtypes import DType, uint8, uint32
from toprope.engine.core.records import UNCACHED, Op, TPosition
from toprope.engine.launch import active_launch
from toprope.engine.machine import issue
from toprope.errors import UnsupportedError

Words = tuple[int, int, int, int]

_GET, _SET = int(Op.GET), int(Op.SET)
_VECTOR_POSITIONS = frozenset({TPosition.GM, TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC})
_UInt32 = SCALAR_TYPES[uint32]
_new = object.__new__


def check_position(position: TPosition) -> TPosition:
    if position not in _VECTOR_POSITIONS:
        raise UnsupportedError(f"TPosition {TPosition(position).name} belongs to the cube unit, which is not modelled")
    return position


@dataclass(frozen=True, slots=True)
class GlobalAddress:
    """A typed pointer into global memory. Adding to it counts elements."""

    address: int
    dtype: DType
    lease: int

    def __add__(self, offset: int) -> "GlobalAddress":
        return GlobalAddress(self.address + (index(offset) * self.dtype.bits >> 3), self.dtype, self.lease)

    __radd__ = __add__

    def __sub__(self, offset: int) -> "GlobalAddress":
        return self + -index(offset)

    @property
    def words(self) -> NoReturn:
        raise TypeError("this call needs a tensor, not an address: give the address to GlobalTensor.set_global_buffer")


class BaseTensor:
    words: Words = (0, 0, 0, 0)
    dtype: DType = uint8
    position = TPosition.GM
    _size: int | None = None
    _shape_info: ShapeInfo | None = None

    def __getitem__(self, start: int | slice) -> Self:
        """`tensor[n:]`, or `tensor[n]`, is the tensor that begins at element n."""
        view = _new(type(self))
        view.dtype = dtype = self.dtype
        view.position = self.position
        address, end, lease, code = self.words
        first = (start.start or 0) if type(start) is slice and start.step is None else start
        view.words = (address + (index(first) * dtype.bits >> 3), end, lease, code)  # type: ignore[arg-type]
        return view

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise TypeError("write an element with set_value(index, value)")

    def __iter__(self) -> NoReturn:
        raise TypeError("a tensor is not iterable: read an element with get_value(index)")

    def __call__(self, offset: int) -> Any:
        return self.get_value(offset)

    def get_value(self, index: int) -> Any:
        return from_bits(issue(_GET, self.words, index), self.dtype)

    def set_value(self, index: int, value: float) -> None:
        issue(_SET, self.words, index, bits_of(value, self.dtype))

    def get_size(self) -> int:
        """The number of elements."""
        size = max(self.words[1] - self.words[0], 0) * 8 // self.dtype.bits if self._size is None else self._size
        return (Int64 if self.position is TPosition.GM else _UInt32)(size)  # type: ignore[no-any-return]

    def reinterpret_cast(self, dtype: DType) -> Self:
        view = self[0:]
        view.dtype, view.words = dtype, (*self.words[:3], dtype.code)
        return view

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self._shape_info = shape_info

    def get_shape_info(self) -> ShapeInfo:
        return self._shape_info or ShapeInfo()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.get_size()} {self.dtype} at {self.words[0]:#x}>"


class GlobalTensor(BaseTensor):
    def set_global_buffer(self, buffer: GlobalAddress | None = None, buffer_size: int | None = None) -> None:
        """Point at `buffer`. None, an absent optional argument, leaves the tensor without memory."""
        if buffer is not None:
            end = 0 if buffer_size is None else (buffer + buffer_size).address
            self.dtype, self.words = buffer.dtype, (buffer.address, end, buffer.lease, buffer.dtype.code)

    def get_value(self, offset: int) -> Any:
        return super().get_value(offset)

    def set_value(self, offset: int, value: float) -> None:
        super().set_value(offset, value)

    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        return GlobalAddress(self.words[0], self.dtype, self.words[2]) + offset

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        address, end, lease, code = self.words
        if lease:
            self.words = (
                address,
                end,
                (lease & ~UNCACHED if mode == CacheMode.CACHE_MODE_DISABLE else lease | UNCACHED),
                code,
            )


class LocalTensor(BaseTensor):
    """A tensor in UB. Given an address in bytes, it lies there; `tile_size` counts elements."""

    position = TPosition.VECIN

    def __init__(
        self, dtype: DType = uint8, pos: TPosition | int | None = None, addr: int | None = None, tile_size: int = 0
    ) -> None:
        self.dtype = dtype
        if not isinstance(pos, TPosition | None):
            pos, addr = None, pos
        if pos is not None or addr is not None:
            self.position, start = check_position(pos or TPosition.VECIN), index(addr or 0)
            size = index(tile_size) * dtype.bits + 7 >> 3 or max(UB_BYTES - start, 0)
            self.words = issue(Op.DECLARE, start, size, dtype.code)

    def get_length(self) -> int:
        """The number of bytes."""
        return self.get_size() * self.dtype.bits // 8

    def set_size(self, size: int = 0) -> None:
        """Change what `get_size` answers. Bounds stay those of the buffer."""
        self._size = size

    def set_buffer_len(self, data_len: int) -> None:
        self._size = index(data_len) * 8 // self.dtype.bits

    def get_phy_addr(self, offset: int = 0) -> int:
        return Int64(self[offset:].words[0])  # type: ignore[no-any-return]

    def get_position(self) -> int:
        return self.position

    def set_addr_with_offset(self, src: "LocalTensor", offset: int) -> None:
        self.words = (*src[offset:].words[:3], self.dtype.code)

    def set_user_tag(self, tag: int = 0) -> None:
        active_launch().locals["tag", self.words[0]] = tag  # the tag travels with the buffer, through queues

    def get_user_tag(self) -> int:
        return active_launch().locals.get(("tag", self.words[0]), 0)  # type: ignore[return-value]


def local_tensor(words: Words, dtype: DType, position: TPosition = TPosition.VECCALC) -> LocalTensor:
    tensor = _new(LocalTensor)
    tensor.dtype, tensor.position, tensor.words = dtype, position, words
    return tensor


def leave_order_to_compiler() -> None:
    launch = active_launch()
    launch.core.unchecked = 1
    launch.notes[
        "pyasc's compiler places this kernel's buffers and flags, so pipe races and capacity were not checked"
    ] = None


class LocalTensorAuto(LocalTensor):
    """A tensor that pyasc's compiler places and synchronises. Each call site owns one buffer."""

    def __init__(self, dtype: DType, shape: int | tuple[int, ...]) -> None:
        leave_order_to_compiler()
        size = prod(map(index, shape if isinstance(shape, tuple | list) else [shape])) * dtype.bits + 7 >> 3
        frame: FrameType | None = sys._getframe(1)
        path = []
        while frame:  # the compiler inlines, so one line reached by two routes is two sites
            path.append((frame.f_code, frame.f_lasti))
            frame = frame.f_back
        buffers: dict[object, Any] = active_launch().locals
        known = buffers.get(tuple(path))
        if known is None or known[1] - known[0] < size:
            known = buffers[tuple(path)] = issue(Op.INIT_BUFFER, 0, size)
        self.dtype, self.words = dtype, (known[0], known[1], known[2], dtype.code)


class LocalMemAllocator:
    """Places tensors one after another from the start of UB, with no TPipe."""

    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        if hard != Hardware.UB:
            raise UnsupportedError(f"{Hardware(hard).name} belongs to the cube unit, which is not modelled")
        self._next = 0

    def alloc(self, pos: TPosition, data_type: DType, tile_size: int) -> LocalTensor:
        tensor = LocalTensor(data_type, pos, self._next, tile_size)
        self._next = tensor.words[1] + BLOCK_BYTES - 1 & -BLOCK_BYTES
        return tensor

    def get_cur_addr(self) -> int:
        return self._next

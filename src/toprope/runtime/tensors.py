"""Tensors: views, with strides and an offset, of storage on the device or the host."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, SupportsIndex

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from toprope.dtypes import DType, as_dtype
from toprope.engine.hostdata import address_of, array_of, to_dlpack
from toprope.engine.memory import Role, Span, bytes_at
from toprope.runtime import device, streams
from toprope.runtime.device import Memory
from toprope.runtime.status import Status, invalid, refusal
from toprope.runtime.streams import Stream

Shape = tuple[int, ...]
ShapeLike = SupportsIndex | Iterable[SupportsIndex]


class Format(IntEnum):
    """CANN's aclFormat."""

    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    DHWCN = 31
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47


_BLOCKED_FORMATS = frozenset(layout for layout in Format if "C0" in layout.name or "FRACTAL" in layout.name)


MAX_RANK = 32


def as_shape(shape: ShapeLike) -> Shape:
    lengths = tuple(map(operator.index, shape)) if isinstance(shape, Iterable) else (operator.index(shape),)
    if lengths and min(lengths) < 0:
        raise invalid(f"shape {lengths} has a negative length")
    if len(lengths) > MAX_RANK:
        raise invalid(f"a tensor can have at most {MAX_RANK} dimensions, not {len(lengths):,}")
    return lengths


@functools.lru_cache(256)
def row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(256)
def _reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    spans = [stride * (length - 1) for length, stride in zip(shape, strides, strict=True)]
    return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans) + 1


@dataclass(eq=False, slots=True)
class Storage:
    """What all views of one piece of memory share."""

    address: int = 0
    size: int | None = None  # in bytes; None when only the allocation at `address` can tell
    owner: NDArray[Any] | Memory | None = None  # keeps the memory alive

    def move(self, address: int) -> None:
        """Point every view at another address."""
        self.address, self.size, self.owner = address, None, None


@dataclass(eq=False, repr=False, slots=True)
class Tensor:
    """A view of storage. Strides and offset count elements."""

    storage: Storage
    shape: Shape
    dtype: DType
    strides: Shape
    offset: int = 0
    format: Format = Format.ND
    storage_shape: Shape | None = None
    writable: bool = True

    @classmethod
    def at(
        cls,
        address: int,
        shape: ShapeLike,
        dtype: Any,
        strides: Sequence[int] | None = None,
        offset: int = 0,
        format: Format = Format.ND,
        storage_shape: ShapeLike | None = None,
    ) -> "Tensor":
        """Describe device memory by its address, which may be 0 for now. Bounds are checked when it is used."""
        shape = as_shape(shape)
        strides = row_major(shape) if strides is None else tuple(strides)
        if len(strides) != len(shape):
            raise invalid(f"shape {shape} and strides {strides} differ in length")
        stored = None if storage_shape is None else as_shape(storage_shape)
        return cls(Storage(address), shape, as_dtype(dtype), strides, offset, Format(format), stored)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return -(-self.size * self.dtype.bits // 8)

    @property
    def offset_bytes(self) -> int:
        return self.offset * self.dtype.bits // 8

    @property
    def address(self) -> int:
        """The address of the first element."""
        return self.storage.address + self.offset_bytes

    @property
    def is_contiguous(self) -> bool:
        dense = row_major(self.shape)
        axes = zip(self.shape, self.strides, dense, strict=True)
        return (
            self.strides == dense
            or self.size == 0
            or all(length == 1 or step == wanted for length, step, wanted in axes)
        )

    @property
    def reach(self) -> tuple[int, int]:
        """The bytes that the view may touch, as (first, end) counted from the first element."""
        first, end = _reach(self.shape, self.strides)
        if end and self.storage_shape and self.format in _BLOCKED_FORMATS:  # these are padded beyond their shape
            end = math.prod(self.storage_shape) - self.offset
        return first * self.dtype.bits // 8, -(-end * self.dtype.bits // 8)

    def check_bounds(self, name: str) -> None:
        room = self.storage.size
        if self.storage_shape:
            room = -(-math.prod(self.storage_shape) * self.dtype.bits // 8)
        first, end = (self.offset_bytes + edge for edge in self.reach)
        if first < end and (first < 0 or (room is not None and end > room)):
            raise invalid(
                f"{name} reaches bytes {first:,} to {end:,} of its storage" + (f" of {room:,}" if room else "")
            )

    def span(self, role: Role = Role.UNKNOWN, name: str = "") -> Span:
        first, end = self.reach
        return Span(self.address + first, end - first, self.dtype, role, name, self.writable)

    def view(self, shape: ShapeLike, strides: Sequence[int] | None = None, offset: int | None = None) -> "Tensor":
        """Another view of the same storage. The offset counts from the start of the storage, and stays by default."""
        layout = Tensor.at(0, shape, self.dtype, strides)
        view = replace(
            self, shape=layout.shape, strides=layout.strides, offset=self.offset if offset is None else offset
        )
        view.check_bounds("the view")
        return view

    def permute(self, axes: Sequence[int]) -> "Tensor":
        if sorted(axis + self.ndim * (axis < 0) for axis in axes) != list(range(self.ndim)):
            raise invalid(f"{tuple(axes)} is not an order of {self.ndim} axes")
        return self.view([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def expand(self, shape: ShapeLike) -> "Tensor":
        """The view that repeats this one up to `shape`, by NumPy's rules."""
        shape = as_shape(shape)
        try:
            return self.view(shape, np.broadcast_to(self._probe(), shape).strides)
        except ValueError:
            raise invalid(f"shape {self.shape} does not broadcast to {shape}") from None

    def __getitem__(self, index: Any) -> "Tensor":
        parts = index if isinstance(index, tuple) else (index,)
        if not all(type(part) in (int, slice, type(None), type(...)) or isinstance(part, np.integer) for part in parts):
            raise TypeError("a tensor takes only integers, slices, None and ... as indices")
        probe = self._probe()
        part = probe[parts if ... in parts else (*parts, ...)]
        return self.view(part.shape, part.strides, self.offset + address_of(part) - address_of(probe))

    def _probe(self) -> NDArray[Any]:
        """An array of this layout for NumPy to do index arithmetic on. Its elements are never touched."""
        return as_strided(np.empty(1, np.uint8), self.shape, self.strides)

    def array_at(self, address: int) -> NDArray[Any]:
        """An array of this layout whose first element is at `address`."""
        if self.dtype.bits < 8:
            raise TypeError(f"NumPy has no packed form of {self.dtype}")
        first, end = self.reach
        strides = [stride * self.dtype.size for stride in self.strides]
        memory = bytes_at(address + first, end - first) if end else None
        if memory is not None:
            memory.base.owner = self.storage.owner, device.memory_at(address)  # type: ignore[union-attr]
        array = np.ndarray(self.shape, self.dtype.numpy, memory, -first, strides if end else None)
        array.flags.writeable = self.writable
        return array

    def _reachable(self, role: Role) -> Span:
        span = self.span(role if self.is_contiguous else Role.UNKNOWN, "the tensor")
        self.check_bounds(span.name)
        if span.size and not isinstance(self.storage.owner, np.ndarray):
            if not self.storage.address:
                raise refusal(
                    Status.PARAM_NULLPTR, "the tensor has no address; phase one sees only value-dependent inputs"
                )
            device.locate(span)
        return span

    def numpy(self) -> NDArray[Any]:
        """The same memory as an array. The host can write through it, so its bytes count as initialised."""
        span = self._reachable(Role.INPUT)
        streams.submit(None, "the host", [span])
        device.mark(span.address, span.size)
        return self.array_at(self.address)

    def copy_from(self, source: Any, stream: Stream | None = None) -> None:
        """Copy in a tensor or array of the same shape and dtype: in order on `stream`, or at once."""
        source = as_tensor(source)
        if (source.shape, source.dtype) != (self.shape, self.dtype):
            raise invalid(f"cannot copy {source} into {self}")
        if not self.writable:
            raise invalid("the destination of the copy is read-only")
        written, read = self._reachable(Role.OUTPUT), source._reachable(Role.INPUT)
        if self.is_contiguous and source.is_contiguous:
            device.copy(self.address, source.address, self.nbytes, stream)
        else:
            streams.submit(stream, "a copy", [written, read])
            self.array_at(self.address)[...] = source.array_at(source.address)
            device.mark(written.address, written.size)

    def free(self) -> None:
        """Release the storage now, for all its views, without waiting for the garbage collector."""
        memory = device.memory_at(self.storage.address)
        if memory is None:
            raise refusal(Status.INVALID_PARAM, "only device and pinned memory can be freed")
        memory.free()

    def __span__(self) -> Span:
        if not self.is_contiguous:
            raise ValueError(f"a kernel needs contiguous memory, but {self} has strides {self.strides}")
        return self._reachable(Role.UNKNOWN)._replace(name="")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> object:
        return to_dlpack(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(frozen=True)
class Scalar:
    """A number with a type. A plain Python number has none, and takes the one that the operator wants."""

    value: bool | int | float
    dtype: DType | None = None


def empty(shape: ShapeLike, dtype: Any = "float32", *, pinned: bool = False) -> Tensor:
    """A tensor in new device memory, or in pinned host memory."""
    tensor = Tensor.at(0, shape, dtype)
    memory = Memory(tensor.nbytes, pinned=pinned)
    tensor.storage = Storage(memory.address, memory.size, memory)
    return tensor


def to_device(source: Any, stream: Stream | None = None) -> Tensor:
    """A copy of an array in new device memory."""
    source = as_tensor(source)
    tensor = empty(source.shape, source.dtype)
    tensor.copy_from(source, stream)
    return tensor


def as_tensor(value: Any) -> Tensor:
    """A tensor over the memory of a NumPy array or DLPack tensor, without a copy."""
    if isinstance(value, Tensor):
        return value
    array = array_of(value)
    dtype = as_dtype(array.dtype)
    if dtype.bits < 8 or any(stride % dtype.size for stride in array.strides):
        raise TypeError(f"the array's {dtype} elements are not packed at whole multiples of their size")
    strides = tuple(stride // dtype.size for stride in array.strides)
    tensor = Tensor(Storage(), array.shape, dtype, strides, writable=array.flags.writeable)
    first, end = tensor.reach
    tensor.storage, tensor.offset = Storage(address_of(array) + first, end - first, array), -first // dtype.size
    return tensor

"""What `@native` functions are written with: 64-bit integers, structs and pointers.

Nothing here imports Numba. `native.build` gives these names their meaning in compiled code, and the result is cached
as an object file, so a warm start loads machine code and no compiler.
"""

import ctypes
import functools
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Generic, NewType, TypeVar

import numpy as np

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])

Byte = Annotated[int, ctypes.c_uint8]
CInt = NewType("CInt", int)  # the 32-bit result of a C function


class Pointer(Generic[T]):
    """The address of values of type T. As a field, `Annotated[Pointer[T], n]` holds n of them in place."""

    def __getitem__(self, index: int) -> T:
        raise NotImplementedError

    def __setitem__(self, index: int, value: T) -> None:
        raise NotImplementedError


def c_type(annotation: Any) -> Any:
    """The ctypes type that lays out a field or a pointer's element."""
    if annotation in (int, bool):
        return ctypes.c_int64
    if annotation == Byte:
        return ctypes.c_uint8
    if typing.get_origin(annotation) is Annotated:
        pointer, length = typing.get_args(annotation)
        return c_type(typing.get_args(pointer)[0]) * length
    if typing.get_origin(annotation) is Pointer:
        return ctypes.POINTER(c_type(typing.get_args(annotation)[0]))
    return annotation


if TYPE_CHECKING:
    from _ctypes import _PyCStructType as _CStructType
else:
    _CStructType = type(ctypes.Structure)


class StructType(_CStructType):
    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if fields := cls.__annotations__:
            cls._fields_ = [(field, c_type(annotation)) for field, annotation in fields.items()]


class Struct(ctypes.Structure, metaclass=StructType):
    """A C struct, declared by annotations. Native code passes it by reference."""

    @classmethod
    @functools.cache
    def layout(cls) -> np.dtype[Any]:
        """The NumPy dtype of an array of these."""
        fields = [(name, np.int64 if issubclass(kind, ctypes._Pointer) else kind) for name, kind, *_ in cls._fields_]
        return np.dtype(fields)


S = TypeVar("S", bound=Struct)


def native(function: Function) -> Function:
    """Mark a function for Numba. Its annotations are its one signature, and it may not raise or recurse."""
    function.linkage = "native"  # type: ignore[attr-defined]
    return function


def extern(function: Function) -> Function:
    """Declare the C function of this name, from the C library or from CPython."""
    function.linkage = "extern"  # type: ignore[attr-defined]
    return function


def at(struct: type[S], address: int) -> S:
    return struct.from_address(address)


def array_at(struct: type[S], address: int) -> Pointer[S]:
    return typing.cast(Pointer[S], ctypes.cast(address, ctypes.POINTER(struct)))


def words_at(address: int) -> Pointer[int]:
    return typing.cast(Pointer[int], ctypes.cast(address, ctypes.POINTER(ctypes.c_int64)))


def bytes_at(address: int) -> Pointer[Byte]:
    return typing.cast(Pointer[Byte], ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)))


def address_of(value: Struct | Pointer[Any]) -> int:
    if isinstance(value, Struct):
        return ctypes.addressof(value)
    return ctypes.cast(typing.cast(Any, value), ctypes.c_void_p).value or 0


def size_of(struct: type[Struct]) -> int:
    return ctypes.sizeof(struct)


def call(function: int, *arguments: int) -> int:
    """Call the machine code at an address with integer arguments."""
    return int(ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(arguments))(function)(*arguments))


def copy_bytes(destination: int, source: int, size: int) -> None:
    ctypes.memmove(destination, source, size)


def transfer(destination: int, source: int, size: int) -> None:
    """Copy between ranges that do not overlap. The C library's `rep movsb` is slow on some CPUs for unaligned tiles."""
    ctypes.memmove(destination, source, size)


def fill_bytes(destination: int, value: int, size: int) -> None:
    ctypes.memset(destination, value, size)


def fetch_add(address: int, amount: int) -> int:
    """Add to a word atomically, and return what it held."""
    raise NotImplementedError


def highest_byte(address: int, size: int) -> int:
    """The largest of `size` bytes, or 0 of none."""
    return max(ctypes.string_at(address, size), default=0)


def replace_byte(address: int, size: int, old: int, new: int) -> None:
    ctypes.memmove(address, ctypes.string_at(address, size).replace(bytes([old]), bytes([new])), size)


@extern
def calloc(count: int, size: int) -> int:
    raise NotImplementedError


@extern
def realloc(address: int, size: int) -> int:
    raise NotImplementedError


@extern
def free(address: int) -> None:
    raise NotImplementedError


def release(address: int) -> None:
    """Free, from Python, what native code allocated."""
    ctypes.CDLL(None).free(ctypes.c_void_p(address))

"""How the values of C++ types are read from memory into Python, and written back."""

import ctypes
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from toprope.cxx import bridge
from toprope.dtypes import DType, bfloat16, float16
from toprope.engine.memory import bytes_at


@dataclass(frozen=True)
class Codec:
    size: int
    read: Callable[[int], Any]  # from an address
    write: Callable[[int, Any], None]
    alignment: int = 0  # the size, unless given
    by_reference: bool = False  # how a parameter of this type is passed

    def converting(self, decode: Callable[[Any], Any], encode: Callable[[Any], Any]) -> "Codec":
        read, write = self.read, self.write
        return Codec(self.size, lambda at: decode(read(at)), lambda at, value: write(at, encode(value)))


def scalar(kind: Any) -> Codec:
    at = kind.from_address
    return Codec(
        ctypes.sizeof(kind),
        lambda address: at(address).value,
        lambda address, value: setattr(at(address), "value", value),
    )


def array(item: Codec, count: int) -> Codec:
    def write(address: int, values: Sequence[Any]) -> None:
        for index, value in zip(range(count), values, strict=False):
            item.write(address + index * item.size, value)

    def read(address: int) -> list[Any]:
        return [item.read(address + index * item.size) for index in range(count)]

    return Codec(item.size * count, read, write, item.alignment or item.size)


def record(make: Callable[..., Any], fields: dict[str, Codec]) -> Codec:
    """A struct with C's layout, read as `make(**fields)`."""
    placed, end, alignment = [], 0, 1
    for name, codec in fields.items():
        alignment = max(alignment, step := codec.alignment or codec.size)
        end += -end % step
        placed.append((name, end, codec))
        end += codec.size
    shared = [(name, offset, codec) for name, offset, codec in placed if not name.startswith("_")]

    def read(address: int) -> Any:
        return make(**{name: codec.read(address + offset) for name, offset, codec in shared})

    def write(address: int, value: Any) -> None:
        for name, offset, codec in shared:
            codec.write(address + offset, getattr(value, name))

    return Codec(end + -end % alignment, read, write, alignment, by_reference=True)


def _half_precision(dtype: DType) -> Codec:
    def view(address: int) -> Any:
        return bytes_at(address, 2).view(dtype.numpy)

    return Codec(2, lambda address: float(view(address)[0]), lambda address, value: view(address).fill(value))


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


POINTER = scalar(ctypes.c_size_t)
OBJECT = POINTER.converting(lambda address: ctypes.cast(address, ctypes.py_object).value if address else None, id)

# By the type's name, without `const` and namespaces. Headers add their enumerations, structs and handles.
CODECS: dict[str, Codec] = {
    **{
        f"{sign}int{bits}_t": scalar(getattr(ctypes, f"c_{sign}int{bits}"))
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    **{name: scalar(getattr(ctypes, f"c_{name}")) for name in ("bool", "int", "float", "double", "size_t")},
    "half": _half_precision(float16),
    "bfloat16_t": _half_precision(bfloat16),
    "char*": POINTER.converting(
        lambda at: ctypes.string_at(at).decode(errors="replace") if at else None, bridge.c_string
    ),
}

# Class templates over an element type, such as LocalTensor: each makes the codec for one dtype.
TEMPLATES: dict[str, Callable[[DType], Codec]] = {}

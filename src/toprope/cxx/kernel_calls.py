"""Kernel-side functions that are Python functions of `toprope.asc`. The engine sees them at the user's C++ line."""

import ctypes
import struct
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from toprope import asc
from toprope.asc.params import ShapeInfo
from toprope.asc.tensors import BaseTensor, GlobalTensor, LocalTensor
from toprope.cxx.codecs import CODECS, TEMPLATES, Codec
from toprope.cxx.declarations import Header, Overload
from toprope.cxx.sites import lazy_site
from toprope.dtypes import DType
from toprope.engine import sites
from toprope.engine.core.records import TPosition
from toprope.engine.launch import active_launch
from toprope.errors import UnmodelledName, UnsupportedError

# As in tensors.h: the engine's words and the stated end, then a ShapeInfo and the position.
_SHAPE_INFO = struct.Struct("BB8I8Ii")
_TENSOR = struct.Struct("5qB71xi4x")
_SHAPE_INFO_OFFSET = 40


def _read_shape_info(address: int) -> ShapeInfo:
    rank, original_rank, *words = _SHAPE_INFO.unpack(ctypes.string_at(address, _SHAPE_INFO.size))
    return ShapeInfo(words[:rank], words[8 : 8 + original_rank], asc.DataFormat(words[-1]))


def _tensor_codec(kind: type[BaseTensor], dtype: DType) -> Codec:
    def read(at: int) -> BaseTensor:
        address, end, lease, _, limit, rank, position = _TENSOR.unpack(ctypes.string_at(at, _TENSOR.size))
        tensor = object.__new__(kind)
        tensor.words, tensor.dtype, tensor.position = (address, end, lease, dtype.code), dtype, _POSITIONS[position]
        if limit != end:
            tensor._size = (limit - address) * 8 // dtype.bits
        if rank:
            tensor.set_shape_info(_read_shape_info(at + _SHAPE_INFO_OFFSET))
        return tensor

    def write(at: int, tensor: BaseTensor) -> None:
        address, end, lease, _ = tensor.words
        limit = address + tensor.get_size() * tensor.dtype.bits // 8
        ctypes.memmove(at, _TENSOR.pack(address, end, lease, dtype.code, limit, 0, tensor.position), _TENSOR.size)

    return Codec(_TENSOR.size, read, write, 8, by_reference=True)


_POSITIONS = {position.value: position for position in TPosition}
TEMPLATES["Local"] = TEMPLATES["LocalTensor"] = partial(_tensor_codec, LocalTensor)
TEMPLATES["Global"] = TEMPLATES["GlobalTensor"] = partial(_tensor_codec, GlobalTensor)
CODECS["ShapeInfo"] = Codec(_SHAPE_INFO.size, _read_shape_info, NotImplemented, 4, by_reference=True)


@cache
def _site_number(caller: int) -> int:
    return sites.number_of(lazy_site(caller))


def dialect(name: str) -> Callable[..., Any]:
    """`toprope.asc.<name>`, looked up when it is called."""
    return lambda *args, **named: getattr(asc, name)(*args, **named)


class KernelHeader(Header):
    """kernel_operator.h includes every header of this kind."""

    def __init__(self, path: str, text: str = "", *, after: str = "toprope/tensors.h") -> None:
        super().__init__(path, f'#include "{after}"\n{text}')
        import_module("toprope.cxx.api.vocabulary")  # for the codecs of its types

    def invoke(self, overload: Overload, target: Callable[..., Any], caller: int, table: int) -> None:
        core = active_launch().core
        outer, core.pinned_site = core.pinned_site, core.pinned_site or _site_number(caller)
        try:
            overload.call(target, table)
        except UnmodelledName:
            site = lazy_site(caller)()
            raise UnsupportedError(f"{site.file}:{site.line}: {overload.name} is not modelled") from None
        finally:
            core.pinned_site = outer

    def dialect_enum(self, name: str, members: str) -> None:
        """An `enum class` whose members arrive as those of the same name in `toprope.asc.<name>`."""
        names = members.split()
        self.enum({member: number for number, member in enumerate(names)}, name)
        CODECS[name] = CODECS["int"].converting(
            lambda number: getattr(asc, name)[names[number]], lambda member: names.index(member.name)
        )

    def dialect_struct(self, name: str, fields: str, **options: Any) -> None:
        """A struct that arrives as `toprope.asc.<name>`."""
        self.struct(name, dialect(name), fields, **options)

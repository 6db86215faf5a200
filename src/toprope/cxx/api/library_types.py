"""kernel_tiling.h: the tiling structs of library calls, and the enumerations that their host side shares."""

import struct
from ctypes import memmove, string_at

from toprope.asc import adv
from toprope.asc.adv.tilings import TILINGS, Tiling
from toprope.cxx.codecs import CODECS, Codec
from toprope.cxx.declarations import Header

header = Header(__name__)
ALIASES = {"toprope/library_types.h": "kernel_tiling/kernel_tiling.h kernel_tiling.h"}

# The calls of one operand that have the usual forms, in a kernel and on the host.
UNARY = """acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc floor frac lgamma log log2 log10 sigmoid sign
    sin sinh tan tanh trunc"""
USINGS = " ".join(f"using AscendC::tiling::{kind.__name__};" for kind in TILINGS)


def _codec(kind: type[Tiling]) -> Codec:
    layout = struct.Struct("".join(field.dtype.numpy.char for field in kind.fields.values()) + "0I")

    def read(address: int) -> Tiling:
        tiling = object.__new__(kind)
        vars(tiling).update(zip(kind.fields, layout.unpack(string_at(address, layout.size)), strict=True))
        return tiling

    def write(address: int, tiling: Tiling) -> None:
        memmove(address, layout.pack(*(getattr(tiling, name) for name in kind.fields)), layout.size)

    return Codec(layout.size, read, write, 4, by_reference=True)


with header.block("namespace AscendC::tiling"):
    for _kind in TILINGS:
        CODECS[_kind.__name__] = _codec(_kind)
        _members = (
            f"{cxx} {name} = 0; {cxx} get_{name}() const {{ return {name}; }} "
            f"void set_{name}({cxx} v) {{ {name} = v; }}"
            for cxx, name in ((field.dtype.cxx, field.name) for field in _kind.fields.values())
        )
        header.text(f"struct {_kind.__name__} {{ {' '.join(_members)} }};")

header.text(USINGS)
with header.block("namespace AscendC"):
    header.text(USINGS)
    header.enum(adv.ReducePattern)
    header.enum(adv.TopKMode)

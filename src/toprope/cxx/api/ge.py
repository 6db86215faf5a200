"""The value types that host code shares with CANN's graph engine: dtypes, formats, shapes and tensor descriptions."""

import ctypes
from collections.abc import Sequence
from functools import cache

from toprope.cxx.classes import ClassHeader
from toprope.dtypes import BY_CODE, DT_NAMES, DType
from toprope.errors import UnsupportedError
from toprope.runtime.status import invalid
from toprope.runtime.tensors import Format

header = ClassHeader(__name__, "#include <string>\n#include <vector>")

MAX_RANK = 25
_OTHER_TYPES = {
    13: """STRING DUAL_SUB_INT8 DUAL_SUB_UINT8 COMPLEX64 COMPLEX128 QINT8 QINT16 QINT32 QUINT8 QUINT16 RESOURCE
        STRING_REF DUAL VARIANT""",
    28: "UNDEFINED",
    31: """INT2 UINT2 COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0 FLOAT6_E3M2 FLOAT6_E2M3 FLOAT4_E2M1
        FLOAT4_E1M2 HIFLOAT4 MAX""",
}
_FORMATS = """NCHW NHWC ND NC1HWC0 FRACTAL_Z NC1C0HWPAD NHWC1C0 FSR_NCHW FRACTAL_DECONV C1HWNC0 FRACTAL_DECONV_TRANSPOSE
    FRACTAL_DECONV_SP_STRIDE_TRANS NC1HWC0_C04 FRACTAL_Z_C04 CHWN FRACTAL_DECONV_SP_STRIDE8_TRANS HWCN NC1KHKWHWC0
    BN_WEIGHT FILTER_HWCK HASHTABLE_LOOKUP_LOOKUPS HASHTABLE_LOOKUP_KEYS HASHTABLE_LOOKUP_VALUE HASHTABLE_LOOKUP_OUTPUT
    HASHTABLE_LOOKUP_HITS C1HWNCoC0 MD NDHWC FRACTAL_ZZ FRACTAL_NZ NCDHW DHWCN NDC1HWC0 FRACTAL_Z_3D CN NC DHWNC
    FRACTAL_Z_3D_TRANSPOSE FRACTAL_ZN_LSTM FRACTAL_Z_G RESERVED ALL NULL ND_RNN_BIAS FRACTAL_ZN_RNN NYUV NYUV_A NCL
    FRACTAL_Z_WINO C1HWC0 FRACTAL_NZ_C0_16 FRACTAL_NZ_C0_32 FRACTAL_NZ_C0_2 FRACTAL_NZ_C0_4 FRACTAL_NZ_C0_8 END MAX"""
_OTHER_SIZES = {"DT_COMPLEX32": 4, "DT_COMPLEX64": 8, "DT_COMPLEX128": 16}
_BIT_SIZE_OFFSET = 1000  # CANN gives the size of a type narrower than a byte as this plus its bits

TYPE_CODES = {name: dtype.code for dtype, name in DT_NAMES.items()} | {
    f"DT_{name}": code for first, names in _OTHER_TYPES.items() for code, name in enumerate(names.split(), first)
}
FORMAT_CODES = {f"FORMAT_{name}": code for code, name in enumerate(_FORMATS.split())}
UNDEFINED = TYPE_CODES["DT_UNDEFINED"]


def type_name(code: int) -> str:
    return next((name for name, known in TYPE_CODES.items() if known == code), "DT_UNDEFINED")


def format_name(code: int) -> str:
    return next((name for name, known in FORMAT_CODES.items() if known == code), "RESERVED").removeprefix("FORMAT_")


def dtype_of(code: int) -> DType:
    if code not in BY_CODE:
        raise UnsupportedError(f"{type_name(code)} is not modelled")
    return BY_CODE[code]


def format_of(code: int) -> Format:
    if code not in list(Format):
        raise UnsupportedError(f"format {format_name(code)} is not modelled")
    return Format(code)


def type_size(code: int) -> int:
    if dtype := BY_CODE.get(code):
        return dtype.size if dtype.bits >= 8 else _BIT_SIZE_OFFSET + dtype.bits
    return _OTHER_SIZES.get(type_name(code), 1 if "FLOAT8" in type_name(code) else -1)


def byte_count(elements: int, code: int) -> int:
    return -(-elements * dtype_of(code).bits // 8)


def _write_length(code: int, address: int) -> bool:
    ctypes.c_uint32.from_address(address).value = max(type_size(code), 0)
    return type_size(code) > 0


class Shape(ctypes.Structure):
    """gert::Shape. It and Description are laid out as in shapes.h."""

    _fields_ = (("rank", ctypes.c_size_t), ("dims", ctypes.c_int64 * MAX_RANK))

    def read(self) -> tuple[int, ...]:
        return tuple(self.dims[: self.rank])

    def write(self, lengths: Sequence[int]) -> None:
        if len(lengths) > MAX_RANK:
            raise invalid(f"a shape has {len(lengths)} axes, and host code can take {MAX_RANK}")
        self.rank, self.dims[: len(lengths)] = len(lengths), list(lengths)


class Description(ctypes.Structure):
    """gert::Tensor. Its address is also that of its gert::StorageShape, and of its origin shape."""

    _fields_ = (
        *((name, Shape) for name in ("origin", "storage", "strides")),
        *((name, ctypes.c_int) for name in ("origin_format", "storage_format", "dtype")),
        *((name, ctypes.c_int64) for name in ("address", "size", "offset")),
    )


@cache
def _lasting_shape(lengths: tuple[int, ...]) -> Shape:
    shape = Shape()
    shape.write(lengths)
    return shape


def shape_address(lengths: Sequence[int]) -> int:
    """A gert::Shape that C++ may keep a reference to."""
    return ctypes.addressof(_lasting_shape(tuple(lengths)))


with header.namespace("ge"):
    header.enum(TYPE_CODES, "DataType", prefix="")
    header.enum(FORMAT_CODES, "Format", prefix="")
    header.text(f"constexpr int kDataTypeSizeBitOffset = {_BIT_SIZE_OFFSET};")
header.text('#include "toprope/shapes.h"')
with header.namespace("ge"):
    header.declare("int GetSizeByDataType(DataType type)", type_size)
    header.declare("int64_t GetSizeInBytes(int64_t count, DataType type)", byte_count)
    header.declare("const char* GetFormatName(Format format)", format_name)
with header.namespace("ge::TypeUtils"):
    header.declare("bool GetDataTypeLength(DataType type, uint32_t& length)", _write_length)
    for _result, _suffix in (("std::string", "SerialString"), ("AscendString", "AscendString")):
        header.declare(f"{_result} DataTypeTo{_suffix}(DataType type)", type_name)
        header.declare(f"{_result} FormatTo{_suffix}(Format format)", format_name)

ALIASES = {
    "toprope/ge.h": """graph/types.h graph/tensor.h graph/ascend_string.h graph/ge_error_codes.h
        graph/utils/type_utils.h external/graph/types.h"""
}

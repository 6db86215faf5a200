"""Element types, shared by kernels, operators and the C API."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    name: str
    code: int  # CANN's aclDataType
    bits: int
    cxx: str
    size: int = field(init=False)  # bytes, rounded up

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", -(-self.bits // 8))

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.name in ("bfloat16", "int4"):
            import ml_dtypes  # only when needed: it takes over half a second to load

            return np.dtype(getattr(ml_dtypes, self.name))  # type: ignore[no-any-return]
        return np.dtype("V1" if self is bit else self.name)

    def sizeof(self) -> int:
        return self.size

    def is_float(self) -> bool:
        return "float" in self.name

    def is_int(self) -> bool:
        return "int" in self.name

    def is_signed(self) -> bool:
        return self.name.startswith("int")

    def is_unsigned(self) -> bool:
        return self.name.startswith("uint")

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


float32 = DType("float32", 0, 32, "float")
float16 = DType("float16", 1, 16, "half")
int8 = DType("int8", 2, 8, "int8_t")
int32 = DType("int32", 3, 32, "int32_t")
uint8 = DType("uint8", 4, 8, "uint8_t")
int16 = DType("int16", 6, 16, "int16_t")
uint16 = DType("uint16", 7, 16, "uint16_t")
uint32 = DType("uint32", 8, 32, "uint32_t")
int64 = DType("int64", 9, 64, "int64_t")
uint64 = DType("uint64", 10, 64, "uint64_t")
float64 = DType("float64", 11, 64, "double")
bool_ = DType("bool", 12, 8, "bool")
bfloat16 = DType("bfloat16", 27, 16, "bfloat16_t")
int4 = DType("int4", 29, 4, "int4b_t")
bit = DType("uint1", 30, 1, "uint1b_t")  # one lane of a comparison's result

DTYPES = tuple(value for value in list(globals().values()) if isinstance(value, DType))
BY_CODE = {dtype.code: dtype for dtype in DTYPES}
# CANN's names for them
DT_NAMES = {dtype: f"DT_{dtype.name.upper()}" for dtype in DTYPES} | {
    float32: "DT_FLOAT",
    float64: "DT_DOUBLE",
    bfloat16: "DT_BF16",
}
_LOOKUP: dict[Any, DType] = {key: dtype for dtype in DTYPES for key in (dtype, dtype.name)}


def as_dtype(spelling: Any) -> DType:
    """The element type for one of ours, a name, or a NumPy or PyTorch dtype."""
    if spelling not in _LOOKUP:
        name = str(spelling).removeprefix("torch.")
        found = _LOOKUP.get(name) or _LOOKUP.get(str(np.dtype(spelling)))
        if found is None:
            raise TypeError(f"no Ascend element type matches {spelling}")
        _LOOKUP[spelling] = found
    return _LOOKUP[spelling]

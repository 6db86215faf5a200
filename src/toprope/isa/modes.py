"""The mode operands of instructions, with Ascend C's names and numbers, and the registers that they use."""

from enum import IntEnum, IntFlag


class RoundMode(IntEnum):
    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6


class CMPMODE(IntEnum):
    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


class SelMode(IntEnum):
    VSEL_CMPMASK_SPR = 0
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


class ReduceOrder(IntEnum):
    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


class Overflow(IntFlag):
    """The switches of SetSaturationFlag that differ from their defaults."""

    DEFAULT = 0
    SATURATE_ARITHMETIC = 1
    WRAP_CASTS = 2


class Spr(IntEnum):
    """The special registers that hold vector data. They lie behind UB, at these offsets."""

    COMPARISON = 0
    SUM = 32
    EXTREME = 64  # a value and its index
    DEQ_TABLE = 128
    SPARE = 256  # working room for routines

"""How a routine tells the engine where an operand lies, when that depends on values."""

from toprope.native.language import Struct


class Measured(Struct):
    start: int  # in UB
    size: int
    sample: int  # an address that the routine uses: a misaligned one if there is any

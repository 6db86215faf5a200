"""Compiles an instruction's variant when the engine first meets it."""

import ctypes

from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.dtypes import BY_CODE
from toprope.engine.core.state import Code
from toprope.isa import lanewise as lanewise
from toprope.isa import reductions as reductions
from toprope.isa.instruction import INSTRUCTIONS, Instruction, Reduction, Routine, Signature, Variant
from toprope.isa.lowering import body_address, group_lanes, result_bytes

_codes: list[Code] = []
VARIANTS: dict[int, Variant] = {}  # by the address of their Code


def unpack(key: int, packed_dtypes: int) -> tuple[Instruction, Signature, int]:
    """The instruction, types and mode that `find_code` asked for."""
    dtypes = tuple(BY_CODE[byte - 1] for byte in packed_dtypes.to_bytes(8, "little").rstrip(b"\0"))
    return INSTRUCTIONS[key & 0xFFFF], dtypes, key >> 16 & 0xFF


def code_address(key: int, packed_dtypes: int) -> int:
    instruction, dtypes, mode = unpack(key, packed_dtypes)
    variant = Variant(instruction, (), 0) if isinstance(instruction, Routine) else instruction.variant(dtypes, mode)
    code = Code()
    _codes.append(code)
    if variant is None:
        return ctypes.addressof(code)
    code.body, code.traits, code.result_alignment = body_address(variant), instruction.traits, BLOCK_BYTES
    for index, dtype in enumerate(variant.dtypes):
        code.bits[index] = dtype.bits
    code.lanes = 8 * REPEAT_BYTES // max([16, *(dtype.bits for dtype in variant.dtypes)])
    if isinstance(instruction, Reduction):
        code.group, code.result_bytes = group_lanes(variant), result_bytes(variant)
        code.result_alignment = min(BLOCK_BYTES, code.lanes // code.group * code.result_bytes)
    VARIANTS[ctypes.addressof(code)] = variant
    return ctypes.addressof(code)

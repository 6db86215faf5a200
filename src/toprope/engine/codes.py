"""Compiles an instruction's variant when the engine first meets it."""

import ctypes
import functools

from toprope.chips import REPEAT_BYTES
from toprope.dtypes import BY_CODE, int4
from toprope.engine.core.state import ARENA_BYTES, Code
from toprope.isa.instruction import INSTRUCTIONS, Instruction, Reduction, Routine, Signature, Variant
from toprope.isa.lowering import lanewise_body
from toprope.isa.modes import Overflow, Spr
from toprope.isa.repeats import repeats_body
from toprope.isa.trees import group_lanes, reduction_body, result_bytes

VARIANTS: dict[int, Variant] = {}  # by the address of their Code


def unpack(key: int, packed_dtypes: int) -> tuple[Instruction, Signature, int]:
    """The instruction, types and mode that `find_code` asked for."""
    dtypes = tuple(BY_CODE[byte - 1] for byte in packed_dtypes.to_bytes(8, "little").rstrip(b"\0"))
    return INSTRUCTIONS[key & 0xFFFF], dtypes, key >> 16 & 0xFF


def _compile(variant: Variant) -> Code:
    entry = variant.instruction
    code = Code(traits=entry.traits, result_alignment=entry.alignment)
    for index, dtype in enumerate(variant.dtypes):
        code.bits[index] = dtype.bits
    code.lanes = 8 * REPEAT_BYTES // max([16, *(dtype.bits for dtype in variant.dtypes)])
    if isinstance(entry, Routine):
        code.body, code.measure = entry.code(variant), entry.measure() if entry.measure else 0
    elif isinstance(entry, Reduction):
        code.body, code.register = reduction_body(variant, entry), ARENA_BYTES + (entry.register or Spr.SPARE)
        code.group, code.result_bytes = group_lanes(variant), result_bytes(variant)
        code.result_alignment = min(entry.alignment, code.lanes // code.group * code.result_bytes)
    else:
        code.body = lanewise_body(variant)
    VARIANTS[ctypes.addressof(code)] = variant
    return code


@functools.cache  # which also keeps each Code alive
def _code(variant: Variant | None) -> Code:
    return _compile(variant) if variant else Code()


def code_address(key: int, packed_dtypes: int) -> int:
    instruction, dtypes, mode = unpack(key, packed_dtypes)
    variant = instruction.variant(dtypes, mode)
    return ctypes.addressof(_code(variant and variant._replace(overflow=Overflow(key >> 24))))


def add_repeats_body(address: int) -> int:
    code, variant = Code.from_address(address), VARIANTS[address]
    if int4 not in variant.dtypes:
        code.repeats_body = repeats_body(variant, code.lanes)
    return 1

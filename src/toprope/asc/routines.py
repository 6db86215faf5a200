"""What the functions of irregular instructions share: the bytes that they touch, masks, ranges and registers."""

from collections.abc import Sequence
from operator import index
from typing import Any

from toprope.asc.tensors import BaseTensor, LocalTensor, local_tensor
from toprope.asc.vector import Mask
from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.dtypes import DType
from toprope.engine.core.records import LEASE_SITE_SHIFT, Masking, Op, Register, Use
from toprope.engine.core.state import ARENA_BYTES, REGISTER_BYTES
from toprope.engine.core.vector import MAX_COUNT, MAX_REPEATS
from toprope.engine.launch import active_launch
from toprope.engine.machine import current_site, issue, machine
from toprope.isa.instruction import Routine
from toprope.isa.modes import Spr

Operand = tuple[int, ...]  # a RoutineOperand
READ, WRITE, CONTROL, SCRATCH = map(int, Use)
SPARE = ARENA_BYTES + Spr.SPARE
_ROUTINE = int(Op.ROUTINE)
_MAX_LISTED = 32


def operand(
    tensor: BaseTensor,
    number: int,
    use: int,
    size: int,
    count: int = 1,
    stride: int = 0,
    offset: int = 0,
    alignment: int = BLOCK_BYTES,
) -> Operand:
    return (*tensor.words, number, use, alignment, offset, size, count, stride)


def strided_blocks(
    tensor: BaseTensor, number: int, use: int, size: int, block_stride: int, repeats: int, repeat_stride: int
) -> list[Operand]:
    """`size` bytes of each repeat, in blocks that are `block_stride` bytes apart."""
    offsets = range(0, size, BLOCK_BYTES)
    if block_stride == BLOCK_BYTES or size <= BLOCK_BYTES:
        return [operand(tensor, number, use, size, repeats, repeat_stride)]
    if len(offsets) <= _MAX_LISTED:
        return [
            operand(tensor, number, use, min(BLOCK_BYTES, size - first), repeats, repeat_stride, block * block_stride)
            for block, first in enumerate(offsets)
        ]
    # Too many to list: the gaps between them count as touched.
    hull = (len(offsets) - 1) * block_stride + size - offsets[-1]
    return [operand(tensor, number, use, hull, repeats, repeat_stride)]


def issue_routine(
    entry: Routine, typed: Sequence[BaseTensor], repeats: int, operands: Sequence[Operand], *arguments: Any
) -> int:
    """`typed` are the tensors of the entry's signature. `repeats` is for the timing model."""
    dtypes = 0
    for tensor in reversed(typed):
        dtypes = dtypes << 8 | tensor.words[3] + 1
    return issue(_ROUTINE, entry.number, dtypes, repeats, len(operands), len(arguments), *operands, arguments)  # type: ignore[no-any-return]


def refuse(message: str, fix: str = "") -> None:
    """Report an instruction that cannot be carried out."""
    active_launch().report("bad-argument", message, fix=fix)
    machine.damaged = 1


def in_range(name: str, value: int, lowest: int, highest: int) -> bool:
    if not lowest <= value <= highest:
        refuse(f"{name} is {value:,}; {active_launch().chip.name} allows {lowest:,} to {highest:,}")
    return lowest <= value <= highest


def has_repeats(repeats: int) -> bool:
    return in_range("the repeat time", repeats, 0, MAX_REPEATS) and repeats > 0


def masked_repeats(lanes: int, mask: Mask, repeats: int) -> list[tuple[int, int, int]]:
    """Repeats that share a mask: the first, their number, and a bit for each of their `lanes`."""
    words = list(map(index, mask)) if isinstance(mask, list | tuple) else None
    number = words[0] if words else index(mask)  # type: ignore[arg-type]
    if active_launch().core.registers[Register.MASK_COUNTS]:
        whole, tail = divmod(number, lanes)
        return (
            [(0, whole, 2**lanes - 1), (whole, 1, 2**tail - 1)] if in_range("the count", number, 0, MAX_COUNT) else []
        )
    if not (has_repeats(repeats) and (words or in_range("the mask", number, 0, MAX_COUNT))):
        return []
    bits = sum(word % 2**64 << 64 * place for place, word in enumerate(words)) if words else 2 ** min(number, lanes) - 1
    return [(0, index(repeats), bits % 2**lanes)]


def masked_runs(dtype: DType, mask: Mask, repeats: int, *, by_block: bool = False) -> list[tuple[int, int, int, int]]:
    """The lanes that a mask turns on: first repeat, repeats, first lane and lanes. `by_block` cuts at each block."""
    lanes = REPEAT_BYTES // dtype.size
    runs, span = [], lanes // 8 if by_block else lanes
    for first_repeat, count, bits in masked_repeats(lanes, mask, repeats):
        while bits and count:
            first = (bits & -bits).bit_length() - 1
            length = min((~bits >> first & (bits >> first) + 1).bit_length() - 1, span - first % span)
            runs.append((first_repeat, count, first, length))
            bits &= -1 << first + length
    return runs


def restore_mask() -> None:
    """A call with a count leaves the mask and its mode at their defaults."""
    issue(Op.SET_MASK, Masking.COUNT, 0, 0)


def register(which: Spr, dtype: DType) -> LocalTensor:
    """A special register, as a tensor."""
    return local_tensor((ARENA_BYTES + which, ARENA_BYTES + REGISTER_BYTES, ARENA_BYTES, dtype.code), dtype)


def tensors_at(addresses: Sequence[int], dtype: DType) -> list[LocalTensor]:
    """What `get_phy_addr` pointed at. In C++ it gives the host's addresses."""
    ub, lease = active_launch().core.ub, current_site() << LEASE_SITE_SHIFT
    offsets = (address - ub if address >= ub else address for address in map(index, addresses))
    return [local_tensor((offset, machine.ub_bytes, lease, dtype.code), dtype) for offset in offsets]

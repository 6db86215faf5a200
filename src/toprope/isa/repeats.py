"""Machine code that works a repeat at a time, under a mask and with block strides, as the chip does."""

from typing import Any

from llvmlite import ir

from toprope.chips import BLOCK_BYTES
from toprope.dtypes import DType, bit, int64
from toprope.isa.instruction import Variant
from toprope.isa.lanes import Lanes, joined, where
from toprope.isa.lowering import I64, Body


def active_lanes(body: Body, mask_low: Any, mask_high: Any, width: int) -> Lanes:
    words = joined([body.unpack(word, int64, 1) for word in (mask_low, mask_high)])
    return body.unpack(body.builder.bitcast(words.value, ir.IntType(128)), bit, width)


class Blocks:
    """One operand's blocks in each repeat. A tensor of bits has one short block."""

    def __init__(self, body: Body, dtype: DType, active: Lanes, start: Any, block_stride: Any, stride: Any) -> None:
        self._body, self._dtype, self._start, self._stride = body, dtype, start, stride
        width = min(active.width, 8 * BLOCK_BYTES // dtype.bits)
        self._parts = [range(first, first + width) for first in range(0, active.width, width)]
        self._active = [active.pick(part) for part in self._parts]
        builder, packed = body.builder, ir.IntType(width)
        uses = [builder.icmp_unsigned("!=", builder.bitcast(on.value, packed), packed(0)) for on in self._active]
        # A masked block may lie outside memory, so the first block is read in its place.
        self._offsets = [
            builder.select(used, builder.mul(block_stride, I64(block)), I64(0)) for block, used in enumerate(uses)
        ]

    def _addresses(self, repeat: Any) -> list[Any]:
        first = self._body.offset(self._start, (repeat, self._stride))
        return [self._body.builder.add(first, offset) for offset in self._offsets]

    def load(self, repeat: Any) -> Lanes:
        return joined(
            [self._body.load(address, self._dtype, len(self._parts[0])) for address in self._addresses(repeat)]
        )

    def store(self, repeat: Any, lanes: Lanes) -> None:
        """Masked lanes get their own contents back."""
        for address, part, on in zip(self._addresses(repeat), self._parts, self._active, strict=True):
            self._body.store(address, where(on, lanes.pick(part), self._body.load(address, self._dtype, len(part))))


def repeats_body(variant: Variant, width: int) -> int:
    """Counts repeats. Arguments: the two mask words, the scalar, and each tensor's address and strides, in bytes."""
    body = Body(3 + 3 * len(variant.dtypes))
    mask_low, mask_high, bits, *layouts = body.arguments
    active, scalar = active_lanes(body, mask_low, mask_high, width), body.unpack(bits, variant.dtypes[-1], 1)
    operands = [Blocks(body, dtype, active, *layouts[3 * place :][:3]) for place, dtype in enumerate(variant.dtypes)]
    with body.loop(body.direct[0]) as repeat:
        dst, *sources = (operand.load(repeat) for operand in operands)
        operands[0].store(repeat, variant.evaluate(sources, dst=dst, scalar=scalar.pick([0] * width)))
    return body.finish()

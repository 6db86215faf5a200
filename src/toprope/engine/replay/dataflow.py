"""Follows the steps of one block symbolically, to express each of its stores in terms of its loads.

Addresses and sizes count bits here, as they do in lane-wise code.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from toprope.chips import BLOCK_BYTES
from toprope.engine.codes import VARIANTS
from toprope.engine.core.state import StepKind
from toprope.isa.instruction import Trait, Variant

MAX_PIECES = 200_000  # values that one block may be cut into


class Unfusable(Exception):
    """A store depends on something other than lane-wise arithmetic on loads."""


class Load(NamedTuple):
    entry: int  # its place among the block's entries


class Result(NamedTuple):
    variant: Variant
    scalar: int
    sources: tuple["Value | None", ...]  # the old destination first; None if it is not read


class Value(NamedTuple):
    """The bits of a load or of a result, from `offset` on."""

    origin: Load | Result
    offset: int


class Store(NamedTuple):
    entry: int
    offset: int
    size: int
    value: Value


class Copy(NamedTuple):
    kind: int
    size: int
    bursts: int
    left: int
    right: int
    dst: int
    dst_stride: int
    src: int
    src_stride: int


class Arithmetic(NamedTuple):
    variant: Variant
    scalar: int
    lanes: int
    repeats: int
    addresses: tuple[int, ...]
    strides: tuple[int, ...]


def decode(step: Any) -> Copy | Arithmetic:
    kind, operands = step["kind"], step["operands"][: step["arity"]]
    addresses, strides = (tuple((8 * operands[field]).tolist()) for field in ("address", "repeat_stride"))
    if kind in (StepKind.LOAD, StepKind.STORE, StepKind.MOVE) and not step["code"]:
        size, left, right = (8 * int(step[field]) for field in ("count", "left", "right"))
        return Copy(
            int(kind), size, int(step["repeats"]), left, right, addresses[0], strides[0], addresses[1], strides[1]
        )
    in_one_piece = step["count"] or (operands["block_stride"] == BLOCK_BYTES).all()
    if kind != StepKind.LANEWISE or step["mask_low"] or step["mask_high"] or not in_one_piece:
        raise Unfusable
    lanes = int(step["count"] or step["lanes"])
    return Arithmetic(VARIANTS[step["code"]], int(step["scalar"]), lanes, int(step["repeats"]), addresses, strides)


class Memory:
    """UB, as pieces that each hold a value, or None for contents that cannot be expressed."""

    def __init__(self) -> None:
        self._starts = [0, 1 << 62]
        self._values: list[Value | None] = [None, None]
        self._writes = 0

    def value_at(self, address: int) -> Value | None:
        index = bisect_right(self._starts, address) - 1
        value = self._values[index]
        shift = address - self._starts[index]
        return Value(value.origin, value.offset + shift) if value and shift else value

    def edges(self, address: int, size: int) -> list[int]:
        """Where pieces begin strictly inside a range, counted from its start."""
        inside = self._starts[bisect_right(self._starts, address) : bisect_left(self._starts, address + size)]
        return [start - address for start in inside]

    def pieces(self, address: int, size: int) -> list[tuple[int, int, Value | None]]:
        bounds = pairwise([0, *self.edges(address, size), size])
        return [(start, end - start, self.value_at(address + start)) for start, end in bounds]

    def write(self, address: int, size: int, value: Value | None) -> None:
        self._writes += 1
        if self._writes > MAX_PIECES:
            raise Unfusable
        after = self.value_at(address + size)
        first, end = bisect_left(self._starts, address), bisect_right(self._starts, address + size)
        self._starts[first:end], self._values[first:end] = (address, address + size), (value, after)


def _compute(memory: Memory, step: Arithmetic) -> None:
    widths = [dtype.bits for dtype in step.variant.dtypes]
    read = range(0 if step.variant.instruction.traits & Trait.READS_DESTINATION else 1, len(widths))
    for repeat in range(step.repeats):
        addresses = [address + repeat * stride for address, stride in zip(step.addresses, step.strides, strict=True)]
        cuts = {0, step.lanes}
        for index in read:
            for edge in memory.edges(addresses[index], step.lanes * widths[index]):
                cuts |= {edge // widths[index], -(-edge // widths[index])}
        results = []
        for first, end in pairwise(sorted(cuts)):
            sources: list[Value | None] = [None] * len(widths)
            for index in read:
                start = addresses[index] + first * widths[index]
                if end - first > 1 or not memory.edges(start, widths[index]):
                    sources[index] = memory.value_at(start)
            known = all(sources[index] for index in read)
            results.append((first, end, Value(Result(step.variant, step.scalar, tuple(sources)), 0) if known else None))
        for first, end, value in results:
            memory.write(addresses[0] + first * widths[0], (end - first) * widths[0], value)


def stores_of(program: Sequence[Copy | Arithmetic]) -> Iterator[Store]:
    memory = Memory()
    for entry, step in enumerate(program):
        if isinstance(step, Arithmetic):
            _compute(memory, step)
            continue
        for burst in range(step.bursts):
            dst, src = step.dst + burst * step.dst_stride, step.src + burst * step.src_stride
            if step.kind == StepKind.LOAD:
                if step.left or step.right:
                    memory.write(dst, step.left + step.size + step.right, None)
                memory.write(dst + step.left, step.size, Value(Load(entry), src))
                continue
            for start, size, value in memory.pieces(src, step.size):
                if step.kind == StepKind.MOVE:
                    memory.write(dst + start, size, value)
                elif value is None:
                    raise Unfusable
                else:
                    yield Store(entry, dst + start, size, value)

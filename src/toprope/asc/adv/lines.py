"""Machine code for calls that work on each row, or each column, of matrices.

A program states the work on one line in `Lanes` arithmetic, and is compiled into loops twice: once for the values, and
once for UB's shadow, where it follows undefined bytes through exactly the steps that the values take.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from llvmlite import ir

from toprope.dtypes import DType, float32, int8, int32, uint8
from toprope.isa.lanes import Lanes, maximum, where
from toprope.isa.lowering import I64, Body
from toprope.isa.modes import Overflow

WIDTH = 16  # lanes in one step, which is also the width of the NZ format's strips
SIZE_WORDS, SLOT_WORDS = 3, 3


class Layout(NamedTuple):
    """What is known of an operand when its program is compiled."""

    dtype: DType
    copies: int  # of the one value that it holds for each row; 0 for a matrix


@dataclass
class Slot:
    """An operand, at the place that its line has reached. It notes how the program uses it."""

    line: Line
    dtype: DType
    copies: int
    start: Any
    stride: Any  # from row to row, in bytes
    leap: Any  # from one step's columns to the next
    is_read: bool = False
    is_written: bool = False

    def raw(self) -> Lanes:
        """Lanes of its own type. Those of less than a byte come as int8."""
        self.is_read |= not self.is_written
        return self.line.load(self).under(self.line.overflow)

    def get(self) -> Lanes:
        return self.raw().to(float32)

    def put(self, lanes: Lanes) -> None:
        self.is_written = True
        self.line.store(self, lanes.under(self.line.overflow).to(self.dtype))


class Line:
    """One row, or with `down` a strip of columns. Only the first `valid` elements of a row count in its totals."""

    def __init__(self, body: Body, down: bool, overflow: Overflow) -> None:
        self._body, self._down, self.overflow = body, down, overflow
        self._rows, self._width, self._valid = body.arguments[:SIZE_WORDS]
        self._row = self._column = I64(0)
        self._is_partial = down  # whether some lanes of this step may lie past the end of the row

    def visit(self, program: Callable[..., None], arguments: Sequence[Any]) -> None:
        body = self._body
        with body.loop(self._past(self._width), WIDTH) if self._down else body.loop(self._rows) as position:
            self._row, self._column = (I64(0), position) if self._down else (position, I64(0))
            program(self, *arguments)

    def splat(self, word: Any, dtype: DType) -> Lanes:
        return self._body.unpack(word, dtype, 1).pick([0] * WIDTH)

    def length(self) -> Lanes:
        return self.splat(self._rows if self._down else self._valid, int32).to(float32)

    def columns(self) -> Lanes:
        first = self.splat(self._column, int32)
        return first + first.numbers(int32)

    def scan(self, step: Callable[[Lanes], Lanes], initial: Lanes | float) -> Lanes:
        """Go along the line. Each step gets what the one before it gave."""
        carry = self.splat(I64(0), float32).like(initial)
        if self._down:
            carry = self._loop("_row", self._rows, 1, I64(0), step, carry)
            self._row = I64(0)
            return carry
        carry = self._loop("_column", self._valid, WIDTH, I64(0), step, carry)
        self._is_partial = True
        carry = self._loop("_column", self._past(self._width), WIDTH, self._column, step, carry)
        self._column, self._is_partial = I64(0), False
        return carry

    def each(self, work: Callable[[], object]) -> None:
        self.scan(lambda nothing: (work(), nothing)[1], 0)

    def fold(
        self, term: Callable[[], Lanes], combine: Callable[[Lanes, Lanes], Lanes], identity: Lanes | float
    ) -> Lanes:
        """The terms of the line, combined. Every lane of a row's result holds it."""

        def step(total: Lanes) -> Lanes:
            more = combine(total, term())
            return where(self._before(self._valid), more, total) if self._is_partial and not self._down else more

        total = self.scan(step, identity)
        for distance in () if self._down else (8, 4, 2, 1):
            total = combine(total, total.pick([lane ^ distance for lane in range(WIDTH)]))
        return total

    def sum(self, term: Callable[[], Lanes]) -> Lanes:
        return self.fold(term, Lanes.__add__, 0)

    def mean(self, term: Callable[[], Lanes]) -> Lanes:
        return self.sum(term) / self.length()

    def load(self, slot: Slot) -> Lanes:
        address = self._address(slot, self._body.direct[1])
        if slot.copies:
            return self._body.load(address, slot.dtype, 1).pick([0] * WIDTH)
        bits = slot.dtype.bits
        if bits >= 8:
            return self._body.load(address, slot.dtype, WIDTH)
        holders = self._body.load(address, int8, WIDTH * bits // 8).pick([lane * bits // 8 for lane in range(WIDTH)])
        return holders << 8 - bits - (holders.numbers(int8) * bits & 7) >> 8 - bits

    def store(self, slot: Slot, lanes: Lanes) -> None:
        address, lanes = self._address(slot, self._body.direct[0]), lanes.bits() if lanes.dtype.is_float() else lanes
        if slot.copies:
            lanes = lanes.pick([0] * slot.copies)
        elif self._is_partial:
            lanes = where(self._before(self._width), lanes, self._body.load(address, lanes.dtype, WIDTH))
        self._body.store(address, lanes)

    def _address(self, slot: Slot, memory: Any) -> Any:
        strip = 0 if slot.copies else self._body.builder.udiv(self._column, I64(WIDTH))
        return self._body.offset(memory, (slot.start, 1), (self._row, slot.stride), (strip, slot.leap))

    def _past(self, end: Any) -> Any:
        return self._body.builder.add(end, I64(WIDTH - 1))

    def _before(self, end: Any) -> Lanes:
        return self.columns() < self.splat(end, int32)

    def _loop(
        self, axis: str, end: Any, stride: int, start: Any, step: Callable[[Lanes], Lanes], carry: Lanes
    ) -> Lanes:
        builder, entering = self._body.builder, self._carried(carry)
        before = builder.block
        with self._body.loop(end, stride, start) as position:
            setattr(self, axis, position)
            with builder.goto_block(position.parent):
                builder.position_at_start(position.parent)
                phis = [builder.phi(value.type) for value in entering]
            carry = self._resumed(carry, phis)
            for phi, first, following in zip(phis, entering, self._carried(step(carry)), strict=True):
                phi.add_incoming(first, before)
                phi.add_incoming(following, builder.block)
        return carry

    def _carried(self, lanes: Lanes) -> list[Any]:
        """The values that take these lanes from one turn of a loop to the next."""
        return [lanes.value]

    def _resumed(self, lanes: Lanes, values: Sequence[Any]) -> Lanes:
        return lanes.holding(values[0])


class ShadowLine(Line):
    """Stores shades in place of values. The shade of a value is read off the instructions that made it."""

    def __init__(self, body: Body, down: bool, overflow: Overflow) -> None:
        super().__init__(body, down, overflow)
        self._sources: dict[int, Lanes] = {}  # by the id of a value that was loaded or carried
        self._constant = self.splat(I64(0), uint8)

    def load(self, slot: Slot) -> Lanes:
        lanes, bits = super().load(slot), slot.dtype.bits
        shades = self._body.load(self._address(slot, self._body.direct[0]), uint8, WIDTH * slot.dtype.size)
        firsts = [0 if slot.copies else lane * bits // 8 for lane in range(WIDTH)]
        parts = (shades.pick([first + byte for first in firsts]) for byte in range(slot.dtype.size))
        self._sources[id(lanes.value)] = functools.reduce(maximum, parts)
        return lanes

    def store(self, slot: Slot, lanes: Lanes) -> None:
        shades, size = self._shade(lanes.value, {}), slot.dtype.size
        spread = shades.pick([byte // size for byte in range(WIDTH * size)])
        super().store(slot, lanes.holding(self._body.builder.bitcast(spread.value, lanes.value.type)))

    def _carried(self, lanes: Lanes) -> list[Any]:
        return [lanes.value, self._shade(lanes.value, {}).value]

    def _resumed(self, lanes: Lanes, values: Sequence[Any]) -> Lanes:
        self._sources[id(values[0])] = self._constant.holding(values[1])
        return lanes.holding(values[0])

    def _shade(self, value: Any, known: dict[int, Lanes]) -> Lanes:
        if id(value) in self._sources:
            return self._sources[id(value)]
        if id(value) not in known:
            is_leaf = not isinstance(value, ir.Instruction) or isinstance(value, ir.PhiInstr | ir.LoadInstr)
            shades = [] if is_leaf else [self._shade(operand, known) for operand in value.operands]
            distinct = list({id(shade): shade for shade in shades if shade is not self._constant}.values())
            if distinct and isinstance(value, ir.ShuffleVector):
                distinct = [shades[0].pick([index.constant for index in value.operands[2].constant], shades[1])]
            elif isinstance(value, ir.SelectInstr) and any(shade is not shades[0] for shade in distinct):
                distinct = [shades[0], where(shades[0].holding(value.operands[0]), shades[1], shades[2])]
            known[id(value)] = functools.reduce(maximum, distinct) if distinct else self._constant
        return known[id(value)]


def compile_lines(
    program: Callable[..., None], down: bool, kinds: Sequence[Any], overflow: Overflow
) -> tuple[int, list[Slot]]:
    """The routine's address, and its operands. `kinds` has a Layout for each of those, a DType for each number, and
    anything else as it stands.

    The routine's arguments are rows, width and valid; then start, stride and leap for an operand, and a number's bits.
    """
    count = sum(SLOT_WORDS if isinstance(kind, Layout) else isinstance(kind, DType) for kind in kinds)
    body = Body(SIZE_WORDS + count, direct=2)
    with body.builder.if_else(body.builder.icmp_unsigned("==", *body.direct)) as branches:
        for branch, pass_kind in zip(branches, (Line, ShadowLine), strict=True):
            with branch:
                line, words = pass_kind(body, down, overflow), iter(body.arguments[SIZE_WORDS:])
                arguments = [
                    Slot(line, *kind, next(words), next(words), next(words))
                    if isinstance(kind, Layout)
                    else line.splat(next(words), kind)
                    if isinstance(kind, DType)
                    else kind
                    for kind in kinds
                ]
                line.visit(program, arguments)
    return body.finish(), [argument for argument in arguments if isinstance(argument, Slot)]

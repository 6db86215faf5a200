"""Running line programs on tensors."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from toprope.asc.adv.calls import perform, require, routine
from toprope.asc.adv.lines import WIDTH, Layout, Line, Slot, compile_lines
from toprope.asc.routines import READ, WRITE, Operand, operand
from toprope.asc.scalars import bits_of
from toprope.asc.tensors import LocalTensor
from toprope.chips import BLOCK_BYTES
from toprope.dtypes import DType, float32
from toprope.isa.instruction import Routine
from toprope.isa.lanes import Lanes
from toprope.isa.modes import Overflow


class View(NamedTuple):
    """A tensor as a matrix. All sizes count elements; with a stride of 0, every row is the same."""

    tensor: LocalTensor
    stride: int = 0
    offset: int = 0
    leap: int = WIDTH  # between strips of columns
    copies: int = 0  # see `per_row`

    def access(self, number: int, use: int, rows: int, width: int) -> Operand:
        tensor, stride, offset, leap, copies = self
        alignment, bits = BLOCK_BYTES, tensor.dtype.bits
        if copies:
            width, rows, alignment = (rows - 1) * stride + (copies if use == WRITE else 1), 1, copies * bits >> 3
        elif leap != WIDTH:
            width, rows, stride = rows * WIDTH, -(-width // WIDTH), leap
        return operand(
            tensor, number, use, width * bits + 7 >> 3, rows, stride * bits >> 3, offset * bits >> 3, alignment
        )


def per_row(tensor: LocalTensor, copies: int = 1, offset: int = 0) -> View:
    """A tensor that holds one value for each row, `copies` times over."""
    return View(tensor, copies, offset, WIDTH, copies)


class Number(NamedTuple):
    """A scalar argument of another type than float32."""

    value: float
    dtype: DType


class Program:
    """A function of a Line, and of a Slot for each View, Lanes for each float or Number, and constants."""

    def __init__(self, emit: Callable[..., None], cycles: float) -> None:
        self._emit, self._cycles = emit, cycles
        self._variants: dict[tuple[Any, ...], tuple[Routine, list[tuple[int, int]]]] = {}

    def __call__(self, rows: int, width: int, *arguments: Any, valid: int | None = None, down: bool = False) -> None:
        require(rows >= 0 and width >= 0, "a shape of {} by {} is negative", rows, width)
        kinds: list[Any] = [down]
        words, views = [rows, width, width if valid is None else valid], []
        for argument in arguments:
            if type(argument) is View:
                tensor, stride, offset, leap, copies = argument
                bits = tensor.dtype.bits
                words += (tensor.words[0] + (offset * bits >> 3), stride * bits >> 3, leap * bits >> 3)
                kinds.append(Layout(tensor.dtype, copies))
                views.append(argument)
            elif type(argument) is float or type(argument) is Number:
                value, dtype = (argument, float32) if type(argument) is float else argument  # type: ignore[misc]
                words.append(bits_of(value, dtype))
                kinds.append(dtype)
            else:
                kinds.append(argument)
        if rows and width:
            entry, uses = self._variants.get(tuple(kinds)) or self._compile(tuple(kinds), views[0].tensor.dtype)
            perform(entry, rows * width, [views[index].access(index, use, rows, width) for index, use in uses], words)

    def _compile(self, kinds: tuple[Any, ...], dtype: DType) -> tuple[Routine, list[tuple[int, int]]]:
        compiled = functools.cache(functools.partial(compile_lines, self._emit, kinds[0], kinds[1:]))
        _, slots = compiled(Overflow.DEFAULT)
        uses = [(index, READ) for index, slot in enumerate(slots) if slot.is_read]
        uses += [(index, WRITE) for index, slot in enumerate(slots) if slot.is_written]
        cycles = self._cycles * max(1, float32.size // dtype.size)  # narrow types are computed in float32
        entry = routine(self._emit.__name__.strip("_"), dtype, cycles, lambda overflow: compiled(overflow)[0])
        return self._variants.setdefault(kinds, (entry, uses))


def program(cycles: float) -> Callable[[Callable[..., None]], Program]:
    """`cycles` stands for the instructions that a device spends on one repeat of float32 lanes."""
    return lambda emit: Program(emit, cycles)


def lanes_of(source: Slot | Lanes) -> Lanes:
    """An operand that may be a tensor or a scalar, in its own type."""
    return source.raw() if isinstance(source, Slot) else source


def view_or_number(source: LocalTensor | float, dtype: DType, stride: int = 0) -> View | Number:
    return View(source, stride) if isinstance(source, LocalTensor) else Number(source, dtype)


@program(cycles=1)
def copy(line: Line, dst: Slot, src: Slot | Lanes) -> None:
    line.each(lambda: dst.put(lanes_of(src)))

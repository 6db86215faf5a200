"""A formula is the arithmetic of one fused loop, free of addresses and scalars, so that all tiles share its code."""

import functools
from typing import NamedTuple

from toprope.dtypes import DType, int32, uint8
from toprope.engine.replay.dataflow import Load, Result, Store, Unfusable, Value
from toprope.isa.instruction import Variant
from toprope.isa.lanes import Lanes
from toprope.isa.lowering import Chunk, lanewise_loop

MAX_TERMS = 200


class Input(NamedTuple):
    dtype: DType


class Operation(NamedTuple):
    variant: Variant
    sources: tuple[int | None, ...]  # earlier terms


class Formula(NamedTuple):
    """Its loop takes the address of each input, then of each output, then a scalar for each operation."""

    terms: tuple[Input | Operation, ...]
    outputs: tuple[int, ...]


class Operand(NamedTuple):
    entry: int  # the copy that gives its region and address
    offset: int  # in bytes
    width: int  # of one lane, in bytes


class Loop:
    """Stores of equal length, with what they are computed from."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.inputs: list[Operand] = []
        self.outputs: list[Operand] = []
        self.scalars: list[int] = []
        self._terms: list[Input | Operation] = []
        self._results: list[int] = []
        self._known: dict[tuple[int, int, int], int] = {}

    @property
    def formula(self) -> Formula:
        return Formula(tuple(self._terms), tuple(self._results))

    def add(self, store: Store) -> None:
        dtype = lane_type(store)
        self.outputs.append(_operand(store.entry, store.offset, dtype))
        self._results.append(self._term(store.value, dtype, 0, 0))

    def _term(self, value: Value, dtype: DType, lane: int, depth: int) -> int:
        origin, offset = value.origin, value.offset + lane * dtype.bits
        key = (origin.entry if isinstance(origin, Load) else id(origin), offset, dtype.bits)
        if key not in self._known:
            if len(self._terms) + depth > MAX_TERMS:
                raise Unfusable
            term = (
                self._input(origin, offset, dtype)
                if isinstance(origin, Load)
                else self._operation(origin, offset, dtype, depth)
            )
            self._known[key] = len(self._terms)
            self._terms.append(term)
        return self._known[key]

    def _input(self, load: Load, offset: int, dtype: DType) -> Input:
        self.inputs.append(_operand(load.entry, offset, dtype))
        return Input(dtype)

    def _operation(self, result: Result, offset: int, dtype: DType, depth: int) -> Operation:
        lane, inside = divmod(offset, dtype.bits)
        if inside or result.variant.dtypes[0].bits != dtype.bits:
            raise Unfusable
        pairs = zip(result.sources, result.variant.dtypes, strict=True)
        sources = tuple(source and self._term(source, wanted, lane, depth + 1) for source, wanted in pairs)
        self.scalars.append(result.scalar)
        return Operation(result.variant, sources)


def _operand(entry: int, offset: int, dtype: DType) -> Operand:
    if offset % 8 or dtype.bits < 8:  # narrower lanes are stored with their neighbours, which may be another core's
        raise Unfusable
    return Operand(entry, offset // 8, dtype.size)


def lane_type(store: Store) -> DType:
    if isinstance(store.value.origin, Load):
        return uint8 if store.size % int32.bits else int32
    dtype = store.value.origin.variant.dtypes[0]
    if store.size % dtype.bits:
        raise Unfusable
    return dtype


@functools.cache
def body_of(formula: Formula, *, prefetch: int, streaming: bool) -> int:
    """Each turn of the loop loads all its inputs before it stores, so an output may be one of them."""
    input_count = sum(isinstance(term, Input) for term in formula.terms)
    first_scalar = input_count + len(formula.outputs)

    def emit(chunk: Chunk) -> None:
        values: list[Lanes] = []
        inputs, scalars = iter(range(input_count)), iter(range(first_scalar, first_scalar + len(formula.terms)))
        for term in formula.terms:
            if isinstance(term, Input):
                values.append(chunk.load(next(inputs), term.dtype, prefetch=prefetch))
                continue
            pairs = zip(term.sources, term.variant.dtypes, strict=True)
            dst, *sources = (None if index is None else values[index].view(dtype) for index, dtype in pairs)
            scalar = chunk.scalar(next(scalars), term.variant.dtypes[-1])
            values.append(term.variant.evaluate(filter(None, sources), dst=dst, scalar=scalar))
        for argument, index in enumerate(formula.outputs, input_count):
            chunk.store(argument, values[index], streaming=streaming)

    return lanewise_loop(len(formula.terms) + len(formula.outputs), emit)

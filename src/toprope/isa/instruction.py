"""What an entry of the instruction table holds."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from toprope.chips import BLOCK_BYTES
from toprope.dtypes import DType, bit, float32, int64
from toprope.isa.lanes import Lanes, clamp, limits
from toprope.isa.modes import Overflow, Spr

Signature = tuple[DType, ...]  # the types of an instruction's tensors, destination first

INSTRUCTIONS: list[Instruction] = []  # an instruction's number is its index


class Trait(enum.IntFlag):
    """How an instruction departs from reading its sources and writing its destination, lane by lane."""

    NONE = 0
    READS_DESTINATION = enum.auto()
    WHOLE_REPEATS = enum.auto()  # masks are ignored, and a count is rounded down to whole repeats
    SELECTS = enum.auto()  # the first source holds bits that choose between the other two
    REUSES_BITS = enum.auto()  # every repeat reads the same selection bits
    DEQ_SCALE = enum.auto()  # the scalar comes from the register that SetDeqScale sets
    REDUCES = enum.auto()
    TOTALS = enum.auto()  # all repeats are reduced to one result; a third tensor is scratch
    BITWISE = enum.auto()  # it handles bits, not numbers, so nothing saturates
    LOGICAL = enum.auto()  # each bit of the result depends only on the same bit of the sources
    MULTIPLIES = enum.auto()  # a zero in one source wipes out any finite value in the other
    COUNTS_EACH_REPEAT = enum.auto()  # in counter mode the mask counts the lanes of a repeat, however many
    DISJOINT = enum.auto()  # a routine whose destination may not share memory with a source
    LIBRARY = enum.auto()  # a step of a library call, not an instruction of the chip
    ONLY_CHECKED = enum.auto()  # a routine whose accesses count, but which has no work to do or to log


@dataclass(frozen=True, eq=False, kw_only=True)
class Instruction:
    name: str  # in pyasc
    summary: str
    signatures: Mapping[Signature, Iterable[int]]  # each with the modes that it allows
    modes: type[enum.IntEnum] | None = None
    traits: Trait = Trait.NONE
    cycles: tuple[float, float] = (1, 1)  # for one repeat of 16-bit and of 32-bit lanes, from the manual's rates
    cxx: tuple[str, ...] = ()  # its names in Ascend C, where capitalising `name` does not give them
    alignment: int = BLOCK_BYTES  # of the destination
    number: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "number", len(INSTRUCTIONS))
        object.__setattr__(self, "cxx", self.cxx or (self.name.title().replace("_", ""),))
        INSTRUCTIONS.append(self)

    def variant(self, dtypes: Signature, mode: int) -> Variant | None:
        """The variant for tensors of these types, if the chip has one. Any tensor can hold bits."""
        for signature, modes in self.signatures.items():
            pairs = zip(signature, dtypes, strict=False)
            matches = all(wanted in (given, bit) for wanted, given in pairs)
            if matches and len(signature) == len(dtypes) and mode in modes:
                return Variant(self, signature, mode)
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class Lanewise(Instruction):
    """An instruction in which each lane of the result depends on the same lane of the sources.

    The parameters of `compute` are the operands, in order. Four names are special: `dst` is the destination's old
    value, `scalar` has the type of the last tensor, `mode` is one of `modes`, and `to` is the destination's type.
    """

    compute: Callable[..., Lanes]
    regular: bool = True  # its functions in Python and C++ are made from this entry
    reinterprets: Mapping[DType, DType] = field(default_factory=dict)  # types that it takes for others, lanes and all
    stand_in: Lanewise | None = None  # serves the signatures that this entry lacks, whatever the mode

    def variant(self, dtypes: Signature, mode: int) -> Variant | None:
        own = super().variant(tuple(self.reinterprets.get(dtype, dtype) for dtype in dtypes), mode)
        return self.stand_in.variant(dtypes, 0) if self.stand_in and not own else own

    @property
    def takes_scalar(self) -> bool:
        return "scalar" in self.parameters and not self.traits & Trait.DEQ_SCALE

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return self.compute.__code__.co_varnames[: self.compute.__code__.co_argcount]

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(name for name in self.parameters if name not in ("dst", "scalar", "mode", "to"))


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduction(Instruction):
    """An instruction that combines neighbouring lanes of each repeat, in a binary tree."""

    combine: Callable[[Lanes, Lanes], Lanes]
    identity: float  # stands in for masked lanes
    group_bytes: int  # of the source, for each result; 0 for a pair of lanes
    register: Spr | None = None  # that receives the result over all repeats
    traits: Trait = Trait.REDUCES


@dataclass(frozen=True, eq=False, kw_only=True)
class Routine(Instruction):
    """An irregular instruction. Its caller lists the bytes that it touches, and native code does the work.

    `code` gives the address of a `routine(arguments, data, control) -> int`. Both memories are UB, except that a
    routine that reads anything may be run on UB's shadow as `data`, to move undefined bytes as it moves the values.
    `measure` gives that of a `measure(arguments, ub, extent)`, for the operand whose bytes depend on values.
    """

    code: Callable[[Variant], int]
    measure: Callable[[], int] | None = None


class Variant(NamedTuple):
    """An instruction for one signature and mode: the unit that is compiled."""

    instruction: Instruction
    dtypes: Signature
    mode: int
    overflow: Overflow = Overflow.DEFAULT

    def evaluate(self, sources: Iterable[Lanes], *, dst: Lanes | None, scalar: Lanes | None) -> Lanes:
        """Emit a lane-wise variant's arithmetic."""
        entry, to = self.instruction, self.dtypes[0]
        assert isinstance(entry, Lanewise)
        overflow = Overflow.DEFAULT if entry.traits & Trait.BITWISE else self.overflow
        saturates = overflow & Overflow.SATURATE_ARITHMETIC
        widens = saturates and to.is_int() and len(set(self.dtypes)) == 1
        operands = dict(zip(entry.sources, sources, strict=True), dst=dst, scalar=scalar)
        known: dict[str, Any] = {"to": to, "mode": entry.modes and entry.modes(self.mode)}
        known |= {name: (got.to(int64) if widens else got).under(overflow) for name, got in operands.items() if got}
        result = entry.compute(*(known[name] for name in entry.parameters))
        if widens:
            result = clamp(result, *limits(to)).to(to)
        elif saturates and to.is_float():
            result = result.to(float32).to(to)
        return result.under(Overflow.DEFAULT)

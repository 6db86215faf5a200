"""What an entry of the instruction table holds."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from toprope.dtypes import DType, bit
from toprope.isa.lanes import Lanes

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
    MOVES = enum.auto()  # a routine that only rearranges bytes


@dataclass(frozen=True, eq=False, kw_only=True)
class Instruction:
    name: str  # in pyasc
    summary: str
    signatures: Mapping[Signature, Iterable[int]]  # each with the modes that it allows
    modes: type[enum.IntEnum] | None = None
    traits: Trait = Trait.NONE
    cycles: tuple[float, float] = (1, 1)  # for one repeat of 16-bit and of 32-bit lanes, from the manual's rates
    cxx: tuple[str, ...] = ()  # its names in Ascend C, where capitalising `name` does not give them
    number: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "number", len(INSTRUCTIONS))
        object.__setattr__(self, "cxx", self.cxx or (self.name.title().replace("_", ""),))
        INSTRUCTIONS.append(self)

    def variant(self, dtypes: Signature, mode: int) -> Variant | None:
        """The variant for tensors of these types, if the chip has one. Any integer tensor can hold bits."""
        for signature, modes in self.signatures.items():
            pairs = zip(signature, dtypes, strict=False)
            matches = all(given is wanted or (wanted is bit and given.is_int()) for wanted, given in pairs)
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
    traits: Trait = Trait.REDUCES


@dataclass(frozen=True, eq=False, kw_only=True)
class Routine(Instruction):
    """An irregular instruction. Its caller lists the bytes that it touches, and native code does the work."""

    code: Callable[[], int]  # gives the address of a `routine(data, control, arguments) -> int`


class Variant(NamedTuple):
    """An instruction for one signature and mode: the unit that is compiled."""

    instruction: Instruction
    dtypes: Signature
    mode: int

    def evaluate(self, sources: Iterable[Lanes], *, dst: Lanes | None, scalar: Lanes | None) -> Lanes:
        """Emit a lane-wise variant's arithmetic."""
        entry = self.instruction
        assert isinstance(entry, Lanewise)
        known: dict[str, Any] = dict(zip(entry.sources, sources, strict=True))
        known |= {"dst": dst, "scalar": scalar, "to": self.dtypes[0], "mode": entry.modes and entry.modes(self.mode)}
        return entry.compute(*(known[name] for name in entry.parameters))

"""What all library calls share: refusing arguments, scratch space, their own ordering, and memory for their own use."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from math import prod
from typing import Any, TypeVar, cast

from toprope.asc.routines import SCRATCH, Operand, operand, refuse, restore_mask
from toprope.asc.tensors import LocalTensor, local_tensor
from toprope.chips import BLOCK_BYTES, KIB, REPEAT_BYTES, WITHHELD_UB_BYTES, Pipe
from toprope.dtypes import DType
from toprope.engine.core.records import Op
from toprope.engine.core.state import ARENA_BYTES
from toprope.engine.launch import active_launch
from toprope.engine.machine import issue
from toprope.isa.instruction import Routine, Trait
from toprope.isa.lowering import Body
from toprope.isa.modes import Overflow

Call = TypeVar("Call", bound=Callable[..., Any])

# Hidden memory lies far beyond UB, in the room that only an overfull kernel reaches.
STAGE_BYTES = 32 * KIB
_HIDDEN_START = ARENA_BYTES - 64 * KIB - STAGE_BYTES
_ROUTINE = int(Op.ROUTINE)


class Refusal(Exception):
    """A library call's arguments break a rule of the manual."""


class Scratch(Enum):
    """How much scratch space a call needs. The manual gives no sizes, so these are floors that any device needs too."""

    NONE = 0
    BLOCK = 1  # some shapes need none on a device, so only a buffer that is given is checked
    REPEAT = 2
    REPEAT_FOR_HALF = 3  # for a copy in float32

    def least(self, type_size: int) -> int:
        return (0, BLOCK_BYTES, REPEAT_BYTES, REPEAT_BYTES * (type_size == 2))[self._value_]


def get_max_min_tmp_size(call: Callable[..., Any], shape: Sequence[int], type_size: int) -> tuple[int, int]:
    """The most scratch bytes that a call can use on an input of this shape, and the fewest that it accepts."""
    least = vars(call)["need"].least(type_size)
    return least and max(least, round_up(prod(shape) * type_size, BLOCK_BYTES)), least


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def in_whole_blocks(count: int, dtype: DType) -> int:
    return round_up(count, 8 * BLOCK_BYTES // dtype.bits)


def require(condition: object, rule: str, *values: object) -> None:
    if not condition:
        raise Refusal(rule.format(*values))


def require_type(allowed: Collection[DType], *tensors: LocalTensor | None) -> None:
    """The tensors that are given must have one type."""
    given = {tensor.dtype for tensor in tensors if tensor is not None}
    if len(given) > 1 or not given.issubset(allowed):
        found = " and ".join(sorted(map(str, given)))
        raise Refusal(f"these operands must have one type ({' or '.join(map(str, allowed))}), not {found}")


def require_rows(rows: int, width: int, valid: int, dtype: DType) -> None:
    """A matrix whose rows are whole blocks, and hold `valid` elements each."""
    require(rows >= 0 and 0 < valid <= width, "{} rows of {} elements cannot hold {} each", rows, width, valid)
    require(width * dtype.bits % (8 * BLOCK_BYTES) == 0, "a row of {} {} is not whole 32-byte blocks", width, dtype)


def hidden(dtype: DType, offset: int = 0) -> LocalTensor:
    """Memory for values that live within one call. `offset` counts bytes, up to 64 KiB."""
    return staging(dtype)[(STAGE_BYTES + offset) // dtype.size :]


def staging(dtype: DType) -> LocalTensor:
    """Hidden memory that a copy may still be reading after its call."""
    return local_tensor((_HIDDEN_START, ARENA_BYTES, _HIDDEN_START, dtype.code), dtype)


@contextmanager
def unchecked() -> Iterator[None]:
    """For another pipe's use of hidden memory, which needs no flags that would order the caller's instructions too."""
    core = active_launch().core
    before, core.unchecked = core.unchecked, 1
    try:
        yield
    finally:
        core.unchecked = before


def keep_order() -> None:
    """On a device a call is a chain of instructions with barriers between them, whether or not auto-sync is on."""
    if not active_launch().core.auto_sync:
        issue(Op.BARRIER, Pipe.V)


def routine(
    name: str, dtype: DType, cycles: float, code: Callable[[Overflow], int], traits: Trait = Trait.NONE
) -> Routine:
    return Routine(
        name=f"adv.{name}",
        cxx=(name.title().replace("_", ""),),
        summary="a step of a library call",
        signatures={(dtype,): [0]},
        traits=Trait.LIBRARY | traits,
        cycles=(cycles, cycles),
        code=lambda variant: code(variant.overflow),
    )


def perform(entry: Routine, elements: int, accesses: Sequence[Operand], arguments: Iterable[int]) -> None:
    """Issue a routine that works through this many elements. Like any library call, it leaves the default mask."""
    ((dtype,),), words = entry.signatures, tuple(arguments)
    keep_order()
    repeats = -(-elements * dtype.size // REPEAT_BYTES)
    issue(_ROUTINE, entry.number, dtype.code + 1, repeats, len(accesses), len(words), *accesses, words)
    restore_mask()


@functools.cache
def _claim(dtype: DType) -> Routine:
    return routine("scratch", dtype, 0, lambda _: Body(0).finish(), Trait.ONLY_CHECKED)


def spoil(scratch: LocalTensor, size: int) -> None:
    """Check a write to the first bytes of a scratch buffer, and leave them undefined."""
    perform(_claim(scratch.dtype), 0, [operand(scratch, 0, SCRATCH, size)], ())


def give_up(src: LocalTensor, count: int, *outputs: LocalTensor) -> None:
    """With `is_reuse_source`, a source is scratch space too. One that may hold an output is spared."""
    size = int(count) * src.dtype.size
    if all(abs(output.words[0] - src.words[0]) >= size for output in outputs):
        spoil(src, size)


def _check_scratch(name: str, least: int, scratch: LocalTensor, arguments: Iterable[Any]) -> None:
    start, end, lease, _ = scratch.words
    if lease and end - start < least:
        message = f"{name} needs at least {least} bytes of scratch space, but its buffer has {end - start}"
        active_launch().report("capacity", message, fix="size the buffer with the call's Get...TmpSize function")
    elif sum(start <= got.words[0] < start + least for got in arguments if _is_set(got)) < 2:
        spoil(scratch, least)
    elif least > BLOCK_BYTES:
        message = f"the scratch buffer of {name} overlaps one of its operands"
        active_launch().report("bad-argument", message, fix="give it a buffer of its own", severity="warning")


def _is_set(argument: Any) -> bool:
    return isinstance(argument, LocalTensor) and argument.words[2] > 0


def _check_spare_room(name: str, least: int) -> None:
    launch = active_launch()
    pipe = launch.core.pools[0]
    if 0 <= pipe.end - pipe.next < least and not launch.core.unchecked:
        message = (
            f"{name} takes {least} bytes of scratch space from the rest of UB, but {pipe.end - pipe.next} are left"
        )
        may_fit = launch.contract.host_tiled and least - (pipe.end - pipe.next) <= WITHHELD_UB_BYTES
        fix = "make the buffers smaller, or pass the call a scratch buffer"
        launch.report("capacity", message, fix=fix, severity="warning" if may_fit else "error")


def library_call(name: str, need: Scratch = Scratch.REPEAT) -> Callable[[Call], Call]:
    """Mark a function as the call of this name in Ascend C. Its `temp_buffer` is dealt with here."""

    def decorate(function: Call) -> Call:
        parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
        place = parameters.index("temp_buffer") if "temp_buffer" in parameters else len(parameters)
        output = parameters[0]

        @functools.wraps(function)
        def call(*args: Any, **named: Any) -> Any:
            least = need.least((args[0] if args else named[output]).dtype.size)
            scratch = args[place] if len(args) > place else named.get("temp_buffer")
            if not isinstance(scratch, LocalTensor):
                if least > BLOCK_BYTES:
                    _check_spare_room(name, least)
            elif least > BLOCK_BYTES or (least and _is_set(scratch) and not named.get("is_reuse_source")):
                _check_scratch(name, least, scratch, (*args, *named.values()))
            try:
                return function(*args, **named)
            except Refusal as refusal:
                refuse(f"{name}: {refusal}")
                return None
            finally:
                keep_order()

        vars(call).update(cxx=name, need=need)
        return cast(Call, call)

    return decorate

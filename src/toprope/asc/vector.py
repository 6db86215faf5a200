"""The lane-wise instructions and the mask. Most functions are made from the instruction table.

Each takes a `count` of elements, or else a mask, a number of repeats and their strides. A mask is a number of leading
lanes, or a list of one or two 64-bit words with a bit for each lane.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, Protocol

from toprope.asc.enums import MaskMode
from toprope.asc.params import BinaryRepeatParams, CopyRepeatParams
from toprope.asc.scalars import bits_of
from toprope.asc.tensors import LocalTensor, Words
from toprope.dtypes import DType
from toprope.engine.core.records import Masking, Op, Register
from toprope.engine.machine import issue
from toprope.isa import lanewise
from toprope.isa.instruction import INSTRUCTIONS, Instruction, Lanewise
from toprope.isa.modes import RoundMode

Mask = int | Sequence[int]
_VECTOR = int(Op.VECTOR)
_COUNT, _LEADING, _BITS, _REGISTER = map(int, Masking)
_LISTS = (list, tuple)
_words = attrgetter("words")


class RepeatParams(Protocol):
    def strides(self) -> tuple[int, ...]: ...


def issue_repeats(
    instruction: Instruction,
    mode: int,
    scalar: int,
    tensors: Sequence[Words],
    mask: Mask,
    repeats: int,
    strides: tuple[int, ...],
    is_set_mask: bool = True,
) -> None:
    """`strides` holds a block stride and a repeat stride for each tensor."""
    low: Any = mask
    masking, high = _LEADING, 0
    if not is_set_mask:
        masking, low = _REGISTER, 0
    elif isinstance(low, _LISTS):
        masking, low, high = _BITS, low[0], low[1] if len(low) > 1 else 0
    issue(_VECTOR, instruction.number, len(tensors), mode, masking, low, scalar, *tensors, high, repeats, strides)


def issue_lanewise(
    instruction: Instruction,
    mode: int,
    scalar: int,
    tensors: Sequence[LocalTensor],
    count: Any = None,
    repeat_times: Any = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
    repeat_time: int | None = None,
) -> None:
    """The arguments after the operands, in every form that pyasc accepts."""
    words = [*map(_words, tensors)]
    if repeat_params is None:
        if count is None or mask is not None or not (repeat_times is None or type(repeat_times) is bool):
            raise TypeError(f"{instruction.name} needs a count, or else mask, repeat_times and repeat_params")
        if is_set_mask and repeat_times is not False:
            issue(_VECTOR, instruction.number, len(words), mode, _COUNT, count, scalar, *words)
        else:
            issue_repeats(instruction, mode, scalar, words, 0, 1, (1, 8) * len(words), is_set_mask=False)
        return
    strides = repeat_params.strides()
    if instruction in lanewise.SELECTS:
        strides = (*strides[:2], 0, 0, *strides[2:])
    if len(strides) < 2 * len(words):
        raise TypeError(f"{instruction.name} needs a BinaryRepeatParams, not a {type(repeat_params).__name__}")
    repeats: Any = repeat_time if repeat_times is None else repeat_times
    issue_repeats(instruction, mode, scalar, words, count if mask is None else mask, repeats, strides, is_set_mask)


def _unary(entry: Lanewise) -> Callable[..., None]:
    head = (_VECTOR, entry.number, 2, 0, _COUNT)

    def function(dst: LocalTensor, src: LocalTensor, count: Any = None, *repeats: Any, **named: Any) -> None:
        if repeats or named or count is None:
            issue_lanewise(entry, 0, 0, (dst, src), count, *repeats, **named)
        else:
            issue(head, count, 0, dst.words, src.words)

    return function


def _binary(entry: Lanewise) -> Callable[..., None]:
    head = (_VECTOR, entry.number, 3, 0, _COUNT)

    def function(
        dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: Any = None, *repeats: Any, **named: Any
    ) -> None:
        if repeats or named or count is None:
            issue_lanewise(entry, 0, 0, (dst, src0, src1), count, *repeats, **named)
        else:
            issue(head, count, 0, dst.words, src0.words, src1.words)

    return function


def _with_scalar(entry: Lanewise) -> Callable[..., None]:
    head = (_VECTOR, entry.number, 2, 0, _COUNT)

    def function(
        dst: LocalTensor, src: LocalTensor, scalar: float, count: Any = None, *repeats: Any, **named: Any
    ) -> None:
        if repeats or named or count is None:
            issue_lanewise(entry, 0, bits_of(scalar, src.dtype), (dst, src), count, *repeats, **named)
        else:
            issue(head, count, bits_of(scalar, src.dtype), dst.words, src.words)

    return function


def cast(
    dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, count: Any = None, *repeats: Any, **named: Any
) -> None:
    """dst = src, converted under the rounding mode."""
    if repeats or named or count is None:
        issue_lanewise(lanewise.CAST, round_mode, 0, (dst, src), count, *repeats, **named)
    else:
        issue(_VECTOR, lanewise.CAST.number, 2, round_mode, _COUNT, count, 0, dst.words, src.words)


_shift, _shift_rounding = _with_scalar(lanewise.SHIFT_RIGHT), _with_scalar(lanewise.SHIFT_RIGHT_ROUNDING)


def shift_right(*arguments: Any, round_en: bool = False, **named: Any) -> None:
    """dst = src >> scalar. With `round_en`, the last bit shifted out of a signed type is added."""
    (_shift_rounding if round_en else _shift)(*arguments, **named)


def duplicate(
    dst: LocalTensor,
    scalar: float,
    count: Any = None,
    repeat_times: int | None = None,
    dst_block_stride: int = 1,
    dst_repeat_stride: int = 8,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = scalar."""
    strides = None if repeat_times is None else BinaryRepeatParams(dst_block_stride, dst_rep_stride=dst_repeat_stride)
    issue_lanewise(
        lanewise.DUPLICATE, 0, bits_of(scalar, dst.dtype), (dst,), count, repeat_times, strides, is_set_mask, mask=mask
    )


def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    """dst = src, within UB."""
    issue_lanewise(lanewise.COPY, 0, 0, (dst, src), mask, repeat_time, repeat_params, is_set_mask)


def set_mask_count() -> None:
    """From now on a mask counts all the elements of an instruction, and its number of repeats is ignored."""
    issue(Op.SET_REGISTER, Register.MASK_COUNTS, 1)


def set_mask_norm() -> None:
    issue(Op.SET_REGISTER, Register.MASK_COUNTS, 0)


def set_vector_mask(*words: Any, dtype: DType | None = None, mode: MaskMode = MaskMode.NORMAL, **named: int) -> None:
    """Set the mask for calls with `is_set_mask=False`: a `length`, or `mask_high` and `mask_low`."""
    numbers = [word for word in words if not isinstance(word, DType | MaskMode)]
    numbers += [named[name] for name in ("length", "mask_high", "mask_low") if name in named]
    if len(numbers) == 1 and any(word is MaskMode.COUNTER for word in (*words, mode)):
        numbers.insert(0, 0)
    issue(Op.SET_MASK, Masking.BITS if len(numbers) == 2 else Masking.LEADING, numbers[-1], numbers[0])


def reset_mask() -> None:
    issue(Op.SET_MASK, Masking.BITS, -1, -1)


def _from_table() -> dict[str, Callable[..., None]]:
    shapes = {(1, False): _unary, (2, False): _binary, (1, True): _with_scalar}
    functions = {}
    for entry in INSTRUCTIONS:
        if isinstance(entry, Lanewise) and entry.regular and not entry.modes and entry.name not in globals():
            function = functions[entry.name] = shapes[len(entry.sources), entry.takes_scalar](entry)
            function.__name__ = function.__qualname__ = entry.name
            function.__doc__ = f"dst = {entry.summary}."
    return functions


TABLE_FUNCTIONS = _from_table()

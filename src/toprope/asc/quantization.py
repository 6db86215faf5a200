"""CastDeq, and the scales that it shares with AddDeqRelu and with Cast from int32 to half."""

from itertools import product
from operator import index
from typing import Any

from toprope.asc.params import UnaryRepeatParams, VdeqInfo
from toprope.asc.routines import in_range, masked_repeats, refuse, register, restore_mask
from toprope.asc.scalars import bits_of
from toprope.asc.tensors import LocalTensor
from toprope.asc.vector import Mask, issue_lanewise, issue_repeats
from toprope.chips import BLOCK_BYTES, Pipe
from toprope.dtypes import float16, float32, int32, uint64
from toprope.engine.core.records import Op, Register
from toprope.engine.core.vector import MAX_REPEAT_LANES, MAX_REPEATS
from toprope.engine.launch import active_launch
from toprope.engine.machine import issue
from toprope.isa.lanewise import DEQUANTIZE, REQUANTIZE
from toprope.isa.modes import Spr

_LANES = 16  # of a block of int16, each with its own word of the table
_UNIFORM = register(Spr.DEQ_TABLE, uint64)  # the table that stands for one scale and offset


def _fill(table: LocalTensor, info: VdeqInfo) -> None:
    for lane, (scale, offset, signed) in enumerate(zip(info.scale, info.offset, info.sign_mode, strict=True)):
        table.set_value(lane, bits_of(scale, float32) | (index(offset) & 0x1FF) << 37 | bool(signed) << 46)
    active_launch().locals[VdeqInfo] = table


def _table(is_vec_deq: bool) -> LocalTensor | None:
    table: Any = active_launch().locals.get(VdeqInfo)
    if table is not None and bool(is_vec_deq) == (table is not _UNIFORM):
        return table  # type: ignore[no-any-return]
    wanted = "a tensor and a VdeqInfo" if is_vec_deq else "a scale, an offset and a sign mode"
    refuse(f"with isVecDeq {str(bool(is_vec_deq)).lower()}, CastDeq needs SetDeqScale to have been given {wanted}")
    return None


def set_deq_scale(
    scale: float | LocalTensor | None = None,
    offset: int | VdeqInfo | None = None,
    sign_mode: bool = False,
    *,
    vdeq: LocalTensor | None = None,
    vdeq_info: VdeqInfo | None = None,
) -> None:
    """Set a `scale` for int32 to half. For int16 to 8 bits set `scale, offset, sign_mode`, or `vdeq, vdeq_info`."""
    first: Any = vdeq or scale
    second: Any = vdeq_info or offset
    if isinstance(first, LocalTensor):
        _fill(first, second)
        event = issue(Op.FETCH_EVENT, Pipe.S, Pipe.V)
        issue(Op.SET_FLAG, Pipe.S, Pipe.V, event)
        issue(Op.WAIT_FLAG, Pipe.S, Pipe.V, event)
    elif second is not None:
        _fill(_UNIFORM, VdeqInfo([first] * _LANES, [second] * _LANES, [sign_mode] * _LANES))
    else:
        issue(Op.SET_REGISTER, Register.DEQ_SCALE, bits_of(first, float16))


def _requantize(
    dst: LocalTensor, src: LocalTensor, table: LocalTensor, bits: int, repeats: int, dst_stride: int, src_stride: int
) -> None:
    """Each block of the source is a repeat here, since the results lie a block apart."""
    for first in range(0, repeats, MAX_REPEATS):
        tensors = dst[first * dst_stride * BLOCK_BYTES].words, src[first * src_stride * _LANES].words, table.words
        strides = 1, dst_stride, 1, src_stride, 1, 0
        issue_repeats(REQUANTIZE, 0, 0, tensors, [bits], min(repeats - first, MAX_REPEATS), strides)


def _cast_count(
    dst: LocalTensor, src: LocalTensor, count: int, is_vec_deq: bool = True, half_block: bool = True
) -> None:
    if src.dtype is int32:
        issue_lanewise(DEQUANTIZE, 0, 0, (dst, src), count)
    elif in_range("the count", count, 0, MAX_REPEAT_LANES) and (table := _table(is_vec_deq)):
        (blocks, tail), target = divmod(index(count), _LANES), dst[_LANES * half_block]
        restore_mask()
        _requantize(target, src, table, 2**_LANES - 1, blocks, 1, 1)
        _requantize(target[blocks * BLOCK_BYTES], src[blocks * _LANES], table, 2**tail - 1, 1, 1, 1)
        restore_mask()


def _cast_repeats(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_times: int,
    repeat_params: UnaryRepeatParams,
    is_set_mask: bool = True,
    is_vec_deq: bool = True,
    half_block: bool = True,
) -> None:
    if src.dtype is int32:
        issue_lanewise(DEQUANTIZE, 0, 0, (dst, src), mask, repeat_times, repeat_params, is_set_mask)
        return
    if not (table := _table(is_vec_deq)):
        return
    registers = active_launch().core.registers
    low, high, counts = (registers[name] for name in (Register.MASK_LOW, Register.MASK_HIGH, Register.MASK_COUNTS))
    parts = masked_repeats(8 * _LANES, mask if is_set_mask else [low, high], repeat_times)
    dst_block, dst_repeat, src_block, src_repeat = map(index, repeat_params.strides())
    registers[Register.MASK_COUNTS] = 0
    for (first, count, bits), block in product(parts, range(8)):
        target = dst[(first * dst_repeat + block * dst_block) * BLOCK_BYTES + _LANES * half_block]
        source = src[(first * src_repeat + block * src_block) * _LANES]
        _requantize(target, source, table, (bits >> block * _LANES) % 2**_LANES, count, dst_repeat, src_repeat)
    registers[Register.MASK_LOW], registers[Register.MASK_HIGH], registers[Register.MASK_COUNTS] = low, high, counts


def cast_deq(*arguments: Any, **named: Any) -> None:
    """dst = src * scale + offset, with what `set_deq_scale` last set.

    The arguments after `dst, src` are a `count`, or `mask, repeat_times, repeat_params, is_set_mask`; and then
    `is_vec_deq, half_block`. A block of int16 fills half a block of dst: the second half if `half_block`.
    """
    has_repeats = "repeat_params" in named or any(isinstance(value, UnaryRepeatParams) for value in arguments)
    (_cast_repeats if has_repeats else _cast_count)(*arguments, **named)

"""The instructions that reduce each pair of lanes, each block, each repeat or all elements."""

from collections.abc import Callable
from operator import index
from typing import Any

from toprope.asc.enums import PipeID
from toprope.asc.routines import register
from toprope.asc.sync import pipe_barrier
from toprope.asc.tensors import LocalTensor
from toprope.asc.vector import Mask, issue_lanewise, issue_repeats, set_mask_norm
from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.dtypes import DType, float32
from toprope.engine.core.vector import MAX_REPEATS
from toprope.isa.instruction import Reduction
from toprope.isa.modes import ReduceOrder, Spr
from toprope.isa.reductions import BLOCK, PAIR_SUM, TOTAL, WHOLE


def _described(function: Callable[..., None], entry: Reduction) -> Callable[..., None]:
    function.__name__ = function.__qualname__ = entry.name
    function.__doc__ = f"dst = {entry.summary}. `dst_rep_stride` counts the results of one repeat."
    return function


def _by_group(entry: Reduction) -> Callable[..., None]:
    def function(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: int = 0,
        mask: Mask = 0,
        dst_rep_stride: int = 1,
        src_blk_stride: int = 1,
        src_rep_stride: int = 8,
        is_set_mask: bool = True,
        *,
        repeat_time: int = 0,
    ) -> None:
        strides = (1, dst_rep_stride, src_blk_stride, src_rep_stride)
        issue_repeats(entry, 0, 0, (dst.words, src.words), mask, repeat or repeat_time, strides, is_set_mask)

    return _described(function, entry)


def _by_repeat(entry: Reduction) -> Callable[..., None]:
    def function(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder | bool | None = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        if isinstance(order, bool):  # a sum has no order, so its eighth argument is `is_set_mask`
            is_set_mask = order
            order = None
        strides = (1, dst_rep_stride, src_blk_stride, src_rep_stride)
        issue_repeats(entry, order or 0, 0, (dst.words, src.words), mask, repeat_time, strides, is_set_mask)

    return _described(function, entry)


pair_reduce_sum = _by_group(PAIR_SUM)
block_reduce_sum, block_reduce_max, block_reduce_min = map(_by_group, BLOCK.values())
whole_reduce_sum, whole_reduce_max, whole_reduce_min = map(_by_repeat, WHOLE.values())


def repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    whole_reduce_sum(
        dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask=is_set_mask
    )


def _sum_each_repeat(dst: LocalTensor, src: LocalTensor, mask: Mask, repeats: int, stride: int) -> None:
    for first in range(0, repeats, MAX_REPEATS):
        source = src[first * stride * BLOCK_BYTES // src.dtype.size]
        whole_reduce_sum(dst[first], source, mask, min(repeats - first, MAX_REPEATS), 1, 1, stride)


def reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    count: Any = None,
    repeat_time: int | None = None,
    src_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    """dst[0] = the sum of src. Each repeat is added as a tree.

    With a count, the repeats' sums are then added in sequence. With a mask they are added as a tree again, by way of
    `shared_tmp_buffer`.
    """
    if repeat_time is None:
        issue_lanewise(TOTAL["sum"], 0, 0, (dst, src), count, is_set_mask=is_set_mask)
        return
    set_mask_norm()
    mask, repeats, lanes = count if mask is None else mask, index(repeat_time), REPEAT_BYTES // src.dtype.size
    if repeats <= 1 or not (any(mask) if isinstance(mask, list | tuple) else mask):
        whole_reduce_sum(dst, src, mask, min(repeats, 1), 1, 1, src_rep_stride)
        return
    _sum_each_repeat(shared_tmp_buffer, src, mask, repeats, index(src_rep_stride))
    pipe_barrier(PipeID.PIPE_V)
    while repeats > lanes:
        whole, tail = divmod(repeats, lanes)
        _sum_each_repeat(shared_tmp_buffer, shared_tmp_buffer, lanes, whole, 8)
        pipe_barrier(PipeID.PIPE_V)
        whole_reduce_sum(shared_tmp_buffer[whole], shared_tmp_buffer[whole * lanes], tail, 1, 1, 1, 8)
        pipe_barrier(PipeID.PIPE_V)
        repeats = whole + (tail > 0)
    whole_reduce_sum(dst, shared_tmp_buffer, repeats, 1, 1, 1, 8)


def _extreme(entry: Reduction) -> Callable[..., None]:
    def function(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        count: Any = None,
        repeat_time: int | bool | None = None,
        src_rep_stride: int = 8,
        cal_index: bool = False,
        *,
        mask: Mask | None = None,
    ) -> None:
        if isinstance(repeat_time, bool):  # after a count comes `cal_index`
            cal_index = repeat_time
            repeat_time = None
        order = ReduceOrder.ORDER_VALUE_INDEX if cal_index else ReduceOrder.ORDER_ONLY_VALUE
        if repeat_time is None:
            issue_lanewise(entry, order, 0, (dst, src, shared_tmp_buffer), count)
        else:
            set_mask_norm()
            tensors, strides = (dst.words, src.words, shared_tmp_buffer.words), (1, 8, 1, src_rep_stride)
            issue_repeats(entry, order, 0, tensors, count if mask is None else mask, repeat_time, strides)

    function.__name__ = function.__qualname__ = entry.name
    function.__doc__ = f"dst[0] = {entry.summary} in the bits of dst[1] if `cal_index`. Of equals the first counts."
    return function


reduce_max, reduce_min = _extreme(TOTAL["max"]), _extreme(TOTAL["min"])


def get_acc_val(dtype: DType = float32) -> Any:
    """The result of the last `reduce_sum` with a count."""
    return register(Spr.SUM, dtype).get_value(0)


def get_reduce_max_min_count(dtype: DType = float32) -> tuple[Any, Any]:
    """The extreme over all repeats of the last maximum or minimum, and a number whose bits are its index."""
    extreme = register(Spr.EXTREME, dtype)
    return extreme.get_value(0), extreme.get_value(1)

"""The instructions that reduce each pair of lanes, each block or each repeat."""

from collections.abc import Callable

from toprope.asc.tensors import LocalTensor
from toprope.asc.vector import Mask, issue_repeats
from toprope.isa.instruction import Reduction
from toprope.isa.modes import ReduceOrder
from toprope.isa.reductions import BLOCK, PAIR_SUM, WHOLE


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
            order, is_set_mask = None, order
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

"""Machine code for reductions."""

import operator
from collections.abc import Callable

from toprope.chips import REPEAT_BYTES
from toprope.dtypes import float32, int32, int64
from toprope.isa.instruction import Reduction, Trait, Variant
from toprope.isa.lanes import Lanes, minimum, where
from toprope.isa.lowering import PREFETCH_BYTES, Body
from toprope.isa.modes import ReduceOrder
from toprope.isa.repeats import Blocks, active_lanes


def group_lanes(variant: Variant) -> int:
    """How many source lanes a reduction combines into one result."""
    assert isinstance(variant.instruction, Reduction)
    return variant.instruction.group_bytes // variant.dtypes[1].size or 2


def result_bytes(variant: Variant) -> int:
    """The size of one result of a reduction."""
    if variant.instruction.modes is None or variant.mode == ReduceOrder.ORDER_ONLY_VALUE:
        return variant.dtypes[0].size
    return 4 if variant.mode == ReduceOrder.ORDER_ONLY_INDEX else 2 * variant.dtypes[0].size


def _tree(lanes: Lanes, combine: Callable[[Lanes, Lanes], Lanes], results: int) -> Lanes:
    while lanes.width > results:
        lanes = combine(lanes.pick(range(0, lanes.width, 2)), lanes.pick(range(1, lanes.width, 2)))
    return lanes


def _fold(lanes: Lanes, combine: Callable[[Lanes, Lanes], Lanes]) -> Lanes:
    """For operations whose order does not matter: halves need no shuffling."""
    while lanes.width > 1:
        lanes = combine(lanes.pick(range(lanes.width // 2)), lanes.pick(range(lanes.width // 2, lanes.width)))
    return lanes


def _first_index(best: Lanes, lanes: Lanes, active: Lanes) -> Lanes:
    holds_best = active & (lanes.equals(best.pick([0] * lanes.width)) | lanes.is_nan())
    return _fold(where(holds_best, lanes.numbers(best.bits().dtype), lanes.width), minimum)


def _ordered(best: Lanes, index: Lanes, order: int) -> Lanes:
    if order == ReduceOrder.ORDER_ONLY_INDEX:
        return index.to(int32)
    return best.bits().pick([0, 1] if order == ReduceOrder.ORDER_VALUE_INDEX else [1, 0], index)


def reduction_body(variant: Variant, entry: Reduction) -> int:
    """Counts repeats. Its arguments count bytes; the last says how many repeats the register already stands for."""
    body, dtype = Body(9), variant.dtypes[1]
    dst, src, dst_stride, src_stride, block_stride, mask_low, mask_high, register, earlier = body.arguments
    width, patterns = REPEAT_BYTES // dtype.size, body.unpack(earlier, dtype, 1).bits().dtype
    results, index_register = width // group_lanes(variant), body.offset(register, (1, dtype.size))
    active = active_lanes(body, mask_low, mask_high, width)
    source, results_used = (
        Blocks(body, dtype, active, src, block_stride, src_stride),
        _tree(active, operator.or_, results),
    )
    has_index = entry.modes is not None and variant.mode != ReduceOrder.ORDER_ONLY_VALUE
    with body.loop(body.direct[0]) as repeat:
        lanes, target = source.load(repeat), body.offset(dst, (repeat, dst_stride))
        for ahead in range(PREFETCH_BYTES, PREFETCH_BYTES + REPEAT_BYTES, 64):  # a replay may read global memory
            body.prefetch(body.offset(src, (repeat, src_stride), (1, ahead)))
        # Only sums round, and so saturate, on the way.
        lanes = (lanes.to(float32) if entry.identity else lanes).under(variant.overflow)
        chosen = where(active, lanes, entry.identity)
        exact = _fold(chosen, entry.combine) if entry.modes else _tree(chosen, entry.combine, results)
        result = exact.to(dtype)
        index = _first_index(exact, lanes, active).to(patterns) if has_index else result.bits() & 0
        if entry.register:
            number = body.unpack(body.builder.add(repeat, earlier), int64, 1)
            before = body.load(register, dtype, 1).under(variant.overflow)
            total = where(number.equals(0), result, entry.combine(before, result))
            is_news = number.equals(0) | total.differs(before) & ~before.is_nan()
            place = where(is_news, index + (number * width).to(patterns), body.load(index_register, patterns, 1))
            body.store(register, total)
            if entry.modes:
                body.store(index_register, place)
            if entry.traits & Trait.TOTALS:
                result, index = total, place
        if has_index:
            result = _ordered(result, index, variant.mode)
        elif results > 1:
            result = where(results_used, result, body.load(target, dtype, results))
        body.store(target, result)
    return body.finish()

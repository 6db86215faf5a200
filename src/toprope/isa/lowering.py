"""Machine code for instructions. One loop serves a single lane-wise instruction and a fused chain of them.

A body is `void body(int64 *arguments, int64 count)`. Addresses of lane-wise operands count bits, since a run of
comparison results or of int4 lanes can begin inside a byte.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.dtypes import DType, bit, int32, int64
from toprope.isa.instruction import Lanewise, Reduction, Routine, Variant
from toprope.isa.lanes import Lanes, minimum, vector_type, where
from toprope.isa.modes import ReduceOrder
from toprope.native.jit import compile_ir

I32, I64 = ir.IntType(32), ir.IntType(64)
WIDTHS = (32, 8, 1)  # the middle one serves runs of a single block
PREFETCH_BYTES = 1024


class Body:
    """A function under construction."""

    def __init__(self, argument_count: int) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [I64.as_pointer(), I64]), "body")
        function.attributes.add("nounwind")
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        table, self.count = function.args
        self.arguments = [builder.load(builder.gep(table, [I64(index)])) for index in range(argument_count)]
        self._position = I64(0)

    @contextmanager
    def loop(self, step: int) -> Iterator[Any]:
        """Go on towards `count` in whole steps. Yields the position."""
        builder, before = self.builder, self.builder.block
        test, work, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        position = builder.phi(I64)
        position.add_incoming(self._position, before)
        following = builder.add(position, I64(step))
        builder.cbranch(builder.icmp_signed("<=", following, self.count), work, after)
        builder.position_at_end(work)
        yield position
        position.add_incoming(following, builder.block)
        builder.branch(test)
        builder.position_at_end(after)
        self._position = position

    def pointer(self, address: Any, pointee: Any) -> Any:
        return self.builder.inttoptr(address, pointee.as_pointer())

    def load(self, address: Any, dtype: DType, width: int) -> Lanes:
        value = self.builder.load(self.pointer(address, vector_type(dtype, width)), align=1)
        return Lanes(self.builder, value, dtype)

    def store(self, address: Any, lanes: Lanes) -> Any:
        return self.builder.store(lanes.value, self.pointer(address, lanes.value.type), align=1)

    def prefetch(self, address: Any) -> None:
        pointer, module = self.pointer(address, ir.IntType(8)), self.builder.module
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        function = module.globals.get("llvm.prefetch.p0") or ir.Function(module, signature, "llvm.prefetch.p0")
        self.builder.call(function, [pointer, I32(0), I32(3), I32(1)])  # for reading, into every cache, as data

    def unpack(self, integer: Any, dtype: DType, width: int) -> Lanes:
        """The low bits of an integer, as lanes."""
        low = self.builder.trunc(integer, ir.IntType(dtype.bits * width))
        return Lanes(self.builder, self.builder.bitcast(low, vector_type(dtype, width)), dtype)

    def finish(self) -> int:
        self.builder.ret_void()
        return compile_ir(str(self.builder.module), "body")


class Chunk:
    """One turn of a lane-wise loop. Operands are named by their index among the body's arguments."""

    def __init__(self, body: Body, position: Any, width: int) -> None:
        self._body, self._position, self.width = body, position, width

    def scalar(self, argument: int, dtype: DType) -> Lanes:
        return self._body.unpack(self._body.arguments[argument], dtype, 1).pick([0] * self.width)

    def load(self, argument: int, dtype: DType, *, prefetching: bool = False) -> Lanes:
        body = self._body
        if prefetching and self.width == WIDTHS[0]:
            for ahead in range(PREFETCH_BYTES, PREFETCH_BYTES + self.width * dtype.size, 64):
                body.prefetch(body.builder.add(self._address(argument, dtype), I64(ahead)))
        if dtype.bits >= 8:
            return body.load(self._address(argument, dtype), dtype, self.width)
        pointer, shift = self._window(argument, dtype)
        return body.unpack(body.builder.lshr(body.builder.load(pointer, align=1), shift), dtype, self.width)

    def store(self, argument: int, lanes: Lanes, *, streaming: bool = False) -> None:
        """A streaming store bypasses the caches. Its operand must be aligned to 64 bytes."""
        builder = self._body.builder
        if lanes.dtype.bits >= 8:
            store = self._body.store(self._address(argument, lanes.dtype), lanes)
            if streaming and self.width == WIDTHS[0]:
                store.align = min(64, self.width * lanes.dtype.size)
                store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
            return
        pointer, shift = self._window(argument, lanes.dtype)
        bits = lanes.dtype.bits * self.width
        packed = builder.zext(builder.bitcast(lanes.value, ir.IntType(bits)), shift.type)
        others = builder.not_(builder.shl(shift.type((1 << bits) - 1), shift))
        kept = builder.and_(builder.load(pointer, align=1), others)
        builder.store(builder.or_(kept, builder.shl(packed, shift)), pointer, align=1)

    def _address(self, argument: int, dtype: DType) -> Any:
        builder = self._body.builder
        start = builder.lshr(self._body.arguments[argument], I64(3))
        return builder.add(start, builder.mul(self._position, I64(dtype.size)))

    def _window(self, argument: int, dtype: DType) -> tuple[Any, Any]:
        """A pointer to the whole bytes that hold these narrow lanes, and the bit at which they start."""
        builder = self._body.builder
        first_bit = builder.add(self._body.arguments[argument], builder.mul(self._position, I64(dtype.bits)))
        window = ir.IntType((dtype.bits * self.width + 14) // 8 * 8)
        shift = builder.zext(builder.trunc(first_bit, ir.IntType(3)), window)
        return self._body.pointer(builder.lshr(first_bit, I64(3)), window), shift


def lanewise_loop(argument_count: int, emit: Callable[[Chunk], None]) -> int:
    body = Body(argument_count)
    for width in WIDTHS:
        with body.loop(width) as position:
            emit(Chunk(body, position, width))
    return body.finish()


def _lanewise_body(variant: Variant) -> int:
    """Arguments: the tensors, then the scalar."""
    dtypes = variant.dtypes

    def emit(chunk: Chunk) -> None:
        dst, *sources = (chunk.load(index, dtype) for index, dtype in enumerate(dtypes))
        chunk.store(0, variant.evaluate(sources, dst=dst, scalar=chunk.scalar(len(dtypes), dtypes[-1])))

    return lanewise_loop(len(dtypes) + 1, emit)


def group_lanes(variant: Variant) -> int:
    """How many source lanes a reduction combines into one result."""
    assert isinstance(variant.instruction, Reduction)
    return variant.instruction.group_bytes // variant.dtypes[1].size or 2


def result_bytes(variant: Variant) -> int:
    """The size of one result of a reduction."""
    size = variant.dtypes[0].size
    if variant.instruction.modes is None:
        return size
    return {ReduceOrder.ORDER_ONLY_VALUE: size, ReduceOrder.ORDER_ONLY_INDEX: 4}.get(
        ReduceOrder(variant.mode), 2 * size
    )


def _tree(lanes: Lanes, combine: Callable[[Lanes, Lanes], Lanes], results: int) -> Lanes:
    while lanes.width > results:
        lanes = combine(lanes.pick(range(0, lanes.width, 2)), lanes.pick(range(1, lanes.width, 2)))
    return lanes


def _joined(parts: Sequence[Lanes]) -> Lanes:
    while len(parts) > 1:
        parts = [low.pick(range(2 * low.width), high) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _with_index(best: Lanes, lanes: Lanes, active: Lanes, order: ReduceOrder) -> Lanes:
    """An extreme value and the first lane that holds it, in the given order."""
    patterns = best.bits().dtype
    numbers = lanes.holding(ir.Constant(vector_type(patterns, lanes.width), list(range(lanes.width))), patterns)
    holds_best = active & (lanes.equals(best.pick([0] * lanes.width)) | lanes.is_nan())
    index = _tree(where(holds_best, numbers, lanes.width), minimum, 1)
    if order is ReduceOrder.ORDER_ONLY_INDEX:
        return index.to(int32)
    return best.bits().pick([0, 1] if order is ReduceOrder.ORDER_VALUE_INDEX else [1, 0], index)


def _reduction_body(variant: Variant, entry: Reduction) -> int:
    """Counts repeats. Arguments, in bytes: dst, src, their repeat strides, src's block stride; then the two mask words."""
    body = Body(7)
    builder, dtype = body.builder, variant.dtypes[1]
    dst, src, dst_stride, src_stride, block_stride, *mask = body.arguments
    per_block, width = BLOCK_BYTES // dtype.size, REPEAT_BYTES // dtype.size
    results = width // group_lanes(variant)
    mask_lanes = _joined([body.unpack(word, int64, 1) for word in mask]).value
    active = body.unpack(builder.bitcast(mask_lanes, ir.IntType(128)), bit, width)
    # A masked block may lie outside memory, so the first block is read in its place.
    blocks_used = _tree(active, Lanes.__or__, 8).value
    offsets = [
        builder.select(builder.extract_element(blocks_used, I32(block)), builder.mul(block_stride, I64(block)), I64(0))
        for block in range(8)
    ]
    results_used = _tree(active, Lanes.__or__, results)
    with body.loop(1) as repeat:
        source = builder.add(src, builder.mul(repeat, src_stride))
        target = builder.add(dst, builder.mul(repeat, dst_stride))
        lanes = _joined([body.load(builder.add(source, offset), dtype, per_block) for offset in offsets])
        result = _tree(where(active, lanes, entry.identity), entry.combine, results)
        if entry.modes and variant.mode != ReduceOrder.ORDER_ONLY_VALUE:
            result = _with_index(result, lanes, active, ReduceOrder(variant.mode))
        elif results > 1:
            result = where(results_used, result, body.load(target, dtype, results))
        body.store(target, result)
    return body.finish()


@functools.cache
def body_address(variant: Variant) -> int:
    entry = variant.instruction
    if isinstance(entry, Lanewise):
        return _lanewise_body(variant)
    if isinstance(entry, Reduction):
        return _reduction_body(variant, entry)
    assert isinstance(entry, Routine)
    return entry.code()

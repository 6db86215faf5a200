"""Machine code for instructions. One loop serves a single lane-wise instruction and a fused chain of them.

A body is `body(int64 *arguments, int64 count)`. Addresses of lane-wise operands count bits, since a run of
comparison results or of int4 lanes can begin inside a byte.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from toprope.dtypes import DType
from toprope.isa.instruction import Variant
from toprope.isa.lanes import Lanes, vector_type
from toprope.native.jit import compile_ir

I32, I64 = ir.IntType(32), ir.IntType(64)
WIDTHS = (32, 8, 1)  # the middle one serves runs of a single block
PREFETCH_BYTES = 1024


class Body:
    """A function under construction. It takes a table of arguments, and then `direct` words."""

    def __init__(self, argument_count: int, direct: int = 1) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(I64, [I64.as_pointer(), *[I64] * direct]), "body")
        function.attributes.add("nounwind")
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        table, *self.direct = function.args
        self.arguments = [builder.load(builder.gep(table, [I64(index)])) for index in range(argument_count)]

    @contextmanager
    def loop(self, end: Any, step: int = 1, start: Any = None) -> Iterator[Any]:
        """Go towards `end` in whole steps. Yields the position, which afterwards says where the loop stopped."""
        builder, before = self.builder, self.builder.block
        test, work, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        position = builder.phi(I64)
        position.add_incoming(I64(0) if start is None else start, before)
        following = builder.add(position, I64(step))
        builder.cbranch(builder.icmp_signed("<=", following, end), work, after)
        builder.position_at_end(work)
        yield position
        position.add_incoming(following, builder.block)
        builder.branch(test)
        builder.position_at_end(after)

    def offset(self, base: Any, *products: tuple[Any, Any]) -> Any:
        """`base` plus some products. Any of the values may be a Python integer."""
        for factors in products:
            product = self.builder.mul(*(I64(factor) if isinstance(factor, int) else factor for factor in factors))
            base = self.builder.add(base, product)
        return base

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
        self.builder.ret(I64(0))
        return compile_ir(str(self.builder.module), "body")


class Chunk:
    """One turn of a lane-wise loop. Operands are named by their index among the body's arguments."""

    def __init__(self, body: Body, position: Any, width: int) -> None:
        self._body, self._position, self.width = body, position, width

    def scalar(self, argument: int, dtype: DType) -> Lanes:
        return self._body.unpack(self._body.arguments[argument], dtype, 1).pick([0] * self.width)

    def load(self, argument: int, dtype: DType, *, prefetch: int = 0) -> Lanes:
        """`prefetch` is how many bytes ahead to fetch, if any."""
        body = self._body
        if prefetch and self.width == WIDTHS[0]:
            for ahead in range(prefetch, prefetch + self.width * dtype.size, 64):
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
    body, position = Body(argument_count), None
    for width in WIDTHS:
        with body.loop(body.direct[0], width, position) as position:
            emit(Chunk(body, position, width))
    return body.finish()


def lanewise_body(variant: Variant) -> int:
    """Arguments: the tensors, then the scalar."""
    dtypes = variant.dtypes

    def emit(chunk: Chunk) -> None:
        dst, *sources = (chunk.load(index, dtype) for index, dtype in enumerate(dtypes))
        chunk.store(0, variant.evaluate(sources, dst=dst, scalar=chunk.scalar(len(dtypes), dtypes[-1])))

    return lanewise_loop(len(dtypes) + 1, emit)

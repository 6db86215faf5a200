"""Elementwise kernels over dense tensors of one shape. Types that the vector unit lacks go to the AICPU."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toprope import asc
from toprope.chips import BLOCK_BYTES
from toprope.dtypes import DType
from toprope.runtime.definitions import AiCpu, Attr, Context, Input, OpDef, Output, Tiling

FLOATS = (asc.float32, asc.float16, asc.bfloat16)
NUMBERS = (*FLOATS, asc.int32, asc.int16)
TILE = 4096  # elements
_VECTOR_PIPE = asc.PipeID["PIPE_V"]

# (to, from) -> the rounding that agrees with NumPy's and PyTorch's
CASTS = {
    **dict.fromkeys([(asc.float32, asc.float16), (asc.float32, asc.bfloat16), (asc.int64, asc.int32)], "CAST_NONE"),
    **dict.fromkeys([(asc.float16, asc.int8), (asc.float16, asc.uint8), (asc.float32, asc.int16)], "CAST_NONE"),
    **dict.fromkeys([(asc.float16, asc.float32), (asc.bfloat16, asc.float32), (asc.float16, asc.int16)], "CAST_RINT"),
    **dict.fromkeys([(asc.float32, asc.int32), (asc.float32, asc.int64)], "CAST_RINT"),
    **dict.fromkeys([(asc.int32, asc.float32), (asc.int64, asc.float32), (asc.int32, asc.float16)], "CAST_TRUNC"),
}


class ElementwiseTiling(asc.Struct):
    elements = asc.Field(asc.int64)
    per_core = asc.Field(asc.int64)
    tile = asc.Field(asc.int32)


def streaming_kernel(name: str, compute: Callable[..., None], widened: tuple[DType, ...]) -> Any:
    """A double-buffered kernel around `compute(output, *inputs, scalar, count)`. Widened types compute in float32."""

    def kernel(*arguments: Any) -> None:
        *addresses, tiling, scalar = arguments
        tensors = [asc.GlobalTensor() for _ in addresses]
        for tensor, address in zip(tensors, addresses, strict=True):
            tensor.set_global_buffer(address, tiling.elements)
        *inputs, output = tensors
        dtype, tile = inputs[0].dtype, tiling.tile
        pipe, work = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
        inbound, outbound = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
        pipe.init_buffer(inbound, 2, len(inputs) * tile * dtype.sizeof())
        pipe.init_buffer(outbound, 2, tile * output.dtype.sizeof())
        if dtype in widened:
            pipe.init_buffer(work, len(inputs) * tile * asc.float32.sizeof())

        start = asc.get_block_idx() * tiling.per_core
        end = min(start + tiling.per_core, tiling.elements)
        for offset in range(start, end, tile):
            count = min(tile, end - offset)
            loaded = inbound.alloc_tensor(dtype)
            for index, tensor in enumerate(inputs):
                asc.data_copy_pad(
                    loaded[index * tile :], tensor[offset:], asc.DataCopyExtParams(1, count * dtype.sizeof())
                )
            inbound.enque(loaded)

            loaded, result = inbound.deque(dtype), outbound.alloc_tensor(output.dtype)
            operands = [loaded[index * tile :] for index in range(len(inputs))]
            if dtype in widened:
                wide = [work.get(asc.float32)[index * tile :] for index in range(len(inputs))]
                for to, operand in zip(wide, operands, strict=True):
                    asc.cast(to, operand, asc.RoundMode.CAST_NONE, count)
                asc.pipe_barrier(_VECTOR_PIPE)
                compute(wide[0], *wide, scalar, count)
                asc.pipe_barrier(_VECTOR_PIPE)
                asc.cast(result, wide[0], asc.RoundMode.CAST_RINT, count)
                asc.pipe_barrier(_VECTOR_PIPE)
            else:
                compute(result, *operands, scalar, count)
            outbound.enque(result)
            inbound.free_tensor(loaded)

            result = outbound.deque(output.dtype)
            asc.data_copy_pad(output[offset:], result, asc.DataCopyExtParams(1, count * output.dtype.sizeof()))
            outbound.free_tensor(result)

    kernel.__name__ = name
    return asc.jit(kernel)


def _tile(context: Context, scalar: Any) -> Tiling:
    elements = context["x"].size
    # Whole blocks of the narrowest type, and no core with less than a tile unless it is the last.
    per_core = max(TILE, asc.ceildiv(elements, context.cores * BLOCK_BYTES) * BLOCK_BYTES)
    tile = min(TILE, asc.ceildiv(elements, BLOCK_BYTES) * BLOCK_BYTES)
    return Tiling(
        asc.ceildiv(elements, per_core), (ElementwiseTiling(elements=elements, per_core=per_core, tile=tile), scalar)
    )


@dataclass(frozen=True)
class Elementwise:
    """One operation on each of the two engines."""

    ai_core: OpDef
    aicpu: OpDef

    def of(self, dtype: DType) -> OpDef:
        return self.ai_core if dtype in self.ai_core.inputs[0].dtypes else self.aicpu


def _define(
    name: str,
    dtypes: tuple[DType, ...],
    compute: Callable[..., None],
    on_aicpu: Callable[..., Any],
    *,
    inputs: str = "x y",
    attrs: tuple[Attr, ...] = (),
    widened: tuple[DType, ...] = (asc.bfloat16,),
) -> Elementwise:
    others = [Input(other, follows="x", follow="dtype") for other in inputs.split()[1:]]
    ai_core = OpDef(
        name,
        [Input("x", dtypes, auto_contiguous=True), *others],
        [Output("z", follows="x", follow="dtype")],
        attrs,
        infer_shape=lambda context: [context.common_shape()],
        tiling=lambda context: _tile(context, next(iter(context.attrs.values()), None)),
        kernel=streaming_kernel(name.lower(), compute, widened),
    )
    anything = [Input("x", auto_contiguous=True), *others]
    return Elementwise(ai_core, replace(ai_core, inputs=anything, kernel=None, aicpu=AiCpu(on_aicpu)))


def _axpy(z: Any, x: Any, y: Any, alpha: float, count: int) -> None:
    asc.muls(y, y, alpha, count)
    asc.pipe_barrier(_VECTOR_PIPE)
    asc.add(z, x, y, count)


ADD = _define("Add", NUMBERS, lambda z, x, y, _, count: asc.add(z, x, y, count), np.add)
SUB = _define("Sub", NUMBERS, lambda z, x, y, _, count: asc.sub(z, x, y, count), np.subtract)
MUL = _define("Mul", NUMBERS, lambda z, x, y, _, count: asc.mul(z, x, y, count), np.multiply)
DIV = _define("RealDiv", FLOATS, lambda z, x, y, _, count: asc.div(z, x, y, count), np.divide)
SQRT = _define("Sqrt", FLOATS, lambda z, x, _, count: asc.sqrt(z, x, count), np.sqrt, inputs="x", widened=FLOATS[1:])
AXPY = _define(
    "Axpy",
    FLOATS,
    _axpy,
    lambda x, y, z, alpha: np.add(x, alpha * y, z),
    attrs=(Attr("alpha", float),),
    widened=FLOATS[1:],
)


def _cast_on_aicpu(x: Any, z: Any) -> None:
    # ml_dtypes has no direct cast for every pair, and float64 holds each of its values.
    np.copyto(z, x.astype(np.float64) if x.dtype.name == "bfloat16" else x, casting="unsafe")


_CAST = OpDef(
    "Cast",
    [Input("x", [source for _, source in CASTS], auto_contiguous=True)],
    [Output("z", [to for to, _ in CASTS], follows="x", follow="shape")],
    tiling=lambda context: _tile(context, asc.RoundMode[CASTS[context["z"].dtype, context["x"].dtype]]),
    kernel=streaming_kernel("cast", asc.cast, ()),
)
CAST = Elementwise(
    _CAST,
    OpDef(
        "Cast",
        [Input("x", auto_contiguous=True)],
        [Output("z", follows="x", follow="shape")],
        aicpu=AiCpu(_cast_on_aicpu),
    ),
)

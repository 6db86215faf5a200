"""One step of Adam with weight decay, fused into one kernel. It is written as any user's operator would be."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope import asc
from toprope.runtime.definitions import Context, Input, OpDef, Output, Tiling
from toprope.runtime.operators import register

FLOATS = (asc.bfloat16, asc.float16, asc.float32)
INPUTS = ("input0", "input1", "input2", "input3", "input4", "mul0_x", "mul1_x", "mul2_x", "mul3_x", "mul4_x", "add2_y")
OUTPUTS = ("output0", "output1", "output2")
BLOCK_BYTES = 32

# UB beyond the 14 tensors, in tiles. These are the budgets of CANN's operator, so one buffer gives its tiling.
SCRATCH_TILES = {asc.float32: 0, asc.float16: 4, asc.bfloat16: 8}


class CoreShare(asc.Struct):
    elements = asc.Field(asc.int64)
    tiles = asc.Field(asc.int32)
    last_tile = asc.Field(asc.int32)  # its elements


class AdamTiling(asc.Struct):
    """The first `big_cores` cores take one block more than the others."""

    elements = asc.Field(asc.int64)
    tile = asc.Field(asc.int32)  # its elements
    buffers = asc.Field(asc.int32)
    big_cores = asc.Field(asc.int32)
    big = asc.StructField(CoreShare)
    small = asc.StructField(CoreShare)


def tiling(context: Context) -> Tiling:
    first, tuning = context["input0"], context.tuning
    per_block = BLOCK_BYTES // first.dtype.size
    tiles_in_ub = (len(INPUTS) + len(OUTPUTS)) * tuning["buffers"] + SCRATCH_TILES[first.dtype]
    tile_bytes = min(context.ub_bytes // tiles_in_ub, tuning["tile_bytes"] or context.ub_bytes)
    tile = max(1, tile_bytes // BLOCK_BYTES) * per_block
    blocks = asc.ceildiv(first.size, per_block)
    cores = 1 if first.size <= tile else min(context.cores, tuning["cores"] or context.cores, blocks)

    def share(elements: int) -> CoreShare:
        return CoreShare(elements=elements, tiles=asc.ceildiv(elements, tile), last_tile=elements % tile or tile)

    small, big = (share((blocks // cores + extra) * per_block) for extra in (0, 1))
    data = AdamTiling(
        elements=first.size, tile=tile, buffers=tuning["buffers"], big_cores=blocks % cores, big=big, small=small
    )
    return Tiling(cores, data)


def slices(buffer: asc.LocalTensor, count: int, tile: int) -> list[asc.LocalTensor]:
    return [buffer[start:] for start in range(0, count * tile, tile)]


def compute(
    inputs: list[asc.LocalTensor], outputs: list[asc.LocalTensor], scratch: list[asc.LocalTensor], count: int
) -> None:
    """bfloat16 has no arithmetic, so it is widened, and rounded once at the end. The others round at every step."""
    g, v, m, p, lr, c0, c1, c2, c3, c4, eps = inputs
    widens = g.dtype is asc.bfloat16
    new_v, new_m, a, b = scratch if widens else (*outputs, g)

    def operand(tensor: asc.LocalTensor, spare: asc.LocalTensor) -> asc.LocalTensor:
        if widens:
            asc.cast(spare, tensor, asc.RoundMode.CAST_NONE, count)
        return spare if widens else tensor

    def result(output: asc.LocalTensor, tensor: asc.LocalTensor) -> None:
        if widens:
            asc.cast(output, tensor, asc.RoundMode.CAST_RINT, count)

    g = operand(g, a)
    asc.mul(new_v, g, g, count)
    asc.mul(new_v, new_v, operand(c3, b), count)
    asc.mul(new_m, g, operand(c1, b), count)
    asc.mul(a, operand(v, a), operand(c2, b), count)
    asc.add(new_v, new_v, a, count)
    result(outputs[0], new_v)
    asc.mul(a, operand(m, a), operand(c0, b), count)
    asc.add(new_m, a, new_m, count)
    result(outputs[1], new_m)

    if g.dtype is asc.float16:
        asc.cast(scratch[0], new_v, asc.RoundMode.CAST_NONE, count)
        asc.sqrt(scratch[0], scratch[0], count)
        asc.cast(a, scratch[0], asc.RoundMode.CAST_RINT, count)
    else:
        asc.sqrt(a, new_v, count)
    asc.add(a, a, operand(eps, b), count)
    asc.div(a, new_m, a, count)
    p = operand(p, new_v)
    asc.mul(b, p, operand(c4, b), count)
    asc.add(a, a, b, count)
    asc.mul(a, a, operand(lr, b), count)
    asc.sub(a, p, a, count)
    result(outputs[2], a)


@asc.jit
def adam_kernel(*arguments: Any) -> None:
    *addresses, tiling = arguments
    core, tile, dtype = asc.get_block_idx(), tiling.tile, addresses[0].dtype
    share = tiling.big if core < tiling.big_cores else tiling.small
    start = core * tiling.small.elements + min(core, tiling.big_cores) * (BLOCK_BYTES // dtype.sizeof())
    tensors = [asc.GlobalTensor() for _ in addresses]
    for tensor, address in zip(tensors, addresses, strict=True):
        tensor.set_global_buffer(address, tiling.elements)

    # A queue position has event ids for 8 buffers, so the 11 inputs share one.
    pipe, work = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
    inbound, outbound = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inbound, tiling.buffers, 11 * tile * dtype.sizeof())
    pipe.init_buffer(outbound, tiling.buffers, 3 * tile * dtype.sizeof())
    wide_tiles = 4 if dtype is asc.bfloat16 else 1 if dtype is asc.float16 else 0
    pipe.init_buffer(work, wide_tiles * tile * asc.float32.sizeof())
    scratch = slices(work.get(asc.float32), wide_tiles, tile)

    for number in asc.range(share.tiles):
        offset = start + number * tile
        count = min(share.last_tile if number == share.tiles - 1 else tile, tiling.elements - offset)
        exact = asc.DataCopyExtParams(1, count * dtype.sizeof())

        loaded = inbound.alloc_tensor(dtype)
        for local, tensor in zip(slices(loaded, 11, tile), tensors[:11], strict=True):
            asc.data_copy_pad(local, tensor[offset:], exact)
        inbound.enque(loaded)

        loaded, results = inbound.deque(dtype), outbound.alloc_tensor(dtype)
        compute(slices(loaded, 11, tile), slices(results, 3, tile), scratch, count)
        outbound.enque(results)
        inbound.free_tensor(loaded)

        results = outbound.deque(dtype)
        for tensor, local in zip(tensors[11:], slices(results, 3, tile), strict=True):
            asc.data_copy_pad(tensor[offset:], local, exact)
        outbound.free_tensor(results)


def reference(*inputs: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    dtype = inputs[0].dtype
    g, v, m, p, lr, c0, c1, c2, c3, c4, eps = (x.astype(np.float32) if dtype.name == "bfloat16" else x for x in inputs)
    new_v, new_m = g * g * c3 + v * c2, m * c0 + g * c1
    new_p = p - (new_m / (np.sqrt(new_v) + eps) + p * c4) * lr
    return tuple(result.astype(dtype, copy=False) for result in (new_v, new_m, new_p))


adam_apply_one_with_decay_assign = register(
    OpDef(
        "AdamApplyOneWithDecayAssign",
        [Input(name, FLOATS, auto_contiguous=True) for name in INPUTS],
        [Output(name, FLOATS) for name in OUTPUTS],
        infer_shape=lambda context: [context.common_shape()] * len(OUTPUTS),
        tiling=tiling,
        kernel=adam_kernel,
        # From `toprope tune`: three buffers gain under 5%, and their smaller tiles make half as many calls again.
        tunables={"buffers": (2, 1, 3), "tile_bytes": (None, 4096, 2048, 1024), "cores": (None, 32, 16, 8)},
        reference=reference,
        doc="""One step of Adam with weight decay and no bias correction. All tensors share one shape and one dtype.

        With g, v, m, p, lr = input0 to input4, c0 to c4 = mul0_x to mul4_x and eps = add2_y, it returns

            V = g * g * c3 + v * c2
            M = m * c0 + g * c1
            P = p - (M / (sqrt(V) + eps) + p * c4) * lr

        `out=(v, m, p)` updates them in place.
        """,
    )
)

"""Kernels that nothing was tuned to, beside NumPy."""

import numpy as np
from harness import arrays, best, seconds, show

import toprope
from toprope import asc

CORES, TILE_BYTES = 32, 16 << 10


def global_tensor(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def queues(position, count):
    made = [asc.TQue(position, 2) for _ in range(count)]
    for queue in made:
        asc.get_tpipe_ptr().init_buffer(queue, 2, TILE_BYTES)
    return made


@asc.jit
def elementwise(inputs, output, size: int, chain: asc.ConstExpr):
    sources, target, dtype = list(map(global_tensor, inputs)), global_tensor(output), output.dtype
    inbound, (outbound,) = queues(asc.TPosition.VECIN, len(inputs)), queues(asc.TPosition.VECOUT, 1)
    tile, share = TILE_BYTES // dtype.sizeof(), size // CORES
    for offset in range(asc.get_block_idx() * share, (asc.get_block_idx() + 1) * share, tile):
        for queue, source in zip(inbound, sources, strict=True):
            local = queue.alloc_tensor(dtype)
            asc.data_copy(local, source[offset:], tile)
            queue.enque(local)
        operands, result = [queue.deque(dtype) for queue in inbound], outbound.alloc_tensor(dtype)
        chain(result, *operands, tile)
        outbound.enque(result)
        for queue, local in zip(inbound, operands, strict=True):
            queue.free_tensor(local)
        result = outbound.deque(dtype)
        asc.data_copy(target[offset:], result, tile)
        outbound.free_tensor(result)


def silu(out, x, n):
    asc.muls(out, x, -1, n)
    asc.exp(out, out, n)
    asc.adds(out, out, 1, n)
    asc.div(out, x, out, n)


def lerp_relu(out, a, b, t, n):
    asc.sub(out, b, a, n)
    asc.mul(out, out, t, n)
    asc.add(out, out, a, n)
    asc.relu(out, out, n)


def hypot(out, x, y, n):
    asc.mul(x, x, x, n)
    asc.mul(y, y, y, n)
    asc.add(out, x, y, n)
    asc.sqrt(out, out, n)


CHAINS = {
    silu: lambda x: x / (np.exp(x * -1) + 1),
    lerp_relu: lambda a, b, t: np.maximum((b - a) * t + a, 0),
    hypot: lambda x, y: np.sqrt(x * x + y * y),
}


@asc.jit
def row_sums(x, y, rows: int):
    """Rows of 1,024 floats, four to a tile."""
    source, target, share = global_tensor(x), global_tensor(y), rows // CORES
    (inbound,), (outbound,) = queues(asc.TPosition.VECIN, 1), queues(asc.TPosition.VECOUT, 1)
    partial = asc.TBuf()
    asc.get_tpipe_ptr().init_buffer(partial, 256)
    sums = outbound.alloc_tensor(x.dtype)
    for row in range(0, share, 4):
        local = inbound.alloc_tensor(x.dtype)
        asc.data_copy(local, source[(asc.get_block_idx() * share + row) * 1024 :], 4096)
        inbound.enque(local)
        local = inbound.deque(x.dtype)
        asc.whole_reduce_sum(partial.get(x.dtype), local, 64, 64, 1, 1, 8)
        asc.whole_reduce_sum(sums[row:], partial.get(x.dtype), 16, 4, 1, 1, 2)
        inbound.free_tensor(local)
    outbound.enque(sums)
    sums = outbound.deque(x.dtype)
    asc.data_copy(target[asc.get_block_idx() * share :], sums, share)
    outbound.free_tensor(sums)


@asc.jit
def left_columns(x, y, rows: int, width: int, kept: int):
    source, target, share = global_tensor(x), global_tensor(y), rows // CORES
    queue, step = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 2), TILE_BYTES // (4 * kept)
    asc.TPipe().init_buffer(queue, 2, TILE_BYTES)
    for row in range(asc.get_block_idx() * share, (asc.get_block_idx() + 1) * share, step):
        local = queue.alloc_tensor(x.dtype)
        asc.data_copy(local, source[row * width :], asc.DataCopyParams(step, kept // 8, (width - kept) // 8, 0))
        queue.enque(local)
        local = queue.deque(x.dtype)
        asc.data_copy(target[row * kept :], local, step * kept)
        queue.free_tensor(local)


def compare(title, launch, out, peer):
    with toprope.session(replay=False):
        checked = best(launch, runs=3, warm_up=1)
    theirs = best(peer)
    launch()
    planned = seconds(launch)
    show(f"{title}, first", checked, numpy=theirs)
    show(f"{title}, repeated (after {planned * 1e3:.0f} ms of planning)", best(launch), numpy=theirs)
    ours = out.copy()
    np.testing.assert_allclose(ours, peer(), rtol=1e-5)


def main(size=1 << 24):
    for chain, peer in CHAINS.items():
        *inputs, out = arrays(peer.__code__.co_argcount + 1, size)
        compare(chain.__name__, lambda: elementwise[CORES](inputs, out, size, chain), out, lambda: peer(*inputs))
    (x,), (sums,) = arrays(1, (size // 1024, 1024)), arrays(1, size // 1024)
    compare("row sums", lambda: row_sums[CORES](x, sums, len(x)), sums, lambda: np.sum(x, axis=1, out=sums))
    for width, kept in ((1024, 512), (96, 64)):
        (x,), (out,) = arrays(1, (size // kept, width)), arrays(1, (size // kept, kept))
        compare(
            f"{kept} of {width} columns",
            lambda: left_columns[CORES](x, out, len(x), width, kept),
            out,
            lambda: np.copyto(out, x[:, :kept]) or out,
        )


if __name__ == "__main__":
    main()

"""Each library call beside NumPy: small and large, first and repeated. Arguments choose calls by name."""

import math
import sys

import numpy as np
import torch
from harness import arrays, best, show
from kernels import global_tensor

import toprope
from toprope import asc
from toprope.asc import adv

WIDTH = 512
SHAPES = {"small": (1, 1), "large": (32, 8)}  # cores, and rows in a tile
LARGE_ROWS = 1 << 14


@asc.jit
def tiles(inputs, output, rows: int, tile_rows: asc.ConstExpr, kept: asc.ConstExpr, call: asc.ConstExpr):
    """`call(dst, sources..., spare, rows)` turns rows of WIDTH elements into rows of `kept`."""
    pipe, spare, outbound = asc.TPipe(), asc.TBuf(), asc.TQue(asc.TPosition.VECOUT, 2)
    sources, target = list(map(global_tensor, inputs)), global_tensor(output)
    inbound = [asc.TQue(asc.TPosition.VECIN, 2) for _ in inputs]
    for queue in (*inbound, outbound):
        pipe.init_buffer(queue, 2, 4 * tile_rows * WIDTH)
    pipe.init_buffer(spare, 80 << 10)
    asc.duplicate(spare.get(asc.float32), 1, WIDTH)
    share = rows // asc.get_block_num()
    for row in range(asc.get_block_idx() * share, (asc.get_block_idx() + 1) * share, tile_rows):
        for queue, source in zip(inbound, sources, strict=True):
            local = queue.alloc_tensor(source.dtype)
            asc.data_copy(local, source[row * WIDTH :], tile_rows * WIDTH)
            queue.enque(local)
        operands = [queue.deque(source.dtype) for queue, source in zip(inbound, sources, strict=True)]
        result = outbound.alloc_tensor(output.dtype)
        call(result, *operands, spare.get(asc.float32), tile_rows)
        outbound.enque(result)
        for queue, local in zip(inbound, operands, strict=True):
            queue.free_tensor(local)
        result = outbound.deque(output.dtype)
        asc.data_copy_pad(
            target[row * kept :], result, asc.DataCopyExtParams(1, tile_rows * kept * output.dtype.sizeof())
        )
        outbound.free_tensor(result)


def elementwise(function, *scalars):
    return lambda dst, *operands: function(dst, *operands[:-2], *scalars, operands[-1] * WIDTH)


def with_torch(function):
    """NumPy lacks these."""
    return lambda x: function(torch.from_numpy(x)).numpy()


def logistic(x):
    return 1 / (1 + np.exp(-x))


def softmax(dst, x, spare, rows):
    adv.softmax(dst, None, None, x, None, shape_info=adv.SoftMaxShapeInfo(rows, WIDTH, rows, WIDTH))


def numpy_softmax(x):
    grown = np.exp(x - x.max(1, keepdims=True))
    return grown / grown.sum(1, keepdims=True)


def softmax_grad(dst, grad, x, spare, rows):
    adv.softmax_grad(dst, grad, x, None, shape_info=adv.SoftMaxShapeInfo(rows, WIDTH, rows, WIDTH))


def layer_norm(dst, x, spare, rows):
    adv.layer_norm_rstd(
        dst, spare[WIDTH:], spare[2 * WIDTH :], x, spare, spare, 0.5, adv.LayerNormPara(rows, WIDTH, WIDTH)
    )


def rmsnorm(dst, x, spare, rows):
    adv.rmsnorm(
        dst, x, spare, 0.5, adv.RmsNormTiling(b_length=1, s_length=rows, h_length=WIDTH, original_h_length=WIDTH)
    )


def topk(k):
    def call(dst, x, spare, rows):
        adv.topk(dst, spare.reinterpret_cast(asc.int32), x, None, None, k, None, adv.TopKInfo(rows, WIDTH, WIDTH))

    return call


def numpy_topk(x):
    places = np.argpartition(x, -8)[:, -8:]
    values = np.take_along_axis(x, places, 1)
    return np.take_along_axis(values, np.argsort(-values), 1)


def sort(dst, x, spare, rows):
    labels = spare[8 * WIDTH :].reinterpret_cast(asc.uint32)
    for row in range(rows):
        adv.sort(
            spare[WIDTH:], x[row * WIDTH :], spare.reinterpret_cast(asc.uint32), spare[4 * WIDTH :], WIDTH // 32, True
        )
        adv.extract(dst[row * WIDTH :], labels, spare[WIDTH:], WIDTH // 32)


def transpose(dst, x, spare, rows):
    tiling = adv.ConfusionTransposeTiling(param0=16, param1=32)
    for row in range(rows):
        adv.transpose(dst[row * WIDTH :], x[row * WIDTH :], asc.TransposeType.TRANSPOSE_ND2ND_ONLY, tiling)


def broadcast(dst, x, spare, rows):
    for row in range(rows):
        adv.broadcast(dst[row * WIDTH :], x[row * WIDTH :], (16, 32), (16, 1))


def reduction(function):
    return lambda dst, x, spare, rows: function(dst, x, (rows, WIDTH), adv.ReducePattern.AR)


CASES = {
    **{
        name: (elementwise(getattr(adv, name)), getattr(np, name))
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    **{
        name: (elementwise(getattr(adv, name)), getattr(np, name)) for name in ("log", "log2", "log10", "floor", "sign")
    },
    **{
        f"a{name}": (elementwise(getattr(adv, f"a{name}")), getattr(np, f"arc{name}"))
        for name in ("sin", "cos", "tan", "sinh", "tanh")
    },
    **{
        name: (elementwise(getattr(adv, name)), with_torch(getattr(torch, name)))
        for name in ("erf", "erfc", "lgamma", "digamma")
    },
    "power": (elementwise(adv.power), lambda x, y: np.power(x, y)),
    "fmod": (elementwise(adv.fmod), lambda x, y: np.fmod(x, y)),
    "clamp_max": (elementwise(adv.clamp_max, 0.5), lambda x: np.minimum(x, 0.5)),
    "sigmoid": (elementwise(adv.sigmoid), logistic),
    "gelu": (elementwise(adv.gelu), lambda x: x * logistic(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))),
    "swiglu": (elementwise(adv.swiglu, 1), lambda x, y: x * y * logistic(y)),
    "quant": (elementwise(adv.quant, 64, 1), lambda x: np.rint(x * 64 + 1).clip(-128, 127).astype(np.int8)),
    "softmax": (softmax, numpy_softmax),
    "softmax_grad": (softmax_grad, lambda grad, x: (grad - (grad * x).sum(1, keepdims=True)) * x),
    "layer_norm": (layer_norm, lambda x: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.5) + 1),
    "rmsnorm": (rmsnorm, lambda x: x / np.sqrt((x * x).mean(1, keepdims=True) + 0.5)),
    "reduce_sum": (reduction(adv.reduce_sum), lambda x: x.sum(1, keepdims=True)),
    "reduce_max": (reduction(adv.reduce_max), lambda x: x.max(1, keepdims=True)),
    "cumsum": (
        lambda dst, x, spare, rows: adv.cumsum(dst, None, x, adv.CumSumInfo(rows, WIDTH)),
        lambda x: x.cumsum(1),
    ),
    "broadcast": (broadcast, lambda x: x[:, :16].repeat(32, 1)),
    "transpose": (transpose, lambda x: x.reshape(-1, 16, 32).swapaxes(1, 2).reshape(x.shape)),
    "topk": (topk(8), numpy_topk),
    "sort": (sort, lambda x: np.take_along_axis(x, np.argsort(-x, kind="stable"), 1)),
}


def measure(name, size):
    (call, peer), (cores, tile_rows) = CASES[name], SHAPES[size]
    rows = LARGE_ROWS if size == "large" else 1
    inputs = [x * 0.66 for x in arrays(peer.__code__.co_argcount if hasattr(peer, "__code__") else 1, (rows, WIDTH))]
    expected = peer(*inputs)
    out = np.zeros_like(expected)

    def launch():
        tiles[cores](inputs, out, rows, tile_rows, out.shape[1], call)

    with toprope.session(replay=False):
        first = best(launch, runs=2, warm_up=1)
    theirs, repeated = best(lambda: peer(*inputs), runs=3, warm_up=1), best(launch, runs=5)
    np.testing.assert_allclose(out, expected, rtol=1e-4, atol=1 if name == "quant" else 1e-4)
    show(f"{name}, {size}, first {first * 1e3:.3g} ms, repeated", repeated, numpy=theirs)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        for size in SHAPES:
            measure(name, size)

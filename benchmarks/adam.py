"""Adam beside its peers, which need the `peers` extra. Name parts to run only those: first, repeated, start, memory."""

import os
import resource
import subprocess
import sys
import tempfile

import numpy as np
from harness import DTYPES, arrays, best, seconds, show

import toprope

adam = toprope.ops.adam_apply_one_with_decay_assign


def formula(sqrt, g, v, m, p, lr, c0, c1, c2, c3, c4, eps):
    new_v, new_m = g * g * c3 + v * c2, m * c0 + g * c1
    return new_v, new_m, p - (new_m / (sqrt(new_v) + eps) + p * c4) * lr


def triton_seconds(inputs, block):
    os.environ["TRITON_INTERPRET"] = "1"
    import torch
    from triton_adam import kernel

    tensors = [*map(torch.from_numpy, inputs), *(torch.empty(inputs[0].size) for _ in range(3))]
    return best(lambda: kernel[(inputs[0].size // block,)](*tensors, inputs[0].size, block), runs=2, warm_up=0)


def pallas_seconds(inputs, block):
    import jax
    from jax.experimental import pallas
    from jax.experimental.pallas import tpu

    def kernel(*refs):
        for ref, value in zip(refs[11:], formula(jax.numpy.sqrt, *(ref[...] for ref in refs[:11])), strict=True):
            ref[...] = value

    spec, result = pallas.BlockSpec((block,), lambda i: (i,)), jax.ShapeDtypeStruct(inputs[0].shape, np.float32)
    options = {"in_specs": [spec] * 11, "out_specs": [spec] * 3, "interpret": tpu.InterpretParams(detect_races=True)}
    call = pallas.pallas_call(kernel, [result] * 3, grid=(inputs[0].size // block,), **options)
    return seconds(lambda: jax.block_until_ready(call(*inputs)))


def first(size=1 << 20):
    inputs, outputs = arrays(11, size + 64), arrays(3, size + 64)
    adam(*arrays(11, 4096))

    def new_shape(count):
        return seconds(lambda: adam(*(x[:count] for x in inputs), out=tuple(y[:count] for y in outputs)))

    ours = min(new_shape(size + extra) for extra in range(0, 64, 8))
    inputs = [x[:size] for x in inputs]
    block = 1 << adam.tile(*inputs).data.tile.bit_length() - 1
    show(
        f"first launch, 2^20 fp32, block {block}",
        ours,
        triton=triton_seconds(inputs, block),
        pallas=pallas_seconds(inputs, block),
    )


def repeated(size=1 << 24):
    import jax
    import torch

    for name, dtype in DTYPES.items():
        inputs, outputs = arrays(11, size, dtype), tuple(arrays(3, size, dtype))
        tensors = [torch.from_numpy(x.astype(np.float32)).to(getattr(torch, x.dtype.name)) for x in inputs]
        on_xla = list(map(jax.numpy.asarray, inputs))
        compiled, jitted = torch.compile(formula), jax.jit(formula, static_argnums=0)
        peers = {
            "numpy": best(lambda: formula(np.sqrt, *inputs), runs=3, warm_up=0),
            "eager": best(lambda: formula(torch.sqrt, *tensors), runs=3, warm_up=1),
            "torch.compile": best(lambda: compiled(torch.sqrt, *tensors)),
            "xla": best(lambda: jax.block_until_ready(jitted(jax.numpy.sqrt, *on_xla))),
        }
        show(f"repeated, 2^24 {name}, new outputs", best(lambda: adam(*inputs)), **peers)
        show(f"repeated, 2^24 {name}, out=", best(lambda: adam(*inputs, out=outputs)), **peers)


OURS = "import numpy, toprope; toprope.ops.adam_apply_one_with_decay_assign(*numpy.ones((11, 1 << 16), 'float32'))"
THEIRS = """import torch
def formula(g, v, m, p, lr, c0, c1, c2, c3, c4, eps):
    v, m = g * g * c3 + v * c2, m * c0 + g * c1
    return v, m, p - (m / (v.sqrt() + eps) + p * c4) * lr
torch.compile(formula)(*torch.ones(11, 1 << 16))"""


def start():
    def process(script, **variables):
        return lambda: subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | variables)

    theirs = best(process(THEIRS), runs=2, warm_up=1)
    show("new process, caches warm", best(process(OURS), runs=5, warm_up=1), **{"torch.compile": theirs})
    with tempfile.TemporaryDirectory() as empty:
        print(f"new process, caches empty: {seconds(process(OURS, TOPROPE_CACHE=empty)):.1f} s")


def memory():
    for size in (1 << 24, 10 << 24):
        subprocess.run([sys.executable, "-c", f"import adam; adam.growth({size})"], check=True, cwd=sys.path[0])


def growth(size):
    for _ in range(3):
        adam(*arrays(11, 1 << 16))
    tensors = [np.ones(size, np.float32) for _ in range(14)]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    times = [seconds(lambda: adam(*tensors[:11], out=tuple(tensors[11:]))) for _ in range(3)]
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    launches = ", ".join(f"{time * 1e3:.0f}" for time in times)
    print(f"{size:,} fp32: peak memory grew by {grown / (56 * size):.1%} of the tensors; launches took {launches} ms")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["first", "repeated", "start", "memory"]:
        globals()[part]()

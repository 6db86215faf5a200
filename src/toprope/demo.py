"""A tour: the fused Adam operator beside NumPy, and the report on a kernel that lacks a synchronisation."""

import time
from collections.abc import Callable
from typing import Any

import click
import numpy as np

from toprope import asc
from toprope.errors import TopropeError
from toprope.ops.adam import adam_apply_one_with_decay_assign as adam
from toprope.ops.adam import reference
from toprope.report.summary import styled
from toprope.sessions import session

ELEMENTS = 1_000_003  # not a whole number of blocks, so the last core has a tail


@asc.jit
def doubled(x: asc.GlobalAddress, y: asc.GlobalAddress, count: int) -> None:
    source, target = asc.GlobalTensor(), asc.GlobalTensor()
    source.set_global_buffer(x)
    target.set_global_buffer(y)
    pipe, inbound, outbound = asc.TPipe(), asc.TQue(asc.TPosition.VECIN), asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(inbound, 1, count * 4)
    pipe.init_buffer(outbound, 1, count * 4)

    loaded, result = inbound.alloc_tensor(x.dtype), outbound.alloc_tensor(x.dtype)
    asc.data_copy(loaded, source, count)
    # inbound.enque(loaded) and inbound.deque(...) belong here.
    asc.muls(result, loaded, 2.0, count)
    inbound.free_tensor(loaded)
    outbound.enque(result)
    result = outbound.deque(x.dtype)
    asc.data_copy(target, result, count)
    outbound.free_tensor(result)


def _milliseconds(work: Callable[[], Any], runs: int = 1) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def _show_adam() -> None:
    inputs = list(np.random.default_rng(0).random((11, ELEMENTS), np.float32))
    outputs = tuple(np.zeros((3, ELEMENTS), np.float32))
    adam(*(x[:64] for x in inputs))  # loads the native code, which is no part of a launch's time
    tiling = adam.tile(*inputs)
    data = tiling.data
    click.secho(f"Adam on {ELEMENTS:,} float32 elements: 11 inputs, 3 outputs", bold=True)
    click.echo(
        f"  tiling    {tiling.cores} cores, tiles of {data.tile:,} elements, {data.buffers} buffers for each queue"
    )
    for cores, share in ((data.big_cores, data.big), (tiling.cores - data.big_cores, data.small)):
        click.echo(f"            {cores} cores take {share.elements:,} elements, in {share.tiles} tiles")

    expected = reference(*inputs)
    numpy_time = _milliseconds(lambda: reference(*inputs), runs=3)
    for label, runs, how in (("first", 1, "with every check"), ("repeated", 10, "replayed and fused")):
        elapsed = _milliseconds(lambda: adam(*inputs, out=outputs), runs)
        if not all(map(np.array_equal, outputs, expected)):
            raise TopropeError(f"the {label} launch of Adam differs from NumPy")
        click.echo(f"  {label:9} {elapsed:6.1f} ms {how}; the same bits as NumPy")
        for output in outputs:
            output.fill(0)
    click.echo(f"  NumPy     {numpy_time:6.1f} ms")


def _show_race() -> None:
    x, y = np.arange(256, dtype=np.float32), np.zeros(256, np.float32)
    with session(raises=False) as checked:
        doubled[1](x, y, x.size)
    click.secho("\nA kernel that leaves out EnQue and DeQue", bold=True)
    verdict = "right" if np.array_equal(y, 2 * x) else "wrong"
    click.echo(f"  Its numbers come out {verdict} here. On a device that would be luck:\n")
    for finding in checked.findings:
        click.echo(styled(finding))


def run() -> None:
    _show_adam()
    _show_race()

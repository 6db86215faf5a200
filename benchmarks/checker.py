"""Time and memory of a checked launch, at one and at ten times the instructions. A ratio up to 10 is linear."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import toprope
from toprope import asc
from toprope.asc import HardEvent, PipeID, TPosition

CORES, TILE = 8, 64
STEPS = 5_000  # on each core, in the smaller run


def filled(lanes=TILE):
    tile = asc.LocalTensor(asc.float32, TPosition.VECCALC, 0, TILE)
    asc.duplicate(tile, 1, lanes)
    asc.pipe_barrier(PipeID.PIPE_ALL)
    return tile


def queues(x, y, starts):
    pipe, inward, outward = asc.TPipe(), asc.TQue(TPosition.VECIN, 2), asc.TQue(TPosition.VECOUT, 2)
    pipe.init_buffer(inward, 2, 4 * TILE)
    pipe.init_buffer(outward, 2, 4 * TILE)
    for start in starts:
        source = inward.alloc_tensor(asc.float32)
        asc.data_copy(source, x[start:], TILE)
        inward.enque(source)
        source, result = inward.deque(asc.float32), outward.alloc_tensor(asc.float32)
        asc.adds(result, source, 1, TILE)
        outward.enque(result)
        inward.free_tensor(source)
        result = outward.deque(asc.float32)
        asc.data_copy(y[start:], result, TILE)
        outward.free_tensor(result)


def in_place(x, y, starts):
    queues(y, y, starts)


def interleaved_stores(x, y, starts):
    tile, bursts = filled(), asc.DataCopyParams(8, 1, 0, CORES - 1)
    for step in range(len(starts)):
        asc.data_copy(y[step * CORES * TILE + 8 * asc.get_block_idx() :], tile, bursts)


def atomic_adds(x, y, starts):
    tile = filled()
    asc.set_atomic_add(asc.float32)
    for _ in starts:
        asc.data_copy(y, tile, TILE)
    asc.set_atomic_none()


def scalar_accesses(x, y, starts):
    for start in starts:
        y.set_value(start, x.get_value(start))
        asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, dst=y[start:])


def barriers(x, y, starts):
    tile = filled()
    for step, start in enumerate(starts):
        asc.data_copy(y[start:], tile, TILE)
        if step % 20 == 0:
            asc.sync_all()


def undefined_padding(x, y, starts):
    tile = filled(TILE - 3)
    for start in starts:
        asc.data_copy(y[start:], tile, TILE)


def a_race_in_every_tile(x, y, starts):
    tile = filled()
    for step, start in enumerate(starts):
        asc.data_copy(tile, x[start:], TILE)
        asc.set_flag(HardEvent.MTE2_MTE3, 0)
        asc.wait_flag(HardEvent.MTE2_MTE3, 0)
        asc.data_copy(y[step * TILE :], tile, TILE)


WORKLOADS = {
    queues: 11,  # calls in a step
    in_place: 11,
    interleaved_stores: 1,
    atomic_adds: 1,
    scalar_accesses: 3,
    barriers: 1,
    undefined_padding: 1,
    a_race_in_every_tile: 4,
}


def measure(workload, steps):
    """Seconds of CPU time, and the bytes by which the launch raises the process's peak memory."""

    @asc.jit
    def kernel(x_address, y_address, steps: asc.ConstExpr[int]):
        x, y, first = asc.GlobalTensor(), asc.GlobalTensor(), int(asc.get_block_idx()) * steps * TILE
        x.set_global_buffer(x_address)
        y.set_global_buffer(y_address)
        workload(x, y, starts_from(first, steps))

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    x, y = np.ones((2, CORES * steps * TILE), np.float32)
    with toprope.session(raises=False):
        kernel[CORES](x, y, 2)
        memory, start = peak(), time.process_time()
        kernel[CORES](x, y, steps)
        return time.process_time() - start, peak() - memory


def starts_from(first, steps):
    return range(first, first + steps * TILE, TILE)


def main():
    print(" " * 24, "    calls  us a call  at 10x  time ratio  bytes a call  memory ratio")
    for workload, calls in WORKLOADS.items():
        if sys.argv[1:] and workload.__name__ not in sys.argv:
            continue
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            (short, small), (long, large) = pool.map(measure, [workload] * 2, [STEPS, 10 * STEPS])
        calls *= CORES * STEPS
        print(
            f"{workload.__name__:24}{calls:>10,}{short / calls * 1e6:>11.2f}{long / calls * 1e5:>8.2f}"
            f"{long / short:>12.1f}{large / calls / 10:>14.0f}{large / max(small, 1):>14.1f}"
        )


if __name__ == "__main__":
    main()

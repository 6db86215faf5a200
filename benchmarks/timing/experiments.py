"""Kernels that do what the published experiments in published.csv describe. Each experiment is a chip and a launch."""

from functools import partial

import numpy as np

from toprope import asc

HALF = asc.float16
Event = asc.HardEvent


def global_tensor(address, cached=True):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    if not cached:
        tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    return tensor


@asc.jit
def add_with_flags(x, y, z, rows, tile, layout: asc.ConstExpr, cached: asc.ConstExpr, scalar: asc.ConstExpr):
    core, share, extra = asc.get_block_idx(), rows // asc.get_block_num(), rows % asc.get_block_num()
    start, length = (core * share + min(core, extra)) * 8192, (share + (core < extra)) * 8192
    x, y, z = global_tensor(x + start, cached), global_tensor(y + start, cached), global_tensor(z + start)
    sets = [[asc.LocalTensor(HALF, asc.TPosition.VECCALC, address, tile) for address in group] for group in layout]
    for event in range(len(sets)):
        asc.set_flag(Event.V_MTE2, event)
        asc.set_flag(Event.MTE3_V, event)
    for offset in range(0, length, tile):
        event, count = offset // tile % len(sets), min(tile, length - offset)
        a, b, c = sets[event]
        asc.wait_flag(Event.V_MTE2, event)
        asc.data_copy(a, x[offset:], count)
        asc.data_copy(b, y[offset:], count)
        asc.set_flag(Event.MTE2_V, event)
        asc.wait_flag(Event.MTE2_V, event)
        asc.wait_flag(Event.MTE3_V, event)
        if scalar:
            for index in range(count):
                c.set_value(index, float(a.get_value(index)) + float(b.get_value(index)))
        else:
            asc.add(c, a, b, count)
        asc.set_flag(Event.V_MTE2, event)
        asc.set_flag(Event.V_MTE3, event)
        asc.wait_flag(Event.V_MTE3, event)
        asc.data_copy(z[offset:], c, count)
        asc.set_flag(Event.MTE3_V, event)
    for event in range(len(sets)):
        asc.wait_flag(Event.V_MTE2, event)
        asc.wait_flag(Event.MTE3_V, event)


@asc.jit
def add_with_queues(x, y, z, length, tile):
    x, y, z = (global_tensor(address + asc.get_block_idx() * length) for address in (x, y, z))
    pipe = asc.TPipe()
    first, second = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECIN, 1)
    results = asc.TQue(asc.TPosition.VECOUT, 1)
    for queue in (first, second, results):
        pipe.init_buffer(queue, 1, 2 * tile)
    for offset in range(0, length, tile):
        a, b = first.alloc_tensor(HALF), second.alloc_tensor(HALF)
        asc.data_copy(a, x[offset:], tile)
        asc.data_copy(b, y[offset:], tile)
        first.enque(a)
        second.enque(b)
        a, b, c = first.deque(HALF), second.deque(HALF), results.alloc_tensor(HALF)
        asc.add(c, a, b, tile)
        results.enque(c)
        first.free_tensor(a)
        second.free_tensor(b)
        c = results.deque(HALF)
        asc.data_copy(z[offset:], c, tile)
        results.free_tensor(c)


@asc.jit
def load_tiles(matrix, width: asc.ConstExpr, tile: asc.ConstExpr, walk: asc.ConstExpr, cached: asc.ConstExpr):
    """`walk(core)` gives the top row of each band of tiles, and the columns to read in it."""
    source, (height, tile_width) = global_tensor(matrix, cached), tile
    target = asc.LocalTensor(HALF, asc.TPosition.VECIN, 0, height * tile_width)
    for row, left, right in walk(int(asc.get_block_idx())):
        for column in map(int, range(left, right, tile_width)):
            length = min(tile_width, right - column)
            bursts = asc.DataCopyExtParams(height, 2 * length, 2 * (width - length), 0)
            asc.data_copy_pad(target, source[row * width + column :], bursts)


@asc.jit
def add_in_ub(addresses: asc.ConstExpr, strides: asc.ConstExpr, times):
    a, b, c = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, address, 4096) for address in addresses)
    asc.duplicate(a, 0.0, 4096)
    asc.duplicate(b, 0.0, 4096)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for _ in range(times):
        asc.add(c, a, b, 64, 64, asc.BinaryRepeatParams(1, strides[0], 1, 8, strides[1], 8))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def halves(count, size):
    return [np.zeros(size, np.float16) for _ in range(count)]


def add(cores, tile, layout, *, cached=True, scalar=False, rows=8192):
    add_with_flags[cores](*halves(3, rows * 8192), rows, tile, layout, cached, scalar)


def queued_add(cores, tile, length=80 << 20):
    add_with_queues[cores](*halves(3, length), length // cores, tile)


def own_rows(tile, *, width=12288, parts=1, passes=1):
    def walk(core):
        for part in range(parts):
            for row in [*range(256 * core, 256 * core + 256, tile[0])] * passes:
                yield row, part * width // parts, (part + 1) * width // parts

    load_tiles[48](*halves(1, 12288 * width), width, tile, walk, True)


def all_rows(staggered):
    def walk(core):
        return (((band + staggered * core) % 48 * 128, 0, 512) for band in range(48))

    load_tiles[48](*halves(1, 6144 * 512), 512, (128, 64), walk, False)


def banks(*addresses, strides=(1, 8), times=1000):
    add_in_ub[1](addresses, strides, times)


ONE_SET = ((0, 32768, 65536),)
TWO_SETS = (*ONE_SET, (98304, 131072, 163840))
SPREAD_SETS = ((0, 32512, 131072), (65536, 98048, 163584))
SCALAR_ROWS = 16  # of 8,192: the scalar loop is scaled down

CHIPS = {"add": "910B1", "copy_ub": "910B1", "ub_bank": "910B2", "add_queue_b4": "910B4"}
EXPERIMENTS = {
    "add-0": partial(add, 1, 4096, ONE_SET, scalar=True, rows=SCALAR_ROWS),
    "add-1": partial(add, 1, 4096, ONE_SET),
    "add-2": partial(add, 48, 4096, ONE_SET),
    "add-3": partial(add, 48, 16384, ONE_SET),
    "add-4": partial(add, 48, 16384, TWO_SETS),
    "add-5": partial(add, 48, 16384, TWO_SETS, cached=False),
    "add-6": partial(add, 48, 16256, SPREAD_SETS, cached=False),
    "copy-ub-1": partial(own_rows, (1, 64)),
    "copy-ub-2": partial(own_rows, (64, 64)),
    "copy-ub-3": partial(own_rows, (64, 1024)),
    "copy-ub-4": partial(own_rows, (64, 1024), width=12287),
    "copy-ub-5": partial(own_rows, (64, 1024), passes=4),
    "copy-ub-6": partial(own_rows, (64, 1024), parts=4, passes=4),
    "copy-ub-7": partial(all_rows, staggered=False),
    "copy-ub-8": partial(all_rows, staggered=True),
    "bank-1": partial(banks, 0, 0x10100, 0x20000),
    "bank-2": partial(banks, 0, 0x4000, 0x10000),
    "bank-3": partial(banks, 0, 0x10000, 0x14100),
    "bank-4": partial(banks, 0, 0x10100, 0x4000),
    "bank-5": partial(banks, 0, 0x10100, 0x4020),
    "bank-6": partial(banks, 0, 0x10100, 0x10100),
    "bank-7": partial(banks, 0, 0x10100, 0x10100, strides=(0, 1)),
    "bank-8": partial(banks, 0, 0x10100, 0x10100, strides=(0, 8)),
    "b4-cores-1": partial(queued_add, 1, 2048),
    "b4-tile-20480": partial(queued_add, 8, 20480),
    "b4-small-local": partial(queued_add, 1, 512, 5120),
}

# The comparisons that the sources draw: the slower experiment, then the faster.
PAIRS = [
    *((f"add-{step}", f"add-{step + 1}") for step in range(6)),
    *((f"copy-ub-{slow}", f"copy-ub-{fast}") for slow, fast in [(1, 2), (2, 3), (4, 3), (5, 6), (7, 8)]),
    *((f"bank-{slow}", f"bank-{fast}") for slow, fast in [(2, 1), (3, 1), (5, 4), (7, 6), (7, 8)]),
    ("b4-cores-1", "b4-tile-20480"),
]

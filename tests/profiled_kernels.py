"""Kernels whose timing is easy to reason about."""

import numpy as np

import toprope
from toprope import asc

FLOAT, ALL = asc.float32, asc.PipeID.PIPE_ALL


def global_tensor(address, cached=True):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    if not cached:
        tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    return tensor


def local_tensor(address=0):
    return asc.LocalTensor(FLOAT, asc.TPosition.VECCALC, address)


def profile_of(launch, *args, **options):
    with toprope.session(profile=True, **options) as session:
        launch(*args)
    return session.launches[-1].profile


def activity(profile, name):
    (found,) = (one for one in profile.activities if one.name == name)
    return found


@asc.jit
def exponentials(x, y, tile, tiles, buffers, passes):
    x, y = (global_tensor(address + asc.get_block_idx() * tile * tiles) for address in (x, y))
    pipe, inbound, outbound = asc.TPipe(), asc.TQue(asc.TPosition.VECIN), asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(inbound, buffers, 4 * tile)
    pipe.init_buffer(outbound, buffers, 4 * tile)
    for start in range(0, tile * tiles, tile):
        loaded = inbound.alloc_tensor(FLOAT)
        asc.data_copy(loaded, x[start:], tile)
        inbound.enque(loaded)
        loaded, result = inbound.deque(FLOAT), outbound.alloc_tensor(FLOAT)
        for _ in range(passes):
            asc.exp(result, loaded, tile)  # <b>&amp;</script><script>window.injected = 1</script>
        outbound.enque(result)
        inbound.free_tensor(loaded)
        result = outbound.deque(FLOAT)
        asc.data_copy(y[start:], result, tile)
        outbound.free_tensor(result)


def stream(cores=1, tile=4096, tiles=16, buffers=2, passes=1):
    x, y = np.zeros((2, cores * tile * tiles), np.float32)
    exponentials[cores](x, y, tile, tiles, buffers, passes)


@asc.jit
def add_in_ub(addresses: asc.ConstExpr, strides: asc.ConstExpr, times=100):
    asc.duplicate(local_tensor(), 0.0, 49152)
    for _ in range(times):
        asc.add(*map(local_tensor, addresses), 64, 64, asc.BinaryRepeatParams(*strides))


@asc.jit
def load(x, starts: asc.ConstExpr, bursts: asc.ConstExpr, cached: asc.ConstExpr = True, share=0):
    """The loads overlap in UB, so run it with races suppressed."""
    source = global_tensor(x + asc.get_block_idx() * share, cached)
    for start in starts:
        asc.data_copy_pad(local_tensor(), source[start:], asc.DataCopyExtParams(*bursts))


def loads(starts, bursts, *, cores=1, cached=True, share=0, **options):
    x = np.zeros(max(starts) + cores * share + bursts[0] * sum(bursts[1:3]), np.float32)
    return profile_of(load[cores], x, tuple(starts), bursts, cached, share, suppress=["race"], **options)

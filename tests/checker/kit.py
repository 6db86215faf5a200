"""Short ways to write small kernels, and to see what the checker says of them."""

import contextlib

import numpy as np

import toprope
from toprope import asc
from toprope.asc import HardEvent, PipeID, TPosition


def run(body, *arrays, cores=1, kernel_type=None, **options):
    """The findings of body(*global tensors). By default it gets x, which holds ones, and y, which holds zeros."""

    def launch(*addresses):
        tensors = [asc.GlobalTensor() for _ in addresses]
        for tensor, address in zip(tensors, addresses, strict=True):
            tensor.set_global_buffer(address)
        body(*tensors)

    arrays = arrays or (np.ones(1024, np.float32), np.zeros(1024, np.float32))
    with toprope.session(raises=False, **options) as session, contextlib.suppress(toprope.KernelError):
        asc.jit(launch, kernel_type=kernel_type)[cores](*arrays)
    return session.findings


def codes(*args, **options):
    return [found.code + ("" if found.is_error else "?") for found in run(*args, **options)]


def local(size=64, address=0, dtype=asc.float32):
    return asc.LocalTensor(dtype, TPosition.VECCALC, address, size)


def settle():
    asc.pipe_barrier(PipeID.PIPE_ALL)


def filled(size=64, address=0, dtype=asc.float32, value=1):
    tile = local(size, address, dtype)
    asc.duplicate(tile, value, size)
    settle()
    return tile


def hand(event, number=0):
    asc.set_flag(HardEvent[event], number)
    asc.wait_flag(HardEvent[event], number)


def flush(tensor):
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, dst=tensor)


def queue(buffers=1, size=256, position=TPosition.VECIN, depth=1):
    made = asc.TQue(position, depth)
    asc.get_tpipe_ptr().init_buffer(made, buffers, size)
    return made


def exact(elements):
    return asc.DataCopyExtParams(1, 4 * elements, 0, 0)

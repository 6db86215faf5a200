"""The kernel that copies between strided views. Contiguous copies, transposes, broadcasts and fills are all this."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from toprope import asc, sessions
from toprope.chips import BLOCK_BYTES, REPEAT_BYTES
from toprope.engine.memory import Span
from toprope.errors import UnsupportedError
from toprope.runtime.aicpu import AiCpuKernel
from toprope.runtime.definitions import Prepared
from toprope.runtime.tensors import Tensor

TILE_BYTES = 64 * 1024
_MAX_BURSTS, _MAX_GAP = 4095, (1 << 31) - 1
_WORTH_SPREADING = 1024  # bytes in a run of one repeated element
_ALL_PIPES = asc.PipeID["PIPE_ALL"]


class Axis(NamedTuple):
    length: int
    source: int  # strides, in bytes
    destination: int


def repeats_elements(tensor: Tensor) -> bool:
    """Whether two indices may name one element. It errs towards yes only for views whose axes interleave."""
    reach = 1
    for stride, length in sorted(zip(map(abs, tensor.strides), tensor.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False


@asc.jit
def view_copy(
    source: asc.GlobalAddress,
    destination: asc.GlobalAddress,
    loops: Annotated[tuple[tuple[int, int, int], ...], asc.ConstExpr],
    bursts: Annotated[tuple[int, int, int], asc.ConstExpr],
    run: Annotated[int, asc.ConstExpr],
    tile: Annotated[tuple[int, int], asc.ConstExpr],
    element: Annotated[int, asc.ConstExpr],
) -> None:
    """Copy `run` dense bytes for each step of `bursts` and `loops`, in tiles of so many bursts of so many bytes.

    If `element` is not 0, each run is one source element of that many bytes, repeated.
    """
    read, written = asc.GlobalTensor(), asc.GlobalTensor()
    read.set_global_buffer(source)
    written.set_global_buffer(destination)
    (burst_count, source_step, destination_step), (tile_bursts, tile_run) = bursts, tile
    pipe, queue = asc.TPipe(), asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, 2, tile_bursts * asc.ceildiv(tile_run, BLOCK_BYTES) * BLOCK_BYTES)
    across, along = asc.ceildiv(burst_count, tile_bursts), asc.ceildiv(run, tile_run)
    tiles, core, cores = (
        math.prod(loop[0] for loop in loops) * across * along,
        int(asc.get_block_idx()),
        int(asc.get_block_num()),
    )

    for number in range(tiles * core // cores, tiles * (core + 1) // cores):
        rest, piece = divmod(int(number), along)
        rest, group = divmod(rest, across)
        start, first = piece * tile_run, group * tile_bursts
        size, count = min(tile_run, run - start), min(tile_bursts, burst_count - first)
        source_at, destination_at = (0 if element else start) + first * source_step, start + first * destination_step
        for length, source_stride, destination_stride in reversed(loops):
            rest, index = divmod(rest, length)
            source_at, destination_at = source_at + index * source_stride, destination_at + index * destination_stride

        local = queue.alloc_tensor(asc.uint8)
        if element:
            _spread(local, read[source_at:], element, size)
        elif source_step:
            asc.data_copy_pad(local, read[source_at:], asc.DataCopyExtParams(count, size, source_step - size, 0))
        else:
            asc.data_copy_pad(local, read[source_at:], asc.DataCopyExtParams(1, size))
            _repeat(local, asc.ceildiv(size, BLOCK_BYTES) * BLOCK_BYTES, count)
        queue.enque(local)
        local = queue.deque(asc.uint8)
        asc.data_copy_pad(
            written[destination_at:], local, asc.DataCopyExtParams(count, size, 0, destination_step - size)
        )
        queue.free_tensor(local)


def _spread(local: asc.LocalTensor, source: asc.GlobalTensor, element: int, size: int) -> None:
    """Fill `size` bytes with one element. Brcb makes a block of it, and writes seven more blocks that are not used."""
    seed, dtype = local[REPEAT_BYTES:], asc.uint16 if element == 2 else asc.uint32
    asc.data_copy_pad(seed, source, asc.DataCopyExtParams(1, element))
    asc.pipe_barrier(_ALL_PIPES)
    asc.brcb(local.reinterpret_cast(dtype), seed.reinterpret_cast(dtype), 1, asc.BrcbRepeatParams(1, 8))
    _repeat(local, BLOCK_BYTES, asc.ceildiv(size, BLOCK_BYTES))


def _repeat(local: asc.LocalTensor, size: int, count: int) -> None:
    """Double the first `size` bytes until there are `count` of them. A burst cannot stay in place to do it."""
    done = 1
    while done < count:
        asc.pipe_barrier(_ALL_PIPES)
        asc.data_copy(local[done * size :], local, min(done, count - done) * size)
        done *= 2
    asc.pipe_barrier(_ALL_PIPES)


def _merged_axes(source: Tensor, destination: Tensor) -> list[Axis]:
    """As few axes as describe the copy, innermost first. The first is dense in both views, and counts bytes."""
    if source.is_contiguous and destination.is_contiguous:
        return [Axis(source.nbytes, 1, 1)]
    if source.dtype.bits < 8:
        raise UnsupportedError(f"strided copies of {source.dtype} are not modelled")
    size, axes = source.dtype.size, [Axis(source.dtype.size, 1, 1)]
    for written, read, length in sorted(zip(destination.strides, source.strides, source.shape, strict=True)):
        inner = axes[-1]
        if (read * size, written * size) == (inner.length * inner.source, inner.length * inner.destination):
            axes[-1] = inner._replace(length=inner.length * length)
        elif length > 1:
            axes.append(Axis(length, read * size, written * size))
    return axes


def prepare_copy(source: Tensor, destination: Tensor, read: Span, written: Span) -> Prepared:
    (run, _, _), *axes = _merged_axes(source, destination)
    if any(min(axis.source, axis.destination) < 0 for axis in axes):  # a burst cannot go backwards

        def compute(addresses: Sequence[int]) -> None:
            destination.array_at(addresses[1])[...] = source.array_at(addresses[0])

        return AiCpuKernel("view_copy", [source, destination], [read, written], compute)
    element = 0
    if run in (2, 4) and axes and axes[0][1:] == (0, run) and axes[0].length * run >= _WORTH_SPREADING:
        element, run = run, run * axes.pop(0).length
    steps = (axis for axis in axes if not element and not 0 < axis.source < run)
    usable = [axis for axis in steps if max(axis.source, axis.destination) <= _MAX_GAP]
    tile_run = min(run, TILE_BYTES)
    most_bursts = min(_MAX_BURSTS, TILE_BYTES // BLOCK_BYTES // asc.ceildiv(tile_run, BLOCK_BYTES))
    bursts = max(usable, key=lambda axis: min(axis.length, most_bursts), default=Axis(1, run, run))
    loops = tuple(tuple(axis) for axis in reversed(axes) if axis is not bursts)
    tile_bursts = min(bursts.length, most_bursts)
    tiles = math.prod(loop[0] for loop in loops) * asc.ceildiv(bursts.length, tile_bursts) * asc.ceildiv(run, tile_run)
    cores = min(tiles, sessions.current.options.chip.vector_cores)
    spans = (span._replace(dtype=asc.uint8) for span in (read, written))
    return view_copy.prepare(cores, *spans, loops, tuple(bursts), run, (tile_bursts, tile_run), element)

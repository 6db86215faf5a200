"""The copies that the vendor, too, builds from plain ones: slices, and between the ND and NZ layouts."""

from collections.abc import Sequence
from dataclasses import astuple
from itertools import product
from math import prod
from operator import index

from toprope.asc.params import Nd2NzParams, Nz2NdParamsFull, SliceInfo
from toprope.asc.routines import in_range, refuse
from toprope.asc.tensors import BaseTensor, LocalTensor
from toprope.chips import BLOCK_BYTES, UB_BYTES
from toprope.engine.core.copies import MAX_BURSTS
from toprope.engine.core.records import Op
from toprope.engine.machine import issue
from toprope.errors import UnsupportedError

_FRACTAL = 16  # elements in a row of an NZ matrix that leaves UB


def _copy_rows(dst: BaseTensor, src: BaseTensor, rows: int, length: int, dst_pitch: int, src_pitch: int) -> None:
    """All count elements. In UB, a row is padded with zeros to whole blocks."""
    width = dst.dtype.size
    size, padding = length * width, -length * width % BLOCK_BYTES
    gaps = [
        (pitch * width - size - padding) / BLOCK_BYTES if isinstance(tensor, LocalTensor) else pitch * width - size
        for tensor, pitch in ((src, src_pitch), (dst, dst_pitch))
    ]
    step = MAX_BURSTS if all(gap >= 0 and gap == int(gap) for gap in gaps) else 1
    for row in range(0, rows, step):
        ends, bursts = (dst[row * dst_pitch].words, src[row * src_pitch].words), min(step, rows - row)
        issue(Op.COPY_PAD, *ends, bursts, size, *map(int, gaps), 1, 0, padding // width, 0)


def _fits(blocks: int) -> bool:
    return in_range("the number of blocks to copy", blocks, 0, UB_BYTES // BLOCK_BYTES)


def to_nz(dst: BaseTensor, src: BaseTensor, params: Nd2NzParams) -> None:
    if isinstance(src, LocalTensor):
        raise UnsupportedError("a copy from UB into the NZ layout goes to the cube unit, which is not modelled")
    matrices, rows, columns, src_matrix, src_row, dst_column, dst_row, dst_matrix = map(index, astuple(params))
    per_block = BLOCK_BYTES // dst.dtype.size
    if rows and _fits(matrices * rows * -(-columns // per_block)):
        for matrix, first in product(range(matrices), range(0, columns, per_block)):
            target, source = dst[matrix * dst_matrix + first * dst_column], src[matrix * src_matrix + first]
            _copy_rows(target, source, rows, min(per_block, columns - first), dst_row * per_block, src_row)


def to_nd(dst: BaseTensor, src: BaseTensor, params: Nz2NdParamsFull) -> None:
    matrices, rows, columns, src_matrix, src_column, dst_row, dst_matrix = map(index, astuple(params))
    if columns % _FRACTAL:
        refuse(f"d_value is {columns:,}, which is not a multiple of {_FRACTAL}")
    elif rows and _fits(matrices * rows * columns // _FRACTAL):
        for matrix, first in product(range(matrices), range(0, columns, _FRACTAL)):
            source = src[matrix * src_matrix * _FRACTAL**2 + first * src_column]
            _copy_rows(dst[matrix * dst_matrix + first], source, rows, _FRACTAL, dst_row, _FRACTAL)


def _starts(axes: Sequence[SliceInfo], length: int) -> list[range]:
    """For each axis, where its pieces start, in elements."""
    starts, pitch = [], 1
    for axis in axes:
        first, last, gap, _, size = map(index, astuple(axis))
        starts.append(range(first * pitch, (last + 2 - length) * pitch, (length + gap) * pitch or 1))
        pitch, length = pitch * size, 1
    return starts


def slices(dst: BaseTensor, src: BaseTensor, dst_axes: Sequence[SliceInfo], src_axes: Sequence[SliceInfo]) -> None:
    length = index(src_axes[0].burst_len) * BLOCK_BYTES // dst.dtype.size
    targets, sources = _starts(dst_axes, length), _starts(src_axes, length)
    counts = list(map(len, sources))
    if counts != list(map(len, targets)) or dst_axes[0].burst_len != src_axes[0].burst_len:
        refuse("the slices of the source and of the destination differ in their pieces")
    elif all(counts) and _fits(prod(counts)):
        for target, source in zip(product(*targets[1:]), product(*sources[1:]), strict=True):
            first_target, first_source = targets[0].start + sum(target), sources[0].start + sum(source)
            _copy_rows(dst[first_target], src[first_source], counts[0], length, targets[0].step, sources[0].step)

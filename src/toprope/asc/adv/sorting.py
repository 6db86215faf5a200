"""Sorting and TopK. A sorted list is records of eight bytes, a score and then an index, from the highest score down."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from toprope.asc.adv import ranking
from toprope.asc.adv.calls import (
    Scratch,
    in_whole_blocks,
    keep_order,
    library_call,
    perform,
    require,
    require_type,
    routine,
    spoil,
)
from toprope.asc.adv.layouts import move
from toprope.asc.adv.ranking import Ranking
from toprope.asc.adv.tilings import Tiling
from toprope.asc.routines import READ, WRITE, Operand, operand
from toprope.asc.sorting import sort32
from toprope.asc.tensors import LocalTensor
from toprope.dtypes import DType, float32, int32, uint32
from toprope.isa.instruction import Routine
from toprope.isa.lanewise import FLOATS
from toprope.isa.sorting import RECORD_BYTES, SORTED

_MAX_REPEATS = 255
_MAX_TOPK_INNER = 4096
_PASS_CYCLES = 32  # for 64 records, in Sort32 or in one round of merging


class TopKMode(IntEnum):
    TOPK_NORMAL = 0
    TOPK_NSMALL = 1  # rows of 32; results are not padded, and each row has its own indices


@dataclass(slots=True)
class TopKInfo:
    outter: int = 1
    inner: int = 0
    n: int = 0


def get_sort_len(elem_count: int, dtype: DType = float32) -> int:
    """How many elements of this type hold so many records."""
    return elem_count * RECORD_BYTES // dtype.size


def get_sort_offset(elem_offset: int, dtype: DType = float32) -> int:
    """The element of this type at which a record starts."""
    return get_sort_len(elem_offset, dtype)


@functools.cache
def _ranker(passes: int) -> Routine:
    return routine("sort", float32, passes * _PASS_CYCLES, lambda _: ranking.LIBRARY.address(ranking.rank))


def _rank(job: Ranking, accesses: Sequence[Operand]) -> None:
    merges = ((-(-job.length // SORTED) - 1).bit_length() + 1) // 2  # of four lists at a time
    perform(_ranker(1 + merges), job.rows * job.length, accesses, memoryview(job).cast("B").cast("q"))


def _count(repeat_time: int) -> int:
    require(0 <= repeat_time <= _MAX_REPEATS, "repeatTime is {}, outside 0 to 255", repeat_time)
    return int(repeat_time) * SORTED


def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: int) -> None:
    """Prepare scores for `sort`. These chips sort scores as they are, so dst just becomes src."""
    vars(dst).update(vars(src))


@library_call("Sort", Scratch.NONE)
def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: int,
    is_full_sort: bool = False,
) -> None:
    """Sort 32 scores for each repeat: all together, or else each 32 alone. `tmp` must be as large as dst."""
    require_type(FLOATS, dst, concat)
    require_type([uint32], index)
    count, width = _count(repeat_time), concat.dtype.size
    if not is_full_sort or count <= SORTED:
        keep_order()
        sort32(dst, concat, index, repeat_time)
        return
    sources = {"scores": concat.words[0], "labels": index.words[0], "finished": -1}
    job = Ranking(1, count, count, width, 1, **sources, values=dst.words[0], indices=dst.words[0] + 4, value_size=4)
    job.value_step = job.index_step = RECORD_BYTES
    reads = operand(concat, 1, READ, count * width), operand(index, 2, READ, count * 4)
    _rank(job, [operand(dst, 0, WRITE, count * RECORD_BYTES), *reads])
    spoil(tmp, count * RECORD_BYTES)


@library_call("Extract", Scratch.NONE)
def extract(dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: int) -> None:
    """Split 32 records for each repeat into scores and indices."""
    require_type(FLOATS, dst_value, src)
    require_type([uint32], dst_index)
    count = _count(repeat_time)
    move(dst_value, src, [(count, 1, RECORD_BYTES // src.dtype.size)])
    move(dst_index, src.reinterpret_cast(uint32), [(count, 1, 2)], 0, 1)


@library_call("TopK")
def topk(
    dst_value: LocalTensor,
    dst_index: LocalTensor,
    src: LocalTensor,
    src_index: LocalTensor | None,
    finish: LocalTensor | None,
    k: int,
    tiling: Tiling,
    info: TopKInfo,
    is_largest: bool = True,
    temp_buffer: LocalTensor | None = None,
    is_init_index: bool = False,
    is_has_finish: bool = False,
    topk_mode: TopKMode = TopKMode.TOPK_NORMAL,
) -> None:
    """The k largest or smallest of each row, NaNs first, and their indices. Padding takes part, as on a device."""
    rows, inner, k, is_small = int(info.outter), int(info.inner), int(k), topk_mode == TopKMode.TOPK_NSMALL
    require_type(FLOATS, dst_value, src)
    require_type([int32], dst_index, src_index if is_init_index else None)
    require(
        1 <= k <= info.n <= inner and rows >= 0, "1 <= k <= n <= inner does not hold for {}, {}, {}", k, info.n, inner
    )
    limit = SORTED if is_small else _MAX_TOPK_INNER
    require(inner % SORTED == 0 and inner <= limit, "inner is {}, but must be a multiple of 32 up to {}", inner, limit)
    width = src.dtype.size
    job = Ranking(rows, inner, k, width, 1 if is_largest else -1, src.words[0], -1, 0, -1, int(info.n))
    job.values, job.value_step, job.value_size, job.indices, job.index_step = (
        dst_value.words[0],
        width,
        width,
        dst_index.words[0],
        4,
    )
    job.value_stride = width * (k if is_small else in_whole_blocks(k, src.dtype))
    job.index_stride = 4 * (k if is_small else in_whole_blocks(k, int32))
    accesses = [
        operand(dst_value, 0, WRITE, k * width, rows, job.value_stride),
        operand(dst_index, 0, WRITE, k * 4, rows, job.index_stride),
        operand(src, 1, READ, rows * inner * width),
    ]
    if is_init_index and src_index:
        job.labels, job.label_stride = src_index.words[0], 4 * inner * is_small
        accesses.append(operand(src_index, 2, READ, 4 * inner, rows, job.label_stride))
    if is_has_finish and finish:
        job.finished = finish.words[0]
        accesses.append(operand(finish, 3, READ, rows))
    _rank(job, accesses)

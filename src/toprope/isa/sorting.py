"""Sort32 and MrgSort. They order records of eight bytes, a score and then an index, from the highest score down."""

from typing import Annotated

from toprope.dtypes import uint32
from toprope.isa.instruction import Routine, Trait
from toprope.isa.lanewise import FLOATS
from toprope.isa.measures import Measured
from toprope.native.jit import Library
from toprope.native.language import Pointer, Struct, copy_bytes, fill_bytes, highest_byte, native, words_at

RECORD_BYTES = 8
SORTED = 32  # in one repeat of Sort32
LISTS = 4
_NOTHING = -(1 << 62)


class Sort(Struct):
    dst: int
    scores: int
    indices: int
    width: int  # of a score
    repeats: int
    spare: int


class Merge(Struct):
    dst: int
    width: int
    repeats: int
    suspends: int  # when a list runs out
    records: int  # to write in each repeat; measuring lowers it, and it holds even if the scores get overwritten
    spare: int
    starts: Annotated[Pointer[int], LISTS]
    lengths: Annotated[Pointer[int], LISTS]


@native
def score_key(address: int, width: int) -> int:
    """An integer that compares as the float does."""
    bits, sign = words_at(address)[0], 1 << 8 * width - 1
    return -(bits & sign - 1) if bits & sign else bits & sign - 1


@native
def _taint(address: int, size: int, shade: int) -> None:
    """On the shadow: where a record lands depends on other records' scores."""
    for word in range(address, address + size, 4):
        fill_bytes(word, max(shade, highest_byte(word, 4)), 4)


@native
def sort(job: Sort, data: int, control: int) -> int:
    keys, records, width = words_at(control + job.spare), words_at(data + job.spare + 8 * SORTED), job.width
    for repeat in range(job.repeats):
        scores, indices = job.scores + repeat * SORTED * width, job.indices + repeat * SORTED * 4
        for lane in range(SORTED):
            keys[lane] = score_key(control + scores + lane * width, width) * SORTED - lane
        for lane in range(SORTED):
            key, rank = keys[lane], 0
            for other in range(SORTED):
                rank += keys[other] > key
            score = words_at(data + scores + lane * width)[0] & (1 << 8 * width) - 1
            records[rank] = score | words_at(data + indices + 4 * lane)[0] << 32
        if data != control:
            _taint(data + job.spare + 8 * SORTED, SORTED * RECORD_BYTES, highest_byte(data + scores, SORTED * width))
        copy_bytes(
            data + job.dst + repeat * SORTED * RECORD_BYTES, data + job.spare + 8 * SORTED, SORTED * RECORD_BYTES
        )
    return 0


@native
def merge(job: Merge, data: int, control: int) -> int:
    """Returns 16 bits for each list: how many of its records were taken. With no `data`, it only counts."""
    taken, heads = words_at(control + job.spare), words_at(control + job.spare + 8 * LISTS)
    total, width = job.lengths[0] + job.lengths[1] + job.lengths[2] + job.lengths[3], job.width
    for skipped in range(0, job.repeats * total * RECORD_BYTES, total * RECORD_BYTES):
        shade = 0
        for index in range(LISTS):
            taken[index] = 0
            heads[index] = score_key(control + job.starts[index] + skipped, width) if job.lengths[index] else _NOTHING
        for place in range(job.dst + skipped, job.dst + skipped + job.records * RECORD_BYTES, RECORD_BYTES):
            low, high = int(heads[1] > heads[0]), 2 + int(heads[3] > heads[2])
            best = high if heads[high] > heads[low] else low
            source = job.starts[best] + skipped + taken[best] * RECORD_BYTES
            if data:
                copy_bytes(data + place, data + source, RECORD_BYTES)
            if data and data != control:
                shade = max(shade, highest_byte(data + source, width))
                _taint(data + place, RECORD_BYTES, shade)
            taken[best] += 1
            if taken[best] == job.lengths[best] and job.suspends:
                break
            heads[best] = (
                score_key(control + source + RECORD_BYTES, width) if taken[best] < job.lengths[best] else _NOTHING
            )
    return taken[0] | taken[1] << 16 | taken[2] << 32 | taken[3] << 48


@native
def measure_merge(job: Merge, ub: int, extent: Measured) -> int:
    job.records = merge(job, 0, ub) * 0x0001000100010001 >> 48  # the sum of the four counts
    extent.start, extent.size, extent.sample = job.dst, job.records * RECORD_BYTES, job.dst
    return 0


_LIBRARY = Library("the sorting instructions", sort, merge, measure_merge)

SORT = Routine(
    name="sort32",
    summary="each 32 scores with their indices, highest first",
    signatures={(dtype, dtype, uint32): [0] for dtype in FLOATS},
    cycles=(SORTED / 2, SORTED / 2),
    code=lambda _: _LIBRARY.address(sort),
)
MERGE = Routine(
    name="mrg_sort",
    summary="up to four sorted lists, merged",
    signatures={(dtype, dtype): [0] for dtype in FLOATS},
    cycles=(SORTED / 2, SORTED / 2),  # a repeat is taken as 32 records
    traits=Trait.DISJOINT,
    code=lambda _: _LIBRARY.address(merge),
    measure=lambda: _LIBRARY.address(measure_merge),
)

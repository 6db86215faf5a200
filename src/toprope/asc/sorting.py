"""Sorting. A sorted list is made of 8-byte records, a score and then a uint32 index, with the highest score first."""

from collections.abc import Sequence
from operator import index
from typing import Any

from toprope.asc.params import MrgSort4Info
from toprope.asc.routines import READ, SPARE, WRITE, has_repeats, in_range, issue_routine, operand
from toprope.asc.scalars import SCALAR_TYPES
from toprope.asc.tensors import LocalTensor
from toprope.dtypes import DType, uint16
from toprope.engine.core.records import MEASURED
from toprope.engine.launch import active_launch
from toprope.engine.machine import machine
from toprope.isa.sorting import LISTS, MERGE, RECORD_BYTES, SORT, SORTED

_MAX_RECORDS = 4095


class MrgSortSrcList:
    """The four lists of a merge. Their type may be given first."""

    def __init__(self, *lists: LocalTensor | DType, **named: LocalTensor | DType) -> None:
        given = [tensor for tensor in lists if isinstance(tensor, LocalTensor)]
        self.src1, self.src2, self.src3, self.src4 = given + [LocalTensor()] * (LISTS - len(given))
        vars(self).update(named)


def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> None:
    """Sort each 32 scores of src0, with their indices from src1. Equal scores keep their order."""
    if has_repeats(repeats := index(repeat_time)):
        count, width = SORTED * repeats, src0.dtype.size
        operands = (
            operand(dst, 0, WRITE, count * RECORD_BYTES),
            operand(src0, 1, READ, count * width),
            operand(src1, 2, READ, count * 4),
        )
        arguments = dst.words[0], src0.words[0], src1.words[0], width, repeats, SPARE
        issue_routine(SORT, (dst, src0, src1), repeats, operands, *arguments)


def _merge(dst: LocalTensor, sort_list: MrgSortSrcList, params: MrgSort4Info) -> None:
    lists = sort_list.src1, sort_list.src2, sort_list.src3, sort_list.src4
    lengths = [index(params.element_lengths[place]) if params.valid_bit >> place & 1 else 0 for place in range(LISTS)]
    starts, suspends, size = (
        [tensor.words[0] for tensor in lists],
        params.if_exhausted_suspension,
        sum(lengths) * RECORD_BYTES,
    )
    valid = in_range("valid_bit", params.valid_bit, 1, 15) and has_repeats(params.repeat_times)
    if not (valid and all(in_range("the length of a list", length, 0, _MAX_RECORDS) for length in lengths) and size):
        return
    # Only four lists of one length that lie end to end can be repeated.
    is_regular = len(set(lengths)) == 1 and starts == list(range(starts[0], starts[0] + size, size // LISTS))
    repeats = index(params.repeat_times) if is_regular and not suspends else 1
    operands = [
        operand(tensor, number, READ, length * RECORD_BYTES, repeats, size, alignment=RECORD_BYTES)
        for number, (tensor, length) in enumerate(zip(lists, lengths, strict=True), 1)
        if length
    ]
    operands.append(operand(dst, 0, WRITE, MEASURED if suspends else size * repeats))
    if suspends:  # the scores decide how much is written
        machine.replayable = 0
    arguments = dst.words[0], dst.dtype.size, repeats, bool(suspends), sum(lengths), SPARE, *starts, *lengths
    typed, groups = (dst, lists[lengths.index(max(lengths))]), -(-sum(lengths) * repeats // SORTED)
    active_launch().locals["merged"] = issue_routine(MERGE, typed, groups, operands, *arguments)


def mrg_sort(
    dst: LocalTensor,
    sort_list: MrgSortSrcList,
    element_count_list: Sequence[int] | MrgSort4Info = (),
    sorted_num: list[int] | None = None,
    valid_bit: int = 15,
    repeat_time: int = 1,
    is_exhausted_suspension: bool = False,
    *,
    params: MrgSort4Info | None = None,
) -> None:
    """Merge up to four sorted lists. Of equal scores, that of the earlier list comes first."""
    if isinstance(element_count_list, MrgSort4Info):
        params = element_count_list
    else:
        params = params or MrgSort4Info(element_count_list, is_exhausted_suspension, valid_bit, repeat_time)
    _merge(dst, sort_list, params)
    if is_exhausted_suspension and sorted_num is not None:
        sorted_num[:] = get_mrg_sort_result()


def get_mrg_sort_result() -> tuple[Any, ...]:
    """How many records the last merge took from each list."""
    taken: Any = active_launch().locals.get("merged", 0)
    return tuple(SCALAR_TYPES[uint16].of(taken >> 16 * place) for place in range(LISTS))

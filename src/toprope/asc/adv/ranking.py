"""The native routine behind Sort and TopK: the best k of each row, in order. Equal scores keep their order."""

from toprope.isa.sorting import score_key
from toprope.native.jit import Library
from toprope.native.language import (
    Pointer,
    Struct,
    address_of,
    bytes_at,
    calloc,
    copy_bytes,
    fill_bytes,
    free,
    highest_byte,
    native,
    words_at,
)

_PLACES = 1 << 20  # a key ends with its element's place, counted down from here
_LABEL_BYTES = 4
_NAN_KEY = 1 << 32
_NOTHING = -(1 << 62)


class Ranking(Struct):
    """Addresses and strides count bytes. A step is the distance between the results of one row."""

    rows: int
    length: int
    k: int
    width: int  # of a score
    sign: int  # -1 puts the lowest first
    scores: int
    labels: int  # -1 to label each element with its place
    label_stride: int
    finished: int  # -1, or a byte for each row: whether all its labels become `void_label`
    void_label: int
    values: int
    value_stride: int
    value_step: int
    value_size: int  # a score is widened with zeros
    indices: int
    index_stride: int
    index_step: int


@native
def _make_keys(job: Ranking, scores: int, keys: Pointer[int]) -> None:
    width, sign = job.width, job.sign
    infinity = 0x7C00 if width == 2 else 0x7F800000
    for place in range(job.length):
        key = score_key(scores + place * width, width)
        keys[place] = (_NAN_KEY if abs(key) > infinity else sign * key) * _PLACES - place


@native
def _shortlist(keys: Pointer[int], length: int, k: int) -> int:
    """Keep the keys that can be among the best k: of k stretches, each has one that reaches the weakest's best."""
    stretch, bar, kept = length // k, -_NOTHING, 0
    for start in range(0, k * stretch, stretch):
        best = _NOTHING
        for place in range(start, start + stretch):
            best = max(best, keys[place])
        bar = min(bar, best)
    for place in range(length):
        key = keys[place]
        keys[kept] = key
        kept += key >= bar
    return kept


@native
def _merge_runs(target: Pointer[int], source: Pointer[int], length: int, run: int, k: int) -> None:
    """Merge each two runs. A full pair is merged from both ends at once, which needs no bounds and half the time."""
    for start in range(0, length, 2 * run):
        middle, end = min(start + run, length), min(start + 2 * run, length)
        left, right = start, middle
        if end - start == 2 * run <= k:
            last_left, last_right = middle - 1, end - 1
            for step in range(run):
                first, second, low, other = source[left], source[right], source[last_left], source[last_right]
                target[start + step], target[end - 1 - step] = max(first, second), min(low, other)
                left, right = left + (first > second), right + (first <= second)
                last_left, last_right = last_left - (low < other), last_right - (low >= other)
            continue
        for place in range(start, min(end, start + k)):
            first = source[left] if left < middle else _NOTHING
            second = source[right] if right < end else _NOTHING
            target[place] = max(first, second)
            left, right = left + (first > second), right + (first <= second)


@native
def _rank_row(job: Ranking, row: int, data: int, control: int, memory: int) -> None:
    keys, spare = words_at(memory), words_at(memory + 8 * job.length)
    scores, labels = job.scores + row * job.length * job.width, job.labels + row * job.label_stride
    _make_keys(job, control + scores, keys)
    length, run = _shortlist(keys, job.length, job.k), 1
    while run < length:
        _merge_runs(spare, keys, length, run, job.k)
        keys, spare, run = spare, keys, 2 * run
    is_void = job.finished >= 0 and bytes_at(control)[job.finished + row] != 0
    for order in range(job.k):  # the results may overwrite the scores, so all are read first
        place = -keys[order] & _PLACES - 1
        label = words_at(data + labels + place * _LABEL_BYTES)[0] if job.labels >= 0 else place * (data == control)
        keys[order] = words_at(data + scores + place * job.width)[0] & (1 << 8 * job.width) - 1
        spare[order] = job.void_label * (data == control) if is_void else label
    shade = highest_byte(data + scores, job.length * job.width) if data != control else 0
    for order in range(job.k):
        value = data + job.values + row * job.value_stride + order * job.value_step
        index = data + job.indices + row * job.index_stride + order * job.index_step
        if job.value_size == _LABEL_BYTES:
            copy_bytes(value, address_of(keys) + 8 * order, _LABEL_BYTES)
        else:
            copy_bytes(value, address_of(keys) + 8 * order, 2)
        copy_bytes(index, address_of(spare) + 8 * order, _LABEL_BYTES)
        if data != control:  # on the shadow: where an element lands depends on all the scores
            fill_bytes(value, shade, job.value_size)
            fill_bytes(index, max(shade, highest_byte(index, _LABEL_BYTES)), _LABEL_BYTES)


@native
def rank(job: Ranking, data: int, control: int) -> int:
    memory = calloc(2 * job.length, 8)
    for row in range(job.rows):
        _rank_row(job, row, data, control, memory)
    free(memory)
    return 0


LIBRARY = Library("Sort and TopK", rank)

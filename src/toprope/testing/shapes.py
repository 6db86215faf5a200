"""The shapes of a sweep: those that are awkward for any kernel, and those at the edges of this one's tiling."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from toprope.chips import BLOCK_BYTES, REPEAT_BYTES, Chip
from toprope.runtime.tensors import Shape
from toprope.testing.cases import Case

_MAX_LEADING_ONES = 4
_MAX_CHANGES = 8
_MANY_AXES: tuple[Shape, ...] = (
    (),
    (2, 0),
    (3, 5),
    (49, 129),
    (2, 3, 67),
    (2, 3, 5, 7),
    (3, 1, 2, 5, 33),
    (2, 1, 3, 2, 1, 2, 3, 5),
)


def sized(case: Case, size: int) -> Case:
    """`case` with another last length, or another n."""
    return replace(case, swept=(*case.swept[:-1], size), is_survey=False)


def large_size(case: Case, chip: Chip) -> int:
    """Enough for every core to fill its UB twice over, if the outputs are half the size of the inputs."""
    bytes_per_step = sized(case, 1).input_bytes - sized(case, 0).input_bytes
    size = max(2, chip.vector_cores * chip.ub_bytes * 4 // 3 // max(bytes_per_step, 1))
    return size - size % 1024 or size  # a round size is the likeliest to be accepted


def survey_candidates(case: Case, large: int) -> Iterator[Case]:
    """Many operators insist on a rank, or limit their last axis."""
    for size in dict.fromkeys([large, min(large, 8192), min(large, 256)]):
        for ones in range(1 if case.setting.has_n else _MAX_LEADING_ONES + 1):
            yield replace(case, swept=(*[1] * ones, size))


def swept_cases(survey: Case, chip: Chip, tile: int = 0, cores: int = 0, changes: Iterable[int] = ()) -> list[Case]:
    """`tile` is the most elements that the kernel loaded at once, and `changes` are sizes where its tiling changes."""
    first, cores = next(iter(survey.setting.inputs)), cores or chip.vector_cores
    element_bytes = survey.choice.dtypes[first].size
    block, repeat, large = BLOCK_BYTES // element_bytes, REPEAT_BYTES // element_bytes, large_size(survey, chip)
    row = max(1, math.prod(sized(survey, 1).shapes[first][0]))  # elements for each step of n
    edges = {block, repeat, cores, cores * block, tile, cores * tile, tile // row, cores * tile // row, *changes}
    sizes = {edge + step for edge in edges if edge for step in (-1, 0, 1)}
    sizes |= {0, 1, 2, 1000, 255 * repeat + 1, 65536 // element_bytes + 1, 2 * tile + 1, (cores + 1) * tile // row}
    sizes = {size for size in sizes if size < large} | {large, large + 13}
    cases = [sized(survey, size) for size in sorted(sizes, reverse=True)]
    if not survey.setting.has_n:
        cases += [replace(survey, swept=shape, is_survey=False) for shape in _MANY_AXES]
    return cases


def changes_of(measure: Callable[[int], object], large: int) -> list[int]:
    """The first few sizes at which `measure` gives another answer than for one element less."""

    def between(low: int, high: int, below: object, above: object) -> Iterator[int]:
        if below != above and high == low + 1:
            yield high
        elif below != above:
            at_middle = measure(middle := (low + high) // 2)
            yield from between(low, middle, below, at_middle)
            yield from between(middle, high, at_middle, above)

    samples = [(size, measure(size)) for size in (*(4**power for power in range(large.bit_length() // 2)), large)]
    found = (size for (low, below), (high, above) in pairwise(samples) for size in between(low, high, below, above))
    return [size for size, _ in zip(found, range(_MAX_CHANGES), strict=False)]

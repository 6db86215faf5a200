"""Each fault of performance gets its advice, at its line, and its cure gets none."""

import numpy as np
import pytest
from profiled_kernels import add_in_ub, loads, local_tensor, profile_of, stream

from toprope import asc
from toprope.report.profile.advice import advise, bottleneck

DENSE = (1, 1, 1, 8, 8, 8)
ROWS = range(0, 1 << 21, 1 << 16)


@asc.jit
def fill(counts: asc.ConstExpr):
    for count in counts[asc.get_block_idx()]:
        if count:
            asc.duplicate(local_tensor(), 0.0, count)
        else:
            local_tensor().set_value(0, 0.0)


def streamed(**options):
    return profile_of(lambda: stream(**options))


def filled(*counts):
    return profile_of(fill[len(counts)], tuple(map(tuple, counts)))


TWINS = {
    "buffers": ("alloc_tensor", lambda bad: streamed(tiles=50, buffers=1 if bad else 2, passes=6)),
    "larger copies": ("data_copy", lambda bad: streamed(tile=64 if bad else 8192, tiles=200)),
    "alignment": ("data_copy_pad", lambda bad: loads([row + bad for row in ROWS], (64, 512, 3584))),
    "bank conflict": ("asc.add", lambda bad: profile_of(add_in_ub[1], (0x20000, 0, 0x4100 - 0x100 * bad), DENSE)),
    "idle cores": (None, lambda bad: streamed(cores=2 if bad else 48, tiles=192 if bad else 8)),
    "fewer cores": (None, lambda bad: streamed(cores=48 if bad else 2, tile=64, tiles=1)),
    "moved twice": ("data_copy_pad", lambda bad: loads([row * (not bad) for row in ROWS], (1, 65536))),
    "same address": (
        "data_copy_pad",
        lambda bad: loads(ROWS, (1, 65536), cores=4, cached=False, share=(not bad) << 14),
    ),
    "balance": (None, lambda bad: filled([8192] * 100, [8192] * (10 if bad else 100))),
    "longer vectors": ("duplicate", lambda bad: filled([64] * 1280 if bad else [8192] * 10)),
    "scalar loop": ("set_value", lambda bad: filled([0] * 1000 if bad else [1000])),
    "L2": ("data_copy(loaded", lambda bad: profile_of(stream, 40, 8192, 60 if bad else 20, soc="910B4")),
}


@pytest.mark.parametrize("topic", TWINS)
def test_advice_follows_the_figures(topic):
    code, run = TWINS[topic]
    bad, good = run(True), run(False)
    advice = next(one for one in advise(bad) if one.topic == topic)
    assert 0 < advice.stake_us < bad.duration_us
    assert code in advice.source.text if code else advice.source is None
    assert topic not in [one.topic for one in advise(good)]


def test_the_bottleneck_is_named():
    assert bottleneck(streamed(tile=64, tiles=1)).startswith("the launch itself")
    assert bottleneck(streamed(passes=20)) == "V (vector)"
    assert bottleneck(streamed(cores=48, tile=8192, tiles=32)).startswith("HBM bandwidth")


def test_one_small_tile_is_not_worth_more_cores():
    assert advise(streamed(tile=64, tiles=1)) == []


def test_an_empty_kernel_has_a_duration_and_no_advice():
    profile = filled([])
    assert profile.duration_us > 1 and advise(profile) == [] and np.size(profile.timeline) == 0

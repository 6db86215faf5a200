"""Legal code that must stay silent, next to the faults that look like it."""

import numpy as np
import pytest
from checker.kit import codes, exact, filled, hand, local, queue, run, settle
from hypothesis import given, settings
from hypothesis import strategies as st

import toprope
from toprope import asc
from toprope.asc import HardEvent, PipeID, TPosition
from toprope.errors import UsageError


def dependent_vectors(x, y):
    tile = filled()
    asc.adds(tile, tile, 1, 64)
    asc.muls(tile, tile, 2, 64)


def scalar_after_vector(x, y):
    asc.duplicate(tile := local(), 1, 64)
    tile.get_value(3)


def copy_after_scalar(x, y):
    tile = filled()
    tile.set_value(0, 2)
    asc.data_copy(y, tile, 64)


def scalar_after_store(x, y):
    asc.data_copy(y, filled(), 64)
    y.get_value(0)


@pytest.mark.parametrize("body", [dependent_vectors, scalar_after_vector, copy_after_scalar, scalar_after_store])
def test_auto_sync_supplies_these(body):
    assert run(body) == []
    (finding,) = run(body, auto_sync=False)
    assert (finding.code, "auto-sync" in finding.fix) == ("race", True)


def two_loads(x, y):
    asc.data_copy(tile := local(), x, 64)
    asc.data_copy(tile[56:], x, 8)


def two_stores(x, y):
    asc.data_copy(y, tile := filled(), 64)
    asc.data_copy(y[63:], tile, 8)


def refill(x, y):
    asc.data_copy(y, tile := filled(), 64)
    asc.data_copy(tile, x, 64)


def global_set_value(x, y):
    asc.data_copy(y, filled(), 64)
    y.set_value(0, 1)


@pytest.mark.parametrize(
    ("body", "fix"),
    [(two_loads, "PIPE_MTE2"), (two_stores, "PIPE_MTE3"), (refill, "MTE3_MTE2"), (global_set_value, "MTE3_S")],
)
def test_auto_sync_does_not_supply_these(body, fix):
    (finding,) = run(body)
    assert (finding.code, fix in finding.fix) == ("race", True)


def chain_of_events(x, y):
    asc.data_copy(tile := local(), x, 64)
    hand("MTE2_S")
    hand("S_V")
    hand("V_MTE3")
    asc.data_copy(y, tile, 64)


def scalar_after_scalar_and_setters(x, y):
    tile = filled()
    tile.set_value(0, tile.get_value(1))
    tile.set_value(1, tile.get_value(0))
    hand("S_V")
    asc.set_vector_mask(8, dtype=asc.float32)
    asc.adds(tile, tile, 1, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)
    asc.reset_mask()


def one_id_on_many_pairs(x, y):
    for event in ("MTE2_V", "V_MTE2", "V_MTE3"):
        asc.set_flag(HardEvent[event], 1)
    for event in ("V_MTE3", "MTE2_V", "V_MTE2"):
        asc.wait_flag(HardEvent[event], 1)
    hand("MTE2_V", 1)


def unused_padding(x, y):
    asc.data_copy_pad(tile := local(), x[1:], exact(5), asc.DataCopyPadParams())
    hand("MTE2_V")
    asc.exp(tile, tile, 64)
    hand("V_MTE3")
    asc.data_copy_pad(y[3:], tile, exact(5))


def masked_lanes_and_gaps(x, y):
    asc.data_copy(tile := local(72), x[1000:], asc.DataCopyParams(2, 1, 1, 7))  # the last gaps would be out of bounds
    asc.duplicate(tile[8:], 0, 56)  # in the gap, so no race
    hand("MTE2_V")
    asc.adds(tile, tile, 1, 8, 2, asc.UnaryRepeatParams())


def split_and_reinterpreted(x, y):
    asc.data_copy((tile := local(128))[64:], x, 64)
    asc.duplicate(tile.reinterpret_cast(asc.float16), 1, 128)
    settle()
    asc.data_copy(y, tile, 128)


def overwritten_unread(x, y):
    asc.data_copy(filled(), x, 8)


def idle_cores_and_empty_work(x, y):
    if asc.get_block_idx() == 0:
        asc.adds(local(), local(), 1, 0)
        asc.data_copy(y, local(), 0)


def infinite_padding(x, y):
    asc.data_copy_pad(tile := local(), x, exact(5), asc.DataCopyPadParams(True, 0, 3, -np.inf))
    hand("MTE2_MTE3")
    asc.data_copy(y[8 * asc.get_block_idx() :], tile, 8)


def garbage_that_select_leaves_out(x, y):
    ones, garbage, bits = filled(), local(64, 256), filled(16, 512, asc.uint16, 0xFFFF)
    asc.select(ones, bits.reinterpret_cast(asc.uint8), ones, garbage, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 64)
    settle()
    asc.data_copy(y, ones, 64)


@pytest.mark.parametrize(
    "body",
    [
        chain_of_events,
        scalar_after_scalar_and_setters,
        one_id_on_many_pairs,
        unused_padding,
        masked_lanes_and_gaps,
        split_and_reinterpreted,
        overwritten_unread,
        idle_cores_and_empty_work,
        infinite_padding,
        garbage_that_select_leaves_out,
    ],
)
def test_legal_patterns_are_silent(body):
    assert run(body, auto_sync=False, cores=2 if body is idle_cores_and_empty_work else 1) == []


def test_one_run_reports_independent_faults_once_each_with_counts():
    def body(x, y):
        for _ in range(100):
            asc.duplicate(local(64)[1:], 0, 8)
            asc.duplicate(local(8, 512), 0, 9)

    assert [(finding.code, finding.count) for finding in run(body, cores=48)] == [
        ("misaligned", 4800),
        ("out-of-bounds", 4800),
    ]


def test_an_overrun_names_its_tensor_and_the_neighbour_and_nothing_follows_from_it():
    def body(x, y):
        small = local(64)
        neighbour = filled(64, 256)
        asc.adds(small, neighbour, 1, 64)
        asc.adds(neighbour[8:], small, 1, 64)
        asc.adds(small[8:], neighbour, 1, 64)

    assert codes(body) == ["out-of-bounds", "out-of-bounds"]
    assert "neighbour" in run(body)[1].sites[-1].note


def flags(*steps):
    def body(x, y):
        for step in steps:
            (asc.set_flag if step[0] == "+" else asc.wait_flag)(HardEvent[step[1:-1]], int(step[-1]))

    return body


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["-MTE2_V0"], ["deadlock"]),
        (["-V_S0", "+V_S0"], ["deadlock"]),
        (["-V_MTE20", "+MTE2_V0", "-MTE2_V0", "+V_MTE20"], ["deadlock"]),
        (["-MTE2_V0", "+MTE2_V0", "-MTE2_V0"], ["deadlock"]),
        (["+MTE2_V0", "+MTE2_V0", "-MTE2_V0", "-MTE2_V0"], ["flag-misuse"]),
        (["+MTE2_V8", "-MTE2_V8"], ["flag-misuse"]),
    ],
)
def test_flags(steps, expected):
    assert codes(flags(*steps)) == expected


def test_a_wait_before_an_independent_set_is_not_modelled():
    with pytest.raises(toprope.UnsupportedError, match="before its set"):
        run(flags("-MTE2_V0", "+MTE2_V0"))


def test_queue_faults():
    def with_tile(act):
        def body(x, y):
            tiles, others = queue(), queue()
            act(tiles, tiles.alloc_tensor(asc.float32), others)

        return codes(body)

    assert with_tile(lambda tiles, tile, others: others.free_tensor(tile)) == ["queue-misuse"]
    assert with_tile(lambda tiles, tile, _: [tiles.enque(tile), tiles.free_tensor(tile)]) == ["queue-misuse"]
    assert with_tile(lambda tiles, tile, _: [tiles.free_tensor(tile), tiles.free_tensor(tile)]) == ["use-after-free"]
    assert with_tile(lambda tiles, tile, _: tiles.alloc_tensor(asc.float32)) == ["queue-misuse"]
    assert codes(lambda x, y: asc.TQue(TPosition.VECIN, 1).alloc_tensor(asc.float32)) == ["queue-misuse"]


def test_nine_held_buffers_are_a_warning():
    def body(x, y):
        tiles = queue(9)
        for tile in [tiles.alloc_tensor(asc.float32) for _ in range(9)]:
            tiles.free_tensor(tile)

    assert codes(body) == ["capacity?"]


def test_too_many_bursts_name_the_value_and_the_limit():
    (finding,) = run(
        lambda x, y: asc.data_copy_pad(local(), x, asc.DataCopyExtParams(4096, 4), asc.DataCopyPadParams())
    )
    assert (finding.code, "4,096" in finding.message, "4,095" in finding.message) == ("bad-argument", True, True)


@pytest.mark.parametrize(
    ("target", "source", "count", "is_legal"),
    [
        ((asc.float16, 0), (asc.float32, 0), 512, True),
        ((asc.float16, 32), (asc.float32, 0), 512, False),
        ((asc.float32, 0), (asc.float16, 0), 512, False),
        ((asc.float32, 0), (asc.float16, 1024), 512, True),
        ((asc.float32, 0), (asc.float16, 992), 512, False),
    ],
)
@pytest.mark.parametrize("form", ["count", "repeats"])
def test_casts_in_place(target, source, count, is_legal, form):
    def body(x, y):
        src, dst = local(count, source[1], source[0]), local(count, target[1], target[0])
        asc.data_copy(src, x, count)
        settle()
        params = asc.UnaryRepeatParams(1, 1, 2 * dst.dtype.size, 2 * src.dtype.size)
        asc.cast(dst, src, asc.RoundMode.CAST_NONE, *((count,) if form == "count" else (60, count // 64, params)))
        settle()
        asc.data_copy(y, dst, 48)

    x, y = np.arange(count, dtype=source[0].numpy), np.zeros(48, target[0].numpy)
    assert codes(body, x, y) == ([] if is_legal else ["operand-overlap"])
    assert not is_legal or y.tolist() == list(range(48))


def test_only_the_second_source_may_accumulate():
    def body(is_second):
        def steps(x, y):
            rows, total = filled(256), filled(64, 1024)
            sources, strides = ((rows, total), (8, 0)) if is_second else ((total, rows), (0, 8))
            asc.add(total, *sources, 64, 4, asc.BinaryRepeatParams(1, 1, 1, 0, *strides))

        return steps

    assert [codes(body(True)), codes(body(False))] == [[], ["operand-overlap"]]


LAYOUT = st.tuples(st.integers(0, 20), st.integers(1, 2), st.sampled_from([1, 2, 8, 9, 16]))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(LAYOUT, LAYOUT, st.sampled_from([8, 13, 64]), st.integers(1, 3))
def test_overlap_follows_the_manuals_rule(target, source, lanes, repeats):
    def cells(layout, repeat):
        start, block_stride, repeat_stride = layout
        return [8 * (start + repeat * repeat_stride + lane // 8 * block_stride) + lane % 8 for lane in range(lanes)]

    written, clashes = set(), False
    for repeat in range(repeats):
        reads, writes = cells(source, repeat), cells(target, repeat)
        clashes |= bool(written & set(reads)) or (reads != writes and bool(set(reads) & set(writes)))
        written |= set(writes)

    def body(x, y):
        tile, strides = filled(1024), asc.UnaryRepeatParams(target[1], source[1], target[2], source[2])
        asc.abs(tile[8 * target[0] :], tile[8 * source[0] :], lanes, repeats, strides)

    assert codes(body) == ["operand-overlap"] * clashes


def test_suppression_at_a_line_and_for_a_run():
    def body(x, y):
        asc.duplicate(local()[1:], 0, 8)  # toprope: ignore[leak, misaligned]
        asc.duplicate(local(8), 0, 9)  # toprope: ignore[misaligned]

    assert codes(body) == ["out-of-bounds"]
    assert codes(body, suppress=["race,out-of-bounds"]) == []
    assert codes(flags("-V_S0"), suppress="deadlock") == ["deadlock"]
    with pytest.raises(UsageError, match="'out-of-bound'"):
        run(body, suppress=["out-of-bound"])


def test_a_launch_with_a_finding_is_never_replayed_even_if_it_is_suppressed():
    @asc.jit
    def kernel():
        asc.set_atomic_add(asc.float32)
        asc.pipe_barrier(PipeID.PIPE_V)

    with toprope.session(suppress="state-left-set") as quiet:
        kernel[1]()
        kernel[1]()
    assert [launch.replayed for launch in quiet.launches] == [False, False]


@pytest.mark.parametrize(
    ("start", "repeats", "expected"), [(16, 2, []), (8, 2, ["operand-overlap"]), (0, 1, ["operand-overlap?"])]
)
def test_brcb_does_not_work_in_place(start, repeats, expected):
    def body(x, y):
        tile = filled(256)
        asc.brcb(tile[start:], tile, repeats, asc.BrcbRepeatParams(1, 8))

    assert codes(body) == expected


def test_no_fault_is_lost_among_hundreds():
    lines = "".join("    asc.duplicate(local(8), 0, 9)\n" for _ in range(300))
    exec(compile(f"def body(x, y):\n{lines}", "many.py", "exec"), scope := {"asc": asc, "local": local})
    found = run(scope["body"], cores=2)
    assert sorted((finding.sites[0].line, finding.count) for finding in found) == [(line, 2) for line in range(2, 302)]


def test_races_that_a_device_rarely_loses_are_warnings():
    def across_a_load(x, y):
        asc.duplicate(scale := local(), 2, 64)
        asc.data_copy(tile := local(64, 256), x, 64)
        hand("MTE2_V")
        asc.mul(tile, tile, scale, 64)

    def after_a_scalar_read(x, y):
        tile = filled()
        asc.muls(tile, tile, tile.get_value(0), 64)

    assert [codes(body, auto_sync=False) for body in (across_a_load, after_a_scalar_read)] == [["race?"]] * 2
    assert codes(dependent_vectors, auto_sync=False) == ["race"]


@pytest.mark.parametrize(("is_busy", "expected"), [(False, ["flag-misuse?"]), (True, ["flag-misuse"])])
def test_two_sets_with_a_load_between_hang_only_behind_a_busy_pipe(is_busy, expected):
    def body(x, y):
        asc.duplicate(local(64, 512), 0, 64 * is_busy)
        for address in (0, 256):
            asc.data_copy(local(64, address), x, 64)
            asc.set_flag(HardEvent.MTE2_V, 0)
        flags("-MTE2_V0", "-MTE2_V0")(x, y)

    assert codes(body) == expected


def test_a_result_in_an_input_queue_is_told_its_position():
    @asc.jit
    def kernel(address):
        y, pipe, queue = asc.GlobalTensor(), asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
        y.set_global_buffer(address)
        pipe.init_buffer(queue, 1, 256)
        asc.duplicate(tile := queue.alloc_tensor(asc.float32), 1, 64)
        queue.enque(tile)
        asc.data_copy(y, tile := queue.deque(asc.float32), 64)
        queue.free_tensor(tile)

    with pytest.raises(toprope.KernelError, match="a result needs a queue at VECOUT"):
        kernel[1](np.zeros(64, np.float32))

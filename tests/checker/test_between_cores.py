"""Barriers, flags, polling and the scalar cache."""

import numpy as np
import pytest
from checker.kit import codes, exact, filled, flush, hand, local, run, settle

import toprope
from toprope import asc
from toprope.asc import PipeID
from toprope.asc.runtime.config import KernelType
from toprope.engine import polling


def zeros(size=1024, dtype=np.float32):
    return np.zeros(size, dtype)


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr(polling, "ENDLESS_INSTRUCTIONS", 5000)


def by_flag(_):
    asc.cross_core_set_flag(3, 0, PipeID.PIPE_MTE3)
    asc.cross_core_wait_flag(3, 0, PipeID.PIPE_S)


def by_high_flag(_):
    asc.cross_core_set_flag(19, 0, PipeID.PIPE_MTE3)
    asc.cross_core_wait_flag(3, 0, PipeID.PIPE_S)


def by_software(flags):
    asc.data_copy(flags, filled(64, 4096, asc.int32, 0), 64)  # the manual has every core clear all of it
    asc.sync_all(flags, local(64, 4096, asc.int32))


def by_polled_scalars(flags):
    settle()
    own = flags[16 * asc.get_block_idx() :]
    own.set_value(0, 1)
    flush(own)
    for other in range(asc.get_block_num()):
        while flags.get_value(16 * other) != 1:
            flush(flags[16 * other :])


def by_polled_copies(flags):
    asc.data_copy(flags[8 * asc.get_block_idx() :], filled(8, 4096, asc.int32), 8)
    seen, cores = local(64, 8192, asc.int32), asc.get_block_num()
    while True:
        settle()
        asc.data_copy(seen, flags, 8 * cores)
        if all(seen.get_value(8 * other) for other in range(cores)):
            return


def by_summing_many_flags(flags):
    asc.data_copy(flags[8 * asc.get_block_idx() :], filled(8, 4096, asc.int32), 8)
    seen, count = local(512, 8192, asc.int32), 0
    while count < 8 * asc.get_block_num():
        settle()
        asc.data_copy(seen, flags, 128)
        count = sum(seen.get_value(index) for index in range(128))


def by_atomic_counter(flags):
    one, seen = filled(8, 4096, asc.int32), local(8, 8192, asc.int32)
    asc.set_atomic_add(asc.int32)
    asc.data_copy(flags, one, 8)
    asc.set_atomic_none()
    while True:
        settle()
        asc.data_copy(seen, flags, 8)
        if seen.get_value(0) == asc.get_block_num():
            return


def exchange(meet, size=8):
    def body(shared, y, flags):
        own, cores = asc.get_block_idx(), asc.get_block_num()
        asc.data_copy(shared[size * own :], filled(size, value=own + 1), size)
        meet(flags)
        asc.data_copy(tile := local(size, 2048), shared[size * ((own + 1) % cores) :], size)
        hand("MTE2_MTE3")
        asc.data_copy(y[8 * own :], tile, 8)

    return body


MEETINGS = [
    by_flag,
    by_high_flag,
    by_software,
    by_polled_scalars,
    by_polled_copies,
    by_summing_many_flags,
    by_atomic_counter,
]


@pytest.mark.parametrize("profile", [False, True])
@pytest.mark.parametrize("size", [8, 128])
@pytest.mark.parametrize("meet", MEETINGS)
def test_data_can_be_handed_between_cores(meet, size, profile):
    y = zeros(40)
    assert run(exchange(meet, size), zeros(), y, zeros(128, np.int32), cores=5, profile=profile) == []
    assert y[::8].tolist() == [2, 3, 4, 5, 1]


def test_without_a_meeting_both_cores_and_lines_are_named():
    found = run(exchange(lambda _: None), zeros(), zeros(), zeros(), cores=2)
    assert {finding.code for finding in found} == {"cross-core-race"}
    assert {site.note[:6] for site in found[0].sites} == {"core 0", "core 1"}
    assert all("shared[" in site.source for site in found[0].sites)


def test_a_flag_on_the_wrong_pipe_orders_nothing():
    def meet(_):
        asc.cross_core_set_flag(0, 0, PipeID.PIPE_V)
        asc.cross_core_wait_flag(0)

    assert set(codes(exchange(meet), zeros(), zeros(), zeros(), cores=2)) == {"cross-core-race"}


@pytest.mark.parametrize(("cores", "expected"), [(2, set()), (4, {"cross-core-race"})])
def test_mode_1_joins_only_a_pair(cores, expected):
    def meet(_):
        asc.cross_core_set_flag(0, 1, PipeID.PIPE_MTE3)
        asc.cross_core_wait_flag(0)

    assert set(codes(exchange(meet), zeros(), zeros(), zeros(), cores=cores)) == expected


def flagged(writer, *, flushes=True, invalidates=True, polls=True, waits_for_data=True):
    def body(data, y, flag):
        if asc.get_block_idx() == writer:
            asc.data_copy(data, filled(128, value=7), 128)
            if waits_for_data:
                hand("MTE3_S")
            flag.set_value(0, 1)
            if flushes:
                flush(flag)
            return
        while flag.get_value(0) != 1 and polls:
            if invalidates:
                flush(flag)
        asc.data_copy(tile := local(), data, 64)
        hand("MTE2_MTE3")
        asc.data_copy(y, tile, 64)

    return body


@pytest.mark.parametrize("writer", [0, 1])
@pytest.mark.parametrize(
    ("flaw", "expected"),
    [
        ({}, set()),
        ({"flushes": False}, {"scalar-cache"}),
        ({"invalidates": False}, {"scalar-cache"}),
        ({"polls": False}, {"cross-core-race"}),
        ({"waits_for_data": False}, {"cross-core-race"}),
    ],
)
def test_the_verdict_on_a_polled_flag_is_the_same_whichever_core_runs_first(writer, flaw, expected):
    y, flag = zeros(64), zeros(16, np.int32)
    assert set(codes(flagged(writer, **flaw), zeros(), y, flag, cores=2)) == expected
    assert flag[0] == 1
    assert expected or (y == 7).all()


def test_polling_for_ever_is_a_deadlock():
    (finding,) = run(flagged(writer=9), zeros(), zeros(), zeros(16, np.int32), cores=8)
    assert (finding.code, "flag.get_value" in finding.sites[0].source) == ("deadlock", True)
    assert "8 of 8" in finding.message


def test_a_poll_whose_rounds_differ_still_ends():
    def body(flag):
        if asc.get_block_idx():
            flag.set_value(0, 1)
            flush(flag)
        history, rounds = local(), 0
        while not flag.get_value(0):
            flush(flag)
            history.set_value((rounds := rounds + 1) % 64, 0)

    assert run(body, zeros(16, np.int32), cores=2) == []


def test_a_loop_that_rereads_one_value_is_no_deadlock():
    def body(x, y):
        y.set_value(16 * asc.get_block_idx(), sum(x.get_value(0) for _ in range(2000)))

    y = zeros()
    assert run(body, np.ones(8, np.float32), y, cores=3) == []
    assert y[:48:16].tolist() == [2000] * 3


def test_cores_take_turns():
    def body(y, turns):
        room = local(64, 1024, asc.int32)
        asc.init_determine_compute_workspace(turns, room)
        for start in (0, 8):
            asc.wait_pre_block(turns, room)
            asc.data_copy(tile := local(8), y[start:], 8)
            hand("MTE2_V")
            asc.muls(tile, tile, 10, 8)
            asc.adds(tile, tile, asc.get_block_idx() + 1, 8)
            hand("V_MTE3")
            asc.data_copy(y[start:], tile, 8)
            asc.notify_next_block(turns, room)

    y = zeros(16)
    assert run(body, y, np.full(32, 9, np.int32), cores=4) == []
    assert (y == 1234).all()


def test_a_software_barrier_can_join_some_of_the_cores():
    def body(flags):
        if asc.get_block_idx() < 2:
            asc.sync_all(flags, local(16, dtype=asc.int32), 2)
        asc.sync_all()

    assert run(body, zeros(16, np.int32), cores=4) == []


def set_cross(flag=0, mode=0, pipe=PipeID.PIPE_V):
    asc.cross_core_set_flag(flag, mode, pipe)


def wait_cross(flag=0):
    asc.cross_core_wait_flag(flag)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([set_cross] * 15 + [wait_cross] * 15, []),
        ([set_cross] * 16 + [wait_cross] * 16, ["flag-misuse"]),
        ([set_cross], ["flag-misuse"]),
        ([wait_cross, set_cross], ["deadlock"]),
        ([set_cross, lambda: set_cross(mode=1), wait_cross, wait_cross], ["flag-misuse"]),
        ([lambda: set_cross(12), asc.sync_all, lambda: wait_cross(12)], ["flag-misuse"]),
        ([lambda: set_cross(pipe=PipeID.PIPE_S), wait_cross], ["flag-misuse"]),
    ],
)
def test_rules_of_cross_core_flags(steps, expected):
    assert codes(lambda x, y: [step() for step in steps], cores=2) == expected


def test_a_flag_for_the_cube_is_not_modelled():
    with pytest.raises(toprope.UnsupportedError, match="cube"):
        run(lambda x, y: asc.notify_event(1, PipeID.PIPE_MTE3))


def test_the_launch_contract():
    def barrier(x, y):
        asc.sync_all()

    assert codes(barrier, cores=48, kernel_type=KernelType.MIX_AIV_1_0) == []
    assert codes(barrier, cores=49) == ["launch-contract", "deadlock"]
    assert codes(barrier, cores=2, kernel_type=KernelType.AIV_ONLY) == ["launch-contract?"]
    assert codes(lambda x, y: asc.sync_all(y, local(8)), cores=2) == ["out-of-bounds"]
    assert codes(lambda y: asc.ib_set(y, local(8), 0, 1), zeros(16), cores=2) == ["out-of-bounds"]
    assert codes(lambda x, y: asc.ib_set(x, local(8), 0, 0)) == ["launch-contract"]
    assert codes(lambda x, y: asc.ib_wait(y, local(8), 0, 0)) == ["deadlock"]


def test_a_barrier_whose_workspace_is_dirty_the_second_time_is_not_replayed():
    @asc.jit
    def kernel(address):
        flags = asc.GlobalTensor()
        flags.set_global_buffer(address)
        asc.sync_all(flags, local(16, dtype=asc.int32))

    kernel[2](zeros(16, np.int32))
    with pytest.raises(toprope.KernelError, match="launch-contract"):
        kernel[2](np.ones(16, np.int32))


@pytest.mark.parametrize(
    ("flushes", "cached_before", "invalidates", "cause"),
    [
        (True, False, False, None),
        (True, True, True, None),
        (False, False, True, "can still be in the data cache"),
        (True, True, False, "older copy"),
    ],
)
def test_a_scalar_store_reaches_another_core_only_through_flushes(flushes, cached_before, invalidates, cause):
    def body(x, y):
        if asc.get_block_idx() == 1 and cached_before:
            y.get_value(5)
        asc.sync_all()
        if asc.get_block_idx() == 0:
            y.set_value(0, 1)
            if flushes:
                flush(y[3:])
        asc.sync_all()
        if asc.get_block_idx() == 1:
            if invalidates:
                asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, asc.DcciDst.CACHELINE_OUT, x)
            y.get_value(0)

    found = run(body, cores=2)
    assert [(finding.code, cause in finding.message) for finding in found] == [("scalar-cache", True)] * bool(cause)


def test_a_copy_and_a_scalar_store_share_a_line_only_in_turn():
    def body(first):
        def steps(x, y):
            tile = filled(8)
            if first == "copy":
                asc.data_copy(y[8:], tile, 8)
                settle()
            y.set_value(0, 1)
            if first != "copy":
                flush(y if first == "flushed store" else x)
                settle()
                asc.data_copy(y[8:], tile, 8)

        return steps

    assert [codes(body(first)) for first in ("copy", "flushed store", "store")] == [[], [], ["scalar-cache"]]


@pytest.mark.parametrize("skew", range(0, 16, 3))
def test_lines_count_from_the_start_of_a_host_array_wherever_it_lies(skew):
    def body(y):
        for index in range(16):
            y.set_value(16 * asc.get_block_idx() + index, index)

    assert run(body, zeros()[skew:], cores=4) == []


def test_lines_in_device_memory_count_as_they_stand():
    memory = toprope.to_device(zeros(64))
    assert codes(lambda y: y.set_value(8 * asc.get_block_idx(), 1), memory[8:], cores=2) == []
    assert codes(lambda y: y.set_value(8 * asc.get_block_idx(), 1), memory, cores=2) == ["scalar-cache"]


def test_cores_may_share_reads_atomic_adds_and_a_block_of_padded_stores():
    def body(x, total, y):
        asc.data_copy(tile := local(8), x, 8)
        hand("MTE2_MTE3")
        asc.data_copy_pad(y[3 * asc.get_block_idx() :], tile, exact(3))
        asc.set_atomic_add(asc.float32)
        asc.data_copy(total, tile, 8)
        asc.data_copy(total, tile, 8)
        asc.set_atomic_none()

    total, y = zeros(8), zeros(18)
    assert run(body, np.ones(8, np.float32), total, y, cores=6) == []
    assert (total == 12).all() and (y == 1).all()

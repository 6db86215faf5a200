"""The timing model: against arithmetic done by hand, against published measurements, and against its own laws."""

import csv
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from profiled_kernels import ALL, activity, add_in_ub, global_tensor, loads, local_tensor, profile_of, stream

import toprope
from toprope import asc
from toprope.chips import DEFAULT_CHIP, Pipe
from toprope.engine.timing import estimate

TIMING, MHZ = DEFAULT_CHIP.timing, DEFAULT_CHIP.clock_mhz
BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "timing"
DENSE = (1, 1, 1, 8, 8, 8)


def test_published_measurements():
    """The experiments that are quick to run. The benchmark has them all."""
    rows = {row["id"]: row for row in csv.DictReader((BENCHMARK / "published.csv").read_text().splitlines())}
    experiments = runpy.run_path(BENCHMARK / "experiments.py")
    names = ["add-2", "add-3", "add-4", "add-5", "add-6", "copy-ub-7", "copy-ub-8", "b4-small-local"]
    times = {}
    for name in names:
        chip = experiments["CHIPS"][rows[name]["family"]]
        times[name] = profile_of(experiments["EXPERIMENTS"][name], soc=chip, raises=False).duration_us
    errors = [abs(times[name] / float(rows[name]["duration_us"]) - 1) for name in names]
    assert np.mean(errors) < 0.05 and max(errors) < 0.15
    assert all(times[slow] > times[fast] for slow, fast in experiments["PAIRS"] if {slow, fast} <= times.keys())


@pytest.mark.parametrize(
    ("addresses", "strides", "cycles"),
    [
        ((0x20000, 0, 0x10100), DENSE, 1),
        ((0x10000, 0, 0x4000), DENSE, 2),  # both sources in the same groups
        ((0x10000, 0, 0), DENSE, 1),  # one source, twice
        ((0x4000, 0, 0x10100), DENSE, 1),  # the write slips by a repeat
        ((0x4100, 0, 0x10100), DENSE, 1),  # or need not
        ((0x20000, 0, 0x10100), (16, 1, 1, 1, 8, 8), 8),  # eight writes to one group
        ((0x20000, 0, 0x10100), (2, 1, 1, 16, 8, 8), 1),
        ((0x20000, 0, 0x10100), (4, 1, 1, 1, 8, 8), 2),
    ],
)
def test_banks_give_the_manuals_cycles_for_a_repeat(addresses, strides, cycles):
    adds = activity(profile_of(add_in_ub[1], addresses, strides, raises=False), "add")
    assert adds.time_us * MHZ / 100 == pytest.approx(TIMING.vector_start_cycles + 64 * cycles, rel=1e-3)
    assert adds.conflict_us * MHZ / 100 == pytest.approx(64 * (cycles - 1))


@pytest.mark.parametrize("tile", [4096, 4104])
def test_slow_instructions_take_the_manuals_rate_and_leave_the_banks_time(tile):
    exps = activity(profile_of(stream, 1, tile), "exp")  # 32 elements a cycle
    assert exps.time_us * MHZ / 16 == pytest.approx(TIMING.vector_start_cycles + 2 * -(-tile // 64), rel=1e-3)


def test_a_second_buffer_hides_the_copies_behind_the_arithmetic():
    single, double = (profile_of(lambda n=buffers: stream(tiles=200, buffers=n, passes=6)) for buffers in (1, 2))
    busy = single.pipe_times_us
    assert single.core_time_us == pytest.approx(busy[Pipe.MTE2] + busy[Pipe.V], rel=0.03)
    assert double.core_time_us == pytest.approx(busy[Pipe.V], rel=0.03)


def test_cores_share_hbm():
    starts, whole = range(0, 1 << 18, 1 << 14), (1, 1 << 16)
    one, many = (loads(starts, whole, cores=cores, share=1 << 18) for cores in (1, 48))
    at_peak = 48 * (1 << 20) / DEFAULT_CHIP.hbm_bytes_per_ns / 1000
    assert many.hbm_us == pytest.approx(at_peak, rel=0.01)
    assert 2 * one.duration_us < at_peak < many.duration_us < 1.4 * at_peak


def test_l2_serves_a_second_reading_unless_it_is_turned_off():
    cached, uncached = (activity(loads([0, 4096] * 4, (1, 16384), cached=on), "copy in") for on in (True, False))
    assert (cached.hbm_bytes, uncached.hbm_bytes) == (2 * 16384, 8 * 16384)
    assert cached.repeated_bytes == uncached.repeated_bytes == 6 * 16384
    assert cached.time_us < uncached.time_us


def test_l2_forgets_what_does_not_fit():
    starts = [*range(0, 30 << 20, 1 << 15)] * 2  # 120 MiB
    small, large = (activity(loads(starts, (1, 1 << 17), soc=chip), "copy in") for chip in ("910B4", "910B1"))
    assert (small.hbm_bytes, large.hbm_bytes) == (small.size, large.size // 2)


def test_bursts_that_straddle_lines_cost_more():
    aligned, odd = (activity(loads([start], (64, 512, 3584)), "copy in") for start in (0, 1))
    assert (aligned.split_bursts, odd.split_bursts) == (0, 64)
    assert odd.time_us > 1.3 * aligned.time_us


def test_a_scalar_loop_pays_for_each_access_and_each_cache_line():
    @asc.jit
    def gather(x):
        x, local = global_tensor(x), local_tensor()
        for index in range(10_240):
            local.set_value(index, x.get_value(index))

    profile = profile_of(gather[2], np.zeros(10_240, np.float32))
    reads, writes = activity(profile, "scalar read"), activity(profile, "scalar write")
    assert reads.times == writes.times == 20_480 and profile.slice_count < 2000
    assert writes.time_us * MHZ == pytest.approx(20_480 * TIMING.scalar_access_cycles, rel=1e-3)
    misses_ns = 80 * TIMING.hbm_latency_ns + (2 * 640 - 80) * TIMING.l2_latency_ns
    assert reads.time_us - writes.time_us == pytest.approx(misses_ns / 1000, rel=1e-3)


def test_blocks_beyond_the_cores_wait_their_turn():
    profile = profile_of(add_in_ub[100], (0x20000, 0, 0x10100), DENSE, 10)
    starts, ends = profile.block_spans_us.T
    assert profile.cores == 48 and np.array_equal(starts[48:], ends[:52])


@pytest.mark.parametrize("how", ["barrier", "flags", "polling"])
def test_a_core_waits_for_the_slowest(how):
    @asc.jit
    def meet(flag):
        core, local, flag = asc.get_block_idx(), local_tensor(), global_tensor(flag)
        for _ in range(1 + 100 * core):
            asc.duplicate(local, 1.0, 16384)
        asc.pipe_barrier(ALL)
        if how == "barrier":
            asc.sync_all()
        elif how == "flags":
            asc.cross_core_set_flag(1, 0, asc.PipeID.PIPE_V)
            asc.cross_core_wait_flag(1)
        elif core:
            asc.data_copy(flag, local, 8)
        else:
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, flag)
            while not flag.get_value(0):
                asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, flag)

    profile = profile_of(meet[2], np.zeros(8, np.float32))
    work = 101 * (TIMING.vector_start_cycles + 256) / MHZ
    assert work < profile.block_times_us[0] < work + 3
    assert activity(profile, "wait for cores").time_us > 0.7 * work


def test_a_launch_with_findings_is_timed_even_to_a_deadlock():
    @asc.jit
    def stuck(x):
        asc.data_copy(local_tensor(), global_tensor(x)[-64:], 4096)
        asc.set_flag(asc.HardEvent.MTE2_V)
        asc.wait_flag(asc.HardEvent.MTE2_V)
        if asc.get_block_idx():
            asc.sync_all()

    with toprope.session(profile=True, raises=False) as session, pytest.raises(toprope.KernelError):
        stuck[3](np.zeros(8, np.float32))
    assert {finding.code for finding in session.findings} >= {"out-of-bounds", "deadlock"}
    assert 2 < session.launches[0].duration_us < 4 and (session.launches[0].profile.block_times_us > 0).all()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(1, 512), st.integers(1, 50), st.integers(1, 3), st.integers(1, 40))
def test_pipes_run_in_order_and_after_what_they_wait_for(cores, blocks, tiles, buffers, passes):
    profile = profile_of(stream, cores, 8 * blocks, tiles, buffers, passes)
    names = np.array([one.name for one in profile.activities])[profile.timeline["activity"]]
    for lane in np.unique(profile.timeline["lane"]):
        slices = profile.timeline[profile.timeline["lane"] == lane]
        assert (slices["start_us"][1:] >= slices["end_us"][:-1]).all()
    copies_in, exps, copies_out = (profile.timeline[names == name] for name in ("copy in", "exp", "copy out"))
    assert len(copies_in) == len(copies_out) == len(exps) // passes == cores * tiles
    assert (copies_in["end_us"] <= exps["start_us"][::passes]).all()
    assert (exps["end_us"][passes - 1 :: passes] <= copies_out["start_us"]).all()
    refills, reads = copies_in["start_us"].reshape(cores, -1), exps["end_us"][passes - 1 :: passes].reshape(cores, -1)
    assert (refills[:, buffers:] >= reads[:, :-buffers]).all()
    assert max(profile.hbm_us, profile.l2_us, copies_out["end_us"].max()) < profile.duration_us


def test_many_launches_keep_their_totals_and_few_timelines(monkeypatch):
    monkeypatch.setattr(estimate, "MAX_SLICES", 50)
    with toprope.session(profile=True) as session:
        for _ in range(20):
            stream(cores=2)
    profiles = [launch.profile for launch in pickle.loads(pickle.dumps(session.launches))]
    assert [len(profile.timeline) > 0 for profile in profiles] == [True] * 16 + [False] * 4
    assert len(profiles[0].timeline) <= 50 < profiles[0].slice_count
    assert set(profiles[0].timeline["lane"] // 4) == {0, 1}
    assert len({profile.duration_us for profile in profiles}) == 1

"""The checks that need something of the C++ front end: raw and uncached polls, the launch contract and tilings."""

import contextlib

import numpy as np
import pytest

import toprope
from toprope.cxx.folders.kernels import branch_keys
from toprope.cxx.kernels import load_kernel
from toprope.engine.memory import Role, Span

SOURCE = """
#include "kernel_operator.h"
using namespace AscendC;
struct Case { int32_t number, writer; };
enum { RAW_POLL, DIRECT_POLL, ONE_LOOK, DIRECT_STORES, BARRIER };

extern "C" __global__ __aicore__ void kernel(GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA_WITH_STRUCT(Case, what, tiling);
    auto *flag = (__gm__ int32_t*)y, *data = flag + 16, *result = flag + 32;
    GlobalTensor<int32_t> all;
    all.SetGlobalBuffer(flag);
    if (what.number == DIRECT_STORES) return WriteGmByPassDCache(flag + GetBlockIdx(), 1);
    if (what.number == BARRIER) return SyncAll();
    if (GetBlockIdx() == what.writer) {
        WriteGmByPassDCache(data, 7);
        WriteGmByPassDCache(flag, 1);
        return;
    }
    while (what.number == RAW_POLL && *(volatile __gm__ int32_t*)flag != 1)
        DataCacheCleanAndInvalid<int32_t, CacheLine::SINGLE_CACHE_LINE>(all);
    while (what.number != RAW_POLL && ReadGmByPassDCache(flag) != 1 && what.number != ONE_LOOK) {}
    *result = *data;
}
"""
RAW_POLL, DIRECT_POLL, ONE_LOOK, DIRECT_STORES, BARRIER = range(5)


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    file = tmp_path_factory.mktemp("kernel") / "kernel.cpp"
    file.write_text(SOURCE)
    kernel = load_kernel(file, "kernel", batch_mode=False)

    def run(number, writer=0, order=1):
        y, workspace = np.zeros((2, 48), np.int32)
        rest = [Span(0, workspace.nbytes, role=Role.WORKSPACE, name="workspace"), np.int32([number, writer]).tobytes()]
        with toprope.session(raises=False) as session, contextlib.suppress(toprope.KernelError):
            kernel.prepare(2, Span(0, y.nbytes), *rest[::order]).bind([y.ctypes.data, workspace.ctypes.data])()
        return y, {(finding.code, finding.severity) for finding in session.findings}

    return run


@pytest.mark.parametrize("writer", [0, 1])
def test_a_poll_orders_and_a_single_look_does_not(launch, writer):
    for case in (RAW_POLL, DIRECT_POLL):
        y, found = launch(case, writer)
        assert (y[::16].tolist(), found) == ([1, 7, 7], set())
    assert launch(ONE_LOOK, writer)[1] == {("cross-core-race", "error")}


def test_a_poll_that_nobody_answers_is_a_deadlock(launch):
    assert launch(DIRECT_POLL, writer=2)[1] == {("deadlock", "error")}


def test_stores_that_bypass_the_cache_may_share_a_line(launch):
    y, found = launch(DIRECT_STORES)
    assert (y[:3].tolist(), found) == ([1, 1, 0], set())


def test_a_barrier_without_batch_scheduling_is_suspect(launch):
    assert launch(BARRIER)[1] == {("launch-contract", "warning")}


def test_the_workspace_and_the_tiling_swapped(launch):
    assert launch(BARRIER, order=-1)[1] == {("tiling-mismatch", "error")}


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        ("if (TILING_KEY_IS(0)) {} else if (TILING_KEY_IS( 101UL )) {}", {0, 101}),
        ("#define HALF (2)\n#define HALF 3\nTILING_KEY_IS(HALF)", {2, 3}),
        ("TILING_KEY_IS(1) TILING_KEY_IS(ELSEWHERE)", set()),
        ("TILING_KEY_IS(1) TILING_KEY_IS(BASE + 1)", set()),
        ("TILING_KEY_IS(1) TILING_KEY_IS(KEY(2))", set()),
        ("TILING_KEY_IS(1) TILING_KEY_VAR == 2", set()),
    ],
)
def test_the_keys_of_a_kernel_are_known_only_if_all_are(code, keys):
    assert branch_keys(code) == keys

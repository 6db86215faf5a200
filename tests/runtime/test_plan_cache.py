import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.host_kernels import adder, define

import toprope
from toprope import Attr, Input, Output, ops
from toprope.runtime import plan_cache


@pytest.fixture
def configure(monkeypatch):
    def apply(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        plan_cache.reset()

    yield apply
    monkeypatch.undo()
    plan_cache.reset()


def ones(shape=4, dtype="f"):
    return np.ones(shape, dtype)


def test_key_holds_layouts_and_values_but_no_addresses():
    inputs = [Input("x", auto_contiguous=True), Input("n", scalar=True), Input("v", value_depend=True, optional=True)]
    operator = define(lambda *_: None, inputs, [Output("y", follows="x")], [Attr("a", float, 0.0)])
    base = toprope.to_device(ones(8))
    calls = [
        lambda: operator(ones(), 1),
        lambda: operator(ones(5), 1),
        lambda: operator(ones(4, "i4"), 1),
        lambda: operator(ones(8)[::2], 1),
        lambda: operator(base[:4], 1),
        lambda: operator(base[4:], 1),
        lambda: operator(ones(), 1.0),
        lambda: operator(ones(), float("nan")),
        lambda: operator(ones(), 1, ones()),
        lambda: operator(ones(), 1, 2 * ones()),
        lambda: operator(ones(), 1, a=-0.0),
    ]
    for call in calls * 2:
        call()
    assert operator.definition.kernel.prepares == len(calls)
    with toprope.session(soc="910B4"):
        calls[0]()
    for _ in range(2):
        operator(ones(), 1, ones(2049))  # over 8192 bytes of values
    assert operator.definition.kernel.prepares == len(calls) + 3


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"ACLNN_CACHE_LIMIT": "7"}, 7),
        ({"ACLNN_CACHE_LIMIT": "0"}, 0),
        ({"ACLNN_CACHE_LIMIT": "many"}, 10_000),
        ({"ACLNN_CACHE_LIMIT": "99999999999"}, 10_000_000),
    ],
)
def test_limit(configure, settings, limit):
    configure(**settings)
    assert plan_cache.limit() == limit


def test_least_recently_used_plan_goes_first(configure):
    configure(ACLNN_CACHE_LIMIT="2")
    operator, prepares = adder(), []
    for size in (1, 2, 1, 3, 1, 2):
        operator(ones(size), ones(size))
        prepares.append(operator.definition.kernel.prepares)
    assert prepares == [1, 2, 2, 3, 3, 4]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"ACLNN_CACHE_LIMIT": "0"}, [False, False]),
        ({"DISABLE_L2_CACHE": "1"}, [False, False]),
        ({"DISABLE_L2_CACHE": "0"}, [True, False]),
    ],
)
def test_switching_it_off(configure, settings, kept):
    configure(**settings)
    assert [op.prepare(ones(), ones()).plan is op.prepare(ones(), ones()).plan for op in (adder(), ops.add)] == kept


def test_executors_that_share_a_plan_keep_their_own_addresses():
    first, second = (ops.add.prepare(ones() * n, ones(), repeatable=True) for n in (1, 2))
    assert first.plan is second.plan
    first.set_tensor_addr(1, ones() * 10)
    assert (first.run()[0], second.run()[0]) == (11, 3)


def test_eight_threads_share_a_small_cache(configure):
    configure(ACLNN_CACHE_LIMIT="4")

    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(60):
            x = rng.integers(100, size=(rng.integers(1, 7), 40)).astype("f")
            y = rng.integers(100, size=40).astype("f2")
            assert np.array_equal(ops.add(x, y, 2), x + 2 * y)
            executor = ops.mul.prepare(x, x)
            assert np.array_equal(executor.run(), x * x)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)


def test_changing_shapes_hold_memory_flat(configure):
    configure(ACLNN_CACHE_LIMIT="50")

    def blocks_after(sizes):
        for size in sizes:
            executor = ops.add.prepare(ones(size), ones(size))
            assert executor.run(toprope.empty(0, "uint8"))[-1] == 2
        gc.collect()
        return sys.getallocatedblocks()

    warm = blocks_after(range(300, 600))
    assert blocks_after(range(600, 1600)) - warm < 500  # a leak of one object a cycle would be 1000

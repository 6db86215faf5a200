import gc

import numpy as np
import pytest
from runtime.host_kernels import adder, define
from runtime.test_definitions import refused

import toprope
from toprope import Builder, Executor, Input, KernelError, OpDef, Operator, Output, Tensor, asc, ops
from toprope.ops import primitives
from toprope.runtime import device
from toprope.runtime.addresses import PCIE_VARIABLE


def full(value, count=8):
    return np.full(count, value, np.float32)


def composite(function, inputs="x"):
    return Operator(OpDef("Chain", [Input(name) for name in inputs], [Output("out")], compose=function))


def workspace_of(executor):
    return toprope.empty(executor.workspace_size, "uint8")


def test_one_shot_executor_names_where_it_was_made_and_consumed():
    executor = adder().prepare(full(1), full(2))
    assert executor.run().tolist() == [3] * 8
    for call in (
        executor.run,
        executor.destroy,
        executor.make_repeatable,
        lambda: executor.set_tensor_addr(0, full(0)),
    ):
        with refused(561000, "has run") as caught:
            call()
    finding = caught.value.finding
    assert finding.code == "aclnn-sequence"
    assert ["executor.run()" in finding.sites[1].source, ".prepare(" in finding.sites[2].source] == [True, True]


def test_failed_launch_consumes_the_executor():
    executor = define(lambda x, y: 1 / 0, [Input("x")], [Output("y", follows="x")]).prepare(full(0))
    with pytest.raises(ZeroDivisionError):
        executor.run()
    with refused(561000):
        executor.run()


def test_repeatable_executor_sees_new_data_and_workspaces_until_destroyed():
    x = full(1)
    with adder(workspace=64).prepare(x, x, repeatable=True) as executor:
        for value in (1, 5):
            x[:] = value
            assert executor.run(toprope.empty(64, "uint8"))[0] == 2 * value
    with refused(561000, "was destroyed"):
        executor.run(toprope.empty(64, "uint8"))


def test_executor_keeps_its_arrays_alive():
    executor = adder().prepare(full(1, 1 << 20), toprope.to_device(full(2, 1 << 20)))
    gc.collect()
    assert (executor.run() == 3).all()


@pytest.mark.parametrize(
    "make",
    [lambda: adder(workspace=512), lambda: composite(lambda b, x, y: b.call(ops.add, b.call(ops.add, x, x), y), "xy")],
)
def test_bad_workspaces_are_refused_and_change_nothing(make):
    x, out, room = toprope.to_device(full(0, 256)), full(9, 256), toprope.empty(8192, "uint8")
    executor = make().prepare(x, x, out=out)
    size, host = executor.workspace_size, np.zeros(8192, np.uint8)
    cases = [
        (None, None, 161001, "missing"),
        (None, size, 161001, "missing"),
        (None, 0, 161002, f"has 0 bytes, but needs {size:,}"),
        (room[: size - 1], None, 161002, f"needs {size:,}"),
        (room, size - 1, 161002, f"needs {size:,}"),
        (room[4:], None, 161002, "4 bytes past"),
        (host[::2], None, 161002, "contiguous"),
        (host.ctypes.data, size, 161002, "not device memory"),
        (room.address + 8192 - 32, size, 161002, "allocation ends"),
    ]
    for workspace, claimed, code, cause in cases:
        with refused(code, cause) as caught:
            executor.run(workspace, size=claimed)
        assert caught.value.finding.code == "aclnn-workspace"
    assert (out == 9).all()
    assert not executor.run(room[32:]).any()


def test_workspace_may_not_overlap_an_argument():
    x = toprope.to_device(full(1))
    with refused(161002, "overlaps x"):
        adder(workspace=16).prepare(x, full(1)).run(x)


def test_null_foreign_and_short_addresses_are_refused():
    host, out = full(1), full(0)
    short = toprope.to_device(host[:7])
    for address, code, cause in [
        (0, 161001, "no address"),
        (host.ctypes.data, 161002, "not device"),
        (short.address, 161002, "ends after 28"),
    ]:
        executor = adder().prepare(Tensor.at(address, 8, "float32"), host, out=out)
        with refused(code, f"x .*{cause}"):
            executor.run()
    executor.set_tensor_addr(0, (right := toprope.to_device(host)).address)
    assert executor.run()[0] == 2
    with refused(161002, "x reaches bytes 4 to 36 of its storage of 32"):
        adder().prepare(Tensor.at(right.address, 8, "float32", offset=1, storage_shape=8), host)


def test_freed_memory_is_refused_even_by_a_bound_executor():
    x = toprope.to_device(full(1))
    executor = adder().prepare(x, full(1), repeatable=True)
    executor.run()
    x.free()
    with refused(161002, "x is in memory that was freed") as caught:
        executor.run()
    assert caught.value.finding.sites[1].source == "x.free()"


def listed():
    """Slots: a 0, absent 1, parts 2 and 3, none (empty), number 4, b 5; then outputs first 6, rest 7 and 8."""

    def kernel(a, absent, parts, none, number, b, first, rest):
        first[:], rest[0][:], rest[1][:] = a + b + number, parts[0], parts[1]

    inputs = [Input("a"), Input("absent", optional=True), Input("parts", is_list=True), Input("none", is_list=True)]
    inputs += [Input("number", scalar=True), Input("b")]
    operator = define(kernel, inputs, [Output("first", follows="a"), Output("rest", is_list=True, follows="parts")])
    return operator.prepare(full(1), None, [full(2), full(3)], [], 100, full(4), repeatable=True)


@pytest.mark.parametrize(
    ("method", "index", "expected"),
    [
        ("set_tensor_addr", [0], [154, 2, 3]),
        ("set_tensor_addr", [3], [105, 2, 50]),
        ("set_input_tensor_addr", [5], [151, 2, 3]),
        ("set_dynamic_tensor_addr", [2, 0], [105, 50, 3]),
        ("set_dynamic_input_tensor_addr", [2, 1], [105, 2, 50]),
    ],
)
def test_refreshing_inputs(method, index, expected):
    executor = listed()
    executor.run()
    getattr(executor, method)(*index, full(50))
    first, rest = executor.run()
    assert [first[0], rest[0][0], rest[1][0]] == expected


@pytest.mark.parametrize(
    ("method", "index", "expected"),
    [
        ("set_tensor_addr", [6], 105),
        ("set_tensor_addr", [8], 3),
        ("set_output_tensor_addr", [1], 2),
        ("set_dynamic_tensor_addr", [7, 1], 3),
        ("set_dynamic_output_tensor_addr", [1, 0], 2),
    ],
)
def test_refreshing_outputs(method, index, expected):
    executor, out = listed(), full(0)
    getattr(executor, method)(*index, out)
    executor.run()
    assert (out == expected).all()


@pytest.mark.parametrize(
    ("method", "index"),
    [
        *(("set_tensor_addr", [index]) for index in (-1, 1, 4, 9)),
        ("set_input_tensor_addr", [6]),
        ("set_output_tensor_addr", [3]),
        *(("set_dynamic_tensor_addr", index) for index in ([1, 0], [2, 2], [3, 0], [8, 0])),
        ("set_dynamic_input_tensor_addr", [6, 0]),
        ("set_dynamic_output_tensor_addr", [2, 0]),
    ],
)
def test_bad_indices(method, index):
    with refused(161002):
        getattr(listed(), method)(*index, full(0))


def test_bad_replacements_change_nothing():
    executor, room, fixed = listed(), toprope.to_device(full(0, 16)), full(0)
    fixed.flags.writeable = False
    cases = [
        (0, full(0, 7), "needs 32 bytes, but its replacement has 28"),
        (0, full(0).astype(np.int32), "replacement is int32"),
        (0, full(0, 16)[::2], "strides"),
        (0, [0.0] * 8, "expected a NumPy array"),
        (0, room[1:9], "4 bytes past"),
        (0, room.numpy()[1:9], "4 bytes past"),
        (0, room.address + 16, "16 bytes past"),
        (0, room.address + 64, "ends after 0"),
        (0, fixed.ctypes.data, "not device memory"),
        (6, fixed, "read-only"),
    ]
    for index, data, cause in cases:
        with refused(161002, cause):
            executor.set_tensor_addr(index, data)
    with refused(561103):
        executor.set_tensor_addr(0, None)
    assert executor.run()[0][0] == 105
    executor.set_tensor_addr(0, full(0, 9)[1:])  # a host array counts as aligned
    assert executor.run()[0][0] == 104


def test_view_offset_is_added_to_new_storage():
    storage = toprope.to_device(np.arange(16, dtype=np.float32))
    executor = adder().prepare(storage[3:11], full(0), repeatable=True)
    other = toprope.to_device(np.arange(100, 116, dtype=np.float32))
    for data, first in [(other.address, 103), (storage, 3), (other[3:11], 103), (other[8:], 108), (full(7), 7)]:
        executor.set_tensor_addr(0, data)
        assert executor.run().numpy()[0] == first


def test_refreshing_an_in_place_parameter():
    operator = define(lambda x, out: np.add(x, 1, out), [Input("x")], [Output("x", follows="x")])
    first, second, third = full(0), full(10), full(20)
    executor = operator.prepare(first, repeatable=True)
    executor.set_input_tensor_addr(0, second)
    executor.run()
    executor.set_output_tensor_addr(0, third)
    executor.run()
    assert (first[0], second[0], third[0]) == (0, 11, 12)


@pytest.mark.parametrize("setting", ["0", "1"])
def test_pcie_pass_through_keeps_each_tensor_on_its_side(setting, monkeypatch):
    monkeypatch.setenv(PCIE_VARIABLE, setting)
    pinned, more_pinned = (toprope.empty(8, pinned=True) for _ in range(2))
    executor = adder().prepare(pinned, toprope.empty(8), repeatable=True)
    executor.set_tensor_addr(0, more_pinned)
    executor.set_tensor_addr(1, full(0))
    for index, data in [(0, toprope.empty(8)), (1, pinned), (1, pinned.numpy()), (1, pinned.address)]:
        if setting == "1":
            with refused(161002, "pinned"):
                executor.set_tensor_addr(index, data)
        else:
            executor.set_tensor_addr(index, data)


def test_refresh_of_a_composite_reaches_its_views_and_may_alias():
    operator = composite(lambda b, x: primitives.transpose(b, x[1:], (1, 0)))
    x, y = (np.arange(start, start + 90_300, dtype=np.float32).reshape(301, 300) for start in (0, 7))
    executor, expected = operator.prepare(x, repeatable=True), y[1:].T.copy()
    executor.set_tensor_addr(0, y)
    assert np.array_equal(executor.run(), expected)
    executor.set_tensor_addr(1, y[1:])
    executor.run()
    assert np.array_equal(y[1:], expected)


def test_outputs_may_swap_the_inputs():
    swap = OpDef("Swap", [Input("a"), Input("b")], [Output("c"), Output("d")], compose=lambda _, a, b: (b, a))
    a, b = full(1), full(2)
    Operator(swap)(a, b, out=(a, b))
    assert (a[0], b[0]) == (2, 1)


def test_hand_made_executor_reads_its_descriptors_at_launch():
    x, out, other = (toprope.to_device(full(value)) for value in (2, 0, 3))
    builder = Builder()
    builder.copy(primitives.add(builder, primitives.mul(builder, x, x), x), out)
    executor = Executor(builder.finish())
    executor.make_repeatable()
    executor.run(workspace := workspace_of(executor))
    assert out.numpy()[0] == 6
    with refused(161002, "past"):
        executor.move(x[:4], other.address + 4)
    executor.move(x, other.address)
    executor.run(workspace)
    assert out.numpy()[0] == 12


def test_composites_that_cann_cannot_repeat():
    outside = toprope.to_device(full(5))
    copies = composite(lambda b, x: primitives.add(b, x, b.to_device(b.constant(full(5)))))
    for operator, cause in [
        (copies, "copies host data"),
        (composite(lambda b, x: primitives.add(b, x, outside)), "neither"),
    ]:
        assert operator(full(1))[0] == 6
        with refused(561000, cause):
            operator.prepare(full(1), repeatable=True)


def test_workspace_follows_cann_order_and_slot_sizes():
    produce = define(lambda x, a, scratch: None, [Input("x")], [Output("a", follows="x")], workspace=481)

    def chain(builder, x):
        return primitives.mul(builder, builder.call(produce, builder.call(produce, x)), x)

    executor = composite(chain).prepare(full(0, 120), planner="linear")
    assert [buffer[1:] for buffer in executor.layout.buffers] == [(0, 1, 1024), (0, 2, 512), (1, 2, 1024), (1, 3, 512)]
    assert (executor.layout.offsets, executor.workspace_size) == ((0, 1024, 1536, 2560), 3072)
    assert composite(chain).prepare(full(0, 120), planner="max").layout.offsets == (0, 1024, 0, 1536)


@pytest.mark.parametrize("planner", ["best", "max"])
def test_storage_that_is_written_twice_lives_to_its_last_reader(planner):
    def chain(builder, x):
        kept = primitives.add(builder, x, x)
        builder.call(adder(), kept, x, out=kept)
        unrelated = primitives.mul(builder, primitives.mul(builder, x, x), x)
        return primitives.add(builder, kept, unrelated)

    executor = composite(chain).prepare(full(2), planner=planner)
    assert executor.run(workspace_of(executor))[0] == 14


@asc.jit
def copy_scratch_out(x, y, scratch):
    source, out = asc.GlobalTensor(), asc.GlobalTensor()
    source.set_global_buffer(scratch)
    out.set_global_buffer(y)
    local = asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 0, 32)
    asc.data_copy(local, source, 32)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(out.reinterpret_cast(asc.uint8), local, 32)


def test_leftovers_in_a_workspace_do_not_count_as_written():
    operator = define(None, [Input("x")], [Output("y", follows="x")], workspace=32, kernel=copy_scratch_out)
    used = toprope.empty(32, "uint8")
    device.fill(used.address, 0, 32)
    with pytest.raises(KernelError, match="uninitialized"):
        operator.prepare(full(0)).run(used)

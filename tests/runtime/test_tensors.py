import gc

import numpy as np
import pytest
import torch
from runtime.host_kernels import adder
from runtime.test_definitions import refused

import toprope
from toprope import KernelError, Stream, Tensor, ops
from toprope.runtime import device

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def found(code):
    return pytest.raises(KernelError, check=lambda error: [finding.code for finding in error.findings] == [code])


@pytest.mark.parametrize("index", [1, (1, 2, 3), np.s_[:, 1:, ::-2], np.s_[..., None, 2], np.s_[:1, 1:2], np.s_[:, :0]])
def test_views_agree_with_numpy(index):
    view, expected = toprope.to_device(X)[index], np.asarray(X[index])
    assert np.array_equal(view.numpy(), expected)
    assert view.is_contiguous == expected.flags.c_contiguous
    assert np.array_equal(toprope.as_tensor(expected).numpy(), expected)


def test_strides_and_offset_count_elements():
    storage = toprope.to_device(X)
    assert Tensor.at(storage.address, (2, 2), "float32", (1, 4), offset=5).numpy().tolist() == [[5, 9], [6, 10]]
    assert Tensor.at(0, (2, 3), "int8").strides == (3, 1)
    assert Tensor.at(0, (1, 3, 1), "int8", (99, 1, 7)).is_contiguous
    assert Tensor.at(0, 5, "int4").nbytes == 3
    with refused(161002, "reaches bytes 4 to 100"):
        storage.view(24, offset=1)
    with pytest.raises(TypeError):
        storage[[0, 1]]


def test_moving_storage_moves_every_view():
    tensor, other = toprope.to_device(X), toprope.to_device(-X)
    view = tensor[1]
    tensor.storage.move(other.address)
    assert np.array_equal(view.numpy(), -X[1])


def test_exports_share_memory_and_keep_it_alive():
    tensor = toprope.to_device(torch.arange(1 << 18).bfloat16())
    exported, array, address = torch.from_dlpack(tensor), np.asarray(tensor), tensor.address
    del tensor
    gc.collect()
    exported[1] = 7
    assert (exported.dtype, exported.data_ptr(), array[1]) == (torch.bfloat16, address, 7)


def test_results_are_of_the_callers_kind():
    weight = torch.ones(4, dtype=torch.bfloat16, requires_grad=True)
    assert torch.equal(ops.add(weight, weight), torch.full((4,), 2, dtype=torch.bfloat16))
    assert isinstance(ops.add(toprope.to_device(X), X), Tensor)
    assert type(ops.add(X, torch.from_numpy(X))) is np.ndarray


def test_autograd_notices_that_an_output_was_overwritten():
    weight, saved = torch.ones(4, requires_grad=True), torch.ones(4)
    for overwrite in (lambda: ops.add(saved, saved, out=saved), ops.add.prepare(saved, saved, out=saved).run):
        loss = (weight * saved).sum()
        overwrite()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_allocation_and_release_by_address():
    address, pinned = device.malloc(64), device.malloc(64, pinned=True)
    device.fill(pinned, 3, 64)
    device.copy(address, pinned, 64)
    assert Tensor.at(address, 64, "uint8").numpy().tolist() == [3] * 64
    for call in (
        lambda: device.copy(address + 1, pinned, 64),
        lambda: device.fill(0, 0, 1),
        lambda: device.free(address + 32),
        lambda: device.free(pinned),
    ):
        with refused(100000):
            call()
    device.free(address)
    device.free(pinned, pinned=True)
    for call in (lambda: device.free(address), lambda: device.fill(address, 0, 1)):
        with refused(100000, "was freed"):
            call()
    with refused(207001):
        toprope.empty(1 << 40)


def test_undefined_bytes_follow_copies():
    source, target = toprope.empty(16), toprope.to_device(np.zeros(16, "f"))
    source[:8].copy_from(np.ones(8, "f"))
    target.copy_from(source)
    assert ops.add(target[:8], target[:8]).numpy()[0] == 2
    with found("uninitialized"):
        ops.add(target, target)


def pending_sum(stream):
    x, out = toprope.to_device(X), toprope.empty(X.shape)
    adder().prepare(x, x, out=out).run(stream=stream)
    return x, out


def test_host_must_wait_before_it_reads_writes_or_frees():
    with Stream() as stream:
        x, out = pending_sum(stream)
        assert np.array_equal(x.numpy(), X)
        for early in (out.numpy, lambda: x.copy_from(X), lambda: ops.add(out, x)):
            with found("stream-race") as caught:
                early()
            assert ".run(stream=stream)" in caught.value.findings[0].sites[1].source
        with found("use-after-free"):
            x.free()
    assert np.array_equal(out.numpy(), 2 * X)
    x.free()


def test_streams_are_ordered_only_by_events():
    first, second, third = Stream(), Stream(), Stream()
    too_early = first.record()
    _, out = pending_sum(first)
    second.wait(too_early)
    with found("stream-race"):
        toprope.to_device(out, second)
    second.wait(first.record())
    third.wait(second.record())
    result = toprope.to_device(out, third)
    third.record().synchronize()
    assert np.array_equal(result.numpy(), out.numpy())
    toprope.synchronize()


def test_workspace_is_reusable_in_stream_order_only():
    executor, workspace = adder(workspace=64).prepare(X, X, repeatable=True), toprope.empty(64, "uint8")
    with Stream() as stream:
        executor.run(workspace, stream)
        executor.run(workspace, stream)
        with found("stream-race"):
            executor.run(workspace, Stream())


def test_disjoint_parts_of_one_allocation_do_not_race():
    shared = toprope.empty(X.shape)
    with Stream() as first, Stream() as second:
        shared[0].copy_from(X[0], first)
        shared[1].copy_from(X[1], second)
    assert np.array_equal(shared.numpy(), X)

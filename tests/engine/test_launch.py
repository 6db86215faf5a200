"""A launch that goes wrong must leave the device usable."""

import mmap
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import toprope
from toprope import asc
from toprope.engine.cross_core import Contract
from toprope.engine.launch import Launch
from toprope.errors import UsageError


def tensor_at(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def scale(x, y, factor: float, offset):
    local = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 8)
    start = offset + asc.get_block_idx() * 8
    asc.data_copy(local, tensor_at(x)[start:], 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.muls(local, local, factor, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(tensor_at(y + start), local, 8)


def assert_device_works(factor=3.0):
    x, y = np.arange(32, dtype=np.float32), np.zeros(32, np.float32)
    scale[4](x, y, factor, 0)
    np.testing.assert_array_equal(y, x * np.float32(factor))


@pytest.fixture(autouse=True)
def device_still_works():
    yield
    with toprope.session(replay=False):
        assert_device_works()


@pytest.mark.parametrize("failing_block", [0, 2, 3])
def test_an_exception_reaches_the_caller_from_any_block(failing_block):
    @asc.jit
    def kernel():
        asc.set_atomic_add(asc.float32)
        asc.set_flag(asc.HardEvent.V_S, 0)
        if asc.get_block_idx() == failing_block:
            raise KeyError("mine")
        asc.sync_all()

    with pytest.raises(KeyError, match="mine"):
        kernel[4]()


@pytest.mark.parametrize("endless_block", [0, 1])
def test_ctrl_c_ends_an_endless_kernel(endless_block):
    @asc.jit
    def kernel():
        if asc.get_block_idx() == endless_block:
            threading.Timer(0.05, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
            while True:
                pass
        asc.sync_all()

    with pytest.raises(KeyboardInterrupt):
        kernel[2]()


def test_threads_can_launch_at_once():
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(assert_device_works, [float(number % 7) for number in range(200)]))


def test_a_tensor_above_4_gib_is_addressed_correctly():
    x, y = (np.frombuffer(mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE), np.float32) for _ in range(2))
    offset = (1 << 30) + 24
    for value in (1, 2):
        x[offset : offset + 8] = value
        scale[1](x, y, 2.0, np.int64(offset))
        assert y[offset - 1 : offset + 9].tolist() == [0, *[2 * value] * 8, 0]
        assert not y[:64].any()


@pytest.mark.parametrize("cores", [0, -1, 65536, 10**12])
def test_an_absurd_core_count_is_refused(cores):
    with pytest.raises(UsageError, match="1 to 65,535"):
        asc.jit(lambda: None)[cores]()


def test_a_kernel_cannot_launch_another():
    with pytest.raises(UsageError, match="from inside"):
        asc.jit(lambda: assert_device_works(0.125))[1]()


def test_instructions_need_a_launch():
    with pytest.raises(RuntimeError, match="only inside a kernel"):
        asc.pipe_barrier(asc.PipeID.PIPE_V)


def test_printing_follows_c(capsys):
    @asc.jit
    def kernel(x):
        asc.printf("core %ld has %.2f%% %s\\n", asc.get_block_idx(), tensor_at(x).get_value(1), "here")
        asc.dump_tensor(tensor_at(x), 7, 3, asc.ShapeInfo([2, 2]))

    kernel[1](np.arange(4, dtype=np.float16))
    first, head, *rows = capsys.readouterr().out.splitlines()
    assert first == "core 0 has 1.00% here"
    assert head.startswith("DumpTensor: desc=7") and head.endswith("float16, position=GM, dump_size=3")
    assert rows == ["[[0.000000,1.000000],", "[2.000000,-]]"]


def queue():
    made = asc.TQue()
    asc.TPipe().init_buffer(made, 1, 32)
    return made


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: queue().alloc_tensor(8), "given once, to init_buffer"),
        (lambda x: queue().deque(), "takes an element type"),
        (lambda x: asc.data_copy(queue().alloc_tensor(x.dtype), x, 8), "set_global_buffer"),
        (lambda x: tensor_at(x).__setitem__(0, 1), "set_value"),
        (lambda x: list(tensor_at(x)), "get_value"),
        (lambda x: tensor_at(x)[::2], "slice"),
    ],
)
def test_a_beginners_mistake_is_explained(mistake, message):
    with pytest.raises(TypeError, match=message):
        asc.jit(mistake)[1](np.ones(8, np.float32))


def test_a_kernel_called_without_cores_says_how_to_launch_it():
    with pytest.raises(AttributeError, match=r"scale\[cores\]"):
        scale(*np.ones((2, 8), np.float32), 1.0, 0)


def test_an_instruction_that_reads_and_writes_its_tensor_races_once():
    @asc.jit
    def kernel(x):
        local = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 8)
        asc.data_copy(local, tensor_at(x), 8)
        asc.abs(local, local, 8)

    with pytest.raises(toprope.KernelError) as raised:
        kernel[5](np.ones(8, np.float32))
    assert [(finding.code, finding.count) for finding in raised.value.findings] == [("race", 5)]


@pytest.mark.parametrize(
    ("host_tiled", "excess", "severity"), [(False, 32, "error"), (True, 256, "warning"), (True, 288, "error")]
)
def test_a_tiling_may_have_been_told_of_a_smaller_ub(host_tiled, excess, severity):
    def block(_):
        asc.TPipe().init_buffer(asc.TBuf(), asc.TOTAL_UB_SIZE + excess)

    with toprope.session(raises=False) as session:
        Launch("full", 1, [], block, contract=Contract(host_tiled=host_tiled)).run()
    assert [(finding.code, finding.severity) for finding in session.findings] == [("capacity", severity)]


def test_an_overfull_ub_is_one_finding_with_the_total():
    @asc.jit
    def kernel():
        pipe = asc.TPipe()
        pipe.init_buffer(asc.TBuf(), 200_000)
        pipe.init_buffer(asc.TBuf(), 100_000)

    with pytest.raises(toprope.KernelError, match="need 300,000 bytes") as raised:
        kernel[3]()
    assert [(finding.count, len(finding.sites)) for finding in raised.value.findings] == [(3, 2)]


@pytest.mark.parametrize(("host_tiled", "severity"), [(True, "warning"), (False, "error")])
def test_scratch_space_may_lie_in_what_a_device_withholds(host_tiled, severity):
    def block(_number):
        pipe, buffer = asc.TPipe(), asc.TBuf()
        pipe.init_buffer(buffer, 196_608 - 192)
        values = buffer.get(asc.float32)
        asc.duplicate(values, 1.0, 64)
        asc.adv.tanh(values[64:], values, 64)

    with toprope.session(raises=False) as session:
        Launch("full", 1, [], block, contract=Contract(host_tiled=host_tiled)).run()
    assert [(finding.code, finding.severity) for finding in session.findings] == [("capacity", severity)]


def test_a_forgotten_output_is_an_error():
    x, y, z = toprope.Input("x", ["float32"]), *(toprope.Output(name, follows="x") for name in "yz")
    kernel = asc.jit(lambda x, y, z: scale(x, y, 2.0, 0))
    forgetful = toprope.register(
        toprope.OpDef("Forgetful", [x], [y, z], tiling=lambda _: toprope.Tiling(1), kernel=kernel)
    )
    with pytest.raises(toprope.KernelError, match="output z are never written"):
        forgetful(np.ones(8, np.float32))

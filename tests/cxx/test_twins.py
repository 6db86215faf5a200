"""The same kernels in C++ (programs/twins.cpp) and in Python must give the same bits and the same findings."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

import toprope
from toprope import asc
from toprope.cxx import load_kernel
from toprope.cxx.kernels import Shaped
from toprope.engine.memory import Span

SOURCE = Path(__file__).with_name("programs") / "twins.cpp"
TILE = 256
FAULTY = load_kernel(SOURCE, "faulty")


def stage(from_address, to_address, dtype):
    pipe, scratch, x, y = asc.TPipe(), asc.TBuf(), asc.GlobalTensor(), asc.GlobalTensor()
    inbound, outbound = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    x.set_global_buffer(from_address)
    y.set_global_buffer(to_address)
    pipe.init_buffer(inbound, 2, TILE * dtype.size)
    pipe.init_buffer(outbound, 2, TILE * dtype.size)
    pipe.init_buffer(scratch, 3 * TILE * 4)
    return pipe, inbound, outbound, scratch, x, y


@asc.jit
def formula(x, y, size):
    dtype = x.dtype
    _, inbound, outbound, scratch, x, y = stage(x, y, dtype)
    a = scratch.get(asc.float32)
    b, bits = a[TILE:], a[2 * TILE :].reinterpret_cast(asc.uint8)
    for start in range(asc.get_block_idx() * TILE, size, asc.get_block_num() * TILE):
        count = min(TILE, size - start)
        exact = asc.DataCopyExtParams(1, count * dtype.size)
        loaded, out = inbound.alloc_tensor(dtype), outbound.alloc_tensor(dtype)
        asc.data_copy_pad(loaded, x[start:], exact, asc.DataCopyPadExtParams(dtype, True))
        inbound.enque(loaded)
        loaded = inbound.deque(dtype)
        asc.duplicate(a, 1.0, TILE)
        asc.cast(a, loaded, asc.RoundMode.CAST_NONE, count)
        asc.exp(b, a, TILE)
        asc.compare_scalar(bits, b, 1.5, asc.CMPMODE.GT, TILE)
        asc.select(b, bits, b, -2.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, TILE)
        asc.axpy(b, a, 0.3, 50, 4, asc.UnaryRepeatParams())
        asc.mul(b, b, a, [0xAAAAAAAAAAAAAAAA, 0], 2, asc.BinaryRepeatParams(1, 1, 1, 16, 16, 8))
        asc.whole_reduce_max(a, b, 64, 4, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
        asc.block_reduce_sum(a[8:], b, 4, 64, 1, 1, 8)
        asc.adds(b, b, a.get_value(1) + a.get_value(9), TILE)
        asc.set_mask_count()
        asc.set_vector_mask(70, dtype=asc.float32, mode=asc.MaskMode.COUNTER)
        asc.abs(b, b, 0, 1, asc.UnaryRepeatParams(), False)
        asc.set_mask_norm()
        asc.reset_mask()
        asc.cast(out, b, asc.RoundMode.CAST_RINT, count)
        inbound.free_tensor(loaded)
        outbound.enque(out)
        out = outbound.deque(dtype)
        asc.data_copy_pad(y[start:], out, exact)
        outbound.free_tensor(out)


@asc.jit
def faulty(x, y, fault):
    pipe, inbound, outbound, scratch, x, y = stage(x, y, asc.float32)
    start = 0 if fault == 1 else asc.get_block_idx() * TILE
    loaded, out = inbound.alloc_tensor(asc.float32), outbound.alloc_tensor(asc.float32)
    asc.data_copy(loaded, x[start:], TILE - 1 if fault == 2 else TILE)  # @load
    inbound.enque(loaded)
    if fault == 3:
        asc.abs(out, loaded, TILE)  # @early
    loaded = inbound.deque(asc.float32)
    if fault == 4:
        inbound.deque(asc.float32)  # @empty
    asc.abs(out, loaded[int(fault == 5) :], {5: TILE - 8, 6: TILE + 8, 7: 8}.get(int(fault), TILE))  # @compute
    inbound.free_tensor(loaded)  # @free
    if fault == 8:
        asc.abs(out, loaded, TILE)  # @late
    if fault == 9:
        asc.wait_flag(asc.HardEvent.V_S, 2)  # @wait
    if fault == 10:
        asc.set_flag(asc.HardEvent.V_S, 2)  # @set
    if fault == 11:
        pipe.init_buffer(scratch, 200 * 1024)  # @reserve
    outbound.enque(out)
    out = outbound.deque(asc.float32)
    asc.data_copy(y[start + 8 * int(fault == 12) :], out, TILE)  # @store
    outbound.free_tensor(out)


def span(array, name=""):
    return Span(array.ctypes.data, array.nbytes, toprope.dtypes.as_dtype(array.dtype), name=name)


def launch(kernel, cores, x, y, *tiling):
    spans = span(x, "x"), span(y, "y")
    kernel.prepare(cores, *spans, np.array(tiling, np.int32).tobytes()).bind([one.address for one in spans])()


@pytest.mark.parametrize("dtype", [asc.float16, asc.bfloat16])
def test_twins_give_the_same_bits(dtype):
    kernel = load_kernel(SOURCE, f"formula<{dtype.cxx}>")
    for size in (1, 255, 1000, 4099):
        x = np.random.default_rng(size).normal(size=size).astype(dtype.numpy)
        ours, theirs = np.zeros((2, size), dtype.numpy)
        formula[3](x, ours, size)
        launch(kernel, 3, x, theirs, size, 0)
        assert ours.tobytes() == theirs.tobytes()
        assert np.isfinite(ours.astype(np.float32)).all() and ours.any()


def outcome(work):
    x, y = np.linspace(-1, 1, 2 * TILE, dtype=np.float32), np.zeros(2 * TILE, np.float32)
    with toprope.session(raises=False) as session, contextlib.suppress(toprope.KernelError):
        work(x, y)
    marks = [[site.source.partition(" @")[2] for site in finding.sites] for finding in session.findings]
    return [(one.code, one.message, one.count) for one in session.findings], marks, y.tobytes()


FAULTS = """none cross-core-race dropped-tail race queue-misuse misaligned out-of-bounds uninitialized use-after-free
    deadlock flag-misuse capacity out-of-bounds"""


@pytest.mark.parametrize(("fault", "code"), list(enumerate(FAULTS.split())))
def test_twins_give_the_same_findings(fault, code):
    theirs = outcome(lambda x, y: launch(FAULTY, 2, x, y, 0, fault))
    assert theirs == outcome(lambda x, y: faulty[2](x, y, fault))
    assert code in [found for found, _, _ in theirs[0]] if fault else not theirs[0]


def test_a_tensor_list_is_a_table_in_global_memory():
    tensors = [np.full(shape, value, np.float32) for shape, value in (((2, 3), 0.5), ((4, 5), 0.25))]
    y = np.zeros(2, np.float32)
    listed = tuple(Shaped(span(tensor), tensor.shape) for tensor in tensors)
    prepared = load_kernel(SOURCE, "last_lengths").prepare(1, listed, span(y))
    prepared.bind([array.ctypes.data for array in (*tensors, y)])()
    assert y.tolist() == [3.5, 5.25]


def test_a_wrong_number_of_arguments_is_refused():
    with pytest.raises(toprope.AclError, match="3 parameters, but gets 1"):
        FAULTY.prepare(1, None).bind([])()

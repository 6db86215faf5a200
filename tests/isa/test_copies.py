"""Copies, padding, atomics and scalar access, against NumPy's slicing."""

import numpy as np
import pytest
from isa.device import assert_same, awkward

import toprope
from toprope import asc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DTYPES = [asc.int8, asc.uint8, asc.half, asc.bfloat16, asc.int16, asc.uint32, asc.float32, asc.int64, asc.float64]


def over(*dtypes):
    return pytest.mark.parametrize("dtype", dtypes, ids=str)


@pytest.fixture
def rng():
    return np.random.default_rng(15)


@asc.jit
def _kernel(inner, outer, size, body):
    local, image, outside = (
        asc.LocalTensor(inner.dtype, asc.TPosition.VECIN, 0, size),
        asc.GlobalTensor(),
        asc.GlobalTensor(),
    )
    image.set_global_buffer(inner)
    outside.set_global_buffer(outer)
    asc.data_copy(local, image, size)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    body(local, outside)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.set_atomic_none()
    asc.data_copy(image, local, size)


def transfer(body, ub, gm):
    """The contents of a local and of a global tensor after `body`."""
    ub, gm = ub.copy(), gm.copy()
    with toprope.session(replay=False):
        _kernel[1](ub, gm, ub.size, body)
    return ub, gm


def bursts(count, length, pitch, start=0):
    return start + np.arange(count)[:, None] * pitch + np.arange(length)


@over(*DTYPES)
def test_blocks(rng, dtype):
    per_block = 32 // dtype.size
    for _ in range(5):
        ub, gm = awkward(rng, dtype), awkward(rng, dtype)
        count, length, src_gap, dst_gap, start = rng.integers(0, 7, 5).tolist()
        params = asc.DataCopyParams(count, length, src_gap, dst_gap)
        sources, targets = (bursts(count, length * per_block, (length + gap) * per_block) for gap in (src_gap, dst_gap))
        loaded, stored, moved, half = ub.copy(), gm.copy(), ub.copy(), ub.size // 2
        loaded[targets], stored[start + targets], moved[half + targets] = gm[start + sources], ub[sources], ub[sources]
        assert_same(transfer(lambda local, outside: asc.data_copy(local, outside[start:], params), ub, gm)[0], loaded)
        assert_same(transfer(lambda local, outside: asc.data_copy(outside[start:], local, params), ub, gm)[1], stored)
        assert_same(
            transfer(lambda local, _: asc.data_copy(local[half:], local, repeat_params=params), ub, gm)[0], moved
        )


@over(*DTYPES)
@pytest.mark.parametrize("by_register", [False, True])
def test_padding(rng, dtype, by_register):
    per_block = 32 // dtype.size
    for _ in range(5):
        ub, gm, value = awkward(rng, dtype), awkward(rng, dtype), 37 * (dtype.bits < 64)
        count, length, gm_gap, ub_gap, left, right = (
            int(rng.integers(1, top)) for top in (6, 70, 9, 3, per_block, per_block)
        )

        def load(local, outside):
            asc.set_pad_value(value)
            params = asc.DataCopyExtParams(count, length * dtype.size, gm_gap * dtype.size, ub_gap)
            padding = asc.DataCopyPadExtParams(dtype, not by_register, left, right, 0 if by_register else value)
            asc.data_copy_pad(local, outside[3:], params, padding)

        def store(local, outside):
            asc.data_copy_pad(
                outside[3:], local, asc.DataCopyExtParams(count, length * dtype.size, ub_gap, gm_gap * dtype.size)
            )

        padded, whole = (-(-size // per_block) * per_block for size in (left + length + right, length))
        loaded, stored, in_gm = ub.copy(), gm.copy(), bursts(count, length, length + gm_gap, 3)
        loaded[bursts(count, padded, padded + ub_gap * per_block)] = value
        loaded[bursts(count, length, padded + ub_gap * per_block, left)] = gm[in_gm]
        stored[in_gm] = ub[bursts(count, length, whole + ub_gap * per_block)]
        assert_same(transfer(load, ub, gm)[0], loaded)
        assert_same(transfer(store, ub, gm)[1], stored)


def test_a_typed_padding_value_gives_its_bits():
    def load(local, outside):
        asc.set_pad_value(np.float16(1))
        asc.data_copy_pad(local, outside, asc.DataCopyExtParams(1, 2), asc.DataCopyPadParams(False, 0, 1))

    assert transfer(load, np.zeros(16, np.int16), np.ones(16, np.int16))[0].tolist() == [1] + [0x3C00] * 15


@over(asc.int8, asc.int16, asc.int32, asc.half, asc.bfloat16, asc.float32)
@pytest.mark.parametrize(("name", "combine"), [("add", np.add), ("max", np.maximum), ("min", np.minimum)])
def test_atomics(rng, dtype, name, combine):
    ub, gm = (np.where(values == 0, values.dtype.type(1), values) for values in (awkward(rng, dtype) for _ in range(2)))

    def body(local, outside):
        getattr(asc, f"set_atomic_{name}")(dtype)
        asc.data_copy_pad(outside[1:], local, asc.DataCopyExtParams(1, 777 * dtype.size))

    after = transfer(body, ub, gm)[1]
    gm[1:778] = combine(gm[1:778], ub[:777])
    assert_same(after, gm)


@over(*DTYPES)
def test_scalar_access(rng, dtype):
    def body(local, outside):
        for place in range(40):
            inner, outer = local.get_value(place), outside.get_value(place + 1)
            local.set_value(place, outer)
            outside.set_value(place + 1, inner)
        asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, outside)

    ub, gm = awkward(rng, dtype, 64), awkward(rng, dtype, 64)
    after = transfer(body, ub, gm)
    ub[:40], gm[1:41] = gm[1:41].copy(), ub[:40].copy()
    assert_same(np.concatenate(after), np.concatenate([ub, gm]))


def test_slices(rng):
    gm, ub = rng.random((4, 3, 87), np.float32), np.zeros((2, 2, 48), np.float32)
    wide = [asc.SliceInfo(16, 70, 7, 3, 87), asc.SliceInfo(0, 2, 1, 1, 3), asc.SliceInfo(1, 2, 0, 1, 4)]
    packed = [asc.SliceInfo(0, 47, 0, 3, 48), asc.SliceInfo(0, 1, 0, 1, 2), asc.SliceInfo(0, 1, 0, 1, 2)]
    chosen = np.ix_([1, 2], [0, 2], np.r_[16:40, 47:71])
    assert_same(transfer(lambda local, outside: asc.data_copy(local, outside, packed, wide, 3), ub, gm)[0], gm[chosen])
    after = transfer(lambda local, outside: asc.data_copy(outside, local, wide, packed, 3), ub, gm)[1]
    gm[chosen] = 0
    assert_same(after, gm)


@over(asc.int8, asc.half, asc.float32)
def test_nd_to_nz(rng, dtype):
    per_block = 32 // dtype.size
    gm, ub = awkward(rng, dtype, 2 * 5 * 100).reshape(2, 5, 100), np.ones((2, 12, 7, per_block), dtype.numpy)
    params = asc.Nd2NzParams(2, 5, 75, 500, 100, 7, 1, ub[0].size)
    after = transfer(lambda local, outside: asc.data_copy(local, outside, params), ub, gm)[0]
    padded = np.pad(gm[..., :75], [(0, 0), (0, 0), (0, -75 % per_block)]).reshape(2, 5, -1, per_block)
    ub[:, : padded.shape[2], :5] = padded.swapaxes(1, 2)
    assert_same(after, ub)


@over(asc.half, asc.float32)
def test_nz_to_nd(rng, dtype):
    ub, gm = awkward(rng, dtype, 2 * 512).reshape(2, 4, 8, 16), np.ones((2, 6, 50), dtype.numpy)
    params = asc.Nz2NdParamsFull(2, 5, 48, 2, 8, 50, 300)
    after = transfer(lambda local, outside: asc.data_copy(outside, local, params), ub, gm)[1]
    gm[:, :5, :48] = ub[:, :3, :5].swapaxes(1, 2).reshape(2, 5, 48)
    assert_same(after, gm)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (lambda local, outside: asc.data_copy(local, outside, 9), "dropped-tail"),
        (lambda local, outside: asc.data_copy(local[1:], outside, 8), "misaligned"),
        (lambda local, outside: asc.data_copy(local, outside, asc.DataCopyParams(4096, 1)), "bad-argument"),
        (lambda local, outside: asc.data_copy(local, outside, asc.Nd2NzParams(4095, 16384, 65535)), "bad-argument"),
        (lambda local, outside: asc.data_copy(outside, local, asc.Nz2NdParamsFull(1, 1, 8)), "bad-argument"),
        (lambda local, outside: asc.data_copy_pad(local, outside, asc.DataCopyExtParams(1, 4)), "uninitialized"),
        (lambda local, outside: asc.set_atomic_add(asc.uint32) or asc.data_copy(outside, local, 8), "bad-argument"),
    ],
)
def test_findings(body, code):
    with pytest.raises(toprope.KernelError) as caught:
        transfer(body, np.zeros(64, np.float32), np.zeros(64, np.float32))
    assert [finding.code for finding in caught.value.findings] == [code]

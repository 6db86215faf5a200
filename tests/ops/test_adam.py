import ml_dtypes
import numpy as np
import pytest

import toprope
from toprope.ops import adam_apply_one_with_decay_assign as adam

F32, F16, BF16 = np.float32, np.float16, ml_dtypes.bfloat16
DTYPES = [F32, F16, BF16]


def expected(*inputs):
    """In float64, which is wide enough for each step to round once, to the type that the kernel computes in."""
    dtype = inputs[0].dtype
    g, v, m, p, lr, c0, c1, c2, c3, c4, eps = (x.astype(np.float64) for x in inputs)

    def r(exact):
        return exact.astype(F16 if dtype == F16 else F32).astype(np.float64)

    with np.errstate(all="ignore"):
        new_v, new_m = r(r(r(g * g) * c3) + r(v * c2)), r(r(m * c0) + r(g * c1))
        new_p = r(p - r(r(r(new_m / r(r(np.sqrt(new_v)) + eps)) + r(p * c4)) * lr))
        return [x.astype(F32).astype(dtype) for x in (new_v, new_m, new_p)]


def random_inputs(size, dtype, seed=0):
    random = np.random.default_rng(seed)
    values = random.standard_normal((11, size)) * 4.0 ** random.integers(-6, 4, (11, size))
    values[[1, 7, 8]] = abs(values[[1, 7, 8]])
    special = random.random((11, size)) < 0.002
    values[special] = random.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8], special.sum())
    return [row.astype(dtype) for row in values]


def assert_same_bits(actual, wanted):
    for ours, theirs in zip(actual, wanted, strict=True):
        is_nan = np.isnan(theirs.astype(F32))
        assert (np.isnan(ours.astype(F32)) == is_nan).all()
        assert ours[~is_nan].tobytes() == theirs[~is_nan].tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [0, 1, 7, 513, 1753, 4099, 200_003])
def test_first_and_repeated_launches_give_numpys_bits_and_spare_the_neighbours(size, dtype):
    with toprope.session() as session:
        for seed in range(3):
            inputs, frame = random_inputs(size, dtype, seed), np.full((3, size + 40), 7, dtype)
            outputs = tuple(frame[:, 20:-20])
            adam(*inputs, out=outputs)
            assert_same_bits(outputs, expected(*inputs))
            assert (frame[:, :20] == 7).all() and (frame[:, -20:] == 7).all()
    assert session.findings == []
    assert [launch.replayed for launch in session.launches][1:] == [True, True] * bool(size)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [100, 70_001])
def test_the_outputs_may_be_the_inputs(size, dtype):
    inputs = random_inputs(size, dtype)
    for _ in range(3):
        wanted = expected(*inputs)
        adam(*inputs, out=tuple(inputs[1:4]))
        assert_same_bits(inputs[1:4], wanted)


@pytest.mark.parametrize("tuning", [{"buffers": 1}, {"buffers": 3}, {"tile_bytes": 1024, "cores": 8}])
def test_every_tuning_gives_the_same_bits(tuning):
    inputs = random_inputs(30_001, BF16)
    assert_same_bits(adam.tuned(**tuning)(*inputs), expected(*inputs))


@pytest.mark.parametrize(
    ("size", "dtype", "cores", "big_cores", "tile", "small", "big"),
    [
        (512, F32, 1, 0, 3504, (512, 1, 512), (520, 1, 520)),
        (512, F16, 1, 0, 5456, (512, 1, 512), (528, 1, 528)),
        (512, BF16, 1, 0, 4464, (512, 1, 512), (528, 1, 528)),
        (513, F32, 1, 0, 3504, (520, 1, 520), (528, 1, 528)),
        (513, F16, 1, 0, 5456, (528, 1, 528), (544, 1, 544)),
        (513, BF16, 1, 0, 4464, (528, 1, 528), (544, 1, 544)),
        (100000, F32, 48, 20, 3504, (2080, 1, 2080), (2088, 1, 2088)),
        (100000, F16, 48, 10, 5456, (2080, 1, 2080), (2096, 1, 2096)),
        (100000, BF16, 48, 10, 4464, (2080, 1, 2080), (2096, 1, 2096)),
        (16777216, F32, 48, 32, 3504, (349520, 100, 2624), (349528, 100, 2632)),
        (16777216, F16, 48, 16, 5456, (349520, 65, 336), (349536, 65, 352)),
        (16777216, BF16, 48, 16, 4464, (349520, 79, 1328), (349536, 79, 1344)),
    ],
)
def test_one_buffer_gives_canns_tiling(size, dtype, cores, big_cores, tile, small, big):
    tiling = adam.tuned(buffers=1, tile_bytes=None, cores=None).tile(*[np.empty(size, dtype)] * 11)
    data = tiling.data
    assert (tiling.cores, data.big_cores, data.tile) == (cores, big_cores, tile)
    assert [(share.elements, share.tiles, share.last_tile) for share in (data.small, data.big)] == [small, big]


def test_it_double_buffers_by_default_and_needs_no_workspace():
    inputs = random_inputs(100_000, F32)
    assert adam.tile(*inputs).data.buffers == 2
    assert adam.prepare(*inputs).workspace_size == 0


@pytest.mark.parametrize(
    ("place", "odd_one", "name"),
    [
        (3, np.ones(9, F32), "input3"),
        (10, np.ones(8, F16), "add2_y"),
        (12, np.ones(7, F32), "output1"),
        (13, np.ones(8, BF16), "output2"),
    ],
)
def test_a_mismatch_is_named_and_nothing_is_written(place, odd_one, name):
    tensors = [np.ones(8, F32) for _ in range(14)]
    tensors[place] = odd_one
    with pytest.raises(toprope.AclError, match=name):
        adam(*tensors[:11], out=tuple(tensors[11:]))
    assert all((tensor == 1).all() for tensor in tensors)

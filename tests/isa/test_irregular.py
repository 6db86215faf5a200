"""Gathering, filling, transposing and sorting, against NumPy's indexing."""

import numpy as np
import pytest
from isa.device import ROOM, assert_same, awkward, findings, places, random_mask, run

import toprope
from toprope import asc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WORDS = [asc.float16, asc.bfloat16, asc.float32, asc.int16, asc.uint16, asc.int32, asc.uint32]
FLOATS = [asc.float16, asc.float32]


def over(*dtypes):
    return pytest.mark.parametrize("dtype", dtypes, ids=str)


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def draw(rng, *ranges):
    return [int(rng.integers(*bounds)) for bounds in ranges]


@over(*WORDS)
def test_gather(rng, dtype):
    for _ in range(8):
        before, src, picks = awkward(rng, dtype), awkward(rng, dtype), rng.integers(0, 3000, ROOM // 4)
        (mask, on), offsets = random_mask(rng, 256 // dtype.size), (picks * dtype.size).astype(np.uint32)
        base, count, repeats, stride = draw(rng, (0, 99), (0, 999), (0, 9), (8, 12))

        def body(dst, src, offsets):
            asc.gather(dst, src, offsets, base * dtype.size, count)
            asc.gather(dst[1024:], src, offsets, base * dtype.size, mask, repeats, stride)

        expected, fetched = before.copy(), src[base + picks]
        expected[:count] = fetched[:count]
        lanes = fetched[: repeats * len(on)].reshape(repeats, len(on))
        expected[1024 + places(dtype.bits, len(on), repeats, 1, stride)[:, on]] = lanes[:, on]
        assert_same(run(body, before, src, offsets)[0], expected)


@over(asc.uint16, asc.uint32)
def test_gatherb(rng, dtype):
    for block in range(4):
        before, src, picks = awkward(rng, dtype), awkward(rng, dtype), rng.integers(0, 500, 72)
        params, lanes = asc.GatherRepeatParams(block, 25), 256 // dtype.size
        after, *_ = run(lambda *tensors: asc.gatherb(*tensors, 9, params), before, src, picks.astype(np.uint32) * 32)
        before[places(dtype.bits, lanes, 9, block or 1, 25)] = src.reshape(-1, lanes // 8)[picks].reshape(9, lanes)
        assert_same(after, before)


@over(*WORDS)
def test_gather_mask(rng, dtype):
    fixed = [None, (2, 0), (2, 1), (4, 0), (4, 1), (4, 2), (4, 3), (1, 0)]
    for pattern in [*range(8), 0] * 3:
        before, src, bits = awkward(rng, dtype), awkward(rng, dtype), rng.random(4096) < 0.6
        counts, mask, block, repeats, stride, bits_stride = draw(rng, (0, 2), (1, 400), (0, 4), (1, 6), (0, 12), (0, 3))
        lanes, kept = mask if counts else 256 // dtype.size, []
        params = asc.GatherMaskParams(block, repeats, stride, bits_stride)
        words = np.packbits(bits, bitorder="little").view(f"u{dtype.size}")

        def body(dst, src, words):
            kept.append(asc.gather_mask(dst, src, pattern or words, bool(counts), mask, params))
            kept.append(asc.get_gather_mask_remain_count())

        after, *_ = run(body, before, src, words)
        on = bits[places(1, lanes, repeats, 1, bits_stride)]
        if pattern:
            on[:] = np.arange(lanes) % fixed[pattern][0] == fixed[pattern][1]
        before[: on.sum()] = src[places(dtype.bits, lanes, repeats, block, stride)][on]
        assert kept == [on.sum()] * 2
        assert_same(after, before)


@over(*FLOATS, asc.int16, asc.int32)
def test_create_vec_index(rng, dtype):
    for _ in range(12):
        before, (mask, on) = awkward(rng, dtype), random_mask(rng, 256 // dtype.size)
        first, count, repeats, block = draw(rng, (-500, 500), (0, 999), (0, 9), (1, 4))

        def body(dst):
            asc.create_vec_index(dst, first, count)
            asc.create_vec_index(dst[1024:], first, mask, repeats, block, 30)

        (after,) = run(body, before)
        before[:count] = first + np.arange(count)
        numbers = first + np.arange(repeats * len(on)).reshape(repeats, len(on))
        before[1024 + places(dtype.bits, len(on), repeats, block, 30)[:, on]] = numbers[:, on]
        assert_same(after, before)


@over(*WORDS)
@pytest.mark.parametrize(("block", "stride"), [(1, 8), (2, 17), (9, 1)])
def test_brcb(rng, dtype, block, stride):
    before, src, lanes = awkward(rng, dtype), awkward(rng, dtype, 72), 256 // dtype.size
    after, _ = run(lambda dst, src: asc.brcb(dst, src, 9, asc.BrcbRepeatParams(block, stride)), before, src)
    before[places(dtype.bits, lanes, 9, block, stride)] = np.repeat(src, lanes // 8).reshape(9, lanes)
    assert_same(after, before)


@over(asc.float16, asc.int16, asc.uint16)
def test_transpose_in_place(rng, dtype):
    matrix = awkward(rng, dtype, 256).reshape(16, 16)
    assert_same(run(lambda x: asc.transpose(x, x), matrix)[0], matrix.T.copy())


@over(asc.int8, asc.float16, asc.uint32)
@pytest.mark.parametrize(
    ("kind", "shape", "axes"), [("NCHW2NHWC", (2, 5, 4, 8), (0, 2, 3, 1)), ("NHWC2NCHW", (2, 4, 8, 5), (0, 3, 1, 2))]
)
def test_transpose_planes(rng, dtype, kind, shape, axes):
    src = awkward(rng, dtype, 320).reshape(shape)
    params = asc.TransposeParamsExt(2, 5, 4, 8, asc.TransposeType[f"TRANSPOSE_{kind}"])
    dst, *_ = run(lambda *tensors: asc.transpose(*tensors, params), src, src, np.zeros(0, np.uint8))
    assert_same(dst, src.transpose(axes).copy())


@over(asc.int8, asc.uint8, asc.int16, asc.uint16, *FLOATS, asc.int32, asc.uint32)
@pytest.mark.parametrize("listed", ["tensors", "addresses", "a tensor of addresses"])
def test_trans_data_to_5hd(rng, dtype, listed):
    per_block = 32 // dtype.size
    width = min(16, per_block)
    for repeats in (1, 2, 5):
        before, src = awkward(rng, dtype), awkward(rng, dtype)
        targets, sources = rng.permutation(20)[:16], rng.integers(0, 99, 16)
        dst_half, src_half, stride = draw(rng, (0, 2), (0, 2), (0, 9))
        params = asc.TransDataTo5HDParams(bool(dst_half), bool(src_half), repeats, 20, stride)

        def body(dst, src, table):
            lists = [
                [tensor[block * per_block :] for block in blocks] for tensor, blocks in ((dst, targets), (src, sources))
            ]
            if listed != "tensors":
                lists = [[row.get_phy_addr() for row in rows] for rows in lists]
            if listed == "a tensor of addresses":
                for place, address in enumerate(lists[0] + lists[1]):
                    table.set_value(place, address)
                lists = table, table[16:]
            asc.trans_data_to_5hd(*lists, params, dtype)

        after, *_ = run(body, before, src, np.zeros(0, np.uint64))
        dst_lanes, src_lanes = (np.arange(width) + half * (per_block - width) for half in (dst_half, src_half))
        for repeat in range(repeats) if repeats > 1 else [1]:
            matrix = src.reshape(-1, per_block)[np.ix_(sources + repeat * stride, src_lanes)]
            before.reshape(-1, per_block)[np.ix_(targets + repeat * 20, dst_lanes)] = matrix.T.reshape(16, width)
        assert_same(after, before)


@pytest.mark.parametrize("by_block", [False, True])
def test_bilinear_interpolation(rng, by_block):
    before, src, weights = (rng.normal(size=size).astype(np.float16) for size in (2048, 1600, 96))
    picks, (mask, on) = rng.integers(0, 100, (3, 4, 8)), random_mask(rng, 128)

    def body(dst, src, offsets, weights, work):
        asc.bilinear_interpolation(dst, src, offsets, weights, mask, 4, by_block, 2, 320, 3, work)

    after, *_ = run(body, before, src, picks.astype(np.uint32) * 32, weights, np.zeros(0, np.uint8))
    terms = src.reshape(-1, 16)[picks] * (weights.reshape(3, 4, 8, 1) if by_block else weights[:12].reshape(3, 4, 1, 1))
    sums = terms[:, 0] + terms[:, 1] + terms[:, 2] + terms[:, 3]
    before[places(16, 128, 3, 2, 20)[:, on]] = sums.reshape(3, 128)[:, on]
    assert_same(after, before)


def records(scores, indices):
    words = scores.view(f"u{scores.itemsize}").astype(np.uint32)
    return np.stack([words, indices.astype(np.uint32)], axis=-1).ravel().view(scores.dtype)


def scores_with_ties(rng, dtype, count):
    scores = awkward(rng, dtype, count)
    return np.where(np.isnan(scores), 1, scores)


@over(*FLOATS)
def test_sort32(rng, dtype):
    scores, indices = (
        scores_with_ties(rng, dtype, 32 * 9).reshape(9, 32),
        awkward(rng, asc.uint32, 32 * 9).reshape(9, 32),
    )
    order = np.argsort(-scores, axis=1, kind="stable")
    expected = records(*(np.take_along_axis(column, order, 1) for column in (scores, indices)))
    after, *_ = run(lambda *tensors: asc.sort32(*tensors, 9), np.ones_like(expected), scores, indices)
    assert after.tobytes() == expected.tobytes()


@over(*FLOATS)
@pytest.mark.parametrize(
    ("lengths", "valid_bit", "suspends", "repeats"),
    [
        ((9, 40, 1, 77), 15, False, 1),
        ((30, 40, 50, 0), 7, True, 1),
        ((5, 8, 0, 0), 3, False, 1),
        ((32,) * 4, 15, False, 3),
    ],
)
def test_mrg_sort(rng, dtype, lengths, valid_bit, suspends, repeats):
    lists = [np.sort(scores_with_ties(rng, dtype, length))[::-1] for length in lengths * repeats]
    scores, starts, per_record, taken = np.concatenate(lists), np.cumsum([0, *lengths]), 8 // dtype.size, []
    order = np.argsort(-scores.reshape(repeats, -1), axis=1, kind="stable") + starts[4] * np.arange(repeats)[:, None]
    order = order.ravel()[: np.isin(order, starts[1:] - 1).argmax() + 1 if suspends else None]

    def body(dst, src):
        sources = asc.MrgSortSrcList(*(src[start * per_record :] for start in starts[:4]))
        asc.mrg_sort(dst, sources, asc.MrgSort4Info(lengths, suspends, valid_bit, repeats))
        taken.extend(asc.get_mrg_sort_result())

    before = awkward(rng, dtype)
    after, _ = run(body, before, records(scores, np.arange(len(scores))))
    before[: len(order) * per_record] = records(scores[order], order)
    assert after.tobytes() == before.tobytes()
    assert taken == np.histogram(order[: starts[4]], starts - 0.5)[0].tolist()


def gather_at(*offsets):
    def body(dst, src, table):
        for place, offset in enumerate(offsets):
            table.set_value(place, offset)
        asc.gather(dst, src, table, 0, len(offsets))

    return body


def sort_and_keep_best(scores):
    def body(dst, src, table):
        asc.duplicate(src[16:], -np.inf, scores - 16)
        asc.create_vec_index(table.reinterpret_cast(asc.int32), 0, 16)
        asc.sort32(dst[32:], src, table, 1)
        asc.data_copy(dst, dst[32:], 16)

    return body


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        (gather_at(0, 60), []),
        (gather_at(0, 64), ["uninitialized"]),
        (gather_at(0, 6), ["misaligned"]),
        (gather_at(0, 2**32 - 4), ["out-of-bounds"]),
        (lambda dst, src, table: asc.gather(dst, src, table, 0, 1), ["uninitialized"]),
        (lambda dst, src, table: asc.gather(dst, src, src, 0, 1), ["bad-argument"]),
        (lambda dst, src, table: asc.gather(dst, src, table, 0, -1), ["bad-argument"]),
        (lambda dst, src, table: asc.gather_mask(dst[16:], src, 1, False, 0, asc.GatherMaskParams(1, 1, 8, 0)), []),
        (lambda dst, src, table: asc.gather_mask(dst[8:], src, 1, False, 0, asc.GatherMaskParams(1, 1, 8, 0)), []),
        (
            lambda dst, src, table: asc.gather_mask(dst, src, 1, False, 0, asc.GatherMaskParams(1, 1, 8, 0)),
            ["uninitialized"],
        ),
        (
            lambda dst, src, table: asc.gather_mask(dst, src, 8, False, 0, asc.GatherMaskParams(1, 1, 8, 0)),
            ["bad-argument"],
        ),
        (
            lambda dst, src, table: asc.gather_mask(dst, src, 7, True, 5000, asc.GatherMaskParams(1, 999, 0, 0)),
            ["out-of-bounds"],
        ),
        (lambda dst, src, table: asc.brcb(dst, src, 3, asc.BrcbRepeatParams()), []),
        (lambda dst, src, table: asc.brcb(dst, src, 256, asc.BrcbRepeatParams()), ["bad-argument"]),
        (lambda dst, src, table: asc.brcb(dst, src, 2, asc.BrcbRepeatParams(1, -8)), ["bad-argument"]),
        (lambda dst, src, table: asc.brcb(dst[1:], src, 1, asc.BrcbRepeatParams()), ["misaligned"]),
        (lambda dst, src, table: asc.transpose(dst, src), ["bad-argument"]),
        (sort_and_keep_best(32), []),
        (sort_and_keep_best(31), ["uninitialized"]),
    ],
)
def test_findings(body, codes):
    assert findings(body, np.zeros(16, np.float32), np.ones(16, np.float32), np.zeros(0, np.uint32)) == codes


@asc.jit
def largest_reversed(x, y):
    outside, pipe = asc.GlobalTensor(), asc.PipeID.PIPE_ALL
    data, mirror, ranked = (asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 1024 * place, 256) for place in range(3))
    offsets = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 4096, 32)
    outside.set_global_buffer(x)
    asc.data_copy(data, outside, 32)
    asc.pipe_barrier(pipe)
    asc.create_vec_index(offsets, -31, 32)
    asc.muls(offsets, offsets, -4, 32)
    asc.gather(mirror, data, offsets.reinterpret_cast(asc.uint32), 0, 32)
    asc.sort32(ranked, data, offsets.reinterpret_cast(asc.uint32), 1)
    asc.gather_mask(mirror[32:], ranked, 1, False, 0, asc.GatherMaskParams(1, 1, 8, 0))
    asc.reduce_max(data, data, ranked, 32)
    asc.brcb(mirror[64:], data, 1, asc.BrcbRepeatParams())
    asc.pipe_barrier(pipe)
    outside.set_global_buffer(y)
    asc.data_copy(outside, mirror, 72)


def test_routines_replay_on_new_data(rng):
    with toprope.session() as session:
        for _ in range(3):
            x, y = rng.random(32, np.float32), np.zeros(72, np.float32)
            largest_reversed[1](x, y)
            assert_same(y, np.concatenate([x[::-1], np.sort(x)[::-1], np.full(8, x.max())]))
    assert [launch.replayed for launch in session.launches] == [False, True, True]

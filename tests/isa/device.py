"""Runs instructions on a UB image, and makes awkward data for them."""

import ml_dtypes
import numpy as np

import toprope
from toprope import asc
from toprope.dtypes import as_dtype

ROOM = 16384  # bytes for each tensor


@asc.jit
def _kernel(memory, size, defined, body):
    whole, outside = asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 0, size), asc.GlobalTensor()
    outside.set_global_buffer(memory)
    for start, length in defined:
        asc.data_copy_pad(whole[start:], outside[start:], asc.DataCopyExtParams(1, length), asc.DataCopyPadParams())
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    body()
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.init_soc_state()
    for start, length in defined:
        asc.data_copy_pad(outside[start:], whole[start:], asc.DataCopyExtParams(1, length))


def run(body, *arrays):
    """Call `body` with a local tensor for each array, and return the tensors' new contents.

    A tensor has ROOM bytes, and is undefined beyond its array.
    """
    memory = np.zeros((len(arrays), ROOM), np.uint8)
    for row, array in zip(memory, arrays, strict=True):
        row[: array.nbytes] = array.ravel().view(np.uint8)

    def with_tensors():
        places = [(as_dtype(array.dtype), ROOM * number) for number, array in enumerate(arrays)]
        body(*(asc.LocalTensor(dtype, asc.TPosition.VECIN, start, ROOM // dtype.size) for dtype, start in places))

    defined = tuple((ROOM * number, array.nbytes) for number, array in enumerate(arrays) if array.size)
    with toprope.session(replay=False):
        _kernel[1](memory, memory.size, defined, with_tensors)
    return [
        row[: array.nbytes].view(array.dtype).reshape(array.shape) for row, array in zip(memory, arrays, strict=True)
    ]


def findings(body, *arrays):
    try:
        run(body, *arrays)
    except toprope.KernelError as error:
        return [finding.code for finding in error.findings]
    return []


def awkward(rng, dtype, count=None):
    """Ordinary numbers, ties, random bit patterns and special values. By default they fill a tensor."""
    dtype = as_dtype(dtype)
    count = ROOM // dtype.size if count is None else count
    patterns = rng.integers(0, 256, count * dtype.size, np.uint8).view(dtype.numpy)
    if dtype.is_float():
        info = ml_dtypes.finfo(dtype.numpy)
        special = [0, -0.0, np.inf, -np.inf, np.nan, info.max, info.min, info.tiny, info.smallest_subnormal, 1, -1]
        kinds = [
            rng.normal(0, 3, count),
            rng.integers(-600, 600, count) / 2,
            rng.choice(np.array(special, float), count),
        ]
    else:
        info = np.iinfo(dtype.numpy)
        kinds = [rng.integers(-9, 9, count), patterns >> rng.integers(0, dtype.bits, count).astype(dtype.numpy)]
        kinds.append(rng.choice(np.array([0, 1, info.min, info.max, info.max - 1], dtype.numpy), count))
    choices = np.stack([patterns, *(kind.astype(dtype.numpy) for kind in kinds)])
    return choices[rng.integers(0, len(choices), count), np.arange(count)]


def assert_same(actual, expected, ulps=0):
    """Equal bit for bit, or within `ulps` steps, except that NaNs may differ."""
    assert actual.dtype == expected.dtype
    actual, expected, bits = actual.ravel(), expected.ravel(), f"i{actual.dtype.itemsize}"
    with np.errstate(all="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    steps = np.abs(actual.view(bits).astype(np.int64) - expected.view(bits).astype(np.int64))
    wrong = np.flatnonzero(((steps > ulps) | (steps < 0)) & ~both_nan)
    assert not wrong.size, f"{wrong.size} differ, at {wrong[:5]}: {actual[wrong[:5]]} for {expected[wrong[:5]]}"


def random_mask(rng, lanes):
    """A mask argument of either kind, and the lanes that it turns on."""
    if rng.random() < 0.5:
        leading = int(rng.choice([lanes, 1, rng.integers(1, lanes + 1), rng.integers(1, lanes + 1)]))
        return leading, np.arange(lanes) < leading
    on = np.repeat(rng.random(lanes) < rng.uniform(0.2, 0.9), rng.choice([1, 2, 16]))[:lanes]
    on[rng.integers(lanes)] = True
    return np.packbits(np.pad(on, (0, 128 - lanes)), bitorder="little").view(np.uint64).tolist(), on


def places(bits, lanes, repeats, block_stride, repeat_stride):
    """The index of each lane of each repeat, for elements of this many bits."""
    per_block = 256 // bits
    block, inside = np.divmod(np.arange(lanes), per_block)
    return (np.arange(repeats)[:, None] * repeat_stride + block * block_stride) * per_block + inside


def random_form(rng, widths):
    """A way to end a call on tensors of these widths in bits, and the indices that it works on in each tensor."""
    lanes, count = 2048 // max(16, *widths), int(rng.choice([0, 1, *rng.integers(2, 1500, 4)]))
    mask, on = random_mask(rng, lanes)
    repeats, dense = int(rng.integers(0, 8)), [lanes * bits // 256 for bits in widths]
    blocks, strides = rng.integers(0, 4, len(widths)).tolist(), rng.integers(0, 12, len(widths)).tolist()
    blocks[0], strides[0] = blocks[0] or 1, 8 * (blocks[0] or 1) + strides[0] % 3  # results must not overlap
    if rng.random() < 0.3:
        blocks, strides = [1] * len(widths), dense
    form = rng.choice(["count", "mask", "mask", "mask set outside", "counter mode", "count set outside"])
    if form.startswith("count") and form != "counter mode":
        blocks, strides = [1] * len(widths), dense
    params = (asc.BinaryRepeatParams if len(widths) == 3 else asc.UnaryRepeatParams)(*blocks, *strides)
    if form.startswith("count"):
        count = min(count, 8 * lanes)
        repeats, on = 8, (np.arange(8 * lanes) < count).reshape(8, lanes)
    on = np.broadcast_to(on, (repeats, lanes))

    def finish(call):
        if form in ("counter mode", "count set outside"):
            asc.set_mask_count()
        if form == "count":
            call(count)
        elif form == "mask":
            call(mask=mask, repeat_times=repeats, repeat_params=params)
        elif form == "counter mode":
            call(count, 1, params)
        elif form == "count set outside":
            asc.set_vector_mask(count, asc.float32, asc.MaskMode.COUNTER)
            call(1, is_set_mask=False) if len(set(widths)) == 1 else call(0, 1, params, False)
        else:
            asc.set_vector_mask(*(mask[::-1] if isinstance(mask, list) else [mask]), asc.float32, asc.MaskMode.NORMAL)
            call(0, repeats, params, False)

    return finish, [
        places(bits, lanes, repeats, *pair)[on] for bits, *pair in zip(widths, blocks, strides, strict=True)
    ]

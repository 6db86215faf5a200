"""Runs library calls on arrays, with auto-sync off, and checks that a replay gives the same bytes."""

import numpy as np

import toprope
from toprope import asc
from toprope.dtypes import as_dtype


class Blank:
    """A tensor that starts undefined. With `kept=False` it is not copied out."""

    def __init__(self, shape, dtype=np.float32, kept=True):
        self.array, self.kept = np.zeros(shape, dtype), kept


def run(body, *operands):
    """Call `body` with a local tensor for each operand, and return the new contents of all."""
    arrays = [operand.array if isinstance(operand, Blank) else operand for operand in operands]
    sizes = [-(-array.nbytes // 32) * 32 for array in arrays]
    places = tuple(
        (as_dtype(array.dtype), sum(sizes[:number]), sizes[number], array.nbytes) for number, array in enumerate(arrays)
    )
    loaded = tuple(not isinstance(operand, Blank) for operand in operands)
    kept = tuple(getattr(operand, "kept", True) for operand in operands)

    @asc.jit
    def kernel(memory):
        outside = asc.GlobalTensor()
        outside.set_global_buffer(memory)
        raw = [asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, start, size) for _, start, size, _ in places]
        for tensor, (_, start, _, used), is_loaded in zip(raw, places, loaded, strict=True):
            if is_loaded:
                asc.data_copy_pad(tensor, outside[start:], asc.DataCopyExtParams(1, used), asc.DataCopyPadParams())
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        body(*(tensor.reinterpret_cast(place[0]) for tensor, place in zip(raw, places, strict=True)))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for tensor, (_, start, _, used), is_kept in zip(raw, places, kept, strict=True):
            if is_kept:
                asc.data_copy_pad(outside[start:], tensor, asc.DataCopyExtParams(1, used))

    first = np.zeros(sum(sizes), np.uint8)
    for array, (_, start, _, used) in zip(arrays, places, strict=True):
        first[start : start + used] = np.ascontiguousarray(array).ravel().view(np.uint8)
    second = first.copy()
    with toprope.session(auto_sync=False) as session:
        kernel[1](first)
        kernel[1](second)
    if session.findings:
        raise toprope.KernelError(session.findings)
    results = [
        [
            memory[start : start + used].view(array.dtype).reshape(array.shape)
            for array, (_, start, _, used) in zip(arrays, places, strict=True)
        ]
        for memory in (first, second)
    ]
    for checked, replayed in zip(*results, strict=True):
        np.testing.assert_array_equal(checked.astype(np.float64), replayed.astype(np.float64))
    return results[0]


def findings(body, *operands):
    try:
        run(body, *operands)
    except toprope.KernelError as error:
        return error.findings
    return []


def codes(body, *operands):
    return [finding.code for finding in findings(body, *operands)]


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(0.3, 2, shape).astype(dtype)


def assert_close(actual, expected):
    """To the precision of the actual values' type."""
    tolerance = {"float16": 2e-3, "bfloat16": 1e-2}.get(actual.dtype.name, 3e-6)
    expected = np.broadcast_to(np.asarray(expected, np.float64), actual.shape)
    np.testing.assert_allclose(actual.astype(np.float64), expected, tolerance, tolerance * np.abs(expected).mean())

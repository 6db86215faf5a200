"""Each family of instructions through Python, beside NumPy: on the first launch, with all checks, and replayed.

    python benchmarks/instructions.py [WORD ...]

A kernel loads its operands once and issues one instruction many times, so the times are those of one call on data in
the cache. NumPy computes the same elements into an existing array where it can. Words choose rows.
"""

import sys
import time
import timeit
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

import toprope
from toprope import asc

CALLS = 400
SIZES = (256, 8192)  # elements
ROOM = 8192  # of each tensor, in 4-byte words
UNDEFINED = 5 * ROOM  # where the words that are not loaded start


@asc.jit
def repeat(memory: Any, result: Any, n: asc.ConstExpr[int], calls: asc.ConstExpr[int], instruction: Any) -> None:
    ub, outside = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 6 * ROOM), asc.GlobalTensor()
    outside.set_global_buffer(memory)
    asc.data_copy(ub, outside, UNDEFINED)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    t = Tensors(ub, n)
    for _ in [None] * calls:
        instruction(t, n)
    asc.init_soc_state()


class Tensors:
    def __init__(self, ub: Any, n: int) -> None:
        self.x, self.y, self.z, self.work = (ub[start * ROOM :] for start in (0, 1, 2, 3))
        self.xh, self.yh, self.zh = (tensor.reinterpret_cast(asc.half) for tensor in (self.x, self.y, self.z))
        self.bits, self.ragged = self.work.reinterpret_cast(asc.uint32), ub[UNDEFINED + 8 - n :]
        self.undefined = ub[UNDEFINED - n // 2 :]
        signed = ub[4 * ROOM :].reinterpret_cast(asc.int32)
        asc.create_vec_index(signed, 1 - n, n)
        asc.muls(signed, signed, -4, n)
        self.offsets = signed.reinterpret_cast(asc.uint32)
        self.rows = [[tensor[16 * row :] for row in range(16)] for tensor in (self.zh, self.xh)]
        self.runs = asc.MrgSortSrcList(*(self.x[start * (n // 4) :] for start in range(4)))


def arrays(n: int) -> SimpleNamespace:
    x, y, z = np.random.default_rng(0).random((3, n), np.float32) + 0.5
    a = SimpleNamespace(x=x, y=y, z=z, xh=x.astype("f2"), yh=y.astype("f2"), zh=z.astype("f2"), on=x > y)
    a.X, a.Y, a.Z, a.order, a.odd = (
        *(array.reshape(-1, 64) for array in (x, y, z)),
        np.arange(n)[::-1].copy(),
        np.arange(64) % 2 == 1,
    )
    return a


def binary(*strides: int) -> asc.BinaryRepeatParams:
    return asc.BinaryRepeatParams(*strides)


TENSORS = asc.SelMode.VSEL_TENSOR_TENSOR_MODE
Row = tuple[Callable[[Any, int], object], Callable[[Any], object]]
ROWS: dict[str, Row] = {
    "add": (lambda t, n: asc.add(t.z, t.x, t.y, n), lambda a: np.add(a.x, a.y, a.z)),
    "add, half": (lambda t, n: asc.add(t.zh, t.xh, t.yh, n), lambda a: np.add(a.xh, a.yh, a.zh)),
    "muls": (lambda t, n: asc.muls(t.z, t.x, 0.5, n), lambda a: np.multiply(a.x, 0.5, a.z)),
    "max": (lambda t, n: asc.max(t.z, t.x, t.y, n), lambda a: np.maximum(a.x, a.y, out=a.z)),
    "exp": (lambda t, n: asc.exp(t.z, t.x, n), lambda a: np.exp(a.x, a.z)),
    "ln": (lambda t, n: asc.ln(t.z, t.x, n), lambda a: np.log(a.x, a.z)),
    "cast to half": (lambda t, n: asc.cast(t.zh, t.x, asc.RoundMode.CAST_RINT, n), lambda a: np.copyto(a.zh, a.x)),
    "add, 50 lanes of 64": (
        lambda t, n: asc.add(t.z, t.x, t.y, 50, n // 64, binary()),
        lambda a: np.add(a.X[:, :50], a.Y[:, :50], a.Z[:, :50]),
    ),
    "add, odd lanes": (
        lambda t, n: asc.add(t.z, t.x, t.y, [0xAAAA_AAAA_AAAA_AAAA, 0], n // 64, binary()),
        lambda a: np.add(a.X, a.Y, a.Z, where=a.odd),
    ),
    "mul by a row": (
        lambda t, n: asc.mul(t.z, t.x, t.y, 64, n // 64, binary(1, 1, 1, 8, 8, 0)),
        lambda a: np.multiply(a.X, a.Y[0], a.Z),
    ),
    "mul by a block": (
        lambda t, n: asc.mul(t.z, t.x, t.y, 64, n // 64, binary(1, 1, 0, 8, 8, 1)),
        lambda a: np.multiply(a.X, a.Y[:, :1], a.Z),
    ),
    "add, half undefined": (lambda t, n: asc.add(t.z, t.x, t.undefined, n), lambda a: np.add(a.x, a.y, a.z)),
    "add, tail undefined": (lambda t, n: asc.add(t.z, t.x, t.ragged, n), lambda a: np.add(a.x, a.y, a.z)),
    "compare": (lambda t, n: asc.compare(t.bits, t.x, t.y, asc.CMPMODE.LT, n), lambda a: np.less(a.x, a.y, a.on)),
    "compare, tail undefined": (
        lambda t, n: asc.compare(t.bits, t.x, t.ragged, asc.CMPMODE.LT, n),
        lambda a: np.less(a.x, a.y, a.on),
    ),
    "select": (lambda t, n: asc.select(t.z, t.bits, t.x, t.y, TENSORS, n), lambda a: np.where(a.on, a.x, a.y)),
    "block_reduce_sum": (
        lambda t, n: asc.block_reduce_sum(t.z, t.x, n // 64, 64, 1, 1, 8),
        lambda a: a.x.reshape(-1, 8).sum(1),
    ),
    "whole_reduce_sum": (lambda t, n: asc.whole_reduce_sum(t.z, t.x, 64, n // 64, 1, 1, 8), lambda a: a.X.sum(1)),
    "whole_reduce_sum, tail undefined": (
        lambda t, n: asc.whole_reduce_sum(t.z, t.ragged, 64, n // 64, 1, 1, 8),
        lambda a: a.X.sum(1),
    ),
    "whole_reduce_max": (
        lambda t, n: asc.whole_reduce_max(t.z, t.x, 64, n // 64, 1, 1, 8),
        lambda a: (a.X.max(1), a.X.argmax(1)),
    ),
    "reduce_sum": (lambda t, n: asc.reduce_sum(t.z, t.x, t.work, n), lambda a: a.x.sum()),
    "reduce_sum, half": (lambda t, n: asc.reduce_sum(t.zh, t.xh, t.yh, n), lambda a: a.xh.sum()),
    "reduce_max": (lambda t, n: asc.reduce_max(t.z, t.x, t.work, n), lambda a: a.x.max()),
    "brcb": (
        lambda t, n: asc.brcb(t.z, t.x, n // 64, asc.BrcbRepeatParams()),
        lambda a: a.x[: a.x.size // 8].repeat(8),
    ),
    "create_vec_index": (lambda t, n: asc.create_vec_index(t.z, 0, n), lambda a: np.arange(a.x.size, dtype="f4")),
    "gather": (lambda t, n: asc.gather(t.z, t.x, t.offsets, 0, n), lambda a: a.x.take(a.order)),
    "gather_mask": (
        lambda t, n: asc.gather_mask(t.z, t.x, 2, False, 0, asc.GatherMaskParams(1, n // 64, 8, 0)),
        lambda a: a.x[1::2].copy(),
    ),
    "trans_data_to_5hd": (
        lambda t, n: asc.trans_data_to_5hd(*t.rows, asc.TransDataTo5HDParams(False, False, n // 256, 16, 16)),
        lambda a: a.xh.reshape(-1, 16, 16).swapaxes(1, 2).copy(),
    ),
    "sort32": (lambda t, n: asc.sort32(t.z, t.x, t.offsets, n // 64), lambda a: a.X[:, :32].argsort(kind="stable")),
    "mrg_sort": (
        lambda t, n: asc.mrg_sort(t.z, t.runs, asc.MrgSort4Info([n // 8] * 4, False, 15)),
        lambda a: a.x[: a.x.size // 2].argsort(kind="stable"),
    ),
    "data_copy in UB": (lambda t, n: asc.data_copy(t.z, t.x, n), lambda a: np.copyto(a.z, a.x)),
}


def microseconds(work: Callable[[], object], number: int = 1) -> float:
    work()
    return min(timeit.repeat(work, timer=time.process_time, number=number, repeat=7)) / number * 1e6


def per_call(instruction: Callable[[Any, int], object], n: int, *, replay: bool) -> float:
    memory, result = np.random.default_rng(0).random(UNDEFINED, np.float32) + 0.5, np.zeros(8, np.float32)
    with toprope.session(replay=replay) as session:
        idle, busy = (microseconds(lambda: repeat[1](memory, result, n, calls, instruction)) for calls in (0, CALLS))
    return (busy - idle) / CALLS if session.launches[-1].replayed == replay else float("nan")


def main(words: list[str]) -> None:
    print(f"{'microseconds a call':<34} elements   first  replay   NumPy  NumPy/first  NumPy/replay")
    for name, (instruction, peer) in ROWS.items():
        for n in SIZES if not words or any(word in name for word in words) else ():
            first, again = (per_call(instruction, n, replay=replay) for replay in (False, True))
            data = arrays(n)
            numpy = microseconds(lambda: peer(data), 100)
            print(f"{name:<34}{n:9}{first:8.2f}{again:8.2f}{numpy:8.2f}{numpy / first:13.2f}{numpy / again:14.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])

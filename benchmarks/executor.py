"""The cost of calling an operator: Adam on 512 elements, beside NumPy and PyTorch eager.

    python benchmarks/executor.py [--cycles N]

With --cycles it also prepares and runs over N changing shapes, and prints the memory in use as it goes.
"""

import argparse
import math
import resource
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import toprope
from toprope import ops

adam = ops.adam_apply_one_with_decay_assign


def formula(sqrt: Any, g: Any, v: Any, m: Any, p: Any, lr: Any, *rest: Any) -> tuple[Any, ...]:
    c0, c1, c2, c3, c4, eps = rest
    v, m = g * g * c3 + v * c2, m * c0 + g * c1
    return v, m, p - (m / (sqrt(v) + eps) + p * c4) * lr


def microseconds(work: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The best of several rounds, taken in turn so that noise falls on all alike."""
    rounds = [{name: timeit.timeit(call, number=300) / 300e-6 for name, call in work.items()} for _ in range(25)]
    return {name: min(times[name] for times in rounds) for name in work}


def small_calls() -> None:
    arrays = list(np.random.default_rng(0).random((11, 512), np.float32))
    tensors = [torch.from_numpy(array) for array in arrays]
    outputs, torch_outputs = adam(*arrays), adam(*tensors)
    executor = adam.prepare(*arrays, out=outputs, repeatable=True)
    workspace = toprope.empty(executor.workspace_size, "uint8")
    assert np.array_equal(executor.run(workspace), formula(np.sqrt, *arrays))
    times = microseconds(
        {
            "NumPy": lambda: formula(np.sqrt, *arrays),
            "PyTorch eager": lambda: formula(torch.sqrt, *tensors),
            "repeatable run": lambda: executor.run(workspace),
            "refresh one input, then run": lambda: (executor.set_tensor_addr(0, arrays[0]), executor.run(workspace)),
            "one call, NumPy arrays": lambda: adam(*arrays),
            "one call, NumPy arrays, out=": lambda: adam(*arrays, out=outputs),
            "one call, PyTorch tensors": lambda: adam(*tensors),
            "one call, PyTorch tensors, out=": lambda: adam(*tensors, out=torch_outputs),
            "prepare (cached), then run": lambda: adam.prepare(*arrays, out=outputs).run(workspace),
        }
    )
    print(f"{'Adam, 512 float32':<34}{'us':>8}{'NumPy/this':>12}{'PyTorch/this':>14}")
    for name, took in times.items():
        print(f"{name:<34}{took:8.1f}{times['NumPy'] / took:12.2f}{times['PyTorch eager'] / took:14.2f}")


def changing_shapes(cycles: int) -> None:
    storage, start = np.ones(100_000, np.float32), time.process_time()
    for cycle in range(cycles):
        shape = [int(digit) + 1 for digit in f"{cycle * 61_803 % 100_000:05}"]  # all differ, in no order
        x = storage[: math.prod(shape)].reshape(shape)
        executor = ops.add.prepare(x, x)
        assert executor.run(toprope.empty(executor.workspace_size, "uint8")).flat[-1] == 2
        if (cycle + 1) % max(1, cycles // 10) == 0:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(
                f"{cycle + 1:>8,} cycles: peak memory {peak:.1f} MiB, {time.process_time() - start:.0f} s", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=0)
    cycles = parser.parse_args().cycles
    small_calls()
    changing_shapes(cycles)

"""What the benchmarks share: timing, data and the table of ratios."""

import gc
import time
from collections.abc import Callable

import ml_dtypes
import numpy as np

DTYPES = {"fp32": np.float32, "fp16": np.float16, "bf16": ml_dtypes.bfloat16}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best(work: Callable[[], object], runs: int = 7, warm_up: int = 2) -> float:
    for _ in range(warm_up):
        work()
    gc.collect()
    return min(seconds(work) for _ in range(runs))


def arrays(count: int, shape: int | tuple[int, ...], dtype: type = np.float32) -> list[np.ndarray]:
    """Seeded values between 0.5 and 1.5, in which no peer meets a slow denormal."""
    random = np.random.default_rng(0)
    return [(random.random(shape, np.float32) + 0.5).astype(dtype, copy=False) for _ in range(count)]


def show(title: str, ours: float, **peers: float) -> None:
    ratios = ", ".join(f"{name} {theirs * 1e3:.4g} ms ({theirs / ours:.2f}x)" for name, theirs in peers.items())
    print(f"{title}: toprope {ours * 1e3:.4g} ms; {ratios}", flush=True)

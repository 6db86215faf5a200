"""How close the workspace planners come to the lower bound, and how long `best` takes.

    python benchmarks/planner.py [FILE.csv ...]

The files are further problems to plan, such as google/minimalloc's `benchmarks/challenging`.
"""

import random
import statistics
import sys
import time
from pathlib import Path

from toprope.report.plan_table import read_buffers
from toprope.runtime.placement import slot_size
from toprope.runtime.planner import Buffer, place


def operator_graph(seed: int, kernels: int | None = None) -> list[Buffer]:
    """Kernels that mostly read recent results and sometimes old ones, with mixed sizes and some scratch."""
    rng = random.Random(seed)
    base = rng.randint(1 << 10, 1 << 22)
    results: list[list[int]] = []
    scratch = []
    for now in range(kernels or rng.randint(5, 60)):
        for _ in range(rng.randint(1, 3) if results else 0):
            age = rng.randrange(min(len(results), 60)) if rng.random() < 0.2 else int(rng.expovariate(0.6))
            results[max(0, len(results) - 1 - age)][1] = now + 1
        if rng.random() < 0.3:
            scratch.append([now, now + 1, rng.choice([16 << 20, rng.randint(1, base)])])
        for _ in range(rng.choice([1, 1, 1, 2])):
            results.append([now, now + 1, int(base * rng.choice([1 / 64, 1 / 4, 1 / 2, 1, 1, 2, 4, rng.random()]))])
    return [Buffer(str(n), lower, upper, slot_size(size)) for n, (lower, upper, size) in enumerate(scratch + results)]


def scattered(count: int, longest: int) -> list[Buffer]:
    rng = random.Random(count)
    starts = [rng.randrange(count) for _ in range(count)]
    return [Buffer(str(n), at, at + rng.randint(1, longest), rng.randint(1, 1 << 20)) for n, at in enumerate(starts)]


def report(title: str, problems: list[list[Buffer]]) -> None:
    best, cann, seconds = [], [], []
    for buffers in problems:
        start = time.process_time()
        layout = place(buffers)
        seconds.append(time.process_time() - start)
        best.append(layout.peak / layout.lower_bound)
        cann.append(place(buffers, "max").peak / layout.lower_bound)
    print(
        f"{title:<42} peak over bound: best {statistics.mean(best):.4f} (worst {max(best):.3f}), "
        f"max {statistics.mean(cann):.2f}; median {statistics.median(seconds) * 1e3:.2f} ms, "
        f"slowest {max(seconds) * 1e3:.0f} ms"
    )


if __name__ == "__main__":
    place(scattered(20, 5))  # loads the native search
    report("200 operator graphs of 5-60 kernels", [operator_graph(seed) for seed in range(200)])
    if sys.argv[1:]:
        report(f"{len(sys.argv) - 1} files", [read_buffers(Path(name)) for name in sys.argv[1:]])
    for count in (10_000, 100_000):
        report(f"{count:,} buffers of an operator graph", [operator_graph(0, count)[-count:]])
        report(f"{count:,} buffers that live up to 200 steps", [scattered(count, 200)])
    report("10,000 buffers that mostly overlap", [scattered(10_000, 10_000)])

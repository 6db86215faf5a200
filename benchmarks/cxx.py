"""Ascend C, all checks on. Name parts to run only those: adam (needs the `peers` extra), scalar, edit."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import arrays, best, seconds, show

SOURCE = Path(__file__).with_suffix(".asc")
TILE = 2048


def run(source, *args):
    command = [sys.executable, "-m", "toprope", "run", source, "--", *map(str, args)]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert "no findings" in done.stderr, done.stderr
    return list(map(float, done.stdout.split()))


def adam(size=1 << 20):
    from adam import triton_seconds

    first, *later = run(SOURCE, "adam", size)
    triton = triton_seconds(arrays(11, size), TILE)
    show(f"Adam in C++, 2^20 fp32, block {TILE}", min(later), triton=triton)
    show("the same, first launch of the process", first, triton=triton)


def scalar(size=1 << 20):
    print(f"GetValue and SetValue: {4 * size / min(run(SOURCE, 'scalar', size)) / 1e6:.1f} million accesses a second")


def edit():
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, SOURCE.name)

        def edit_and_run():
            source.write_text(f"{SOURCE.read_text()}\nlong edited = {time.time_ns()};\n")
            run(source, "adam", 1 << 16)

        edit_and_run()
        print(f"edit to result: {min(seconds(edit_and_run) for _ in range(3)):.2f} s")
        print(f"nothing changed: {best(lambda: run(source, 'adam', 1 << 16), runs=3, warm_up=0):.2f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["adam", "scalar", "edit"]:
        globals()[part]()

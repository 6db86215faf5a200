"""What profiling costs against a checked launch, and the device cycles that it simulates in a second."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import arrays, best

import toprope
from toprope.ops import adam_apply_one_with_decay_assign as adam

SOURCE = Path(__file__).with_name("cxx.asc")


def python_launch(size):
    inputs, outputs = arrays(11, size), tuple(arrays(3, size))

    def launch(profile):
        with toprope.session(replay=False, profile=profile) as session:
            adam(*inputs, out=outputs)
        return session.launches[0].profile

    runs = 5 if size > 1 << 20 else 25
    checked, profiled = (best(lambda: launch(profile), runs) for profile in (False, True))
    profile = launch(True)
    print(
        f"Adam in Python, {size:,} fp32: checked {checked * 1e3:.4g} ms, profiled {profiled * 1e3:.4g} ms "
        f"({profiled / checked:.2f}x); {profile.cycles / profiled:,.0f} core cycles a second, "
        f"{profile.duration_us * profile.chip.clock_mhz / profiled:,.0f} of the {profile.cores} cores together"
    )


def cxx_launch(kernel, size):
    def run(*options):
        command = [sys.executable, "-m", "toprope", "run", SOURCE, *options, "--", kernel, str(size)]
        start = time.perf_counter()
        done = subprocess.run(command, check=True, capture_output=True, text=True)
        return min(map(float, done.stdout.split())), time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        runs = [(run(), run("--profile", folder)) for _ in range(3)]
    (checked, command), (profiled, with_reports) = (
        map(min, zip(*side, strict=True)) for side in zip(*runs, strict=True)
    )
    print(
        f"{kernel} in C++, {size:,} fp32: checked {checked * 1e3:.4g} ms, profiled {profiled * 1e3:.4g} ms "
        f"({profiled / checked:.2f}x); the whole command, with its reports, {with_reports / command:.2f}x"
    )


if __name__ == "__main__":
    for size in (512, 1 << 20, 1 << 24):
        python_launch(size)
    for kernel in ("adam", "scalar"):
        cxx_launch(kernel, 1 << 20)

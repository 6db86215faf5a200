"""The timing model against published measurements of Atlas A2 devices.

python benchmarks/timing/accuracy.py          the errors with the constants in chips.py (about a minute)
python benchmarks/timing/accuracy.py --fit    fit them anew, then again with each family left out (several minutes)
"""

import csv
import sys
from dataclasses import fields, replace
from pathlib import Path
from unittest import mock

import numpy as np
from experiments import CHIPS, EXPERIMENTS, PAIRS, SCALAR_ROWS

import toprope
from toprope.chips import Pipe, Timing
from toprope.engine.timing import estimate

ROWS = {row["id"]: row for row in csv.DictReader(Path(__file__).with_name("published.csv").read_text().splitlines())}

# Every fit starts from these round guesses, and a constant on which its rows say nothing stays there.
GUESSES = {
    "warm_up_ns": 1000,
    "scalar_access_cycles": 10,
    "vector_start_cycles": 25,
    "copy_start_cycles": 16,
    "l2_bytes_per_cycle": 60,
    "hbm_latency_ns": 250,
    "hbm_queue_ns": 100,
    "hbm_write_cost": 1.25,
}
PULL = 0.03  # towards the guesses: a constant that doubles weighs as much as an error of 2% in one row
STEP = 0.03


def record(name):
    """Run an experiment, and keep its log so that other constants can be tried on it."""
    with (
        mock.patch.object(estimate, "estimate", wraps=estimate.estimate) as spy,
        toprope.session(soc=CHIPS[ROWS[name]["family"]], profile=True, raises=False),
    ):
        EXPERIMENTS[name]()
    return spy.call_args.args[0]


def measured_us(name):
    return float(ROWS[name]["duration_us"] or int(ROWS[name]["loop_ticks_50mhz"]) / 50)


def profiles(logs, timing):
    """Only the experiments that time a loop need their timeline."""
    retimed = {name: replace(log, chip=replace(log.chip, timing=timing)) for name, log in logs.items()}
    return {
        name: estimate.estimate(log, 10_000 * bool(ROWS[name]["loop_ticks_50mhz"])) for name, log in retimed.items()
    }


def predicted_us(name, profile):
    if ROWS[name]["loop_ticks_50mhz"]:
        adds = profile.timeline[[profile.activities[number].name == "add" for number in profile.timeline["activity"]]]
        return adds["end_us"].max() - adds["start_us"].min()
    if name == "add-0":
        fixed = (profile.chip.timing.task_ns + profile.chip.timing.warm_up_ns) / 1000
        return fixed + (profile.duration_us - fixed) * 8192 / SCALAR_ROWS
    return profile.duration_us


def predict(logs, timing):
    return {name: predicted_us(name, profile) for name, profile in profiles(logs, timing).items()}


def fit(logs):
    """Least squares on the logarithms of the durations, the vector pipe's times and the constants."""

    def timing(point):
        return Timing(**{name: guess * np.exp(x) for (name, guess), x in zip(GUESSES.items(), point, strict=True)})

    def residuals(point):
        ratios = []
        for name, profile in profiles(logs, timing(point)).items():
            ratios.append(predicted_us(name, profile) / measured_us(name))
            if (vector_us := float(ROWS[name]["vec_us"] or 0)) > 1:  # a shorter one is mostly set-up
                ratios.append(profile.pipe_times_us[Pipe.V] / vector_us)
        return np.array([*np.log(ratios), *PULL * point])

    point = np.zeros(len(GUESSES))
    errors = residuals(point)
    for _ in range(5):
        slopes = np.array([residuals(point + STEP * axis) - errors for axis in np.eye(len(point))]).T / STEP
        move = np.linalg.lstsq(slopes, -errors)[0]
        trials = [(point + share * move, residuals(point + share * move)) for share in (1, 0.4)]
        point, errors = min([(point, errors), *trials], key=lambda trial: trial[1] @ trial[1])
    return timing(point)


def show(columns):
    errors = {
        title: {name: time / measured_us(name) - 1 for name, time in times.items()} for title, times in columns.items()
    }
    print(f"{'':16}{'measured us':>12}" + "".join(f"{title:>22}" for title in columns))
    for name in ROWS:
        cells = (f"{columns[title][name]:13.2f} {errors[title][name]:+8.1%}" for title in columns)
        print(f"{name:16}{measured_us(name):12.2f}{''.join(cells)}")
    for title, times in columns.items():
        print(f"\n{title}:")
        for family in [*CHIPS, "all"]:
            sizes = [abs(error) for name, error in errors[title].items() if family in (ROWS[name]["family"], "all")]
            print(f"  {family:14} mean {np.mean(sizes):5.1%}, worst {max(sizes):5.1%}")
        wrong = [pair for pair in PAIRS if times[pair[0]] <= times[pair[1]]]
        print(f"  {len(PAIRS) - len(wrong)} of {len(PAIRS)} pairs ranked as on the device", *wrong)


def main():
    assert set(GUESSES) == {constant.name for constant in fields(Timing) if constant.metadata["basis"] == "fitted"}
    logs = {name: record(name) for name in ROWS}
    columns = {"as shipped": predict(logs, Timing())}
    if "--fit" in sys.argv:
        fitted = fit(logs)
        print(*(f"{name} = {getattr(fitted, name):.4g}" for name in GUESSES), sep="\n", flush=True)
        columns |= {"fitted anew": predict(logs, fitted), "family left out": {}}
        for family in CHIPS:
            others = {name: log for name, log in logs.items() if ROWS[name]["family"] != family}
            columns["family left out"] |= predict({name: logs[name] for name in logs.keys() - others}, fit(others))
    show(columns)


if __name__ == "__main__":
    main()

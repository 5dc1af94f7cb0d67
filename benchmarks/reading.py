"""Time the loading of a million rows beside pandas' own reader, and print each ratio.

    python -m benchmarks.reading

A time is the least CPU time of a few runs. A CSV file should take at most 3 times as long as `pd.read_csv`.
"""

import csv
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from policybounds.data import Need, load

ROWS = 1_000_000
REPEATS = 5
TARGET = 3
NEEDS = {"z": Need(), "d": Need(numeric=True), "y": Need(numeric=True, allow_missing=True)}


def least_times(*jobs):
    """The jobs take turns, so that a busy spell of the machine slows them alike."""
    times = np.empty((REPEATS, len(jobs)))
    for repeat in range(REPEATS):
        for position, job in enumerate(jobs):
            start = time.process_time()
            job()
            times[repeat, position] = time.process_time() - start
    return times.min(axis=0)


def csv_cases(trial, random):
    """Each case's name, its table, and the options for writing it and for reading it with pandas."""
    regions = random.choice(["north", "south", "east", "west"], size=ROWS)
    villages = np.char.add("village ", random.integers(ROWS // 100, size=ROWS).astype(str))
    european = {"sep": ";", "decimal": ","}
    yield "two flags and an outcome", trial, {}, {}
    yield "three flags", trial.assign(y=trial.d), {}, {}
    yield "gaps", trial.assign(y=trial.y.round(2).mask(trial.y < 0.1)), {"na_rep": "NA"}, {}
    yield "quoted labels", trial.assign(z=regions), {"quoting": csv.QUOTE_NONNUMERIC}, {}
    yield "10,000 labels", trial.assign(z=villages), {}, {}
    yield "a label for every row", trial.assign(z=np.char.add("person ", random.permutation(ROWS).astype(str))), {}, {}
    yield "TRUE and FALSE", trial.assign(z=trial.z > 0, d=trial.d > 0), {}, {}
    yield "decimal commas", trial, european, european
    yield "20 unused columns", trial.assign(**{f"x{k}": trial.y.round(3) for k in range(20)}), {}, {}


def report(name, data):
    (seconds,) = least_times(partial(load, data, NEEDS))
    print(f"{name:<32}{seconds:>7.3f} s", flush=True)


def report_csv(name, path, **reading):
    seconds, baseline = least_times(partial(load, path, NEEDS), partial(pd.read_csv, path, **reading))
    ratio = seconds / baseline
    verdict = "met" if ratio <= TARGET else "MISSED"
    print(f"CSV, {name:<27}{seconds:>7.3f} s{ratio:>6.1f} times pd.read_csv   target <= {TARGET} {verdict}", flush=True)


def main(folder):
    random = np.random.default_rng(0)
    trial = pd.DataFrame(
        {"z": random.integers(3, size=ROWS), "d": random.integers(2, size=ROWS), "y": random.random(ROWS)}
    )
    path = folder / "trial.csv"
    for name, table, writing, reading in csv_cases(trial, random):
        table.to_csv(path, index=False, **writing)
        report_csv(name, path, **reading)
    path.write_text(f"A trial\n\n{trial.to_csv(index=False)}")
    report_csv("below a title", path, skiprows=2)
    report("A frame", trial)
    report("A frame in single precision", trial.astype("float32"))
    trial.to_parquet(folder / "trial.parquet")
    report("Parquet", folder / "trial.parquet")
    trial.to_stata(folder / "trial.dta", write_index=False)
    report("Stata", folder / "trial.dta")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

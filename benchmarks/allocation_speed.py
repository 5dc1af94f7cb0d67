"""ROC bands against one argsort a draw, and how the other allocation calls scale.

python -m benchmarks.allocation_speed [--scale]
"""

import argparse
import time
import timeit

import numpy as np
import pandas as pd
from scipy.special import expit

from policybounds import allocation

TARGET = 15


def sample(rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["s", "u", "v"])
    return data.assign(y=rng.random(rows) < expit(data.s), d=rng.integers(2, size=rows), w=rng.uniform(0.5, 2, rows))


def seconds(job, repeat=1):
    # Everything here runs on one thread, and processor time is steadier than the clock on a busy machine.
    return min(timeit.repeat(job, timer=time.process_time, number=1, repeat=repeat))


def roc_row(rows=100_000, draws=1000):
    """Seconds for the whole call at 101 FPRs, and for nothing but one argsort of resampled scores a draw."""
    data, rng = sample(rows), np.random.default_rng(1)
    resamples = (rng.choice(data.s.to_numpy(), rows) for _ in range(draws))
    baseline = sum(seconds(resample.argsort) for resample in resamples)
    return seconds(lambda: allocation.roc(data, outcome="y", score="s", draws=draws), repeat=3), baseline


def scale(rows):
    data = sample(rows)
    trial = {"outcome": "y", "treatment": "d", "covariates": ["s", "u", "v"], "propensity": {0: 0.5, 1: 0.5}}
    jobs = {
        "roc": lambda: allocation.roc(data, outcome="y", score="s"),
        "roc, weighted": lambda: allocation.roc(data, outcome="y", score="s", weights="w"),
        "compare_decisions": lambda: allocation.compare_decisions(data, outcome="y", decision="d", score="s"),
        "learn": lambda: allocation.learn(data, **trial),
        "budget_curve": lambda: allocation.budget_curve(data, **trial),
    }
    for name, job in jobs.items():
        print(f"{name:18} {rows:9,} rows {seconds(job):7.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", action="store_true", help="also time each call at 10,000 and 100,000 rows")
    arguments = parser.parse_args()
    ours, baseline = roc_row()
    print(f"ROC bands {ours:.3f} s, one argsort a draw {baseline:.2f} s: {baseline / ours:.0f} times faster ({TARGET})")
    for rows in (10_000, 100_000) if arguments.scale else ():
        scale(rows)


if __name__ == "__main__":
    main()

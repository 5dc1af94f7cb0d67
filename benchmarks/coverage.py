"""Coverage of the default 95% interval, and the size of the specification test at 5%.

    python -m benchmarks.coverage                          # every design, at its own number of replications
    python -m benchmarks.coverage regular tied --scale 0.1 --jobs 2

Each replication has its own seed, so the table is the same for any number of jobs.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from designs.inference import DESIGNS, replicate
from designs.thin import THIN_DESIGNS

COVERAGE_TARGET, SIZE_TARGET = 0.93, 0.07
EVERY = DESIGNS | THIN_DESIGNS


def study(name: str, n: int, replications: int, jobs: int, store: Path | None) -> str:
    warnings.filterwarnings("ignore", "Mean of empty slice")
    started, path = time.perf_counter(), store and store / f"{name}-{n}.txt"
    rows = list(np.loadtxt(path, ndmin=2))[:replications] if path and path.exists() else []
    tasks = (delayed(replicate)(name, EVERY[name], n, seed) for seed in range(len(rows), replications))
    for row in Parallel(jobs, return_as="generator")(tasks):
        rows.append(row)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                print(*map(float, row), file=file)
    table = np.array(rows, dtype=float)
    covers, mean_length, rejects, plain_covers, plain_length = np.nanmean(table, axis=0)
    length = np.nanmedian(table[:, 1])
    plain = "| |" if np.isnan(plain_length) else f"| {plain_covers:.3f} | {mean_length / plain_length:.3f}"
    verdict = "" if covers >= COVERAGE_TARGET and rejects <= SIZE_TARGET else " MISSED"
    seconds = time.perf_counter() - started
    return (
        f"| {name} | {n:,} | {replications:,} | {covers:.3f} | {rejects:.3f} | {length:.3f} {plain} |"
        f"{verdict} ({seconds:.0f} s)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("designs", nargs="*", help=f"some of: {', '.join(EVERY)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of replications")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--store", type=Path, help="a folder that keeps replications, so that a run can be resumed")
    arguments = parser.parse_args()
    print(f"Targets: coverage at least {COVERAGE_TARGET}, rejections at most {SIZE_TARGET}.")
    print("| Design | n | Runs | Coverage | Rejects | Median length | Plain bootstrap covers | Length over plain |")
    for name in arguments.designs or EVERY:
        design = EVERY[name]
        replications = max(1, round(arguments.scale * design.replications))
        for n in arguments.sizes if design.n is None else [design.n]:
            print(study(name, n, replications, arguments.jobs, arguments.store), flush=True)


if __name__ == "__main__":
    main()

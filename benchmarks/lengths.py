"""The default interval's length over that of the standard one for the same target, on the same samples.

    python -m benchmarks.lengths [--runs 400] [--sizes 500 2000] [--jobs 1]

The target is a median ratio of at most 1.15.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed

from designs.lengths import COMPARISONS, compare

TARGET = 1.15


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 2000])
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    print("| Target | n | Covers | The standard interval covers | Length over it |")
    for name in COMPARISONS:
        for n in arguments.sizes:
            runs = np.array(Parallel(arguments.jobs)(delayed(compare)(name, n, seed) for seed in range(arguments.runs)))
            covers, standard_covers = runs[:, :, 0].mean(axis=0)
            ratio = np.median(runs[:, 0, 1] / runs[:, 1, 1])
            verdict = "" if ratio <= TARGET else " MISSED"
            print(f"| {name} | {n:,} | {covers:.3f} | {standard_covers:.3f} | {ratio:.3f} |{verdict}", flush=True)


if __name__ == "__main__":
    main()

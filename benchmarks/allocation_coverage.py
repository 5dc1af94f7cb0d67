"""Coverage of the default 95% intervals of policybounds.allocation, in designs chosen to be hard.

    python -m benchmarks.allocation_coverage [--runs 1000] [design ...]

Where the truth depends on the learned rule, it is computed in each run by applying the rule to fresh people.
"""

import argparse
import time

from designs.allocation_coverage import DESIGNS, simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("designs", nargs="*", default=list(DESIGNS), help=", ".join(DESIGNS))
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    for name in arguments.designs:
        runs, start = max(int(arguments.runs * DESIGNS[name][1]), 1), time.process_time()
        covered, length, refused = simulate(name, runs)
        cells = ", ".join(f"{share:.3f} ({width:.3f})" for share, width in zip(covered, length, strict=True))
        print(f"{name:18} {runs:5} runs, {refused} refused, {time.process_time() - start:4.0f} s: {cells}", flush=True)


if __name__ == "__main__":
    main()

"""Feng, Hong and Nekipelov's (2026) simulations with their own options, ours beside theirs.

    python -m benchmarks.allocation_paper table1 [--runs 1000] [--refit-runs 1000] [--refit-draws 1000]
    python -m benchmarks.allocation_paper table2 [--refit-runs 1000] [--refit-draws 1000]
    python -m benchmarks.allocation_paper section62 [--refit-runs 1000]

The defaults are the paper's sizes, and take hours. The published figures are from its Tables 1 and 2, its
section 6.2 and its appendix A.6.
"""

import argparse

import numpy as np

from designs.allocation_paper import (
    TABLE_1,
    TABLE_2,
    network_interval,
    network_potential,
    population_roc,
    table_1_cell,
    table_2_cell,
)


def table1(arguments):
    truth = population_roc()
    print("Population ROC:", truth.round(4))
    print("Means over the nine FPRs, ours (the paper's); and the largest relative gap in length")
    for n, ci in TABLE_1:
        if arguments.only not in (None, ci):
            continue
        runs, draws = arguments.runs, 1000
        if ci == "model_based":
            runs, draws = max(arguments.refit_runs * 1000 // n, 30), arguments.refit_draws
        coverage, length, their_coverage, their_length = table_1_cell(n, ci, runs, draws, truth)
        gaps = length / their_length - 1
        print(
            f"{n:6} {ci:19} {runs:5} runs  coverage {coverage.mean():.3f} ({their_coverage.mean():.3f})  "
            f"length {length.mean():.4f} ({their_length.mean():.4f})  gap {gaps[np.abs(gaps).argmax()]:+.1%}",
            flush=True,
        )


def table2(arguments):
    print("Shares of verdicts, ours (the paper's); and the larger gap, in standard errors of the two simulations")
    for (case, n), by_level in TABLE_2.items():
        if arguments.only not in (None, case):
            continue
        theirs = np.array(by_level[arguments.level])
        ours = np.array(table_2_cell(case, n, arguments.level, arguments.refit_runs, arguments.refit_draws))
        pooled = (ours * arguments.refit_runs + theirs * 1000) / (arguments.refit_runs + 1000)
        error = np.sqrt(pooled * (1 - pooled) * (1 / arguments.refit_runs + 1 / 1000))
        print(
            f"{case:14} {n:5}  model {ours[0]:.3f} ({theirs[0]:.3f})  doctor {ours[1]:.3f} ({theirs[1]:.3f})  "
            f"gap {np.max(np.abs(ours - theirs) / np.maximum(error, 1e-9)):.1f}",
            flush=True,
        )


def section62(arguments):
    truth = network_potential()
    lower, upper = np.array([network_interval(run) for run in range(arguments.refit_runs)]).T
    print(f"Potential {truth:.4f} (about 0.311)")
    print(f"Coverage {np.mean((lower <= truth) & (truth <= upper)):.3f} (0.939), in {len(lower)} runs")
    print(f"Length {np.mean(upper - lower):.4f} (0.0423)")


def main():
    parts = {"table1": table1, "table2": table2, "section62": section62}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--refit-runs", type=int, default=1000, help="runs of the slow cells; in Table 1, at n = 1,000")
    parser.add_argument("--refit-draws", type=int, default=1000)
    parser.add_argument("--level", type=float, default=0.95, choices=(0.95, 0.90), help="Table 2's panel")
    parser.add_argument("--only", help="one interval of Table 1, or one case of Table 2")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()

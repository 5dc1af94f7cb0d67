"""The largest models: multinomial demand, an entry game of three firms, and treatment responses in many groups.

python -m benchmarks.frontier [demand] [rise] [game] [responses] [--goods 5] [--prices 30] [--seconds 60] [--groups 50]
"""

import argparse
import time

import policybounds as pb
from designs import large


def report(truth, job):
    start = time.perf_counter()
    try:
        found = job()
    except pb.TooLarge as refusal:
        found = refusal
    print(f"{found}\nTruth {truth:.4f}; {time.perf_counter() - start:.1f} s\n")


def demand(goods, vectors, rise=None):
    model, table, policy, truth = large.demand(goods, vectors, rise)
    report(truth, lambda: pb.Problem(model, table, counts="n").bounds(policy))


def game(seconds):
    model, table, truth = large.entry_game()
    report(truth, lambda: pb.Problem(model, table, counts="n").bounds({"subsidy": 1}, time_limit=seconds))


def responses(groups):
    model, table, truth = large.responses(groups)
    report(truth, lambda: pb.Problem(model, table, weights="share").bounds())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["demand", "rise", "game", "responses"])
    parser.add_argument("--goods", type=int, default=5, help="counting the choice to buy nothing")
    parser.add_argument("--prices", type=int, default=30)
    parser.add_argument("--groups", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    if "demand" in arguments.jobs:
        demand(arguments.goods, arguments.prices)
    if "rise" in arguments.jobs:
        demand(arguments.goods, vectors=10, rise=0.25)
    if "game" in arguments.jobs:
        game(arguments.seconds)
    if "responses" in arguments.jobs:
        responses(arguments.groups)

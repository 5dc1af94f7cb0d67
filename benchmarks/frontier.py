"""The largest models: multinomial demand, an entry game of three firms, and treatment responses in many groups.

python -m benchmarks.frontier [demand] [rise] [game] [responses] [--goods 5] [--prices 30] [--seconds 60] [--groups 50]
"""

import argparse
import itertools
import time

import numpy as np
import pandas as pd

import policybounds as pb


def demand(goods, vectors, rise=None, consumers=3000):
    """The same consumers face every price vector, so the table fits. One of the goods is to buy nothing.

    The policy sets every price to 1; or with `rise`, adds that to the first good's.
    """
    random = np.random.default_rng(0)
    prices, values = random.uniform(0, 2, (vectors, goods - 1)), random.normal(1, 1, (consumers, goods - 1))
    names = {good: f"p{good}" for good in range(1, goods)}

    def choices(price):
        return np.column_stack([np.zeros(consumers), values - price]).argmax(axis=1)

    rows = [(k, *price, *pair) for k, price in enumerate(prices) for pair in enumerate(np.bincount(choices(price)))]
    table = pd.DataFrame(rows, columns=["market", *names.values(), "choice", "n"])
    policies = {"new_prices": {good: [1] for good in names}}
    policy, after = {f"{name}_star": 1 for name in names.values()}, [1]
    if rise is not None:
        policies = {"price_changes": {1: [rise]}}
        policy, after = {"p1_change": rise}, prices + rise * np.eye(goods - 1)[0]
    model = pb.models.multinomial_demand("choice", names, instruments="market", goods=1, **policies)
    start = time.perf_counter()
    bounds = pb.Problem(model, table, counts="n").bounds(policy)
    seconds = time.perf_counter() - start
    print(f"{bounds}\nTruth {np.mean([choices(price) == 1 for price in after]):.4f}; {seconds:.1f} s\n")


def game(seconds, firms=3, markets=2000):
    """The same shocks meet every profile of covariates; the first equilibrium in lexical order is played."""
    shocks = np.random.default_rng(0).normal(size=(markets, firms))
    profiles = np.array(list(itertools.product((0, 1), repeat=firms)))

    def played(x, size, subsidy=0):
        profit = x + 0.4 * size + subsidy * np.eye(firms)[0] - 0.55 * (profiles.sum(axis=1, keepdims=True) - profiles)
        return ((profit >= shocks[:, None]) == profiles).all(axis=2).argmax(axis=1)

    kinds = list(itertools.product(profiles, (0, 1)))
    rows = [(*x, size, *profiles[k], n) for x, size in kinds for k, n in enumerate(np.bincount(played(x, size)))]
    names = {kind: [f"{kind}{k}" for k in range(firms)] for kind in ("x", "y", "u", "c", "delta", "star")}
    table = pd.DataFrame(rows, columns=[*names["x"], "size", *names["y"], "n"])
    m = pb.Model()
    y, x, size = m.observed(*names["y"]), m.observed(*names["x"]), m.observed("size")
    u = m.latent(*names["u"], bounds=(-np.inf, np.inf))
    c, delta = m.parameter(*names["c"], bounds=(-3, 3)), m.parameter(*names["delta"], bounds=(0, 3))
    star, subsidy = m.counterfactual(*names["star"], values=[0, 1]), m.policy("subsidy", values=[0, 1])

    def enters(k, others, extra=0):
        return x[k] + c[k] * size + extra - delta[k] * sum(others[j] for j in range(firms) if j != k) >= u[k]

    for k in range(firms):
        m.support(y[k] == enters(k, y), name="equilibrium")
        m.counterfactual_support(star[k] == enters(k, star, subsidy * (k == 0)), name="new equilibrium")
    m.moment(pb.independent(u, of=[*x, size]), name="exogenous markets")
    m.objective(star[0])
    start = time.perf_counter()
    bounds = pb.Problem(m, table, counts="n").bounds({"subsidy": 1}, time_limit=seconds)
    truth = np.mean([profiles[played(*kind, 1), 0].mean() for kind in kinds])
    print(f"{bounds}\nTruth {truth:.4f}; {time.perf_counter() - start:.1f} s\n")


def responses(groups, degree=9):
    """Each group has its own straight response curves, which the model knows only to be polynomials within [0, 1]."""
    random = np.random.default_rng(0)
    rows, effects = [], []
    for group in range(groups):
        m0, m1 = (np.polynomial.Polynomial([start, end - start]) for start, end in random.uniform(0.2, 0.8, (2, 2)))
        effects.append((m1 - m0).integ()(1))
        for z, propensity in enumerate((0.12, 0.29, 0.48, 0.78)):
            untreated, treated = m0.integ()(1) - m0.integ()(propensity), m1.integ()(propensity)
            rows += [(group, z, 0, 1, untreated), (group, z, 0, 0, 1 - propensity - untreated)]
            rows += [(group, z, 1, 1, treated), (group, z, 1, 0, propensity - treated)]
    table = pd.DataFrame(rows, columns=["x", "z", "d", "y", "share"])
    model = pb.models.marginal_treatment_effects(covariates="x", degree=degree, interact=True)
    start = time.perf_counter()
    bounds = pb.Problem(model, table, weights="share").bounds()
    print(f"{bounds}\nTruth {np.mean(effects):.4f}; {time.perf_counter() - start:.1f} s\n")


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

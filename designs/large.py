"""The largest models, each with a table that fits it and the true value of its objective."""

import itertools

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
    return model, table, policy, np.mean([choices(price) == 1 for price in after])


def entry_game(firms=3, markets=2000):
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
    return m, table, np.mean([profiles[played(*kind, 1), 0].mean() for kind in kinds])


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
    return model, table, np.mean(effects)

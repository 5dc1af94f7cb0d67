"""Latents that are compared with each other and independent of many levels, against a list of response patterns."""

import itertools
from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import policybounds as pb
from designs import large
from policybounds.compiler import atoms
from policybounds.solvers import sifting

# Each good's utility is these weights on two valuations, less its price. The first good is to buy nothing.
DIFFERENCES = np.array([[0, 0], [1, 0], [0, 1]])
MIXTURES = np.array([[0, 0], [1, 0], [0.3, 1], [1, 0.5]])


@pytest.fixture(params=["a moment for each type", "patterns and sifting"])
def route(request, monkeypatch):
    if request.param == "patterns and sifting":
        monkeypatch.setattr(atoms, "_MOST_ATOMS_OF_TYPES", 0)
        monkeypatch.setattr(sifting, "_LEAST_COLUMNS", 0)
        monkeypatch.setattr(sifting, "_LEAST_COLUMNS_A_ROW", 0)
    else:
        monkeypatch.setattr(atoms, "_MOST_ATOMS_OF_TYPES", inf)


def choice_patterns(weights, prices):
    """Every vector of choices at the prices, found beside each crossing of two lines of indifference."""
    pairs = list(itertools.combinations(range(len(weights)), 2))
    normals = np.array([weights[a] - weights[b] for _ in prices for a, b in pairs], dtype=float)
    limits = np.array([price[a] - price[b] for price in prices for a, b in pairs])
    crossing = np.array(list(itertools.combinations(range(len(limits)), 2)))
    crossing = crossing[np.abs(np.linalg.det(normals[crossing])) > 1e-9]
    corners = np.linalg.solve(normals[crossing], limits[crossing][:, :, None])[:, :, 0]
    along = np.unique(np.arctan2(normals[:, 0], -normals[:, 1]) % np.pi)
    angles = 0.01 + np.append(along, along + np.pi)
    points = (corners[:, None] + 1e-6 * np.column_stack([np.cos(angles), np.sin(angles)])).reshape(-1, 2)
    return pd.DataFrame((points @ weights.T - prices[:, None]).argmax(axis=2).T).drop_duplicates().to_numpy()


def market(weights, levels, consumers, seed):
    """A table, and the bounds on the share of good 1 once its price rises by a quarter."""
    random = np.random.default_rng(seed)
    prices = np.column_stack([np.zeros(levels), random.uniform(0, 2, (levels, len(weights) - 1)).round(2)])
    values = random.normal(1, 1, (consumers, 2))
    bought = (values @ weights.T - prices[:, None]).argmax(axis=2)
    rows = [(level, *prices[level, 1:], good) for level in range(levels) for good in bought[level]]
    table = pd.DataFrame(rows, columns=["market", *(f"p{good}" for good in range(1, len(weights))), "bought"])

    patterns = choice_patterns(weights, np.vstack([prices, prices + 0.25 * np.eye(len(weights))[1]]))
    cells = list(itertools.product(range(levels), range(len(weights))))
    matrix = [patterns[:, level] == good for level, good in cells]
    shares = [np.mean(bought[level] == good) for level, good in cells]
    cost = (patterns[:, levels:] == 1).mean(axis=1)
    return table, np.array([sign * linprog(sign * cost, A_eq=matrix, b_eq=shares).fun for sign in (1, -1)])


def price_rise(weights, covariate=None):
    m = pb.Model()
    bought, level = m.observed("bought", "market")
    v = m.latent("v0", "v1", bounds=(-inf, inf))
    after = m.counterfactual("after", values=list(range(len(weights))))

    def is_best(chosen, rise):
        utilities = [0]
        for good, (a, b) in enumerate(weights[1:].tolist(), start=1):
            price = m[f"p{good}"] if f"p{good}" in m.variables else m.observed(f"p{good}")
            utilities.append(a * v[0] + b * v[1] - price - rise * (good == 1))
        return [pb.select(chosen, utilities) >= other for other in utilities]

    m.support(is_best(bought, 0))
    m.moment(pb.independent(v, of=level, given=m.observed(covariate) if covariate else []))
    m.counterfactual_support(is_best(after, 0.25))
    m.objective(after == 1)
    return m


@pytest.mark.parametrize("weights", [DIFFERENCES, MIXTURES], ids=["differences", "mixtures"])
@pytest.mark.parametrize(("consumers", "seed"), [(300, 0), (4, 1), (4, 2)])
def test_a_price_rise(route, weights, consumers, seed):
    """With four consumers, many choices are never made, which leaves holes among a level's regions."""
    table, expected = market(weights, levels=6, consumers=consumers, seed=seed)
    bounds = pb.Problem(price_rise(weights), table).bounds()
    assert (bounds.lower, bounds.upper) == pytest.approx(expected, abs=1e-9)
    assert bounds.status == "sharp"


def test_a_state_makes_the_choices_that_it_claims(route):
    table, expected = market(MIXTURES, levels=5, consumers=100, seed=3)
    masses = pb.Problem(price_rise(MIXTURES), table).bounds().upper_state.masses
    prices = table.groupby("market")[["p1", "p2", "p3"]].first().loc[masses["market"]].to_numpy()
    utilities = masses[["v0", "v1"]].to_numpy() @ MIXTURES.T - np.column_stack([np.zeros(len(masses)), prices])
    assert (utilities.argmax(axis=1) == masses["bought"]).all()
    buys_after = (utilities - [0, 0.25, 0, 0]).argmax(axis=1) == 1
    assert masses["mass"] @ buys_after == pytest.approx(expected[1])
    by_market = masses.pivot_table("mass", index=["v0", "v1"], columns="market", aggfunc="sum", fill_value=0)
    assert np.ptp(by_market.to_numpy(), axis=1).max() < 1e-9


def test_covariates_are_refined_apart(route):
    (first, low), (second, high) = (market(DIFFERENCES, levels=5, consumers=50, seed=seed) for seed in (4, 5))
    table = pd.concat([first.assign(town=0), second.assign(town=1)])
    bounds = pb.Problem(price_rise(DIFFERENCES, "town"), table).bounds()
    assert (bounds.lower, bounds.upper) == pytest.approx((low + high) / 2, abs=1e-9)


def test_prices_with_many_values_are_not_binned():
    table, expected = market(DIFFERENCES, levels=45, consumers=30, seed=6)
    bounds = pb.Problem(price_rise(DIFFERENCES), table).bounds()
    assert (bounds.lower, bounds.upper) == pytest.approx(expected, abs=1e-9)
    assert bounds.status == "sharp"


def test_six_goods_at_two_prices_are_not_too_many():
    model, table, policy, truth = large.demand(goods=7, vectors=2)
    found = pb.Problem(model, table, counts="n").bounds(policy)
    assert found.status == "sharp"
    assert found.lower <= truth <= found.upper

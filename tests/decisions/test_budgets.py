"""A chosen policy meets its budget, in any units and however little time there is."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import policybounds as pb


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (0, 1e-9), (1.7e9, 1), (1.7e9, 100)])
def test_the_units_of_a_cost_do_not_move_its_budget(offset, unit):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"y": random.random(500), "d": random.integers(2, size=500), "x": random.integers(4, size=500)})
    shares = data.x.value_counts(normalize=True).sort_index().to_numpy()
    untreated, treated = data.groupby(["d", "x"]).y.mean().unstack().to_numpy()
    affordable = [policy for policy in product((0, 1), repeat=4) if shares @ (treated * policy) <= 0.27]
    best = max(affordable, key=lambda policy: shares @ np.where(policy, treated + 0.3, untreated))

    m = pb.Model()
    y, d, x = m.observed("y", "d", "x")
    y0, y1 = m.latent("y0", "y1", bounds=(offset, offset + unit))
    treat = m.policy("treat", values=[0, 1], by=x)
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.mean_independent([y0, y1], of=d, given=x))
    m.objective(pb.where(treat, y1 + 0.3 * unit, y0))
    m.policy_constraint(pb.E(treat * (y1 - offset)) <= 0.27 * unit)
    problem = pb.Problem(m, data.assign(y=offset + unit * data.y))
    assert tuple(problem.choose().policy["treat"].values()) == best
    assert len(problem.envelopes().lower) == len(affordable)


@pytest.mark.parametrize("levels", [3, 12, 100])
@pytest.mark.parametrize("rule", ["maximin", "minimax_regret"])
def test_a_choice_without_time_is_feasible(levels, rule):
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {name: random.integers(count, size=5000) for name, count in (("x", levels), ("d", 2), ("y", 2))}
    )
    m = pb.Model()
    y, d, x = m.observed("y", "d", "x")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    treat = m.policy("treat", values=[0, 1], by=x)
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1], of=d, given=x))
    m.objective(pb.where(treat, y1, y0))
    m.policy_constraint(pb.E(treat * y1) <= 0.2)
    chosen = pd.Series(pb.Problem(m, data).choose(rule, time_limit=0).policy["treat"])
    cost = chosen * data[data.d == 1].groupby("x").y.mean() * data.x.value_counts(normalize=True)
    assert cost.sum() <= 0.2

"""What the population may have and the sample lacks must get mass in the region."""

from math import inf

import numpy as np
import pandas as pd
import pytest

import policybounds as pb

# No row lies between 0.5 and 0.51, or above 0.99.
SPREAD = pd.DataFrame({"y": np.append(np.linspace(0.01, 0.49, 100), np.linspace(0.52, 0.99, 100))})
# An event with this probability is missing from 200 rows more than one time in twenty.
UNSEEN = 0.0148


def finite(model, data, policy=None, **sampling):
    found = pb.Problem(model, data, **sampling).confidence_interval(policy, method="finite")
    return found.lower, found.upper


def measured(**domain):
    m = pb.Model()
    y, v = m.observed("y"), m.latent("v", **domain)
    m.support(y == v)
    return m, y, v


@pytest.mark.parametrize(
    ("bounds", "event"),
    [
        ((0, 1), lambda y, v: (v > 0.5) & (v < 0.51)),
        ((0, 1), lambda y, v: (y > 0.5) & (2 * y < 1.02)),
        ((0, 1), lambda y, v: (v >= 0.5) & (v <= 0.5)),
        ((0, 1), lambda y, v: (y > 0.5) & (v + y < 1.02)),
        ((0, inf), lambda y, v: v > 2),
        ((0, inf), lambda y, v: y > 2),
    ],
)
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_piece_of_a_continuous_column_that_has_no_row_has_mass(bounds, event, kind):
    m, y, v = measured(bounds=bounds)
    m.objective(event(y, v))
    lower, upper = finite(m, SPREAD.astype(kind))
    assert lower == 0
    assert UNSEEN < upper < 0.25


def test_a_piece_that_the_support_rules_out_has_none():
    m, _, v = measured(bounds=(0, 1))
    m.objective(v > 2)
    assert finite(m, SPREAD) == (0, 0)


def test_a_policy_that_pays_beyond_every_row_is_not_ruled_out():
    m, _, v = measured(bounds=(0, inf))
    price = m.policy("price", values=[0.5, 100])
    m.objective(price * (v >= price))
    problem = pb.Problem(m, SPREAD)
    assert problem.level_set(0).outer["price"].tolist() == [0.5, 100]
    assert problem.regret_bound().value > 100 * UNSEEN - 0.25
    assert problem.regret_bound(method="rademacher").terms["uniform_bound"] == pytest.approx(50)


def test_a_declared_value_has_mass_where_the_model_conditions_on_it():
    m, y, v = measured(values=[0, 100])
    m.moment(pb.E(m.latent("u", values=[0, 1]), given=y) <= 0.5)
    m.objective(v)
    assert finite(m, pd.DataFrame({"y": np.zeros(200)}))[1] > 100 * UNSEEN


def test_an_arm_that_nobody_was_in_may_be_the_best():
    m = pb.models.treatment_effects("y", "d", values=[0, 1], treatments=[0, 1, 2], instrument="d", target="policy")
    sample = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [500, 500, 300, 700]})
    population = pd.concat([sample.assign(n=1000 * sample.n), pd.DataFrame({"d": [2], "y": [1], "n": [1]})])
    lower = pb.Problem(m, population, counts="n").envelopes().lower
    assert pb.Problem(m, sample, counts="n").regret_bound().value >= lower[2] - lower[1] == pytest.approx(0.3)


def test_a_declared_label_that_no_row_has_may_occur():
    m, _, v = measured(values=["employed", "retired", "unemployed"])
    m.objective(v == "unemployed")
    lower, upper = finite(m, pd.DataFrame({"y": ["employed", "retired"] * 100}))
    assert lower == 0
    assert UNSEEN < upper < 2 * UNSEEN


def test_added_rows_bring_no_level_that_the_policy_lacks():
    m, y, v = measured(bounds=(0, 5))
    m.objective(m.policy("pay", values=[0, 1], by=y > 2) * (v > 0.5))
    lower, upper = finite(m, SPREAD, {"pay": 1})
    assert 0.35 < lower < 0.5 < upper < 0.65


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_are_only_tied_to_each_other_have_no_range(seed):
    m, rng = pb.Model(), np.random.default_rng(seed)
    (y, x), u = m.observed("y", "x"), m.latent("u", bounds=(0, 1))
    m.support(x <= y, y == x + u)
    m.objective(x + u)
    start = 100 * rng.normal(size=100)
    with pytest.raises(pb.DataError, match="no finite range"):
        finite(m, pd.DataFrame({"x": start, "y": start + rng.random(100)}))


def test_a_piece_between_thresholds_that_a_parameter_moves_has_mass():
    m, _, v = measured(bounds=(0, 2))
    start = m.parameter("start", values=[-1, 0.5, 3])
    m.objective((v > start) & (v < start + 0.01))
    assert UNSEEN < finite(m, SPREAD)[1] < 0.25

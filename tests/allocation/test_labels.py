"""Arms, clusters and raters are told apart by their values as typed, whatever dtype holds them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from policybounds.allocation import budget_curve, compare_decisions, lagrangian_dual, learn, welfare_potential
from policybounds.errors import DataError, ModelError

ROLES = {"outcome": "y", "treatment": "d", "covariates": "x", "learner": LinearRegression()}
ENDS = pd.DataFrame({"x": [-3.0, 3.0]})
SINGLE = {
    "numpy": lambda values: values.astype("float32"),
    "nullable": lambda values: values.astype("Float32"),
    "arrow": lambda values: values.astype("float32[pyarrow]"),
    "categorical": lambda values: values.astype("float32").astype("category"),
}


def trial(first, second):
    """The second arm is better where x > 0."""
    rng = np.random.default_rng(0)
    x, is_second = rng.normal(size=300), np.arange(300) % 2
    return pd.DataFrame({"x": x, "d": [first, second] * 150, "y": x * is_second + rng.normal(size=300)})


@pytest.mark.parametrize("flavour", SINGLE)
def test_single_precision_arms_are_named_as_typed_or_as_pandas_hands_them_out(flavour):
    double = trial(0.1, 0.7)
    single = double.assign(d=SINGLE[flavour](double.d))
    halves = {0.1: 0.5, 0.7: 0.5}
    expected = learn(double, propensity=halves, baseline=0.1, arm_weights={0.7: 2}, **ROLES)

    shares = single.d.value_counts(normalize=True)
    for propensity in (halves, shares, shares.to_dict()):
        for baseline in (0.1, single.d[0], lambda rows: rows.d.iloc[[0] * len(rows)]):
            rule = learn(single, propensity=propensity, baseline=baseline, arm_weights={0.7: 2}, **ROLES)
            assert rule.ci == expected.ci
    assert rule.arms == (0.1, 0.7)
    assert rule.predict(ENDS).tolist() == [0.1, 0.7]
    assert learn(single, propensity=halves, baseline=expected, arm_weights={0.7: 2}, **ROLES).estimate == 0

    options = {"propensity": halves, "cost": {0.1: 1, 0.7: 3}, "control": 0.1, "budgets": 2, "draws": 39}
    curve = budget_curve(single, **options, **ROLES)
    assert curve.to_frame().equals(budget_curve(double, **options, **ROLES).to_frame())
    assert curve.predict(ENDS).tolist() == [0.1, 0.7]


def test_single_precision_columns_of_means_are_named_as_typed():
    means = pd.DataFrame([[1.0, 2.0]], columns=np.array([0.1, 0.7], dtype="float32"))
    potential = welfare_potential(means, {0.1: 3})
    assert (potential.value, potential.rule.tolist()) == (3, [0.1])
    assert lagrangian_dual(means, {"money": {0.7: 1}}, {"money": 0.5}).allocation[0.7].tolist() == [pytest.approx(0.5)]


def test_a_label_that_is_only_near_an_arm_is_refused():
    with pytest.raises(ModelError, match="not an arm"):
        learn(trial(0.1, 0.7), baseline=0.100000001, **ROLES)
    with pytest.raises(ModelError, match="not an arm"):
        learn(trial(0, 2**53), baseline=np.int64(2**53 + 1), **ROLES)


@pytest.mark.parametrize(
    "codes", [(2**53, 2**53 + 2), (2**63, 2**63 + 2048), (1e20, 2e20), (str(2**53), str(2**53 + 1))]
)
def test_large_arm_codes_stay_apart(codes):
    first, second = codes
    rule = learn(trial(*codes), propensity={first: 0.4, second: 0.6}, baseline=second, **ROLES)
    assert rule.ci == learn(trial(0, 1), propensity={0: 0.4, 1: 0.6}, baseline=1, **ROLES).ci
    assert rule.predict(ENDS).tolist() == list(codes)
    assert budget_curve(trial(*codes), budgets=1, draws=39, **ROLES).predict(ENDS).tolist() == list(codes)


def test_large_codes_of_clusters_stay_apart():
    small = trial(0, 1).assign(group=np.arange(300) // 30)
    large = small.assign(group=small.group + 2**53)
    assert learn(large, cluster="group", **ROLES).ci == learn(small, cluster="group", **ROLES).ci


def test_codes_of_arms_or_raters_that_a_float_would_merge_are_refused():
    data = trial(2**53, 2**53 + 1).assign(ill=lambda t: t.y > 0, call=lambda t: t.x > 0)
    with pytest.raises(DataError, match="make them text"):
        learn(data, **ROLES)
    with pytest.raises(DataError, match="make them text"):
        compare_decisions(data, outcome="ill", decision="call", score="x", rater="d")

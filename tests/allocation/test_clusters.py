"""With clusters, intervals follow the jackknife and the arm that has the fewest."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t
from sklearn.linear_model import LinearRegression

from designs.allocation_coverage import simulate
from policybounds.allocation import budget_curve, compare_decisions, learn, roc
from policybounds.errors import DataError

ROLES = {"outcome": "y", "treatment": "d", "covariates": "x", "cluster": "village"}


def villages(treated, sizes=(40,) * 20, seed=0, effect=0):
    """The first `treated` villages are treated."""
    rng = np.random.default_rng(seed)
    village = np.repeat(np.arange(len(sizes)), sizes)
    data = pd.DataFrame({"village": village, "d": 1 * (village < treated), "x": rng.normal(size=len(village))})
    return data.assign(y=effect * data.d + rng.normal(size=len(sizes))[village] + rng.normal(size=len(data)))


def chances(data):
    share = data.groupby("village").d.first().mean()
    return {0: 1 - share, 1: share}


def plain_gain(data, propensity):
    """The doubly robust gain of treating where g1 exceeds g0."""
    treated = data.g1 + data.d * (data.y - data.g1) / propensity[1]
    control = data.g0 + (1 - data.d) * (data.y - data.g0) / propensity[0]
    return np.average((data.g1 > data.g0) * (treated - control), weights=data.w)


def parts_of_gain(data, propensity, like):
    """The predicted gain, and each arm's correction if its rows had the whole weight that it has in `like`."""
    is_chosen = data.g1 > data.g0
    parts = [np.average(is_chosen * (data.g1 - data.g0), weights=data.w)]
    for arm, sign in ((0, -1), (1, 1)):
        residual = np.average(is_chosen * (data.y - data[f"g{arm}"]), weights=data.w * (data.d == arm))
        parts.append(sign * residual * np.average(like.d == arm, weights=like.w) / propensity[arm])
    return np.array(parts)


def brute_force_variances(data, propensity):
    """Leave out each village: with the propensities fixed, and with them following the arms' shares."""
    rests = [data[data.village != village] for village in data.village.unique()]
    fixed = np.array([plain_gain(rest, propensity) for rest in rests]) - plain_gain(data, propensity)
    changes = np.array([parts_of_gain(rest, propensity, data) for rest in rests]) - parts_of_gain(
        data, propensity, data
    )
    villages = np.array([len(rests), *data.groupby("d").village.nunique()])
    rescaled = changes @ np.sqrt(1 - 1 / villages)
    return np.array([(1 - 1 / len(rests)) * fixed @ fixed, rescaled @ rescaled])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("intercept", "larger"), [(True, 1), (False, 0)], ids=["rescaled", "fixed"])
def test_the_variance_is_that_of_leaving_out_each_cluster(intercept, larger, seed, monkeypatch):
    """A model without an intercept is far off, so that the noise in an arm's size matters most."""
    monkeypatch.setattr("policybounds.learning.scores.Scores.unseen_variance", lambda *_: 0.0)
    data = villages(3 + seed, [300, *range(20, 48, 2)], seed, effect=50)
    data["w"] = 1 + data.index % 3
    learner = LinearRegression(fit_intercept=intercept)
    rule = learn(data, **ROLES, propensity=chances(data), learner=learner, scheme="crossfit", weights="w", baseline=0)
    fold = rule.scores().fold.sort_index()
    for k, arm in np.ndindex(5, 2):
        train = data[(fold != k) & (data.d == arm)]
        data.loc[fold == k, f"g{arm}"] = learner.fit(train[["x"]], train.y, train.w).predict(data.loc[fold == k, ["x"]])
    variances = brute_force_variances(data, chances(data))
    assert variances.argmax() == larger
    assert rule.estimate == pytest.approx(plain_gain(data, chances(data)))
    assert rule.se**2 == pytest.approx(variances[larger])


@pytest.mark.parametrize("treated", [2, 3, 4])
def test_degrees_of_freedom_lie_between_welchs_and_the_smaller_arms(treated):
    data = villages(treated, effect=50)
    rule = learn(data, **ROLES, propensity=chances(data), learner=LinearRegression(), scheme="crossfit", baseline=0)
    counts = np.array([treated, 20 - treated])
    welch = np.sum(1 / counts) ** 2 / np.sum(1 / counts**2 / (counts - 1))
    assert t.ppf(0.975, welch) < (rule.ci[1] - rule.estimate) / rule.se < t.ppf(0.975, treated - 1)


@pytest.mark.parametrize("ci", ["analytic", "percentile"])
def test_one_scored_cluster_in_an_arm_gives_an_infinite_interval(ci):
    data = villages(2, effect=50)
    rule = learn(data, **ROLES, propensity=chances(data), learner=LinearRegression(), ci=ci)
    assert rule.ci == (-np.inf, np.inf)
    assert "Arm 1 has fewer than two scored clusters" in repr(rule)
    assert np.isfinite(rule.by_arm().upper).tolist() == [True, False]
    assert np.isfinite(rule.across_weights([{1: -1}, {1: 1}]).to_frame().upper).tolist() == [True, False]
    assert rule.to_latex()


@pytest.mark.parametrize(
    ("treated", "options"), [(2, {"propensity": {0: 0.9, 1: 0.1}}), (1, {"method": "model_based"})]
)
def test_a_budget_curve_refuses_an_arm_with_one_scored_cluster(treated, options):
    with pytest.raises(DataError, match="Arm 1 has fewer than two scored clusters"):
        budget_curve(villages(treated), **ROLES, learner=LinearRegression(), **options)


def test_a_budget_that_treats_everyone_has_a_band_as_wide_as_the_arms_interval():
    data = villages(3, effect=50)
    options = ROLES | {"propensity": chances(data), "learner": LinearRegression()}
    band = budget_curve(data, budgets=1, draws=400, **options).to_frame().iloc[0]
    lower, upper = learn(data, **options).ci
    assert band.upper - band.lower > 0.8 * (upper - lower)


def test_a_class_within_one_cluster_is_refused():
    data = villages(1).assign(call=lambda rows: rows.y > 0)
    roles = {"outcome": "d", "score": "y", "cluster": "village"}
    with pytest.raises(DataError, match='"d" = 1 is in one cluster'):
        roc(data, **roles)
    with pytest.raises(DataError, match='"d" = 1 is in one cluster'):
        compare_decisions(data, decision="call", **roles)


def test_a_rater_whose_positives_share_a_cluster_is_undecided():
    data = villages(3, effect=50).assign(call=lambda rows: rows.x > 0, rater=lambda rows: rows.village % 2)
    found = compare_decisions(data, outcome="d", score="y", decision="call", rater="rater", cluster="village", draws=99)
    assert found.to_frame().loc[1, ["lower", "upper"]].tolist() == [-1, 1]


def test_two_treated_clusters_cover():
    covered, length, refused = simulate("two-crossfit", runs=60)
    assert not refused
    assert (covered >= 0.93).all()
    assert np.isfinite(length).all()

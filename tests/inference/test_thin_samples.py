"""Thin levels, few clusters and lone values. benchmarks/coverage.py has the long runs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import policybounds as pb
from designs.thin import THIN_DESIGNS, experiment, skewed_groups

MEANS = {"bounds": (-np.inf, np.inf), "independence": "mean"}


def intervals(name, runs):
    design = THIN_DESIGNS[name]
    for seed in range(runs):
        data = design.draw(np.random.default_rng(seed), design.n)
        yield pb.Problem(design.model(), data, **design.columns).confidence_interval()


@pytest.mark.parametrize(("name", "longest"), [("weak-strata", 1.15), ("many-inequalities", 1.15)])
def test_thin_levels_are_covered_though_the_bounds_are_far_too_narrow(name, longest):
    """Of 12 intervals that cover 95% of the time, three miss once in fifty runs."""
    (low, high), found = THIN_DESIGNS[name].truth, list(intervals(name, 12))
    assert not any(each.estimate[0] <= low and high <= each.estimate[1] for each in found)
    assert sum(each.lower <= low and high <= each.upper for each in found) >= 10
    assert np.median([each.upper - each.lower for each in found]) <= longest
    assert "multipliers that other rows chose" in str(found[0])


def test_equal_means_give_about_the_interval_of_the_pooled_mean():
    design = THIN_DESIGNS["equal-means"]
    data = design.draw(np.random.default_rng(0), design.n)
    interval, error = pb.Problem(design.model(), data).confidence_interval(), stats.sem(data["y"])
    assert (interval.lower, interval.upper) == pytest.approx(
        data["y"].mean() + 1.96 * error * np.array([-1, 1]), abs=error
    )


def test_thin_levels_still_reject_a_false_model():
    data = skewed_groups(np.random.default_rng(0), 600)
    with pytest.raises(pb.ModelRejected):
        pb.Problem(THIN_DESIGNS["equal-means"].model(), data.assign(y=data["y"] + 5 * (data["x"] % 2))).bounds()


def test_tiny_levels_whose_multipliers_cannot_be_held_out_leave_the_test_undecided():
    m = pb.Model()
    (y, x), (a, b) = m.observed("y", "x"), m.parameter("a", "b", bounds=(-10, 10))
    m.moment(pb.E(y - a - b * x, given=pb.bins(x, 30)) == 0)
    x, noise = np.random.default_rng(0).normal(size=(2, 150))
    result = pb.Problem(m, pd.DataFrame({"x": x, "y": x**2 + 0.2 * noise})).test()
    assert (result.rejected, result.is_complete) == (False, False)
    assert "undecided" in str(result) and "too few rows" in str(result)


@pytest.mark.parametrize("treated", [10, 100])
def test_a_difference_in_means_is_about_welchs(treated):
    d = np.arange(200) < treated
    y = np.random.default_rng(0).normal(size=200) * (1 + d)
    welch = stats.ttest_ind(y[d], y[~d], equal_var=False).confidence_interval()
    interval = pb.Problem(experiment(**MEANS)(), pd.DataFrame({"y": y, "d": d})).confidence_interval()
    assert interval.lower <= welch.low and welch.high <= interval.upper
    assert interval.upper - interval.lower <= (1.5 if treated == 10 else 1.15) * (welch.high - welch.low)


def test_one_treated_unit_is_as_noisy_as_the_controls():
    y = np.append(0.0, np.random.default_rng(0).normal(size=99))
    interval = pb.Problem(experiment(**MEANS)(), pd.DataFrame({"y": y, "d": np.arange(100) == 0})).confidence_interval()
    assert interval.lower < -2 and 2 < interval.upper < np.inf


@pytest.mark.parametrize("treated", [1, 2, 3])
def test_few_treated_clusters_get_at_least_the_t_interval_of_their_means(treated):
    random, village = np.random.default_rng(0), np.arange(400) // 20
    data = pd.DataFrame(
        {"village": village, "d": village < treated, "y": random.normal(size=20)[village] + random.normal(size=400)}
    )
    interval = pb.Problem(experiment(**MEANS)(), data, cluster="village").confidence_interval()
    means = data[data["d"]].groupby("village")["y"].mean()
    least = np.inf if treated == 1 else 0.7 * stats.t.ppf(0.975, treated - 1) * stats.sem(means)
    assert min(interval.upper - interval.estimate[1], interval.estimate[0] - interval.lower) >= least


def test_a_column_that_never_varies_is_refused_until_its_values_are_declared():
    m = pb.Model()
    y = m.observed("y")
    m.objective(y)
    data = pd.DataFrame({"y": [0] * 200})
    with pytest.raises(pb.DataError, match="y is 0 in every row"):
        pb.Problem(m, data).confidence_interval()
    m.support(y == m.latent("v", values=[0, 1]))
    assert 1 - 0.025 ** (1 / 200) <= pb.Problem(m, data).confidence_interval().upper < 0.03


def test_a_column_of_ones_is_no_obstacle():
    m = pb.Model()
    (y, one), mean = m.observed("y", "one"), m.parameter("mean", bounds=(-5, 5))
    m.moment(pb.E(y - mean * one) == 0)
    m.objective(mean)
    y = np.random.default_rng(0).normal(size=5000)
    interval = pb.Problem(m, pd.DataFrame({"y": y, "one": 1})).confidence_interval()
    assert interval.upper == pytest.approx(y.mean() + 1.96 * stats.sem(y), abs=0.001)

"""Selected, missing and interval outcomes, against their closed forms."""

import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from designs.tables import outside_file
from policybounds.models import interval_outcome, interval_regression, lee_bounds, missing_outcome


def check(model, data, lower, upper):
    found = pb.Problem(model, data).bounds()
    assert (found.lower, found.upper) == pytest.approx((lower, upper), abs=2e-6)
    assert found.status == "sharp"


def trimmed(values, share):
    """The means of the lowest and of the highest `share` of some values."""
    kept = np.clip(share * len(values) - np.arange(len(values)), 0, 1)
    return np.average(np.sort(values), weights=kept), np.average(np.sort(values)[::-1], weights=kept)


@pytest.fixture(scope="module")
def experiment():
    rng = np.random.default_rng(1)
    d, ability = rng.integers(2, size=600), rng.normal(size=600)
    works = ability + rng.normal(size=600) + 0.6 * d > -0.7
    return pd.DataFrame({"d": d, "works": works, "wage": np.where(works, ability + 0.3 * d, np.nan)})


def test_lees_trimming_formula(experiment):
    control, treated = (experiment.wage[experiment.works & (experiment.d == d)] for d in (0, 1))
    rates = experiment.groupby("d").works.mean()
    lower, upper = np.array(trimmed(treated, rates[0] / rates[1])) - control.mean()
    check(lee_bounds("wage", "d", "works", selection="increasing"), experiment, lower, upper)
    swapped = experiment.assign(d=1 - experiment.d)
    check(lee_bounds("wage", "d", "works", selection="decreasing"), swapped, -upper, -lower)


def test_without_monotone_selection_both_arms_are_trimmed(experiment):
    rates = experiment.groupby("d").works.mean()
    (low0, high0), (low1, high1) = (
        trimmed(experiment.wage[experiment.works & (experiment.d == d)], (rates.sum() - 1) / rates[d]) for d in (0, 1)
    )
    dropped = lee_bounds("wage", "d", "works", selection="increasing").without("increasing selection")
    for model in (dropped, lee_bounds("wage", "d", "works", selection=None)):
        check(model, experiment, low1 - high0, high1 - low0)


def test_dropping_missing_rows_keeps_the_unselected(experiment):
    model = lee_bounds("wage", "d", "works", selection="increasing")
    kept = pb.Problem(model, experiment, missing="drop").bounds()
    check(model, experiment.fillna(-99), kept.lower, kept.upper)


def test_job_corps():
    model = lee_bounds("earny4", "assignment", lambda m: m.observed("earny4") > 0, selection="increasing")
    check(model, outside_file("job_corps.csv"), -7.706231, 19.488630)


def test_a_missing_outcome_may_be_anything_in_its_range(experiment):
    seen, absent = experiment.wage.fillna(0), 1 - experiment.works
    low, high = seen - 5 * absent, seen + 5 * absent
    check(missing_outcome("wage", "works", bounds=(-5, 5)), experiment, low.mean(), high.mean())
    model = missing_outcome("wage", "works", bounds=(-5, 5), instrument="d")
    check(model, experiment, low.groupby(experiment.d).mean().max(), high.groupby(experiment.d).mean().min())


@pytest.fixture(scope="module")
def brackets():
    rng = np.random.default_rng(2)
    x, w = rng.integers(3, size=300), rng.normal(size=300)
    y, is_known = 1 + 2 * x + w + rng.normal(size=300), rng.random(300) < 0.2
    low, high = np.where(is_known, y, 2 * np.floor(y / 2)), np.where(is_known, y, 2 * np.ceil(y / 2))
    return pd.DataFrame({"x": x, "w": w, "low": low, "high": high})


def test_an_interval_includes_its_ends(brackets):
    model = interval_outcome("low", "high")
    check(model, brackets, brackets.low.mean(), brackets.high.mean())
    model.objective(model["y_true"] <= 2)
    check(model, brackets, (brackets.high <= 2).mean(), (brackets.low <= 2).mean())
    model.objective(model["y_true"] < 2)
    check(model, brackets, (brackets.high < 2).mean(), (brackets.low < 2).mean())


def test_reversed_intervals_are_refused():
    with pytest.raises(pb.DataError, match="interval"):
        pb.Problem(interval_outcome("low", "high"), pd.DataFrame({"low": [1, 3], "high": [2, 2]})).bounds()


@pytest.mark.parametrize(("row", "coefficient"), [(0, "constant"), (1, "x"), (2, "w")])
def test_the_best_linear_predictor(brackets, row, coefficient):
    weights = np.linalg.pinv(np.column_stack([np.ones(300), brackets.x, brackets.w]))[row]
    terms = weights[:, None] * brackets[["low", "high"]].to_numpy()
    model = interval_regression("low", "high", ["x", "w"], coefficient=coefficient)
    check(model, brackets, terms.min(axis=1).sum(), terms.max(axis=1).sum())


def test_a_linear_mean_passes_through_every_interval(brackets):
    means = brackets.groupby("x").mean()
    pairs = [(0, 1), (0, 2), (1, 2)]
    lower = max((means.low[b] - means.high[a]) / (b - a) for a, b in pairs)
    upper = min((means.high[b] - means.low[a]) / (b - a) for a, b in pairs)
    check(interval_regression("low", "high", "x", linear_mean=True), brackets, lower, upper)

"""Coverage and size, summed exactly over every sample of small designs. benchmarks/coverage.py simulates large ones."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import policybounds as pb
from designs.inference import DESIGNS, replicate
from designs.tables import frame

ARM = 20


def measured():
    m = pb.Model()
    y, u = m.observed("y"), m.latent("u", values=[0, 1])
    m.support(y == u)
    return m, u


@pytest.mark.parametrize("method", [{}, {"method": "finite"}], ids=["default", "finite"])
@pytest.mark.parametrize("n", [30, 100])
def test_a_proportion_is_covered_whatever_its_value(n, method):
    m, u = measured()
    m.objective(u)
    shares = np.linspace(0.005, 0.995, 199)
    coverage = np.zeros(len(shares))
    for hits in range(n + 1):
        interval = pb.Problem(m, frame("y", {(0,): n - hits, (1,): hits}), counts="n").confidence_interval(**method)
        coverage += stats.binom.pmf(hits, n, shares) * ((interval.lower <= shares) & (shares <= interval.upper))
    assert 0.95 <= coverage.min() < 0.97


def chance_of(event):
    """With two arms that both have a mean of a half. Samples too rare to list count as the event."""
    chance = 1.0
    for first, second in combinations_with_replacement(range(3, ARM - 2), 2):
        table = frame("z y", {(0, 0): ARM - first, (0, 1): first, (1, 0): ARM - second, (1, 1): second})
        orders = len({first, second})
        if not event(table):
            chance -= orders * stats.binom.pmf([first, second], ARM, 0.5).prod()
    return chance


def test_the_larger_of_two_tied_means_is_covered():
    m, u = measured()
    theta = m.parameter("theta", bounds=(0, 1))
    m.moment(pb.E(u, given=m.observed("z")) <= theta)
    m.objective(theta)
    # Each end of a 95% interval may miss 2.5% of the time.
    assert 0.005 < chance_of(lambda table: pb.Problem(m, table, counts="n").confidence_interval().lower > 0.5) <= 0.025


def test_the_size_of_the_test_where_two_inequalities_bind():
    m = pb.Model()
    y, z = m.observed("y", "z")
    m.moment(pb.E(y, given=z) <= 0.5)
    assert 0.01 < chance_of(lambda table: pb.Problem(m, table, counts="n").test().rejected) <= 0.05


def test_the_regular_interval_is_about_as_short_as_the_plain_bootstraps():
    _, length, _, _, plain = np.mean(
        [replicate("regular", DESIGNS["regular"], 500, seed) for seed in range(10)], axis=0
    )
    assert length <= 1.1 * plain


@pytest.mark.parametrize("name", ["tied", "edge", "continuous", "lee", "first-stage", "many-ties"])
def test_the_designs_have_the_bounds_that_they_claim(name):
    design = DESIGNS[name]
    data = design.draw(np.random.default_rng(0), 10**7 if design.columns else 1_500_000)
    bounds = pb.Problem(design.model(), data, **design.columns).bounds(design.policy, tolerance=2)
    assert (bounds.lower, bounds.upper) == pytest.approx(design.truth, abs=0.005)


def test_many_thin_inequalities_do_not_collapse_the_interval():
    """A hundred levels of five rows always misfit, and GMM then leaves nearly a point of the set [-0.25, 0.25]."""
    m = pb.Model()
    (y, x), theta = m.observed("y", "x"), m.parameter("theta", bounds=(-10, 10))
    m.moment(pb.E(y - 0.25 - theta, given=x) <= 0, pb.E(y + 0.25 - theta, given=x) >= 0)
    for seed in range(5):
        data = pd.DataFrame({"x": np.arange(500) % 100, "y": np.random.default_rng(seed).normal(size=500)})
        found = pb.Problem(m, data).confidence_set("theta", tolerance=2, draws=200).to_frame().iloc[0]
        assert found["lower"] < -0.25 < found["estimate_lower"] <= found["estimate_upper"] < 0.25 < found["upper"]

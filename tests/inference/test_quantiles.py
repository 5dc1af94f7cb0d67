"""Quantiles, against distribution functions that are summed here."""

from decimal import Decimal, localcontext
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import policybounds as pb
from policybounds.allocation.intervals import student
from policybounds.inference.finite.proportions import clopper_pearson
from policybounds.inference.noise.tails import Spread, Supremum


def binomial_terms(trials, share, first, last):
    """P(first <= hits <= last), to 60 digits."""
    with localcontext(prec=60):
        share = Decimal(share)
        term = comb(trials, first) * share**first * (1 - share) ** (trials - first)
        total = term
        for hits in range(first, last):
            term *= (trials - hits) * share / ((hits + 1) * (1 - share))
            total += term
        return total


@pytest.mark.parametrize("alpha", [0.05, 1e-20])
@pytest.mark.parametrize("trials", [2000, 10**6, 10**9, 10**12])
def test_each_end_leaves_half_of_alpha_in_its_tail(trials, alpha):
    counts = [1000, 1, 999, 30, 1000]
    lows, highs = clopper_pearson(np.array(counts, dtype=float), np.full(len(counts), trials), alpha, spare=0)
    for hits, low, high in zip(counts, lows, highs, strict=True):
        with localcontext(prec=60):
            at_least_as_many = float(1 - binomial_terms(trials, low, 0, hits - 1))
        at_most_as_many = float(binomial_terms(trials, high, 0, hits))
        assert [at_least_as_many, at_most_as_many] == pytest.approx([alpha / 2] * 2, rel=1e-6, abs=0)


def test_no_hit_no_miss_and_no_trial():
    low, high = clopper_pearson(np.array([0, 50, 0]), np.array([50, 50, 0]), 0.05, spare=0)
    assert low.tolist() == [0, pytest.approx(0.025 ** (1 / 50)), 0]
    assert high.tolist() == [pytest.approx(1 - 0.025 ** (1 / 50)), 1, 1]


def test_spare_trials_are_set_aside_where_they_hurt_most():
    low, high = clopper_pearson(np.array([30]), np.array([100]), 0.05, spare=4)
    assert low[0] == pytest.approx(stats.binomtest(26, 96).proportion_ci().low)
    assert high[0] == pytest.approx(stats.binomtest(30, 96).proportion_ci().high)


@pytest.mark.parametrize("hits", [999, 1000])
def test_a_rare_event_in_a_billion_gets_the_poisson_interval(hits):
    m = pb.Model()
    y, v = m.observed("y"), m.latent("v", values=[0, 1])
    m.support(y == v)
    m.objective(v)
    table = pd.DataFrame({"y": [0, 1], "n": [10**9 - hits, hits]})
    interval = pb.Problem(m, table, counts="n").confidence_interval(method="finite")
    expected = stats.gamma.ppf(0.025, hits), stats.gamma.isf(0.025, hits + 1)
    assert (1e9 * interval.lower, 1e9 * interval.upper) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("critical", [1.96, 6.0])
def test_student_quantiles_have_the_normal_tail(critical):
    """They are beta quantiles too, with half the degrees of freedom as a parameter."""
    freedom = np.array([1, 2.5, 30, 1998, 2000, 2002, 1e9])
    margins = [Spread(error=1.0, freedom=each).margin(critical) for each in freedom]
    for quantiles in (student(critical, freedom), margins):
        assert stats.t.sf(quantiles, freedom) == pytest.approx(stats.norm.sf(critical), rel=1e-9, abs=0)


@pytest.mark.parametrize("dimension", [1, 7, 2000, 10**6])
def test_scheffes_critical_value_has_its_tail(dimension):
    assert stats.chi2.sf(Supremum(dimension).critical(0.025) ** 2, dimension) == pytest.approx(0.025)

"""Known laws and parameters that enter nonlinearly, against closed forms and dense grids."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from properties.checks import TOLERANCE, assert_sharp, assert_within
from scipy import special, stats

import policybounds as pb

LAWS = [(pb.Normal(), stats.norm), (pb.Logistic(), stats.logistic), (pb.Uniform(-4, 5), stats.uniform(-4, 9))]


def assert_brackets(found, expected, gap):
    """Halving converges only in the limit: the truth lies between what is attained and what is proven."""
    assert_within(expected, (found.lower, found.upper))
    assert_within(found.attained, expected)
    assert found.attained[0] - found.lower <= gap and found.upper - found.attained[1] <= gap


@pytest.mark.parametrize("seed", range(3))
def test_binary_response_with_missing_answers(seed):
    (law, distribution), random = LAWS[seed % 3], np.random.default_rng(seed)
    no, yes, missing = counts = random.integers(20, 60, 3)
    m = pb.Model()
    y, seen = m.observed("y", "seen")
    u, a = m.latent("u", bounds=(-inf, inf)), m.parameter("a", bounds=(-2, 2))
    m.support(pb.implies(seen, y == (u <= a)))
    m.moment(pb.distributed(u, law))
    m.objective(u <= a + (shift := random.uniform(-1, 1)))
    found = pb.Problem(m, pd.DataFrame({"y": [0, 1, 0], "seen": [1, 1, 0], "n": counts}), counts="n").bounds()
    ends = np.clip(distribution.ppf(np.array([yes, yes + missing]) / (no + yes + missing)), -2, 2)
    assert_brackets(found, distribution.cdf(ends + shift), gap=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_multiple_equilibria_under_correlated_normal_shocks(seed):
    random = np.random.default_rng(seed)
    corr, alone, effect = random.uniform(-0.95, 0.95), random.normal(size=2), random.uniform(0.1, 1.5, 2)
    m = pb.Model()
    u, s = m.latent("u1", "u2", bounds=(-inf, inf)), m.counterfactual("s1", "s2", values=[0, 1])
    m.moment(pb.distributed(u, pb.Normal(corr)))
    m.counterfactual_support(s[k] == (u[k] <= alone[k] - effect[k] * s[1 - k]) for k in (0, 1))
    m.objective(s[0] * (1 - s[1]))
    shocks, together = stats.multivariate_normal(cov=[[1, corr], [corr, 1]]), alone - effect
    possible = stats.norm.cdf(alone[0]) - shocks.cdf([alone[0], together[1]])
    either = shocks.cdf(alone, lower_limit=together)
    assert_sharp(pb.Problem(m, pd.DataFrame({"row": [1]})).bounds(), (possible - either, possible))


@pytest.mark.parametrize("seed", range(3))
def test_means_of_a_latent_with_a_law(seed):
    (law, distribution), cut = LAWS[seed % 3], np.random.default_rng(seed).uniform(-1, 2)
    m = pb.Model()
    u, takes = m.latent("u", bounds=(-inf, inf)), m.counterfactual("takes", values=[0, 1])
    m.moment(pb.distributed(u, law))
    m.objective(takes * (u - cut))
    found = pb.Problem(m, pd.DataFrame({"row": [1]})).bounds()
    expected = [distribution.expect(lambda x: x - cut, **{side: cut}) for side in ("ub", "lb")]
    assert_within(expected, (found.lower, found.upper))
    assert np.isnan(found.attained).all() or found.attained == pytest.approx(expected, abs=TOLERANCE)


FUNCTIONS = [
    lambda t: np.sin(3 * t) + t / 4,
    lambda t: t**3 - t,
    lambda t: special.expit(4 * t) - np.abs(t) / 2,
    lambda t: np.exp(-(t**2)) * t,
    lambda t: np.sqrt(t + 2) / (3 - t) + np.cos(2 * t),
    lambda t: 2.0**t - np.log(t + 2.5),
]


@pytest.mark.parametrize("seed", range(6))
def test_functions_of_a_partly_identified_parameter(seed):
    function, random = FUNCTIONS[seed % len(FUNCTIONS)], np.random.default_rng(seed)
    data = pd.DataFrame({"low": random.uniform(-2, 0, 3), "high": random.uniform(0, 2, 3)})
    m = pb.Model()
    low, high = m.observed("low", "high")
    u, t = m.latent("u", bounds=(-inf, inf)), m.parameter("t", bounds=(-2, 2))
    m.support(low <= u, u <= high)
    m.moment(pb.E(u) == t)
    m.objective(pb.apply(function, t))
    values = function(np.linspace(*data.mean(), 200_001))
    # Wherever the search is stopped, its bracket must hold.
    found = pb.Problem(m, data).bounds(time_limit=0.3)
    assert_within((values.min(), values.max()), (found.lower, found.upper))
    assert np.isfinite([found.lower, found.upper]).all()
    if not np.isnan(found.attained).all():
        assert_within(found.attained, (values.min(), values.max()))

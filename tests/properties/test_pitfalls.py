"""Small models on which a shortcut gives a wrong answer. Each value follows by hand."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from properties.checks import assert_ends, assert_sharp, assert_within

import policybounds as pb
from designs.tables import RESPONSE

ONE_ROW = pd.DataFrame({"row": [1]})


def sample(seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame({name: random.integers(k, size=60) for name, k in {"z": 2, "d": 2, "y": 4}.items()})


@pytest.mark.parametrize("seed", range(4))
def test_an_intercept_that_cancels_stays_free(seed):
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    a, b = m.parameter("a", bounds=(-5, 5)), m.parameter("b", bounds=(-inf, inf))
    m.moment(pb.mean_independent(y - a - b * d, of=z))
    m.objective(a + m.latent("u", values=[0, 1]))
    assert_sharp(pb.Problem(m, sample(seed)).bounds(), (-5, 6))


@pytest.mark.parametrize("seed", range(4))
def test_identities_restrict_nothing(seed):
    data, m = sample(seed), pb.Model()
    d, u, a = m.observed("d"), m.latent("u", values=[0, 1]), m.parameter("a", bounds=(-5, 5))
    share = data["d"].mean()
    m.moment(pb.E(u) == share * pb.E(u, where=d == 1) + (1 - share) * pb.E(u, where=d == 0))
    m.moment(0.1 * pb.E(u) + 0.2 * pb.E(u) <= 0.3 * pb.E(u), pb.E((d - share) * (1 - a)) == 0)
    m.objective(a + u)
    assert_sharp(pb.Problem(m, data).bounds(), (-5, 6))


@pytest.mark.parametrize("function", [lambda p: p * (1 - p), lambda p: p**2, lambda p: pb.apply(np.sin, p)])
def test_a_curve_in_a_continuous_counterfactual_is_not_read_at_its_ends_alone(function):
    m = pb.Model()
    m.objective(function(m.counterfactual("p", bounds=(-1, 3))))
    with pytest.raises(pb.ModelError, match="piecewise linear"):
        pb.Problem(m, ONE_ROW).bounds()


def test_joint_independence_says_more_than_equal_means():
    """One distribution cannot lie on both diagonals of the square: |a + b - 1| + |a - b| is at most 1."""
    m = pb.Model()
    (d, z), (a, b) = m.observed("d", "z"), m.latent("a", "b", bounds=(0, 1))
    m.moment(pb.independent([a, b], of=z))
    m.objective((2 * d - 1) * pb.where(z, a - b, a + b))
    assert_sharp(pb.Problem(m, pd.DataFrame({"d": [0, 1, 0, 1], "z": [0, 0, 1, 1]})).bounds(), (-0.5, 0.5))


@pytest.mark.parametrize("order", [1, -1])
def test_a_branch_of_theta_does_not_allow_point_masses(order):
    m = pb.Model()
    (y, d), u, g = m.observed("y", "d"), m.latent("u", bounds=(-1, 1)), m.parameter("g", bounds=(-1, 1))
    m.support([y == (u <= g), pb.implies(d, u >= 0)][::order])
    m.objective((u <= 0) & (u >= 0))
    assert_sharp(pb.Problem(m, pd.DataFrame({"y": [1, 0, 1], "d": [1, 0, 0]})).bounds(), (0, 0))


@pytest.mark.parametrize("size", [1e3, 1e9, 1e12])
def test_a_rare_cell_keeps_its_infinite_bound(size):
    m = pb.Model()
    d, u = m.observed("d"), m.latent("u", bounds=(0, inf))
    m.support(pb.implies(d, u == 1))
    m.objective(u)
    assert pb.Problem(m, pd.DataFrame({"d": [1, 0], "n": [size, 1]}), weights="n").bounds().upper == inf


@pytest.mark.parametrize("size", [1e3, 1e9, 1e12])
def test_a_large_cost_does_not_hide_a_free_parameter(size):
    m = pb.Model()
    (a, b), v = m.parameter("a", "b", bounds=(-inf, inf)), m.latent("v", values=[0, 1])
    m.moment(pb.E(v) == a + b)
    m.objective(size * v + a)
    found = pb.Problem(m, ONE_ROW).bounds()
    assert (found.lower, found.upper) == (-inf, inf)


@pytest.mark.parametrize("corr", [0.999, 1 - 9e-8])
def test_nearly_equal_normals_still_differ(corr):
    m = pb.Model()
    a, b = m.latent("a", "b", bounds=(-inf, inf))
    m.moment(pb.distributed([a, b], pb.Normal(corr)))
    m.objective((a < 0) & (b > 0))
    found = pb.Problem(m, ONE_ROW).bounds()
    assert_within([np.arccos(corr) / (2 * np.pi)] * 2, (found.lower, found.upper))


@pytest.mark.parametrize(
    "restriction",
    [
        lambda u, g, a, b: pb.E(u) * g <= 1,
        lambda u, g, a, b: a < b,
        lambda u, g, a, b: abs(pb.E(u)) <= 0.1,
        lambda u, g, a, b: pb.E(u) ** 2 <= 0.1,
        lambda u, g, a, b: 1 / pb.E(u) <= 3,
    ],
)
def test_a_moment_that_would_be_misread_is_refused(restriction):
    m = pb.Model()
    u, g = m.latent("u", bounds=(0, 1)), m.parameter("g", bounds=(0, 2), by=m.observed("z"))
    with pytest.raises(pb.ModelError):
        m.moment(restriction(u, g, *m.parameter("a", "b", values=[0, 1])))


def assert_sharp_only_if_right(found, expected):
    assert_within(expected, (found.lower, found.upper))
    if found.status == "sharp":
        assert_ends(found, expected)
    if not np.isnan(found.attained).all():
        assert_within(found.attained, expected)


@pytest.mark.parametrize("solver", [None, "highs"])
def test_thresholds_that_are_forced_to_meet_hold_no_mass_between_them(solver):
    m = pb.Model()
    u, a = m.latent("u", bounds=(-inf, inf)), m.parameter("a", bounds=(-1, 1))
    m.moment(a <= 0, a >= 0, pb.E(u <= 0) == 0.5)
    m.objective(u <= a)
    assert_sharp_only_if_right(pb.Problem(m, ONE_ROW).bounds(solver=solver), (0.5, 0.5))


def test_a_mean_at_its_bound_leaves_no_mass_above_it():
    m = pb.Model()
    (y, d), y1 = m.observed("y", "d"), m.latent("y1", bounds=(0, 1))
    m.support(pb.implies(d, y == y1))
    m.moment(pb.mean_independent(y1, of=d))
    m.objective(y1 > 0)
    assert_sharp_only_if_right(pb.Problem(m, pd.DataFrame({"y": [0, 0], "d": [0, 1]})).bounds(), (0, 0))


def test_huge_bounds_act_as_infinite_ones():
    m = pb.Model()
    y, x1, x2, z = m.observed("y", "x1", "x2", "z")
    u, beta = m.latent("u", bounds=(-1e9, 1e9)), m.parameter("beta", bounds=(-1e9, 1e9))
    m.support(y == (x1 + beta * x2 >= u))
    m.moment(pb.independent([u], of=z))
    m.objective(u <= 1)
    assert_sharp(pb.Problem(m, RESPONSE, counts="n").bounds(), (0.618, 0.813))


def test_a_rare_cell_must_be_coherent_too():
    m = pb.Model()
    d, s = m.observed("d"), m.counterfactual("s", values=[0, 1])
    m.counterfactual_support(s == 2 * d)
    m.objective(s)
    with pytest.raises(pb.ModelError, match="incoherent"):
        pb.Problem(m, pd.DataFrame({"d": [0, 1], "n": [10**8, 1]}), counts="n").bounds()


def test_moments_that_contradict_each_other_still_have_a_penalized_value():
    m = pb.Model()
    u = m.latent("u", values=[0, 1])
    m.moment(pb.E(u) <= 0.4, pb.E(u) >= 0.45)
    m.objective(u)
    assert_ends(pb.Problem(m, ONE_ROW).bounds(penalty=2), (0.4 + 2 * 0.05, 0.45 - 2 * 0.05))

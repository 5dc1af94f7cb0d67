"""Latents that are compared with each other, under a law or under independence of only some of them."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import policybounds as pb
from designs.declarations import potential_outcomes
from designs.tables import NO_EFFECT, frame


@pytest.mark.parametrize(
    "gain",
    [lambda y0, y1: y1 > y0, lambda y0, y1: abs(y1 - y0), lambda y0, y1: pb.maximum(y0, y1) - y0],
    ids=["strict", "abs", "maximum"],
)
def test_nobody_need_gain_where_the_arms_look_alike(gain):
    m, y0, y1, z = potential_outcomes(bounds=(0, 1))
    m.support(y1 >= y0)
    m.moment(pb.independent(y1, of=z))
    m.objective(gain(y0, y1))
    bounds = pb.Problem(m, NO_EFFECT, counts="n").bounds()
    assert bounds.lower == pytest.approx(0, abs=1e-7)
    assert bounds.relaxation == 0


def test_equal_outcomes_fit_a_population_without_effects():
    m, y0, y1, z = potential_outcomes(bounds=(0, 1))
    m.support(y1 == y0)
    m.moment(pb.independent(y1, of=z))
    m.objective(y1 - y0)
    bounds = pb.Problem(m, NO_EFFECT, counts="n").bounds()
    assert (bounds.lower, bounds.upper, bounds.relaxation) == pytest.approx((0, 0, 0), abs=1e-7)


@pytest.mark.parametrize("box", [(0.25, 3), (-2, 2)])
def test_a_probit_on_two_shocks_keeps_its_closed_form(box):
    m = pb.Model()
    y = m.observed("y")
    e0, e1 = m.latent("e0", "e1", bounds=(-inf, inf))
    b = m.parameter("b", bounds=box)
    m.support(y == (b + e1 >= e0))
    m.moment(pb.distributed([e0, e1], pb.Normal()))
    m.objective(b + 1 + e1 >= e0)
    bounds = pb.Problem(m, frame("y", {(0,): 4160, (1,): 5840}), counts="n").bounds(time_limit=1)
    assert bounds.lower <= norm.cdf(norm.ppf(0.584) + 2**-0.5) <= bounds.upper


def test_grids_that_cross_coarsen_as_the_cells_grow():
    """Two uniform marginals let P(u > v + 1/2) be anything from 0 to 1/2 (Makarov's bounds)."""
    m = pb.Model()
    x = m.observed("x")
    u, v = m.latent("u", "v", bounds=(0, 1))
    m.moment(pb.distributed(u, pb.Uniform(0, 1), of=x), pb.distributed(v, pb.Uniform(0, 1), of=x))
    m.objective(u > v + 0.5)
    found = pb.Problem(m, pd.DataFrame({"x": np.arange(400), "n": 50}), counts="n").bounds()
    assert found.lower == 0
    assert 0.5 <= found.upper < 0.7

"""An end that the closure of the regions reaches, but no sequence of real states, is not attained."""

from math import inf

import pandas as pd
import pytest

import policybounds as pb
from designs.declarations import potential_outcomes
from designs.tables import frame

TWO_ROWS = frame("z d y", {(0, 0, 0.25): 50, (0, 1, 0.5): 50})


def no_mean_gain(top=1):
    m, y0, y1, _ = potential_outcomes(bounds=(0, top))
    m.support(y1 >= y0)
    m.moment(pb.E(y1 - y0) == 0, name="no mean gain")
    return m, y0, y1


@pytest.mark.parametrize("top", [1, inf])
@pytest.mark.parametrize("solver", [None, "scip"])
def test_nobody_gains_if_nobody_loses_and_the_mean_gain_is_zero(top, solver):
    m, y0, y1 = no_mean_gain(top)
    m.objective(y1 > y0)
    bounds = pb.Problem(m, TWO_ROWS, counts="n").bounds(solver=solver)
    assert (bounds.status, bounds.attained) == ("outer", (0, 0))


def test_the_same_holds_for_many_policies_on_one_program():
    m, y0, y1 = no_mean_gain()
    m.objective(m.policy("treat", values=[0, 1], by=m["d"]) * (y1 > y0))
    envelopes = pb.Problem(m, TWO_ROWS, counts="n").envelopes()
    assert (envelopes.attained == 0).all()
    assert (envelopes.upper[envelopes.status == "sharp"] == 0).all()


def test_and_for_a_parameter():
    m, y0, y1 = no_mean_gain()
    m.moment(pb.E(y1 > y0) == m.parameter("share", bounds=(0, 1)))
    row = pb.Problem(m, TWO_ROWS, counts="n").identified_set().to_frame().iloc[0]
    assert (row["status"], row["attained_upper"]) == ("outer", 0)


def test_a_latent_without_point_masses_is_held_to_the_same():
    m = pb.Model()
    u = m.latent("u", bounds=(-1, 1))
    m.moment(pb.E(pb.maximum(u, 0)) <= 0)
    m.objective(u > 0)
    bounds = pb.Problem(m, pd.DataFrame({"y": [0]})).bounds()
    assert (bounds.status, bounds.attained) == ("outer", (0, 0))


def test_a_supremum_that_real_states_approach_is_sharp():
    m, y0, y1, _ = potential_outcomes(bounds=(0, 1))
    m.support(y1 >= y0)
    m.moment(pb.E(y1 - y0) <= 0.01)
    m.objective(y1 > y0)
    bounds = pb.Problem(m, TWO_ROWS, counts="n").bounds()
    assert (bounds.lower, bounds.upper, bounds.status) == (0, 1, "sharp")


def test_a_stuck_atom_that_gains_nothing_leaves_the_bounds_sharp():
    m, y0, y1 = no_mean_gain()
    m.objective(pb.maximum(y0, y1))
    bounds = pb.Problem(m, TWO_ROWS, counts="n").bounds()
    assert (bounds.lower, bounds.upper, bounds.status) == (0.375, 0.375, "sharp")


def test_a_search_that_stops_before_the_fit_claims_no_state():
    m = pb.Model()
    d, z = m.observed("d", "z")
    u, b = m.latent("u", bounds=(-inf, inf)), m.parameter("b", bounds=(-1e9, 1e9))
    m.support(d == (u <= b + z))
    m.moment(pb.distributed(u, pb.Logistic(), of=z))
    m.objective(b)
    table = frame("z d", {(0, 0): 0.7310585786300049, (0, 1): 0.2689414213699951, (1, 0): 0.5, (1, 1): 0.5})
    bounds = pb.Problem(m, table, weights="n").bounds(time_limit=0.1)
    assert bounds.lower <= -1 <= bounds.upper
    assert all(pd.isna(end) or end == pytest.approx(-1, abs=1e-4) for end in bounds.attained)


@pytest.mark.parametrize(("a", "b"), [(0.2, 0.4), (0.3, 0.32), (0.6, 0.9)])
def test_a_ray_between_the_points_of_a_shape_is_no_ray(a, b):
    """A quadratic is 0.5 + c(t - a)(t - b), and is not negative only if c <= 2 / (b - a)²."""
    m = pb.Model()
    curve = m.function("curve", degree=2)
    m.moment(curve(a) == 0.5, curve(b) == 0.5, curve >= 0, pb.E(m.observed("y")) <= 1)
    m.objective(curve(0))
    bounds = pb.Problem(m, pd.DataFrame({"y": [0, 1]})).bounds()
    assert (bounds.upper, bounds.status) == (pytest.approx(0.5 + 2 * a * b / (b - a) ** 2, rel=1e-6), "sharp")

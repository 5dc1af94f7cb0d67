"""Statements on the parameters alone give what the same limits in their declarations do."""

import pandas as pd
import pytest

import policybounds as pb


def test_a_sign_restriction_can_be_rejected():
    m = pb.Model()
    (y, z), u, a = m.observed("y", "z"), m.latent("u", bounds=(-3, 3)), m.parameter("a", bounds=(-2, 2))
    m.support(y == (u <= a * z))
    m.moment(pb.independent(u, of=z), a >= 0)
    m.objective(u <= a)
    table = pd.DataFrame({"z": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [400, 600, 600, 400]})
    assert pb.Problem(m, table, counts="n").test().p_value < 1e-10


def entry_game(least, restriction=None):
    m = pb.Model()
    (y0, y1), (u0, u1) = m.observed("y0", "y1"), m.latent("u0", "u1", bounds=(-3, 3))
    a, d = m.parameter("a", bounds=(least, 2)), m.parameter("d", bounds=(0, 2))
    e0, e1 = m.counterfactual("e0", "e1", values=[0, 1])
    m.support(y0 == (u0 <= -a * y1), y1 == (u1 <= -d * y0))
    m.counterfactual_support(e0 == (u0 <= 0.5 - a * e1), e1 == (u1 <= -d * e0))
    m.objective(e0 + e1)
    if restriction is not None:
        m.moment(restriction(a, d))
    return pb.Problem(m, pd.DataFrame({"y0": [0, 0, 1, 1], "y1": [0, 1, 0, 1], "n": [25, 30, 30, 15]}), counts="n")


@pytest.mark.parametrize(
    "restriction", [lambda a, d: a >= 0, lambda a, d: a >= d, lambda a, d: a == d, lambda a, d: pb.E(a) >= 0]
)
def test_a_game_of_substitutes_is_coherent_up_to_the_wall(restriction):
    found, declared = entry_game(-1, restriction).bounds(), entry_game(0).bounds()
    assert (found.lower, found.upper, found.status) == (declared.lower, declared.upper, "sharp")


@pytest.mark.parametrize(("offset", "excess"), [(10, 1 / 7), (1, 1 / 300), (100, 1 / 3)])
def test_a_restriction_holds_whatever_its_rounding(offset, excess):
    m = pb.Model()
    (y, z), u, a = m.observed("y", "z"), m.latent("u", bounds=(-1e4, 1e4)), m.parameter("a", bounds=(0, 3000))
    m.support(y == (u <= a * z))
    m.moment(pb.independent(u, of=z), a - offset == excess)
    m.objective(u <= a)
    table = pd.DataFrame({"z": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [60, 40, 40, 60]})
    found = pb.Problem(m, table, counts="n").bounds()
    assert (found.lower, found.upper, found.status) == (0.6, 0.6, "sharp")


def test_a_curve_in_a_threshold_can_be_rejected():
    """Rows that stand for the empty tails of z must keep to the curve's own range."""
    m = pb.Model()
    (d, z), u, curve = m.observed("d", "z"), m.latent("u", bounds=(0, 1)), m.function("f", degree=1)
    m.support(d == (u <= curve(z / 2)))
    m.moment(pb.distributed(u, pb.Uniform(0, 1), of=z), name="uniform")
    m.moment(pb.decreasing(curve), name="falling")
    m.objective(u <= curve(0))
    table = pd.DataFrame({"z": [0, 0, 1, 1, 2, 2], "d": [0, 1] * 3, "n": [180, 120, 150, 150, 120, 180]})
    assert pb.Problem(m, table, counts="n").test().p_value < 0.001

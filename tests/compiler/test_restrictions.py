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


@pytest.mark.parametrize("restriction", [lambda a, d: a >= 0, lambda a, d: a >= d, lambda a, d: a == d])
def test_a_game_of_substitutes_is_coherent_up_to_the_wall(restriction):
    found, declared = entry_game(-1, restriction).bounds(), entry_game(0).bounds()
    assert (found.lower, found.upper, found.status) == (declared.lower, declared.upper, "sharp")

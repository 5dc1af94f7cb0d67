"""Conic programs against closed forms, in this process and in one of their own."""

import numpy as np
import pytest
from scipy import optimize, sparse, special

from policybounds.solvers.builder import Builder
from policybounds.solvers.conic import program
from policybounds.solvers.conic.ball import Ball
from policybounds.solvers.conic.divergence import minimise_within_divergence


@pytest.fixture(autouse=True, params=["this process", "its own"])
def process(request, monkeypatch):
    if request.param == "its own":
        monkeypatch.setattr(program, "_QUICK_ENTRIES", 0)
        monkeypatch.setattr(program.standalone, "solve", None)


def test_a_ball_in_a_plane():
    builder = Builder()
    x = builder.variables(3, lower=-np.inf)
    builder.entries(builder.rows(1, low=3.0, high=3.0), x, 1.0)
    ball = Ball(builder.program(), x)
    assert ball.nearest().x == pytest.approx([1, 1, 1], abs=1e-6)
    found = ball.minimise(np.array([3.0, 1.0, 2.0]), centre=np.ones(3), radius=np.sqrt(2))
    assert found.x == pytest.approx([0, 2, 1], abs=1e-4)
    assert found.duals == pytest.approx([2], abs=1e-4)


@pytest.mark.parametrize(("name", "terms"), [("kl", special.kl_div), ("chi2", lambda p, q: (p - q) ** 2 / q)])
def test_a_share_moves_as_far_as_its_divergence_allows(name, terms):
    shares, radius = np.array([0.2, 0.8]), 0.05
    builder = Builder()
    p, q, parts = (
        builder.variables(2, units=np.full(2, 0.5)),
        builder.variables(2, shares, shares),
        builder.variables(2),
    )
    builder.entries(builder.rows(1, low=1.0, high=1.0), p, 1.0)
    builder.entries(builder.rows(1, high=radius), parts, 1.0)
    each = sparse.eye_array(6, format="csr")
    found = minimise_within_divergence(builder.program(), -np.eye(6)[0], each[p], each[q], each[parts], name, np.inf)
    edge = optimize.brentq(lambda share: terms(np.array([share, 1 - share]), shares).sum() - radius, 0.2, 1)
    assert found.x[0] == pytest.approx(edge, abs=1e-6)

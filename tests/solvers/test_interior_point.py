"""The methods that large programs get, tried on small ones."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression, linprog

from policybounds.programs.criteria import Squares
from policybounds.solvers import highs, separable
from policybounds.solvers.builder import Builder
from policybounds.solvers.highs import Highs
from policybounds.solvers.separable import Separable


@pytest.fixture(autouse=True)
def every_program_is_large(monkeypatch):
    monkeypatch.setattr(highs, "_INTERIOR_ROWS", 0)
    monkeypatch.setattr(separable, "_MANY_ROWS", 0)


def transport(supply, demand):
    builder = Builder()
    flows = builder.variables(len(supply) * len(demand))
    builder.entries(builder.rows(len(supply), supply, supply).repeat(len(demand)), flows, 1.0)
    builder.entries(np.tile(builder.rows(len(demand), demand, demand), len(supply)), flows, 1.0)
    return builder.program()


def test_the_first_cost_and_later_ones_get_their_minimum():
    random = np.random.default_rng(0)
    program = transport(random.dirichlet(np.ones(8)), random.dirichlet(np.ones(9)))
    solver = Highs(program)
    for cost in random.random((3, 72)):
        expected = linprog(cost, A_eq=program.matrix, b_eq=program.row_lower).fun
        assert solver.checks.bound(cost, solver.minimise(cost).duals).value == pytest.approx(expected, abs=1e-10)


def test_an_empty_program_is_proven_so():
    solver = Highs(transport(np.full(5, 0.2), np.full(5, 0.2001)))
    outcome = solver.minimise(np.zeros(25))
    assert outcome.status == "infeasible"
    assert solver.checks.proves_empty(outcome.duals)


def test_least_squares_under_an_order_are_the_isotonic_regression():
    means, errors = np.array([0.0, 0.3, 0.2, 0.1, 0.6, 0.9, 0.8]), np.array([1, 2, 1, 3, 1, 1, 2]) / 10
    builder = Builder()
    moves = builder.variables(len(means), lower=-np.inf)
    rises = builder.rows(len(means) - 1, low=-np.diff(means))
    builder.entries(rises, moves[1:], 1.0)
    builder.entries(rises, moves[:-1], -1.0)
    found = Separable(builder.program(), moves, Squares(errors, size=1)).minimise(np.zeros(7), np.inf, precision=1e-6)
    assert means + found.x == pytest.approx(isotonic_regression(means, weights=errors**-2).x, abs=1e-5)
    assert found.x[[0, 4]].tolist() == [0, 0]


def test_a_simplex_method_that_stalls_gives_up(monkeypatch):
    monkeypatch.setattr(highs, "_INTERIOR_ROWS", np.inf)
    monkeypatch.setattr(highs, "_STALLED_STEPS", 2)
    monkeypatch.setattr(highs, "_STALLED_STEPS_EACH", 0)
    random = np.random.default_rng(0)
    program, cost = transport(random.dirichlet(np.ones(8)), random.dirichlet(np.ones(9))), random.random(72)
    assert Highs(program).minimise(cost).status == "stopped"

"""Sifting gives what one solve of the whole program does."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from policybounds.solvers.checks import Checks
from policybounds.solvers.linear import LinearProgram
from policybounds.solvers.sifting import Sifting

HEIGHT, WIDTH = 12, 800


def mixtures(seed, unit=1.0, is_feasible=True):
    """Mixtures of random points that have given means."""
    random = np.random.default_rng(seed)
    matrix = np.vstack([np.ones(WIDTH), unit * random.random((HEIGHT - 1, WIDTH))])
    ends = matrix[:, :5].mean(axis=1)
    ends[1] += 0 if is_feasible else unit
    return LinearProgram(sparse.csc_array(matrix), ends, ends, np.zeros(WIDTH), np.full(WIDTH, np.inf)), random


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_several_costs_in_turn(unit):
    program, random = mixtures(0, unit)
    plain = mixtures(0)[0]
    solver = Sifting(program)
    for cost in random.normal(size=(3, WIDTH)):
        expected = linprog(cost, A_eq=plain.matrix, b_eq=plain.row_lower).fun
        outcome = solver.minimise(cost)
        assert cost @ Checks(program).point(outcome.x) == pytest.approx(expected, abs=1e-8)
        assert Checks(program).bound(cost, outcome.duals).value == pytest.approx(expected, abs=1e-8)


def test_an_empty_program_comes_with_its_proof():
    program, _ = mixtures(1, is_feasible=False)
    outcome = Sifting(program).minimise(np.zeros(WIDTH))
    assert outcome.status == "infeasible"
    assert Checks(program).proves_empty(outcome.duals)


def test_it_goes_on_after_running_out_of_time():
    program, random = mixtures(2)
    cost, solver = random.normal(size=WIDTH), Sifting(program)
    assert solver.minimise(cost, time_limit=0).status == "stopped"
    expected = linprog(cost, A_eq=program.matrix, b_eq=program.row_lower).fun
    assert cost @ solver.minimise(cost).x == pytest.approx(expected, abs=1e-8)

"""A program that is solved block by block gives what SciPy gives for the whole."""

from math import inf

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from policybounds.solvers.blocks import Blocks, solver_for
from policybounds.solvers.checks import Checks
from policybounds.solvers.linear import LinearProgram


def shuffled_blocks(upper=1.0, least=0.5):
    """300 blocks of 3 rows and 4 columns, in random order, with an empty row and an empty column."""
    random = np.random.default_rng(0)
    matrix = sparse.block_diag([*random.uniform(0.5, 1, (300, 3, 4)), sparse.coo_array((1, 1))], format="csr")
    low = np.append(np.full(900, 0.5), 0)
    low[-2] = least
    rows, columns = random.permutation(901), random.permutation(1201)
    ends = low[rows], np.full(901, inf), np.zeros(1201), np.full(1201, upper)
    return LinearProgram(sparse.csc_array(matrix[rows][:, columns]), *ends), random.normal(0.5, 1, 1201)


def test_the_minimum_and_its_multipliers():
    program, cost = shuffled_blocks()
    solver = solver_for(program)
    assert isinstance(solver, Blocks)
    outcome = solver.minimise(cost)
    least = linprog(cost, A_ub=-program.matrix, b_ub=-program.row_lower, bounds=(0, 1)).fun
    assert cost @ Checks(program).point(outcome.x) == pytest.approx(least)
    assert Checks(program).bound(cost, outcome.duals).value == pytest.approx(least)


def test_one_empty_block_empties_the_whole():
    program, cost = shuffled_blocks(least=5)
    assert Checks(program).proves_empty(solver_for(program).minimise(cost).duals)


def test_one_unbounded_block_is_enough():
    program, cost = shuffled_blocks(upper=inf)
    assert solver_for(program).minimise(cost).status == "unbounded"

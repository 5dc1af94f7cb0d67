"""What a solver says of a program is accepted only if it checks out."""

from math import inf

import numpy as np
import pytest
from scipy import sparse

from policybounds.solvers.checks import Checks
from policybounds.solvers.linear import LinearProgram

COST = np.array([1.0, -1.0])


def checks(top):
    """x + y >= 1 and y - x <= 3, with 0 <= x and y <= top. The least x - y is -3 if top is at least 3."""
    matrix = sparse.csc_array([[1.0, 1.0], [-1.0, 1.0]])
    ends = np.array([1, -inf]), np.array([inf, 3]), np.array([0, -inf]), np.array([inf, top])
    return Checks(LinearProgram(matrix, *ends))


def test_any_multipliers_give_a_valid_bound_and_the_best_give_the_minimum():
    bounds = [checks(5).bound(COST, duals).value for duals in np.random.default_rng(0).normal(size=(200, 2))]
    assert -inf < max(bounds) <= -3
    assert checks(5).bound(COST, np.array([0.0, -1.0])).value == -3


def test_a_point_must_meet_the_rows():
    assert checks(5).point(np.array([-1e-9, 3.0])).tolist() == [0, 3]
    assert checks(5).point(np.array([0, 3.001])) is None


@pytest.mark.parametrize(
    ("top", "direction", "is_ray"), [(inf, [1, 1], True), (1e12, [1, 1], False), (inf, [0, 1], False)]
)
def test_a_ray_must_meet_no_end_however_far(top, direction, is_ray):
    assert (checks(top).ray(np.array(direction, dtype=float), np.array([0.0, -1.0])) is not None) == is_ray


def test_multipliers_prove_no_program_empty_that_has_a_point():
    assert not any(checks(5).proves_empty(ray) for ray in np.random.default_rng(0).normal(size=(200, 2)))

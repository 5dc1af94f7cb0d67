"""The Bernstein coefficients of splines, against SciPy's values."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

import policybounds as pb
from designs.tables import frame
from policybounds.compiler.evaluation.splines import bernstein, bernstein_pieces


@pytest.mark.parametrize("degree", [0, 1, 3, 15])
def test_pieces_have_the_splines_values(degree):
    breaks, pieces = np.array([0, 0.2, 0.2005, 0.7, 1]), np.array([0, 0.1, 0.2, 0.2005, 0.5, 0.7, 1])
    spline = BSpline(np.pad(breaks, degree, mode="edge"), np.eye(len(breaks) - 1 + degree), degree)
    inside = np.linspace(0.05, 0.95, 20)
    expected = spline(pieces[:-1, None] + np.diff(pieces)[:, None] * inside)
    assert bernstein(degree, inside) @ bernstein_pieces(breaks, degree, pieces) == pytest.approx(expected, abs=1e-11)


def test_a_shape_on_a_sum_of_steps_and_a_line_limits_both():
    """The sum rises from at least 0 to at most 1, so the step is at most 1 less the line's rise of 0.3."""
    m = pb.Model()
    x, steps, line = m.observed("x"), m.function("steps", degree=0, knots=[0.5]), m.function("line", degree=1)
    total = steps + x * line + line
    m.moment(total >= 0, total <= 1, pb.increasing(total), pb.E(line(1) - line(0)) == 0.1)
    m.objective(steps(0.75) - steps(0.25))
    found = pb.Problem(m, frame("x", {(2,): 10}), counts="n").bounds()
    assert (found.lower, found.upper) == pytest.approx((0, 0.7))

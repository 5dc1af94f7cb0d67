"""Shape restrictions on polynomials, which hold at every point of [0, 1].

Imposing them at some points relaxes the LP, which keeps its bound valid. Imposing them on the Bernstein coefficients
between those points restricts it, which gives real states. Points are added wherever the first LP's solution dips
below zero, found through the roots of its derivative, until the two meet.
"""

import numpy as np

from policybounds.compiler.arrays import ROUNDING
from policybounds.compiler.evaluation.splines import bernstein
from policybounds.compiler.program import Program
from policybounds.compiler.scales import FINE

_TOLERANCE, _CLOSEST = 1e-9, 1e-6


class Shapes:
    """Restrictions come as forms of θ that must not be negative."""

    def __init__(self, program: Program) -> None:
        self._polynomials, self._none = program.shapes, np.zeros((0, 1 + len(program.domain.lower)))
        # After an offset, a real dip is tiny beside the polynomial's terms.
        self._tolerance = max(_TOLERANCE * min(1.0, program.fineness / FINE), ROUNDING)
        self._points = [_nodes(2 * len(polynomial) - 1) for polynomial in program.shapes]

    def necessary(self) -> np.ndarray:
        return np.vstack([self._none, *map(_at, self._polynomials, self._points)])

    def sufficient(self) -> np.ndarray:
        return np.vstack([self._none, *map(_subdivided, self._polynomials, self._points)])

    def add_violations(self, theta: np.ndarray) -> bool:
        """Returns whether θ breaks a restriction anywhere."""
        point, is_broken = np.append(1, theta), False
        for index, polynomial in enumerate(self._polynomials):
            if len(polynomial) > 2:
                nodes, points = _nodes(len(polynomial)), self._points[index]
                curve = np.polynomial.Chebyshev.fit(nodes, _at(polynomial, nodes) @ point, len(polynomial) - 1)
                turns = np.clip(curve.deriv().roots().real, 0, 1)
                dips = turns[curve(turns) < -self._tolerance * (np.abs(polynomial) @ np.abs(point)).max()]
                after = np.clip(np.searchsorted(points, dips), 1, len(points) - 1)
                points = np.unique(
                    np.concatenate([points, dips, np.linspace(points[after - 1], points[after], 5).ravel()])
                )
                self._points[index] = points[np.append(np.diff(points) > _CLOSEST, True) | (points == 0)]
                is_broken |= len(dips) > 0
        return is_broken


def _nodes(count: int) -> np.ndarray:
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2


def _at(coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
    return bernstein(len(coefficients) - 1, points) @ coefficients


def _subdivided(coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The Bernstein coefficients between consecutive points: the polynomial's blossom at their ends."""
    degree = len(coefficients) - 1
    weights = np.broadcast_to(np.eye(degree + 1), (max(1, len(points) - 1), degree + 1, degree + 1, degree + 1))
    for step in range(degree):
        at = np.where(np.arange(degree + 1) > step, points[1:, None], points[:-1, None])[:, :, None, None]
        weights = (1 - at) * weights[:, :, :-1] + at * weights[:, :, 1:]
    return weights.reshape(-1, degree + 1) @ coefficients

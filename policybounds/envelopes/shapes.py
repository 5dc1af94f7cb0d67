"""Shape restrictions on polynomials, which hold at every point of [0, 1].

The LP imposes them at some points, which keeps its bound valid. Each solution is then checked everywhere, through the
roots of the derivative, and its worst points are added.
"""

from math import comb

import numpy as np

from policybounds.compiler.program import Program

_TOLERANCE = 1e-8


def first_points(program: Program) -> np.ndarray:
    """Forms of θ that must not be negative: the polynomials at enough points to keep their coefficients bounded."""
    forms = [_at(shape, (1 - np.cos(np.linspace(0, np.pi, 2 * len(shape) - 1))) / 2) for shape in program.shapes]
    return np.vstack([np.zeros((0, 1 + len(program.domain.lower))), *forms])


def violated_points(program: Program, theta: np.ndarray | None) -> np.ndarray:
    """The forms, at local minima, that θ makes negative."""
    found = [np.zeros((0, 1 + len(program.domain.lower)))]
    for shape in program.shapes if theta is not None else ():
        if len(shape) > 2:
            point = np.append(1, np.zeros(0) if theta is None else theta)
            nodes = (1 - np.cos(np.linspace(0, np.pi, len(shape)))) / 2
            curve = np.polynomial.Chebyshev.fit(nodes, _at(shape, nodes) @ point, len(shape) - 1)
            forms = _at(shape, np.clip(curve.deriv().roots().real, 0, 1))
            found.append(forms[forms @ point < -_TOLERANCE * (np.abs(forms) @ np.abs(point))])
    return np.vstack(found)


def _at(coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
    degree, t = len(coefficients) - 1, points[:, None]
    k = np.arange(degree + 1)
    return (np.array([comb(degree, j) for j in k]) * t**k * (1 - t) ** (degree - k)) @ coefficients

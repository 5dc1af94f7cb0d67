"""Shape restrictions on polynomials, which hold at every point of [0, 1].

Imposing them at some points relaxes the LP, which keeps its bound valid. Imposing them on the Bernstein coefficients
between those points restricts it, which gives real states. Points are added wherever the first LP's solution dips
below zero, found through the roots of its derivative, until the two meet.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from policybounds.compiler.evaluation.splines import Polynomial, bernstein
from policybounds.compiler.program import Program
from policybounds.numerics import ROUNDING
from policybounds.runtime import check_time

# A dip below zero that is shallower than this, beside the polynomial's terms, is the solver's tolerance.
_TOLERANCE = 1e-9
# In a fine program, it is this share of the differences that matter.
_SHARE_OF_DIFFERENCES = 1e-7
# Points closer than this would give rows that the solver cannot tell apart.
_CLOSEST = 1e-6
# The gap around a dip is cut into this many parts, since the next solution will move the dip a little.
_PARTS = 4
# A coefficient above this share of the largest leaves room for the next solution to differ.
_MARGIN = 1e-5


class Forms(NamedTuple):
    """Restrictions constant + Σ slope·θ_slot >= 0, with an entry (row, slot, slope) for each slope."""

    constants: np.ndarray
    row: np.ndarray
    slot: np.ndarray
    slope: np.ndarray

    @classmethod
    def of(cls, polynomials: Sequence[Polynomial]) -> "Forms":
        """One for each coefficient of each polynomial."""
        parts, count = [(np.zeros(0), np.arange(0), np.arange(0), np.zeros(0))], 0
        for slots, coefficients in polynomials:
            row, place = np.nonzero(coefficients[:, 1:])
            parts.append((coefficients[:, 0], count + row, slots[place], coefficients[row, 1 + place]))
            count += len(coefficients)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def dense(self, slots: int) -> np.ndarray:
        """By restriction: its constant, and then a slope for every slot."""
        forms = np.zeros((len(self.constants), 1 + slots))
        forms[:, 0] = self.constants
        forms[self.row, 1 + self.slot] = self.slope
        return forms


class Shapes:
    """A program's shape restrictions, and the points at which each is imposed so far."""

    def __init__(self, program: Program) -> None:
        self._polynomials = program.shapes
        # After an offset, a real dip is tiny beside the polynomial's terms.
        self._tolerance = max(_SHARE_OF_DIFFERENCES * program.fineness, ROUNDING) if program.is_fine else _TOLERANCE
        self._points = [_first_points(polynomial) for polynomial in program.shapes]

    def necessary(self) -> Forms:
        pairs = zip(self._polynomials, self._points, strict=True)
        return Forms.of([Polynomial(slots, _at(coefficients, points)) for (slots, coefficients), points in pairs])

    def keep_binding(self, is_binding: np.ndarray) -> None:
        """Drop the added points at which a solution does not rest. There is a flag for each row of `necessary`."""
        flags = np.split(is_binding, np.cumsum([len(points) for points in self._points]))
        for index, polynomial in enumerate(self._polynomials):
            self._points[index] = np.union1d(_first_points(polynomial), self._points[index][flags[index]])

    def sufficient(self, theta: np.ndarray) -> Forms:
        """Fine only where a polynomial comes near zero at θ, which is where the next solution will need that."""
        restated = []
        for (slots, coefficients), points in zip(self._polynomials, self._points, strict=True):
            check_time()
            values = coefficients @ np.append(1, theta[slots])
            restated.append(Polynomial(slots, _subdivided(coefficients, _needed(points, values))))
        return Forms.of(restated)

    def add_violations(self, theta: np.ndarray, is_ray: bool = False) -> float:
        """Returns how far θ breaks a restriction, in multiples of the tolerance; zero if it breaks none.

        With `is_ray`, θ is a direction, and breaks a restriction if going far enough along it does.
        """
        deepest = 0.0
        for index, (slots, coefficients) in enumerate(self._polynomials):
            point = np.append(0 if is_ray else 1, theta[slots])
            values = coefficients @ point
            allowed = self._tolerance * (np.abs(coefficients) @ np.abs(point)).max()
            # A polynomial lies above its least Bernstein coefficient.
            if len(values) <= 2 or values.min() >= -allowed:
                continue
            check_time()
            nodes, points = _nodes(len(values)), self._points[index]
            heights = _at(values, nodes)
            # At a high degree the coefficients swing far more widely than the curve, and would excuse a real dip.
            allowed *= max(np.abs(heights).max() / np.abs(values).max(), ROUNDING / self._tolerance)
            curve = np.polynomial.Chebyshev.fit(nodes, heights, len(values) - 1)
            turns = np.clip(curve.deriv().roots().real, 0, 1)
            dips = turns[curve(turns) < -allowed]
            if not len(dips):
                continue
            after = np.clip(np.searchsorted(points, dips), 1, len(points) - 1)
            around = np.linspace(points[after - 1], points[after], _PARTS + 1).ravel()
            points = np.unique(np.concatenate([points, dips, around]))
            self._points[index] = points[np.append(np.diff(points) > _CLOSEST, True) | (points == 0)]
            deepest = max(deepest, -curve(dips).min() / allowed)
        return deepest


def _needed(points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Some of the points, between which a polynomial's Bernstein coefficients are well above zero, if any are."""
    margin = _MARGIN * np.abs(coefficients).max()
    kept = np.unique([0, len(points) - 1])
    while len(kept) < len(points):
        least = _subdivided(coefficients, points[kept]).reshape(len(kept) - 1, -1).min(axis=1)
        is_halved = (least <= margin) & (np.diff(kept) > 1)
        if not is_halved.any():
            break
        kept = np.union1d(kept, (kept[:-1] + kept[1:])[is_halved] // 2)
    return points[kept]


def _first_points(polynomial: Polynomial) -> np.ndarray:
    return _nodes(2 * len(polynomial.coefficients) - 1)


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

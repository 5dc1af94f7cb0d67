"""Shape restrictions on polynomials, which hold at every point of [0, 1].

Imposing them at some points relaxes the LP, which keeps its bound valid. Imposing them on the Bernstein coefficients
of its pieces restricts it, which gives real states. Points are added wherever the first LP's solution dips
below zero, found through the roots of its derivative, until the two meet.
"""

from collections.abc import Sequence
from functools import cache
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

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
# A polynomial that keeps below this share of its height for two of these many steps may owe that height to tolerances.
_UNSEEN, _STRETCHES = 100 * _TOLERANCE, 20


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

    @property
    def count(self) -> int:
        """Of the points."""
        return sum(map(len, self._points))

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
        for slots, coefficients in self._polynomials:
            check_time()
            pieces = _subdivided(coefficients, _breaks(coefficients @ np.append(1, theta[slots])))
            # Each piece starts with the coefficient that ends the one before.
            restated.append(Polynomial(slots, np.vstack([pieces[0, :1], *pieces[:, 1:]])))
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
            turns, points = _turns(values), self._points[index]
            heights = _at(values, np.append(turns, [0, 1]))
            # At a high degree the coefficients swing far more widely than the curve, and would excuse a real dip.
            allowed *= max(np.abs(heights).max() / np.abs(values).max(), ROUNDING / self._tolerance)
            depths = -heights[: len(turns)]
            dips = turns[depths > allowed]
            if not len(dips):
                continue
            after = np.clip(np.searchsorted(points, dips), 1, len(points) - 1)
            around = np.linspace(points[after - 1], points[after], _PARTS + 1).ravel()
            self._points[index] = _apart(np.unique(np.concatenate([points, dips, around])))
            deepest = max(deepest, depths.max() / allowed)
        return deepest


def vanishes_in_part(polynomial: Polynomial, theta: np.ndarray) -> bool:
    """Whether it is zero, as far as a solver can tell, along a stretch but not throughout. No real polynomial is."""
    point = np.append(1, theta[polynomial.slots])
    heights = np.abs(_at(polynomial.coefficients @ point, np.linspace(0, 1, _STRETCHES + 1)))
    terms = (np.abs(polynomial.coefficients) @ np.abs(point)).max()
    is_zero = heights <= _UNSEEN * heights.max()
    return bool(heights.max() > _UNSEEN * terms and (is_zero[:-2] & is_zero[1:-1] & is_zero[2:]).any())


def _turns(coefficients: np.ndarray) -> np.ndarray:
    """Places in [0, 1] that include all where a polynomial's slope is zero."""
    slope = _to_chebyshev_slope(len(coefficients) - 1) @ coefficients
    return np.clip((1 + chebyshev.chebroots(slope).real) / 2, 0, 1)


def _breaks(coefficients: np.ndarray) -> np.ndarray:
    """Between these, a polynomial's Bernstein coefficients fall little farther below zero than it does itself."""
    ends = np.array([0.0, 1.0])
    if len(coefficients) <= 2 or coefficients.min() >= 0:
        return ends
    places = np.append(ends, _turns(coefficients))
    heights = _at(coefficients, places)
    size = np.abs(heights).max()
    depth = max(-heights.min(), _TOLERANCE * size)
    # A dip is about as wide as the root of its depth. The next solution may move it by that much.
    width = np.sqrt(depth / size) if size else 1.0
    lowest = places[heights <= depth]
    breaks = np.unique(np.clip(np.concatenate([ends, lowest - width, lowest, lowest + width]), 0, 1))
    breaks = _apart(breaks)
    while True:
        is_halved = (_subdivided(coefficients, breaks).min(axis=1) < -2 * depth) & (np.diff(breaks) > width)
        if not is_halved.any():
            return breaks
        breaks = np.union1d(breaks, (breaks[:-1] + breaks[1:])[is_halved] / 2)


def _apart(points: np.ndarray) -> np.ndarray:
    """Some sorted points from 0 to 1, less those that are too close to the next."""
    return points[np.append(np.diff(points) > _CLOSEST, True) | (points == 0)]


def _first_points(polynomial: Polynomial) -> np.ndarray:
    return _nodes(2 * len(polynomial.coefficients) - 1)


def _nodes(count: int) -> np.ndarray:
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2


def _at(coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
    return bernstein(len(coefficients) - 1, points) @ coefficients


def _subdivided(coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The Bernstein coefficients, by piece between consecutive points: de Casteljau's rule, at each of its ends."""
    starts, stops = points[:-1], points[1:]
    up_to_stop = _restriction(len(coefficients) - 1, stops)
    # The same rule from the other end.
    from_start = _restriction(len(coefficients) - 1, 1 - starts / stops)[:, ::-1, ::-1]
    return from_start @ up_to_stop @ coefficients


def _restriction(degree: int, stops: np.ndarray) -> np.ndarray:
    """For each stop, the matrix that takes the Bernstein coefficients on [0, 1] to those on [0, stop]."""
    row, column = np.arange(degree + 1)[:, None], np.arange(degree + 1)
    stop = stops[:, None, None]
    return _binomials(degree) * stop**column * (1 - stop) ** np.maximum(row - column, 0)


@cache
def _binomials(degree: int) -> np.ndarray:
    return np.array([[comb(row, column) for column in range(degree + 1)] for row in range(degree + 1)], dtype=float)


@cache
def _to_chebyshev_slope(degree: int) -> np.ndarray:
    """The matrix from Bernstein coefficients to the slope's Chebyshev ones, from which roots lose fewer digits."""
    nodes = _nodes(degree + 1)
    return np.asarray(chebyshev.chebder(chebyshev.chebfit(2 * nodes - 1, bernstein(degree, nodes), degree)))

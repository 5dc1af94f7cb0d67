"""The regressors of the default learner's linear model, and the search for the best set of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from policybounds.learning.default.interactions import missing_products
from policybounds.learning.people import People

_KNOTS = (0.1, 0.35, 0.65, 0.9)
_MOST_SPLINES = 20
# A strong interaction hides weaker ones until it is in the model, so the search looks again.
_MOST_SEARCHES = 3
# These bound a fit's time and memory, and leave enough people to estimate each slope.
_MOST_PRODUCTS = 200
_PEOPLE_PER_PRODUCT = 10


@dataclass(frozen=True, eq=False)
class Basis:
    """The standardised columns, |z − knot| for some of them, and the products of some pairs."""

    columns: np.ndarray
    knots: np.ndarray
    pairs: np.ndarray
    limits: np.ndarray
    """Each column's least and greatest value in training. A product would run away beyond them."""

    @property
    def added_terms(self) -> int:
        return len(self.knots) + len(self.pairs)

    def __call__(self, z: np.ndarray) -> np.ndarray:
        left, right = self.pairs.T
        products = z[:, left].clip(*self.limits[:, left]) * z[:, right].clip(*self.limits[:, right])
        return np.hstack([z, np.abs(z[:, self.columns] - self.knots), products])


@dataclass(frozen=True, eq=False)
class BasisFit:
    """A linear model on one basis."""

    basis: Basis
    model: Any
    criterion: float
    """An estimate of its error on new people."""
    residuals: np.ndarray
    """Rows by things predicted."""


def best_fit(z: np.ndarray, people: People, fit: Callable[[Basis], BasisFit]) -> BasisFit:
    """The fit with the least criterion: with or without splines, and with the products that its residuals call for."""
    additive = _additive_bases(z)
    best = _least([fit(basis) for basis in additive])
    if not z.shape[1]:
        return best
    most_products = min(_MOST_PRODUCTS, people.n // _PEOPLE_PER_PRODUCT)
    for _ in range(_MOST_SEARCHES):
        pairs = _joined(best.basis.pairs, missing_products(z, best.residuals, people))[:most_products]
        if len(pairs) == len(best.basis.pairs):
            break
        richer = _least([fit(replace(basis, pairs=pairs)) for basis in additive])
        if richer.criterion >= best.criterion:
            break
        best = richer
    return best


def _additive_bases(z: np.ndarray) -> list[Basis]:
    """The linear basis, then the splines if a moderate number of columns are continuous."""
    no_pairs = np.zeros((0, 2), dtype=np.int64)
    limits = np.array([z.min(axis=0), z.max(axis=0)])
    linear = Basis(np.zeros(0, dtype=np.int64), np.zeros(0), no_pairs, limits)
    smooth = [j for j in range(z.shape[1]) if len(np.unique(z[:, j])) > 2 * len(_KNOTS)]
    if not 0 < len(smooth) <= _MOST_SPLINES:
        return [linear]
    knots = np.quantile(z[:, smooth], _KNOTS, axis=0).T.ravel()
    return [linear, replace(linear, columns=np.repeat(smooth, len(_KNOTS)), knots=knots)]


def _least(fits: list[BasisFit]) -> BasisFit:
    return min(fits, key=lambda fit: fit.criterion)


def _joined(known: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The distinct pairs, in order of appearance."""
    pairs = np.vstack([known, found])
    first = np.unique(pairs, axis=0, return_index=True)[1]
    return pairs[np.sort(first)]

"""The jackknife of an estimate that adds up weighted means, one for each level or arm, over independent units.

A unit pulls its level's mean toward itself, so its residual understates its error. Leaving it out, with the level's
other units taking over its weight, gives that back. Intervals for bounds and for allocation rules both rest on this.
"""

from functools import cached_property
from math import inf

import numpy as np
from scipy import sparse

# With this many degrees of freedom, Student's quantiles are the normal ones to three digits.
_NORMAL_FREEDOM = 2000
# A level with less than this share of the variance has none, but for rounding.
_NO_VARIANCE = 1e-12
# For the degrees of freedom, a level's variance is taken at the upper limit that it exceeds this often.
_BY_CHANCE = 0.05
# The jackknife finds only the first order of a bias, which in the smallest levels is about half.
_BIAS_ORDERS = 2


class Jackknife:
    """Its methods take the estimate's influence function, by row.

    Parameters
    ----------
    level : each row's.
    totals : by unit and row, the weight that the unit puts on the row.
    copies : how many of each unit there are.

    Attributes
    ----------
    level_masses, units : each level's weight, and its number of units.
    pairs : the unit and the level of each pair that has any weight.
    """

    def __init__(self, level: np.ndarray, totals: sparse.csr_array, copies: np.ndarray) -> None:
        self._level, self._totals, self._copies = level, totals, copies
        self._masses = copies @ totals
        self.level_masses = np.bincount(level, self._masses)
        levels = len(self.level_masses)
        pair_unit = np.repeat(np.arange(totals.shape[0]), np.diff(totals.indptr))
        pair_level, weights, self._pair = level[totals.indices], totals.data, np.arange(totals.nnz)
        # Where each unit is one row, its entry is its pair, and no sort is needed.
        if np.diff(totals.indptr).max(initial=0) > 1:
            distinct, self._pair = np.unique(pair_unit * levels + pair_level, return_inverse=True)
            (pair_unit, pair_level), weights = np.divmod(distinct, levels), np.bincount(self._pair, weights)
        self.pairs = pair_unit, pair_level
        self._leverage = leverage = weights / self.level_masses[pair_level]
        self.units = np.bincount(pair_level, copies[pair_unit], levels)
        self._concentration = np.bincount(pair_level, copies[pair_unit] * leverage**2, levels)

        count = self.units[pair_level]
        has_others = count > 1
        self._left_out = has_others / np.maximum(1 - leverage, np.finfo(float).eps)
        self._hidden = self._by_row(has_others * (np.sqrt(1 - 1 / count) * self._left_out - 1))

    def within(self, influence: np.ndarray) -> np.ndarray:
        """Less its mean in each level."""
        totals = np.bincount(self._level, self._masses * influence)
        means = totals / np.where(self.level_masses > 0, self.level_masses, 1)
        return np.asarray(influence - means[self._level])

    def deviations(self, influence: np.ndarray) -> np.ndarray:
        """By unit. Their squares add up to the variance, which for equal units is Welch's."""
        return np.asarray(self._totals @ influence + self._hidden @ self.within(influence))

    def level_variances(self, influence: np.ndarray) -> np.ndarray:
        """Each level's part of the variance, if all its units were as noisy as its rows are on average."""
        variances = self.level_masses * np.bincount(self._level, self._masses * self.within(influence) ** 2)
        return np.asarray(variances * self._concentration * (variances > _NO_VARIANCE * variances.sum()))

    def bias(self, influence: np.ndarray) -> float:
        """How much too high the estimate may be, if heavier units differ from lighter ones.

        Each level's mean is then a biased ratio. That adds up over many levels, while their noise averages out.
        """
        pulls = self._excess_pull @ self.within(influence)
        return _BIAS_ORDERS * max(0.0, float(-self._copies @ pulls - np.sqrt(self._copies @ pulls**2)))

    @cached_property
    def _excess_pull(self) -> sparse.csr_array:
        return self._by_row((self._leverage - 1 / self.units[self.pairs[1]]) * self._left_out)

    def _by_row(self, factors: np.ndarray) -> sparse.csr_array:
        """The totals, each times its pair's factor."""
        totals = self._totals
        return sparse.csr_array((totals.data * factors[self._pair], totals.indices, totals.indptr), shape=totals.shape)


def degrees_of_freedom(variances: np.ndarray, units: np.ndarray) -> float:
    """Satterthwaite's, for a sum of parts that each rest on some units.

    A part with few units can look precise by chance, so each counts as noisy as it may be.
    """
    from scipy.special import chdtri  # slow to import

    freedoms = np.maximum(units - 1, 1)
    parts = variances * freedoms / chdtri(freedoms, 1 - _BY_CHANCE)
    if not parts.any():
        return inf
    freedom = float(parts.sum() ** 2 / (parts**2 / freedoms).sum())
    return freedom if freedom < _NORMAL_FREEDOM else inf

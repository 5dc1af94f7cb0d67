"""The noise that small levels hide. A unit pulls its level's mean toward itself, and the jackknife gives that back."""

from __future__ import annotations

from math import inf, sqrt

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import number_groups
from policybounds.inference.asymptotic.tails import Spread
from policybounds.inference.levels import Levels

# With this many degrees of freedom, Student's quantiles are the normal ones to three digits.
_NORMAL_FREEDOM = 2000
# A level with less than this share of the variance has none, but for rounding.
_NO_VARIANCE = 1e-12
# For the degrees of freedom, a level's variance is taken at the upper limit that it exceeds this often.
_BY_CHANCE = 0.05
# The jackknife finds only the first order of a bias, which in the smallest levels is about half.
_BIAS_ORDERS = 2


class Jackknife:
    """
    Parameters
    ----------
    totals, copies : of the sample's own units, as in `Sampling`.
    """

    def __init__(self, levels: Levels, totals: sparse.csr_array, copies: np.ndarray, is_clustered: bool) -> None:
        self._level, self._totals, self._copies, self._is_clustered = levels.of_row, totals, copies, is_clustered
        self._masses, own = copies @ totals, totals.tocoo()
        self._level_masses = np.bincount(self._level, self._masses)
        pair, member = number_groups([own.row, self._level[own.col]], own.nnz)
        unit, level = own.row[member], self._level[own.col][member]
        leverage = np.bincount(pair, own.data) / self._level_masses[level]
        self._units = np.bincount(level, copies[unit], len(levels))
        self._concentration = np.bincount(level, copies[unit] * leverage**2, len(levels))

        def by_row(factors: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((own.data * factors[pair], (own.row, own.col)), shape=own.shape)

        count = self._units[level]
        left_out = np.where(count > 1, 1 / np.where(count > 1, 1 - leverage, 1), 0.0)
        self._hidden = by_row(np.where(count > 1, np.sqrt(1 - 1 / count) * left_out - 1, 0.0))
        self._excess_pull = by_row((leverage - 1 / count) * left_out)

        # A lone unit shows no error of its own, unless all that it is compared with lies in the same unit.
        family, families = levels.family, levels.family.max() + 1
        in_family = np.bincount(family[level][number_groups([family[level], unit], len(unit))[1]], minlength=families)
        is_compared = (in_family[family] > 1) | (np.bincount(family)[family] == 1)
        self._is_lone = (self._units == 1) & is_compared
        # Such a family's error still shows beside the others', as a matched pair's does. So it becomes one unit.
        self._family_shares = np.bincount(family, self._level_masses)
        self._has_families = np.count_nonzero(self._family_shares) > 1
        is_merged = self._has_families & (np.bincount(family, self._is_lone) > 0)[family[level]]
        self._family = np.full(len(copies), -1)
        self._family[unit[is_merged]] = family[level][is_merged]
        self._is_merged = np.isin(family, self._family)

    def spread(self, influence: np.ndarray, prior_variance: float) -> Spread:
        """Of an estimate with this centred influence function, by row. Its skew is left out."""
        within = self._within(influence)
        variances = self._level_masses * np.bincount(self._level, self._masses * within**2)
        is_used = variances > _NO_VARIANCE * variances.sum()
        if self._is_clustered and not self._has_families and (is_used & self._is_lone).any():
            return Spread(inf)
        terms, is_apart = self._totals @ influence, self._family < 0
        variance = (self._copies * is_apart) @ (terms + self._hidden @ within) ** 2
        parts = variances * self._concentration * (is_used & (self._units > 1) & ~self._is_merged)
        freedoms = np.maximum(self._units - 1, 1)
        if not is_apart.all():
            merged, place = np.unique(self._family[~is_apart], return_inverse=True)
            by_family = np.bincount(place, (self._copies * terms)[~is_apart]) / (1 - self._family_shares[merged])
            parts, freedoms = np.append(parts, by_family @ by_family), np.append(freedoms, max(len(merged) - 1, 1))
            variance += parts[-1]
        return Spread(
            sqrt(variance + prior_variance), freedom=self._freedom(parts, freedoms), bias=self.bias(influence)
        )

    def bias(self, influence: np.ndarray) -> float:
        """How much too high an estimate may be, if heavier units differ from lighter ones.

        Each level's mean is then a biased ratio. That adds up over many levels, while their noise averages out.
        """
        pulls = self._excess_pull @ self._within(influence)
        return _BIAS_ORDERS * max(0.0, float(-self._copies @ pulls - np.sqrt(self._copies @ pulls**2)))

    def _within(self, influence: np.ndarray) -> np.ndarray:
        totals = np.bincount(self._level, self._masses * influence)
        return np.asarray(influence - (totals / np.where(self._level_masses > 0, self._level_masses, 1))[self._level])

    def _freedom(self, variances: np.ndarray, freedoms: np.ndarray) -> float:
        """Satterthwaite's. A part with few units can look precise by chance, so each counts as noisy as it may be."""
        from scipy.special import chdtri  # slow to import

        parts = variances * freedoms / chdtri(freedoms, 1 - _BY_CHANCE)
        most = len(self._copies) - 1.0 if self._is_clustered else inf
        if not parts.any():
            return most
        freedom = parts.sum() ** 2 / (parts**2 / freedoms).sum()
        return min(float(freedom), most) if freedom < _NORMAL_FREEDOM else most

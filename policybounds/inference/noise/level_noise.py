"""The noise that small levels hide, by the jackknife; and that of levels with one unit, where it has nothing to say."""

from __future__ import annotations

from math import inf, sqrt

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import number_groups
from policybounds.inference.noise.levels import Levels
from policybounds.inference.noise.tails import Spread
from policybounds.jackknife import Jackknife, degrees_of_freedom


class LevelNoise:
    """
    Parameters
    ----------
    totals, copies : of the sample's own units, as in `Sampling`.
    """

    def __init__(self, levels: Levels, totals: sparse.csr_array, copies: np.ndarray, is_clustered: bool) -> None:
        self._jackknife = jackknife = Jackknife(levels.of_row, totals, copies)
        self._totals, self._copies, self._is_clustered = totals, copies, is_clustered
        unit, level = jackknife.pairs

        # A lone unit shows no error of its own, unless all that it is compared with lies in the same unit.
        family, families = levels.family, levels.family.max() + 1
        in_family = np.bincount(family[level][number_groups([family[level], unit], len(unit))[1]], minlength=families)
        is_compared = (in_family[family] > 1) | (np.bincount(family)[family] == 1)
        self._is_lone = (jackknife.units == 1) & is_compared
        # Such a family's error still shows beside the others', as a matched pair's does. So it becomes one unit.
        self._family_shares = np.bincount(family, jackknife.level_masses)
        self._has_families = np.count_nonzero(self._family_shares) > 1
        is_merged = self._has_families & (np.bincount(family, self._is_lone) > 0)[family[level]]
        self._family = np.full(len(copies), -1)
        self._family[unit[is_merged]] = family[level][is_merged]
        self._is_merged = np.isin(family, self._family)
        self._unevenness = self._unevenness_of_weights(lone_levels=np.bincount(family, self._is_lone))

    def spread(self, influence: np.ndarray, prior_variance: float) -> Spread:
        """Of an estimate with this centred influence function, by row. Its skew is left out."""
        jackknife = self._jackknife
        parts, units = jackknife.level_variances(influence), jackknife.units
        if self._is_clustered and not self._has_families and parts[self._is_lone].any():
            return Spread(inf)
        is_apart = self._family < 0
        variance = (self._copies * is_apart) @ jackknife.deviations(influence) ** 2
        parts = parts * ((units > 1) & ~self._is_merged)
        if not is_apart.all():
            merged, place = np.unique(self._family[~is_apart], return_inverse=True)
            totals = np.bincount(place, (self._copies * (self._totals @ influence))[~is_apart])
            by_family = totals / (1 - self._family_shares[merged])
            parts, units = np.append(parts, by_family @ by_family), np.append(units, len(merged))
            variance += parts[-1]
        freedom = min(degrees_of_freedom(parts, units), len(self._copies) - 1.0 if self._is_clustered else inf)
        return Spread(sqrt(variance + prior_variance), freedom=freedom, bias=self.bias(influence))

    def bias(self, influence: np.ndarray) -> float:
        """How much too high an estimate may be, if heavier units differ from lighter ones.

        In a level of one unit the jackknife cannot see that. By Cauchy and Schwarz, it is at most the product of how
        much the weights vary within families, and how much the families differ.
        """
        is_merged = self._family >= 0
        totals = (self._copies * (self._totals @ influence))[is_merged]
        by_family = np.bincount(self._family[is_merged], totals, len(self._family_shares))
        variance = (by_family**2 / np.where(self._family_shares > 0, self._family_shares, 1)).sum()
        return self._jackknife.bias(influence) + self._unevenness * sqrt(variance)

    def _unevenness_of_weights(self, lone_levels: np.ndarray) -> float:
        """Within the families that have some lone levels: about the weights' coefficient of variation."""
        is_merged, count = self._family >= 0, len(lone_levels)
        family, copies, weights = self._family[is_merged], self._copies[is_merged], self._totals.sum(axis=1)[is_merged]
        units, shares = np.bincount(family, copies, count), np.bincount(family, copies * weights, count)
        squares = np.bincount(family, copies * (weights - shares[family] / units[family]) ** 2, count)
        # A lone unit stands for the others of its family, whose weights are what it gets wrong.
        return sqrt((lone_levels * (units - 1) * squares / np.where(shares > 0, shares, 1)).sum())

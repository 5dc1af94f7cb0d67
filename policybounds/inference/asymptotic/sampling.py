"""How the sample was drawn: its independent units, and resamples of them.

An estimate with influence function g errs by Σ u_i over the units, where u_i is the unit's weight times g. A unit is an
observation, or a cluster. A row that stands for k observations is k copies of one unit, and is never expanded. Every
possible cell also gets half an observation, so that a cell that is empty by chance still counts as noisy.

A resample multiplies each unit by a standard normal. Past a thousand units, several share one multiplier, each with a
random sign. That only serves to find critical values: standard errors come from the units themselves.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, log, sqrt
from numbers import Integral

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.sample.cells import Cells
from policybounds.errors import DataError, ModelError, TooLarge
from policybounds.inference.asymptotic.tails import Spread
from policybounds.inference.levels import Levels

_MOST_FACTORS, _FEWEST_CLUSTERS = 1024, 5
_FEWEST_DRAWS, _MOST_DRAWS = 100, 50_000
# With this many degrees of freedom, Student's quantiles are the normal ones to three digits.
_NORMAL_FREEDOM = 2000
# A level with less than this share of the variance has none, but for rounding.
_NO_VARIANCE = 1e-12
# For the degrees of freedom, a level's variance is taken at the upper limit that it exceeds this often.
_BY_CHANCE = 0.05


@dataclass(frozen=True)
class Draws:
    """How many resamples to take, and their seed."""

    count: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.count, Integral) or self.count < _FEWEST_DRAWS:
            raise ModelError(f"draws= must be a whole number, {_FEWEST_DRAWS} or more, but is {self.count!r}.")
        if self.count > _MOST_DRAWS:
            raise TooLarge(f"draws={self.count:,} is past the limit of {_MOST_DRAWS:,}. A few thousand are plenty.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise ModelError(f"seed= must be a whole number, 0 or more, but is {self.seed!r}.")


class Sampling:
    """
    Attributes
    ----------
    totals : by unit and row: the share of the sample's weight that one copy of the unit puts on the row.
    copies : of each unit. The sample's own units come first, and then the half observations.
    real : how many units are the sample's own.
    """

    def __init__(self, cells: Cells, levels: Levels, draws: Draws) -> None:
        """The cells are those of a merged sample."""
        features, sample = cells.features, cells.features.sample
        assert sample.weights is not None
        self.draws, self.is_clustered = draws, sample.clusters is not None
        counts, rows, seen = features.observations, features.rows, np.flatnonzero(features.is_seen)
        typical = np.average(sample.weights, weights=counts * sample.weights)
        share = np.where(features.is_seen, sample.weights, typical) / (counts @ sample.weights)
        if sample.clusters is None:
            self.unit_of_row, copies, amount = np.arange(len(seen)), counts[seen], share[seen]
        else:
            self.unit_of_row, amount = sample.clusters[seen], (counts * share)[seen]
            copies = np.ones(self.unit_of_row.max() + 1)
            if len(copies) < _FEWEST_CLUSTERS:
                raise DataError(
                    f"There are {len(copies)} clusters, and inference needs at least {_FEWEST_CLUSTERS}: "
                    "the noise between so few cannot be estimated."
                )
        self.real, self.size = len(copies), float(copies.sum())
        # With very many cells, half an observation in each would swamp the sample.
        within = counts + ~features.is_seen
        prior = min(0.5, sqrt(sample.n) / len(cells)) * within / np.bincount(cells.of_row, within)[cells.of_row]
        unit = np.concatenate([self.unit_of_row, self.real + np.arange(rows)])
        self.totals = sparse.csr_array((np.append(amount, share), (unit, np.append(seen, np.arange(rows)))))
        self.copies = np.append(copies, prior)
        self._normals: dict[int, np.ndarray] = {}
        self.levels = levels
        # The noise of plain counts is a function of their shares, so no variance has to be estimated.
        self._is_multinomial = not (self.is_clustered or cells.continuous or np.ptp(sample.weights[seen]) > 0)
        self._measure_levels()

    @property
    def amplification(self) -> float:
        """Andrews and Soares's κ: what is within this many standard errors of binding may bind in the population."""
        return max(2.0, sqrt(log(max(self.size, 1))))

    @cached_property
    def loadings(self) -> sparse.csr_array:
        """By factor and row. Independent standard normal factors give a resample's change in each row's share."""
        return self.folded(np.arange(len(self.copies)), _MOST_FACTORS)

    @cached_property
    def prior_loadings(self) -> sparse.csr_array:
        """The same, for the half observations alone."""
        return self.folded(np.arange(self.real, len(self.copies)), _MOST_FACTORS // 4)

    def folding(self, units: int, factors: int) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's factor and sign."""
        if units <= factors:
            return np.arange(units), np.ones(units)
        random = np.random.default_rng([self.draws.seed, 1])
        return random.permutation(units) % factors, random.choice([-1.0, 1.0], units)

    def folded(self, units: np.ndarray, factors: int) -> sparse.csr_array:
        factor, sign = self.folding(len(units), factors)
        shape = factor.max() + 1, len(self.copies)
        return sparse.csr_array((sign * np.sqrt(self.copies[units]), (factor, units)), shape=shape) @ self.totals

    def normals(self, factors: int) -> np.ndarray:
        """By draw and factor. They are the same for every program, which makes draws comparable across policies."""
        if factors not in self._normals:
            random = np.random.default_rng([self.draws.seed, 2])
            self._normals[factors] = random.standard_normal((self.draws.count, factors))
        return self._normals[factors]

    def spread(self, influence: np.ndarray) -> Spread:
        """Of an estimate with this centred influence function, by row.

        A unit pulls its level's mean toward itself, which hides part of its error. The jackknife gives that back.
        """
        terms = self.totals @ influence
        plain = Spread.of(terms, self.copies)
        if self._is_multinomial:
            return plain
        level, masses = self.levels.of_row, self._masses
        level_masses = np.bincount(level, masses)
        means = np.bincount(level, masses * influence) / np.where(level_masses > 0, level_masses, 1)
        within = influence - means[level]
        terms[: self.real] += self._hidden @ within
        variances = level_masses * np.bincount(level, masses * within**2)
        is_used = variances > _NO_VARIANCE * variances.sum()
        if (is_used & self._is_one_of_several).any():
            return Spread(inf)
        return replace(plain, error=sqrt(self.copies @ terms**2), freedom=self._freedom(variances * is_used))

    def _freedom(self, variances: np.ndarray) -> float:
        """Satterthwaite's. A level of few units can look precise by chance, so each counts as noisy as it may be."""
        from scipy.special import chdtri  # slow to import

        own = np.maximum(self._units - 1, 1)
        parts = variances * self._concentration * (self._units > 1) * own / chdtri(own, 1 - _BY_CHANCE)
        most = self.real - 1.0 if self.is_clustered else inf
        if not parts.any():
            return most
        freedom = parts.sum() ** 2 / (parts**2 / own).sum()
        return min(float(freedom), most) if freedom < _NORMAL_FREEDOM else most

    def _measure_levels(self) -> None:
        """Each unit's share of each level that it is in."""
        level, own = self.levels.of_row, self.totals[: self.real].tocoo()
        self._masses = self.copies[: self.real] @ self.totals[: self.real]
        pair, member = number_groups([own.row, level[own.col]], own.nnz)
        unit, pair_level = own.row[member], level[own.col][member]
        leverage = np.bincount(pair, own.data) / np.bincount(level, self._masses)[pair_level]
        self._units = np.bincount(pair_level, self.copies[unit], len(self.levels))
        self._concentration = np.bincount(pair_level, self.copies[unit] * leverage**2, len(self.levels))
        is_alone = self._units[pair_level] == 1
        jackknife = np.sqrt(1 - 1 / self._units[pair_level]) / np.where(is_alone, 1.0, 1 - leverage)
        inflation = np.where(is_alone, 0.0, jackknife - 1)
        self._hidden = sparse.csr_array((own.data * inflation[pair], (own.row, own.col)), shape=own.shape)
        # A lone cluster shows no error of its own, unless all that it is compared with lies in the same cluster.
        family = self.levels.family
        in_family = np.bincount(
            family[pair_level][number_groups([family[pair_level], unit], len(unit))[1]], minlength=family.max() + 1
        )
        is_compared = (in_family[family] > 1) | (np.bincount(family)[family] == 1)
        self._is_one_of_several = self.is_clustered & (self._units == 1) & is_compared

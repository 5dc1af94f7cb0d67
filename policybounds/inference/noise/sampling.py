"""How the sample was drawn: its independent units, and resamples of them.

An estimate with influence function g errs by Σ u_i over the units, where u_i is the unit's weight times g. A unit is an
observation, or a cluster. A row that stands for k observations is k copies of one unit, and is never expanded. Every
possible cell also gets half an observation, so that a cell that is empty by chance still counts as noisy.

A resample multiplies each unit by a standard normal. Past a thousand units, several share one multiplier, each with a
random sign. That only serves to find critical values: standard errors come from the units themselves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log, sqrt
from numbers import Integral

import numpy as np
from scipy import sparse

from policybounds.compiler.sample.cells import Cells
from policybounds.errors import DataError, ModelError, TooLarge
from policybounds.inference.noise.cluster_sizes import ClusterSizes
from policybounds.inference.noise.level_noise import LevelNoise
from policybounds.inference.noise.levels import Levels
from policybounds.inference.noise.missed import Clumps, missed_shares
from policybounds.inference.noise.rare_values import RareValues
from policybounds.inference.noise.tails import USUAL_CRITICAL, Spread
from policybounds.runtime import check_time, timed

# Correlations between estimates come out within about 0.03 on this many factors.
_MOST_FACTORS = 1024
# With fewer, even the jackknife's variance is mostly chance.
_FEWEST_CLUSTERS = 5
# Fewer cannot place a 97.5% quantile, and more only take memory.
_FEWEST_DRAWS, _MOST_DRAWS = 100, 50_000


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
    levels : the most numerous of the moments'.
    missed_share : by row: the share of the sample's weight that one more unit of its kind could have.
    """

    def __init__(self, cells: Cells, piece: np.ndarray, levels: Sequence[Levels], draws: Draws) -> None:
        """The cells are those of a merged sample. `piece` numbers the groups of rows that get half an observation."""
        features, sample = cells.features, cells.features.sample
        assert sample.weights is not None
        self.levels = levels[0]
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
        prior = min(0.5, sqrt(sample.n) / (piece.max() + 1)) * within / np.bincount(piece, within)[piece]
        unit = np.concatenate([self.unit_of_row, self.real + np.arange(rows)])
        self.totals = sparse.csr_array((np.append(amount, share), (unit, np.append(seen, np.arange(rows)))))
        self.copies = np.append(copies, prior)
        self.missed_share = missed_shares(cells, piece, self.levels, share)
        # An empty piece has its half observation already, at a typical weight.
        heavier = np.sqrt(np.maximum((self.missed_share / share) ** 2 - 1, 0))
        self._if_missed = ~features.is_seen * np.where(np.bincount(piece, counts)[piece] > 0, 1.0, heavier)
        self._seen = seen
        if self.is_clustered:
            self._sizes = ClusterSizes(self.levels.arm_of_row[seen], self.unit_of_row, counts[seen], share[seen])
            self._clumps = Clumps(self.levels.of_row[seen], self.unit_of_row, masses=(counts * share)[seen])
            # The rows that were added to a cell which has others, each over the weight of one observation.
            self._far_values = ~features.is_seen * (np.bincount(piece, counts)[piece] > 0) / share
            self._rare_values = RareValues(cells, self.levels, share)
        self._normals: dict[int, np.ndarray] = {}
        # The noise of plain counts in full levels follows from their shares, so no variance has to be estimated.
        is_plain = not (self.is_clustered or cells.continuous or np.ptp(sample.weights[seen]) > 0)
        own = self.totals[: self.real], self.copies[: self.real], self.is_clustered
        self._by_level = [LevelNoise(each, *own) for each in timed(levels) if not is_plain or each.are_thin]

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
        check_time()
        return sparse.csr_array((sign * np.sqrt(self.copies[units]), (factor, units)), shape=shape) @ self.totals

    def normals(self, factors: int) -> np.ndarray:
        """By draw and factor. They are the same for every program, which makes draws comparable across policies."""
        if factors not in self._normals:
            random = np.random.default_rng([self.draws.seed, 2])
            self._normals[factors] = random.standard_normal((self.draws.count, factors))
        return self._normals[factors]

    def spread(self, influence: np.ndarray) -> Spread:
        """Of an estimate with this centred influence function, by row: the widest that any set of levels suggests."""
        terms = self.totals @ influence
        plain, prior_variance = Spread.of(terms, self.copies), self.copies[self.real :] @ terms[self.real :] ** 2
        found = [replace(own.spread(influence, prior_variance), skew=plain.skew) for own in self._by_level]
        widest = max([plain, *found], key=lambda spread: spread.margin(USUAL_CRITICAL))
        if_missed = self._if_missed
        if self.is_clustered and self._far_values.any():
            if_missed = np.maximum(
                if_missed, self._far_values * self._clumps.weight_of_a_far_value(influence[self._seen])
            )
        missed = np.append(if_missed * terms[self.real :], self.missed_clusters(influence))
        return widest.with_missed(missed=missed, seen=terms[: self.real])

    def missed_clusters(self, influence: np.ndarray) -> np.ndarray:
        """What each would add to an estimate: a large one like the sample's small ones, or one of a rare value."""
        if not self.is_clustered:
            return np.zeros(0)
        at_usual_size = self._sizes.terms_at_usual_size(influence[self._seen])
        return np.append(at_usual_size, self._rare_values.missed_terms(influence))

    def bias(self, influence: np.ndarray) -> float:
        """As in `LevelNoise`."""
        return max((own.bias(influence) for own in self._by_level), default=0.0)

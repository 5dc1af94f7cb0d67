"""The sampling noise in a program's right-hand sides, as a linear map from independent standard normal factors.

Let x be a state that fits the population, and r its residual in the sample's rows. Any certificate y that is dual
feasible in the sample has value(y) <= cost(x) + y·r. So y overshoots the population's bound by at most y·r, which is a
sample mean to first order. Its law is estimated at the sample's optimal state.
"""

from __future__ import annotations

from dataclasses import replace
from math import inf

import numpy as np
from scipy import sparse

from policybounds.inference.asymptotic.first_stage import Replicates
from policybounds.inference.asymptotic.trimming import trimmed_runs, with_short_tails
from policybounds.inference.noise.sampling import Sampling
from policybounds.inference.noise.tails import Spread
from policybounds.programs.grouping.strata import Strata
from policybounds.runtime import check_time


class Statistics:
    """For each stratum, its share and its sums of the continuous features about their means.

    Attributes
    ----------
    of_rows : by row and statistic.
    loadings : by factor and statistic, before shares are made to add up to one again.
    """

    def __init__(self, strata: Strata, loadings: sparse.csr_array) -> None:
        check_time()
        rows, width = strata.values.shape
        values = strata.values - strata.features[strata.of_row] * (np.arange(width) > 0)
        places = width * strata.of_row[:, None] + np.arange(width)
        self.of_rows = sparse.csr_array(
            (values.ravel(), places.ravel(), width * np.arange(rows + 1)), shape=(rows, width * len(strata))
        )
        self.means = (strata.shares[:, None] * np.eye(1, width)).ravel()
        self.shares, self.strata = slice(0, None, width), strata
        self.loadings, self.growth = loadings @ self.of_rows, loadings.sum(axis=1)


class Noise:
    """
    Parameters
    ----------
    slopes : by right-hand side and statistic.
    replicates : the sample's own noise, where there is a first stage. `statistics` then holds the rest.
    """

    def __init__(
        self, sampling: Sampling, statistics: Statistics, slopes: sparse.csr_array, replicates: Replicates | None
    ) -> None:
        self.sampling, self._statistics, self._replicates = sampling, statistics, replicates
        self._transposed = slopes.T.tocsr()
        self.failed = 0.0 if replicates is None else replicates.failed
        self._own = len(statistics.growth)
        self.factors = self._own + (0 if replicates is None else len(replicates.shifts))
        self.dimension = min(self.factors, slopes.shape[0], slopes.shape[1] if replicates is None else self.factors)

    def loadings(self, certificates: np.ndarray) -> np.ndarray:
        """By factor and certificate: the error in its value."""
        statistics, gradients = self._statistics, self._transposed @ certificates.T
        own = statistics.loadings @ gradients - np.outer(statistics.growth, statistics.means @ gradients)
        return own if self._replicates is None else np.vstack([own, self._replicates.shifts @ certificates.T])

    def shifts(self, factors: np.ndarray) -> np.ndarray:
        """By draw and right-hand side. No stratum's share becomes negative."""
        statistics, own = self._statistics, factors[:, : self._own]
        moves = own @ statistics.loadings - np.outer(own @ statistics.growth, statistics.means)
        extra = 0.0
        if self._replicates is not None:
            moves += factors[:, self._own :] @ self._replicates.moves
            extra = factors[:, self._own :] @ self._replicates.refitted
        moves[:, statistics.shares] = np.maximum(moves[:, statistics.shares], -statistics.means[statistics.shares])
        return np.asarray(moves @ self._transposed + extra)

    def spread(self, certificate: np.ndarray) -> Spread:
        statistics, gradient = self._statistics, self._transposed @ certificate
        influence = statistics.of_rows @ gradient - statistics.means @ gradient
        spread = self.sampling.spread(influence)
        if (runs := trimmed_runs(statistics.strata, gradient)) is not None:
            spread = with_short_tails(spread, self.sampling, influence, runs)
        if self._replicates is None:
            return spread
        error = float(np.linalg.norm(self.loadings(certificate[None])))
        inflation = np.sqrt(1 + 1 / spread.freedom) if spread.error < inf else inf
        return replace(spread, error=error * inflation, freedom=min(spread.freedom, self._replicates.freedom))

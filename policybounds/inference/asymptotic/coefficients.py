"""Where data multiply a parameter, as in a regression, the noise at the true θ is not the noise at the estimate.

That matters if θ is weakly identified. The noise is affine in θ, so one more state gives it all along a line.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import product
from math import comb, sqrt

import numpy as np

from policybounds.bounds.fitting.fit import REJECTION_LEVEL
from policybounds.bounds.options import SIGNS
from policybounds.inference.asymptotic.elastic import PRICE, TIE_BREAK, Elastic, Solved
from policybounds.inference.asymptotic.loadings import Noise
from policybounds.inference.asymptotic.targets import Target
from policybounds.inference.noise.tails import Spread, Supremum, normal_critical

# The other state lies this many standard errors away, about where a limit does.
_FAR = 2.0
# If the cost falls by less than this share of a standard error on the way there, θ has not moved.
_NO_FALL = 1e-3
# A wider range of θ is noisier, which widens the range again. If θ is identified that soon ends, and if not, so
# many rounds multiply the noise beyond any rejection.
_WIDENINGS = 3


class RandomCoefficients:
    """
    Parameters
    ----------
    state, noise : the sample's optimal state, and the noise there.
    noise_at : the same for another state.
    """

    def __init__(self, elastic: Elastic, state: Solved, noise: Noise, noise_at: Callable[[Solved], Noise]) -> None:
        self._elastic, self._state, self._noise, self._noise_at = elastic, state, noise, noise_at
        program = elastic.strata.program
        terms = program.moments.parameter_entries
        is_free = program.domain.free[terms.slot]
        self._moments, self._slots = (len(np.unique(part[is_free])) for part in (terms.row, terms.slot))

    def spread_of_limit(self, certificate: np.ndarray) -> Spread:
        """With how the noise grows on the way to the limit.

        For one instrument this gives Anderson and Rubin's interval, which is unbounded if that may be useless.
        """
        elastic, state, spread = self._elastic, self._state, self._noise.spread(certificate)
        if not self._slots:
            return spread
        here = self._noise.loadings(certificate[None])[:, 0]
        error = np.linalg.norm(here)
        adverse = self._noise.shifts(-_FAR * here[None] / error)[0]
        moved = elastic.solve(elastic.solver(), state.failure + adverse, TIE_BREAK)
        if moved is None or moved.failure.any():
            # With more equalities than parameters, a shift leaves no state that fits.
            moved = elastic.solve(elastic.solver(), state.failure, _FAR)
        if moved is None or (fall := elastic.total(state) - elastic.total(moved)) < _NO_FALL * error:
            return spread
        growth = (self._noise_with(moved).loadings(certificate[None])[:, 0] - here) / fall
        return replace(spread, skew=spread.skew + max(0.0, 2 * here @ growth), curvature=float(growth @ growth))

    def raised(self, critical: float, spread: Spread, law: Supremum) -> float:
        """With more moments than parameters, the sample favours certificates whose coefficients on θ err.

        As for two-stage least squares, that bias is up to the surplus over the first stage's t, in standard errors.
        No more is needed than to hold for every choice of as many moments as there are parameters.
        """
        if not spread.curvature or self._moments <= self._slots:
            return critical
        choices = min(comb(self._moments, self._slots), 1 / np.finfo(float).eps)
        for_all = normal_critical(law.tail(critical) / choices)
        biased = critical + (self._moments - self._slots) * sqrt(spread.curvature)
        return max(critical, min(biased, for_all))

    def spread_of_misfit(self, certificate: np.ndarray) -> Spread:
        """At the θ where it is noisiest, among those that the data leave open."""
        spreads = (noise.spread(certificate) for noise in (self._noise, *self._noises_elsewhere))
        return max(spreads, key=lambda spread: spread.error)

    @cached_property
    def _noises_elsewhere(self) -> list[Noise]:
        """At the least and the most that each slot with a random coefficient can be."""
        if not self._slots:
            return []
        slots = np.unique(self._noise.sampling.levels.random_coefficients(self._elastic.strata.program)[1])
        return [self._noise_at_farthest(Target(sign, slot)) for slot, sign in product(slots.tolist(), SIGNS)]

    def _noise_at_farthest(self, target: Target) -> Noise:
        program = self._elastic.strata.program
        elastic = replace(self._elastic, cost=target.cost(program, program.cells.shares))
        elastic.units = self._elastic.units
        elastic.set_price(PRICE)
        solver, noise = elastic.solver(), self._noise
        each_moment = np.eye(len(program.moments), elastic.width, elastic.rows.start)
        errors = np.linalg.norm(noise.loadings(each_moment), axis=0)
        loosening = critical = normal_critical(REJECTION_LEVEL / (2 * self._moments))
        for _ in range(_WIDENINGS):
            if (far := elastic.solve(solver, self._state.failure, loosening)) is None:
                break
            noise = self._noise_with(far)
            growth = np.linalg.norm(noise.loadings(each_moment), axis=0)[errors > 0] / errors[errors > 0]
            loosening = critical * float(np.median(growth)) if len(growth) else critical
        return noise

    def _noise_with(self, other: Solved) -> Noise:
        """At another state's θ."""
        return self._noise_at(self._state._replace(auxiliary=other.auxiliary))

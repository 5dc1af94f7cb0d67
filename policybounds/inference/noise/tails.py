"""Margins and tail probabilities.

The statistic is a supremum of standard normal variables. Beyond the draws' 98th percentile its tail is extended by the
Gaussian isoperimetric inequality, P(T > q + t) <= Φ̄(Φ⁻¹(P(T <= q)) + t), which holds for any such supremum. In d
dimensions it is also at most the root of a χ² with d degrees of freedom, which is Scheffé's bound and needs no draws.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import erfc, hypot, inf, sqrt
from statistics import NormalDist

import numpy as np

# A quantile is read off the draws down to this tail, as long as this many lie beyond it.
_LAST_RESOLVED, _LEAST_BEYOND = 0.02, 8
# A maximum within this of one variable moves with it: the gap is a twentieth of a usual critical value.
_NEARLY_ONE = 0.1
# Where a spread needs some critical value before its own is known.
USUAL_CRITICAL = 1.96


def normal_tail(z: float) -> float:
    return erfc(z / sqrt(2)) / 2


def normal_critical(tail: float) -> float:
    return -NormalDist().inv_cdf(tail) if tail > 0 else inf


@dataclass(frozen=True)
class Spread:
    """An estimate's noise.

    Attributes
    ----------
    error : its standard error.
    skew : how fast its variance grows as the truth moves down from it. An estimate is too high when the sample lacks
        the observations that pull it down, and then its standard error is too small as well.
    freedom : the degrees of freedom of `error`.
    curvature : how fast its variance grows with the square of that distance.
    bias : how much too high it may be on average.
    """

    error: float
    skew: float = 0.0
    freedom: float = inf
    curvature: float = 0.0
    bias: float = 0.0

    @classmethod
    def of(cls, terms: np.ndarray, copies: np.ndarray, freedom: float = inf) -> Spread:
        """Of a sum of independent, centred terms, each of which occurs some number of times."""
        variance = float(copies @ terms**2)
        if variance == 0:
            return cls(0.0)
        return cls(error=sqrt(variance), skew=float(copies @ np.maximum(-terms, 0) ** 3) / variance, freedom=freedom)

    def with_tail_of(self, terms: np.ndarray, copies: np.ndarray) -> Spread:
        """For the terms of a tail, whose sizes are as uncertain as their number.

        Tilting the sample toward the limit gives its largest terms ever more of the variance. So the skew is taken half
        way to a usual limit. Terms that are all alike, as in a count, add nothing.
        """
        plain = Spread.of(terms, copies)
        if plain.error == 0:
            return self
        fourth = float(copies @ (np.maximum(-terms, 0) / plain.error) ** 4)
        growth = fourth - (plain.skew / plain.error) ** 2
        return replace(self, skew=self.skew + growth * plain.margin(USUAL_CRITICAL) / 2)

    def with_missed(self, missed: np.ndarray, seen: np.ndarray) -> Spread:
        """With a term that the sample may have missed, as far as that would pull down harder than any that it has."""
        hardest, hardest_seen = missed.min(initial=0), seen.min(initial=0)
        if self.error == inf or hardest >= hardest_seen:
            return self
        term = -sqrt(hardest**2 - hardest_seen**2)
        variance = self.error**2 + term**2
        return replace(self, error=sqrt(variance), skew=(self.skew * self.error**2 - term**3) / variance)

    def margin(self, critical: float) -> float:
        """The m with m² = critical² (error² + skew·m + curvature·m²). For a small proportion it is Wilson's."""
        if self.error == inf:
            return inf
        if self.freedom < inf:
            from scipy.special import stdtrit  # slow to import

            critical = -float(stdtrit(self.freedom, max(normal_tail(critical), 1e-100)))
        if (room := 1 - critical**2 * self.curvature) <= 0:
            return inf
        drift = critical**2 * self.skew / 2
        return self.bias + (drift + hypot(drift, critical * self.error * sqrt(room))) / room

    def score(self, value: float) -> float:
        """The critical value whose margin is a positive `value`."""
        value = max(value - self.bias, 0.0)
        if self.error == 0:
            return inf
        score = value / sqrt(self.error**2 + self.skew * value)
        if self.freedom < inf:
            from scipy.special import stdtr  # slow to import

            return normal_critical(float(stdtr(self.freedom, -score)))
        return score


class OneNormal:
    """The law of a single studentised error. It needs no draws."""

    maxima = None
    critical, tail = staticmethod(normal_critical), staticmethod(normal_tail)


@dataclass(frozen=True)
class Supremum:
    """The law of the largest studentised error among some estimates.

    Attributes
    ----------
    dimension : a bound on the dimension of the space that the errors span.
    maxima : that largest error in each draw; +inf where a draw failed. Without them, Scheffé's bound applies.
    single : one of the errors in each draw. It is standard normal, so it shows the draws' own error.
    """

    dimension: int
    maxima: np.ndarray | None = None
    single: np.ndarray | None = None

    def critical(self, tail: float) -> float:
        """What the supremum exceeds with probability `tail` at most."""
        if tail <= 0:
            return inf
        if self.maxima is not None and (excess := self._excess(max(tail, self._resolved))) < inf:
            return normal_critical(tail) + excess
        from scipy.special import chdtri  # slow to import

        return sqrt(chdtri(max(self.dimension, 1), tail))

    def tail(self, value: float) -> float:
        """The probability that the supremum is at least `value`."""
        from scipy.special import chdtrc  # slow to import

        scheffe = float(chdtrc(max(self.dimension, 1), value**2))
        if self.maxima is None:
            return scheffe
        drawn = float(np.mean(self.maxima >= value))
        if drawn < self._resolved:
            drawn = min(self._resolved, normal_tail(value - self._excess(self._resolved)))
        return max(normal_tail(value), min(drawn, scheffe))

    @property
    def _resolved(self) -> float:
        """The least tail probability that is read off the draws."""
        return max(_LAST_RESOLVED, _LEAST_BEYOND / len(() if self.maxima is None else self.maxima))

    def _excess(self, tail: float) -> float:
        """Of the supremum's quantile over a standard normal's."""
        assert self.maxima is not None
        quantile = upper_quantile(self.maxima, tail)
        # The draws' own error cancels while the supremum is close to one variable, and is no guide once it is not.
        own = normal_critical(tail) if self.single is None else upper_quantile(self.single, tail)
        weight = (
            0.0 if self.single is None else np.mean((self.maxima <= self.single + _NEARLY_ONE)[self.maxima >= quantile])
        )
        return max(0.0, float(quantile - weight * own - (1 - weight) * normal_critical(tail)))


def upper_quantile(values: np.ndarray, tail: float) -> float:
    return float(np.sort(values)[min(len(values) - 1, int(np.ceil((1 - tail) * (len(values) + 1))) - 1)])


def joint_criticals(laws: list[Supremum], tail: float) -> list[float]:
    """Critical values that are all respected with probability 1 - tail. Bonferroni's, unless the draws allow less."""
    each = [law.critical(tail / len(laws)) for law in laws]
    if len(laws) <= 2 or any(law.maxima is None for law in laws):
        return each
    pointwise = np.array([law.critical(tail / 2) for law in laws])
    beyond = np.max([law.maxima - critical for law, critical in zip(laws, pointwise, strict=True)], axis=0)
    resolved = max(tail, _LAST_RESOLVED, _LEAST_BEYOND / len(beyond))
    extra = upper_quantile(beyond, resolved) + normal_critical(tail) - normal_critical(resolved)
    return list(np.minimum(each, pointwise + max(0.0, extra)))

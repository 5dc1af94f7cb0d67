"""Standard errors and intervals: for means of scores, and from bootstrap draws.

A mean's variance is the delete-one-unit jackknife, and its degrees of freedom are Satterthwaite's, from the units'
fourth moments. In a large and even sample this is the usual normal interval. It widens with few clusters, uneven
weights, or a few dominant scores.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from policybounds.errors import DataError, ModelError
from policybounds.learning.people import People

BANDS = ("pointwise", "uniform")


@dataclass(frozen=True, eq=False)
class Means:
    """The means of the columns of a matrix of scores."""

    estimate: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray
    deviations: np.ndarray
    """Units by columns, scaled so that their cross-product is the means' covariance."""

    @classmethod
    def of(cls, scores: np.ndarray, people: People) -> "Means":
        require_units(people)
        estimate, units = people.mean(scores), people.units
        jackknife = people.unit_totals(scores - estimate) / (1 - people.unit_shares)[:, None]
        deviations = jackknife * np.sqrt(people.unit_counts * (1 - 1 / units))[:, None]
        variance = (deviations**2).sum(axis=0)
        shares = deviations**2 / np.where(variance > 0, variance, 1)
        unevenness = (1 / people.unit_counts) @ shares**2 - 1 / units
        freedom = np.minimum(2 / np.maximum(unevenness, 1e-300), max(people.effective_units - 1, 1))
        return cls(estimate, variance, freedom, deviations)

    def uniform_critical(self, level: float, draws: int, seed: int) -> float:
        """The sup-t critical value under Gaussian multipliers, whose law needs only the correlations."""
        standard = self.deviations / np.sqrt(np.where(self.variance > 0, self.variance, 1))
        spectrum, basis = np.linalg.eigh(standard.T @ standard)
        normals = np.random.default_rng([seed, 3]).standard_normal((draws, len(spectrum)))
        return _sup_quantile(normals @ (basis * np.sqrt(np.maximum(spectrum, 0))).T, level)


def require_units(people: People) -> None:
    if people.effective_units < 1.5:
        raise DataError(
            "Nearly all the weight is on one cluster or person, so sampling error cannot be measured. "
            "Check cluster= and weights=."
        )


def require_draws(draws: int, level: float) -> None:
    needed = int(np.ceil(2 / (1 - level) - 1 - 1e-9))
    if draws < needed:
        raise ModelError(f"draws={draws} cannot place the ends of a {level:.4g} interval. Use at least {needed:,}.")


def normal_critical(level: float) -> float:
    return float(special.ndtri((1 + level) / 2))


def student(critical: float, freedom: np.ndarray | float) -> np.ndarray:
    """The t quantile with the tail of the normal quantile `critical`."""
    return -special.stdtrit(freedom, special.ndtr(-critical))


def few_units_factor(critical: float, units: float) -> float:
    """How far a bootstrap's spread must be stretched when it rests on few units. It tends to 1."""
    units = max(units, 2)
    return float(student(critical, units - 1) / critical * np.sqrt(units / (units - 1)))


def band_critical(samples: np.ndarray, level: float, bands: str) -> float:
    """The normal critical value for one point, or the draws' sup-t value for all at once."""
    if bands == "pointwise":
        return normal_critical(level)
    spread = samples.std(axis=0)
    varies = spread > 1e-12 * np.abs(samples).max(axis=0)
    return _sup_quantile((samples - samples.mean(axis=0)) / np.where(varies, spread, np.inf), level)


def percentiles(samples: np.ndarray, critical: float) -> tuple[np.ndarray, np.ndarray]:
    tail = special.ndtr(-critical)
    # The (B + 1)p-th order statistic leaves exactly p beyond it; NumPy's default quantile sits further in.
    lower, upper = np.quantile(samples, [tail, 1 - tail], axis=0, method="weibull")
    return lower, upper


def percentile_or_normal(estimate: np.ndarray, samples: np.ndarray, critical: float) -> tuple[np.ndarray, np.ndarray]:
    """At each end the wider of the two: percentiles follow skewness, and the normal reaches tails that draws cannot."""
    lower, upper = percentiles(samples, critical)
    margin = critical * samples.std(axis=0, ddof=1)
    return np.minimum(lower, estimate - margin), np.maximum(upper, estimate + margin)


def allow_for_corners(
    estimate: np.ndarray, samples: np.ndarray, ends: tuple[np.ndarray, np.ndarray], tied: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Move one end out by the estimate's bias.

    Ties give a population curve corners. At one, the estimate is the smaller of two lines, and falls short in
    proportion to its noise. The draws have √2 times that noise, so they show only √2 − 1 of the bias.
    """
    shortfall = tied * (estimate - samples.mean(axis=0)) / (np.sqrt(2) - 1)
    return ends[0] + np.minimum(shortfall, 0), ends[1] + np.maximum(shortfall, 0)


def reverse_percentiles(estimate: np.ndarray, samples: np.ndarray, critical: float) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = percentiles(samples, critical)
    return 2 * estimate - upper, 2 * estimate - lower


def _sup_quantile(standardised: np.ndarray, level: float) -> float:
    return max(float(np.quantile(np.abs(standardised).max(axis=1), level, method="weibull")), normal_critical(level))

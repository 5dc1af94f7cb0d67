"""The joint law of some *lines*: the shocks, or the combinations of them that a model compares with thresholds.

An *orthant* puts each of a few lines below or above one threshold. Every region's chance is a signed sum of those.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from policybounds.laws.probabilities import normal
from policybounds.laws.probabilities.marginals import LOGISTIC, NORMAL, Marginal
from policybounds.laws.unsuitable import Unsuitable
from policybounds.runtime import timed

# The common factor's nodes cover this many standard deviations, at this many widths of the integrand apart. Each
# choice costs an error of about 1e-7.
_FACTOR_REACH, _FACTOR_STEP = 5.5, 1.1
# The number of nodes grows without end towards a correlation of 1. Towards 0, the slope in it is 0 / 0.
LEAST_COMMON, MOST_COMMON = 1e-8, 0.99
# Products over the factor's nodes are taken in chunks of about this many, which fit in a processor's cache.
_CHUNK = 60_000


class Orthants(NamedTuple):
    """Some orthants that each involve the same number of lines. Arrays are by orthant, and then by those lines."""

    threshold: np.ndarray
    sign: np.ndarray
    """1 for below the threshold, and -1 for above."""
    line: np.ndarray


class Chances(NamedTuple):
    """By row and orthant: its probability, its slopes in its thresholds, and that in the correlation's angle."""

    value: np.ndarray
    by_threshold: np.ndarray
    by_angle: np.ndarray | float = 0.0


class JointLaw(ABC):
    """
    Attributes
    ----------
    scales : each line's, by which its thresholds are divided to suit the marginal.
    accuracy : of a probability.
    """

    marginal: Marginal
    scales: np.ndarray
    accuracy = 1e-13

    @abstractmethod
    def chances(self, thresholds: np.ndarray, groups: list[Orthants], angle: float | None) -> list[Chances]:
        """`thresholds` is by row. `angle` is arcsin ρ, where the correlation is a parameter."""

    def pair_correlation(self, orthants: Orthants) -> np.ndarray | None:
        """Of orthants in two lines, if their copula is a normal one. NaN stands for the parameter."""
        return None


class Independent(JointLaw):
    def __init__(self, marginal: Marginal, lines: np.ndarray) -> None:
        self.marginal, self.scales = marginal, np.ones(len(lines))

    def chances(self, thresholds: np.ndarray, groups: list[Orthants], angle: float | None) -> list[Chances]:
        below, above = self.marginal.cdf(thresholds), self.marginal.sf(thresholds)
        density = self.marginal.pdf(thresholds)
        found = []
        for threshold, sign, _line in groups:
            factors = np.where(sign > 0, below[:, threshold], above[:, threshold])
            value, others = _products(list(np.moveaxis(factors, 2, 0)))
            found.append(Chances(value, np.stack(others, axis=2) * sign * density[:, threshold]))
        return found


class NormalLines(JointLaw):
    """Any combinations of normal shocks, up to three in an orthant. `corr` is None where that is the parameter."""

    marginal, accuracy = NORMAL, 1e-8

    def __init__(self, lines: np.ndarray, corr: np.ndarray | None) -> None:
        self._corr: np.ndarray | None = None
        self.scales = np.ones(len(lines))
        if corr is not None:
            covariance = lines @ corr @ lines.T
            self.scales = np.sqrt(np.diag(covariance))
            if not self.scales.all():
                raise Unsuitable("it compares shocks that are perfectly correlated")
            self._corr = np.clip(covariance / np.outer(self.scales, self.scales), -1, 1)

    def chances(self, thresholds: np.ndarray, groups: list[Orthants], angle: float | None) -> list[Chances]:
        return [self._chances(thresholds[:, own.threshold] * own.sign, own, angle) for own in timed(groups)]

    def pair_correlation(self, orthants: Orthants) -> np.ndarray:
        return self._matrices(orthants, np.nan)[:, 0, 1]

    def _chances(self, points: np.ndarray, orthants: Orthants, angle: float | None) -> Chances:
        sign, size = orthants.sign, orthants.sign.shape[1]
        if size > 3:
            raise Unsuitable("an outcome turns on more than three combinations of normal shocks")
        if size == 1:
            return Chances(ndtr(points[:, :, 0]), sign * normal.density(points))
        corr = self._matrices(orthants, 0.0 if angle is None else np.sin(angle))
        if size == 2:
            a, b, within = points[:, :, 0], points[:, :, 1], corr[:, 0, 1]
            conditionals = np.stack([normal.conditional(a, b, within), normal.conditional(b, a, within)], axis=2)
            by_angle = sign.prod(axis=1) * normal.slope_in_angle(a, b, within)
            return Chances(normal.bivariate(a, b, within), sign * normal.density(points) * conditionals, by_angle)
        by_point, by_pair = normal.trivariate_slopes(points, corr)
        by_corr = (by_pair * sign[:, [0, 0, 1]] * sign[:, [1, 2, 2]]).sum(axis=2)
        return Chances(normal.trivariate(points, corr), sign * by_point, by_corr * np.cos(angle or 0.0))

    def _matrices(self, orthants: Orthants, common: float) -> np.ndarray:
        line, sign = orthants.line, orthants.sign
        if self._corr is None:
            plain = np.where(line[:, :, None] == line[:, None, :], 1.0, common)
        else:
            plain = self._corr[line[:, :, None], line[:, None, :]]
        return plain * sign[:, :, None] * sign[:, None, :]


class CommonFactor(JointLaw):
    """Normal shocks with one correlation for every pair. Given their common factor, they are independent."""

    marginal, accuracy = NORMAL, 1e-6

    def __init__(self, shocks: int, corr: float | None) -> None:
        self._corr, self.scales = corr, np.ones(shocks)

    def chances(self, thresholds: np.ndarray, groups: list[Orthants], angle: float | None) -> list[Chances]:
        corr = float(np.clip(np.sin(angle or 0.0) if self._corr is None else self._corr, LEAST_COMMON, MOST_COMMON))
        width = 1 / np.sqrt(1 + len(self.scales) * corr / (1 - corr))
        half = np.arange(0.5, _FACTOR_REACH / (_FACTOR_STEP * width) + 0.5) * _FACTOR_STEP * width
        nodes = np.concatenate([-half[::-1], half])
        most_orthants = max(len(own.sign) for own in groups)
        chunks = np.array_split(
            thresholds, min(len(thresholds), 1 + len(thresholds) * len(nodes) * most_orthants // _CHUNK)
        )
        parts = [self._on_nodes(chunk, groups, corr, nodes) for chunk in timed(chunks)]
        joined = [Chances(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*parts, strict=True)]
        return [own._replace(by_angle=own.by_angle * np.sqrt(1 - corr**2)) for own in joined]

    def _on_nodes(
        self, thresholds: np.ndarray, groups: list[Orthants], corr: float, nodes: np.ndarray
    ) -> list[Chances]:
        """With the slope in the correlation in place of that in its angle."""
        weights = normal.density(nodes) / normal.density(nodes).sum()
        loading, spread = np.sqrt(corr), np.sqrt(1 - corr)
        used = np.unique(np.concatenate([own.threshold.ravel() for own in groups]))
        # Arrays are by threshold, row and node; those for above a threshold follow those for below.
        own_part = (thresholds.T[used, :, None] - loading * nodes) / spread
        below, density = ndtr(own_part), normal.density(own_part) / spread
        factors = np.concatenate([below, 1 - below])
        # The slope of `own_part` in the correlation is (threshold - node / loading) / (2 · spread³).
        two_weights = np.column_stack([weights, weights * nodes])
        found = []
        for threshold, sign, _line in groups:
            place = np.searchsorted(used, threshold)
            product, others = _products([factors[column] for column in (place + len(used) * (sign < 0)).T])
            sums = np.stack(
                [(rest * density[column]) @ two_weights for rest, column in zip(others, place.T, strict=True)]
            )
            by_threshold, by_node = (sums[..., k].T * sign for k in (0, 1))
            by_corr = (by_threshold * thresholds[:, threshold] - by_node / loading).sum(axis=2) / (2 * spread**2)
            found.append(Chances((product @ weights).T, by_threshold, by_corr))
        return found


class GumbelDifferences(JointLaw):
    """Differences of independent Gumbel shocks. Its orthants must be those in which one shock beats some others."""

    marginal = LOGISTIC

    def __init__(self, lines: np.ndarray) -> None:
        self.scales = np.ones(len(lines))

    def chances(self, thresholds: np.ndarray, groups: list[Orthants], angle: float | None) -> list[Chances]:
        found = []
        for threshold, sign, _line in groups:
            exponents = -thresholds[:, threshold] * sign
            top = np.maximum(exponents.max(axis=2, keepdims=True), 0)
            odds = np.exp(exponents - top)
            total = np.exp(-top) + odds.sum(axis=2, keepdims=True)
            value = np.exp(-top) / total
            found.append(Chances(value[:, :, 0], sign * value * odds / total))
        return found


def _products(factors: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The product of some arrays, and for each the product of the others."""
    before = [np.ones_like(factors[0]), factors[0]]
    for factor in factors[1:]:
        before.append(before[-1] * factor)
    others, after = [before[-2]], factors[-1]
    for place in reversed(range(len(factors) - 1)):
        others.append(before[place] * after if place else after)
        after = after * factors[place] if place else after
    return before[-1], others[::-1]

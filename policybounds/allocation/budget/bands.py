"""Bands around a budget curve, from bootstrap draws, with the small-sample allowances that `learn` makes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from policybounds.allocation import intervals
from policybounds.learning.people import People
from policybounds.learning.scores import Scores


@dataclass(frozen=True, eq=False)
class Bands:
    estimate: np.ndarray
    samples: np.ndarray
    units: float
    freedom: np.ndarray
    unseen_variance: np.ndarray

    @classmethod
    def of(
        cls,
        estimate: np.ndarray,
        samples: np.ndarray,
        people: People,
        scores: Scores | None,
        loadings: Iterable[np.ndarray],
    ) -> "Bands":
        """`loadings` gives, budget by budget, the weight that the estimate puts on each entry's score of each arm."""
        units = people.effective_units
        freedom, unseen = np.full(len(estimate), max(units - 1, 1)), np.zeros(len(estimate))
        if scores is not None:
            for position, each in enumerate(loadings):
                contrast = (each * scores.values).sum(axis=1, keepdims=True)
                freedom[position] = intervals.Means.of(contrast, people).freedom[0]
                unseen[position] = scores.unseen_variance(each, 1)
        return cls(estimate, samples, units, freedom, unseen)

    def ends(self, level: float, bands: str) -> dict[str, np.ndarray]:
        critical = intervals.band_critical(self.samples, level, bands)
        ends = intervals.percentile_or_normal(self.estimate, self.samples, critical)
        ends = intervals.allow_for_corners(self.estimate, self.samples, ends)
        # On G units, normalised exponential multipliers give a mean only (G − 1)/(G + 1) of its variance.
        variances = ((np.array(ends) - self.estimate) / critical) ** 2 * (self.units + 1) / (self.units - 1)
        below, above = intervals.student(critical, self.freedom) * np.sqrt(variances + self.unseen_variance)
        return {"lower": self.estimate - below, "upper": self.estimate + above}

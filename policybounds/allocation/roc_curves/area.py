"""The area under an ROC curve: the chance that a positive outscores a negative, with half for a tie.

It is the mean of either class's *placements*: for a positive the share of negatives below it, and for a negative the
share of positives above it. Its variance is the jackknife of those two means. Without weights or clusters, that is
DeLong, DeLong and Clarke-Pearson's.

A normal interval on that variance fails with few positives or an area near 1, where the variance rests on a few badly
placed people whom a sample can miss. So each end allows for one more person or cluster in the smaller class, placed as
badly for that end as can be.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from policybounds.allocation.roc_curves.path import Ranking
from policybounds.jackknife import Jackknife
from policybounds.learning.means import bounded_interval
from policybounds.learning.people import People
from policybounds.report import Result, Summary
from policybounds.report.plots import allocation as plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Area(Result):
    """The area under an ROC curve (AUC), as `RocCurve.auc` gives it.

    Attributes
    ----------
    estimate, se : float
        The area, and DeLong's standard error, which here allows for weights and clusters.
    ci : tuple of float
        Wider than the normal interval where a class is small or the area is near 0 or 1.
    level : float

    Examples
    --------
    >>> from policybounds.allocation import roc
    >>> table = pd.DataFrame({"ill": [1, 1, 0, 0], "test": [1, 0, 1, 0], "n": [800, 200, 200, 800]})
    >>> area = roc(table, outcome="ill", score="test", counts="n").auc
    >>> round(area.estimate, 2), [round(end, 2) for end in area.ci]
    (0.8, [0.78, 0.82])
    """

    estimate: float
    se: float
    ci: tuple[float, float]
    level: float
    _facts: tuple[str, ...]
    _notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """One row: ``estimate``, ``se``, ``lower``, ``upper``."""
        return pd.DataFrame({"estimate": [self.estimate], "se": self.se, "lower": self.ci[0], "upper": self.ci[1]})

    def summary(self) -> Summary:
        facts = (*self._facts, f"{100 * self.level:g}% interval")
        return Summary("Area under the ROC curve", facts, self.to_frame().iloc[0], self._notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The estimate and its interval."""
        return plots.area(self.to_frame(), self.summary().facts[-1], ax)


@dataclass(frozen=True, eq=False)
class Placements:
    """Each entry's placement under one score, or the difference of those under two."""

    values: np.ndarray
    y: np.ndarray
    people: People
    least: float
    """The lowest possible value. The highest is 1."""

    @classmethod
    def of(cls, ranking: Ranking, people: People, corners: tuple[np.ndarray, np.ndarray]) -> "Placements":
        """`corners` are those of the observed curve."""
        fprs, tprs = corners
        values = np.where(ranking.y == 1, 1 - ranking.while_flagged(fprs), ranking.while_flagged(tprs))
        return cls(values, ranking.y, people, least=0.0)

    def less(self, other: "Placements") -> "Placements":
        return Placements(self.values - other.values, self.y, self.people, least=-1.0)

    def inference(self, level: float) -> tuple[float, float, tuple[float, float]]:
        """The estimate, its standard error and its interval."""
        estimate = float(np.average(self.values, weights=self.people.masses * self.y).clip(self.least, 1))
        variance = self._variance(estimate)
        units = min(self.people.take(np.flatnonzero(self.y == value)).effective_units for value in (0, 1))
        ends = bounded_interval(estimate, variance, units, least=self.least, most=1.0, level=level)
        return estimate, float(np.sqrt(variance)), ends

    def _variance(self, estimate: float) -> float:
        people = self.people
        rows = np.arange(len(self.y))
        if people.clusters is None:
            totals = sparse.csr_array((people.weights, rows, np.arange(len(rows) + 1)))
        else:
            totals = sparse.csr_array((people.masses, (people.clusters, rows)))
        jackknife = Jackknife(self.y, totals, people.unit_counts)
        influence = (self.values - estimate) / jackknife.level_masses[self.y]
        return float(people.unit_counts @ jackknife.deviations(influence) ** 2)

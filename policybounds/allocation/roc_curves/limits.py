"""What a bootstrap of an ROC curve cannot see.

Where the sample has no positive below the threshold, or no negative above it, every draw agrees and the interval has
no width. So it is widened to contain the curves that Wilson's limits give for one class's sampling error alone. Away
from the corners these lie inside the bootstrap's interval, which has the error of both classes.
"""

from dataclasses import dataclass

import numpy as np

from policybounds.allocation.intervals import few_units_factor
from policybounds.allocation.roc_curves.path import Ranking, height, locate
from policybounds.learning.people import People

_FEWEST_IN_A_TIE = 6


@dataclass(frozen=True)
class Information:
    """How many independent, equally weighted people each class is worth."""

    negatives: float
    positives: float
    units: float
    """Kish's number of units in the class that has fewer."""

    @classmethod
    def of(cls, ranking: Ranking, people: People) -> "Information":
        sizes, units = [], []
        for rows in (np.flatnonzero(ranking.y == 0), np.flatnonzero(ranking.y == 1)):
            members = people.take(rows)
            units.append(members.effective_units)
            sizes.append(
                units[-1] if people.clusters is None else _clustered_size((ranking.first + ranking.last)[rows], members)
            )
        return cls(sizes[0], sizes[1], min(units))

    def on_tie(self, fprs: np.ndarray, tprs: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Whether each FPR's threshold is a score that both classes share, and enough people to make a corner."""
        step = locate(fprs, at)[0]
        positives = self.positives * (tprs[step + 1] - tprs[step])
        return (positives > 0) & (positives + self.negatives * (fprs[step + 1] - fprs[step]) >= _FEWEST_IN_A_TIE)

    def stretch(self, estimate: np.ndarray, ends: tuple[np.ndarray, np.ndarray], critical: float) -> list[np.ndarray]:
        return [estimate + few_units_factor(critical, self.units) * (end - estimate) for end in ends]


def wilson_curves(
    fprs: np.ndarray, tprs: np.ndarray, at: np.ndarray, information: Information, critical: float
) -> tuple[np.ndarray, np.ndarray]:
    negatives, positives = information.negatives, information.positives
    lower = np.minimum(
        height(fprs, _wilson_lower(tprs, positives, critical), at),
        height(np.append(0, 1 - _wilson_lower(1 - fprs, negatives, critical)), np.append(0, tprs), at),
    )
    upper = np.maximum(
        height(fprs, 1 - _wilson_lower(1 - tprs, positives, critical), at),
        height(np.append(_wilson_lower(fprs, negatives, critical), 1), np.append(tprs, 1), at),
    )
    return lower, upper


def _wilson_lower(rate: np.ndarray, n: float, z: float) -> np.ndarray:
    """With the continuity correction, which keeps it close to the exact limit at small counts."""
    count = np.maximum(rate * n - 0.5, 0)
    return np.maximum(count + z**2 / 2 - z * np.sqrt(count * (1 - count / n) + z**2 / 4), 0) / (n + z**2)


def _clustered_size(group: np.ndarray, members: People) -> float:
    """The people, divided by the design effect of clustering on their mean rank."""
    apart = People(members.counts, members.weights)
    ranks = (group - members.mean(group))[:, None]
    clustered, independent = (each.unit_counts @ each.unit_totals(ranks)[:, 0] ** 2 for each in (members, apart))
    if np.all(group == group[0]):
        return members.effective_units
    return float(
        np.clip(apart.effective_units * independent / max(clustered, independent), members.effective_units, None)
    )

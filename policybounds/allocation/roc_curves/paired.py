"""Two scores for the same people, compared by the areas under their ROC curves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from policybounds.allocation.roc_curves.area import Placements
from policybounds.allocation.roc_curves.path import height
from policybounds.allocation.roc_curves.scores import read_given_scores
from policybounds.errors import ModelError
from policybounds.learning import options
from policybounds.learning.means import require_units
from policybounds.report import Result, Summary
from policybounds.report.plots import allocation as plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Enough false positive rates for a drawn curve to look whole.
_DRAWN_AT = np.linspace(0, 1, 201)


@dataclass(frozen=True, repr=False, eq=False)
class ScoreComparison(Result):
    """What `compare_scores` returns.

    Attributes
    ----------
    estimate, se : float
        The first score's area less the second's, and DeLong's paired standard error.
    ci : tuple of float
    level : float
    scores : tuple of str
    """

    estimate: float
    se: float
    ci: tuple[float, float]
    level: float
    scores: tuple[str, str]
    _frame: pd.DataFrame
    _curves: list[pd.DataFrame]
    _facts: tuple[str, ...]
    _notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """A row for each ``score`` and one for the difference: ``estimate``, ``se``, ``lower``, ``upper``."""
        return self._frame.copy()

    def summary(self) -> Summary:
        facts = (*self._facts, f"{100 * self.level:g}% intervals")
        meaning = f'The difference is the area of "{self.scores[0]}" less that of "{self.scores[1]}".'
        return Summary("Areas under two ROC curves", facts, self._frame, (meaning, *self._notes))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Both curves."""
        for name, curve, area in zip(self.scores, self._curves, self._frame["estimate"], strict=False):
            ax = plots.roc(curve, band=None, ax=ax, label=f"{name} (AUC {area:.3f})", color=None)
        assert ax is not None
        return ax


def compare_scores(
    data: Any,
    *,
    outcome: str,
    scores: Any,
    level: float = 0.95,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    missing: str = "raise",
) -> ScoreComparison:
    """Does one score rank the same people better than another? The paired difference of their ROC areas.

    Parameters
    ----------
    data, outcome
        As in `roc`.
    scores : list of two str
        Columns of numbers or ordered categories. Neither may have been fitted on these people.
    level, counts, weights, cluster
        As in `learn`.
    missing : {"raise", "drop"}
        A row that lacks either score is dropped for both.

    Returns
    -------
    ScoreComparison

    Examples
    --------
    >>> table = pd.DataFrame({"ill": [1, 1, 0, 0], "new": [9, 4, 5, 1], "old": [1, 0, 1, 0], "n": 500})
    >>> gap = compare_scores(table, outcome="ill", scores=["new", "old"], counts="n")
    >>> gap.estimate, gap.ci[0] > 0
    (0.25, True)
    """
    options.share("level", level)
    names = [options.column("scores", name) for name in scores] if pd.api.types.is_list_like(scores) else []
    if len(names) != 2 or names[0] == names[1]:
        raise ModelError(f"scores= takes the names of two different columns, not {scores!r}.")
    both = read_given_scores(data, outcome, names, counts=counts, weights=weights, cluster=cluster, missing=missing)
    first = both[0]
    require_units(first.people)
    first.require_clusters_in_classes(outcome)

    placements, curves = [], []
    for scored in both:
        ranking = scored.ranking()
        corners = ranking.observed(scored.people.masses)
        placements.append(Placements.of(ranking, scored.people, corners))
        tpr = height(*corners, _DRAWN_AT)
        curves.append(pd.DataFrame({"fpr": _DRAWN_AT, "tpr": tpr}))
    placements.append(placements[0].less(placements[1]))
    rows: list[dict[str, Any]] = []
    for name, each in zip([*names, "difference"], placements, strict=True):
        estimate, se, ci = each.inference(level)
        rows.append({"score": name, "estimate": estimate, "se": se, "lower": ci[0], "upper": ci[1]})
    difference = rows[-1]
    return ScoreComparison(
        estimate=difference["estimate"],
        se=difference["se"],
        ci=(difference["lower"], difference["upper"]),
        level=level,
        scores=(names[0], names[1]),
        _frame=pd.DataFrame(rows),
        _curves=curves,
        _facts=first.facts,
        _notes=first.notes,
    )

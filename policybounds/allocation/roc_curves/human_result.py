"""The results of comparing one human, or many, with a curve."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from policybounds.report import Result, Summary
from policybounds.report.plots import allocation as plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEANING = "The estimate is the model's true positive rate less the human's, at the human's false positive rate."


def verdict(lower: float, upper: float) -> str:
    return "model" if lower > 0 else "human" if upper < 0 else "undecided"


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """What `compare_decisions` returns.

    Attributes
    ----------
    estimate : float
        `model_tpr` − `human_tpr`: positive where the model does better.
    ci : tuple of float
    verdict : {"model", "human", "undecided"}
        Who is better, if the interval leaves out 0.
    human_fpr, human_tpr, model_tpr : float
        The human's two rates, and the curve's height at that FPR.
    level : float
    """

    estimate: float
    ci: tuple[float, float]
    verdict: str
    human_fpr: float
    human_tpr: float
    model_tpr: float
    level: float
    _curve: pd.DataFrame
    _facts: tuple[str, ...]
    _notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """One row: ``human_fpr``, ``human_tpr``, ``model_tpr``, ``estimate``, ``lower``, ``upper``, ``verdict``."""
        row = {name: getattr(self, name) for name in ("human_fpr", "human_tpr", "model_tpr", "estimate")}
        return pd.DataFrame([row | {"lower": self.ci[0], "upper": self.ci[1], "verdict": self.verdict}])

    def summary(self) -> Summary:
        facts = (*self._facts, f"{100 * self.level:g}% interval", f"verdict: {self.verdict}")
        table = self.to_frame().drop(columns="verdict").iloc[0]
        return Summary("Model against human", facts, table, (_MEANING, *self._notes))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curve and the human's point. The bar is the gap's interval, and misses the curve unless undecided."""
        return plots.human(self._curve, self.to_frame(), f"{100 * self.level:g}% interval", ax)


@dataclass(frozen=True, repr=False, eq=False)
class RaterComparisons(Result):
    """What `compare_decisions` returns with ``rater=``.

    Attributes
    ----------
    level : float
    bands : str
        "uniform" where the intervals hold for all raters at once, or "pointwise".
    """

    level: float
    bands: str
    _frame: pd.DataFrame
    _curve: pd.DataFrame
    _facts: tuple[str, ...]
    _notes: tuple[str, ...]

    @property
    def verdicts(self) -> pd.Series:
        """The verdict, by rater."""
        return self._frame.set_index("rater")["verdict"]

    def to_frame(self) -> pd.DataFrame:
        """One row a ``rater``: the ``n`` people scored, and the columns of `Comparison.to_frame`."""
        return self._frame.copy()

    def summary(self) -> Summary:
        scope = "for all raters at once" if self.bands == "uniform" else "for each rater alone"
        tally = ", ".join(f"{name} {(self.verdicts == name).sum()}" for name in ("model", "human", "undecided"))
        notes = [f"Verdicts: {tally}", _MEANING]
        if unscored := int(self._frame["estimate"].isna().sum()):
            notes.append(f"Raters with no estimate, for want of both classes or of two clusters: {unscored}.")
        facts = (*self._facts, f"{100 * self.level:g}% intervals, {scope}")
        return Summary(f"Model against {len(self._frame):,} raters", facts, self._frame, (*notes, *self._notes))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curve on everyone's cases, and each rater's point, marked by the verdict on their own cases."""
        return plots.raters(self._curve, self._frame, ax)

"""The ROC curve β(α), the share of positives flagged when a share α of negatives is, with its intervals.

The orthogonal curve is Feng, Hong and Nekipelov's (28), which counts outcomes; the model-based curve is their (33),
which counts fitted probabilities.
"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from policybounds.allocation import intervals
from policybounds.allocation.roc_curves.area import Area, Placements
from policybounds.allocation.roc_curves.bootstrap import exact_draws
from policybounds.allocation.roc_curves.influence import standard_errors
from policybounds.allocation.roc_curves.limits import Information, wilson_curves
from policybounds.allocation.roc_curves.path import Ranking, height, locate
from policybounds.allocation.roc_curves.pooling import Scorer
from policybounds.allocation.roc_curves.scores import Scored, read_scores
from policybounds.errors import DataError, ModelError
from policybounds.learning import options
from policybounds.learning.means import normal_critical, require_units
from policybounds.learning.resampling import repeated
from policybounds.report import Result, Summary
from policybounds.report.plots import allocation as plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CAVEATS = {
    "percentile": (),
    "reverse_percentile": ("Reverse percentile intervals undercover near the ends of the curve.",),
    "analytic": ("Analytic intervals hold only if the scores are true probabilities.",),
    "kernel": ("Kernel intervals need many people of both classes near each threshold.",),
    "model_based": ("Model-based: the curve and its intervals hold only if the model is correct.",),
}


@dataclass(frozen=True, repr=False, eq=False)
class RocCurve(Result):
    """What `roc` returns.

    Attributes
    ----------
    level : float
    bands : str
        "pointwise" or "uniform".
    thresholds : Series
        By FPR, the score above which everyone is flagged. Those at it are flagged with a common chance.
    auc : Area
        The area under the whole curve, with its `.estimate` and `.ci`. It counts outcomes, whatever ``ci=`` is.
    """

    level: float
    bands: str
    thresholds: pd.Series
    auc: Area
    _frame: pd.DataFrame
    _scorer: Scorer | None
    _facts: tuple[str, ...]
    _notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """One row an ``fpr``: ``tpr``, ``lower``, ``upper``."""
        return self._frame.copy()

    def score(self, rows: Any, *, id: str | None = None) -> pd.Series:
        """The learned score of new rows, on the scale of `thresholds`.

        With several folds, each row follows one fold's model, by a repeatable lottery, and its score is a percentile.
        `id` names a column that identifies people and settles that lottery, as in `LearnedRule.predict`.
        """
        if self._scorer is None:
            raise ModelError("This curve was drawn from score=, so it has no model with which to score new rows.")
        return self._scorer(rows, id)

    def summary(self) -> Summary:
        facts = (*self._facts, f"{100 * self.level:g}% {self.bands} band")
        lower, upper = self.auc.ci
        area = f"Area under the curve: {self.auc.estimate:.4f} ({lower:.4f} to {upper:.4f})"
        return Summary("ROC curve", facts, self._frame, (area, *self._notes))

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None, color: Any = None) -> "Axes":
        """The curve and its band. On shared axes each curve takes the next colour, and `label` names it."""
        return plots.roc(self._frame, self.summary().facts[-1], ax, label, color)


def roc(
    data: Any,
    *,
    outcome: str,
    score: str | None = None,
    covariates: Any = None,
    learner: Any = None,
    fpr: Any = None,
    ci: str = "percentile",
    bands: str = "pointwise",
    draws: int = 1000,
    scheme: str | None = None,
    folds: int = 5,
    holdout: float = 0.5,
    level: float = 0.95,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    missing: str = "raise",
    seed: int = 0,
    n_jobs: int | None = None,
) -> RocCurve:
    """The ROC curve of a given or a learned score, with confidence intervals.

    Parameters
    ----------
    data : DataFrame or path
    outcome : str
        0 and 1, or False and True.
    score : str, optional
        Numbers or ordered categories. Higher means more likely 1. It must not have been fitted on these people.
    covariates : list of str, optional
        Instead of `score`: learn one from these.
    learner : scikit-learn estimator, optional
        The default is a logit, with splines, pairwise interactions and boosted trees where they help; in sample, a
        plain logit.
    fpr : list of float, optional
        The false positive rates. By default 0, 0.01, ..., 1.
    ci : {"percentile", "reverse_percentile", "analytic", "kernel", "model_based"}
        The default needs no correct model. "analytic" needs true probabilities. "model_based" also changes the curve,
        to the one that a correct parametric model implies.
    bands : {"pointwise", "uniform"}
        A uniform band covers all of `fpr` at once. It needs the default `ci`.
    scheme : {"sequential", "holdout", "crossfit", "in_sample"}, optional
        By default sequential; in sample for "model_based". Only a linear model may score in sample.
    draws, folds, holdout, level, counts, weights, cluster, missing, seed, n_jobs
        As in `learn`.

    Returns
    -------
    RocCurve

    Examples
    --------
    >>> table = pd.DataFrame({"ill": [1, 1, 0, 0], "test": [1, 0, 1, 0], "n": [800, 200, 200, 800]})
    >>> roc(table, outcome="ill", score="test", counts="n", fpr=[0.1, 0.6]).to_frame().round(2)
       fpr  tpr  lower  upper
    0  0.1  0.4   0.34   0.46
    1  0.6  0.9   0.88   0.91
    """
    options.choice("ci", ci, _CAVEATS)
    options.choice("bands", bands, intervals.BANDS)
    options.inference(level, draws, seed)
    at = np.arange(101) / 100 if fpr is None else options.numbers("fpr", fpr)
    if at.min() < 0 or at.max() > 1:
        raise ModelError(f"fpr= takes rates between 0 and 1, not {at[(at < 0) | (at > 1)][0]:g}.")
    if bands == "uniform" and ci != "percentile":
        raise ModelError('bands="uniform" needs the default ci="percentile".')
    if ci == "model_based" and (score is not None or scheme not in (None, "in_sample")):
        raise ModelError('ci="model_based" fits its model on the whole sample: give covariates=, and no scheme=.')
    if scheme is None:
        scheme = "in_sample" if ci == "model_based" else "sequential"
    scored = read_scores(
        data,
        outcome=outcome,
        score=score,
        covariates=covariates,
        learner=learner,
        scheme=scheme,
        folds=folds,
        holdout=holdout,
        seed=seed,
        n_jobs=n_jobs,
        counts=counts,
        weights=weights,
        cluster=cluster,
        missing=missing,
    )
    require_units(scored.people)
    scored.require_clusters_in_classes(outcome)
    ranking = scored.ranking()
    masses = scored.people.masses
    observed = ranking.observed(masses)
    corners = _model_corners(ranking, scored.score, masses) if ci == "model_based" else observed
    tpr, critical = height(*corners, at), normal_critical(level)

    if ci in ("analytic", "kernel"):
        margin = critical * standard_errors(scored, ranking, at, kernel=ci == "kernel")
        lower, upper = tpr - margin, tpr + margin
    else:
        intervals.require_draws(draws, level)
        if ci == "model_based":
            samples = repeated(partial(_model_draw, scored, at), draws, seed, n_jobs)
        elif scored.people.exchangeable and scored.spans is None:
            positives = int(scored.people.counts @ scored.y)
            sizes = scored.people.n - positives, positives
            samples = exact_draws(*corners, sizes, at, draws, np.random.default_rng([seed, 2]))
        else:
            samples = repeated(partial(_resampled_draw, scored, ranking, at), draws, seed, n_jobs)
        if ci == "percentile":
            information = Information.of(ranking, scored.people)
            lower, upper = _default_band(tpr, samples, corners, at, information, level, bands)
        else:
            lower, upper = intervals.reverse_percentiles(tpr, samples, critical)

    frame = pd.DataFrame(
        {"fpr": at, "tpr": tpr, "lower": np.where(at == 1, 1, lower.clip(0, 1)), "upper": upper.clip(0, 1)}
    )
    thresholds = ranking.thresholds[locate(corners[0], at)[0]]
    if scored.categories is not None:
        thresholds = scored.categories[thresholds.astype(np.int64)].to_numpy(copy=True)
    estimate, se, ends = Placements.of(ranking, scored.people, observed).inference(level)
    return RocCurve(
        level=level,
        bands=bands,
        thresholds=pd.Series(thresholds, pd.Index(at, name="fpr"), name="threshold"),
        auc=Area(estimate=estimate, se=se, ci=ends, level=level, _facts=scored.facts, _notes=scored.notes),
        _frame=frame,
        _scorer=scored.scorer,
        _facts=scored.facts,
        _notes=(*_CAVEATS[ci], *scored.notes),
    )


def _default_band(
    tpr: np.ndarray,
    samples: np.ndarray,
    corners: tuple[np.ndarray, np.ndarray],
    at: np.ndarray,
    information: Information,
    level: float,
    bands: str,
) -> tuple[np.ndarray, np.ndarray]:
    critical = intervals.band_critical(samples, level, bands)
    if bands == "uniform":
        ends = intervals.percentile_or_normal(tpr, samples, critical)
    else:
        ends = intervals.percentiles(samples, critical)
    ends = intervals.allow_for_corners(tpr, samples, ends, information.on_tie(*corners, at))
    lower, upper = information.stretch(tpr, ends, critical)
    least, most = wilson_curves(*corners, at, information, critical)
    return np.minimum(lower, least), np.maximum(upper, most)


def _resampled_draw(scored: Scored, ranking: Ranking, at: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return height(*ranking.observed(scored.resample(rng) * scored.people.weights), at)


def _model_draw(scored: Scored, at: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    counts = scored.resample(rng)
    score = scored.refitted(counts)
    return height(*_model_corners(Ranking.of(score, scored.y), score, counts * scored.people.weights), at)


def _model_corners(ranking: Ranking, score: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if score.min() < 0 or score.max() > 1:
        raise DataError('ci="model_based" needs a learner that predicts probabilities, such as LogisticRegression.')
    return ranking.corners(masses * (1 - score), masses * score)

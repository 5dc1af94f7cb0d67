"""The propensities p_j(x) = P(D = j | x), known or cross-fitted, and the check of overlap.

They are cross-fitted under every scheme. They use no outcome, so later blocks can help without breaking the
sequential scheme's martingale.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from policybounds.errors import DataError, ModelError
from policybounds.learning.arms import known_values
from policybounds.learning.learners import check_learner, fit_probabilities
from policybounds.learning.people import People
from policybounds.learning.splitting import Fold, scored_people
from policybounds.learning.study import Study
from policybounds.runtime import starmapped

_STANDARD_ERRORS_UNSUPPORTED, _SURPRISING_ERRORS = 3, 5
ESTIMATED = "Assumes that the covariates hold every confounder. Propensities are estimated."


def is_known(propensity: Any) -> bool:
    return isinstance(propensity, Mapping | pd.Series)


def propensities(
    study: Study, folds: list[Fold], propensity: Any, seed: int, n_jobs: int | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Scored entries by arms, and notes for the printout."""
    _, rows, people = scored_people(study.people, folds)
    if study.received is None:
        if propensity is not None:
            raise ModelError("propensity= has no use where every arm's outcome is observed. Leave it out.")
        return np.ones((len(rows), len(study.arms))), ()
    if is_known(propensity):
        known = _known(study, propensity)
        return known[rows], _surprises(study, known)

    check_learner("propensity", propensity)
    crossed = [Fold(train=study.people.counts - fold.scored, scored=fold.scored) for fold in folds]
    tasks = [(study, fold, propensity, seed) for fold in crossed]
    fitted = np.concatenate(starmapped(_fit, tasks, n_jobs, key=("propensities", study, seed)))
    for arm, label in enumerate(study.arms.labels):
        _check_overlap(label, fitted[:, arm], study.received[rows] == arm, people)
    floor = _floor(np.bincount(study.received, study.people.counts))
    notes = [ESTIMATED]
    if (raised := people.mean((fitted - floor).min(axis=1) < 0)) > 0.01:
        notes.append(
            f"Weak overlap: {raised:.0%} of people had a propensity raised to a floor, and rest on the outcome model."
        )
    return np.maximum(fitted, floor), tuple(notes)


def fold_propensities(study: Study, fold: Fold, propensity: Any, seed: int) -> np.ndarray:
    """The fold's scored rows by arms, known or from its training people alone. Overlap is not checked."""
    if is_known(propensity):
        return _known(study, propensity)[fold.scored > 0]
    members = np.bincount(study.strata, fold.train + fold.scored, len(study.arms))
    return np.maximum(_fit(study, fold, propensity, seed), _floor(members))


def _floor(members: np.ndarray) -> np.ndarray:
    """It falls as the arm grows, so that its bias vanishes while no one person can swamp the mean."""
    return members / members.sum() / np.sqrt(np.maximum(members, 4))


def _fit(study: Study, fold: Fold, learner: Any, seed: int) -> np.ndarray:
    rows = np.flatnonzero(fold.train)
    people = study.people.take(rows, fold.train[rows])
    fitted = fit_probabilities(learner, study.features.take(rows), study.strata[rows], len(study.arms), people, seed)
    return fitted(study.features.take(np.flatnonzero(fold.scored)))


def _known(study: Study, given: Any) -> np.ndarray:
    known = known_values(study.arms.ordered(given, "propensity"), study.sample, "propensity")[study.rows]
    for label, lowest in zip(study.arms.labels, known.min(axis=0), strict=True):
        if lowest <= 0:
            raise DataError(
                f"No overlap: the propensity of arm {label!r} is {lowest:g} for some people, so the data say nothing "
                "of its effect on them. Keep only people who could get every arm."
            )
    totals = known.sum(axis=1)
    if np.any(np.abs(totals - 1) > 0.011):
        worst = totals[np.argmax(np.abs(totals - 1))]
        raise ModelError(f"The shares in propensity= must add up to 1, and add up to {worst:g}.")
    return known / totals[:, None]


def _surprises(study: Study, known: np.ndarray) -> tuple[str, ...]:
    """Each arm's share is checked among all, and among those with more than the mean chance, which shows a swap."""
    people = study.people
    excess = np.eye(len(study.arms))[study.strata] - known
    groups = {"": np.ones(known.shape), " of those likeliest to get it": 1.0 * (known > people.mean(known))}
    for group, is_member in groups.items():
        gaps = people.mean(excess * is_member)
        scaled = np.abs(gaps) / np.sqrt(people.unit_counts @ people.unit_totals(excess * is_member) ** 2 + 1e-300)
        arm = int(np.argmax(scaled))
        if scaled[arm] >= _SURPRISING_ERRORS:
            size = people.mean(is_member[:, arm])
            stated = people.mean((known * is_member)[:, arm]) / size
            return (
                f"Check propensity=: it gives arm {study.arms.labels[arm]!r} a share of {stated:.3f}{group}, and the "
                f"data {stated + gaps[arm] / size:.3f}. Wrong shares bias the estimate.",
            )
    return ()


def _check_overlap(label: Any, fitted: np.ndarray, in_arm: np.ndarray, people: People) -> None:
    """Refuse where a group that the covariates single out has nobody in the arm, and is large enough to matter.

    Extrapolating to a share s of the people biases the mean by about s outcome deviations, against a standard error
    of 1 / √(members of the arm). Only the propensities' order is used, because learners smooth zeros away.
    """
    if not in_arm.any():
        return
    members = int(people.counts[in_arm].sum())
    if people.clusters is not None and not np.isin(people.clusters[in_arm], people.clusters[~in_arm]).any():
        members = len(np.unique(people.clusters[in_arm]))
    unsupported = float(people.mean(fitted < fitted[in_arm].min()))
    if unsupported * np.sqrt(members) >= _STANDARD_ERRORS_UNSUPPORTED:
        raise DataError(
            f"No overlap: the covariates single out {unsupported:.1%} of the people, of whom nobody got arm {label!r}. "
            "The data say nothing of its effect on them. Keep only people who could get every arm."
        )

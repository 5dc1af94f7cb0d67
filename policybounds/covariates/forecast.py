"""The law of the grid's points in each arm, given the covariates."""

from __future__ import annotations

from typing import Any

import numpy as np

from policybounds.covariates.grid import Grid
from policybounds.learning.arm_models import FEWEST_TO_LEARN
from policybounds.learning.features import Features
from policybounds.learning.learners import Constant, Predictor, fit_mean, fit_probabilities
from policybounds.learning.study import Study


def forecast(study: Study, grid: Grid, counts: np.ndarray, rows: np.ndarray, learner: Any, seed: int) -> np.ndarray:
    """`rows` by points, from `counts` of each row's people. Each arm's points add up to 1."""
    features = study.features.take(rows)
    laws = np.empty((len(rows), len(grid)))
    for arm in range(len(study.arms)):
        classes = np.unique(grid.class_of[grid.arm == arm])
        members = np.flatnonzero((study.strata == arm) & (counts > 0))
        codes = np.searchsorted(classes, grid.row_class[members])
        people = study.people.take(members, counts[members])
        model: Predictor = Constant(np.full(len(classes), 1 / len(classes)))
        if len(members) >= FEWEST_TO_LEARN:
            model = fit_probabilities(learner, study.features.take(members), codes, len(classes), people, seed)
        chances = model(features)
        for code, own in enumerate(classes):
            points = np.flatnonzero(grid.class_of == own)
            within = _within_class(study, grid, points, members[codes == code], counts, features, learner, seed)
            laws[:, points] = chances[:, [code]] * within
    return laws


def _within_class(
    study: Study,
    grid: Grid,
    points: np.ndarray,
    members: np.ndarray,
    counts: np.ndarray,
    features: Features,
    learner: Any,
    seed: int,
) -> np.ndarray:
    """The outcome is taken for its predicted mean, plus the residual of one of the class's `members`."""
    if len(points) == 1 or not len(members):
        return np.full(len(points), 1 / len(points))
    outcome, known = grid.row_outcome[members], study.features.take(members)
    people = study.people.take(members, counts[members])
    mean: Predictor = Constant(0.0)
    if len(members) >= FEWEST_TO_LEARN:
        mean = fit_mean(learner, known, outcome, people, seed)
    residuals = outcome - mean(known)
    order = np.argsort(residuals)
    shares = np.append(0, np.cumsum(people.masses[order])) / people.masses.sum()
    room = grid.upper_edge[points[:-1]] - mean(features)[:, None]
    below = shares[np.searchsorted(residuals[order], room, side="right")]
    return np.maximum(np.diff(below, axis=1, prepend=0, append=1), 0)

"""The mean of Σ_j loadings_j Γ_j, with its variance and degrees of freedom where people come in clusters.

The variance is the cluster jackknife, CV3, of the held-out scores; no model is fitted again. Leaving a cluster out can
be done in two ways. With the propensities held fixed, the jackknife sees the noise in each arm's size. With each arm's
propensity rescaled, so that its other clusters take over the weight, it sees the leverage of a cluster within its arm.
The larger variance counts.

The degrees of freedom are at most Satterthwaite's over the arms, so the arm with the fewest clusters counts most.
"""

from collections.abc import Iterable

import numpy as np

from policybounds.allocation.intervals import Means
from policybounds.errors import DataError
from policybounds.learning.arms import Arms
from policybounds.learning.people import People
from policybounds.learning.scores import Scores


def contrast_means(scores: Scores, loadings: Iterable[np.ndarray]) -> Means:
    """One mean for each matrix of loadings. Its variance is infinite if it uses an arm with a single cluster."""
    parts = [_contrast_mean(scores, each) for each in loadings]
    return Means(
        estimate=np.concatenate([part.estimate for part in parts]),
        variance=np.concatenate([part.variance for part in parts]),
        freedom=np.concatenate([part.freedom for part in parts]),
        deviations=np.hstack([part.deviations for part in parts]),
    )


def leverage_factor(scores: Scores, loadings: np.ndarray, variance: float) -> float:
    """The ratio of the jackknife's `variance` to the sandwich's, which a bootstrap of the clusters reproduces."""
    people = scores.people
    if people.clusters is None:
        return 1.0
    contrast = _contrast(scores.values, loadings)
    sandwich = np.sum(people.unit_totals(contrast - people.mean(contrast)) ** 2)
    if not sandwich:
        return 1.0
    return float(variance / sandwich)


def lone_arms(people: People, received: np.ndarray | None, arms: int) -> np.ndarray:
    """Whether each arm has fewer than two clusters, between which to measure its noise."""
    if people.clusters is None or received is None:
        return np.zeros(arms, dtype=bool)
    return np.count_nonzero(people.unit_totals(np.eye(arms)[received]), axis=0) < 2


def lone_arm_notes(people: People, received: np.ndarray | None, arms: Arms) -> list[str]:
    return [
        f"Arm {arms.labels[arm]!r} has fewer than two scored clusters, so its noise cannot be measured."
        for arm in np.flatnonzero(lone_arms(people, received, len(arms)))
    ]


def require_clusters_in_arms(people: People, received: np.ndarray | None, arms: Arms) -> None:
    if notes := lone_arm_notes(people, received, arms):
        raise DataError(f"{notes[0]} Check cluster=, or use a sample with more clusters in that arm.")


def _contrast(values: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    return (loadings * values).sum(axis=1, keepdims=True)


def _contrast_mean(scores: Scores, loadings: np.ndarray) -> Means:
    people = scores.people
    fixed = Means.of(_contrast(scores.values, loadings), people)
    if people.clusters is None or scores.received is None:
        return fixed
    loadings = np.broadcast_to(loadings, scores.values.shape)
    arms = loadings.shape[1]
    is_used = np.count_nonzero(loadings, axis=0) > 0
    if not is_used.any():
        return fixed
    if lone_arms(people, scores.received, arms)[is_used].any():
        return Means(fixed.estimate, np.array([np.inf]), np.ones(1), fixed.deviations)

    inverse_chances = np.eye(arms)[scores.received] / scores.propensity
    residual_weights = loadings * inverse_chances
    corrections = residual_weights * scores.residuals[:, None]
    predictions = _contrast(scores.values, loadings) - corrections.sum(axis=1, keepdims=True)
    changes = _leave_one_out(people.unit_totals(predictions), people.unit_shares[:, None])
    changes += _leave_one_out(
        people.unit_totals(corrections[:, is_used]), people.unit_totals(inverse_chances[:, is_used])
    )
    rescaled = changes * np.sqrt(1 - 1 / people.units)

    deviations = max(fixed.deviations, rescaled, key=lambda each: float(np.sum(each**2)))
    freedom = _freedom(people.mean(np.abs(loadings)), people.unit_totals(np.abs(residual_weights)))
    return Means(fixed.estimate, (deviations**2).sum(axis=0), np.minimum(fixed.freedom, freedom), deviations)


def _leave_one_out(totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How far the sum of `totals` falls without each cluster, if in each column the others take over its weight."""
    leverage = weights / weights.sum(axis=0)
    changes = (totals - leverage * totals.sum(axis=0)) / np.maximum(1 - leverage, np.finfo(float).eps)
    return changes.sum(axis=1, keepdims=True)


def _freedom(arm_loadings: np.ndarray, weights: np.ndarray) -> float:
    """Satterthwaite's, if clusters differed as much in every arm. `weights` is what each one's residuals get by arm."""
    squares = (weights**2).sum(axis=0)
    # Kish's effective number. Where no cluster got the arm that the rule gives it, the model counts as one.
    clusters = np.divide(weights.sum(axis=0) ** 2, squares, out=np.ones(len(squares)), where=squares > 0)
    variances = (arm_loadings / arm_loadings.max()) ** 2 / clusters
    return float(variances.sum() ** 2 / np.sum(variances**2 / np.maximum(clusters - 1, 1)))

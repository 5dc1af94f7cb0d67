"""The default learner: a penalised linear model, with splines, interactions and boosted trees where each helps.

It is linear, and so stable, in small or noisy samples, and flexible in large ones. scikit-learn's own tuning counts
and holds back *rows*, which goes wrong when a row is a cell of a table or part of a cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from policybounds.learning.default.basis import Basis, BasisFit, best_fit
from policybounds.learning.people import People
from policybounds.learning.splitting import deal

_FEWEST_FOR_TREES = 200
_PEOPLE_PER_LEAF = 20
_ROUNDS = (8, 24, 64, 160)
_PENALTIES = np.logspace(-9, 3, 37)
_BLENDS = np.linspace(0, 1, 5)
# Charging 1.4 a degree of freedom is the usual cure for the occasional severe overfit of GCV and AIC.
_CHARGE = 1.4


@dataclass(frozen=True, eq=False)
class _Scaler:
    """Standardises, puts a missing value at the mean, and flags it."""

    centre: np.ndarray
    scale: np.ndarray
    gaps: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, masses: np.ndarray) -> "_Scaler":
        missing = np.isnan(x)
        present = np.maximum(masses @ ~missing, 1e-300)
        centre = masses @ np.where(missing, 0, x) / present
        scale = np.sqrt(masses @ np.where(missing, 0, x - centre) ** 2 / present)
        return cls(centre, np.where(scale > 1e-12 * np.abs(centre), scale, np.inf), missing.any(axis=0))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([np.nan_to_num((x - self.centre) / self.scale), np.isnan(x[:, self.gaps])])


@dataclass(frozen=True, eq=False)
class Regression:
    scaler: _Scaler
    basis: Basis
    slopes: np.ndarray
    intercept: float
    trees: Any

    def __call__(self, x: np.ndarray) -> np.ndarray:
        z = self.scaler(x)
        return self.intercept + self.basis(z) @ self.slopes + (0 if self.trees is None else self.trees.predict(z))


@dataclass(frozen=True, eq=False)
class Classification:
    scaler: _Scaler
    basis: Basis
    logit: LogisticRegression
    trees: Any
    blend: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        z = self.scaler(x)
        linear = self.logit.predict_proba(self.basis(z))
        if self.trees is None:
            return linear
        return (1 - self.blend) * linear + self.blend * self.trees.predict_proba(z)


def regress(x: np.ndarray, y: np.ndarray, people: People, seed: int, groups: np.ndarray | None = None) -> Regression:
    """Fit E[y | x]. With `groups`, fit the part that they share, up to a constant each."""
    groups = np.zeros(len(y), dtype=np.int64) if groups is None else np.unique(groups, return_inverse=True)[1]
    scaler = _Scaler.of(x, people.masses)
    z = scaler(x)

    def fit_ridge(basis: Basis) -> BasisFit:
        within = np.column_stack([basis(z), y])
        for group in range(groups.max() + 1):
            within[groups == group] -= np.average(within[groups == group], 0, people.masses[groups == group])
        criterion, slopes = _ridge(within[:, :-1], within[:, -1], people)
        residual = within[:, -1] - within[:, :-1] @ slopes
        return BasisFit(basis, slopes, criterion, residual[:, None])

    ridge = best_fit(z, people, fit_ridge)
    residual = ridge.residuals[:, 0]

    def losses(trees: Any, rows: np.ndarray) -> np.ndarray:
        return (residual[rows] - trees.predict(z[rows])) ** 2

    trees = _boost(HistGradientBoostingRegressor, z, residual, groups, people, losses, residual**2, seed)
    intercept = float(people.mean(y - ridge.basis(z) @ ridge.model))
    return Regression(scaler, ridge.basis, ridge.model, intercept, trees)


def classify(x: np.ndarray, codes: np.ndarray, people: People, seed: int) -> Classification:
    """Fit the probabilities of classes 0, 1, ..., all of which occur."""
    scaler = _Scaler.of(x, people.masses)
    z = scaler(x)
    own_class = np.arange(len(codes)), codes
    indicators = np.eye(codes.max() + 1)[codes]

    def fit_logit(basis: Basis) -> BasisFit:
        regressors = basis(z)
        model = LogisticRegression(max_iter=1000).fit(regressors, codes, sample_weight=people.masses)
        chances = model.predict_proba(regressors)
        charge = _CHARGE * basis.added_terms * codes.max() / people.units
        criterion = charge - people.mean(np.log(chances[own_class] + 1e-300))
        residuals = indicators - chances
        if codes.max() == 1:
            # Two classes' residuals differ only in sign.
            residuals = residuals[:, 1:]
        return BasisFit(basis, model, float(criterion), residuals)

    logit = best_fit(z, people, fit_logit)
    linear = logit.model.predict_proba(logit.basis(z))[own_class]
    blends = {}

    def losses(trees: Any, rows: np.ndarray) -> np.ndarray:
        boosted = trees.predict_proba(z[rows])[np.arange(len(rows)), codes[rows]]
        by_blend = -np.log(np.outer(linear[rows], 1 - _BLENDS) + np.outer(boosted, _BLENDS) + 1e-300)
        best = int(np.argmin(people.masses[rows] @ by_blend))
        blends[trees.max_iter] = _BLENDS[best]
        return by_blend[:, best]

    trees = _boost(HistGradientBoostingClassifier, z, codes, codes, people, losses, -np.log(linear + 1e-300), seed)
    return Classification(scaler, logit.basis, logit.model, trees, 0.0 if trees is None else blends[trees.max_iter])


def _ridge(z: np.ndarray, y: np.ndarray, people: People) -> tuple[float, np.ndarray]:
    """The least generalised cross-validation error, over the people, of a ridge on centred data; and its slopes."""
    weighted = z * (people.masses / people.masses.sum())[:, None]
    spectrum, axes = np.linalg.eigh(weighted.T @ z)
    spectrum = np.maximum(spectrum, 0)
    moments = axes.T @ (weighted.T @ y)
    shrunk = spectrum + _PENALTIES[:, None]
    path = moments / shrunk
    error = np.maximum(people.mean(y**2) - 2 * path @ moments + path**2 @ spectrum, 0)
    room = 1 - (1 + _CHARGE * (spectrum / shrunk).sum(axis=1)) / people.n
    criterion = np.where(room > 0, error / np.maximum(room, 1e-9) ** 2, np.inf)
    return float(criterion.min()), axes @ path[len(path) - 1 - np.argmin(criterion[::-1])]


def _boost(
    kind: type,
    z: np.ndarray,
    target: np.ndarray,
    strata: np.ndarray,
    people: People,
    losses: Callable[[Any, np.ndarray], np.ndarray],
    linear_losses: np.ndarray,
    seed: int,
) -> Any:
    """Trees fitted on everyone, or None unless they beat `linear_losses` by a standard error on a held-back third."""
    if people.n < _FEWEST_FOR_TREES or not z.shape[1]:
        return None
    train, check = deal(people, np.array([2 / 3, 1 / 3]), strata, np.random.default_rng(seed))
    fitted, checked = np.flatnonzero(train), np.flatnonzero(check)
    if not len(checked) or len(np.unique(strata[fitted])) <= strata.max():
        return None
    leaf = int(np.ceil(_PEOPLE_PER_LEAF * len(target) / people.n))
    settings = {"learning_rate": 0.15, "max_leaf_nodes": 8, "max_bins": 64, "min_samples_leaf": leaf}
    settings |= {"l2_regularization": 5.0, "early_stopping": False, "random_state": seed}
    trees, judges = kind(warm_start=True, **settings), people.take(checked, check[checked])
    best_gain, best_rounds = 0.0, 0
    for rounds in _ROUNDS:
        trees.set_params(max_iter=rounds).fit(
            z[fitted], target[fitted], _unless_equal((train * people.weights)[fitted])
        )
        gains = linear_losses[checked] - losses(trees, checked)
        gain = float(judges.mean(gains))
        if gain <= best_gain:
            break
        if gain**2 > judges.unit_counts @ judges.unit_totals((gains - gain)[:, None])[:, 0] ** 2:
            best_rounds = rounds
        best_gain = gain
    if not best_rounds:
        return None
    return kind(max_iter=best_rounds, **settings).fit(z, target, _unless_equal(people.masses))


def _unless_equal(masses: np.ndarray) -> np.ndarray | None:
    # Weighted binning is several times slower.
    return None if np.all(masses == 1) else masses

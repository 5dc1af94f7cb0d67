"""Any scikit-learn learner as a fitted function of the covariates: a conditional mean, or class probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier

from policybounds.errors import DataError, ModelError, PolicyBoundsError
from policybounds.learning import estimators
from policybounds.learning.default import default_learner
from policybounds.learning.features import Features
from policybounds.learning.people import People

Predictor = Callable[[Features], np.ndarray]
_MOST_CLASSES = 20
_RESAMPLED_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Constant:
    value: float | np.ndarray

    def __call__(self, features: Features) -> np.ndarray:
        return np.full((len(features.matrix), *np.shape(self.value)), self.value, dtype=float)


@dataclass(frozen=True, eq=False)
class OnMatrix:
    model: Callable[[np.ndarray], np.ndarray]

    def __call__(self, features: Features) -> np.ndarray:
        return self.model(features.matrix)


@dataclass(frozen=True, eq=False)
class Fitted:
    """One method of a user's fitted estimator."""

    estimator: Any
    takes_frame: bool
    method: str

    def __call__(self, features: Features) -> np.ndarray:
        try:
            output = getattr(self.estimator, self.method)(features.frame() if self.takes_frame else features.matrix)
        except (ValueError, TypeError) as error:
            raise _failure(self.estimator, features, error) from error
        output = np.asarray(output, dtype=float)
        if not np.isfinite(output).all():
            raise ModelError(f"{type(self.estimator).__name__} predicted NaN or infinity. Use another learner.")
        return output if self.method == "predict_proba" else output.reshape(len(features.matrix))


@dataclass(frozen=True, eq=False)
class _Expectation:
    """Class probabilities times each class's value: a number, or a vector."""

    probabilities: Predictor
    values: np.ndarray

    def __call__(self, features: Features) -> np.ndarray:
        return self.probabilities(features) @ self.values


@dataclass(frozen=True, eq=False)
class _Normalised:
    parts: list[Predictor]

    def __call__(self, features: Features) -> np.ndarray:
        shares = np.column_stack([part(features) for part in self.parts]).clip(1e-12, 1)
        return shares / shares.sum(axis=1, keepdims=True)


def check_learner(name: str, learner: Any) -> None:
    if isinstance(learner, type):
        raise ModelError(f"{name}= takes an instance, not a class: write {learner.__name__}().")
    if learner is not None and not (hasattr(learner, "fit") and hasattr(learner, "__sklearn_tags__")):
        raise ModelError(
            f"{name}= takes a scikit-learn estimator or pipeline (derived from BaseEstimator), not {learner!r}."
        )


def fit_mean(learner: Any, features: Features, y: np.ndarray, people: People, seed: int) -> Predictor:
    """E[y | x], from a regressor or from a classifier's probabilities."""
    if np.all(y == y[0]):
        return Constant(float(y[0]))
    if learner is None:
        return OnMatrix(default_learner.regress(features.matrix, y, people, seed))
    if not is_classifier(learner):
        return fit_estimator(learner, features, y, people, seed, "predict")
    values, codes = np.unique(y, return_inverse=True)
    if len(values) > _MOST_CLASSES:
        raise ModelError(
            f"{type(learner).__name__} is a classifier, but what it must predict takes {len(values):,} values. "
            "Use a regressor."
        )
    return _Expectation(fit_estimator(learner, features, codes, people, seed, "predict_proba"), values)


def fit_probabilities(
    learner: Any, features: Features, codes: np.ndarray, classes: int, people: People, seed: int
) -> Predictor:
    """P(class | x), one column a class. A class that nobody here has gets 0."""
    present, codes = np.unique(codes, return_inverse=True)
    columns = np.eye(classes)[present]
    if len(present) == 1:
        return Constant(columns[0])
    fitted: Predictor
    if learner is None:
        fitted = OnMatrix(default_learner.classify(features.matrix, codes, people, seed))
    elif is_classifier(learner):
        fitted = fit_estimator(learner, features, codes, people, seed, "predict_proba")
    else:
        fitted = _Normalised(
            [fit_mean(learner, features, 1.0 * (codes == c), people, seed) for c in range(len(present))]
        )
    return _Expectation(fitted, columns)


def fit_score(learner: Any, features: Features, y: np.ndarray, people: People, seed: int) -> Predictor:
    """A score that rises with P(y = 1 | x): that probability, where the learner has one."""
    if learner is None:
        return _Expectation(fit_probabilities(None, features, y, 2, people, seed), np.array([0.0, 1.0]))
    if not is_classifier(learner) or y.min() == y.max():
        return fit_mean(learner, features, y, people, seed)
    fitted = fit_estimator(learner, features, y, people, seed, "predict_proba", "decision_function")
    if fitted.method == "decision_function":
        return fitted
    return _Expectation(fitted, np.array([0.0, 1.0]))


def fit_estimator(learner: Any, features: Features, y: np.ndarray, people: People, seed: int, *methods: str) -> Fitted:
    """Fit a copy of `learner`, and predict with the first of `methods` that it has."""
    estimator = estimators.seeded_copy(learner, seed)
    weighting = {}
    if np.any(people.masses != 1):
        if keyword := estimators.weight_keyword(estimator):
            weighting[keyword] = people.masses
        else:
            rows = _rows_in_proportion(people, np.random.default_rng(seed))
            features, y = features.take(rows), y[rows]
    takes_frame = _fit(estimator, features, y, weighting)

    # Some estimators, such as a stack, have their methods only once they are fitted.
    for method in methods:
        if hasattr(estimator, method):
            return Fitted(estimator, takes_frame, method)
    raise ModelError(
        f"{type(learner).__name__} has no {methods[0]}(). Use a regressor, or wrap it in CalibratedClassifierCV."
    )


def _fit(estimator: Any, features: Features, y: np.ndarray, weighting: dict[str, np.ndarray]) -> bool:
    """Fit in place, and say whether the estimator took a frame."""
    # A pipeline may pick columns by name and encode text itself. One that cannot gets the encoded matrix.
    errors = []
    for takes_frame in (True, False) if estimators.has_pipeline(estimator) else (False,):
        try:
            # Under metadata routing, weights reach only the estimators that ask for them. And workers do not inherit
            # that setting, so results would depend on n_jobs.
            with config_context(enable_metadata_routing=False):
                estimator.fit(features.frame() if takes_frame else features.matrix, y, **weighting)
        except (ValueError, TypeError, LookupError) as error:
            errors.append(error)
        else:
            return takes_frame
    raise _failure(estimator, features, *errors) from errors[0]


def _rows_in_proportion(people: People, rng: np.random.Generator) -> np.ndarray:
    """A systematic resample, for a learner without weights. A small table of counts is expanded exactly."""
    size = min(people.n, max(len(people.counts), _RESAMPLED_ROWS))
    cumulative = np.cumsum(people.masses)
    return np.searchsorted(cumulative[:-1], (np.arange(size) + rng.random()) * cumulative[-1] / size, side="right")


def _failure(estimator: Any, features: Features, *errors: Exception) -> PolicyBoundsError:
    name = type(estimator).__name__
    if (gaps := features.incomplete()) and any("NaN" in str(error) for error in errors):
        return DataError(
            f"{name} does not accept the missing values in {', '.join(map(repr, gaps))}. "
            "Put a SimpleImputer before it in a pipeline, or use the default learner."
        )
    return ModelError(f"{name} failed on {len(features.matrix):,} rows: {errors[0]}")

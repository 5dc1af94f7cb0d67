"""A user's scikit-learn estimator, with all that is nested in it: its random states, and how it takes weights."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

_SEEDS = 2**32  # as many as NumPy's RandomState takes


def seeded_copy(learner: Any, seed: int) -> Any:
    """An unfitted copy, in which every estimator and splitter that had no random state has `seed`."""
    # clone() shares a frozen estimator with the original, which must not change.
    estimator = deepcopy(clone(learner))
    for part in _parts(estimator):
        if _is_estimator(part):
            for name, value in part.get_params(deep=False).items():
                if name.endswith("random_state") and value is None:
                    part.set_params(**{name: seed % _SEEDS})
        elif hasattr(part, "split") and hasattr(part, "random_state") and part.random_state is None:
            part.random_state = seed % _SEEDS
    return estimator


def has_pipeline(estimator: Any) -> bool:
    return any(isinstance(part, Pipeline) for part in _parts(estimator))


def weight_keyword(estimator: Any) -> str | None:
    """The keyword under which fit() takes weights when metadata routing is off, or None if it would not use them."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = weight_keyword(last)
        if keyword is None:
            return None
        return f"{name}__{keyword}"
    # A meta-estimator that takes weights fails, or drops them, when an estimator inside it takes none.
    fitted_parts = [part for part in _parts(estimator) if _is_estimator(part) and hasattr(part, "fit")]
    if all(has_fit_parameter(part, "sample_weight") for part in fitted_parts):
        return "sample_weight"
    return None


def _parts(setting: Any) -> Iterator[Any]:
    """A setting and all that is inside it. get_params(deep=True) would not look into a search's grid."""
    yield setting
    if _is_estimator(setting):
        setting = setting.get_params(deep=False)
    if isinstance(setting, Mapping):
        setting = list(setting.values())
    if isinstance(setting, list | tuple):
        for inner in setting:
            yield from _parts(inner)


def _is_estimator(part: Any) -> bool:
    return hasattr(part, "get_params") and not isinstance(part, type)

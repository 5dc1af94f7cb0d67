"""Checks on the arguments that the public calls share."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from policybounds.errors import ModelError, did_you_mean


def choice(name: str, value: object, known: Iterable[str]) -> None:
    known = list(known)
    if not isinstance(value, str) or value not in known:
        raise ModelError(f"{name}={value!r} is not a choice. {did_you_mean(value, known)}")


def share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ModelError(f"{name}= must be a number strictly between 0 and 1, not {value!r}.")


def whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ModelError(f"{name}= must be a whole number of at least {least}, not {value!r}.")


def inference(level: float, draws: int, seed: int) -> None:
    share("level", level)
    whole("draws", draws, 2)
    whole("seed", seed, 0)


def numbers(name: str, values: Any) -> np.ndarray:
    """One finite number or several, as a vector in the order given."""
    try:
        vector = np.atleast_1d(np.array(values, dtype=float))
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name}= must be a number or a list of numbers, not {values!r}.") from error
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise ModelError(f"{name}= must be one or more finite numbers, not {values!r}.")
    return vector


def column(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise ModelError(
            f"{name}= takes the name of a column, not a {type(value).__name__}. "
            "Put the values in the table, and pass that column's name."
        )
    return value


def covariate_names(covariates: Any, forbidden: Iterable[str]) -> list[str]:
    """The distinct covariates, none of which may be determined after the decision."""
    listed = [covariates] if isinstance(covariates, str) or not isinstance(covariates, Iterable) else list(covariates)
    if covariates is None or not listed:
        raise ModelError("covariates= must name at least one column: a rule needs something to go by.")
    names = list(dict.fromkeys(column("covariates", name) for name in listed))
    for name in forbidden:
        if name in names:
            raise ModelError(f'"{name}" is not known before the decision, so it cannot be a covariate. Remove it.')
    return names

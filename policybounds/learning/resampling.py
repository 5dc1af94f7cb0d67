"""Bootstrap draws of the people, each as a factor on every row's mass."""

from collections.abc import Callable
from typing import Any

import numpy as np

from policybounds.learning.people import People
from policybounds.runtime import starmapped

# Enough draws to be worth sending to a worker.
_DRAWS_PER_TASK = 100


def exponential_factors(people: People, rng: np.random.Generator) -> np.ndarray:
    """Exponential(1) multipliers, one a unit; a row's people add up to a gamma variable.

    Every statistic divides by the drawn total, as it must: otherwise its spread would change with the outcome's origin.
    """
    return _by_row(people, rng.standard_gamma(people.unit_counts))


def multinomial_factors(people: People, rng: np.random.Generator) -> np.ndarray:
    """Efron's resample of the units."""
    sizes, units = people.unit_counts, people.units
    if units == len(sizes):
        return _by_row(people, np.bincount(rng.integers(units, size=units), minlength=units))
    return _by_row(people, rng.multinomial(units, sizes / units))


def _by_row(people: People, drawn: np.ndarray) -> np.ndarray:
    return drawn / people.counts if people.clusters is None else drawn[people.clusters]


def repeated(draw: Callable[[np.random.Generator], Any], draws: int, seed: int, n_jobs: int | None) -> np.ndarray:
    """Stack `draws` results of `draw`. A stream of random numbers belongs to a batch, not to a worker."""
    starts = range(0, draws, _DRAWS_PER_TASK)
    batches = [(draw, min(_DRAWS_PER_TASK, draws - start), (seed, 2, start)) for start in starts]
    return np.concatenate(starmapped(_batch, batches, n_jobs))


def _batch(draw: Callable[[np.random.Generator], Any], size: int, seed: tuple[int, ...]) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.array([draw(rng) for _ in range(size)])

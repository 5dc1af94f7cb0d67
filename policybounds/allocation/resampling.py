"""One bootstrap draw of the people, as a factor on each row's mass."""

import numpy as np

from policybounds.allocation.people import People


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

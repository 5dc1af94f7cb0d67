"""Columns that must be a mixture of some corners, of which there may be too many to list."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse


class Priced(NamedTuple):
    """Some corners by their numbers, and what each costs."""

    numbers: np.ndarray
    totals: np.ndarray


class Corners(Protocol):
    """Vectors of zeros and ones, each with a number."""

    def __len__(self) -> int: ...

    def cheapest(self, prices: np.ndarray, count: int) -> Priced:
        """Up to `count` cheap ones, the cheapest of all among them. An entry's price may be +inf."""

    def vectors(self, numbers: np.ndarray) -> sparse.csc_array:
        """By entry and corner."""


class Mixture(NamedTuple):
    """The corners that a solver took up, and their weights. Many of those may be zero."""

    numbers: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Hull:
    """Some of a program's columns, which lie in the convex hull of the corners.

    They start at zero, and the program's rows must already make the weights of any mixture add up to one.
    """

    columns: np.ndarray
    corners: Corners
    first: np.ndarray = field(default_factory=lambda: np.arange(0))
    """The corners to try first."""

    def every_vector(self) -> sparse.csc_array:
        every = self.corners.cheapest(np.zeros(len(self.columns)), len(self.corners))
        return self.corners.vectors(every.numbers)


def lowest(totals: np.ndarray, count: int) -> np.ndarray:
    """Where the `count` lowest totals stand."""
    if count >= len(totals):
        return np.arange(len(totals))
    if count == 1:
        return np.array([totals.argmin()])
    last = np.partition(totals, count - 1)[count - 1]
    below, tied = np.flatnonzero(totals < last), np.flatnonzero(totals == last)
    # Many tie, and neighbours are nearly the same corner, so those that are taken lie far apart.
    return np.append(below, tied[np.linspace(0, len(tied) - 1, count - len(below)).astype(int)])

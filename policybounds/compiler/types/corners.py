"""Sets of types. At each level of the instruments a type has one *pattern*, which says how it acts there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.solvers.hulls import Priced, lowest

# Stands for an infinite price in matrix products, where zero times infinity must be zero.
_BARRED = 1e250
# Work on about this many numbers stays in the processor's cache.
_CHUNK = 100_000


@dataclass(frozen=True)
class ListedTypes:
    """Each type is a piece of the latent space."""

    members: sparse.csc_array
    """By pattern and type: 1 if the type has that pattern."""
    first: int
    """The first type's number among all pieces."""

    def __len__(self) -> int:
        return int(self.members.shape[1])

    @property
    def size(self) -> int:
        """What its memory goes by."""
        return len(self)

    def cheapest(self, prices: np.ndarray, count: int) -> Priced:
        totals = prices @ self.members
        places = lowest(totals, count)
        return Priced(self.first + places, totals[places])

    def vectors(self, numbers: np.ndarray) -> sparse.csc_array:
        return self.members[:, numbers - self.first]

    def among(self, numbers: np.ndarray) -> np.ndarray:
        return numbers[(numbers >= self.first) & (numbers < self.first + len(self))]


@dataclass(frozen=True)
class CombinedTypes:
    """Each type is one *response* for each latent, and any may go with any other. They are never listed.

    A level's patterns are all combinations of the latents' local responses there, numbered as digits are.
    """

    local: tuple[np.ndarray, ...]
    """For each latent, by level and response: the number of what that response does at the level."""
    alive: tuple[np.ndarray, ...]
    """For each latent, the responses that exist in this part of Θ. Types keep their numbers in every part."""

    def __len__(self) -> int:
        return prod(map(len, self.alive))

    @property
    def size(self) -> int:
        """What its memory goes by."""
        return prod(map(len, self.alive[:-1]))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(own.shape[1] for own in self.local)

    @cached_property
    def digits(self) -> np.ndarray:
        """By level and latent: how many local responses there are."""
        return np.column_stack([own.max(axis=1) + 1 for own in self.local])

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each level's patterns start, and where the last one's end."""
        return np.append(0, np.cumsum(self.digits.prod(axis=1)))

    def keeping(self, alive: tuple[np.ndarray, ...]) -> CombinedTypes:
        return replace(self, alive=alive)

    def responses(self, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        """Those of some types, for each latent."""
        return np.unravel_index(numbers, self.shape)

    def among(self, numbers: np.ndarray) -> np.ndarray:
        pairs = zip(self.responses(numbers), self.alive, strict=True)
        return numbers[np.logical_and.reduce([np.isin(response, alive) for response, alive in pairs])]

    def cheapest(self, prices: np.ndarray, count: int) -> Priced:
        """One matrix product prices the last latent's responses, for each combination of the others'."""
        left, right = self._factors(np.minimum(prices, _BARRED))
        if len(left) < count:
            totals = (left @ right).ravel()
            places = lowest(totals, count)
            leading, last = np.divmod(places, right.shape[1])
        else:
            # Each combination of the others offers only its best, which makes the types that enter more varied.
            best, totals = np.empty(len(left), dtype=int), np.empty(len(left))
            step = max(1, _CHUNK // right.shape[1])
            for start in range(0, len(left), step):
                chunk = slice(start, start + step)
                products = left[chunk] @ right
                best[chunk] = products.argmin(axis=1)
                totals[chunk] = products[np.arange(len(products)), best[chunk]]
            leading = places = lowest(totals, count)
            last = best[places]
        numbers = self._leading.numbers[leading] * self.shape[-1] + self.alive[-1][last]
        return Priced(numbers, np.where(totals[places] > np.sqrt(_BARRED), np.inf, totals[places]))

    def vectors(self, numbers: np.ndarray) -> sparse.csc_array:
        patterns = np.zeros((len(self.digits), len(numbers)), dtype=int)
        for local, digits, response in zip(self.local, self.digits.T, self.responses(numbers), strict=True):
            patterns = patterns * digits[:, None] + local[:, response]
        indices = (self.starts[:-1, None] + patterns).T.ravel()
        entries = np.ones(len(indices)), indices, np.arange(0, len(indices) + 1, len(patterns))
        return sparse.csc_array(entries, shape=(self.starts[-1], len(numbers)))

    def _factors(self, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two matrices whose product is each type's price, by the other latents' responses and the last one's."""
        # Levels at which the last latent acts alike are added up first.
        left: dict[bytes, np.ndarray] = {}
        right: dict[bytes, np.ndarray] = {}
        for level, own in enumerate(np.split(prices, self.starts[1:-1])):
            local, digits = self.local[-1][level], self.digits[level, -1]
            key = local.tobytes()
            left[key] = own.reshape(-1, digits).take(self._leading.patterns[level], axis=0) + left.get(key, 0.0)
            right[key] = np.arange(digits)[:, None] == local[self.alive[-1]]
        return np.hstack(list(left.values())), np.vstack(list(right.values())).astype(float)

    @cached_property
    def _leading(self) -> Leading:
        numbers, patterns = np.zeros(1, dtype=int), np.zeros((len(self.digits), 1), dtype=np.int32)
        for local, digits, alive in zip(self.local[:-1], self.digits.T, self.alive, strict=False):
            numbers = (numbers[:, None] * local.shape[1] + alive).ravel()
            patterns = patterns[:, :, None] * digits[:, None, None] + local[:, None, alive]
            patterns = patterns.reshape(len(digits), -1)
        return Leading(numbers, patterns)


class Leading(NamedTuple):
    """All combinations of the responses of the latents but the last."""

    numbers: np.ndarray
    patterns: np.ndarray
    """By level and combination."""


class TypeGroup(NamedTuple):
    """The types at one level of an independence statement's `given=`. Their masses add up to 1."""

    patterns: np.ndarray
    """Its own, among the statement's."""
    types: ListedTypes | CombinedTypes


class Patterns(NamedTuple):
    """What an independence statement is imposed on, in place of each type."""

    level: np.ndarray
    """Each pattern's."""
    groups: tuple[TypeGroup, ...]

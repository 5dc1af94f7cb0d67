"""Rows that lie beyond all of a cell's own, in a continuous column.

A discrete column has a cell for each value that an arm may have missed. These rows do that for a continuous one. They
matter where an arm shows none of a rare outcome, and where a bound rests on the few rows of a tail.
"""

from __future__ import annotations

from functools import cached_property
from itertools import product

import numpy as np

from policybounds.compiler.arrays import number_groups, rank_within, snapped
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.rows import Rows, possible
from policybounds.inference.noise.extremes import free_continuous_columns
from policybounds.inference.noise.levels import Levels
from policybounds.numerics import ACCUMULATED_ROUNDING

# A tail's length is the mean excess of so many observations over the next; in a small cell, of this share of them.
TAIL_ROWS, _TAIL_SHARE = 5, 0.2
# A row is not worth adding to a cell whose sum of squares it would raise by less than this share.
_NEGLIGIBLE = 1e-3
# With this share at one value, one cell of five rows in a hundred has nothing else.
_POINT_MASS = 0.4


def beyond_each_cell(compiler: Compiler) -> Rows:
    """On each side of each column: a row as far from the mean as any cell has one, and one that extends the tail."""
    names = free_continuous_columns(compiler)
    if Levels.every(compiler)[0].are_thin:
        # Each of many small cells lacks the others' extremes. That hides little, unless one value is common.
        names = [name for name in names if _has_a_point_mass(compiler, name)]
    if not names:
        return Rows.none()
    columns = _Columns(compiler, names)
    parts = [part for place, sign in product(range(len(names)), (-1, 1)) for part in columns.beyond(place, sign)]
    for pair, sign in product(columns.close_pairs(), (-1, 1)):
        parts += columns.beyond_in_difference(*pair, sign)
    rows = Rows.joined(compiler.sample, parts)
    return rows.take(possible(compiler, rows).mask) if len(rows.source) else rows


def _has_a_point_mass(compiler: Compiler, name: str) -> bool:
    features, condition = compiler.features, compiler.model.variables[name].only_where
    counts = features.observations * (1 if condition is None else features.truth(condition))
    by_value = np.bincount(number_groups([compiler.sample.columns[name].values], features.rows)[0], counts)
    return bool(by_value.max() >= _POINT_MASS * by_value.sum())


class _Columns:
    """Arrays are by row that somebody is in, or by cell; and then by column. A row moves in all columns together."""

    def __init__(self, compiler: Compiler, names: list[str]) -> None:
        features, self._names = compiler.features, names
        self._cell, self._counts = compiler.cells.of_row[features.is_seen], features.observations[features.is_seen]
        self._values = np.column_stack([compiler.sample.columns[name].values[features.is_seen] for name in names])
        conditions = [compiler.model.variables[name].only_where for name in names]
        everywhere = np.ones(features.rows, dtype=bool)
        is_present = [everywhere if condition is None else features.truth(condition) for condition in conditions]
        self._is_present = np.column_stack(is_present)[features.is_seen]
        self._sizes = sizes = np.maximum(np.bincount(self._cell, self._counts), 1)
        self._in_tail = np.minimum(np.ceil(_TAIL_SHARE * sizes), TAIL_ROWS)
        self._means = np.column_stack([np.bincount(self._cell, self._counts * own) / sizes for own in self._values.T])
        self._residuals = self._values - self._means[self._cell]

    @cached_property
    def _known(self) -> list[np.ndarray]:
        """Each column's values, in order."""
        return [np.unique(own[is_present]) for own, is_present in zip(self._values.T, self._is_present.T, strict=True)]

    def beyond(self, place: int, sign: int) -> list[Rows]:
        distances = sign * self._residuals[:, place]
        farthest = distances.argmax()
        matters = self._would_matter(distances) & self._is_present[:, place]
        if not matters.any():
            return []
        last, excess = self._tails(np.flatnonzero(matters), distances)
        borrowed = self._means[self._cell[last]] + self._residuals[farthest]
        has_tail = (excess > 0) & (distances[last] > 0)
        stretches = (excess[has_tail] / distances[last[has_tail]])[:, None]
        extended = self._values[last[has_tail]] + stretches * self._residuals[last[has_tail]]
        return [self._rows(last, borrowed, may_pass=False), self._rows(last[has_tail], extended, may_pass=True)]

    def close_pairs(self) -> list[tuple[int, int]]:
        """Each column with the one from which it differs least, if that is by less than either varies."""
        products = self._residuals.T @ (self._counts[:, None] * self._residuals)
        own = np.diag(products)
        of_differences = own[:, None] + own - 2 * products + np.diag(np.full(len(own), np.inf))
        pairs = {(min(pair), max(pair)) for pair in enumerate(of_differences.argmin(axis=1).tolist())}
        return [pair for pair in sorted(pairs) if of_differences[pair] < own[list(pair)].min()]

    def beyond_in_difference(self, first: int, second: int, sign: int) -> list[Rows]:
        """A row in which two columns part as far as in any, either way. Wages vary widely, yet seldom change."""
        is_present = self._is_present[:, first] & self._is_present[:, second]
        distances = sign * (self._residuals[:, second] - self._residuals[:, first]) * is_present
        distances = snapped(distances, np.abs(self._values[:, [first, second]]).max(), ACCUMULATED_ROUNDING)
        if not (matters := self._would_matter(np.abs(distances)) & is_present).any():
            return []
        last = self._tails(np.flatnonzero(matters), distances)[0]
        moved = self._values[last, second] + sign * (np.abs(distances).max() - distances[last])
        return [Rows(last, {self._names[second]: _past_the_ends(self._known[second], moved)})]

    def _would_matter(self, distances: np.ndarray) -> np.ndarray:
        """By row: whether one at the greatest distance would add to its cell's noise."""
        squares = np.bincount(self._cell, self._counts * distances**2)
        # On so few rows, Student's t allows for a spread that is small by chance, unless there is none.
        is_left_to_student = (self._sizes < TAIL_ROWS) & (squares > 0)
        return np.asarray(((distances.max() ** 2 > _NEGLIGIBLE * squares) & ~is_left_to_student)[self._cell])

    def _tails(self, rows: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each cell of some rows: its farthest row, and the length of its tail."""
        rows = rows[np.lexsort((-distances[rows], self._cell[rows]))]
        rows = rows[rank_within(self._cell[rows]) <= TAIL_ROWS]
        rows = np.repeat(rows, np.minimum(self._counts[rows], TAIL_ROWS + 1).astype(int))
        rows = rows[rank_within(self._cell[rows]) <= self._in_tail[self._cell[rows]]]
        _cells, first, count = np.unique(self._cell[rows], return_index=True, return_counts=True)
        threshold = distances[rows[first + count - 1]]
        excesses = np.add.reduceat(distances[rows], first) - count * threshold
        return rows[first], excesses / np.maximum(count - 1, 1)

    def _rows(self, source: np.ndarray, targets: np.ndarray, may_pass: bool) -> Rows:
        """Copies at the nearest values that the columns have. With `may_pass`, also beyond a column's own range."""
        values = {}
        for place, name in enumerate(self._names):
            known, target = self._known[place], targets[:, place]
            moved = _past_the_ends(known, target) if may_pass else _nearest(known, target)
            values[name] = np.where(self._is_present[source, place], moved, self._values[source, place])
        return Rows(source, values)


def _nearest(known: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.asarray(known[np.searchsorted((known[1:] + known[:-1]) / 2, targets)])


def _past_the_ends(known: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Whole numbers stay whole. A column of one sign goes at most half way to zero, where 1 / y has no limit."""
    lowest = known[0] / 2 if known[0] >= 0 else -np.inf
    highest = known[-1] / 2 if known[-1] <= 0 else np.inf
    targets = np.clip(targets, lowest, highest)
    return np.asarray(np.round(targets) if (known == np.round(known)).all() else targets)

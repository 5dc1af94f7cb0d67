"""Latent types that can be assigned to the same cells share one row of the LP.

In an incomplete model a type's mass at one level is split among several cells, which takes a row and a column for each.
If its payoff does not depend on the split, only the set of cells matters. Types with the same set pool their mass, and
each one's payoff is charged to its own. A game of three firms then has hundreds of rows instead of ten thousand.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import number_groups
from policybounds.solvers.linear import LinearProgram

_WORTHWHILE = 100


class Merges:
    """A smaller LP in place of a given one.

    Parameters
    ----------
    row, column, target, weight : for each mass that may merge, in order of rows and then targets: its type's row, its
        own column, the one other row that it enters, and its coefficient in its type's row.
    """

    def __init__(
        self, program: LinearProgram, row: np.ndarray, column: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> None:
        height, width = program.matrix.shape
        self._rows, self._starts, self._owner = np.unique(row, return_index=True, return_inverse=True)
        self._column, self._weight = column, weight[self._starts]
        marks = np.random.default_rng(0).integers(2**62, size=height)
        kind, example = number_groups([np.add.reduceat(marks[target], self._starts), self._weight], len(self._rows))
        self._kind, leader = kind, example[kind]
        self._twin = column[self._starts[leader][self._owner] + np.arange(len(row)) - self._starts[self._owner]]
        self._leader = np.arange(height)
        self._leader[self._rows] = self._rows[leader]

        entries = program.matrix.tocoo()
        is_mass = np.isin(entries.col, column, kind="table")
        self._pool = np.zeros(height, dtype=int)
        self._pool[entries.row[~is_mass]] = entries.col[~is_mass]
        self._pool = self._pool[self._rows]
        self._own_rows, self.own = self._leader == np.arange(height), np.ones(width, dtype=bool)
        self.own[column[column != self._twin]] = False
        kept = self.own[entries.col]
        places = (
            (np.cumsum(self._own_rows) - 1)[self._leader[entries.row[kept]]],
            (np.cumsum(self.own) - 1)[entries.col[kept]],
        )
        matrix = sparse.csc_array((entries.data[kept], places), shape=(self._own_rows.sum(), self.own.sum()))
        units = None if program.units is None else program.units[self.own]
        ends = program.row_lower[self._own_rows], program.row_upper[self._own_rows]
        lower, upper = program.lower[self.own], program.upper[self.own]
        self.program = LinearProgram(matrix, *ends, lower, upper, units, tolerance=program.tolerance)

    @classmethod
    def of(
        cls,
        program: LinearProgram,
        is_type_row: np.ndarray,
        masses: int,
        pay_alike: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> Merges | None:
        """None if there is little to gain. The first `masses` columns are masses, and a type's row has one other."""
        matrix = program.matrix
        if is_type_row.sum() < _WORTHWHILE:
            return None
        column = np.flatnonzero(np.diff(matrix.indptr[: masses + 1]) == 2)
        first, second = matrix.indptr[column], matrix.indptr[column] + 1
        own = np.where(is_type_row[matrix.indices[first]], first, second)
        row, target = matrix.indices[own], matrix.indices[first + second - own]
        order = np.lexsort((target, row))
        order = order[(is_type_row[row] & ~is_type_row[target] & (matrix.data[first + second - own] == 1))[order]]
        row, column, target, weight = row[order], column[order], target[order], matrix.data[own[order]]
        leading = np.searchsorted(row, row)
        is_alike = pay_alike(column, column[leading]) & (weight == weight[leading])
        is_whole = (
            np.bincount(row, is_alike, len(is_type_row)) == np.bincount(matrix.indices, minlength=len(is_type_row)) - 1
        )
        chosen = is_whole[row]
        return (
            cls(program, row[chosen], column[chosen], target[chosen], weight[chosen])
            if chosen.sum() >= _WORTHWHILE
            else None
        )

    def cost(self, cost: np.ndarray) -> np.ndarray:
        moved = cost + np.bincount(self._pool, self._price(cost), len(cost))
        moved[self._column] = 0
        return moved[self.own]

    def costs(self, by_row: sparse.csr_array) -> sparse.csr_array:
        """As `cost`, for many at once. A type's masses must cost exactly alike, so that its first stands for all."""
        width = len(self.own)
        unmerged = np.setdiff1d(np.arange(width), self._column)
        charged_from = np.append(unmerged, self._column[self._starts])
        charged_to = np.append(unmerged, self._pool)
        factors = np.append(np.ones(len(unmerged)), 1 / self._weight)
        charges = sparse.csr_array((factors, (charged_from, charged_to)), shape=(width, width))
        return by_row @ charges[:, np.flatnonzero(self.own)]

    def primal(self, x: np.ndarray) -> np.ndarray:
        """Each type splits its mass as its pool does."""
        full = np.zeros(len(self.own))
        full[self.own] = x
        mass = full[self._pool]
        portion = mass / np.maximum(np.bincount(self._kind, mass), 1e-300)[self._kind]
        full[self._column] = full[self._twin] * portion[self._owner]
        return full

    def duals(self, duals: np.ndarray, cost: np.ndarray) -> np.ndarray:
        full = duals[np.cumsum(self._own_rows)[self._leader] - 1]
        full[self._rows] += self._price(cost)
        return full

    def _price(self, cost: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(cost[self._column], self._starts) / self._weight

"""Released mass, as transfers between cells that only G⁻ tells apart.

A released unit of one cell acts on the moments and payoffs exactly as a regular unit of some other cell with the same
latents does. So it needs no column of its own: one cell has a deficit and another an excess. The LP shrinks to about
its size without release, and the share released is the total-variation distance between the two tables.
"""

from __future__ import annotations

import numpy as np

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.program import Program
from policybounds.envelopes.constraints import Constraints, Triplets


class Transfers:
    """The added variables are each cell's deficit, then each cell's excess.

    Parameters
    ----------
    pattern : the same number for columns that act alike.
    """

    def __init__(self, program: Program, pattern: np.ndarray) -> None:
        columns, self._coarse, self._pattern = program.columns, program.coarse_cell, pattern
        self._cell, self._released = columns.cell, columns.released
        released = np.flatnonzero(self._released)
        self._targets = released[number_groups([self._cell[released], pattern[released]], len(released))[1]]
        lone = released[~np.isin(pattern[released], pattern[~self._released])]
        self.kept = ~self._released
        self.kept[lone[number_groups([pattern[lone]], len(lone))[1]]] = True
        self.upper = np.concatenate([program.cells.shares, np.ones(len(program.cells))])

    @classmethod
    def of(cls, program: Program, constraints: Constraints) -> Transfers | None:
        """None, unless every column has a released twin in each cell of its coarse cell."""
        columns = program.columns
        if not columns.released.any() or program.cells.continuous or not columns.is_point.all():
            return None
        # Equal random combinations mean equal columns. A clash could only weaken the bound, which is recomputed.
        random = np.random.default_rng(0)
        weights = random.random(len(constraints))
        weights[constraints.release_row] = 0
        keys = [program.coarse_cell[columns.cell], constraints.priced_masses(weights, len(columns))[:, 0]]
        for payoff in program.payoffs:
            for values in (
                payoff.low[:, :, 0],
                payoff.high[:, :, 0],
                payoff.possible,
                payoff.counted,
                payoff.doubtful[None],
            ):
                if values is not None:
                    keys.append(
                        (random.random((len(values), 1)) * np.nan_to_num(values, posinf=1e300, neginf=-1e300)).sum(
                            axis=0
                        )
                    )
        pattern, example = number_groups(keys, len(columns))
        transfers = cls(program, pattern)
        twins = np.bincount(pattern[transfers._targets], minlength=len(example))
        return transfers if (twins == np.bincount(program.coarse_cell)[keys[0][example]]).all() else None

    def rewrite(self, matrix: Triplets, kept: np.ndarray, rows: int, release_row: int) -> tuple[Triplets, int]:
        """The matrix with transfers, and how many rows it gains: one balance for each coarse cell."""
        row, column, value = (part[kept[matrix.column] & (matrix.row != release_row)] for part in matrix)
        cells = np.arange(len(self._coarse))
        is_lone = (row < len(cells)) & np.append(self._released, False)[np.minimum(column, len(self._released))]
        row = np.where(is_lone, rows + self._coarse[np.minimum(row, cells[-1])], row)
        deficit, excess, balance = len(kept) + cells, len(kept) + len(cells) + cells, rows + self._coarse
        added = [(cells, deficit, 1.0), (cells, excess, -1.0), (balance, deficit, -1.0), (balance, excess, 1.0)]
        return Triplets.stack([(row, column, value), *added, (release_row, deficit, 1.0)]), int(self._coarse.max()) + 1

    def cost(self, release: float) -> np.ndarray:
        return np.repeat([release, 0.0], len(self._coarse))

    def masses(self, masses: np.ndarray, added: np.ndarray) -> np.ndarray:
        """The masses of the original columns: each cell's excess goes to the released columns of those in deficit."""
        deficit, excess = added.reshape(2, -1)
        regular = np.bincount(self._cell, masses * ~self._released, len(deficit))
        moved = masses * np.where(self._released, 1, np.minimum(1, excess / np.maximum(regular, 1e-300))[self._cell])
        portion = deficit / np.maximum(np.bincount(self._coarse, deficit), 1e-300)[self._coarse]
        result, targets = masses - moved, self._targets
        result[targets] = np.bincount(self._pattern, moved)[self._pattern[targets]] * portion[self._cell[targets]]
        return result

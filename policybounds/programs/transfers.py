"""Released mass, as transfers between groups of rows that only G⁻ tells apart.

Their released units act alike on the moments and payoffs, so one set of released columns serves them all: each group
has a deficit, and the deficits fill those columns. Often a released unit also acts exactly as a regular unit of some
group does, and then needs no column at all: that group has an excess. For a table, the LP shrinks to about its size
without release, and the share released is a total-variation distance.
"""

from __future__ import annotations

import numpy as np

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.program import Program
from policybounds.programs.constraints import Constraints, Triplets
from policybounds.programs.groups import Groups


class Transfers:
    """The added variables are each group's deficit, then each group's excess.

    Parameters
    ----------
    group, column : of each mass variable.
    pattern : the same number for columns that act alike.
    """

    def __init__(
        self, program: Program, groups: Groups, group: np.ndarray, column: np.ndarray, pattern: np.ndarray
    ) -> None:
        self._coarse, self._group = program.coarse_cell[groups.cell], group
        self._pattern, self._released = pattern[column], program.columns.released[column]
        released, patterns = np.flatnonzero(self._released), pattern.max() + 1
        self._targets = released[number_groups([group[released], self._pattern[released]], len(released))[1]]
        has_twin = (np.bincount(self._pattern[released], minlength=patterns) > 0)[
            self._pattern
        ] & program.columns.is_point[column]
        can_give = np.bincount(group, ~self._released & ~has_twin, len(groups.cell)) == 0
        is_covered = np.bincount(self._pattern, ~self._released & can_give[group], patterns) > 0
        lone = released[~is_covered[self._pattern[released]]]
        self.kept = ~self._released
        self.kept[lone[number_groups([self._pattern[lone]], len(lone))[1]]] = True
        self.upper = np.concatenate([groups.shares, 1.0 * can_give])

    @classmethod
    def of(
        cls, program: Program, constraints: Constraints, groups: Groups, group: np.ndarray, column: np.ndarray
    ) -> Transfers | None:
        """None, unless all cells of a coarse cell have the same released columns, free of continuous features."""
        columns = program.columns
        if not columns.released.any():
            return None
        # Equal random combinations mean equal columns. A clash could only weaken the bound, which is recomputed.
        random = np.random.default_rng(0)
        weights = random.random(len(constraints))
        weights[constraints.release_row] = 0
        mixed, flags = [constraints.priced_masses(weights, len(columns))], [columns.is_point[None]]
        for payoff in program.payoffs:
            for values in (payoff.low, payoff.high)[: 1 + (payoff.low is not payoff.high)]:
                mixed.append((random.random((len(values), 1, 1)) * np.clip(values, -1e300, 1e300)).sum(axis=0))
            flags += [payoff.possible, payoff.doubtful[None], *(() if payoff.counted is None else (payoff.counted,))]
        if any(values[columns.released, 1:].any() for values in mixed):
            return None
        coarse = program.coarse_cell[columns.cell]
        keys = [coarse, *np.hstack(mixed).T, *np.packbits(np.vstack(flags), axis=0)]
        pattern, example = number_groups(keys, len(columns))
        transfers = cls(program, groups, group, column, pattern)
        holders = np.bincount(transfers._pattern[transfers._targets], minlength=len(example))
        return (
            transfers if ((holders == 0) | (holders == np.bincount(transfers._coarse)[coarse[example]])).all() else None
        )

    def rewrite(self, matrix: Triplets, kept: np.ndarray, rows: int, release_row: int) -> tuple[Triplets, int]:
        """The matrix with transfers, and how many rows it gains: one balance for each coarse cell."""
        row, column, value = (part[kept[matrix.column] & (matrix.row != release_row)] for part in matrix)
        groups = np.arange(len(self._coarse))
        is_lone = (row < len(groups)) & np.append(self._released, False)[np.minimum(column, len(self._released))]
        row = np.where(is_lone, rows + self._coarse[np.minimum(row, groups[-1])], row)
        deficit, excess, balance = len(kept) + groups, len(kept) + len(groups) + groups, rows + self._coarse
        added = [(groups, deficit, 1.0), (groups, excess, -1.0), (balance, deficit, -1.0), (balance, excess, 1.0)]
        return Triplets.stack([(row, column, value), *added, (release_row, deficit, 1.0)]), int(self._coarse.max()) + 1

    def cost(self, release: float) -> np.ndarray:
        return np.repeat([release, 0.0], len(self._coarse))

    def masses(self, masses: np.ndarray, added: np.ndarray) -> np.ndarray:
        """The masses of the original variables: what was moved goes to the released columns of groups in deficit."""
        deficit, excess = added.reshape(2, -1)
        regular = np.bincount(self._group, masses * ~self._released, len(deficit))
        moved = masses * np.where(self._released, 1, np.minimum(1, excess / np.maximum(regular, 1e-300))[self._group])
        # Rays may be in use with no deficit at all, so equal portions stand in.
        deficit = deficit + 1e-300
        portion = deficit / np.bincount(self._coarse, deficit)[self._coarse]
        result, targets = masses - moved, self._targets
        result[targets] = np.bincount(self._pattern, moved)[self._pattern[targets]] * portion[self._group[targets]]
        return result

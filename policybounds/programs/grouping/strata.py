"""A fixed grouping of each cell's rows, for programs that are solved many times or by a conic solver.

Each stratum stands at the mean of its continuous features, so the program on strata is a restriction, and its
multipliers are only nearly optimal. That costs nothing in validity: bounds come from pricing every row under them.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import count_matches, in_order_of, least_in_runs, matches, number_groups
from policybounds.compiler.program import Program
from policybounds.numerics import MAX_COLUMNS, check_size
from policybounds.programs.constraints import Constraints
from policybounds.runtime import check_time

_MOST_A_CELL, _MOST_IN_ALL, _MOST_VARIABLES, _CHUNK = 256, 1500, 30_000, 2_000_000


class Strata:
    """
    Parameters
    ----------
    fine : as many strata as the limits allow, with each cell's extreme rows apart. Otherwise their number grows like
        the root of the cell's, which keeps the loss far below sampling noise.
    within : a number for each row, which no stratum may straddle.
    most : the most strata for one cell.

    Attributes
    ----------
    of_row : each row's stratum.
    cell, shares, features : for each stratum, in order of cells: its cell, its share, and 1 with its means.
    stratum, column : for each mass variable, in order of strata.
    """

    def __init__(
        self, program: Program, fine: bool = False, within: np.ndarray | None = None, most: int = _MOST_A_CELL
    ) -> None:
        self.program, cells, columns = program, program.cells, program.columns
        features = cells.features
        self.masses = (np.ones(features.rows) if features.masses is None else features.masses) / cells.total
        self.values = np.column_stack([np.ones(features.rows), *(features[f] for f in cells.continuous)])
        self.of_row, self.cell = cells.of_row, np.arange(len(cells))
        keys = [] if within is None else [within]
        if cells.continuous:
            keys += self._bins(fine, most)
        if keys:
            self.of_row, member = number_groups([cells.of_row, *keys], features.rows)
            self.cell = cells.of_row[member]
        self.shares = np.bincount(self.of_row, self.masses)
        self.features = np.column_stack(
            [np.bincount(self.of_row, self.masses * v) / self.shares for v in self.values.T]
        )
        check_size(count_matches(self.cell, columns.cell), MAX_COLUMNS, "columns", columns.table.statement)
        self.stratum, self.column = matches(self.cell, columns.cell)
        self.is_point = columns.is_point[self.column]

    def __len__(self) -> int:
        return len(self.cell)

    @cached_property
    def membership(self) -> sparse.csr_array:
        """By stratum and variable: the masses that add up to its share."""
        points = np.flatnonzero(self.is_point)
        return sparse.csr_array(
            (np.ones(len(points)), (self.stratum[points], points)), shape=(len(self), len(self.column))
        )

    def entries(self, constraints: Constraints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The constraints' entries on the variables: row, variable, and values by feature."""
        row, column, value = constraints.masses
        entry, variable = matches(column, self.column)
        return row[entry], variable, value[entry]

    def matrix(self, constraints: Constraints) -> sparse.csr_array:
        """By constraint and variable."""
        row, variable, value = self.entries(constraints)
        at_mean = (value * self.features[self.stratum[variable]]).sum(axis=1)
        return sparse.csr_array((at_mean, (row, variable)), shape=(len(constraints), len(self.column)))

    def cheapest_options(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each variable, the option that is cheapest at its stratum's mean, and what that costs."""
        costs = (lines[:, self.column] * self.features[self.stratum]).sum(axis=2)
        return costs.argmin(axis=0), costs.min(axis=0)

    def mean_of_cheapest(self, price: Callable[..., np.ndarray], *lines: np.ndarray) -> float:
        """The mean over rows of `cheapest`. Cells without columns count for nothing."""
        cells, is_filled = self.program.cells, np.diff(self.program.columns.starts) > 0
        if not cells.continuous:
            return float(cells.shares[is_filled] @ self._cheapest_by_cell(price, *lines)[is_filled])
        counted = is_filled[cells.of_row]
        return float(self.masses[counted] @ self.cheapest(price, *lines)[counted])

    def cheapest(self, price: Callable[..., np.ndarray], *lines: np.ndarray) -> np.ndarray:
        """For each row, the least price among its cell's options and columns; infinite if there are none.

        `price` takes the value at a row of each array of lines.
        """
        cells, starts = self.program.cells, self.program.columns.starts
        if not cells.continuous:
            return self._cheapest_by_cell(price, *lines)[cells.of_row]
        prices = np.full(len(self.masses), np.inf)
        for cell in np.flatnonzero(np.diff(starts)):
            own = [part[:, starts[cell] : starts[cell + 1]] for part in lines]
            rows = self._by_cell[cells.starts[cell] : cells.starts[cell + 1]]
            for chunk in np.array_split(rows, 1 + len(rows) * own[0][:, :, 0].size // _CHUNK):
                check_time()
                at_rows = (part[:, :, :1] + part[:, :, 1:] @ self.values[chunk, 1:].T for part in own)
                prices[chunk] = price(*at_rows).min(axis=(0, 1))
        return prices

    def _cheapest_by_cell(self, price: Callable[..., np.ndarray], *lines: np.ndarray) -> np.ndarray:
        return least_in_runs(price(*(part[:, :, 0] for part in lines)).min(axis=0), self.program.columns.starts)

    @cached_property
    def _by_cell(self) -> np.ndarray:
        return in_order_of(self.program.cells.of_row)

    def _bins(self, fine: bool, most_a_cell: int) -> list[np.ndarray]:
        """For each continuous feature, each row's bin within its cell."""
        cells, columns = self.program.cells, self.program.columns
        sizes, choices = np.diff(cells.starts), np.diff(columns.starts)
        has_choice = choices * max((len(payoff.possible) for payoff in self.program.payoffs), default=1) > 1
        most = min(most_a_cell, _MOST_IN_ALL / len(cells), _MOST_VARIABLES / max(len(columns), 1))
        wanted = np.minimum(max(most, 2), np.inf if fine else 2 * np.sqrt(sizes))
        # Even a cell with no choice is halved, so that moving its mass between strata can move its means.
        bins = np.ceil(np.where(has_choice | fine, wanted, 2) ** (1 / len(cells.continuous)))
        keys = []
        for values, low, high in zip(self.values.T[1:], *(end.T for end in cells.extent), strict=True):
            order = np.lexsort((values, cells.of_row))
            cell, rank = cells.of_row[order], np.empty(len(order), dtype=int)
            rank[order] = (np.arange(len(order)) - cells.starts[cell]) * bins[cell] // sizes[cell]
            if fine:
                rank = np.select([values == low[cells.of_row], values == high[cells.of_row]], [-1, -2], rank)
            keys.append(rank)
        return keys

"""Groups of rows that lie within one cell and one stratum, for samples whose shares may move."""

import numpy as np

from policybounds.compiler.arrays import matches, number_groups
from policybounds.compiler.sample.cells import Cells
from policybounds.programs.allowance import ShareRanges
from policybounds.programs.grouping.groups import spread_to_corners

# Rows are priced in chunks of about this many prices.
_CHUNK = 2_000_000


class MovingGroups:
    """As `Groups`; or with `spreads`, as `SpreadGroups`.

    Attributes
    ----------
    stratum : each group's.
    """

    def __init__(self, cells: Cells, ranges: ShareRanges, spreads: bool = False) -> None:
        self.cells, self._totals = cells, ranges.shares
        features = cells.features
        self._row_cell, self._row_stratum = cells.of_row, ranges.stratum
        self._masses = (np.ones(features.rows) if features.masses is None else features.masses) / cells.total
        self._values = np.array([features[column] for column in cells.continuous], dtype=float)
        self._values = self._values.reshape(len(cells.continuous), features.rows)
        self._summarise([self._row_cell, self._row_stratum])
        if spreads:
            order = np.argsort(self._group, kind="stable")
            starts = np.searchsorted(self._group[order], np.arange(len(self.cell)))
            group, corners, self._masses = spread_to_corners(self._values.T[order], self._masses[order], starts)
            self._row_cell, self._row_stratum, self._values = self.cell[group], self.stratum[group], corners.T
            self._summarise([np.arange(len(group))])
        self._winner = np.zeros(len(self._masses), dtype=int)

    @property
    def features(self) -> np.ndarray:
        """For each group, 1 and then its means."""
        return np.column_stack([np.ones(len(self.cell)), self.centred_means + self.cells.offsets])

    def cheapest_by_stratum(self, lines: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The mean over each stratum's rows of the cheapest line. Cell c has lines[starts[c]:starts[c + 1]]."""
        cells, filled = self.cells, np.flatnonzero(np.diff(starts))
        if not cells.continuous:
            cheapest = np.full(len(cells), np.inf)
            cheapest[filled] = np.minimum.reduceat(lines[:, 0], starts[filled])
            return np.bincount(self.stratum, self.shares * cheapest[self.cell]) / self._totals
        means, is_contested = self._cheapest_at_means(lines, starts)
        totals = np.bincount(self.stratum, np.where(is_contested, 0, self.shares * means))
        self._winner[:] = 0
        contested = np.flatnonzero(is_contested[self._group])
        contested = contested[np.argsort(self._row_cell[contested], kind="stable")]
        first_row = np.searchsorted(self._row_cell[contested], np.arange(len(cells) + 1))
        for cell in np.flatnonzero(np.diff(first_row)):
            own = lines[starts[cell] : starts[cell + 1]]
            rows = contested[first_row[cell] : first_row[cell + 1]]
            for chunk in np.array_split(rows, 1 + len(rows) * len(own) // _CHUNK):
                at_rows = own[:, :1] + own[:, 1:] @ self._values[:, chunk]
                self._winner[chunk] = at_rows.argmin(axis=0)
                prices = self._masses[chunk] * at_rows.min(axis=0)
                totals += np.bincount(self._row_stratum[chunk], prices, len(totals))
        return totals / self._totals

    def _cheapest_at_means(self, lines: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By group: its cheapest line's mean, and whether some other line may be cheaper for one of its rows."""
        group, line = matches(self.cell, np.repeat(np.arange(len(self.cells)), np.diff(starts)))
        is_allowed = lines[line, 0] < np.inf
        group, own = group[is_allowed], lines[line[is_allowed]]
        at_mean = (own * self.features[group]).sum(axis=1)
        order = np.lexsort((at_mean, group))
        best = order[np.searchsorted(group[order], group)]
        means = np.full(len(self.cell), np.inf)
        means[group] = at_mean[best]
        excess = own - own[best]
        least_excess = excess[:, 0] + np.minimum(*(excess[:, 1:] * end[group] for end in self._extent)).sum(axis=1)
        return means, np.bincount(group, ~(least_excess >= 0), len(means)) > 0

    def split(self) -> bool:
        """Split groups whose rows preferred different lines. Returns whether any was split."""
        before = len(self.cell)
        if self._winner.any():
            self._summarise([self._group, self._winner])
            self._winner[:] = 0
        return len(self.cell) > before

    def _summarise(self, keys: list[np.ndarray]) -> None:
        cells = self.cells
        self._group, member = number_groups(keys, len(self._masses))
        self.cell, self.stratum = self._row_cell[member], self._row_stratum[member]
        self.shares = np.bincount(self._group, self._masses)
        self.centred_means = np.zeros((len(member), len(cells.continuous)))
        for place, values in enumerate(self._values - cells.offsets[:, None]):
            # Measured from a member, the mean of equal values is exactly that value.
            gaps = values - values[member][self._group]
            self.centred_means[:, place] = values[member] + np.bincount(self._group, self._masses * gaps) / self.shares
        self._extent = np.array([self._values.T[member]] * 2)
        for place, values in enumerate(self._values):
            np.minimum.at(self._extent[0, :, place], self._group, values)
            np.maximum.at(self._extent[1, :, place], self._group, values)

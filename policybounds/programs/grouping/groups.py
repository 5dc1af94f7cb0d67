"""Groups of a cell's rows, each standing in the LP at the mean of its continuous features.

Giving all rows of a group the same mixture of atoms restricts the LP, so its solution is a real state. Pricing every
row under the LP's multipliers gives the proven bound. Groups whose rows prefer different atoms are split, until the two
meet.
"""

from abc import ABC, abstractmethod
from itertools import product

import numpy as np

from policybounds.compiler.arrays import snapped
from policybounds.compiler.sample.cells import Cells
from policybounds.numerics import ACCUMULATED_ROUNDING

_FIRST_GROUPS, _BRACKETS = 8, 8


class Groups(ABC):
    """
    Attributes
    ----------
    cell, shares : for each group, in order of cells: its cell and its share.
    centred_means : by group and continuous feature, less the feature's offset.
    """

    def __init__(self, cells: Cells) -> None:
        """At first each cell is one group."""
        self.cells = cells
        self.cell, self.shares, self.centred_means = np.arange(len(cells)), cells.shares, cells.centred_means

    @property
    def features(self) -> np.ndarray:
        """For each group, 1 and then its means."""
        return np.column_stack([np.ones(len(self.cell)), self.centred_means + self.cells.offsets])

    @staticmethod
    def of(cells: Cells) -> "Groups":
        return _SortedGroups(cells) if len(cells.continuous) == 1 else _LabelledGroups(cells)

    def cheapest(self, lines: np.ndarray, starts: np.ndarray) -> float:
        """The mean over rows of the cheapest of their cell's lines. Cell c has lines[starts[c]:starts[c + 1]]."""
        cells = self.cells
        cell = np.repeat(np.arange(len(cells)), np.diff(starts))
        at_mean = lines[:, 0] + (lines[:, 1:] * cells.means[cell]).sum(axis=1)
        best = np.lexsort((at_mean, cell))[starts[:-1]]
        means = at_mean[best]
        undercut = np.isfinite(at_mean)
        undercut[undercut] = cells.range(lines[undercut] - lines[best[cell[undercut]]], cell[undercut])[0] < 0
        for contested in np.unique(cell[undercut]):
            rivals = np.flatnonzero(undercut[starts[contested] : starts[contested + 1]]) + starts[contested]
            means[contested] = self._price(contested, lines[[best[contested], *rivals]])
        return float(cells.shares @ means)

    @abstractmethod
    def _price(self, cell: int, lines: np.ndarray) -> float:
        """The mean of the cheapest line over one cell. Remembers where the cheapest one changes."""

    @abstractmethod
    def split(self) -> bool:
        """Split groups wherever pricing found a change. Returns whether any was split."""


class _SortedGroups(Groups):
    """One feature: groups are runs of sorted rows, and running sums make each round independent of their number."""

    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self._values = cells.sorted_rows[0][:, 0]
        self._edges, self._changes = cells.starts, list[int]()

    def _price(self, cell: int, lines: np.ndarray) -> float:
        first, stop = self.cells.starts[cell : cell + 2]
        values, start, total = self._values, first, 0.0
        while start < stop:
            here = lines[:, 0] + lines[:, 1] * values[start]
            line = lines[np.lexsort((lines[:, 1], here))[0]]
            lines = lines[lines[:, 1] < line[1]]
            crossing = np.min((lines[:, 0] - line[0]) / (line[1] - lines[:, 1]), initial=np.inf)
            end = start + np.searchsorted(values[start:stop], max(crossing, values[start]), side="right")
            at_offset = line[0] + line[1] * self.cells.offsets[0]
            total += at_offset * self._weight(start, end) + line[1] * self._sum(start, end)
            self._changes += [end] if end < stop else []
            start = end
        return total / self._weight(first, stop)

    def split(self) -> bool:
        changes, self._changes = np.setdiff1d(self._changes, self._edges).astype(int), []
        if not len(changes):
            return False
        # The next multipliers will move each change a little, so the group around it gets a few more edges.
        after = np.searchsorted(self._edges, changes)
        parts = _FIRST_GROUPS if len(self._edges) == len(self.cells.starts) else _BRACKETS
        around = np.linspace(self._edges[after - 1], self._edges[after], parts + 1).astype(int)
        self._edges = np.unique(np.concatenate([self._edges, changes, around.ravel()]))
        self._summarise()
        return True

    def _weight(self, start: np.ndarray | int, end: np.ndarray | int) -> np.ndarray:
        weights = self.cells.running_sums[0]
        return np.subtract(end, start) if weights is None else weights[end] - weights[start]

    def _sum(self, start: np.ndarray | int, end: np.ndarray | int) -> np.ndarray:
        sums = self.cells.running_sums[1]
        return sums[end] - sums[start]

    def _summarise(self) -> None:
        start, end = self._edges[:-1], self._edges[1:]
        weight = np.maximum(self._weight(start, end), np.finfo(float).tiny)
        self.cell = np.searchsorted(self.cells.starts, start, side="right") - 1
        self.shares = weight / np.bincount(self.cell, weight)[self.cell] * self.cells.shares[self.cell]
        extent = self._values[[start, end - 1]] - self.cells.offsets[0]
        means = np.clip(self._sum(start, end) / weight, extent[0], extent[1])
        self.centred_means = snapped(means, np.abs(extent).max(axis=0), ACCUMULATED_ROUNDING)[:, None]


class SpreadGroups(Groups):
    """Fixed runs of rows, each spread over the corners of its box so that its means stay.

    Spreading relaxes the LP, so one solve gives a bound. That suits a program that holds on bins and is an outer one
    anyway: its many tied multipliers would split groups without end.
    """

    def __init__(self, cells: Cells, runs: int) -> None:
        super().__init__(cells)
        values, weights = cells.sorted_rows
        starts = np.unique(np.linspace(cells.starts[:-1], cells.starts[1:], runs, endpoint=False).astype(int))
        run, corners, masses = spread_to_corners(values, np.ones(len(values)) if weights is None else weights, starts)
        self.cell = np.searchsorted(cells.starts, starts[run], side="right") - 1
        self.shares = masses / cells.total
        self.centred_means = corners - cells.offsets

    def _price(self, cell: int, lines: np.ndarray) -> float:
        own = slice(*np.searchsorted(self.cell, [cell, cell + 1]))
        return float(np.average((lines @ self.features[own].T).min(axis=0), weights=self.shares[own]))

    def split(self) -> bool:
        return False


def spread_to_corners(values: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Runs of rows as masses on the corners of their boxes, with the same means: each one's run, place and mass."""
    run = np.repeat(np.arange(len(starts)), np.diff(np.append(starts, len(values))))
    low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    upwards = (values - low[run]) / np.where(high > low, high - low, 1)[run]
    corners = np.array(list(product((False, True), repeat=values.shape[1])))
    parts = (np.where(corner, upwards, 1 - upwards).prod(axis=1) * weights for corner in corners)
    masses = np.column_stack([np.add.reduceat(part, starts) for part in parts])
    owner, corner = np.nonzero(masses)
    return owner, np.where(corners[corner], high[owner], low[owner]), masses[owner, corner]


class _LabelledGroups(Groups):
    """Any number of features: each row carries its group's number within its cell."""

    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self._labels: dict[int, np.ndarray] = {}
        self._winners: dict[int, np.ndarray] = {}

    def _rows(self, cell: int) -> tuple[np.ndarray, np.ndarray]:
        (values, weights), rows = self.cells.sorted_rows, slice(*self.cells.starts[cell : cell + 2])
        return values[rows], np.ones(rows.stop - rows.start) if weights is None else weights[rows]

    def _price(self, cell: int, lines: np.ndarray) -> float:
        values, weights = self._rows(cell)
        lowest, winner = np.full(len(values), np.inf), np.zeros(len(values), dtype=int)
        for index, line in enumerate(np.unique(lines, axis=0)):
            price = line[0] + values @ line[1:]
            winner[price < lowest], lowest = index, np.minimum(price, lowest)
        self._winners[cell] = winner
        return float(np.average(lowest, weights=weights))

    def split(self) -> bool:
        before, winners, self._winners = len(self.cell), self._winners, {}
        for cell, winner in winners.items():
            label = np.unique(self._labels.get(cell, 0) * (winner.max() + 1) + winner, return_inverse=True)[1]
            self._labels[cell], (values, weights) = label, self._rows(cell)
            weight, others = np.bincount(label, weights), self.cell != cell
            means = [np.bincount(label, weights * column) / weight for column in (values - self.cells.offsets).T]
            self.cell = np.concatenate([self.cell[others], np.full(len(weight), cell)])
            self.shares = np.concatenate([self.shares[others], weight / self.cells.total])
            self.centred_means = np.vstack([self.centred_means[others], np.column_stack(means)])
        order = np.argsort(self.cell, kind="stable")
        self.cell, self.shares, self.centred_means = self.cell[order], self.shares[order], self.centred_means[order]
        return len(self.cell) > before

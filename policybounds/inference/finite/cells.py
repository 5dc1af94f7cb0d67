"""An exact confidence region for the distribution of the data.

A *level* is a combination of everything that the model conditions on. The region has three kinds of statement, which
share the error probability equally:

- a Clopper-Pearson interval for each level's probability;
- one for each cell's probability within its level, which is exact given the level's count;
- a Dvoretzky-Kiefer-Wolfowitz band, with Massart's constant, for each continuous feature within each cell.

A continuous feature is put on a grid: a unit between two nodes is shared between them so as to keep its mean. That
keeps every affine function, and the cumulative mass at a node is then the average of the distribution function up to
the next, which the band covers. So the grid may be chosen from the data.
"""

from __future__ import annotations

from itertools import product
from math import inf, log
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.compiler import inspection
from policybounds.compiler.arrays import count_matches, matches
from policybounds.compiler.columns import Columns
from policybounds.compiler.sample.cells import Cells
from policybounds.errors import ModelError
from policybounds.inference.finite.proportions import clopper_pearson
from policybounds.inference.finite.support import Support
from policybounds.language.expressions import Expression
from policybounds.language.model import Model
from policybounds.language.moments import Independence, Moment, levels_read
from policybounds.numerics import MAX_COLUMNS, check_size

# The part of the error that goes to cells cut along a continuous feature, and more of them than any call can make.
_FOR_CUT_CELLS, _CUT_CELLS = 0.01, 1e12


class Rows(NamedTuple):
    """low <= matrix @ z <= high."""

    matrix: sparse.csr_array
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def stack(cls, parts: list[Rows], width: int) -> Rows:
        """A part that is narrower leaves the later variables out."""
        matrices = [sparse.csr_array((m.data, m.indices, m.indptr), shape=(m.shape[0], width)) for m, _, _ in parts]
        low, high = (np.concatenate([part[end] for part in parts]) for end in (1, 2))
        return cls(sparse.vstack(matrices, format="csr"), low, high)


class Masses(NamedTuple):
    """Variables for the mass of each column at each node, given its level, and what the region says of them."""

    column: np.ndarray
    node: np.ndarray
    features: np.ndarray
    """1, and the node's value of each continuous feature."""
    rows: Rows
    on_nodes: Rows
    """The same rows, on the nodes' total masses."""


def matrix(row: np.ndarray, column: np.ndarray, value: np.ndarray | float, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.broadcast_to(value, len(row)).astype(float), (row, column)), shape=shape)


class Region:
    """The region, in terms of one partition into cells. It holds at once for all partitions of one sample.

    Attributes
    ----------
    level : each cell's level.
    is_seen : by level.
    low, high : each cell's probability within its level lies between them.
    """

    def __init__(self, support: Support, cells: Cells, confidence: float) -> None:
        self.cells, self._counts = cells, support.counts
        self.level = cells.levels(_conditions(support.compiler.model))[0]
        # The compiler cuts cells along a continuous feature. The main intervals are for the uncut ones.
        self._whole, member = cells.levels(cells.discrete)
        self._level_of_whole, counts = self.level[member], cells.observations
        in_level, in_whole = np.bincount(self.level, counts), np.bincount(self._whole, counts)
        sizes = np.append(np.bincount(self._level_of_whole), len(in_level))
        statements = np.where(sizes > 2, sizes, sizes - 1).sum() + len(member) * len(cells.continuous)
        # A quantile bin lies between two observations. Whichever they are, the others are still independent draws.
        spare, n = 2 * support.quantile_cuts, support.n
        error = (1 - confidence) / float(n + 1) ** spare
        alpha = error * (1 - _FOR_CUT_CELLS * bool(cells.continuous)) / max(statements, 1)

        self.is_seen = in_level > 0
        self._reference = np.maximum(in_level, 0.5)
        self._level_ends = clopper_pearson(in_level, np.full(len(in_level), n), alpha, spare)
        self._ends = clopper_pearson(in_whole, in_level[self._level_of_whole], alpha, spare)
        self.low = np.where(np.bincount(self._whole)[self._whole] == 1, self._ends[0][self._whole], 0.0)
        self.high = self._ends[1][self._whole]
        if len(cells) > len(member):
            # Cut cells get far wider intervals of their own. Some end at observations, as quantile bins do.
            ends = 2 * len(cells.continuous)
            tiny = error * _FOR_CUT_CELLS / _CUT_CELLS / float(n + 1) ** ends
            low, high = clopper_pearson(counts, in_level[self.level], tiny, spare + ends)
            self.low, self.high = np.maximum(self.low, low), np.minimum(self.high, high)
        with np.errstate(divide="ignore"):
            self._band = np.sqrt(log(2 / alpha) / (2 * np.maximum(in_whole - spare, 0))) + spare / (in_whole + 1e-300)
        self._grids: dict[int, tuple[np.ndarray, np.ndarray, Rows]] = {}

    @property
    def levels(self) -> int:
        return len(self.is_seen)

    def event_levels(self, event: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From pairs (event, cell) to sorted pairs (event, level)."""
        pairs, cells = np.unique(event * self.levels + self.level[cell], return_counts=True)
        event, level = np.divmod(pairs, self.levels)
        if (cells != np.bincount(self.level)[level]).any():
            raise ModelError("A finite-sample statement can condition only on events that the model itself states.")
        return event, level

    def weights(self, event: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For pairs (event, level): a reference value of P(level | event), and how far the true one may be from it."""
        reference = self._reference[level] / np.bincount(event, self._reference[level])[event]
        low, high = (end[level] for end in self._level_ends)
        # The event's probability is bounded through its own levels, and through the others.
        all_low, all_high = (end.sum() for end in self._level_ends)
        least, most = np.bincount(event, low)[event], np.bincount(event, high)[event]
        lowest = low / np.minimum(low + most - high + 1e-300, 1 - (all_low - least))
        highest = high / np.maximum(high + least - low, 1 - (all_high - most))
        radius = np.maximum(reference - lowest, np.minimum(highest, 1) - reference)
        return reference, np.where(np.bincount(event)[event] == 1, 0.0, radius)

    def masses(self, columns: Columns, pieces: int) -> Masses:
        """`pieces` is about how many intervals a cell's grid has."""
        if pieces not in self._grids:
            self._grids[pieces] = self._grid(pieces)
        cell, features, rows = self._grids[pieces]
        check_size(count_matches(columns.cell, cell), MAX_COLUMNS, "columns", columns.table.statement)
        column, node = matches(columns.cell, cell)
        points = np.flatnonzero(columns.is_point[column])
        totals = matrix(node[points], points, 1.0, (len(cell), len(column)))
        return Masses(column, node, features[node], rows._replace(matrix=rows.matrix @ totals), rows)

    def _grid(self, pieces: int) -> tuple[np.ndarray, np.ndarray, Rows]:
        """The nodes, with their cells and features, and the region's rows on their masses."""
        cells, wholes = self.cells, len(self._level_of_whole)
        cell, values, bands = np.arange(len(cells)), np.zeros((len(cells), 0)), []
        if cells.continuous:
            axes = [self._axes(whole, pieces) for whole in range(wholes)]
            nodes = [self._nodes(c, axes[whole]) for c, whole in enumerate(self._whole)]
            cell, values = np.repeat(cell, [len(part) for part in nodes]), np.concatenate(nodes)
            for whole in np.flatnonzero(self._band < 1).tolist():
                bands += [self._band_rows(whole, k, axis, cell, values[:, k]) for k, axis in enumerate(axes[whole])]
        every = np.arange(len(cell))
        # A level that was not seen may not exist, so it need not have any state.
        totals = matrix(self.level[cell], every, 1.0, (self.levels, len(cell)))
        parts = [
            Rows(totals, 1.0 * self.is_seen, np.ones(self.levels)),
            Rows(matrix(self._whole[cell], every, 1.0, (wholes, len(cell))), *self._ends),
        ]
        if len(cells) > wholes:
            parts.append(Rows(matrix(cell, every, 1.0, (len(cells), len(cell))), self.low, self.high))
        return cell, np.column_stack([np.ones(len(cell)), values]), Rows.stack(parts + bands, len(cell))

    def _observed(self, whole: int, feature: int) -> tuple[np.ndarray, np.ndarray]:
        rows = (self._whole[self.cells.of_row] == whole) & (self._counts > 0)
        return self.cells.features[self.cells.continuous[feature]][rows].astype(float), self._counts[rows]

    def _axes(self, whole: int, pieces: int) -> list[np.ndarray]:
        (least, most), own, axes = self.cells.extent, self._whole == whole, []
        count = max(1, round(pieces ** (1 / least.shape[1])))
        for k in range(least.shape[1]):
            values, counts = self._observed(whole, k)
            points = [[least[:, k].min(), most[:, k].max()]]
            if least.shape[1] == 1 and own.sum() > 1:
                points += [least[own, 0], most[own, 0]]
            if len(values) and count > 1:
                points.append(np.quantile(values, np.linspace(0, 1, count + 1), weights=counts, method="inverted_cdf"))
            axes.append(np.unique(np.concatenate(points)))
        return axes

    def _nodes(self, cell: int, axes: list[np.ndarray]) -> np.ndarray:
        if len(axes) > 1:
            return np.array(list(product(*axes)))
        # A cut lies somewhere between the nearest rows on its two sides.
        least, most = (end[self._whole == self._whole[cell], 0] for end in self.cells.extent)
        start = most[most < self.cells.extent[0][cell, 0]].max(initial=-inf)
        stop = least[least > self.cells.extent[1][cell, 0]].min(initial=inf)
        return axes[0][(axes[0] >= start) & (axes[0] <= stop), None]

    def _band_rows(self, whole: int, feature: int, axis: np.ndarray, cell: np.ndarray, at: np.ndarray) -> Rows:
        values, counts = self._observed(whole, feature)
        position = np.interp(values, axis, np.arange(len(axis)))
        below = np.array([np.average(np.clip(k + 1 - position, 0, 1), weights=counts) for k in range(len(axis) - 1)])
        inside, is_below = self._whole[cell] == whole, at <= axis[:-1, None]
        least, most = below - self._band[whole], below + self._band[whole]
        forms = np.vstack([(is_below - least[:, None])[least > 0], (most[:, None] - is_below)[most < 1]]) * inside
        return Rows(sparse.csr_array(forms), np.zeros(len(forms)), np.full(len(forms), inf))


def _conditions(model: Model) -> list[Expression]:
    """Everything observed that a moment or the objective conditions on."""
    found: list[Expression] = []
    for statement in [*model.section("moment"), *model.section("objective")]:
        body = statement.body
        for term in inspection.terms_of(statement):
            found += [*term.given, *([term.where] if term.where is not None else [])]
        if isinstance(body, Independence):
            found += [*body.of, *body.given]
        elif isinstance(body, Moment):
            found += levels_read(body.mean.offset)
    return [expression for expression in found if expression.is_data]

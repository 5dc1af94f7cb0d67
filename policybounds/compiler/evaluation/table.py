"""The table of atoms in the making: each row a cell, some values of finite latents, and a region.

Rows are split on demand, only where an expression needs it. A split keeps every row's place and appends the new rows,
so an array computed earlier is merely short, and `align` extends it.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from policybounds.compiler.arrays import distinct_rows, product
from policybounds.compiler.evaluation.affine import FREE, HUGE, TINY, Affine, Symbol, Truth, Value
from policybounds.compiler.geometry.regions import Space
from policybounds.compiler.types.sides import Sides
from policybounds.language.expressions import Variable
from policybounds.numerics import MAX_COLUMNS, MAX_NONZEROS, check_size
from policybounds.runtime import check_time

# Up to this many limits of regions, finishing is about as quick as forecasting.
_FORECAST_FROM = 2_000_000
# A forecast leaves out its few largest cells, which may be rare ones. The others' mean may be too high by this factor.
_LARGEST_LEFT_OUT, _FORECAST_ERROR = 8, 2

Mask = np.ndarray | None
"""The rows on which a value is wanted; None is all. Elsewhere it is arbitrary."""


class Table:
    """
    Parameters
    ----------
    by_side : continuous latents that are to have no regions, but a side of each threshold. See `Sides`.
    """

    def __init__(self, space: Space, release: bool, by_side: Collection[int] = ()) -> None:
        count = len(space.symbols.cells)
        self.space, self.symbols = space, space.symbols
        self.statement = "the data"
        """The statement at work, which errors name."""
        self.forecast: Callable[[], None] | None = None
        """Called once, when the table has grown large. It raises if the table would pass a limit in the end."""
        self.sampled_cells: np.ndarray | None = None
        """In a forecast: the few that it follows."""
        check_size(count, MAX_COLUMNS, "cells", self.statement)
        self.regions = space.whole(np.tile(np.arange(count), 1 + release))
        self._released = np.arange(len(self)) >= count
        self._finite: dict[Variable, np.ndarray] = {}
        self._parents: dict[int, np.ndarray] = {}
        self._readings: list[np.ndarray] = []
        self.sides = Sides(self, by_side) if by_side else None

    def __len__(self) -> int:
        return len(self.regions)

    @property
    def cell(self) -> np.ndarray:
        return self.regions.cell

    @property
    def released(self) -> np.ndarray:
        """The rows that G⁻ does not bind."""
        self._released = self.align(self._released)
        return self._released

    @property
    def finite(self) -> dict[Variable, np.ndarray]:
        """Each finite latent's position among its values; -1 where nothing has depended on it."""
        return {latent: self.align(positions) for latent, positions in self._finite.items()}

    def align(self, array: Any) -> Any:
        if isinstance(array, np.ndarray) and array.ndim:
            while len(array) < len(self.regions.cell):
                check_time()
                array = np.concatenate([array, array[self._parents[len(array)]]])
        return array

    def full(self, array: Any) -> np.ndarray:
        array = self.align(array)
        return array if np.ndim(array) else np.full(len(self), array)

    def aligned(self, value: Value) -> Value:
        size = len(self.regions.cell)
        for affine in value[: 2 - value.is_exact]:
            for entry in (affine.constant, *affine.slopes.values()):
                if getattr(entry, "ndim", 0) and len(entry) < size:
                    return value.each(lambda affine: affine.map(self.align))
        return value

    def aligned_truth(self, truth: Truth) -> Truth:
        return Truth(self.align(truth.sure), self.align(truth.may))

    def within(self, mask: Mask, condition: Any) -> Mask:
        if np.ndim(condition) == 0 and condition:
            return mask
        return self.full(condition) if mask is None else self.align(mask) & self.align(condition)

    def rows(self, mask: Mask) -> np.ndarray:
        return np.arange(len(self)) if mask is None else np.flatnonzero(self.align(mask))

    def keep(self, rows: np.ndarray) -> None:
        """Drop the other rows. Arrays computed before are of no more use."""
        self._finite = {latent: positions[rows] for latent, positions in self.finite.items()}
        self._released = self.released[rows]
        if self.sides is not None:
            self.sides.keep(rows)
        self.regions = self.regions.take(rows)
        self._parents, self._readings = {}, []

    def expand(self, latent: Variable, mask: Mask) -> np.ndarray:
        """Give the masked rows one row for each value of a finite latent. Returns the values' positions."""
        count = len(latent.values or ())
        positions = self.align(self._finite.get(latent, np.full(len(self), -1, dtype=np.min_scalar_type(-count))))
        rows = self.rows(self.within(mask, positions < 0))
        if len(rows):
            self.check_size(len(self) + len(rows) * (count - 1))
            positions = np.concatenate([positions, np.repeat(np.arange(1, count, dtype=positions.dtype), len(rows))])
            positions[rows] = 0
            self.repeat(np.tile(rows, count - 1))
        self._finite[latent] = positions
        return positions

    def repeat(self, rows: np.ndarray) -> None:
        """Append copies of some rows."""
        if len(rows):
            self.check_size(len(self) + len(rows))
            self._parents[len(self)] = rows
            self.regions.append(self.regions.take(rows))

    def cut(
        self, rows: np.ndarray, direction: int, limit: np.ndarray, strict: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Regions.cut`. The appended rows lie beyond the limit."""
        if self.sides is not None and self.space.lines[direction // 2][self.sides.latents].any():
            holds = self.sides.cut(rows, direction, limit)
            return holds, holds
        before = len(self)
        sure, may, split = self.regions.cut(rows, direction, limit, strict)
        if split.any():
            self._parents[before] = rows[split]
            self.check_size(len(self))
        return sure, may

    def reading(self, slots: np.ndarray) -> Symbol:
        """A symbol for the parameter whose slot in each row is given."""
        self._readings.append(slots)
        return Symbol("parameter", len(self._readings) - 1)

    def slots(self, symbol: Symbol) -> np.ndarray:
        return self.align(self._readings[symbol.number])

    def extreme(self, affine: Affine, highest: bool) -> Any:
        """A bound on an aligned affine function, over each row's region, its cell and the domain."""
        total = affine.constant
        for symbol, slope in affine.slopes.items():
            ends = (product(slope, end) for end in self._ends(symbol))
            total = total + (np.maximum if highest else np.minimum)(*ends)
        return total

    def at_most_zero(self, affine: Affine, mask: Mask, strict: bool, ties: bool) -> Truth:
        """Where affine <= 0, or < 0. Regions that the threshold passes through are cut."""
        affine = affine.map(self.align)
        constant, slopes = affine.constant, dict(affine.slopes)
        if HUGE in slopes:
            huge = slopes.pop(HUGE)
            constant = np.where(huge == 0, constant, huge * np.inf)
        slopes.pop(FREE, None)
        tiny = slopes.pop(TINY, 0.0)
        is_strict = np.where(tiny == 0, strict, tiny > 0)
        holds = (constant < 0) | ((constant == 0) & ~is_strict)
        if not slopes:
            return Truth(holds, holds)

        rows = self.rows(self.within(mask, np.isfinite(constant)))
        forms, vectors = np.zeros((len(rows), self.symbols.width)), np.zeros((len(rows), len(self.space.latents)))
        forms[:, 0], is_strict = self.full(constant)[rows], self.full(is_strict)[rows]
        for symbol, slope in slopes.items():
            if symbol.kind == "latent":
                vectors[:, symbol.number] = self.full(slope)[rows]
            else:
                place = (
                    1 + symbol.number if symbol.kind == "feature" else self.symbols.position[self.slots(symbol)[rows]]
                )
                forms[np.arange(len(rows)), place] += self.full(slope)[rows]
        sure, may = self.full(holds).copy(), self.full(holds).copy()

        plain = ~vectors.any(axis=1)
        if plain.any():
            at, asked = rows[plain], (forms[plain], self.cell[rows[plain]], np.full(plain.sum(), ties))
            low, high = self.symbols.signs(*asked)
            sure[at], may[at] = ((end < 0) | ((end == 0) & ~is_strict[plain]) for end in (high, low))
            self.symbols.note(*(part[sure[at] != may[at]] for part in asked))
            rows, forms, vectors, is_strict = rows[~plain], forms[~plain], vectors[~plain], is_strict[~plain]
        if len(rows):
            lead = vectors[np.arange(len(rows)), (vectors != 0).argmax(axis=1)][:, None]
            signed = vectors / np.abs(lead)
            same = (signed == signed[0]).all()
            number, first = (np.zeros(len(rows), dtype=int), [0]) if same else distinct_rows(signed)
            for group, member in enumerate(first):
                direction = 2 * self.space.line(vectors[member] / lead[member]) + int(lead[member, 0] < 0)
                part = number == group
                sure[rows[part]], may[rows[part]] = self.cut(
                    rows[part], direction, -forms[part] / np.abs(lead[part]), is_strict[part]
                )
        beyond = np.zeros(len(self) - len(sure), dtype=bool)
        return Truth(np.concatenate([sure, beyond]), np.concatenate([may, beyond]))

    def _ends(self, symbol: Symbol) -> tuple[Any, Any]:
        symbols = self.symbols
        if symbol.kind == "latent":
            upper, lower = (symbols.range(self.regions.limit[:, 2 * symbol.number + k], self.cell)[1] for k in (0, 1))
            return -lower, upper
        if symbol.kind == "feature":
            return symbols.cells.extent[0][self.cell, symbol.number], symbols.cells.extent[1][self.cell, symbol.number]
        if symbol.kind == "parameter":
            return symbols.domain.lower[self.slots(symbol)], symbols.domain.upper[self.slots(symbol)]
        return (np.inf, np.inf) if symbol == HUGE else (0.0, 0.0)

    def check_size(self, rows: float) -> None:
        width = int(np.prod(self.regions.limit.shape[1:]))
        if self.forecast is not None and rows * width > _FORECAST_FROM:
            forecast, self.forecast = self.forecast, None
            forecast()
        if self.sampled_cells is not None:
            cells = len(self.symbols.cells)
            counts = np.sort(np.bincount(self.cell, minlength=cells)[self.sampled_cells])
            rows = max(rows, counts[:-_LARGEST_LEFT_OUT].mean() * cells / _FORECAST_ERROR)
        check_size(rows, MAX_COLUMNS, "atoms", self.statement)
        check_size(rows * width, 4 * MAX_NONZEROS, "region limits", self.statement)

"""Extreme values that one level lacks and another shows.

Of several levels, the one that sets a bound tends to have missed the tail of a skewed column by chance. Its own rows
then show too little noise, so each cell gets rows as far out as any cell has, in units of its own spread.
"""

from __future__ import annotations

import numpy as np

from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.rows import Rows, possible
from policybounds.compiler.empty.values.declared import MAX_CANDIDATES
from policybounds.compiler.sample.cells import Cells, is_continuous
from policybounds.inference.noise.levels import FEWEST_LEVELS, Levels


def at_other_cells_extremes(compiler: Compiler) -> Rows:
    """For each cell that somebody is in, the possible rows at each combination of its columns' two extremes."""
    cells, names = compiler.cells, free_continuous_columns(compiler)
    if not names or all(len(levels) < FEWEST_LEVELS for levels in Levels.of_moments(compiler)):
        return Rows.none()
    extremes = {name: _extremes(compiler, name) for name in names}
    sides = Rows.grid(np.flatnonzero(cells.is_seen), dict.fromkeys(extremes, np.arange(2)), MAX_CANDIDATES)
    values = {name: extremes[name][side, sides.source] for name, side in sides.values.items()}
    rows = Rows(_seen_members(cells)[sides.source], values)
    return rows.take(possible(compiler, rows).mask)


def free_continuous_columns(compiler: Compiler) -> list[str]:
    """Those whose values enter a program, and that make no levels."""
    if not compiler.cells.continuous:
        return []
    columns = [column for levels in Levels.of_moments(compiler) for column in levels.columns]
    held = {variable.name for column in columns for variable in column.variables}
    names = [name for name in compiler.sample.columns if name not in held]
    return [name for name in names if is_continuous(compiler.features, compiler.model[name])]


def _extremes(compiler: Compiler, name: str) -> np.ndarray:
    """The lower and the upper one, by cell. Neither passes the column's own range."""
    cells, is_seen = compiler.cells, compiler.features.is_seen
    values, cell = compiler.sample.columns[name].values[is_seen].astype(float), cells.of_row[is_seen]
    counts, sizes = compiler.features.observations[is_seen], np.maximum(cells.observations, 1)
    mean = np.bincount(cell, counts * values, len(cells)) / sizes
    residuals = values - mean[cell]
    # The standard deviation would itself depend too much on whether the cell has an extreme row.
    spread = np.bincount(cell, counts * np.abs(residuals), len(cells)) / sizes
    standard = residuals / np.where(spread > 0, spread, np.inf)[cell]
    return np.clip(mean + np.outer([standard.min(), standard.max()], spread), values.min(), values.max())


def _seen_members(cells: Cells) -> np.ndarray:
    member, seen = cells.member.copy(), np.flatnonzero(cells.features.is_seen)
    member[cells.of_row[seen]] = seen
    return member

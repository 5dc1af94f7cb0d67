"""A linear program with a convex cost on each of a few variables, such as a likelihood, by a series of LPs.

Each variable's cost is replaced by its chords on a grid around the last solution, and the grid shrinks. So the result
meets the rows as exactly as any LP's does, and a variable that need not move stays at exactly zero.
"""

from collections.abc import Hashable
from dataclasses import replace
from hashlib import blake2b
from time import monotonic
from typing import NamedTuple, Protocol

import numpy as np

from policybounds.journal import resumed
from policybounds.solvers.blocks import solver_for
from policybounds.solvers.conic.ball import Ball
from policybounds.solvers.highs import feasibility
from policybounds.solvers.linear import LinearProgram, Outcome

# The grid's points on each side of its centre, in steps. The last chord is extended to the variable's end.
_GRID = np.array([0, 1, 3, 8, 32, 128])
# The first step, in spreads.
_FIRST_STEP = 0.25
# The next step is this share of the last move. The error of that move then spans a few steps.
_SHRINKAGE = 1 / 8
# On a grid of fewer of its tolerances than this, the solver would gain by missing rows.
_FINEST = 10
_MOST_ROUNDS = 60
# In a linked program with more rows than this, each round takes longer than an interior-point method does in all.
_MANY_ROWS = 1000
# That method finds the moves to about this share of the largest, and one more round on so fine a grid is enough.
_INTERIOR_PRECISION = 1e-4


class Grid(NamedTuple):
    """What a round starts from."""

    centre: np.ndarray
    step: float
    precision: float


class Convex(Protocol):
    """A convex cost for each variable."""

    @property
    def is_curved(self) -> np.ndarray | bool:
        """Whether each one's cost is not linear."""

    @property
    def is_quadratic(self) -> bool:
        """Whether they are the squares of the variables in spreads, up to a common factor."""

    def spread(self, values: np.ndarray) -> np.ndarray:
        """How far each must move from some values to cost about as much as the others do."""

    def costs(self, values: np.ndarray) -> np.ndarray:
        """The variables run along the last axis."""


def resolution_of(program: LinearProgram, columns: np.ndarray) -> np.ndarray:
    """Some variables' finest grid. A point that meets the rows exactly lies within this of each solution."""
    return _FINEST * feasibility(program) * (np.ones(len(columns)) if program.units is None else program.units[columns])


class Separable:
    """
    Parameters
    ----------
    columns : the variables that have a convex cost. Zero must lie within their ends.
    """

    def __init__(self, program: LinearProgram, columns: np.ndarray, convex: Convex) -> None:
        self._columns, self._convex, self._width = columns, convex, len(program.lower)
        self._program, self._lower, self._upper = program, program.lower[columns], program.upper[columns]
        # Every grid has columns with an end below zero, so no solver may take these for masses that it can leave out.
        program = replace(program, lower=np.where(np.isin(np.arange(self._width), columns), -np.inf, program.lower))
        chords = program.with_columns(np.tile(columns, 2 * (len(_GRID) - 1)))
        self._finest = resolution_of(program, columns)
        self._moving = np.append(columns, self._width + np.arange(len(chords.lower)))
        self._solver = solver_for(program.joined(chords))

    def minimise(self, cost: np.ndarray, time_limit: float, precision: float) -> Outcome:
        """Until the grid is as fine as `precision`, relative to the largest move. The bound is not kept.

        If time ends, the same solve in a later call goes on from the last grid.
        """
        deadline = monotonic() + time_limit
        centre, step = np.zeros(len(self._columns)), _FIRST_STEP
        spread = self._convex.spread(centre)
        # If staying put costs nothing, a tiny move is all there is to find. Otherwise it may only be the first.
        least_size = float(self._convex.costs(centre).any())
        unfinished = resumed(self._key(cost, precision), list[Grid])
        if unfinished:
            centre, step, precision = unfinished[0]
            spread = self._convex.spread(centre)
        elif not cost.any() and (near := self._by_interior_point(spread)) is not None:
            precision = max(precision, _INTERIOR_PRECISION)
            step = _INTERIOR_PRECISION * np.abs(near / spread).max()
            centre = np.where(np.abs(near) > step * spread, near, 0.0)
        best, least_cost = Outcome("stopped"), np.inf
        for _ in range(_MOST_ROUNDS):
            unfinished[:] = [Grid(centre, step, precision)]
            steps = np.maximum(step * spread, self._finest)
            slopes = self._lay_grid(centre, steps)
            outcome = self._solver.minimise(np.append(cost, slopes), deadline - monotonic())
            if outcome.status != "optimal" or outcome.x is None:
                return best if best.x is not None else replace(outcome, x=None)
            move = outcome.x[self._width :].reshape(-1, len(centre)).sum(axis=0)
            x = outcome.x[: self._width].copy()
            x[self._columns] = np.clip(centre + move, self._lower, self._upper)
            # A chord is exact for a linear cost, and such variables may trade places for ever.
            move *= self._convex.is_curved
            total = cost @ x + self._convex.costs(x[self._columns]).sum()
            if total > least_cost and (np.abs(move) > _GRID[-1] * steps).any():
                # Beyond the grid the last chord is too cheap, and led astray.
                step /= _SHRINKAGE
                continue
            best, least_cost, centre = replace(outcome, x=x, bound=-np.inf), total, x[self._columns]
            spread = self._convex.spread(centre)
            size = max(np.abs(centre / spread).max(initial=0), least_size)
            # A variable on its finest grid wanders among the nearest points, however near the others are.
            has_moved = np.abs(move) > _GRID[-3] * self._finest
            error = max(np.abs(move / spread)[has_moved].max(initial=0), min(step, size))
            if error <= _GRID[2] * precision * size or (error * spread <= self._finest).all():
                break
            step = _SHRINKAGE * error
        return best

    def _key(self, cost: np.ndarray, precision: float) -> Hashable:
        program, digest = self._program, blake2b()
        arrays = [program.matrix.data, program.matrix.indices, program.row_lower, program.row_upper, program.lower]
        for array in (*arrays, program.upper, cost, self._convex.costs(self._upper.clip(max=1))):
            digest.update(array.tobytes())
        return "grid", digest.digest(), precision, program.tolerance

    def _by_interior_point(self, spread: np.ndarray) -> np.ndarray | None:
        """Nearly the least squares, to lay the first grid around; or None where that would not pay."""
        program = self._program
        if not self._convex.is_quadratic or program.hulls or program.matrix.shape[0] < _MANY_ROWS:
            return None
        units = np.full(self._width, np.median(spread))
        units[self._columns] = spread
        point = Ball(replace(program, units=units), self._columns).nearest().x
        return None if point is None else np.clip(point[self._columns], self._lower, self._upper)

    def _lay_grid(self, centre: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Fix the variables at the centre, and give each chord its length. Returns the chords' slopes."""
        lengths, slopes = [], []
        for side, end in ((-1, self._lower), (1, self._upper)):
            points = np.clip(centre + side * _GRID[:, None] * step, self._lower, self._upper)
            length = np.diff(points, axis=0)
            slopes.append(np.diff(self._convex.costs(points), axis=0) / np.where(length == 0, 1, length))
            length[-1] = end - points[-2]
            lengths.append(length)
        chords = np.concatenate(lengths).ravel()
        lower, upper = np.append(centre, np.minimum(chords, 0)), np.append(centre, np.maximum(chords, 0))
        self._solver.move_columns(self._moving, lower, upper)
        return np.concatenate(slopes).ravel()

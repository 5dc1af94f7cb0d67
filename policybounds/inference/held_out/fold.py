"""One block, scored under multipliers that a forecast from another block chose.

Take the population with this block's own shares of the levels. Its levels' distributions are the true ones, so the
model holds there, and any multipliers bound its minimum. The mean of the rows' scores estimates that without bias.
The multipliers are those of the least cost within a χ² ball around the forecast, which makes them maximise the
forecast's bound less its margin. So they spread over many levels, unless one is clearly best.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import matches, product
from policybounds.inference.asymptotic.targets import Target
from policybounds.inference.held_out.blocks import BLOCKS, Blocks
from policybounds.inference.held_out.forecast import forecast
from policybounds.programs.allowance import Allowance
from policybounds.programs.constraints import Constraints
from policybounds.programs.costs import Cost
from policybounds.programs.grouping.strata import Strata
from policybounds.programs.minimiser import Minimiser
from policybounds.programs.shapes import Shapes
from policybounds.solvers.builder import Builder
from policybounds.solvers.conic.ball import Ball
from policybounds.solvers.linear import Outcome

# The ball's radius, in standard errors: about the critical value. Any other would only make the limit less tight.
_RADIUS = 2.0
# A forecast that misses the model by fewer standard errors than this fits it, up to the solver's accuracy.
_FITS = 1e-2
# The share of a cell that this block's levels lack, which keeps moments from dividing by zero.
_ABSENT = 1e-12
# An interior-point method meets the multipliers' conditions only this nearly, relative to the costs.
_ACCURACY = 1e-6


class Scores(NamedTuple):
    """A block's estimate, and the influence on it of one observation of the usual weight."""

    value: float
    of_rows: np.ndarray
    of_points: np.ndarray
    """For the forecast's points."""
    chance: float
    """Of a latent conditioning event, in the forecast's state."""
    of_unseen: np.ndarray
    """For the rows that nobody is in."""

    def times(self, factor: float) -> Scores:
        scaled = {name: product(factor, getattr(self, name)) for name in ("value", "of_rows", "of_points", "of_unseen")}
        return self._replace(**scaled)


class Fold:
    """
    Parameters
    ----------
    is_dropped : the moments that get no multiplier.

    Attributes
    ----------
    counts : by row, this block's observations.
    share : its part of the sample.
    weights : by row, one observation's part of the block.
    unseen : the rows that nobody is in, at the levels that this block has.
    is_foreseen : for each of those, whether its cell is empty, and the forecast has made-up observations there.
    """

    def __init__(
        self, minimiser: Minimiser, strata: Strata, blocks: Blocks, block: int, is_dropped: np.ndarray
    ) -> None:
        self._program = program = minimiser.program
        self._strata, cells, levels = strata, program.cells, blocks.levels
        self.counts, self._level_of_row = blocks.counts[block], levels.of_row
        weights = cells.features.sample.weights
        assert weights is not None
        # Weights may depend on outcomes, so a level's share goes by its mean weight.
        usual = np.bincount(levels.of_row, cells.features.observations * weights) / np.maximum(levels.observations, 1)
        level_shares = np.bincount(levels.of_row, self.counts) * usual
        self.share = float(level_shares.sum() / (levels.observations @ usual))
        self.weights = weights / level_shares.sum()
        level_shares /= level_shares.sum()

        found = forecast(program, levels, blocks.counts[(block - 1) % BLOCKS], blocks.has_all_cells)
        level = levels.of_row[cells.member]
        is_present = level_shares[level[found.cell]] > 0
        self._cell, self._features = found.cell[is_present], found.features[is_present]
        self._level = level[self._cell]
        self.unseen = np.flatnonzero(~cells.features.is_seen & (level_shares[levels.of_row] > 0))
        self.is_foreseen = np.isin(cells.of_row[self.unseen], self._cell[~cells.is_seen[self._cell]])
        self._shares = found.chance[is_present] * level_shares[self._level]
        self.prior = found.prior[is_present] / BLOCKS
        self._cell_shares = np.bincount(self._cell, self._shares, len(cells)) + _ABSENT / len(cells)
        constraints = Constraints(program, Allowance(), self._cell_shares, Shapes(program).necessary())
        dead = level_shares[level[program.columns.cell]] == 0
        # In the sample, a pool that only empty cells feed is tiny. In the forecast it is not.
        units = minimiser.proof.units.copy()
        units[constraints.slots + np.flatnonzero(program.moments.pool_is_mass)] = 1
        self._proof = replace(minimiser.proof, constraints=constraints, dead=dead, units=units, accuracy=_ACCURACY)

        moments = program.moments
        (event, cell), (row, own_event) = moments.event_cells, moments.row_events
        is_known = np.bincount(event, ((level_shares > 0) & found.is_informed)[level[cell]]) > 0
        self._is_used = np.ones(len(constraints), dtype=bool)
        self._is_used[: len(moments)] = ~is_dropped
        self._is_used[row[~is_known[own_event]]] = False
        self._is_used[: len(moments)] &= ~self._is_vacuous(dead)
        self._ball = self._program_around_forecast(level_shares, size=cells.features.effective_size)

    def limit(self, target: Target) -> Scores:
        """Under multipliers for the target's minimum. The ball lies around the nearest forecast that fits."""
        cost, outcome = target.cost(self._program, self._cell_shares), Outcome("stopped")
        if self._nearest.x is not None:
            costs = self._cheapest_options(cost)[1]
            is_point = self._program.columns.is_point[self._column]
            full = np.zeros(len(self._nearest.x))
            full[self._masses] = costs - costs[is_point].mean() * is_point
            full[self._auxiliary] = self._proof.constraints.costs(cost.parameters)
            outcome = self._ball.minimise(full, self._nearest.x[self._moves], _RADIUS)
        return self._scores(target, cost, outcome if outcome.x is not None else Outcome("stopped"))

    def plain_limit(self, target: Target) -> Scores:
        """Under no multipliers at all."""
        return self._scores(target, target.cost(self._program, self._cell_shares), Outcome("stopped"))

    @cached_property
    def misfit(self) -> Scores:
        """Under multipliers for the forecast's misfit, in standard deviations; all zero if it has none."""
        nearest = self._nearest
        if nearest.x is not None and np.linalg.norm(nearest.x[self._moves]) < _FITS:
            nearest = Outcome("stopped")
        scores = self._scores(Target(), Cost.of_columns(self._program), nearest)
        deviation = np.sqrt(self._shares @ scores.of_points**2)
        return scores.times(1 / deviation if deviation > 0 else 1.0)

    @cached_property
    def _nearest(self) -> Outcome:
        return self._ball.nearest()

    def _is_vacuous(self, dead: np.ndarray) -> np.ndarray:
        """By moment: whether its terms cancel, as when a stratum is compared with its only level in this block."""
        moments, constraints = self._program.moments, self._proof.constraints
        entries, (row, column, value) = moments.entries, constraints.masses
        sizes = np.abs(entries.values).sum(axis=1) / moments.probabilities(self._cell_shares)[entries.event]
        gross = np.bincount(entries.row, sizes * ~dead[entries.column], len(moments))
        return np.asarray(np.bincount(row, np.abs(value).sum(axis=1) * ~dead[column], len(moments)) < _ACCURACY * gross)

    def _program_around_forecast(self, level_shares: np.ndarray, size: float) -> Ball:
        """Each point's share moves by some standard errors, and each level keeps its own."""
        constraints, columns = self._proof.constraints, self._program.columns
        self._point, self._column = matches(self._cell, columns.cell)
        is_point = columns.is_point[self._column]
        errors = np.sqrt(self._shares / size)

        builder = Builder()
        self._masses = builder.variables(len(self._point), units=level_shares[self._level[self._point]])
        self._auxiliary = builder.variables(
            len(self._proof.units), constraints.lower, constraints.upper, self._proof.units
        )
        self._moves = builder.variables(len(errors), lower=-np.inf)
        low, high = np.where(self._is_used, [constraints.low, constraints.high], [[-np.inf], [np.inf]])
        self._rows = builder.rows(len(constraints), low=low, high=high)
        totals = builder.rows(len(errors), low=self._shares, high=self._shares)
        margins = builder.rows(len(level_shares), low=0.0, high=0.0)

        row, column, value = constraints.centred_masses
        entry, variable = matches(column, self._column)
        centred = self._features - np.append(0, self._program.cells.offsets)
        values = (value[entry] * centred[self._point[variable]]).sum(axis=1)
        builder.entries(self._rows[row[entry]], self._masses[variable], values)
        row, column, value = constraints.auxiliary
        builder.entries(self._rows[row], self._auxiliary[column], value)
        builder.entries(totals[self._point[is_point]], self._masses[is_point], 1.0)
        builder.entries(totals, self._moves, -errors)
        builder.entries(margins[self._level], self._moves, errors)
        return Ball(builder.program(), self._moves)

    def _cheapest_options(self, cost: Cost) -> tuple[np.ndarray, np.ndarray]:
        """For each mass variable, its cheapest option and what that costs."""
        costs = (cost.lines[:, self._column] * self._features[self._point]).sum(axis=2)
        return costs.argmin(axis=0), costs.min(axis=0)

    def _scores(self, target: Target, cost: Cost, outcome: Outcome) -> Scores:
        """Without an outcome the multipliers are zero, which gives the bound that no moment helps."""
        program, cells = self._program, self._program.cells
        duals = np.zeros(len(self._rows)) if outcome.duals is None else outcome.duals[self._rows]
        outside, lines = self._proof.priced(cost, duals)
        starts = np.searchsorted(self._point, np.arange(len(self._cell)))
        of_points = np.minimum.reduceat(self._cheapest_options(Cost(lines))[1], starts)
        forecast_value = outside + self._shares @ of_points

        masses = self._shares[self._point] * program.columns.is_point[self._column]
        masses = masses / np.bincount(self._point, program.columns.is_point[self._column])[self._point]
        theta = program.domain.interior(np.arange(0))
        if outcome.x is not None:
            masses, theta = outcome.x[self._masses], outcome.x[self._auxiliary]
        option, costs = self._cheapest_options(cost)
        total = costs @ masses + np.sum(cost.parameters * theta[: len(program.domain.lower)])
        by_cell = self._share_slopes(duals, masses, theta)
        by_cell += target.share_slopes(program, theta, total, self._cell_shares)
        of_points = of_points + by_cell[self._cell]
        is_scored = self.counts > 0
        prices = self._strata.cheapest(np.positive, lines) + by_cell[cells.of_row]
        of_rows = np.where(is_scored, prices, 0.0)

        levels = self._level_of_row.max() + 1
        totals = np.bincount(self._level, self._shares * of_points, levels)
        expected = totals / np.maximum(np.bincount(self._level, self._shares, levels), _ABSENT)
        shares = self.counts * self.weights
        mean = shares @ of_rows / shares.sum()
        counted = program.payoffs[0].counted if target.is_payoff else None
        is_counted = (
            False if counted is None else counted[option, self._column] & program.columns.is_point[self._column]
        )
        return Scores(
            value=float(forecast_value + shares @ (of_rows - expected[self._level_of_row])),
            of_rows=of_rows - mean,
            of_points=of_points - self._shares @ of_points,
            chance=float(np.sum(masses * is_counted)),
            of_unseen=prices[self.unseen] - mean,
        )

    def _share_slopes(self, duals: np.ndarray, masses: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """By cell: how its share moves the priced moments, through θ's terms and the probabilities that divide them."""
        program, shares = self._program, self._cell_shares
        moments = program.moments
        entries, terms, chance = moments.entries, moments.parameter_entries, moments.probabilities(shares)
        weighted = masses[:, None] * self._features[self._point]
        by_column = np.column_stack([np.bincount(self._column, part, len(program.columns)) for part in weighted.T])
        on_masses = duals[entries.row] * (entries.values * by_column[entries.column]).sum(axis=1)
        on_theta = duals[terms.row] * terms.value * theta[terms.slot]
        by_event = np.bincount(entries.event, on_masses, len(chance)).astype(float)
        by_event += np.bincount(terms.event, on_theta * shares[terms.cell], len(chance))
        event, cell = moments.event_cells
        through_events = np.bincount(cell, (by_event / chance**2)[event], len(shares))
        return through_events - np.bincount(terms.cell, on_theta / chance[terms.event], len(shares))

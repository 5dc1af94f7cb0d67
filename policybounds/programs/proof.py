"""The bound that some multipliers prove, which does not rest on any solver's word.

For any multipliers, Theorem 3.1's dual gives a lower bound: the mean over rows of the cheapest atom, once the
constraints are priced in. It is recomputed here from the program, so a poor solve can only make it wider.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

import numpy as np

from policybounds.compiler.arrays import least_in_runs, product
from policybounds.compiler.program import Program
from policybounds.compiler.scales import resolution
from policybounds.numerics import ACCUMULATED_ROUNDING, FINE, NEGLIGIBLE, ROUNDING
from policybounds.programs.allowance import Allowance
from policybounds.programs.constraints import Constraints
from policybounds.programs.costs import Cost
from policybounds.programs.grouping.groups import Groups
from policybounds.programs.grouping.moving_groups import MovingGroups

# The error of a short sum of products, as a share of its terms.
FLOAT_ERROR = 2 * np.finfo(float).eps
# Multipliers that should be zero come back as the rounding of the largest, and the least slope along a ray then proves
# nothing. Any multipliers give a bound, so those below these shares of the largest are tried at zero.
_NOISES = (1e-10, 1e-8)


@dataclass(frozen=True)
class Proof:
    """
    Attributes
    ----------
    groups : they price the rows, and remember where those differ.
    dead : the columns that states do not use.
    units : each auxiliary variable's natural size.
    accuracy : for a statistical limit: slopes along unbounded directions below this share of the costs count as zero.
    """

    program: Program
    allowance: Allowance
    constraints: Constraints
    groups: Groups | MovingGroups
    dead: np.ndarray
    units: np.ndarray
    accuracy: float = 0.0

    def bound(self, cost: Cost, duals: np.ndarray) -> float:
        """The lower bound that some duals of the constraints prove."""
        outside, lines = self.priced(cost, duals)
        for noise in _NOISES if outside == -inf else ():
            outside, lines = self.priced(cost, np.where(np.abs(duals) > noise * np.abs(duals).max(initial=0), duals, 0))
            if outside > -inf:
                break
        return outside + self.cheapest(lines, adds_criterion=cost.precision is not None)

    def shows_no_state(self, ray: np.ndarray) -> bool:
        """Whether the ray's bound on a cost of zero is positive, beyond rounding."""
        outside, lines = self._lagrangian(Cost.of_columns(self.program), np.zeros(len(self.units)), ray)
        return outside + self.cheapest(lines) > ACCUMULATED_ROUNDING * self._priced_sizes(ray).max(initial=0)

    def priced(self, cost: Cost, duals: np.ndarray) -> tuple[float, np.ndarray]:
        """The Lagrangian at some duals: its part outside the masses, and each option's reduced cost by column."""
        return self._lagrangian(cost, self.constraints.costs(cost.parameters), duals)

    def cheapest(self, lines: np.ndarray, adds_criterion: bool = False) -> float:
        """The mean over rows of the cheapest option and column of their cell, at the least favourable shares."""
        starts, ranges = self.program.columns.starts, self.allowance.shares
        if lines.shape[2] == 1 and ranges is None:
            return float(self.program.cells.shares @ least_in_runs(lines[:, :, 0].min(axis=0), starts))
        by_column = lines.transpose(1, 0, 2).reshape(-1, lines.shape[2])
        if isinstance(self.groups, Groups):
            return self.groups.cheapest(by_column, starts * len(lines))
        assert ranges is not None
        return ranges.least_mean(self.groups.cheapest_by_stratum(by_column, starts * len(lines)), adds_criterion)

    def _lagrangian(self, cost: Cost, auxiliary_costs: np.ndarray, duals: np.ndarray) -> tuple[float, np.ndarray]:
        constraints, columns = self.constraints, self.program.columns
        ends = np.where(duals > 0, constraints.low, constraints.high)
        duals = np.where(np.isfinite(ends), duals, 0)
        on_rows = product(duals, ends)
        largest = self._largest_cost(cost, auxiliary_costs, duals)
        reduced, on_auxiliary = self._auxiliary_terms(auxiliary_costs, duals, largest)
        lines = cost.lines - constraints.priced_masses(duals, len(columns))

        on_types = 0.0
        if self.program.moments.types:
            pools = slice(constraints.slots, constraints.failures.start)
            on_auxiliary[pools], on_types = 0, self._cheapest_types(reduced[pools])

        slopes = reduced[constraints.moves]
        if (ranges := self.allowance.shares) is not None:
            # A move changes its cell's masses by as much, so its price is charged to those. See `cheapest`.
            lines[:, :, 0] += slopes[ranges.stratum[self.program.cells.member]][columns.cell] * columns.is_point
            on_auxiliary[constraints.moves] = -slopes * ranges.shares
        elif cost.precision is not None and constraints.criterion is not None:
            moves = constraints.criterion.best_moves(slopes)
            on_auxiliary[constraints.moves] = constraints.criterion.costs(moves) + slopes * moves
        outside = on_rows.sum() + on_types + on_auxiliary.sum()

        if len(rays := np.flatnonzero(~columns.is_point)):
            slope, size = lines[:, rays, 0], constraints.priced_sizes(duals, len(columns))[rays, 0]
            if ((slope < 0) & ~self._is_rounding(slope, size, largest) & ~self.dead[rays]).any():
                outside = -inf
            lines[:, rays, 0] = inf
        if error := self._rounding_error():
            lines[:, :, 0] -= error * self._priced_sizes(duals)
            outside -= error * np.abs(on_rows).sum()
        lines[:, self.dead, 0] = inf
        return float(outside), lines

    def _largest_cost(self, cost: Cost, auxiliary_costs: np.ndarray, duals: np.ndarray) -> float:
        """The size against which a reduced cost is judged."""
        finite = cost.lines[np.isfinite(cost.lines)]
        largest = resolution(finite) if self.program.is_fine else np.abs(finite).max(initial=0)
        if largest == 0:
            largest = np.abs(duals[: len(self.program.moments)]).max(initial=0)
        return max(largest, np.abs(auxiliary_costs * self.units)[: self.constraints.slots].max(initial=0))

    def _auxiliary_terms(self, costs: np.ndarray, duals: np.ndarray, largest: float) -> tuple[np.ndarray, np.ndarray]:
        """Each auxiliary variable's reduced cost, and what that comes to at its cheaper end."""
        constraints = self.constraints
        row, column, value = constraints.auxiliary
        terms = duals[row] * value
        reduced = costs - np.bincount(column, terms, len(costs))
        size = np.bincount(column, np.abs(terms), len(costs))
        end = np.where(reduced > 0, constraints.lower, constraints.upper)
        if self.program.shapes and not self.accuracy:
            # A curve's coefficients can be millions of times its values, so even a slight slope along them counts.
            slots = slice(constraints.slots)
            implied = np.where(reduced[slots] > 0, *self.program.ends_from_shapes)
            end[slots] = np.where(np.isinf(end[slots]), implied, end[slots])
        is_tolerance = self._is_rounding(reduced, size, largest / self.units)
        is_flat = np.where(np.isinf(end), is_tolerance, np.abs(reduced) <= ACCUMULATED_ROUNDING * size)
        return reduced, product(reduced, np.where(is_flat, 0, end))

    def _cheapest_types(self, prices: np.ndarray) -> float:
        """The least that the types can cost, given a price for each pattern. One whose atoms are dead has no mass."""
        columns = self.program.columns
        is_alive = np.bincount(columns.atoms.pattern[columns.atom], ~self.dead, len(prices)) > 0
        prices = np.where(is_alive, prices, inf)
        groups = self.program.moments.types
        return sum(group.types.cheapest(prices[group.patterns], 1).totals.min(initial=inf) for group in groups)

    def _rounding_error(self) -> float:
        """As a share of the priced terms, where that could matter; otherwise zero."""
        program, cells = self.program, self.program.cells
        # A curve's moments are nearly parallel, so their multipliers are huge.
        if not (program.is_fine or program.shapes or cells.offsets.any() or cells.sizes.min() < FINE):
            return 0.0
        # A cell's share is a sum of weights, whose rounding grows like the root of their number. Counts are exact.
        sums_weights = program.is_fine and cells.features.sample.weights is not None
        error = FLOAT_ERROR * np.sqrt(cells.features.rows if sums_weights else 1)
        # The integrals of a curve's basis take more steps than a short sum. An offset's rounding outweighs that.
        return error if program.is_fine or not program.shapes else ROUNDING

    def _priced_sizes(self, duals: np.ndarray) -> np.ndarray:
        """By column, the size of the terms that the duals charge to it."""
        columns = self.program.columns
        sizes = self.constraints.priced_sizes(duals, len(columns))
        features = np.abs(self.program.cells.extent).max(axis=0)[columns.cell]
        return sizes[:, 0] + (sizes[:, 1:] * features).sum(axis=1)

    def _is_rounding(self, reduced: np.ndarray, size: np.ndarray, natural: np.ndarray | float) -> np.ndarray:
        """Whether a reduced cost is zero up to the solver's tolerance. One that no constraint touches is exact."""
        allowed = np.maximum(NEGLIGIBLE * (size + FINE * natural), self.accuracy * (size + natural))
        return (size > 0) & (np.abs(reduced) <= allowed)

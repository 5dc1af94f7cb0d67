"""The sample's LP, with moments that may fail at a high price, so that every resample has a solution.

Its rows are the strata's shares, the constraints, and last the cost. A *certificate* y gives each a multiplier, that of
the cost being 1. Resamples move right-hand sides only, so each certificate found is dual feasible in the sample itself.
Where a resample does not fit, its certificate is a vertex plus a long ray, and tests that misfit.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.programs.constraints import Constraints, Triplets
from policybounds.programs.costs import Cost
from policybounds.programs.grouping.strata import Strata
from policybounds.solvers.builder import Builder
from policybounds.solvers.highs import Highs
from policybounds.solvers.linear import LinearProgram

# Of a failure as large as a moment, over the objective's size: above any multiplier that could give a useful limit.
PRICE = 1e3
# Loosening by this many standard errors only breaks ties, in favour of small multipliers.
TIE_BREAK = 1e-4
# A coefficient this small beside its row's largest is what a cancellation left.
_ROUNDING = 1e-10


class Solved(NamedTuple):
    certificate: np.ndarray
    value: float
    """The certificate's bound at the sample's own right-hand sides."""
    masses: np.ndarray
    auxiliary: np.ndarray
    failure: np.ndarray
    """The shift of the rows' ends at which this state would fit."""
    is_ray: bool
    """Whether some multiplier reaches the price of failing."""


@dataclass
class Elastic:
    """Strata with one atom only need no variable: their part is moved to the right-hand side.

    Parameters
    ----------
    size : the number of independent units in the sample.

    Attributes
    ----------
    rows : where the constraints stand in a certificate.
    is_noisy, has_choice : whether each constraint is a moment on masses, and whether any of those is a variable.
    costs : of the mass variables, at the cheapest `option` of each.
    units : about one standard error of each constraint; 0 for those that must hold exactly.
    """

    strata: Strata
    constraints: Constraints
    cost: Cost
    size: float

    def __post_init__(self) -> None:
        strata, constraints, moments = self.strata, self.constraints, self.strata.program.moments
        self.option, self.costs = strata.cheapest_options(self.cost.lines)
        variables = np.bincount(strata.stratum, minlength=len(strata))
        self._is_free, self._fixed = variables > 1, variables[strata.stratum] == 1
        self.rows = slice(int(self._is_free.sum()), -1)
        self._known = np.where(self._fixed, strata.shares[strata.stratum], 0.0)
        self._auxiliary_cost = np.zeros(len(constraints.lower))
        self._auxiliary_cost[: constraints.slots] = self.cost.parameters
        self._entries = row, variable, values = strata.entries(constraints)
        self._masses = Triplets(row, variable, (values * strata.features[strata.stratum[variable]]).sum(axis=1))
        self._points = np.flatnonzero(strata.is_point & ~self._fixed)
        self._starts = np.searchsorted(strata.stratum[self._points], np.flatnonzero(self._is_free))
        self.has_choice = np.bincount(row, ~self._fixed[variable], len(constraints)) > 0

        # A moment's size is that of its integrand, or else of its terms in θ.
        units = np.append(strata.program.domain.units, np.ones(len(constraints.lower) - constraints.slots))
        chance = moments.probabilities(strata.program.cells.shares)[moments.own_event()] if len(moments) else 1.0
        of_masses = _largest(row, self._masses.value, len(constraints))
        row, column, value = constraints.auxiliary
        of_others = _largest(row, value * units[column], len(constraints))
        self.is_noisy = (of_masses > 0) & (np.arange(len(constraints)) < len(moments))
        # A row that only sets a pool to zero, for a type that its level cannot have, may get any multiplier.
        self._can_be_tested = self.is_noisy[: len(moments)] | (moments.pool < 0)
        sizes = np.where(self.is_noisy[: len(moments)], of_masses[: len(moments)] * chance, of_others[: len(moments)])
        sizes[sizes == 0] = 1
        self.units = np.append(sizes / np.sqrt(self.size * chance), np.zeros(len(constraints) - len(moments)))
        self.scale = float(np.abs(np.append(self.costs, self._auxiliary_cost * units)).max(initial=0)) or 1.0
        # Coefficients that are rounding noise derail the solver. Certificates are checked with them all the same.
        value = np.where(np.abs(value) * units[column] < _ROUNDING * of_others[row], 0.0, value)
        # A pooled mean of latents is as large as the rows that it enters.
        np.maximum.at(units, column[pooled := (column >= constraints.slots) & (row < len(moments))], sizes[row[pooled]])
        self.linear = self._linear(Triplets(row, column, value), units, failure_units=sizes / PRICE)
        self.set_price(PRICE)

    @property
    def width(self) -> int:
        """The length of a certificate."""
        return len(self.linear.row_lower) + 1

    def set_price(self, price: float) -> None:
        """Of a failure as large as the moment itself, in multiples of the objective's size."""
        self.price = price
        self._prices = price * self.scale / (np.sqrt(self.size) * self.units[: len(self.strata.program.moments)])
        self._objective = np.concatenate([self.costs[~self._fixed], self._auxiliary_cost, self._prices, self._prices])
        self._room = np.append(np.zeros(self.rows.start), self.units * self.is_noisy)

    def solver(self) -> Highs:
        return Highs(self.linear)

    def solve(self, solver: Highs, shift: np.ndarray | None = None, loosening: float = 0.0) -> Solved | None:
        """With the rows' ends shifted, and noisy moments widened by some `units`. None if there is no optimum."""
        moved, room = 0 * self._room if shift is None else shift[:-1], loosening * self._room
        solver.move_rows(self.linear.row_lower + moved - room, self.linear.row_upper + moved + room)
        outcome = solver.minimise(self._objective)
        if outcome.status != "optimal" or outcome.x is None or outcome.duals is None:
            return None
        duals, x, first, count = outcome.duals, outcome.x, self.rows.start, len(self._prices)
        value = self._objective @ x + self.costs @ self._known - duals @ moved + np.abs(duals) @ room
        certificate, failure, masses = np.concatenate([duals, [1.0]]), np.zeros(self.width), self._known.copy()
        if first:
            # The solver may give an empty stratum any multiplier up to this one.
            row, variable, entry = self._masses
            reduced = self.costs - np.bincount(variable, duals[first + row] * entry, len(masses))
            certificate[:first] = np.minimum.reduceat(reduced[self._points], self._starts)
        failing = len(x) - 2 * count
        free = failing - len(self._auxiliary_cost)
        masses[~self._fixed] = x[:free]
        failure[first : first + count] = x[failing + count :] - x[failing : failing + count]
        is_ray = bool((2 * np.abs(duals[first : first + count]) > self._prices)[self._can_be_tested].any())
        return Solved(certificate, float(value), masses, x[free:failing], failure, is_ray)

    def _linear(self, auxiliary: Triplets, units: np.ndarray, failure_units: np.ndarray) -> LinearProgram:
        """Its variables are the free masses, the auxiliary ones, and each moment's failure on either side."""
        strata, constraints = self.strata, self.constraints
        row, variable, value = self._masses
        taken, is_open = np.bincount(row, value * self._known[variable], len(constraints)), ~self._fixed[variable]
        moments, shares = len(strata.program.moments), strata.shares[self._is_free]

        builder = Builder()
        masses = builder.variables(int((~self._fixed).sum()))
        others = builder.variables(len(units), constraints.lower, constraints.upper, units)
        shortfalls = builder.variables(moments, units=failure_units)
        excesses = builder.variables(moments, units=failure_units)
        totals = builder.rows(len(shares), low=shares, high=shares)
        rows = builder.rows(len(constraints), low=constraints.low - taken, high=constraints.high - taken)

        place, stratum_place = np.cumsum(~self._fixed) - 1, np.cumsum(self._is_free) - 1
        builder.entries(totals[stratum_place[strata.stratum[self._points]]], masses[place[self._points]], 1.0)
        builder.entries(rows[row[is_open]], masses[place[variable[is_open]]], value[is_open])
        builder.entries(rows[auxiliary.row], others[auxiliary.column], auxiliary.value)
        builder.entries(rows[:moments], shortfalls, 1.0)
        builder.entries(rows[:moments], excesses, -1.0)
        return builder.program()

    def slopes(self, state: Solved, cost_slopes: np.ndarray) -> sparse.csr_array:
        """How the sample's statistics move the right-hand sides, around a state: by row and statistic.

        The statistics are, for each stratum, its share and its sums of the continuous features about their means.
        This is the envelope theorem: masses and θ stay fixed while the probabilities that moments divide by move.
        """
        strata, program = self.strata, self.strata.program
        moments, cells, width = program.moments, program.cells, strata.features.shape[1]
        first, theta = self.rows.start, state.auxiliary
        parts = [(np.arange(first), width * np.flatnonzero(self._is_free), np.ones(first))]

        # A stratum's rows take its atoms in the same proportions as the state does.
        kernel = np.where(self._fixed, 1.0, np.minimum(state.masses / strata.shares[strata.stratum], 1.0))
        row, variable, values = self._entries
        everyone = np.arange(len(kernel))
        row = np.append(first + row, np.full(len(kernel), self.width - 1))
        variable, values = (
            np.append(variable, everyone),
            np.vstack([-values, self.cost.lines[self.option, strata.column]]),
        )
        stratum = strata.stratum[variable]
        values[:, 0] = (values * strata.features[stratum]).sum(axis=1) * self._fixed[variable]
        parts += [(row, width * stratum + k, values[:, k] * kernel[variable]) for k in range(width)]
        row, statistic, value = map(np.concatenate, zip(*parts, strict=True))
        direct = sparse.csr_array((value, (row, statistic)), shape=(self.width, width * len(strata)))

        entries, terms, chance = moments.entries, moments.parameter_entries, moments.probabilities(cells.shares)
        weighted = state.masses[:, None] * strata.features[strata.stratum]
        by_column = np.column_stack([np.bincount(strata.column, part, len(program.columns)) for part in weighted.T])
        on_theta = terms.value * theta[terms.slot]
        sums = np.append((entries.values * by_column[entries.column]).sum(axis=1), on_theta * cells.shares[terms.cell])
        row, event = first + np.append(entries.row, terms.row), np.append(entries.event, terms.event)
        by_event = sparse.csr_array((sums / chance[event] ** 2, (row, event)), shape=(self.width, len(chance)))
        members = sparse.csr_array(
            (np.ones(len(moments.event_cells[0])), moments.event_cells), shape=(len(chance), len(cells))
        )
        row = np.append(first + terms.row, np.full(len(cells), self.width - 1))
        value, cell = np.append(-on_theta / chance[terms.event], cost_slopes), np.append(terms.cell, range(len(cells)))
        by_cell = by_event @ members + sparse.csr_array(
            (value, (row, cell.astype(int))), shape=(self.width, len(cells))
        )
        # A cell with no atom has probability zero wherever this program holds.
        filled = np.unique(strata.stratum)
        of_cell = sparse.csr_array(
            (np.ones(len(filled)), (strata.cell[filled], width * filled)), shape=(len(cells), width * len(strata))
        )
        return sparse.csr_array(direct + by_cell @ of_cell)

    def total(self, state: Solved) -> float:
        """A state's cost, without the price of its failures."""
        return float(self.costs @ state.masses + self._auxiliary_cost @ state.auxiliary)


def _largest(row: np.ndarray, value: np.ndarray, rows: int) -> np.ndarray:
    largest = np.zeros(rows)
    np.maximum.at(largest, row, np.abs(value))
    return largest

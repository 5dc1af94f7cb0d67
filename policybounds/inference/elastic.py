"""The sample's LP, with moments that may fail at a high price, so that every resample has a solution.

Its rows are the strata's shares, the constraints, and last the cost. A *certificate* y gives each a multiplier, that of
the cost being 1. Resamples move right-hand sides only, so each certificate found is dual feasible in the sample itself.
Where a resample does not fit, its certificate is a vertex plus a long ray, and tests that misfit.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.envelopes.constraints import Constraints
from policybounds.envelopes.costs import Cost
from policybounds.envelopes.strata import Strata
from policybounds.solvers.highs import Highs
from policybounds.solvers.linear import LinearProgram

# A moment may fail at this many times the objective's size, for a failure as large as the moment itself.
PRICE = 1e3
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

    Attributes
    ----------
    matrix : by constraint and mass variable.
    costs : of the mass variables, at the cheapest `option` of each.
    units : about one standard error of each constraint; 0 for those that must hold exactly.
    """

    strata: Strata
    constraints: Constraints
    cost: Cost
    size: float

    def __post_init__(self) -> None:
        strata, constraints, program = self.strata, self.constraints, self.strata.program
        self.matrix = strata.matrix(constraints)
        self.option, self.costs = strata.cheapest_options(self.cost.lines)
        variables = np.bincount(strata.stratum, minlength=len(strata))
        self.is_free, self._fixed = variables > 1, variables[strata.stratum] == 1
        self.rows = slice(int(self.is_free.sum()), -1)
        """Where the constraints stand in a certificate."""
        self._points = np.flatnonzero(strata.is_point & ~self._fixed)
        self._starts = np.searchsorted(strata.stratum[self._points], np.flatnonzero(self.is_free))
        self._transposed = self.matrix[:, self._points].T.tocsr()
        self._known = np.where(self._fixed, strata.shares[strata.stratum], 0.0)
        self._auxiliary_cost = np.zeros(len(constraints.lower))
        self._auxiliary_cost[: constraints.slots] = self.cost.parameters

        moments, (row, column, value) = program.moments, constraints.auxiliary
        units = np.append(program.domain.units, np.ones(len(constraints.lower) - constraints.slots))
        chance = moments.probabilities(program.cells.shares)[moments.own_event()] if len(moments) else np.zeros(0)
        sizes = np.zeros(len(constraints))
        entries = self.matrix.tocoo()
        np.maximum.at(sizes, entries.row, np.abs(entries.data))
        sizes[: len(moments)] *= chance
        self.is_noisy = (sizes > 0) & (np.arange(len(sizes)) < len(moments))
        np.maximum.at(sizes, row, np.abs(value) * units[column] * (sizes[row] == 0))
        sizes = np.where(sizes > 0, sizes, 1.0)[: len(moments)]
        self.units = np.append(sizes / np.sqrt(self.size * chance), np.zeros(len(constraints) - len(moments)))
        self.scale = float(np.abs(np.append(self.costs, self._auxiliary_cost * units)).max(initial=0)) or 1.0
        self.price = PRICE

        count = len(moments)
        failures = sparse.eye_array(len(constraints), count)
        # Coefficients that are rounding noise derail the solver. Certificates are checked with them all the same.
        largest = np.zeros(len(constraints))
        np.maximum.at(largest, row, np.abs(value) * units[column])
        value = np.where(np.abs(value) * units[column] < _ROUNDING * largest[row], 0.0, value)
        auxiliary = sparse.csr_array((value, (row, column)), shape=(len(constraints), len(units)))
        free = np.flatnonzero(~self._fixed)
        shares = strata.membership[np.flatnonzero(self.is_free)][:, free]
        blocks = [[shares, None, None, None], [self.matrix[:, free], auxiliary, failures, -failures]]
        taken = self.matrix @ self._known
        # A mean of latents is as large as the rows that it enters.
        np.maximum.at(units, column[pooled := (column >= constraints.slots) & (row < count)], sizes[row[pooled]])
        self.linear = LinearProgram(
            sparse.csc_array(sparse.block_array(blocks)),
            np.append(strata.shares[self.is_free], constraints.low - taken),
            np.append(strata.shares[self.is_free], constraints.high - taken),
            np.concatenate([np.zeros(len(free)), constraints.lower, np.zeros(2 * count)]),
            np.concatenate([np.full(len(free), inf), constraints.upper, np.full(2 * count, inf)]),
            np.concatenate([np.ones(len(free)), units, sizes / PRICE, sizes / PRICE]),
        )

    @property
    def width(self) -> int:
        """The length of a certificate."""
        return len(self.linear.row_lower) + 1

    def solver(self) -> Highs:
        return Highs(self.linear)

    def solve(self, solver: Highs, shift: np.ndarray | None = None, loosening: float = 0.0) -> Solved | None:
        """With the rows' ends shifted, and noisy moments widened by some `units`. None if there is no optimum."""
        shift = np.zeros(self.width) if shift is None else shift
        room, count = np.zeros(self.width - 1), len(self.strata.program.moments)
        room[self.rows.start :] = loosening * self.units * self.is_noisy
        prices = self.price * self.scale / (np.sqrt(self.size) * self.units[:count])
        cost = np.concatenate([self.costs[~self._fixed], self._auxiliary_cost, prices, prices])
        solver.move_rows(self.linear.row_lower + shift[:-1] - room, self.linear.row_upper + shift[:-1] + room)
        outcome = solver.minimise(cost)
        if outcome.status != "optimal" or outcome.x is None or outcome.duals is None:
            return None
        duals, x = outcome.duals, outcome.x
        value = cost @ x + self.costs @ self._known - duals @ shift[:-1] + np.abs(duals) @ room
        certificate = np.append(duals, 1.0)
        if len(self._starts):
            # The solver may give an empty stratum any multiplier up to this one.
            reduced = self.costs[self._points] - self._transposed @ certificate[self.rows]
            certificate[: self.rows.start] = np.minimum.reduceat(reduced, self._starts)
        masses, free = self._known.copy(), len(x) - 2 * count - len(self._auxiliary_cost)
        masses[~self._fixed] = x[:free]
        failure = np.zeros(self.width)
        failure[self.rows.start :][:count] = x[len(x) - count :] - x[len(x) - 2 * count : len(x) - count]
        is_ray = bool((np.abs(certificate[self.rows][:count]) > prices / 2).any())
        return Solved(certificate, float(value), masses, x[free : len(x) - 2 * count], failure, is_ray)

    def slopes(self, state: Solved, cost_slopes: np.ndarray) -> sparse.csr_array:
        """How the sample's statistics move the right-hand sides, around a state: by row and statistic.

        The statistics are, for each stratum, its share and its sums of the continuous features about their means.
        This is the envelope theorem: masses and θ stay fixed while the probabilities that moments divide by move.
        """
        strata, program = self.strata, self.strata.program
        moments, cells, width = program.moments, program.cells, strata.features.shape[1]
        first, theta = self.rows.start, state.auxiliary
        parts = [(np.arange(first), width * np.flatnonzero(self.is_free), np.ones(first))]

        # A stratum's rows take its atoms in the same proportions as the state does.
        kernel = np.where(self._fixed, 1.0, np.minimum(state.masses / strata.shares[strata.stratum], 1.0))
        row, variable, values = strata.entries(self.constraints)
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

"""Programs with far more columns than rows, of which the solver gets only those that can lower the cost.

Each round solves the program on the columns so far, and prices all others under its multipliers. Those swing widely
from round to round, so columns are ranked by a mixture with the best multipliers so far (Wentges 1997).
"""

from dataclasses import replace
from time import monotonic
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.solvers.checks import Checks
from policybounds.solvers.highs import Highs
from policybounds.solvers.linear import LinearProgram, Outcome

# A column with fewer entries costs the simplex method too little to be worth leaving out.
_LEAST_ENTRIES = 3
# With fewer columns to leave out, in all or for each row, the rounds take longer than one solve.
_LEAST_COLUMNS, _LEAST_COLUMNS_A_ROW = 5000, 5
# The weight of the best multipliers so far.
_SMOOTHING = 0.8
# A reduced cost within this share of the largest multiplier's effect is rounding.
_ROUNDING = 1e-12


class Prices(NamedTuple):
    """Multipliers, with their value on the columns so far, and each column's reduced cost for one of its units."""

    duals: np.ndarray
    value: float
    reduced: np.ndarray

    def merit(self, mass: float) -> float:
        """About the bound that they prove, if the columns carry this much in all."""
        return self.value + mass * min(self.reduced.min(), 0.0)

    def towards(self, other: "Prices", weight: float) -> "Prices":
        return Prices(
            duals=(1 - weight) * self.duals + weight * other.duals,
            value=(1 - weight) * self.value + weight * other.value,
            reduced=(1 - weight) * self.reduced + weight * other.reduced,
        )


class Sifting:
    """One program, to be minimised under any number of costs. Columns that have entered stay for the next."""

    def __init__(self, program: LinearProgram) -> None:
        self._program = program
        self._units = np.ones(len(program.lower)) if program.units is None else program.units
        self._is_optional = _is_optional(program)
        optional = np.flatnonzero(self._is_optional)
        height = program.matrix.shape[0]
        self._random = np.random.default_rng(0)
        first = self._random.choice(optional, min(height, len(optional)), replace=False)
        self._columns = np.union1d(np.flatnonzero(~self._is_optional), first)
        self._solver: Highs | None = None

    @staticmethod
    def suits(program: LinearProgram) -> bool:
        least = max(_LEAST_COLUMNS, _LEAST_COLUMNS_A_ROW * program.matrix.shape[0])
        return len(program.lower) > least and bool(_is_optional(program).sum() > least)

    def minimise(self, cost: np.ndarray, time_limit: float = np.inf) -> Outcome:
        deadline = monotonic() + time_limit
        if self._solver is None:
            misses = self._least_misses(deadline)
            if monotonic() > deadline:
                return Outcome("stopped")
            if misses.status == "optimal" and misses.bound > self._program.tolerance:
                return Outcome("infeasible", duals=misses.duals, bound=np.inf)
            self._solver = Highs(self._program.with_columns(self._columns))
        outcome = self._rounds(self._solver, cost, np.zeros(0), deadline)
        return replace(outcome, x=self._on_all_columns(outcome.x), ray=self._on_all_columns(outcome.ray))

    def move_columns(self, columns: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        """Give new ends to some columns that do not start at zero, or have few entries."""
        all_lower, all_upper = self._program.lower.copy(), self._program.upper.copy()
        all_lower[columns], all_upper[columns] = lower, upper
        self._program = replace(self._program, lower=all_lower, upper=all_upper)
        if self._solver is not None:
            own = self._columns
            self._solver.move_columns(np.arange(len(own)), all_lower[own], all_upper[own])

    def _least_misses(self, deadline: float) -> Outcome:
        """Bring in columns until the rows can hold, by minimising how far they miss."""
        start = self._program.with_columns(self._columns)
        height = start.matrix.shape[0]
        steps = sparse.diags_array(Checks(start).row_units)
        misses = replace(
            start,
            matrix=sparse.hstack([steps, -steps], format="csc"),
            lower=np.zeros(2 * height),
            upper=np.full(2 * height, np.inf),
            units=np.ones(2 * height),
        )
        solver = Highs(misses.joined(start))
        return self._rounds(solver, np.zeros(len(self._units)), np.ones(2 * height), deadline)

    def _rounds(self, solver: Highs, cost: np.ndarray, leading_cost: np.ndarray, deadline: float) -> Outcome:
        """`leading_cost` is for variables of the solver's own, which come before the program's."""
        best: Prices | None = None
        while True:
            outcome = solver.minimise(np.append(leading_cost, cost[self._columns]), deadline - monotonic())
            if outcome.duals is None or outcome.status == "stopped":
                return outcome if best is None else replace(outcome, duals=best.duals)
            if outcome.x is None:
                # A ray that shows these columns to be too few also tells which others would help.
                prices = ranking = self._priced(np.zeros(len(cost)), outcome)
            else:
                prices = self._priced(cost, outcome)
                used = outcome.x[len(leading_cost) :] / self._units[self._columns]
                mass = float(used @ self._is_optional[self._columns])
                ranking = prices if best is None else prices.towards(best, _SMOOTHING)
                best = max(prices, ranking, best or prices, key=lambda candidate: candidate.merit(mass))
            entering = self._entering(prices, ranking, solver.checks.row_units)
            if not len(entering):
                return outcome
            if monotonic() > deadline:
                return Outcome("stopped", outcome.x, None if best is None else best.duals)
            solver.add_columns(self._program.with_columns(entering))
            self._columns = np.append(self._columns, entering)

    def _on_all_columns(self, values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else np.bincount(self._columns, values, len(self._units))

    def _priced(self, cost: np.ndarray, outcome: Outcome) -> Prices:
        assert outcome.duals is not None
        reduced = (cost - outcome.duals @ self._program.matrix) * self._units
        return Prices(outcome.duals, outcome.bound, reduced * self._is_optional)

    def _entering(self, prices: Prices, ranking: Prices, row_units: np.ndarray) -> np.ndarray:
        """The most promising of the columns that lower the cost, at most one for each row."""
        lowers_cost = prices.reduced < -_ROUNDING * np.abs(prices.duals * row_units).max()
        lowers_cost[self._columns] = False
        candidates = np.flatnonzero(lowers_cost)
        most = len(row_units)
        if len(candidates) <= most:
            return candidates
        # Many tie, and neighbours are nearly the same column, so ties are broken at random.
        candidates = self._random.permutation(candidates)
        return candidates[np.argpartition(ranking.reduced[candidates], most)[:most]]


def _is_optional(program: LinearProgram) -> np.ndarray:
    return (program.lower == 0) & (program.upper > 0) & (np.diff(program.matrix.indptr) >= _LEAST_ENTRIES)

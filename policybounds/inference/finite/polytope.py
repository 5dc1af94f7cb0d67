"""Lower bounds over a polytope that do not rest on the solver's word: each is recomputed from the multipliers."""

from math import inf

import numpy as np

from policybounds.inference.finite.cells import Rows
from policybounds.solvers.highs import Highs
from policybounds.solvers.linear import LinearProgram


class Polytope:
    """Some rows, and lower <= z <= upper.

    Attributes
    ----------
    is_empty : whether a solve has proven that it is.
    """

    def __init__(self, rows: Rows, lower: np.ndarray, upper: np.ndarray) -> None:
        binding = np.isfinite(rows.low) | np.isfinite(rows.high)
        self.rows = rows if binding.all() else Rows(*(part[binding] for part in rows))
        self.lower, self.upper = lower, upper
        is_blank = np.diff(self.rows.matrix.indptr) == 0
        self.is_empty = bool((is_blank & ((self.rows.low > 1e-12) | (self.rows.high < -1e-12))).any())
        self._solver: Highs | None = None

    def least(self, cost: np.ndarray, seconds: float = inf) -> float:
        if self.is_empty:
            return inf
        if self._solver is None:
            matrix, low, high = self.rows
            self._solver = Highs(LinearProgram(matrix.tocsc(), low, high, self.lower, self.upper))
        outcome = self._solver.minimise(cost, seconds)
        checks = self._solver.checks
        if outcome.status == "infeasible":
            self.is_empty = checks.proves_empty(outcome.duals)
            if self.is_empty:
                return inf
        elif outcome.duals is not None and (bound := checks.bound(cost, outcome.duals).value) > -inf:
            return bound
        return checks.bound(cost, np.zeros(len(self.rows.low))).value

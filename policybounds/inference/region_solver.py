"""Lower bounds over a polytope that do not rest on the solver's word: each is recomputed from the multipliers."""

from math import inf

import numpy as np

from policybounds.compiler.arrays import product
from policybounds.inference.region_cells import Rows
from policybounds.solvers.highs import Highs
from policybounds.solvers.linear import LinearProgram

# A reduced cost this small beside its terms is the solver's rounding. It matters only for an unbounded variable.
_ROUNDING = 1e-8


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
        self._transposed = self.rows.matrix.T
        self._sizes = abs(self._transposed)
        self._solver: Highs | None = None

    def least(self, cost: np.ndarray, seconds: float = inf) -> float:
        if self.is_empty:
            return inf
        if self._solver is None:
            matrix, low, high = self.rows
            self._solver = Highs(LinearProgram(matrix.tocsc(), low, high, self.lower, self.upper))
        outcome = self._solver.minimise(cost, seconds)
        if outcome.duals is not None and outcome.status == "infeasible":
            self.is_empty = self._proven(0 * cost, outcome.duals) > 1e-11 * (self._sizes @ np.abs(outcome.duals)).max()
            if self.is_empty:
                return inf
        elif outcome.duals is not None and (bound := self._proven(cost, outcome.duals)) > -inf:
            return bound
        return self._proven(cost, np.zeros(len(self.rows.low)))

    def _proven(self, cost: np.ndarray, duals: np.ndarray) -> float:
        side = np.where(duals > 0, self.rows.low, self.rows.high)
        duals = np.where(np.isfinite(side), duals, 0)
        reduced, size = cost - self._transposed @ duals, np.abs(cost) + self._sizes @ np.abs(duals)
        end = np.where(reduced > 0, self.lower, self.upper)
        is_rounding = np.isinf(end) & (np.abs(reduced) <= _ROUNDING * size + 1e-13 * size.max(initial=0) * (cost == 0))
        return float(product(duals, side).sum() + product(reduced, np.where(is_rounding, 0, end)).sum())

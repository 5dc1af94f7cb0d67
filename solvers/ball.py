"""A linear program in which some variables lie near a centre, by Clarabel's interior-point method."""

from threading import Event
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from policybounds.runtime import OutOfTime, check_time, seconds_to_cutoff
from policybounds.solvers.apart import waited_for
from policybounds.solvers.checks import Checks
from policybounds.solvers.linear import LinearProgram, Outcome

# An end this many units away would stall the method. Leaving it out only changes which multipliers are found.
_FAR = 1e6
# Clarabel's setup takes up to about this long, and holds Python's lock, so it cannot be broken off once it has begun.
_SETUP_SECONDS_AN_ENTRY = 4e-6
_SOLVED = ("Solved", "AlmostSolved")
_INFEASIBLE = ("PrimalInfeasible", "AlmostPrimalInfeasible")


class Ball:
    """Its outcomes are accurate to about 1e-8 and are not checked, so they prove nothing.

    Parameters
    ----------
    columns : the variables whose distance counts, in their own units.
    """

    def __init__(self, program: LinearProgram, columns: np.ndarray) -> None:
        checks, width = Checks(program), len(program.lower)
        self._units, self._row_units = checks.units, checks.row_units
        forms, low, high = checks.forms_in_units()
        equal = np.flatnonzero(low == high)
        above, below = (np.flatnonzero((low < high) & (np.abs(end) < _FAR)) for end in (low, high))
        self._form = np.concatenate([equal, above, below])
        self._sign = np.repeat([1.0, -1.0, 1.0], [len(equal), len(above), len(below)])
        self._matrix = sparse.diags_array(self._sign) @ forms[self._form]
        self._ends = np.concatenate([low[equal], -low[above], high[below]])
        self._cones = [clarabel.ZeroConeT(len(equal)), clarabel.NonnegativeConeT(len(above) + len(below))]
        self._chosen = sparse.eye_array(width, format="csr")[columns]

    def nearest(self) -> Outcome:
        """The point whose chosen variables are nearest to zero. If there is none, the duals are a ray."""
        squares = self._chosen.T @ self._chosen
        return self._solved(squares, np.zeros(len(self._units)), self._matrix, self._ends, self._cones)

    def minimise(self, cost: np.ndarray, centre: np.ndarray, radius: float) -> Outcome:
        """Over the points whose chosen variables lie within a radius of a centre."""
        width = len(self._units)
        matrix = sparse.vstack([self._matrix, sparse.csr_array((1, width)), self._chosen])
        ends = np.concatenate([self._ends, [radius], centre])
        cones = [*self._cones, clarabel.SecondOrderConeT(1 + len(centre))]
        return self._solved(sparse.csc_array((width, width)), cost * self._units, matrix, ends, cones)

    def _solved(self, squares: Any, cost: np.ndarray, matrix: Any, ends: np.ndarray, cones: list[Any]) -> Outcome:
        if seconds_to_cutoff() <= _SETUP_SECONDS_AN_ENTRY * matrix.nnz:
            raise OutOfTime
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        unit = float(np.abs(cost).max()) or 1.0
        arrays = sparse.csc_matrix(squares), cost / unit, sparse.csc_matrix(matrix), ends
        solver, is_cancelled = clarabel.DefaultSolver(*arrays, cones, settings), Event()
        solver.set_termination_callback(lambda _progress: is_cancelled.is_set())
        check_time()
        solution = waited_for(solver.solve, cancel=is_cancelled.set)
        check_time()
        status, height = str(solution.status), len(self._row_units)
        by_form = -unit * self._sign * np.array(solution.z[: len(self._form)])
        duals = np.bincount(self._form, by_form, height)[:height] / self._row_units
        if status in _SOLVED:
            return Outcome("optimal", np.array(solution.x) * self._units, duals)
        return Outcome("infeasible", duals=duals) if status in _INFEASIBLE else Outcome("stopped")

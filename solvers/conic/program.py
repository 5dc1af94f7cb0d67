"""A linear program's rows as cones, to which each solve adds its own."""

from functools import partial
from math import inf
from threading import Event
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from policybounds.runtime import check_time
from policybounds.solvers.apart import in_own_process, waited_for
from policybounds.solvers.checks import Checks
from policybounds.solvers.conic import standalone
from policybounds.solvers.linear import LinearProgram, Outcome

# Clarabel's setup holds Python's lock, so no clock and no Ctrl-C can break it off. With more entries than this it can
# take over a third of a second.
_QUICK_ENTRIES = 200_000
_SOLVED = ("Solved", "AlmostSolved")
_UNFINISHED = ("MaxIterations", "MaxTime", "InsufficientProgress")
_INFEASIBLE = ("PrimalInfeasible", "AlmostPrimalInfeasible")


class Cones(NamedTuple):
    """Each run of `rows` entries of offsets + forms @ (x / units) lies in a cone of this kind."""

    kind: Literal["second order", "exponential"]
    rows: int
    forms: sparse.csr_array
    offsets: np.ndarray


class ConicProgram:
    """Its outcomes are accurate to about 1e-8 and are not checked, so they prove nothing.

    A solve that stalls or runs out of time gives its last point, which need not meet the rows.

    Parameters
    ----------
    far : ends that are this many units away are left out.

    Attributes
    ----------
    units : each variable's natural size.
    """

    def __init__(self, program: LinearProgram, far: float = inf) -> None:
        check_time()
        checks = Checks(program)
        self.units, self._row_units = checks.units, checks.row_units
        forms, low, high = checks.forms_in_units()
        equal = np.flatnonzero(low == high)
        above, below = (np.flatnonzero((low < high) & (np.abs(end) < far)) for end in (low, high))
        self._form = np.concatenate([equal, above, below])
        self._sign = np.repeat([1.0, -1.0, 1.0], [len(equal), len(above), len(below)])
        check_time()
        self._matrix = sparse.diags_array(self._sign) @ forms[self._form]
        self._ends = np.concatenate([low[equal], -low[above], high[below]])
        self._cones = [("zero", len(equal)), ("nonnegative", len(above) + len(below))]

    def least_squares(self, forms: sparse.csr_array) -> Outcome:
        """Of forms @ (x / units). If there is no point, the duals are a ray."""
        return self._solved(forms.T @ forms, np.zeros(len(self.units)), self._matrix, self._ends, self._cones, inf)

    def minimise(self, cost: np.ndarray, within: Cones, time_limit: float = inf) -> Outcome:
        width, count = len(self.units), len(within.offsets) // within.rows
        matrix = sparse.vstack([self._matrix, -within.forms])
        ends = np.append(self._ends, within.offsets)
        cones = self._cones + [(within.kind, within.rows)] * count
        return self._solved(sparse.csc_array((width, width)), cost * self.units, matrix, ends, cones, time_limit)

    def _solved(
        self, squares: Any, cost: np.ndarray, matrix: Any, ends: np.ndarray, cones: list[Any], time_limit: float
    ) -> Outcome:
        unit = float(np.abs(cost).max()) or 1.0
        arrays = sparse.csc_matrix(squares), cost / unit, sparse.csc_matrix(matrix), ends
        arguments = arrays, cones, max(time_limit, 0.0)
        check_time()
        if matrix.nnz > _QUICK_ENTRIES:
            status, x, multipliers = in_own_process(standalone.__file__, arguments)
        else:
            stop = Event()
            status, x, multipliers = waited_for(partial(standalone.solve, *arguments, stop.is_set), cancel=stop.set)
        check_time()
        height = len(self._row_units)
        by_form = -unit * self._sign * multipliers[: len(self._form)]
        duals = np.bincount(self._form, by_form, height)[:height] / self._row_units
        if status in _SOLVED:
            return Outcome("optimal", x * self.units, duals)
        if status in _INFEASIBLE:
            return Outcome("infeasible", duals=duals)
        return Outcome("stopped", x * self.units if status in _UNFINISHED else None)

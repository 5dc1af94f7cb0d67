"""Checks of what a solver says about a linear program: its point, its ray and its multipliers."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.solvers.linear import LinearProgram

# No row can be asked to hold more exactly than this share of its terms, whatever the program's tolerance.
_ROW_ROUNDING = 1e-14
# A reduced cost this small beside its terms is zero, as far as floating point can tell.
_COST_ROUNDING = 1e-13
# Along an unbounded direction, a slope this small beside its terms is the solver's tolerance.
_FLAT = 1e-9


class DualBound(NamedTuple):
    """A lower bound on a minimum, and the size of the terms that it adds up."""

    value: float
    size: float


class Checks:
    """The checks for one program.

    Attributes
    ----------
    units, row_units : each column's natural size, and each row's largest coefficient in those units.
    """

    def __init__(self, program: LinearProgram) -> None:
        self.program = program
        matrix = program.matrix
        self.units = np.ones(matrix.shape[1]) if program.units is None else program.units
        self._column = np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))
        self.row_units = np.zeros(matrix.shape[0])
        np.maximum.at(self.row_units, matrix.indices, np.abs(matrix.data) * self.units[self._column])
        for side in (program.row_lower, program.row_upper):
            is_blank = (self.row_units == 0) & np.isfinite(side)
            self.row_units[is_blank] = np.abs(side[is_blank])
        self.row_units[self.row_units == 0] = 1

    def forms_in_units(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """The rows and then the variables, as forms of size 1 in x / units; and their lower and upper ends."""
        program = self.program
        rows = sparse.diags_array(1 / self.row_units) @ program.matrix @ sparse.diags_array(self.units)
        forms = sparse.vstack([rows, sparse.eye_array(len(program.lower))], format="csr")
        units = np.append(self.row_units, self.units)
        low, high = np.append(program.row_lower, program.lower), np.append(program.row_upper, program.upper)
        return forms, low / units, high / units

    def point(self, x: np.ndarray) -> np.ndarray | None:
        """The point, moved within the columns' ends, if it then meets every row within the program's tolerance."""
        program = self.program
        x = np.clip(x, program.lower, program.upper)
        if program.integer is not None:
            x = np.where(program.integer, x.round(), x)
        activity = program.matrix @ x
        violation = np.maximum(program.row_lower - activity, activity - program.row_upper)
        allowed = program.tolerance * self.row_units
        if not (violation <= allowed).all():
            allowed = allowed + max(program.tolerance, _ROW_ROUNDING) * (self._magnitudes @ np.abs(x))
        return x if (violation <= allowed).all() else None

    def ray(self, direction: np.ndarray, cost: np.ndarray) -> np.ndarray | None:
        """The direction, less its moves towards finite ends, if it then lowers the cost and no row stops it."""
        program = self.program
        is_stopped = np.isfinite(np.where(direction > 0, program.upper, program.lower))
        direction = np.where(is_stopped, 0.0, direction)
        length = np.abs(direction / self.units).max(initial=0)
        # Entries that are the solver's rounding would be the whole of some row's terms.
        direction = np.where(np.abs(direction / self.units) > _COST_ROUNDING * length, direction, 0.0)
        change = program.matrix @ direction
        moves = np.abs(change) > _FLAT * (self._magnitudes @ np.abs(direction))
        meets_row = moves & np.isfinite(np.where(change > 0, program.row_upper, program.row_lower))
        falls = cost @ direction < -_COST_ROUNDING * (np.abs(cost) @ np.abs(direction))
        return direction / length if falls and not meets_row.any() else None

    def bound(self, cost: np.ndarray, duals: np.ndarray) -> DualBound:
        """The lower bound on the cost that any multipliers of the rows prove, by weak duality."""
        program, matrix = self.program, self.program.matrix
        side = np.where(duals > 0, program.row_lower, program.row_upper)
        is_usable = np.isfinite(side)
        duals = np.where(is_usable, duals, 0.0)
        priced = matrix.data * duals[matrix.indices]
        reduced = cost - np.bincount(self._column, priced, len(cost))
        size = np.abs(cost) + np.bincount(self._column, np.abs(priced), len(cost))
        end = np.where(reduced > 0, program.lower, program.upper)
        rounding = np.where(np.isfinite(end), _COST_ROUNDING, _FLAT) * size
        # Multipliers that should be zero come back as the rounding of the others.
        rounding += _COST_ROUNDING * (size * self.units).max(initial=0) / self.units * (cost == 0)
        counts = np.abs(reduced) > rounding
        on_hulls = []
        for hull in program.hulls:
            counts[hull.columns] = False
            on_hulls.append(hull.corners.cheapest(reduced[hull.columns], 1).totals)
        terms = np.concatenate([duals[is_usable] * side[is_usable], reduced[counts] * end[counts], *on_hulls])
        return DualBound(value=float(terms.sum()), size=float(np.abs(terms).sum()))

    def proves_empty(self, ray: np.ndarray | None) -> bool:
        """Whether the multipliers put a positive bound on a cost of zero, which no point can meet (Farkas)."""
        if ray is None:
            return False
        bound = self.bound(np.zeros(len(self.units)), ray)
        return bound.value > _COST_ROUNDING * bound.size

    @cached_property
    def _magnitudes(self) -> sparse.csc_array:
        return abs(self.program.matrix)

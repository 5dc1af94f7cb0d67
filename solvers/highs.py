"""HiGHS, through highspy: scaled on the way in, checked on the way out."""

from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

import highspy
import numpy as np

from policybounds.errors import SolverError
from policybounds.runtime import check_time, seconds_to_cutoff
from policybounds.solvers.apart import waited_for
from policybounds.solvers.checks import Checks
from policybounds.solvers.linear import LinearProgram, Outcome

_Status = highspy.HighsModelStatus
_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-10,
    "mip_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
    "mip_rel_gap": 1e-9,
    "mip_abs_gap": 1e-10,
}
# Presolve costs more than it saves on small programs, and overruns time limits on wide ones.
_PRESOLVE_ROWS = 2000
# From this many rows, a start without a basis is several times faster by the interior-point method, and more stable.
_INTERIOR_ROWS = 3000
# "choose" is the simplex method for an LP, and leaves a MILP its integers.
_PRIMAL_SIMPLEX = {"solver": "choose", "simplex_strategy": 4}
_DUAL_SIMPLEX = {"solver": "choose", "simplex_strategy": 1}
_INTERIOR_POINT: dict[str, Any] = {"solver": "ipm"}
_WARM_ITERATIONS = 3000
# A simplex method that takes more steps than these, and these for each row and column, has stalled, maybe for ever.
_STALLED_STEPS, _STALLED_STEPS_EACH = 10_000, 10
# With fewer rows times entries than this, a solve takes a tenth of a second or so.
_QUICK_WORK = 1e7
# HiGHS's tolerances are absolute. A program that needs finer ones is magnified, at most so far that they meet rounding.
_MOST_MAGNIFICATION = 1e5


def feasibility(program: LinearProgram) -> float:
    """How far HiGHS may leave a variable or a row beyond its ends, in its own units."""
    usual = _OPTIONS["primal_feasibility_tolerance"]
    return float(min(max(program.tolerance, usual / _MOST_MAGNIFICATION), usual))


def _run_apart(highs: Any) -> None:
    """As highspy's own `startSolve`, which allows only one such thread in a process."""
    highs.run()
    # Its callbacks refer to it, and would keep its memory from being freed.
    highs.HandleUserInterrupt = False
    # On Windows, a thread that ends with its scheduler alive can deadlock.
    highspy.Highs.resetThreadScheduler(False)


class Highs:
    """One program, to be minimised under any number of costs. Each solve starts from the last basis.

    Attributes
    ----------
    checks : those of the program as it stands.
    """

    def __init__(self, program: LinearProgram, magnifies: bool = True, seeks_rays: bool = True) -> None:
        matrix = program.matrix
        rows, columns = matrix.shape
        self.checks, self._indices = Checks(program), np.arange(columns, dtype=np.int32)
        self._magnification = _OPTIONS["primal_feasibility_tolerance"] / feasibility(program) if magnifies else 1.0
        self._units = self.checks.units / self._magnification
        self._row_units = self.checks.row_units / self._magnification
        values = matrix.data * np.repeat(self._units, np.diff(matrix.indptr))
        if not np.isfinite(values).all():
            raise SolverError("A constraint has a coefficient that is not finite.")
        self._is_mixed = program.integer is not None and bool(program.integer.any())

        self._iterations, self._has_basis, self._seeks_rays = 0, False, seeks_rays
        self._highs: Any = highspy.Highs()
        self._is_large = rows >= _INTERIOR_ROWS and not self._is_mixed
        self._set(_OPTIONS | _INTERIOR_POINT if self._is_large else _OPTIONS)
        self._allow_a_cold_start()
        if rows < _PRESOLVE_ROWS and not self._is_mixed:
            self._highs.setOptionValue("presolve", "off")
        load: Any = self._highs.passModel
        loaded = load(
            *(columns, rows, len(values), highspy.MatrixFormat.kColwise, highspy.ObjSense.kMinimize, 0.0),
            *(np.zeros(columns), program.lower / self._units, program.upper / self._units),
            *(program.row_lower / self._row_units, program.row_upper / self._row_units),
            *(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)),
            values / self._row_units[matrix.indices],
            (np.zeros(columns) if program.integer is None else program.integer).astype(np.int32),
        )
        # After a failed load, run() would report success on an empty program.
        self._is_loaded = loaded != highspy.HighsStatus.kError

    def minimise(self, cost: np.ndarray, time_limit: float = np.inf) -> Outcome:
        if not np.isfinite(cost).all():
            raise SolverError("A cost is not finite.")
        if not self._is_loaded:
            return Outcome("stopped")
        # HiGHS does not solve a program without variables.
        if not len(cost) and self.checks.point(cost) is not None:
            return Outcome("optimal", cost, np.zeros(len(self._row_units)), bound=0.0)
        check_time()
        time_limit = min(time_limit, seconds_to_cutoff())
        deadline = monotonic() + time_limit
        outcome = self._minimise(cost, time_limit)
        if outcome.status == "stopped":
            check_time()
        if self._magnification == 1 or outcome.status in ("optimal", "unbounded") or monotonic() > deadline:
            return outcome
        if outcome.status == "infeasible" and self.checks.proves_empty(outcome.duals):
            return outcome
        # Magnified, rounding in the program's own numbers can defeat the solver. Plain multipliers still give a bound.
        return Highs(self.checks.program, magnifies=False).minimise(cost, deadline - monotonic())

    def _minimise(self, cost: np.ndarray, time_limit: float) -> Outcome:
        scaled = cost * self._units
        unit = (float(np.abs(scaled).max(initial=0)) or 1.0) / self._magnification
        highs = self._highs
        highs.changeColsCost(len(scaled), self._indices, scaled / unit)
        # HiGHS counts its limit over all the solves of one object.
        highs.setOptionValue("time_limit", highs.getRunTime() + max(time_limit, 1e-3))
        outcome = self._run(cost, unit)
        # A warm start can stall, and nearly parallel rows can defeat one method and not the other.
        methods = [_DUAL_SIMPLEX, _PRIMAL_SIMPLEX]
        if self._is_large and highs.getOptionValue("solver")[1] != _INTERIOR_POINT["solver"]:
            methods.insert(0, _INTERIOR_POINT)
        for method in methods:
            if outcome.status != "stopped" or highs.getModelStatus() == _Status.kTimeLimit:
                break
            check_time()
            highs.clearSolver()
            self._allow_a_cold_start()
            self._set(method)
            retried = self._run(cost, unit)
            outcome = outcome if retried.status == "stopped" and retried.duals is None else retried
        if outcome.status == "optimal" and not self._is_mixed:
            # The basis stays feasible under a new cost. Where that start stalls, a fresh one is faster.
            self._iterations = max(self._iterations, highs.getInfo().simplex_iteration_count)
            self._has_basis = True
            self._set(_PRIMAL_SIMPLEX)
            highs.setOptionValue("simplex_iteration_limit", 1000 + min(self._iterations, _WARM_ITERATIONS))
        return outcome

    def move_rows(self, lower: np.ndarray, upper: np.ndarray) -> None:
        """Give the rows new ends. The basis stays dual feasible, so the next solve is a short dual simplex."""
        self.checks.program = replace(self.checks.program, row_lower=lower, row_upper=upper)
        rows = np.arange(len(lower), dtype=np.int32)
        self._highs.changeRowsBounds(len(rows), rows, lower / self._row_units, upper / self._row_units)
        self._go_on_by_dual_simplex()

    def move_columns(self, columns: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        """Give some columns new ends."""
        program = self.checks.program
        all_lower, all_upper = program.lower.copy(), program.upper.copy()
        all_lower[columns], all_upper[columns] = lower, upper
        self.checks.program = replace(program, lower=all_lower, upper=all_upper)
        self._highs.changeColsBounds(len(all_lower), self._indices, all_lower / self._units, all_upper / self._units)
        self._go_on_by_dual_simplex()

    def add_columns(self, added: LinearProgram) -> None:
        """They start at zero, so the basis stays feasible. HiGHS keeps the rows' scales that it has."""
        matrix, count = added.matrix, len(added.lower)
        self.checks = Checks(self.checks.program.joined(added))
        self._units = self.checks.units / self._magnification
        self._indices = np.arange(len(self._units), dtype=np.int32)
        units = self._units[-count:]
        values = matrix.data * np.repeat(units, np.diff(matrix.indptr)) / self._row_units[matrix.indices]
        self._highs.addCols(
            *(count, np.zeros(count), added.lower / units, added.upper / units),
            *(len(values), matrix.indptr[:-1].astype(np.int32), matrix.indices.astype(np.int32), values),
        )

    def _set(self, options: dict[str, Any]) -> None:
        for name, value in options.items():
            self._highs.setOptionValue(name, value)

    def _allow_a_cold_start(self) -> None:
        steps = _STALLED_STEPS + _STALLED_STEPS_EACH * sum(self.checks.program.matrix.shape)
        self._highs.setOptionValue("simplex_iteration_limit", highspy.kHighsIInf if self._is_mixed else steps)

    def _go_on_by_dual_simplex(self) -> None:
        if self._has_basis or not self._is_large:
            self._set(_DUAL_SIMPLEX)

    def _solve(self) -> None:
        highs, matrix = self._highs, self.checks.program.matrix
        if not self._is_mixed and matrix.shape[0] * matrix.nnz < _QUICK_WORK:
            highs.run()
            return
        highs.HandleUserInterrupt = True
        waited_for(partial(_run_apart, highs), cancel=self._abandon)

    def _abandon(self) -> None:
        """Presolve heeds neither limits nor interrupts, so the solve may go on, and its object is of no more use."""
        self._highs.cancelSolve()
        self._highs, self._is_loaded = highspy.Highs(), False

    def _ray_from_misses(self) -> np.ndarray | None:
        """The multipliers at the least total miss of the rows. HiGHS would seek a ray by the simplex method."""
        program = self.checks.program
        misses = program.misses(self.checks.row_units)
        cost = np.append(np.zeros(len(program.lower)), np.ones(len(misses.lower)))
        seconds = self._highs.getOptionValue("time_limit")[1] - self._highs.getRunTime()
        return Highs(program.joined(misses), seeks_rays=False).minimise(cost, seconds).duals

    def _run(self, cost: np.ndarray, unit: float) -> Outcome:
        highs = self._highs
        self._solve()
        status = highs.getModelStatus()
        if status == _Status.kUnboundedOrInfeasible:
            highs.setOptionValue("presolve", "off")
            self._solve()
            status = highs.getModelStatus()
        if status == _Status.kInfeasible and self._is_large and not highs.getDualRayExist()[1]:
            return Outcome("infeasible", duals=self._ray_from_misses() if self._seeks_rays else None, bound=np.inf)
        if status == _Status.kInfeasible:
            _, found, ray = (None, False, None) if self._is_mixed else highs.getDualRay()
            return Outcome("infeasible", duals=np.asarray(ray) / self._row_units if found else None, bound=np.inf)
        solution = highs.getSolution()
        x = self.checks.point(np.array(solution.col_value) * self._units) if solution.value_valid else None
        if status == _Status.kUnbounded:
            # The warm primal simplex says this of a variable whose end is merely far.
            _, found, direction = (None, False, None) if self._is_mixed else highs.getPrimalRay()
            ray = self.checks.ray(np.asarray(direction) * self._units, cost) if found else None
            if ray is None:
                return Outcome("stopped", x)
            return Outcome("unbounded", None if x is None else x + ray, ray=ray)
        solved = status == _Status.kOptimal and x is not None
        if self._is_mixed:
            bound = highs.getInfo().mip_dual_bound * unit if solved or status == _Status.kTimeLimit else -np.inf
            return Outcome("optimal" if solved else "stopped", x, bound=bound)
        duals = np.array(solution.row_dual) * unit / self._row_units if solution.dual_valid else None
        if not solved:
            return Outcome("stopped", x, duals)
        return Outcome("optimal", x, duals, highs.getObjectiveValue() * unit)

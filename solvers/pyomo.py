"""Pyomo: programs as models, and any solver that it drives."""

from dataclasses import replace
from math import ceil, inf, isfinite
from subprocess import TimeoutExpired
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.errors import ApplicationError, PyomoException
from pyomo.common.log import LoggingIntercept
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.opt import SolverStatus, TerminationCondition

from policybounds.errors import SolverError
from policybounds.runtime import check_time
from policybounds.solvers.checks import Checks
from policybounds.solvers.linear import NamedProgram
from policybounds.solvers.scaled import Scaled

# What most solvers promise of a solution, and about what they print of it.
_THEIR_TOLERANCE = 1e-6
_UNBOUNDED = (TerminationCondition.unbounded, TerminationCondition.infeasibleOrUnbounded)


def to_model(named: NamedProgram) -> Any:
    """A ConcreteModel with one Var for each name, `constraints` and `objective`.

    Labelled variables that had to be scaled have a twin in their own units, under the name that was asked for. An
    objective that had to be scaled is inactive, and the solver gets `objective_in_units`.
    """
    scaled = Scaled.of(named)
    has_twin = {
        name: labels and (scaled.units[columns] != 1).any() for name, (columns, labels) in named.variables.items()
    }
    renamed = {f"{name}_in_units" if has_twin[name] else name: entry for name, entry in named.variables.items()}
    model, variables = _model(replace(named, program=scaled.program, cost=scaled.cost, variables=renamed))
    for name, (columns, labels) in named.variables.items():
        if labels and has_twin[name]:
            model.add_component(name, twin := pyo.Var(labels))
            for label, column in zip(labels, columns, strict=True):
                model.constraints.add(twin[label] == float(scaled.units[column]) * variables[column])
    if scaled.cost_unit != 1:
        model.objective.deactivate()
        in_units = model.objective.expr / scaled.cost_unit
        model.objective_in_units = pyo.Objective(expr=in_units, sense=model.objective.sense)
    return model


def solver_named(name: str) -> Any:
    # SCIP's and Gurobi's Python packages go by other names than their executables.
    for known in (name, f"{name}_direct"):
        if known in pyo.SolverFactory and (solver := pyo.SolverFactory(known)).available(exception_flag=False):
            return solver
    raise SolverError(f'Pyomo has no solver "{name}" here. Install it; for SCIP, install policybounds[scip].')


def least_found(named: NamedProgram, solver: Any, time_limit: float) -> float:
    """The objective at the solver's point, negated if the program maximises.

    It is inf unless there is a point that meets the constraints, and -inf if the solver reports no lower limit.
    """
    scaled = Scaled.of(named)
    cost = -scaled.cost if named.maximise else scaled.cost
    unit = float(np.abs(cost).max(initial=0)) or 1.0
    model, variables = _model(replace(named, program=scaled.program, cost=cost / unit, maximise=False))
    # Some solvers take whole seconds only.
    limit = {"timelimit": max(ceil(time_limit), 1)} if isfinite(time_limit) else {}
    # Pyomo logs a stop at a limit as a warning or an error. Here it is an ordinary outcome, which the status reports.
    with LoggingIntercept(module="pyomo"):
        try:
            results = solver.solve(model, load_solutions=False, **limit)
        except (ApplicationError, PyomoException, TimeoutExpired):
            return inf
        if results.solver.termination_condition in _UNBOUNDED:
            return -inf
        if not len(results.solution):
            return inf
        # Pyomo refuses to load the point of a solver that gave up. The check below decides whether it is of use.
        results.solver.status = SolverStatus.ok
        model.solutions.load_from(results)
    found = np.array([variable.value for variable in variables])
    point = Checks(replace(scaled.program, tolerance=_THEIR_TOLERANCE)).point(found)
    return inf if point is None else float(cost @ point)


def _model(named: NamedProgram) -> tuple[Any, list[Any]]:
    """The model, and its variable for each column."""
    program, model = named.program, pyo.ConcreteModel()
    variables: list[Any] = [None] * len(program.lower)
    for name, (columns, labels) in named.variables.items():
        index = labels or range(len(columns))
        model.add_component(name, block := pyo.Var(index, dense=False))
        for label, column in zip(index, columns.tolist(), strict=True):
            check_time()
            variables[column] = block[label]
            if program.integer is not None and program.integer[column]:
                block[label].domain = pyo.Binary
            block[label].bounds = _ends(program.lower[column], program.upper[column])
            # A solver returns nothing for a variable that no row or cost mentions.
            block[label].value = float(np.clip(0, program.lower[column], program.upper[column]))

    def linear(columns: np.ndarray, values: np.ndarray) -> Any:
        return LinearExpression(
            [MonomialTermExpression((v, variables[c])) for c, v in zip(columns.tolist(), values.tolist(), strict=True)]
        )

    model.constraints, matrix = pyo.ConstraintList(), program.matrix.tocsr()
    for row, (start, stop) in enumerate(zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True)):
        check_time()
        low, high = _ends(program.row_lower[row], program.row_upper[row])
        if matrix.data[start:stop].any() and (low, high) != (None, None):
            body = linear(matrix.indices[start:stop], matrix.data[start:stop])
            model.constraints.add(body == low if low == high else (low, body, high))
    model.objective = pyo.Objective(
        expr=linear(np.arange(len(variables)), named.cost), sense=pyo.maximize if named.maximise else pyo.minimize
    )
    return model, variables


def _ends(low: float, high: float) -> tuple[float | None, float | None]:
    return float(low) if isfinite(low) else None, float(high) if isfinite(high) else None

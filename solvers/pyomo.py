"""Pyomo: programs as models, and any solver that it drives."""

from math import inf, isfinite
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.opt import TerminationCondition

from policybounds.errors import SolverError
from policybounds.solvers.linear import NamedProgram


def to_model(named: NamedProgram) -> Any:
    """A ConcreteModel with one Var for each name, `constraints` and `objective`."""
    program, model = named.program, pyo.ConcreteModel()
    variables: list[Any] = [None] * len(program.lower)
    for name, (columns, labels) in named.variables.items():
        index = labels or range(len(columns))
        model.add_component(name, block := pyo.Var(index))
        for label, column in zip(index, columns.tolist(), strict=True):
            variables[column] = block[label]
            if program.integer is not None and program.integer[column]:
                block[label].domain = pyo.Binary
            block[label].bounds = _ends(program.lower[column], program.upper[column])

    def linear(columns: np.ndarray, values: np.ndarray) -> Any:
        return LinearExpression(
            [MonomialTermExpression((v, variables[c])) for c, v in zip(columns.tolist(), values.tolist(), strict=True)]
        )

    model.constraints, matrix = pyo.ConstraintList(), program.matrix.tocsr()
    for row, (start, stop) in enumerate(zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True)):
        size = np.abs(matrix.data[start:stop]).max(initial=0)
        if size and (ends := _ends(program.row_lower[row] / size, program.row_upper[row] / size)) != (None, None):
            body = linear(matrix.indices[start:stop], matrix.data[start:stop] / size)
            model.constraints.add(body == ends[0] if ends[0] == ends[1] else (ends[0], body, ends[1]))
    model.objective = pyo.Objective(
        expr=linear(np.arange(len(variables)), named.cost), sense=pyo.maximize if named.maximise else pyo.minimize
    )
    return model


def solve(named: NamedProgram, solver: str, time_limit: float) -> tuple[float, float]:
    """The solver's bound on the optimum and its best value, both as for a minimum: negated if the program maximises."""
    # SCIP's and Gurobi's Python packages go by other names than their executables.
    candidates = (pyo.SolverFactory(name) for name in (solver, f"{solver}_direct") if name in pyo.SolverFactory)
    engine = next((candidate for candidate in candidates if candidate.available(exception_flag=False)), None)
    if engine is None:
        raise SolverError(f'Pyomo has no solver "{solver}" here. Install it; for SCIP, install policybounds[scip].')
    # Solvers' tolerances are absolute, so they get costs of size 1.
    unit = float(np.abs(named.cost).max(initial=0)) or 1.0
    minimum = NamedProgram(named.program, named.cost * (-1 if named.maximise else 1) / unit, False, named.variables)
    limit = {"timelimit": max(time_limit, 1)} if isfinite(time_limit) else {}
    results = engine.solve(to_model(minimum), load_solutions=False, **limit)
    condition, problem = results.solver.termination_condition, results.problem
    if condition in (TerminationCondition.unbounded, TerminationCondition.infeasibleOrUnbounded):
        return -inf, -inf if condition == TerminationCondition.unbounded else inf
    if condition not in (TerminationCondition.optimal, TerminationCondition.maxTimeLimit):
        raise SolverError(f'"{solver}" ended with "{condition}".')
    bound, value = (
        default if end is None else float(end)
        for end, default in ((problem.lower_bound, -inf), (problem.upper_bound, inf))
    )
    if condition == TerminationCondition.optimal and named.program.integer is None:
        bound = value
    return min(bound, value) * unit, value * unit


def _ends(low: float, high: float) -> tuple[float | None, float | None]:
    return float(low) if isfinite(low) else None, float(high) if isfinite(high) else None

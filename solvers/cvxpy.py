"""CVXPY: programs as problems."""

from typing import Any

import cvxpy as cp
import numpy as np

from policybounds.solvers.linear import NamedProgram
from policybounds.solvers.scaled import Scaled


class ProblemInUnits(cp.Problem):
    """Its solver gets the objective in units of its own size. Values and multipliers come back in the user's."""

    def __init__(self, objective: Any, constraints: list[Any], unit: float) -> None:
        super().__init__(objective, constraints)
        self.unit = unit

    def solve(self, *arguments: Any, **options: Any) -> Any:
        in_units = cp.Problem(self.objective / self.unit, self.constraints)
        in_units.solve(*arguments, **options)
        solution = in_units.solution
        solution.dual_vars = {key: self.unit * dual for key, dual in solution.dual_vars.items()}
        self.unpack(solution)
        return self.value


def to_problem(named: NamedProgram) -> Any:
    """A Problem with one Variable for each name. Labelled ones that had to be scaled have a twin in their own units."""
    scaled = Scaled.of(named)
    program, parts, order, twins = scaled.program, [], [], []
    for name, (columns, labels) in named.variables.items():
        if not len(columns):
            continue
        units = scaled.units[columns]
        has_twin = labels is not None and bool((units != 1).any())
        is_binary = program.integer is not None and bool(program.integer[columns].all())
        variable = cp.Variable(len(columns), name=f"{name}_in_units" if has_twin else name, boolean=is_binary)
        if has_twin:
            twins.append(cp.Variable(len(columns), name=name) == cp.multiply(units, variable))
        parts.append(variable)
        order.append(columns)
    x, columns = cp.hstack(parts), np.concatenate(order)
    constraints = [
        *_within(program.matrix[:, columns].tocsr() @ x, program.row_lower, program.row_upper),
        *_within(x, program.lower[columns], program.upper[columns]),
        *twins,
    ]
    objective = (cp.Maximize if named.maximise else cp.Minimize)(scaled.cost[columns] @ x)
    if scaled.cost_unit == 1:
        return cp.Problem(objective, constraints)
    return ProblemInUnits(objective, constraints, scaled.cost_unit)


def _within(vector: Any, low: np.ndarray, high: np.ndarray) -> list[Any]:
    """low <= vector <= high, where ends may be infinite."""
    equal, has_low, has_high = map(
        np.flatnonzero, (low == high, np.isfinite(low) & (low != high), np.isfinite(high) & (low != high))
    )
    return [
        *([vector[equal] == low[equal]] if len(equal) else []),
        *([vector[has_low] >= low[has_low]] if len(has_low) else []),
        *([vector[has_high] <= high[has_high]] if len(has_high) else []),
    ]

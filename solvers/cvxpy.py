"""CVXPY: programs as problems."""

from typing import Any

import cvxpy as cp
import numpy as np

from policybounds.solvers.linear import NamedProgram


def to_problem(named: NamedProgram) -> Any:
    """A Problem with one Variable for each name."""
    program, parts, order = named.program, [], []
    for name, (columns, _) in named.variables.items():
        if len(columns):
            is_binary = program.integer is not None and bool(program.integer[columns].all())
            parts.append(cp.Variable(len(columns), name=name, boolean=is_binary))
            order.append(columns)
    x, columns = cp.hstack(parts), np.concatenate(order)
    matrix = program.matrix[:, columns].tocsr()
    size = abs(matrix).max(axis=1).toarray().ravel()
    size[size == 0] = 1
    rows = matrix.multiply(1 / size[:, None]).tocsr() @ x
    constraints = [
        *within(rows, program.row_lower / size, program.row_upper / size),
        *within(x, program.lower[columns], program.upper[columns]),
    ]
    return cp.Problem((cp.Maximize if named.maximise else cp.Minimize)(named.cost[columns] @ x), constraints)


def within(vector: Any, low: np.ndarray, high: np.ndarray) -> list[Any]:
    """low <= vector <= high, where ends may be infinite."""
    equal, has_low, has_high = map(
        np.flatnonzero, (low == high, np.isfinite(low) & (low != high), np.isfinite(high) & (low != high))
    )
    return [
        *([vector[equal] == low[equal]] if len(equal) else []),
        *([vector[has_low] >= low[has_low]] if len(has_low) else []),
        *([vector[has_high] <= high[has_high]] if len(has_high) else []),
    ]

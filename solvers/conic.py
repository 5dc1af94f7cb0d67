"""A linear program with one more constraint, on the divergence between two of its measures, through CVXPY."""

import warnings
from functools import partial
from typing import Literal

import cvxpy as cp
import numpy as np
from scipy import sparse

from policybounds.solvers.apart import waited_for
from policybounds.solvers.cvxpy import within
from policybounds.solvers.linear import LinearProgram


def minimise_within_divergence(
    program: LinearProgram,
    cost: np.ndarray,
    first: sparse.csr_array,
    second: sparse.csr_array,
    divergence: Literal["kl", "chi2"],
    radius: float,
    time_limit: float = np.inf,
) -> np.ndarray | None:
    """A point that nearly minimises the cost, or None. It proves nothing.

    With P = first @ x and Q = second @ x, the constraint is Σ P log(P/Q) - P + Q <= radius, or Σ (P - Q)²/Q <= radius.
    """
    units = np.ones(len(cost)) if program.units is None else program.units
    scale = sparse.diags_array(units)
    x, matrix = cp.Variable(len(cost)), sparse.csr_array(program.matrix @ scale)
    size = abs(matrix).max(axis=1).toarray().ravel()
    size[size == 0] = 1
    constraints = [
        *within(sparse.diags_array(1 / size) @ matrix @ x, program.row_lower / size, program.row_upper / size),
        *within(x, program.lower / units, program.upper / units),
    ]
    p, q = first @ scale @ x, second @ scale @ x
    if divergence == "kl":
        constraints.append(cp.sum(cp.kl_div(p, q)) <= radius)
    else:
        terms = cp.Variable(first.shape[0])
        constraints += [cp.SOC(terms + q, cp.vstack([2 * (p - q), terms - q]), axis=0), cp.sum(terms) <= radius]
    problem = cp.Problem(cp.Minimize(cost * units / (np.abs(cost * units).max() or 1) @ x), constraints)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an inaccurate point is still of use
            # CVXPY cannot be asked to stop, so Clarabel's own limit is what ends a solve that is left behind.
            solve = partial(problem.solve, solver=cp.CLARABEL, time_limit=float(np.clip(time_limit, 1e-3, 1e9)))
            waited_for(solve, cancel=lambda: None)
    except cp.SolverError:
        return None
    return None if x.value is None else np.asarray(x.value) * units

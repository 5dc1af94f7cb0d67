"""A linear program with more constraints, on the divergence between two of its measures."""

from typing import Literal

import numpy as np
from scipy import sparse

from policybounds.solvers.conic.program import Cones, ConicProgram
from policybounds.solvers.linear import LinearProgram, Outcome


def minimise_within_divergence(
    program: LinearProgram,
    cost: np.ndarray,
    first: sparse.csr_array,
    second: sparse.csr_array,
    ceilings: sparse.csr_array,
    divergence: Literal["kl", "chi2"],
    time_limit: float,
) -> Outcome:
    """Its outcome proves nothing.

    With P = first @ x and Q = second @ x, each entry of P log(P/Q) - P + Q, or of (P - Q)²/Q, is at most ceilings @ x.
    """
    conic = ConicProgram(program)
    p, q, ceiling = (forms @ sparse.diags_array(conic.units) for forms in (first, second, ceilings))
    kind: Literal["exponential", "second order"]
    if divergence == "kl":
        # That cone holds (a, b, c) with b·exp(a/b) <= c.
        kind, sides = "exponential", [q - p - ceiling, p, q]
    else:
        kind, sides = "second order", [ceiling + q, 2 * (p - q), ceiling - q]
    by_entry = np.arange(len(sides) * p.shape[0]).reshape(len(sides), -1).T.ravel()
    forms = sparse.vstack(sides, format="csr")[by_entry]
    cones = Cones(kind, rows=len(sides), forms=forms, offsets=np.zeros(len(by_entry)))
    return conic.minimise(cost, within=cones, time_limit=time_limit)

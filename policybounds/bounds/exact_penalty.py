"""A penalty μ at which Theorem 3.1's penalized value equals the constrained one."""

import numpy as np

from policybounds.bounds.brackets import Brackets
from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options

_DOUBLINGS = 40


def exact_penalty(engine: Engine, policy: np.ndarray, found: Brackets) -> float:
    """The multipliers of sharp bounds suffice at their own θ. Other values of θ may need more, so this checks."""
    penalty, ends = 0.0, found.ends[0]
    for solution in found.solutions:
        if solution.state is not None and solution.multipliers is not None:
            program = solution.state.program
            scaled = solution.multipliers / program.moments.paper_scale(program.cells.shares)
            penalty = max(penalty, float(np.abs(scaled).max(initial=0)))
    for _ in range(_DOUBLINGS):
        reached = engine.brackets(policy[None], Options(penalty=penalty)).ends[0]
        if np.allclose(reached, ends, rtol=1e-7, atol=1e-7 * _size(ends)):
            return penalty
        penalty = 2 * penalty or _size(reached) or 1.0
    return np.inf


def _size(ends: np.ndarray) -> float:
    return float(np.abs(ends[np.isfinite(ends)]).max(initial=0))

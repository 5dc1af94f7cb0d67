"""Programs that miss being feasible by about the solver's tolerance, as a table of rounded shares may.

One solve calls such a program feasible and the next does not. Solving it with a little room gives them all a point.
"""

import numpy as np

from policybounds.solvers.blocks import solver_for
from policybounds.solvers.checks import Checks
from policybounds.solvers.highs import feasibility
from policybounds.solvers.linear import LinearProgram, Outcome

# Rows get this many tolerances when any point will do. Under a cost they get more, so that it has a point if any does.
_ROOM_FOR_A_POINT, _ROOM_FOR_A_COST = 10, 40


def nearly_feasible(program: LinearProgram, cost: np.ndarray, infeasible: Outcome, time_limit: float) -> Outcome:
    """The outcome with that room; or the first, if its ray shows that the room would not do."""
    tolerances = _ROOM_FOR_A_COST if cost.any() else _ROOM_FOR_A_POINT
    widened = program.widened(tolerances * feasibility(program) * Checks(program).row_units)
    if Checks(widened).proves_empty(infeasible.duals):
        return infeasible
    return solver_for(widened).minimise(cost, time_limit)

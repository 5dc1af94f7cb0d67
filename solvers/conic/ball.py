"""A linear program in which some variables lie near a centre."""

import numpy as np
from scipy import sparse

from policybounds.solvers.conic.program import Cones, ConicProgram
from policybounds.solvers.linear import LinearProgram, Outcome

# An end this many units away would stall the method. Leaving it out only changes which multipliers are found.
_FAR = 1e6


class Ball:
    """Its outcomes prove nothing.

    Parameters
    ----------
    columns : the variables whose distance counts, in their own units.
    """

    def __init__(self, program: LinearProgram, columns: np.ndarray) -> None:
        self._program = ConicProgram(program, far=_FAR)
        self._chosen = sparse.eye_array(len(program.lower), format="csr")[columns]

    def nearest(self) -> Outcome:
        """The point whose chosen variables are nearest to zero. If there is none, the duals are a ray."""
        return _if_finished(self._program.least_squares(self._chosen))

    def minimise(self, cost: np.ndarray, centre: np.ndarray, radius: float) -> Outcome:
        """Over the points whose chosen variables lie within a radius of a centre."""
        forms = sparse.vstack([sparse.csr_array((1, len(cost))), -self._chosen], format="csr")
        ball = Cones("second order", rows=1 + len(centre), forms=forms, offsets=np.append(radius, centre))
        return _if_finished(self._program.minimise(cost, within=ball))


def _if_finished(outcome: Outcome) -> Outcome:
    return Outcome("stopped") if outcome.status == "stopped" else outcome

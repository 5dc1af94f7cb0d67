"""Bounds from a solver of the user's choice, held against those that our own multipliers prove.

Most solvers give no multipliers through Pyomo, and a MILP has none, so a solver's bound is never taken on its word. Its
point is checked against the constraints, and counts as attained if it passes. Both must agree for "sharp".
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from policybounds.bounds.brackets import Brackets
from policybounds.bounds.options import SIGNS
from policybounds.errors import TooLarge
from policybounds.numerics import SHARP_GAP
from policybounds.runtime import Runtime
from policybounds.solvers.linear import NamedProgram


def confirmed(own: Brackets, program_of: Callable[[int, int], NamedProgram], solver: str, runtime: Runtime) -> Brackets:
    """
    Parameters
    ----------
    own : what the default route found.
    program_of : the program for a row of `own` and a sign.
    """
    from policybounds.solvers import pyomo  # slow to import

    engine = pyomo.solver_named(solver)
    reached = np.full(own.value.shape, inf)
    for done, (row, end) in enumerate(np.ndindex(reached.shape)):
        try:
            with runtime.stoppable():
                program = program_of(row, SIGNS[end])
                reached[row, end] = pyomo.least_found(program, engine, runtime.share(1 / (reached.size - done)).seconds)
        except TooLarge:
            if not runtime.is_spent():
                raise
            break  # time ran out while the orders were being listed

    with np.errstate(invalid="ignore"):
        agrees = (reached == own.bound) | (np.abs(reached - own.bound) <= SHARP_GAP * own.scale)
    # Another solver's tolerances are its own, so its point shows no more than a state that passed our checks too.
    value = np.where(agrees, own.value, np.maximum(reached, own.value))
    remarks: tuple[str, ...] = ()
    if (own.is_sharp & ~agrees).any():
        remarks = (f'"{solver}" found no checked solution at the proven bounds. The default solver does.',)
    return replace(
        own,
        bound=np.where(agrees, own.bound, np.minimum(own.bound, reached)),
        value=value,
        is_sharp=own.is_sharp & agrees,
        is_complete=own.is_complete and (bool(agrees.all()) or not runtime.is_spent()),
        solutions=(),
        remarks=remarks,
    )

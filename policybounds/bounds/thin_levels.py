"""A warning for bounds that pick the most extreme of many noisy levels or cells, and so are biased inward."""

from collections.abc import Sequence
from math import isclose

import numpy as np

from policybounds.compiler.program import Program
from policybounds.numerics import SHARP_GAP
from policybounds.programs.costs import Solution

# A share among fewer observations has a standard error of up to 0.1.
_THIN = 30
# The most extreme of this many levels is off by about one and a half of those.
_MANY = 10
# Of two levels' counts of about this size in a cell, the larger is a sixth too large.
_THIN_CELL = 10


def thin_level_notes(solutions: Sequence[Solution]) -> tuple[str, ...]:
    """One note, if most of the multipliers behind some bound lie on thin levels or cells, of which there are many.

    `solutions` are each objective's two minima in turn.
    """
    for lower, upper in zip(solutions[::2], solutions[1::2], strict=True):
        # A point is a plain mean of the cells, and picks none of them.
        is_point = isclose(lower.value, -upper.value, abs_tol=SHARP_GAP * lower.scale)
        if thin := _what_is_thin(lower, is_point) or _what_is_thin(upper, is_point):
            return (
                f"The bounds rest on {thin}, and so tend to be too narrow for the population. "
                "The limits of confidence_interval() allow for that.",
            )
    return ()


def _what_is_thin(solution: Solution, is_point: bool) -> str | None:
    if solution.state is None or solution.multipliers is None or len(solution.multipliers) < _MANY:
        return None
    program, weights = solution.state.program, np.abs(solution.multipliers)
    if _lie_on_thin_levels(weights, program):
        thin = f"levels with fewer than {_THIN} observations"
    elif not is_point and _lie_on_thin_cells(weights, program):
        thin = f"cells with fewer than {_THIN_CELL} observations"
    else:
        return None
    return None if program.cells.features.sample.is_table_of_shares else thin


def _lie_on_thin_levels(weights: np.ndarray, program: Program) -> bool:
    cells, moments = program.cells, program.moments
    observations = cells.features.effective_size * moments.probabilities(cells.shares)
    event = moments.own_event()
    is_thin = observations[event] < _THIN
    return len(np.unique(event[is_thin])) >= _MANY and weights[is_thin].sum() > weights.sum() / 2


def _lie_on_thin_cells(weights: np.ndarray, program: Program) -> bool:
    """Independence compares the levels' shares of each outcome, so it needs many outcomes in a level to pick among."""
    cells, moments = program.cells, program.moments
    is_type = np.append(moments.pool_is_mass, False)[moments.pool]
    if weights[is_type].sum() <= weights.sum() / 2:
        return False
    levels = len(np.unique(moments.own_event()[is_type]))
    observations = cells.features.effective_size * cells.shares[cells.is_seen]
    return levels > 1 and len(observations) >= _MANY * levels and observations.mean() < _THIN_CELL

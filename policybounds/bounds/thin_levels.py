"""A warning for bounds that pick the most extreme of many noisy levels or cells, and so are biased inward."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.program import Program
from policybounds.numerics import NEGLIGIBLE
from policybounds.programs.costs import Solution

# A share among fewer observations has a standard error of up to 0.1.
_THIN = 30
# The most extreme of this many levels is off by about one and a half of those.
_MANY = 10
# Of two levels' counts of about this size in a cell, the larger is 6% too large.
_THIN_CELL = 100
# The most extreme of so many levels' shares, each among so many observations, is off by up to 0.025.
_SEVERAL, _SMALL = 5, 500


def thin_level_notes(solutions: Iterable[Solution]) -> tuple[str, ...]:
    """One note, if most of the multipliers behind some bound lie on thin levels, of which there are many."""
    return _notes(solutions, _lie_on_thin_levels, f"levels with fewer than {_THIN} observations")


def selection_notes(solutions: Sequence[Solution]) -> tuple[str, ...]:
    """One note, if those do not apply but some bound picks among many cells, or several levels. A point picks none."""
    if thin_level_notes(solutions):
        return ()
    on_cells = _notes(solutions, _lie_on_thin_cells, f"cells with fewer than {_THIN_CELL} observations")
    return on_cells or _notes(solutions, _pick_among_small_levels, "the most extreme of several small levels")


def _notes(
    solutions: Iterable[Solution], are_thin: Callable[[np.ndarray, Program], bool], what: str
) -> tuple[str, ...]:
    for solution in solutions:
        if solution.state is None or solution.multipliers is None or len(solution.multipliers) < _SEVERAL:
            continue
        program = solution.state.program
        if are_thin(np.abs(solution.multipliers), program) and not program.cells.features.sample.is_table_of_shares:
            return (
                f"The bounds rest on {what}, and so tend to be too narrow for the population. "
                "The limits of confidence_interval() allow for that.",
            )
    return ()


def _lie_on_thin_levels(multipliers: np.ndarray, program: Program) -> bool:
    cells, moments = program.cells, program.moments
    observations = cells.features.effective_size * moments.probabilities(cells.shares)
    event = moments.own_event()
    is_thin = observations[event] < _THIN
    return len(np.unique(event[is_thin])) >= _MANY and multipliers[is_thin].sum() > multipliers.sum() / 2


def _lie_on_thin_cells(multipliers: np.ndarray, program: Program) -> bool:
    """Independence compares the levels' shares of each outcome, so it needs many outcomes in a level to pick among."""
    cells, moments = program.cells, program.moments
    is_type = moments.is_type_mass()
    if not multipliers[is_type].any():
        return False
    levels = len(np.unique(moments.own_event()[is_type]))
    observations = cells.features.effective_size * cells.shares[cells.is_seen]
    return levels > 1 and len(observations) >= _MANY * levels and observations.mean() < _THIN_CELL


def _pick_among_small_levels(multipliers: np.ndarray, program: Program) -> bool:
    """Those that a pool compares; or those of a statement that binds at no more than half of its levels."""
    cells, moments = program.cells, program.moments
    event, statement = moments.own_event(), moments.statement
    is_picked = (moments.pool >= 0) & (np.bincount(moments.pool + 1)[moments.pool + 1] >= _SEVERAL)
    level, member = number_groups([statement, event], len(event))
    is_binding = np.bincount(level, multipliers) > NEGLIGIBLE * multipliers.max()
    levels, binding = np.bincount(statement[member]), np.bincount(statement[member], is_binding)
    is_picked |= (moments.pool < 0) & ((levels >= _SEVERAL) & (binding <= levels / 2))[statement]
    is_small = cells.features.effective_size * moments.probabilities(cells.shares)[event] < _SMALL
    return bool(multipliers[is_picked & is_small].sum() > multipliers.sum() / 2)

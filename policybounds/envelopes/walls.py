"""Solutions that are no limit of real states, because moments hold them on the boundary of an open set."""

from dataclasses import dataclass, replace

import numpy as np

from policybounds.compiler.compiler import Compiler
from policybounds.envelopes.costs import Cost, Solution
from policybounds.envelopes.goals import Goal
from policybounds.envelopes.minimiser import NEGLIGIBLE, Minimiser


def forced_wall(minimiser: Minimiser, solution: Solution, compiler: Compiler) -> np.ndarray | None:
    """A wall of the part that the moments keep θ on.

    The LP is over the part's closure. Its solution is a limit of real states only if θ can leave the walls, since
    on them some regions are empty.
    """
    program = minimiser.program
    domain = program.domain
    moving = np.flatnonzero(domain.free & compiler.parameters.mask(compiler.compared))
    if solution.state is None or not np.isin(program.moments.parameter_entries.slot, moving).any():
        return None
    if minimiser.allowance.penalty is not None:
        return None
    axes = np.eye(len(domain.lower))[moving]
    sides = np.vstack([np.column_stack([-domain.lower[moving], axes]), np.column_stack([domain.upper[moving], -axes])])
    walls = np.vstack([domain.forms[[cut.relation != "==" for cut in domain.cuts]], sides[np.isfinite(sides[:, 0])]])
    theta: np.ndarray | None = solution.state.theta
    size = np.abs(walls[:, 0]) + np.abs(walls[:, 1:]) @ domain.units
    walls = walls / size[:, None]
    walls = walls[[domain.signs(wall + 0.0, False)[1] > 0 for wall in walls]]
    while theta is not None:
        tight = walls[:, 0] + walls[:, 1:] @ theta <= 100 * NEGLIGIBLE
        if not tight.any():
            break
        walls = walls[tight]
        farthest = minimiser.minimise(Cost.of_columns(program, parameters=-walls[:, 1:].sum(axis=0)))
        if walls[:, 0].sum() - farthest.bound <= NEGLIGIBLE:
            return walls[0] + 0.0
        theta = (
            farthest.state.theta
            if farthest.state and (walls[:, 0] + walls[:, 1:] @ farthest.state.theta > 100 * NEGLIGIBLE).any()
            else None
        )
    return None


def rests_on_excluded_end(minimiser: Minimiser, solution: Solution) -> bool:
    """Whether a solution needs a pinned latent at an end that its atom excludes, and no state can move it inwards."""
    program, state = minimiser.program, solution.state
    columns, space = program.columns, program.columns.table.space
    for latent, corner in columns.corners.items():
        if state is None or program.binned or not space.pinned[latent] or len(space.component(latent)) > 1:
            continue
        regions = columns.table.regions
        for end, direction in enumerate((2 * latent + 1, 2 * latent)):
            is_open = ~regions.closed[columns.row, direction] & np.isfinite(regions.limit[columns.row, direction, 0])
            is_open &= columns.of_rows(columns.needed[latent])
            used = state.column[state.mass > NEGLIGIBLE]
            inwards = (
                np.isin(columns.atom, columns.atom[used[(is_open & (corner == end))[used]]])
                & (corner != end)
                & (corner >= 0)
            )
            while inwards.any():
                lines = np.where(inwards, -1.0, 0)[None, :, None] * np.eye(1, 1 + len(program.cells.continuous))
                most = minimiser.minimise(Cost(lines))
                if most.bound >= -NEGLIGIBLE:
                    return True
                if most.state is None or most.bound == -np.inf or most.value >= -NEGLIGIBLE:
                    break
                moved = most.state.column[inwards[most.state.column]]
                inwards &= ~np.isin(columns.atom, columns.atom[moved])
    return False


@dataclass(frozen=True)
class Reached:
    """A goal that reports its state only if that is a limit of real ones."""

    goal: Goal

    def __call__(self, minimiser: Minimiser) -> Solution:
        solution = self.goal(minimiser)
        is_final = not minimiser.program.is_relaxation and minimiser.allowance.penalty is None
        return replace(solution, state=None) if is_final and rests_on_excluded_end(minimiser, solution) else solution

"""Solutions that are no limit of real states, because the moments hold θ on a wall of its part."""

from typing import NamedTuple

import numpy as np

from policybounds.compiler.compiler import Compiler
from policybounds.numerics import ACCUMULATED_ROUNDING
from policybounds.programs.costs import Cost, Solution
from policybounds.programs.minimiser import Minimiser

# θ can be this far from a wall, relative to its size, through the solver's tolerance alone.
_ON_WALL = 1e-7


class Wall(NamedTuple):
    """A form of θ that is zero on the boundary of a part, and negligible in all of the part's states."""

    form: np.ndarray
    is_proven: bool
    """Whether it is zero in them up to rounding. Otherwise there may be real states just off it."""


def forced_wall(minimiser: Minimiser, solution: Solution, compiler: Compiler) -> Wall | None:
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
    size = np.abs(walls[:, 0]) + np.abs(walls[:, 1:]) @ domain.units
    if program.is_fine:
        size = size * program.fineness
    can_leave = np.array([domain.signs(wall + 0.0, False)[1] > 0 for wall in walls], dtype=bool)
    walls = (walls / size[:, None])[can_leave]
    theta = solution.state.theta
    while len(walls := walls[_is_on(walls, theta)]):
        farthest = minimiser.minimise(Cost.of_columns(program, parameters=-walls[:, 1:].sum(axis=0)))
        room = walls[:, 0].sum() - farthest.bound
        if room <= _rounding(walls, theta).sum():
            return Wall(form=walls[0] + 0.0, is_proven=True)
        if farthest.state is None or _is_on(walls, farthest.state.theta).all():
            return Wall(form=walls[0] + 0.0, is_proven=False)
        theta = farthest.state.theta
    return None


def _is_on(walls: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return np.asarray(walls[:, 0] + walls[:, 1:] @ theta <= np.maximum(_ON_WALL, _rounding(walls, theta)))


def _rounding(walls: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return ACCUMULATED_ROUNDING * (np.abs(walls[:, 0]) + np.abs(walls[:, 1:]) @ np.abs(theta))

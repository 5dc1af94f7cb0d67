"""Whether an LP's solution is a state of the model, or at least a limit of such states.

The LP ranges over the closure of each region. If the moments hold an atom's mass on a face that its region excludes,
the solution is no limit of real states: with y1 >= y0 and E[y1 - y0] = 0, it would count y1 = y0 as y1 > y0. Such an
atom is *stuck*. Where no atom in use is stuck, a small admixture of other states moves all mass off those faces.

Nothing here narrows a bound. A solution that is not real only loses its claim to be attained.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import snapped
from policybounds.compiler.program import Program
from policybounds.numerics import ACCUMULATED_ROUNDING, NEGLIGIBLE, SHARP_GAP, VERTEX_ROUNDING
from policybounds.programs.costs import Cost, Solution, State
from policybounds.programs.goals import Goal
from policybounds.programs.minimiser import Minimiser
from policybounds.programs.shapes import vanishes_in_part
from policybounds.programs.states import interior_points

# Mass that stands in for a ray must be this small a part of its cell, or it would itself move the objective.
_TRACE = SHARP_GAP / 10
# Or else this small a part of its own atom.
_SMALL_PART = 1e-3
# A smaller part of a cell can be moved off a face by the solver's tolerance, or by the allowance for a near fit.
_LEAST_MOVE = 1e-6


class OpenFaces(NamedTuple):
    """The faces that regions exclude, in the directions of latents that matter by value. Arrays are by direction."""

    is_open: np.ndarray
    """And by column: whether its atom has such a face."""
    is_off: np.ndarray
    """And by column: whether mass in it moves its atom off that face."""

    @classmethod
    def of(cls, program: Program) -> "OpenFaces":
        columns, regions = program.columns, program.columns.table.regions
        if not columns.coordinates:
            return cls(*np.zeros((2, 0, len(columns)), dtype=bool))
        space, symbols = regions.space, regions.space.symbols
        regions.widen()
        declared = space.whole(np.zeros(1, dtype=int))
        declared.widen()
        # Widely different limits have exact vertices. Others carry the rounding of the combinations that made them.
        rounding = ACCUMULATED_ROUNDING if program.is_fine else VERTEX_ROUNDING
        is_open, is_off = [], []
        for latents in dict.fromkeys(map(space.component, columns.coordinates)):
            directions = space.directions(latents)
            for direction, vector in zip(directions, space.vectors(directions), strict=True):
                limit = regions.limit[columns.row, direction]
                excludes = ~regions.closed[columns.row, direction] & columns.of_rows(columns.needed[latents[0]])
                # A declared end belongs to the range, also where no mass may sit on a threshold.
                is_declared = (limit == declared.limit[0, direction]).all(axis=1) & ~declared.closed[0, direction]
                excludes &= np.isfinite(limit[:, 0]) & ~is_declared
                if not excludes.any():
                    continue
                limit = np.where((excludes & columns.is_point)[:, None], limit, 0.0)
                parts = np.array([vector[latent] * columns.coordinates[latent] for latent in latents])
                room = snapped(limit - parts.sum(axis=0), np.abs(parts).sum(axis=0), rounding)
                is_open.append(excludes)
                is_off.append(excludes & (symbols.range(room, columns.cell)[1] > 0))
        shape = len(is_open), len(columns)
        return cls(np.reshape(is_open, shape).astype(bool), np.reshape(is_off, shape).astype(bool))


@dataclass(frozen=True)
class Reached:
    """A goal that reports a state only if that is a limit of real ones."""

    goal: Goal

    def __call__(self, minimiser: Minimiser) -> Solution:
        solution, program = self.goal(minimiser), minimiser.program
        if program.is_relaxation:
            return solution
        found = solution
        if minimiser.allowance.penalty is None and not (program.binned or program.weakened):
            found = self._without_stuck_atoms(minimiser, solution)
        if found.state is not None and program.columns.table.space.opened and not _is_in_declared_ranges(found):
            found = Solution(-inf)
        if (state := found.state) is not None and any(vanishes_in_part(own, state.theta) for own in program.shapes):
            found = Solution(-inf)
        return replace(found, bound=solution.bound, multipliers=solution.multipliers)

    def _without_stuck_atoms(self, minimiser: Minimiser, solution: Solution) -> Solution:
        faces = OpenFaces.of(minimiser.program)
        if not len(faces.is_open):
            return solution
        minimiser = minimiser.barring(minimiser.dead)
        while solution.state is not None:
            stuck = stuck_columns(minimiser, faces, _atoms_in_use(solution.state))
            if not stuck.any():
                break
            if not (stuck & ~minimiser.dead).any():
                return Solution(-inf)
            minimiser = minimiser.barring(stuck)
            solution = self.goal(minimiser)
        return solution


def has_stuck_atoms(minimiser: Minimiser) -> bool:
    """Whether any solution of a program could fail to be a limit of real states."""
    program = minimiser.program
    if program.binned or program.weakened or not len((faces := OpenFaces.of(program)).is_open):
        return False
    every_atom = np.ones(len(program.columns.atoms.row), dtype=bool)
    probing = minimiser.barring(minimiser.dead)
    stuck = stuck_columns(probing, faces, every_atom)
    return bool(stuck.any()) and probing.minimise(Cost.minus_share_of_cell(program, stuck)).bound < -NEGLIGIBLE


def stuck_columns(minimiser: Minimiser, faces: OpenFaces, in_use: np.ndarray) -> np.ndarray:
    """The columns of stuck atoms, among those in use and those that it takes to move these off their faces."""
    program = minimiser.program
    atom, shares = program.columns.atom, program.cells.sizes[program.columns.cell]
    is_cleared = np.zeros((len(faces.is_open), len(in_use)), dtype=bool)
    while (pending := faces.is_open & in_use[atom] & ~is_cleared[:, atom]).any():
        reward = np.zeros((1, len(atom), 1 + len(program.cells.continuous)))
        reward[0, :, 0] = -(pending & faces.is_off).any(axis=0).astype(float) / shares
        state = minimiser.minimise(Cost(reward)).state
        moved = np.arange(0) if state is None else state.column[state.mass > _LEAST_MOVE * shares[state.column]]
        if state is None or not (pending & faces.is_off)[:, moved].any():
            return np.isin(atom, atom[pending.any(axis=0)])
        direction, place = np.nonzero(faces.is_off[:, moved])
        is_cleared[direction, atom[moved[place]]] = True
        in_use = in_use | _atoms_in_use(state)
    return np.zeros(len(atom), dtype=bool)


def _atoms_in_use(state: State) -> np.ndarray:
    columns, shares = state.program.columns, state.program.cells.sizes
    used = state.column[state.mass > ACCUMULATED_ROUNDING * shares[columns.cell[state.column]]]
    return np.bincount(columns.atom[used], minlength=len(columns.atoms.row)) > 0


def _is_in_declared_ranges(solution: Solution) -> bool:
    """Where far ends were put at infinity: whether the state keeps within them, with a trace of mass for each ray."""
    assert solution.state is not None
    state, program = solution.state.by_type(), solution.state.program
    columns, space = program.columns, program.columns.table.space
    if solution.value == -inf:
        return False
    is_point, atom = columns.is_point[state.column], columns.atom[state.column]
    own_mass = np.bincount(atom, state.mass * is_point)[atom]
    spare_mass = np.maximum(_SMALL_PART * own_mass, _TRACE * program.cells.sizes[columns.cell[state.column]])
    symbols = np.column_stack([state.features, np.tile(state.theta[space.symbols.moving], (len(atom), 1))])
    inside = interior_points(state, np.arange(len(atom)), symbols)
    for latent, variable in enumerate(space.latents):
        if variable not in space.opened:
            continue
        assert variable.bounds is not None
        low, high = variable.bounds
        if not ((inside[:, latent] >= low) & (inside[:, latent] <= high)).all():
            return False
        if latent not in columns.coordinates:
            continue
        is_needed = columns.of_rows(columns.needed[latent])[state.column]
        values = (columns.coordinates[latent][state.column] * symbols).sum(axis=1)
        points = values[is_point & is_needed]
        if ((points < low) | (points > high)).any():
            return False
        room = np.where(values > 0, high - points.max(initial=low), points.min(initial=high) - low)
        if (~is_point & (state.mass * np.abs(values) > spare_mass * room)).any():
            return False
    return True

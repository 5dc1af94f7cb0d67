"""The minimum of a linear cost over one program's states: solve the LP, prove a bound, and refine until they meet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from math import inf
from time import monotonic

import numpy as np

from policybounds.compiler.program import Program
from policybounds.compiler.scales import offset_of, resolution
from policybounds.numerics import LAST_DIGITS, NEGLIGIBLE, SHARP_GAP
from policybounds.programs.allowance import Allowance
from policybounds.programs.constraints import Constraints
from policybounds.programs.costs import Cost, Solution, State
from policybounds.programs.grouping.groups import Groups, SpreadGroups
from policybounds.programs.grouping.moving_groups import MovingGroups
from policybounds.programs.proof import FLOAT_ERROR, Proof
from policybounds.programs.reduced_lp import ReducedLP
from policybounds.programs.shapes import Forms, Shapes
from policybounds.solvers.blocks import Solver, solver_for
from policybounds.solvers.leniency import nearly_feasible
from policybounds.solvers.linear import USUAL_TOLERANCE, LinearProgram, Outcome
from policybounds.solvers.separable import Separable, resolution_of

# A value of zero has no size of its own, so its scale is this share of the largest cost.
_LEAST_SCALE = 1e-5
# A shape that is broken by fewer than this many tolerances is nearly met.
_SHALLOW_DIP = 10.0
_ROUNDS, _MOST_IDLE_ROUNDS = 200, 5
# With more added groups or points of shapes than this, the next cost is solved faster from the first ones.
_GROUPS_KEPT, _POINTS_KEPT = 60, 500
# A program on bins spreads each cell's rows in runs: at most so many, on so many features, for so many masses in all.
_MOST_RUNS, _MOST_SPREAD, _SPREAD_COLUMNS = 64, 4, 10_000
_MOST_ADDED_COLUMNS = 200_000
# An atom that is proven to hold less than this share of its cell holds none.
_NO_MASS = 1e-11


class Minimiser:
    """
    Parameters
    ----------
    merges : set it to False for costs that do not follow the payoffs.
    keeps_groups : keep the groups of rows that one cost has split, for the next.

    Attributes
    ----------
    deadline : see `until`.
    is_spoilt : a solve was broken off half way, perhaps with a restriction in place. It must not be used again.
    """

    def __init__(self, program: Program, allowance: Allowance, merges: bool = True, keeps_groups: bool = False) -> None:
        self.program, self.allowance, self._merges = program, allowance, merges
        self.deadline, self.is_spoilt = inf, False
        self._first_types: tuple[np.ndarray, ...] = ()
        cells, ranges = program.cells, allowance.shares
        must_have_mass = may_have_mass = np.ones(len(cells), dtype=bool)
        if ranges is not None:
            must_have_mass = np.bincount(cells.of_row, (ranges.shares + ranges.low > 0)[ranges.stratum]) > 0
            may_have_mass = np.bincount(cells.of_row, (ranges.shares + ranges.high > 0)[ranges.stratum]) > 0
        self.dead = program.columns.released | ~may_have_mass[program.columns.cell]
        """The columns that states do not use: the rays of atoms that can have no mass, and those that are barred."""
        self._doubtful = np.zeros(len(program.columns), dtype=bool)
        """The rays of atoms that got no mass, with no proof that they cannot. Bounds allow them, states do not."""
        self._rays_checked = bool(program.columns.is_point.all()) or allowance.penalty is not None
        self._held_shares = cells.shares if ranges is None else ranges.held_shares(cells)
        self._shapes, self._has_found_state = Shapes(program), False
        self.constraints = Constraints(program, allowance, self._held_shares, self._shapes.necessary())
        has_means_in_bins = bool(program.binned and program.columns.coordinates)
        self._spreads = has_means_in_bins and 0 < len(cells.continuous) <= _MOST_SPREAD
        self.groups, self._keeps_groups = self._first_groups(), keeps_groups or self._spreads
        self._first_count, self._first_points = len(self.groups.cell), self._shapes.count
        self._linear: ReducedLP | None = None
        self._solver: Solver | None = None
        self.has_no_state = bool(((np.diff(program.columns.starts) == 0) & must_have_mass).any())
        self.has_no_state |= any(not len(group.types) for group in program.moments.types)

    @property
    def linear(self) -> ReducedLP:
        if self._linear is None:
            self._linear = ReducedLP(self.program, self.constraints, self.groups, self.dead, self._merges)
            self._solver = None
        return self._linear

    @property
    def proof(self) -> Proof:
        """For the constraints as they stand."""
        units = self.linear.units[len(self.linear.column) :]
        return Proof(self.program, self.allowance, self.constraints, self.groups, self.dead, units)

    @contextmanager
    def until(self, deadline: float, first_types: tuple[np.ndarray, ...] = ()) -> Iterator[None]:
        """Within it, solves stop at a time on the monotonic clock, with what they have.

        Parameters
        ----------
        first_types : for each group of types, those that a solve had best start from.
        """
        before, self.deadline, self._first_types = self.deadline, deadline, first_types
        try:
            yield
        finally:
            self.deadline = before

    @property
    def is_by_cell(self) -> bool:
        """Whether the LP has one mass for each column, and each cell's share is fixed or moves by itself."""
        ranges, cells = self.allowance.shares, self.program.cells
        return not cells.continuous and (ranges is None or len(self.groups.cell) == len(cells) == len(ranges.shares))

    def barring(self, columns: np.ndarray) -> Minimiser:
        """The minimiser over the states that do not use some columns. Its costs need not follow the payoffs."""
        restricted = copy(self)
        restricted.dead = self.dead | columns
        restricted._rays_checked = bool(self.program.columns.is_point.all())
        restricted._merges, restricted._linear = False, None
        if not self._keeps_groups:
            restricted.groups = self._first_groups()
        return restricted

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.is_spoilt = True
            raise

    def minimise(self, cost: Cost) -> Solution:
        with self._at_work():
            return self._minimum(cost)

    def _minimum(self, cost: Cost) -> Solution:
        if self.has_no_state:
            return Solution(inf)
        if (cost.lines[:, :, 0] == -inf).any():
            return self._with_infinite_cost(cost)
        if len(self.groups.cell) > self._first_count + _GROUPS_KEPT and not self._keeps_groups:
            self.groups, self._linear = self._first_groups(), None
        if self._shapes.count > self._first_points + _POINTS_KEPT:
            self._forget_points()
        is_warm = self._has_found_state
        solution = self._refined(cost)
        is_unproven = SHARP_GAP * solution.scale < solution.value - solution.bound and abs(solution.value) < inf
        if is_warm and is_unproven and monotonic() < self.deadline:
            # The basis and the shapes' points that earlier costs left can be so ill-conditioned as to spoil the proof.
            self._forget_points()
            again = self._refined(cost)
            solution = replace(min(again, solution, key=lambda own: own.value), bound=max(again.bound, solution.bound))
        if not self._rays_checked and self._uses_empty_atom(solution):
            self._find_dead_rays()
            solution = self._refined(cost)
        if solution.state is not None and (self._doubtful & ~self.dead)[solution.state.column].any():
            real = self.barring(self._doubtful).minimise(cost)
            return replace(real, bound=min(solution.bound, real.value), multipliers=solution.multipliers)
        return solution

    def column_costs(self, cost: Cost) -> tuple[np.ndarray, np.ndarray]:
        """For each mass variable, its cheapest option and what that costs."""
        linear = self.linear
        if cost.lines.shape[2] == 1:
            by_option = cost.lines[:, :, 0]
        else:
            by_option = (cost.lines[:, linear.column] * linear.features).sum(axis=2)
        return by_option.argmin(axis=0), by_option.min(axis=0)

    def solve(self, cost: Cost) -> tuple[Outcome, np.ndarray | None, Solution]:
        """One solve on the current groups: the outcome, the constraints' duals, and the state, with no bound."""
        linear, constraints = self.linear, self.constraints
        (option, costs), auxiliary = self.column_costs(cost), constraints.costs(cost.parameters)
        offset = 0.0
        if self.program.is_fine:
            costs, offset = self._centred(costs)
        full, reduced = linear.cost(costs, auxiliary)
        with self._at_work():
            outcome = self._minimised(reduced, cost.precision)
        duals = None if outcome.duals is None else linear.duals(outcome.duals, full * (outcome.status != "infeasible"))
        if outcome.x is None:
            return outcome, duals, Solution(-inf)
        masses, others = linear.primal(outcome.x)
        used = np.flatnonzero(masses)
        column, failures = linear.column[used], others[constraints.failures]
        terms = np.concatenate([costs[used] * masses[used], auxiliary * others])
        if cost.precision is not None and constraints.criterion is not None:
            terms = np.append(terms, constraints.criterion.costs(others[constraints.moves]))
        violation = 0.0
        if self.allowance.penalty is not None:
            units = linear.units[len(masses) :][constraints.failures]
            failing = failures > NEGLIGIBLE * units * (self.program.fineness if self.program.is_fine else 1)
            violation = float(constraints.failure_weight[failing] @ failures[failing])
        state = State(
            self.program,
            column,
            linear.features[used],
            option[used],
            masses[used],
            others[: constraints.slots],
            violation,
            moves=others[constraints.moves],
            types=outcome.mixtures,
        )
        if cost.precision is not None:
            state = state._replace(move_errors=resolution_of(linear.reduced, linear.places(constraints.moves)))
        value, size = float(terms.sum() + offset), float(np.abs(terms).sum())
        largest = np.abs(np.concatenate([costs, auxiliary * np.minimum(linear.units[len(masses) :], 1)])).max()
        scale = max(size, _LEAST_SCALE * float(largest))
        if self.program.is_fine:
            # The terms may be huge and cancel, so the scale is that of their differences.
            differences = max(resolution(costs), self.program.fineness * size)
            scale = max(min(scale, differences), LAST_DIGITS * abs(value) / SHARP_GAP)
            if FLOAT_ERROR * size > SHARP_GAP * scale:
                return outcome, duals, Solution(-inf)
        return outcome, duals, Solution(-inf, value, state, scale=scale)

    def drop_slack_shapes(self, cost: Cost) -> None:
        """Refining a shape leaves clusters of nearly parallel rows, of which this cost's minimum needs only a few."""
        outcome, duals, _ = self.solve(cost)
        if outcome.status == "optimal" and duals is not None:
            self._shapes.keep_binding(duals[self.constraints.extra_rows] != 0)
            self._restrict(self._shapes.necessary())

    def split_groups(self) -> bool:
        """Split the groups whose rows preferred different atoms when last priced. Returns whether there were any."""
        if is_split := self.groups.split():
            self._linear = None
        return is_split

    def _centred(self, costs: np.ndarray) -> tuple[np.ndarray, float]:
        """The mass variables' costs less any large offset of their cell's, and what those offsets add to the total."""
        program, column = self.program, self.linear.column
        # Where shares move, only the whole sample is sure to keep its own.
        coarse_cell = program.coarse_cell * (self.allowance.shares is None)
        is_point, coarse = program.columns.is_point[column], coarse_cell[program.columns.cell[column]]
        shares = np.bincount(coarse_cell, program.cells.shares)
        low, high = np.full(len(shares), inf), np.full(len(shares), -inf)
        np.minimum.at(low, coarse[is_point], costs[is_point])
        np.maximum.at(high, coarse[is_point], costs[is_point])
        offsets = offset_of(low, high)
        return costs - offsets[coarse] * is_point, float(shares @ offsets)

    def _first_groups(self) -> Groups | MovingGroups:
        cells, ranges = self.program.cells, self.allowance.shares
        if ranges is not None:
            return MovingGroups(cells, ranges, spreads=self._spreads)
        if not self._spreads:
            return Groups.of(cells)
        runs = _SPREAD_COLUMNS // (len(self.program.columns) * 2 ** len(cells.continuous) + 1)
        return SpreadGroups(cells, min(max(runs, 1), _MOST_RUNS))

    def _started(self, reduced: LinearProgram) -> LinearProgram:
        """With those of the first types that exist here."""
        if not self._first_types or not reduced.hulls:
            return reduced
        parts = zip(reduced.hulls, self.program.moments.types, self._first_types, strict=True)
        return replace(reduced, hulls=tuple(replace(hull, first=own.types.among(first)) for hull, own, first in parts))

    def _minimised(self, cost: np.ndarray, precision: float | None) -> Outcome:
        linear = self.linear
        if precision is not None and self.constraints.criterion is not None:
            return self._nearest(self._started(linear.reduced), cost, precision)
        self._solver = self._solver or solver_for(self._started(linear.reduced))
        outcome = self._solver.minimise(cost, self.deadline - monotonic())
        is_moved = self.allowance.shares is not None or bool(self.allowance.misses)
        # Between two orders of the thresholds, the least difference is real.
        if outcome.status == "infeasible" and (is_moved or not self.program.domain.cuts):
            return nearly_feasible(linear.reduced, cost, outcome, self.deadline - monotonic())
        return outcome

    def _nearest(self, reduced: LinearProgram, cost: np.ndarray, precision: float) -> Outcome:
        """The least of a cost and the criterion of the moves."""
        criterion, moves = self.constraints.criterion, self.linear.places(self.constraints.moves)
        assert criterion is not None
        # Moves that are too fine for the solver are none to speak of, so a rougher fit will then do.
        for tolerance in sorted({reduced.tolerance, USUAL_TOLERANCE}):
            solver = Separable(replace(reduced, tolerance=tolerance), moves, criterion)
            outcome = solver.minimise(cost, self.deadline - monotonic(), precision)
            if outcome.status != "stopped" or monotonic() > self.deadline:
                break
        return outcome

    def _refined(self, cost: Cost) -> Solution:
        """Solve, price, split groups and add violated shape restrictions, until the state meets the bound."""
        best, least_gap, idle_rounds, last_value = Solution(-inf), inf, 0, -inf
        for _ in range(_ROUNDS):
            outcome, duals, found = self.solve(cost)
            if outcome.status == "infeasible" and duals is not None and self.proof.shows_no_state(duals):
                self.has_no_state = True
                return Solution(inf)
            if (
                duals is not None
                and outcome.status != "infeasible"
                and (bound := self.proof.bound(cost, duals)) > best.bound
            ):
                best = replace(best, bound=bound, multipliers=-duals[: len(self.program.moments)])
            if self._breaks_a_shape(outcome.ray):
                self._restrict(self._shapes.necessary())
                continue
            dip = 0.0 if found.state is None else self._shapes.add_violations(found.state.theta)
            is_broken = dip > 0
            # Where more points leave the value as it was, solutions are many, and each will dip somewhere else.
            is_deep = dip > _SHALLOW_DIP and found.value > last_value + NEGLIGIBLE * found.scale
            last_value = found.value
            # The restricted LP is the slower one. It gives a first state, and can meet the bound once dips are shallow.
            if is_deep and self._has_found_state and outcome.status != "unbounded":
                found = Solution(-inf)
                self._restrict(self._shapes.necessary())
            elif is_broken or (self.program.shapes and outcome.status == "stopped"):
                theta = np.zeros(self.constraints.slots) if found.state is None else found.state.theta
                self._restrict(self._shapes.sufficient(theta))
                outcome, _, found = self.solve(cost)
                self._restrict(self._shapes.necessary())
            if outcome.status == "unbounded":
                return replace(found, bound=-inf, value=-inf if found.state else inf)
            if found.value < best.value:
                best = replace(found, bound=best.bound, multipliers=best.multipliers)
                self._has_found_state = True
            if (
                best.value - best.bound <= (NEGLIGIBLE if is_broken else cost.gap) * best.scale
                or monotonic() > self.deadline
            ):
                break
            # Among many curves, some dip is always left at the solver's tolerance, and refining it gains nothing.
            gap = best.value - best.bound
            is_idle = is_broken and not is_deep and gap < inf and gap > least_gap - NEGLIGIBLE * best.scale
            least_gap, idle_rounds = gap, idle_rounds + is_idle
            if is_idle and (gap <= SHARP_GAP * best.scale or idle_rounds >= _MOST_IDLE_ROUNDS):
                break
            is_full = len(self.linear.column) > len(self.program.columns) + _MOST_ADDED_COLUMNS
            if (is_full or not self.split_groups()) and not is_broken:
                break
        if not best.value - best.bound <= LAST_DIGITS * best.scale:
            # The multipliers of an unfinished solve can be worse than none. So can those whose rounding is large.
            best = replace(best, bound=max(best.bound, self.proof.bound(cost, np.zeros(len(self.constraints)))))
        if self.program.is_fine and best.bound - best.value > SHARP_GAP * best.scale:
            # A state that beats the proof meets its rows only within the solver's tolerance.
            return Solution(best.value, multipliers=best.multipliers)
        return replace(best, bound=min(best.bound, best.value))

    def _breaks_a_shape(self, ray: np.ndarray | None) -> bool:
        """Whether a ray of the LP passes between the points at which shapes are imposed. Those get more."""
        if ray is None or not self.program.shapes:
            return False
        theta = ray[self.linear.places(slice(self.constraints.slots))]
        return self._shapes.add_violations(theta, is_ray=True) > 0

    def _forget_points(self) -> None:
        self._shapes = Shapes(self.program)
        self._restrict(self._shapes.necessary())

    def _restrict(self, forms: Forms) -> None:
        self.constraints = Constraints(self.program, self.allowance, self._held_shares, forms)
        self._linear = None

    def _with_infinite_cost(self, cost: Cost) -> Solution:
        """Some columns cost -inf: the minimum is -inf, unless they can carry no mass."""
        infinite = (cost.lines[:, :, 0] == -inf).any(axis=0)
        most = self.minimise(Cost.minus_share_of_cell(self.program, infinite))
        if most.bound < -NEGLIGIBLE:
            return replace(most, bound=-inf, value=-inf if most.value < -NEGLIGIBLE else inf)
        return self.minimise(replace(cost, lines=np.where(cost.lines == -inf, 0, cost.lines)))

    def _uses_empty_atom(self, solution: Solution) -> bool:
        if solution.state is None or solution.bound == -inf:
            return solution.bound == -inf
        state = solution.state
        return not self._in_atoms_with_mass(state)[state.column[~self.program.columns.is_point[state.column]]].all()

    def _in_atoms_with_mass(self, state: State | None) -> np.ndarray:
        """By column. A mass that is the solver's rounding of its cell's share is none."""
        columns = self.program.columns
        if state is None:
            return np.zeros(len(columns), dtype=bool)
        shares = self.program.cells.sizes[columns.cell[state.column]]
        carrying = state.column[columns.is_point[state.column] & (state.mass > NEGLIGIBLE * shares)]
        return np.isin(columns.atom, columns.atom[carrying])

    def _find_dead_rays(self) -> None:
        """A ray is the limit of ever less mass ever farther out, so it needs an atom that can have some."""
        columns, self._rays_checked = self.program.columns, True
        while True:
            unseen = np.isin(columns.atom, columns.atom[~columns.is_point & ~self.dead])
            while unseen.any():
                most = self._refined(Cost.minus_share_of_cell(self.program, unseen))
                seen = unseen & self._in_atoms_with_mass(most.state)
                if not seen.any():
                    break
                unseen &= ~seen
            if not unseen.any() or most.bound < -_NO_MASS:
                self._doubtful = unseen & ~columns.is_point
                self._rays_checked = monotonic() <= self.deadline
                return
            self.dead |= unseen & ~columns.is_point
            self._linear = None

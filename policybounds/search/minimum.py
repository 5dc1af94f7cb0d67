"""The minimum of a goal over Θ. At any moment, the least bound among the parts still open is a proven bound.

A program on a part of Θ is exact once the order of all its thresholds is settled; until then it is a relaxation, and
the part is cut by an open comparison. Parameters that enter otherwise are halved, which only converges in the limit,
so states are sought at single points, by a seeded random search.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from policybounds.compiler.program import Query
from policybounds.numerics import HALVING_GAP, NEGLIGIBLE, OFFSET_SPREAD, SHARP_GAP
from policybounds.programs.costs import Solution
from policybounds.programs.goals import Goal
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import QUIET_SECONDS, Runtime
from policybounds.search.best_first import BestFirst
from policybounds.search.boundary import forced_wall
from policybounds.search.local_search import LocalSearch
from policybounds.search.mixed_orders import MixedOrders
from policybounds.search.tree import Node, Tree

# Without halving, states are sought at points only every this many steps, since orders end in exact programs anyway.
_STEPS_BETWEEN_TRIES = 50
# With halving they are sought at each of the first steps, and then at every few.
_EAGER_STEPS, _HALVINGS_BETWEEN_TRIES = 40, 3
# A fit that has no state after this many steps tries a point, whose distance then prunes.
_STEPS_WITHOUT_STATE = 12
# A fine program's scale is the spread of all its costs, near and far, which is several times a typical value.
_SPREAD_OVER_VALUE = 4


class OpenPart(NamedTuple):
    """A part of Θ whose program is a relaxation, with what to cut it by; or one whose solve was cut short."""

    node: Node
    branching_hyperplane: tuple[np.ndarray, bool] | None
    open_slots: np.ndarray
    mixed: MixedOrders | None


class Search(BestFirst[OpenPart]):
    """The minimum of one goal over all of Θ, one step at a time.

    Parameters
    ----------
    hints : values of θ that are worth trying first.
    gap : halving stops when the bound is this near the best state, relative to the goal's size.
    relative_gap : any search stops when it is this near, relative to the best state's value.
    most_programs : or when it has solved this many programs, which unlike a time limit is the same on every run.
    cutoff : parts whose bound is at least this are of no interest.
    records_floor : the goal is the distance from the sample, so its bounds may prune later searches.
    tries_points : whether to look for states at single values of θ.
    descends : whether to follow slopes in θ from those, which needs a goal that any `Minimiser` can take.
    roots, elsewhere : the parts of Θ to search, if not all; and the bound that is known for the rest.

    Attributes
    ----------
    best : the best solution of an exact program.
    floor : a bound that was proven in another way.
    """

    def __init__(
        self,
        tree: Tree,
        goal: Goal,
        queries: Sequence[Query] = (),
        *,
        hints: Sequence[np.ndarray] = (),
        gap: float = HALVING_GAP,
        relative_gap: float = 0.0,
        most_programs: float = inf,
        cutoff: float = inf,
        records_floor: bool = False,
        tries_points: bool = True,
        descends: bool = False,
        roots: Sequence[Node] | None = None,
        elsewhere: float = inf,
    ) -> None:
        super().__init__()
        self.tree, self.goal, self.queries = tree, goal, tuple(queries)
        self.best = Solution(inf)
        self.binned: set[str] = set()
        self.weakened: set[str] = set()
        self.opaque: set[str] = set()
        self.steps, self.is_halving = 0, False
        self._local_search = LocalSearch(tree, self.queries, hints, descends)
        self._cutoff, self._records_floor = cutoff, records_floor
        self._gap, self.relative_gap, self._tries_points = gap, relative_gap, tries_points
        self._roots = [tree.root] if roots is None else roots
        self._closed, self._scale = elsewhere, 0.0
        self._first_size = 0.0
        self._just_cut: Node | None = None
        self.floor = -inf
        self.most_programs, self.programs = most_programs, 0

    @property
    def bound(self) -> float:
        if not self.is_started:
            return self.floor
        return min(max(self.floor, min(self._closed, self.least_open)), self.best.value)

    @property
    def scale(self) -> float:
        """The goal's size: in the best state, or on all of Θ where that is no more than 1, since Θ may be vast."""
        return max(min(self._scale, 1.0), self.best.scale)

    @property
    def gap(self) -> float:
        return self.best.value - self.bound

    @property
    def is_settled(self) -> bool:
        if self.programs >= self.most_programs:
            return True
        gap = NEGLIGIBLE * self.best.scale
        if np.isfinite(self.best.value):
            if self.is_halving:
                # A goal that is a function of θ alone has no terms to give it a scale.
                gap = self._gap * max(self.scale, self._first_size)
            gap = max(gap, self.relative_gap * abs(self.best.value))
        return max(self.floor, self.least_open) >= min(self._cutoff, self.best.value - gap)

    @property
    def is_sharp(self) -> bool:
        gap = SHARP_GAP * self.best.scale
        if self.best.state is not None and (program := self.best.state.program).is_fine:
            gap = min(gap, SHARP_GAP * max(abs(self.best.value), self.best.scale / _SPREAD_OVER_VALUE))
        elif self.best.state is not None:
            # A fine program's scale already leaves out its offsets. A moderate one would inflate any other's.
            gap *= min(1.0, program.fineness / OFFSET_SPREAD)
        meets = self.best.value == self.bound or self.best.value - self.bound <= gap
        return meets and not self.weakened and not self.binned

    def start(self, runtime: Runtime) -> None:
        for node in [node for root in self._roots for node in self._parts(root, runtime)]:
            self._visit(node, -inf, runtime)

    def branch(self, part: OpenPart, bound: float, runtime: Runtime) -> bool:
        node, branching_hyperplane, slots, mixed = part
        if self._local_search.is_descending:
            self._look(node, runtime)
            return False
        if mixed is not None and (order := mixed.common_order()) is not None:
            self._visit(Node(order, node.depth + 1), bound, runtime)
            if self.is_done:
                return False
        was_cut_short = branching_hyperplane is None and not len(slots)
        children = [node] if was_cut_short else self.tree.children(node, branching_hyperplane, slots)
        if self._records_floor and children and branching_hyperplane is not None:
            node.factual = children
        for child in children:
            for known in self._parts(child, runtime):
                self._visit(known, bound, runtime, first_types=() if mixed is None else mixed.first_types)
        if not children and branching_hyperplane is None:
            self._closed = min(self._closed, bound)
        if was_cut_short:
            # It is the same program again, and a fixed effort must not depend on how often time ran out.
            self.programs -= 1
            return True
        self.steps += 1
        self._just_cut = node
        return True

    def step(self, runtime: Runtime) -> None:
        """After a cut, it may also look for a better state in the part that was cut."""
        self._just_cut = None
        super().step(runtime)
        if self._just_cut is not None and self._tries_points and self._is_try_due and not self.is_done:
            self._look(self._just_cut, runtime)

    @property
    def _is_try_due(self) -> bool:
        if self.steps % _STEPS_BETWEEN_TRIES == 0 or self._local_search.hints:
            return True
        if self.is_halving and (self.steps < _EAGER_STEPS or self.steps % _HALVINGS_BETWEEN_TRIES == 0):
            return True
        return self._records_floor and self.steps == _STEPS_WITHOUT_STATE and self.best.state is None

    def _look(self, node: Node, runtime: Runtime) -> None:
        self.best = self._local_search.look(
            lambda minimiser: self._solve(minimiser, runtime), node, self.best, self.is_halving, runtime
        )

    def _parts(self, node: Node, runtime: Runtime) -> list[Node]:
        # Several programs instead of one could overrun a tight limit.
        return [node] if self._records_floor or runtime.seconds < QUIET_SECONDS else self.tree.known_parts(node)

    def _solve(self, minimiser: Minimiser, runtime: Runtime, first_types: tuple[np.ndarray, ...] = ()) -> Solution:
        with minimiser.until(runtime.deadline, first_types if minimiser.program.orders is not None else ()):
            solution = self.goal(minimiser)
        self.programs += 1
        self.binned.update(minimiser.program.binned)
        self.weakened.update(minimiser.program.weakened)
        self.opaque.update(minimiser.program.opaque)
        return solution

    def _visit(self, node: Node, inherited: float, runtime: Runtime, first_types: tuple[np.ndarray, ...] = ()) -> None:
        if self.tree.excludes(node):
            return
        minimiser = self.tree.minimiser(node, self.queries)
        program, solution = minimiser.program, self._solve(minimiser, runtime, first_types)
        if self._records_floor:
            node.floor = max(node.floor, solution.bound)
        if minimiser.has_no_state:
            self.tree.empty.add(node)
        if inherited == -inf and not self.is_started and np.isfinite(solution.value):
            self._scale = max(self._scale, solution.scale)
            if len(program.open_slots):
                self._first_size = max(self._first_size, min(abs(solution.value), 1.0))
        # Bounds that differ by rounding count as equal, so that ties send the search deeper.
        bound = (
            solution.bound
            if solution.bound > inherited + NEGLIGIBLE * solution.scale or inherited == -inf
            else inherited
        )
        if bound == inf:
            return
        is_cut_short = runtime.seconds <= 0 and not solution.value - solution.bound <= NEGLIGIBLE * solution.scale
        if program.is_relaxation or (is_cut_short and solution.value > -inf):
            self.is_halving |= len(program.open_slots) > 0
            if bound < self.best.value:
                mixed = MixedOrders.of(solution.state)
                hyperplane = program.branching_hyperplane if mixed is None else mixed.best_cut()
                self.keep(OpenPart(node, hyperplane, program.open_slots, mixed), bound, node.depth)
            return
        if solution.value < self.best.value:
            if (wall := forced_wall(minimiser, solution, self.tree.compiler)) is not None:
                if not wall.is_proven:
                    self._closed = min(self._closed, solution.bound)
                for face in self.tree.face(node, wall.form):
                    self._visit(face, bound, runtime)
                return
            self.best = solution
        self._closed = min(self._closed, bound if solution.bound == -inf else solution.bound)

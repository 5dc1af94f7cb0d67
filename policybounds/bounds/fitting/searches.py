"""The searches over Θ that a fit needs. Each has a fixed effort and seed, so its result does not depend on time."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from time import monotonic

import numpy as np

from policybounds.compiler.program import Query
from policybounds.numerics import NEAR_FIT
from policybounds.programs.costs import Solution
from policybounds.programs.goals import Goal, Nearest, any_state
from policybounds.programs.minimiser import Minimiser
from policybounds.programs.states import theta_of
from policybounds.runtime import Runtime
from policybounds.search.best_first import run
from policybounds.search.minimum import Search
from policybounds.search.tree import Tree

# Halving meets an exact fit by chance in its first few programs, or not at all.
_PROGRAMS_FOR_LUCK = 25
# A descent from a near θ ends within about this many.
_PROGRAMS_FOR_DESCENT = 100
# The most programs for a search that halves parameters, and so may never end; and for one over orders of thresholds.
_PROGRAMS_FOR_HALVING, _PROGRAMS_FOR_ORDERS = 600, 3000
# A search ends once no part of Θ can be nearer than the best by this share: while halving, and otherwise.
_HALVING_GAP, _ORDERS_GAP = 0.1, 1e-3
# Of the final moves, relative to the largest.
_PRECISION = 1e-6
# The first LP gets this long under any time limit, since nothing can be said without it.
_LEAST_SECONDS = 0.5
# An LP that is broken off is lost. One that every answer needs gets this share of all the call's time that is left.
_SHARE_IF_NEEDED = 3 / 4


class ExactSearch:
    """Whether a tree has any state.

    Parameters
    ----------
    is_needed : nothing can be said before it ends, so if it is one LP, that may outlast its share of the time.

    Attributes
    ----------
    hints : a θ at which it has, if that took a search.
    """

    def __init__(
        self, tree: Tree, queries: Sequence[Query] = (), hints: tuple[np.ndarray, ...] = (), is_needed: bool = False
    ) -> None:
        self.tree, self.hints, self._is_needed = tree, hints, is_needed
        self.is_found = self.is_refuted = False
        self._search = Search(tree, any_state, queries, hints=hints, records_floor=True)
        self._search.floor = 0.0

    def run(self, runtime: Runtime, queries: Sequence[Query] = ()) -> bool:
        """Returns False if time ran out. `queries` are about to be bounded, so their program may as well serve."""
        if self.is_found or self.is_refuted:
            return True
        minimiser = self.tree.minimiser(self.tree.root, queries)
        self.tree.compiler.check_explained(minimiser.program)
        if not minimiser.program.is_relaxation:
            deadline = _at_least_a_moment(runtime)
            if self._is_needed:
                deadline = max(deadline, monotonic() + _SHARE_IF_NEEDED * runtime.seconds_to_cutoff)
            with minimiser.until(deadline):
                solution = any_state(minimiser)
            self.is_found, self.is_refuted = solution.state is not None, solution.bound == inf
            return self.is_found or self.is_refuted or monotonic() < deadline
        search = self._search
        for effort in (_PROGRAMS_FOR_LUCK, _PROGRAMS_FOR_ORDERS):
            search.most_programs = _PROGRAMS_FOR_LUCK if self.tree.is_halving(search.queries) else effort
            if not run([search], replace(runtime, seed=0), "Fitting"):
                return False
        self.is_found, self.is_refuted = search.best.state is not None, search.bound == inf
        if search.best.state is not None:
            self.hints = (theta_of(search.best.state, self.tree.compiler),)
        return True


class NearestSearch:
    """The state of a tree that is nearest to the sample, by the criterion in its allowance.

    Parameters
    ----------
    is_local : the hints are so near that a descent from them will do.
    """

    def __init__(
        self, tree: Tree, queries: Sequence[Query] = (), hints: Sequence[np.ndarray] = (), is_local: bool = False
    ) -> None:
        self.tree = tree
        self._efforts: tuple[int, ...] = (_PROGRAMS_FOR_LUCK, _PROGRAMS_FOR_HALVING, _PROGRAMS_FOR_ORDERS)
        if is_local:
            self._efforts = (_PROGRAMS_FOR_DESCENT,)
        self._search = Search(
            tree,
            Nearest() if tree.is_branching(queries) else Nearest(_PRECISION),
            queries,
            hints=hints,
            gap=NEAR_FIT / 2,
            relative_gap=_ORDERS_GAP,
            records_floor=True,
            descends=True,
        )
        self._search.floor = 0.0
        self._polished: Solution | None = None

    @property
    def best(self) -> Solution:
        return self._polished or self._search.best

    @property
    def bound(self) -> float:
        return self._search.bound

    @property
    def is_exhaustive(self) -> bool:
        """Whether every part of Θ was pruned or solved exactly."""
        return not self._search.is_halving and self._search.programs < self._search.most_programs

    def run(self, runtime: Runtime) -> bool:
        """Returns False if time ran out."""
        search = self._search
        if self._polished is not None:
            return True
        if not search.is_done:
            search.step(replace(runtime, deadline=_at_least_a_moment(runtime)))
        for effort in self._efforts:
            if self.tree.is_halving(search.queries):
                search.relative_gap = _HALVING_GAP
                if effort > _PROGRAMS_FOR_HALVING and search.best.state is not None:
                    break
            search.most_programs = effort
            if not run([search], replace(runtime, seed=0), "Fitting"):
                return False
        if search.best.state is None:
            return not runtime.is_spent()
        if search.goal == Nearest(_PRECISION) and not runtime.is_spent():
            self._polished = search.best
            return True
        self._polished = nearest_in(Minimiser(search.best.state.program, self.tree.allowance), runtime, search.best)
        return self._polished is not None


def nearest_in(minimiser: Minimiser, runtime: Runtime, otherwise: Solution) -> Solution | None:
    """The nearest state of one program, to full precision; `otherwise` if the solver fails; None if time runs out."""
    found = _in_time(Nearest(_PRECISION), minimiser, runtime)
    return otherwise if found is not None and found.state is None else found


def state_in(minimiser: Minimiser, runtime: Runtime) -> Solution | None:
    """Any state of one program, if it has one; None if time runs out."""
    return _in_time(any_state, minimiser, runtime)


def _in_time(goal: Goal, minimiser: Minimiser, runtime: Runtime) -> Solution | None:
    deadline = _at_least_a_moment(runtime)
    with minimiser.until(deadline):
        found = goal(minimiser)
    return None if replace(runtime, deadline=deadline).is_spent() else found


def _at_least_a_moment(runtime: Runtime) -> float:
    return max(runtime.deadline, monotonic() + _LEAST_SECONDS)

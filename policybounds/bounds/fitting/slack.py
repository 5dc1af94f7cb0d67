"""A statement that does not strain does not hold its margins.

Holding them keeps its moments linear. But if they cross another statement's, as P(d = 1) crosses the levels of a
covariate, levels that fit must make up for those that do not. So the fit is repeated without such statements. If they
hold there too, that fit is the nearer one, and its margins are held instead of the sample's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from policybounds.bounds.fitting.attempts import Attempt
from policybounds.bounds.fitting.fit import straining
from policybounds.bounds.fitting.levels import LevelsOfStrata
from policybounds.bounds.fitting.margins import Margins
from policybounds.bounds.fitting.searches import nearest_in, state_in
from policybounds.language.model import Model
from policybounds.numerics import NEAR_FIT
from policybounds.programs.allowance import Allowance, ShareRanges
from policybounds.programs.costs import Solution
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Runtime


class Fitted(NamedTuple):
    """The nearest state within some ranges."""

    solution: Solution
    ranges: ShareRanges


class SlackMargins:
    """
    Attributes
    ----------
    movable : the places of the statements whose margins may turn out to move.
    """

    def __init__(self, model: Model, margins: Margins, levels: LevelsOfStrata, allowance: Allowance) -> None:
        self._margins, self._levels, self._allowance = margins, levels, allowance
        moments = model.section("moment")
        self._names = [statement.name for statement in moments]
        self.movable: tuple[int, ...] = ()
        if len(moments) > 1 and len(margins.but(Attempt())) > 1:
            # What multiplies a parameter keeps its sample value.
            self.movable = tuple(place for place, own in enumerate(moments) if "parameter" not in own.roles)

    def freed(self, held: Fitted, runtime: Runtime) -> Fitted | None:
        """The fit without the slack statements' margins, if they hold there; or else `held`. None if time ends."""
        assert held.solution.state is not None
        program, names = held.solution.state.program, straining(held.solution, self._names)
        slack = tuple(place for place in self.movable if self._names[place] not in names)
        if not slack or _are_the_same(self._margins.but(Attempt(slack)), held.ranges.margins):
            return held
        minimiser = Minimiser(program, self.allowance_freeing(slack, held.ranges))
        free = nearest_in(minimiser, runtime, otherwise=held.solution)
        if free is None:
            return None
        assert free.state is not None and free.state.move_errors is not None
        moves = self._levels.moves_of(free)
        ranges = replace(held.ranges, base=moves)
        if not free.value < held.solution.value or _empties_a_level(ranges):
            return held
        room = free.state.move_errors * (moves != 0)
        just_there = replace(ranges, low=moves - room, high=moves + room, criterion=None)
        met = state_in(Minimiser(program, replace(self._allowance, shares=just_there)), runtime)
        if met is None:
            return None
        if met.state is None:
            return held
        return Fitted(replace(free, state=free.state._replace(theta=met.state.theta)), ranges)

    def allowance_freeing(self, statements: tuple[int, ...], ranges: ShareRanges) -> Allowance:
        shares = replace(ranges, margins=self._margins.but(Attempt(statements)))
        return replace(self._allowance, shares=shares, with_moving_events=statements, most_misfit=np.inf)


def _are_the_same(margins: tuple[np.ndarray, ...], others: tuple[np.ndarray, ...]) -> bool:
    return len(margins) == len(others) and all(any(np.array_equal(own, other) for other in others) for own in margins)


def _empties_a_level(ranges: ShareRanges) -> bool:
    """A mean there would have no value."""
    levels = ranges.levels.tocsr()
    return bool((levels @ (ranges.shares + ranges.base) <= NEAR_FIT * (levels @ ranges.shares)).any())

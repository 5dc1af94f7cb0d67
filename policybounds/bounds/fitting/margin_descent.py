"""The margins at which a fit is nearest to the sample, where statements condition on different things.

Holding a statement's margins keeps its moments linear. But if they cross another's, as P(d = 1) crosses the levels of a
covariate, levels that fit must make up for those that do not, and the fit is farther off than it need be. So each step
holds the margins of one statement that strains, and moves the others' to where the tangents of their moments say. Only
a fit that meets every statement exactly is ever kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

from policybounds.bounds.fitting.attempts import Attempt
from policybounds.bounds.fitting.fit import strain_by_statement
from policybounds.bounds.fitting.margins import Margins
from policybounds.bounds.fitting.searches import nearest_in, state_in
from policybounds.numerics import NEAR_FIT, SHARP_GAP
from policybounds.programs.allowance import Allowance, ShareRanges
from policybounds.programs.costs import Solution
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Runtime

_MOST_ROUNDS = 6
# A round that takes less than this off the deviance moves no bound by more than a few hundredths of a standard error.
_LEAST_GAIN = 1e-2
# Shares of the way to the margins that the tangents propose.
_STEP_LENGTHS = (1.0, 0.5, 0.2)


class Fitted(NamedTuple):
    """The nearest state within some ranges."""

    solution: Solution
    ranges: ShareRanges


class MarginDescent:
    """From a fit with every margin held. If time ends, the next call goes on with the step that it was in.

    Parameters
    ----------
    steps : for each step of a round, the statements whose margins it moves.

    Attributes
    ----------
    best : the nearest fit so far.
    """

    def __init__(self, start: Fitted, steps: Sequence[tuple[int, ...]], margins: Margins, allowance: Allowance) -> None:
        self.best, self._round, self._margins, self._allowance = start, steps, margins, allowance
        self._waiting, self._rounds, self._round_began_at = list(self._round), 1, start.solution.value

    def run(self, runtime: Runtime) -> bool:
        """Returns False if time ran out."""
        while self._waiting:
            if (is_final := self._step(self._waiting[0], runtime)) is None:
                return False
            self._waiting = [] if is_final else self._waiting[1:] or self._next_round()
            if self._waiting and runtime.is_spent():
                return False
        return True

    def _next_round(self) -> list[tuple[int, ...]]:
        criterion, value = self.best.ranges.criterion, self.best.solution.value
        assert criterion is not None
        gain = criterion.size * (self._round_began_at**2 - value**2)
        self._rounds, self._round_began_at = self._rounds + 1, value
        return list(self._round) if gain > _LEAST_GAIN and self._rounds <= _MOST_ROUNDS else []

    def _step(self, freed: tuple[int, ...], runtime: Runtime) -> bool | None:
        """Whether the fit is final, since the freed statements do not strain. None if time ran out."""
        held, state = self.best, self.best.solution.state
        assert state is not None
        ranges = replace(held.ranges.taken_at(state), margins=self._margins.but(Attempt(freed)))
        moving = (*self._allowance.with_moving_events, *freed)
        allowance = replace(self._allowance, shares=ranges, with_moving_events=moving, tangent_at=state)
        proposal = nearest_in(Minimiser(state.program, allowance), runtime, otherwise=held.solution)
        if proposal is None:
            return None
        assert proposal.state is not None and proposal.state.moves is not None and state.moves is not None
        strain = strain_by_statement(proposal, len(self._margins.model.section("moment")))
        are_slack = proposal is not held.solution and not strain[list(freed)].any()
        there = held.ranges.taken_at(proposal.state)
        if are_slack and proposal.value <= (1 + SHARP_GAP) * held.solution.value and not _empties_a_level(there):
            if (met := state_in(self._minimiser(there.at_its_base()), runtime)) is None:
                return None
            if met.state is not None:
                self.best = Fitted(replace(proposal, state=proposal.state._replace(theta=met.state.theta)), there)
                return True
        if proposal.value >= (1 - SHARP_GAP) * held.solution.value:
            return False
        for length in _STEP_LENGTHS:
            moves = state.moves + length * (proposal.state.moves - state.moves)
            ranges = held.ranges.taken_at(proposal.state._replace(moves=moves))
            if _empties_a_level(ranges):
                continue
            if (found := nearest_in(self._minimiser(ranges), runtime, otherwise=Solution(-inf))) is None:
                return None
            if found.value < held.solution.value:
                self.best = Fitted(found, ranges)
                break
        return False

    def _minimiser(self, ranges: ShareRanges) -> Minimiser:
        assert self.best.solution.state is not None
        return Minimiser(self.best.solution.state.program, replace(self._allowance, shares=ranges))


def _empties_a_level(ranges: ShareRanges) -> bool:
    """A mean there would have no value."""
    levels = ranges.levels.tocsr()
    return bool((levels @ (ranges.shares + ranges.base) <= NEAR_FIT * (levels @ ranges.shares)).any())

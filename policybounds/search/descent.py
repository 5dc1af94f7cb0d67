"""A local search over the parameters that enter nonlinearly, by sequential linear programming.

Around a point, the program is made affine in θ by finite differences, and its LP proposes a step within a trust region.
The step counts only if the exact program at the new point is better, so this finds states and proves nothing.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from policybounds.compiler.program import ParameterEntries, ParameterTerms, Program
from policybounds.programs.allowance import Allowance
from policybounds.programs.costs import Solution, State
from policybounds.programs.minimiser import Minimiser

_DIFFERENCE, _SMALLEST_RADIUS, _CORRECTIONS = 1e-7, 1e-9, 3


class Descent:
    """
    Parameters
    ----------
    at : the exact program's minimiser at a value of θ.
    solve : the goal on a minimiser.
    slots, box : the slots that move, and the ends of θ.
    """

    def __init__(
        self,
        at: Callable[[np.ndarray], Minimiser],
        solve: Callable[[Minimiser], Solution],
        slots: np.ndarray,
        box: tuple[np.ndarray, np.ndarray],
        start: Solution,
    ) -> None:
        self._at, self._solve, self._slots, self._box, self.best = at, solve, slots, box, start
        self._radius, self._stalls = 0.1, 0
        self._model: Program | None = None

    @property
    def is_done(self) -> bool:
        return self.best.state is None or self._radius < _SMALLEST_RADIUS or self._stalls >= 6

    def step(self, allowance: Allowance) -> None:
        state, radius = self.best.state, self._radius
        assert state is not None
        self._model = model = self._model or self._linearised(state)
        theta, found = state.theta, Solution(-np.inf)
        for _ in range(_CORRECTIONS):
            span = radius * self._span(theta)
            ends = (
                np.maximum(self._box[0], theta - span)[self._slots],
                np.minimum(self._box[1], theta + span)[self._slots],
            )
            # Aiming a little inside the allowance keeps a step along its edge from leaving it.
            inside = allowance.narrowed(radius)
            local = replace(model, domain=model.domain.with_ends(self._slots, *ends), open_slots=self._slots)
            if (proposal := self._solve(Minimiser(local, inside)).state) is None:
                break
            theta, exact = proposal.theta, self._at(proposal.theta)
            if (found := self._solve(exact)).state is not None or not _is_alike(exact.program, state.program):
                break
            # The step left the set that fits, to second order. A shorter one from there comes back.
            model, radius = self._linearised(state._replace(program=exact.program, theta=theta)), radius / 4
        gain = self.best.value - found.value
        self._stalls = 0 if gain > 1e-4 * max(abs(self.best.value), 1e-9 * self.best.scale) else self._stalls + 1
        if gain > 0:
            self.best, self._model, self._radius = found, None, min(0.25, 1.5 * self._radius)
        else:
            self._radius /= 3

    def _span(self, theta: np.ndarray) -> np.ndarray:
        width = self._box[1] - self._box[0]
        return np.where(np.isfinite(width), width, 1 + np.abs(theta))

    def _linearised(self, state: State) -> Program:
        """The state's program, with the slopes in θ that its moments and payoffs have at the state's masses."""
        program, theta, slots = state.program, state.theta, self._slots
        here = _values(program, state)
        slopes = np.zeros((len(here), len(slots)))
        for k, (slot, size) in enumerate(zip(slots, _DIFFERENCE * self._span(theta)[slots], strict=True)):
            step = size if theta[slot] + size <= self._box[1][slot] else -size
            moved = self._at(theta + step * np.eye(1, len(theta), slot)[0]).program
            if _is_alike(moved, program):
                slopes[:, k] = np.nan_to_num((_values(moved, state) - here) / step, posinf=0, neginf=0)
        moments, shares = program.moments, program.cells.shares
        if len(moments):
            # An entry on one cell, scaled by that cell's weight in its event, is a plain coefficient on θ.
            event, cell = (part[0] for part in moments.event_cells)
            row, place = np.nonzero(slopes[: len(moments)])
            value = slopes[row, place] * moments.probabilities(shares)[event] / shares[cell]
            added = row, np.full(len(row), cell), np.full(len(row), event), slots[place], value
            entries = ParameterEntries(*map(np.concatenate, zip(moments.parameter_entries, added, strict=True)))
            shift = slopes[: len(moments)] @ theta[slots]
            moments = replace(moments, low=moments.low + shift, high=moments.high + shift, parameter_entries=entries)
        payoffs = []
        for payoff, slope in zip(program.payoffs, slopes[len(moments) :], strict=True):
            own = np.zeros(len(slots), dtype=int), slots, slope / shares[0] * (payoff.counted is None)
            terms = ParameterTerms(*map(np.concatenate, zip(payoff.low_parameters, own, strict=True)))
            payoffs.append(replace(payoff, low_parameters=terms, high_parameters=terms))
        return replace(program, moments=moments, payoffs=tuple(payoffs))


def _is_alike(a: Program, b: Program) -> bool:
    shapes = [(len(p.moments), p.cells, [payoff.low.shape for payoff in p.payoffs]) for p in (a, b)]
    return shapes[0] == shapes[1] and np.array_equal(a.columns.row, b.columns.row)


def _values(program: Program, state: State) -> np.ndarray:
    """Each moment's excess over its end, then each payoff's mean, at a state's masses."""
    moments, shares = program.moments, program.cells.shares
    entries, terms, chance = moments.entries, moments.parameter_entries, moments.probabilities(shares)
    weighted = state.mass[:, None] * state.features
    by_column = np.column_stack([np.bincount(state.column, part, len(program.columns)) for part in weighted.T])
    rows = np.bincount(
        entries.row, (entries.values * by_column[entries.column]).sum(axis=1) / chance[entries.event], len(moments)
    )
    rows = rows + np.bincount(
        terms.row, terms.value * shares[terms.cell] * state.theta[terms.slot] / chance[terms.event], len(moments)
    )
    end = np.where(np.isfinite(moments.high), moments.high, np.nan_to_num(moments.low, neginf=0))
    means = [(p.low[np.minimum(state.option, len(p.low) - 1), state.column] * weighted).sum() for p in program.payoffs]
    return np.concatenate([rows - end, means])

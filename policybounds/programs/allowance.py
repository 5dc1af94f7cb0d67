"""How far the states of a program may depart from the sample and from the moments."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import product
from policybounds.compiler.program import Payoff, Program
from policybounds.compiler.sample.cells import Cells
from policybounds.numerics import NEGLIGIBLE
from policybounds.programs.costs import State
from policybounds.programs.criteria import Criterion


@dataclass(frozen=True, eq=False)
class ShareRanges:
    """The sample's rows in *strata*, whose shares may each move within a range. A stratum's rows move in proportion.

    In a table, the strata are its cells.
    """

    stratum: np.ndarray
    """Each row's."""
    shares: np.ndarray
    margins: tuple[np.ndarray, ...]
    """Groupings of the strata into levels that keep their shares. A stratum outside all of one's levels has -1."""
    low: np.ndarray
    high: np.ndarray
    """The least and the greatest move of each share."""
    criterion: Criterion | None = None
    """What the moves cost, while the nearest distribution is sought."""
    base: np.ndarray | None = None
    """Moves after which the margins are taken, in place of the sample's own."""
    base_errors: np.ndarray | None = None
    """A solver found those moves, so each may be this far from one that meets the constraints exactly."""

    def taken_at(self, state: State) -> ShareRanges:
        """With the margins of a fit. A level whose moves cancel but for the solver's errors keeps its share."""
        from scipy.sparse.linalg import lsqr  # slow to import

        assert state.moves is not None and state.move_errors is not None
        errors, levels = state.move_errors * (state.moves != 0), self.levels.tocsr()
        unmoved = levels[np.abs(levels @ state.moves) <= levels @ errors]
        sizes = np.maximum(unmoved @ errors, np.finfo(float).tiny)
        scaled = sparse.diags_array(1 / sizes) @ unmoved @ sparse.diags_array(errors)
        corrections = errors * lsqr(scaled, unmoved @ state.moves / sizes, atol=NEGLIGIBLE, btol=NEGLIGIBLE)[0]
        return replace(self, base=state.moves - corrections, base_errors=errors)

    def at_its_base(self) -> ShareRanges:
        """With no other moves."""
        assert self.base is not None and self.base_errors is not None
        return replace(self, low=self.base - self.base_errors, high=self.base + self.base_errors, criterion=None)

    def margin_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest move of each of `levels`."""
        if self.base is None or self.base_errors is None:
            return np.zeros(self.levels.shape[0]), np.zeros(self.levels.shape[0])
        moves, errors = (self.levels.tocsr() @ own for own in (self.base, self.base_errors))
        has_moved = np.abs(moves) > errors
        return has_moved * (moves - errors), has_moved * (moves + errors)

    def held_shares(self, cells: Cells) -> np.ndarray:
        """By cell: shares that have the margins that are kept."""
        if self.base is None:
            return cells.shares
        masses = cells.features.masses
        factors = (1 + self.base / self.shares)[self.stratum]
        return np.bincount(cells.of_row, factors if masses is None else factors * masses) / cells.total

    @cached_property
    def levels(self) -> sparse.coo_array:
        """By level, of all margins, and stratum."""
        strata = [np.flatnonzero(level >= 0) for level in self.margins]
        firsts = np.cumsum([0, *(level.max() + 1 for level in self.margins)])
        rows = [first + level[own] for first, level, own in zip(firsts, self.margins, strata, strict=False)]
        places = np.concatenate(rows), np.concatenate(strata)
        return sparse.coo_array((np.ones(len(places[0])), places), shape=(firsts[-1], len(self.shares)))

    def least_mean(self, means: np.ndarray, adds_criterion: bool = False) -> float:
        """The least of Σ share·mean over the ranges. A stratum that can have no mass has an infinite mean."""
        moves = np.where(means > 0, self.low, self.high)
        distance = 0.0
        if adds_criterion and self.criterion is not None:
            moves = np.where(means == np.inf, self.low, np.clip(self.criterion.best_moves(means), self.low, self.high))
            distance = self.criterion.costs(moves).sum()
        # The shares add up to one, which helps where the multipliers are poor.
        return float(max(product(self.shares + moves, means).sum() + distance, means.min()))

    def applied(self, program: Program) -> Program:
        """The program, with each mean over an observed event whose share can move restated as a ratio."""
        return replace(program, payoffs=tuple(self._restated(payoff, program) for payoff in program.payoffs))

    def _restated(self, payoff: Payoff, program: Program) -> Payoff:
        # What multiplies a parameter keeps its sample value, and so must what it is divided by.
        if payoff.event_cells is None or len(payoff.low_parameters.slot):
            return payoff
        is_inside = np.bincount(self.stratum, payoff.event_cells[program.cells.of_row]) > 0
        can_move = self.low < self.high
        for level in self.margins if self.base is None else ():
            inside, outside = level[can_move & is_inside], level[can_move & ~is_inside]
            if (inside >= 0).all() and not np.isin(inside, outside).any():
                return payoff
        counted = np.broadcast_to(payoff.event_cells[program.columns.cell], payoff.possible.shape)
        return replace(payoff, counted=counted, event_cells=None)


@dataclass(frozen=True, eq=False)
class Allowance:
    """Dictionaries are by moment statement, with an entry for each of its levels. Other moments hold exactly."""

    shares: ShareRanges | None = None
    misses: dict[int, np.ndarray] = field(default_factory=dict)
    """How far a moment may pass its upper end; or its lower end, if negative."""
    errors: dict[int, np.ndarray] = field(default_factory=dict)
    """Standard errors. These moments may miss by any amount, while the nearest θ is sought."""
    misses_either_side: bool = False
    waives_moments: bool = False
    """Then any of them may miss by any amount."""
    with_moving_events: tuple[int, ...] = ()
    """Statements whose events do not keep their shares. Of their moments, only those that stay linear hold."""
    tangent_at: State | None = None
    """Or the others hold too, to first order around this state. See `moving_events.py`."""
    most_misfit: float = 0.0
    """No state within the allowance is farther from the sample, as `Node.floor` measures that."""
    penalty: float | None = None
    """The paper's μ: moments may fail at this price."""
    only: tuple[int, ...] | None = None
    """Impose just these moment statements, and no G⁻."""

    def narrowed(self, fraction: float) -> Allowance:
        """With each range shorter by a fraction of its length."""
        shares = self.shares
        if shares is not None and shares.criterion is None:
            inset = fraction / 2 * (shares.high - shares.low)
            shares = replace(shares, low=shares.low + inset, high=shares.high - inset)
        misses = {statement: (1 - fraction / 2) * by_level for statement, by_level in self.misses.items()}
        return replace(self, shares=shares, misses=misses)

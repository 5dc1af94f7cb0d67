"""From a fit to the ranges of shares that bounds are taken over."""

from dataclasses import dataclass, replace

import numpy as np

from policybounds.bounds.fitting.levels import LevelsOfStrata
from policybounds.bounds.fitting.margin_descent import Fitted
from policybounds.numerics import FINE, NEAR_FIT
from policybounds.programs.allowance import Allowance, ShareRanges
from policybounds.programs.goals import any_state
from policybounds.programs.minimiser import Minimiser

# Ranges that miss the fitted state get the least of these rooms with which they have a state: a share of each level,
# and one of the sample. The latter is for a rare level, which takes on the rounding of the large ones in its margins.
_ROOMS = (
    (0.0, 0.0),
    (1e-11, 0.0),
    (1e-9, 0.0),
    (NEAR_FIT, 0.0),
    (NEAR_FIT, 1e-13),
    (NEAR_FIT, 1e-11),
    (NEAR_FIT, 1e-9),
)


@dataclass(frozen=True, eq=False)
class Widening:
    """`is_seen` is by stratum."""

    is_seen: np.ndarray
    levels: LevelsOfStrata
    allowance: Allowance

    def around(self, fitted: Fitted, tolerance: float, ties_within: LevelsOfStrata | None) -> ShareRanges:
        """From the sample's shares to `tolerance` times as far as a fit moved them.

        Parameters
        ----------
        ties_within : levels in which the fit does not care which empty cells take the mass that it gives to some.
        """
        state = fitted.solution.state
        assert state is not None and state.move_errors is not None
        moves = self.levels.moves_of(fitted.solution)
        margin = state.move_errors * (moves != 0)
        low = np.minimum(tolerance * moves - margin, 0)
        high = np.maximum(tolerance * moves + margin, 0)
        if ties_within is not None:
            level = ties_within.of_stratum
            high = np.where(self.is_seen, high, np.bincount(level, high * ~self.is_seen)[level])
        if np.abs(moves).sum() > FINE:
            return self.between(fitted.ranges, low, high)
        # A fit that moves so little can owe its success to the solver's tolerance, or to moves that pass for rounding.
        level_shares = self.levels.shares[self.levels.of_stratum]
        for of_level, of_sample in _ROOMS:
            extra = (of_level * level_shares + of_sample) * self.is_seen
            ranges = self.between(fitted.ranges, low - extra, high + extra)
            if any_state(Minimiser(state.program, replace(self.allowance, shares=ranges))).state is not None:
                break
        return ranges

    def between(self, held: ShareRanges, low: np.ndarray, high: np.ndarray) -> ShareRanges:
        """No share falls below zero, and an empty cell that does not gain stays empty."""
        low = np.where(self.is_seen, np.maximum(low, -held.shares), -held.shares)
        high = np.where(self.is_seen | (high > 0), high, low)
        return replace(held, low=low, high=high, criterion=None)

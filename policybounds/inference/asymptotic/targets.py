"""What a confidence limit is sought for. Each end is a minimum: the upper one is that of the negative."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from policybounds.compiler.program import Program
from policybounds.programs.costs import Cost


@dataclass(frozen=True)
class Target:
    """The program's payoff, or one slot of θ, times a sign. With sign 0 only the fit matters.

    Attributes
    ----------
    ratio : for a mean on a latent event, the value t to test: the cost is then (φ - t) on the event.
    """

    sign: int = 0
    slot: int | None = None
    ratio: float = 0.0

    @property
    def is_payoff(self) -> bool:
        return self.sign != 0 and self.slot is None

    def is_ratio(self, program: Program) -> bool:
        return self.is_payoff and program.payoffs[0].counted is not None

    def cost(self, program: Program, shares: np.ndarray) -> Cost:
        if not self.is_payoff:
            weights = self.sign * (np.arange(len(program.domain.lower)) == self.slot)
            return Cost.of_columns(program, parameters=weights.astype(float))
        payoff = program.payoffs[0]
        cost = Cost.of_payoff(program, payoff, self.sign, shares)
        if payoff.counted is None:
            return cost
        lines = cost.lines.copy()
        lines[:, :, 0] -= self.ratio * (payoff.counted & program.columns.is_point)
        return replace(cost, lines=lines)

    def share_slopes(self, program: Program, theta: np.ndarray, value: float, shares: np.ndarray) -> np.ndarray:
        """The derivative of a state's cost `value` in each cell's share, with masses and θ held fixed."""
        if not self.is_payoff:
            return np.zeros(len(shares))
        payoff = program.payoffs[0]
        terms = payoff.low_parameters if self.sign > 0 else payoff.high_parameters
        slopes = self.sign * np.bincount(terms.cell, terms.value * theta[terms.slot], len(shares))
        if payoff.event_cells is None:
            return slopes
        return (slopes - value * payoff.event_cells) / shares[payoff.event_cells].sum()

    def floor(self, program: Program) -> float:
        """A lower bound that holds whatever the cells' probabilities."""
        if self.slot is not None:
            return float(self.sign * (program.domain.lower if self.sign > 0 else program.domain.upper)[self.slot])
        if not self.is_payoff:
            return 0.0
        payoff, columns = program.payoffs[0], program.columns
        values, terms = (payoff.low, payoff.low_parameters) if self.sign > 0 else (payoff.high, payoff.high_parameters)
        inside = payoff.possible if payoff.counted is None else payoff.possible & payoff.counted
        if payoff.event_cells is not None:
            inside = inside & payoff.event_cells[columns.cell]
        constants = self.sign * values[:, :, 0]
        if len(terms.cell) or values[inside][:, 1:].any() or (constants[inside & ~columns.is_point] < 0).any():
            return -inf
        return float(constants[inside & columns.is_point].min(initial=inf))

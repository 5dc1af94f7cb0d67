"""What is minimised over the states of a program, what the states may get away with, and what is found."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import matches, summed
from policybounds.compiler.program import Payoff, Program
from policybounds.solvers.hulls import Mixture


@dataclass(frozen=True)
class Cost:
    """A linear function of the state. In each column the cheapest option applies."""

    lines: np.ndarray
    """By option, column and feature. The constant is +inf where an option is not allowed."""
    parameters: np.ndarray | float = 0.0
    precision: float | None = None
    """If given, the allowance's criterion is added, and its moves are found to this share of the largest."""
    gap: float = 1e-10
    """Groups of rows are split until the state is this near the bound, relative to its size."""

    @classmethod
    def of_columns(cls, program: Program, costs: np.ndarray | float = 0.0, **others: np.ndarray | float) -> Cost:
        """A cost for each unit of mass in a column."""
        lines = np.zeros((1, len(program.columns), 1 + len(program.cells.continuous)))
        lines[0, :, 0] = costs * program.columns.is_point
        return cls(lines, **others)  # type: ignore[arg-type]

    @classmethod
    def minus_share_of_cell(cls, program: Program, marked: np.ndarray) -> Cost:
        """Rewards mass in some columns. A rare cell counts as much as a common one, or it would pass for rounding."""
        return cls.of_columns(program, -1.0 * marked / program.cells.sizes[program.columns.cell])

    @classmethod
    def of_payoff(cls, program: Program, payoff: Payoff, sign: int, shares: np.ndarray | None = None) -> Cost:
        """The payoff's mean for sign 1, and minus it for -1. For a ratio, this is the numerator."""
        shares = program.cells.shares if shares is None else shares
        values, terms = (payoff.low, payoff.low_parameters) if sign > 0 else (payoff.high, payoff.high_parameters)
        factor = sign / (1.0 if payoff.event_cells is None else shares[payoff.event_cells].sum())
        lines = values * factor
        lines[~payoff.possible, 0] = inf
        _, slot, slopes = summed(0 * terms.slot, terms.slot, terms.value * shares[terms.cell])
        return cls(lines, factor * np.bincount(slot, slopes, len(program.domain.lower)))


class State(NamedTuple):
    """Masses on columns, and θ. A column recurs for each group of its cell's rows."""

    program: Program
    column: np.ndarray
    features: np.ndarray
    """1, and the group's means of the continuous features."""
    option: np.ndarray
    mass: np.ndarray
    theta: np.ndarray
    violation: float
    """The moments' total failure, on the paper's scale. It is zero except under a penalty."""
    moves: np.ndarray | None = None
    """Of the strata's shares, or else the misses of the moments that have standard errors."""
    move_errors: np.ndarray | None = None
    """In a fit: how far each may be from a move that meets the constraints exactly."""
    types: tuple[Mixture, ...] = ()
    """Where atoms stand for patterns: the masses of each group's types."""
    piece: np.ndarray | None = None
    """After `by_type`: the piece of the latent space that each entry lies in."""

    def by_type(self) -> State:
        """The state with each pattern's entries shared among its types, in proportion to their masses."""
        if not self.types or self.piece is not None:
            return self
        parts = []
        for group, (numbers, weights) in zip(self.program.moments.types, self.types, strict=True):
            members = group.types.vectors(numbers[weights > 0]).tocoo()
            parts.append((group.patterns[members.row], *(own[weights > 0][members.col] for own in (numbers, weights))))
        pattern, piece, mass = map(np.concatenate, zip(*parts, strict=True))
        portion = mass / np.bincount(pattern, mass)[pattern]
        columns = self.program.columns
        entry, member = matches(columns.atoms.pattern[columns.atom[self.column]], pattern)
        return self._replace(
            column=self.column[entry],
            features=self.features[entry],
            option=self.option[entry],
            mass=self.mass[entry] * portion[member],
            piece=piece[member],
        )

    def total(self, cost: Cost) -> float:
        """A cost in this state, at the options that were chosen."""
        lines = cost.lines[self.option if len(cost.lines) > 1 else 0, self.column]
        return float(self.mass @ (lines * self.features).sum(axis=1) + np.sum(cost.parameters * self.theta))


@dataclass(frozen=True)
class Solution:
    """bound <= the minimum <= value. The bound is +inf if there is no state, and the value if none was found."""

    bound: float
    value: float = inf
    state: State | None = None
    multipliers: np.ndarray | None = None
    """λ for each moment row, which prove the bound: positive where the row's upper end binds."""
    scale: float = 0.0
    """The size of the terms in the value, against which rounding is judged."""

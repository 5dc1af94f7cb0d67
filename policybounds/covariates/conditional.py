"""The program that holds at each value of the covariates, and its exact prices.

Its masses are laws within arms, so its rows do not involve the propensities. Values are lines in the continuous
outcome: the last axis holds a constant and a slope, which is 0 if there is no such outcome.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.compiler.compiler import Compiler
from policybounds.compiler.inspection import terms_of
from policybounds.compiler.program import Payoff, Program
from policybounds.compiler.sample.cells import Cells
from policybounds.covariates.declaration import Declaration
from policybounds.covariates.unseen import unseen_spreads
from policybounds.language.expressions import Expression
from policybounds.language.model import Statement
from policybounds.language.moments import Independence, Mean, Moment, is_zero
from policybounds.numerics import FINE, NEGLIGIBLE


@dataclass(frozen=True, eq=False)
class Cost:
    """An integrand whose mean is to be bounded from below."""

    lines: np.ndarray
    """By option, column, and constant or slope. An option is one choice of the counterfactuals."""
    possible: np.ndarray
    """By option and column."""
    unseen_spread: float = 0.0
    """How much it could differ in a cell that nobody is in, and that therefore has no column."""

    def __add__(self, other: Cost) -> Cost:
        """Each part may take any of its own options."""
        columns = self.possible.shape[1]
        lines = self.lines[:, None] + other.lines[None]
        possible = self.possible[:, None] & other.possible[None]
        return Cost(
            lines.reshape(-1, columns, 2), possible.reshape(-1, columns), self.unseen_spread + other.unseen_spread
        )

    def with_lines(self, lines: np.ndarray) -> Cost:
        return replace(self, lines=lines)


class Integrand(NamedTuple):
    """The objective under one policy."""

    lower: Cost
    upper: Cost
    """Negated, so that both ends are minima."""
    event: Cost | None
    """The indicator of the objective's `where=`. The other two are zero outside it."""


class Prices(NamedTuple):
    """What some multipliers prove: `constant`, plus each arm's mean of the least of `lines` in a row's cell."""

    constant: float
    lines: np.ndarray
    """The reduced costs by option and column. Infinite for those that carry no mass."""


class ConditionalProgram:
    """The model without its covariates, compiled once for some policies.

    Attributes
    ----------
    arm : by column.
    constants, slopes : the moment rows by columns.
    integrands : one for each policy.
    """

    def __init__(self, declaration: Declaration, compiler: Compiler, policies: np.ndarray) -> None:
        queries = [compiler.query(policy) for policy in policies]
        program = compiler.compile(compiler.domain, queries)
        compiler.check_explained(program)
        _check_is_served(declaration, program)
        self.policies, self.cells, self.moments = policies, program.cells, program.moments
        self.cell, self.starts, self.is_point = program.columns.cell, program.columns.starts, program.columns.is_point
        self.has_finite_latents = not program.columns.coordinates
        self.approximated = (*program.binned, *program.weakened)
        self.arm_of_cell = self.cells.levels(arm_columns(compiler.moments))[0]
        self.arm = self.arm_of_cell[self.cell]
        self.arms = int(self.arm_of_cell.max()) + 1

        entries = self.moments.entries
        values = _as_lines(entries.values) / self._arms_in_events(declaration, compiler.moments)[entries.event, None]
        shape = (len(self.moments), len(self.cell))
        self.constants = sparse.csr_array((values[:, 0], (entries.row, entries.column)), shape=shape)
        self.slopes = sparse.csr_array((values[:, 1], (entries.row, entries.column)), shape=shape)
        self._charges = self.constants.T.tocsr(), self.slopes.T.tocsr()
        self._ray_sizes = abs(self._charges[0])[~self.is_point]
        spreads = unseen_spreads(compiler, queries, arms=arm_columns(compiler.moments))
        self.integrands = list(map(self._integrand, program.payoffs, spreads))

    @property
    def no_cost(self) -> Cost:
        return Cost(np.zeros((1, len(self.cell), 2)), possible=np.ones((1, len(self.cell)), dtype=bool))

    def in_arm(self, cost: Cost, arm: int) -> Cost:
        """The cost whose minimum is that arm's mean."""
        return cost.with_lines(cost.lines * (self.arm == arm)[:, None])

    def prices(self, cost: Cost, multipliers: np.ndarray) -> Prices | None:
        """What any multipliers prove, whatever a solver said of them. None if that is nothing."""
        multipliers = self._admissible(multipliers)
        ends = np.where(multipliers > 0, self.moments.low, self.moments.high)
        is_used = multipliers != 0
        if not np.isfinite(ends[is_used]).all():
            return None
        charged = np.column_stack([matrix @ multipliers for matrix in self._charges])
        lines = cost.lines - charged

        rays = ~self.is_point
        size = np.abs(cost.lines[:, rays, 0]) + self._ray_sizes @ np.abs(multipliers)
        rounding = NEGLIGIBLE * (size + FINE * size.max(initial=0))
        if (cost.possible[:, rays] & (lines[:, rays, 0] < -rounding)).any():
            return None
        lines[~(cost.possible & self.is_point)] = (np.inf, 0)
        return Prices(float(multipliers[is_used] @ ends[is_used]), lines)

    def _admissible(self, multipliers: np.ndarray) -> np.ndarray:
        """With the sign that each inequality needs, and a sum of zero over the rows that share a free number."""
        moments = self.moments
        has_end = np.isfinite(np.where(multipliers > 0, moments.low, moments.high))
        multipliers = np.where(has_end, multipliers, 0.0)
        pooled = np.flatnonzero(moments.pool >= 0)
        pool = moments.pool[pooled]
        multipliers[pooled] -= np.bincount(pool, multipliers[pooled])[pool] / np.bincount(pool)[pool]
        return multipliers

    def _arms_in_events(self, declaration: Declaration, statements: Sequence[Statement]) -> np.ndarray:
        """How many arms each event holds. A mean over several is their plain average.

        That is right only for mean independence, which says the same under any weights.
        """
        event, cell = self.moments.event_cells
        pairs = np.unique(np.column_stack([event, self.arm_of_cell[cell]]), axis=0)
        sizes = np.bincount(pairs[:, 0])
        entries = self.moments.entries
        for place in np.unique(self.moments.statement[entries.row[sizes[entries.event] > 1]]):
            if not _equates_all_arms(statements[place], self.cells, self.arms):
                columns = ", ".join(map(str, arm_columns(statements)))
                declaration.refuse(
                    f'"{statements[place].name}" takes a mean over several levels of ({columns}), whose weights vary '
                    "with the covariates. State all moments on the same groups, or leave that one out."
                )
        return sizes

    def _integrand(self, payoff: Payoff, unseen_spread: float) -> Integrand:
        counted = payoff.counted
        if payoff.event_cells is not None:
            counted = np.broadcast_to(payoff.event_cells[self.cell], payoff.possible.shape)
        is_paid = payoff.possible if counted is None else payoff.possible & counted
        lower = Cost(np.where(is_paid[..., None], _as_lines(payoff.low), 0), payoff.possible, unseen_spread)
        upper = Cost(np.where(is_paid[..., None], -_as_lines(payoff.high), 0), payoff.possible, unseen_spread)
        if counted is None:
            return Integrand(lower, upper, event=None)
        indicator = (counted & self.is_point)[..., None].astype(float)
        return Integrand(lower, upper, event=Cost(_as_lines(indicator), payoff.possible))


def arm_columns(statements: Sequence[Statement]) -> list[Expression]:
    """What the moments condition on."""
    columns: list[Expression] = []
    for statement in statements:
        if isinstance(statement.body, Independence):
            columns += [*statement.body.given, *statement.body.of]
        for term in terms_of(statement):
            columns += [*term.given, *([] if term.where is None else [term.where])]
    return list({column.key: column for column in columns}.values())


def _equates_all_arms(statement: Statement, cells: Cells, arms: int) -> bool:
    """Whether it is `pb.mean_independent`, with a mean of its own for every arm."""
    body = statement.body
    if not isinstance(body, Moment) or not body.equality or not is_zero(body.mean.offset):
        return False
    if len(body.mean.terms) != 2 or any(term.where is not None for term in body.mean.terms):
        return False
    fine, coarse = body.mean.terms
    is_negated = coarse.integrand.key == (-Mean((fine,))).terms[0].integrand.key
    return is_negated and len(cells.levels(fine.given)[1]) == arms


def _as_lines(values: np.ndarray) -> np.ndarray:
    if values.shape[-1] == 2:
        return values
    return np.concatenate([values, np.zeros_like(values)], axis=-1)


def _check_is_served(declaration: Declaration, program: Program) -> None:
    if len(program.domain.lower):
        declaration.refuse("a moment compares means on different latent events. State it on one event.")
    if len(program.cells.continuous) > 1:
        names = ", ".join(map(str, program.cells.continuous))
        declaration.refuse(f"only one continuous outcome can be predicted, and the model uses {names}. Bin the rest.")
    rays = ~program.columns.is_point
    entries = program.moments.entries
    moves_with_outcome = entries.values[rays[entries.column], 1:].any()
    for payoff in program.payoffs:
        if payoff.incoherent.any() or payoff.doubtful.any():
            declaration.refuse("the counterfactual support may have no solution. Allow an outcome for every unit.")
        values = np.stack([payoff.low, payoff.high])
        if not np.isfinite(values[:, payoff.possible]).all():
            declaration.refuse("the objective can be infinite. Give its variables finite bounds=.")
        moves_with_outcome |= values[:, :, rays, 1:].any()
    if moves_with_outcome:
        declaration.refuse("an unbounded latent multiplies the continuous outcome. Give it finite bounds=.")

"""The minimum of a cost when some moments hold only for a distribution Q near the population's.

The population P obeys G⁻, the data and the other moments. Q obeys the loosened moments, and keeps the probabilities of
the events that they condition on. Atoms that those moments cannot tell apart form a class, and the divergence is taken
between the classes' masses: for an independence statement, between two laws of the latents and the instrument.

The LP bounds the divergence below by tangents, which for a share are exact. Otherwise a conic solution says where the
tangents belong. Either way the bound is recomputed from the LP's multipliers, with the divergence's exact conjugate and
every row priced, so it does not rest on either solver.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt
from time import monotonic

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.program import Program, Query
from policybounds.numerics import NEGLIGIBLE
from policybounds.programs.allowance import Allowance
from policybounds.programs.costs import Cost, Solution, State
from policybounds.programs.grouping.strata import Strata
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import check_time
from policybounds.search.tree import Node, Tree
from policybounds.sensitivity.divergences import Divergence
from policybounds.solvers.builder import Builder
from policybounds.solvers.checks import Checks
from policybounds.solvers.conic.divergence import minimise_within_divergence
from policybounds.solvers.highs import Highs
from policybounds.solvers.linear import LinearProgram

_RATIOS = np.array([1e-3, 0.03, 0.3, 0.7, 1.5, 3, 30, 1e3])
_AROUND = np.array([0.98, 0.999, 1.001, 1.02])
# A conic solution is a state if it misses no row by more than this,
_ROW_ACCURACY = 1e-6
# nor the radius's square root, with which a bound moves, by more than this.
_ROOT_ACCURACY = 5e-5


@dataclass(frozen=True)
class Loosening:
    statements: tuple[int, ...]
    """Their places among the model's moment statements."""
    divergence: Divergence
    slack: float


class LoosenedTree(Tree):
    def __init__(self, compiler: Compiler, root: Node, allowance: Allowance, loosening: Loosening) -> None:
        super().__init__(compiler, root, allowance)
        self.loosening = loosening

    def minimiser_on(self, domain: Domain, queries: Sequence[Query] = ()) -> Minimiser:
        # Q is not bound by G⁻, so it needs the released atoms.
        return Loosened(self.program_on(domain, queries, release=True), self.allowance, self.loosening)


class Loosened(Minimiser):
    """The LP's variables are P on the strata's atoms, Q on the classes, the auxiliary ones, and each class's part of
    the divergence. Its rows are the strata's shares, Q's margins, the constraints, the radius, and the tangents."""

    def __init__(self, program: Program, allowance: Allowance, loosening: Loosening) -> None:
        super().__init__(program, allowance, merges=False)
        self.loosening, ranges = loosening, allowance.shares
        self._strata = Strata(program, fine=True, within=None if ranges is None else ranges.stratum)
        strata, constraints, moments = self._strata, self.constraints, program.moments
        self._is_loose = np.zeros(len(constraints), dtype=bool)
        self._is_loose[: len(moments)] = np.isin(moments.statement, loosening.statements)
        matrix = strata.matrix(constraints)
        check_time()
        loose = sparse.diags_array(1.0 * self._is_loose) @ matrix

        # Equal random combinations mean equal entries. A clash could only weaken the bound, which is recomputed.
        random = np.random.default_rng(0)
        (row, event), (member, cell), terms = moments.row_events, moments.event_cells, moments.parameter_entries
        marks = random.random(event.max() + 1) * np.isin(np.arange(event.max() + 1), event[self._is_loose[row]])
        weights = random.random(len(constraints)) * self._is_loose
        on_theta = weights[terms.row] * random.random(constraints.slots)[terms.slot] * terms.value
        keys = np.bincount(cell, np.append(marks, 0)[np.minimum(member, len(marks))], len(program.cells))
        self._margin = number_groups([keys, np.bincount(terms.cell, on_theta, len(keys))], len(keys))[0]
        margin = self._margin[strata.cell[strata.stratum]]
        kind, example = number_groups([margin, strata.is_point, weights @ loose], len(margin))
        self._points = np.flatnonzero(strata.is_point[example])
        counted = np.flatnonzero(strata.is_point)
        masses = sparse.csr_array((np.ones(len(counted)), (kind[counted], counted)), shape=(len(example), len(kind)))
        self._masses, self._chosen = masses[self._points], sparse.eye_array(len(example), format="csr")[self._points]

        margins = np.bincount(self._margin, program.cells.shares)
        adding = sparse.csr_array(
            (np.ones(len(self._points)), (margin[example[self._points]], self._points)), (len(margins), len(example))
        )
        row, column, value = constraints.auxiliary
        auxiliary = sparse.csr_array((value, (row, column)), shape=(len(constraints), len(constraints.lower)))
        on_strata = on_margins = None
        if ranges is not None:
            # A move of the sample's shares is shared among its rows, and so among P's strata and Q's margins.
            portion = -strata.masses / ranges.shares[ranges.stratum]
            move = constraints.moves.start + ranges.stratum
            width = len(constraints.lower)
            on_strata = sparse.csr_array((portion, (strata.of_row, move)), shape=(len(strata), width))
            on_margins = sparse.csr_array((portion, (self._margin[program.cells.of_row], move)), (len(margins), width))
        self._adding, self._auxiliary, self._moves = adding, auxiliary, (on_strata, on_margins)
        self._on_p, self._on_q = matrix - loose, sparse.csc_array(loose)[:, example]
        self._margins, self._classes = margins, len(example)

    def minimise(self, cost: Cost) -> Solution:
        if (cost.lines[:, :, 0] == -inf).any():
            return self._with_infinite_cost(cost)
        strata = self._strata
        option, costs = strata.cheapest_options(cost.lines)
        full = np.concatenate(
            [costs, np.zeros(self._classes), self.constraints.costs(cost.parameters), np.zeros(len(self._points))]
        )
        ratios, x = self._ratios(full)
        outcome = Highs(self._with_tangents(ratios)).minimise(full, self.deadline - monotonic())
        if outcome.status == "infeasible" and outcome.duals is not None:
            is_empty = self._bound(Cost.of_columns(self.program), outcome.duals / np.abs(outcome.duals).max()) > 1e-12
            return Solution(inf if is_empty else -inf)
        duals = np.zeros(self._radius_row + 1) if outcome.duals is None else outcome.duals
        bound = -inf if outcome.status == "unbounded" else self._bound(cost, duals)
        x = outcome.x if self.loosening.divergence.name == "share" else x
        # Neither solver resolves a fine program's differences, so there its point is no state.
        if x is None or self.program.is_fine:
            return Solution(bound)
        used = np.flatnonzero(x[: len(costs)] > 0)
        theta = x[len(costs) + self._classes :][: self.constraints.slots]
        state = State(
            self.program, strata.column[used], strata.features[strata.stratum[used]], option[used], x[used], theta, 0.0
        )
        value = -inf if outcome.status == "unbounded" else float(full @ x)
        scale = max(float(np.abs(full * x).sum()), 1e-3 * float(np.abs(costs).max(initial=0)))
        return Solution(min(bound, value), value, state, scale=scale)

    @property
    def _radius_row(self) -> int:
        return len(self._strata) + len(self._margins) + len(self.constraints)

    def _ratios(self, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """By tangent and class, the Q/P at which it touches; and the conic solution, if it is a state."""
        divergence, count = self.loosening.divergence, len(self._points)
        if divergence.name == "share":
            return np.ones((1, count)), None
        linear = self._with_tangents(np.zeros((0, count)))
        before = self._masses.shape[1]
        p = sparse.hstack([self._masses, sparse.csr_array((count, len(cost) - before))], format="csr")
        gaps = sparse.csr_array((count, before)), sparse.csr_array((count, len(cost) - before - self._classes))
        q = sparse.hstack([gaps[0], self._chosen, gaps[1]], format="csr")
        parts = sparse.eye_array(len(cost), format="csr")[len(cost) - count :]
        outcome = minimise_within_divergence(linear, cost, p, q, parts, divergence.name, self.deadline - monotonic())
        ratios = np.repeat(_RATIOS[:, None], count, axis=1)
        if (x := outcome.x) is None:
            return ratios, None
        # Where both masses vanish, their ratio in an interior-point solution still tells the right tangent.
        masses_p, masses_q = p @ x, q @ x
        found = np.clip(np.maximum(masses_q, 1e-14) / np.maximum(masses_p, 1e-14), 1e-4, 1e4)
        on_p, on_q = divergence.tangents(found)
        is_state = self._is_state(linear, x, reached=on_p @ masses_p + on_q @ masses_q)
        return np.vstack([ratios, _AROUND[:, None] * found]), x if is_state else None

    def _is_state(self, linear: LinearProgram, x: np.ndarray, reached: float) -> bool:
        """`reached` is the conic solution's divergence."""
        is_near = reached <= (sqrt(self.loosening.slack) + _ROOT_ACCURACY) ** 2
        return is_near and Checks(replace(linear, tolerance=_ROW_ACCURACY)).point(x) is not None

    def _with_tangents(self, ratios: np.ndarray) -> LinearProgram:
        strata, constraints, count = self._strata, self.constraints, len(self._points)
        builder = Builder()
        p = builder.variables(len(strata.column), upper=np.where(self.dead[strata.column], 0, inf))
        q = builder.variables(self._classes)
        units = self.linear.units[len(self.linear.column) :]
        auxiliary = builder.variables(len(units), constraints.lower, constraints.upper, units)
        divergences = builder.variables(count)

        shares = builder.rows(len(strata), low=strata.shares, high=strata.shares)
        builder.block(shares, p, strata.membership)
        margins = builder.rows(len(self._margins), low=self._margins, high=self._margins)
        builder.block(margins, q, self._adding)
        for totals, moves in zip((shares, margins), self._moves, strict=True):
            if moves is not None:
                builder.block(totals, auxiliary, moves)
        rows = builder.rows(len(constraints), low=constraints.low, high=constraints.high)
        builder.block(rows, p, self._on_p)
        builder.block(rows, q, self._on_q)
        builder.block(rows, auxiliary, self._auxiliary)
        builder.entries(builder.rows(1, high=self.loosening.slack), divergences, 1.0)
        for on_p, on_q in zip(*self.loosening.divergence.tangents(ratios), strict=True):
            tangents = builder.rows(count, high=0.0)
            builder.block(tangents, p, sparse.diags_array(on_p) @ self._masses)
            builder.entries(tangents, q[self._points], on_q)
            builder.entries(tangents, divergences, -1.0)
        return builder.program()

    def _bound(self, cost: Cost, duals: np.ndarray) -> float:
        """The Lagrangian at the LP's multipliers, once those of Q's margins are lowered enough to make it finite."""
        constraints, columns, divergence = self.constraints, self.program.columns, self.loosening.divergence
        on_margins, own = np.split(duals[len(self._strata) : self._radius_row], [len(self._margins)])
        own = np.where(np.isfinite(np.where(own > 0, constraints.low, constraints.high)), own, 0)
        multiplier = max(0.0, -float(duals[self._radius_row]))
        outside, lines = self.proof.priced(cost, own)
        prices = -constraints.priced_masses(own * self._is_loose, len(columns))
        if len(rays := np.flatnonzero(~columns.is_point)):
            # P and Q may each go along a ray by itself.
            others = cost.lines[:, rays, 0] - constraints.priced_masses(own * ~self._is_loose, len(columns))[rays, 0]
            size = constraints.priced_sizes(own, len(columns))[rays, 0].max()
            if min(others[:, ~self.dead[rays]].min(initial=0), prices[rays, 0].min()) < -10 * NEGLIGIBLE * size:
                return -inf
        lines, margin = lines - prices, self._margin[columns.cell]
        lowest = np.full(len(self._margins), inf)
        points = columns.is_point
        np.minimum.at(lowest, margin[points], self.program.cells.range(prices[points], columns.cell[points])[0])
        on_margins = np.minimum(on_margins, lowest + divergence.spare * multiplier * (1 - 1e-12))
        prices[:, 0] -= on_margins[margin]

        def price(own: np.ndarray, of_twin: np.ndarray) -> np.ndarray:
            return own + divergence.unit_cost(of_twin, multiplier)

        strata, ranges = self._strata, self.allowance.shares
        outside -= multiplier * self.loosening.slack
        if ranges is None:
            return outside + float(on_margins @ self._margins) + strata.mean_of_cheapest(price, lines, prices[None])
        by_row = strata.cheapest(price, lines, prices[None]) + on_margins[self._margin[self.program.cells.of_row]]
        return outside + ranges.least_mean(np.bincount(ranges.stratum, strata.masses * by_row) / ranges.shares)

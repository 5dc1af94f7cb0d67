"""Theorem 3.1 as printed, with multipliers in {0, 1}: a valid bound, but in general not a sharp one.

At a fixed θ, the best multipliers solve a MILP. The value is convex in θ, and is minimised by Kelley's cutting planes.
"""

from dataclasses import dataclass
from math import inf
from time import monotonic

import numpy as np
from scipy import sparse

from policybounds.errors import ModelError
from policybounds.numerics import NEGLIGIBLE
from policybounds.programs.costs import Cost, Solution
from policybounds.programs.minimiser import Minimiser
from policybounds.solvers.builder import Builder
from policybounds.solvers.highs import Highs

_ROUNDS, _FAR = 500, 1e6


@dataclass(frozen=True)
class BinaryMultipliersMean:
    sign: int

    def __call__(self, minimiser: Minimiser) -> Solution:
        program = minimiser.program
        if program.payoffs[0].counted is not None or program.shapes:
            raise ModelError(
                'multipliers="binary" is not defined with a latent where= or a shape restriction. Leave it out.'
            )
        cost = Cost.of_payoff(program, program.payoffs[0], self.sign)
        if minimiser.has_no_state or (cost.lines == -inf).any():
            return Solution(inf if minimiser.has_no_state else -inf)
        dual, domain = _Dual(minimiser, cost), program.domain
        lower, upper = np.maximum(domain.lower, -_FAR * domain.units), np.minimum(domain.upper, _FAR * domain.units)
        theta, planes, bound, value = domain.interior(np.arange(0)), [], -inf, inf
        for _ in range(_ROUNDS):
            plane = dual.best_plane(theta)
            if plane[0] == -inf:
                return Solution(-inf, -inf)
            planes.append(plane)
            value = min(value, plane[0] + plane[1:] @ theta)
            builder = Builder()
            parameters = builder.variables(len(lower), lower, upper, domain.units)
            height = builder.variables(1, lower=-inf, units=dual.scale)
            above_planes = builder.rows(len(planes), low=np.array(planes)[:, 0])
            builder.block(above_planes, parameters, -np.array(planes)[:, 1:])
            builder.entries(above_planes, height, 1.0)
            builder.block(builder.rows(len(domain.cuts), *domain.row_ends), parameters, domain.forms[:, 1:])
            master = builder.program()
            outcome = Highs(master).minimise(builder.vector((height, 1.0)))
            if outcome.status != "optimal" or outcome.x is None or outcome.duals is None:
                break
            theta, mixed = outcome.x[parameters], outcome.duals @ master.matrix
            # The artificial ends of an unbounded θ must not be what holds the value up.
            is_held = (np.abs(mixed[:-1] * domain.units) > NEGLIGIBLE * dual.scale) & np.isinf(
                np.where(mixed[:-1] < 0, domain.lower, domain.upper)
            )
            bound = -inf if (is_held & (np.abs(theta) >= _FAR * domain.units)).any() else outcome.bound
            if value - outcome.bound <= NEGLIGIBLE * dual.scale or monotonic() > minimiser.deadline:
                break
        return Solution(min(bound, value), value, scale=dual.scale)


class _Dual:
    """There is one multiplier for each finite end of each moment."""

    def __init__(self, minimiser: Minimiser, cost: Cost) -> None:
        self.minimiser, self.cost, program = minimiser, cost, minimiser.program
        moments, constraints, shares = program.moments, minimiser.constraints, program.cells.shares
        above, below = np.flatnonzero(np.isfinite(moments.high)), np.flatnonzero(np.isfinite(moments.low))
        rows, side = np.concatenate([above, below]), np.repeat([-1.0, 1.0], [len(above), len(below)])
        weight = side * (minimiser.allowance.penalty or 0) * moments.paper_scale(shares)[rows]
        self.constant = weight * np.concatenate([moments.high[above], moments.low[below]])
        own = sparse.csr_array((weight, (rows, np.arange(len(rows)))), shape=(len(constraints), len(rows)))
        # Each pooled moment compares its level with the mean over all levels of its pool.
        pooled = np.flatnonzero(moments.pool >= 0)
        pool, chance = moments.pool[pooled], moments.probabilities(shares)[moments.own_event()[pooled]]
        shape = len(constraints), len(moments.pool_is_mass)
        member, weighted = (
            sparse.csr_array((v, (pooled, pool)), shape=shape)
            for v in (np.ones(len(pool)), chance / np.bincount(pool, chance)[pool])
        )
        self.duals = own - weighted @ (member.T @ own)
        row, column, value = constraints.auxiliary
        on_theta = sparse.csr_array((value, (column, row)), shape=(len(constraints.lower), len(constraints)))[
            : constraints.slots
        ]
        self.slopes = -(on_theta @ self.duals)
        self.scale = float(np.abs(cost.lines[np.isfinite(cost.lines)]).max(initial=0)) or 1.0

    def best_plane(self, theta: np.ndarray) -> np.ndarray:
        """The value at the multipliers that are best for θ, as a form in θ."""
        minimiser, columns = self.minimiser, self.minimiser.program.columns
        while True:
            linear, groups, count = minimiser.linear, minimiser.groups, self.duals.shape[1]
            row, column, values = minimiser.constraints.masses
            shape = len(columns), len(minimiser.constraints)
            masses = sum(
                sparse.csr_array((part, (column, row)), shape=shape)[linear.column] * feature[:, None]
                for part, feature in zip(values.T, linear.features.T, strict=True)
            )
            points = np.flatnonzero(columns.is_point[linear.column])
            costs = minimiser.column_costs(self.cost)[1]
            builder = Builder()
            multipliers = builder.variables(count, upper=1.0, is_integer=True)
            cheapest = builder.variables(len(groups.cell), lower=-inf, units=self.scale)
            rows = builder.rows(len(costs), high=costs)
            builder.block(rows, multipliers, masses @ self.duals)
            builder.entries(rows[points], cheapest[linear.group[points]], 1.0)
            gain = builder.vector((multipliers, self.constant + theta @ self.slopes), (cheapest, groups.shares))
            outcome = Highs(builder.program()).minimise(-gain, minimiser.deadline - monotonic())
            chosen = np.zeros(count) if outcome.x is None else outcome.x[:count].round()
            lines = self.cost.lines - minimiser.constraints.priced_masses(self.duals @ chosen, len(columns))
            is_unbounded = (lines[:, ~columns.is_point, 0] < -100 * NEGLIGIBLE * self.scale).any()
            lines[:, ~columns.is_point, 0] = inf
            constant = -inf if is_unbounded else self.constant @ chosen + minimiser.proof.cheapest(lines)
            if not minimiser.split_groups():
                return np.append(constant, self.cost.parameters + self.slopes @ chosen)

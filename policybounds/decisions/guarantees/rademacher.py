"""Proven upper bounds on the empirical Rademacher complexity of H_lb and of its differences.

The process is Σ ξ_i·h(row_i) / n. Its signs are mixed, so it is neither convex nor concave in λ. On discrete data its
supremum over λ is a MILP, with a binary for the cheapest column of each cell that counts negatively; the solver's
proven bound is used. Elsewhere each cell takes its own worst value, and a continuous feature adds what a Lipschitz
function can gain from the partial sums of the signs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, log, sqrt

import numpy as np

from policybounds.compiler.arrays import number_groups, product
from policybounds.compiler.program import Query
from policybounds.decisions.guarantees.function_class import Family, families, uncertain_events
from policybounds.inference.finite.support import Support
from policybounds.runtime import Runtime, spread
from policybounds.solvers.builder import Builder
from policybounds.solvers.highs import Highs

SHARE_FOR_LEVELS = 0.1
"""The part of the error probability that goes to the probabilities t, where the moments use any."""
# A MILP is solved for at most this many binaries, and this many programs in all.
_MOST_BINARIES, _MOST_MILPS = 64, 64

Bounded = tuple[float, float, np.ndarray, np.ndarray, float]
"""For one query: its row of each array of a `Complexity`, and its drift."""


@dataclass(frozen=True)
class Complexity:
    """What the theorems need of the class. Arrays have a row for each policy, or range of policies.

    Attributes
    ----------
    highest, lowest : bounds on the process, with `centre` taken off every function.
    high, low : by cell, bounds on the functions.
    drift : a bound on the sample mean of the change in a function between the sample's t and the population's.
    error : the error probability that is left for the theorem.
    """

    highest: np.ndarray
    lowest: np.ndarray
    high: np.ndarray
    low: np.ndarray
    centre: float
    drift: float
    error: float

    @classmethod
    def of(
        cls, support: Support, queries: Sequence[Query], penalty: float, centre: float, level: float, runtime: Runtime
    ) -> Complexity:
        events, error = uncertain_events(support), 1 - level
        # Hoeffding's inequality, for each of the probabilities.
        radius = sqrt(log(2 * events / (SHARE_FOR_LEVELS * error)) / (2 * support.n)) if events else 0.0
        weights = signs(support, runtime.seed)
        bounds_of = partial(_bounds_of_query, support, penalty, centre, radius, weights, len(queries))
        key = "complexity", b"".join(query.key for query in queries), penalty, centre, level, runtime.seed
        work = partial(_in_turn, bounds_of, key)
        highest, lowest, high, low, drift = map(np.array, zip(*spread(work, queries, runtime), strict=True))
        return cls(
            highest, lowest, high, low, centre, float(drift.max()), error * (1 - SHARE_FOR_LEVELS * bool(events))
        )

    @property
    def value(self) -> float:
        """‖R_n‖(H_lb)."""
        return float(max(self.highest.max(), -self.lowest.min(), 0.0))

    @property
    def uniform_bound(self) -> float:
        """H̄."""
        return float(max(self.high.max() - self.centre, self.centre - self.low.min()))

    def of_differences(self, rows: np.ndarray) -> tuple[float, float]:
        """‖R_n‖ and the uniform bound of the differences between the functions of some policies."""
        widest = (self.high[rows].max(axis=0) - self.low[rows].min(axis=0)).max()
        return float(max(self.highest[rows].max() - self.lowest[rows].min(), 0.0)), float(widest)


def signs(support: Support, seed: int) -> np.ndarray:
    """For each distinct row, the sum of its observations' signs, over n."""
    counts = support.counts.astype(np.int64)
    return (2 * np.random.default_rng(seed).binomial(counts, 0.5) - counts) / support.n


def supremum(family: Family, weights: np.ndarray, centre: float, seconds: float = 0.0) -> float:
    """An upper bound on Σ weights·(h - centre), by row. With some `seconds`, a MILP may lower it."""
    cells, (low, high) = family.program.cells, np.array(family.ranges) - centre
    by_cell = np.bincount(cells.of_row, weights, len(cells))
    if cells.continuous:
        return sum(_lipschitz(family, cell, weights, low[cell], high[cell]) for cell in range(len(cells)))
    bound = float(np.maximum(by_cell * low, by_cell * high).sum())
    if seconds > 0 and family.is_exact and len(family.least):
        allowance = np.abs(by_cell) @ family.cell_most(family.extra) - centre * by_cell.sum()
        bound = min(bound, _over_multipliers(family, by_cell, seconds) + allowance)
    return bound


def _in_turn(
    bounds_of: Callable[[Runtime, Query], Bounded], key: Hashable, queries: Sequence[Query], runtime: Runtime
) -> list[Bounded]:
    return [runtime.remembered((key, query.key), partial(bounds_of, runtime, query)) for query in queries]


def _bounds_of_query(
    support: Support,
    penalty: float,
    centre: float,
    radius: float,
    weights: np.ndarray,
    total: int,
    runtime: Runtime,
    query: Query,
) -> Bounded:
    own = families(support, query, penalty, radius)
    is_few = total * len(own) <= _MOST_MILPS
    ends = [
        max(supremum(f, sign * weights, centre, is_few * min(runtime.seconds, runtime.patience)) for f in own)
        for sign in (1, -1)
    ]
    # Programs may cut the cells differently, so the ranges are kept for the uncut ones.
    wholes = [family.program.cells.levels(family.program.cells.discrete)[0] for family in own]
    high, low = np.full(wholes[0].max() + 1, -inf), np.full(wholes[0].max() + 1, inf)
    for family, whole in zip(own, wholes, strict=True):
        np.minimum.at(low, whole, family.ranges[0])
        np.maximum.at(high, whole, family.ranges[1])
    drift = max(f.program.cells.observations @ f.cell_most(f.drift) for f in own) / support.n
    return ends[0], -ends[1], high, low, drift


def _lipschitz(family: Family, cell: int, weights: np.ndarray, low: float, high: float) -> float:
    """The bound for one cell's rows."""
    cells, slopes = family.program.cells, family.slopes[cell]
    rows = np.flatnonzero((cells.of_row == cell) & (weights != 0))
    weights, values = weights[rows], np.column_stack([cells.features[f][rows] for f in cells.continuous]).astype(float)
    crude = np.maximum(weights * low, weights * high).sum()
    if not len(rows):
        return 0.0
    if len(slopes) == 1:
        # Summation by parts.
        order, block = np.argsort(values[:, 0]), np.zeros(len(rows), dtype=int)
        gain = np.abs(np.cumsum(weights[order])[:-1]) @ np.diff(values[order], axis=0)
    else:
        # Compare each row with the middle of its block of a grid.
        pieces, span = round(len(rows) ** (1 / (len(slopes) + 2))), np.ptp(values, axis=0) + 1e-300
        place = np.minimum(((values - values.min(axis=0)) / span * pieces).astype(int), pieces - 1)
        block = number_groups(list(place.T), len(rows))[0]
        gain = np.abs(weights) @ np.abs(values - values.min(axis=0) - (place + 0.5) * span / pieces)
    totals = np.bincount(block, weights)
    return float(min(crude, np.maximum(totals * low, totals * high).sum() + product(slopes, gain).sum()))


def _over_multipliers(family: Family, weights: np.ndarray, seconds: float) -> float:
    """A proven bound on the largest Σ weights·h over λ, by cell. The variables are λ, h, and the binaries."""
    columns, multipliers, cells = family.program.columns, len(family.least), len(weights)
    used = np.flatnonzero(columns.is_point & (weights[columns.cell] != 0))
    cell, against = columns.cell[used], np.flatnonzero(weights[columns.cell[used]] < 0)
    if len(against) > _MOST_BINARIES or not len(used):
        return inf
    payoff = np.where(family.program.payoffs[0].possible, family.low[:, :, 0], inf).min(axis=0)[used]
    low, high = family.column_ranges
    floor, ceiling = (-family.cell_most(-end) for end in (low, high))
    room = high[used[against]] - floor[cell[against]]
    builder = Builder()
    penalties = builder.variables(multipliers, lower=family.least, upper=1.0)
    sizes = np.maximum(np.abs(floor), np.abs(ceiling))
    heights = builder.variables(cells, lower=floor, upper=ceiling, units=np.where(sizes > 0, sizes, sizes.max() or 1.0))
    is_cheapest = builder.variables(len(against), upper=1.0, is_integer=True)
    # h is at most each column's value. Where it counts negatively, it is instead at least that of one column.
    least, most = np.full(len(used), -inf), payoff.copy()
    least[against], most[against] = payoff[against] - room, inf
    rows = builder.rows(len(used), low=least, high=most)
    builder.block(rows, penalties, -family.penalty * family.moments[0].T.tocsr()[used])
    builder.entries(rows, heights[cell], 1.0)
    builder.entries(rows[against], is_cheapest, -room)
    negative, number = np.unique(cell[against], return_inverse=True)
    builder.entries(builder.rows(len(negative), low=1.0, high=1.0)[number], is_cheapest, 1.0)
    outcome = Highs(builder.program()).minimise(builder.vector((heights, -weights)), seconds)
    margin = 1e-7 * np.abs(weights) @ sizes
    return float(margin - outcome.bound) if outcome.status in ("optimal", "stopped") else inf

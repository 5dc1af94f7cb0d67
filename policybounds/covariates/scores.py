"""Held-out scores whose mean is at most that of a cost.

With e the propensities, m̂_b the forecast of ν in arm b, and A the row's arm, the part for arm a is

    1{A = a} (λ·ends + Σ_b m̂_b) + e_a / e_A (ν − m̂_A).

Its mean given x is e_a times the bound on E[φ | a, x] if either e or m̂ is right. Each arm has its own multipliers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from policybounds.covariates.conditional import ConditionalProgram, Cost
from policybounds.covariates.forecast import forecast
from policybounds.covariates.grid import Grid
from policybounds.covariates.pool import GridLP, Pool
from policybounds.learning.scores import Design
from policybounds.runtime import check_time, starmapped

# The most rows of a block whose own LP is solved for one pool.
_MOST_LAWS = 48
# This share of each forecast is spread evenly, or else a point forecast as impossible could get any price.
_EVEN_SHARE = 0.01
# The weights that a row's own forecast may get, against the mean forecast. At 0 the covariates pick nothing. The first
# serves while there is no evidence.
_TRUST = (0.5, 1.0, 0.2, 0.0)
# Multipliers are picked for the best limit at about this many standard errors, and not for the best mean.
_STANDARD_ERRORS = 2
# A forecast of their mean errs too, and most for noisy ones. It is marked down by this many of its own standard errors.
_FORECAST_ERRORS = 1
# A sample can miss a rare kind of person altogether. With the variance that so many of them would add, a count of zero
# gets the limit that Poisson's law gives it.
UNSEEN_PEOPLE = 2
# A ratio's pilot value comes from this many laws, in at most so many of Dinkelbach's steps, to this relative accuracy.
_PILOT_LAWS, _PILOT_STEPS, _PILOT_ACCURACY = 8, 6, 1e-2


@dataclass(frozen=True, eq=False)
class Scores:
    """One for each scored entry. They are −∞ where the cost has no lower bound."""

    values: np.ndarray
    forecast: np.ndarray
    """What the covariates alone predict of them."""
    reach: float
    """How far from the others a person of a rare kind could score."""

    @classmethod
    def joined(cls, parts: list[Scores]) -> Scores:
        """Of the entries of several blocks."""
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.concatenate([part.forecast for part in parts]), max(part.reach for part in parts))

    @classmethod
    def stacked(cls, parts: list[Scores]) -> Scores:
        """Of several actions, along a new last axis."""
        values = np.stack([part.values for part in parts], axis=-1)
        return cls(values, np.stack([part.forecast for part in parts], axis=-1), max(part.reach for part in parts))

    def under(self, actions: np.ndarray) -> Scores:
        """Those of one action for each entry."""
        own = np.arange(len(actions)), actions
        return Scores(self.values[own], self.forecast[own], self.reach)


class Part(NamedTuple):
    """By entry, what one pool adds to its score."""

    picked: np.ndarray
    bound: np.ndarray
    """λ·ends + Σ_b m̂_b."""
    residuals: np.ndarray
    """ν − m̂_A."""


class Block:
    """The entries that one fold scores."""

    def __init__(self, lp: GridLP, design: Design, fold: int, laws: np.ndarray, learner: Any, seed: int) -> None:
        self.lp, self.design, self.fold, self.laws, self.learner, self.seed = lp, design, fold, laws, learner, seed
        self.entries = np.flatnonzero(design.fold == fold)
        self.rows = design.rows[self.entries]
        self.propensity = np.asfortranarray(design.propensity[self.entries])
        self._received = design.study.strata[self.rows]
        self._own_propensity = self.propensity[np.arange(len(self.rows)), self._received]
        self._members = pd.Series(self.rows).groupby(lp.program.cells.of_row[self.rows]).indices
        self.masses = design.people.masses[self.entries]
        in_arm = lp.grid.in_arm
        self._smoothed = np.asfortranarray((1 - _EVEN_SHARE) * laws + _EVEN_SHARE / in_arm.sum(axis=0)[lp.grid.arm])
        self._mean_law = np.average(self._smoothed, axis=0, weights=self.masses)
        rng = np.random.default_rng([seed, fold])
        self._drawn = rng.choice(len(laws), _MOST_LAWS, p=self.masses / self.masses.sum())
        self._allowed: list[np.ndarray] = []

    @cached_property
    def best_laws(self) -> np.ndarray:
        """With estimated propensities the bias is a product of two errors, so m̂ learns from later blocks too."""
        design, fold = self.design, self.design.folds[self.fold]
        others = design.study.people.counts - fold.scored
        if not design.estimated or np.array_equal(others, fold.train):
            return self.laws
        arguments = design.study, self.lp.grid, others, self.rows, self.learner, self.seed
        key = "best laws", design, self.lp.program.policies.tobytes(), self.fold
        return starmapped(forecast, [arguments], n_jobs=None, key=key)[0]

    @cached_property
    def _thinnest(self) -> np.ndarray:
        """Each arm's mean propensity among the people whom it is likeliest to miss altogether."""
        counts, thinnest = self.design.people.counts, []
        for propensity in self.design.propensity.T:
            order = np.argsort(propensity)
            expected, people = np.cumsum((counts * propensity)[order]), np.cumsum(counts[order])
            unseen = min(UNSEEN_PEOPLE, expected[-1])
            thinnest.append(unseen / np.interp(unseen, np.append(0, expected), np.append(0, people)))
        return np.array(thinnest)

    def pools(self, cost: Cost) -> list[Pool]:
        """One for each arm's mean of the cost."""
        program = self.lp.program
        return [self.lp.pool(program.in_arm(cost, arm), self._allowed_laws()) for arm in range(program.arms)]

    def misfit_pools(self, _cost: Cost) -> list[Pool]:
        """For the cost of zero, which is the same in every arm."""
        return [self.lp.misfit_pool([self._mean_law, *self._smoothed[self._drawn]])] * self.lp.program.arms

    def scores(self, cost: Cost, pools: list[Pool], trust: float, laws: np.ndarray) -> Scores:
        """Multipliers are picked by forecasts that are trusted so far, and m̂ comes from `laws`."""
        program = self.lp.program
        parts = self._parts(pools, trust, laws)
        predicted = np.zeros(len(self.rows))
        reach = 0.0
        for pool, part, propensity in zip(pools, parts, self.propensity.T, strict=True):
            predicted += propensity * part.bound
            reach += np.average(propensity * self._farthest(pool, part.picked), weights=self.masses)
        # A cell that nobody is in has no price, but cannot differ by much more than the cost itself does. Its people
        # may come by the cluster.
        spread = cost.unseen_spread * self.design.people.cluster_size
        if program.has_finite_latents and not program.cells.continuous:
            spread = max(spread, np.ptp(cost.lines[cost.possible][:, 0]))
        reach = max(reach, spread / self._thinnest.min())
        return Scores(self._values(parts), predicted, float(reach))

    def earnings(self, pools: list[Pool], trust: float) -> float:
        """The total score, had the forecasts been trusted so far."""
        return float(self.masses @ self._values(self._parts(pools, trust, self.laws)))

    def pilot_ratio(self, cost: Cost, event: Cost) -> float:
        """Roughly the least mean of the cost given the event, by the forecasts. An error in it costs only width."""
        lp, program = self.lp, self.lp.program
        chances = np.average(self.propensity, axis=0, weights=self.masses)[program.arm, None]
        laws = [law for law, _ in zip(self._allowed_laws(), range(_PILOT_LAWS), strict=False)]
        indicator = -lp.costs(event.with_lines(-event.lines * chances))
        # From above, the cheapest state puts mass in the event.
        ratio = float(lp.costs(cost).max())
        for _ in range(_PILOT_STEPS):
            costs = lp.costs(cost.with_lines((cost.lines - ratio * event.lines) * chances))
            masses = sum(x for law in laws if (x := lp.solve(law, costs).x) is not None) + np.zeros(len(costs))
            if indicator @ masses <= 0:
                break
            step = float(costs @ masses / (indicator @ masses))
            ratio += step
            if abs(step) <= _PILOT_ACCURACY * abs(ratio):
                break
        return ratio

    def _allowed_laws(self) -> Iterator[np.ndarray]:
        """The mean forecast, whose multipliers ignore the covariates, and then those of random rows."""
        for place in range(len(self._drawn) + 1):
            if place == len(self._allowed):
                law = self._smoothed[self._drawn[place - 1]] if place else self._mean_law
                self._allowed.append(self.lp.nearest_allowed(law))
            yield self._allowed[place]

    def _parts(self, pools: list[Pool], trust: float, laws: np.ndarray) -> list[Part]:
        """One for each arm. Arms that share a pool share the work."""
        parts = {pool: self._part(pool, trust, laws) for pool in dict.fromkeys(pools)}
        return [parts[pool] for pool in pools]

    def _part(self, pool: Pool, trust: float, laws: np.ndarray) -> Part:
        picked = self._picked(pool, trust)
        expected = self.lp.grid.in_arm.T @ (laws * pool.at_points.take(picked, axis=0)).T
        residuals = self._priced(pool, picked) - expected[self._received, np.arange(len(picked))]
        return Part(picked, bound=pool.constants[picked] + expected.sum(axis=0), residuals=residuals)

    def _values(self, parts: list[Part]) -> np.ndarray:
        values = np.zeros(len(self.rows))
        for arm, part in enumerate(parts):
            values += (self._received == arm) * part.bound
            values += self.propensity[:, arm] / self._own_propensity * part.residuals
        return values

    def _farthest(self, pool: Pool, picked: np.ndarray) -> np.ndarray:
        """By entry: the spread of its prices over the propensity, in the arm where that is largest."""
        farthest = np.zeros(len(picked))
        for arm, thinnest in enumerate(self._thinnest):
            spreads = np.ptp(pool.at_points[:, self.lp.grid.arm == arm], axis=1)
            farthest = np.maximum(farthest, spreads[picked] / np.minimum(self.propensity[:, arm], thinnest))
        return farthest

    def _picked(self, pool: Pool, trust: float) -> np.ndarray:
        """Each entry's multipliers, by its forecast alone."""
        entries = len(self.rows)
        if len(pool.prices) == 1:
            return np.zeros(entries, dtype=int)
        # Entries run along the last axis, where NumPy is fastest.
        forecasts = trust * self._smoothed.T + (1 - trust) * self._mean_law[:, None]
        means = pool.constants[:, None] + pool.at_points @ forecasts
        variances = np.zeros(means.shape)
        for arm in range(self.lp.program.arms):
            is_own = self.lp.grid.arm == arm
            laws = forecasts[is_own]
            values = pool.at_points[:, is_own]
            values = values - values.mean(axis=1, keepdims=True)
            variances += np.maximum(values**2 @ laws - (values @ laws) ** 2, 0) / self.propensity[:, arm]
        best = means.argmax(axis=0)
        variance = np.average(variances[best, np.arange(entries)], weights=self.masses)
        if variance == 0:
            return best
        scored = self.design.people.effective_units
        trained = scored * self.design.folds[self.fold].train.sum() / self.design.people.n
        deviations = _STANDARD_ERRORS / np.sqrt(scored) + _FORECAST_ERRORS / np.sqrt(trained)
        # What a unit of one entry's variance takes from the limit, as a share of what a unit of its mean adds.
        price = deviations / (2 * np.sqrt(variance))
        return (means - price * variances).argmax(axis=0)

    def _priced(self, pool: Pool, picked: np.ndarray) -> np.ndarray:
        """ν: each entry's least reduced cost, at its own outcome and over all columns of its cell."""
        program = self.lp.program
        values = np.empty(len(picked))
        lines = np.stack([prices.lines for prices in pool.prices], axis=2)
        for cell, members in self._members.items():
            check_time()
            own = lines[:, program.starts[cell] : program.starts[cell + 1]]
            # By option and column together, then by multipliers.
            constants, slopes = own.reshape(-1, len(pool.prices), 2).transpose(2, 0, 1)
            chosen = picked[members]
            if slopes.any():
                outcome = self.lp.grid.row_outcome[self.rows[members]]
                values[members] = (constants[:, chosen] + slopes[:, chosen] * outcome).min(axis=0)
            else:
                values[members] = constants.min(axis=0)[chosen]
        return values


def blocks_of(program: ConditionalProgram, design: Design, learner: Any, seed: int, n_jobs: int | None) -> list[Block]:
    grid = Grid.of(program)
    tasks = [(design.study, grid, fold.train, np.flatnonzero(fold.scored), learner, seed) for fold in design.folds]
    laws = starmapped(forecast, tasks, n_jobs, key=("forecasts", design, program.policies.tobytes()))
    lp = GridLP(program, grid)
    return [Block(lp, design, fold, own, learner, seed) for fold, own in enumerate(laws)]


def held_out_scores(
    blocks: Sequence[Block],
    costs: Sequence[Cost],
    is_blind: bool = False,
    pools_of: Callable[[Block, Cost], list[Pool]] = Block.pools,
) -> list[Scores]:
    """Each block's scores of its cost. Its forecasts are trusted as far as paid best in the blocks before it.

    If `is_blind`, no later block's outcome reaches a block's scores, so they may choose a rule for it to score.
    """
    scores = []
    earned = np.zeros(len(_TRUST))
    for block, cost in zip(blocks, costs, strict=True):
        pools = pools_of(block, cost)
        if not all(pool.prices for pool in pools):
            unbounded = np.full(len(block.rows), -np.inf)
            scores.append(Scores(unbounded, forecast=unbounded, reach=0.0))
            continue
        trust = _TRUST[int(earned.argmax())]
        scores.append(block.scores(cost, pools, trust, block.laws if is_blind else block.best_laws))
        if block is not blocks[-1]:
            earned += [block.earnings(pools, each) for each in _TRUST]
    return scores

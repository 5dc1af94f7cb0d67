"""Quantities: signed sums of means, whose worst case over the states decides about a policy.

The objective is one, the room under a budget another, and minus the regret against a rival a third. For a range of
policies there are two enclosures: a *floor* under the worst case of each policy in it, and a *ceiling* over it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import inf
from typing import NamedTuple

import numpy as np

from policybounds.bounds import coherence
from policybounds.bounds.fitting.fit import Fit
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.program import Payoff, Program, Query
from policybounds.errors import ModelError
from policybounds.journal import resumed
from policybounds.language.moments import Term
from policybounds.programs.costs import Cost, Solution
from policybounds.programs.goals import Goal, centred, lowest_ratio, shifted
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Runtime, spread
from policybounds.search.best_first import run
from policybounds.search.minimum import Search

Box = tuple[np.ndarray, np.ndarray]
"""The lowest and highest value of each slot of the policy."""
# A constant adds only its own rounding, which is this much finer than an LP's. It may be a large offset.
SHIFT_SCALE = 1e-5
# Of a series of searches, so many start even when time is up: a last resort tries the lowest and the highest policy.
_ALWAYS_STARTED = 2


class Part(NamedTuple):
    sign: int
    term: Term
    policy: np.ndarray | None = None
    """A fixed policy, in place of the one that is being judged."""


@dataclass(frozen=True, eq=False)
class Quantity:
    name: str
    parts: tuple[Part, ...]
    constant: float = 0.0

    @classmethod
    def objective(cls, compiler: Compiler, sign: int = 1) -> Quantity:
        target = compiler.model.target
        return cls(compiler.model.section("objective")[0].name, (Part(sign, target),))

    @classmethod
    def lead(cls, compiler: Compiler, other: np.ndarray, sign: int = 1) -> Quantity:
        """How far a policy is ahead of another in the same state; with sign -1, how far the other is ahead."""
        own = cls.objective(compiler, sign)
        if moves_its_event(compiler.model.target):
            raise ModelError(
                f"The policy changes who is in `{compiler.model.target.where}`, so two policies are judged on "
                'different people, and regret is not one mean. Use rule="maximin", or fix the event.'
            )
        return replace(own, parts=(*own.parts, Part(-sign, compiler.model.target, other)))

    def queries(self, box: Box) -> list[Query]:
        return [Query(term, box if fixed is None else (fixed, fixed), self.name) for _, term, fixed in self.parts]


def moves_its_event(term: Term) -> bool:
    return term.where is not None and bool(term.where.roles & {"policy", "counterfactual"})


@dataclass(frozen=True)
class Total:
    """The goal of a quantity, less its constant. With `is_ceiling`, each column pays the most that a policy can."""

    signs: tuple[int, ...]
    is_ceiling: bool = False

    def cost(self, program: Program, first: int = 0) -> Cost:
        """The parts' payoffs start at `first`. Each part chooses its own outcome."""
        one = _highest_cost if self.is_ceiling else Cost.of_payoff
        return reduce(_added, (one(program, program.payoffs[first + k], sign) for k, sign in enumerate(self.signs)))

    def __call__(self, minimiser: Minimiser) -> Solution:
        program = minimiser.program
        payoffs, offsets = zip(*(centred(program, payoff) for payoff in program.payoffs), strict=True)
        offset = float(np.dot(self.signs, offsets[: len(self.signs)]))
        cost = self.cost(replace(program, payoffs=payoffs))
        payoff = payoffs[0]
        if payoff.counted is None:
            return shifted(minimiser.minimise(cost), offset)
        is_own = len(self.signs) == 1 and not self.is_ceiling
        counted = payoff.counted if is_own else (payoff.counted & payoff.possible).any(axis=0)
        return shifted(lowest_ratio(minimiser, cost, np.broadcast_to(counted, cost.lines.shape[:2])), offset)


def _added(a: Cost, b: Cost) -> Cost:
    with np.errstate(invalid="ignore"):
        lines = a.lines[:, None] + b.lines[None]
    # An outcome that is not allowed stays so, whatever the other part pays.
    lines = np.where(np.isnan(lines), inf, lines).reshape(-1, *lines.shape[2:])
    return Cost(lines, a.parameters + b.parameters)


def _highest_cost(program: Program, payoff: Payoff, sign: int) -> Cost:
    """The outcomes that every policy of the range allows; where there is none, the dearest that any does."""
    swapped = replace(
        payoff,
        low=payoff.high,
        high=payoff.low,
        low_parameters=payoff.high_parameters,
        high_parameters=payoff.low_parameters,
    )
    cost = Cost.of_payoff(program, swapped, sign)
    dearest = np.zeros((1, *cost.lines.shape[1:]))
    with np.errstate(invalid="ignore"):
        highest = np.array([program.cells.range(lines, program.columns.cell)[1] for lines in cost.lines])
    dearest[0, :, 0] = np.where(payoff.possible, highest, -inf).max(axis=0)
    dearest[0, payoff.certain.any(axis=0), 0] = inf
    cost.lines[~payoff.certain, 0] = inf
    return replace(cost, lines=np.concatenate([cost.lines, dearest]))


class Worst(NamedTuple):
    """floor <= a worst case <= ceiling, with the size against which rounding is judged."""

    floor: float
    ceiling: float
    scale: float


def worst_case(fit: Fit, quantity: Quantity, policy: np.ndarray, runtime: Runtime) -> Worst:
    goal = Total(tuple(part.sign for part in quantity.parts))
    found = _searched(fit, goal, quantity.queries((policy, policy)), runtime, checks_coherence=True)
    shift = quantity.constant
    return Worst(found.floor + shift, found.ceiling + shift, max(found.scale, SHIFT_SCALE * abs(shift)))


def worst_cases(fit: Fit, jobs: Sequence[tuple[Quantity, np.ndarray]], runtime: Runtime) -> np.ndarray:
    """A row of `Worst` for each pair of a quantity and a policy."""
    return np.array(spread(partial(_in_turn, fit), jobs, runtime)).reshape(len(jobs), 3)


def floor_over(fit: Fit, quantity: Quantity, box: Box, runtime: Runtime) -> float:
    goal = Total(tuple(part.sign for part in quantity.parts))
    return _searched(fit, goal, quantity.queries(box), runtime).floor + quantity.constant


def ceiling_over(fit: Fit, quantity: Quantity, box: Box, runtime: Runtime) -> float:
    """One state in which no policy of the range does better."""
    signs = tuple(part.sign for part in quantity.parts)
    if any(moves_its_event(part.term) for part in quantity.parts):
        # A ratio is not monotone in who counts, so only the best case bounds it.
        opposite = Total(tuple(-sign for sign in signs))
        return quantity.constant - _searched(fit, opposite, quantity.queries(box), runtime).floor
    return _searched(fit, Total(signs, is_ceiling=True), quantity.queries(box), runtime).ceiling + quantity.constant


def _searched(
    common: Fit, total: Total, queries: Sequence[Query], runtime: Runtime, checks_coherence: bool = False
) -> Worst:
    """The least of a total over the states."""
    key = common.tree.key_of(queries), total, checks_coherence, runtime.seed

    def search() -> Worst:
        fit = common.for_queries(queries, runtime)
        goal: Goal = total
        if checks_coherence:
            goal = coherence.Checked(total, fit.tree.compiler, [query.policy[0] for query in queries])
        found = resumed((key, fit.tree.identity), lambda: Search(fit.tree, goal, queries, hints=fit.hints))
        run([found], runtime)
        return Worst(floor=found.bound, ceiling=found.best.value, scale=found.scale)

    return runtime.remembered(key, search)


def _in_turn(fit: Fit, jobs: Sequence[tuple[Quantity, np.ndarray]], runtime: Runtime) -> list[Worst]:
    if not any(fit.tree.is_branching(quantity.queries((policy, policy))) for quantity, policy in jobs[:1]):
        return [worst_case(fit, *job, runtime) for job in jobs]
    runtime, found = bounded(runtime), []
    for done, job in enumerate(jobs):
        if done >= _ALWAYS_STARTED and runtime.is_spent():
            found.append(Worst(floor=-inf, ceiling=inf, scale=0.0))
        else:
            found.append(worst_case(fit, *job, runtime.share(min(1, 2 / (len(jobs) - done)))))
    return found


def bounded(runtime: Runtime) -> Runtime:
    """One deadline for a series of searches, which would otherwise each have the whole patience."""
    return replace(runtime, deadline=Runtime.of(min(runtime.patience, max(runtime.seconds, 0))).deadline, patience=inf)

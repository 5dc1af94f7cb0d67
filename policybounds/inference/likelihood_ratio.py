"""Confidence limits for a model with a known law: the ends over all states whose deviance is near the least.

Where one restriction binds at an end, the profile deviance there exceeds the least by at most a χ² with one degree of
freedom (Chen, Christensen and Tamer 2018). In an incomplete model several inequalities can bind at once, as all do
under a weak instrument. So the degrees of freedom count those that bind at the limit, after Cox and Shi (2023).

The likelihood takes the levels' shares as given, so their noise is added to each margin.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from policybounds.bounds.options import SIGNS, Options
from policybounds.inference.asymptotic.limits import Promise, out_of_time
from policybounds.laws.absent import RuledOut
from policybounds.laws.brackets import LOCAL_SEARCH, LawBrackets
from policybounds.laws.ends import attained, proven, searched
from policybounds.laws.engine import LawEngine
from policybounds.laws.noise import Inflation, binding_at, error_from_levels, inflation_of
from policybounds.laws.outline import outline
from policybounds.laws.smooth.estimate import Estimate
from policybounds.laws.smooth.sets import Goal, Plausible
from policybounds.laws.smooth.states import States
from policybounds.numerics import NEGLIGIBLE
from policybounds.report.plots.parameters import Polygons

# A proof stops at this share of a limit's margin, which is far less than the χ² approximation's own error.
_GAP = 0.05
# What all equilibria share barely tells rivalry from a common shock, and the deviance is then larger than a χ² with one
# degree of freedom: with that, a game of three firms in 1,000 markets covers only about 0.93.
_COARSENED_DEGREES = 2
# An end rests on a count of zero if it expects this many observations there, which is a quarter of the usual deviance.
_RESTS_ON_A_ZERO = 0.5


class RatioLimits(NamedTuple):
    """Arrays have a row for each quantity, and a column for each end."""

    proven: np.ndarray
    attained: np.ndarray
    estimate: np.ndarray
    status: str
    notes: tuple[str, ...]
    rests_on_local_search: bool


def ratio_limits(
    engine: LawEngine, goals_of: Callable[[], list[Goal]], count: int, promise: Promise, options: Options
) -> RatioLimits:
    """`goals_of` gives both ends of each of `count` quantities."""
    found, runtime = engine.bracketed(goals_of, count, options, proves=False), options.runtime
    if not isinstance(found, LawBrackets):
        return RatioLimits(found.ends, np.full_like(found.ends, np.nan), found.ends, "outer", (out_of_time(),), False)
    estimate, inflation = engine.estimate, inflation_of(engine.estimate)
    tail = promise.alpha / (len(promise.sides) * (count if promise.is_joint else 1))
    places = [2 * row + side for row in range(count) for side in promise.sides]
    goals = [found.goals[place] for place in places]
    centres = np.array([found.minima[place].found.value for place in places])

    sets = [_plausible(estimate, inflation, tail, _most_restrictions(estimate))] * len(goals)
    # A count of zero has the chance exp(-deviance / 2), which is far more than a χ² gives it.
    for_a_zero = Plausible(estimate.deviance - 2 * inflation.factor * np.log(tail))
    with runtime.stoppable():
        ruled_out = RuledOut(estimate)
        for place, goal in enumerate(goals):
            sets[place] = _plausible_for(estimate, inflation, tail, goal)
            if ruled_out and sets[place].most < for_a_zero.most:
                end = searched(estimate, goal, sets[place], estimate.state).state
                if end is not None and ruled_out.expected_in(end) > _RESTS_ON_A_ZERO:
                    sets[place] = for_a_zero
    minima = attained(estimate, sets, estimate.state, goals, runtime)
    margins = np.nan_to_num(centres - [own.found.value for own in minima], posinf=0, neginf=0)
    gaps = np.maximum(_GAP * margins, NEGLIGIBLE * found.scale.ravel()[places])
    minima, is_complete = proven(estimate, sets, goals, minima, gaps.tolist(), runtime)
    errors = np.full(len(goals), np.inf)
    with runtime.stoppable():
        for place, (goal, own) in enumerate(zip(goals, minima, strict=True)):
            errors[place] = error_from_levels(estimate, goal, own.found.state)
    is_complete = is_complete and bool(np.isfinite(errors).all())
    noise = inflation.critical(tail) * errors

    def shown(values: list[float]) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            widened = np.where(np.isfinite(centres), centres - np.hypot(np.maximum(centres - values, 0), noise), values)
        ends = np.full(2 * count, -np.inf)
        ends[places] = np.maximum(widened, [engine.least_possible(goal) for goal in goals])
        return engine.declared(found.goals, ends.tolist()) * SIGNS + 0.0

    is_local = not all(own.is_closed for own in minima)
    notes = [
        *[LOCAL_SEARCH][:is_local],
        *found.fit.findings,
        *found.remarks_on_fit,
        *[out_of_time()][: not is_complete],
    ]
    if inflation.factor > 1:
        notes.append(f"For the weights or clusters, the deviance is divided by {inflation.factor:.3g}.")
    if any(own is for_a_zero for own in sets):
        notes.append("A limit rests on an outcome that some group never shows, and is that of a count of zero.")
    status = "estimated" if found.is_estimate else "relaxed" if estimate.relaxation else "outer"
    # A search that was cut short has reached too little to pass for a limit.
    reached = [own.found.value if own.is_searched else np.nan for own in minima]
    limits = shown([own.bound for own in minima]), shown(reached)
    return RatioLimits(*limits, found.attained, status, tuple(notes), is_local)


def joint_outline(engine: LawEngine, slots: list[int], alpha: float, time_limit: float | None) -> Polygons:
    """The region that covers two parameters at once, which has one degree of freedom more than the ends of either."""
    estimate, coordinates = engine.estimate, engine.likelihood.coordinates
    inflation = inflation_of(estimate)
    restrictions = 1 + max(_restrictions(estimate, inflation, alpha / 2, goal) for goal in engine.goals_of_slots(slots))
    if estimate.likelihood.is_coarsened:
        restrictions = 1 + _COARSENED_DEGREES
    ends = np.column_stack([coordinates.declared(coordinates.lower), coordinates.declared(coordinates.upper)])[slots]
    inside = Plausible(estimate.deviance + inflation.deviance(alpha, restrictions))
    return outline(estimate, inside, estimate.state, slots, ends, time_limit)


def _plausible_for(estimate: Estimate, inflation: Inflation, tail: float, goal: Goal) -> Plausible:
    return _plausible(estimate, inflation, tail, _restrictions(estimate, inflation, tail, goal))


def _plausible(estimate: Estimate, inflation: Inflation, tail: float, restrictions: int) -> Plausible:
    """One restriction can be broken on one side only, which halves its chance."""
    if restrictions == 1 and estimate.likelihood.is_coarsened:
        return Plausible(estimate.deviance + inflation.deviance(2 * tail, _COARSENED_DEGREES))
    if restrictions == 1:
        return Plausible(estimate.deviance + inflation.factor * inflation.critical(tail) ** 2)
    return Plausible(estimate.deviance + inflation.deviance(tail, restrictions))


def _restrictions(estimate: Estimate, inflation: Inflation, tail: float, goal: Goal) -> int:
    """The most that bind at the end of the set which so many allow for. Fewer bind as the set shrinks."""
    restrictions = _most_restrictions(estimate)
    while restrictions > 1:
        end = searched(estimate, goal, _plausible(estimate, inflation, tail, restrictions), estimate.state).state
        if end is None or (binding := binding_at(estimate, goal, end)) >= restrictions:
            break
        restrictions = binding
    return restrictions


def _most_restrictions(estimate: Estimate) -> int:
    """Without free shares, a model has no inequalities of its own."""
    likelihood = estimate.likelihood
    if likelihood.is_sparse or States(likelihood).size == len(estimate.state.theta):
        return 1
    return likelihood.counts.size - len(likelihood.counts)

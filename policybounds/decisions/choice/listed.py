"""Choice among listed policies. A rule's *merit* is what it maximises: a worst case, or minus the largest regret."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

import numpy as np

from policybounds.bounds.brackets import Brackets
from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.decisions.choice.quantities import Quantity, bounded, worst_cases
from policybounds.decisions.choice.scenarios import Menu, Scenarios
from policybounds.numerics import ROUNDING, SHARP_GAP

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Found:
    """A policy whose merit is at least `merit`, while no feasible policy's is above `ceiling`."""

    policy: np.ndarray
    merit: float
    ceiling: float
    scale: float
    """The size against which rounding in the merit is judged. It leaves out any offset."""
    ties: tuple[np.ndarray, ...] | None = None
    """The other policies that are as good; None if they were not sought."""
    rival: np.ndarray | None = None
    """A policy against which the regret is largest."""
    ends: tuple[float, float] = (-inf, inf)
    """Proven bounds on the objective under the policy, where the search has some."""
    is_exact: bool = True
    """Otherwise the policy's own largest regret may be less than the merit says."""
    notes: tuple[str, ...] = ()
    """On what the search left undecided."""


def envelope_merits(
    engine: Engine, found: Brackets, policies: np.ndarray, sign: int, options: Options
) -> tuple[np.ndarray, np.ndarray]:
    """From the policies' brackets: floors and ceilings on their worst cases of the objective times a sign."""
    side = int(sign < 0)
    floor = sign * found.ends[:, side]
    if options.penalty is None:
        return floor, np.minimum(found.value[:, side], -found.bound[:, 1 - side])
    # A penalized value is reached by states that miss the moments, which the brackets do not count.
    if found.is_complete and not any(found.fit.tree.boxed([engine.compiler.query(policy)]) for policy in policies):
        return floor, floor
    jobs = [(Quantity.objective(engine.compiler, sign), policy) for policy in policies]
    return floor, worst_cases(engine.fit(options), jobs, options.runtime)[:, 1]


def highest_ceiling(engine: Engine, policies: np.ndarray, sign: int, options: Options) -> float:
    """No worst case of these policies is higher."""
    with options.runtime.stoppable():
        return float(envelope_merits(engine, engine.brackets(policies, options), policies, sign, options)[1].max())
    return inf


def best_envelope(engine: Engine, policies: np.ndarray, sign: int, epsilon: float, options: Options) -> Found:
    found = engine.brackets(policies, options)
    floor, ceiling = envelope_merits(engine, found, policies, sign, options)
    side, merit = int(sign < 0), floor
    if found.rests_on_local_search and not np.isnan(found.attained).any():
        # How far each proof happened to get says nothing of which policy is best.
        merit = sign * found.attained[:, side]
    # After an offset, or beside a far end, the merits' own size would make real differences pass for rounding.
    scale = float(found.scale[merit.argmax(), side])
    best, ties = _ranked(merit, epsilon, scale)
    highest, (lower, upper) = np.delete(ceiling, best).max(initial=floor[best]), found.ends[best].tolist()
    return Found(policies[best], floor[best], highest, scale, tuple(policies[ties]), ends=(lower, upper))


def least_regret(
    engine: Engine, policies: np.ndarray, is_feasible: np.ndarray, epsilon: float, options: Options
) -> Found:
    """Judge the most promising policy against all rivals, then all policies against its worst rival, and repeat.

    A policy that is not known to be feasible is only a rival.
    """
    compiler, count = engine.compiler, len(policies)
    Quantity.lead(compiler, policies[0])  # raises where regret is not defined
    objective = Scenarios.of(engine, Menu.of(engine), Quantity.objective(compiler), options)
    leads, picks = (None, None) if objective is None else (objective.leads(), objective.menu.picks(policies))
    fit = engine.fit(options)
    is_branching = fit.tree.is_branching([compiler.query(policies[0])])
    runtime = bounded(options.runtime) if is_branching else options.runtime
    known: dict[tuple[int, int], np.ndarray] = {}

    def lead(own: np.ndarray, rival: np.ndarray) -> np.ndarray:
        found, differ = np.zeros((len(own), 3)), (policies[own] != policies[rival]).any(axis=1)
        own, rival = own[differ], rival[differ]
        if leads is not None and picks is not None and len(own):
            found[differ] = leads.worst_cases(picks[own] * leads.menu.shape[1] + picks[rival], runtime)
        elif len(own):
            pairs = list(zip(own.tolist(), rival.tolist(), strict=True))
            new = [pair for pair in pairs if pair not in known]
            jobs = [(Quantity.lead(compiler, policies[r]), policies[k]) for k, r in new]
            known.update(zip(new, worst_cases(fit, jobs, runtime.share(1 / 2)), strict=True))
            found[differ] = [known[pair] for pair in pairs]
        return found

    every, floor, ceiling = np.arange(count), np.full(count, -inf), np.zeros(count)
    worst_rival, scale = np.full(count, -1), 0.0
    while (may_win := is_feasible & (worst_rival < 0) & (ceiling >= floor.max() - epsilon - _ROUNDING * scale)).any():
        pending = np.flatnonzero(may_win)
        own = pending[ceiling[pending].argmax()]
        row = lead(np.full(count, own), every)
        floor[own], ceiling[own], scale = row[:, 0].min(), row[:, 1].min(), max(scale, row[:, 2].max())
        is_new = row[:, 0].argmin() not in worst_rival
        worst_rival[own] = row[:, 0].argmin()
        if runtime.is_spent():
            break
        if is_new:
            ceiling[pending] = np.minimum(
                ceiling[pending], lead(pending, np.full(len(pending), worst_rival[own]))[:, 1]
            )
    places = np.flatnonzero(is_feasible)
    best, ties = (places[own] for own in _ranked(floor[places], epsilon, scale))
    if not is_feasible.all():
        # A regret against a rival that may not be feasible may be no regret at all.
        ceiling[:] = 0
    highest = np.delete(ceiling, best).max(initial=floor[best])
    is_exact = bool(ceiling[best] <= floor[best] + SHARP_GAP * scale)
    rival = policies[worst_rival[best]]
    return Found(policies[best], floor[best], highest, scale, tuple(policies[ties]), rival, is_exact=is_exact)


def _ranked(merit: np.ndarray, epsilon: float, scale: float) -> tuple[int, np.ndarray]:
    """The first of the best, and the others within epsilon of it, best first."""
    rounding = max(_ROUNDING * scale, ROUNDING * np.nan_to_num(abs(merit.max()), posinf=0))
    best = int(np.argmax(merit >= merit.max() - rounding))
    order = np.argsort(-merit, kind="stable")
    is_tied = (order != best) & (merit[order] >= merit.max() - epsilon - rounding)
    return best, order[is_tied]

"""Policy choice: the eME rule of Russell's Definition 5.1, its mirror image for a loss, and minimax regret.

Regret compares two policies in one state: that of γ is the largest I(γ′, s) - I(γ, s) over feasible γ′ and states s.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.compiler.compiler import Compiler
from policybounds.decisions.choice import assignment, listed, ranges
from policybounds.decisions.choice.concave import Concave
from policybounds.decisions.choice.constraints import none_feasible, screened
from policybounds.decisions.choice.in_time import (
    feasible_at_last,
    likeliest_to_be_feasible,
    prepare_last_proof,
    screened_in_time,
    undecided_text,
)
from policybounds.decisions.choice.listed import Found
from policybounds.decisions.choice.prediction import Prescription
from policybounds.decisions.choice.scenarios import Menu
from policybounds.errors import ModelError, did_you_mean, keyword
from policybounds.numerics import LAST_DIGITS, NEGLIGIBLE, ROUNDING
from policybounds.programs.allowance import Allowance
from policybounds.report import Result, Summary
from policybounds.report.plots.envelopes import plot_envelopes
from policybounds.results.bounds import Bounds, Envelopes, policy_text
from policybounds.results.deferred import Deferred
from policybounds.runtime import Runtime
from policybounds.search.tree import Node, Tree

Policies = Iterable[Mapping[Any, Any]] | None
RULES = ("maximin", "minimax", "minimax_regret")
# How many policies are listed: always; if each needs a search of its own; and if they share one program.
_FEW, _SEARCHED, _SHARED = 256, 1024, 100_000
_LONGEST_TITLE = 70
# A gap of this share of the objective's size, less any offset, is within the solver's tolerances.
_NO_GAP = 1e-8


@dataclass(frozen=True, repr=False, eq=False)
class Choice(Result):
    """The policy that a rule picks.

    Attributes
    ----------
    value : its proven criterion: the lower envelope for "maximin", the upper for "minimax", and the largest regret for
        "minimax_regret".
    bounds : its bounds on the objective.
    epsilon : proven: no other feasible policy's criterion is better than `value` by more. It is 0 for an exact optimum.
    ties : the policies within the `epsilon=` that was asked for, best first, itself included. Where policies were not
        listed (`is_listed`), it holds only the choice.
    rival : for "minimax_regret", a policy against which the regret is largest.
    """

    rule: str
    policy: dict[str, Any]
    value: float
    bounds: Bounds
    ties: tuple[dict[str, Any], ...]
    epsilon: float
    is_listed: bool
    rival: dict[str, Any] | None
    vector: np.ndarray
    """The policy as one number a slot."""
    _row: pd.DataFrame
    _prescription: Prescription
    _notes: tuple[str, ...] = ()
    _envelopes: Deferred[tuple[Envelopes, int]] | None = field(default=None, compare=False)

    def predict(self, rows: Any, *, unit: str | None = None, time: str | None = None) -> pd.Series | pd.DataFrame:
        """Each row's action: a Series, or a column for each of several policy variables.

        Parameters
        ----------
        rows : DataFrame or path
            With the columns of the policy's ``by=``. Bins keep the cut points that they had in the sample.
        unit, time : str, optional
            For a panel, as in `Problem`. There is then one action a unit.

        Examples
        --------
        >>> import policybounds as pb
        >>> m = pb.Model()
        >>> gain, town = m.observed("gain", "town")
        >>> m.objective(gain * m.policy("treat", values=[0, 1], by=town))
        >>> choice = pb.Problem(m, pd.DataFrame({"town": ["Ayr", "Ely"], "gain": [-1, 2]})).choose()
        >>> choice.predict(pd.DataFrame({"town": ["Ely", "Ayr", "Ely"]})).tolist()
        [1, 0, 1]
        """
        return self._prescription.predict(rows, unit, time)

    def to_frame(self) -> pd.DataFrame:
        """One row: the policy, its bounds, `value` and `epsilon`."""
        bounds = self.bounds.to_frame().drop(columns=self._row.columns, errors="ignore")
        return pd.concat([self._row, bounds], axis=1).assign(value=self.value, epsilon=self.epsilon)

    def summary(self) -> Summary:
        context, rows = self.bounds.context, {"lower": self.bounds.lower, "upper": self.bounds.upper}
        rows |= {"largest regret": self.value} if self.rule == "minimax_regret" else {}
        others = [short_text(tie) for tie in self.ties[1:4]]
        notes = [f"Tied with {len(self.ties) - 1:,} more: {'; '.join(others)}"] if others else []
        if self.rival is not None and self.rival != self.policy and self.value > 0:
            notes.append(f"The regret is largest against {short_text(self.rival)}.")
        if self.epsilon == inf:
            notes.append("It is not proven how much better another policy may be.")
        elif self.epsilon:
            notes.append(f"Proven: no policy is better by more than ε = {self.epsilon:.3g}.")
        elif not self.is_listed:
            notes.append("Proven optimal. Ties were not sought.")
        table: pd.Series | pd.DataFrame = pd.Series(rows)
        if context.rests_on_local_search and self.rule != "minimax_regret":
            table = pd.DataFrame({"attained": self.bounds.attained, "proven": rows.values()}, index=list(rows))
        return Summary(
            f"{self.rule.replace('_', ' ').capitalize()} choice: {short_text(self.policy)}",
            (context.size, self.bounds.status),
            table,
            (*self._prescription.notes, *notes, *self._notes, *context.footer),
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the envelopes of the feasible policies, with the choice marked. Returns the axes."""
        assert self._envelopes is not None
        found, row = self._envelopes()
        marks = {f"{self.rule.replace('_', ' ')} choice": row}
        return plot_envelopes(found.policies, found.lower, found.upper, found.context.objective, marks, ax)


def short_text(policy: dict[str, Any]) -> str:
    """A policy over many levels is told by how often it takes each value."""
    if len(text := policy_text(policy)) <= _LONGEST_TITLE:
        return text
    parts = []
    for name, setting in policy.items():
        counts = pd.Series(setting).value_counts() if isinstance(setting, dict) else pd.Series()
        if 0 < len(counts) <= 4 < counts.sum():
            parts.append(f"{name} = " + ", ".join(f"{value} at {n}" for value, n in counts.items()) + " levels")
        else:
            parts.append(policy_text({name: setting}))
    return ", ".join(parts)


def choose(engine: Engine, rule: str, epsilon: float, policies: Policies, options: Options) -> Choice:
    if rule not in RULES:
        raise ModelError(f"There is no rule {rule!r}. {did_you_mean(rule, RULES)}")
    given = None if policies is None else engine.space.listed(policies)
    return choose_among(engine, rule, checked_epsilon(epsilon), given, options)


def checked_epsilon(epsilon: float) -> float:
    if not isinstance(epsilon, Real) or not 0 <= epsilon < inf:
        raise ModelError(f"epsilon= must be a finite number, 0 or more, but is {epsilon!r}.")
    return float(epsilon)


def choose_among(engine: Engine, rule: str, epsilon: float, given: np.ndarray | None, options: Options) -> Choice:
    """`given` lists the policies, one a row; None stands for all."""
    compiler, sign = engine.compiler, -1 if rule == "minimax" else 1
    found, unfinished_fits = None, engine.fits.unfinished
    searching = options.runtime.share(0.8)
    with options.runtime.stoppable():
        if searching.deadline < inf and compiler.model.section("policy constraint"):
            prepare_last_proof(engine, _fallbacks(engine, given), replace(options, runtime=searching.share(1 / 4)))
        found = _search(engine, rule, epsilon, given, replace(options, runtime=searching))
    is_cut_short = searching.is_spent()
    found = found or _last_resort(engine, given, options)
    if engine.fits.unfinished > unfinished_fits:
        # A ceiling rests on a state, and these may lie beyond the final fit's.
        found = replace(found, ceiling=inf)
    if found.merit == -inf < found.ceiling:
        # Policies of which nothing is known are not tied.
        found = replace(found, ties=None)
    bounds = Bounds.of(engine, found.policy, options)
    if bounds.status == "outer":
        # The search may have had more time for this policy than was left afterwards.
        lower = max(bounds.lower, found.ends[0], float(found.merit) if rule == "maximin" else -inf)
        upper = min(bounds.upper, found.ends[1], -float(found.merit) if rule == "minimax" else inf)
        bounds = replace(bounds, lower=lower, upper=upper)
    magnitude = np.abs([end for end in (bounds.lower, bounds.upper) if np.isfinite(end)]).max(initial=0)
    size = min(magnitude, found.scale)
    merit, own = found.merit, bounds.lower if sign > 0 else -bounds.upper
    # Both are proven. They differ beyond rounding only where a search was cut short.
    if rule != "minimax_regret" and own >= merit - NEGLIGIBLE * size - ROUNDING * magnitude:
        merit = own
    rounding = _NO_GAP * size + ROUNDING * magnitude + LAST_DIGITS * min(found.scale, 1.0)
    gap = 0.0 if found.ceiling <= merit + rounding else float(found.ceiling - merit)

    names = dict.fromkeys(statement.name for statement in compiler.model.section("policy constraint"))
    notes = [*found.notes, f"Subject to: {', '.join(names)}"] if names else []
    if (is_cut_short or found.notes) and gap > epsilon and bounds.status == "sharp":
        notes.insert(0, f"Only this policy's bounds are sharp. A longer {keyword('time_limit')} may find a better one.")
    if not found.is_exact:
        notes.insert(0, "The largest regret is an outer bound: the true one may be less.")
    show = compiler.policies.show
    later = replace(options, runtime=Runtime(), misfit_remarks=options.misfit_remarks or ())
    envelopes = partial(_envelopes_around, engine, given, found.policy, later)
    is_quick = found.ties is not None and partial(_takes_no_search, compiler, found.policy)
    return Choice(
        rule,
        show(found.policy),
        float(merit if rule == "maximin" else -merit) + 0.0,
        bounds,
        tuple(map(show, (found.policy, *(found.ties or ())))),
        gap,
        found.ties is not None,
        None if found.rival is None else show(found.rival),
        found.policy,
        engine.space.frame(found.policy[None]),
        Prescription.of(compiler.model, compiler.policies, found.policy),
        tuple(notes),
        Deferred(".plot()", envelopes, is_carried=is_quick),
    )


def _takes_no_search(compiler: Compiler, policy: np.ndarray) -> bool:
    return not Tree(compiler, Node(compiler.domain), Allowance()).is_branching([compiler.query(policy)])


def _envelopes_around(
    engine: Engine, given: np.ndarray | None, policy: np.ndarray, options: Options
) -> tuple[Envelopes, int]:
    """The feasible policies' envelopes, and the chosen one's place among them."""
    shown = engine.space.every() if given is None else given
    shown = shown[screened(engine, shown, options).is_feasible]
    shown = shown if (shown == policy).all(axis=1).any() else np.vstack([shown, policy])
    return Envelopes.of(engine, shown, options), int((shown == policy).all(axis=1).argmax())


def to_show(engine: Engine, policies: Policies, options: Options) -> tuple[np.ndarray, tuple[str, ...]]:
    """The given policies as they are, or else all that meet the policy constraints; and notes on that."""
    every = engine.space.listed(policies)
    if policies is not None:
        return every, ()
    found = screened_in_time(engine, every, options)
    notes = (f"{undecided_text(found)} They are left out.",) if found.is_undecided.any() else ()
    return every[found.is_feasible], (*notes, *found.notes)


def _last_resort(engine: Engine, given: np.ndarray | None, options: Options) -> Found:
    """When time ends before any policy is judged: a feasible one, of which nothing else is known."""
    policies = _fallbacks(engine, given)
    found = feasible_at_last(engine, policies, options)
    if not found.is_feasible.any():
        raise none_feasible(engine.compiler, is_proven=False)
    return Found(policies[found.is_feasible][0], merit=-inf, ceiling=inf, scale=0.0, notes=found.notes)


def _fallbacks(engine: Engine, given: np.ndarray | None) -> np.ndarray:
    policies = _constant_policies(engine) if given is None else given[likeliest_to_be_feasible(engine, given)]
    return policies[np.isfinite(policies).all(axis=1)]


def _constant_policies(engine: Engine) -> np.ndarray:
    """The lowest and the highest first, and then each other value for everybody, since "nobody" may be any label."""
    corners, menu = np.array(engine.compiler.policies.box()), Menu.of(engine)
    return corners if menu is None else np.vstack([corners, menu.constant_policies])


def _search(engine: Engine, rule: str, epsilon: float, given: np.ndarray | None, options: Options) -> Found:
    """By the cheapest exact route."""
    sign, size = -1 if rule == "minimax" else 1, engine.space.size if engine.space.is_finite else inf
    is_regret, is_printed = rule == "minimax_regret", options.multipliers == "binary"
    if is_printed and (is_regret or (given is None and size > _SHARED)):
        raise ModelError(
            'multipliers="binary" gives envelopes only: use rule="maximin", on policies that can be listed.'
        )
    most, limits = _SHARED if is_printed else _SEARCHED, None
    if given is None and size > _FEW and not is_printed:
        menu = Menu.of(engine)
        objective = assignment.objective_scenarios(engine, menu, sign, options)
        if objective is not None and objective.is_plain and options.penalty is None:
            most = _SHARED
        if objective is not None and (limits := assignment.Assignment.of(engine, objective.menu, options)):
            if is_regret:
                if found := assignment.least_regret_assignment(limits, objective, epsilon, options.runtime):
                    return found
            elif (merit := Concave.of(objective, options.runtime)) and (
                # Listing also finds the ties, but checking a constraint on each of many policies is slow.
                merit.rows is None or size > (most if limits.is_free else _SEARCHED)
            ):
                return assignment.best_assignment(limits, objective, merit, options.runtime)
    if given is None and size > most:
        # Halving ranges may take for ever to meet a feasible policy, where constraints rule out the corners.
        start = None if limits is None else limits.menu.policy(limits.any_feasible())
        return _by_ranges(engine, rule, epsilon, start, options)
    return _by_listing(engine, rule, epsilon, engine.space.every() if given is None else given, options)


def _by_listing(engine: Engine, rule: str, epsilon: float, every: np.ndarray, options: Options) -> Found:
    """A policy that may be feasible cannot be chosen, but counts as a rival."""
    screening, sign = screened_in_time(engine, every, options), -1 if rule == "minimax" else 1
    is_feasible, is_undecided, notes = screening
    if rule == "minimax_regret":
        is_kept = is_feasible | is_undecided
        found = listed.least_regret(engine, every[is_kept], is_feasible[is_kept], epsilon, options)
    else:
        found = listed.best_envelope(engine, every[is_feasible], sign, epsilon, options)
        if is_undecided.any():
            highest = listed.highest_ceiling(engine, every[is_undecided], sign, options)
            found = replace(found, ceiling=max(found.ceiling, highest))
    return replace(found, notes=(undecided_text(screening), *notes) if is_undecided.any() else notes)


def _by_ranges(engine: Engine, rule: str, epsilon: float, start: np.ndarray | None, options: Options) -> Found:
    """On bins or a grid, a range's state need not be one for its policies, so its ceiling only guides the search."""
    sign, is_approximate = -1 if rule == "minimax" else 1, engine.fits.are_approximate(options)
    candidates = []
    if rule == "minimax_regret":
        candidates.append(ranges.least_regret_in_ranges(engine, epsilon, start, options))
    else:
        if is_approximate and engine.space.size <= _FEW:
            first = replace(options, runtime=options.runtime.share(1 / 2))
            grid = engine.space.every()
            if len(grid := grid[screened(engine, grid, first).is_feasible]):
                candidates.append(listed.best_envelope(engine, grid, sign, epsilon, first))
        candidates.append(ranges.best_in_ranges(engine, sign, epsilon, start, options))
    best = max(candidates, key=lambda found: found.merit)
    return replace(best, ceiling=inf, ties=None) if is_approximate else best

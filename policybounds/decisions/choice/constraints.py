"""Policy constraints. A policy is feasible if each holds in every state that fits, and that is proven."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from operator import and_
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from policybounds.bounds.engine import Engine
from policybounds.bounds.fitting.fit import DEFAULT_TOLERANCE
from policybounds.bounds.options import Options
from policybounds.compiler.compiler import Compiler
from policybounds.decisions.choice.quantities import Part, Quantity, worst_cases
from policybounds.decisions.choice.scenarios import Menu, Scenarios
from policybounds.errors import ModelError, keyword
from policybounds.journal import open_journal
from policybounds.language.expressions import Expression
from policybounds.language.functions import where
from policybounds.language.model import Statement
from policybounds.language.moments import Term, levels_read

# A budget that is exceeded by less than this, relative to its size, is met up to rounding.
ROUNDING = 1e-9
_ROOMS: WeakKeyDictionary[Compiler, list[Quantity]] = WeakKeyDictionary()


class Screening(NamedTuple):
    """By policy: whether it is proven to meet the constraints, and whether time ran out before that was settled."""

    is_feasible: np.ndarray
    is_undecided: np.ndarray
    notes: tuple[str, ...] = ()
    """On what the proof rests, where that is not the fit."""


def screened(engine: Engine, policies: np.ndarray, options: Options) -> Screening:
    """Which of some policies, one a row, meet the model's policy constraints."""
    is_feasible, is_refuted = np.ones(len(policies), dtype=bool), np.zeros(len(policies), dtype=bool)
    options, journal = fitting(options), open_journal()
    stops = journal.stops
    for room in rooms(engine.compiler):
        if not len(left := np.flatnonzero(~is_refuted)):
            break
        scenarios = Scenarios.of(engine, Menu.of(engine) if len(left) > 1 else None, room, options, is_room=True)
        if scenarios is None:
            found = worst_cases(engine.fit(options), [(room, policy) for policy in policies[left]], options.runtime)
        else:
            found = scenarios.worst_cases(scenarios.menu.picks(policies[left]), options.runtime)
        _floor, ceiling, scale = found.T
        is_feasible[left] &= is_met(found)
        is_refuted[left] = ceiling < -ROUNDING * scale
    is_cut_short = options.runtime.is_spent() or journal.stops > stops
    return Screening(is_feasible, is_undecided=~is_feasible & ~is_refuted & is_cut_short)


def is_met(worst: np.ndarray) -> np.ndarray:
    """From rows of floor, ceiling and scale."""
    return np.asarray(worst[..., 0] >= -ROUNDING * worst[..., 2])


def fitting(options: Options) -> Options:
    """A penalty prices the objective's states only. A constraint is about those that fit, or come nearest."""
    if options.penalty is None:
        return options
    return replace(options, penalty=None, multipliers="continuous", tolerance=DEFAULT_TOLERANCE)


def none_feasible(compiler: Compiler, is_proven: bool = True) -> ModelError:
    names = ", ".join(dict.fromkeys(f'"{s.name}"' for s in compiler.model.section("policy constraint")))
    if not is_proven:
        return ModelError(
            f"No policy was found to meet {names} in time. Raise {keyword('time_limit')}, or pass policies=[...]."
        )
    return ModelError(f"No policy meets {names} in every state that fits. Loosen it, or add a cheaper policy.")


def rooms(compiler: Compiler) -> list[Quantity]:
    """Quantities that must not be negative: one for each side and level of each constraint."""
    if compiler not in _ROOMS:
        statements = compiler.model.section("policy constraint")
        _ROOMS[compiler] = [room for statement in statements for room in _rooms(compiler, statement)]
    return _ROOMS[compiler]


def _rooms(compiler: Compiler, statement: Statement) -> list[Quantity]:
    mean, name = statement.body.mean, statement.name
    own = levels_read(mean.offset)
    given = tuple({c.key: c for c in [*(c for term in mean.terms for c in term.given), *own]}.values())
    terms, constant = list(mean.terms), mean.offset.payload if mean.offset.op == "constant" else None
    if any(term.where is not None and not term.where.is_data for term in terms):
        if len({tuple(part.key for part in term.expressions()[1:]) for term in terms}) > 1:
            raise ModelError(f'"{name}" combines a mean on a latent event with other means. State it on one event.')
        # E[e | A] + c has the sign of E[(e + c)·1{A}].
        total = sum((term.integrand for term in terms), mean.offset)
        terms, constant = [Term(where(terms[0].where, total, 0), terms[0].given)], 0.0
    elif constant is None:
        terms, constant = [*terms, Term(mean.offset, given)], 0.0
    if not terms:
        raise ModelError(f'"{name}" compares two numbers, so it cannot restrict the policy.')

    found = []
    member = compiler.cells.levels(given)[1]
    codes = {column.key: compiler.cells.value(column)[member] for column in given}
    for level in range(len(member)):
        # Means on one event become one, so that they share their counterfactual outcomes.
        merged: dict[bytes, Term] = {}
        for term in terms:
            conditions = [_is_level(compiler, column, codes[column.key][level]) for column in term.given]
            conditions += [] if term.where is None else [term.where]
            event = reduce(and_, conditions) if conditions else None
            key = b"" if event is None else event.key
            merged[key] = Term(term.integrand + merged[key].integrand if key in merged else term.integrand, (), event)
        for sign in (-1, 1) if statement.body.equality else (-1,):
            found.append(Quantity(name, tuple(Part(sign, term) for term in merged.values()), sign * constant))
    return found


def _is_level(compiler: Compiler, column: Expression, code: float) -> Expression:
    features = compiler.features
    return column == (features.show(column, np.array([code]))[0] if features.is_text(column) else float(code))

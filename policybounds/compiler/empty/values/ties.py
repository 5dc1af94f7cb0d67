"""The values that G⁻ passes on from the declarations to a column.

If y may be 9 and `abs(y - reported) <= 0.1`, then `reported` may be near 9, whether or not a row shows it. However the
tie is written, it is solved for the column. A latent or a column in between is solved for first.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from math import inf, prod
from typing import NamedTuple

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.empty.lines import degree
from policybounds.compiler.empty.scopes import Scope
from policybounds.compiler.empty.values.combinations import is_listed, unknowns_in
from policybounds.compiler.empty.values.declared import with_parts_listed
from policybounds.compiler.empty.values.solving import Comparisons
from policybounds.compiler.inspection import limits_in
from policybounds.compiler.sample.cells import has_many_values
from policybounds.compiler.sample.features import Features
from policybounds.errors import DataError, ModelError
from policybounds.language.expressions import Expression, Variable, conjuncts
from policybounds.language.model import Model
from policybounds.language.operators import COMPARISONS

# A value is passed on through at most this many comparisons.
_LONGEST_CHAIN = 4
# Past this many combinations of listed values, the parts that join them are listed instead.
_FEW_COMBINATIONS = 200
# How near a value its neighbours are, as a share of the values' spread.
_NEIGHBOUR = 1e-9
_NONE = np.zeros(0)


class Tie(NamedTuple):
    """The limits that one unknown shares with the same listed variables, such as both sides of a bracket.

    Attributes
    ----------
    solved, others : the same limits in the form in which they are solved, and the other unknowns in that.
    """

    limits: list[Expression]
    solved: list[Expression]
    others: dict[bytes, Expression]


class Rank(NamedTuple):
    """How much a column in a tie looks like the outcome, from the strongest sign to the weakest."""

    stands_alone: bool
    is_no_factor: bool
    is_no_flag: bool
    values: float
    name: str


class Ties:
    def __init__(self, model: Model, features: Features, scope: Scope, categories: set[bytes]) -> None:
        """`categories` are the keys of the columns that take no other values than those that they are given."""
        self._model, self._features, self._scope, self._categories = model, features, scope, categories
        self._known: dict[tuple[bytes, frozenset[bytes], int, bool], np.ndarray] = {}

    def values(self, column: Expression) -> np.ndarray:
        """Those that listed values lead to; and, if the scope has them, those that the ends of ranges do."""
        passes = (False, True) if self._scope.with_ends else (False,)
        found = [self._declared(column, frozenset(), _LONGEST_CHAIN, with_ends) for with_ends in passes]
        return np.unique(np.concatenate(found))

    def is_reported(self, column: Expression) -> bool:
        """Whether it is an outcome that gets listed values: by an equality, or by a limit that holds in every row."""
        always = {part.key for support in self._supports for part in conjuncts(support)}
        limits = (limit for tie in self._ties_of(column) for limit in tie.limits)
        is_bound = any(limit.op == "eq" or limit.key in always for limit in limits)
        return is_bound and bool(len(self._declared(column, frozenset(), _LONGEST_CHAIN, with_ends=False)))

    def _declared(self, unknown: Expression, used: frozenset[bytes], steps: int, with_ends: bool) -> np.ndarray:
        """Its own declared values, and those that reach it in some steps, by other limits than the last ones `used`."""
        key = unknown.key, used, steps, with_ends
        if key not in self._known:
            if is_listed(unknown):
                return self._features.codes(unknown.payload)
            low, high = _range(unknown)
            found = [np.array([low, high]) if with_ends else _NONE]
            for tie in self._ties_of(unknown) if steps else ():
                if used.isdisjoint(limit.key for limit in tie.limits):
                    found.append(self._passed_on(tie, unknown, steps - 1, with_ends))
            values = np.unique(np.concatenate(found))
            self._known[key] = values[np.isfinite(values) & (low <= values) & (values <= high)]
        return self._known[key]

    def _passed_on(self, tie: Tie, target: Expression, steps: int, with_ends: bool) -> np.ndarray:
        # Where continuous columns meet, `pieces.py` finds the thresholds between them.
        if with_ends and sum(map(self._is_continuous, [target, *tie.others.values()])) > 1:
            return _NONE
        used = frozenset(limit.key for limit in tie.limits)
        declared = {key: self._declared(other, used, steps, with_ends) for key, other in tie.others.items()}
        # A number that limits a latent is an end of its range. One that a column never passes is a value for it.
        has_own_number = not used.isdisjoint(self._never_met) if target.is_data else with_ends
        if not (has_own_number or any(map(len, declared.values()))):
            return _NONE
        blank = [tie.others[key] for key, own in declared.items() if not len(own)]
        if any(map(_absorbs_anything, blank)):
            return _NONE

        if with_ends and all(limit.op != "eq" for limit in tie.limits):
            declared |= {key: _with_neighbours(tie.others[key], own) for key, own in declared.items()}
        values = {key: np.union1d(own, self._seen(tie.others[key])) for key, own in declared.items()}
        free = [tie.others[key] for key, own in values.items() if not len(own)]
        values |= {unknown.key: np.clip([0.0], *_range(unknown)) for unknown in free}
        values[target.key] = self._seen(target)
        if target.is_data and not with_ends:
            values |= {unknown.key: self._shown(unknown, tie, values) for unknown in free}
        if target.is_data and self._is_outranked(target, blank, tie, values):
            return _NONE
        return self._solved(tie, target, values)

    def _shown(self, unknown: Expression, tie: Tie, values: dict[bytes, np.ndarray]) -> np.ndarray:
        """For an error or a parameter: the values that explain the sample's rows, which stand in for its range."""
        low, high = _range(unknown)
        if _is_one_sided(tie, unknown):
            ends = np.array([low, high])
            return np.union1d(values[unknown.key], ends[np.isfinite(ends)])
        found = self._solved(tie, unknown, values | {unknown.key: _NONE})
        found = found[(low <= found) & (found <= high)]
        return found if len(found) else values[unknown.key]

    def _solved(self, tie: Tie, target: Expression, values: dict[bytes, np.ndarray]) -> np.ndarray:
        comparisons = self._comparisons(tie, target, values)
        try:
            return comparisons.solutions()
        except (DataError, ModelError) as error:
            # A user's function may look its argument up, and know no other values than the sample's.
            if self._scope.is_guaranteed and target.is_data and not comparisons.are_met_as_seen():
                raise ModelError(
                    f"A finite-sample guarantee must allow for declared values that no row shows, and cannot solve "
                    f"`{tie.limits[0]}` for {target}. Put the compared quantity in a column."
                ) from error
            return _NONE

    def _comparisons(self, tie: Tie, target: Expression, values: dict[bytes, np.ndarray]) -> Comparisons:
        if self._scope.at_ends:
            values = values | {key: np.unique(own[[0, -1]]) for key, own in values.items() if key != target.key}
        return Comparisons(self._features, tie.solved, target, values)

    def _is_outranked(
        self, target: Expression, rivals: list[Expression], tie: Tie, values: dict[bytes, np.ndarray]
    ) -> bool:
        """One column may be enough to reach every value. In `y - effect * d == y0`, that is y, and d stays 0 or 1."""
        own = self._rank(target, tie)
        if not (own.is_no_factor or own.is_no_flag):
            return True
        for rival in (rival for rival in rivals if rival.is_data and self._may_rival(rival, tie)):
            with suppress(DataError, ModelError):
                if self._rank(rival, tie) > own and self._comparisons(tie, rival, values).can_all_be_met():
                    return True
        return False

    def _may_rival(self, column: Expression, tie: Tie) -> bool:
        """A category that an equality sets is the outcome all the same."""
        is_set = any(limit.op == "eq" and side.key == column.key for limit in tie.limits for side in limit.args)
        return self._may_move(column) or (is_set and not self._features.is_text(column))

    def _rank(self, column: Expression, tie: Tie) -> Rank:
        products = [node for node in inspection.nodes(tie.limits) if node.op == "mul" and not node.is_data]
        factors = [arg for node in products for arg in node.args if arg.is_data]
        return Rank(
            stands_alone=any(side.key == column.key for limit in tie.limits for side in limit.args),
            is_no_factor=not any(column.payload in factor.variables for factor in factors),
            is_no_flag=not np.isin(self._seen(column), [0, 1]).all(),
            values=inf if self._is_continuous(column) else len(self._seen(column)),
            name=str(column),
        )

    def _may_move(self, unknown: Expression) -> bool:
        return unknown.op == "variable" and unknown.key not in self._categories and not self._features.is_text(unknown)

    def _seen(self, unknown: Expression) -> np.ndarray:
        """A continuous column stands at its ends."""
        if not unknown.is_data:
            return _NONE
        values = self._features[unknown]
        return np.unique([values.min(), values.max()] if self._is_continuous(unknown) else values).astype(float)

    def _is_continuous(self, unknown: Expression) -> bool:
        return unknown.is_data and has_many_values(self._features, unknown)

    def _ties_of(self, target: Expression) -> list[Tie]:
        ties: dict[frozenset[bytes], Tie] = {}
        for limit, unknowns in self._limits if self._may_move(target) else ():
            if target.key in unknowns and target.payload in _read_by_value(limit):
                is_large = (
                    prod(len(own.payload.values) for own in unknowns.values() if is_listed(own)) > _FEW_COMBINATIONS
                )
                solved = with_parts_listed(limit, target, self._features) if is_large else limit
                others = {key: other for key, other in unknowns_in([solved]).items() if key != target.key}
                listed = frozenset(key for key, other in others.items() if is_listed(other))
                tie = ties.setdefault(listed or frozenset([limit.key]), Tie([], [], {}))
                tie.limits.append(limit)
                tie.solved.append(solved)
                tie.others.update(others)
        return list(ties.values())

    @cached_property
    def _supports(self) -> list[Expression]:
        return [statement.body for statement in self._model.section("support")]

    @cached_property
    def _comparisons_anywhere(self) -> list[Expression]:
        return [node for node in inspection.nodes(inspection.expressions_of(self._model)) if node.op in COMPARISONS]

    @cached_property
    def _limits(self) -> list[tuple[Expression, dict[bytes, Expression]]]:
        """Each with its unknowns."""
        limits = {limit.key: limit for support in self._supports for limit in limits_in(support)}
        limits |= self._never_met
        if self._scope.is_guaranteed:
            # Each side of a threshold on a latent, as in the objective, may have people that the sample lacks.
            thresholds = [node for node in self._comparisons_anywhere if "latent" in node.roles]
            for node in (own for own in thresholds if own.roles <= {"latent", "parameter", "policy"}):
                limits |= {limit.key: limit for side in (False, True) for limit in limits_in(node, is_negated=side)}
        numeric = (limit for limit in limits.values() if not any(map(self._features.is_text, limit.args)))
        return [(limit, unknowns_in([limit])) for limit in numeric]

    @cached_property
    def _never_met(self) -> dict[bytes, Expression]:
        """The outcomes that no row has, of the comparisons of discrete data that latents or a guarantee depend on."""
        found = []
        parts = inspection.nodes(inspection.supports_with_latents(self._model))
        parts = self._comparisons_anywhere if self._scope.is_guaranteed else parts
        for node in (part for part in parts if part.op in COMPARISONS and part.is_data):
            if not any(map(self._is_continuous, unknowns_in([node]).values())):
                holds = self._features[node]
                found += limits_in(node, is_negated=bool(holds[0])) if (holds == holds[0]).all() else []
        return {limit.key: limit for limit in found}


def _read_by_value(limit: Expression) -> set[Variable]:
    return {variable for side in limit.args for variable in inspection.by_value(side)}


def _range(unknown: Expression) -> tuple[float, float]:
    return (unknown.op == "variable" and unknown.payload.bounds) or (-inf, inf)


def _with_neighbours(unknown: Expression, values: np.ndarray) -> np.ndarray:
    """A continuous latent may have no mass at a value itself: `k <= y < k + 1` reaches an end of 100 with k = 99."""
    if is_listed(unknown) or "latent" not in unknown.roles or not len(values):
        return values
    step = _NEIGHBOUR * (np.ptp(values) or abs(values[0]) or 1.0)
    return np.unique(np.clip([values - step, values, values + step], *_range(unknown)))


def _is_one_sided(tie: Tie, unknown: Expression) -> bool:
    """Whether it is hardest to meet at an end of the unknown's range, so that what serves there serves throughout."""
    if len(tie.limits) > 1 or tie.limits[0].op == "eq" or unknown.op != "variable":
        return False
    return all(degree(side, unknown.payload.name) <= 1 for side in tie.limits[0].args)


def _absorbs_anything(unknown: Expression) -> bool:
    return "latent" in unknown.roles and _range(unknown) == (-inf, inf)

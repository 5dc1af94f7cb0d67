"""The values that columns could have in rows that the sample lacks."""

from functools import cached_property, reduce
from math import isfinite
from typing import Any

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.empty.scopes import Scope
from policybounds.compiler.empty.ties import Ties
from policybounds.compiler.sample.cells import has_many_values, is_continuous
from policybounds.compiler.sample.features import Features
from policybounds.language.expressions import Expression, as_expressions
from policybounds.language.model import Model
from policybounds.language.operators import ARITHMETIC, COMPARISONS, CONDITIONS, OPERATORS

MAX_CANDIDATES = 100_000
# The label that a text column of one value, as a flag may be, has in the rows that the sample lacks.
OTHER = "(another)"


class Candidates:
    """The values that columns may take in a row that was not seen, in the sample's own codes."""

    def __init__(self, model: Model, features: Features, scope: Scope) -> None:
        self._model, self._features, self._scope = model, features, scope

    def of(self, name: str) -> np.ndarray:
        """A continuous column stands at its least and greatest values."""
        column, node, scope = self._features.sample.columns[name], self._model[name], self._scope
        values, varies = self._shown(name), is_continuous(self._features, node)
        if self._has_levels(node):
            return values
        if varies and not scope.with_ends:
            listed = self._declared(name) if scope.beyond_continuous else values
            return np.union1d(values, [listed.min(initial=values[0]), listed.max(initial=values[-1])])
        values = np.union1d(values, self._declared(name))
        if len(values) > 1:
            return values
        if column.is_text:
            return np.union1d(values, [code for code, label in column.labels.items() if label == OTHER])
        return np.union1d(values, _other_outcomes(self._model, node, values[0]))

    def is_outcome(self, name: str) -> bool:
        """Whether the model itself gives it values."""
        node = self._model[name]
        return bool(declared_values(self._model, node, self._features, with_ends=False)) or self._ties.is_reported(node)

    def _shown(self, name: str) -> np.ndarray:
        features, node, condition = self._features, self._model[name], self._model.variables[name].only_where
        values = features.sample.columns[name].values[features.kept].astype(float)
        # What such a column reads as where it is missing is no value of its own.
        is_real = np.ones(len(values), dtype=bool) if condition is None else features.truth(condition)
        values = values[is_real]
        if not is_continuous(features, node):
            return np.unique(values)
        own = [f for f in features.all if f.variables == node.variables and not is_continuous(features, f)]
        kind, member = number_groups([features[f][is_real] for f in own], len(values))
        low, high = values[member], values[member]
        np.minimum.at(low, kind, values)
        np.maximum.at(high, kind, values)
        return np.union1d(low, high)

    def _declared(self, name: str) -> np.ndarray:
        column, node = self._features.sample.columns[name], self._model[name]
        by_label = {label: code for code, label in column.labels.items()}
        codes = []
        for value in declared_values(self._model, node, self._features, self._scope.with_ends):
            if value in by_label:
                codes.append(by_label[value])
            elif not isinstance(value, str) and not column.is_text:
                codes.append(value)
        return np.append(codes, self._ties.values(node))

    def _has_levels(self, column: Expression) -> bool:
        """Whether it keeps to the sample's values, since each has a moment or a parameter of its own."""
        levels = [level for level, _place in inspection.groupings(self._model)]
        if self._scope.new_levels and not is_continuous(self._features, column):
            variables = self._model.variables.values()
            levels = [level for variable in variables for level in variable.by if level.key == column.key]
        return any(column.variables <= level.variables for level in levels)

    @cached_property
    def _ties(self) -> Ties:
        supports = self._model.without()
        supports.statements = self._model.section("support")
        levels = {variable for level, _place in inspection.groupings(self._model) for variable in level.variables}
        columns = (self._model[name] for name in self._features.sample.columns)
        categories = {own.key for own in columns if own.payload in levels or _is_named(supports, self._features, own)}
        return Ties(self._model, self._features, self._scope, categories)


def _is_named(supports: Model, features: Features, column: Expression) -> bool:
    """Whether G⁻ names each value that a column has, or one of a flag's two. A number in between would mean nothing."""
    options = [option for option in _options(supports, column) if option.op in ("constant", *CONDITIONS)]
    named = {features.code(value) for option in options for value in _outcomes(option, features, with_ends=False)}
    return bool(named) and any(np.isin(features[column], own).all() for own in (list(named), [0, 1]))


def _other_outcomes(model: Model, column: Expression, only: float) -> list[float]:
    """For a column of one value, as a flag may be: the nearest at which each comparison with a number turns."""
    found = []
    for node in inspection.nodes(inspection.expressions_of(model)):
        if node.op not in COMPARISONS or column.key not in (arg.key for arg in node.args):
            continue
        for number in (arg.payload for arg in node.args if arg.op == "constant" and arg.kind == "number"):
            tried = np.array([only, *sorted(number + np.array([-1.0, 0, 1]), key=lambda value: value < 0)])
            holds = OPERATORS[node.op].function(*(tried if arg.key == column.key else number for arg in node.args))
            found += tried[holds != holds[0]][:1].tolist()
    return found


def declared_values(model: Model, column: Expression, features: Features | None, with_ends: bool = True) -> set[Any]:
    """What a column may be, going by the expressions that it equals or selects among. Other columns need `features`."""
    return set().union(*(_outcomes(option, features, with_ends) for option in _options(model, column)))


def _options(model: Model, column: Expression) -> list[Expression]:
    found: list[Expression] = []
    for node in inspection.nodes(inspection.expressions_of(model)):
        places = [k for k, arg in enumerate(node.args) if arg.key == column.key]
        if places and node.op == "eq":
            found.append(node.args[1 - places[0]])
        elif places and (node.op in ("and", "or", "not") or (node.op == "where" and places[0] == 0)):
            found += as_expressions([0, 1])
        elif places and node.op == "select" and places[0] == 0:
            found += inspection.alike_operands(node)[0][1:]
    return found


def _outcomes(node: Expression, features: Features | None, with_ends: bool) -> set[Any]:
    """An expression's values, as far as declarations list them. An interval stands at its finite ends, if at any."""
    if node.op == "constant":
        return {node.payload}
    if node.op in CONDITIONS:
        return {0.0, 1.0}
    if node.is_data:
        if features is None or features.is_text(node) or has_many_values(features, node):
            return set()
        return set(np.unique(features[node]).astype(float).tolist())
    if node.op == "variable":
        variable = node.payload
        return set(variable.values or [end for end in variable.bounds or () if with_ends and isfinite(end)])
    if node.op in ("where", "select"):
        return set().union(*(_outcomes(option, features, with_ends) for option in inspection.alike_operands(node)[-1]))
    if node.op not in ARITHMETIC:
        return set()
    options = [np.array(sorted(_outcomes(arg, features, with_ends)), dtype=float) for arg in node.args]
    with np.errstate(all="ignore"):
        values = reduce(lambda a, b: np.unique(ARITHMETIC[node.op](a[:MAX_CANDIDATES, None], b)), options)
    return set(values[np.isfinite(values)].tolist())

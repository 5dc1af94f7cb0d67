"""The values that columns could have in rows that the sample lacks."""

from functools import reduce
from math import isfinite
from typing import Any

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.sample.cells import has_many_values, is_continuous
from policybounds.compiler.sample.features import Features
from policybounds.language.expressions import Expression, conjuncts
from policybounds.language.model import Model
from policybounds.language.operators import ARITHMETIC, COMPARISONS, CONDITIONS, OPERATORS

MAX_CANDIDATES = 100_000
# The label that a text column of one value, as a flag may be, has in the rows that the sample lacks.
OTHER = "(another)"


def candidate_values(model: Model, features: Features, name: str, with_ends: bool, new_levels: bool) -> np.ndarray:
    """The values that a column may take in a row that was not seen, in the sample's own codes.

    A continuous column stands at its least and greatest values. See `Scope` for the other arguments.
    """
    column, node = features.sample.columns[name], model[name]
    values = column.values[features.kept].astype(float)
    varies = is_continuous(features, node)
    condition = model.variables[name].only_where
    # What such a column reads as where it is missing is no value of its own.
    is_real = np.ones(len(values), dtype=bool) if condition is None else features.truth(condition)
    values = values[is_real]
    if varies:
        own = [f for f in features.all if f.variables == node.variables and not is_continuous(features, f)]
        kind, member = number_groups([features[f][is_real] for f in own], len(values))
        low, high = values[member], values[member]
        np.minimum.at(low, kind, values)
        np.maximum.at(high, kind, values)
        values = np.concatenate([low, high])
    levels = [level for level, _place in inspection.groupings(model)]
    if new_levels and not varies:
        levels = [level for variable in model.variables.values() for level in variable.by if level.key == node.key]
    if any(node.variables <= level.variables for level in levels) or (varies and not with_ends):
        return np.unique(values)
    by_label = {label: code for code, label in column.labels.items()}
    declared = []
    possible = declared_values(model, node, features, with_ends)
    possible |= _bracketed_values(model, node, features, with_ends)
    for value in possible:
        if value in by_label:
            declared.append(by_label[value])
        elif not isinstance(value, str) and not column.is_text:
            declared.append(value)
    values = np.unique(np.append(values, declared))
    if len(values) > 1:
        return values
    if column.is_text:
        return np.union1d(values, [by_label[OTHER]] if OTHER in by_label else [])
    return np.union1d(values, _other_outcomes(model, node, values[0]))


def _bracketed_values(model: Model, column: Expression, features: Features, with_ends: bool) -> set[Any]:
    """A column that bounds a latent, as an interval's end does, may be at any of its declared values."""
    found: set[Any] = set()
    for support in inspection.supports_with_latents(model):
        for condition in conjuncts(support):
            places = [k for k, arg in enumerate(condition.args) if arg.key == column.key]
            if places and condition.op in COMPARISONS:
                found |= _outcomes(condition.args[1 - places[0]], features, with_ends)
    return found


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
    found: set[Any] = set()
    for node in inspection.nodes(inspection.expressions_of(model)):
        places = [k for k, arg in enumerate(node.args) if arg.key == column.key]
        if places and node.op == "eq":
            found |= _outcomes(node.args[1 - places[0]], features, with_ends)
        elif places and (node.op in ("and", "or", "not") or (node.op == "where" and places[0] == 0)):
            found |= {0.0, 1.0}
        elif places and node.op == "select" and places[0] == 0:
            found |= {key.payload for key in inspection.alike_operands(node)[0][1:]}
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

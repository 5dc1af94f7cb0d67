"""The values that a model names for a column, by what it says that the column equals or is compared with."""

from functools import reduce
from math import isfinite
from typing import Any

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.sample.cells import has_many_values
from policybounds.compiler.sample.features import Features
from policybounds.language.expressions import Expression, Variable, as_expressions
from policybounds.language.model import Model
from policybounds.language.operators import ARITHMETIC, COMPARISONS, CONDITIONS, OPERATORS

MAX_CANDIDATES = 100_000
# Stands for any label that neither the sample nor the model names.
OTHER = "(another)"


def is_named(supports: Model, features: Features, column: Expression) -> bool:
    """Whether G⁻ names each value that a column has, or one of a flag's two. A number in between would mean nothing."""
    options = [option for option in _options(supports, column) if option.op in ("constant", *CONDITIONS)]
    named = {features.code(value) for option in options for value in _outcomes(option, features, with_ends=False)}
    return bool(named) and any(np.isin(features[column], own).all() for own in (list(named), [0, 1]))


def other_outcomes(model: Model, column: Expression, only: float) -> list[float]:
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


def with_parts_listed(node: Expression, unknown: Expression, features: Features) -> Expression:
    """With one listed variable in place of each part that joins several and does not read some unknown.

    Then `select(d, outcomes)` has the values of one outcome, and not every combination of them all.
    """
    if unknown.payload not in node.variables:
        latents = [variable for variable in node.variables if variable.role != "observed"]
        is_plain = all(part.op not in ("apply", "spline") for part in node.walk(into_data=False))
        if len(latents) < 2 or not is_plain or not all(latent.values for latent in latents) or node.kind == "text":
            return node
        values = tuple(sorted(_outcomes(node, features, with_ends=False)))
        return Expression("variable", payload=Variable(node.key.hex(), "latent", values=values)) if values else node
    operands = list(node.args)
    if node.op == "add" and len(others := [own for own in operands if unknown.payload not in own.variables]) > 1:
        operands = [*(own for own in operands if unknown.payload in own.variables), Expression("add", others)]
    listed = [with_parts_listed(operand, unknown, features) for operand in operands]
    return Expression(node.op, listed, node.payload, node.kind)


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

"""Where a model jumps or bends, and which columns may go on beyond their rows."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import isfinite, prod

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.lines import columns_in, degree
from policybounds.compiler.empty.ranges import marks_empty_cells
from policybounds.compiler.empty.values.declared import declared_values
from policybounds.compiler.sample.cells import FEW_LEVELS, is_continuous
from policybounds.compiler.sample.features import Features
from policybounds.errors import DataError
from policybounds.language.expressions import Expression, Variable, as_expression, replaced
from policybounds.language.operators import COMPARISONS, KINKS


def kinks_of(compiler: Compiler) -> list[Expression]:
    """Those that may cut off a piece. The limits that G⁻ puts on latents do not."""
    kinks, in_constants = {}, _in_constant_features(compiler.features)
    for statement in compiler.model.statements:
        parts = inspection.nodes(statement.expressions())
        if any(map(marks_empty_cells, parts)):
            continue
        for node in (part for part in parts if part.op in KINKS):
            joins_variables = len(node.variables) > 1 and all(v.role != "parameter" for v in node.variables)
            is_a_limit = statement.section == "support" and node.op in COMPARISONS and joins_variables
            if node.is_data:
                # A quantity that only bends, and varies already, has a tail like any other amount's.
                cuts_off = node.op in COMPARISONS or node.key in in_constants
            else:
                cuts_off = node.op != "eq" and not is_a_limit
            if cuts_off:
                kinks[node.key] = node
    return list(kinks.values())


def _in_constant_features(features: Features) -> set[bytes]:
    """The parts of those that are the same for everybody in the sample."""
    bent = [feature for feature in features.all if any(node.op in KINKS - COMPARISONS for node in feature.walk())]
    constant = [feature for feature in bent if np.ptp(features[feature][features.is_seen].astype(float)) == 0]
    return {node.key for node in inspection.nodes(constant)}


def scales_of(compiler: Compiler, kinks: Sequence[Expression]) -> list[str]:
    """The discrete columns that may go on beyond their rows, as counts do, and that a threshold may reach."""
    model, features = compiler.model, compiler.features
    reached = {
        variable for kink in kinks if kink.op != "eq" for arg in kink.args for variable in inspection.by_value(arg)
    }
    if any(variable.role in ("latent", "counterfactual") and variable.bounds for variable in reached):
        for node in inspection.nodes([statement.body for statement in model.section("support")], into_data=False):
            joined = {variable for arg in node.args for variable in inspection.by_value(arg)}
            if node.op in COMPARISONS and any(variable.role == "latent" and variable.bounds for variable in joined):
                reached |= joined
    # A level has no other values, and a user's own function may know no others.
    closed = [column for column, _place in inspection.groupings(model)]
    functions = [node for node in inspection.nodes(inspection.expressions_of(model)) if node.op == "apply"]
    closed += [node for node in functions if not isinstance(node.payload, np.ufunc)]
    reached -= {variable for node in closed for variable in node.variables}

    scales = []
    for name, column in compiler.sample.columns.items():
        node = model[name]
        if node.payload not in reached or column.labels or is_continuous(features, node):
            continue
        values = set(np.unique(column.values).astype(float).tolist())
        if len(values) > 1 and not values <= declared_values(model, node, features, with_ends=False):
            scales.append(name)
    return scales


def in_data_alone(features: Features, kinks: Sequence[Expression]) -> list[Expression]:
    """The kinks of the data; and those that no program can solve for a column, at their other variables' values."""
    found = [kink for kink in kinks if kink.is_data]
    for kink in (kink for kink in kinks if not kink.is_data):
        if any(degree(side, name) > 1 for side in kink.args for name in columns_in(features, kink.args)):
            found += [instance for instance in _instances(kink) if _has_values(features, instance)]
    return found


def _instances(kink: Expression) -> list[Expression]:
    """With numbers in place of all but the data: every combination if they are few, or else the two extreme ones."""
    others = sorted((v for v in kink.variables if v.role != "observed"), key=lambda variable: variable.name)
    choices = [sorted(v.values or [end for end in v.bounds or () if isfinite(end)]) for v in others]
    if not all(choices) or any(v.degree is not None or v.kind == "text" for v in others):
        return []
    combinations = [tuple(own[end] for own in choices) for end in (0, -1)]
    if prod(map(len, choices)) <= FEW_LEVELS:
        combinations = list(product(*choices))
    return [_with_numbers(kink, dict(zip(others, numbers, strict=True))) for numbers in combinations]


def _with_numbers(kink: Expression, numbers: dict[Variable, float]) -> Expression:
    uses = [node for node in kink.walk() if node.op == "variable" and node.payload in numbers]
    return replaced(kink, {node.key: as_expression(numbers[node.payload]) for node in uses})


def _has_values(features: Features, node: Expression) -> bool:
    """An end of a range may be where an expression has none."""
    try:
        features[node]
    except DataError:
        return False
    return True

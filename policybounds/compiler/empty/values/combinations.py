"""Expressions of columns, latents and parameters alike, evaluated at every combination of some values for each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from policybounds.compiler.sample.features import Features
from policybounds.data import Column, Sample
from policybounds.language.expressions import Expression, Variable, replaced
from policybounds.language.model import Model

# A root takes up to a hundred trials a combination, which at this many are a few hundred megabytes.
MOST_COMBINATIONS = 50_000
# Nodes whose values do not follow from their operands' in the same row.
_OPAQUE = ("variable", "bins", "estimated", "spline")

Values = Mapping[bytes, np.ndarray]
"""Those of some unknowns, by key, with labels as their codes."""


def unknowns_in(expressions: Sequence[Expression]) -> dict[bytes, Expression]:
    """The variables that they read, and whatever else has values of its own."""
    found, seen, stack = {}, set(), list(expressions)
    while stack:
        node = stack.pop()
        if node.op in _OPAQUE:
            found[node.key] = node
        elif node.key not in seen:
            seen.add(node.key)
            stack += node.args
    return found


def is_listed(unknown: Expression) -> bool:
    return unknown.op == "variable" and bool(unknown.payload.values)


def count_of(values: Values) -> int:
    return prod(map(len, values.values()))


class Combinations:
    """
    Attributes
    ----------
    expressions : with a column in place of each unknown, whose name `name_of` gives.
    codes : by key, the value in each combination of each unknown that was given some.
    """

    def __init__(self, features: Features, expressions: Sequence[Expression], values: Values) -> None:
        unknowns, grid = unknowns_in(expressions), np.meshgrid(*values.values(), indexing="ij")
        self.count, self.codes = count_of(values), {key: axis.ravel() for key, axis in zip(values, grid, strict=True)}
        self._columns = {name_of(unknowns[key]): as_column(features, unknowns[key], self.codes[key]) for key in values}
        variables = {key: Variable(name_of(unknown), "observed") for key, unknown in unknowns.items()}
        stand_ins = {key: Expression("variable", payload=own, kind="unknown") for key, own in variables.items()}
        self.expressions = [replaced(expression, stand_ins) for expression in expressions]

    def features(self, rows: np.ndarray, others: Mapping[str, Column] | None = None) -> Features:
        """On some combinations, beside columns for any unknowns that were given no values."""
        columns = {name: replace(column, values=column.values[rows]) for name, column in self._columns.items()}
        return Features(Model(), Sample({**columns, **(others or {})}, pd.RangeIndex(len(rows))))


def name_of(unknown: Expression) -> str:
    return unknown.key.hex()


def as_column(features: Features, unknown: Expression, codes: np.ndarray) -> Column:
    """With the labels and the type that the model's expressions expect of it."""
    values = features.decode(unknown, codes)
    if features.is_text(unknown):
        numbers, labels = pd.factorize(values)
        return Column(numbers, dict(enumerate(labels)), is_text=True)
    return Column(values if (values == codes).all() else codes, features.value_labels(unknown))

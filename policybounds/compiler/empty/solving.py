"""Some comparisons, solved for one of their unknowns at each combination of the others' values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from policybounds.compiler.empty.lines import degree
from policybounds.compiler.sample.features import Features, compared
from policybounds.data import Column, Sample
from policybounds.errors import TooLarge
from policybounds.language.expressions import Expression, Variable, replaced
from policybounds.language.model import Model
from policybounds.runtime import check_time

# A root takes up to a hundred trials a combination, which at this many are a few hundred megabytes.
_MOST_COMBINATIONS = 50_000
# A root that no line gives is sought between these multiples of the unknown's size, of either sign.
_RUNGS = 16.0 ** np.arange(-10, 11)
# Relative to its size: a root's digits beyond these are rounding, and a value this near it is beside it.
_DIGITS, _BESIDE = 12, 1e-10
# Nodes whose values do not follow from their operands' in the same row.
_OPAQUE = ("variable", "bins", "estimated", "spline")
_TARGET = "target"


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


class Comparisons:
    """Some comparisons as functions of a `target`, with a row for each combination of the other unknowns' values.

    Parameters
    ----------
    values : by key, those of each unknown. The target's are the ones that the sample shows, if it shows any.
    """

    def __init__(
        self, features: Features, limits: Sequence[Expression], target: Expression, values: Mapping[bytes, np.ndarray]
    ) -> None:
        self._seen = _as_column(features, target, values[target.key]).values
        self._size = float(np.abs(self._seen).max(initial=0)) or 1.0
        values = {key: own for key, own in values.items() if key != target.key}
        self._count = prod(map(len, values.values()))
        if self._count > _MOST_COMBINATIONS:
            raise TooLarge(
                f"To find the values of {target} that no row shows, `{limits[0]}` must be solved {self._count:,} "
                f"times, past the limit of {_MOST_COMBINATIONS:,}. Write it with {target} alone on one side of ==."
            )
        unknowns, grid = unknowns_in(limits), np.meshgrid(*values.values(), indexing="ij")
        self._columns, stand_ins = {}, {target.key: _column_named(_TARGET)}
        for number, (key, codes) in enumerate(zip(values, grid, strict=True)):
            self._columns[str(number)] = _as_column(features, unknowns[key], codes.ravel())
            stand_ins[key] = _column_named(str(number))
        self._limits = [replaced(limit, stand_ins) for limit in limits]

    def solutions(self) -> np.ndarray:
        """The target's values at which some comparison just holds. They are whole like those seen, if that serves."""
        is_whole = len(self._seen) and (self._seen % 1 == 0).all()
        found = []
        for limit in self._limits:
            row, value = self._just_holding(limit, *self._roots(limit.args[0] - limit.args[1]))
            found.append(self._whole(row, value) if is_whole else value)
        return np.unique(np.concatenate(found)) + 0.0

    def are_met_as_seen(self) -> bool:
        """Whether, in each combination, a value that the sample shows meets them all."""
        row = np.repeat(np.arange(self._count), len(self._seen))
        holds = self._truths(row, np.tile(self._seen, self._count)).all(axis=0)
        return bool(holds.reshape(self._count, -1).any(axis=1).all())

    def _roots(self, gap: Expression) -> tuple[np.ndarray, np.ndarray]:
        """Each root of an expression, after the number of its combination."""
        check_time()
        if degree(gap, _TARGET) <= 1:
            return self._roots_of_line(gap)
        from scipy.optimize.elementwise import find_root  # slow to import

        rungs = np.unique([0.0, *(self._size * _RUNGS), *(-self._size * _RUNGS)])
        trials = [(np.repeat(np.arange(self._count), len(rungs)), np.tile(rungs, self._count))]
        # Two roots may lie between the same rungs, as those of abs(y - target) - 1 do. That of y - target parts them.
        sums = [node for node in gap.walk() if node.op == "add" and node.key != gap.key and degree(node, _TARGET)]
        trials += [self._roots(node) for node in sums]
        row, at = (np.concatenate(own) for own in zip(*trials, strict=True))
        order = np.lexsort([at, row])
        row, at = row[order], at[order]

        value = self._value(gap, row, at)
        is_bracket = (row[:-1] == row[1:]) & np.isfinite(value[:-1]) & np.isfinite(value[1:])
        is_bracket &= np.sign(value[:-1]) != np.sign(value[1:])
        if not is_bracket.any():
            return row[:0], at[:0]
        row, bracket = row[:-1][is_bracket], (at[:-1][is_bracket], at[1:][is_bracket])
        return row, find_root(lambda at, row: self._value(gap, row.astype(int), at), bracket, args=(row,)).x

    def _roots_of_line(self, gap: Expression) -> tuple[np.ndarray, np.ndarray]:
        row, root = np.arange(self._count), np.full(self._count, self._size)
        at_zero = self._value(gap, row, np.zeros(self._count))
        # The slope is taken twice, since it loses digits over a step much shorter than the way to the root.
        for _ in range(2):
            step = np.where(np.isfinite(root) & (root != 0), root, self._size)
            with np.errstate(all="ignore"):
                root = -at_zero / ((self._value(gap, row, step) - at_zero) / step)
        return row[np.isfinite(root)], root[np.isfinite(root)]

    def _just_holding(self, limit: Expression, row: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each root without its rounding, or as it is, or a value beside it: the first at which a comparison holds."""
        scale = np.maximum(np.abs(root), self._size)
        places = _DIGITS - np.ceil(np.log10(scale)).astype(int)
        plain = np.array([round(value, own) for value, own in zip(root.tolist(), places.tolist(), strict=True)])
        for value in self._seen:
            plain[np.abs(root - value) < scale / 10**_DIGITS] = value
        tried = np.array([plain, root, root - _BESIDE * scale, root + _BESIDE * scale])
        holds = np.array([self._holds(limit, row, own) for own in tried])
        has_one = holds.any(axis=0)
        return row[has_one], tried[holds.argmax(axis=0), np.arange(len(row))][has_one]

    def _whole(self, row: np.ndarray, value: np.ndarray) -> np.ndarray:
        """In place of each, a whole neighbour that meets all the comparisons that it does."""
        needed = self._truths(row, value)
        for whole in (np.floor(value), np.ceil(value)):
            serves = (self._truths(row, whole) | ~needed).all(axis=0)
            value = np.where(serves, whole, value)
        return value

    def _truths(self, row: np.ndarray, at: np.ndarray) -> np.ndarray:
        return np.array([self._holds(limit, row, at) for limit in self._limits])

    def _holds(self, limit: Expression, row: np.ndarray, at: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.asarray(compared(limit.op, *(self._value(side, row, at) for side in limit.args)))

    def _value(self, node: Expression, row: np.ndarray, at: np.ndarray) -> np.ndarray:
        if not len(row):
            return np.zeros(0)
        columns = {name: replace(column, values=column.values[row]) for name, column in self._columns.items()}
        sample = Sample({**columns, _TARGET: Column(at)}, pd.RangeIndex(len(row)))
        return Features(Model(), sample)[node].astype(float)


def _column_named(name: str) -> Expression:
    return Expression("variable", payload=Variable(name, "observed"), kind="unknown")


def _as_column(features: Features, unknown: Expression, codes: np.ndarray) -> Column:
    """With the labels and the type that the model's expressions expect of it."""
    values = features.decode(unknown, codes)
    if features.is_text(unknown):
        numbers, labels = pd.factorize(values)
        return Column(numbers, dict(enumerate(labels)), is_text=True)
    return Column(values if (values == codes).all() else codes, features.value_labels(unknown))

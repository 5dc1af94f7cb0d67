"""Some comparisons, solved for one of their unknowns at each combination of the others' values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from policybounds.compiler.empty.lines import degree
from policybounds.compiler.empty.values.combinations import (
    MOST_COMBINATIONS,
    Combinations,
    Values,
    as_column,
    count_of,
    name_of,
)
from policybounds.compiler.sample.features import Features, compared
from policybounds.data import Column
from policybounds.errors import TooLarge
from policybounds.language.expressions import Expression
from policybounds.runtime import check_time

# A root that no line gives is sought between these multiples of the unknown's size, of either sign.
_RUNGS = 16.0 ** np.arange(-10, 11)
# Relative to its size: a root's digits beyond these are rounding, and a value this near it is beside it.
_DIGITS, _BESIDE = 12, 1e-10
# Stands for infinity, which no root finder takes.
_HUGE = 1e300


class Comparisons:
    """Some comparisons as functions of a `target`, with a row for each combination of the other unknowns' values.

    Parameters
    ----------
    values : by key, those of each unknown. The target's are the ones that the sample shows, if it shows any.
    """

    def __init__(self, features: Features, limits: Sequence[Expression], target: Expression, values: Values) -> None:
        self._target, self._seen = name_of(target), as_column(features, target, values[target.key]).values
        self._size = float(np.abs(self._seen).max(initial=0)) or 1.0
        others = {key: own for key, own in values.items() if key != target.key}
        self._count = count_of(others)
        if self._count > MOST_COMBINATIONS:
            raise TooLarge(
                f"To find the values of {target} that no row shows, the support must be solved {self._count:,} "
                f"times, past the limit of {MOST_COMBINATIONS:,}. List fewer values, or coarsen the other columns."
            )
        self._combinations = Combinations(features, limits, others)
        self._limits = self._combinations.expressions

    def solutions(self) -> np.ndarray:
        """The target's values at which some comparison just holds. They are whole like those seen, if that serves."""
        is_whole = len(self._seen) and (self._seen % 1 == 0).all()
        found = []
        for limit in self._limits:
            row, value = self._just_holding(limit)
            found.append(self._whole(row, value) if is_whole else value)
        return np.unique(np.concatenate(found)) + 0.0

    def can_all_be_met(self) -> bool:
        """Whether, in each combination, each comparison has a solution or holds at a value that the sample shows."""
        is_met = np.asarray(self._met_as_seen().any(axis=2))
        for own, limit in zip(is_met, self._limits, strict=True):
            own[self._just_holding(limit)[0]] = True
        return bool(is_met.all())

    def are_met_as_seen(self) -> bool:
        """Whether, in each combination, a value that the sample shows meets them all."""
        return bool(np.asarray(self._met_as_seen().all(axis=0)).any(axis=1).all())

    def _met_as_seen(self) -> np.ndarray:
        """By comparison, combination and value."""
        row = np.repeat(np.arange(self._count), len(self._seen))
        return self._truths(row, np.tile(self._seen, self._count)).reshape(len(self._limits), self._count, -1)

    def _roots(self, gap: Expression) -> tuple[np.ndarray, np.ndarray]:
        """Each root of an expression, after the number of its combination."""
        check_time()
        if degree(gap, self._target) <= 1:
            return self._roots_of_line(gap)
        from scipy.optimize.elementwise import find_root  # slow to import

        rungs = np.unique([0.0, *(self._size * _RUNGS), *(-self._size * _RUNGS)])
        trials = [(np.repeat(np.arange(self._count), len(rungs)), np.tile(rungs, self._count))]
        # Two roots may lie between the same rungs, as those of abs(y - target) - 1 do. That of y - target parts them.
        sums = [node for node in gap.walk() if node.op == "add" and node.key != gap.key and degree(node, self._target)]
        trials += [self._roots(node) for node in sums]
        row, at = (np.concatenate(own) for own in zip(*trials, strict=True))
        order = np.lexsort([at, row])
        row, at = row[order], at[order]

        def gap_at(at: np.ndarray, row: np.ndarray) -> np.ndarray:
            """A logarithm is infinite at the end of its domain, which may be all that lies beyond a root."""
            return np.arcsinh(np.clip(self._value(gap, row.astype(int), at), -_HUGE, _HUGE))

        value = gap_at(at, row)
        is_bracket = (row[:-1] == row[1:]) & ~np.isnan(value[:-1]) & ~np.isnan(value[1:])
        is_bracket &= np.sign(value[:-1]) != np.sign(value[1:])
        if not is_bracket.any():
            return row[:0], at[:0]
        row, bracket = row[:-1][is_bracket], (at[:-1][is_bracket], at[1:][is_bracket])
        return row, find_root(gap_at, bracket, args=(row,)).x

    def _roots_of_line(self, gap: Expression) -> tuple[np.ndarray, np.ndarray]:
        row, root = np.arange(self._count), np.full(self._count, self._size)
        at_zero = self._value(gap, row, np.zeros(self._count))
        # The slope is taken twice, since it loses digits over a step much shorter than the way to the root.
        for _ in range(2):
            step = np.where(np.isfinite(root) & (root != 0), root, self._size)
            with np.errstate(all="ignore"):
                root = -at_zero / ((self._value(gap, row, step) - at_zero) / step)
        return row[np.isfinite(root)], root[np.isfinite(root)]

    def _just_holding(self, limit: Expression) -> tuple[np.ndarray, np.ndarray]:
        """Each root without its rounding, or as it is, or a value beside it: the first at which a comparison holds."""
        row, root = self._roots(limit.args[0] - limit.args[1])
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
        return self._combinations.features(row, {self._target: Column(at)})[node].astype(float)

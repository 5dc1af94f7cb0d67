"""Cells: rows that the model cannot tell apart, up to continuous features that it uses affinely.

Such features stay symbols while compiling. A cell is split whenever one of them decides a comparison, so within a cell
every coefficient of the program is affine in them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from policybounds.compiler.arrays import (
    distinct_rows,
    group_totals,
    in_order_of,
    number_groups,
    probe,
    product,
    snapped,
)
from policybounds.compiler.sample.features import Features
from policybounds.compiler.sample.runs import Runs, side_by_side, signs_of
from policybounds.compiler.scales import offset_of
from policybounds.language.expressions import Expression
from policybounds.language.operators import CONDITIONS
from policybounds.numerics import ACCUMULATED_ROUNDING

# A column with fewer values than the first is discrete, and one with more than the second is not.
FEWEST_VALUES, FEW_LEVELS = 10, 32


def looks_continuous(features: Features, node: Expression) -> bool:
    """Whether a column with many values has so few repeats that its levels are rows rather than groups."""
    codes, distinct = pd.factorize(features[node])
    seen_once = np.mean(np.bincount(codes, features.counts) == 1)
    if (distinct == np.round(distinct)).all():
        return len(distinct) > FEW_LEVELS and seen_once >= 0.5
    return seen_once >= (0.1 if len(distinct) > FEW_LEVELS else 0.5) or len(distinct) > 1000


def has_many_values(features: Features, node: Expression) -> bool:
    """Whether a feature is better kept as a symbol than given a cell for each value. Its units do not matter.

    The rows of empty cells cannot make a discrete column continuous, however many values they bring it.
    """
    values, sample = features[node], features.sample
    if values.dtype == bool or features.is_text(node) or features.value_labels(node):
        return False
    seen = slice(features.rows - sample.unseen)
    counts = None if features.counts is None else features.counts[seen]
    if _are_many(values[seen], counts):
        return True
    if not sample.unseen or not _are_many(values, features.counts):
        return False
    names = [variable.name for variable in node.variables]
    return any(name in sample.spread or _are_many(sample.columns[name].values[seen], counts) for name in names)


def _are_many(values: np.ndarray, counts: np.ndarray | None) -> bool:
    if len(values) < FEWEST_VALUES:
        return False
    if len(pd.unique(probe(values))) > FEW_LEVELS:
        return True
    if values.dtype.kind in "iu" and int(values.max()) - int(values.min()) < FEW_LEVELS:
        return False
    codes, distinct = pd.factorize(values)
    if len(distinct) > FEW_LEVELS or len(distinct) < FEWEST_VALUES:
        return len(distinct) > FEW_LEVELS
    # A short scale, such as of years of schooling, is discrete even where few of its values repeat.
    gaps = np.diff(np.sort(distinct.astype(float)))
    is_a_scale = np.round(gaps.sum() / gaps.min()) < FEW_LEVELS
    return not is_a_scale and bool(np.mean(np.bincount(codes, counts) == 1) >= 0.5)


def is_continuous(features: Features, node: Expression) -> bool:
    """Whether it has many values, and no statement or variable makes a level of each."""
    return node.key not in features.groupings and has_many_values(features, node)


class Cells:
    """A partition of the sample's rows.

    Attributes
    ----------
    member : a row of each cell.
    shares : each cell's share of the sample's weight.
    continuous : the features that vary within cells.
    """

    def __init__(
        self,
        features: Features,
        continuous: Sequence[Expression],
        keys: Sequence[np.ndarray] = (),
        runs: Runs | None = None,
    ) -> None:
        """The cells are the `runs`, or the levels of the `keys`, or else those of the discrete features."""
        self.features, self.continuous = features, tuple(continuous)
        self.position = {feature.key: index for index, feature in enumerate(continuous)}
        self.discrete = [feature for feature in features.all if feature.key not in self.position]
        if runs is None:
            self.of_row, self.member = number_groups(keys or [features[node] for node in self.discrete], features.rows)
            masses = group_totals(self.of_row, features.masses)
        else:
            self.starts, self._order, self.sorted_rows = runs.starts, runs.rows, (runs.values, runs.weights)
            self.member, masses = runs.rows[runs.starts[:-1]], runs.masses()
        self.total = float(masses.sum())
        self.shares = masses / self.total
        self._last_split: tuple[bytes, Cells] | None = None
        self._known_signs: dict[tuple[int, bytes], tuple[int, int]] = {}

    @cached_property
    def of_row(self) -> np.ndarray:
        """Each row's cell."""
        of_row = np.empty(self.features.rows, dtype=np.int64)
        of_row[self._order] = np.repeat(np.arange(len(self)), np.diff(self.starts))
        return of_row

    def __len__(self) -> int:
        return len(self.shares)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The shares; but for a cell that nobody is in, the least of the others. Masses are judged against these."""
        return np.where(self.is_seen, self.shares, self.shares[self.is_seen].min())

    @cached_property
    def is_seen(self) -> np.ndarray:
        """Whether anybody is in each."""
        if not self.features.sample.unseen:
            return np.ones(len(self), dtype=bool)
        return self.observations > 0

    @cached_property
    def observations(self) -> np.ndarray:
        return np.bincount(self.of_row, self.features.observations, len(self))

    def value(self, feature: Expression) -> np.ndarray:
        """A discrete feature's value in each cell."""
        return self.features[feature][self.member].astype(float)

    def levels(self, features: Sequence[Expression]) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's level of some discrete features, and a cell of each level."""
        return number_groups([self.features[feature][self.member] for feature in features], len(self))

    def describe(self, cell: int, features: Sequence[Expression]) -> str:
        """Such as "z = 1, d == 0". A condition is named only where it holds."""
        parts, named = [], {feature.payload for feature in features if feature.op == "variable"}
        for feature in features:
            if feature.op in CONDITIONS and feature.variables <= named:
                continue
            value = self.features[feature][self.member[cell : cell + 1]].astype(float)
            if feature.op not in CONDITIONS:
                parts.append(f"{feature} = {self.features.show(feature, value)[0]}")
            elif value[0]:
                parts.append(str(feature))
            elif len(features) == 1:
                parts.append(f"not {feature}")
        return ", ".join(parts)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each cell's rows start in `sorted_rows`, and where the last one's end."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.of_row))])

    @cached_property
    def sorted_rows(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The continuous features and the weights, by cell; within a cell in order, if there is one such feature."""
        columns, masses = [self.features[feature] for feature in self.continuous], self.features.masses
        if masses is not None or len(columns) > 1:
            return side_by_side(columns, self._order), None if masses is None else masses[self._order]
        # Sorting values is several times as quick as finding their order.
        values = side_by_side(columns, in_order_of(self.of_row))
        for start, stop in pairwise(self.starts):
            values[start:stop, 0].sort()
        return values, None

    @cached_property
    def _order(self) -> np.ndarray:
        """The sample's row at each place of `sorted_rows`."""
        order = in_order_of(self.of_row)
        if len(self.continuous) == 1:
            values = self.features[self.continuous[0]][order]
            for start, stop in pairwise(self.starts):
                order[start:stop] = order[start:stop][np.argsort(values[start:stop])]
        return order

    @cached_property
    def offsets(self) -> np.ndarray:
        """For each continuous feature, a large common part of its values, which long sums must leave out; or zero."""
        low, high = self.extent
        # A column reads as 0 where it is missing, and is of no use there.
        has_values = (low != 0) | (high != 0)
        return offset_of(
            low.min(axis=0, where=has_values, initial=np.inf), high.max(axis=0, where=has_values, initial=-np.inf)
        )

    @cached_property
    def centred_rows(self) -> np.ndarray:
        """The features in `sorted_rows`, less their offsets."""
        values = self.sorted_rows[0]
        return values - self.offsets if self.offsets.any() else values

    @cached_property
    def running_sums(self) -> tuple[np.ndarray | None, np.ndarray]:
        """Of the weights, and of the first continuous feature in `centred_rows`, weighted. Both start at zero."""
        values, weights = self.centred_rows, self.sorted_rows[1]
        sums = np.zeros(len(values) + 1)
        np.cumsum(values[:, 0] if weights is None else values[:, 0] * weights, out=sums[1:])
        return None if weights is None else np.concatenate([[0], np.cumsum(weights)]), sums

    @cached_property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest value of each continuous feature in each cell."""
        if not self.continuous:
            return np.zeros((len(self), 0)), np.zeros((len(self), 0))
        values = self.sorted_rows[0]
        if len(self.continuous) == 1:
            return values[self.starts[:-1]], values[self.starts[1:] - 1]
        return np.minimum.reduceat(values, self.starts[:-1]), np.maximum.reduceat(values, self.starts[:-1])

    @cached_property
    def centred_means(self) -> np.ndarray:
        """By cell and continuous feature, less the offsets."""
        if not self.continuous:
            return self.extent[0]
        values, weights = self.centred_rows, self.sorted_rows[1]
        sums = np.add.reduceat(values if weights is None else values * weights[:, None], self.starts[:-1])
        extent = np.array(self.extent) - self.offsets
        means = np.clip(sums / (self.shares * self.total)[:, None], extent[0], extent[1])
        return snapped(means, np.abs(extent).max(axis=0), ACCUMULATED_ROUNDING)

    @cached_property
    def means(self) -> np.ndarray:
        return self.centred_means + self.offsets

    def range(self, forms: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on affine forms of the continuous features, each within its cell."""
        ends = [product(forms[:, 1:], end[cell]) for end in self.extent]
        size = np.abs(forms[:, 0])
        low, high = (snapped(forms[:, 0] + side(*ends).sum(axis=1), size) for side in (np.minimum, np.maximum))
        return low, high

    def signs(self, forms: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest sign that each form takes on the rows of its cell."""
        low, high = map(np.sign, self.range(forms, cell))
        loose = np.flatnonzero((low != high) & (np.count_nonzero(forms[:, 1:], axis=1) > 1))
        if len(loose):
            number, first = distinct_rows(np.column_stack([forms[loose], cell[loose]]))
            pairs = zip(forms[loose[first]], cell[loose[first]].tolist(), strict=True)
            found = [self._signs_on_rows(form, own) for form, own in pairs]
            low[loose], high[loose] = np.array(found)[number].T
        return low, high

    def _signs_on_rows(self, form: np.ndarray, cell: int) -> tuple[int, int]:
        """That takes a pass over the rows, which later programs and finer cells are spared."""
        key = cell, form.tobytes()
        if key not in self._known_signs:
            rows = self.sorted_rows[0][self.starts[cell] : self.starts[cell + 1]]
            signs = signs_of(form, list(rows.T))
            self._known_signs[key] = int(signs.min()), int(signs.max())
        return self._known_signs[key]

    def split(self, forms: np.ndarray, cell: np.ndarray) -> Cells:
        """Finer cells, on each of which the forms given for its parent have one sign."""
        first = distinct_rows(np.column_stack([forms, cell]))[1]
        forms, cell = forms[first], cell[first]
        # The factual statements ask for the same split under every policy.
        key = forms.tobytes() + cell.tobytes()
        if self._last_split is None or self._last_split[0] != key:
            self._last_split = key, self._split(forms, cell)
        return self._last_split[1]

    def _split(self, forms: np.ndarray, cell: np.ndarray) -> Cells:
        runs = Runs(self.starts, self._order, *self.sorted_rows).cut(forms, cell)
        finer = Cells(self.features, self.continuous, runs=runs)
        parent = np.searchsorted(self.starts, runs.starts[:-1], side="right") - 1
        for (own, form), (low, high) in self._known_signs.items():
            if low == high:
                children = np.flatnonzero(parent == own).tolist()
                finer._known_signs |= {(child, form): (low, high) for child in children}
        return finer

"""Rows for the pieces of numeric columns that nobody is in, such as a tail beyond a threshold, in large samples.

Candidates are tried on both sides of everything that may cut a column: first what the data alone decide, and then what
the programs do. Each piece that has no room yet keeps the first one that falls in it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.crossings import RUNGS, Gap, across, ladders
from policybounds.compiler.empty.kinks import in_data_alone, kinks_of, scales_of
from policybounds.compiler.empty.lines import columns_in, companions, only_column, uncut_members
from policybounds.compiler.empty.pieces import around, possible_around, thresholds_of
from policybounds.compiler.empty.rows import Rows, defined, extended, one_by_one, possible
from policybounds.compiler.empty.values.declared import MAX_CANDIDATES
from policybounds.compiler.geometry.symbols import FEW_ROWS
from policybounds.compiler.plan import Cut
from policybounds.compiler.program import Query
from policybounds.compiler.sample.features import Features
from policybounds.errors import TooLarge
from policybounds.language.expressions import Expression
from policybounds.language.moments import Independence
from policybounds.language.operators import COMPARISONS

# An event is sought in the tails of up to this many columns at once.
_MOST_TAILS = 3


def in_empty_pieces(compiler: Compiler, queries: Sequence[Query]) -> Rows:
    """A row in each piece that nobody is in, whether data, a latent, a parameter or a query's policy cuts it off."""
    kinks = kinks_of(compiler)
    scales = scales_of(compiler, kinks)
    if not (scales or any(columns_in(compiler.features, kink.args) for kink in kinks) or _may_cut(compiler, kinks)):
        return Rows.none()
    search = _Search(compiler, scales, queries)
    search.cross_data(in_data_alone(search.watcher.features, kinks))
    if _may_cut(search.watcher, kinks):
        search.cross_programs()
    return Rows.joined(compiler.sample, search.found)


class _Search:
    """
    Attributes
    ----------
    watcher : a compiler whose cells are pieces, with the rows that were found so far.
    found : those rows, as copies of the original's.
    """

    def __init__(self, compiler: Compiler, scales: Sequence[str], queries: Sequence[Query]) -> None:
        self._original, self._scales, self._queries = compiler, scales, queries
        self.found: list[Rows] = []
        # Independence is imposed on bins, whose edges are no thresholds of the model.
        model = compiler.model.without()
        model.statements = [statement for statement in model.statements if not isinstance(statement.body, Independence)]
        self.watcher = Compiler(model, replace(compiler.sample, spread=frozenset(scales)), compiler.opened)
        self._origin = np.arange(compiler.sample.rows)
        # A cell that nobody is in has its room already. Other added rows only show how far a column may reach.
        self._has_room = compiler.features.is_seen | ~compiler.cells.is_seen[compiler.cells.of_row]
        self._spread_out()

    def cross_data(self, kinks: Sequence[Expression]) -> None:
        """Each round starts from the rows that the last one found, and so reaches the tail of one more column."""
        features = self.watcher.features
        cutting = [kink for kink in kinks if columns_in(features, kink.args)]
        if not cutting:
            return
        gaps = [Gap(0.0, weights=(1.0, -1.0), parts=pair) for kink in cutting for pair in combinations(kink.args, 2)]
        source = np.unique(_pieces_of_data(self.watcher, kinks), return_index=True)[1]
        for tails in range(min(_MOST_TAILS, _most_columns_together(self.watcher, cutting))):
            rows = Rows.joined(self.watcher.sample, _past_data_thresholds(self.watcher, gaps, source))
            if len(rows.source) > MAX_CANDIDATES:
                if tails:
                    return
                raise TooLarge(f"The model's comparisons cut the data into over {MAX_CANDIDATES:,} pieces.")
            rows, known = self._possible(rows)[0], self.watcher.sample.rows
            piece = _pieces_of_data(extended(self.watcher, rows), kinks)
            self._keep(rows, self._first_in_empty(piece, walk=np.arange(len(rows.source))))
            source = np.arange(known, self.watcher.sample.rows)
            if not len(source):
                return

    def cross_programs(self) -> None:
        watcher, features = self.watcher, self.watcher.features
        thresholds, plan = thresholds_of(watcher, watcher.domain, self._queries)
        source = uncut_members(watcher)
        gaps = [gap for gap in _gaps_of(watcher, plan.cuts) if len(columns_in(features, gap.parts)) > 1]
        steps = [*_beside_thresholds(watcher, thresholds), *across(watcher, gaps, source)]
        mixed = [feature for feature in watcher.cells.continuous if not only_column(features, [feature])]
        climbs = [rows for name in columns_in(features, mixed) for rows in ladders(watcher, [name], source)]
        # Each step is a walk of its own, and each ladder from one row is another.
        single, rungs = (sum(len(rows.source) for rows in own) for own in (steps, climbs))
        walk = np.append(np.arange(single), single + np.arange(rungs) // len(RUNGS))

        rows, is_possible = self._possible(Rows.joined(watcher.sample, [*steps, *climbs]))
        if not is_possible.any():
            return
        filled, wanted = extended(watcher, rows), set[int]()
        for own in one_by_one(self._queries):
            cell = filled.compile(filled.domain, own).cells.of_row
            piece = number_groups([cell, *companions(filled)], len(cell))[0]
            wanted.update(self._first_in_empty(piece, walk[is_possible]).tolist())
        self._keep(rows, np.array(sorted(wanted), dtype=int))

    def _spread_out(self) -> None:
        """With enough values between its own, a column is cut at thresholds, and not at each value."""
        sample, names = self.watcher.sample, list(self._scales)
        if sample.rows <= FEW_ROWS:
            names += columns_in(self.watcher.features, self.watcher.cells.continuous)
        between = []
        for name in names:
            seen = sample.columns[name].values.astype(float)
            values = np.linspace(seen.min(), seen.max(), FEW_ROWS + 1)
            between.append(Rows(np.zeros(len(values), dtype=int), {name: values}))
        if between:
            rows = Rows.joined(sample, between)
            self._add(rows.take(defined(self.watcher, rows, queries=self._queries)), has_room=False)

    def _possible(self, rows: Rows) -> tuple[Rows, np.ndarray]:
        """Those that the model allows once counts are whole again, and which they were."""
        values = {name: column.values[rows.source] for name, column in self.watcher.sample.columns.items()}
        values |= rows.values
        for name in self._scales:
            seen = self._original.sample.columns[name].values
            # A count is rounded away from its mean, so that a tail's row stays in the tail.
            if (seen % 1 == 0).all():
                values[name] = np.where(values[name] > seen.mean(), np.ceil(values[name]), np.floor(values[name]))
        whole = Rows(self._origin[rows.source], values)
        mask = possible(self.watcher, whole, queries=self._queries).mask
        return whole.take(mask), mask

    def _first_in_empty(self, piece: np.ndarray, walk: np.ndarray) -> np.ndarray:
        """Of the rows after the watcher's: the first in each piece without room. A walk ends at the first such."""
        tried = piece[len(self._has_room) :]
        empty = np.flatnonzero(~np.isin(tried, piece[np.flatnonzero(self._has_room)]))
        last_steps = np.sort(empty[np.unique(walk[empty], return_index=True)[1]])
        return np.sort(last_steps[np.unique(tried[last_steps], return_index=True)[1]])

    def _keep(self, rows: Rows, wanted: np.ndarray) -> None:
        self.found.append(rows.take(wanted))
        self._add(rows.take(wanted), has_room=True)

    def _add(self, rows: Rows, has_room: bool) -> None:
        self.watcher = extended(self.watcher, rows)
        self._origin = np.append(self._origin, rows.source)
        self._has_room = np.append(self._has_room, np.full(len(rows.source), has_room))


def _past_data_thresholds(compiler: Compiler, gaps: Sequence[Gap], source: np.ndarray) -> list[Rows]:
    unsolved = set[tuple[str, ...]]()
    for gap in gaps:
        names = [name for name in columns_in(compiler.features, gap.parts) if not gap.is_linear_in(name)]
        # The least of two columns rises only if both do.
        unsolved.update([*((name,) for name in names), tuple(names)] if names else ())
    in_order = sorted(unsolved, key=lambda names: (len(names), names))
    return [*across(compiler, gaps, source), *(rows for own in in_order for rows in ladders(compiler, own, source))]


def _pieces_of_data(compiler: Compiler, kinks: Sequence[Expression]) -> np.ndarray:
    sides = [_side(compiler.features, kink) for kink in kinks]
    return number_groups([compiler.cells.of_row, *companions(compiler), *sides], compiler.sample.rows)[0]


def _side(features: Features, kink: Expression) -> np.ndarray:
    """By row: the outcome of a comparison, or the operand that a maximum or a minimum takes."""
    if kink.op in COMPARISONS:
        return features[kink]
    return np.argmax([features[arg] == features[kink] for arg in kink.args], axis=0)


def _most_columns_together(compiler: Compiler, kinks: Sequence[Expression]) -> int:
    """In how many columns' tails one statement may ask a row to be."""
    reads = {kink.key: tuple(columns_in(compiler.features, kink.args)) for kink in kinks}
    by_statement = (inspection.nodes(statement.expressions()) for statement in compiler.model.statements)
    return max([1, *(len({reads[node.key] for node in own if node.key in reads}) for own in by_statement)])


def _may_cut(compiler: Compiler, kinks: Sequence[Expression]) -> bool:
    """Whether a threshold that is more than data can reach a continuous column."""
    model = compiler.model
    reaching = {variable for feature in compiler.cells.continuous for variable in feature.variables}
    if not reaching:
        return False
    reaching |= inspection.pinned_latents(model) | inspection.weakly_limited_latents(model)
    reaching |= {variable for variable in model.of_role("counterfactual") if variable.bounds}
    return any(not kink.is_data and kink.variables & reaching for kink in kinks)


def _beside_thresholds(compiler: Compiler, thresholds: dict[str, set[float]]) -> list[Rows]:
    """Both sides of each: a standard deviation away, or halfway to the next one. Then those that end a range."""
    sides, ends = {}, {}
    for name, beside in possible_around(compiler, thresholds).values.items():
        at, seen = np.array(sorted(thresholds[name])), compiler.sample.columns[name].values.astype(float)
        # A threshold with possible rows on one side only ends the column's range, and may be a top code.
        is_inner = (beside.min(initial=np.inf) < at) & (at < beside.max(initial=-np.inf))
        steps = np.minimum(np.diff(at, prepend=-np.inf, append=np.inf) / 2, seen.std())
        sides[name] = [*(at - steps[:-1])[is_inner], *(at + steps[1:])[is_inner]]
        ends[name] = list(at[~is_inner])
    return [around(compiler, {name: set() for name in own}, more=own) for own in (sides, ends) if any(own.values())]


def _gaps_of(compiler: Compiler, cuts: Iterable[Cut]) -> list[Gap]:
    by_key = {feature.key: feature for feature in compiler.cells.continuous}
    known = [(constant, slopes) for constant, slopes in sorted(cuts) if all(key in by_key for key, _ in slopes)]
    return [
        Gap(constant, weights=[slope for _, slope in slopes], parts=[by_key[key] for key, _ in slopes])
        for constant, slopes in known
    ]

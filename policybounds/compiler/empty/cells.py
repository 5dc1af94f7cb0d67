"""A compiler whose programs have the empty cells too.

A fit may move mass to such a cell. And since a cell of probability 1/n is missing from a third of all samples, a
statement about the population must allow for it. Candidates are the combinations of the columns' values: those in the
sample, and those that the declarations allow. A candidate is possible if G⁻ explains it for some θ.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.levels import closed_sets, open_choices
from policybounds.compiler.empty.ranges import confined, confining_ranges
from policybounds.compiler.empty.rows import (
    Rows,
    all_nodes,
    defined,
    extended,
    is_among_first,
    is_in_new_cell,
    merged,
    possible,
    with_rows,
)
from policybounds.compiler.empty.scopes import Scope
from policybounds.compiler.empty.values.candidates import Candidates
from policybounds.compiler.empty.values.declared import MAX_CANDIDATES
from policybounds.compiler.inspection import groupings, unlinked_columns
from policybounds.compiler.sample.cells import has_many_values, is_continuous
from policybounds.compiler.sample.features import Features
from policybounds.compiler.sample.reading import MISSING
from policybounds.errors import TooLarge
from policybounds.language.expressions import Expression, Variable
from policybounds.language.model import Model
from policybounds.language.moments import Independence

# A column that never varies within levels of this many rows is taken to be set by them, as a market sets its prices.
_ROWS_THAT_TIE = 5
# Two columns with more values than this have hundreds of combinations a level, which would slow a fit as many times.
_MANY = 12
# However small the sample, this many empty cells are allowed.
_ALWAYS_ALLOWED = 2000
# Where combinations are drawn, so many are tried, and so many kept. A kind that is one in fifty of them is then found.
_TRIED, _KEPT = 4000, 200


class Filled(NamedTuple):
    compiler: Compiler
    is_complete: bool


def seen_only(compiler: Compiler, scope: Scope) -> Compiler:
    """On the merged sample, with no empty cells."""
    sample = merged(compiler, keeps_units=not scope.within_levels)
    return Compiler(compiler.model, replace(sample, has_empty_levels=scope.new_levels), compiler.opened)


def with_most_empty_cells(seen: Compiler, scope: Scope) -> Filled:
    """All of them; or, if those are too many, the most extreme; or some of these."""
    at_ends = replace(scope, at_ends=True)
    for own in (scope, at_ends, replace(at_ends, is_drawn=True)):
        with suppress(TooLarge):
            return Filled(with_empty_cells(seen, own), is_complete=own is scope)
    return Filled(seen, is_complete=False)


def with_empty_cells(seen: Compiler, scope: Scope) -> Compiler:
    """`seen` comes from `seen_only`. Raises TooLarge if the columns have too many combinations."""
    candidates = Candidates(seen.model, seen.features, scope)
    rows = _as_recorded(seen, _combinations(seen, candidates, scope), candidates)
    found = possible(seen, rows, scope.new_levels)
    rows = rows.take(found.mask)
    if not scope.adds_to_seen_cells:
        rows = rows.take(is_in_new_cell(seen, rows) | _is_beyond_the_sample(seen, rows))
    most = max(_ALWAYS_ALLOWED, scope.most_growth * seen.sample.rows)
    if scope.is_drawn:
        rows = rows.take(np.arange(len(rows.source)) < (most if scope.within_levels else _KEPT))
    if len(rows.source) > most:
        raise TooLarge(f"The model allows {len(rows.source):,} cells that the sample lacks.")
    if not scope.confines or found.supported is None or not len(rows.source):
        return extended(seen, rows)
    ranges = confining_ranges(seen.model, found.supported, scope.keeps_declared_ends)
    model, sample = confined(seen.model, with_rows(seen.sample, rows), ranges, scope.thin)
    return Compiler(model, sample, seen.opened)


def _combinations(seen: Compiler, candidates: Candidates, scope: Scope) -> Rows:
    """Those that the sample does not have."""
    model, features, sample = seen.model, seen.features, seen.sample
    held = _held_columns(model, features) if scope.within_levels else []
    held_names = {variable.name for column in held for variable in _read_directly(column)}
    level, member = number_groups([features[column] for column in held], sample.rows)
    has_ties = scope.keeps_ties and sample.n >= _ROWS_THAT_TIE * len(member)
    values = {}
    for name, column in sample.columns.items():
        if name in held_names:
            continue
        # A column that the model itself gives values is an outcome, and its ties are chance.
        if has_ties and (column.values == column.values[member][level]).all() and not candidates.is_outcome(name):
            continue
        values[name] = candidates.of(name)
        if model.variables[name].only_where is not None:
            values[name] = np.union1d(values[name], [MISSING])
    many_valued = [name for name, own in values.items() if len(own) > _MANY and not sample.columns[name].is_text]
    thinned = many_valued if scope.thins_out and len(many_valued) > 1 else []
    levels = {variable.name for column, _place in groupings(model) for variable in column.variables}
    if scope.at_ends:
        thinned = [name for name, own in values.items() if len(own) > 2 and not sample.columns[name].is_text]
        thinned = [name for name in thinned if name not in levels]
    for name in thinned:
        is_missing = (values[name] == MISSING) & (model.variables[name].only_where is not None)
        values[name] = np.union1d(values[name][~is_missing][[0, -1]], values[name][is_missing])
    if scope.is_drawn:
        free = {name: own for name, own in values.items() if name not in levels}
        return _drawn(seen, free, member if scope.within_levels else None)
    rows = Rows.grid(member, values, MAX_CANDIDATES)
    if scope.keeps_to_blocks:
        rows = _within_blocks(seen, rows)
    keys = [np.append(level, level[rows.source])]
    keys += [np.append(sample.columns[name].values, added) for name, added in rows.values.items()]
    return rows.take(~is_among_first(keys, sample.rows))


def _is_beyond_the_sample(seen: Compiler, rows: Rows) -> np.ndarray:
    """By row: whether a continuous column has a listed value there that is more extreme than any in the sample."""
    is_beyond = np.zeros(len(rows.source), dtype=bool)
    for name, added in rows.values.items():
        if is_continuous(seen.features, seen.model[name]):
            shown = seen.sample.columns[name].values
            is_beyond |= (added < shown.min()) | (added > shown.max())
    return is_beyond


def _drawn(seen: Compiler, values: dict[str, np.ndarray], member: np.ndarray | None) -> Rows:
    """Rows of the sample with any of some columns' values. A column is missing where its condition says so.

    A fit treats its levels alike, so each `member` gets the same combinations.
    """
    random, model = np.random.default_rng(0), seen.model
    if member is None:
        draws, source = _TRIED, random.integers(seen.sample.rows, size=_TRIED)
    else:
        draws = min(_TRIED, MAX_CANDIDATES // len(member) + 1)
        source = np.tile(member, draws)
    times = len(source) // draws
    rows = Rows(source, {name: np.repeat(random.choice(own, draws), times) for name, own in values.items()})
    rows = rows.take(defined(seen, rows))
    features = Features(model, with_rows(seen.sample, rows))
    for name, added in rows.values.items():
        if (condition := model.variables[name].only_where) is not None:
            added[~features.truth(condition)[seen.sample.rows :]] = MISSING
    return rows


def _within_blocks(seen: Compiler, rows: Rows) -> Rows:
    """Continuous columns keep to the range of their own block of linked levels, so no other's outlier can move it."""
    model, features = seen.model, seen.features
    block, member = number_groups([features[column] for column in unlinked_columns(model)], features.rows)
    values = dict(rows.values)
    for name, added in rows.values.items() if len(member) > 1 else ():
        if not is_continuous(features, model[name]):
            continue
        column, condition = seen.sample.columns[name].values, model.variables[name].only_where
        is_real = np.ones(len(column), dtype=bool) if condition is None else features.truth(condition)
        low, high = np.full(len(member), inf), np.full(len(member), -inf)
        np.minimum.at(low, block[is_real], column[is_real])
        np.maximum.at(high, block[is_real], column[is_real])
        own = block[rows.source]
        is_clipped = (low < high)[own] & ((added != MISSING) | (condition is None))
        values[name] = np.where(is_clipped, np.clip(added, low[own], high[own]), added)
    clipped = Rows(rows.source, values)
    return clipped.take(np.sort(number_groups([rows.source, *values.values()], len(rows.source))[1]))


def _as_recorded(seen: Compiler, rows: Rows, candidates: Candidates) -> Rows:
    """Those that have a value in just the columns that are observed for them."""
    model = seen.model
    conditions = {name: own for name in rows.values if (own := model.variables[name].only_where) is not None}
    if not conditions:
        return rows
    rows = rows.take(defined(seen, rows))
    features = Features(model, with_rows(seen.sample, rows))
    is_kept = np.ones(len(rows.source), dtype=bool)
    for name, condition in conditions.items():
        allowed = candidates.of(name)
        is_present = features.truth(condition)[seen.sample.rows :]
        is_kept &= np.where(rows.values[name] == MISSING, ~is_present | (MISSING in allowed), is_present)
    return rows.take(is_kept)


def _held_columns(model: Model, features: Features) -> list[Expression]:
    """The instruments, the `by=`, the discrete estimates, and the `given=` with the most levels.

    The `given=` of different moments may meet in new combinations, as when an instrument level lacks the untreated.
    """
    linking = [statement.body for statement in model.section("moment") if isinstance(statement.body, Independence)]
    sets = closed_sets(model)
    held = [column for variable in model.variables.values() for column in (*variable.by, *variable.knots)]
    choices = open_choices(model)
    held = [column for column in held if not column.variables & choices]
    held += [column for body in linking for column in (*body.of, *body.given)]
    held += [column for columns in sets for column in columns if column.op != "variable"]
    if sets and not any(body.of for body in linking):
        counts = [len(number_groups([features[column] for column in own], features.rows)[1]) for own in sets]
        held += sets[int(np.argmax(counts))]
    held += [node for node in all_nodes(model) if node.op == "estimated" and not has_many_values(features, node)]
    return [column for column in held if column.is_data]


def _read_directly(column: Expression) -> set[Variable]:
    """The variables of a column, but for those that only an estimate reads, since that keeps its values."""
    if column.op == "variable":
        return {column.payload}
    return set() if column.op == "estimated" else {variable for arg in column.args for variable in _read_directly(arg)}

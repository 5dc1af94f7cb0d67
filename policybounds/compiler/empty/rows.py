"""The rows that stand for empty cells.

Users' expressions and functions can only be evaluated on values of the columns, so an empty cell needs some. It gets a
row after the sample's own, which counts as no observation, and whose weight is lost in the rounding of the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.arrays import group_totals, number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.levels import closed_sets
from policybounds.compiler.empty.values.declared import OTHER, declared_values
from policybounds.compiler.program import Program, Query
from policybounds.compiler.sample.features import Features
from policybounds.data import Sample
from policybounds.errors import DataError, TooLarge
from policybounds.language.expressions import Expression
from policybounds.language.model import Model
from policybounds.runtime import check_time

# The total share of the rows that are added in one step.
_UNSEEN_SHARE = 1e-16
# Each has a count of two, since values that occur once make a column look continuous.
_UNSEEN_COUNT = 2
# Operators that have no value for some arguments.
_PARTIAL = ("apply", "div", "pow")


class Rows(NamedTuple):
    """Copies of some of a sample's rows, with other values in some columns."""

    source: np.ndarray
    values: dict[str, np.ndarray]

    @classmethod
    def grid(cls, source: np.ndarray, values: dict[str, np.ndarray], most: int) -> Rows:
        """Each of some rows with every combination of some columns' values."""
        if (size := len(source) * prod(map(len, values.values()))) > most:
            raise TooLarge(
                f"The model tells apart about {size:,} combinations of {', '.join(values)}, past the limit of "
                f"{most:,} possible cells. Coarsen those columns with pb.bins, or pass fewer policies."
            )
        copied, *axes = (axis.ravel() for axis in np.meshgrid(source, *values.values(), indexing="ij"))
        return cls(copied, dict(zip(values, axes, strict=True)))

    @classmethod
    def none(cls) -> Rows:
        return cls(np.arange(0), {})

    @classmethod
    def joined(cls, sample: Sample, parts: Sequence[Rows]) -> Rows:
        """One after another, whichever of the sample's columns each changes."""
        values = {}
        for name in dict.fromkeys(name for part in parts for name in part.values):
            own = [part.values.get(name, sample.columns[name].values[part.source]) for part in parts]
            values[name] = np.concatenate(own)
        return cls(np.concatenate([np.arange(0), *(part.source for part in parts)]), values)

    def take(self, which: np.ndarray) -> Rows:
        return Rows(self.source[which], {name: values[which] for name, values in self.values.items()})


class Possible(NamedTuple):
    """Which of some rows the model allows; and the program of G⁻ alone that showed it, if it came to that."""

    mask: np.ndarray
    supported: Program | None = None


def merged(compiler: Compiler, keeps_units: bool) -> Sample:
    """The rows that carry weight, with equal ones as one. A label that the model allows and no row has gets a code.

    Parameters
    ----------
    keeps_units : rows stay apart if their weights or clusters differ, and estimated columns and bins are worked out
        anew, as resampling needs. Otherwise those keep their values.
    """
    model, features, sample = compiler.model, compiler.features, compiler.sample
    values = {name: column.values[features.kept] for name, column in sample.columns.items()}
    estimated = [] if keeps_units else [node for node in all_nodes(model) if node.op in ("estimated", "bins")]
    units = [own[features.kept] for own in (sample.weights, sample.clusters) if own is not None and keeps_units]
    row, member = number_groups([*values.values(), *units, *(features[node] for node in estimated)], features.rows)
    counts = np.bincount(row, features.counts).astype(np.int64)
    columns = {}
    for name, column in sample.columns.items():
        columns[name] = replace(column, values=values[name][member])
        if column.is_text:
            labels = list(column.labels.values())
            declared = declared_values(model, model[name], features)
            labels += sorted({label for label in declared if isinstance(label, str)} - set(labels))
            labels += [OTHER] if declared else []
            columns[name] = replace(columns[name], labels=dict(enumerate(labels)))
    clusters = None
    if keeps_units and sample.clusters is not None:
        clusters = np.unique(sample.clusters[features.kept][member], return_inverse=True)[1]
    return Sample(
        columns=columns,
        first_labels=features.labels,
        index=features.index[member],
        counts=counts,
        weights=group_totals(row, features.masses) / counts,
        clusters=clusters,
        estimates={node.key: features.decode(node, features[node][member]) for node in estimated},
    )


def with_rows(sample: Sample, rows: Rows) -> Sample:
    """A merged sample, and then some rows that nobody is in."""
    assert sample.counts is not None and sample.weights is not None
    count = len(rows.source)
    columns = {}
    for name, column in sample.columns.items():
        added = rows.values[name] if name in rows.values else column.values[rows.source]
        columns[name] = replace(column, values=_appended(column.values, added))
    weight = _UNSEEN_SHARE * (sample.counts @ sample.weights) / (_UNSEEN_COUNT * max(count, 1))
    return replace(
        sample,
        columns=columns,
        index=sample.index[np.append(np.arange(sample.rows), rows.source)],
        counts=np.append(sample.counts, np.full(count, _UNSEEN_COUNT)),
        weights=np.append(sample.weights, np.full(count, weight)),
        clusters=None if sample.clusters is None else np.append(sample.clusters, np.full(count, -1)),
        unseen=sample.unseen + count,
        estimates={key: np.append(values, values[rows.source]) for key, values in sample.estimates.items()},
    )


def extended(compiler: Compiler, rows: Rows) -> Compiler:
    """With the same layout of θ and γ."""
    if not len(rows.source):
        return compiler
    check_time()
    return Compiler(compiler.model, with_rows(compiler.sample, rows), compiler.opened)


def defined(compiler: Compiler, rows: Rows, new_levels: bool = True, queries: Sequence[Query] = ()) -> np.ndarray:
    """Whether the model's expressions have values on each row, and its variables a slot.

    Parameters
    ----------
    new_levels : whether a row may bring a statement a level that the sample lacks.
    queries : under these too.
    """
    model, known, count = compiler.model, compiler.sample.rows, len(rows.source)
    try:
        features = Features(model, with_rows(compiler.sample, rows))
        if _has_rules(model):
            filled = extended(compiler, rows)
            for own in one_by_one(queries):
                filled.compile(filled.domain, own)
    except DataError as error:
        if error.rows is None or error.rows[:known].any():
            # Added rows can spoil the sample's own, through an estimate. Halving finds which.
            parts = np.array_split(np.arange(count), 2) if count > 1 else []
        else:
            parts = [np.flatnonzero(~error.rows[known:])]
        is_defined = np.zeros(count, dtype=bool)
        for part in (part for part in parts if len(part)):
            is_defined[part] = defined(compiler, rows.take(part), new_levels, queries)
        return is_defined
    groupings = [variable.by for variable in model.variables.values()]
    groupings += [] if new_levels else closed_sets(model)
    is_defined = np.ones(count, dtype=bool)
    for columns in filter(None, groupings):
        is_defined &= is_among_first([features[column] for column in columns], known)
    return is_defined


def _has_rules(model: Model) -> bool:
    """Whether a row can leave an expression without a value in a way that only a program shows, as in log(y - t)."""
    points = [node.args[0] for node in all_nodes(model) if node.op == "spline" and "observed" in node.args[0].roles]
    # A function's point must lie in [0, 1]. An estimate keeps the values that it has.
    if any(all(node.op != "estimated" for node in point.walk()) for point in points):
        return True
    partial = (node for node in all_nodes(model) if node.op in _PARTIAL and not node.is_data)
    # With a parameter in it, such a value only rules out some θ.
    return any("observed" in node.roles and "parameter" not in node.roles for node in partial)


def one_by_one(queries: Sequence[Query]) -> list[list[Query]]:
    return [[query] for query in queries] or [[]]


def possible(compiler: Compiler, rows: Rows, new_levels: bool = True, queries: Sequence[Query] = ()) -> Possible:
    """Those that are `defined`, and that G⁻ explains for some θ."""
    mask = defined(compiler, rows, new_levels, queries)
    if not mask.any():
        return Possible(mask)
    supported = compiler.model.without()
    supported.statements = compiler.model.section("support")
    checker = Compiler(supported, with_rows(compiler.sample, rows.take(mask)), compiler.opened)
    program = checker.compile(checker.domain)
    mask[mask] = ~np.isin(program.cells.of_row[compiler.sample.rows :], list(program.unexplained))
    return Possible(mask, program)


def is_in_new_cell(compiler: Compiler, rows: Rows) -> np.ndarray:
    """By row: whether it falls in no cell of the compiler's own rows."""
    return ~is_among_first([extended(compiler, rows).cells.of_row], compiler.sample.rows)


def is_among_first(columns: list[np.ndarray], first: int) -> np.ndarray:
    """For each row after the first few, whether one of those has the same values."""
    # Numbering a million distinct values is slow, and few of them can match.
    may_match = np.arange(first)
    for column in columns:
        may_match = may_match[np.isin(column[may_match], np.unique(column[first:]))]
    kept = np.append(may_match, np.arange(first, len(columns[0])))
    number = number_groups([column[kept] for column in columns], len(kept))[0]
    return np.isin(number[len(may_match) :], number[: len(may_match)])


def all_nodes(model: Model) -> list[Expression]:
    return inspection.nodes(inspection.expressions_of(model))


def _appended(values: np.ndarray, added: np.ndarray) -> np.ndarray:
    """A column keeps its type where it can, since users' functions may index arrays with it."""
    with np.errstate(invalid="ignore"):
        same = added.astype(values.dtype)
    return np.concatenate([values, same if (same == added).all() else added])

"""The sample, extended by the cells that are possible but were not seen.

A cell of probability 1/n is missing from a third of all samples, so a statement about the population must allow for
it. Candidates are the combinations of the columns' values: those in the sample, and those that the declarations allow.
A candidate is possible if G⁻ explains it for some θ. It joins the sample as a row of negligible mass.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from math import isfinite, prod
from typing import Any

import numpy as np
import pandas as pd

from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.sample.cells import Cells, has_many_values
from policybounds.compiler.sample.features import ARITHMETIC, Features
from policybounds.data import Sample
from policybounds.errors import DataError, TooLarge
from policybounds.language.expressions import CONDITIONS, Expression
from policybounds.language.model import Model

MAX_CANDIDATES = 100_000
# The unseen rows' total share: too small to move a quantile or a fitted value.
_UNSEEN_SHARE = 1e-14


@dataclass(frozen=True)
class Possible:
    """A compiler on the extended sample, with the same layout of θ and γ as the original.

    Rows that agree in every column, weight and cluster are merged, and the unseen rows come last. Arrays have an entry
    for each row of `compiler.features`.

    Attributes
    ----------
    counts : the true number of observations; 0 for an unseen row.
    weights : the sampling weight of each of them; 1 without weights.
    clusters : each row's cluster, or None; -1 for an unseen row.
    """

    compiler: Compiler
    counts: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray | None

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    def cell_counts(self, cells: Cells) -> np.ndarray:
        """The true counts of a program's cells."""
        return np.bincount(cells.of_row, self.counts, len(cells))


def possible(compiler: Compiler, *, new_levels: bool = False, declared_ends: bool = False) -> Possible:
    """Extend a compiler's sample. Raises TooLarge if the columns have too many combinations.

    Parameters
    ----------
    new_levels : also add unseen combinations of the columns in `given=` and `of=`. Their events then have negligible
        probability. Unseen levels of a `by=` are never added, since no policy says what happens there.
    declared_ends : a continuous column stands in unseen rows at its least and greatest values. With this, those of the
        latent that it equals count too, and such rows are added even to cells that were seen.
    """
    model, seen = compiler.model, merged(compiler.sample)
    if not seen.columns:
        return seen_only(compiler)
    values = {name: _values(compiler, name, declared_ends) for name in seen.columns}
    if (size := prod(map(len, values.values()))) > MAX_CANDIDATES:
        raise TooLarge(
            f"The columns {', '.join(values)} have {size:,} combinations of values, past the limit of "
            f"{MAX_CANDIDATES:,} possible cells. Coarsen them with pb.bins."
        )
    grid = np.array(list(product(*values.values())), dtype=float)
    stacked = [np.concatenate([_numbers(seen, name), grid[:, k]]) for k, name in enumerate(values)]
    grid = _defined(model, seen, grid[~_is_seen(stacked, seen.rows)])
    if not len(grid):
        return _joined(model, seen, grid)

    supported = model.without()
    supported.statements = model.section("support")
    checker = Compiler(supported, _extended(seen, grid))
    program = checker.compile(checker.domain)
    keep = ~np.isin(program.cells.of_row[seen.rows :], list(program.unexplained))
    whole = _joined(model, seen, grid)
    features = whole.compiler.features
    levels = [variable.by for variable in model.variables.values() if variable.by]
    if not new_levels:
        levels += [term.given for s in model.section("moment") for term in inspection.terms_of(s)]
        levels += [(*s.body.of, *s.body.given) for s in model.section("moment") if hasattr(s.body, "of")]
    for columns in {tuple(column.key for column in level): level for level in levels if level}.values():
        keep &= _is_seen([features[column] for column in columns], seen.rows)
    if not declared_ends:
        keep &= ~_is_seen([whole.compiler.cells.of_row], seen.rows)
    return whole if keep.all() else _joined(model, seen, grid[keep])


def seen_only(compiler: Compiler) -> Possible:
    """The merged sample, with no unseen rows."""
    seen = merged(compiler.sample)
    return _joined(compiler.model, seen, np.zeros((0, len(seen.columns))))


def merged(sample: Sample) -> Sample:
    """The rows that carry weight, with equal ones merged into one with their total count."""
    masses = sample.masses()
    rows = np.arange(sample.rows) if masses is None else np.flatnonzero(masses > 0)
    keys = [*(column.values for column in sample.columns.values()), sample.weights, sample.clusters]
    number, member = number_groups([key[rows] for key in keys if key is not None], len(rows))
    counts, rows = np.bincount(number, None if sample.counts is None else sample.counts[rows]), rows[member]
    return Sample(
        {name: replace(column, values=column.values[rows]) for name, column in sample.columns.items()},
        sample.index[rows],
        counts.astype(np.int64),
        np.ones(len(rows)) if sample.weights is None else sample.weights[rows].astype(float),
        None if sample.clusters is None else np.unique(sample.clusters[rows], return_inverse=True)[1],
    )


def _joined(model: Model, seen: Sample, grid: np.ndarray) -> Possible:
    assert seen.counts is not None and seen.weights is not None
    typical = np.average(seen.weights, weights=seen.counts * seen.weights)
    return Possible(
        Compiler(model, _extended(seen, grid)),
        np.append(seen.counts, np.zeros(len(grid))),
        np.append(seen.weights, np.full(len(grid), typical)),
        None if seen.clusters is None else np.append(seen.clusters, np.full(len(grid), -1)),
    )


def _extended(seen: Sample, grid: np.ndarray) -> Sample:
    assert seen.counts is not None and seen.weights is not None
    columns = {}
    for added, (name, column) in zip(grid.T, seen.columns.items(), strict=True):
        # A column keeps its type where it can, since users' functions may index arrays with it.
        same = added.astype(column.values.dtype)
        fits = column.values.dtype.kind == "f" or (same == added).all()
        columns[name] = replace(column, values=np.concatenate([column.values, same if fits else added]))
    # A count of two, since values that occur once make a column look continuous.
    weight = _UNSEEN_SHARE * (seen.counts @ seen.weights) / (2 * max(len(grid), 1))
    return Sample(
        columns,
        pd.RangeIndex(seen.rows + len(grid)),
        np.append(seen.counts, np.full(len(grid), 2)),
        np.append(seen.weights, np.full(len(grid), weight)),
    )


def _numbers(sample: Sample, name: str) -> np.ndarray:
    return sample.columns[name].values.astype(float)


def _is_seen(columns: list[np.ndarray], seen: int) -> np.ndarray:
    """For each row after the first `seen`, whether one of those has the same values."""
    number = number_groups(columns, len(columns[0]))[0]
    return np.isin(number[seen:], number[:seen])


def _defined(model: Model, seen: Sample, grid: np.ndarray) -> np.ndarray:
    """The candidates on which the model's expressions have values."""
    try:
        if len(grid):
            Features(model, _extended(seen, grid))
    except DataError:
        return (
            np.vstack([_defined(model, seen, half) for half in np.array_split(grid, 2)]) if grid[1:].size else grid[:0]
        )
    return grid


def _values(compiler: Compiler, name: str, declared_ends: bool) -> np.ndarray:
    """The values that a column takes in candidates, in the sample's own codes."""
    model, features, column = compiler.model, compiler.features, compiler.sample.columns[name]
    node, values = model[name], column.values[features.kept].astype(float)
    is_continuous = has_many_values(features, node)
    if is_continuous:
        own = [f for f in features.all if f.variables == node.variables and not has_many_values(features, f)]
        kind, member = number_groups([features[f] for f in own], len(values))
        low, high = values[member], values[member]
        np.minimum.at(low, kind, values)
        np.maximum.at(high, kind, values)
        values = np.concatenate([low, high])
    is_level = any(node.variables <= level.variables for level, _ in inspection.groupings(model))
    if is_level or (is_continuous and not declared_ends):
        return np.unique(values)
    by_label = {label: code for code, label in column.labels.items()}
    declared = [
        by_label.get(v) if isinstance(v, str) else None if column.is_text else v
        for v in declared_values(model, node, features)
    ]
    added = np.array([value for value in declared if value is not None], dtype=float)
    if column.values.dtype == np.float32:
        added = added.astype(np.float32).astype(float)
    return np.unique(np.concatenate([values, added]))


def declared_values(model: Model, column: Expression, features: Features) -> set[Any]:
    """What a column may be, going by the expressions that it equals or selects among."""
    found: set[Any] = set()
    for node in inspection.nodes(inspection.expressions_of(model)):
        places = [k for k, arg in enumerate(node.args) if arg.key == column.key]
        if places and node.op == "eq":
            found |= _outcomes(node.args[1 - places[0]], features)
        elif places and (node.op in ("and", "or", "not") or (node.op == "where" and places[0] == 0)):
            found |= {0.0, 1.0}
        elif places and node.op == "select" and places[0] == 0:
            found |= {key.payload for key in inspection.alike_operands(node)[0][1:]}
    return found


def _outcomes(node: Expression, features: Features) -> set[Any]:
    """An expression's values, as far as declarations list them. An interval stands at its finite ends."""
    if node.op == "constant":
        return {node.payload}
    if node.op in CONDITIONS:
        return {0.0, 1.0}
    if node.is_data:
        is_listed = not features.is_text(node) and not has_many_values(features, node)
        return set(np.unique(features[node]).astype(float).tolist()) if is_listed else set()
    if node.op == "variable":
        variable = node.payload
        return set(variable.values or [end for end in variable.bounds or () if isfinite(end)])
    if node.op in ("where", "select"):
        return set().union(*(_outcomes(option, features) for option in inspection.alike_operands(node)[-1]))
    if node.op not in ARITHMETIC:
        return set()
    options = [np.array(sorted(_outcomes(arg, features)), dtype=float) for arg in node.args]
    with np.errstate(all="ignore"):
        values = reduce(lambda a, b: np.unique(ARITHMETIC[node.op](a[:MAX_CANDIDATES, None], b)), options)
    return set(values[np.isfinite(values)].tolist())

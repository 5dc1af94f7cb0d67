"""The sample, extended by the cells that are possible but were not seen.

A cell of probability 1/n is missing from a third of all samples, so a statement about the population must allow for
it. Candidates are the combinations of the columns' values: those in the sample, and those that the declarations allow.
A candidate is possible if G⁻ explains it for some θ. It joins the sample as a row of negligible mass.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.sample.candidates import MAX_CANDIDATES, appended, candidate_values, where_defined
from policybounds.compiler.sample.cells import Cells, has_many_values
from policybounds.compiler.sample.features import Features
from policybounds.data import Sample
from policybounds.errors import TooLarge
from policybounds.language.model import Model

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
    values = {}
    for name in seen.columns:
        is_discrete = not has_many_values(compiler.features, model[name])
        values[name] = candidate_values(model, compiler.features, name, declared_ends or is_discrete)
    if (size := prod(map(len, values.values()))) > MAX_CANDIDATES:
        raise TooLarge(
            f"The columns {', '.join(values)} have {size:,} combinations of values, past the limit of "
            f"{MAX_CANDIDATES:,} possible cells. Coarsen them with pb.bins."
        )
    grid = np.array(list(product(*values.values())), dtype=float)
    stacked = [np.concatenate([_numbers(seen, name), grid[:, k]]) for k, name in enumerate(values)]
    grid = where_defined(grid[~_is_seen(stacked, seen.rows)], lambda rows: Features(model, _extended(seen, rows)))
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
        columns[name] = replace(column, values=appended(column.values, added))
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

"""The sample, with equal rows merged, and with rows of no weight that a fit may move mass to.

Each level gets one for every combination of the other columns' values that the support explains. A continuous column
stands at its least and greatest values, so that a level of one row can move too.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from policybounds.compiler import inspection
from policybounds.compiler.arrays import group_totals, number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.evaluation.affine import Affine, Symbol
from policybounds.compiler.program import Program
from policybounds.compiler.sample.candidates import (
    MAX_CANDIDATES,
    appended,
    candidate_values,
    declared_values,
    where_defined,
)
from policybounds.compiler.sample.cells import has_many_values
from policybounds.compiler.sample.features import Features
from policybounds.data import Column, Sample
from policybounds.language.expressions import Expression, Variable
from policybounds.language.functions import implies
from policybounds.language.model import Model
from policybounds.language.moments import Independence, Moment

# The added rows' total share, which is lost in the rounding of the others.
_UNSEEN_SHARE = 1e-16
# A column that never varies within levels of this many rows is taken to be set by them, as a market sets its prices.
_ROWS_THAT_TIE = 5
# The program may grow by this many cells, or to this many times its own, whichever is more.
_MOST_ADDED, _MOST_GROWTH = 2000, 4
# What a column reads as where it is missing.
_MISSING = 0
_FLAG = "not in the sample"


def with_unseen_rows(compiler: Compiler, is_generous: bool) -> Compiler:
    """A compiler with the same layout of θ and γ. Estimated columns and bins keep their values.

    Parameters
    ----------
    is_generous : let every column vary, as far as its declared ends.
    """
    model = compiler.model
    seen = _merged(compiler)
    candidates = _Candidates(compiler, seen, is_generous)
    chosen = where_defined(candidates.new(), lambda rows: Features(model, candidates.sample(rows)))
    if len(chosen):
        features = Features(model, candidates.sample(chosen))
        chosen = chosen[candidates.is_at_seen_levels(features) & candidates.is_as_recorded(chosen, features)]
    if len(chosen):
        supported = model.without()
        supported.statements = model.section("support")
        checker = Compiler(supported, candidates.sample(chosen), compiler.opened)
        program = checker.compile(checker.domain)
        chosen = chosen[~np.isin(program.cells.of_row[seen.rows :], list(program.unexplained))]
    if not 0 < len(chosen) <= max(_MOST_ADDED, _MOST_GROWTH * seen.rows):
        return Compiler(model, seen, compiler.opened, compiler.boxed)
    sample = candidates.sample(chosen)
    ranges = {} if is_generous else _confining_ranges(model, program)
    model, sample = _confined(model, sample, ranges)
    return Compiler(model, sample, compiler.opened, compiler.boxed)


def _kept_columns(model: Model, features: Features) -> tuple[list[Expression], list[tuple[Expression, ...]]]:
    """The columns of which only seen combinations may occur; and the `given=` of each moment.

    These are the instruments, the `by=`, and the `given=` with the most levels. Those of different moments may meet in
    new combinations, as when an instrument level lacks the untreated.
    """
    moments = [statement.body for statement in model.section("moment")]
    conditioning = [body.mean.levels for body in moments if isinstance(body, Moment)]
    conditioning = list({tuple(column.key for column in given): given for given in conditioning}.values())
    kept = [column for variable in model.variables.values() for column in (*variable.by, *variable.knots)]
    kept += [column for body in moments if isinstance(body, Independence) for column in (*body.of, *body.given)]
    kept += [column for given in conditioning for column in given if column.op != "variable"]
    if not any(isinstance(body, Independence) and body.of for body in moments):
        counts = [len(number_groups([features[c] for c in given], features.rows)[1]) for given in conditioning]
        kept += conditioning[int(np.argmax(counts))] if counts else ()
    return [column for column in kept if column.is_data], conditioning


def _merged(compiler: Compiler) -> Sample:
    features, sample = compiler.features, compiler.sample
    estimated = [node for node in _nodes(compiler.model) if node.op in ("estimated", "bins")]
    values = {name: column.values[features.kept] for name, column in sample.columns.items()}
    row, member = number_groups([*values.values(), *(features[node] for node in estimated)], features.rows)
    counts = np.bincount(row, features.counts).astype(np.int64)
    columns = {}
    for name, column in sample.columns.items():
        columns[name] = replace(column, values=values[name][member])
        if column.is_text:
            labels = list(column.labels.values())
            # A label that the model allows and no row has needs a code too.
            declared = declared_values(compiler.model, compiler.model[name], features)
            labels += sorted({label for label in declared if isinstance(label, str)} - set(labels))
            columns[name] = replace(columns[name], labels=dict(enumerate(labels)))
    return Sample(
        columns=columns,
        first_labels=features.labels,
        index=features.index[member],
        counts=counts,
        weights=group_totals(row, features.masses) / counts,
        estimates={node.key: features.decode(node, features[node][member]) for node in estimated},
    )


class _Candidates:
    """Rows that could be added, each a copy of one row of its level with other values in the free columns."""

    def __init__(self, compiler: Compiler, seen: Sample, is_generous: bool) -> None:
        model, self._seen = compiler.model, seen
        features = Features(model, seen)
        held, self._conditioning = _kept_columns(model, features)
        held_names = {variable.name for column in held for variable in _read_directly(column)}
        held += [node for node in _nodes(model) if node.op == "estimated" and not has_many_values(features, node)]
        level, member = number_groups([features[column] for column in held], seen.rows)
        ties = not is_generous and seen.n >= _ROWS_THAT_TIE * len(member)
        values = {}
        for name, column in seen.columns.items():
            if name not in held_names and not (ties and (column.values == column.values[member][level]).all()):
                values[name] = self._values(model, features, name, is_generous)
        self._sometimes_missing: dict[str, tuple[Expression, np.ndarray]] = {}
        for name, allowed in values.items():
            if (condition := model.variables[name].only_where) is not None:
                self._sometimes_missing[name] = condition, allowed
                values[name] = np.union1d(allowed, [_MISSING])
        if len(member) * prod(map(len, values.values())) > MAX_CANDIDATES:
            values, self._sometimes_missing = {}, {}
        grid = np.array(list(product(*values.values())), dtype=float)
        self._source = np.repeat(member, len(grid))
        self._free = dict(zip(values, np.tile(grid, (len(member), 1)).T, strict=True))
        self._level = level

    def new(self) -> np.ndarray:
        """The numbers of those that the sample does not have."""
        seen = self._seen
        keys = [np.append(self._level, self._level[self._source])]
        keys += [np.append(seen.columns[name].values, values) for name, values in self._free.items()]
        number = number_groups(keys, len(keys[0]))[0]
        return np.flatnonzero(~np.isin(number[seen.rows :], number[: seen.rows]))

    def is_at_seen_levels(self, features: Features) -> np.ndarray:
        """Whether each candidate brings no statement a new level. `features` are those of their `sample`."""
        seen = self._seen.rows
        is_kept = np.ones(features.rows - seen, dtype=bool)
        for columns in self._conditioning:
            level = number_groups([features[column] for column in columns], features.rows)[0]
            is_kept &= np.isin(level[seen:], level[:seen])
        return is_kept

    def is_as_recorded(self, chosen: np.ndarray, features: Features) -> np.ndarray:
        """Whether each has a value in just those columns that are observed for it."""
        is_kept = np.ones(len(chosen), dtype=bool)
        for name, (condition, allowed) in self._sometimes_missing.items():
            values, is_present = self._free[name][chosen], features.truth(condition)[self._seen.rows :]
            is_kept &= np.where(is_present, np.isin(values, allowed), values == _MISSING)
        return is_kept

    def sample(self, chosen: np.ndarray) -> Sample:
        """The seen rows, and then some of the candidates."""
        seen, source = self._seen, self._source[chosen]
        assert seen.counts is not None and seen.weights is not None
        columns = {}
        for name, column in seen.columns.items():
            added = self._free[name][chosen] if name in self._free else column.values[source]
            columns[name] = replace(column, values=appended(column.values, added))
        # A count of two, since values that occur once make a column look continuous.
        weight = _UNSEEN_SHARE * (seen.counts @ seen.weights) / (2 * len(chosen))
        return Sample(
            columns=columns,
            index=pd.RangeIndex(seen.rows + len(chosen)),
            counts=np.append(seen.counts, np.full(len(chosen), 2)),
            weights=np.append(seen.weights, np.full(len(chosen), weight)),
            unseen=len(chosen),
            first_labels=seen.first_labels,
            estimates={key: np.append(values, values[source]) for key, values in seen.estimates.items()},
        )

    @staticmethod
    def _values(model: Model, features: Features, name: str, is_generous: bool) -> np.ndarray:
        values = candidate_values(model, features, name, declared_ends=is_generous)
        if (condition := model.variables[name].only_where) is None:
            return values
        # What such a column reads as where it is missing is no value of its own.
        real = features[model[name]][features.truth(condition)]
        if not len(real) or is_generous:
            return values
        return np.union1d(values[np.isin(values, real)], [real.min(), real.max()])


def _confining_ranges(model: Model, supported: Program) -> dict[Variable, tuple[float, float]]:
    """For latents that matter by value: the range to which the data confine them, where that is less than declared.

    Beyond it, a trace of mass in a cell that nobody is in could set a bound, or make it infinite.
    """
    table = supported.columns.table
    parts = [term.integrand for statement in model.statements for term in inspection.terms_of(statement)]
    parts += [side for s in model.section("counterfactual support") for node in s.body.walk() for side in node.args]
    laws = [s.body for s in model.section("moment") if isinstance(s.body, Independence) and s.body.law]
    valued = {variable for part in parts for variable in inspection.by_value(part)}
    valued -= {latent for law in laws for latent in law.variables}

    seen = supported.cells.features.rows - supported.cells.features.sample.unseen
    is_seen = np.isin(table.cell, supported.cells.of_row[:seen])
    ranges = {}
    for number, latent in enumerate(table.space.latents):
        if latent not in valued:
            continue
        value = Affine(0.0, {Symbol("latent", number): 1.0})
        low, high = table.extreme(value, highest=False), table.extreme(value, highest=True)
        least, most = table.space.range(latent)
        limits = table.regions.limit[:, 2 * number : 2 * number + 2]
        is_confined = (limits[:, 0] == -limits[:, 1]).all(axis=1) | ((low > least) & (high < most))
        rows = is_confined if is_confined.any() else is_seen
        if (found := (float(low[rows].min()), float(high[rows].max()))) != (least, most):
            ranges[latent] = found
    return ranges


def _confined(model: Model, sample: Sample, ranges: dict[Variable, tuple[float, float]]) -> tuple[Model, Sample]:
    """With the latents held to some ranges in the cells that nobody is in."""
    if not ranges:
        return model, sample
    features, seen = Features(model, sample), sample.rows - sample.unseen
    discrete = [features[column] for column in features.all if not has_many_values(features, column)]
    cell = number_groups(discrete, sample.rows)[0]
    is_unseen = ~np.isin(cell, cell[:seen])
    if not is_unseen.any():
        return model, sample
    confined = model.without()
    flag = confined.observed(_FLAG)
    for latent, (low, high) in ranges.items():
        value = confined[latent.name]
        limits = [value >= low] if np.isfinite(low) else []
        limits += [value <= high] if np.isfinite(high) else []
        confined.support([implies(flag, limit) for limit in limits], name=f"range of {latent.name} in the sample")
    return confined, replace(sample, columns={**sample.columns, _FLAG: Column(is_unseen.astype(np.int64))})


def _nodes(model: Model) -> list[Expression]:
    return inspection.nodes(inspection.expressions_of(model))


def _read_directly(column: Expression) -> set[Variable]:
    """The variables of a column, but for those that only an estimate reads, since that keeps its values."""
    if column.op == "variable":
        return {column.payload}
    return set() if column.op == "estimated" else {variable for arg in column.args for variable in _read_directly(arg)}

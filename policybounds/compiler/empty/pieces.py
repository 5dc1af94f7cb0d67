"""Rows of negligible mass, for the kinds of observation that the population may have and the sample lacks.

A comparison cuts a continuous column, and the compiler makes a cell only for a piece that has a row. A piece without
one would get no mass at all, so every piece is given rows: at each threshold, and just on either side of it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np
import pandas as pd

from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.plan import Cut
from policybounds.compiler.program import Query
from policybounds.compiler.sample.candidates import declared_values
from policybounds.compiler.sample.cells import has_many_values
from policybounds.compiler.sample.features import Features
from policybounds.data import Sample
from policybounds.errors import DataError, ModelError, TooLarge
from policybounds.inference.possible import Possible
from policybounds.language.expressions import Expression
from policybounds.language.operators import ARITHMETIC, COMPARISONS, CONDITIONS

Table = dict[str, np.ndarray]
"""Rows, by column."""
# Relative to a column's size: how near a threshold its neighbours are, and how far out thresholds are sought.
_BESIDE, _FAR = 1e-10, 1e6
_MOST_ROWS = 500_000


def with_declared_levels(compiler: Compiler) -> Compiler:
    """Add the declared values of the columns that the model conditions on, such as an arm that nobody was in."""
    model, features = compiler.model, compiler.features
    values, has_new = dict[str, np.ndarray](), False
    fixed = {column.key for variable in model.variables.values() for column in variable.by}
    for name, column in compiler.sample.columns.items():
        if has_many_values(features, model[name]):
            continue
        declared = set() if model[name].key in fixed else declared_values(model, model[name], features)
        if missing := sorted({v for v in declared if isinstance(v, str)} - set(column.labels.values())):
            raise DataError(
                f'The model allows {name} to be "{missing[0]}", which no row is, and a finite-sample guarantee must '
                f"allow for that. Code {name} as numbers, or leave that label out of the model."
            )
        codes = {label: code for code, label in column.labels.items()}
        added = np.array([codes.get(value, value) for value in declared], dtype=float)
        added = added.astype(np.float32) if column.values.dtype == np.float32 else added
        values[name] = np.union1d(column.values, added)
        has_new |= len(values[name]) > len(np.unique(column.values))
    if not has_new:
        return compiler
    return with_possible(compiler, _grid(compiler.sample, _stand_ins(compiler), values))[0]


def with_compared_values(compiler: Compiler) -> Compiler:
    """Add rows around the thresholds of the comparisons that involve data alone."""
    model, cuts = compiler.model, dict[str, set[float]]()
    for node in inspection.nodes(inspection.expressions_of(model)):
        if node.op in COMPARISONS and node.is_data and (name := _only_column(compiler.features, node.args)):
            (left, left_slope), (right, right_slope) = (_line(compiler, side, name) for side in node.args)
            cuts.setdefault(name, set()).update(_roots(left - right, left_slope - right_slope))
        elif node.op in COMPARISONS and node.is_data and _hides_pieces(compiler, node):
            raise ModelError(
                f"A finite-sample guarantee must allow for outcomes of `{node}` that no row shows, and cannot find "
                "them. Compare one continuous column with a number, or put the compared quantity in a column."
            )
    return with_possible(compiler, _around(compiler, cuts))[0] if any(cuts.values()) else compiler


def with_empty_pieces(sample: Possible) -> Possible:
    """Add only those rows around compared values that fall in a cell without any."""
    wider, known = with_compared_values(sample.compiler), len(sample.counts)
    is_new = ~np.isin(wider.cells.of_row[known:], wider.cells.of_row[:known])
    if not (count := int(is_new.sum())):
        return sample
    rows = {name: column.values[known:][is_new] for name, column in wider.sample.columns.items()}
    return Possible(
        Compiler(wider.model, with_rows(sample.compiler.sample, rows)),
        np.append(sample.counts, np.zeros(count)),
        np.append(sample.weights, np.full(count, np.average(sample.weights, weights=sample.counts * sample.weights))),
        None if sample.clusters is None else np.append(sample.clusters, np.full(count, -1)),
    )


def _hides_pieces(compiler: Compiler, node: Expression) -> bool:
    """Whether a comparison of continuous columns is nonlinear, or joins several of them beyond the support."""
    names, stack = set(), list(node.args)
    while stack:
        part = stack.pop()
        names |= {part.payload.name} if _is_continuous(compiler.features, part) else set()
        stack += [] if part.op in ("bins", *CONDITIONS) else part.args
    if any(degree(side, name) > 1 for side in node.args for name in names):
        return True
    beyond = [part for s in compiler.model.statements if s.section != "support" for part in s.expressions()]
    return len(names) > 1 and any(other.key == node.key for other in inspection.nodes(beyond))


def with_thresholds(compiler: Compiler, domain: Domain, queries: Sequence[Query]) -> tuple[Compiler, frozenset[Cut]]:
    """Add rows around the thresholds at which some programs cut the continuous columns. Also returns those cuts."""
    features = {feature.key: feature for feature in compiler.cells.continuous}
    owner = {key: name for key, feature in features.items() if (name := _only_column(compiler.features, [feature]))}
    if not owner:
        return compiler, frozenset()
    cuts = {name: set[float]() for name in owner.values()}
    lines = {key: np.array(_line(compiler, features[key], name)) for key, name in owner.items()}
    far = {name: _FAR * _size(compiler.sample, name) * np.array([-1, 1]) for name in cuts}
    # A cut shows only where a cell has rows on both sides, so each round's rows can bring out more.
    known = -1
    while known < (known := sum(map(len, cuts.values()))):
        rows = _around(compiler, cuts, far)
        watcher = Compiler(compiler.model, with_rows(compiler.sample, _taken(rows, _is_defined(compiler, rows))))
        for own in [[query] for query in queries] or [[]]:
            watcher.compile(domain, own)
        for constant, slopes in watcher.plan.cuts:
            if len(names := {owner.get(key) for key, _ in slopes}) == 1 and (name := names.pop()):
                line = np.sum([slope * lines[key] for key, slope in slopes], axis=0)
                cuts[name].update(_roots(constant + line[0], line[1]))
    return with_possible(compiler, _around(compiler, cuts))[0] if known else compiler, watcher.plan.cuts


def with_possible(compiler: Compiler, rows: Table) -> tuple[Compiler, np.ndarray]:
    """Add those of some rows that G⁻ explains and that need no new level of a `by=`. Also returns which they are."""
    model, sample = compiler.model, compiler.sample
    keep = _is_defined(compiler, rows)
    if keep.any():
        supported = model.without()
        supported.statements = model.section("support")
        checker = Compiler(supported, with_rows(sample, _taken(rows, keep)))
        program = checker.compile(checker.domain)
        keep[keep] = ~np.isin(program.cells.of_row[sample.rows :], list(program.unexplained))
    return (Compiler(model, with_rows(sample, _taken(rows, keep))) if keep.any() else compiler), keep


def with_rows(sample: Sample, added: Table) -> Sample:
    """The new rows weigh as little as the other unseen ones."""
    assert sample.counts is not None and sample.weights is not None
    count = len(next(iter(added.values())))
    columns = {}
    for name, column in sample.columns.items():
        values = column.values
        if values.dtype != added[name].dtype and values.dtype == np.float32:
            values = values.astype(str).astype(float)  # as the compiler reads single precision
        columns[name] = replace(column, values=np.concatenate([values, added[name]]))
    weights = np.append(sample.weights, np.full(count, 1e-15 * sample.weights.max() / max(count, 1)))
    return Sample(columns, pd.RangeIndex(sample.rows + count), np.append(sample.counts, np.full(count, 2)), weights)


def degree(node: Expression, name: str) -> int:
    """0, 1 or more: an expression that is linear in each column is extreme where the columns are."""
    if all(variable.name != name for variable in node.variables):
        return 0
    if node.op == "variable":
        return 1
    degrees = [degree(arg, name) for arg in node.args]
    if node.op == "add" or (node.op == "where" and not degrees[0]) or (node.op == "div" and not degrees[1]):
        return max(degrees)
    return sum(degrees) if node.op == "mul" else 2


def _only_column(features: Features, parts: Sequence[Expression]) -> str | None:
    """The one continuous column that some expressions read, if they are linear in it."""
    read = {node.payload.name for node in inspection.nodes(parts) if _is_continuous(features, node)}
    return read.pop() if len(read) == 1 and all(degree(part, *read) <= 1 for part in parts) else None


def _is_continuous(features: Features, node: Expression) -> bool:
    return node.op == "variable" and has_many_values(features, node)


def _line(compiler: Compiler, node: Expression, name: str) -> tuple[np.ndarray, np.ndarray]:
    """By cell, the constant and the slope of an expression in a column."""
    member, sample = _members(compiler), compiler.sample
    columns = {key: replace(column, values=column.values[member]) for key, column in sample.columns.items()}
    # The model's other features may have no value at these points, so only this one is evaluated.
    features = Features(compiler.model, Sample(columns, pd.RangeIndex(len(member)), None, None))
    size = 2.0 ** np.ceil(np.log2(_size(sample, name)))
    at_zero, at_size = (_evaluated(features, node, name, value) for value in (0.0, size))
    return at_zero, (at_size - at_zero) / size


def _evaluated(features: Features, node: Expression, name: str, value: float) -> np.ndarray:
    if all(variable.name != name for variable in node.variables):
        return features[node].astype(float)
    if node.op == "variable":
        return np.full(features.rows, value)
    parts = [_evaluated(features, arg, name, value) for arg in node.args]
    if node.op == "where":
        return np.where(parts[0] != 0, parts[1], parts[2])
    return np.asarray(reduce(ARITHMETIC[node.op], parts))


def _roots(constant: np.ndarray, slope: np.ndarray) -> list[float]:
    with np.errstate(all="ignore"):
        roots = -constant / slope
    return [float(root) + 0.0 for root in np.unique(roots[np.isfinite(roots)])]


def _size(sample: Sample, name: str) -> float:
    return float(np.abs(sample.columns[name].values.astype(float)).max()) or 1.0


def _members(compiler: Compiler) -> np.ndarray:
    """A row of each uncut cell."""
    return compiler.cells.member[compiler.cells.levels(compiler.cells.discrete)[1]]


def _around(
    compiler: Compiler, cuts: dict[str, set[float]], more: Mapping[str, Iterable[float]] | None = None
) -> Table:
    """Each cell, at every combination of the columns' ends, thresholds, and values beside those."""
    sample, values = compiler.sample, {}
    for name, own in cuts.items():
        at, seen = np.array(sorted(own)), _values(sample, name)
        step = _BESIDE * np.maximum(np.abs(at), np.ptp(seen))
        values[name] = np.unique([*at, *(at - step), *(at + step), seen.min(), seen.max(), *(more or {}).get(name, ())])
    return _grid(sample, _members(compiler), values)


def _values(sample: Sample, name: str) -> np.ndarray:
    values = sample.columns[name].values
    return values.astype(str).astype(float) if values.dtype == np.float32 else values.astype(float)


def _stand_ins(compiler: Compiler) -> np.ndarray:
    """The rows that stand for cells: one of each, and those that were added at the continuous columns' ends."""
    weights = compiler.sample.weights
    assert weights is not None
    return np.union1d(compiler.cells.member, np.flatnonzero(weights < weights.max() / 2))


def _grid(sample: Sample, rows: np.ndarray, values: dict[str, np.ndarray]) -> Table:
    """Some rows, each with every combination of some columns' values in place of its own."""
    others = [column.values[rows] for name, column in sample.columns.items() if name not in values]
    rows = rows[number_groups(others, len(rows))[1]]
    if (size := len(rows) * prod(map(len, values.values()))) > _MOST_ROWS:
        raise TooLarge(
            f"The model tells apart about {size:,} combinations of {', '.join(values)}, and a finite-sample guarantee "
            "must allow for each. Round those columns, or pass fewer policies."
        )
    copied, *axes = (axis.ravel() for axis in np.meshgrid(rows, *values.values(), indexing="ij"))
    table = {name: column.values[copied] for name, column in sample.columns.items()}
    for name, axis in zip(values, axes, strict=True):
        # A column keeps its type where it can, since users' functions may index arrays with it.
        with np.errstate(invalid="ignore"):
            same = axis.astype(table[name].dtype)
        table[name] = same if (same == axis).all() else axis
    return table


def _taken(rows: Table, which: np.ndarray) -> Table:
    return {name: column[which] for name, column in rows.items()}


def _is_defined(compiler: Compiler, rows: Table) -> np.ndarray:
    """Whether the model's expressions have values on each row, and its variables a slot."""
    model, sample, count = compiler.model, compiler.sample, len(next(iter(rows.values())))
    try:
        features = Features(model, with_rows(sample, rows))
    except DataError:
        halves = np.array_split(np.arange(count), 2) if count > 1 else []
        return np.concatenate([_is_defined(compiler, _taken(rows, half)) for half in halves] or [np.zeros(count, bool)])
    keep = np.ones(count, dtype=bool)
    for variable in model.variables.values():
        level = number_groups([features[column] for column in variable.by], features.rows)[0]
        keep &= np.isin(level[sample.rows :], level[: sample.rows])
    return keep

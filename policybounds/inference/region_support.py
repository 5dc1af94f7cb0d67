"""The cells that the population may have, and the conditions that every finite-sample statement needs.

The observations must be independent draws, each of one of the possible cells. A continuous column must have a known
range wherever the program depends on it: otherwise one rare, huge value could carry any mean.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from policybounds.compiler import inspection
from policybounds.compiler.cells import Cells, has_many_values
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.program import Program
from policybounds.data import Sample
from policybounds.errors import DataError, ModelError
from policybounds.inference.possible import possible
from policybounds.language.expressions import Expression

ASSUMPTION = (
    "Takes the rows as independent draws, and the population's values of each discrete column as among those "
    "that the sample shows or the declarations imply."
)
# How far beyond a column's ends, relative to their distance, the support is asked whether it allows more.
_BEYOND, _INSIDE = 1e-6, 1e-10
_known: WeakKeyDictionary[Compiler, Support] = WeakKeyDictionary()


def checked_level(level: float) -> float:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ModelError(f"level= is a probability strictly between 0 and 1, such as 0.95, but got {level!r}.")
    return float(level)


@dataclass(frozen=True, eq=False)
class Support:
    """A compiler whose cells include the unseen ones. Arrays have an entry for each of its rows.

    Attributes
    ----------
    counts : the true number of observations.
    beyond : for each continuous column, the added rows that show that G⁻ lets it pass its known ends.
    quantile_cuts : how many columns `pb.bins` cuts at the sample's own quantiles.
    """

    compiler: Compiler
    counts: np.ndarray
    beyond: dict[str, np.ndarray]
    quantile_cuts: int

    @classmethod
    def of(cls, compiler: Compiler) -> Support:
        if compiler not in _known:
            every_node = inspection.nodes(inspection.expressions_of(compiler.model))
            _check_sampling(compiler.sample, every_node)
            found = possible(compiler, new_levels=True, declared_ends=True)
            extended, beyond = _probed(found.compiler)
            counts = np.append(found.counts, np.zeros(extended.features.rows - len(found.counts)))
            _known[compiler] = cls(extended, counts, beyond, sum(node.op == "bins" for node in every_node))
        return _known[compiler]

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    def cell_counts(self, cells: Cells) -> np.ndarray:
        return np.bincount(cells.of_row, self.counts, len(cells))

    def check(self, program: Program) -> None:
        """Raise if the program depends on a continuous column in a way that no finite sample can bound."""
        cells = program.cells
        levels = {column.key for column, _ in inspection.groupings(self.compiler.model)}
        for feature in cells.discrete:
            if feature.key not in levels and has_many_values(cells.features, feature):
                raise DataError(
                    f"Each value of {feature} is a cell of its own here, so the sample cannot show all the cells, "
                    "and no finite-sample guarantee holds. Round it, or use it only linearly."
                )
        if not self.beyond:
            return
        entries = program.moments.entries
        sloped = np.zeros((len(program.columns), len(cells.continuous)), dtype=bool)
        np.logical_or.at(sloped, entries.column, entries.values[:, 1:] != 0)
        for payoff in program.payoffs:
            sloped |= (payoff.low[:, :, 1:] != 0).any(axis=0) | (payoff.high[:, :, 1:] != 0).any(axis=0)
        for name, rows in self.beyond.items():
            reads = [any(variable.name == name for variable in feature.variables) for feature in cells.continuous]
            if sloped[np.isin(program.columns.cell, cells.of_row[rows])][:, reads].any():
                raise DataError(
                    f"The model gives {name} no finite range, so one rare value could move any mean, and no "
                    f'finite-sample guarantee holds. State one: m.support({name} == m.latent("v", bounds=(low, high))).'
                )


def _check_sampling(sample: Sample, every_node: list[Expression]) -> None:
    if sample.weights is not None and np.ptp(sample.weights) > 0:
        raise DataError(
            "A finite-sample guarantee needs equally weighted draws: with weights=, an unseen unit could carry any "
            "weight. If the column holds frequencies, pass it as counts=. Otherwise use confidence_bands()."
        )
    if sample.clusters is not None and len(np.unique(sample.clusters)) < sample.n:
        raise DataError(
            "A finite-sample guarantee needs independent rows, but cluster= says that they are not. "
            "Keep one random row of each cluster, or use confidence_bands()."
        )
    for node in every_node:
        if node.op == "estimated":
            raise ModelError(
                f"{node} is fitted to the sample, and a finite-sample guarantee cannot allow for its error. "
                "Fit it on other data, and pass the result as a column."
            )


def _probed(compiler: Compiler) -> tuple[Compiler, dict[str, np.ndarray]]:
    """Add, for each cell and continuous column, a row just past either end, if G⁻ explains it."""
    model, features = compiler.model, compiler.features
    used = {variable.name for feature in compiler.cells.continuous for variable in feature.variables}
    names = sorted(name for name in used if has_many_values(features, model[name]))
    for feature in compiler.cells.continuous:
        if any(_degree(feature, name) > 1 for name in names):
            raise ModelError(
                f"The range of {feature} in the population does not follow from that of its columns. Compute it as a "
                "column of the data, and tie that to a latent with bounds=."
            )
    # A declared end may itself be ruled out, as by low < high, while the values next to it are not.
    compiler = _with_values(compiler, {name: _near_declared_ends(compiler, name) for name in names})[0]
    outside = {}
    for name in names:
        values = compiler.sample.columns[name].values.astype(float)
        step = _BEYOND * max(np.ptp(values), np.abs(values).max())
        outside[name] = [values.min() - step, values.max() + step]
    return _with_values(compiler, outside)


def _near_declared_ends(compiler: Compiler, name: str) -> list[float]:
    """Just inside the bounds of the latents that a column equals, where no row is that far out."""
    model, values = compiler.model, compiler.sample.columns[name].values
    stated = inspection.nodes(statement.body for statement in model.section("support"))
    tied = {v for node in stated if node.op == "eq" and model.variables[name] in node.variables for v in node.variables}
    boxes = sorted({v.bounds for v in tied if v.bounds and np.isfinite(v.bounds).all()})
    ends = [end for low, high in boxes for end in (low + _INSIDE * (high - low), high - _INSIDE * (high - low))]
    return [end for end in ends if not values.min() <= end <= values.max()]


def _with_values(compiler: Compiler, values: dict[str, list[float]]) -> tuple[Compiler, dict[str, np.ndarray]]:
    """Copy a row of each cell with each value in its column. Returns the rows that G⁻ explains, by column."""
    model, sample, member = compiler.model, compiler.sample, compiler.cells.member
    if not (pairs := [(name, value) for name, own in values.items() for value in own]):
        return compiler, {}
    rows = {key: column.values[member] for key, column in sample.columns.items()}
    copies = [rows | {name: np.full(len(member), value)} for name, value in pairs]
    added = {key: np.concatenate([copy[key] for copy in copies]) for key in sample.columns}
    supported = model.without()
    supported.statements = model.section("support")
    checker = Compiler(supported, _with_rows(sample, added))
    program = checker.compile(checker.domain)
    keep = ~np.isin(program.cells.of_row[sample.rows :], list(program.unexplained))
    if not keep.any():
        return compiler, {}
    owner = np.repeat([name for name, _ in pairs], len(member))[keep]
    extended = Compiler(model, _with_rows(sample, {key: column[keep] for key, column in added.items()}))
    return extended, {name: sample.rows + np.flatnonzero(owner == name) for name in values}


def _with_rows(sample: Sample, added: dict[str, np.ndarray]) -> Sample:
    """The new rows weigh as little as the other unseen ones."""
    assert sample.counts is not None and sample.weights is not None
    count = len(next(iter(added.values())))
    columns = {}
    for name, column in sample.columns.items():
        values = column.values
        if values.dtype != added[name].dtype and values.dtype == np.float32:
            values = values.astype(str).astype(float)  # as the compiler reads single precision
        columns[name] = replace(column, values=np.concatenate([values, added[name]]))
    weights = np.append(sample.weights, np.full(count, 1e-15 * sample.weights.max() / count))
    return Sample(columns, pd.RangeIndex(sample.rows + count), np.append(sample.counts, np.full(count, 2)), weights)


def _degree(node: Expression, name: str) -> int:
    """0, 1 or more: an expression that is linear in each column is extreme where the columns are."""
    if all(variable.name != name for variable in node.variables):
        return 0
    if node.op == "variable":
        return 1
    degrees = [_degree(arg, name) for arg in node.args]
    if node.op == "add" or (node.op == "where" and not degrees[0]) or (node.op == "div" and not degrees[1]):
        return max(degrees)
    return sum(degrees) if node.op == "mul" else 2

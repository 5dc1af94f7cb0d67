"""The cells that the population may have, and the conditions that every finite-sample statement needs.

The observations must be independent draws, each of one of the possible cells. A continuous column must have a known
range wherever the program depends on it: otherwise one rare, huge value could carry any mean.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from weakref import WeakKeyDictionary

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.cells import seen_only, with_empty_cells
from policybounds.compiler.empty.lines import degree, uncut_members
from policybounds.compiler.empty.pieces import (
    around_compared_values,
    check_comparisons_are_plain,
    has_a_cell_a_value,
    with_thresholds,
)
from policybounds.compiler.empty.rows import Rows, extended, possible
from policybounds.compiler.empty.scopes import FOR_A_GUARANTEE
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.plan import Cut, Plan
from policybounds.compiler.program import Program, Query
from policybounds.compiler.sample.cells import has_many_values, is_continuous
from policybounds.data import Sample
from policybounds.errors import DataError, ModelError
from policybounds.language.expressions import Expression

ASSUMPTION = (
    "Takes the rows as independent draws, and the population's values of each discrete column as among those "
    "that the sample shows or the declarations imply."
)
# How far beyond a column's ends, relative to their distance, the support is asked whether it allows more.
_BEYOND, _INSIDE = 1e-6, 1e-10
_known: WeakKeyDictionary[Compiler, tuple[Compiler, dict[tuple[bytes, ...], Support]]] = WeakKeyDictionary()


def checked_level(level: float) -> float:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ModelError(f"level= is a probability strictly between 0 and 1, such as 0.95, but got {level!r}.")
    return float(level)


@dataclass(frozen=True, eq=False)
class Support:
    """A compiler whose cells include the unseen ones.

    Attributes
    ----------
    beyond : for each continuous column, the added rows that show that G⁻ lets it pass its known ends.
    quantile_cuts : how many columns `pb.bins` cuts at the sample's own quantiles.
    """

    compiler: Compiler
    beyond: dict[str, np.ndarray]
    quantile_cuts: int
    _uncut: Compiler
    _foreseen: frozenset[Cut]

    @classmethod
    def of(cls, compiler: Compiler, queries: Sequence[Query] = ()) -> Support:
        """The support for the programs of some queries on all of Θ, whose thresholds decide which cells there are."""
        if compiler not in _known:
            _check_sampling(compiler.sample, inspection.nodes(inspection.expressions_of(compiler.model)))
            uncut = with_empty_cells(seen_only(compiler, FOR_A_GUARANTEE), FOR_A_GUARANTEE)
            check_comparisons_are_plain(uncut)
            _known[compiler] = _within_ends(extended(uncut, around_compared_values(uncut))), {}
        uncut, latest = _known[compiler]
        key = tuple(query.key for query in queries) if uncut.cells.continuous else ()
        if key not in latest:
            latest.clear()
            latest[key] = cls._cut(uncut, uncut.domain, queries)
        return latest[key]

    @classmethod
    def _cut(cls, uncut: Compiler, domain: Domain, queries: Sequence[Query]) -> Support:
        cut, foreseen = with_thresholds(uncut, domain, queries)
        probed, beyond = _probed(cut)
        bins = sum(node.op == "bins" for node in inspection.nodes(inspection.expressions_of(uncut.model)))
        return cls(Compiler(probed.model, probed.sample), beyond, bins, uncut, foreseen)

    def serves(self, plan: Plan) -> bool:
        """It does not once θ has moved a threshold on a continuous column to where it has no rows."""
        return not (plan.boxed and plan.cuts - self._foreseen)

    def made_for(self, domain: Domain, queries: Sequence[Query], plan: Plan) -> tuple[Support, Program]:
        """A new support for one part of Θ, and its program there."""
        own = self._cut(self._uncut, domain, queries)
        return own, own.compiler.compile(domain, queries, replace(own.compiler.first_plan, boxed=plan.boxed))

    @property
    def n(self) -> int:
        return self.compiler.sample.n

    @property
    def counts(self) -> np.ndarray:
        """The number of observations in each row."""
        return self.compiler.features.observations

    def check(self, program: Program) -> None:
        """Raise if the program depends on a continuous column in a way that no finite sample can bound."""
        cells = program.cells
        for feature in cells.discrete:
            if is_continuous(cells.features, feature):
                raise has_a_cell_a_value(feature)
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
                    ' Or use method="asymptotic".'
                )


def _check_sampling(sample: Sample, every_node: list[Expression]) -> None:
    if sample.weights is not None and np.ptp(sample.weights) > 0:
        raise DataError(
            "A finite-sample guarantee needs equally weighted draws: with weights=, an unseen unit could carry any "
            'weight. If the column holds frequencies, pass it as counts=. Otherwise use method="asymptotic".'
        )
    if sample.clusters is not None and len(np.unique(sample.clusters)) < sample.n:
        raise DataError(
            "A finite-sample guarantee needs independent rows, but cluster= says that they are not. "
            'Keep one random row of each cluster, or use method="asymptotic".'
        )
    for node in every_node:
        if node.op == "estimated":
            raise ModelError(
                f"{node} is fitted to the sample, and a finite-sample guarantee cannot allow for its error. "
                'Fit it on other data and pass the result as a column, or use method="asymptotic".'
            )


def _continuous_columns(compiler: Compiler) -> list[str]:
    used = {variable.name for feature in compiler.cells.continuous for variable in feature.variables}
    return sorted(name for name in used if has_many_values(compiler.features, compiler.model[name]))


def _within_ends(compiler: Compiler) -> Compiler:
    """A declared end may itself be ruled out, as by low < high, while the values next to it are not."""
    names = _continuous_columns(compiler)
    for feature in compiler.cells.continuous:
        if any(degree(feature, name) > 1 for name in names):
            raise ModelError(
                f"The range of {feature} in the population does not follow from that of its columns. Compute it as a "
                "column of the data, and tie that to a latent with bounds=."
            )
    return _with_values(compiler, {name: _near_declared_ends(compiler, name) for name in names})[0]


def _probed(compiler: Compiler) -> tuple[Compiler, dict[str, np.ndarray]]:
    """Add, for each cell and continuous column, a row just past either end, if G⁻ explains it."""
    outside = {}
    for name in _continuous_columns(compiler):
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
    """Copy some rows of each cell with each value in its column. Returns the rows that G⁻ explains, by column."""
    sample = compiler.sample
    if not (pairs := [(name, value) for name, own in values.items() for value in own]):
        return compiler, {}
    # Where G⁻ ties columns together, as in y == x + u, only a row that is already far out can go further.
    extremes = [end(sample.columns[name].values) for name in values for end in (np.argmin, np.argmax)]
    member = np.unique([*compiler.cells.member, *uncut_members(compiler), *extremes])
    source, owner = np.tile(member, len(pairs)), np.repeat([name for name, _ in pairs], len(member))
    added = np.repeat([value for _, value in pairs], len(member))
    rows = Rows(source, {name: np.where(owner == name, added, sample.columns[name].values[source]) for name in values})
    is_possible = possible(compiler, rows).mask
    places = {name: sample.rows + np.flatnonzero(owner[is_possible] == name) for name in values if is_possible.any()}
    return extended(compiler, rows.take(is_possible)), places

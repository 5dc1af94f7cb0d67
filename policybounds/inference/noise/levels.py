"""The levels that a model compares. How many observations each has decides how its noise is measured."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.program import Program
from policybounds.compiler.sample.cells import has_many_values
from policybounds.compiler.sample.features import Features
from policybounds.language.expressions import Expression, Variable
from policybounds.language.model import Statement
from policybounds.language.moments import Independence, Moment

# Selection among this many levels biases their most extreme mean by nearly a standard error.
FEWEST_LEVELS = 3
# That bias grows with the number of levels. Resampling follows it only if each has this many observations a level.
_OBSERVATIONS_A_PAIR = 20
# Selection among this many outcomes biases a bound too. Resampling follows it only if each has so many in a level.
_FEWEST_OUTCOMES, _OBSERVATIONS_A_CELL = 10, 10
# On fewer observations, a level's variance is too uncertain for the far tail of a maximum over levels.
_TINY = 20
# Levels are pooled within the values of their coarsest columns, as long as each pool keeps this many observations.
_LEAST_POOL = 50


@dataclass(frozen=True, eq=False)
class Levels:
    """Those of all the statements that condition on the same variables.

    Attributes
    ----------
    columns : whose values make them.
    linking : those of the columns that all means in one of its moments share. It never compares across their values.
    outcomes : the features whose whole distribution some statement compares across them, value by value.
    """

    features: Features
    columns: tuple[Expression, ...]
    linking: tuple[Expression, ...]
    outcomes: tuple[Expression, ...] = ()

    @classmethod
    def every(cls, compiler: Compiler) -> list[Levels]:
        """Those of the moments, the most numerous first; and of an observed event that the objective conditions on."""
        objectives = compiler.model.section("objective")
        events = [term.where for statement in objectives for term in inspection.terms_of(statement)]
        own = [cls(compiler.features, (event,), ()) for event in events if event is not None and event.is_data]
        return [*sorted(cls.of_moments(compiler), key=len, reverse=True), *own]

    @classmethod
    def of_moments(cls, compiler: Compiler) -> list[Levels]:
        """A loop of statements with `where=z == level` makes the levels of z, as `given=z` would."""
        alike: dict[frozenset[Variable], list[tuple[tuple[Expression, ...], tuple[Expression, ...]]]] = {}
        for columns, linking in map(inspection.conditions_of, compiler.moments):
            if columns:
                alike.setdefault(frozenset().union(*(c.variables for c in columns)), []).append((columns, linking))
        found = []
        for conditions in alike.values():
            every = {column.key: column for columns, _ in conditions for column in columns}
            shared = set.intersection(*({column.key for column in linking} for _, linking in conditions))
            common = tuple(every[key] for key in sorted(shared))
            found.append(cls(compiler.features, tuple(every.values()), common, _compared_outcomes(compiler, every)))
        return found or [cls(compiler.features, (), ())]

    def __len__(self) -> int:
        return int(self.of_row.max()) + 1

    @property
    def are_thin(self) -> bool:
        """Whether multipliers must be held out. It depends on sizes alone, and never on how the levels differ."""
        is_small = self.observations.sum() < _OBSERVATIONS_A_PAIR * len(self) ** 2
        return bool(len(self) >= FEWEST_LEVELS and is_small) or self._have_thin_cells

    @cached_property
    def _have_thin_cells(self) -> bool:
        """A bound may take the larger of two levels' shares for each of many outcomes, which is a selection too."""
        if len(self) == 1 or not self.outcomes or any(map(self._tells_compared_levels_apart, self.outcomes)):
            return False
        outcomes = len(np.unique(self.numbered(self.outcomes)[self.features.is_seen]))
        by_level = self.observations[self.observations > 0]
        return outcomes >= _FEWEST_OUTCOMES and bool(np.median(by_level) < _OBSERVATIONS_A_CELL * outcomes)

    def _tells_compared_levels_apart(self, outcome: Expression) -> bool:
        """As the treatment does under perfect compliance. No two levels then have a cell to choose between."""
        seen = self.features.is_seen
        within_family = self.numbered((*self.linking, outcome))[seen]
        pairs = len(number_groups([within_family, self.of_row[seen]], len(within_family))[1])
        return len(np.unique(within_family)) == pairs == len(np.unique(self.of_row[seen]))

    @property
    def are_tiny(self) -> bool:
        """Whether they are so thin that the sample's own multipliers would reject true models."""
        return self.are_thin and bool(np.median(self.observations) < _TINY)

    @cached_property
    def of_row(self) -> np.ndarray:
        return self.numbered(self.columns)

    @cached_property
    def arm_of_row(self) -> np.ndarray:
        """Its level; or, where those are thin, its pool of them."""
        return self.numbered(self.coarse_columns(self.features.sample.n)) if self.are_thin else self.of_row

    @cached_property
    def member(self) -> np.ndarray:
        """A row of each."""
        return number_groups([self.of_row], self.features.rows)[1]

    @cached_property
    def observations(self) -> np.ndarray:
        return np.bincount(self.of_row, self.features.observations)

    @cached_property
    def family(self) -> np.ndarray:
        """By level: the same number for those that are compared with each other."""
        return self.numbered(self.linking)[self.member]

    def numbered(self, columns: tuple[Expression, ...]) -> np.ndarray:
        """Each row's combination of some columns."""
        return number_groups([self.features[column] for column in columns], self.features.rows)[0]

    def coarse_columns(self, size: float) -> tuple[Expression, ...]:
        """Those by which so many observations are pooled: with strata and an instrument, the instrument."""
        coarsest = sorted(self.columns, key=lambda column: self.numbered((column,)).max())
        pooling: tuple[Expression, ...] = ()
        for column in coarsest[:-1]:
            if size < _LEAST_POOL * (self.numbered((*pooling, column)).max() + 1):
                break
            pooling = (*pooling, column)
        return pooling

    def holds_for_any_shares(self, statement: Statement) -> bool:
        """Whether a true statement stays true when these levels' shares change, and nothing within a level does."""
        body = statement.body
        if not isinstance(body, (Independence, Moment)):
            return True
        if isinstance(body, Independence) or _is_mean_independence(body):
            return self._are_these(inspection.conditions_of(statement)[0])
        events = [(*term.given, *([] if term.where is None else [term.where])) for term in body.mean.terms]
        return all(self._has_single_levels(term.where, own) for term, own in zip(body.mean.terms, events, strict=True))

    def random_coefficients(self, program: Program) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a moment and a free slot of θ whose coefficient there differs within a level."""
        terms, level = program.moments.parameter_entries, self.of_row[program.cells.member]
        is_free = program.domain.free[terms.slot]
        row, cell, event, slot, value = (part[is_free] for part in terms)
        entry, member = number_groups([row, event, slot, cell], len(row))
        row, event, slot, cell = (part[member] for part in (row, event, slot, cell))
        value = np.bincount(entry, value)
        group, member = number_groups([row, event, slot, level[cell]], len(row))
        # A cell without an entry has a coefficient of zero.
        has_atoms = np.diff(program.columns.starts) > 0
        is_everywhere = np.bincount(group) == np.bincount(level, has_atoms)[level[cell[member]]]
        is_random = (value != value[member][group]) | ~is_everywhere[group]
        return row[is_random], slot[is_random]

    def _are_these(self, columns: tuple[Expression, ...]) -> bool:
        return len(self) == self.numbered(columns).max() + 1 == self.numbered((*columns, *self.columns)).max() + 1

    def _has_single_levels(self, where: Expression | None, columns: tuple[Expression, ...]) -> bool:
        """Whether each of a mean's events is one whole level."""
        inside = np.ones(self.features.rows, dtype=bool) if where is None else self.features.truth(where)
        event, level = self.numbered(columns)[inside], self.of_row[inside]
        pairs = len(number_groups([event, level], len(level))[1])
        is_whole = not np.isin(self.of_row[~inside], level).any()
        return is_whole and pairs == len(np.unique(event)) == len(np.unique(level))


def _compared_outcomes(compiler: Compiler, columns: Mapping[bytes, Expression]) -> tuple[Expression, ...]:
    """Under independence of some columns. A continuous latent is compared on bins, which leaves its outcome out."""
    bodies = [statement.body for statement in compiler.moments if isinstance(statement.body, Independence)]
    own = [body for body in bodies if not body.law and any(column.key in columns for column in body.of)]
    if not own:
        return ()
    are_listed = all(latent.values for body in own for latent in body.variables)
    supports = inspection.nodes(inspection.supports_with_latents(compiler.model), into_data=False)
    outcomes = [node for node in supports if node.is_data and node.key not in columns]
    return tuple(node for node in outcomes if are_listed or not has_many_values(compiler.features, node))


def _is_mean_independence(moment: Moment) -> bool:
    """Whether it equates one quantity's mean at each level with its mean over a coarser one."""
    if not moment.equality or len(moment.mean.terms) != 2:
        return False
    fine, coarse = sorted(moment.mean.terms, key=lambda term: -len(term.given))
    is_nested = {column.key for column in coarse.given} <= {column.key for column in fine.given}
    is_opposite = (-1 * fine.integrand).key == coarse.integrand.key or (-1 * coarse.integrand).key == fine.integrand.key
    return is_nested and is_opposite and fine.where is None and coarse.where is None

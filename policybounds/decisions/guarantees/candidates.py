"""The policies that a guarantee ranges over: a list, or ranges that cover those which cannot be listed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.compiler.arrays import product
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.program import Query
from policybounds.decisions.choice.in_time import all_feasible_among
from policybounds.decisions.choice.quantities import Box
from policybounds.decisions.choice.ranges import Ranges
from policybounds.decisions.choice.rules import Policies
from policybounds.errors import TooLarge
from policybounds.inference.finite.regions import MAX_POLICIES
from policybounds.inference.finite.support import ASSUMPTION, Support

_CUTS, _FEW_QUERIES = 16, 64


CONSTRAINED = "Compares the policies that meet the constraints in this sample; that they do is not guaranteed."


def distinct(policies: np.ndarray) -> np.ndarray:
    """Each row once, in the given order."""
    return policies[np.sort(np.unique(policies, axis=0, return_index=True)[1])] if policies.shape[1] else policies[:1]


@dataclass(frozen=True)
class Candidates:
    """`listed` holds the policies, one a row, or is None if they are not listed."""

    engine: Engine
    listed: np.ndarray | None

    @classmethod
    def of(cls, engine: Engine, policies: Policies) -> Candidates:
        """Before any policy constraint."""
        engine.compiler.check_explained(engine.compiler.compile(engine.compiler.domain))
        Support.of(engine.compiler)  # refuses at once where no guarantee exists
        if policies is None and not (engine.space.is_finite and engine.space.size <= MAX_POLICIES):
            return cls(engine, None)
        return cls(engine, distinct(engine.space.listed(policies)))

    @cached_property
    def support(self) -> Support:
        return Support.of(self.engine.compiler, self.queries())

    def feasible(self, options: Options) -> Candidates:
        return (
            self if self.listed is None else replace(self, listed=all_feasible_among(self.engine, self.listed, options))
        )

    @property
    def is_constrained(self) -> bool:
        return bool(self.engine.compiler.model.section("policy constraint"))

    @property
    def notes(self) -> tuple[str, ...]:
        covered = "The policies were covered by ranges, which widens the guarantee. Passing policies= avoids that."
        return (*[CONSTRAINED] * self.is_constrained, *[covered] * (self.listed is None), ASSUMPTION)

    def shown(self, options: Options) -> np.ndarray:
        """The policies of a table: an interval stands as a grid."""
        if self.listed is not None:
            return self.listed
        if (size := self.engine.space.size) > MAX_POLICIES:
            raise TooLarge(
                f"There are about 10^{len(str(size)) - 1} policies, past the {MAX_POLICIES:,} that a level set can "
                "list. Pass policies=[...]."
            )
        return all_feasible_among(self.engine, self.engine.space.every(), options)

    def query(self, box: Box) -> Query:
        return replace(self.engine.compiler.query(box[0]), policy=box)

    def queries(self) -> list[Query]:
        """One for each listed policy, or else one for all."""
        if self.listed is None:
            return [self.query(Ranges(self.engine, None).whole)]
        return [self.query((policy, policy)) for policy in self.listed]

    def highest(self, ceilings: Callable[[list[Query]], np.ndarray], options: Options) -> float:
        """The largest ceiling over ranges that cover the feasible policies. The highest range is cut a few times."""
        ranges = Ranges(self.engine, options)
        found = [(float(ceilings([self.query(ranges.whole)])[0]), ranges.whole)]
        for _ in range(_CUTS if len(ranges.whole[0]) <= _CUTS else 0):
            top = max(range(len(found)), key=lambda k: found[k][0])
            halves = [half for half in ranges.halves(found[top][1]) if ranges.may_be_feasible(half, options.runtime)]
            if not halves or options.runtime.is_spent():
                break
            inherited = found.pop(top)[0]
            found += zip(np.minimum(ceilings([*map(self.query, halves)]), inherited).tolist(), halves, strict=True)
        return max(ceiling for ceiling, _ in found)

    def objective_range(self, compiler: Compiler | None = None) -> tuple[float, float]:
        """The least and greatest φ on any cell of a compiler; by default, on any possible cell."""
        compiler, queries, low, high = compiler or self.support.compiler, self.queries(), inf, -inf
        if self.listed is not None and len(queries) > _FEW_QUERIES:
            queries = [self.query((self.listed.min(axis=0), self.listed.max(axis=0)))]
        for query in queries:
            program = compiler.compile(compiler.domain, [query])
            payoff, columns, domain = program.payoffs[0], program.columns, program.domain
            counts = payoff.possible if payoff.counted is None else payoff.possible & payoff.counted
            counts = counts if payoff.event_cells is None else counts & payoff.event_cells[columns.cell]
            option, column = np.nonzero(counts)
            ends = []
            for sign, lines, terms in (
                (1, payoff.low, payoff.low_parameters),
                (-1, payoff.high, payoff.high_parameters),
            ):
                on_theta = np.minimum(
                    *(product(sign * terms.value, e[terms.slot]) for e in (domain.lower, domain.upper))
                )
                with np.errstate(invalid="ignore"):
                    least = program.cells.range(sign * lines[option, column], columns.cell[column])[0]
                point = least + np.bincount(terms.cell, on_theta, len(program.cells))[columns.cell[column]]
                ends.append(np.where(columns.is_point[column], point, np.where(least < 0, -inf, inf)).min(initial=inf))
            low, high = min(low, ends[0]), max(high, -ends[1])
        return float(low), float(high)

"""G*: the counterfactual outcomes that a policy allows in each row, and what each is worth.

A finite counterfactual is tried at each value. A continuous one is tried at its bounds, and at and just beside each
threshold that it is compared with: everything is affine in between, so the extremes are among these.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isinf, prod
from typing import NamedTuple

import numpy as np

from policybounds.compiler.evaluation.affine import FREE, HUGE, TINY, Truth, Value, pick
from policybounds.compiler.evaluation.evaluator import Evaluator
from policybounds.compiler.evaluation.table import Mask
from policybounds.compiler.inspection import nodes
from policybounds.compiler.program import Query
from policybounds.errors import ModelError
from policybounds.language.expressions import Expression, Variable, conjuncts
from policybounds.language.model import Statement
from policybounds.language.operators import CONDITIONS, KINKS
from policybounds.numerics import check_size

_MAX_OUTCOMES = 20_000


@dataclass(frozen=True)
class Option:
    """One choice of the counterfactuals: where G* allows it, its value, and whether it counts towards the mean."""

    allowed: Truth
    value: Value
    counted: np.ndarray
    outcomes: dict[Variable, Value]

    @classmethod
    def nothing(cls) -> "Option":
        return cls(Truth(np.False_, np.False_), Value.of(0.0), np.array(False), {})


class Options(NamedTuple):
    """All choices of the counterfactuals under one query."""

    options: list[Option]
    empty: np.ndarray
    """The rows in which G* is surely empty."""
    doubtful: np.ndarray
    """Those in which it may be."""


class Outcomes:
    """The options of one query."""

    def __init__(self, evaluator: Evaluator, statements: Sequence[Statement], query: Query) -> None:
        self.evaluator, self.table, self.query = evaluator, evaluator.table, query
        is_asked = bool(_future(query.term.expressions())) or query.check_coherence
        self.conditions = [(s.name, part) for s in statements if is_asked for part in conjuncts(s.body)]
        expressions = [*(condition for _, condition in self.conditions), *query.term.expressions()]
        self.variables = sorted(_future(expressions), key=lambda variable: variable.name)
        self.comparisons = [n for n in nodes(expressions, False) if n.op in KINKS]

    def options(self) -> Options:
        table = self.table
        options = list(self._search({}, self.conditions, Truth(np.True_, np.True_)))
        empty, doubtful = (
            ~np.logical_or.reduce([table.full(False), *(table.full(option.allowed[end]) for option in options)])
            for end in (1, 0)
        )
        if empty.any():
            # A coherent model puts no mass here. Letting it have any outcome cannot narrow the bounds.
            options += self._search({}, [], Truth(np.False_, empty))
        return Options(options, empty, doubtful)

    def _search(
        self, chosen: dict[Variable, Value], pending: list[tuple[str, Expression]], allowed: Truth
    ) -> Iterator[Option]:
        evaluator, table = self.evaluator, self.table
        evaluator.assume(self.query.policy, chosen)
        later = []
        for name, condition in pending:
            if _future([condition]) - chosen.keys():
                later.append((name, condition))
            elif np.any(allowed.may):
                table.statement = name
                holds = evaluator.truth(condition, table.within(None, allowed.may))
                allowed = table.aligned_truth(allowed).both(holds)
        if not np.any(allowed.may):
            return
        mask = table.within(None, allowed.may)
        unchosen = [variable for variable in self.variables if variable not in chosen]
        if not unchosen:
            yield from self._valued(chosen, allowed, mask)
        elif found := _definition(later, chosen):
            (name, _), variable, formula = found
            table.statement = name
            value = evaluator.value(formula, mask)
            fits = self._in_range(variable, formula, value, mask)
            rest = [entry for entry in later if entry is not found[0]]
            yield from self._search({**chosen, variable: value}, rest, table.aligned_truth(allowed).both(fits))
        else:
            variable = min(unchosen, key=lambda candidate: candidate.values is None)
            check_size(prod(len(v.values or [0]) for v in unchosen), _MAX_OUTCOMES, "outcomes", table.statement)
            for value in self._candidates(variable, chosen, mask):
                fits = Truth(np.True_, np.True_) if variable.values else self._in_range(variable, None, value, mask)
                yield from self._search({**chosen, variable: value}, later, table.aligned_truth(allowed).both(fits))

    def _valued(self, chosen: dict[Variable, Value], allowed: Truth, mask: Mask) -> Iterator[Option]:
        evaluator, table, term = self.evaluator, self.table, self.query.term
        table.statement = self.query.name
        event = Truth(np.True_, np.True_) if term.where is None else evaluator.truth(term.where, mask)
        value = evaluator.value(term.integrand, table.within(mask, event.may))
        allowed, event = table.aligned_truth(allowed), table.aligned_truth(event)
        if term.where is not None:
            value = pick(event.may, value, Value.of(0.0))
        unsure = event.may & ~event.sure
        yield Option(Truth(allowed.sure & ~unsure, allowed.may), value, event.may, chosen)
        if np.any(unsure & allowed.may):
            yield Option(Truth(np.False_, allowed.may & unsure), Value.of(0.0), np.array(False), chosen)

    def _in_range(self, variable: Variable, formula: Expression | None, value: Value, mask: Mask) -> Truth:
        evaluator, table = self.evaluator, self.table
        fits = Truth(np.True_, np.True_)
        if variable.bounds:
            for end, order in zip(table.space.range(variable), (1, -1), strict=True):
                if not isinf(end):
                    left, right = (Value.of(end), value)[::order]
                    holds = evaluator.at_most(left, right, mask)
                    fits = table.aligned_truth(fits).both(holds)
            return fits
        codes = evaluator.features.codes(variable)
        if formula is not None and formula.op in CONDITIONS and {0, 1} <= set(codes):
            return fits
        for code in codes:
            differs = evaluator.equal(value, Value.of(code), mask).negated()
            fits = table.aligned_truth(fits).both(differs)
        return fits.negated()

    def _candidates(self, variable: Variable, chosen: dict[Variable, Value], mask: Mask) -> list[Value]:
        evaluator, table = self.evaluator, self.table
        if variable.bounds is None:
            return [Value.of(code) for code in evaluator.features.codes(variable)]
        ends = table.space.range(variable)
        found = [Value.of(0.0, {HUGE: np.sign(end)}) if isinf(end) else Value.of(end) for end in ends]
        if all(map(isinf, ends)):
            found.append(Value.of(0.0))
        for node in self.comparisons:
            if variable not in node.variables:
                continue
            nested = any(
                variable in c.variables and c.key in {n.key for n in nodes(node.args)} for c in self.comparisons
            )
            gaps = []
            if not nested and _future([node]) - chosen.keys() == {variable}:
                for trial in (Value.of(0.0), Value.of(0.0, {TINY: 1.0})):
                    evaluator.assume(self.query.policy, {**chosen, variable: trial})
                    gaps.append(evaluator.value(node.args[0] - node.args[1], mask))
            if not gaps or np.any(gaps[1].low.slopes.get(TINY, 0.0) != gaps[1].high.slopes.get(TINY, 0.0)):
                raise ModelError(
                    f"`{node}` is too involved for the continuous counterfactual {variable.name}. "
                    f"Define it by `{variable.name} == ...`, bound it by simple inequalities, or give it values=."
                )
            slope = np.asarray(gaps[1].low.slopes.get(TINY, 0.0))
            root = table.aligned(gaps[0]).times(np.where(slope == 0, 0.0, -1 / slope))
            found += [root, *(root.plus(Value.of(0.0, {TINY: side})) for side in (-1.0, 1.0))]
        return [value.plus(Value.of(0.0, {FREE: 1.0})) for value in found]


def _future(expressions: Sequence[Expression]) -> set[Variable]:
    return {v for expression in expressions for v in expression.variables if v.role == "counterfactual"}


def _definition(
    pending: list[tuple[str, Expression]], chosen: dict[Variable, Value]
) -> tuple[tuple[str, Expression], Variable, Expression] | None:
    """A condition `counterfactual == formula` whose formula is known by now."""
    for entry in pending:
        for side, formula in (entry[1].args, entry[1].args[::-1]) if entry[1].op == "eq" else ():
            is_new = side.op == "variable" and side.payload.role == "counterfactual" and side.payload not in chosen
            if is_new and not _future([formula]) - chosen.keys():
                return entry, side.payload, formula
    return None

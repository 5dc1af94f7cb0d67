"""What the declarations alone prove about a policy, for when there is no time to compile or to fit."""

from functools import reduce
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from policybounds.compiler.compiler import Compiler
from policybounds.compiler.evaluation.intervals import Interval
from policybounds.compiler.inspection import alike_operands
from policybounds.compiler.sample.features import compared
from policybounds.decisions.choice.quantities import Quantity
from policybounds.language.expressions import Expression, conjuncts
from policybounds.language.operators import ARITHMETIC, COMPARISONS, CONDITIONS

_ANY = Interval(-inf, inf)


class Enclosure:
    """The range of each expression under one policy, whatever the data and the state. Treating nobody costs nothing."""

    def __init__(self, compiler: Compiler, policy: np.ndarray) -> None:
        self._compiler, self._policy = compiler, policy
        self._known: dict[bytes, Interval] = {}
        self._definitions: dict[bytes, Expression] = {}
        for statement in compiler.model.section("counterfactual support"):
            for equality in (part for part in conjuncts(statement.body) if part.op == "eq"):
                for side, other in (equality.args, equality.args[::-1]):
                    if side.op == "variable" and side.payload.role == "counterfactual":
                        self._definitions.setdefault(side.key, other)

    def floor(self, quantity: Quantity) -> float:
        """A mean lies within the range of what it averages."""
        parts = (part.sign * self._range(part.term.integrand) for part in quantity.parts)
        return float(sum(part.low for part in parts) + quantity.constant)

    def _range(self, node: Expression) -> Interval:
        if node.key not in self._known:
            # Counterfactuals may define each other.
            self._known[node.key] = _ANY
            with np.errstate(all="ignore"):
                self._known[node.key] = self._enclosed(node)
        return self._known[node.key]

    def _enclosed(self, node: Expression) -> Interval:
        if node.op == "constant":
            return _around(self._compiler.features.code(node.payload))
        if node.op == "variable":
            return self._of_variable(node)
        operands = [self._range(arg) for arg in node.args]
        if node.op in ARITHMETIC:
            return reduce(ARITHMETIC[node.op], operands)
        if node.op in CONDITIONS:
            return _outcome(node.op, operands)
        if node.op in ("where", "select"):
            return self._of_options(node)
        return _ANY

    def _of_variable(self, node: Expression) -> Interval:
        variable = node.payload
        if variable.role == "policy":
            return _around(self._policy[self._compiler.policies.of(variable)])
        ends = variable.bounds or (-inf, inf)
        declared = _around(self._compiler.features.codes(variable) if variable.values else ends)
        defined = self._range(self._definitions[node.key]) if node.key in self._definitions else _ANY
        return Interval(np.maximum(declared.low, defined.low), np.minimum(declared.high, defined.high))

    def _of_options(self, node: Expression) -> Interval:
        index, options = self._range(node.args[0]), alike_operands(node)[-1]
        keys = [1, 0] if node.op == "where" else [self._range(key).low for key in alike_operands(node)[0][1:]]
        possible = [option for key, option in zip(keys, options, strict=True) if index.low <= key <= index.high]
        ranges = [self._range(option) for option in possible or options]
        return _around([end for own in ranges for end in (own.low, own.high)])


def _outcome(op: str, operands: list[Interval]) -> Interval:
    """Of a condition: known if its operands are, or if one of them settles it."""
    known = [operand.low for operand in operands if operand.low == operand.high]
    if (op == "and" and 0 in known) or (op == "or" and 1 in known):
        return _around(float(op == "or"))
    if len(known) < len(operands):
        return Interval(0.0, 1.0)
    if op in COMPARISONS:
        return _around(float(compared(op, *known)))
    return _around(float(not known[0] if op == "not" else op == "and"))


def _around(values: ArrayLike) -> Interval:
    return Interval(np.min(values), np.max(values))

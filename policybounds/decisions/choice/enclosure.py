"""What the declarations alone prove about a policy, for when there is no time to compile or to fit."""

from collections import Counter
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
        supports = compiler.model.section("counterfactual support")
        self._limits = [part for own in supports for part in conjuncts(own.body) if part.op in COMPARISONS]

    def floor(self, quantity: Quantity) -> float:
        """A mean lies within the range of what it averages."""
        parts = ((part.sign, self._range(part.term.integrand)) for part in quantity.parts)
        return float(sum(own.low if sign > 0 else -own.high for sign, own in parts) + quantity.constant)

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
        if node.op == "add":
            return self._of_sum(node)
        operands = [self._range(arg) for arg in node.args]
        if node.op in ARITHMETIC:
            return reduce(ARITHMETIC[node.op], operands)
        if node.op in CONDITIONS:
            return _outcome(node.op, operands)
        if node.op in ("where", "select"):
            ranges = map(self._range, self._possible_options(node))
            return _around([end for own in ranges for end in (own.low, own.high)])
        return _ANY

    def _of_variable(self, node: Expression) -> Interval:
        variable = node.payload
        if variable.role == "policy":
            return _around(self._policy[self._compiler.policies.of(variable)])
        ends = variable.bounds or (-inf, inf)
        declared = _around(self._compiler.features.codes(variable) if variable.values else ends)
        low, high = declared.low, declared.high
        for limit in self._limits if variable.role == "counterfactual" else ():
            left, right = limit.args
            if left.key == node.key or (limit.op == "eq" and right.key == node.key):
                high = min(high, self._range(right if left.key == node.key else left).high)
            if right.key == node.key or (limit.op == "eq" and left.key == node.key):
                low = max(low, self._range(left if right.key == node.key else right).low)
        return Interval(low, high)

    def _of_sum(self, node: Expression) -> Interval:
        """Like terms cancel first, as in the gain `where(treat, y1, y0) - y0` of treating nobody."""
        factors, terms = Counter[bytes](), {}
        for term in node.args:
            is_negated = term.op == "mul" and term.args[0].op == "constant" and term.args[0].payload == -1
            inner = term.args[1] if is_negated else term
            if inner.op in ("where", "select") and len(options := self._possible_options(inner)) == 1:
                inner = options[0]
            factors[inner.key] += -1 if is_negated else 1
            terms[inner.key] = inner
        return reduce(np.add, (float(factor) * self._range(terms[key]) for key, factor in factors.items()))

    def _possible_options(self, node: Expression) -> list[Expression]:
        index, options = self._range(node.args[0]), alike_operands(node)[-1]
        keys = [1, 0] if node.op == "where" else [self._range(key).low for key in alike_operands(node)[0][1:]]
        possible = [option for key, option in zip(keys, options, strict=True) if index.low <= key <= index.high]
        return possible or list(options)


def _outcome(op: str, operands: list[Interval]) -> Interval:
    """Of a condition: known if its operands are, or if one of them settles it."""
    known = [operand.low for operand in operands if operand.low == operand.high]
    if (op == "and" and 0 in known) or (op == "or" and 1 in known):
        return _around(float(op == "or"))
    if len(known) < len(operands) or (op not in COMPARISONS and not np.isin(known, [0, 1]).all()):
        return Interval(0.0, 1.0)
    if op in COMPARISONS:
        return _around(float(compared(op, *known)))
    return _around(float(not known[0] if op == "not" else op == "and"))


def _around(values: ArrayLike) -> Interval:
    return Interval(np.min(values), np.max(values))

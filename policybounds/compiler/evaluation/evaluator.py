"""Expressions, evaluated on a table. Whatever is left open about θ widens the value into an enclosure."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from policybounds.compiler.evaluation.affine import Affine, Symbol, Truth, Value, pick
from policybounds.compiler.evaluation.intervals import Interval
from policybounds.compiler.evaluation.splines import basis
from policybounds.compiler.evaluation.table import Mask, Table
from policybounds.compiler.geometry.symbols import NotAffine
from policybounds.compiler.inspection import alike_operands
from policybounds.compiler.sample.features import compared
from policybounds.compiler.sample.slots import Slots
from policybounds.errors import ModelError
from policybounds.language.expressions import Expression, Variable
from policybounds.language.operators import ARITHMETIC, CONDITIONS


class Evaluator:
    """Values and truths of expressions, on the masked rows. Results are aligned with the table when returned.

    Parameters
    ----------
    boxed : the parameters that are read as intervals, not as symbols.
    policies : the layout of the policy vector.
    """

    def __init__(self, table: Table, boxed: Collection[Variable], policies: Slots) -> None:
        self.table, self.boxed, self.policies = table, boxed, policies
        self.symbols, self.cells = table.symbols, table.symbols.cells
        self.features = self.cells.features
        self.boxed_reads = np.zeros(len(self.symbols.slots), dtype=bool)
        self.opaque: set[str] = set()
        self._policy: tuple[np.ndarray, np.ndarray] = (np.zeros(0), np.zeros(0))
        self._counterfactuals: dict[Variable, Value] = {}
        self._memo: dict[bytes, tuple[Mask, Any]] = {}
        self._scenario_memo: dict[bytes, tuple[Mask, Any]] = {}

    def keep(self, rows: np.ndarray) -> None:
        self.table.keep(rows)
        self._memo.clear()

    def assume(self, policy: tuple[np.ndarray, np.ndarray], counterfactuals: dict[Variable, Value]) -> None:
        """Set the policy, as the two ends of each slot, and the counterfactuals."""
        self._policy, self._counterfactuals = policy, counterfactuals
        self._scenario_memo.clear()

    def value(self, node: Expression, mask: Mask = None) -> Value:
        if node.op == "constant":
            return Value.of(self.features.code(node.payload))
        if node.op in CONDITIONS:
            truth = self.truth(node, mask)
            return Value.between(truth.sure * 1.0, truth.may * 1.0)
        return self.table.aligned(self._remembered(node, mask, self._value))

    def truth(self, node: Expression, mask: Mask = None) -> Truth:
        if node.is_data:
            if node.key in self.cells.position:
                self.features.truth(node)
            holds = self.features.truth(node)[self.cells.member][self.table.cell]
            return Truth(holds, holds)
        if node.op in CONDITIONS:
            return self.table.aligned_truth(self._remembered(node, mask, self._truth))
        low, high = self._numbers(self.value(node, mask), mask, node)
        self._refuse(
            mask, (low == high) & (low != 0) & (low != 1), node, "is used as a condition, so it must be 0 or 1"
        )
        return Truth(low > 0, high >= 1)

    def make_discrete(self, features: Sequence[Expression]) -> None:
        if continuous := [feature for feature in features if feature.key in self.cells.position]:
            raise NotAffine(features=continuous)

    def ranges(self, nodes: Sequence[Expression]) -> list[tuple[float, float]]:
        """The ends of expressions that are the same in every row."""
        ends = (self._numbers(self.value(node), None, node) for node in nodes)
        return [(float(low.min(initial=np.inf)), float(high.max(initial=-np.inf))) for low, high in ends]

    def at_most(self, left: Value, right: Value, mask: Mask, strict: bool = False, ties: bool = True) -> Truth:
        table = self.table
        gap = table.aligned(left).minus(table.aligned(right))
        upper = table.at_most_zero(gap.high, mask, strict, ties)
        if gap.is_exact:
            return upper
        lower = table.at_most_zero(gap.low, table.within(mask, ~upper.sure), strict, ties)
        sure = table.align(upper.sure)
        return Truth(sure, sure | lower.may)

    def equal(self, left: Value, right: Value, mask: Mask) -> Truth:
        below = self.at_most(left, right, mask)
        above = self.at_most(right, left, self.table.within(mask, below.may))
        return self.table.aligned_truth(below).both(above)

    def _remembered(self, node: Expression, mask: Mask, compute: Any) -> Any:
        memo = self._scenario_memo if node.roles & {"policy", "counterfactual"} else self._memo
        if node.key not in memo or not (memo[node.key][0] is None or memo[node.key][0] is mask):
            memo[node.key] = mask, compute(node, mask)
        return memo[node.key][1]

    def _truth(self, node: Expression, mask: Mask) -> Truth:
        table = self.table
        if node.op == "not":
            return self.truth(node.args[0], mask).negated()
        if node.op in ("and", "or"):
            result = Truth(np.True_, np.True_)
            for arg in node.args:
                if (rows := table.within(mask, result.may)) is not None and not rows.any():
                    break
                part = self.truth(arg, rows)
                result = table.aligned_truth(result).both(part if node.op == "and" else part.negated())
            return result if node.op == "and" else result.negated()
        left, right = self._comparable(node.args, mask)
        if not (left.symbols or right.symbols) and left.is_exact and right.is_exact:
            a, b = table.align(left.low.constant), right.low.constant
            holds = compared(node.op, a, b)
            return Truth(holds, holds)
        return self.equal(left, right, mask) if node.op == "eq" else self.at_most(left, right, mask, node.op == "lt")

    def _comparable(self, operands: Sequence[Expression], mask: Mask) -> list[Value]:
        values = [self.value(operand, mask) for operand in operands]
        recoded = self.features.comparable(operands, [value.low.constant for value in values])
        return [
            value if new is value.low.constant else Value.of(new) for value, new in zip(values, recoded, strict=True)
        ]

    def _value(self, node: Expression, mask: Mask) -> Value:
        table, op, args = self.table, node.op, node.args
        if node.is_data:
            if node.key in self.cells.position:
                return Value.of(0.0, {Symbol("feature", self.cells.position[node.key]): 1.0})
            return Value.of(self.cells.value(node)[table.cell])
        if op == "variable":
            return self._variable(node, mask)
        if op == "spline":
            return self._spline(node, mask)
        if op == "where":
            test = self.truth(args[0], mask)
            return self._choose([test.may, ~test.sure], args[1:], mask)
        if op == "select":
            keyed, options = alike_operands(node)
            index, *keys = self._comparable(keyed, mask)
            chances = [self.equal(index, key, mask).may for key in keys]
            known = np.logical_or.reduce([table.full(chance) for chance in chances])
            self._refuse(mask, ~known, args[0], f"must pick one of the {len(options)} options of {node}")
            return self._choose(chances, options, mask)
        values = [self.value(arg, mask) for arg in args]
        values = [table.aligned(value) for value in values]
        if op == "add":
            total = values[0]
            for value in values[1:]:
                total = total.plus(value)
            return total
        if op in ("maximum", "minimum") and (values[0].symbols or values[1].symbols):
            left, right = values if op == "maximum" else values[::-1]
            rising = self.at_most(left, right, mask, ties=False)
            return self._choose([rising.may, ~rising.sure], values[::-1], mask)
        if op == "mul":
            return self._product(values[0], values[1], mask, node)
        if op == "div":
            return self._product(values[0], self._function(node, [Value.of(1.0), values[1]], mask), mask, node)
        return self._function(node, values, mask)

    def _variable(self, node: Expression, mask: Mask) -> Value:
        table, variable = self.table, node.payload
        if variable.role == "counterfactual":
            return self._counterfactuals[variable]
        if variable.role == "latent":
            if variable.values:
                return Value.of(self.features.codes(variable)[table.expand(variable, mask)])
            return Value.of(0.0, {Symbol("latent", table.space.latents.index(variable)): 1.0})
        layout = self.policies if variable.role == "policy" else self.symbols.slots
        lower, upper = (
            self._policy if variable.role == "policy" else (self.symbols.domain.lower, self.symbols.domain.upper)
        )
        levels = [self._numbers(self.value(arg, mask), mask, arg) for arg in node.args]
        slots = layout.locate(node, [table.full(low) for low, _ in levels], len(table))
        if variable.role == "policy" and not levels:
            (slot,) = np.arange(len(lower))[layout.of(variable)]
            return Value.between(lower[slot], upper[slot])
        free = lower[slots] < upper[slots]
        if variable.role == "policy" or variable in self.boxed or not free.any():
            value = Value.between(lower[slots], upper[slots])
            if variable.role == "parameter":
                self.boxed_reads[slots[free]] = True
        else:
            value = Value.of(np.where(free, 0.0, lower[slots]), {table.reading(slots): free * 1.0})
        for low, high in levels:
            if np.any(unknown := table.full(low != high)):
                own = layout.of(variable)
                value = pick(unknown, Value.between(lower[own].min(), upper[own].max()), value)
        return value

    def _spline(self, node: Expression, mask: Mask) -> Value:
        table, layout, function = self.table, self.symbols.slots, node.payload
        ends = [self._numbers(self.value(arg, mask), mask, arg) for arg in node.args]
        (point, point_end), *_ = ends = [(table.full(low), table.full(high)) for low, high in ends]
        if function in self.boxed or (point != point_end).any():
            raise ModelError(
                f'"{table.statement}" must be affine in the function {function.name}, and read it at single points.'
            )
        self._refuse(
            mask,
            (point < -1e-12) | (point > 1 + 1e-12),
            node.args[0],
            f"is a point of {function.name}, so it must lie in [0, 1]",
        )
        first = layout.locate(node, [low for low, _ in ends[2:]], len(table))
        weights = basis(layout.breaks[function], function.degree, np.clip(point, 0, 1), bool(node.args[1].payload))
        return Value.of(0.0, {table.reading(first + k): weights[:, k] for k in np.flatnonzero(weights.any(axis=0))})

    def _choose(self, chances: Sequence[Any], options: Sequence[Expression | Value], mask: Mask) -> Value:
        """The option that applies in each row; where several may, an enclosure of them."""
        table, result = self.table, Value.of(0.0)
        taken: Mask = None
        for chance, option in zip(chances, options, strict=True):
            rows = table.within(mask, chance)
            if rows is not None and not rows.any():
                continue
            value = table.aligned(option) if isinstance(option, Value) else self.value(option, rows)
            rows = table.full(True if rows is None else rows)
            if taken is None:
                result, taken = value, rows
                continue
            result, taken = table.aligned(result), table.align(taken)
            if (shared := rows & taken).any():
                value = pick(shared, self._hull(result, value), value)
            result, taken = pick(rows, value, result), taken | rows
        return result

    def _hull(self, a: Value, b: Value) -> Value:
        ends = []
        for highest, first, second in ((False, a.low, b.low), (True, a.high, b.high)):
            common = Affine(0.0, first.zip(second, lambda x, y: np.where(x == y, x, 0.0)).slopes)
            rests = (self.table.extreme(end.plus(common.times(-1.0)), highest) for end in (first, second))
            ends.append(Affine((np.maximum if highest else np.minimum)(*rests), common.slopes))
        return Value(*ends)

    def _product(self, a: Value, b: Value, mask: Mask, node: Expression) -> Value:
        table = self.table
        a, b = (self._pruned(value, mask) for value in (a, b))
        if a.symbols and b.symbols:
            self._not_affine(a.symbols | b.symbols, node)
        factor, other = (b, a) if a.symbols or (b.is_exact and not b.symbols) else (a, b)
        if factor.is_exact:
            return other.times(factor.low.constant)
        if (parameters := {s for s in other.symbols if s.kind == "parameter"}) and self.symbols.is_settled:
            self._not_affine(parameters, node)
        if not (by_sign := other.is_exact and other.symbols and not parameters):
            sign = Truth(np.False_, np.True_)
        else:
            # Which end of the factor gives the lower product depends on the sign of the other.
            varies = table.within(mask, factor.low.constant != factor.high.constant)
            sign = self.at_most(Value.of(0.0), other, varies, ties=False)
            factor, other = table.aligned(factor), table.aligned(other)
        low, high = factor.low.constant, factor.high.constant
        box = Interval(low, high) * Interval(table.extreme(other.low, False), table.extreme(other.high, True))
        enclosed = Value.between(box.low, box.high)
        if not by_sign:
            return enclosed
        ends = (other.low.times(np.where(sign.sure, *pair)) for pair in ((low, high), (high, low)))
        return pick(((sign.sure == sign.may) | (low == high)) & np.isfinite(high - low), Value(*ends), enclosed)

    def _function(self, node: Expression, values: Sequence[Value], mask: Mask) -> Value:
        """A function that is not affine in any argument."""
        table, rows = self.table, self.table.rows(mask)
        ends = [[table.full(end)[rows] for end in self._numbers(value, mask, node)] for value in values]
        exact = np.logical_and.reduce([np.ones(len(rows), dtype=bool), *(low == high for low, high in ends)])
        low, high = np.zeros(len(table)), np.zeros(len(table))
        function = node.payload if node.op == "apply" else ARITHMETIC[node.op]

        def arguments(part: np.ndarray) -> list[Any]:
            plain = [
                self.features.decode(arg, a[part]) if node.op == "apply" and (a == b)[part].all() else a[part]
                for arg, (a, b) in zip(node.args, ends, strict=True)
            ]
            return [
                p if (a == b)[part].all() else Interval(a[part], b[part]) for p, (a, b) in zip(plain, ends, strict=True)
            ]

        if exact.any():
            if node.op == "apply":
                points = self.features.call(node, int(exact.sum()), arguments(exact))
            else:
                points = function(*arguments(exact))
            if points.dtype.kind not in "biuf":
                raise ModelError(f"{node} must return numbers, since it depends on more than the data.")
            low[rows[exact]] = high[rows[exact]] = points
            if "parameter" not in node.roles:
                self._refuse(mask, ~np.isfinite(low), node, "must be a finite number")
            low, high = np.where(np.isfinite(low), low, -np.inf), np.where(np.isfinite(high), high, np.inf)
        if not exact.all():
            low[rows[~exact]], high[rows[~exact]] = -np.inf, np.inf
            # A function that cannot take intervals may have any value, for all that can be proven.
            box = None
            with suppress(TypeError, ValueError, AttributeError, IndexError):
                box = function(*arguments(~exact))
            if isinstance(box, Interval):
                low[rows[~exact]], high[rows[~exact]] = box.low, box.high
            else:
                self.opaque.add(str(node))
        return Value.between(low, high)

    def _pruned(self, value: Value, mask: Mask) -> Value:
        """Without the symbols whose slope is zero on all masked rows."""
        wanted = True if mask is None else self.table.align(mask)
        return value.each(
            lambda a: Affine(a.constant, {s: k for s, k in a.slopes.items() if np.any((k != 0) & wanted)})
        )

    def _numbers(self, value: Value, mask: Mask, node: Expression) -> tuple[Any, Any]:
        if symbols := self._pruned(value, mask).symbols:
            self._not_affine(symbols, node)
        return np.asarray(value.low.constant), np.asarray(value.high.constant)

    def _not_affine(self, symbols: set[Symbol], node: Expression) -> NoReturn:
        if features := [self.cells.continuous[s.number] for s in symbols if s.kind == "feature"]:
            raise NotAffine(features=features)
        if owners := [self.symbols.slots.owner[self.table.slots(s)[0]] for s in symbols if s.kind == "parameter"]:
            raise NotAffine(parameters=owners)
        raise ModelError(
            f'In "{self.table.statement}", {node} is not piecewise linear in the continuous variables.\n'
            "They may be added, compared, and multiplied by data, finite variables and parameters. "
            "For anything else, give them values=, or use pb.bins."
        )

    def _refuse(self, mask: Mask, bad: Any, node: Expression, rule: str) -> None:
        table = self.table
        if len(rows := table.rows(table.within(mask, bad))):
            where = f'in "{table.statement}", {node} {rule}'
            if "observed" in node.roles:
                self.features.fail(np.isin(self.cells.of_row, table.cell[rows]), f"break a rule: {where}. Recode them.")
            raise ModelError(f"{where[0].upper()}{where[1:]}, but can take another value.")

"""The values of expressions on a table's rows: affine functions of symbols, or enclosures between two of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from policybounds.compiler.arrays import added, product, snapped


class Symbol(NamedTuple):
    """A continuous latent, a continuous feature, or one reading of a parameter, by its number."""

    kind: str
    number: int = 0


# These two stand in for a continuous counterfactual just beside a threshold, or beyond all thresholds.
TINY, HUGE = Symbol("tiny"), Symbol("huge")
# Worth zero. It marks a continuous counterfactual as a variable, so that using it nonlinearly is noticed.
FREE = Symbol("free")


class Affine(NamedTuple):
    """constant + Σ slope·symbol. Each entry is one number, or one for each row."""

    constant: Any
    slopes: dict[Symbol, Any]

    def map(self, function: Callable[[Any], Any]) -> Affine:
        return Affine(function(self.constant), {symbol: function(slope) for symbol, slope in self.slopes.items()})

    def zip(self, other: Affine, function: Callable[[Any, Any], Any]) -> Affine:
        symbols = {**self.slopes, **other.slopes}
        slopes = {symbol: function(self.slopes.get(symbol, 0.0), other.slopes.get(symbol, 0.0)) for symbol in symbols}
        return Affine(function(self.constant, other.constant), slopes)

    def plus(self, other: Affine) -> Affine:
        slopes = {**self.slopes, **other.slopes}
        slopes.update({s: _sum(self.slopes[s], other.slopes[s]) for s in self.slopes.keys() & other.slopes.keys()})
        return Affine(_sum(self.constant, other.constant), slopes)

    def times(self, factor: Any) -> Affine:
        return self.map(lambda entry: product(entry, factor))


class Value(NamedTuple):
    """An expression lies between `low` and `high`. They are one object unless something about θ is left open."""

    low: Affine
    high: Affine

    @classmethod
    def of(cls, constant: Any, slopes: dict[Symbol, Any] | None = None) -> Value:
        affine = Affine(constant, slopes or {})
        return cls(affine, affine)

    @classmethod
    def between(cls, low: Any, high: Any) -> Value:
        return cls.of(low) if low is high or np.all(low == high) else cls(Affine(low, {}), Affine(high, {}))

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    @property
    def symbols(self) -> set[Symbol]:
        return {*self.low.slopes, *self.high.slopes}

    def each(self, function: Callable[..., Affine], *others: Value) -> Value:
        """A function that rises in its arguments, applied to both ends."""
        low = function(self.low, *(other.low for other in others))
        exact = self.is_exact and all(other.is_exact for other in others)
        return Value(low, low if exact else function(self.high, *(other.high for other in others)))

    def plus(self, other: Value) -> Value:
        return self.each(Affine.plus, other)

    def minus(self, other: Value) -> Value:
        return self.plus(other.times(-1.0))

    def times(self, factor: Any) -> Value:
        scaled = self.each(lambda affine: affine.times(factor))
        return scaled if scaled.is_exact else pick(factor >= 0, scaled, Value(scaled.high, scaled.low))


def pick(condition: Any, if_true: Value, if_false: Value) -> Value:
    return if_true.each(lambda a, b: a.zip(b, lambda x, y: np.where(condition, x, y)), if_false)


class Truth(NamedTuple):
    """Where a condition surely holds, and where it may."""

    sure: Any
    may: Any

    def negated(self) -> Truth:
        return Truth(np.logical_not(self.may), np.logical_not(self.sure))

    def both(self, other: Truth) -> Truth:
        return Truth(self.sure & other.sure, self.may & other.may)


def _sum(a: Any, b: Any) -> Any:
    if isinstance(a, float) and a == 0:
        return b
    return a if isinstance(b, float) and b == 0 else snapped(added(a, b), np.abs(a))

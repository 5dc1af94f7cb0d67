"""Interval arithmetic, which encloses a nonlinear function over a box of parameters."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from policybounds.compiler.arrays import product


class Interval(NDArrayOperatorsMixin):
    """Arrays of intervals. NumPy's operators and common ufuncs enclose their result; anything else is a TypeError."""

    def __init__(self, low: Any, high: Any) -> None:
        # Where an end is undefined or overflows, nothing is known.
        self.low, self.high = np.where(low < np.inf, low, -np.inf), np.where(high > -np.inf, high, np.inf)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Interval:
        rule = _rules().get(ufunc)
        if rule is None or method != "__call__" or options:
            return NotImplemented
        return rule(*(value if isinstance(value, Interval) else Interval(value, value) for value in inputs))

    def clip(self, low: Any, high: Any, **_: Any) -> Any:
        """What np.clip calls."""
        return np.minimum(np.maximum(self, -np.inf if low is None else low), np.inf if high is None else high)

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("An interval is not an array.")

    def __bool__(self) -> NoReturn:
        raise TypeError("An interval has no truth value.")


def _multiply(a: Interval, b: Interval) -> Interval:
    corners = [product(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return Interval(reduce(np.minimum, corners), reduce(np.maximum, corners))


def _reciprocal(a: Interval) -> Interval:
    positive, negative = (a.low >= 0) & (a.high > 0), (a.high <= 0) & (a.low < 0)
    low = np.where(positive | (a.high < 0), 1 / a.high, -np.inf)
    return Interval(low, np.where(negative | (a.low > 0), 1 / a.low, np.inf))


def _absolute(a: Interval) -> Interval:
    return Interval(np.maximum(0, np.maximum(a.low, -a.high)), np.maximum(-a.low, a.high))


def _power(base: Interval, exponent: Interval) -> Interval:
    whole = (exponent.low == exponent.high) & (exponent.low == np.round(exponent.low))
    size, count = _absolute(base), np.abs(exponent.low)
    even = count % 2 == 0
    raised = Interval(
        *(np.float_power(np.where(even, a, b), count) for a, b in ((size.low, base.low), (size.high, base.high)))
    )
    inverse = _reciprocal(raised)
    logarithm = _multiply(exponent, Interval(np.log(np.maximum(base.low, 0)), np.log(base.high)))
    defined = base.low >= 0
    general = np.where(defined, np.exp(logarithm.low), -np.inf), np.where(defined, np.exp(logarithm.high), np.inf)
    negative = exponent.low < 0
    return Interval(
        np.where(whole, np.where(negative, inverse.low, raised.low), general[0]),
        np.where(whole, np.where(negative, inverse.high, raised.high), general[1]),
    )


def _sine(a: Interval) -> Interval:
    ends = np.sin(a.low), np.sin(a.high)
    passes = [
        np.floor((a.high - at) / (2 * np.pi)) >= np.ceil((a.low - at) / (2 * np.pi)) for at in (-np.pi / 2, np.pi / 2)
    ]
    return Interval(np.where(passes[0], -1, np.minimum(*ends)), np.where(passes[1], 1, np.maximum(*ends)))


def _rising(function: Callable[..., Any]) -> Callable[..., Interval]:
    return lambda *args: Interval(function(*(a.low for a in args)), function(*(a.high for a in args)))


@cache
def _rules() -> dict[Any, Callable[..., Interval]]:
    from scipy import special  # slow to import, and most models never get here

    rising = [np.add, np.positive, np.maximum, np.minimum, np.logaddexp, np.exp, np.exp2, np.expm1, np.log, np.log2]
    rising += [
        np.log10,
        np.log1p,
        np.sqrt,
        np.cbrt,
        np.tanh,
        np.sinh,
        np.arctan,
        np.arcsinh,
        np.floor,
        np.ceil,
        np.sign,
    ]
    rising += [special.expit, special.logit, special.ndtr, special.ndtri, special.log_ndtr, special.erf]
    return {
        **{function: _rising(function) for function in rising},
        np.negative: lambda a: Interval(-a.high, -a.low),
        np.subtract: lambda a, b: Interval(a.low - b.high, a.high - b.low),
        np.multiply: _multiply,
        np.divide: lambda a, b: _multiply(a, _reciprocal(b)),
        np.reciprocal: _reciprocal,
        np.absolute: _absolute,
        np.square: lambda a: _power(a, Interval(2.0, 2.0)),
        np.power: _power,
        np.float_power: _power,
        np.sin: _sine,
        np.cos: lambda a: _sine(Interval(a.low + np.pi / 2, a.high + np.pi / 2)),
    }

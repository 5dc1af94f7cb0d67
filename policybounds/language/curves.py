"""Function-valued parameters on [0, 1], such as marginal treatment responses, and restrictions on their shape."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from policybounds.errors import ModelError
from policybounds.language.expressions import Expression, Variable, as_expression
from policybounds.language.moments import Restriction
from policybounds.language.symbolic import Symbolic


class Curve(Symbolic):
    """t ↦ offset + Σ weight·f(t), where each f comes from `Model.function`.

    Curves add and subtract, also with data and parameters, and are multiplied by numbers and data. Comparing one by <=
    or >= restricts it at every t.

    Examples
    --------
    >>> import policybounds as pb
    >>> m = pb.Model()
    >>> response = m.function("response", degree=2)
    >>> m.moment(response >= 0, pb.decreasing(response), name="shape")
    >>> m.objective(response.integral(0, 0.5))
    """

    def __init__(self, terms: tuple[tuple[Expression, Variable], ...] = (), offset: Any = 0) -> None:
        self.terms, self.offset = terms, as_expression(offset)
        for part in (self.offset, *(weight for weight, _ in terms)):
            if part.roles - {"observed", "parameter"}:
                raise ModelError(f"A function combines with numbers, data and parameters only, but got {part}.")

    def __call__(self, point: Any) -> Expression:
        """The value at a point of [0, 1]: a number, or an expression of data and policies."""
        return self._sum(point, integrated=False) + self.offset

    def integral(self, start: Any = 0, stop: Any = 1) -> Expression:
        """The integral between two points of [0, 1]."""
        width = as_expression(stop) - start
        return self._sum(stop, integrated=True) - self._sum(start, integrated=True) + self.offset * width

    def _sum(self, point: Any, integrated: bool) -> Expression:
        at = as_expression(point)
        if at.roles - {"observed", "policy"} or at.kind == "text":
            raise ModelError(f"A function is read at numbers, data or policies, but got {at}. Integrate a latent out.")
        values = (w * Expression("spline", [at, as_expression(integrated), *f.by], f) for w, f in self.terms)
        return as_expression(sum(values))

    def __add__(self, other: Any) -> Curve:
        other = other if isinstance(other, Curve) else Curve(offset=other)
        return Curve(self.terms + other.terms, self.offset + other.offset)

    __radd__ = __add__

    def __mul__(self, factor: Any) -> Curve:
        if isinstance(factor, Curve) or as_expression(factor).roles - {"observed"}:
            raise ModelError("A function can be multiplied by numbers and data only.")
        return Curve(tuple((weight * factor, f) for weight, f in self.terms), self.offset * factor)

    __rmul__ = __mul__

    def __neg__(self) -> Curve:
        return self * -1

    def __sub__(self, other: Any) -> Curve:
        return self + -other

    def __rsub__(self, other: Any) -> Curve:
        return -self + other

    def __ge__(self, other: Any) -> Shape:
        return nonnegative(self - other)

    def __le__(self, other: Any) -> Shape:
        return nonnegative(other - self)

    def __repr__(self) -> str:
        return f"a curve in {', '.join(f.name for _, f in self.terms)}"


@dataclass(frozen=True, eq=False)
class Shape(Restriction):
    """The curve never falls, or is never negative: for every row of the data."""

    curve: Curve
    rising: bool
    pointwise: bool

    def expressions(self) -> tuple[Expression, ...]:
        return (self.curve(0),)


def nonnegative(curve: Curve, on: str = "points") -> Shape:
    """The curve is nowhere negative. With on="coefficients", nor are its Bernstein coefficients, which says more."""
    return _shape(curve, False, on)


def increasing(curve: Curve, on: str = "points") -> Shape:
    """The curve nowhere falls. With on="coefficients", nor do its Bernstein coefficients, which says more."""
    return _shape(curve, True, on)


def decreasing(curve: Curve, on: str = "points") -> Shape:
    """The curve nowhere rises. With on="coefficients", nor do its Bernstein coefficients, which says more."""
    return _shape(-curve if isinstance(curve, Curve) else curve, True, on)


def _shape(curve: Curve, rising: bool, on: str) -> Shape:
    if not isinstance(curve, Curve):
        raise ModelError(f"A shape restriction takes a function from m.function(...), but got {curve}.")
    if on not in ("points", "coefficients"):
        raise ModelError(f'on= is "points" or "coefficients", but got {on!r}.')
    return Shape(curve, rising, on == "points")

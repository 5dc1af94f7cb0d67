"""Means, and the restrictions on distributions that a model can state (the paper's m_j)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NoReturn

from policybounds.errors import ModelError
from policybounds.language.expressions import Expression, Variable, as_expression, as_expressions, operation
from policybounds.language.laws import Law, as_law
from policybounds.language.symbolic import Symbolic


@dataclass(frozen=True, eq=False)
class Term:
    """E[integrand | given, where]: one number for each observed level of `given`."""

    integrand: Expression
    given: tuple[Expression, ...] = ()
    where: Expression | None = None

    def expressions(self) -> tuple[Expression, ...]:
        return (self.integrand, *self.given, *(() if self.where is None else (self.where,)))

    def __repr__(self) -> str:
        conditions = ", ".join(map(str, self.expressions()[1:]))
        return f"E[{self.integrand}{' | ' if conditions else ''}{conditions}]"


class Mean(Symbolic):
    """A sum of means, plus an expression of parameters. Compare it by <=, >= or == to get a moment."""

    def __init__(self, terms: tuple[Term, ...] = (), offset: Any = 0) -> None:
        self.terms, self.offset = terms, _outside_a_mean(offset)

    @property
    def levels(self) -> tuple[Expression, ...]:
        """The columns that it has a value for each level of."""
        columns = [*(column for term in self.terms for column in term.given), *levels_read(self.offset)]
        return tuple({column.key: column for column in columns}.values())

    def __add__(self, other: Any) -> Mean:
        if hasattr(other, "multiples"):  # a formula: its own operators take over
            return NotImplemented
        other = other if isinstance(other, Mean) else Mean(offset=other)
        offsets = [mean.offset for mean in (self, other) if not is_zero(mean.offset)]
        return Mean(self.terms + other.terms, sum(offsets))

    __radd__ = __add__

    def __mul__(self, factor: Any) -> Mean:
        if isinstance(factor, Mean):
            raise ModelError("Means combine linearly only. For a product, declare a parameter equal to one of them.")
        factor = _outside_a_mean(factor)
        for column in levels_read(factor):
            if not all(column.key in {level.key for level in term.given} for term in self.terms):
                raise ModelError(f"{factor} varies with {column}, so it multiplies only means with given={column}.")
        terms = tuple(replace(term, integrand=factor * term.integrand) for term in self.terms)
        return Mean(terms, 0 if is_zero(self.offset) else factor * self.offset)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Any:
        if hasattr(divisor, "multiples"):
            return NotImplemented
        if not isinstance(divisor, Mean):
            return self * (1 / as_expression(divisor))
        from policybounds.language.formulas import ratio  # which is built on means

        return ratio(self, divisor)

    def __rtruediv__(self, numerator: Any) -> Any:
        return Mean(offset=numerator) / self

    def __neg__(self) -> Mean:
        return self * -1

    def __sub__(self, other: Any) -> Mean:
        return self + -(other if isinstance(other, Mean) or hasattr(other, "multiples") else as_expression(other))

    def __rsub__(self, other: Any) -> Mean:
        return -self + other

    def __le__(self, other: Any) -> Moment:
        return _compared(self - other, equality=False)

    def __ge__(self, other: Any) -> Moment:
        return replace(_compared(-self + other, equality=False), is_floor=True)

    def __eq__(self, other: Any) -> Moment:  # type: ignore[override]
        return _compared(self - other, equality=True)

    def __lt__(self, other: Any) -> NoReturn:
        raise ModelError(f"Compare the mean {self} by <=, >= or ==. Bounds cannot tell a strict inequality from these.")

    def __abs__(self, *_: Any) -> NoReturn:
        raise ModelError(
            f"Means such as {self} combine linearly only. For abs(mean) <= c, state mean <= c and -c <= mean. "
            "For anything else, declare a parameter equal to the mean."
        )

    __round__ = __mod__ = __floordiv__ = __pow__ = __rpow__ = __abs__
    __gt__ = __lt__
    __ne__ = __lt__

    def __repr__(self) -> str:
        parts = [*map(str, self.terms), *([] if is_zero(self.offset) else [str(self.offset)])]
        return " + ".join(parts).replace("+ -", "- ") or "0"


class Restriction:
    """What `Model.moment` takes."""

    def expressions(self) -> tuple[Expression, ...]:
        raise NotImplementedError

    def __bool__(self) -> NoReturn:
        raise ModelError(
            f"`{self}` has no truth value, so `if`, `and` and `a <= pb.E(u) <= b` cannot use it.\n"
            "Give each moment separately: m.moment(a <= pb.E(u), pb.E(u) <= b)."
        )


@dataclass(frozen=True, eq=False)
class Moment(Restriction):
    """mean <= 0, or mean == 0."""

    mean: Mean
    equality: bool
    is_partial: bool = False
    """Whether it is one of some consequences that stand for a stronger assumption, so that no bound is sharp."""
    is_floor: bool = False
    """Whether it was written with >=, so that `mean` is the negative of what the user wrote."""

    def expressions(self) -> tuple[Expression, ...]:
        return (*(part for term in self.mean.terms for part in term.expressions()), self.mean.offset)

    def __repr__(self) -> str:
        return f"{self.mean} {'==' if self.equality else '<='} 0"


@dataclass(frozen=True, eq=False)
class Independence(Restriction):
    """The latents are jointly independent of `of`, given `given`; with a `law`, that is their distribution."""

    latents: tuple[Expression, ...]
    of: tuple[Expression, ...]
    given: tuple[Expression, ...] = ()
    bins: int | None = None
    law: Law | None = None
    of_latents: tuple[Expression, ...] = ()
    """Finite latents that a law's are independent of too."""
    plain_bins: int | None = None
    """If set, a latent that is only compared with numbers gets at most so many bins, without the means within them."""

    @property
    def variables(self) -> list[Variable]:
        return [latent.payload for latent in self.latents]

    def expressions(self) -> tuple[Expression, ...]:
        return (*self.latents, *self.of, *self.of_latents, *self.given, *(self.law.arguments if self.law else ()))


def E(value: Any, given: Any = None, where: Any = None) -> Mean:
    """The mean of `value`: one for each observed level of `given`, conditional on the event `where`.

    Examples
    --------
    >>> import policybounds as pb
    >>> y, z = pb.Model().observed("y", "z")
    >>> pb.E(y, given=z) <= 0.5
    E[y | z] - 0.5 <= 0
    """
    integrand = as_expression(value)
    operation("maximum", integrand, 0 if where is None else where)  # raises for labels
    return Mean((Term(integrand, levels(given, "given"), None if where is None else as_expression(where)),))


def independent(latents: Any, of: Any, given: Any = None, bins: int | None = None) -> Independence:
    """Joint independence of the latents from the observed variables `of`, within each level of `given`.

    Where a latent is tied to a continuous column, independence is imposed on `bins` bins and the means within them.
    """
    if bins is not None and (not isinstance(bins, Integral) or bins < 1):
        raise ModelError(f"bins= must be a whole number, 1 or more, but is {bins!r}.")
    if not (instruments := levels(of, "of")):
        raise ModelError("pb.independent needs of=: the observed variables that the latents are independent of.")
    return Independence(_latents(latents, "independent"), instruments, levels(given, "given"), bins)


def mean_independent(expressions: Any, of: Any, given: Any = None) -> tuple[Moment, ...]:
    """Equal means across the levels of `of`, within each level of `given`: the paper's (2.20)."""
    coarse = levels(given, "given")
    fine = levels(of, "of") + coarse
    return tuple(E(value, given=fine) == E(value, given=coarse) for value in as_expressions(expressions))


def distributed(latents: Any, law: Any, of: Any = None) -> Independence:
    """The latents follow `law`, independently of `of`. Without `of`, only their marginal law is restricted.

    `of` takes columns, continuous ones too, and finite latents such as a fixed effect.
    """
    law, given = as_law(law), as_expressions(of)
    finite = tuple(own for own in given if own.op == "variable" and own.payload.role == "latent" and own.payload.values)
    columns = levels([own for own in given if own.key not in {latent.key for latent in finite}], "of")
    statement = Independence(_latents(latents, "distributed"), columns, law=law, of_latents=finite)
    law.check(statement.variables)
    return statement


def levels(columns: Any, keyword: str) -> tuple[Expression, ...]:
    """The data expressions whose values make the levels of a `given=`, `of=` or `by=`."""
    expressions = as_expressions(columns)
    for expression in expressions:
        if not expression.is_data:
            hint = f"m.observed({expression})" if expression.kind == "text" else "where= to condition on a latent event"
            raise ModelError(f"{keyword}= takes observed variables, but got {expression}. Use {hint}.")
    return tuple({expression.key: expression for expression in expressions}.values())


def levels_read(expression: Expression) -> list[Expression]:
    """The columns that an expression of parameters varies with."""
    return [node for node in expression.walk(into_data=False) if node.is_data]


def is_zero(expression: Expression) -> bool:
    return expression.op == "constant" and expression.payload == 0


def _compared(difference: Any, equality: bool) -> Moment:
    if not isinstance(difference, Mean):
        difference.refuse_comparison()
    return Moment(difference, equality)


def _latents(values: Any, caller: str) -> tuple[Expression, ...]:
    latents = as_expressions(values)
    for latent in latents:
        if latent.roles & {"policy", "counterfactual"}:
            raise ModelError(f"pb.{caller} restricts {latent}, a policy or counterfactual: that is back-tracking.")
        if latent.op != "variable" or latent.payload.role != "latent":
            raise ModelError(
                f"pb.{caller} takes latent variables, but got {latent}. "
                "Declare a latent equal to it in m.support, or use pb.mean_independent."
            )
    if not latents:
        raise ModelError(f"pb.{caller} needs at least one latent.")
    return tuple({latent.key: latent for latent in latents}.values())


def _outside_a_mean(value: Any) -> Expression:
    expression = as_expression(value)
    stack = [expression]
    while stack:
        node = stack.pop()
        if node.kind == "text" or (isinstance(node.payload, Variable) and node.payload.role != "parameter"):
            if node.roles & {"policy"}:
                continue  # a policy constraint may use it; Model.moment reports the back-tracking
            raise ModelError(f"A mean combines with numbers, parameters and means only. Put {node} inside pb.E(...).")
        if not isinstance(node.payload, Variable):
            stack.extend(node.args)
    return expression

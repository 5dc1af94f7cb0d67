"""Functions of expressions."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from policybounds.errors import ModelError
from policybounds.language.expressions import Expression, Kind, applied, as_expression, as_expressions, operation


def where(condition: Any, if_true: Any, if_false: Any) -> Expression:
    """`if_true` where the condition holds, and `if_false` elsewhere.

    Examples
    --------
    >>> import policybounds as pb
    >>> pb.where(pb.Model().observed("d"), 1, -1)
    where(d, 1, -1)
    """
    test, *options = as_expressions([condition, if_true, if_false])
    if test.kind == "text":
        raise ModelError(f"{test} is a label, not a condition. Compare it with one: {test} == ...")
    return Expression("where", [test, *options], kind=_shared_kind(options))


def select(index: Any, options: Iterable[Any] | Mapping[Any, Any]) -> Expression:
    """The option that `index` picks: by position (0, 1, ...) from a list, or by key from a dict.

    Examples
    --------
    >>> import policybounds as pb
    >>> pb.select(pb.Model().observed("region"), {"north": 1, "south": 2})
    select(region, [1, 2])
    """
    if not isinstance(options, Iterable) or isinstance(options, str):
        raise ModelError(
            f"pb.select takes a list or a dict of options, as in pb.select({index}, [a, b, c]), but got {options!r}."
        )
    pairs = dict(options) if isinstance(options, Mapping) else dict(enumerate(options))
    if not pairs:
        raise ModelError("pb.select needs at least one option.")
    chooser, keys, values = as_expression(index), as_expressions(pairs), as_expressions(pairs.values())
    _shared_kind([chooser, *keys])
    return Expression("select", [chooser, *keys, *values], kind=_shared_kind(values))


def implies(condition: Any, consequence: Any) -> Expression:
    """True unless `condition` holds and `consequence` fails."""
    return ~as_expression(condition) | consequence


def maximum(*values: Any) -> Expression:
    """The largest of several expressions."""
    return _extreme("maximum", values)


def minimum(*values: Any) -> Expression:
    """The smallest of several expressions."""
    return _extreme("minimum", values)


def apply(function: Callable[..., Any], *args: Any) -> Expression:
    """Any elementwise Python function of data, finite variables and parameters. NumPy's own need no `apply`.

    It gets arrays, and each entry of its result must depend on the same entry of its arguments alone. For one that
    uses the whole sample, such as a mean or a rank, there is `estimated`.

    To prove bounds over a range of parameters, `function` is also called on intervals. That works for arithmetic and
    for NumPy's and SciPy's common ufuncs; any other function may take any value, as far as the proof knows.

    Examples
    --------
    >>> import numpy as np, policybounds as pb
    >>> pb.apply(np.log, pb.Model().observed("income"))
    log(income)
    """
    if not callable(function):
        raise ModelError("pb.apply takes the function first, then its arguments.")
    if not args:
        raise ModelError("pb.apply needs at least one argument for its function, as in pb.apply(np.log, x).")
    return applied(function, *args)


def estimated(estimator: Callable[..., Any], *columns: Any) -> Expression:
    """A column that is estimated from the sample, such as a fitted propensity. Resamples estimate it again.

    `estimator(weights, *columns)` gets each row's weight and the columns as arrays. It returns one value a row, or one
    for all.

    Examples
    --------
    >>> import numpy as np, policybounds as pb
    >>> z = pb.Model().observed("z")
    >>> centred = z - pb.estimated(lambda weights, z: np.average(z, weights=weights), z)
    """
    operands = as_expressions(columns)
    if not callable(estimator) or not operands or not all(operand.is_data for operand in operands):
        raise ModelError("pb.estimated takes a function, then one or more expressions of observed variables only.")
    return Expression("estimated", operands, estimator)


def bins(value: Any, n: int) -> Expression:
    """Which of `n` bins a value falls in: 0, 1, ..., n - 1.

    The bins of a column hold equal shares of the sample, as far as ties allow. Those of a bounded variable are equally
    wide.

    Examples
    --------
    >>> import policybounds as pb
    >>> pb.bins(pb.Model().observed("income"), 3)
    bins(income, 3)
    """
    operand = as_expression(value)
    if not isinstance(n, Integral) or n < 1:
        raise ModelError(f"pb.bins needs a whole number of bins, 1 or more, but got {n!r}.")
    if operand.is_data:
        return Expression("bins", [operand, as_expression(n)])
    bounds = operand.payload.bounds if operand.op == "variable" else None
    if bounds is None or not np.isfinite(bounds).all():
        raise ModelError(f"pb.bins takes data, or a variable with finite bounds=, but got {operand}.")
    return as_expression(sum(operand > edge for edge in np.linspace(bounds[0], bounds[1], n + 1)[1:-1]))


def _extreme(op: str, values: tuple[Any, ...]) -> Expression:
    operands = as_expressions(values[0] if len(values) == 1 else values)
    if not operands:
        raise ModelError(f"pb.{op} needs at least one value.")
    if len(operands) == 1:
        return operands[0]
    # Pairing halves keeps the nesting shallow.
    half = (len(operands) + 1) // 2
    return operation(op, _extreme(op, operands[:half]), _extreme(op, operands[half:]))


def _shared_kind(options: Iterable[Expression]) -> Kind:
    by_kind = {option.kind: option for option in options}
    if "text" in by_kind and "number" in by_kind:
        raise ModelError(f"{by_kind['text']} is a label and {by_kind['number']} a number. Use one kind for all.")
    return "text" if "text" in by_kind else "number" if "number" in by_kind else "unknown"

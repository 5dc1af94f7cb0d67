"""What Python and NumPy do with a symbol that stands for many numbers."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from policybounds.errors import ModelError

# NumPy's name for each operator. It calls these when one of its scalars stands on the left.
_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: operator.abs,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.invert: operator.invert,
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
    np.logical_not: operator.invert,
}


class Symbolic:
    """The base of expressions, means and curves."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        operands = [plain_number(operand) for operand in inputs]
        if (
            method != "__call__"
            or options
            or any(isinstance(operand, (np.ndarray, list, tuple)) for operand in operands)
        ):
            raise ModelError(
                f"{self} combines with single numbers, not with arrays. A column of the data is m.observed(name), "
                "and pb.select(index, options) picks one of several numbers."
            )
        if ufunc in _OPERATORS:
            return _OPERATORS[ufunc](*operands)
        return self._through(ufunc, operands)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> NoReturn:
        raise ModelError(
            f"np.{function.__name__} takes arrays, but {self} is a symbol. Write pb.where(c, a, b), round(x, digits), "
            "pb.minimum(pb.maximum(x, low), high) or pb.E(x); or pb.apply(f, x) for any other elementwise function."
        )

    def _through(self, function: Callable[..., Any], operands: list[Any]) -> Any:
        """A NumPy function that is no operator, of some operands that include this one."""
        raise ModelError(f"{self} combines linearly only, so {function.__name__} cannot take it.")

    def __float__(self) -> NoReturn:
        raise ModelError(
            f"{self} is no single number, so float(), int() and the math module cannot take it.\n"
            "Use NumPy's functions of an expression, as in np.log(x), or pb.apply(f, x). A condition counts as 0 or 1."
        )

    __int__ = __float__


def plain_number(value: Any) -> Any:
    """A NumPy scalar as Python's own. One of single precision is the decimal that it prints as, like such a column."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, (np.float32, np.float16)):
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value

"""The operators of the language. Printing, evaluating and every question about an expression go by this table."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np


class Operator(NamedTuple):
    kind: Literal["arithmetic", "comparison", "logical"]
    function: Callable[..., Any]
    """What it does to arrays of numbers, or of truths."""
    symbol: str | None = None
    """How it is written between its operands. Without one, it is written as a call."""
    precedence: int = 9
    is_associative: bool = False
    has_kink: bool = False
    """Whether its value jumps or bends where its operands are equal, which is then a threshold."""


OPERATORS = {
    "le": Operator("comparison", np.less_equal, "<=", precedence=0, has_kink=True),
    "lt": Operator("comparison", np.less, "<", precedence=0, has_kink=True),
    "eq": Operator("comparison", np.equal, "==", precedence=0, has_kink=True),
    "or": Operator("logical", np.logical_or, "|", precedence=1, is_associative=True),
    "and": Operator("logical", np.logical_and, "&", precedence=2, is_associative=True),
    "not": Operator("logical", np.logical_not),
    "add": Operator("arithmetic", np.add, "+", precedence=3, is_associative=True),
    "mul": Operator("arithmetic", np.multiply, "*", precedence=4),
    "div": Operator("arithmetic", np.divide, "/", precedence=4),
    "pow": Operator("arithmetic", np.float_power, "**", precedence=5),
    "maximum": Operator("arithmetic", np.maximum, has_kink=True),
    "minimum": Operator("arithmetic", np.minimum, has_kink=True),
}
"""Other nodes are no operators: variables, constants, `where`, `select`, `bins`, splines and users' functions."""

ARITHMETIC = {name: operator.function for name, operator in OPERATORS.items() if operator.kind == "arithmetic"}
COMPARISONS = {name for name, operator in OPERATORS.items() if operator.kind == "comparison"}
CONDITIONS = {name for name, operator in OPERATORS.items() if operator.kind != "arithmetic"}
KINKS = {name for name, operator in OPERATORS.items() if operator.has_kink}

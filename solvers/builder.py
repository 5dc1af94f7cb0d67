"""Linear programs, put together from named blocks of variables and rows."""

from math import inf
from typing import Any

import numpy as np
from scipy import sparse

from policybounds.runtime import check_time
from policybounds.solvers.linear import LinearProgram

Numbers = np.ndarray | float
"""One for each variable or row, or one for all."""


class Builder:
    """A block is the array of its variables' or rows' numbers, so any part of one is a block too.

    Examples
    --------
    >>> builder = Builder()
    >>> masses = builder.variables(3)
    >>> total = builder.rows(1, low=1, high=1)
    >>> builder.entries(total, masses, 1.0)
    >>> builder.program().matrix.toarray()
    array([[1., 1., 1.]])
    """

    def __init__(self) -> None:
        self.width = self.height = 0
        self._variables: list[list[np.ndarray]] = []
        self._rows: list[list[np.ndarray]] = [[np.zeros(0), np.zeros(0)]]
        self._entries: list[tuple[np.ndarray, ...]] = [(np.arange(0), np.arange(0), np.zeros(0))]

    def variables(
        self, count: int, lower: Numbers = 0.0, upper: Numbers = inf, units: Numbers = 1.0, is_integer: bool = False
    ) -> np.ndarray:
        self._variables.append([np.broadcast_to(own, count).astype(float) for own in (lower, upper, units, is_integer)])
        self.width += count
        return np.arange(self.width - count, self.width)

    def rows(self, count: int, low: Numbers = -inf, high: Numbers = inf) -> np.ndarray:
        self._rows.append([np.broadcast_to(own, count).astype(float) for own in (low, high)])
        self.height += count
        return np.arange(self.height - count, self.height)

    def entries(self, rows: np.ndarray, variables: np.ndarray, values: Numbers) -> None:
        """One coefficient for each pair of a row and a variable. Those in one place add up."""
        self._entries.append(tuple(np.broadcast_arrays(rows, variables, values)))

    def block(self, rows: np.ndarray, variables: np.ndarray, matrix: Any) -> None:
        """A dense or sparse matrix of coefficients, by those rows and variables."""
        check_time()
        found = sparse.coo_array(matrix)
        self.entries(rows[found.row], variables[found.col], found.data)

    def vector(self, *parts: tuple[np.ndarray, Numbers]) -> np.ndarray:
        """A number for each variable, such as its cost: as given for some blocks, and zero elsewhere."""
        values = np.zeros(self.width)
        for variables, own in parts:
            values[variables] = own
        return values

    def program(self) -> LinearProgram:
        lower, upper, units, is_integer = map(np.concatenate, zip(*self._variables, strict=True))
        low, high = map(np.concatenate, zip(*self._rows, strict=True))
        row, variable, value = map(np.concatenate, zip(*self._entries, strict=True))
        check_time()
        return LinearProgram(
            matrix=sparse.csc_array((value.astype(float), (row, variable)), shape=(self.height, self.width)),
            row_lower=low,
            row_upper=high,
            lower=lower,
            upper=upper,
            units=units,
            integer=is_integer > 0 if is_integer.any() else None,
        )

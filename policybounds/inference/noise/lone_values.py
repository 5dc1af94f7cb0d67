"""Continuous values of which the sample shows only one, and so no noise."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.ranges import IS_EMPTY
from policybounds.compiler.empty.rows import Rows, possible
from policybounds.compiler.empty.values.declared import MAX_CANDIDATES
from policybounds.compiler.sample.cells import is_continuous
from policybounds.errors import DataError
from policybounds.inference.noise.extremes import free_continuous_columns
from policybounds.inference.noise.levels import Levels
from policybounds.numerics import ACCUMULATED_ROUNDING


def beside_lone_rows(compiler: Compiler) -> Rows:
    """The row of each level that has one observation, at the extremes that other levels show."""
    features, is_lone, held = compiler.features, np.zeros(compiler.features.rows, dtype=bool), set()
    for levels in Levels.every(compiler):
        is_lone |= levels.observations[levels.of_row] == 1
        held |= {variable.name for column in levels.columns for variable in column.variables}
    lone = np.flatnonzero(features.is_seen & is_lone)
    extremes = {}
    for name, column in compiler.sample.columns.items():
        if len(lone) and name not in held and is_continuous(features, compiler.model[name]):
            condition = compiler.model.variables[name].only_where
            values = column.values if condition is None else column.values[features.truth(condition)]
            extremes[name] = np.array([values.min(), values.max()])
    if not extremes:
        return Rows.none()
    rows = Rows.grid(lone, extremes, MAX_CANDIDATES)
    return rows.take(possible(compiler, rows).mask)


def check_columns_vary(compiler: Compiler) -> None:
    """For an end without any noise: raise if a column or a function has one value, even in the empty cells."""
    model = compiler.model
    grouping = {variable.name for column, _place in inspection.groupings(model) for variable in column.variables}
    for name, column in compiler.sample.columns.items():
        is_number = name != IS_EMPTY and name not in grouping and not column.is_text
        if is_number and column.values.min() == column.values.max():
            raise DataError(
                f"{name} is {float(column.values[0]):g} in every row, so the sample cannot show how much it varies, "
                "and an end of the interval would have no margin. If it can vary, declare its values, as in "
                f'm.support({name} == m.latent("v", values=[0, 1])). If it cannot, write the number into the model.'
            )
    for first, second in combinations(free_continuous_columns(compiler), 2):
        one, other = (compiler.sample.columns[name].values[compiler.features.is_seen] for name in (first, second))
        # Other columns may differ by a constant for good reason, as a bracket's two ends do.
        are_periods = (panel := model.variables[first].column) is not None and panel == model.variables[second].column
        if are_periods and np.ptp(one - other.astype(float)) <= ACCUMULATED_ROUNDING * np.abs(one).max():
            raise DataError(
                f"{second} - {first} is the same in every row, so the sample cannot show how much it varies, and an "
                "end of the interval would have no margin. Use a column of whether it changes, with declared values."
            )
    # No row can be aimed at another value of a user's function.
    for node in inspection.nodes(inspection.expressions_of(model)):
        if node.op == "apply" and node.is_data and np.ptp(compiler.features[node].astype(float)) == 0:
            raise DataError(
                f"{node} is the same in every row, so the sample cannot show how much it varies, and an end of the "
                "interval would have no margin. Write it with comparisons, or as a column whose values are declared."
            )

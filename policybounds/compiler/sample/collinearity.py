"""Refuse regressors that are so nearly collinear that floating point cannot tell their coefficients apart.

A calendar year beside its square is the usual case. Exact collinearity is no trouble: the coefficients are then not
identified, and the bounds say so.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from policybounds.compiler.inspection import nodes
from policybounds.compiler.sample.features import Features
from policybounds.errors import DataError
from policybounds.language.expressions import Expression
from policybounds.language.model import Model
from policybounds.numerics import ACCUMULATED_ROUNDING, NEGLIGIBLE

_ROWS_PROBED = 5000
# A solver meets a row to within NEGLIGIBLE, and coefficients err by that over their regressors' independence.
_LEAST_INDEPENDENCE = 100 * NEGLIGIBLE


def check_collinearity(model: Model, features: Features) -> None:
    """In a moment such as E[z·(y - b·x)], the instruments' dependence compounds that of the regressors."""
    by_statement: list[list[Expression]] = []
    instruments: list[Expression] = []
    for statement in (*model.section("support"), *model.section("moment")):
        regressors: list[Expression] = []
        for product in filter(_factors, nodes(statement.expressions(), into_data=False)):
            has_inner_product = any(map(_factors, nodes(product.args, into_data=False)))
            (instruments if has_inner_product else regressors).extend(_factors(product))
        unknowns = {v for part in statement.expressions() for v in part.variables if v.role != "observed"}
        if regressors and len(unknowns) > 1:
            by_statement.append(regressors)
    of_instruments = _independence(features, instruments) if by_statement else 1.0
    for regressors in by_statement:
        own = _independence(features, regressors)
        if own < _LEAST_INDEPENDENCE or own * of_instruments < NEGLIGIBLE:
            raise DataError(
                f"{_names(regressors if own <= of_instruments else instruments)}: nearly constant or collinear, beyond "
                "what floating point can resolve in the parameters that they multiply. Subtract a typical value from "
                "each, such as 2000 from a year, before you take powers or products; or drop a redundant one."
            )


def _factors(node: Expression) -> list[Expression]:
    """The columns by which a product multiplies something with a parameter."""
    if node.op != "mul" or "parameter" not in node.roles:
        return []
    return [arg for arg in node.args if arg.is_data]


def _independence(features: Features, columns: Sequence[Expression]) -> float:
    """The least singular value of some columns and a constant, all scaled alike, that is more than rounding."""
    step = max(1, features.rows // _ROWS_PROBED)
    distinct = {column.key: features[column][::step].astype(float) for column in columns}
    matrix = np.column_stack([np.ones(len(range(0, features.rows, step))), *distinct.values()])
    sizes = np.linalg.norm(matrix, axis=0)
    values = np.linalg.svd(matrix[:, sizes > 0] / sizes[sizes > 0], compute_uv=False)
    return float(values[values > ACCUMULATED_ROUNDING * values[0]].min() / values[0])


def _names(columns: Iterable[Expression]) -> str:
    return ", ".join(sorted({variable.name for column in columns for variable in column.variables}))

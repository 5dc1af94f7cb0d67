"""Refuse amounts that differ by whole units, but only in digits that the program's long sums take for rounding."""

import numpy as np

from policybounds.compiler.arrays import tied
from policybounds.compiler.inspection import expressions_of, nodes
from policybounds.compiler.sample.features import Features
from policybounds.errors import DataError
from policybounds.language.expressions import Expression
from policybounds.language.model import Model
from policybounds.language.operators import ARITHMETIC
from policybounds.numerics import ACCUMULATED_ROUNDING

_ROWS_PROBED = 2000
# Among many values a few are close by chance, and merging those moves no result.
_MOST_GAPS_LOST = 0.25
# The rounding of a difference is measured against both of its terms.
_TERMS = 2


def check_digits(model: Model, features: Features) -> None:
    """The columns are pooled, since the difference between two of them may be what matters."""
    columns = _amounts(model)
    if not columns:
        return
    step = max(1, features.rows // _ROWS_PROBED)
    probes = [np.abs(features[column][::step].astype(float)) for column in columns]
    values = np.unique(np.concatenate(probes))
    gaps = np.diff(values)
    is_close = (gaps >= 1) & (gaps < _TERMS * ACCUMULATED_ROUNDING * values[1:])
    is_lost = is_close & ~tied(values[1:], values[:-1])
    if is_lost.sum() > _MOST_GAPS_LOST * len(is_lost):
        first = is_lost.argmax()
        low, high = values[first : first + 2]
        close = [column for column, probe in zip(columns, probes, strict=True) if np.isin([low, high], probe).any()]
        names = sorted({variable.name for column in close for variable in column.variables})
        raise DataError(
            f"{' and '.join(names)}: values such as {low:.17g} and {high:.17g} differ only after their twelfth digit, "
            "which the bounds cannot resolve. Subtract a common offset, such as the earliest time, from the data."
        )


def _amounts(model: Model) -> list[Expression]:
    """The features that meet a latent, a parameter or a policy as amounts, and not as codes."""
    found: dict[bytes, Expression] = {}
    for node in nodes(expressions_of(model), into_data=False):
        pins = node.op == "eq" and any(variable.bounds for variable in node.variables if variable.role != "observed")
        if not node.is_data and (pins or node.op in (*ARITHMETIC, "le", "lt", "where")):
            found |= {arg.key: arg for arg in node.args if arg.is_data}
    return list(found.values())

"""Calls of the functions that users pass to `pb.apply` and `pb.estimated`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from policybounds.errors import ModelError
from policybounds.language.expressions import Expression
from policybounds.numerics import ACCUMULATED_ROUNDING, ROUNDING

# A function may round differently on one entry than on many, by this much if it works in single precision.
_SAME_RESULT = 1e-6


def called(node: Expression, length: int, arguments: Sequence[np.ndarray]) -> np.ndarray:
    """The function's result, with its failures explained. It gets copies, which it may overwrite."""
    try:
        return np.broadcast_to(np.asarray(node.payload(*map(np.copy, arguments))), length)
    except (TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        raise ModelError(
            f"{node} failed: {error}\nIts function must take arrays and return one value a row."
        ) from error


def without_residues(node: Expression, arguments: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
    """An estimate, with zero where it is no more than the rounding of its data, as the mean of a centred column is.

    Such a residue would decide every comparison with a true zero. An estimate that is merely small, being in other
    units than its data, is told from one by not moving when the data move by their rounding.
    """
    weights, *columns = arguments
    size = max((np.abs(column).max() for column in columns if column.dtype.kind == "f"), default=0.0)
    is_small = (result != 0) & (np.abs(result) < ROUNDING * size)
    if not is_small.any():
        return result
    nudged = [column + ROUNDING * np.abs(column) if column.dtype.kind == "f" else column for column in columns]
    try:
        change = called(node, len(result), [weights, *nudged]) - result
    except ModelError:  # the function looks its arguments up, and so takes them as exact
        return result
    return np.where(is_small & (np.abs(result) < np.abs(change)), 0.0, result)


def check_elementwise(node: Expression, arguments: Sequence[np.ndarray], result: np.ndarray) -> bool:
    """Raise if some entries give another result alone than among the others. Returns whether the arguments varied.

    The compiler calls a function on rows, cells or atoms, without their weights. So a mean, a rank or a lag inside
    it would be over the wrong things. Those show at the extremes of the arguments or the result, or at the ends.
    """
    if isinstance(node.payload, np.ufunc):
        return True
    numeric = [array for array in (*arguments, result) if array.dtype.kind in "biuf"]
    extremes = {int(extreme(argument)) for argument in numeric for extreme in (np.argmin, np.argmax)}
    varying = {int((argument != argument[0]).argmax()) for argument in arguments}
    for entry in sorted({0, len(result) - 1, *extremes, *varying}):
        try:
            alone = called(node, 1, [argument[entry : entry + 1] for argument in arguments])[0]
        except ModelError as error:
            raise _not_elementwise(node, "fails on a single row") from error.__cause__
        if not _is_same(alone, result[entry], result):
            raise _not_elementwise(node, f"gives {result[entry]} for a row among the others, but {alone} for it alone")
    return varying != {0}


def _is_same(alone: Any, among: Any, result: np.ndarray) -> bool:
    if result.dtype.kind != "f" or not isinstance(alone, np.number):
        return str(alone) == str(among) or bool(alone == among)
    finite = result[np.isfinite(result)]
    spread = np.ptp(finite) if len(finite) else 0.0
    return bool(np.isclose(alone, among, rtol=ACCUMULATED_ROUNDING, atol=_SAME_RESULT * spread, equal_nan=True))


def _not_elementwise(node: Expression, finding: str) -> ModelError:
    return ModelError(
        f"The function in {node} is not elementwise: it {finding}.\n"
        "For something that depends on the whole sample, such as a mean, write pb.estimated(f, columns), "
        "where f gets the rows' weights too. For quantile groups, write pb.bins(x, n)."
    )

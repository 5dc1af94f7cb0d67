"""Calls of the functions that users pass to `pb.apply` and `pb.estimated`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from policybounds.compiler.arrays import ACCUMULATED_ROUNDING
from policybounds.errors import ModelError
from policybounds.language.expressions import Expression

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

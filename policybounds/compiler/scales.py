"""Numbers whose differences are tiny beside their size: a large offset, or a declared range far wider than the data.

Solvers work to a share of the largest number in a row, so they would not see those differences. Offsets are taken out
where that is exact. What remains is measured here, and then sets how strictly a solution is checked.
"""

import numpy as np

from policybounds.compiler.arrays import snapped
from policybounds.numerics import ACCUMULATED_ROUNDING, OFFSET_SPREAD, ROUNDING


def offset_of(low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """What to subtract from numbers between `low` and `high`: `low` if their spread is small beside it, else zero."""
    with np.errstate(invalid="ignore"):
        is_offset = np.isfinite(low) & (np.subtract(high, low) < OFFSET_SPREAD * np.abs(low))
    return np.where(is_offset, low, 0.0)


def resolution(numbers: np.ndarray, offset: float = 0.0) -> float:
    """How far the numbers would spread if all gaps between neighbours were like the small ones; zero if all are equal.

    The gap is the lower quartile, so that neither the few far numbers nor a chance near-tie among many sets it.
    """
    gaps = np.sort(_gaps(numbers, offset))
    return float(len(gaps) * gaps[(len(gaps) - 1) // 4]) if len(gaps) else 0.0


def fineness(numbers: np.ndarray, offset: float = 0.0) -> float:
    """The numbers' resolution as a share of their size; 1 if they are all equal, up to rounding.

    Numbers that had an `offset` taken off still carry its rounding.
    """
    numbers = numbers[np.isfinite(numbers)]
    size = np.abs(numbers).max(initial=0)
    # What is left of a cancellation would otherwise count as a difference from zero.
    gap = resolution(snapped(numbers, size, ACCUMULATED_ROUNDING), offset)
    return min(1.0, gap / size) if gap else 1.0


def least_gap(numbers: np.ndarray) -> float:
    """The least difference between two of the numbers' sizes, or one and zero, as a share of the largest."""
    sizes = np.abs(numbers[np.isfinite(numbers)])
    gaps = _gaps(np.append(sizes, 0))
    return float(gaps.min() / sizes.max()) if len(gaps) else 1.0


def _gaps(numbers: np.ndarray, offset: float = 0.0) -> np.ndarray:
    ordered = np.sort(numbers[np.isfinite(numbers)], axis=None)
    gaps = np.diff(ordered)
    return gaps[gaps > ACCUMULATED_ROUNDING * np.abs(ordered[1:]) + ROUNDING * abs(offset)]

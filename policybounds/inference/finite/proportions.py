"""Clopper and Pearson's (1934) exact interval for a proportion.

Its ends are quantiles of beta laws. They are found from the distribution function, because SciPy 1.17's own quantile
is far off at some arguments: for 1,000 hits in 1e9 trials it puts the lower end above the upper.
"""

from collections.abc import Callable

import numpy as np

# The logarithms of the positive floats below 1 span less than 2^10, and a float has 53 binary digits.
_BISECTIONS = 10 + 53


def clopper_pearson(hits: np.ndarray, trials: np.ndarray, alpha: float, spare: int) -> tuple[np.ndarray, np.ndarray]:
    """Two-sided intervals that still hold if any `spare` trials are set aside. Rounding only widens them."""
    from scipy.special import betainc, betaincc  # slow to import

    # Where cells are many, most have the same few counts.
    (hits, misses), position = np.unique([hits, trials - hits], axis=1, return_inverse=True)
    fewest_hits = hits - spare
    fewest_misses = misses - spare

    # A chance of NaN compares as false, which leaves the end where it is safe.
    def is_too_low(share: np.ndarray) -> np.ndarray:
        return betainc(np.maximum(fewest_hits, 1), misses + 1, share) <= alpha / 2

    def is_too_high(share: np.ndarray) -> np.ndarray:
        return betaincc(hits + 1, np.maximum(fewest_misses, 1), share) <= alpha / 2

    least = np.full(len(hits), np.finfo(float).tiny)
    most = np.ones(len(hits))
    low = np.where(fewest_hits > 0, _last_rejected(is_too_low, rejected=least, accepted=most), 0.0)
    high = np.where(fewest_misses > 0, _last_rejected(is_too_high, rejected=most, accepted=least), 1.0)
    return low[position.ravel()], high[position.ravel()]


def _last_rejected(
    is_rejected: Callable[[np.ndarray], np.ndarray], rejected: np.ndarray, accepted: np.ndarray
) -> np.ndarray:
    """Bisect on a log scale, so that a tiny share has as many right digits as a large one."""
    for _ in range(_BISECTIONS):
        middle = np.sqrt(rejected) * np.sqrt(accepted)
        moves = is_rejected(middle)
        rejected = np.where(moves, middle, rejected)
        accepted = np.where(moves, accepted, middle)
    return rejected

"""The bootstrap of an ROC curve without resampling anyone, in time that does not grow with the sample.

Resampling n₀ negatives is drawing n₀ uniforms and reading them against the curve's FPR axis. The threshold for an FPR
α lies in the group of scores that holds their (⌊α n₀⌋ + 1)-th smallest, which is a beta variable. Given it, the other
uniforms are independent on either side, so the numbers before and inside that group are binomial; so are the
positives'. Walking up the FPRs, each conditional on the last, gives the exact joint law of the bootstrap within
classes, ties included. It needs people who are independent and weigh the same.
"""

import numpy as np


def exact_draws(
    fprs: np.ndarray, tprs: np.ndarray, sizes: tuple[int, int], at: np.ndarray, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws by FPRs, for a curve with corners (`fprs`, `tprs`) and `sizes` negatives and positives."""
    negatives, positives = sizes
    last_group = np.searchsorted(fprs, 1.0) - 1
    # Each draw's state: the corner that ends its current group, and the people drawn before and through that group.
    corner, negatives_before, negatives_through, positives_before, positives_through = np.zeros((5, draws), np.int64)
    samples = np.ones((draws, len(at)))

    def binomial(n: np.ndarray | int, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return rng.binomial(n, (part / np.maximum(whole, 1e-300)).clip(0, 1))

    for position in np.argsort(at):
        flagged = at[position] * negatives
        rank = int(flagged * (1 + 1e-13)) + 1
        if rank > negatives:
            break
        if len(moves := np.flatnonzero(negatives_through < rank)):
            start, passed, found = corner[moves], negatives_through[moves], positives_through[moves]
            first_fpr, first_tpr = fprs[start], tprs[start]
            uniform = first_fpr + (1 - first_fpr) * rng.beta(rank - passed, negatives - rank + 1)
            group = np.minimum(_last_at_most(fprs, uniform), last_group)
            low_tpr, high_tpr = tprs[group], tprs[group + 1]
            negatives_before[moves] = passed + binomial(rank - passed - 1, fprs[group] - first_fpr, uniform - first_fpr)
            negatives_through[moves] = rank + binomial(negatives - rank, fprs[group + 1] - uniform, 1 - uniform)
            found += binomial(positives - found, low_tpr - first_tpr, 1 - first_tpr)
            positives_before[moves] = found
            positives_through[moves] = found + binomial(positives - found, high_tpr - low_tpr, 1 - low_tpr)
            corner[moves] = group + 1
        along = (flagged - negatives_before) / (negatives_through - negatives_before)
        samples[:, position] = (positives_before + along * (positives_through - positives_before)) / positives
    return samples


def _last_at_most(corners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A search for values in order is faster, since each starts from the last."""
    order, places = np.argsort(values), np.empty(len(values), dtype=np.int64)
    places[order] = np.searchsorted(corners, values[order], side="right") - 1
    return places

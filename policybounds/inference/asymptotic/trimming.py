"""The noise of a bound that cuts a cell at a threshold of its own, as trimming does.

The rows beyond the threshold may be few and carry much of the variance. A sample whose tail is short by chance then
has both a narrow bound and a small standard error, just as a small arm can.
"""

from dataclasses import replace

import numpy as np

from policybounds.compiler.arrays import number_groups
from policybounds.inference.noise.beyond import TAIL_ROWS
from policybounds.inference.noise.sampling import Sampling
from policybounds.inference.noise.tails import Spread
from policybounds.jackknife import degrees_of_freedom
from policybounds.programs.grouping.strata import Strata

# Slopes that agree to this many places, beside the largest, are one.
_PLACES = 6


def trimmed_runs(strata: Strata, gradient: np.ndarray) -> np.ndarray | None:
    """By row, its run of one slope within a cell that has several; 0 for all other rows. None if no cell has.

    `gradient` is by stratum, and then by share and continuous feature.
    """
    slopes, features = gradient.reshape(len(strata), -1)[:, 1:], strata.program.cells.features
    if not slopes.any():
        return None
    largest = np.abs(slopes).max(axis=0)
    slopes = np.round(slopes / np.where(largest > 0, largest, 1), _PLACES)
    run, member = number_groups([strata.cell, *slopes.T], len(strata))
    is_seen, cell = np.bincount(run[strata.of_row], features.is_seen) > 0, strata.cell[member]
    is_trimmed = is_seen & (np.bincount(cell, is_seen)[cell] > 1) & slopes[member].any(axis=1)
    return (np.cumsum(is_trimmed) * is_trimmed)[run[strata.of_row]] if is_trimmed.any() else None


def with_short_tails(spread: Spread, sampling: Sampling, influence: np.ndarray, runs: np.ndarray) -> Spread:
    """Each run is a part of its own in Satterthwaite's degrees of freedom."""
    totals, copies = sampling.totals[: sampling.real], sampling.copies[: sampling.real]
    variances = np.bincount(runs, (copies @ totals**2) * influence**2)
    # A tail of fewer rows has those that were added beyond it to speak for the rest.
    units = np.maximum(np.bincount(runs, copies @ totals.sign()), TAIL_ROWS)
    units[0] = units.sum()
    freedom = min(spread.freedom, degrees_of_freedom(variances, units))
    return replace(spread, freedom=freedom).with_tail_of(sampling.totals @ influence, sampling.copies)

"""The highest threshold at which a claim "the objective is at least this" can be proven.

Only a threshold that was tried and proven is ever returned, so how they are picked affects time and width alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import floor, inf, isfinite, log10
from typing import NamedTuple

import numpy as np

from policybounds.numerics import NEGLIGIBLE, SHARP_GAP
from policybounds.runtime import Runtime

# In units: the steps beyond all the candidates. Past the last, an LP no longer resolves the data.
_STEPS_OUT = (0.25, 4.0, 1e2, 1e4, 1e6)
# Or these times the candidates' whole span, where that is farther.
_SPANS_OUT = (2.0, 1e2)
# Thresholds that differ by less than this share of their size are ties to the compiler.
_FINEST = 1e-11
# A confidence limit is sought to this share of its distance from the estimate.
_LIMIT_PRECISION = 0.02
# Interpolation gives way to halving when this many trials in a row have not halved the bracket.
_SLOW_TRIALS = 3
# Halving alone takes about 50 to go from the farthest step to the finest difference.
_MOST_TRIALS = 200


class Trial(NamedTuple):
    """What one threshold showed.

    Attributes
    ----------
    margin : falls as the threshold rises, and passes zero about where the proof fails.
    is_refuted : a state was found in which the objective is no higher.
    """

    margin: float
    is_proven: bool
    is_refuted: bool


class Guide(NamedTuple):
    """Where to look.

    Attributes
    ----------
    candidates : the thresholds at which the margin is likely to jump or to vanish, in order.
    unit : a typical distance between thresholds.
    first : the share of the candidates that are likely to be proven.
    is_rescaled : whether the answer may be in far smaller units than the candidates.
    likely : a few candidates that are tried before the rest.
    """

    candidates: np.ndarray
    unit: float
    first: float = 0.5
    is_rescaled: bool = False
    likely: Sequence[float] = ()

    def mirrored(self) -> Guide:
        """For the negative of the objective."""
        likely = [-own for own in self.likely]
        return self._replace(candidates=-self.candidates[::-1], first=1 - self.first, likely=likely)


class Inverted(NamedTuple):
    """The highest threshold that was proven, and one just above it that a state refutes, if there is one."""

    proven: float
    refuted: float | None


def highest_proven(
    trial_at: Callable[[float], Trial], guide: Guide, runtime: Runtime, ceiling: float, start: float
) -> Inverted:
    """`ceiling` is for a confidence limit: the estimate, above which nothing is tried. Otherwise it is +inf."""
    bracket = _Bracket(guide, ceiling)
    threshold: float | None = ceiling
    if ceiling == inf:
        threshold = start if isfinite(start) else bracket.next()
    while threshold is not None and isfinite(threshold) and len(bracket.trials) < _MOST_TRIALS:
        bracket.add(threshold, trial_at(threshold))
        threshold = None if runtime.is_spent() else bracket.next()
    is_met = bracket.is_closed and bracket.high in bracket.trials and bracket.trials[bracket.high].is_refuted
    return Inverted(bracket.low, bracket.high if is_met else None)


@dataclass
class _Bracket:
    """The highest threshold proven so far, and the lowest that was not."""

    guide: Guide
    ceiling: float
    low: float = -inf
    high: float = inf
    trials: dict[float, Trial] = field(default_factory=dict)
    _widths: list[float] = field(default_factory=list)
    _steps_out: int = 0
    _has_looked_beside: set[float] = field(default_factory=set)

    def add(self, threshold: float, trial: Trial) -> None:
        self.trials[threshold] = trial
        if trial.is_proven:
            self.low = threshold
        else:
            self.high = threshold

    @property
    def precision(self) -> float:
        unit = self.guide.unit
        if self.guide.is_rescaled:
            unit = min(unit, max(abs(self.low), _FINEST * unit))
        finest = max(SHARP_GAP / 10 * unit, _FINEST * abs(self.low))
        return finest if self.ceiling == inf else max(finest, _LIMIT_PRECISION * (self.ceiling - self.low))

    @property
    def is_closed(self) -> bool:
        return isfinite(self.low) and self.high - self.low <= self.precision

    def next(self) -> float | None:
        """None once there is nothing left to try."""
        if self.low >= self.ceiling:
            return None
        candidates = self.guide.candidates
        first, stop = np.searchsorted(candidates, self.low, "right"), np.searchsorted(candidates, self.high, "left")
        # Bounds end on a candidate, however near the next one is.
        if first < stop and not (self.is_closed and self.ceiling < inf):
            likely = sorted(own for own in self.guide.likely if self.low < own < self.high)
            if likely and self.ceiling == inf:
                return likely[len(likely) // 2]
            return float(candidates[self._rank_within(int(first), int(stop))])
        if self.is_closed:
            # However near it is, a limit just below zero would leave the sign open, even of a ratio of probabilities.
            return 0.0 if self.ceiling < inf and self.low < 0 < self.high else None
        if isfinite(self.low) and isfinite(self.high):
            return self._between()
        steps = [own * self.guide.unit for own in _STEPS_OUT]
        # Codes of 0 and 1 beside amounts in millions make the unit too small for any of those to go far.
        steps += [step for own in _SPANS_OUT if (step := own * float(np.ptp(candidates))) > steps[-1]]
        if self._steps_out == len(steps):
            return None
        step = steps[self._steps_out]
        self._steps_out += 1
        return self.high - step if self.low == -inf else self.low + step

    def _rank_within(self, first: int, stop: int) -> int:
        """A distribution function is nearly linear in the ranks of the data."""
        candidates = self.guide.candidates
        tried = [(float(np.searchsorted(candidates, at)), trial.margin) for at, trial in self.trials.items()]
        # Between two rows the margin is flat, which says nothing of its slope.
        tried = [point for point in tried[:-1] if abs(point[1] - tried[-1][1]) > NEGLIGIBLE] + tried[-1:]
        if not tried:
            rank = self.guide.first * len(candidates)
        elif len(tried) == 1:
            rank = tried[0][0] + tried[0][1] * len(candidates)
        else:
            rank = _root(*tried[-2:])
        if self._is_slow(stop - first) or not isfinite(rank):
            return (first + stop) // 2
        return int(np.clip(floor(rank), first, stop - 1))

    def _between(self) -> float:
        low, high, beside = self.low, self.high, self.precision / 2
        latest = [trial.is_proven for trial in self.trials.values()][-_SLOW_TRIALS:]
        is_likely_end = not self._has_looked_beside or not any(latest)
        if is_likely_end and low not in self._has_looked_beside and self.ceiling == inf:
            self._has_looked_beside.add(low)
            self._widths.clear()
            return low + beside
        root = _root(*[(at, trial.margin) for at, trial in self.trials.items()][-2:])
        if self._is_slow(high - low) or not low - beside <= root <= high + beside:
            return _roundest(low, high)
        return float(np.clip(root, low + beside, high - beside))

    def _is_slow(self, width: float) -> bool:
        self._widths.append(width)
        return len(self._widths) > _SLOW_TRIALS and width > self._widths[-1 - _SLOW_TRIALS] / 2


def _root(one: tuple[float, float], other: tuple[float, float]) -> float:
    """Of the line through two points; infinite if it has none."""
    rise = other[1] - one[1]
    if rise == 0 or not isfinite(rise):
        return inf
    return other[0] - other[1] * (other[0] - one[0]) / rise


def _roundest(low: float, high: float) -> float:
    """The shortest decimal in the middle half of a range, so that halving lands on an end that is a round number."""
    middle, width = (low + high) / 2, high - low
    digits = -floor(log10(width)) - 1
    while abs(round(middle, digits) - middle) > width / 4:
        digits += 1
    return round(middle, digits)

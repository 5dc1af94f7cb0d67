"""Targets that have a standard interval, which the default one should not exceed by much."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import policybounds as pb

_CRITICAL = stats.norm.ppf(0.975)
_COMPLIERS, _TRIMMED = 0.5, 0.2


class Comparison(NamedTuple):
    model: Callable[[], pb.Model]
    draw: Callable[[np.random.Generator, int], pd.DataFrame]
    standard: Callable[[pd.DataFrame], tuple[float, float]]
    truth: tuple[float, float]


def trial(random, n):
    d = random.integers(2, size=n)
    return pd.DataFrame({"d": d, "y": 0.3 * d + (1 + d) * random.normal(size=n)})


def welch(data):
    return stats.ttest_ind(data.y[data.d == 1], data.y[data.d == 0], equal_var=False).confidence_interval()


def encouragement(random, n):
    """A quarter always take the treatment, a quarter never do, and it adds 0.2 to the chance of success."""
    z, kind = random.integers(2, size=n), random.random(n)
    d = np.where(np.abs(kind - 0.5) < _COMPLIERS / 2, z, kind > 0.5)
    return pd.DataFrame({"z": z, "d": d, "y": random.random(n) < 0.2 + 0.3 * kind + 0.2 * d}).astype(int)


def compliers():
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1, d0, d1 = m.latent("y0", "y1", "d0", "d1", values=[0, 1])
    m.support(y == pb.where(d, y1, y0), d == pb.where(z, d1, d0), d1 >= d0)
    m.moment(pb.independent([y0, y1, d0, d1], of=z))
    m.objective(y1 - y0, where=d1 > d0)
    return m


def robust_slope(y, x, instrument):
    """The instrumental-variables slope, and White's standard error."""
    centred = instrument - instrument.mean()
    slope = centred @ y / (centred @ x)
    residuals = y - y.mean() - slope * (x - x.mean())
    return slope, np.linalg.norm(centred * residuals) / abs(centred @ x)


def wald(data):
    slope, error = robust_slope(data.y, data.d, data.z)
    return slope - _CRITICAL * error, slope + _CRITICAL * error


def attrition(random, n):
    z = random.integers(2, size=n)
    is_seen = random.random(n) < 0.75 * np.where(z, 1, 1 - _TRIMMED)
    return pd.DataFrame({"z": z, "seen": is_seen, "y": np.where(is_seen, 0.2 * z + random.normal(size=n), np.nan)})


def lee(data):
    """Each end with the standard error of Lee (2009, Proposition 3)."""
    treated, control = (data.y[(data.z == arm) & data.seen].to_numpy() for arm in (1, 0))
    rates, sizes = data.groupby("z").seen.mean(), data.groupby("z").size()
    kept_share = min(rates[0] / rates[1], 1)
    ends = []
    for sign in (1, -1):
        kept = np.sort(sign * treated)[: round(kept_share * len(treated))]
        gap = kept[-1] - kept.mean()
        variance = (kept.var() + gap**2 * (1 - kept_share)) / len(kept) + control.var() / len(control)
        variance += gap**2 * ((1 - rates) / (rates * sizes)).sum()
        ends.append(sign * (kept.mean() - _CRITICAL * np.sqrt(variance)) - control.mean())
    return ends


def brackets(random, n):
    x = random.normal(size=n)
    middle = 1 + 0.5 * x + random.normal(size=n)
    return pd.DataFrame({"x": x, "low": middle - 0.1, "high": middle + 0.1})


def least_squares(data):
    """Each end is a slope on the ends that push it farthest, as in Beresteanu and Molinari (2008)."""
    is_above = data.x > data.x.mean()
    lower, lower_error = robust_slope(data.low.where(is_above, data.high), data.x, data.x)
    upper, upper_error = robust_slope(data.high.where(is_above, data.low), data.x, data.x)
    return lower - _CRITICAL * lower_error, upper + _CRITICAL * upper_error


_TRIMMING = stats.norm.pdf(stats.norm.ppf(_TRIMMED)) / (1 - _TRIMMED)
_BRACKETING = 0.1 * stats.halfnorm.mean()
COMPARISONS = {
    "A difference in means": Comparison(
        lambda: pb.models.treatment_effects("y", "d", bounds=(-inf, inf), instrument="d", independence="mean"),
        trial,
        welch,
        (0.3, 0.3),
    ),
    "A LATE": Comparison(compliers, encouragement, wald, (0.2, 0.2)),
    "Lee bounds": Comparison(
        lambda: pb.models.lee_bounds("y", "z", "seen", selection="increasing"),
        attrition,
        lee,
        (0.2 - _TRIMMING, 0.2 + _TRIMMING),
    ),
    "An interval regression": Comparison(
        lambda: pb.models.interval_regression("low", "high", "x"),
        brackets,
        least_squares,
        (0.5 - _BRACKETING, 0.5 + _BRACKETING),
    ),
}


def compare(name, n, seed):
    """For the default interval and then the standard one: whether it covers, and its length."""
    model, draw, standard, (low, high) = COMPARISONS[name]
    data = draw(np.random.default_rng([n, seed, *name.encode()]), n)
    found = pb.Problem(model(), data).confidence_interval(seed=seed)
    intervals = (found.lower, found.upper), standard(data)
    return [(lower <= low and high <= upper, upper - lower) for lower, upper in intervals]

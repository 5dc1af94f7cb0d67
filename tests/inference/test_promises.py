"""One-sided limits, and intervals for the true value alone, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import policybounds as pb

N = 40_000
NOISE = np.random.default_rng(0).normal(size=N)
ERROR = stats.sem(NOISE)


def bracketed(errors_wide):
    data = pd.DataFrame({"low": NOISE, "high": NOISE + errors_wide * ERROR})
    return pb.Problem(pb.models.interval_outcome("low", "high"), data)


def criticals(interval):
    return (interval.estimate[0] - interval.lower) / ERROR, (interval.upper - interval.estimate[1]) / ERROR


@pytest.mark.parametrize(("side", "expected"), [("lower", (1.645, np.inf)), ("upper", (np.inf, 1.645))])
def test_one_limit_takes_all_of_the_error(side, expected):
    assert criticals(bracketed(10).confidence_interval(side=side)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("width", [0, 1, 4.5, 50])
def test_the_true_value_gets_no_less_than_imbens_and_manskis_margin(width):
    least = optimize.brentq(lambda c: stats.norm.cdf(c + width) - stats.norm.cdf(-c) - 0.95, 1, 3)
    most = 1.645 if width == 50 else 1.96
    for critical in criticals(bracketed(width).confidence_interval(covers="parameter")):
        assert least <= critical <= most + 0.03


def test_parameters_take_both_options():
    m = pb.Model()
    y, mean = m.observed("y"), m.parameter("mean", bounds=(-5, 5))
    m.moment(pb.E(y) <= mean, mean <= pb.E(y) + 1)
    problem = pb.Problem(m, pd.DataFrame({"y": NOISE}))
    for options in ({"covers": "parameter"}, {"side": "lower"}):
        lower = problem.confidence_set(**options).to_frame()["lower"].item()
        assert (NOISE.mean() - lower) / ERROR == pytest.approx(1.645, abs=0.03)


@pytest.mark.parametrize("options", [{"side": "left"}, {"covers": "point"}])
def test_an_unknown_choice_is_named(options):
    with pytest.raises(pb.ModelError, match=f"{next(iter(options))}= is"):
        bracketed(1).confidence_interval(**options)

"""Ratios and sums of means, against closed forms and an LP on response types."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import policybounds as pb
from designs.declarations import instrument
from designs.tables import VITAMIN_A

TABLE = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 20, 10, 40]})
Y0, Y1, D0, D1 = np.array(list(product((0, 1), repeat=4))).T


def ends(result):
    return result.lower, result.upper


def worst_case(objective):
    m = pb.models.treatment_effects("y", "d", values=[0, 1])
    m.objective(objective(m["y0"], m["y1"], m["d"]))
    return pb.Problem(m, TABLE, counts="n")


def fractional_range(table, numerator, denominator):
    """Charnes and Cooper's LP on the 16 types of a binary instrument."""
    rows = []
    for z, d, y in product((0, 1), repeat=3):
        share = table.query("z == @z and d == @d and y == @y").n.sum() / table.query("z == @z").n.sum()
        rows.append(1.0 * (((D1 if z else D0) == d) & ((Y1 if d else Y0) == y)) - share)
    lp = {"A_eq": [*rows, denominator], "b_eq": [0] * len(rows) + [1]}
    return linprog(numerator, **lp).fun, -linprog(-numerator, **lp).fun


def test_risk_ratio_of_the_vitamin_trial():
    m = instrument([0, 1])
    m.objective(pb.E(m["y1"]) / pb.E(m["y0"]))
    found = pb.Problem(m, VITAMIN_A, counts="n").bounds()
    assert ends(found) == pytest.approx((0.80413, 1.00543), abs=1e-5)
    assert found.status == "sharp"


@pytest.mark.parametrize("seed", range(4))
def test_ratios_match_a_fractional_lp(seed):
    counts = np.random.default_rng(seed).integers(0, 30, 16)
    arms = [pd.DataFrame({"z": z, "d": d, "y": np.where(d, Y1, Y0), "n": counts}) for z, d in enumerate((D0, D1))]
    table = pd.concat(arms)
    m = pb.models.treatment_effects("y", "d", values=[0, 1], instrument="z", target="risk_ratio")
    found = pb.Problem(m, table, counts="n").bounds()
    assert ends(found) == pytest.approx(fractional_range(table, Y1, Y0), rel=1e-7)
    m.objective((pb.E(m["y1"]) - pb.E(m["y0"])) / (pb.E(m["y0"]) - 2))
    found = pb.Problem(m, table, counts="n").bounds()
    assert ends(found) == pytest.approx(fractional_range(table, Y0 - Y1, 2 - Y0), rel=1e-7)
    assert found.status == "sharp"


def test_denominators_that_may_vanish_or_change_sign():
    found = worst_case(lambda y0, y1, d: pb.E(y1) / pb.E(y0, where=d == 1)).bounds()
    assert ends(found) == (pytest.approx(0.4), np.inf)
    crossing = worst_case(lambda y0, y1, d: 1 / pb.E(y1 - y0))
    assert ends(crossing.bounds()) == ends(crossing.confidence_interval()) == (-np.inf, np.inf)
    with pytest.raises(pb.DataError, match="zero in every state"):
        worst_case(lambda y0, y1, d: pb.E(y1) / pb.E(0 * y0)).bounds()


def test_means_on_different_events_share_one_state():
    """The unseen y1 of the untreated cancels, which separate bounds would miss."""
    found = worst_case(lambda y0, y1, d: pb.E(y1) - 0.5 * pb.E(y1, where=d == 0)).bounds()
    assert (*ends(found), found.status) == (pytest.approx(0.4), pytest.approx(0.4), "sharp")


def test_means_on_different_latent_events_contain_every_state():
    found = worst_case(lambda y0, y1, d: pb.E(d, where=y1 == 1) - pb.E(d, where=y0 == 1)).bounds()
    assert ends(found) == pytest.approx((0.4 / 0.9 - 0.5 / 0.7, 1))


def test_an_offset_does_not_narrow_a_ratio():
    found = worst_case(lambda y0, y1, d: pb.E(1e9 + y1 / 3) / pb.E(1 + 0 * y0)).bounds()
    assert found.lower - 1e9 <= 0.4 / 3 + 1e-6 and found.upper - 1e9 >= 0.9 / 3 - 1e-6


def test_ratios_add_and_scale():
    found = worst_case(lambda y0, y1, d: 100 * (1 - pb.E(y1) / pb.E(y0))).bounds()
    assert ends(found) == pytest.approx((100 * (1 - 0.9 / 0.2), 100 * (1 - 0.4 / 0.7)))


def test_numerator_and_denominator_share_their_counterfactual_outcome():
    m = pb.Model()
    star, level = m.counterfactual("star", values=[1, 2]), m.policy("level", values=[1, 3])
    m.counterfactual_support(star >= 1)
    m.objective(pb.E(level * star) / pb.E(star))
    found = pb.Problem(m, TABLE).envelopes()
    assert [*found.lower, *found.upper] == pytest.approx([1, 3, 1, 3])


def test_one_event_leaves_a_plain_mean():
    assert ends(worst_case(lambda y0, y1, d: pb.E(y1) - pb.E(y0)).bounds(penalty=1)) == pytest.approx((-0.3, 0.7))


def test_interval_of_a_ratio_is_near_fiellers():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal([2, 1], 1, (2000, 2)), columns=["a", "b"])
    m = pb.Model()
    m.objective(pb.E(m.observed("a")) / pb.E(m.observed("b")))
    (a, b), cover = data.mean(), 1.96**2 * data.cov().to_numpy() / len(data)
    roots = np.sort(np.roots([b**2 - cover[1, 1], -2 * (a * b - cover[0, 1]), a**2 - cover[0, 0]]))
    assert ends(pb.Problem(m, data).confidence_interval()) == pytest.approx(roots, abs=0.05 * np.ptp(roots))


CALLS = {
    "choose": lambda p: p.choose(),
    "regret": lambda p: p.choose("minimax_regret"),
    "regret_bound": lambda p: p.regret_bound(),
    "level_set": lambda p: p.level_set(),
    "sample_size": lambda p: p.sample_size(0.1),
    "bands": lambda p: p.confidence_bands(),
    "finite": lambda p: p.confidence_interval({"treat": 1}, method="finite"),
    "sensitivity": lambda p: p.sensitivity("random assignment"),
    "pyomo": lambda p: p.to_pyomo({"treat": 1}),
    "cvxpy": lambda p: p.to_cvxpy({"treat": 1}),
    "penalty": lambda p: p.envelopes(penalty=1),
    "solver": lambda p: p.bounds({"treat": 1}, solver="highs"),
}


@pytest.mark.parametrize("call", CALLS)
def test_calls_that_need_one_mean_refuse(call):
    m = instrument([0, 1], choose_treatment=True)
    m.objective(pb.E(pb.where(m["treat"], m["y1"], m["y0"])) / pb.E(m["y0"]))
    with pytest.raises(pb.ModelError, match=r"objective E\[where"):
        CALLS[call](pb.Problem(m, VITAMIN_A, counts="n").without())


def test_calls_without_the_objective_still_work():
    problem = worst_case(lambda y0, y1, d: pb.quantile(y1, 0.5))
    assert problem.fit().relaxation == 0
    assert problem.test().p_value > 0.5


def test_a_likelihood_refuses():
    m = pb.Model()
    y, x = m.observed("y", "d")
    u, b = m.latent("u", bounds=(-np.inf, np.inf)), m.parameter("b", bounds=(-3, 3))
    m.support(y == (u <= b * x))
    m.moment(pb.distributed(u, pb.Normal(), of=x))
    m.objective(pb.E(u <= b) / pb.E(u <= 0))
    with pytest.raises(pb.ModelError, match="likelihood"):
        pb.Problem(m, TABLE, counts="n").bounds()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m, u, x: m.moment(pb.E(u) / pb.E(x) <= 1), "no restriction"),
        (lambda m, u, x: m.moment(pb.E(u) <= pb.quantile(x, 0.5)), "no restriction"),
        (lambda m, u, x: m.objective(pb.E(u, given=x) / pb.E(u)), "one number"),
        (lambda m, u, x: pb.quantile(u, 0.5) / pb.quantile(x, 0.5), "only add"),
        (lambda m, u, x: pb.E(u) / pb.quantile(x, 0.5), "only add"),
        (lambda m, u, x: pb.quantile(u, 50), "between 0 and 1"),
    ],
)
def test_mistakes_are_named(mistake, message):
    m = pb.Model()
    with pytest.raises(pb.ModelError, match=message):
        mistake(m, m.latent("u", values=[0, 1]), m.observed("x"))


@pytest.mark.parametrize("seed", [21, 27])
def test_a_risk_ratio_has_no_negative_limit(seed):
    random = np.random.default_rng(seed)
    d = random.integers(2, size=80)
    data = pd.DataFrame({"d": d, "y": 1 * (random.random(80) < np.where(d, 0.06, 0.5))})
    model = pb.models.treatment_effects("y", "d", values=[0, 1], instrument="d", target="risk_ratio")
    assert pb.Problem(model, data).confidence_interval(draws=200).lower == 0

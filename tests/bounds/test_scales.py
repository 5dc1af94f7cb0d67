"""Wide declared ranges, large offsets and rare cells change nothing that they should not."""

from math import inf

import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from designs.declarations import mean_effect, potential_outcomes
from designs.tables import LIPID, frame
from policybounds.bounds.engine import Engine

TRIAL = frame("z d y", {(0, 0, 0): 50, (0, 0, 1): 50, (1, 1, 0): 50, (1, 1, 1): 150})
# Manski's bounds under mean independence: 64 of the 165 who were assigned to the drug did not take it.
LIPID_BOUNDS = 78 / 165 - 14 / 172, 142 / 165 - 14 / 172


def assert_sharp(bounds, lower, upper, within=2e-6):
    assert (bounds.lower, bounds.upper) == pytest.approx((lower, upper), abs=within, rel=1e-14)
    assert bounds.status == "sharp"


@pytest.mark.parametrize("top", [1e3, 1e5, 1e6, 1e7, 1e9, 1e12])
@pytest.mark.parametrize("is_two_sided", [False, True])
def test_a_wide_range_leaves_an_experiment_point_identified(top, is_two_sided):
    model = mean_effect(bounds=(-top if is_two_sided else 0, top))
    assert_sharp(pb.Problem(model, TRIAL, counts="n").bounds(), 0.25, 0.25)


def test_one_end_may_rest_on_the_data_and_the_other_on_a_far_limit():
    m, _, y1, z = potential_outcomes(bounds=(0, 1e12))
    m.moment(pb.mean_independent(y1, of=z))
    m.objective(y1)
    bounds = pb.Problem(m, LIPID, counts="n").bounds()
    assert bounds.lower == pytest.approx(78 / 165, abs=1e-9)
    assert (bounds.upper, bounds.status) == (pytest.approx((78 + 64e12) / 165, rel=1e-9), "sharp")


def test_compared_latents_keep_their_near_corners_in_a_wide_range():
    m, y0, y1, _ = potential_outcomes(bounds=(-1e12, 1e12))
    m.support(y1 >= y0)
    m.objective(y1)
    bounds = pb.Problem(m, TRIAL, counts="n").bounds()
    assert (bounds.lower, bounds.upper) == (pytest.approx(2 / 3, abs=1e-9), pytest.approx(1e12 / 3 + 0.5, rel=1e-9))


def test_a_misfit_is_seen_through_a_wide_range():
    m = mean_effect(bounds=(0, 1e12))
    m.moment(pb.E(m["y1"]) <= 0.5)
    assert pb.Problem(m, TRIAL, counts="n").bounds(tolerance=2).status == "relaxed"


def test_an_offset_leaves_an_effect_as_it_is():
    model = mean_effect(bounds=(1e9, 1e9 + 1))
    assert_sharp(pb.Problem(model, LIPID.assign(y=LIPID.y + 1e9), counts="n").bounds(), *LIPID_BOUNDS)


def test_an_offset_keeps_the_last_digits_of_a_level():
    m = mean_effect(bounds=(1e9, 1e9 + 1))
    m.objective(m["y1"])
    bounds = pb.Problem(m, LIPID.assign(y=LIPID.y + 1e9), counts="n").bounds()
    assert_sharp(bounds, 1e9 + 78 / 165, 1e9 + 142 / 165)


@pytest.mark.parametrize("objective", ["effect", "above"])
def test_a_continuous_outcome_may_have_an_offset(objective):
    random = np.random.default_rng(0)
    z = random.integers(2, size=4000)
    data = pd.DataFrame({"z": z, "d": z * (random.random(4000) < 0.8), "y": random.integers(2**16, size=4000) / 2**16})

    def bounds(offset):
        m = mean_effect(bounds=(offset, offset + 1))
        if objective == "above":
            m.objective(m["y1"] > offset + data.y[data.d == 1].median() - 2**-15)
        return pb.Problem(m, data.assign(y=data.y + offset)).bounds()

    plain, shifted = bounds(0), bounds(1e9)
    assert shifted.attained == pytest.approx((plain.lower, plain.upper), abs=1e-6)
    assert (shifted.lower, shifted.upper) == pytest.approx((plain.lower, plain.upper), abs=1e-5)


def test_an_offset_does_not_tie_the_policies():
    m, y0, y1, z = potential_outcomes(bounds=(1e9, 1e9 + 1))
    m.moment(pb.mean_independent([y0, y1], of=z))
    m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0))
    choice = pb.Problem(m, LIPID.assign(y=LIPID.y + 1e9), counts="n").choose()
    assert choice.ties == ({"treat": 1},)


def test_a_parameter_may_have_an_offset():
    m = pb.Model()
    low, z = m.observed("low", "z")
    theta = m.parameter("theta", bounds=(-inf, inf))
    m.moment(pb.E(low - theta, given=z) <= 0, pb.E(low + 1 - theta, given=z) >= 0)
    m.objective(theta)
    data = pd.DataFrame({"low": 1e9 + np.array([0, 0.5, 0.5, 0.75]), "z": [0, 0, 1, 1]})
    assert_sharp(pb.Problem(m, data).bounds(), 1e9 + 0.625, 1e9 + 1.25)


@pytest.mark.parametrize("end", [2e7, 1e8, 1e12])
def test_a_far_end_of_a_parameter_is_not_infinite(end):
    m = pb.Model()
    theta = m.parameter("theta", bounds=(-end, end))
    m.moment(pb.E(m.observed("y") - theta) <= 0)
    m.objective(theta)
    assert_sharp(pb.Problem(m, pd.DataFrame({"y": [0, 1, 0]})).bounds(), 1 / 3, end)


def test_thresholds_keep_their_order_in_a_wide_box():
    m = pb.Model()
    y, x = m.observed("y", "x")
    u = m.latent("u", bounds=(-inf, inf))
    a, b = m.parameter("a", "b", bounds=(-1e12, 1e12))
    m.support(y == (u <= pb.where(x, a, b)))
    m.moment(pb.independent(u, of=x))
    m.objective(u <= b + 1)
    table = frame("x y", {(0, 0): 70, (0, 1): 30, (1, 0): 40, (1, 1): 60})
    assert_sharp(pb.Problem(m, table, counts="n").bounds(), 0.3, 1)


@pytest.mark.parametrize("share", [1e-7, 1e-11])
def test_a_rare_stratum_has_the_bounds_that_it_would_have_alone(share):
    m, y0, y1, z = potential_outcomes(values=[0, 1])
    x = m.observed("x")
    m.moment(pb.independent([y0, y1], of=z, given=x))
    m.objective(y1 - y0, where=x == 1)
    data = pd.concat([TRIAL.assign(x=0), LIPID.assign(x=1, n=LIPID.n * share)])
    assert_sharp(pb.Problem(m, data, weights="n").bounds(), *LIPID_BOUNDS)


def test_long_codes_of_a_latent_stay_apart():
    m = pb.Model()
    firm = m.latent("firm", values=[10**15, 10**15 + 1])
    m.support(firm == m.observed("code"))
    m.objective(firm == 10**15)
    assert_sharp(pb.Problem(m, pd.DataFrame({"code": [10**15, 10**15 + 1]})).bounds(), 0.5, 0.5)


def test_a_code_that_no_float_holds_is_refused():
    m = pb.Model()
    m.objective(m.observed("code") == 2**53 + 1)
    with pytest.raises(pb.ModelError, match="9007199254740993 has more digits"):
        pb.Problem(m, pd.DataFrame({"code": [0, 2**53]})).bounds()


@pytest.mark.parametrize("top", [1e4, 3.16e5, 1e6, 1e7, 1e8])
def test_compared_latents_keep_their_far_corners_too(top):
    data = pd.DataFrame({"y": [0.1, 0.2, 0.3, 0.4] * 2, "d": [0] * 4 + [1] * 4})
    model = pb.models.treatment_effects("y", "d", bounds=(-top, top), monotone_response="increasing")
    assert_sharp(pb.Problem(model, data).bounds(), 0, top, within=1e-9 * top)


@pytest.mark.parametrize(
    ("declare", "expected"),
    [
        (lambda m, u, x: m.objective(u / 1e6 >= x), (0, 1 / 3)),
        (lambda m, u, x: m.objective((u >= x) & (u >= m.latent("v", bounds=(2e6, 3e6)))), (0, 0)),
        (lambda m, u, x: m.objective((u >= x) & (u >= m.parameter("price", values=[2e6]))), (0, 0)),
    ],
    ids=["other units", "another latent", "a listed value"],
)
def test_an_end_that_looks_far_may_bind(declare, expected):
    m = pb.Model()
    declare(m, m.latent("u", bounds=(0, 600_000)), m.observed("x"))
    assert_sharp(pb.Problem(m, pd.DataFrame({"x": [0.5, 0.7, 0.9]})).bounds(), *expected)


def test_so_may_that_of_a_counterfactual():
    m = pb.Model()
    spending = m.counterfactual("spending", bounds=(0, 1e6))
    m.counterfactual_support(spending >= m.observed("x"))
    m.objective(spending)
    assert_sharp(pb.Problem(m, pd.DataFrame({"x": [0.5, 0.7, 0.9]})).bounds(), 0.7, 1e6)


@pytest.mark.parametrize("box", [(-inf, inf), (0, 3.4e9)])
def test_the_median_of_timestamps(box):
    m = pb.Model()
    low, u, median = m.observed("low"), m.latent("u", bounds=(-inf, inf)), m.parameter("median", bounds=box)
    m.support(low <= u, u <= low + 0.0625)
    m.moment(pb.E(u <= median) == 0.5)
    m.objective(median)
    data = pd.DataFrame({"low": 1.7e9 + np.array([0.125, 0.25, 0.375, 0.5, 0.75])})
    assert_sharp(pb.Problem(m, data).bounds(), 1.7e9 + 0.375, 1.7e9 + 0.4375)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_an_order_of_thresholds_that_a_moment_closes_holds_no_state(offset):
    m = pb.Model()
    d, z = m.observed("d", "z")
    u = m.latent("u", bounds=(offset - 2, offset + 2))
    cut = m.parameter("cut", bounds=(offset - 1, offset + 1), by=z)
    m.support(d == (u <= cut))
    m.moment(cut.at(0) <= cut.at(1))
    m.objective(u <= cut.at(0))
    table = frame("z d", {(0, 0): 30, (0, 1): 20, (1, 0): 10, (1, 1): 40})
    assert_sharp(pb.Problem(m, table, counts="n").bounds(), 0.2, 0.6)


def test_listed_values_may_have_an_offset():
    m = pb.Model()
    values = [(-1e9 - 1) * 2**-30, -1e9 * 2**-30]
    m.objective(m.parameter("b", values=values))
    bounds = pb.Problem(m, pd.DataFrame({"y": [0]})).bounds()
    assert [bounds.lower, bounds.upper] == values


def test_a_mean_near_zero_loses_no_corner():
    values = np.random.default_rng(7).normal(size=1000)
    data = pd.DataFrame({"y": np.tile(values - values.mean() + 1e-5, 2), "d": np.repeat([0, 1], 1000)})
    model = pb.models.treatment_effects("y", "d", bounds=(-100, 100), monotone_response="increasing")
    assert_sharp(pb.Problem(model, data).bounds(), 0, 100)


def test_a_shape_holds_as_finely_after_an_offset():
    random = np.random.default_rng(1)
    z = random.integers(2, size=600)
    d = 1 * (random.random(600) < 0.2 + 0.5 * z)
    data = pd.DataFrame({"z": z, "d": d, "y": 80 * random.beta(2, 3, 600) + 15 * d})

    def bounds(offset):
        model = pb.models.marginal_treatment_effects(bounds=(offset, offset + 100), degree=2, moments=["iv", "ols"])
        return pb.Problem(model, data.assign(y=data.y + offset)).bounds()

    plain, shifted = bounds(0), bounds(1.7e9)
    assert (shifted.lower, shifted.upper) == pytest.approx((plain.lower, plain.upper), abs=1e-3)


@pytest.mark.parametrize("low", [3.2, 16.1, 19.99, 4321.07])
def test_a_difference_of_decimals_meets_its_threshold(low):
    high = round(low + 0.1, 2)
    m = pb.Model()
    y, d = m.observed("y", "d")
    y0, y1 = m.latent("y0", "y1", values=[low, high])
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1], of=d))
    m.objective(y1 - y0 >= 0.1)
    assert_sharp(pb.Problem(m, pd.DataFrame({"d": [0, 1], "y": [low, high]})).bounds(), 1, 1)


def test_everyone_got_a_raise_of_ten_cents():
    cents = np.arange(1500, 4000)
    m = pb.Model()
    before, after = m.observed("before", "after")
    m.objective(after - before >= 0.1)
    assert_sharp(pb.Problem(m, pd.DataFrame({"before": cents / 100, "after": (cents + 10) / 100})).bounds(), 1, 1)


@pytest.mark.parametrize("is_computed", [False, True])
def test_levels_that_differ_by_rounding_are_one_level(is_computed):
    """The instrument is then a constant, and leaves the worst-case bounds."""
    data = frame(
        "a b d y", {(0.1, 0.2, 1, 1): 40, (0.1, 0.2, 0, 0): 60, (0.3, 0.0, 1, 0): 40, (0.3, 0.0, 0, 0): 60}
    ).eval("z = a + b")
    m = pb.Model()
    a, b, z, d, y = m.observed("a", "b", "z", "d", "y")
    y1 = m.latent("y1", values=[0, 1])
    m.support(pb.implies(d == 1, y1 == y))
    m.moment(pb.mean_independent(y1, of=a + b if is_computed else z))
    m.objective(y1)
    assert_sharp(pb.Problem(m, data, counts="n").bounds(), 0.2, 0.8)


def test_many_weighted_rows_leave_equal_shares_equal():
    """The shares treated are 0.3, 0.3 and 0.7, and the compliers' effect is (0.6 - 0.55) / (0.7 - 0.3)."""
    counts = [[35, 35, 10, 20], [35, 35, 10, 20], [10, 20, 30, 40]]
    cells = [(0, 0), (0, 1), (1, 0), (1, 1)]
    table = frame("z d y", {(z, *cell): counts[z][k] for z in range(3) for k, cell in enumerate(cells)})
    rows = table.loc[table.index.repeat(500 * table.n)].sample(frac=1, random_state=0)
    rows["w"] = np.array([0.1, 0.7, 1.3])[rows.z]

    m = pb.models.program_evaluation("y", "d", "z", [0, 1, 2], values=[0, 1], policy_by="nothing")
    m.objective(m["g"].at(0) == m["g"].at(1))
    assert_sharp(pb.Problem(m, rows, weights="w").bounds({"z_star": 0}), 1, 1)
    m = pb.models.marginal_treatment_effects(target=(0.3, 0.7))
    assert_sharp(pb.Problem(m, rows, weights="w").bounds(), 0.125, 0.125)


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (lambda d, gain: pb.where(d, gain, 0) <= 0.3, 1),
        (lambda d, gain: pb.select(d, {0: 0, 1: gain}) == 0.3, 0.75),
        (lambda d, gain: pb.select(gain, {0.1: 1, 0.3: 0}), 0.25),
        (lambda d, gain: pb.bins(gain, 4), 0.75),
    ],
)
def test_ties_survive_being_passed_on(objective, expected):
    m = pb.Model()
    d, before, after = m.observed("d", "before", "after")
    m.objective(objective(d, after - before))
    data = pd.DataFrame({"d": 1, "before": [1, 0.1, 4.1, 2], "after": [1.1, 0.4, 4.4, 2.3]})
    assert_sharp(pb.Problem(m, data).bounds(), expected, expected)


def waiting_time(start):
    m = pb.Model()
    asked, answered = m.observed("asked", "answered")
    decided = m.latent("decided", bounds=(-inf, inf))
    m.support(asked <= decided, decided <= answered)
    m.objective(decided - asked)
    return pb.Problem(m, pd.DataFrame({"asked": start + np.arange(1, 5), "answered": start + 4})).bounds()


def test_times_are_resolved_or_refused():
    assert_sharp(waiting_time(1_700_000_000_000), 0, 1.5)
    with pytest.raises(pb.DataError, match=r"asked.*twelfth digit.*Subtract a common offset"):
        waiting_time(1_700_000_000_000_000)


def test_a_constant_objective_keeps_its_last_digits():
    top = (1e9 + 2) * 2**30
    m = pb.Model()
    y = m.latent("y", bounds=(1e9 * 2**30, top))
    m.objective(pb.maximum(y, top) + 0 * m.observed("d"))
    assert_sharp(pb.Problem(m, TRIAL, counts="n").bounds(), top, top)


def test_the_rounding_in_a_common_level_proves_nothing():
    """Beside a level with all but 1e-7 of the sample, the rows of a mean's independence nearly cancel."""
    arms = {(0, 0, 0.0): 5, (0, 1, 2.0): 15, (1, 0, 0.0): 8, (1, 0, 1.0): 1, (1, 0, 2.0): 3}
    table = {("common", *cell): n * (2**25 - 4) for cell, n in arms.items()}
    table |= {("rare", 0, 0, 0.0): 20, ("rare", 0, 1, 2.0): 60, ("rare", 1, 0, 1.0): 3}
    table |= {("rare", 1, 1, 0.0): 33, ("rare", 1, 1, 2.0): 12}
    m = pb.Model()
    z, x, d, y = m.observed("z", "x", "d", "y")
    y0, y1 = m.latent("y0", "y1", bounds=(-1e9, 2))
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.mean_independent([abs(y1 - y0), y0, y1], of=z, given=x))
    m.objective(y1, where=x == 0)
    # At x = 0 both levels look alike, so the quarter who are untreated may all have y1 at its lower end.
    assert pb.Problem(m, frame("z x d y", table), counts="n").bounds().lower <= 0.75 * 2 - 0.25 * 1e9 + 1e-3


@pytest.mark.parametrize("residue", [1e-15, 1e-20])
def test_a_cell_that_is_a_residue_of_rounding_counts_as_empty(residue):
    shares = [0.3, 0.5, 0.1, 0.1, 0.1, residue, 0.2, 0.7]
    table = pd.DataFrame({"z": [0] * 4 + [1] * 4, "d": [0, 0, 1, 1] * 2, "y": [0, 1] * 4, "share": shares})
    m = pb.models.treatment_effects("y", "d", values=[0, 1], instrument="z", no_defiers=True, instrument_levels=[0, 1])
    assert_sharp(pb.Problem(m, table, weights="share").bounds(), 0, 0.3)


@pytest.mark.parametrize("offset", [0, 1e6, 1e9])
def test_a_shape_holds_after_an_offset(offset):
    """An increasing cubic from 0 to 1 is within √3/4 of a half at the middle."""
    m = pb.Model()
    g = m.function("g", degree=3)
    m.moment(pb.E(m.observed("y") - g(1)) == 0, g(0) == offset, pb.increasing(g))
    m.objective(g(0.5) - offset)
    found = pb.Problem(m, pd.DataFrame({"y": [offset + 1] * 2})).bounds()
    reach = np.sqrt(3) / 4
    assert_sharp(found, 0.5 - reach, 0.5 + reach)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_uniform_law_keeps_its_mean_after_an_offset(offset):
    m = pb.Model()
    z, d = m.observed("z", "d")
    u, v = m.latent("u", "v", bounds=(-inf, inf))
    m.support(d == (u < offset + 0.25))
    m.moment(pb.distributed(u, pb.Uniform(offset, offset + 1), of=z), pb.independent([u, v], of=z))
    m.objective(u)
    table = frame("z d", {(0, 1): 25, (0, 0): 75, (1, 1): 50, (1, 0): 150})
    found = pb.Problem(m, table, counts="n").bounds()
    assert found.status != "relaxed"
    # At worst, the mean is known only from the grid's pieces, which are 0.05 wide.
    assert -0.05 <= found.lower - (offset + 0.5) <= 1e-12
    assert -1e-12 <= found.upper - (offset + 0.5) <= 0.05


def test_a_ratio_after_an_offset_is_sharp_only_if_it_is_reached():
    offset = -1e9
    m = pb.Model()
    z, d, low, high = m.observed("z", "d", "low", "high")
    y0, y1 = m.latent("y0", "y1", bounds=(offset - 1e12, offset + 1e12))
    kind = m.latent("kind", values=["always", "complier", "never"])
    m.support(d == ((kind == "always") | ((z == 1) & (kind == "complier"))))
    m.support(pb.implies(d == 0, (low <= y0) & (y0 <= high)), pb.implies(d == 1, (low <= y1) & (y1 <= high)))
    m.moment(pb.mean_independent((y1 - y0) * (kind != "never"), of=z), pb.independent([y0, y1, kind], of=z))
    m.objective(y1, where=y1 - y0 >= 1)
    counts = {(0, 0, 0, 1): 9, (0, 0, 1, 3): 27, (0, 1, 1, 3): 9, (0, 1, 2, 3): 3}
    counts |= {(1, 0, 1, 3): 52, (1, 1, 0, 2): 39, (1, 1, 1, 2): 65, (1, 1, 2, 3): 52}
    table = frame("z d low high", {(z, d, offset + a, offset + b): n for (z, d, a, b), n in counts.items()})
    found = pb.Problem(m, table, counts="n").bounds()
    assert found.lower <= offset + 1
    assert found.status == "outer" or found.lower == pytest.approx(found.attained[0], abs=1e-3, rel=0)


def test_a_constant_outcome_in_a_rare_event_is_exact_after_an_offset():
    offset = 1e9
    m = pb.Model()
    z, d, y = m.observed("z", "d", "y")
    y0, y1 = m.latent("y0", "y1", values=[offset, offset + 1])
    m.support(d == (y1 - y0 > z), y == pb.where(d, y1, y0))
    m.moment(pb.E(pb.maximum(y1, offset + 1)) <= offset + 1, pb.E(y0) >= offset)
    m.objective(y0, where=z == 1)
    table = frame("z d y", {(0, 0, offset): 117_440_498, (0, 1, offset + 1): 16_777_214, (1, 0, offset): 16})
    assert_sharp(pb.Problem(m, table, counts="n").bounds(), offset, offset)


def test_an_end_keeps_its_last_digits_beside_a_far_one():
    top = 131_072_000_262_144
    m = pb.Model()
    y, seen = m.observed("y", "seen")
    outcome = m.latent("outcome", bounds=(0, top))
    m.support(pb.implies(seen, outcome == y))
    m.objective(outcome)
    bounds = pb.Problem(m, pd.DataFrame({"y": [top, top], "seen": [0, 1]})).bounds()
    assert (bounds.lower, bounds.upper) == (top / 2, top)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_mean_of_centred_data_ties_with_zero(unit):
    values = unit * np.random.default_rng(0).permutation(np.arange(-50, 51) / 7)
    assert np.average(values, weights=np.ones(101)) != 0
    for sign in (1, -1):
        m = pb.Model()
        y = m.observed("y")
        m.objective(y < pb.estimated(lambda weights, y: np.average(y, weights=weights), y))
        assert_sharp(pb.Problem(m, pd.DataFrame({"y": sign * values})).bounds(), 50 / 101, 50 / 101)


def test_an_estimate_in_other_units_than_its_data_may_be_tiny():
    m = pb.Model()
    y = m.observed("y")
    m.objective(y * y * pb.estimated(lambda weights, y: 1 / np.average(y**2, weights=weights), y))
    assert_sharp(pb.Problem(m, pd.DataFrame({"y": [-1e9, 3e9]})).bounds(), 1, 1)


@pytest.mark.parametrize(("degree", "highest"), [(4, 9), (17, 90), (20, 121)])
def test_the_highest_density_at_an_end(degree, highest):
    """The Christoffel function of the Legendre weight: (k + 1)² at degree 2k, and (k + 1)(k + 2) at 2k + 1."""
    m = pb.Model()
    density = m.function("density", degree=degree)
    m.moment(pb.E(m.observed("y") - density.integral(0, 1)) == 0, density >= 0)
    m.objective(density(0))
    bounds = pb.Problem(m, pd.DataFrame({"y": [1, 1]})).bounds()
    assert bounds.status == "sharp"
    assert highest - 1e-7 <= bounds.upper <= highest + 1e-5


@pytest.mark.parametrize("first_year", [0, 100, 2000])
def test_a_year_and_its_square_are_solved_or_refused(first_year):
    """On three years the coefficient is (m0 - 2 m1 + m2) / 2."""
    years = first_year + np.arange(3)
    data = pd.DataFrame({"low": 0, "high": 1, "year": years, "square": years**2})
    model = pb.models.interval_regression("low", "high", ["year", "square"], coefficient="square")
    if first_year:
        with pytest.raises(pb.DataError, match="square, year: nearly constant or collinear"):
            pb.Problem(model, data)
    else:
        assert_sharp(pb.Problem(model, data).bounds(), -1, 1)


def test_a_year_alone_is_solved_and_an_exact_copy_of_it_is_not_identified():
    data = pd.DataFrame({"low": [0, 1], "high": [1, 2], "year": [2000, 2001], "copy": [4000, 4002]})
    assert_sharp(pb.Problem(pb.models.interval_regression("low", "high", "year"), data).bounds(), 0, 2)
    both = pb.Problem(pb.models.interval_regression("low", "high", ["year", "copy"]), data).bounds()
    assert (both.lower, both.upper) == (-inf, inf)


def test_a_threshold_on_a_timestamp_is_refused():
    data = pd.DataFrame({"x": 1.7e9 + np.arange(3), "y": [0, 1, 1]})
    model = pb.models.binary_response("y", "x", instruments="x", settings={"x": [1.7e9]}, shocks="median")
    with pytest.raises(pb.DataError, match="x: nearly constant"):
        pb.Problem(model, data)


@pytest.mark.parametrize("offset", [1e6, 2e6])
def test_a_state_that_beats_the_proof_is_not_attained(offset):
    """The one selected control has the top outcome, so the effect on the always selected is at most zero."""
    rows = [(1, 0, np.nan, 322), (0, 0, np.nan, 39), (1, 1, 0, 11), (1, 1, 1, 15), (1, 1, 2, 12), (0, 1, 2, 1)]
    data = pd.DataFrame(rows, columns=["z", "s", "y", "n"])
    model = pb.models.lee_bounds("y", "z", "s", selection="increasing", bounds=(offset, offset + 2))
    bounds = pb.Problem(model, data.assign(y=data["y"] + offset), counts="n").bounds()
    assert bounds.attained[1] == pytest.approx(0, abs=1e-6)
    assert bounds.upper >= 0 and (bounds.status == "outer" or bounds.upper < 1e-6)


@pytest.mark.parametrize("offset", [100, 1000])
def test_a_misfit_of_a_continuous_outcome_may_have_an_offset(offset):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"z": random.integers(0, 3, 400), "y": random.random(400), "d": random.integers(0, 2, 400)})
    monotone = {"monotone_selection": "increasing", "monotone_response": "increasing"}

    def bounds(offset):
        ends = offset, offset + 1
        model = pb.models.treatment_effects("y", "d", bounds=ends, monotone_instrument=("z", [0, 1, 2]), **monotone)
        return pb.Problem(model, data.assign(y=data["y"] + offset)).bounds()

    assert (bounds(offset).status, bounds(offset).upper) == ("relaxed", pytest.approx(bounds(0).upper, abs=1e-5))


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e6, 0), (1, 1), (1, 100)])
def test_responses_that_misfit_follow_the_outcomes_unit_and_origin(unit, origin):
    counts = [35, 7, 5, 0, 13, 1, 2, 1, 30, 3, 2, 1]
    data = frame("z d y", dict(zip(np.ndindex(3, 2, 2), counts, strict=True)))

    def upper(unit, origin):
        shape = {"degree": 1, "shape": {"mte": "nonnegative"}, "target": "att"}
        model = pb.models.marginal_treatment_effects(bounds=(origin, origin + unit), **shape)
        return pb.Problem(model, data.assign(y=origin + unit * data["y"]), counts="n").bounds().upper / unit

    assert upper(unit, origin) == pytest.approx(upper(1, 0), abs=1e-4)


@pytest.mark.parametrize("start", [0, 1_700_000_000_000])
def test_a_delay_between_timestamps_is_compared_exactly(start):
    sent = start + 7 * np.arange(200)
    data = pd.DataFrame({"sent": sent, "earliest": sent + np.arange(200) % 4, "latest": sent + np.arange(200) % 4 + 1})

    def bounds_on(objective):
        m = pb.Model()
        sent, earliest, latest = m.observed("sent", "earliest", "latest")
        received = m.latent("received", bounds=(-inf, inf))
        m.support(earliest <= received, received <= latest)
        m.objective(objective(received - sent))
        return pb.Problem(m, data).bounds()

    assert_sharp(bounds_on(lambda delay: pb.quantile(delay, 0.9)), 3, 4)
    assert_sharp(bounds_on(lambda delay: delay <= 0.999), 0, 0.25)


def test_limits_that_meet_pin_a_latent_when_they_are_negated_too():
    m = pb.Model()
    low, high = m.observed("low", "high")
    u = m.latent("u", bounds=(0, 5))
    m.support(~((u < low) | (u > high)))
    m.objective(u)
    assert_sharp(pb.Problem(m, pd.DataFrame({"low": [0, 1], "high": [0, 2]})).bounds(), 0.5, 1)


def test_an_end_that_time_left_at_its_far_limit_is_outer(monkeypatch):
    """Take-up dips, so the sample misfits; and never-takers' treated outcomes reach down to the far end."""
    counts = dict(zip(np.ndindex(2, 2, 2), [30, 20, 25, 25, 33, 22, 25, 20], strict=True))
    table = pd.DataFrame([(*cell, count) for cell, count in counts.items()], columns=["z", "d", "y", "n"])
    options = {"instrument": "z", "instrument_levels": [0, 1], "no_defiers": True, "independence": "mean"}
    model = pb.models.treatment_effects("y", "d", bounds=(-1e12, 1), **options)
    monkeypatch.setattr(Engine, "_choice_between", lambda *fits: "near")
    assert pb.Problem(model, table, counts="n").bounds().status == "relaxed"

    with_ends = Engine._with_declared_ends

    def without_time(self, near):
        engine = with_ends(self, near)
        engine._in_time = lambda method, objectives, options: engine.unknown(objectives, options)
        return engine

    monkeypatch.setattr(Engine, "_with_declared_ends", without_time)
    assert pb.Problem(model, table, counts="n").bounds().status == "outer"

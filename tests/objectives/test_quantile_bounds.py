"""Quantiles and distribution functions, against order statistics and closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import binom

import policybounds as pb
from designs.tables import outside_file
from policybounds.inference import specification


def ends(result):
    return result.lower, result.upper


def brackets(q, bounds=(-np.inf, np.inf), scale=1):
    m = pb.Model()
    (low, high), y = m.observed("low", "high"), m.latent("y", bounds=bounds)
    m.support(low <= y, y <= high)
    m.objective(pb.quantile(scale * y, q))
    return m


def draw(n, digits=12):
    random = np.random.default_rng(n)
    low = random.lognormal(size=n).round(digits)
    return pd.DataFrame({"low": low, "high": low + random.random(n).round(digits), "w": random.integers(1, 4, n)})


def order_statistic(values, q, weights=None):
    return np.quantile(values, q, weights=weights, method="inverted_cdf")


@pytest.mark.parametrize(("n", "digits", "q"), [(200, 12, 0.5), (201, 12, 0.1), (200, 0, 0.5), (8, 12, 0.25)])
@pytest.mark.parametrize("weights", [None, "w"])
def test_quantiles_of_brackets_are_those_of_their_ends(n, digits, q, weights):
    data = draw(n, digits)
    found = pb.Problem(brackets(q), data, weights=weights).bounds()
    assert ends(found) == tuple(order_statistic(data[end], q, data.get(weights)) for end in ("low", "high"))
    assert found.status == "sharp"


@pytest.mark.parametrize(("offset", "unit", "bounds"), [(1e6, 1, (0, np.inf)), (0, 1e-6, (0, 1)), (0, 1, (0, 1e12))])
def test_units_and_far_ends_do_not_matter(offset, unit, bounds):
    data = offset + unit * draw(101)
    assert ends(pb.Problem(brackets(0.5, bounds), data).bounds()) == (data.low.median(), data.high.median())


def test_an_end_that_is_no_value_of_the_data():
    data = draw(51)
    found = pb.Problem(brackets(0.5, scale=-3), data).bounds()
    lower, upper = -3 * data.high.median(), -3 * data.low.median()
    assert lower - 1e-5 < found.lower <= lower and upper <= found.upper < upper + 1e-5


def test_markovs_inequality():
    m = pb.Model()
    y = m.latent("y", bounds=(0, np.inf))
    m.moment(pb.E(y) == 1)
    m.objective(pb.quantile(y, 0.7))
    found = pb.Problem(m, pd.DataFrame({"id": [1]})).bounds()
    assert ends(found) == pytest.approx((0, 1 / 0.3), abs=1e-5)


@pytest.mark.parametrize(("q", "expected"), [(0.2, (-np.inf, 2)), (0.5, (2, 5)), (0.7, (4, 7)), (0.8, (5, np.inf))])
def test_nonresponse_makes_ends_infinite(q, expected):
    m = pb.Model()
    (seen, responded), y = m.observed_with_gaps("y"), m.latent("true", bounds=(-np.inf, np.inf))
    m.support(pb.implies(responded, seen == y))
    m.objective(pb.quantile(y, q))
    assert ends(pb.Problem(m, pd.DataFrame({"y": [*range(1, 8), None, None, None]})).bounds()) == expected


def test_quantile_effect_in_an_experiment():
    data = draw(60).assign(d=lambda frame: frame.w % 2)
    m = pb.models.treatment_effects("low", "d", bounds=(0, 50), instrument="d", target="quantile_effect", q=0.25)
    effect = order_statistic(data.low[data.d == 1], 0.25) - order_statistic(data.low[data.d == 0], 0.25)
    assert ends(pb.Problem(m, data).bounds()) == pytest.approx((effect, effect))


def test_median_effect_of_job_corps():
    data = pd.read_csv(outside_file("job_corps.csv"))
    m = pb.models.treatment_effects(
        "earny4", "assignment", bounds=(0, 2500), instrument="assignment", target="quantile_effect"
    )
    control, treated = (order_statistic(arm.earny4, 0.5) for _, arm in data.groupby("assignment"))
    assert ends(pb.Problem(m, data).bounds()) == pytest.approx((treated - control,) * 2)


def test_a_difference_is_sharp_only_if_one_state_attains_it():
    data = pd.DataFrame({"d": [0, 0, 1, 1], "y": [1, 2, 2, 3], "n": [30, 30, 10, 30]})
    m = pb.models.treatment_effects("y", "d", values=range(5), target="quantile_effect")
    found = pb.Problem(m, data, counts="n").bounds()
    assert (*ends(found), found.status) == (0 - 2, 4 - 1, "sharp")
    m.objective(pb.quantile(m["y1"], 0.5) - pb.quantile(m["y1"], 0.5))
    found = pb.Problem(m, data, counts="n").bounds()
    assert (*ends(found), found.status) == (-4, 4, "outer")


def test_a_quantile_on_a_latent_event_trims_as_lee_does():
    treated = pd.DataFrame({"d": 1, "s": 1, "y": range(1, 11), "n": 1})
    data = pd.concat([treated, pd.DataFrame({"d": 0, "s": [0, 1], "y": 1, "n": [4, 6]})])
    m = pb.Model()
    y, d, s = m.observed("y", "d", "s")
    y1, s0 = m.latent("y1", values=range(1, 11)), m.latent("s0", values=[0, 1])
    m.support(pb.where(d, y == y1, s == s0))
    m.moment(pb.independent([y1, s0], of=d))
    m.objective(pb.quantile(y1, 0.5, where=s0 == 1))
    assert ends(pb.Problem(m, data, counts="n").bounds()) == (3, 7)


def test_a_sample_that_misfits():
    m = pb.Model()
    (price, buys), value = m.observed("price", "buys"), m.latent("value", bounds=(0, 10))
    m.support(buys == (value >= price))
    m.moment(pb.independent(value, of=price))
    m.objective(pb.quantile(value, 0.3))
    table = pd.DataFrame({"price": [1, 1, 2, 2, 3, 3], "buys": [0, 1] * 3, "n": [20, 80, 56, 44, 50, 50]})
    found = pb.Problem(m, table, counts="n").bounds()
    assert (*ends(found), found.status) == (1, 2, "relaxed")


def test_no_time_leaves_wide_bounds():
    data = draw(300)
    problem = pickle.loads(pickle.dumps(pb.Problem(brackets(0.5), data)))
    for found in (problem.bounds(time_limit=0), problem.confidence_interval(time_limit=0)):
        assert found.lower <= data.low.median() and data.high.median() <= found.upper
        assert found.status == "outer"
    assert problem.bounds().status == "sharp"


def test_interval_is_near_the_exact_order_statistics():
    data = draw(1000)
    found = pb.Problem(brackets(0.5), data).confidence_interval()
    below = binom.ppf(0.025, 1000, 0.5)
    assert (data.low <= found.lower).sum() == pytest.approx(below, abs=3)
    assert (data.high >= found.upper).sum() == pytest.approx(below, abs=3)


def test_no_limit_beyond_what_the_sample_can_show():
    assert pb.Problem(brackets(0.01), draw(100)).confidence_interval().lower == -np.inf


def test_distribution_of_an_effect_has_makarovs_bounds():
    shares = np.array([[0.5, 0.3, 0.2], [0.1, 0.3, 0.6]])
    data = pd.DataFrame({"d": np.repeat([0, 1], 3), "y": [0, 1, 2] * 2, "n": (100 * shares).round().ravel()})
    m = pb.models.treatment_effects("y", "d", values=range(3), instrument="d")
    found = pb.Problem(m, data, counts="n").distribution(m["y1"] - m["y0"], at=range(-2, 2), level=0.95)

    def below(arm, value):
        return shares[arm, np.arange(3) <= value].sum()

    lower = [max(below(1, y) - below(0, y - t - 1) for y in range(-5, 6)) for t in range(-2, 2)]
    upper = [1 + min(below(1, y) - below(0, y - t) for y in range(-5, 6)) for t in range(-2, 2)]
    assert [*found.lower, *found.upper] == pytest.approx([*lower, *upper])
    assert (found.bands[:, 0] <= found.lower).all() and (found.upper <= found.bands[:, 1]).all()
    assert "P(y1 - y0 <= t)" in str(found)
    assert found.plot(Figure().subplots()).get_xlabel() == "t"


def test_a_quantile_of_an_effect_in_millions():
    values = [-5e6, 0, 5e6]
    table = pd.DataFrame({"d": [0, 0, 0, 1, 1, 1], "y": values * 2, "n": [30, 20, 10, 10, 20, 30]})
    model = pb.models.treatment_effects("y", "d", values=values, target="quantile_of_effect", q=0.9)
    found = pb.Problem(model, table, counts="n").bounds()
    assert (found.lower, found.upper, found.status) == (0, 1e7, "sharp")


def test_a_trial_reveals_a_distribution_whose_range_is_infinite():
    """The solver's rounding of multipliers that should be zero gives the outcome's rays a slope."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"d": random.integers(2, size=400), "x": random.choice(list("abc"), 400)})
    data["y"] = (random.normal(size=400) + data.d).round(1)
    model = pb.models.treatment_effects("y", "d", bounds=(-np.inf, np.inf), instrument="d")
    model.objective(model["y1"] <= 2.2)
    found = pb.Problem(model, data).bounds()
    assert (found.lower, found.upper) == pytest.approx([(data.y[data.d == 1] <= 2.2).mean()] * 2, abs=1e-8)


def test_a_quantile_under_an_instrument_has_the_integrated_envelope_on_its_bins():
    """Kitagawa (2021): y1 has in each bin at least the largest share that any level of the instrument shows there."""
    random = np.random.default_rng(0)
    z, y0, y1 = np.arange(26_000) % 2, random.random(26_000), random.random(26_000)
    d = np.where(z, y1 % 0.4 < 0.25, y1 % 0.4 > 0.2)
    data = pd.DataFrame({"z": z, "d": 1 * d, "y": np.where(d, y1, y0)})
    m = pb.models.treatment_effects("y", "d", bounds=(0, 1), instrument="z")
    m.objective(pb.quantile(m["y1"], 0.4))
    edges = order_statistic(data.y, np.arange(1, 5) / 5)

    def envelope(is_counted, threshold):
        piece = 2 * np.searchsorted(edges, data.y) + np.isin(data.y, edges) + 100 * (data.y == threshold)
        shares = pd.crosstab(piece, data.z, values=is_counted & d, aggfunc="sum").fillna(0) / np.bincount(z)
        return round(shares.max(axis=1).sum(), 12)

    lower, upper = ends(pb.Problem(m, data).bounds())
    treated = np.sort(data.y[d])
    below_upper, above_lower = treated[treated < upper][-1], treated[treated > lower][0]
    assert envelope(data.y <= below_upper, below_upper) < 0.4 <= envelope(data.y <= upper, upper)
    assert envelope(data.y >= above_lower, above_lower) <= 0.6 < envelope(data.y >= lower, lower)


def test_noise_in_thin_bins_does_not_narrow_a_quantile():
    """Ten bins would take the largest of six shares ten times, and give bounds that are a fifth too short."""
    random = np.random.default_rng(0)
    z = random.integers(6, size=3000)
    data = pd.DataFrame({"z": z, "d": 1 * (random.random(3000) < 0.4 + 0.06 * z), "y": random.normal(size=3000)})
    m = pb.models.treatment_effects("y", "d", bounds=(-np.inf, np.inf), instrument="z")
    m.objective(pb.quantile(m["y1"], 0.5))
    low, high = (data.y.where(data.d == 1, far).groupby(z).agg(order_statistic, 0.5) for far in (-99, 99))
    assert ends(pb.Problem(m, data).bounds()) == (low.max(), high.min())


@pytest.mark.parametrize("target", ["effect", "quantile_effect"])
def test_an_instrument_that_shifts_a_continuous_outcome_is_sent_to_the_test(monkeypatch, target):
    """The fit's χ² has far fewer degrees of freedom than it has strata. The test itself is slow on bins."""
    monkeypatch.setattr(specification, "p_value", lambda *_arguments: specification.PValue(0.0))
    monkeypatch.setattr(specification, "smallest_conflict", lambda *_arguments: ((), False))
    random = np.random.default_rng(0)
    z, u = np.arange(2000) % 2, random.random(2000)
    d = 1 * (u < 0.2 + 0.6 * z)
    data = pd.DataFrame({"z": z, "d": d, "y": random.normal(size=2000) + u + d + 2 * z})
    compliers = {"no_defiers": True, "instrument_levels": [0, 1], "among": "compliers"}
    m = pb.models.treatment_effects("y", "d", bounds=(-10, 10), instrument="z", target=target, **compliers)
    with pytest.raises(pb.ModelRejected):
        pb.Problem(m, data).bounds()


@pytest.mark.parametrize(("is_within_clusters", "has_limits"), [(True, True), (False, False)])
def test_an_arm_shows_a_tail_only_if_it_is_in_enough_clusters(is_within_clusters, has_limits):
    """A fifth is missed by 15 villages with probability 0.035, and by 30 with 0.001. Two sexes do not double them."""
    row = np.arange(1200)
    data = pd.DataFrame({"village": row // 40, "sex": row // 2 % 2, "y": np.random.default_rng(0).random(1200)})
    data["d"] = row % 2 if is_within_clusters else data.village % 2
    m = pb.models.treatment_effects("y", "d", bounds=(-np.inf, np.inf), instrument="d", covariates="sex")
    m.objective(pb.quantile(m["y1"], 0.2))
    found = pb.Problem(m, data, cluster="village").confidence_interval(draws=200)
    assert np.isfinite(found.lower) == has_limits

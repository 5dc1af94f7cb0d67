"""Kinds of people that the model allows, and that the sample happens to lack."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import policybounds as pb
from designs.thin import THIN_DESIGNS
from policybounds.inference.noise.tails import Spread

ROWS, VILLAGES, TOP = 400, 40, 1000


def respondents():
    random = np.random.default_rng(5)
    columns = {"y": random.random(ROWS), "age": random.normal(size=ROWS), "z": np.arange(ROWS) % 2}
    return pd.DataFrame({**columns, "village": np.arange(ROWS) * VILLAGES // ROWS, "stratum": np.arange(ROWS) % 5})


def least_limit(units):
    """The exact one-sided limit for a count of zero."""
    return 1 - 0.05 ** (1 / units)


@pytest.mark.parametrize(
    ("value", "has_responded"),
    [
        (1, lambda flag: flag),
        (1, lambda flag: flag == 1),
        (1, lambda flag: flag > 0),
        (0, lambda flag: flag == 0),
        ("complete", lambda flag: flag == "complete"),
    ],
)
def test_nonresponse_gets_room_however_its_flag_is_written(value, has_responded):
    m = pb.Model()
    y = m.latent("y_true", bounds=(0, TOP))
    m.support(pb.implies(has_responded(m.observed("flag")), y == m.observed("y")))
    m.objective(y)
    upper = pb.Problem(m, respondents().assign(flag=value)).confidence_interval().upper
    assert TOP * least_limit(ROWS) < upper < 2 * TOP * least_limit(ROWS)


def test_an_event_that_no_village_shows_may_strike_whole_villages():
    model = pb.models.missing_outcome("y", values=[0, 1])
    upper = pb.Problem(model, respondents().assign(y=0), cluster="village").confidence_interval().upper
    assert least_limit(VILLAGES) < upper < 2 * least_limit(VILLAGES)


@pytest.mark.parametrize("covariates", [None, "stratum", "age"])
def test_so_may_nonresponse(covariates):
    model = pb.models.missing_outcome("y", bounds=(0, TOP), instrument="z", covariates=covariates)
    assert pb.Problem(model, respondents(), cluster="village").confidence_interval().upper > TOP * least_limit(VILLAGES)


def test_nonresponse_gets_room_where_the_cells_are_too_many_to_list():
    waves, random = 7, np.random.default_rng(0)
    m = pb.Model()
    y, is_seen = m.observed_with_gaps("y", periods=range(waves))
    days = m.latent(*[f"days{wave}" for wave in range(waves)], bounds=(0, TOP))
    m.support([pb.implies(is_seen[wave], days[wave] == y[wave]) for wave in range(waves)])
    m.objective(sum(days) / waves)
    person, wave = np.divmod(np.arange(ROWS * waves), waves)
    data = pd.DataFrame({"person": person, "wave": wave, "y": random.integers(4, size=len(person))})
    interval = pb.Problem(m, data, unit="person", time="wave").confidence_interval()
    assert interval.upper > TOP * least_limit(ROWS)


def test_arbitrary_clusters_do_not_make_new_combinations_of_brackets_come_by_the_cluster():
    data = respondents().assign(low=lambda rows: np.floor(rows.age + 3 * rows.y), high=lambda rows: rows.low + 1)
    model = pb.models.interval_regression("low", "high", ["age"])
    plain, clustered = (pb.Problem(model, data, cluster=own).confidence_interval() for own in (None, "village"))
    assert clustered.upper - clustered.lower < 1.25 * (plain.upper - plain.lower)


def test_a_count_that_one_arm_lacks_costs_no_width_with_learned_covariates():
    data = respondents().assign(visits=np.random.default_rng(0).poisson(2, ROWS))
    lengths = []
    for top in (365, np.inf):
        model = pb.models.treatment_effects(
            "visits", "z", bounds=(0, top), instrument="z", independence="mean", covariates="age"
        )
        interval = pb.Problem(model, data, propensity={0: 0.5, 1: 0.5}).confidence_interval()
        lengths.append(interval.upper - interval.lower)
    assert lengths[0] == pytest.approx(lengths[1], rel=0.05)


def in_thin_strata(seed, values):
    random, rows = np.random.default_rng(seed), 1000
    y = np.where(random.random(rows) < 0.9, random.integers(values, size=rows), np.nan)
    return pd.DataFrame({"y": y, "z": random.integers(2, size=rows), "stratum": random.integers(100, size=rows)})


@pytest.mark.parametrize("seed", range(3))
def test_an_infinite_end_does_not_get_a_true_model_rejected_in_thin_strata(seed):
    model = pb.models.lee_bounds("y", "z", selection="increasing", covariates="stratum")
    assert pb.Problem(model, in_thin_strata(seed, values=3)).test().p_value > 0.01


def test_a_score_of_many_values_is_fitted_in_thin_strata():
    model = pb.models.missing_outcome("y", bounds=(0, 24), instrument="z", covariates="stratum")
    bounds = pb.Problem(model, in_thin_strata(seed=0, values=25)).bounds()
    assert bounds.status == "relaxed"
    assert (bounds.lower, bounds.upper) == pytest.approx((12, 12), abs=2)


def test_a_probit_gives_a_count_of_zero_its_exact_limit():
    m = pb.Model()
    y, x = m.observed("y", "x")
    u, (a, b) = m.latent("u", bounds=(-np.inf, np.inf)), m.parameter("a", "b", bounds=(-8, 8))
    m.support(y == (a + b * x >= u))
    m.moment(pb.distributed(u, pb.Normal(), of=x))
    m.objective(a + b >= u)
    table = pd.DataFrame({"x": [0, 0, 1], "y": [0, 1, 0], "n": [140, 60, 200]})
    clopper_pearson = 1 - 0.025 ** (1 / 200)
    assert clopper_pearson <= pb.Problem(m, table, counts="n").confidence_interval().upper < 1.1 * clopper_pearson


@pytest.mark.parametrize("covariates", [None, "age"])
def test_noncompliance_that_no_village_shows_may_strike_whole_villages(covariates):
    village = np.arange(ROWS) % (2 * VILLAGES)
    data = respondents().assign(village=village, z=village % 2, d=village % 2, y=lambda rows: rows.y < 0.98)
    model = pb.models.treatment_effects("y", "d", instrument="z", values=[0, 1], covariates=covariates)
    assert pb.Problem(model, data, cluster="village").confidence_interval().lower < -least_limit(VILLAGES)


def test_sites_that_treat_nobody_by_design_leave_an_interval_finite():
    random = np.random.default_rng(0)
    site = np.arange(600) % 30
    data = pd.DataFrame({"z": site, "d": site % 2, "y": random.poisson(0.5, len(site))})
    model = pb.models.treatment_effects("y", "d", instrument="z", independence="mean", bounds=(0, np.inf))
    interval = pb.Problem(model, data).confidence_interval()
    assert -0.5 < interval.lower < 0 < interval.upper < 0.5


def test_an_outcome_that_never_varies_is_refused_with_learned_covariates_too():
    model = pb.models.treatment_effects("y", "z", instrument="z", covariates="age", bounds=(0, 1))
    with pytest.raises(pb.DataError, match="y is 0 in every row"):
        pb.Problem(model, respondents().assign(y=0)).confidence_interval()


def test_a_panel_of_counts_with_too_many_cells_to_list_is_fitted_in_thin_strata():
    waves, regions = 5, 50
    m = pb.Model()
    y, is_seen = m.observed_with_gaps("y", periods=range(waves))
    visits = m.latent(*[f"visits{wave}" for wave in range(waves)], bounds=(0, 10))
    m.support([pb.implies(is_seen[wave], visits[wave] == y[wave]) for wave in range(waves)])
    m.moment([pb.E(later - earlier, given=m.observed("region")) >= 0 for earlier, later in pairwise(visits)])
    m.objective(visits[-1] - visits[0])
    person, wave = np.divmod(np.arange(ROWS * waves), waves)
    counts = np.random.default_rng(0).poisson(1, len(person))
    data = pd.DataFrame({"person": person, "wave": wave, "region": person % regions, "y": counts})
    bounds = pb.Problem(m, data, unit="person", time="wave").bounds()
    assert bounds.status == "relaxed"
    assert -1e-9 <= bounds.lower <= bounds.upper < 10


def test_small_clusters_show_what_the_large_ones_may_have_missed():
    """If size says nothing of the outcome, the mean of the villages' own rates estimates the same number."""
    sizes, cases = np.repeat([200, 10, 10], [4, 6, 30]), np.repeat([4, 8, 0], [4, 6, 30])
    table = pd.DataFrame(
        {"village": np.tile(np.arange(40), 2), "y": np.repeat([1, 0], 40), "n": np.append(cases, sizes - cases)}
    )
    m = pb.Model()
    m.objective(m.observed("y"))
    assert pb.Problem(m, table, counts="n", cluster="village").confidence_interval().upper > np.mean(cases / sizes)


@pytest.mark.parametrize("gaps", [1, 2, 8])
def test_a_stray_gap_does_not_show_that_no_village_refuses(gaps):
    """A twentieth of the villages may, and all forty would be missed in one sample of eight."""
    data = respondents().assign(y=0.0)
    data.loc[np.arange(gaps) * (ROWS // VILLAGES), "y"] = np.nan
    interval = pb.Problem(pb.models.missing_outcome("y", values=[0, 1]), data, cluster="village").confidence_interval()
    assert interval.upper > least_limit(VILLAGES)


@pytest.mark.parametrize("covariates", [None, "stratum", "age"])
def test_an_arm_that_spends_nothing_may_have_missed_the_spenders(covariates):
    random, treated, rows = np.random.default_rng(0), 60, 1060
    d = np.arange(rows) < treated
    spending = (~d & (random.random(rows) < 0.05)) * random.uniform(50, 150, rows)
    data = pd.DataFrame({"d": d, "y": spending, "stratum": np.arange(rows) % 12, "age": random.normal(size=rows)})
    model = pb.models.treatment_effects(
        "y", "d", instrument="d", bounds=(0, 150), independence="mean", covariates=covariates
    )
    assert pb.Problem(model, data).confidence_interval().upper > 100 * least_limit(treated) - spending[~d].mean()


def test_a_bound_on_a_tail_may_lie_beyond_every_row():
    """At an odds ratio of 10, each end rests on the extreme eleventh of an arm, which has five rows or so."""
    design, covers = THIN_DESIGNS["confounded-200"], []
    for seed in range(60):
        data = design.draw(np.random.default_rng(seed), design.n)
        interval = pb.Problem(design.model(), data).confidence_interval(draws=100)
        covers.append(interval.lower <= design.truth[0] and design.truth[1] <= interval.upper)
    assert np.mean(covers) >= 0.9


@pytest.mark.parametrize("seed", [4, 55, 68, 86])
def test_a_tail_that_is_short_by_chance_has_few_degrees_of_freedom(seed):
    design = THIN_DESIGNS["confounded-200"]
    interval = pb.Problem(design.model(), design.draw(np.random.default_rng(seed), design.n)).confidence_interval()
    assert interval.lower <= design.truth[0] and design.truth[1] <= interval.upper


@pytest.mark.parametrize("sizes", [np.ones(60), stats.expon.ppf(np.arange(0.5, 60) / 60)], ids=["alike", "spread"])
def test_the_variance_at_a_limit_is_that_of_the_sample_tilted_to_it(sizes):
    spread = Spread.of(-sizes, np.ones(60)).with_tail_of(-sizes, np.ones(60))
    margin = spread.margin(1.96)
    tilt = optimize.brentq(lambda tilt: sizes @ np.expm1(tilt * sizes) - margin, 0, 1)
    assert spread.error**2 + spread.skew * margin == pytest.approx(sizes**2 @ np.exp(tilt * sizes), rel=0.015)


def sticky_wages(changed):
    """The first 20 of 520 are treated, and some get a rise of 1."""
    before = np.random.default_rng(0).normal(10, 3, 520).round(2)
    wage = np.append(before, before + np.isin(np.arange(520), changed))
    panel = pd.DataFrame({"id": np.tile(np.arange(520), 2), "year": np.repeat([0, 1], 520), "wage": wage})
    model = pb.models.difference_in_differences("wage", "d", before=[0], after=[1], violation=0)
    return pb.Problem(model, panel.assign(d=panel.id < 20), unit="id", time="year")


def test_an_arm_in_which_no_wage_changes_may_have_missed_a_change():
    assert sticky_wages(changed=[100]).confidence_interval().upper > least_limit(20)
    with pytest.raises(pb.DataError, match=r"wage\[1\] - wage\[0\] is the same in every row"):
        sticky_wages(changed=[]).confidence_interval()


def test_a_change_may_come_by_the_cluster_and_with_either_sign():
    """Of 130 firms of four, three cut all wages by 1. None of them is among the 15 that are treated."""
    before = np.random.default_rng(0).normal(10, 3, 520).round(2)
    unit = np.tile(np.arange(520), 2)
    wage = np.append(before, before - (np.arange(520) >= 508))
    panel = pd.DataFrame({"id": unit, "year": np.repeat([0, 1], 520), "wage": wage, "firm": unit // 4, "d": unit < 60})
    model = pb.models.difference_in_differences("wage", "d", before=[0], after=[1], violation=0)
    assert pb.Problem(model, panel, unit="id", time="year", cluster="firm").confidence_interval().upper > least_limit(
        15
    )

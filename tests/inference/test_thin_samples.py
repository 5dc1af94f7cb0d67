"""Thin levels, few clusters and lone values. benchmarks/coverage.py has the long runs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import policybounds as pb
from designs.inference import replicate
from designs.thin import THIN_DESIGNS, experiment, skewed_groups, weak_regression

MEANS = {"bounds": (-np.inf, np.inf), "independence": "mean"}


def intervals(name, runs):
    design = THIN_DESIGNS[name]
    for seed in range(runs):
        data = design.draw(np.random.default_rng(seed), design.n)
        yield pb.Problem(design.model(), data, **design.columns).confidence_interval()


@pytest.mark.parametrize(("name", "longest"), [("weak-strata", 1.15), ("many-inequalities", 1.15)])
def test_thin_levels_are_covered_though_the_bounds_are_far_too_narrow(name, longest):
    """Of 12 intervals that cover 95% of the time, three miss once in fifty runs."""
    (low, high), found = THIN_DESIGNS[name].truth, list(intervals(name, 12))
    assert not any(each.estimate[0] <= low and high <= each.estimate[1] for each in found)
    assert sum(each.lower <= low and high <= each.upper for each in found) >= 10
    assert np.median([each.upper - each.lower for each in found]) <= longest
    assert "multipliers that other rows chose" in str(found[0])


def test_equal_means_give_about_the_interval_of_the_pooled_mean():
    design = THIN_DESIGNS["equal-means"]
    data = design.draw(np.random.default_rng(0), design.n)
    interval, error = pb.Problem(design.model(), data).confidence_interval(), stats.sem(data["y"])
    assert (interval.lower, interval.upper) == pytest.approx(
        data["y"].mean() + 1.96 * error * np.array([-1, 1]), abs=error
    )


def test_a_true_model_on_thin_levels_is_seldom_rejected():
    """At 5%, four of 20 are rejected once in sixty runs."""
    model = THIN_DESIGNS["equal-means"].model()
    results = [pb.Problem(model, skewed_groups(np.random.default_rng(seed), 600)).test() for seed in range(20)]
    assert sum(result.rejected for result in results) <= 3


def test_thin_levels_still_reject_a_false_model():
    data = skewed_groups(np.random.default_rng(0), 600)
    with pytest.raises(pb.ModelRejected):
        pb.Problem(THIN_DESIGNS["equal-means"].model(), data.assign(y=data["y"] + 5 * (data["x"] % 2))).bounds()


def test_tiny_levels_whose_multipliers_cannot_be_held_out_leave_the_test_undecided():
    m = pb.Model()
    (y, x), (a, b) = m.observed("y", "x"), m.parameter("a", "b", bounds=(-10, 10))
    m.moment(pb.E(y - a - b * x, given=pb.bins(x, 30)) == 0)
    x, noise = np.random.default_rng(0).normal(size=(2, 150))
    result = pb.Problem(m, pd.DataFrame({"x": x, "y": x**2 + 0.2 * noise})).test()
    assert (result.rejected, result.is_complete) == (False, False)
    assert "undecided" in str(result) and "too few rows" in str(result)


@pytest.mark.parametrize("treated", [10, 100])
def test_a_difference_in_means_is_about_welchs(treated):
    d = np.arange(200) < treated
    y = np.random.default_rng(0).normal(size=200) * (1 + d)
    welch = stats.ttest_ind(y[d], y[~d], equal_var=False).confidence_interval()
    interval = pb.Problem(experiment(**MEANS)(), pd.DataFrame({"y": y, "d": d})).confidence_interval()
    assert interval.lower <= welch.low and welch.high <= interval.upper
    assert interval.upper - interval.lower <= (1.5 if treated == 10 else 1.15) * (welch.high - welch.low)


def test_one_treated_unit_is_as_noisy_as_the_controls():
    y = np.append(0.0, np.random.default_rng(0).normal(size=99))
    interval = pb.Problem(experiment(**MEANS)(), pd.DataFrame({"y": y, "d": np.arange(100) == 0})).confidence_interval()
    assert interval.lower < -2 and 2 < interval.upper < np.inf


@pytest.mark.parametrize("treated", [1, 2, 3])
def test_few_treated_clusters_get_at_least_the_t_interval_of_their_means(treated):
    random, village = np.random.default_rng(0), np.arange(400) // 20
    data = pd.DataFrame(
        {"village": village, "d": village < treated, "y": random.normal(size=20)[village] + random.normal(size=400)}
    )
    interval = pb.Problem(experiment(**MEANS)(), data, cluster="village").confidence_interval()
    means = data[data["d"]].groupby("village")["y"].mean()
    least = np.inf if treated == 1 else 0.7 * stats.t.ppf(0.975, treated - 1) * stats.sem(means)
    assert min(interval.upper - interval.estimate[1], interval.estimate[0] - interval.lower) >= least


def test_a_column_that_never_varies_is_refused_until_its_values_are_declared():
    m = pb.Model()
    y = m.observed("y")
    m.objective(y)
    data = pd.DataFrame({"y": [0] * 200})
    with pytest.raises(pb.DataError, match="y is 0 in every row"):
        pb.Problem(m, data).confidence_interval()
    m.support(y == m.latent("v", values=[0, 1]))
    assert 1 - 0.025 ** (1 / 200) <= pb.Problem(m, data).confidence_interval().upper < 0.03


def test_a_column_of_ones_is_no_obstacle():
    m = pb.Model()
    (y, one), mean = m.observed("y", "one"), m.parameter("mean", bounds=(-5, 5))
    m.moment(pb.E(y - mean * one) == 0)
    m.objective(mean)
    y = np.random.default_rng(0).normal(size=5000)
    interval = pb.Problem(m, pd.DataFrame({"y": y, "one": 1})).confidence_interval()
    assert interval.upper == pytest.approx(y.mean() + 1.96 * stats.sem(y), abs=0.001)


def trial_in_strata(data, model=None, **columns):
    model = model or pb.models.treatment_effects("y", "d", instrument="d", covariates="x", **MEANS)
    return pb.Problem(model, data, **columns).confidence_interval()


@pytest.mark.parametrize("people", [1, 10, 1000])
def test_matched_pairs_get_about_the_paired_t_interval(people):
    random, village = np.random.default_rng(0), np.arange(40 * people) // people
    y = 20 * random.normal(size=20)[village // 2] + random.normal(size=40)[village] + random.normal(size=len(village))
    data = pd.DataFrame({"village": village, "x": village // 2, "d": village % 2, "y": y})
    means = data.groupby(["x", "d"])["y"].mean().unstack()
    paired = stats.ttest_rel(means[1], means[0]).confidence_interval()
    interval = trial_in_strata(data, cluster="village" if people > 1 else None)
    assert interval.lower <= paired.low and paired.high <= interval.upper
    assert interval.upper - interval.lower <= 1.2 * (paired.high - paired.low)


def test_a_block_that_lacks_an_arm_of_a_stratum_says_nothing_about_it():
    """Half of the sites treat two people. One person does not comply, so multipliers are held out."""
    x, place = np.divmod(np.arange(480), 60)
    z = place < np.where(x < 4, 2, 30)
    data = pd.DataFrame({"x": x, "z": z, "d": z & (np.arange(480) != 440), "y": z})
    model = pb.models.treatment_effects("y", "d", values=[0, 1, 2], instrument="z", covariates="x", independence="mean")
    assert trial_in_strata(data, model).upper > 1.02


def test_weights_that_follow_the_outcome_do_not_bias_thin_levels_out_of_the_interval():
    """One failure in eight is sampled. The true effect is 0.25."""
    x, d = np.arange(3600) // 12, np.arange(3600) % 2
    success = np.where(d, 0.3, 0.05)
    sampled = success + (1 - success) / 8
    y = np.random.default_rng(0).random(3600) < success / sampled
    interval = trial_in_strata(
        pd.DataFrame({"x": x, "d": d, "y": y * 1, "w": np.where(y, 1, 8) * sampled}), weights="w"
    )
    assert interval.lower < 0.25 < 0.29 < interval.estimate[0]


def test_a_loop_of_statements_makes_levels_too():
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {"v": np.arange(200) % 40, "d": random.integers(2, size=200), "y": random.integers(2, size=200)}
    )
    model = pb.models.treatment_effects("y", "d", values=[0, 1], monotone_instrument=("v", list(range(40))))
    interval = pb.Problem(model, data).confidence_interval()
    assert interval.lower <= -0.5 and interval.upper >= 0.5


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_an_objective_on_few_rows_gets_at_least_their_t_interval(rows):
    m = pb.Model()
    y, d = m.observed("y", "d")
    m.objective(y, where=d == 1)
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=200), "d": np.arange(200) < rows})
    interval = pb.Problem(m, data).confidence_interval()
    least = 2 if rows == 1 else stats.t.ppf(0.975, rows - 1) * stats.sem(data["y"][:rows])
    assert min(interval.upper - interval.estimate[1], interval.estimate[0] - interval.lower) >= 0.99 * least


def test_a_threshold_on_a_continuous_outcome_does_not_reject_a_true_model():
    m = pb.Model()
    (y, z), u = m.observed("y", "z"), m.latent("u", bounds=(-np.inf, np.inf))
    m.support(y == u)
    m.moment(pb.E(u > 0.3, given=z) == pb.E(u > 0.3), pb.E(u, given=z) == pb.E(u))
    randoms = map(np.random.default_rng, range(20))
    samples = (pd.DataFrame({"z": random.integers(20, size=400), "y": random.normal(size=400)}) for random in randoms)
    assert sum(pb.Problem(m, data).test().rejected for data in samples) <= 2


@pytest.mark.parametrize(("offset", "unit"), [(1e7, 1), (0, 1e-15)])
def test_a_set_is_not_taken_for_a_point_after_an_offset_or_in_tiny_units(offset, unit):
    design = THIN_DESIGNS["weak-strata"]
    m = design.model()
    m.objective(offset + unit * (m["y1"] - m["y0"]))
    table = design.draw(np.random.default_rng(0), design.n).assign(n=2)
    assert "multipliers that other rows chose" in str(pb.Problem(m, table, counts="n").confidence_interval())


def test_many_weak_instruments_are_neither_rejected_nor_trusted():
    """The estimate lies near least squares, where the residuals are a third of their true size."""
    found = list(intervals("weak-slope-10", 8))
    assert all(each.lower <= 1 <= each.upper for each in found)


def test_a_strong_instrument_that_is_not_excluded_is_still_rejected():
    design = weak_regression(instruments=2, strength=20)
    data = design.draw(np.random.default_rng(0), design.n)
    assert pb.Problem(design.model(), data.assign(y=data["y"] + data["z0"])).test().p_value < 1e-3


def test_matched_pairs_allow_for_an_effect_that_grows_with_a_clusters_size():
    """Each village stands for its pair, so the estimate gives the large ones too little weight."""
    truth, found = THIN_DESIGNS["matched-villages"].truth[0], list(intervals("matched-villages", 6))
    assert all(each.estimate[0] < truth <= each.upper for each in found)


def stratified_trial(take_up):
    random = np.random.default_rng(0)
    x, z = np.arange(100) // 10, np.arange(100) % 2
    d = z * (random.random(100) < take_up)
    return pd.DataFrame({"x": x, "z": z, "d": d, "y": 0.3 * d + 0.7 * random.random(100)})


def test_a_stratified_trial_gets_the_same_interval_on_bins_as_for_means():
    options = {"bounds": (0, 1), "instrument": "d", "covariates": "x"}
    models = (pb.models.treatment_effects("y", "d", independence=own, **options) for own in ("joint", "mean"))
    joint, mean = (pb.Problem(model, stratified_trial(take_up=1)).confidence_interval() for model in models)
    assert (joint.lower, joint.upper) == pytest.approx((mean.lower, mean.upper), abs=0.03)


def test_held_out_multipliers_are_never_much_worse_than_none():
    models = (
        pb.models.treatment_effects("y", "d", bounds=(0, 1), instrument=own, covariates="x") for own in ("z", None)
    )
    thin, plain = (pb.Problem(model, stratified_trial(take_up=0.7)).confidence_interval() for model in models)
    assert plain.lower - 0.1 < thin.lower < thin.upper < plain.upper + 0.1


def test_a_level_that_missed_the_tail_of_a_skewed_outcome_does_not_set_the_limit():
    # Every level is drawn from one law, whose mean is 1. The first has lost its largest 2%, as one of eight often has.
    values = np.exp(1.5 * stats.norm.ppf((np.arange(200) + 0.5) / 200) - 1.5**2 / 2)
    data = pd.DataFrame({"y": np.tile(values, 8), "g": np.repeat(np.arange(8), 200)}).drop(range(196, 200))
    m = pb.Model()
    floor = m.parameter("floor", bounds=(0, 50))
    m.moment(pb.E(m.observed("y") - floor, given=m.observed("g")) >= 0)
    m.objective(floor)
    assert pb.Problem(m, data).confidence_interval().upper > 1


@pytest.mark.parametrize("seed", [1003, 1004])
def test_a_subgroup_of_few_strata_has_the_noise_of_their_shares(seed):
    """Whole strata go into one block, whose own mean then hides how they differ."""
    random = np.random.default_rng(seed)
    x, d = np.repeat(random.integers(20, size=100), 4), np.tile([0, 1], 200)
    y = 0.3 * random.normal(size=400) + 2 * d * (x % 5)
    data = pd.DataFrame({"y": y, "d": d, "x": x, "group": x // 5, "village": np.arange(400) // 4})
    problem = pb.Problem(experiment(covariates=["x", "group"], **MEANS)(), data, cluster="village")
    found = problem.confidence_interval(by="group").to_frame()
    effects = data.assign(effect=y * (4 * d - 2)).groupby(["group", "village"]).effect.mean()
    assert ((found.upper - found.lower).to_numpy() > 2 * 1.96 * effects.groupby("group").sem().to_numpy()).all()


@pytest.mark.parametrize("name", ["dominant-state", "two-state-region"])
def test_a_few_clusters_that_hold_most_people_count_as_few(name):
    """Their own effects are 0.25 from the mean, which no number of rows within them shows."""
    design = THIN_DESIGNS[name]
    assert all(replicate(name, design, design.n, seed)[0] for seed in range(25))


def test_thin_cells_count_as_thin_levels_do():
    """With two rows a cell, the larger arm's share is too large in most, and the sample's bounds are far too narrow."""
    design = THIN_DESIGNS["scores"]
    assert all(replicate("scores", design, design.n, seed)[0] for seed in range(5))

"""Samples that do not fit, under statements that condition on different things."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import chi2_contingency

import policybounds as pb
from designs.tables import frame
from policybounds.bounds.fitting.margin_descent import MarginDescent


def ends(result):
    return result.lower, result.upper


def table_of(columns, counts):
    return frame(columns, {cell: count for cell, count in np.ndenumerate(np.array(counts)) if count})


ACROSS_LEVELS = {
    "a limit": lambda y0, y1, d, w: pb.E(y1, where=d == 1) <= 1,
    "selection": lambda y0, y1, d, w: pb.E(y1, where=d == 0) <= pb.E(y1, where=d == 1),
    "independence": lambda y0, y1, d, w: pb.independent(y0, of=w),
    "two": lambda y0, y1, d, w: [pb.E(y1, where=d == 1) <= 1, pb.E(y0, given=w) <= 0.99],
}


def with_a_dip_in_one_stratum(seed, statement):
    """Take-up falls in the instrument where x = 0, by chance or not. Another statement spans both strata."""
    random = np.random.default_rng(seed)
    x, z, w, y = random.integers(2, size=(4, 600))
    d = 1 * (random.random(600) < np.where(x, 0.3 + 0.4 * z, 0.55 - 0.1 * z))
    data = pd.DataFrame({"x": x, "z": z, "w": w, "d": d, "y": y})
    m = pb.Model()
    y, d, z, x, w = m.observed("y", "d", "z", "x", "w")
    (y0, y1), cost = m.latent("y0", "y1", values=[0, 1]), m.latent("cost", values=[0, 1, 2])
    m.support(y == pb.where(d, y1, y0), d == (z >= cost))
    m.moment(pb.independent(cost, of=z, given=x), name="no defiers")
    m.moment(ACROSS_LEVELS[statement](y0, y1, d, w), name="slack")
    m.objective(cost == 1, where=x == 1)
    return pb.Problem(m, data), data


@pytest.mark.parametrize("statement", ACROSS_LEVELS)
@pytest.mark.parametrize("seed", range(4))
def test_a_statement_that_does_not_strain_passes_no_misfit_on(seed, statement):
    problem, data = with_a_dip_in_one_stratum(seed, statement)
    counts = pd.crosstab(data.z[data.x == 0], data.d[data.x == 0])
    pooling = chi2_contingency(counts, correction=False, lambda_="log-likelihood").statistic
    compliers = data[data.x == 1].groupby("z").d.mean().diff().iloc[1]
    assert problem.fit().deviance == pytest.approx(pooling, rel=1e-6)
    assert ends(problem.bounds(tolerance=2)) == pytest.approx((compliers, compliers), abs=1e-9)
    assert 'strain: "no defiers",' in str(problem.fit()) and '"slack"' not in str(problem.fit())


def test_an_unfinished_fit_allows_for_margins_that_it_may_yet_move(monkeypatch):
    def treated_share():
        problem, data = with_a_dip_in_one_stratum(0, "selection")
        problem.model.objective(problem.model["d"])
        return pb.Problem(problem.model, data).bounds(tolerance=2)

    final = treated_share()
    monkeypatch.setattr(MarginDescent, "run", lambda *_: False)
    early = treated_share()
    assert early.status == "outer" and early.lower < final.lower <= final.upper < early.upper


def instrument_in_strata(*others):
    """All statements share one name."""
    m = pb.Model()
    (y, d, z, x), (y0, y1) = m.observed("y", "d", "z", "x"), m.latent("y0", "y1", values=[0, 1])
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1], of=z, given=x), *(other(m, y0, d, z) for other in others))
    m.objective(y1 - y0, where=x == 1)
    return m


@pytest.mark.parametrize(
    "slack",
    [
        lambda m, y0, d, z: pb.E(y0, where=d == 1) >= pb.E(y0, where=d == 0) - 0.9,
        lambda m, y0, d, z: pb.E(y0, where=d == 1) == m.parameter("mean", bounds=(0, 1)),
    ],
)
def test_a_stratum_that_fits_keeps_its_own_bounds(slack):
    table = table_of("x z d y", [[[[39, 17], [2, 4]], [[0, 60], [4, 30]]], [[[12, 2], [12, 5]], [[2, 0], [6, 5]]]])
    alone = pb.Problem(instrument_in_strata(), table[table.x == 1], counts="n").bounds()
    both = pb.Problem(instrument_in_strata(slack), table, counts="n").bounds(tolerance=2)
    assert (alone.status, both.status) == ("sharp", "relaxed")
    assert ends(both) == pytest.approx(ends(alone), abs=1e-7)


def test_a_limit_that_always_holds_changes_no_default_bound():
    table = table_of("x z d y", [[[[0, 4], [1, 0]], [[6, 5], [3, 0]]], [[[1, 0], [0, 0]], [[5, 2], [9, 4]]]])
    limited = instrument_in_strata(lambda m, y0, d, z: pb.E(y0, given=[d, z]) <= 1)
    expected = pb.Problem(instrument_in_strata(), table, counts="n").bounds()
    assert ends(pb.Problem(limited, table, counts="n").bounds()) == pytest.approx(ends(expected), abs=1e-5)


def no_defiers_and(statement):
    m = pb.models.treatment_effects("y", "d", values=[0, 1], instrument="z", instrument_levels=[0, 1], no_defiers=True)
    m.moment(statement(m["y0"], m["y1"], m["d"], m["z"]))
    return m


def selection_by_arm(y0, y1, d, z):
    return [pb.E(own, where=d == 1, given=z) >= pb.E(own, where=d == 0, given=z) for own in (y0, y1)]


def least_deviance(counts):
    """Under no defiers and `selection_by_arm`, by a general optimiser over the twelve types."""
    y0, y1, cost = np.array(list(product((0, 1), (0, 1), range(3)))).T
    d = [z >= cost for z in (0, 1)]
    cells = np.array([(d[z] == t) & (np.where(t, y1, y0) == y) for z, t, y in np.ndindex(2, 2, 2)])
    shares = (counts / counts.sum(axis=(1, 2), keepdims=True)).ravel()

    def covariances(masses):
        return [masses @ (own * took) - (masses @ own) * (masses @ took) for own in (y0, y1) for took in d]

    found = minimize(
        lambda masses: 2 * counts.ravel() @ np.log(shares / (cells @ masses)) / counts.sum(),
        np.full(12, 1 / 12),
        method="SLSQP",
        bounds=[(1e-12, 1)] * 12,
        constraints=[{"type": "eq", "fun": lambda masses: masses.sum() - 1}, {"type": "ineq", "fun": covariances}],
        options={"ftol": 1e-14, "maxiter": 500},
    )
    return counts.sum() * found.fun


@pytest.mark.parametrize(
    "counts",
    [
        [[[380, 120], [270, 230]], [[400, 101], [220, 279]]],
        [[[380, 120], [270, 230]], [[400, 99], [220, 281]]],
        [[[280, 320], [230, 170]], [[260, 290], [200, 250]]],
        [[[300, 250], [200, 250]], [[200, 280], [300, 220]]],
    ],
)
def test_the_plain_estimate_is_the_likeliest_whatever_take_up_that_needs(counts):
    problem = pb.Problem(no_defiers_and(selection_by_arm), table_of("z d y", counts), counts="n")
    assert problem.fit().deviance == pytest.approx(least_deviance(np.array(counts)), abs=0.01)


@pytest.mark.parametrize("statement", [lambda y0, y1, d, z: pb.E(y1 - y0, given=[d, z]) <= 0.6, selection_by_arm])
def test_moved_margins_leave_a_state_under_a_fine_objective(statement):
    m = no_defiers_and(statement)
    m.support(m["y1"] >= m["y0"])
    m.objective(m["y1"] - 1.00000005 * m["y0"])
    table = table_of("z d y", [[[41, 72], [33, 61]], [[48, 69], [36, 40]]])
    assert pb.Problem(m, table, counts="n").bounds(tolerance=2).lower == pytest.approx(0, abs=1e-6)


def test_a_sample_whose_rare_take_up_must_be_pooled_has_a_fit():
    options = {"instrument": "z", "instrument_levels": [0, 1], "no_defiers": True, "monotone_selection": "increasing"}
    m = pb.models.treatment_effects("y", "d", values=[0, 1], covariates="x", **options)
    m.moment(selection_by_arm(m["y0"], m["y1"], m["d"], m["z"]))
    table = table_of("x z d y", [[[[4, 33], [1, 4]], [[9, 26], [1, 0]]], [[[2, 36], [0, 1]], [[5, 28], [0, 0]]]])
    # Pooling take-up within strata, and all outcomes, gives a fit at this deviance.
    assert 0 < pb.Problem(m, table, counts="n").fit().deviance < 14.8


def test_a_far_range_does_not_change_the_fit():
    random = np.random.default_rng(1)
    z, _, _ = (random.integers(2, size=400) for _ in range(3))
    d = 1 * (z >= random.choice(3, 400, p=[0.3, 0.02, 0.68]))
    data = pd.DataFrame({"z": z, "d": d, "y": 2 * random.random(400) + 0.01 * d})
    options = {"independence": "mean", "monotone_selection": "increasing", "monotone_response": "increasing"}
    models = [pb.models.treatment_effects("y", "d", bounds=(-end, end), instrument="z", **options) for end in (3, 1e7)]
    near, far = (pb.Problem(model, data).bounds().upper for model in models)
    assert far == pytest.approx(near, rel=0.01)

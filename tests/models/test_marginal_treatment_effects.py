"""Against Mogstad, Santos & Torgovitsky's (2018) illustration, and the ivmte package's first example."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline
from scipy.optimize import linprog

import policybounds as pb
from designs.tables import MST, frame, outside_file
from policybounds.models.mte import centred, marginal_treatment_effects

DECREASING = {"m0": "decreasing", "m1": "decreasing"}


def bounds(target=(0.35, 0.9), **options):
    return pb.Problem(marginal_treatment_effects(target=target, **options), MST, weights="n").bounds()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"moments": "iv"}, (-0.420887, 0.500325)),
        ({"moments": ["iv", "ols"]}, (-0.411181, 0.500325)),
        ({"moments": lambda d, m: [centred(m["z"] == 1), centred(m["z"] == 2)]}, (-0.319780, 0.407492)),
        ({}, (-0.137780, 0.407492)),
        ({"shape": DECREASING}, (-0.095174, 0.077311)),
        ({"shape": DECREASING, "degree": 9, "shape_on": "coefficients"}, (0.000405, 0.066608)),
    ],
)
def test_published_bounds(options, expected):
    found = bounds(**options)
    assert (found.lower, found.upper) == pytest.approx(expected, abs=2e-6)
    assert found.status == "sharp"


def test_a_pointwise_shape_holds_everywhere():
    from scipy.interpolate import BPoly

    found = bounds(shape=DECREASING, degree=9)
    assert (found.lower, found.upper) == pytest.approx((-0.0425, 0.0752), abs=1e-4)
    assert found.status == "sharp"
    grid = np.linspace(0, 1, 100_001)
    for state in found.states:
        for coefficients in state.theta.values():
            curve = BPoly(np.array(coefficients)[:, None], [0, 1])(grid)
            assert np.max(curve - np.minimum.accumulate(curve)) < 1e-6
            assert curve.min() > -1e-6 and curve.max() < 1 + 1e-6


@pytest.mark.parametrize("knots", [(), (0.5,)])
@pytest.mark.parametrize("target", ["ate", "att", "atu"])
def test_quadratic_responses_recover_the_truth(target, knots):
    from scipy.interpolate import BPoly

    effect = BPoly(np.array([[0.15], [0.1], [-0.05]]), [0, 1]).antiderivative()
    shares, p = np.array([0.5, 0.4, 0.1]), np.array([0.35, 0.6, 0.7])
    truth = {
        "ate": effect(1),
        "att": shares @ effect(p) / (shares @ p),
        "atu": shares @ (effect(1) - effect(p)) / (1 - shares @ p),
    }[target]
    found = bounds(target, degree=2, knots=knots)
    assert found.lower - 1e-7 <= truth <= found.upper + 1e-7
    assert (found.upper - found.lower < 1e-6) == (not knots)


def test_policies_move_the_propensity():
    model = marginal_treatment_effects(target={"none": lambda p: p, "everyone": lambda p: p + 1})
    table = pb.Problem(model, MST, weights="n").envelopes().to_frame().set_index("policy")
    untreated = bounds("atu")
    assert table.loc["none", ["lower", "upper"]].tolist() == pytest.approx([0, 0], abs=1e-9)
    assert table.loc["everyone", ["lower", "upper"]].tolist() == pytest.approx(
        [0.515 * untreated.lower, 0.515 * untreated.upper]
    )


def test_angrist_evans_matches_ivmte():
    model = marginal_treatment_effects(
        "worked",
        "morekids",
        "samesex",
        "yob",
        target="att",
        degree=1,
        propensity="logit",
        moments=lambda d, m: [1, d, m["samesex"], d * m["samesex"]],
    )
    found = pb.Problem(model, outside_file("angrist_evans_ivmte.csv"), counts="n").bounds()
    assert (found.lower, found.upper) == pytest.approx((-0.102884, -0.078189), abs=2e-6)


@pytest.mark.parametrize(
    ("response_bounds", "expected"),
    [
        ({"m0": (1, 4), "m1": (2, 9)}, (0.4 * (6 - 4) + 0.6 * (2 - 3), 0.4 * (6 - 1) + 0.6 * (9 - 3))),
        ({"m0": (1, inf), "m1": (-inf, 9)}, (-inf, 0.4 * (6 - 1) + 0.6 * (9 - 3))),
        ({"mte": (-1, 2)}, (-1, 2)),
    ],
)
def test_ivmtes_bounds_on_responses_leave_the_outcome_free(response_bounds, expected):
    """40% are treated, with a mean of 6. The others have a mean of 3. Outcomes run from -10 to 22."""
    table = frame("z d y", {(0, 0, -10): 30, (0, 0, 16): 30, (0, 1, -10): 20, (0, 1, 22): 20})
    model = marginal_treatment_effects(bounds=(-inf, inf), response_bounds=response_bounds)
    found = pb.Problem(model, table, counts="n").bounds()
    assert (found.lower, found.upper, found.status) == (*map(pytest.approx, expected), "sharp")
    with pytest.raises(pb.DataError, match="outcome range"):
        pb.Problem(marginal_treatment_effects(bounds=(1, 9)), table, counts="n").bounds()


@pytest.mark.parametrize("wrong", [(0, 1), {"m2": (0, 1)}, {"m0": 0}, {"m0": (1, 0)}, {"m0": (0, np.nan)}])
def test_bad_bounds_on_responses(wrong):
    with pytest.raises(pb.ModelError, match="response_bounds"):
        marginal_treatment_effects(response_bounds=wrong)


def test_a_function_is_not_read_at_a_latent():
    m = pb.Model()
    with pytest.raises(pb.ModelError, match="Integrate a latent out"):
        m.function("f", degree=1)(m.latent("u", bounds=(0, 1)))


@pytest.mark.parametrize("seed", range(12))
def test_sampled_propensities_fall_on_their_own_knots(seed):
    from designs.declarations import extrapolated_late

    table = MST.assign(n=np.random.default_rng(seed).multinomial(5000, MST["n"] / MST["n"].sum()))
    by_splines, by_latents = (
        pb.Problem(model, table, counts="n").bounds()
        for model in (marginal_treatment_effects(target=(0.35, 0.9)), extrapolated_late(0.35, 0.9))
    )
    assert by_splines.status == by_latents.status == "sharp"
    assert (by_splines.lower, by_splines.upper) == pytest.approx((by_latents.lower, by_latents.upper))


def treated_only(treated, successes, people=1000):
    """Nobody succeeds without the treatment."""
    rows = []
    for z, (count, good) in enumerate(zip(treated, successes, strict=True)):
        rows += [(z, 0, 0, people - count), (z, 1, 1, good), (z, 1, 0, count - good)]
    return pd.DataFrame(rows, columns=["z", "d", "y", "n"])


@pytest.mark.parametrize(("degree", "knots"), [(10, [0.1]), (10, [0.22, 0.27]), (8, [0.22, 0.27, 0.76]), (3, [0.5])])
def test_a_monotone_spline_with_a_short_piece_matches_an_lp_on_a_grid(degree, knots):
    treated, successes = np.array([150, 400, 700]), np.array([116, 299, 495])
    padded = np.pad([0, *knots, 1], degree, mode="edge")
    basis = BSpline(padded, np.eye(len(padded) - degree - 1), degree)
    integral, grid = basis.antiderivative(), np.linspace(0, 1, 1500)
    highest = -linprog(
        -integral(1),
        A_ub=np.vstack([-basis(grid), basis(grid), basis(grid, nu=1)]),
        b_ub=np.repeat([0, 1, 0], len(grid)),
        A_eq=integral(treated / 1000),
        b_eq=successes / 1000,
        bounds=(None, None),
    ).fun
    model = pb.models.marginal_treatment_effects(degree=degree, knots=knots, shape={"m1": "decreasing"})
    found = pb.Problem(model, treated_only(treated, successes), counts="n").bounds()
    assert found.upper == pytest.approx(highest, abs=1e-4)


def test_a_polynomial_that_must_vanish_is_not_sharp_on_the_solvers_tolerance():
    table = treated_only([65, 75], [40, 45], people=100)
    models = (pb.models.marginal_treatment_effects(degree=10, response_bounds=own) for own in (None, {"m0": (0, 0)}))
    found, exact = (pb.Problem(model, table, counts="n").bounds() for model in models)
    assert found.lower <= exact.lower + 1e-6
    assert found.status == "outer" or found.lower == pytest.approx(exact.lower, abs=1e-6)


def test_responses_at_their_limits_are_not_rejected_at_a_high_degree():
    options = {"degree": 15, "knots": [0.31, 0.75, 0.78], "shape": {"m0": "decreasing", "mte": "decreasing"}}
    model = pb.models.marginal_treatment_effects(target={"up": lambda p: p + 0.1, "half": lambda p: p / 2}, **options)
    found = pb.Problem(model, treated_only([60, 90], [60, 90], people=100), counts="n").envelopes()
    assert (np.isfinite(found.lower) & (found.lower <= np.array([0.1, -0.375]) + 1e-7)).all()
    assert (np.isfinite(found.upper) & (found.upper >= np.array([0.1, -0.375]) - 1e-7)).all()


def test_a_cubic_spline_on_an_ordinary_table_is_sharp():
    table = pd.DataFrame(np.ndindex(2, 2, 2), columns=["z", "d", "y"]).assign(n=[49, 21, 10, 20, 30, 10, 24, 36])
    model = pb.models.marginal_treatment_effects(degree=3, knots=[0.25, 0.5, 0.75])
    assert pb.Problem(model, table, counts="n").bounds().status == "sharp"

"""Sensitivity, against closed forms and direct optimisation; and the comparison table."""

from dataclasses import replace
from itertools import product
from math import inf

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import policybounds as pb
from designs.declarations import binary_response, instrument
from designs.tables import LIPID, RESPONSE, frame
from policybounds.sensitivity import loosened

TRIAL = frame("d y", {(0, 0): 30, (0, 1): 20, (1, 0): 10, (1, 1): 40})


def at_most(share):
    m = pb.Model()
    u = m.latent("u", values=[0, 1])
    m.moment(pb.E(u) <= share, name="rare")
    m.objective(u - 0.5)
    return pb.Problem(m, pd.DataFrame({"row": [1]}))


def trial(latents, policy=False):
    m = pb.Model()
    y, d = m.observed("y", "d")
    y0, y1 = m.latent("y0", "y1", **latents)
    m.support(y == pb.where(d, y1, y0), name="outcome")
    m.moment(pb.mean_independent([y0, y1], of=d), name="random assignment")
    m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0) if policy else y1 - y0)
    return m


DISTANCES = {
    "share": lambda p, q: np.abs(p - q).sum() / 2,
    "kl": lambda p, q: special.rel_entr(p, q).sum(),
    "chi2": lambda p, q: ((p - q) ** 2 / q).sum(),
}


@pytest.mark.parametrize("divergence", DISTANCES)
def test_a_proportion_moves_to_the_edge_of_its_ball(divergence):
    def distance(p):
        return DISTANCES[divergence](np.array([p, 1 - p]), np.array([0.2, 0.8]))

    result = at_most(0.2).sensitivity("rare", [0, 0.01, 0.1], divergence=divergence)
    edges = [optimize.brentq(lambda p, r=radius: distance(p) - r, 0.2, 1) - 0.5 for radius in (0.01, 0.1)]
    assert result.upper == pytest.approx([-0.3, *edges], abs=2e-5)
    assert (result.upper[1:] >= np.array(edges) - 1e-12).all()
    assert distance(0.5) * (1 - 5e-4) <= result.breakdown <= distance(0.5)


@pytest.mark.parametrize("divergence", ["kl", "chi2"])
def test_a_conic_solution_beyond_the_radius_makes_no_bound_sharp(divergence, monkeypatch):
    solve = loosened.minimise_within_divergence

    def too_far(program, *arguments):
        return solve(
            replace(program, row_upper=np.where(program.row_upper == 0.01, 0.02, program.row_upper)), *arguments
        )

    exact = at_most(0.2).sensitivity("rare", [0.01], divergence=divergence).to_frame()
    monkeypatch.setattr(loosened, "minimise_within_divergence", too_far)
    found = at_most(0.2).sensitivity("rare", [0.01], divergence=divergence).to_frame()
    assert (exact.status[0], found.status[0]) == ("sharp", "outer")
    assert found.upper[0] >= exact.upper[0]


def test_the_kl_radius_of_independence_is_mutual_information():
    m = pb.Model()
    z, u = m.observed("z"), m.latent("u", values=[0, 1])
    m.moment(pb.independent([u], of=z), name="independence")
    m.objective(u * (4 * z - 2))
    result = pb.Problem(m, pd.DataFrame({"z": [0, 1]})).sensitivity("independence", 0.05, divergence="kl")
    # The gap between the two conditional means is largest when they lie either side of a half.
    gap = optimize.brentq(lambda g: special.rel_entr([(1 + g) / 2, (1 - g) / 2], 0.5).sum() - 0.05, 0, 1)
    assert (result.lower[0], result.upper[0]) == pytest.approx((-gap, gap), abs=2e-5)


def least_effect(slack, sign):
    """The least E[sign·(y1 - y0)] when the law of (z, y0, y1) is within `slack` of one that has independence."""
    shares = LIPID.set_index(["z", "d", "y"])["n"] / LIPID["n"].sum()
    types = list(product((0, 1), repeat=2))
    mass = {(z, d, kind): cp.Variable(nonneg=True) for z, d, kind in product((0, 1), (0, 1), types)}
    independent = {kind: cp.Variable(nonneg=True) for kind in types}
    constraints = [sum(independent.values()) == 1]
    for z, d, y in product((0, 1), repeat=3):
        constraints.append(sum(mass[z, d, kind] for kind in types if kind[d] == y) == shares.get((z, d, y), 0))
    gaps = [mass[z, 0, kind] + mass[z, 1, kind] - shares[z].sum() * independent[kind] for z in (0, 1) for kind in types]
    constraints.append(cp.norm1(cp.hstack(gaps)) / 2 <= slack)
    effect = sum((y1 - y0) * variable for (_, _, (y0, y1)), variable in mass.items())
    return cp.Problem(cp.Minimize(sign * effect), constraints).solve(solver="HIGHS")


def test_a_share_of_independence_matches_a_separate_lp():
    slacks = [0, 0.01, 0.05, 0.2, 0.4, 1]
    result = pb.Problem(instrument([0, 1]), LIPID, counts="n").sensitivity("random assignment", slacks)
    assert result.lower == pytest.approx([least_effect(slack, 1) for slack in slacks], abs=1e-7)
    assert result.upper == pytest.approx([-least_effect(slack, -1) for slack in slacks], abs=1e-7)
    assert least_effect(result.breakdown, 1) == pytest.approx(0, abs=1e-4)


def test_a_share_may_break_a_support_condition():
    """The effect is at least minus the share who are harmed."""
    m = trial({"values": [0, 1]}).without("random assignment")
    m.support(m["y1"] >= m["y0"], name="no harm")
    problem = pb.Problem(m, TRIAL, counts="n")
    result = problem.sensitivity("no harm", [0, 0.1, 0.5])
    assert result.lower == pytest.approx([0, -0.1, -0.3])
    assert result.breakdown == 0
    assert problem.sensitivity("no harm", 0.1, divergence="kl").lower == pytest.approx([np.exp(-0.1) - 1])


def test_a_continuous_outcome_is_priced_row_by_row():
    """Moving a share s of one arm across the outcome's range shifts that arm's mean of a latent by 2s."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"d": [0, 1] * 1000, "y": random.uniform(0.4, 0.6, 2000)})
    m = trial({"bounds": (0, 1)})
    m.objective(m["y1"])
    result = pb.Problem(m, data).sensitivity("random assignment", 0.01)
    mean = data.query("d == 1")["y"].mean()
    assert (result.lower[0], result.upper[0]) == pytest.approx((mean - 0.01, mean + 0.01), abs=1e-6)


def test_any_slack_voids_a_mean_restriction_on_an_unbounded_latent():
    result = pb.Problem(trial({"bounds": (-inf, inf)}), TRIAL, counts="n").sensitivity("random assignment", [0, 0.01])
    assert result.lower == pytest.approx([0.4, -inf])
    assert result.breakdown == 0


def test_thresholds_are_searched_at_each_slack():
    problem = pb.Problem(binary_response(1, 0), RESPONSE, counts="n")
    result, free = problem.sensitivity("moment 1", [1e-9, 1]), problem.without("moment 1").bounds()
    assert result.lower == pytest.approx([0.618, free.lower], abs=1e-6)
    assert result.upper == pytest.approx([0.813, free.upper], abs=1e-6)


def test_the_breakdown_of_a_choice():
    """Treating is worth 0.8 - s at worst, down to 0.4. The alternative is a sure 0.7."""
    m = trial({"values": [0, 1]}, policy=True)
    m.objective(pb.where(m["treat"], m["y1"], 0.7))
    result = pb.Problem(m, TRIAL, counts="n").sensitivity("random assignment", [0, 0.2])
    assert result.breakdown == pytest.approx(0.1, rel=2e-4)
    assert "it is treat = 0" in " ".join(repr(result).split())
    assert result.to_frame().columns.tolist() == ["slack", "treat", "lower", "upper", "status"]
    assert "breakdown at 0.1" in result.plot().get_legend_handles_labels()[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "rar"}, 'Did you mean "rare"'),
        ({"name": "rare", "slack": 5}, "from 0 to 1"),
        ({"name": "rare", "slack": []}, "slack="),
        ({"name": "rare", "divergence": "chi"}, 'Did you mean "chi2"'),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(pb.ModelError, match=message):
        at_most(0.2).sensitivity(**arguments)


def test_a_restriction_on_parameters_has_no_share():
    m = pb.Model()
    a, b = m.parameter("a", "b", bounds=(0, 1))
    m.moment(a <= b, name="order")
    m.objective(a - b)
    with pytest.raises(pb.ModelError, match="restricts parameters"):
        pb.Problem(m, pd.DataFrame({"row": [1]})).sensitivity("order", 0.1)


def test_the_comparison_table():
    problem = pb.Problem(instrument([0, 1]), LIPID, counts="n")
    interval = problem.confidence_interval()
    table = pb.compare({"Worst case": problem.without("random assignment").bounds(), "IV & more": interval})
    assert table.to_frame().loc["IV & more", ["lower", "upper", "ci_lower"]].tolist() == [
        *interval.estimate,
        interval.lower,
    ]
    assert table.to_frame().loc["Worst case", "upper"] - table.to_frame().loc["Worst case", "lower"] == pytest.approx(1)
    assert r"IV \& more & $0.3913$ & $0.7792$" in table.to_latex()
    assert [label.get_text() for label in table.plot().get_yticklabels()] == ["Worst case", "IV & more"]
    with pytest.raises(pb.ModelError, match="SpecificationTest"):
        pb.compare({"test": problem.test()})


def test_the_comparison_shows_policies():
    problem = pb.Problem(instrument([0, 1], choose_treatment=True), LIPID, counts="n")
    table = pb.compare({"one": problem.bounds({"treat": 1}), "all": problem.envelopes()}).to_frame()
    assert table["treat"].tolist() == [1, 0, 1]
    assert table["lower"].iloc[0] == pytest.approx(78 / 165)

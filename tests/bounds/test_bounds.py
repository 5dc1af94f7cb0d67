"""Behaviour of the bounds that the reference values and the property tests leave out."""

import dataclasses
from math import inf

import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from designs.declarations import entry_game, instrument, program_evaluation
from designs.tables import LIPID, MARKETS, PROGRAM
from policybounds.search.minimum import Search

ONE_ROW = pd.DataFrame({"row": [1]})


def ends(bounds):
    return bounds.lower, bounds.upper


def test_printout():
    assert str(pb.Problem(instrument([0, 1]), LIPID, counts="n").bounds()).splitlines() == [
        "Bounds on E[y1 - y0]    n = 337    sharp",
        "  lower  0.3913",
        "  upper  0.7792",
        "Assumes: support 1, random assignment",
    ]


def test_results_are_frozen_and_problems_keep_their_model():
    m = instrument([0, 1])
    problem = pb.Problem(m, LIPID, counts="n")
    m.support(m["y1"] >= m["y0"])
    bounds = problem.bounds()
    assert bounds.lower == pytest.approx(0.391332, abs=1e-6)
    with pytest.raises(dataclasses.FrozenInstanceError):
        bounds.lower = 0


def test_without_gives_manskis_width_of_one():
    bounds = pb.Problem(instrument([0, 1]), LIPID, counts="n").without("random assignment").bounds()
    assert ends(bounds) == pytest.approx(((78 - 26 - 101) / 337, (78 - 26 + 236) / 337))


def test_a_penalty_of_one_is_too_small_for_example_2_and_the_reported_one_suffices():
    problem, policy = pb.Problem(program_evaluation([0, 1, 2], "mean"), PROGRAM, counts="n"), {"z_star": 2}
    weak, sharp = problem.bounds(policy, penalty=1), problem.bounds(policy)
    assert (weak.lower, weak.status) == (pytest.approx(0.3585), "outer")
    assert ends(problem.bounds(policy, penalty=sharp.penalty)) == pytest.approx((0.39, 0.795))


def test_infinite_bounds_are_infinite():
    m = pb.Model()
    u = m.latent("u", bounds=(0, inf))
    m.support(u >= m.observed("y"))
    m.objective(u)
    bounds = pb.Problem(m, LIPID, counts="n").bounds()
    assert (*ends(bounds), bounds.status) == (pytest.approx(104 / 337), inf, "sharp")


def test_a_continuous_outcome_is_trimmed_row_by_row():
    """With half of the mass free to count, the bounds are the sums of the lower and the upper half."""
    y = np.random.default_rng(0).random(200_000)
    m = pb.Model()
    counted = m.latent("counted", values=[0, 1])
    m.moment(pb.E(counted) == 0.5)
    m.objective(counted * m.observed("y"))
    bounds = pb.Problem(m, pd.DataFrame({"y": y})).bounds()
    assert ends(bounds) == pytest.approx(np.sort(y).reshape(2, -1).sum(axis=1) / len(y), abs=1e-10)
    assert bounds.status == "sharp"


def test_independence_of_a_continuous_outcome_is_binned():
    random = np.random.default_rng(0)
    z = random.integers(2, size=400)
    d = z * (random.random(400) < 0.6)
    m = pb.Model()
    y0, y1 = m.latent("y0", "y1", bounds=(0, 1))
    m.support(m.observed("y") == pb.where(m.observed("d"), y1, y0))
    m.moment(pb.independent([y0, y1], of=m.observed("z"), bins=2), name="assignment")
    m.objective(y1 - y0)
    y = 0.7 * random.random(400) + 0.3 * d
    bounds = pb.Problem(m, pd.DataFrame({"y": y, "d": d, "z": z})).bounds()
    assert bounds.status == "outer"
    # Manski's bounds, which use no instrument, hold the truth too.
    worst = np.mean(d * y - (1 - d) * y - d)
    assert worst + 0.05 < bounds.lower < 0.3 < bounds.upper < worst + 1 - 0.05
    assert "bins" in str(bounds)


def test_moments_without_latents_give_in_standard_errors():
    low, high = np.random.default_rng(0).normal([[0.1], [0]], size=(2, 400))
    m = pb.Model()
    theta = m.parameter("theta", bounds=(-inf, inf))
    m.moment(pb.E(m.observed("low")) <= theta, theta <= pb.E(m.observed("high")), name="interval")
    m.objective(theta)
    bounds = pb.Problem(m, pd.DataFrame({"low": low, "high": high})).bounds()
    errors = low.std() / 20, high.std() / 20
    # The nearest θ weighs the two means by their precision, so each misses in proportion to its variance.
    misses = (low.mean() - high.mean()) * np.square(errors) / np.square(errors).sum()
    assert (bounds.status, bounds.relaxation) == ("relaxed", pytest.approx((misses / errors).max(), rel=1e-4))
    assert ends(bounds) == pytest.approx((low.mean() - 2 * misses[0], high.mean() + 2 * misses[1]), abs=1e-5)


def test_a_column_may_be_missing_where_it_is_declared_to_be():
    m = pb.Model()
    works = m.observed("works")
    wage, offer = m.observed("wage", only_where=works), m.latent("offer", bounds=(0, 10))
    m.support(pb.implies(works, wage == offer))
    m.objective(offer)
    table = pd.DataFrame({"works": [1, 1, 0, 0, 1], "wage": [2, 4, np.nan, np.nan, np.nan]})
    with pytest.raises(pb.DataError, match="lack wage although works holds"):
        pb.Problem(m, table)
    assert ends(pb.Problem(m, table, missing="drop").bounds()) == pytest.approx((1.5, 6.5))


def test_no_time_gives_the_first_bracket():
    bounds = pb.Problem(entry_game([0]), MARKETS, counts="n").bounds({"subsidy": 0}, time_limit=0)
    assert bounds.status == "outer"
    assert bounds.lower <= 0.427625 and bounds.upper >= 0.76375


@pytest.mark.parametrize("after", [0, 3, 12])
def test_an_interrupt_gives_the_bracket_so_far(monkeypatch, after):
    visit, calls = Search._visit, iter(range(10**6))

    def interrupted(*arguments, **keywords):
        if next(calls) == after:
            raise KeyboardInterrupt
        return visit(*arguments, **keywords)

    monkeypatch.setattr(Search, "_visit", interrupted)
    bounds = pb.Problem(entry_game([0]), MARKETS, counts="n").bounds({"subsidy": 0})
    assert bounds.status == "outer"
    assert bounds.lower <= 0.427625 and bounds.upper >= 0.76375


def test_progress_shows_on_request(capsys):
    pb.Problem(entry_game([0]), MARKETS, counts="n").identified_set("delta", progress=True)
    assert "parts" in capsys.readouterr().err


def test_a_nonlinear_parameter_is_bracketed():
    m = pb.Model()
    theta = m.parameter("theta", bounds=(-2, 2))
    m.moment(pb.E(m.observed("y")) >= pb.apply(np.exp, theta) / 4)
    m.objective(theta * (theta + 1))
    # The moment keeps theta below log(4 · 104 / 337) = 0.21, so the objective is largest at -2.
    bounds = pb.Problem(m, LIPID, counts="n").bounds()
    assert -0.252 < bounds.lower <= -0.25 <= bounds.attained[0] < -0.249
    assert bounds.upper == pytest.approx(2)


def test_the_identified_set_and_its_plots():
    m = pb.Model()
    a, b = m.parameter("a", "b", bounds=(0, inf))
    m.moment(a + 2 * b <= pb.E(m.observed("y")))
    found = pb.Problem(m, PROGRAM, counts="n").identified_set()
    assert found.to_frame()[["lower", "upper"]].to_dict("index") == {
        "a": {"lower": 0, "upper": pytest.approx(0.47)},
        "b": {"lower": 0, "upper": pytest.approx(0.235)},
    }
    corners = np.unique(found.plot().collections[0].get_paths()[0].vertices.round(9), axis=0)
    assert corners.tolist() == [[0, 0], [0, 0.235], [0.47, 0]]
    assert [label.get_text() for label in pb.Problem(m, PROGRAM).identified_set("b").plot().get_yticklabels()] == ["b"]


def test_the_envelope_plot_marks_the_choice():
    envelopes = pb.Problem(instrument([0, 1], choose_treatment=True), LIPID, counts="n").envelopes()
    lines = {line.get_label(): line for line in envelopes.plot().lines}
    assert list(lines["maximin choice"].get_ydata()) == [envelopes.lower[1], envelopes.upper[1]]


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_another_solver_respects_an_order_that_the_moments_rule_out(solver):
    m = pb.Model()
    u, a = m.latent("u", bounds=(-inf, inf)), m.parameter("a", bounds=(-1, 1))
    m.moment(a <= 0, a >= 0, pb.E(u <= 0) == 0.5)
    m.objective(u <= a)
    assert ends(pb.Problem(m, ONE_ROW).bounds(solver=solver)) == pytest.approx((0.5, 0.5))


def test_merging_types_changes_no_bound(monkeypatch):
    from policybounds.programs import merges

    def bounds(threshold):
        monkeypatch.setattr(merges, "_WORTHWHILE", threshold)
        problems = (pb.Problem(instrument(range(4)), table, counts="n") for table in (PROGRAM, LIPID))
        game = pb.Problem(entry_game([0.5]), MARKETS, counts="n")
        return [
            (*ends(found), found.status) for found in (*(p.bounds() for p in problems), game.bounds({"subsidy": 0.5}))
        ]

    assert bounds(1) == [pytest.approx(found) for found in bounds(10**9)]


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_that_refine_the_bins_count_towards_the_misfit(seed):
    random = np.random.default_rng(seed)
    z, u, y = random.integers(2, size=300), random.random(300), random.random(300)
    m = pb.Model()
    (y0, y1), kind = m.latent("y0", "y1", bounds=(0, 1)), m.latent("kind", values=[0, 1, 2])
    m.support(m.observed("y") == pb.where(m.observed("d"), y1, y0), m["d"] == (kind + m.observed("z") >= 2))
    m.moment(pb.independent([y0, y1, kind], of=m["z"], bins=2))
    start = m.policy("start", values=[0.1, 0.3])
    m.objective(sum(y1 > start + 0.08 * step for step in range(6)))
    problem = pb.Problem(m, pd.DataFrame({"y": y, "d": u < 0.4 + 0.1 * z, "z": z}))
    envelopes = problem.envelopes(tolerance=2)
    assert (envelopes.lower < [4.2, 3.0]).all() and (envelopes.upper > [4.2, 3.0]).all()
    assert ends(problem.bounds({"start": 0.3}, tolerance=2)) == pytest.approx((envelopes.lower[1], envelopes.upper[1]))


def test_a_part_of_the_parameters_range_may_explain_no_row():
    """The first row needs u > t, and the second u <= -t. Only the second is sure to respond."""
    m = pb.Model()
    (y, z), u, t = m.observed("y", "z"), m.latent("u", bounds=(-1, 1)), m.parameter("t", bounds=(-2, 2))
    subsidy, responds = m.policy("subsidy", values=[0, 0.5]), m.counterfactual("responds", values=[0, 1])
    m.support(y == (u <= t * z))
    m.counterfactual_support(responds == (u <= t * z + subsidy))
    m.objective(responds)
    bounds = pb.Problem(m, pd.DataFrame({"z": [1, -1], "y": [0, 1]})).bounds({"subsidy": 0.5})
    assert (bounds.lower, bounds.upper) == pytest.approx((0.5, 1))


@pytest.mark.parametrize(("rows", "compliance", "is_said"), [(200, 0.7, True), (20_000, 0.7, False), (200, 1.0, False)])
def test_the_printout_says_when_thin_cells_narrow_the_bounds(rows, compliance, is_said):
    random = np.random.default_rng(0)
    z = np.arange(rows) % 2
    d = np.where(random.random(rows) < compliance, z, 1 - z)
    data = pd.DataFrame({"z": z, "d": d, "y": random.integers(15, size=rows)})
    model = pb.models.treatment_effects("y", "d", values=range(15), instrument="z")
    assert ("rest on cells" in " ".join(str(pb.Problem(model, data).bounds()).split())) == is_said


@pytest.mark.parametrize(("rows", "levels", "is_said"), [(600, 12, True), (600, 2, False), (20_000, 12, False)])
@pytest.mark.parametrize("is_quantile", [False, True])
def test_the_printout_says_when_a_bound_picks_among_small_levels(rows, levels, is_said, is_quantile):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"z": np.arange(rows) % levels, "d": 1 * (random.random(rows) < 0.7), "y": random.random(rows)})
    independence = "joint" if is_quantile else "mean"
    m = pb.models.treatment_effects("y", "d", bounds=(0, 1), instrument="z", independence=independence)
    m.objective(pb.quantile(m["y1"], 0.5) if is_quantile else m["y1"])
    assert ("too narrow" in " ".join(str(pb.Problem(m, data).bounds()).split())) == is_said

"""Other solvers get a scaled program, and nothing is taken on their word."""

from math import inf

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import policybounds as pb
from designs import large
from designs.declarations import entry_game, instrument, mean_effect
from designs.tables import LIPID, MARKETS
from policybounds.solvers import pyomo as through_pyomo

UNIT = 1e8


def installed(name):
    is_there = pyo.SolverFactory(name).available(exception_flag=False)
    return pytest.param(name, marks=pytest.mark.skipif(not is_there, reason=f"{name} is not installed"))


SOLVERS = ["scip", installed("glpk"), installed("cbc")]


@pytest.fixture
def regression():
    """An interval regression on a regressor in huge units, and the bounds on its slope."""
    random = np.random.default_rng(0)
    x = random.integers(1, 6, 60) * 1.0
    low = np.floor(2 * x + random.normal(size=60))
    # The slope is a weighted sum of the outcomes, so each end takes one limit or the other by the weight's sign.
    weights = (x - x.mean()) / (len(x) * x.var() * UNIT)
    expected = weights @ (low + (weights < 0)), weights @ (low + (weights > 0))
    data = pd.DataFrame({"low": low, "high": low + 1, "x": UNIT * x})
    return pb.Problem(pb.models.interval_regression("low", "high", ["x"]), data), expected


@pytest.mark.parametrize("solver", SOLVERS)
def test_huge_units_change_nothing(regression, solver):
    problem, expected = regression
    bounds = problem.bounds(solver=solver, time_limit=20.5)
    assert (bounds.lower, bounds.upper) == pytest.approx(expected, rel=1e-6, abs=0)
    assert bounds.status == "sharp"


def test_cvxpy_gets_a_scaled_program_with_theta_in_its_own_units(regression):
    problem, (lower, _) = regression
    exported = problem.to_cvxpy(None, "lower")
    assert exported.solve() == exported.value == pytest.approx(lower, rel=1e-4, abs=0)
    assert exported.status == "optimal"
    assert exported.var_dict["theta"].value[-1] == pytest.approx(lower, rel=1e-3, abs=0)


@pytest.mark.parametrize("unit", [1e-9, 1e-7, 1e-4, 1e7])
def test_exports_are_solved_right_whatever_the_objectives_units(unit):
    model = instrument([0, 1]).without()
    model.statements = [statement for statement in model.statements if statement.section != "objective"]
    model.objective(unit * (model["y1"] - model["y0"]))
    problem = pb.Problem(model, LIPID, counts="n")
    exported = problem.to_pyomo()
    pyo.SolverFactory("highs").solve(exported)
    for value in (pyo.value(exported.objective), problem.to_cvxpy().solve(), problem.to_cvxpy().solve(solver="HIGHS")):
        assert value / unit == pytest.approx(0.3913, abs=1e-4)  # Balke and Pearl (1997)


def test_pyomo_gets_a_scaled_program_too(regression):
    problem, (_, upper) = regression
    model = problem.to_pyomo(None, "upper")
    pyo.SolverFactory("highs").solve(model)
    assert pyo.value(model.objective) == pytest.approx(upper, rel=1e-6, abs=0)
    assert [pyo.value(entry) for entry in model.theta.values()][-1] == pytest.approx(upper, rel=1e-6, abs=0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_program_with_orders_is_confirmed(solver):
    problem = pb.Problem(entry_game([0.5]), MARKETS, counts="n")
    own, other = problem.bounds({"subsidy": 0.5}), problem.bounds({"subsidy": 0.5}, solver=solver)
    assert (other.lower, other.upper, other.status) == (own.lower, own.upper, own.status)
    assert other.attained == own.attained


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_limit_of_no_time_gives_bounds_that_hold(solver):
    bounds = pb.Problem(instrument([0, 1]), LIPID, counts="n").bounds(solver=solver, time_limit=0)
    assert bounds.lower <= 0.39134
    assert bounds.upper >= 0.77921


@pytest.mark.parametrize("answer", [inf, 0.5], ids=["no point", "a poor point"])
def test_a_solver_that_fails_narrows_nothing(monkeypatch, answer):
    monkeypatch.setattr(
        through_pyomo, "least_found", lambda named, *_: -answer if named.maximise and answer < inf else answer
    )
    bounds = pb.Problem(instrument([0, 1]), LIPID, counts="n").bounds(solver="scip")
    assert (bounds.lower, bounds.status) == (pytest.approx(0.391332, abs=1e-6), "outer")
    assert '"scip" found no checked solution' in str(bounds)


def test_a_far_end_that_sets_no_bound_is_left_out_of_the_export():
    m = mean_effect(bounds=(0, 1e9))
    m.objective(m["y1"])
    problem = pb.Problem(m, LIPID, counts="n")
    assert problem.to_cvxpy(None, "lower").solve(solver="HIGHS") == pytest.approx(78 / 165)
    with pytest.raises(pb.ModelError, match="declare a range near the data's"):
        problem.to_cvxpy(None, "upper")


@pytest.mark.parametrize("solver", ["highs", installed("glpk")])
def test_a_solved_model_has_a_value_for_every_variable(solver):
    model = pb.Problem(instrument([0, 1]), LIPID, counts="n").to_pyomo()
    pyo.SolverFactory(solver).solve(model)
    assert pyo.value(model.objective) == pytest.approx(0.391332, abs=1e-6)


@pytest.mark.parametrize("solver", [*SOLVERS[1:], "appsi_highs"])
def test_a_spline_with_nearly_parallel_moments_is_exported_well(solver):
    rows = []
    for x, propensities in enumerate([(0.1, 0.2), (0.3, 0.5), (0.2, 0.4), (0.6, 0.7), (0.4, 0.8)]):
        untreated, treated = 0.4 + 0.01 * x, 0.65 + 0.01 * x
        for z, p in enumerate(propensities):
            rows += [(x, z, 1, 1, p * treated), (x, z, 1, 0, p * (1 - treated))]
            rows += [(x, z, 0, 1, (1 - p) * untreated), (x, z, 0, 0, (1 - p) * (1 - untreated))]
    model = pb.models.marginal_treatment_effects(
        covariates="x", degree=5, knots=[0.3, 0.65], shape={"m0": "decreasing"}
    )
    problem = pb.Problem(model, pd.DataFrame(rows, columns=["x", "z", "d", "y", "share"]), weights="share")
    bounds = problem.bounds()
    assert bounds.lower <= 0.25 <= bounds.upper
    for side in ("lower", "upper"):
        exported = problem.to_pyomo(side=side)
        pyo.SolverFactory(solver).solve(exported)
        assert pyo.value(exported.objective) == pytest.approx(getattr(bounds, side), abs=1e-5)


def test_noisy_demand_is_exported_for_a_simplex_solver():
    model, table, policy, _truth = large.demand(goods=3, vectors=25, consumers=500)
    table["n"] = np.random.default_rng(0).poisson(table["n"])
    problem = pb.Problem(model, table, counts="n")
    exported = problem.to_cvxpy(policy, tolerance=2)
    assert exported.solve(solver="HIGHS") == pytest.approx(problem.bounds(policy, tolerance=2).lower, abs=1e-6)

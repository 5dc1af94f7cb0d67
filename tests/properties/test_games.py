"""The search over orders of thresholds, against single values of θ and against other solvers."""

from functools import cache

import numpy as np
import pyomo.environ as pyo
import pytest
from properties.brute_force import Table, holds
from properties.checks import TOLERANCE, assert_ends, assert_within
from properties.games import game
from properties.random_models import as_policy, study, true_means
from properties.specs import Moment


@cache
def solved(seed):
    case = game(seed)
    return case, case.spec.problem(case.data).bounds(case.policy)


@pytest.mark.parametrize("seed", range(3))
def test_no_theta_gives_a_value_outside_the_bounds(seed):
    (case, found), random = solved(seed), np.random.default_rng(seed)
    truth = np.array([case.theta["a"], case.theta["delta"]])
    draws = [*random.uniform([-1, 0], [1, 1.5], (6, 2)), *(truth + random.uniform(-0.1, 0.1, (3, 2)))]
    at_truth = case.bounds_at(case.theta)
    assert np.isfinite(at_truth).all()
    for ends in [at_truth, *(case.bounds_at({"a": a, "delta": delta}) for a, delta in draws)]:
        assert_within(ends, (found.lower, found.upper))
    assert found.status == "sharp"


@pytest.mark.parametrize("seed", range(3))
def test_each_end_is_reached_by_its_state(seed):
    case, found = solved(seed)
    assert_ends(found, found.attained)
    for side, state in enumerate(found.states):
        units, settings = Table(state.masses.rename(columns={"mass": "n"})), {**state.theta, **case.policy}
        assert -1 <= state.theta["a"] <= 1 and 0 <= state.theta["delta"] <= 1.5 and (units["n"] > 0).all()
        assert holds([*case.spec.support, *case.spec.counterfactual_support], units, settings).all()
        shares = units.totals(case.spec.observed)["n"].to_numpy()
        assert shares == pytest.approx(case.data["n"] / case.data["n"].sum(), abs=TOLERANCE)
        by_level = state.masses.round({"u1": 9, "u2": 9}).pivot_table("mass", ["u1", "u2"], "z", "sum", fill_value=0)
        assert np.ptp((by_level / by_level.sum()).to_numpy(), axis=1).max() <= TOLERANCE
        for moment in (moment for moment in case.spec.moments if isinstance(moment, Moment)):
            assert true_means(moment.means[0], units, settings)[0] == pytest.approx(0.5, abs=TOLERANCE)
        reached = true_means(case.spec.objective, units, settings)[0], case.bounds_at(state.theta)[side]
        assert reached == pytest.approx([found.attained[side]] * 2, abs=TOLERANCE)


def assert_other_solvers_agree(problem, policy, **options):
    found = problem.bounds(policy, **options)
    for solver in ("highs", "scip"):
        assert_ends(problem.bounds(policy, solver=solver, **options), (found.lower, found.upper))
    model = problem.to_pyomo(policy, "lower", **options)
    pyo.SolverFactory("highs").solve(model, options={"mip_rel_gap": 0})
    upper = problem.to_cvxpy(policy, "upper", **options).solve(solver="HIGHS", mip_rel_gap=0)
    assert_ends(found, (pyo.value(model.objective), upper))


@pytest.mark.parametrize("seed", [0])
def test_other_solvers_agree_on_games(seed):
    case = game(seed)
    assert_other_solvers_agree(case.spec.problem(case.data), case.policy)


@pytest.mark.parametrize("seed", [11])
@pytest.mark.parametrize("penalty", [None, 2])
@pytest.mark.parametrize("family", ["pinned", "finite parameter", "moving threshold"])
def test_other_solvers_agree_on_random_models(family, penalty, seed):
    case = study(family, seed)
    assert_other_solvers_agree(case.spec.problem(case.data), as_policy(case.policy), penalty=penalty)

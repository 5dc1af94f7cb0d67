"""Random small models of every family, against the brute force and against their own populations."""

import numpy as np
import pytest
from properties import brute_force
from properties.checks import TOLERANCE, assert_ends, assert_sharp, assert_within
from properties.families import FAMILIES
from properties.random_models import as_policy, study
from properties.specs import Mean

QUICK = [name for name in FAMILIES if name != "moving difference"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", FAMILIES)
def test_bounds_match_the_brute_force_and_hold_the_truth(family, seed):
    case = study(family, seed)
    found = case.bounds()
    assert_sharp(found, brute_force.bounds(case.spec, case.data, case.policy))
    assert_within((case.truth, case.truth), (found.lower, found.upper))
    assert found.relaxation == 0


@pytest.mark.parametrize("seed", [6])
@pytest.mark.parametrize("family", QUICK)
def test_another_assumption_never_widens_the_bounds(family, seed):
    case = study(family, seed)
    problem, policy = case.spec.problem(case.data), as_policy(case.policy)
    found = problem.bounds(policy)
    names = [name for name in problem.model.assumptions if name.startswith(("moment", "support"))]
    assert names
    for name in names:
        weaker = problem.without(name).bounds(policy)
        assert_within((found.lower, found.upper), (weaker.lower, weaker.upper))


@pytest.mark.parametrize("seed", [7])
@pytest.mark.parametrize("family", QUICK)
def test_envelopes_match_bounds_policy_by_policy(family, seed):
    case = study(family, seed)
    spec = case.spec.but(objective=Mean(case.spec.objective.value))
    table = spec.problem(case.data).envelopes().to_frame()
    by_level = "p" not in table
    assert len(table) == (4 if by_level else 2)
    for row in table.to_dict("records"):
        found = spec.problem(case.data).bounds({"p": {0: row["p[0]"], 1: row["p[1]"]} if by_level else row["p"]})
        np.testing.assert_allclose([row["lower"], row["upper"]], [found.lower, found.upper], rtol=0, atol=TOLERANCE)
        assert row["status"] == found.status


@pytest.mark.parametrize("seed", [0])
@pytest.mark.parametrize("family", QUICK)
def test_a_search_that_is_cut_short_is_only_wider(family, seed):
    case = study(family, seed)
    full, short = case.bounds(), case.bounds(time_limit=1e-4, tolerance=2)
    assert_within((full.lower, full.upper), (short.lower, short.upper))
    if short.status == "sharp":
        assert_ends(short, (full.lower, full.upper))

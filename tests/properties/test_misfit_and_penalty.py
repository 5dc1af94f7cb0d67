"""Samples that do not fit, against a plain LP on the fitted table; and penalties, against Theorem 3.1."""

from dataclasses import replace
from itertools import count
from math import inf

import numpy as np
import pytest
from properties import brute_force
from properties.checks import TOLERANCE, assert_ends, assert_sharp, assert_within
from properties.families import FAMILIES
from properties.random_models import as_policy, study
from properties.specs import Independent, Mean, Moment


def shaken(family, seed):
    """Studies whose counts are changed at random."""
    for attempt in count(1000 * seed):
        case = study(family, attempt)
        factors = np.random.default_rng(attempt).choice([0.2, 1, 5], len(case.data))
        yield replace(case, data=case.data.assign(n=case.data["n"] * factors))


def unconditional(case, moments):
    return replace(case, spec=case.spec.but(objective=Mean(case.spec.objective.value), moments=tuple(moments)))


@pytest.mark.parametrize("seed", [0])
@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ("pinned parameter", "moving difference")])
def test_the_plain_estimate_is_the_bounds_of_a_table_that_fits(family, seed):
    releases = ((case, brute_force.least_release(case.spec, case.data, case.policy)) for case in shaken(family, seed))
    case, least = next((case, least) for case, least in releases if 1e-4 < least < inf)
    problem = case.spec.problem(case.data)
    fitted = problem.fit().to_frame().rename(columns={"fitted_share": "n"}).query("n > 0")
    fitted = fitted.assign(**{name: 0 for name in case.data if name not in fitted})
    assert brute_force.least_release(case.spec, fitted, case.policy) < TOLERANCE
    plain, default = case.bounds(tolerance=1), case.bounds(tolerance=2)
    # No table that fits is nearer in total variation than the least share that must be exempt from the support.
    assert plain.relaxation == default.relaxation >= least - TOLERANCE
    lower, upper = brute_force.bounds(case.spec, fitted, case.policy)
    if (fitted["sample_share"] > 0).all():
        assert (plain.lower, plain.upper) == pytest.approx((lower, upper), abs=1e-4)
    else:  # other empty cells may fit as well as those that the table shows
        assert plain.lower <= lower + 1e-4 and upper - 1e-4 <= plain.upper
    assert default.attained == pytest.approx((default.lower, default.upper), abs=TOLERANCE)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", ["finite", "pinned", "free", "tied", "finite parameter", "moving threshold"])
def test_a_penalty_gives_the_penalized_value(family, seed):
    case = next(shaken(family, seed))
    # The paper has no moments for the independence of continuous latents.
    moments = [m for m in case.spec.moments if family.startswith("finite") or not isinstance(m, Independent)]
    case, penalty = unconditional(case, moments), [0.5, 3, 40][seed % 3]
    assert_ends(case.bounds(penalty=penalty), brute_force.bounds(case.spec, case.data, case.policy, penalty=penalty))


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("family", ["finite", "pinned", "free", "finite parameter", "moving threshold"])
def test_binary_multipliers_give_the_theorem_as_printed(family, seed):
    case = next(case for case in shaken(family, seed) if not case.spec.affine)
    moments = [m for m in case.spec.moments if isinstance(m, Moment) and len(m.means[0].given) < 2][:2]
    case, penalty = unconditional(case, moments or [Moment((Mean("v", ("x",)),), "==", 0.3)]), [0.5, 3, 40][seed % 3]
    printed, convex = case.bounds(penalty=penalty, multipliers="binary"), case.bounds(penalty=penalty)
    assert_ends(printed, brute_force.printed_bounds(case.spec, case.data, case.policy, penalty))
    assert_within((convex.lower, convex.upper), (printed.lower, printed.upper))


@pytest.mark.parametrize("seed", [9])
@pytest.mark.parametrize("family", ["finite", "pinned", "finite parameter", "moving threshold"])
def test_the_reported_penalty_reaches_the_bounds(family, seed):
    case = study(family, seed)
    case = unconditional(case, case.spec.moments)
    found = case.bounds()
    assert_ends(case.bounds(penalty=found.penalty), (found.lower, found.upper))


@pytest.mark.parametrize("seed", [101])
@pytest.mark.parametrize("family", ["free", "finite"])
def test_a_call_that_was_cut_short_does_not_spoil_the_next(family, seed):
    case = next(shaken(family, seed))
    problem, policy, fresh = case.spec.problem(case.data), as_policy(case.policy), case.bounds(tolerance=2)
    for time_limit in (1e-4, 3e-3):
        short = problem.bounds(policy, tolerance=2, time_limit=time_limit)
        assert_within((fresh.lower, fresh.upper), (short.lower, short.upper))
        if short.status != "outer":
            assert_ends(short, (fresh.lower, fresh.upper))
    again = problem.bounds(policy, tolerance=2)
    assert_sharp(again, (fresh.lower, fresh.upper), fresh.status)
    assert again.relaxation == pytest.approx(fresh.relaxation, abs=TOLERANCE)

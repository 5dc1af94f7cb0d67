"""A pickled result holds what it reports, and none of the user's rows."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from designs.declarations import entry_game, instrument, potential_outcomes
from designs.tables import LIPID, MARKETS

CALLS = {
    "bounds": lambda problem: problem.bounds({"treat": 1}),
    "state": lambda problem: problem.bounds({"treat": 1}).lower_state,
    "envelopes": lambda problem: problem.envelopes(),
    "identified set": lambda problem: problem.identified_set(),
    "choice": lambda problem: problem.choose(),
    "interval": lambda problem: problem.confidence_interval({"treat": 1}, draws=100),
    "bands": lambda problem: problem.confidence_bands(draws=100),
    "confidence set": lambda problem: problem.confidence_set(draws=100),
    "test": lambda problem: problem.test(draws=100),
    "sensitivity": lambda problem: problem.sensitivity("instrument", [0.1], {"treat": 1}),
    "regret bound": lambda problem: problem.regret_bound(),
    "level set": lambda problem: problem.level_set(),
}


@pytest.fixture(scope="module")
def problem():
    random = np.random.default_rng(0)
    z = random.integers(2, size=20_000)
    data = pd.DataFrame({"y": random.integers(2, size=len(z)), "d": z * random.integers(2, size=len(z)), "z": z})
    m, y0, y1, z = potential_outcomes(values=[0, 1])
    means = m.parameter("mean0", "mean1", bounds=(0, 1))
    m.moment(pb.mean_independent([y0, y1], of=z), name="instrument")
    m.moment(pb.E(y0) == means[0], pb.E(y1) == means[1])
    m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0))
    return pb.Problem(m, data)


@pytest.mark.parametrize("call", CALLS)
def test_a_copy_prints_the_same_without_the_data(problem, call):
    result = CALLS[call](problem)
    saved = pickle.dumps(result)
    assert repr(pickle.loads(saved)) == repr(result)
    names = {argument for _, argument, _ in pickletools.genops(saved) if isinstance(argument, str)}
    assert not [name for name in names if name.startswith(("policybounds.data", "policybounds.compiler"))]
    assert len(saved) < 20_000


@pytest.mark.parametrize("call", ["identified set", "choice"])
def test_a_copy_still_plots(problem, call):
    assert pickle.loads(pickle.dumps(CALLS[call](problem))).plot().has_data()


def test_a_copy_has_the_states_and_the_penalty():
    problem = pb.Problem(instrument([0, 1]), LIPID, counts="n")
    copy, bounds = pickle.loads(pickle.dumps(problem.bounds())), problem.bounds()
    assert copy.penalty == pytest.approx(bounds.penalty)
    assert copy.upper_state.masses.eval("objective * mass").sum() == pytest.approx(0.779211, abs=1e-6)


def test_a_continuous_outcome_stays_behind():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"y": random.random(200_000), "d": random.integers(2, size=200_000), "z": 0})
    m, y0, y1, _ = potential_outcomes(bounds=(0, 1))
    m.objective(y1 - y0)
    assert len(pickle.dumps(pb.Problem(m, data).bounds())) < 20_000


@pytest.mark.parametrize("is_binned", [False, True])
def test_masses_that_hold_rows_stay_behind(is_binned):
    random = np.random.default_rng(0)
    wages, arm = random.random(2000), random.integers(2, size=2000)
    m, y0, y1, z = potential_outcomes(bounds=(0, 1))
    m.objective(y1 - y0 if is_binned else m["y"] * y1)
    m.moment([pb.independent([y0, y1], of=z, bins=2)] * is_binned)
    saved = pickle.dumps(pb.Problem(m, pd.DataFrame({"y": wages, "d": arm, "z": 0})).bounds())
    assert "State" in repr(pickle.loads(saved).lower_state)
    assert not any(wage.tobytes() in saved for wage in wages)
    with pytest.raises(pb.ModelError, match=r"\.masses needs the data"):
        _ = pickle.loads(saved).lower_state.masses


def test_what_takes_a_search_is_kept_once_it_was_used():
    choice = pb.Problem(entry_game([0, 1]), MARKETS, counts="n").choose()
    with pytest.raises(pb.ModelError, match="Use it once before pickling"):
        pickle.loads(pickle.dumps(choice)).plot()
    choice.plot()
    assert pickle.loads(pickle.dumps(choice)).plot().has_data()


def test_pickling_starts_no_search_for_the_penalty():
    """The moments pin the propensities here, but under a penalty they are free."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.integers(0, 2, (2000, 4)), columns=["x", "z", "d", "y"])
    data["d"] |= data.z & random.integers(0, 2, 2000)
    model = pb.models.program_evaluation("y", "d", "z", [0, 1], values=[0, 1], covariates="x")
    copy = pickle.loads(pickle.dumps(pb.Problem(model, data).bounds({"z_star": 1})))
    with pytest.raises(pb.ModelError, match="before pickling"):
        _ = copy.penalty

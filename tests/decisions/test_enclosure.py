"""What the declarations prove about a budget, and the choice that rests on it when time is up."""

import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from policybounds import runtime
from policybounds.bounds.fitting.fitter import Fitter
from policybounds.decisions.choice.constraints import rooms
from policybounds.decisions.choice.enclosure import Enclosure

TABLE = pd.DataFrame({"x": [0, 0, 1, 1], "d": [0, 1, 0, 1], "y": [0, 1, 1, 0], "price": [1.0, 2, 3, 4]})


def through_a_counterfactual(m, treat):
    paid = m.counterfactual("paid", bounds=(0, 10))
    m.counterfactual_support(paid == pb.where(treat, 3 * m["y1"], 0))
    return paid


def under_a_cap(m, treat):
    paid = m.counterfactual("paid", bounds=(0, 10))
    m.counterfactual_support(paid <= 2 * treat * m["y1"])
    return paid


# Each with the most that it can be when everybody is treated.
COSTS = {
    "a latent": (lambda m, treat: treat * m["y1"], 1),
    "a column": (lambda m, treat: treat * m.observed("price"), np.inf),
    "a choice": (lambda m, treat: pb.where(treat, 2 - m["y0"], 0), 2),
    "a table": (lambda m, treat: pb.select(treat, {0: 0, 1: 4 * m["y1"]}), 4),
    "an event": (lambda m, treat: (treat == 1) & (m["y1"] > m["y0"]), 1),
    "a gain": (lambda m, treat: pb.where(treat, m["y1"], m["y0"]) - m["y0"], 1),
    "a capped counterfactual": (under_a_cap, 2),
    "a counterfactual": (through_a_counterfactual, 3),
}


def budgeted(cost, table=TABLE):
    m = pb.Model()
    x, d, y = m.observed("x", "d", "y")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    treat = m.policy("treat", values=[0, 1], by=x)
    m.support(y == pb.where(d, y1, y0))
    m.objective(pb.where(treat, y1, y0))
    m.policy_constraint(pb.E(cost(m, treat)) <= 0.6)
    return pb.Problem(m, table)


@pytest.fixture
def no_time(monkeypatch):
    monkeypatch.setattr(runtime, "_GRACE_SECONDS", 0.0)
    monkeypatch.setattr(runtime, "_OVERTIME_SECONDS", 0.0)


@pytest.mark.parametrize("name", COSTS)
def test_the_room_under_a_budget(name):
    cost, most = COSTS[name]
    compiler = budgeted(cost)._route._engine.compiler
    (room,) = rooms(compiler)
    floors = [Enclosure(compiler, np.array(policy)).floor(room) for policy in ([0.0, 0], [1.0, 1], [0.0, 1])]
    assert floors == pytest.approx([0.6, 0.6 - most, 0.6 - most])


@pytest.mark.parametrize("name", COSTS)
def test_nobody_is_treated_when_there_is_no_time_at_all(name, no_time):
    choice = budgeted(COSTS[name][0]).choose(time_limit=0)
    assert (choice.policy, choice.epsilon) == ({"treat": {0: 0, 1: 0}}, np.inf)


def test_a_budget_that_only_the_data_can_meet_is_not_assumed_to_hold(no_time):
    problem = budgeted(lambda m, treat: treat + 0.7 * m["y0"])
    with pytest.raises(pb.ModelError, match="in time"):
        problem.choose(time_limit=0)
    assert problem.choose().policy == {"treat": {0: 0, 1: 0}}


def test_no_step_of_a_budgeted_choice_lifts_the_time_limit(monkeypatch):
    cutoffs, enforced = [], runtime.Runtime.enforced

    def watched(self):
        cutoffs.append(self.cutoff)
        return enforced(self)

    monkeypatch.setattr(runtime.Runtime, "enforced", watched)
    table = pd.concat([TABLE.assign(x=TABLE.x + 2 * copy) for copy in range(10)])
    assert budgeted(COSTS["a latent"][0], table).choose(time_limit=100).epsilon == 0
    assert np.isfinite(cutoffs).all()


@pytest.mark.parametrize("policies", [None, [{"aid": label} for label in ("cash", "none", "voucher")]])
def test_nobody_may_be_any_label(policies, no_time):
    m = pb.Model()
    y, aid = m.latent("y", values=[0, 1]), m.policy("aid", values=["cash", "none", "voucher"], by=m.observed("x"))
    m.objective(y * (aid != "none"))
    m.policy_constraint(pb.E(pb.select(aid, {"cash": 2, "none": 0, "voucher": 1})) <= 0.3)
    assert pb.Problem(m, TABLE).choose(policies=policies, time_limit=0).policy == {"aid": {0: "none", 1: "none"}}


# With each, nobody's cost is at most 0.6 only because of the data.
BASELINES = {
    "a column": lambda m, treat: m.observed("price") * (1 + treat) / 5,
    "an outcome": lambda m, treat: m["y"] + treat,
    "a latent": lambda m, treat: treat + 0.7 * m["y0"],
}


@pytest.fixture
def endless_fit(monkeypatch):
    find = Fitter._find

    def out_of_time(fitter, *arguments):
        if fitter.compiler.moments:
            raise runtime.OutOfTime
        return find(fitter, *arguments)

    monkeypatch.setattr(Fitter, "_find", out_of_time)


def with_a_moment(cost, copies):
    table = pd.concat([TABLE.assign(x=TABLE.x + 2 * copy) for copy in range(copies)])
    model = budgeted(cost, table).model
    model.moment(pb.E(model["y1"] - model["y0"]) >= 0)
    return pb.Problem(model, table)


@pytest.mark.parametrize("copies", [1, 10])
@pytest.mark.parametrize("rule", ["maximin", "minimax_regret"])
@pytest.mark.parametrize("name", BASELINES)
def test_nobody_is_proven_feasible_on_the_sample_if_no_fit_ends_in_time(name, rule, copies, endless_fit):
    choice = with_a_moment(BASELINES[name], copies).choose(rule, time_limit=1000)
    assert set(choice.policy["treat"].values()) == {0}
    assert choice.epsilon == np.inf
    assert "on the sample as it is" in str(choice)


def test_nobody_is_not_returned_where_that_breaks_the_budget(endless_fit):
    with pytest.raises(pb.ModelError, match="in time"):
        with_a_moment(lambda m, treat: treat + 0.9 * m["y0"], copies=10).choose(time_limit=1000)


def test_a_finished_fit_overrules_the_sample():
    model = budgeted(BASELINES["an outcome"]).model
    model.moment(pb.E(model["y0"]) >= 0.99, pb.E(model["y1"]) >= 0.99)
    table = pd.concat([TABLE.assign(x=TABLE.x + 2 * copy) for copy in range(10)])
    with pytest.raises(pb.ModelError, match="No policy"):
        pb.Problem(model, table).choose(tolerance=2, time_limit=1000)

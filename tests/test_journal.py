"""A second call goes on where the first stopped, whatever the call, and with workers too."""

import itertools
import pickle
from time import monotonic

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

import policybounds as pb
from designs import laws
from designs.declarations import entry_game, instrument
from designs.tables import LIPID, MARKETS, frame
from policybounds import journal, runtime
from policybounds.bounds import additive
from policybounds.bounds.options import Options
from policybounds.decisions.choice.in_time import feasible_at_last
from policybounds.inference import likelihood_ratio
from policybounds.inference.finite.regions import region_ends
from policybounds.journal import Journal
from policybounds.solvers.highs import Highs


def game():
    return pb.Problem(entry_game([0, 0.3]), MARKETS, counts="n")


def trial():
    return pb.Problem(instrument([0, 1], choose_treatment=True), LIPID, counts="n")


def numbers(result):
    return result.to_frame().select_dtypes("number").to_numpy()


CALLS = {
    "envelopes": (game, lambda problem: problem.envelopes()),
    "regret": (game, lambda problem: problem.choose("minimax_regret")),
    "sensitivity": (trial, lambda problem: problem.sensitivity("random assignment", [0.01, 0.02, 0.05])),
    "exact bands": (game, lambda problem: problem.confidence_bands(method="finite")),
    "region": (game, lambda problem: problem.regret_bound()),
    "asymptotic regret": (trial, lambda problem: problem.regret_bound(method="asymptotic")),
}


def solves_of(monkeypatch, call, stop=None):
    """A call's result, or None if it had none, and how many LPs it solved. One of them gets Ctrl-C."""
    count, minimise = itertools.count(), Highs.minimise

    def interrupted(*arguments):
        if next(count) == stop:
            raise KeyboardInterrupt
        return minimise(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(Highs, "minimise", interrupted)
        # Work that follows Ctrl-C would otherwise finish these small problems.
        patched.setattr(runtime, "_SECONDS_AFTER_INTERRUPT", 0)
        try:
            return call(), next(count)
        except KeyboardInterrupt:
            return None, next(count)


@pytest.mark.parametrize("name", CALLS)
def test_a_second_call_does_only_what_the_first_left(monkeypatch, name):
    make, call = CALLS[name]
    whole, in_parts = make(), make()
    expected, needed = solves_of(monkeypatch, lambda: call(whole))
    solves_of(monkeypatch, lambda: call(in_parts), stop=needed * 4 // 5)
    found, left = solves_of(monkeypatch, lambda: call(in_parts))
    assert numbers(found) == pytest.approx(numbers(expected), abs=1e-7)
    assert left < 0.7 * needed
    assert not in_parts._route._journal._entries


def counts_to(target, own):
    """One step a call, as a search does whose time always runs out."""
    counter = journal.resumed(("counter", target), list)
    if len(counter) < target:
        counter.append(None)
        own.is_spent(started=monotonic() - own.patience)
    return len(counter)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_bring_their_journals_back(backend):
    book, two_workers = Journal(), runtime.Runtime(n_jobs=2, progress=False)

    def call():
        with parallel_config(backend), book.call():
            return runtime.spread(lambda targets, own: [counts_to(k, own) for k in targets], [1, 3], two_workers)

    assert [call() for _ in range(5)] == [[1, 1], [1, 2], [1, 3], [1, 3], [1, 1]]


def test_a_search_that_workers_began_is_finished_by_the_next_call():
    problem, expected = game(), game().envelopes()
    problem.fit()
    problem.envelopes(time_limit=0, n_jobs=2)
    assert numbers(problem.envelopes(n_jobs=2)) == pytest.approx(numbers(expected), abs=1e-7)


def test_a_worker_goes_on_with_a_tree_that_it_had_only_begun():
    engine, book = game()._route._engine, Journal()
    queries = [engine.compiler.query(policy) for policy in engine.space.every()]
    for end in (monotonic(), np.inf):
        with book.call():
            options = Options(runtime=runtime.Runtime(deadline=end, cutoff=end, n_jobs=2))
            ends, is_complete = region_ends(engine, queries, 0.95, options)
        assert is_complete == (end == np.inf)
    assert (ends[:, 0] > 0.3).all()


def test_a_problem_pickles_with_work_unfinished():
    problem = game()
    assert (problem.sensitivity("moment 1", [0.01], time_limit=0).status == "outer").all()
    assert np.allclose(numbers(pickle.loads(pickle.dumps(problem)).envelopes()), numbers(game().envelopes()))


def test_work_that_no_call_returns_to_is_dropped():
    book = Journal()
    with book.call():
        counts_to(2, runtime.Runtime())
    for _ in range(journal._CALLS_KEPT):
        assert book._entries
        with book.call():
            pass
    with book.call():
        assert counts_to(2, runtime.Runtime()) == 1


def dip_in_take_up():
    m = pb.models.treatment_effects(
        "y",
        "d",
        values=[0, 1],
        instrument="z",
        instrument_levels=[0, 1],
        no_defiers=True,
        covariates="x",
        target="policy",
    )
    m.policy_constraint(pb.E(m["treat"]) <= 0.5)
    counts = dict(zip(np.ndindex(2, 2, 2, 2), [30, 20, 25, 25, 33, 22, 25, 20] * 2, strict=True))
    return pb.Problem(m, frame("x z d y", counts), counts="n")


def test_a_fit_goes_on_from_its_last_round(monkeypatch):
    whole, in_parts = dip_in_take_up(), dip_in_take_up()
    expected, needed = solves_of(monkeypatch, whole.fit)
    solves_of(monkeypatch, in_parts.fit, stop=needed // 3)
    found, left = solves_of(monkeypatch, in_parts.fit)
    assert found.deviance == pytest.approx(expected.deviance)
    assert left < 0.9 * needed


def test_a_budget_on_the_policy_alone_is_proven_without_a_fit(monkeypatch):
    engine = dip_in_take_up()._route._engine
    monkeypatch.delattr(engine, "fits")
    is_feasible = feasible_at_last(engine, np.array([[0.0, 1], [1, 0], [1, 1]]), Options()).is_feasible
    assert is_feasible.tolist() == [True, True, False]


def test_envelopes_whose_lower_ends_outlast_their_half_of_the_time_are_finished_in_the_rest(monkeypatch):
    def envelopes(**limit):
        model = instrument([0, 1])
        model.statements = [statement for statement in model.statements if statement.section != "objective"]
        treat = model.policy("treat", values=[0, 1], by=model["z"])
        model.objective(pb.where(treat, model["y1"], model["y0"]))
        return pb.Problem(model, LIPID, counts="n").envelopes(**limit).to_frame()

    whole, minimise_all, calls = envelopes(), additive.minimise_all, itertools.count()

    def late_at_first(*arguments, **keywords):
        if next(calls) == 0:
            monkeypatch.setattr(runtime, "monotonic", lambda: monotonic() + 600)
        return minimise_all(*arguments, **keywords)

    monkeypatch.setattr(additive, "minimise_all", late_at_first)
    pd.testing.assert_frame_equal(envelopes(time_limit=1000), whole)


@pytest.mark.parametrize("late_step", ["proven", "error_from_levels"])
def test_a_likelihood_interval_whose_cutoff_falls_in_its_last_steps_is_wider(late_step, monkeypatch):
    design = laws.probit()
    data = design.model.simulate(design.theta, design.covariates(np.random.default_rng(0), 300))
    whole, step = (
        pb.Problem(design.model, data).confidence_interval(design.policy),
        getattr(likelihood_ratio, late_step),
    )

    def late(*arguments):
        monkeypatch.setattr(runtime, "monotonic", lambda: monotonic() + 2000)
        return step(*arguments)

    monkeypatch.setattr(likelihood_ratio, late_step, late)
    found = pb.Problem(design.model, data).confidence_interval(design.policy, time_limit=1000)
    assert found.lower < whole.lower < whole.upper < found.upper

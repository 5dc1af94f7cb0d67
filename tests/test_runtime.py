"""n_jobs= changes no result, on processes or on a Dask cluster."""

import _thread
import itertools
import os
import signal
import threading
import time
from math import inf

import joblib
import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from designs import large
from designs.declarations import airline_entry, instrument, program_evaluation, simultaneous_choice
from designs.tables import AIRLINES, LIPID, MARKETS, PROGRAM
from policybounds import numerics, runtime
from policybounds.bounds.fitting import fitter, searches
from policybounds.search.minimum import Search
from policybounds.solvers import highs
from policybounds.solvers.highs import Highs
from policybounds.solvers.linear import Outcome


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as local, distributed.Client(local) as client:
        yield client


def penalized_envelopes(n_jobs):
    problem = pb.Problem(program_evaluation([0, 1, 2], "mean"), PROGRAM, counts="n")
    return problem.envelopes([{"z_star": level} for level in range(3)], penalty=1, n_jobs=n_jobs).to_frame()


def test_policies_on_processes():
    pd.testing.assert_frame_equal(penalized_envelopes(2), penalized_envelopes(1), check_exact=True)


def test_threshold_orders_on_processes(capsys):
    problem = pb.Problem(simultaneous_choice(2), MARKETS, counts="n")
    # A small search never starts its workers, and would agree with itself.
    with joblib.parallel_config(verbose=1):
        found = problem.bounds({"z1_star": 1}, n_jobs=2)
    assert "2 concurrent workers" in capsys.readouterr().err
    assert found == pb.Problem(simultaneous_choice(2), MARKETS, counts="n").bounds({"z1_star": 1})
    assert (found.lower, found.upper, found.lower_state.value) == pytest.approx((0.553, 0.979, 0.553))


def test_policies_and_resamples_on_a_cluster(cluster):
    def interval(n_jobs):
        found = pb.Problem(instrument([0, 1]), LIPID, counts="n").confidence_interval(n_jobs=n_jobs)
        return found.lower, found.upper

    with joblib.parallel_config(backend="dask"):
        envelopes, ends = penalized_envelopes(2), interval(2)
    pd.testing.assert_frame_equal(envelopes, penalized_envelopes(1), check_exact=True)
    assert ends == interval(1)


def test_a_worker_that_dies_loses_nothing(cluster, tmp_path):
    marker, home = tmp_path / "died", os.getpid()

    def dies_once(values):
        if os.getpid() != home and not marker.exists():
            marker.touch()
            os._exit(1)
        return values**2

    def envelopes(n_jobs):
        m = pb.Model()
        v, u = m.latent("v", values=[0, 1, 2]), m.latent("u", bounds=(0, 1))
        m.moment(pb.E(v - m.observed("y")) == 0, pb.E(u) == 0.3)
        m.objective(pb.apply(dies_once, v) * (u <= m.policy("cut", values=[0.2, 0.4, 0.6, 0.8])))
        return pb.Problem(m, PROGRAM, counts="n").envelopes(n_jobs=n_jobs).to_frame()

    with joblib.parallel_config(backend="dask"):
        survived = envelopes(2)
    assert marker.exists()
    pd.testing.assert_frame_equal(survived, envelopes(1), check_exact=True)


def test_allocation_on_a_cluster(cluster):
    random = np.random.default_rng(0)
    x = random.random(400)
    table = pd.DataFrame({"x": x, "y": random.random(400) < x, "w": 1 + x})

    def curve(n_jobs):
        return pb.allocation.roc(
            table, outcome="y", covariates=["x"], weights="w", fpr=0.3, draws=250, n_jobs=n_jobs
        ).to_frame()

    with joblib.parallel_config(backend="dask"):
        spread = curve(2)
    pd.testing.assert_frame_equal(spread, curve(1), check_exact=True)


def test_compiling_stops_at_the_cutoff_and_a_later_call_succeeds(monkeypatch):
    problem = pb.Problem(instrument([0, 1]), LIPID, counts="n")
    with monkeypatch.context() as patched:
        patched.setattr(runtime, "_GRACE_SECONDS", 0)
        stopped = problem.bounds(time_limit=0)
    assert (stopped.lower, stopped.upper, stopped.status) == (-inf, inf, "outer")
    assert problem.bounds().status == "sharp"


def test_an_interrupt_while_compiling_gives_what_is_known(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    problem = pb.Problem(instrument([0, 1]), LIPID, counts="n")
    monkeypatch.setattr(numerics, "check_time", interrupt)
    stopped = problem.bounds()
    assert (stopped.lower, stopped.upper, stopped.status) == (-inf, inf, "outer")


@pytest.mark.parametrize(
    ("call", "has_no_information"),
    [
        ("confidence_interval", lambda found: (found.lower, found.upper) == (-inf, inf)),
        ("confidence_bands", lambda found: found.lower[0] == -inf),
        ("choose", lambda found: found.value == -inf),
        ("fit", lambda found: np.isnan(found.deviance) and "undecided" in str(found)),
        ("test", lambda found: found.p_value == 1 and "undecided" in str(found)),
    ],
)
def test_other_calls_claim_nothing_if_time_ends_first(monkeypatch, call, has_no_information):
    monkeypatch.setattr(runtime, "_GRACE_SECONDS", 0)
    problem = pb.Problem(instrument([0, 1]), LIPID, counts="n")
    assert has_no_information(getattr(problem, call)(time_limit=0))


def test_a_call_that_has_no_such_answer_refuses(monkeypatch):
    monkeypatch.setattr(runtime, "_GRACE_SECONDS", 0)
    with pytest.raises(pb.TooLarge, match="Time ran out"):
        pb.Problem(instrument([0, 1]), LIPID, counts="n").regret_bound(time_limit=0)


def with_slow_solves(monkeypatch, seconds):
    """Each solve stops without a result unless it is given that long."""

    def slow(solver, cost, time_limit=inf):
        return minimise(solver, cost, time_limit) if time_limit > seconds else Outcome("stopped")

    minimise = Highs.minimise
    monkeypatch.setattr(Highs, "minimise", slow)


def without_room_for_empty_cells(monkeypatch):
    def too_large(*_arguments):
        raise pb.TooLarge("The empty cells are too many.")

    monkeypatch.setattr(fitter, "ShareFitter", too_large)


def test_the_first_program_may_take_most_of_the_time(monkeypatch):
    with_slow_solves(monkeypatch, seconds=300)
    without_room_for_empty_cells(monkeypatch)
    assert pb.Problem(instrument([0, 1]), LIPID, counts="n").bounds(time_limit=1000).status == "sharp"


def test_a_fit_that_only_the_time_limit_asks_for_is_no_reason_to_refuse(monkeypatch):
    problem = pb.Problem(instrument([0, 1]), LIPID, counts="n")
    without_room_for_empty_cells(monkeypatch)
    with monkeypatch.context() as patched:
        with_slow_solves(patched, seconds=inf)
        patched.setattr(searches, "monotonic", itertools.count(time.monotonic(), step=10_000).__next__)
        stopped = problem.bounds(time_limit=1000)
    assert (stopped.lower, stopped.upper, stopped.status) == (-inf, inf, "outer")
    assert problem.bounds().status == "sharp"


def test_a_misfit_whose_fit_is_too_large_is_refused(monkeypatch):
    without_room_for_empty_cells(monkeypatch)
    contrary = pd.DataFrame({"z": [0, 1], "d": [0, 0], "y": [0, 1], "n": [50, 50]})
    with pytest.raises(pb.TooLarge, match="empty cells"):
        pb.Problem(instrument([0, 1]), contrary, counts="n").bounds(time_limit=1000)


def test_a_second_call_goes_on_where_the_first_stopped(monkeypatch):
    def airlines():
        problem = pb.Problem(airline_entry(), AIRLINES, counts="n")
        problem.fit()
        return problem

    def interrupted(search, *arguments):
        if len(cuts) in stops:
            stops.remove(len(cuts))
            raise KeyboardInterrupt
        cuts.append(search)
        return branch(search, *arguments)

    whole, in_parts, branch, policy = airlines(), airlines(), Search.branch, {"action": "raise presence"}
    monkeypatch.setattr(Search, "branch", interrupted)
    cuts, stops = [], set()
    expected, needed = whole.bounds(policy), len(cuts)
    cuts, stops = [], {1}
    assert in_parts.bounds(policy).status == "outer"
    found = in_parts.bounds(policy)
    assert (found.lower, found.upper) == pytest.approx((expected.lower, expected.upper))
    assert len(cuts) == needed


@pytest.mark.parametrize("solves", range(1, 8))
def test_a_solve_that_is_broken_off_leaves_nothing_behind(monkeypatch, solves):
    """Between two solves, a shape is imposed too strictly."""

    def problem():
        return pb.Problem(pb.models.marginal_treatment_effects(degree=9), responses, weights="share")

    def interrupted(*arguments):
        if next(count) == solves:
            raise KeyboardInterrupt
        return minimise(*arguments)

    _model, responses, _truth = large.responses(groups=1)
    stopped, minimise, count = problem(), Highs.minimise, itertools.count(1)
    with monkeypatch.context() as patched:
        patched.setattr(Highs, "minimise", interrupted)
        stopped.bounds()
    found, expected = stopped.bounds(), problem().bounds()
    assert (found.lower, found.upper) == pytest.approx((expected.lower, expected.upper), abs=1e-6)


@pytest.fixture
def ctrl_c():
    """A process that a shell starts in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_solve_that_heeds_no_interrupt_is_left_behind(monkeypatch, ctrl_c):
    is_released, run_apart = threading.Event(), highs._run_apart

    def deaf(solver):
        _thread.interrupt_main()
        is_released.wait()
        run_apart(solver)

    problem = pb.Problem(instrument([0, 1]), LIPID, counts="n")
    monkeypatch.setattr(highs, "_QUICK_WORK", 0)
    with monkeypatch.context() as patched:
        patched.setattr(highs, "_run_apart", deaf)
        assert problem.bounds().status == "outer"
    later = problem.bounds()
    is_released.set()
    assert (later.lower, later.upper, later.status) == (
        pytest.approx(0.3913, abs=1e-4),
        pytest.approx(0.7792, abs=1e-4),
        "sharp",
    )


def test_no_worker_starts_after_an_interrupt():
    """It would know nothing of the interrupt, and use all the time."""
    interrupted = runtime.Runtime(n_jobs=2)
    interrupted.interrupt()
    assert runtime.spread(lambda items, own: [own.is_interrupted] * len(items), [0, 1], interrupted) == [True, True]
    assert runtime.mapped_in_time(lambda item, own: os.getpid(), [0, 1], interrupted, "Testing") == [os.getpid()] * 2

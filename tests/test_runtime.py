"""n_jobs= changes no result, on processes or on a Dask cluster."""

import os
from math import inf

import joblib
import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from designs.declarations import instrument, program_evaluation, simultaneous_choice
from designs.tables import LIPID, MARKETS, PROGRAM
from policybounds import numerics, runtime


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

"""A time limit stops code that never checks the time. The clock here is moved by hand."""

import importlib
import sys
import threading
import time
from contextlib import suppress
from math import inf

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import policybounds as pb
from designs.covariates import instrument_model, offered
from policybounds import breaking
from policybounds.breaking import BrokenOff, run_until


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(breaking, "time", lambda: now[0])
    return now


def until_broken_off():
    for _ in range(6000):
        with suppress(Exception):
            time.sleep(0.01)


def test_work_that_catches_errors_is_broken_off_too(clock):
    def work():
        clock[0] = inf
        until_broken_off()

    threads = threading.active_count()
    with pytest.raises(BrokenOff):
        run_until(1.0, work)
    assert threading.active_count() <= threads


def test_an_import_is_finished_first(clock, tmp_path, monkeypatch):
    (tmp_path / "late_module.py").write_text("import sys, time\nsys.late_clock[0] = 2\ntime.sleep(0.2)\nvalue = 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "late_clock", clock, raising=False)
    with pytest.raises(BrokenOff):
        run_until(1.0, lambda: (importlib.import_module("late_module"), until_broken_off()))
    assert sys.modules.pop("late_module").value == 7


@pytest.mark.parametrize("late_fit", [1, 3, 12])
def test_a_learner_is_broken_off_and_the_next_call_keeps_the_finished_folds(late_fit, clock):
    started, finished = [], []

    class Counted(LogisticRegression):
        def fit(self, x, y, **weights):
            started.append(len(y))
            if len(started) == late_fit:
                clock[0] = inf
                until_broken_off()
            super().fit(x, y, **weights)
            finished.append(len(y))
            return self

    def problem():
        data = offered(np.random.default_rng(0), 1000)
        return pb.Problem(instrument_model(["a"]), data, learner=Counted(), propensity=Counted())

    stopped = problem()
    with pytest.raises(pb.TooLarge, match="Time ran out"):
        stopped.bounds(time_limit=1000)
    assert len(finished) == late_fit - 1
    resumed, in_two_calls = stopped.bounds(), len(finished)
    whole, in_one_call = problem().bounds(), len(finished) - in_two_calls
    assert (resumed.lower, resumed.upper) == (whole.lower, whole.upper)
    # A fold has a fit for each of two arms.
    assert in_two_calls <= in_one_call + 1

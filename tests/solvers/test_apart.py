"""Solves that run on another thread, or in another process."""

import subprocess
from threading import Event

import pytest

from policybounds.errors import SolverError
from policybounds.runtime import OutOfTime, Runtime
from policybounds.solvers.apart import in_own_process, waited_for


def test_a_solve_that_outlasts_the_limit_is_asked_to_stop():
    is_cancelled = Event()
    with pytest.raises(OutOfTime), Runtime.of(time_limit=0).without_grace().enforced():
        waited_for(is_cancelled.wait, cancel=is_cancelled.set)
    assert is_cancelled.is_set()


def test_a_process_that_outlasts_the_limit_is_killed(tmp_path, monkeypatch):
    started, start = [], subprocess.Popen

    def recorded(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", recorded)
    (script := tmp_path / "endless.py").write_text("import time; time.sleep(600)")
    with pytest.raises(OutOfTime), Runtime.of(time_limit=0).without_grace().enforced():
        in_own_process(str(script), arguments=None)
    assert started[0].wait(timeout=60) != 0


def test_a_process_that_fails_gives_its_reason(tmp_path):
    (script := tmp_path / "failing.py").write_text("raise MemoryError")
    with pytest.raises(SolverError, match="MemoryError"):
        in_own_process(str(script), arguments=None)

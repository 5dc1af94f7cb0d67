"""Solves that run on another thread."""

from threading import Event

import pytest

from policybounds.runtime import OutOfTime, Runtime
from policybounds.solvers.apart import waited_for


def test_a_solve_that_outlasts_the_limit_is_asked_to_stop():
    is_cancelled = Event()
    with pytest.raises(OutOfTime), Runtime.of(time_limit=0).without_grace().enforced():
        waited_for(is_cancelled.wait, cancel=is_cancelled.set)
    assert is_cancelled.is_set()

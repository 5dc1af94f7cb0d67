"""Breaking off code that never checks the time, such as a learner's fit, where Ctrl-C could.

A profiler's hook sees each call of a Python function, and may raise there. One call into compiled code runs to its end.
"""

import sys
from collections.abc import Callable
from itertools import takewhile
from math import inf
from time import time
from traceback import walk_stack
from types import FrameType
from typing import TypeVar

Found = TypeVar("Found")

# Broken off, these would leave a module half loaded, a lock held or a setting changed.
_TO_BE_FINISHED = ("_find_and_load", "__enter__", "__exit__", "__del__")


class BrokenOff(BaseException):
    """Like Ctrl-C, it passes a library's `except Exception`, which would take it for a failed fit and go on."""


def run_until(end: float, work: Callable[[], Found]) -> Found:
    """Raises `BrokenOff` if the wall clock passes `end` first."""
    # A profiler that is running could not be put back.
    if end == inf or sys.getprofile() is not None:
        return work()

    def break_off_if_late(frame: FrameType, event: str, _argument: object) -> None:
        if event == "call" and time() >= end and _may_break(frame):
            raise BrokenOff

    sys.setprofile(break_off_if_late)
    try:
        return work()
    finally:
        sys.setprofile(None)


def _may_break(frame: FrameType) -> bool:
    callers = (caller.f_code for caller, _line in walk_stack(frame))
    within_work = takewhile(lambda code: code is not run_until.__code__, callers)
    return not any(code.co_name in _TO_BE_FINISHED for code in within_work)

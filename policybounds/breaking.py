"""Breaking off code that never checks the time, such as a learner's fit, where Ctrl-C could.

Another thread watches the clock, and has Python raise in this one. One call into compiled code runs to its end.
A profiler's hook could do the same, but doubles the time of a forest.
"""

import ctypes
import sys
from collections.abc import Callable
from itertools import takewhile
from math import inf
from threading import Event, Thread, get_ident
from time import time
from traceback import walk_stack
from typing import TypeVar

Found = TypeVar("Found")

_POLLING_SECONDS = 0.02
# Broken off, these would leave a module half loaded, a lock held or a setting changed.
_TO_BE_FINISHED = ("_find_and_load", "__enter__", "__exit__", "__del__")


class BrokenOff(BaseException):
    """Like Ctrl-C, it passes a library's `except Exception`, which would take it for a failed fit and go on."""


def run_until(end: float, work: Callable[[], Found]) -> Found:
    """Raises `BrokenOff` if the wall clock passes `end` first."""
    if end == inf:
        return work()
    if time() >= end:
        raise BrokenOff
    has_ended, working = Event(), get_ident()
    watcher = Thread(target=_watch, args=(working, end, has_ended), daemon=True)
    watcher.start()
    try:
        return work()
    finally:
        has_ended.set()
        # It raises once at most, and that must not come after this call has returned.
        watcher.join()


def _watch(working: int, end: float, has_ended: Event) -> None:
    while not has_ended.wait(_POLLING_SECONDS):
        if time() >= end and _may_break(working):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(working), ctypes.py_object(BrokenOff))
            return


def _may_break(thread: int) -> bool:
    callers = (caller.f_code for caller, _line in walk_stack(sys._current_frames()[thread]))
    within_work = takewhile(lambda code: code is not run_until.__code__, callers)
    return not any(code.co_name in _TO_BE_FINISHED for code in within_work)

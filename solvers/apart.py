"""Solves that may be long. Python sees Ctrl-C and the clock only between its own steps, so they get another thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from policybounds.runtime import check_time

Solved = TypeVar("Solved")

# On Windows, Ctrl-C does not end a wait that has no limit.
_POLLING_SECONDS = 0.1


def waited_for(solve: Callable[[], Solved], cancel: Callable[[], None]) -> Solved:
    """If the wait is broken off, the solve is asked to stop, is left to end by itself, and is never read."""
    thread = ThreadPoolExecutor(max_workers=1)
    try:
        solving = thread.submit(solve)
        while not wait([solving], _POLLING_SECONDS).done:
            check_time()
        return solving.result()
    except BaseException:
        cancel()
        raise
    finally:
        thread.shutdown(wait=False)

"""Solves that may be long. Python sees Ctrl-C and the clock only between its own steps, so they run elsewhere."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

from policybounds.errors import SolverError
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


def in_own_process(script: str, arguments: Any) -> Any:
    """For a solve that holds Python's lock. The script unpickles its input, and pickles its output.

    If the wait is broken off, the process is killed.
    """
    # The script finds its libraries where this process does, and not among the files beside it.
    command = [sys.executable, "-P", script]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    message, pipe = pickle.dumps(arguments), subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
    answer, complaint = waited_for(partial(process.communicate, message), cancel=process.kill)
    if process.returncode:
        reason = complaint.decode(errors="replace").strip() or "It may have run out of memory."
        raise SolverError(f"The solver's process ended with code {process.returncode}. {reason}")
    return pickle.loads(answer)

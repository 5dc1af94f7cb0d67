"""One solve by Clarabel. Nothing here imports the package, so that this file starts quickly as a script."""

import pickle
import sys
from collections.abc import Callable
from typing import Any

import clarabel
import numpy as np


def solve(
    arrays: tuple[Any, ...],
    cones: list[tuple[str, int]],
    seconds: float,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> tuple[str, np.ndarray, np.ndarray]:
    """The status, the point and the multipliers.

    `arrays` are Clarabel's P, q, A and b. Its cones do not pickle, so each comes as a kind and a number of rows.
    """
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.time_limit = False, seconds
    kinds = {
        "zero": clarabel.ZeroConeT,
        "nonnegative": clarabel.NonnegativeConeT,
        "second order": clarabel.SecondOrderConeT,
        "exponential": lambda _rows: clarabel.ExponentialConeT(),
    }
    solver = clarabel.DefaultSolver(*arrays, [kinds[kind](rows) for kind, rows in cones], settings)
    solver.set_termination_callback(lambda _progress: is_cancelled())
    solution = solver.solve()
    return str(solution.status), np.array(solution.x), np.array(solution.z)


if __name__ == "__main__":
    pickle.dump(solve(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)

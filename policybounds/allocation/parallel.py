"""Tasks spread through joblib, with results that do not depend on the number of workers."""

from collections.abc import Callable, Iterable
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from policybounds.errors import ModelError

T = TypeVar("T")
_DRAWS_PER_TASK = 100


def run(task: Callable[..., T], arguments: Iterable[tuple], n_jobs: int | None) -> list[T]:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ModelError(f"n_jobs= must be a number of workers, or -1 for every core, not {n_jobs!r}.")
    # The outer limit is for workers that are threads of this process, and would restore each other's settings.
    with _thread_pools().limit(limits=1):
        return Parallel(n_jobs=n_jobs)(delayed(_on_one_thread)(task, *each) for each in arguments)


def repeat(draw: Callable[[np.random.Generator], Any], draws: int, seed: int, n_jobs: int | None) -> np.ndarray:
    """Stack `draws` results of `draw`. A stream of random numbers belongs to a batch, not to a worker."""
    starts = range(0, draws, _DRAWS_PER_TASK)
    batches = [(draw, min(_DRAWS_PER_TASK, draws - start), (seed, 2, start)) for start in starts]
    return np.concatenate(run(_batch, batches, n_jobs))


def _batch(draw: Callable[[np.random.Generator], Any], size: int, seed: tuple[int, ...]) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.array([draw(rng) for _ in range(size)])


def _on_one_thread(task: Callable[..., T], *arguments: Any) -> T:
    # Threaded sums round differently with the number of threads, which joblib sets from the number of workers.
    with _thread_pools().limit(limits=1):
        return task(*arguments)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()

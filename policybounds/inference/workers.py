"""Tasks spread through joblib. Each starts from a fresh state, so results do not depend on the number of workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from time import monotonic, time
from typing import Any, TypeVar

from policybounds.envelopes.budget import Budget

Item = TypeVar("Item")
Found = TypeVar("Found")
_LEAST_PATIENCE = 10.0


def mapped(task: Callable[[Item], Found], items: Sequence[Item], n_jobs: int | None) -> Iterator[Found]:
    """The results in order, as they come."""
    if n_jobs in (None, 1) or len(items) < 2:
        return map(task, items)
    from joblib import Parallel, delayed  # slow to import

    return iter(Parallel(n_jobs)(delayed(_on_one_thread)(task, item) for item in items))


def budgeted(task: Callable[[Item, Budget], Found], items: Sequence[Item], budget: Budget, label: str) -> list[Found]:
    """As `mapped`, for tasks that each take a part of the time."""
    is_spread = budget.n_jobs not in (None, 1) and len(items) > 1
    # Workers may be other machines, which share the wall clock only.
    end, patience = time() + budget.seconds, max(_LEAST_PATIENCE, budget.patience / len(items))

    def run(place: int) -> Found:
        seconds = max(0.0, end - time()) * min(1.0, (2 if is_spread else 1) / (len(items) - place))
        own = replace(budget, deadline=monotonic() + seconds, patience=patience, progress=False)
        return task(items[place], replace(own, n_jobs=None) if is_spread else own)

    with one_thread():
        found = mapped(run, range(len(items)), budget.n_jobs)
        if budget.progress is False or (budget.progress is None and len(items) < 3):
            return list(found)
        from tqdm.auto import tqdm  # slow to import

        shown = {"disable": False} if budget.progress else {"disable": None, "delay": 3}
        return list(tqdm(found, desc=label, total=len(items), leave=False, **shown))


def one_thread() -> AbstractContextManager[Any]:
    """Threaded sums round differently with the number of threads, which joblib sets from the number of workers."""
    return _thread_pools().limit(limits=1)


def _on_one_thread(task: Callable[[Item], Found], item: Item) -> Found:
    with one_thread():
        return task(item)


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController  # slow to import

    return ThreadpoolController()

"""Work, spread over joblib's workers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import isfinite
from typing import TypeVar

import numpy as np

from policybounds.envelopes.budget import Budget

Item = TypeVar("Item")
Found = TypeVar("Found")


def spread(work: Callable[[Sequence[Item], Budget], list[Found]], items: Sequence[Item], budget: Budget) -> list[Found]:
    """Each worker gets a run of the items. Their results are joined in order."""
    if budget.n_jobs in (None, 1) or len(items) < 2:
        return work(items, budget)
    from joblib import Parallel, delayed, effective_n_jobs  # slow to import

    edges = np.linspace(0, len(items), min(len(items), effective_n_jobs(budget.n_jobs)) + 1).astype(int)
    jobs = (delayed(_remotely)(work, items[a:b], budget, budget.seconds) for a, b in pairwise(edges))
    return [found for part in Parallel(budget.n_jobs)(jobs) for found in part]


def _remotely(
    work: Callable[[Sequence[Item], Budget], list[Found]], items: Sequence[Item], budget: Budget, seconds: float
) -> list[Found]:
    """Another machine has its own clock."""
    own = Budget.of(max(seconds, 0) if isfinite(seconds) else None, False, budget.seed)
    return work(items, replace(own, patience=budget.patience))

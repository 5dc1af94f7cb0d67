"""How a long call runs: when it must stop, on how many workers, and whether it shows progress.

Every task starts from a fresh state on one thread, so results do not depend on the number of workers.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import pairwise
from math import inf
from numbers import Integral, Real
from time import monotonic, time
from typing import Any, TypeVar

import numpy as np

from policybounds.breaking import BrokenOff, run_until
from policybounds.errors import ModelError, keyword
from policybounds.journal import Journal, open_journal

Item = TypeVar("Item")
Found = TypeVar("Found")

# A search over Θ need never end by itself, so without a time limit it gets this many seconds.
DEFAULT_PATIENCE = 60.0
# Each of many searches still gets this many, or none would get past its first parts.
_LEAST_PATIENCE = 10.0
# Work that ends within this many seconds shows no progress, unless that is asked for.
QUIET_SECONDS = 3.0
# Work that has no result until it ends, as compiling has none, may overrun a limit by these seconds or this share.
_GRACE_SECONDS, _GRACE_SHARE = 0.5, 0.05
# After Ctrl-C, what has been found gets this long to become an answer.
_SECONDS_AFTER_INTERRUPT = 0.5
# A last resort gets this much longer, of which a third is for turning what its searches found into an answer.
_OVERTIME_SECONDS = 0.3
# A worker that is broken off gets this long to say so. One that is still starting cannot.
_SECONDS_TO_REPORT = 0.25
_ENFORCED: ContextVar[Runtime | None] = ContextVar("enforced", default=None)
_IS_METERED = ContextVar("is_metered", default=False)


class OutOfTime(Exception):
    """Raised within `Runtime.enforced`, whose caller answers with what it has."""


def seconds_to_cutoff() -> float:
    """How long any one piece of work may still take."""
    runtime = _ENFORCED.get()
    return inf if runtime is None else runtime.seconds_to_cutoff


def check_time() -> None:
    """For long loops to call now and then."""
    if seconds_to_cutoff() <= 0:
        raise OutOfTime


def timed(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, with the time checked before each."""
    for item in items:
        check_time()
        yield item


@dataclass(frozen=True)
class Runtime:
    """One call's time, workers and seed."""

    deadline: float = inf
    """On the monotonic clock. It stops LPs too."""
    patience: float = DEFAULT_PATIENCE
    """How long one search over Θ may run."""
    progress: bool | None = None
    """None shows progress on a terminal, once some work has run for a few seconds."""
    seed: int = 0
    n_jobs: int | None = None
    cutoff: float = inf
    """When even compiling stops. All shares of a call's time have the same."""
    _interrupts: list[float] = field(default_factory=list)

    @classmethod
    def of(
        cls, time_limit: float | None = None, progress: bool | None = None, seed: int = 0, n_jobs: int | None = None
    ) -> Runtime:
        _check_n_jobs(n_jobs)
        if time_limit is None:
            return cls(progress=progress, seed=seed, n_jobs=n_jobs)
        if not isinstance(time_limit, Real) or not time_limit >= 0:
            raise ModelError(f"{keyword('time_limit')} is a number of seconds, but got {time_limit!r}.")
        deadline = monotonic() + time_limit
        cutoff = deadline + max(_GRACE_SECONDS, _GRACE_SHARE * time_limit)
        return cls(deadline=deadline, patience=inf, progress=progress, seed=seed, n_jobs=n_jobs, cutoff=cutoff)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Within it, `check_time` raises once the cutoff has passed."""
        before = _ENFORCED.set(self)
        try:
            yield
        finally:
            _ENFORCED.reset(before)

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """The work within it is broken off, without an error, at the cutoff or on Ctrl-C."""
        try:
            with self.enforced():
                yield
        except KeyboardInterrupt:
            self.interrupt()
        except OutOfTime:
            open_journal().stops += 1

    def remembered(self, key: Hashable, step: Callable[[], Found]) -> Found:
        """A step's result, which is worked out unless an earlier call finished it. See `journal.py`."""
        return open_journal().remembered(key, step, is_late=self.is_spent)

    @property
    def seconds_to_cutoff(self) -> float:
        after_interrupt = self._interrupts[0] + _SECONDS_AFTER_INTERRUPT if self._interrupts else inf
        return min(self.cutoff, after_interrupt) - monotonic()

    @property
    def seconds(self) -> float:
        return self.deadline - monotonic()

    @property
    def is_interrupted(self) -> bool:
        return bool(self._interrupts)

    def share(self, fraction: float) -> Runtime:
        """A part of what is left. An interrupt of either stops both."""
        return replace(self, deadline=monotonic() + fraction * self.seconds, patience=fraction * self.patience)

    def without_grace(self) -> Runtime:
        """For a call that has no answer at all until it ends."""
        return replace(self, cutoff=self.deadline)

    def until_cutoff(self) -> Runtime:
        """For a step that turns what was found into an answer, and so may go on past the deadline."""
        return replace(self, deadline=inf, patience=DEFAULT_PATIENCE, progress=False)

    def overtime(self) -> Runtime:
        """All that is left before the cutoff and a moment more, for a last resort without which there is no answer."""
        cutoff = monotonic() + max(self.seconds_to_cutoff + _OVERTIME_SECONDS, _OVERTIME_SECONDS / 3)
        return replace(self, deadline=cutoff - _OVERTIME_SECONDS / 3, cutoff=cutoff, _interrupts=[])

    def is_spent(self, started: float = inf) -> bool:
        """Whoever asks will stop, so the journal takes note."""
        is_spent = self.is_interrupted or monotonic() >= min(self.deadline, started + self.patience)
        if is_spent:
            open_journal().stops += 1
        return is_spent

    def interrupt(self) -> None:
        open_journal().stops += 1
        self._interrupts.append(monotonic())


class Meter:
    """Counts the steps of some work on a terminal. Within another meter, it shows nothing."""

    def __init__(self, runtime: Runtime, label: str, unit: str, total: int | None = None) -> None:
        self._progress = False if _IS_METERED.get() else runtime.progress
        self._options = {"desc": label, "unit": f" {unit}", "total": total, "leave": False}
        self._started, self._count = monotonic(), 0
        self._bar: Any = None

    def __enter__(self) -> Meter:
        self._before = _IS_METERED.set(True)
        return self

    def __exit__(self, *_error: object) -> None:
        _IS_METERED.reset(self._before)
        if self._bar is not None:
            self._bar.close()

    def update(self, steps: int = 1, remark: Callable[[], str] = str) -> None:
        is_slow = self._progress is None and monotonic() > self._started + QUIET_SECONDS
        if self._bar is None and (self._progress or is_slow):
            from tqdm.auto import tqdm  # slow to import

            self._bar = tqdm(initial=self._count, disable=False if self._progress else None, **self._options)
        self._count += steps
        if self._bar is not None:
            self._bar.set_postfix_str(remark(), refresh=False)
            self._bar.update(steps)


def mapped(
    task: Callable[[Item], Found], items: Sequence[Item], n_jobs: int | None, seconds: float = inf
) -> Iterator[Found]:
    """The results in order. In one process, each is computed only when it is asked for.

    Workers that give nothing for some `seconds` are killed, and all results are lost.
    """
    if not _is_spread(n_jobs, items):
        return map(task, items)
    import multiprocessing

    from joblib import Parallel, delayed  # slow to import

    workers = Parallel(n_jobs, timeout=None if seconds == inf else seconds)
    try:
        return iter(workers(delayed(_on_one_thread)(task, item) for item in items))
    except multiprocessing.TimeoutError:
        raise OutOfTime from None


def starmapped(
    task: Callable[..., Found], arguments: Iterable[tuple[Any, ...]], n_jobs: int | None, key: Hashable = None
) -> list[Found]:
    """The results of a task on several lists of arguments, all computed on one thread each.

    A task is broken off anywhere at the cutoff, so it may run a learner, and must change nothing that outlives it.
    Under a `key`, the results that were finished by then are kept for the next call.
    """
    _check_n_jobs(n_jobs)
    results: dict[int, Found] = {} if key is None else open_journal().resumed(key, dict)
    every = dict(enumerate(arguments))
    left = {place: own for place, own in every.items() if place not in results}
    seconds = seconds_to_cutoff()
    in_time = partial(_called_until, time() + seconds, task)
    # This limit also covers workers that are threads of this process, and would restore each other's settings.
    with one_thread():
        outcomes = mapped(in_time, list(left.values()), n_jobs, seconds=seconds + _SECONDS_TO_REPORT)
        for place, found in zip(left, outcomes, strict=True):
            if not isinstance(found, OutOfTime):
                results[place] = found
    if len(results) < len(every):
        raise OutOfTime
    return [results[place] for place in every]


def mapped_in_time(
    task: Callable[[Item, Runtime], Found], items: Sequence[Item], runtime: Runtime, label: str
) -> list[Found]:
    """As `mapped`, for tasks that each take a part of the time that is left."""
    if runtime.is_interrupted:
        runtime = replace(runtime, n_jobs=None)
    is_spread = _is_spread(runtime.n_jobs, items)
    # Workers may be other machines, which share the wall clock only.
    end, cutoff = time() + runtime.seconds, time() + runtime.cutoff - monotonic()
    patience = max(_LEAST_PATIENCE, runtime.patience / len(items))
    at_once = 2 if is_spread else 1

    def run(place: int) -> Found:
        seconds = max(0.0, end - time()) * min(1.0, at_once / (len(items) - place))
        own = replace(runtime, deadline=monotonic() + seconds, patience=patience)
        own = replace(own, cutoff=monotonic() + cutoff - time())
        return task(items[place], replace(own, n_jobs=None, progress=False) if is_spread else own)

    with one_thread():
        if len(items) == 1:
            # One task is no count of the work, and shows its own progress.
            return [run(0)]
        results = []
        with Meter(runtime, label, unit="objectives", total=len(items)) as meter:
            for found in _mapped_with_journals(run, range(len(items)), runtime.n_jobs):
                results.append(found)
                meter.update()
        return results


def spread(
    work: Callable[[Sequence[Item], Runtime], list[Found]], items: Sequence[Item], runtime: Runtime
) -> list[Found]:
    """Each worker gets one run of the items, so that they can share what it learns. The results are joined in order."""
    # Workers would know nothing of an earlier Ctrl-C.
    if runtime.is_interrupted or not _is_spread(runtime.n_jobs, items):
        return work(items, runtime)
    from joblib import effective_n_jobs  # slow to import

    workers = min(len(items), effective_n_jobs(runtime.n_jobs))
    edges = np.linspace(0, len(items), workers + 1).astype(int)
    runs = [items[start:stop] for start, stop in pairwise(edges)]
    remotely = partial(_on_own_clock, work, runtime, time() - monotonic())
    return [found for part in _mapped_with_journals(remotely, runs, runtime.n_jobs) for found in part]


def one_thread() -> AbstractContextManager[Any]:
    """Threaded sums round differently with the number of threads, which joblib sets from the number of workers."""
    return _thread_pools().limit(limits=1)


def _check_n_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ModelError(f"n_jobs= is a number of workers, or -1 for all cores, but got {n_jobs!r}.")


def _is_spread(n_jobs: int | None, items: Sequence[Any]) -> bool:
    return n_jobs not in (None, 1) and len(items) > 1


def _called_until(end: float, task: Callable[..., Found], arguments: tuple[Any, ...]) -> Found | OutOfTime:
    try:
        return run_until(end, partial(task, *arguments))
    except (BrokenOff, OutOfTime):
        return OutOfTime()


def _mapped_with_journals(task: Callable[[Item], Found], items: Sequence[Item], n_jobs: int | None) -> Iterator[Found]:
    """As `mapped`. Each task's journal goes to its worker and comes back, for the same task of the next call."""
    if not _is_spread(n_jobs, items):
        yield from map(task, items)
        return
    journal = open_journal()
    keys = [("task", place, len(items)) for place in range(len(items))]
    jobs = [(item, journal.resumed(key, Journal)) for item, key in zip(items, keys, strict=True)]
    for key, (found, own, stops) in zip(keys, mapped(partial(_in_journal, task), jobs, n_jobs), strict=True):
        journal.keep(key, own)
        journal.stops += stops
        yield found


def _in_journal(task: Callable[[Item], Found], job: tuple[Item, Journal]) -> tuple[Found, Journal, int]:
    """The task's result, its journal, and how often it was cut short."""
    item, journal = job
    before = journal.stops
    with journal.opened():
        return task(item), journal, journal.stops - before


def _on_one_thread(task: Callable[[Item], Found], item: Item) -> Found:
    with one_thread():
        return task(item)


def _on_own_clock(
    work: Callable[[Sequence[Item], Runtime], list[Found]], runtime: Runtime, wall_lead: float, items: Sequence[Item]
) -> list[Found]:
    """`wall_lead` is how far the wall clock was ahead of the caller's monotonic one."""
    shift = wall_lead - (time() - monotonic())
    own = Runtime(
        deadline=runtime.deadline + shift,
        cutoff=runtime.cutoff + shift,
        patience=runtime.patience,
        progress=False,
        seed=runtime.seed,
    )
    return work(items, own)


def _thread_pools() -> Any:
    # A controller knows only the libraries that were loaded when it was made, so it is made again after any import.
    return _controller(modules=len(sys.modules))


@lru_cache(maxsize=1)
def _controller(modules: int) -> Any:
    from threadpoolctl import ThreadpoolController  # slow to import

    return ThreadpoolController()

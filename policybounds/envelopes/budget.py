"""When a long call must stop, and how it runs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import inf
from numbers import Integral, Real
from time import monotonic

from policybounds.errors import ModelError

# A search over Θ need never end by itself, so without a time limit it gets this many seconds.
DEFAULT_PATIENCE = 60.0


@dataclass(frozen=True)
class Budget:
    deadline: float = inf
    """On the monotonic clock. It stops LPs too."""
    patience: float = DEFAULT_PATIENCE
    """How long one search over Θ may run."""
    progress: bool | None = None
    """None shows progress on a terminal, once a search has run for a few seconds."""
    seed: int = 0
    n_jobs: int | None = None
    _interrupts: list[None] = field(default_factory=list)

    @classmethod
    def of(
        cls, time_limit: float | None = None, progress: bool | None = None, seed: int = 0, n_jobs: int | None = None
    ) -> Budget:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ModelError(f"n_jobs= is a number of workers, or -1 for all cores, but got {n_jobs!r}.")
        if time_limit is None:
            return cls(progress=progress, seed=seed, n_jobs=n_jobs)
        if not isinstance(time_limit, Real) or not time_limit >= 0:
            raise ModelError(f"time_limit= is a number of seconds, but got {time_limit!r}.")
        return cls(monotonic() + time_limit, inf, progress, seed, n_jobs)

    @property
    def seconds(self) -> float:
        return self.deadline - monotonic()

    @property
    def is_interrupted(self) -> bool:
        return bool(self._interrupts)

    def share(self, fraction: float) -> Budget:
        """A part of what is left. An interrupt of either stops both."""
        return replace(self, deadline=monotonic() + fraction * self.seconds, patience=fraction * self.patience)

    def is_spent(self, started: float = inf) -> bool:
        return self.is_interrupted or monotonic() >= min(self.deadline, started + self.patience)

    def interrupt(self) -> None:
        self._interrupts.append(None)

"""The one branch and bound: over Θ for bounds and for confidence limits, and over policies for a choice.

Each keeps some open parts of its space, and always cuts the one with the least bound. So at any moment that bound holds
for all parts that are open.
"""

from __future__ import annotations

import heapq
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import monotonic
from typing import Generic, TypeVar

from policybounds.runtime import Meter, Runtime

Part = TypeVar("Part")


@dataclass(order=True)
class Entry(Generic[Part]):
    """Among equal bounds the deepest part comes first, which sends the search down to an exact one."""

    bound: float
    minus_depth: int
    arrival: int
    part: Part = field(compare=False)


class BestFirst(ABC, Generic[Part]):
    """A minimum, one step at a time."""

    def __init__(self) -> None:
        self.is_started = False
        self._open: list[Entry[Part]] = []
        self._arrivals = 0

    @abstractmethod
    def start(self, runtime: Runtime) -> None:
        """Bound the whole space, and `keep` what is open."""

    @abstractmethod
    def branch(self, part: Part, bound: float, runtime: Runtime) -> bool:
        """Cut a part, and `keep` what is open of it. Returns False if it did other work, and the part stays."""

    @property
    @abstractmethod
    def is_settled(self) -> bool:
        """Whether the open parts, of which there are some, are no longer worth cutting."""

    @property
    @abstractmethod
    def gap(self) -> float:
        """Between the best that was found and the least bound."""

    @property
    def is_done(self) -> bool:
        return self.is_started and (not self._open or self.is_settled)

    @property
    def open_parts(self) -> list[Part]:
        return [entry.part for entry in sorted(self._open)]

    @property
    def least_open(self) -> float:
        return self._open[0].bound if self._open else inf

    def keep(self, part: Part, bound: float, depth: int) -> None:
        self._arrivals += 1
        heapq.heappush(self._open, Entry(bound=bound, minus_depth=-depth, arrival=self._arrivals, part=part))

    def step(self, runtime: Runtime) -> None:
        if not self.is_started:
            self.start(runtime)
            self.is_started = True
            return
        entry = self._open[0]
        # The part leaves only afterwards, so that an interrupt cannot lose its bound.
        if self.branch(entry.part, entry.bound, runtime):
            self._open = [other for other in self._open if other is not entry]
            heapq.heapify(self._open)


def run(searches: Sequence[BestFirst], runtime: Runtime, label: str = "Searching Θ") -> bool:
    """Advance the searches in turn until all are done. Returns False if time ran out or the user interrupted.

    Every search takes its first step, if it can be compiled in time, since that gives its first bound.
    """
    started = monotonic()
    with runtime.stoppable(), Meter(runtime, label, unit="parts") as meter:
        for search in searches:
            if not search.is_started:
                search.step(runtime)
        while active := [search for search in searches if not search.is_done]:
            for search in active:
                if runtime.is_spent(started):
                    return False
                search.step(runtime)
            meter.update(len(active), remark=partial(_widest_gap, active))
        return True
    return False


def _widest_gap(searches: Sequence[BestFirst]) -> str:
    return f"widest gap {max(search.gap for search in searches):.3g}"

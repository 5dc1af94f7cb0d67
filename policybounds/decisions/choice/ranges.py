"""Choice by branch and bound over ranges of policies: for a policy in an interval, and for any model.

Single policies give proven merits. A range has a ceiling, from one state in which no policy of the range does better.
The highest ceiling left bounds what any policy could gain over the best one found: that is the proven ε.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.compiler.sample.slots import Slots
from policybounds.decisions.choice.constraints import ROUNDING, fitting, is_met, none_feasible, rooms
from policybounds.decisions.choice.listed import Found
from policybounds.decisions.choice.quantities import Box, Quantity, Worst, bounded, ceiling_over, floor_over, worst_case
from policybounds.errors import ModelError
from policybounds.runtime import OutOfTime, Runtime
from policybounds.search.best_first import BestFirst, run

# Without an epsilon, halving an interval stops at these gaps, relative to the objective's size.
_GAP, _REGRET_GAP = 1e-3, 4e-3
_NARROWEST = 1e-9
# The part of the time left that one search over Θ may take.
_ONE_SEARCH = 0.1


class Ranges:
    """The feasible policies, as boxes that can be cut. Without options, the policy constraints are left out.

    Attributes
    ----------
    first_policies : those that a search judges first: `start`, if there is one, and the corners.
    """

    def __init__(self, engine: Engine, options: Options | None, start: np.ndarray | None = None) -> None:
        self.compiler, self._rooms = engine.compiler, rooms(engine.compiler)
        self._slots: Slots = engine.compiler.policies
        self.whole: Box = self._slots.box()
        if not np.isfinite(self.whole).all():
            name = self._slots.owner[int(np.isfinite(self.whole).all(axis=0).argmin())].name
            raise ModelError(f"{name} is unbounded, so no best value need exist. Give it finite bounds=, or policies=.")
        self.first_policies = self.whole if start is None else (start, *self.whole)
        self._codes = [np.sort(self._slots.features.codes(owner)) for owner in self._slots.owner]
        self._fit = engine.fit(fitting(options)) if self._rooms and options else None

    def middle(self, box: Box) -> np.ndarray:
        centre = (box[0] + box[1]) / 2
        return np.array([c[np.searchsorted(c, x)] if len(c) else x for c, x in zip(self._codes, centre, strict=True)])

    def halves(self, box: Box) -> list[Box]:
        """Nothing if the box cannot be cut further. Finite variables are cut first."""
        width = (box[1] - box[0]) / np.maximum(self.whole[1] - self.whole[0], 1e-300)
        width = np.where([len(codes) > 0 for codes in self._codes], 2.0 * (width > 0), width)
        if width.max(initial=0) < _NARROWEST:
            return []
        slot = int(width.argmax())
        low, high, codes = box[0][slot], box[1][slot], self._codes[slot]
        parts = [(low, (low + high) / 2), ((low + high) / 2, high)]
        if len(codes):
            parts = [(part[0], part[-1]) for part in np.array_split(codes[(codes >= low) & (codes <= high)], 2)]
        here = np.arange(len(width)) == slot
        return [(np.where(here, start, box[0]), np.where(here, stop, box[1])) for start, stop in parts]

    def is_feasible(self, policy: np.ndarray, runtime: Runtime) -> bool:
        fit = self._fit
        return fit is None or all(is_met(np.array(worst_case(fit, room, policy, runtime))) for room in self._rooms)

    def may_be_feasible(self, box: Box, runtime: Runtime) -> bool:
        fit = self._fit
        return fit is None or all(
            ceiling_over(fit, room, box, runtime) >= -10 * ROUNDING * max(abs(room.constant), 1e-3)
            for room in self._rooms
        )

    def maximise(
        self,
        merit: Callable[[np.ndarray, Runtime], Worst],
        ceiling: Callable[[Box, Runtime], float],
        gaps: tuple[float, float],
        runtime: Runtime,
    ) -> Found:
        """`gaps` are the absolute and relative gap at which to stop. Raises OutOfTime if it has no policy by then."""
        search = RangeSearch(self, merit, ceiling, gaps)
        run([search], runtime, "Searching policies")
        if not search.is_started or (search.best is None and runtime.is_spent()):
            raise OutOfTime
        if search.best is None:
            raise none_feasible(self.compiler, is_proven=search.ceiling == -inf)
        return Found(search.best, search.merit, max(search.ceiling, search.merit), search.scale)


class RangeSearch(BestFirst[Box]):
    """The arguments are those of `Ranges.maximise`. A box's bound is minus its ceiling.

    Attributes
    ----------
    best, merit : the best feasible policy so far, if any, and its proven merit.
    scale : the largest of the merits' scales.
    """

    def __init__(
        self,
        ranges: Ranges,
        merit: Callable[[np.ndarray, Runtime], Worst],
        ceiling: Callable[[Box, Runtime], float],
        gaps: tuple[float, float],
    ) -> None:
        super().__init__()
        self._ranges, self._merit_of, self._ceiling_of, self._gaps = ranges, merit, ceiling, gaps
        self.best: np.ndarray | None = None
        self.merit = self._closed = -inf
        self.scale, self._tried = 0.0, set[bytes]()

    @property
    def ceiling(self) -> float:
        """Over the boxes that may hold a better policy."""
        return max(self._closed, -self.least_open)

    @property
    def gap(self) -> float:
        return -self.least_open - self.merit

    @property
    def is_settled(self) -> bool:
        absolute, relative = self._gaps
        return self.best is not None and -self.least_open <= self.merit + max(absolute, relative * self.scale)

    def start(self, runtime: Runtime) -> None:
        for policy in self._ranges.first_policies:
            self._judge(policy, runtime)
        self._visit(self._ranges.whole, inf, runtime)

    def branch(self, part: Box, bound: float, runtime: Runtime) -> bool:
        halves = self._ranges.halves(part)
        if not halves:
            self._closed = max(self._closed, -bound)
        for half in halves:
            self._visit(half, -bound, runtime)
        return True

    def _visit(self, box: Box, inherited: float, runtime: Runtime) -> None:
        if not self._ranges.may_be_feasible(box, runtime.share(_ONE_SEARCH)):
            return
        highest = min(inherited, self._ceiling_of(box, runtime.share(_ONE_SEARCH)))
        if highest > self.merit or self.best is None:
            # Among equal ceilings, the latest box comes first.
            self.keep(box, -highest, depth=self._arrivals)
            self._judge(self._ranges.middle(box), runtime)

    def _judge(self, policy: np.ndarray, runtime: Runtime) -> None:
        if policy.tobytes() in self._tried:
            return
        self._tried.add(policy.tobytes())
        own = runtime.share(_ONE_SEARCH)
        if self.best is None:
            # Some policy must be judged, however little time there is.
            own = replace(runtime, deadline=inf, patience=1.0)
        if not self._ranges.is_feasible(policy, own):
            return
        found = self._merit_of(policy, own)
        self.scale = max(self.scale, found.scale)
        if self.best is None or found.floor > self.merit:
            self.best, self.merit = policy, found.floor


def best_in_ranges(engine: Engine, sign: int, epsilon: float, start: np.ndarray | None, options: Options) -> Found:
    ranges, fit = Ranges(engine, options, start), engine.fit(options)
    objective = Quantity.objective(engine.compiler, sign)
    return ranges.maximise(
        lambda policy, runtime: worst_case(fit, objective, policy, runtime),
        lambda box, runtime: ceiling_over(fit, objective, box, runtime),
        _gaps(engine, epsilon, _GAP),
        bounded(options.runtime).share(0.9),
    )


def least_regret_in_ranges(engine: Engine, epsilon: float, start: np.ndarray | None, options: Options) -> Found:
    """Choose against the rivals so far, which gives a ceiling; find the choice's worst rival, which gives its merit."""
    compiler, ranges, fit = engine.compiler, Ranges(engine, options, start), engine.fit(options)
    runtime, gaps = bounded(options.runtime).share(0.9), _gaps(engine, epsilon, _REGRET_GAP)
    rivals, scale, inner_gaps = list[np.ndarray](), 0.0, (gaps[0] / 3, gaps[1] / 3)

    def lead(policy: np.ndarray, rival: np.ndarray, runtime: Runtime) -> Worst:
        nonlocal scale
        if (policy == rival).all():
            return Worst(0.0, 0.0, scale)
        found = worst_case(fit, Quantity.lead(compiler, rival), policy, runtime)
        scale = max(scale, found.scale)
        return found._replace(scale=scale)

    def against_rivals(policy: np.ndarray, runtime: Runtime) -> Worst:
        return Worst(min([0.0, *(lead(policy, rival, runtime).floor for rival in rivals)]), 0.0, scale)

    def ceiling_against_rivals(box: Box, runtime: Runtime) -> float:
        outside = [rival for rival in rivals if ((rival < box[0]) | (rival > box[1])).any()]
        return min([0.0, *(ceiling_over(fit, Quantity.lead(compiler, rival), box, runtime) for rival in outside)])

    def worst_rival(policy: np.ndarray) -> Found:
        def regret(rival: np.ndarray, runtime: Runtime) -> Worst:
            return Worst(-lead(policy, rival, runtime).ceiling, inf, scale)

        def most_regret(box: Box, runtime: Runtime) -> float:
            if (box[0] == policy).all() and (box[1] == policy).all():
                return 0.0
            return -floor_over(fit, Quantity.lead(compiler, policy, -1), box, runtime)

        return ranges.maximise(regret, most_regret, inner_gaps, runtime.share(1 / 3))

    best, ceiling = None, 0.0
    while True:
        choice = ranges.maximise(against_rivals, ceiling_against_rivals, inner_gaps, runtime.share(1 / 3))
        rival, ceiling = worst_rival(choice.policy), min(ceiling, choice.ceiling)
        if best is None or -max(rival.ceiling, 0) > best.merit:
            best = Found(choice.policy, -max(rival.ceiling, 0), ceiling, scale, rival=rival.policy)
        is_stuck = any((rival.policy == known).all() for known in rivals)
        if ceiling - best.merit <= max(gaps[0], gaps[1] * scale) or is_stuck or runtime.is_spent():
            return replace(best, ceiling=ceiling)
        rivals.append(rival.policy)


def _gaps(engine: Engine, epsilon: float, default: float) -> tuple[float, float]:
    return epsilon, ROUNDING if epsilon or engine.space.is_finite else default

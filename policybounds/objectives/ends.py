"""The ends of a whole formula, from those of its parts.

Each part's end may need a state of its own, so their sum is an outer bound. It is sharp if one state reaches them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple

import numpy as np

from policybounds.bounds.options import SIGNS
from policybounds.errors import keyword
from policybounds.inference.asymptotic.limits import out_of_time
from policybounds.inference.asymptotic.study import Study
from policybounds.inference.intervals import SIDES, Request
from policybounds.language.expressions import Expression
from policybounds.language.formulas import Formula
from policybounds.objectives.evidence import Evidence, Limits
from policybounds.objectives.parts import End, solver_of

# An end may take this many times its even share of the time, since later ones start from what it finds.
_LEAD = 1.5
UNDEFINED = "undefined"


class Found(NamedTuple):
    """A formula's bounds under one policy.

    Attributes
    ----------
    by_part : for each sign, the least of each part times that sign and the sign of its factor.
    """

    lower: float
    upper: float
    attained: tuple[float, float]
    status: str
    relaxation: float
    notes: tuple[str, ...]
    by_part: dict[int, list[End]]

    @classmethod
    def undefined(cls, reason: str) -> Found:
        return cls(
            lower=nan, upper=nan, attained=(nan, nan), status=UNDEFINED, relaxation=0.0, notes=(reason,), by_part={}
        )


class FormulaSolver:
    def __init__(self, formula: Formula, threshold: Expression) -> None:
        self._constant = formula.constant
        self.has_thresholds = bool(formula.multiples)
        self._factors = [factor for factor, _part in formula.parts]
        self._solvers = [solver_of(part, threshold) for _factor, part in formula.parts]
        self.terms = [term for solver in self._solvers for term in solver.terms]

    def bounds(self, evidence: Evidence) -> Found:
        by_part = self._by_part(evidence, SIGNS)
        lower, upper = (sign * self._total(sign, [end.bound for end in by_part[sign]]) + 0.0 for sign in SIGNS)
        reached, is_sharp = [], True
        for sign in SIGNS:
            is_one_state = _has_one_state(by_part[sign], evidence)
            value = self._total(sign, [end.value for end in by_part[sign]]) if is_one_state else inf
            reached.append(nan if value == inf else sign * value + 0.0)
            is_sharp &= is_one_state and all(end.is_met for end in by_part[sign])
            if not is_one_state and all(end.is_met for end in by_part[sign]):
                evidence.remark("Each part is bounded by itself, and no one state was found to reach all their ends.")
        for least in evidence.found.values() if lower < upper else ():
            evidence.remarks.update(dict.fromkeys(least.notes_unless_a_point))
        status, relaxation, notes = judged(evidence, is_sharp)
        attained = float(np.fmin.reduce(reached)), float(np.fmax.reduce(reached))
        lower, upper = float(np.fmin(lower, attained[0])), float(np.fmax(upper, attained[1]))
        return Found(lower, upper, attained, status, relaxation, notes, by_part)

    def interval(self, sample: Evidence, found: Found, study: Study, request: Request) -> tuple[float, float]:
        """Each end of each part gets an equal share of the chance of a miss."""
        signs = [SIGNS[side] for side in SIDES[request.side]]
        alpha = (1 - request.level) / len(self._solvers)
        if len(self._solvers) > 1:
            sample.remark("Conservative: each part gets its own limits, and they share the chance of a miss.")
        evidence = Limits(sample, study, tail=alpha / len(signs), sign_tail=alpha / 2)
        by_part = self._by_part(evidence, signs, found.by_part)
        if evidence.runtime.is_spent():
            sample.remark(out_of_time())
        least = {sign: self._total(sign, [end.bound for end in ends]) for sign, ends in by_part.items()}
        return min(least.get(1, -inf), found.lower) + 0.0, max(-least.get(-1, -inf), found.upper) + 0.0

    def _by_part(
        self, evidence: Evidence, signs: Sequence[int], estimates: dict[int, list[End]] | None = None
    ) -> dict[int, list[End]]:
        by_part: dict[int, list[End]] = {sign: [] for sign in signs}
        jobs = [(sign, place) for sign in signs for place in range(len(self._solvers))]
        for done, (sign, place) in enumerate(jobs):
            own = evidence.within(evidence.runtime.share(min(1, _LEAD / (len(jobs) - done))))
            estimate = inf if estimates is None else estimates[sign][place].bound
            own_sign = sign if self._factors[place] > 0 else -sign
            # Where a part is point identified, its other end is the first.
            start = -by_part[signs[0]][place].bound if sign != signs[0] and estimates is None else inf
            end = End(-inf)
            with own.runtime.stoppable():
                end = self._solvers[place].end(own_sign, own, estimate, start)
            by_part[sign].append(end)
            if own.runtime.is_spent():
                evidence.remark(_stopped_early())
        return by_part

    def _total(self, sign: int, values: Sequence[float]) -> float:
        if inf in values:
            return inf
        return sign * self._constant + float(np.abs(self._factors) @ np.array(values))


def judged(evidence: Evidence, is_sharp: bool) -> tuple[str, float, tuple[str, ...]]:
    """The status, the relaxation and the notes of bounds that rest on some evidence."""
    every = evidence.found.values()
    if not every:
        return "outer", nan, tuple(evidence.remarks)
    # On bins each threshold has its own fit, and the one that moved the sample most is reported.
    widest = max(every, key=lambda least: (not least.is_final, least.relaxation, len(least.notes)))
    if not widest.is_final or _stopped_early() in evidence.remarks:
        status = "outer"
    elif widest.relaxation:
        status = "relaxed"
    else:
        status = "sharp" if is_sharp and not evidence.is_binned else "outer"
    return status, widest.relaxation, tuple(dict.fromkeys([*evidence.remarks, *widest.notes]))


def _has_one_state(ends: Sequence[End], evidence: Evidence) -> bool:
    """No part's means go below their own least. So if their total is nearly the least, each is near its own."""
    if len(ends) == 1:
        return True
    witnesses = [end.witness for end in ends if end.is_met and end.witness is not None]
    if len(witnesses) < len(ends) or evidence.runtime.is_spent():
        return False
    together = evidence.least([signed for witness in witnesses for signed in witness.summed], is_one_of_many=True)
    return together.value - sum(witness.least for witness in witnesses) < min(witness.slack for witness in witnesses)


def _stopped_early() -> str:
    return f"The search stopped early. The bounds hold, and a longer {keyword('time_limit')} may narrow them."

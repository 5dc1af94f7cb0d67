"""Confidence limits for both ends of some objectives.

Each end may miss with probability α/2, so that an interval covers the whole identified set. Bands share α among all
their ends: by the joint law of the draws where each end is one LP, and otherwise by Bonferroni's inequality. Limits are
then widened to contain the sample's own bounds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from policybounds.bounds.options import SIGNS
from policybounds.errors import keyword
from policybounds.inference.asymptotic.parameter_search import ParameterSearch
from policybounds.inference.asymptotic.study import Route, Study
from policybounds.inference.asymptotic.tails import Supremum, joint_criticals
from policybounds.inference.asymptotic.targets import Target
from policybounds.inference.asymptotic.verdicts import limit
from policybounds.runtime import Runtime, check_time, mapped_in_time

_CURVE_POINTS = 65


class Objective(NamedTuple):
    """The objective under a policy, or a slot of θ; and the sample's own bounds on it."""

    policy: np.ndarray | None
    slot: int | None
    bounds: np.ndarray


@dataclass(frozen=True)
class End:
    """A lower confidence limit at the end's own share of α.

    Attributes
    ----------
    law, curve : where the end is one LP: the law of its error, and its limits at some lower critical values.
    """

    value: float
    is_complete: bool = True
    is_halving: bool = False
    failed: float = 0.0
    law: Supremum | None = None
    curve: tuple[np.ndarray, np.ndarray] | None = None

    def at(self, critical: float) -> float:
        """The limit at the next critical value of the curve."""
        assert self.curve is not None
        criticals, values = self.curve
        return float(max(self.value, values[criticals >= critical - 1e-12].max(initial=-np.inf)))


UNKNOWN_END = End(-np.inf, is_complete=False)


def limits(
    study: Study, objectives: Sequence[Objective], alpha: float, joint: bool, runtime: Runtime
) -> tuple[np.ndarray, tuple[str, ...]]:
    """By objective, the lower and upper limit; and notes on how they were found."""
    is_shared = joint and len(objectives) > 1
    tail = alpha / (2 * len(objectives) if joint else 2)

    def task(objective: Objective, own: Runtime) -> list[End]:
        with own.stoppable():
            check_time()
            return study.run(partial(_ends, objective, tail, alpha / 2 if is_shared else None), objective.policy, own)
        return [UNKNOWN_END] * 2

    ends = [end for pair in mapped_in_time(task, objectives, runtime, "Resampling") for end in pair]
    values, laws = [end.value for end in ends], [end.law for end in ends if end.law is not None]
    if is_shared and len(laws) == len(ends):
        values = [end.at(critical) for end, critical in zip(ends, joint_criticals(laws, alpha), strict=True)]
    found = np.minimum(np.reshape(values, (-1, 2)), [objective.bounds * SIGNS for objective in objectives]) * SIGNS
    return found + 0.0, (*study.notes, *_notes(ends))


def _ends(objective: Objective, tail: float, widest_tail: float | None, route: Route) -> list[End]:
    ends, runtime = [UNKNOWN_END] * 2, route.setting.runtime
    with runtime.stoppable():
        for place, share in enumerate((1 / 2, 1)):
            target = Target(SIGNS[place], objective.slot)
            ends[place] = _end(target, SIGNS[place] * objective.bounds[place], tail, widest_tail, route, share)
    return ends


def _end(target: Target, estimate: float, tail: float, widest_tail: float | None, route: Route, share: float) -> End:
    """`estimate` is the sample's own minimum. A search over Θ gets a `share` of the time."""
    if np.isinf(estimate):
        return End(estimate)
    runtime, root = route.setting.runtime, route.tree.minimiser(route.tree.root, route.queries)
    judge = partial(limit, target, route.setting, tail)
    if root.program.is_relaxation or target.is_ratio(root.program):
        search = ParameterSearch(route.tree, route.queries, judge, route.is_pinned, best=estimate)
        value = search.least(replace(runtime.share(share), patience=runtime.patience / 2, progress=False))
        return End(value, search.is_complete and not runtime.is_spent(), search.is_halving, search.failed)
    verdict = judge(root, estimate)
    value, evidence = verdict.proven(strict=False, resample=True), verdict.evidence
    law = None if verdict.failed or evidence.law(False).maxima is None else evidence.law(False)
    curve = None
    if widest_tail is not None and law is not None:
        criticals = np.linspace(law.critical(widest_tail), law.critical(tail), _CURVE_POINTS)
        curve = criticals, np.array([evidence.lower(critical, False) for critical in criticals])
    return End(value, law is not None or not runtime.is_spent(), False, verdict.failed, law, curve)


def out_of_time() -> str:
    return f"Time ran out. The limits hold, and a longer {keyword('time_limit')} may narrow them."


def _notes(ends: Sequence[End]) -> list[str]:
    notes = []
    if any(end.is_halving for end in ends):
        notes.append("Conservative: parameters enter nonlinearly, so their ranges are ruled out at a stricter level.")
    if failed := max(end.failed for end in ends):
        notes.append(
            f"The first stage could not be estimated again in {failed:.0%} of its replicates. "
            "Each counts as a miss, so the limits are wider."
        )
    if not all(end.is_complete for end in ends):
        notes.append(out_of_time())
    return notes

"""What the searches found for some objectives, and what that may be called."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from policybounds.envelopes.costs import Solution
from policybounds.envelopes.fit import Fit
from policybounds.envelopes.search import Search


@dataclass(frozen=True)
class Brackets:
    """Arrays have a row for each objective, and a column for each end. Each end is a minimum: the upper is negated."""

    fit: Fit
    bound: np.ndarray
    value: np.ndarray
    """What a state that meets the moments reached; +inf if none was found."""
    is_sharp: np.ndarray
    is_complete: bool
    """Whether the searches ended by themselves."""
    binned: tuple[str, ...] = ()
    weakened: tuple[str, ...] = ()
    solutions: tuple[Solution, ...] = ()
    """Those behind `value`, in order, where they were kept."""

    @classmethod
    def of(cls, fit: Fit, searches: Sequence[Search], is_complete: bool) -> Brackets:
        best = tuple(search.best for search in searches)
        is_state = np.array([found.state is not None and found.state.violation == 0 for found in best])
        value = np.where(is_state, [found.value for found in best], inf)
        bound, is_sharp = np.array([s.bound for s in searches]), is_state & [s.is_sharp for s in searches]
        binned, weakened = (
            tuple(sorted({name for s in searches for name in getattr(s, kind)})) for kind in ("binned", "weakened")
        )
        return cls(
            fit,
            bound.reshape(-1, 2),
            value.reshape(-1, 2),
            is_sharp.reshape(-1, 2),
            is_complete,
            binned,
            weakened,
            best,
        )

    @classmethod
    def stacked(cls, fit: Fit, parts: Sequence[Brackets]) -> Brackets:
        bound, value, is_sharp = (
            np.vstack([getattr(part, name) for part in parts]) for name in ("bound", "value", "is_sharp")
        )
        binned, weakened = (
            tuple(sorted({name for part in parts for name in getattr(part, kind)})) for kind in ("binned", "weakened")
        )
        return cls(fit, bound, value, is_sharp, all(part.is_complete for part in parts), binned, weakened)

    @property
    def attained(self) -> np.ndarray:
        """The least and greatest value that states reached; NaN if none is known to meet the model."""
        reached = np.where((self.value == inf) | bool(self.weakened), np.nan, self.value * [1, -1])
        return _cleaned(np.column_stack([np.fmin(*reached.T), np.fmax(*reached.T)]))

    @property
    def ends(self) -> np.ndarray:
        """The proven lower and upper bounds."""
        attained = self.attained
        return _cleaned(
            np.column_stack([np.fmin(self.bound[:, 0], attained[:, 0]), np.fmax(-self.bound[:, 1], attained[:, 1])])
        )

    @property
    def status(self) -> np.ndarray:
        is_sharp = np.asarray(self.is_sharp.all(axis=1))
        if not (self.is_complete and self.fit.is_complete):
            return np.full(len(is_sharp), "outer")
        return np.full(len(is_sharp), "relaxed") if self.fit.relaxation else np.where(is_sharp, "sharp", "outer")

    @property
    def notes(self) -> tuple[str, ...]:
        penalty = self.fit.tree.allowance.penalty
        notes = list(self.fit.notes) if penalty is None else [f"Theorem 3.1's value at penalty {penalty:g}."]
        if penalty is not None and self.fit.relaxation:
            notes.append(
                "The sample does not fit the model, so the ends move inwards as the penalty grows, and may cross."
            )
        if self.binned:
            notes.append(
                f"Imposed on bins of a continuous outcome, and on the means within them: {', '.join(self.binned)}. "
                "What is attained meets only that much."
            )
        if self.weakened:
            notes.append(f"Imposed only in part, so no state is claimed: {', '.join(self.weakened)}.")
        if opaque := sorted(self.fit.tree.compiler.opaque):
            notes.append(
                f"The proof lets {', '.join(opaque)} take any value, since the function cannot take intervals. "
                "Write it with arithmetic, pb.where and ufuncs such as np.exp or scipy.special.ndtr."
            )
        if not (self.is_complete and self.fit.is_complete):
            notes.append("The search stopped early. The bounds hold, and a longer time_limit= may narrow them.")
        return tuple(notes)


def _cleaned(ends: np.ndarray) -> np.ndarray:
    """With rounding noise removed, so that results do not depend on the order in which LPs were solved."""
    sizes = np.abs(np.where(np.isfinite(ends), ends, 0))
    ends = np.where(np.abs(ends) < 1e-14 * sizes.max(axis=1, keepdims=True), 0.0, ends)
    unit = 10.0 ** (12 - np.floor(np.log10(np.clip(sizes, 1e-200, None))))
    return np.round(ends * unit) / unit + 0.0

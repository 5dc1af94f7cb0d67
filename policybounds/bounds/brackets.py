"""What the searches found for some objectives, and what that may be called."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from math import inf

import numpy as np

from policybounds.bounds.fitting.fit import Fit
from policybounds.bounds.reached import StateParts
from policybounds.bounds.thin_levels import selection_notes, thin_level_notes
from policybounds.compiler.arrays import tied
from policybounds.errors import keyword
from policybounds.numerics import NEGLIGIBLE, ROUNDING, SHARP_GAP
from policybounds.programs.costs import Solution
from policybounds.report.plots.parameters import Polygons
from policybounds.search.minimum import Search

# An end is reported to this many digits, which every order of the same solves agrees on.
_DIGITS = 13
# An end this small beside the other is a zero that was computed in floating point, if the other is of a plain size.
_NOISE, _LARGEST_PLAIN_END = 1e-14, 100.0


@dataclass(frozen=True)
class Brackets:
    """Arrays have a row for each objective, and a column for each end. Each end is a minimum: the upper is negated."""

    fit: Fit
    bound: np.ndarray
    value: np.ndarray
    """What a state that meets the moments reached; +inf if none was found."""
    is_sharp: np.ndarray
    scale: np.ndarray
    """The size against which a gap or a tie is judged."""
    is_complete: bool
    """Whether the searches ended by themselves."""
    binned: tuple[str, ...] = ()
    weakened: tuple[str, ...] = ()
    opaque: tuple[str, ...] = ()
    solutions: tuple[Solution, ...] = ()
    """Those behind `value`, in order, where they were kept."""
    remarks: tuple[str, ...] = ()

    @classmethod
    def of(cls, fit: Fit, searches: Sequence[Search], is_complete: bool) -> Brackets:
        best = tuple(search.best for search in searches)
        is_state = np.array([found.state is not None and found.state.violation == 0 for found in best])
        value = np.where(is_state, [found.value for found in best], inf).reshape(-1, 2)
        bound = np.array([search.bound for search in searches]).reshape(-1, 2)
        is_sharp = (is_state & [search.is_sharp for search in searches]).reshape(-1, 2)
        binned = _united(search.binned for search in searches)
        weakened = _united(search.weakened for search in searches)
        return cls(
            fit=fit,
            bound=bound,
            value=value,
            is_sharp=is_sharp,
            scale=np.array([search.scale for search in searches]).reshape(-1, 2),
            is_complete=is_complete,
            binned=binned,
            weakened=weakened,
            opaque=_united(search.opaque for search in searches),
            solutions=best,
        )

    @classmethod
    def unknown(cls, fit: Fit, objectives: int) -> Brackets:
        shape = objectives, 2
        return cls(
            fit=fit,
            bound=np.full(shape, -inf),
            value=np.full(shape, inf),
            is_sharp=np.zeros(shape, dtype=bool),
            scale=np.zeros(shape),
            is_complete=False,
        )

    @classmethod
    def stacked(cls, fit: Fit, parts: Sequence[Brackets]) -> Brackets:
        return cls(
            fit=fit,
            bound=np.vstack([part.bound for part in parts]),
            value=np.vstack([part.value for part in parts]),
            is_sharp=np.vstack([part.is_sharp for part in parts]),
            scale=np.vstack([part.scale for part in parts]),
            is_complete=all(part.is_complete for part in parts),
            binned=_united(part.binned for part in parts),
            weakened=_united(part.weakened for part in parts),
            opaque=_united(part.opaque for part in parts),
        )

    def tightened(self, other: Brackets) -> Brackets:
        """With the better of each end, where `other` is for the same objectives on some or all of the same states."""
        # A state that goes beyond what the other proves is not one of its states.
        with np.errstate(invalid="ignore"):
            is_refuted = self.value < other.bound - SHARP_GAP * self.scale
            # An end that the other's far limit sets cannot be found to the data's scale, and need not be.
            meets_far_end = (self.bound == -inf) & (other.value - other.bound < NEGLIGIBLE * np.abs(other.value))
        is_sharp = self.is_sharp & ~is_refuted
        other = replace(other, is_sharp=other.is_sharp | (meets_far_end & (not other.binned and not other.weakened)))
        takes_other = is_refuted | (~is_sharp & (other.is_sharp | (other.value < self.value)))
        pairs = zip(self.solutions, other.solutions, takes_other.ravel(), strict=False)
        return replace(
            self,
            bound=np.where(is_sharp, self.bound, np.maximum(self.bound, other.bound)),
            value=np.where(takes_other, other.value, self.value),
            is_sharp=is_sharp | other.is_sharp,
            scale=np.where(takes_other, other.scale, self.scale),
            is_complete=self.is_complete and (other.is_complete or bool(is_sharp.all())),
            binned=_united([self.binned, other.binned]),
            weakened=_united([self.weakened, other.weakened]),
            solutions=tuple(theirs if is_taken else own for own, theirs, is_taken in pairs),
        )

    def limited_by(self, far: Brackets) -> Brackets:
        """Where a model's far ends were put at infinity: each infinite end gives way to what those ends allow."""
        is_limited = (self.bound == -inf) & np.isfinite(far.bound)
        return replace(
            self,
            bound=np.where(is_limited, far.bound, self.bound),
            value=np.where(is_limited & (self.value < far.bound), inf, self.value),
            is_sharp=self.is_sharp & ~is_limited,
        )

    @property
    def attained(self) -> np.ndarray:
        """The least and greatest value that states reached; NaN if none is known to meet the model."""
        # A sharp end's own programs were whole, whatever those of the others were.
        may_be_weakened = bool(self.weakened) & ~self.is_sharp
        is_unknown = (self.value == inf) | may_be_weakened | self.fit.may_be_needless
        reached = np.where(is_unknown, np.nan, self.value * [1, -1])
        return self._cleaned(np.column_stack([np.fmin(*reached.T), np.fmax(*reached.T)]))

    @property
    def ends(self) -> np.ndarray:
        """The proven lower and upper bounds."""
        attained = self.attained
        return self._cleaned(
            np.column_stack([np.fmin(self.bound[:, 0], attained[:, 0]), np.fmax(-self.bound[:, 1], attained[:, 1])])
        )

    @property
    def status(self) -> np.ndarray:
        is_sharp = np.asarray(self.is_sharp.all(axis=1))
        if not self.is_complete or self.fit.may_be_needless:
            return np.full(len(is_sharp), "outer")
        return np.full(len(is_sharp), "relaxed") if self.fit.relaxation else np.where(is_sharp, "sharp", "outer")

    @property
    def rests_on_local_search(self) -> bool:
        """Whether `attained` is the answer to report, since no proof comes near it."""
        return False

    def outline(self, slots: Sequence[int]) -> Callable[..., Polygons] | None:
        """What draws the joint region of two slots, given some seconds, where the programs do not."""
        return None

    def states(self) -> list[StateParts | None]:
        """Those behind `value`, in order, where they were kept."""
        compiler = self.fit.tree.compiler
        pairs = zip(self.solutions, cycle((1, -1)))
        return [None if solution.state is None else StateParts.of(solution, sign, compiler) for solution, sign in pairs]

    @property
    def notes(self) -> tuple[str, ...]:
        penalty = self.fit.tree.allowance.penalty
        notes = list(self.fit.notes) if penalty is None else [f"Theorem 3.1's value at penalty {penalty:g}."]
        if penalty is not None and self.fit.relaxation:
            notes.append(
                "The sample does not fit the model, so the ends move inwards as the penalty grows, and may cross."
            )
        if self.binned:
            notes.append(f"Imposed on bins of a continuous outcome, and met only on those: {', '.join(self.binned)}.")
        if self.weakened:
            notes.append(f"Imposed only in part, so no state is claimed: {', '.join(self.weakened)}.")
        if self.opaque:
            notes.append(
                f"The proof lets {', '.join(self.opaque)} take any value, since the function cannot take intervals. "
                "Write it with arithmetic, pb.where and ufuncs such as np.exp or scipy.special.ndtr."
            )
        if not (self.is_complete and self.fit.is_complete):
            notes.append(
                f"The search stopped early. The bounds hold, and a longer {keyword('time_limit')} may narrow them."
            )
        return (*notes, *thin_level_notes(self.solutions), *selection_notes(list(self._of_intervals)), *self.remarks)

    @property
    def _of_intervals(self) -> Iterator[Solution]:
        """The solutions of those objectives that are known to have two different ends."""
        for lower, upper in zip(self.solutions[::2], self.solutions[1::2], strict=True):
            if lower is not upper and -upper.value - lower.value > SHARP_GAP * lower.scale:
                yield from (lower, upper)

    def _cleaned(self, ends: np.ndarray) -> np.ndarray:
        """With rounding noise removed, so that results do not depend on the order in which LPs were solved."""
        sizes = np.abs(np.where(np.isfinite(ends), ends, 0))
        # Beside a far end, a small one may be real.
        noise = _NOISE * np.minimum(sizes.max(axis=1, keepdims=True), _LARGEST_PLAIN_END)
        ends = np.where(np.abs(ends) < noise, 0.0, ends)
        unit = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.clip(sizes, 1e-200, None))))
        rounded = np.round(ends * unit) / unit
        # After a large offset, the last digits are the answer, also where a far end makes the scale large.
        unseen = NEGLIGIBLE / 100 * np.minimum(self.scale, _LARGEST_PLAIN_END)
        with np.errstate(invalid="ignore"):
            is_noise = (np.abs(rounded - ends) <= unseen) | (tied(ends, rounded) & (np.abs(ends) <= self.scale))
            if self.fit.tree.compiler.features.has_offsets:
                # An end can then lie at the offset, while its own program shows no sign of one.
                is_noise &= np.abs(rounded - ends) <= ROUNDING * sizes
        return np.where(is_noise, rounded, ends) + 0.0


def _united(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({name for group in groups for name in group}))

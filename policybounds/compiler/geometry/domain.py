"""A part of the parameter space: a box, cut by hyperplanes."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import product, snapped
from policybounds.compiler.scales import fineness
from policybounds.numerics import ACCUMULATED_ROUNDING, FINE
from policybounds.solvers.highs import Highs
from policybounds.solvers.linear import LinearProgram

Relation = Literal[">=", ">", "=="]
# A solver's point meets the cuts only this nearly, relative to its size.
_WITNESS_ROUNDING = 1e-11


@dataclass(frozen=True)
class Cut:
    """form[0] + form[1:] @ θ, related to zero."""

    form: np.ndarray
    relation: Relation


@dataclass(frozen=True)
class Domain:
    """lower <= θ <= upper, and the cuts. A slot whose two ends agree is fixed."""

    lower: np.ndarray
    upper: np.ndarray
    cuts: tuple[Cut, ...] = ()
    known_signs: dict[tuple[bytes, bool], tuple[int, int]] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name != "_solver"}

    @property
    def free(self) -> np.ndarray:
        return self.lower < self.upper

    def with_cut(self, form: np.ndarray, relation: Relation) -> Domain:
        settled = {query: signs for query, signs in self.known_signs.items() if signs[0] == signs[1]}
        # A strict sign that holds only off the boundary need not survive a move onto it.
        return Domain(self.lower, self.upper, (*self.cuts, Cut(form, relation)), {} if relation == "==" else settled)

    def with_ends(self, slots: np.ndarray | int, lower: np.ndarray | float, upper: np.ndarray | float) -> Domain:
        new_lower, new_upper = self.lower.copy(), self.upper.copy()
        new_lower[slots], new_upper[slots] = lower, upper
        return Domain(new_lower, new_upper, self.cuts)

    def branches(self, form: np.ndarray, ties: bool) -> list[Domain]:
        """Parts that cover the domain, on each of which the form has one sign.

        Unless ties matter, the hyperplane needs no part of its own: there some regions of the latents vanish and none
        appear, so every state on it is a limit of states beside it.
        """
        low, high = self.signs(form, ties)
        sides = [self.with_cut(sign * form, ">" if ties else ">=") for sign in (1, -1) if low <= sign <= high]
        return [*sides, self.with_cut(form, "==")] if ties else sides

    def signs(self, form: np.ndarray, ties: bool) -> tuple[int, int]:
        """The lowest and highest sign of a form. Zero on the boundary counts only if `ties` is set."""
        query = (form.tobytes(), ties)
        if query not in self.known_signs and (mirror := self.known_signs.get(((0.0 - form).tobytes(), ties))):
            return -mirror[1], -mirror[0]
        if query not in self.known_signs:
            low, high = self._lowest_sign(form), -self._lowest_sign(-form)
            if low != high and low * high == 0 and not (ties and self.with_cut(form, "==").exists()):
                low = high = low + high
            self.known_signs[query] = low, high
        return self.known_signs[query]

    def exists(self) -> bool:
        """Whether some θ may meet the cuts, the strict ones strictly. That none does is proven."""
        outcome = self._solver.minimise(np.zeros(len(self.lower)))
        if outcome.status == "infeasible" and self._solver.checks.proves_empty(outcome.duals):
            return False
        return all(self._lowest_sign(-cut.form) < 0 for cut in self.cuts if cut.relation == ">")

    def interior(self, slots: np.ndarray) -> np.ndarray:
        """A point at which every cut, and every end of the given slots, is slack if it can be."""
        reach = 1 + 10 * max((np.abs(cut.form[0]) / np.abs(cut.form[1:]).max() for cut in self.cuts), default=0)
        corner = self._extreme(np.zeros(len(self.lower))) if self.cuts else None
        if corner is None:
            corner = np.clip(0, self.lower, self.upper)
        lower = np.where(np.isfinite(self.lower), self.lower, np.minimum(corner, 0) - reach)
        upper = np.where(np.isfinite(self.upper), self.upper, np.maximum(corner, 0) + reach)
        point = (lower + upper) / 2
        if self.cuts:
            bounded, axes = Domain(lower, upper, self.cuts), np.eye(len(lower))[slots]
            goals = [*axes, *-axes, *(-cut.form[1:] for cut in self.cuts)]
            corners = [found for goal in goals if (found := bounded._extreme(goal)) is not None] or [corner]
            point[self._cut_slots] = np.mean(corners, axis=0)[self._cut_slots]
        return point

    def _lowest_sign(self, form: np.ndarray) -> int:
        slopes = form[1:]
        if not self._cut_slots[slopes != 0].any():
            return _sign(form, np.where(slopes > 0, self.lower, self.upper))
        if any(_sign(form, witness, _WITNESS_ROUNDING) < 0 for witness in self._witnesses):
            return -1
        outcome = self._solver.minimise(slopes)
        if outcome.status == "infeasible" or outcome.duals is None:
            return -1
        if outcome.x is not None:
            self._witnesses.append(outcome.x)
        # The solver's point may lie at a far corner of Θ, where the form's constant would pass for rounding.
        least = self._solver.checks.bound(slopes, outcome.duals)
        return int(np.sign(snapped(form[0] + least.value, abs(form[0]) + least.size, ACCUMULATED_ROUNDING)))

    def _extreme(self, cost: np.ndarray) -> np.ndarray | None:
        outcome = self._solver.minimise(cost)
        return outcome.x if outcome.status == "optimal" else None

    @cached_property
    def _witnesses(self) -> list[np.ndarray]:
        return []

    @cached_property
    def _cut_slots(self) -> np.ndarray:
        return np.asarray(self.forms[:, 1:].any(axis=0))

    @cached_property
    def forms(self) -> np.ndarray:
        return np.array([cut.form for cut in self.cuts]).reshape(len(self.cuts), 1 + len(self.lower))

    @cached_property
    def units(self) -> np.ndarray:
        """Each slot's natural size: the smallest that its ends and the cuts suggest."""
        with np.errstate(all="ignore"):
            sizes = np.abs(np.vstack([self.lower, self.upper, self.forms[:, :1] / self.forms[:, 1:]]))
        sizes[:2] = sizes[:2].max(axis=0)
        smallest = np.where(sizes > 0, sizes, np.inf).min(axis=0, initial=np.inf)
        return np.where(np.isfinite(smallest), smallest, 1.0)

    @cached_property
    def fineness(self) -> float:
        """The differences between the cuts' distances from zero, as a share of their size."""
        if not self.cuts:
            return 1.0
        return fineness(np.abs(self.forms[:, 0]) / np.abs(self.forms[:, 1:]).max(axis=1))

    @cached_property
    def row_ends(self) -> tuple[np.ndarray, np.ndarray]:
        equal = np.array([cut.relation == "==" for cut in self.cuts], dtype=bool)
        return -self.forms[:, 0], np.where(equal, -self.forms[:, 0], np.inf)

    @cached_property
    def _solver(self) -> Highs:
        matrix = sparse.csc_array(self.forms[:, 1:])
        # Signs are judged far more finely than a solver's usual tolerance.
        tolerance = _WITNESS_ROUNDING / 10 * min(1.0, self.fineness / FINE)
        return Highs(LinearProgram(matrix, *self.row_ends, self.lower, self.upper, self.units, tolerance=tolerance))


def _sign(form: np.ndarray, point: np.ndarray, rounding: float = ACCUMULATED_ROUNDING) -> int:
    terms = product(form[1:], point)
    value = form[0] + terms.sum()
    return 0 if abs(value) < rounding * (abs(form[0]) + np.abs(terms).sum()) else int(np.sign(value))

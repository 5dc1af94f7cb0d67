"""Each latent's *responses*: the sets of thresholds that it can lie below, under some order of them.

Types that combine any responses make a relaxation, which is compiled once. A part of Θ only rules out responses. If the
responses in a solution all exist under one order, that solution is a state of the model.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import distinct_rows
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.geometry.symbols import Symbols
from policybounds.compiler.types.sides import ABOVE, BELOW, HasNoOrders, Sides
from policybounds.numerics import NEGLIGIBLE

# Responses grow like 2 to the number of thresholds that θ can shuffle. Past this, parts of Θ are better cut first.
_MOST_RESPONSES = 3000
# In choosing a cut, each side counts as ruling out at least this mass, so that one side's alone still ranks.
_LEAST_MASS = 1e-4


class Responses(NamedTuple):
    """Those of one latent."""

    thresholds: np.ndarray
    is_below: np.ndarray
    """By response and threshold."""


@dataclass(frozen=True)
class Orders:
    """What each response needs of θ.

    Attributes
    ----------
    hyperplanes : the distinct differences between two thresholds of a latent whose sign depends on θ, as forms of it.
    needs : for each latent, by response, hyperplane and side: whether the form must be positive, and negative.
    """

    responses: tuple[Responses, ...]
    hyperplanes: np.ndarray
    needs: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, sides: Sides, symbols: Symbols) -> Orders:
        owner, of_rows = np.array(sides.owner, dtype=int), sides.of_rows()
        if not len(owner):
            raise HasNoOrders
        lower, upper = np.nonzero(owner[:, None] == owner)
        gaps = symbols.of_theta(sides.gaps(lower, upper))
        number, first = distinct_rows(gaps)
        low, high = np.array([symbols.domain.signs(gap, False) for gap in gaps[first]]).reshape(-1, 2)[number].T
        can_lie_between = np.zeros((len(owner), len(owner)), dtype=bool)
        can_lie_between[lower, upper] = high > 0

        is_open = (low < 0) & (high > 0)
        if not is_open.any():
            raise HasNoOrders
        lower, upper, gaps = lower[is_open], upper[is_open], gaps[is_open]
        lead = gaps[np.arange(len(gaps)), 1 + (gaps[:, 1:] != 0).argmax(axis=1)]
        hyperplane, first = distinct_rows(gaps / lead[:, None])
        side = (lead < 0).astype(int)

        responses, needs = [], []
        for latent in sides.latents:
            thresholds = np.flatnonzero(owner == latent)
            is_below = _up_sets(can_lie_between[np.ix_(thresholds, thresholds)], of_rows[thresholds])
            own = owner[lower] == latent
            is_between = ~is_below[:, np.searchsorted(thresholds, lower[own])]
            is_between &= is_below[:, np.searchsorted(thresholds, upper[own])]
            response, pair = np.nonzero(is_between)
            needed: np.ndarray = np.zeros((len(is_below), len(first), 2), dtype=bool)
            needed[response, hyperplane[own][pair], side[own][pair]] = True
            is_possible = ~(needed[:, :, 0] & needed[:, :, 1]).any(axis=1)
            responses.append(Responses(thresholds, is_below[is_possible]))
            needs.append(needed[is_possible])
        # Dividing would round the forms, and their signs must be those of the thresholds' own differences.
        return cls(tuple(responses), gaps[first] * np.sign(lead[first, None]) + 0.0, tuple(needs))

    def allowed(self, domain: Domain) -> np.ndarray:
        """By hyperplane and side: whether some θ of a part lies there."""
        low, high = np.array([domain.signs(form, False) for form in self.hyperplanes]).T
        return np.column_stack([high > 0, low < 0])

    def alive(self, allowed: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each latent, the responses that may exist there."""
        return tuple(np.flatnonzero(~(needs & ~allowed).any(axis=(1, 2))) for needs in self.needs)

    def masses_needing(self, responses: tuple[np.ndarray, ...], masses: np.ndarray) -> np.ndarray:
        """By hyperplane and side: the mass of those among some types that exist only there."""
        needed = np.logical_or.reduce([needs[own] for needs, own in zip(self.needs, responses, strict=True)])
        return np.tensordot(masses, needed, axes=1)

    def best_cut(self, allowed: np.ndarray, needing: np.ndarray) -> np.ndarray | None:
        """The open hyperplane whose two sides rule out the most mass."""
        worth = (needing + _LEAST_MASS).prod(axis=1) * allowed.all(axis=1)
        return self.hyperplanes[worth.argmax()] if worth.any() else None

    def common_order(self, domain: Domain, needing: np.ndarray) -> Domain | None:
        """A part of the domain with one order, under which all that mass exists; None if there is no such."""
        is_needed = needing > NEGLIGIBLE
        if is_needed.all(axis=1).any():
            return None
        for place in np.argsort(-needing.max(axis=1), kind="stable"):
            form = self.hyperplanes[place] * (-1 if is_needed[place, 1] else 1) + 0.0
            low, high = domain.signs(form, False)
            if high <= 0 and is_needed[place].any():
                return None
            if low < 0 < high:
                domain = domain.with_cut(form, ">=")
        return domain


def _up_sets(can_lie_between: np.ndarray, of_rows: np.ndarray) -> np.ndarray:
    """By response and threshold. A side that every row has, as that of a declared end, is the only one."""
    is_below = np.zeros((1, 0), dtype=bool)
    for new, sides in enumerate(of_rows):
        may_be_below = ~(~is_below & ~can_lie_between[:new, new]).any(axis=1) & ~(sides == ABOVE).all()
        may_be_above = ~(is_below & ~can_lie_between[new, :new]).any(axis=1) & ~(sides == BELOW).all()
        added = np.repeat([True, False], [may_be_below.sum(), may_be_above.sum()])
        is_below = np.column_stack([np.vstack([is_below[may_be_below], is_below[may_be_above]]), added])
        if len(is_below) > _MOST_RESPONSES:
            raise HasNoOrders
    return is_below

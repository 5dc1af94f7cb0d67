"""The chance of each region of the shocks, with its gradient in θ. A *region* is the types that share a signature."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import number_groups
from policybounds.laws.probabilities.joint import GumbelDifferences, Orthants
from policybounds.laws.structure.cases import Cases, Signature
from policybounds.laws.structure.coordinates import Coordinates
from policybounds.laws.structure.wins import Orthant, as_wins
from policybounds.laws.unsuitable import Unsuitable
from policybounds.runtime import timed

# Each order of the thresholds has its own regions, and keeps them for the next time.
_MAX_ORDERS = 5000
# Thresholds are ordered at a θ this much nearer to the middle, so that a tie on the edge of Θ falls as it does inside.
_INWARDS = 1e-10


class Expansion(NamedTuple):
    """Some regions' chances: `constant`, plus for each group of orthants a matrix of weights on their chances."""

    regions: np.ndarray
    constant: np.ndarray
    groups: list[Orthants]
    weights: list[np.ndarray]
    is_convex: np.ndarray
    """Whether each region is one box."""

    def only(self, is_kept: np.ndarray) -> Expansion:
        groups, weights = [], []
        for group, own in zip(self.groups, self.weights, strict=True):
            if (is_used := own[is_kept].any(axis=0)).any():
                groups.append(Orthants(*(part[is_used] for part in group)))
                weights.append(own[is_kept][:, is_used])
        return Expansion(self.regions[is_kept], self.constant[is_kept], groups, weights, self.is_convex[is_kept])


class RegionChances(NamedTuple):
    """By stratum and region; and then by coordinate of θ."""

    value: np.ndarray
    gradient: np.ndarray


class Regions:
    """
    Parameters
    ----------
    coarsened : merges signatures that need not be told apart.
    needed : by stratum and outcome: only the regions that allow one of these get their chance.

    Attributes
    ----------
    signatures : of the regions that some order has shown so far. None is empty.
    has_gaps : whether some order has types that allow nothing.
    """

    def __init__(
        self,
        cases: Cases,
        coordinates: Coordinates,
        coarsened: Callable[[Signature], Signature] = frozenset,
        needed: np.ndarray | None = None,
    ) -> None:
        self.cases, self.thresholds, self._coordinates = cases, cases.thresholds, coordinates
        self._coarsened, self._needed = coarsened, needed
        self._need = (
            np.zeros(len(cases.kind), dtype=int) if needed is None else number_groups(list(needed.T), len(needed))[0]
        )
        self.signatures: list[Signature] = []
        self.has_gaps = False
        self._types: dict[bytes, np.ndarray] = {}
        self._expansions: dict[tuple[bytes, bool], Expansion] = {}
        self._last: tuple[np.ndarray, list[tuple[np.ndarray, Expansion]]] | None = None

    def ranks(self, theta: np.ndarray) -> np.ndarray:
        """By stratum, each threshold's place on its line."""
        values = self.thresholds.at(theta + _INWARDS * (self._coordinates.middle - theta))
        ranks = np.zeros(values.shape, dtype=int)
        for line in np.flatnonzero(np.array(self.cases.shape) > 2):
            own = self.thresholds.line == line
            ranks[:, own] = values[:, own].argsort(axis=1, kind="stable").argsort(axis=1)
        return ranks

    def explore(self, theta: np.ndarray) -> None:
        """Add the regions that there are at some θ to `signatures`."""
        ranks = self.ranks(theta)
        for stratum in number_groups([self.cases.kind, *ranks.T], len(ranks))[1]:
            self._regions_of_types(stratum, ranks[stratum])

    def chances(self, theta: np.ndarray) -> RegionChances:
        parts, values = self._parts(self.ranks(theta)), self.thresholds.at(theta)
        angle_slot = self._coordinates.angle_slot
        angle = None if angle_slot is None else float(theta[angle_slot])
        value = np.zeros((len(values), len(self.signatures)))
        gradient = np.zeros((*value.shape, len(theta)))
        for strata, expansion in timed(parts):
            own = np.tile(expansion.constant, (len(strata), 1))
            by_threshold, by_angle = np.zeros((*own.shape, values.shape[1])), np.zeros(own.shape)
            found = self.thresholds.law.chances(values[strata], expansion.groups, angle) if expansion.groups else []
            for group, weights, chances in timed(zip(expansion.groups, expansion.weights, found, strict=True)):
                own += chances.value @ weights.T
                by_angle += np.broadcast_to(chances.by_angle, chances.value.shape) @ weights.T
                is_its_threshold = group.threshold[:, :, None] == np.arange(values.shape[1])
                scatter = weights.T[:, None, :, None] * is_its_threshold[:, :, None, :]
                by_threshold += np.tensordot(chances.by_threshold, scatter, axes=2)
            slopes = by_threshold @ self.thresholds.forms[strata, :, 1:]
            if angle_slot is not None:
                slopes[:, :, angle_slot] += by_angle
            value[np.ix_(strata, expansion.regions)] = own
            gradient[np.ix_(strata, expansion.regions)] = slopes
        return RegionChances(value, gradient)

    def by_order(
        self, ranks: np.ndarray, strata: np.ndarray, is_below_only: bool
    ) -> list[tuple[np.ndarray, Expansion]]:
        """Some strata in groups that have the same regions. `is_below_only` rules out orthants above a threshold."""
        number, member = number_groups([self.cases.kind[strata], *ranks[strata].T], len(strata))
        return [
            (strata[number == group], self._expansion(stratum, ranks[stratum], is_below_only))
            for group, stratum in enumerate(strata[member])
        ]

    def _parts(self, ranks: np.ndarray) -> list[tuple[np.ndarray, Expansion]]:
        if self._last is not None and np.array_equal(self._last[0], ranks):
            return self._last[1]
        parts = []
        for strata, expansion in self.by_order(ranks, np.arange(len(ranks)), is_below_only=False):
            if self._needed is None:
                parts.append((strata, expansion))
                continue
            outcomes = [[outcome for outcome, _ in self.signatures[region]] for region in expansion.regions]
            for need in np.unique(self._need[strata]):
                own = strata[self._need[strata] == need]
                is_kept = np.array([self._needed[own[0], allowed].any() for allowed in outcomes], dtype=bool)
                parts.append((own, expansion.only(is_kept)))
        self._last = ranks, parts
        return parts

    def _regions_of_types(self, stratum: int, rank: np.ndarray) -> np.ndarray:
        """Each type's region, or -1."""
        key = np.append(rank, self.cases.kind[stratum]).tobytes()
        if key not in self._types:
            if len(self._types) >= _MAX_ORDERS:
                raise Unsuitable(f"its thresholds fall in over {_MAX_ORDERS:,} orders")
            number, signatures = self.cases.signatures(stratum, rank)
            regions = []
            for signature in map(self._coarsened, signatures):
                if signature and signature not in self.signatures:
                    self.signatures.append(signature)
                regions.append(self.signatures.index(signature) if signature else -1)
            self.has_gaps |= min(regions) < 0
            self._types[key] = np.array(regions, dtype=np.int32)[number]
        return self._types[key]

    def _expansion(self, stratum: int, rank: np.ndarray, is_below_only: bool) -> Expansion:
        key = np.append(rank, self.cases.kind[stratum]).tobytes(), is_below_only
        if key not in self._expansions:
            region_of_type = self._regions_of_types(stratum, rank)
            regions = np.setdiff1d(region_of_type, [-1])
            if isinstance(self.thresholds.law, GumbelDifferences):
                weights, is_convex = as_wins(region_of_type, self.cases.is_real(rank), regions, self.thresholds, rank)
            else:
                weights, is_convex = _as_orthants(region_of_type, regions, self.thresholds.line, rank, is_below_only)
            self._expansions[key] = _grouped(regions, weights, is_convex, self.thresholds.line)
        return self._expansions[key]


def _as_orthants(
    region_of_type: np.ndarray, regions: np.ndarray, line: np.ndarray, rank: np.ndarray, is_below_only: bool
) -> tuple[dict[Orthant, np.ndarray], np.ndarray]:
    """Each orthant's weight in each region, and whether each region is one box."""
    in_order = [np.flatnonzero(line == own)[np.argsort(rank[line == own])] for own in range(region_of_type.ndim)]
    weights: dict[Orthant, np.ndarray] = {}
    is_convex = np.zeros(len(regions), dtype=bool)
    for place, region in enumerate(regions):
        is_inside = region_of_type == region
        is_convex[place] = is_inside.sum() == np.prod(np.ptp(np.argwhere(is_inside), axis=0) + 1)
        table, signs = _differenced(is_inside.astype(np.int32), is_below_only)
        for corner in np.argwhere(table):
            # A corner at the open end of a line does not involve that line.
            places = [piece - (sign < 0) for piece, sign in zip(corner.tolist(), signs, strict=True)]
            sides = zip(in_order, places, signs, strict=True)
            orthant = tuple((int(own[k]), sign) for own, k, sign in sides if 0 <= k < len(own))
            weights.setdefault(orthant, np.zeros(len(regions)))[place] = table[tuple(corner)]
    return weights, is_convex


def _grouped(
    regions: np.ndarray, weights: dict[Orthant, np.ndarray], is_convex: np.ndarray, line: np.ndarray
) -> Expansion:
    constant = weights.pop((), np.zeros(len(regions)))
    groups, matrices = [], []
    for size in sorted(set(map(len, weights))):
        orthants = [orthant for orthant in weights if len(orthant) == size]
        threshold, sign = np.moveaxis(np.array(orthants), 2, 0)
        groups.append(Orthants(threshold=threshold, sign=sign, line=line[threshold]))
        matrices.append(np.column_stack([weights[orthant] for orthant in orthants]))
    return Expansion(regions, constant, groups, matrices, is_convex)


def _differenced(table: np.ndarray, is_below_only: bool) -> tuple[np.ndarray, list[int]]:
    """A function on types as weights on orthants; and for each line, the direction that needs the fewest."""
    signs = []
    for axis in range(table.ndim):
        below, above = -np.diff(table, axis=axis, append=0), np.diff(table, axis=axis, prepend=0)
        is_below = is_below_only or np.count_nonzero(below) <= np.count_nonzero(above)
        table = below if is_below else above
        signs.append(1 if is_below else -1)
    return table, signs

"""The common refinement of families of regions, for latents that are compared with each other by plain numbers.

A family is the regions at one level of an instrument, such as the valuations that lead to each choice at one price.
Cutting by all of their hyperplanes would also split pieces where no outcome changes, and that compounds over levels.
So each family is first reduced to a few convex *parts*, and pieces are split by those alone.

Regions here are arrays by direction and region, whose limits are tight: each is how far its region reaches.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import distinct_rows, number_groups
from policybounds.compiler.geometry.reach import reach_in
from policybounds.compiler.geometry.regions import Regions
from policybounds.compiler.types.corners import ListedTypes, Patterns, TypeGroup
from policybounds.numerics import (
    FORECAST_MARGIN,
    FORECAST_SAMPLE,
    MAX_COLUMNS,
    MAX_TYPE_ENTRIES,
    VERTEX_ROUNDING,
    check_size,
)
from policybounds.runtime import check_time, timed

# Until there are this many pieces, finishing is about as quick as forecasting.
_FORECAST_FROM = 20_000
# Pairs of a region and a piece at one level: those that take a few seconds, and those whose memory is of no concern.
_MOST_PAIRS, _PAIRS_AT_ONCE = 1_000_000_000, 10_000_000


@dataclass(frozen=True)
class Refinement:
    """Pieces of the latent space, and the kinds of row that each lies in at each level.

    At one level, the pieces that lie in the same kinds share a *pattern*. Patterns are numbered through all levels.
    """

    pieces: Regions
    block: np.ndarray
    """Each piece's block. A block has pieces of its own."""
    patterns: Patterns
    """With a group for each block. A piece has one pattern at each level of its block."""
    pattern_kinds: tuple[np.ndarray, np.ndarray]
    """Pairs (pattern, kind)."""

    @property
    def members(self) -> list[sparse.csc_array]:
        """For each block, by pattern and piece: 1 if the piece has that pattern."""
        return [group.types.members for group in self.patterns.groups if isinstance(group.types, ListedTypes)]


class Parts(NamedTuple):
    """One family, as convex regions that cover the space and do not overlap."""

    limits: np.ndarray
    pattern: np.ndarray
    """Each part's, counted from zero."""
    pattern_kinds: tuple[np.ndarray, np.ndarray]


class Refiner:
    """
    Parameters
    ----------
    regions : those of the table's rows.
    factual : for each row, the region that it came from before any policy cut it.
    kind : the same number for rows that differ only in their regions, so that nothing need tell those apart.
    latents : one component of the space.
    """

    def __init__(
        self, regions: Regions, factual: Regions, kind: np.ndarray, latents: tuple[int, ...], statement: str
    ) -> None:
        space = regions.space
        self._space, self._kind, self._statement = space, kind, statement
        self._directions, self._tightened = space.directions(latents), reach_in(space, latents)
        self._limits = regions.limit[:, self._directions, 0].T
        self._factual = factual.limit[:, self._directions, 0].T
        # A piece thinner than this is what rounding leaves between two equal thresholds.
        self._sliver = VERTEX_ROUNDING * np.abs(self._limits[np.isfinite(self._limits)]).max(initial=0)
        whole = space.whole(np.zeros(1, dtype=int))
        whole.widen()
        self._declared = whole.limit[:, self._directions, 0].T
        self._whole = self._tightened(self._declared)

    def refinement(self, level: np.ndarray, block_of_level: np.ndarray) -> Refinement:
        """`level` is each row's. Levels are refined together if they share a block."""
        rows_by_level = _members(level, len(block_of_level))
        limits, groups, levels, patterns, kinds = [], [], [], [], []
        pattern_count = entry_count = piece_count = 0
        for block in range(block_of_level.max() + 1):
            own_levels = np.flatnonzero(block_of_level == block)
            most = min(MAX_COLUMNS - piece_count, (MAX_TYPE_ENTRIES - entry_count) // len(own_levels))
            families = _Families(self, [rows_by_level[own] for own in own_levels])
            pieces, table = self._refined(families, most)
            first_pattern = pattern_count
            for place, own in enumerate(own_levels):
                parts = families[place]
                table[place] = pattern_count - first_pattern + parts.pattern[table[place]]
                patterns.append(pattern_count + parts.pattern_kinds[0])
                kinds.append(parts.pattern_kinds[1])
                levels.append(np.full(parts.pattern.max() + 1, own))
                pattern_count += len(levels[-1])
            starts = np.arange(0, table.size + 1, len(table), dtype=np.int32)
            shape = pattern_count - first_pattern, table.shape[1]
            members = sparse.csc_array((np.ones(table.size), table.T.ravel(), starts), shape=shape)
            groups.append(TypeGroup(np.arange(first_pattern, pattern_count), ListedTypes(members, first=piece_count)))
            limits.append(pieces)
            piece_count += pieces.shape[1]
            entry_count += table.size

        check_time()
        regions = self._space.whole(np.zeros(piece_count, dtype=int))
        regions.widen()
        check_time()
        regions.limit[:, self._directions, 0] = np.hstack(limits).T
        return Refinement(
            pieces=regions,
            block=np.repeat(np.arange(len(groups)), [len(group.types) for group in groups]),
            patterns=Patterns(level=np.concatenate(levels), groups=tuple(groups)),
            pattern_kinds=(np.concatenate(patterns), np.concatenate(kinds)),
        )

    def forecast(self, level: np.ndarray, block_of_level: np.ndarray) -> None:
        """Refuse if the factual regions of the block with the most levels would make too many pieces."""
        rows_by_level = _members(level, len(block_of_level))
        levels = np.flatnonzero(block_of_level == np.bincount(block_of_level).argmax())
        families = (self.factual_parts(rows_by_level[own]) for own in levels)
        self._forecast(self._whole, families, most=min(MAX_COLUMNS, MAX_TYPE_ENTRIES // len(levels)))

    def factual_parts(self, rows: np.ndarray) -> Parts:
        """Of the family of some rows, before any policy cut them."""
        factual = self._factual[:, rows]
        distinct = factual[:, distinct_rows(factual.T)[1]]
        return self._merged(self._whole, distinct, np.arange(distinct.shape[1]), known=self._declared)

    def parts(self, rows: np.ndarray, factual: Parts) -> Parts:
        """Of the family of some rows. The factual regions go first, so that the policy's cuts cross few pieces."""
        return self._merged(factual.limits, self._limits[:, rows], self._kind[rows], known=self._factual[:, rows])

    def _refined(self, families: _Families, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The pieces of one block; and by level and piece, the part that it lies in."""
        pieces, steps = self._whole, []
        # The factual parts are quick to find, and alone may already be too many.
        factual = [families.factual(place) for place in range(len(families))]
        if prod(parts.limits.shape[1] for parts in factual) > most:
            self._forecast(pieces, factual, most)
        is_forecast = False
        for place in range(len(families)):
            pieces, parent, part = self._split(pieces, families[place].limits)
            steps.append((parent.astype(np.int32), part.astype(np.int32)))
            check_size(pieces.shape[1], most, "types of the latents", self._statement)
            if pieces.shape[1] > _FORECAST_FROM and not is_forecast:
                self._forecast(pieces, (families[later] for later in range(place + 1, len(families))), most)
                is_forecast = True
        table = np.empty((len(steps), pieces.shape[1]), dtype=np.int32)
        ancestor: np.ndarray = np.arange(pieces.shape[1])
        for place, (parent, part) in reversed(list(enumerate(steps))):
            table[place] = part[ancestor]
            ancestor = parent[ancestor]
        return pieces, table

    def _forecast(self, pieces: np.ndarray, families: Iterable[Parts], most: int) -> None:
        """Refuse early if a sample of the pieces grows past the limit (Knuth's estimate of a tree's size)."""
        random = np.random.default_rng(0)
        count = float(pieces.shape[1])
        for parts in families:
            sample = pieces[:, random.permutation(pieces.shape[1])[:FORECAST_SAMPLE]]
            pieces = self._split(sample, parts.limits)[0]
            count *= pieces.shape[1] / sample.shape[1]
            check_size(count / FORECAST_MARGIN, most, "types of the latents", self._statement)

    def _merged(self, start: np.ndarray, regions: np.ndarray, kind: np.ndarray, known: np.ndarray) -> Parts:
        """Cut some parts by the regions' limits other than the `known`, and join again what no kind tells apart."""
        direction, column = np.nonzero(regions != known)
        is_opposite = direction % 2 == 1
        cuts = np.column_stack([direction - is_opposite, np.where(is_opposite, -1, 1) * regions[direction, column]])
        cuts = cuts[distinct_rows(cuts)[1]]
        lines, thresholds = cuts[:, 0].astype(int), cuts[:, 1]
        pieces, origin = start, np.arange(start.shape[1])
        for line, threshold in timed(zip(lines, thresholds, strict=True)):
            pieces, parent = self._cut(pieces, line, threshold)
            origin = origin[parent]
            check_size(pieces.shape[1] * regions.shape[1], _MOST_PAIRS, "pairs of regions", self._statement)

        # Each direction has few distinct limits, so one matrix product counts those that each piece passes.
        distinct = [np.unique(limits[np.isfinite(limits)]) for limits in regions]
        has_limit = np.hstack([limits[:, None] == own for limits, own in zip(regions, distinct, strict=True)])
        passes = np.vstack([reach > own[:, None] + self._sliver for reach, own in zip(pieces, distinct, strict=True)])
        kinds, kind_number = np.unique(kind, return_inverse=True)
        has_kind = np.zeros((pieces.shape[1], len(kinds)), dtype=bool)
        step = max(1, _PAIRS_AT_ONCE // pieces.shape[1])
        for first in range(0, len(has_limit), step):
            check_time()
            is_within = has_limit[first : first + step].astype(np.float32) @ passes.astype(np.float32) == 0
            row, piece = np.divmod(np.flatnonzero(is_within), pieces.shape[1])
            has_kind[piece, kind_number[first + row]] = True
        pattern, example = number_groups(list(np.packbits(has_kind, axis=1).T), len(has_kind))
        pattern_of_pair, kind_of_pair = np.nonzero(has_kind[example])

        is_below = pieces[lines] <= thresholds[:, None] + self._sliver
        group, member = number_groups([origin, pattern], len(pattern))
        limits, patterns = [], []
        for number, first in enumerate(timed(member)):
            own = group == number
            # The group is convex if no other piece is on its side of all the cuts that do not pass through it.
            is_shared = (is_below[:, own] == is_below[:, [first]]).all(axis=1)
            is_in_hull = (is_below[is_shared] == is_below[is_shared][:, [first]]).all(axis=0)
            is_convex = not (is_in_hull & ~own & (origin == origin[first])).any()
            limits.append(pieces[:, own].max(axis=1, keepdims=True) if is_convex else pieces[:, own])
            patterns.append(np.full(limits[-1].shape[1], pattern[first]))
        return Parts(np.hstack(limits), np.concatenate(patterns), (pattern_of_pair, kinds[kind_of_pair]))

    def _cut(self, pieces: np.ndarray, direction: int, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """The pieces on either side of a hyperplane, and the piece that each came from."""
        is_crossed = (pieces[direction] > threshold + self._sliver) & (
            -pieces[direction + 1] < threshold - self._sliver
        )
        crossed, whole = np.flatnonzero(is_crossed), np.flatnonzero(~is_crossed)
        halves = np.tile(pieces[:, crossed], 2)
        halves[direction, : len(crossed)] = threshold
        halves[direction + 1, len(crossed) :] = -threshold
        return np.hstack([pieces[:, whole], self._tightened(halves)]), np.concatenate([whole, crossed, crossed])

    def _split(self, pieces: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The intersections of pieces with parts, with the piece and the part that each came from."""
        may_meet = np.ones((parts.shape[1], pieces.shape[1]), dtype=bool)
        for direction, part in timed(zip(*np.nonzero(np.isfinite(parts)), strict=True)):
            may_meet[part] &= pieces[direction ^ 1] > self._sliver - parts[direction, part]
        is_crossed = may_meet.sum(axis=0, dtype=np.int32) > 1
        whole_part, whole = np.nonzero(may_meet & ~is_crossed)
        check_time()
        part, crossed = np.nonzero(may_meet & is_crossed)
        met = self._tightened(np.minimum(pieces.take(crossed, axis=1), parts.take(part, axis=1)))
        exists = (met[::2] + met[1::2] > self._sliver).all(axis=0)
        return (
            np.hstack([pieces.take(whole, axis=1), met.compress(exists, axis=1)]),
            np.concatenate([whole, crossed[exists]]),
            np.concatenate([whole_part, part[exists]]),
        )


def _members(level: np.ndarray, levels: int) -> list[np.ndarray]:
    return np.split(np.argsort(level), np.cumsum(np.bincount(level, minlength=levels))[:-1])


class _Families:
    """The parts of each level in a block, found when first asked for, so that a refusal need not wait for them all."""

    def __init__(self, refiner: Refiner, rows: Sequence[np.ndarray]) -> None:
        self._refiner, self._rows = refiner, rows
        self._parts: dict[int, Parts] = {}
        self._factual: dict[int, Parts] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, place: int) -> Parts:
        if place not in self._parts:
            self._parts[place] = self._refiner.parts(self._rows[place], self.factual(place))
        return self._parts[place]

    def factual(self, place: int) -> Parts:
        if place not in self._factual:
            self._factual[place] = self._refiner.factual_parts(self._rows[place])
        return self._factual[place]

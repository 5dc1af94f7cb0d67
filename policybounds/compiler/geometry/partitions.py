"""Partitions of the latent space that are fine enough for every cell at once.

Independence and laws speak of the latents' distribution across cells. If every atom's region is a union of pieces of
one partition, they need only be imposed on the pieces' masses.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from policybounds.compiler.arrays import count_matches, distinct_rows, matches, rank_within
from policybounds.compiler.geometry.regions import Regions, Space
from policybounds.numerics import FORECAST_MARGIN, FORECAST_SAMPLE, MAX_COLUMNS, MAX_SHARED_ATOMS, check_size

_PAIRS, _MOST_PAIRS = 200_000, 5 * MAX_SHARED_ATOMS
# A forecast of pairs may be this many times too high, since regions that overlap can be cut into equal ones.
_PAIRS_MARGIN = 2


class Thresholds(NamedTuple):
    """Cuts line·u <= limit, or <, each for one block of cells."""

    block: np.ndarray
    line: np.ndarray
    limit: np.ndarray
    strict: np.ndarray

    @classmethod
    def of(cls, regions: Regions, block: np.ndarray, directions: np.ndarray, known: Regions) -> Thresholds:
        """The regions' limits that differ from those of `known`, which has one row or as many."""
        regions.widen()
        known.widen()
        new = (regions.limit != known.limit).any(axis=2) | (regions.closed != known.closed)
        row, place = np.nonzero(new[:, directions])
        direction = directions[place]
        ties = np.array([regions.space.may_tie(d) for d in directions], dtype=bool)[place]
        opposite = direction % 2 == 1
        limit = regions.limit[row, direction] * np.where(opposite, -1, 1)[:, None]
        return cls(block[row], direction // 2, limit, ties & (regions.closed[row, direction] == opposite)).distinct()

    @classmethod
    def at(cls, points: np.ndarray, line: int, blocks: int, width: int) -> Thresholds:
        """The same plain numbers in every block."""
        limit = np.tile(points, blocks)[:, None] * np.eye(1, width)
        return cls(
            np.repeat(np.arange(blocks), len(points)), np.full(len(limit), line), limit, np.zeros(len(limit), bool)
        )

    def take(self, rows: np.ndarray) -> Thresholds:
        return Thresholds(*(part[rows] for part in self))

    def joined(self, other: Thresholds) -> Thresholds:
        return Thresholds(*map(np.concatenate, zip(self, other, strict=True))).distinct()

    def distinct(self) -> Thresholds:
        return self.take(distinct_rows(np.column_stack(self))[1])

    def forecast(self, regions: Regions, block_of_cell: np.ndarray, check: Callable[[float], None]) -> float:
        """Check early how many regions these cuts would make, by following a sample of them.

        Returns about how many of them will have limits on the data, or 0 if they are few.
        """
        blocks = int(block_of_cell.max()) + 1
        cuts = np.zeros((blocks, self.line.max(initial=0) + 1))
        np.add.at(cuts, (self.block, self.line), 1)
        if (1 + cuts).prod(axis=1)[block_of_cell[regions.cell]].sum() <= MAX_COLUMNS:
            return 0.0
        random = np.random.default_rng(0)
        sample = regions.take(np.arange(len(regions)))
        weight = 1.0

        def thinned() -> np.ndarray:
            nonlocal sample, weight
            if len(sample) > FORECAST_SAMPLE:
                weight *= len(sample) / FORECAST_SAMPLE
                sample = sample.take(random.choice(len(sample), FORECAST_SAMPLE, replace=False))
            check(weight * len(sample) / FORECAST_MARGIN)
            return block_of_cell[sample.cell]

        self.apply(blocks, thinned, lambda *cut: sample.cut(*cut))
        return weight * float(regions.space.symbols.on_data(sample.limit).any(axis=1).sum())

    def apply(self, blocks: int, current: Callable[[], np.ndarray], cut: Callable[..., Any]) -> None:
        """Cut by all of them, one for each block at a time. `current` gives the block of each region to be cut."""
        turn = rank_within(self.block * (self.line.max(initial=0) + 1) + self.line)
        for line, step in dict.fromkeys(zip(self.line.tolist(), turn.tolist(), strict=True)):
            these = np.flatnonzero((self.line == line) & (turn == step))
            of_block = np.full(blocks, -1)
            of_block[self.block[these]] = these
            chosen = of_block[current()]
            rows = np.flatnonzero(chosen >= 0)
            cut(rows, 2 * line, self.limit[chosen[rows]], self.strict[chosen[rows]])


@dataclass
class Partition:
    """Pieces of the space of some latents. Each block of cells has pieces of its own."""

    latents: tuple[int, ...]
    directions: np.ndarray
    pieces: Regions
    block: np.ndarray
    statement: str
    is_nested: bool = False
    """Whether an atom's region is its piece, whatever limits its row has on these latents."""

    @classmethod
    def whole(cls, space: Space, latents: tuple[int, ...], blocks: int, statement: str) -> Partition:
        pieces = space.whole(np.zeros(blocks, dtype=int))
        pieces.widen()
        return cls(latents, space.directions(latents), pieces, np.arange(blocks), statement)

    def cut(self, thresholds: Thresholds) -> Partition:
        def cut_once(rows: np.ndarray, direction: int, limit: np.ndarray, strict: np.ndarray) -> None:
            if limit.shape[1] == 1:
                high, minus_low = self.pieces.limit[rows, direction : direction + 2, 0].T
                near = (-minus_low <= limit[:, 0]) & (limit[:, 0] <= high)
                rows, limit, strict = rows[near], limit[near], strict[near]
            split = self.pieces.cut(rows, direction, limit, strict)[2]
            self.block = np.concatenate([self.block, self.block[rows[split]]])
            check_size(len(self.block), MAX_COLUMNS, "regions", self.statement)

        def cut_all() -> tuple[np.ndarray, ...]:
            thresholds.apply(int(self.block.max()) + 1, lambda: self.block, cut_once)
            return self.block, self.pieces.cell, self.pieces.limit, self.pieces.closed

        self.block, *pieces = self._remembered([*thresholds], cut_all)
        self.pieces = Regions(self.pieces.space, *(part.copy() for part in pieces))
        return self

    def meeting(self, regions: Regions, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which pieces each region may meet: a number for each distinct region, and pairs (that number, piece)."""
        # Limits on the other latents of the component reach these through comparisons, so they tell regions apart too.
        space = self.pieces.space
        linked = space.directions(space.component(self.latents[0]))
        number, first = distinct_regions(regions, linked, block)
        regions, block = regions.take(first), block[first]
        inputs = [block, regions.limit[:, linked], regions.closed[:, linked]]
        region, piece = self._remembered(inputs, lambda: self._pairs(regions, block))
        return number, region, piece

    def forecast(self, regions: Regions, on_data: float) -> None:
        """Refuse early if some regions are cut into too many to meet with the pieces. Those on data stay distinct."""
        if not on_data:
            return
        distinct = len(distinct_regions(regions, self.directions, regions.cell)[1])
        pairs = on_data * distinct / len(regions) * np.bincount(self.block).min()
        check_size(pairs / _PAIRS_MARGIN, _MOST_PAIRS, "pairs of regions", self.statement)

    def _remembered(
        self, inputs: list[np.ndarray], compute: Callable[[], tuple[np.ndarray, ...]]
    ) -> tuple[np.ndarray, ...]:
        """Most parts of Θ share the order of one latent's thresholds with many others."""
        space = self.pieces.space
        if not len(space.symbols.moving):
            return compute()
        own = [np.array(space.lines), space.pinned, self.directions, self.block, self.pieces.limit, self.pieces.closed]
        return space.symbols.remembered(tuple(array.tobytes() for array in [*own, *inputs]), compute)

    def _pairs(self, regions: Regions, block: np.ndarray) -> tuple[np.ndarray, ...]:
        check_size(count_matches(block, self.block), _MOST_PAIRS, "pairs of regions", self.statement)
        region, piece = matches(block, self.block)
        exists = np.zeros(len(region), dtype=bool)
        for part in (slice(start, start + _PAIRS) for start in range(0, len(region), _PAIRS)):
            exists[part] = regions.take(region[part]).meet(self.pieces.take(piece[part]), self.directions)[1]
        return region[exists], piece[exists]


def distinct_regions(regions: Regions, directions: np.ndarray, tag: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the regions that agree in some directions and a tag. Limits on data agree within cells only."""
    regions.widen()
    limit = regions.limit[:, directions]
    cell = np.where(regions.space.symbols.on_data(limit).any(axis=1), regions.cell, -1)
    flat = limit.reshape(len(limit), limit.shape[1] * limit.shape[2])
    return distinct_rows(np.column_stack([tag, cell, regions.closed[:, directions], flat]))

"""Regions of the continuous latents: many polyhedra at once, over a shared set of directions.

A region is {u: direction·u <= limit for each direction}, with limits affine in the symbols. Every region is non-empty
for all values of the symbols: where that would depend on them, `cut` leaves the region whole and its answer open.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from policybounds.compiler.arrays import snapped
from policybounds.compiler.geometry.polyhedra import circuits
from policybounds.compiler.geometry.symbols import Symbols
from policybounds.compiler.sample.far_ends import Ranges
from policybounds.errors import TooLarge
from policybounds.language.expressions import Variable
from policybounds.runtime import check_time

_MAX_LINES = 120
_CHUNK = 4_000_000

Side = tuple[int, np.ndarray, np.ndarray]
"""A direction; and for each region a limit on it, and whether that is closed."""


class Space:
    """The lines along which the latents are compared. Line k has directions 2k and 2k + 1, its opposite.

    Line k, for k below the number of latents, is latent k's own axis.

    Parameters
    ----------
    opened : ranges to use in place of the declared ones.
    """

    def __init__(
        self, latents: Sequence[Variable], pinned: Collection[Variable], symbols: Symbols, opened: Ranges
    ) -> None:
        self.latents, self.symbols, self.opened = list(latents), symbols, opened
        self.pinned = np.array([latent in pinned for latent in latents], dtype=bool)
        self.lines = list(np.eye(len(latents)))
        self._index = {_rounded(line): k for k, line in enumerate(self.lines)}
        self._component = np.arange(len(latents))
        self._circuits: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def range(self, variable: Variable) -> tuple[float, float]:
        """Of a continuous latent or counterfactual."""
        assert variable.bounds is not None
        return self.opened.get(variable, variable.bounds)

    def line(self, vector: np.ndarray) -> int:
        """The number of a line, given with its first nonzero entry 1."""
        if (key := _rounded(vector)) not in self._index:
            if len(self.lines) >= len(self.latents) + _MAX_LINES:
                raise TooLarge(
                    f"The latents are compared along over {_MAX_LINES} directions. Coarsen the data by pb.bins."
                )
            self._index[key] = len(self.lines)
            self.lines.append(vector)
            joined = self._component[vector != 0]
            self._component[np.isin(self._component, joined)] = joined.min()
            self._circuits.clear()
        return self._index[key]

    def component(self, latent: int) -> tuple[int, ...]:
        """The latents that comparisons tie to this one."""
        return tuple(np.flatnonzero(self._component == self._component[latent]).tolist())

    def directions(self, latents: Sequence[int]) -> np.ndarray:
        """The directions that involve these latents only."""
        others = np.delete(np.array(self.lines), list(latents), axis=1)
        return np.flatnonzero(np.repeat(~others.any(axis=1), 2))

    def vectors(self, directions: np.ndarray) -> np.ndarray:
        return np.array(self.lines)[directions // 2] * (1 - 2 * (directions % 2))[:, None]

    def may_tie(self, direction: int) -> bool:
        """Whether mass may sit on a threshold in this direction."""
        return bool(self.pinned[self.lines[direction // 2] != 0].all())

    def circuits(self, direction: int) -> tuple[np.ndarray, np.ndarray]:
        """The directions of a direction's component, and the circuits among them."""
        line = direction // 2
        if line not in self._circuits:
            latents = self.component(int(np.flatnonzero(self.lines[line])[0]))
            members = self.directions(latents)
            self._circuits[line] = members, circuits(tuple(map(tuple, self.vectors(members)[:, latents].tolist())))
        return self._circuits[line]

    def whole(self, cell: np.ndarray) -> Regions:
        """The latents' ranges, once for each entry of `cell`."""
        count = len(self.latents)
        limit = np.zeros((len(cell), 2 * count, self.symbols.width))
        limit[:, :, 0] = [end for low, high in map(self.range, self.latents) for end in (high, -low)]
        return Regions(self, cell, limit, np.tile(np.repeat(self.pinned, 2), (len(cell), 1)))


@dataclass
class Regions:
    space: Space
    cell: np.ndarray
    limit: np.ndarray
    """By region, direction and symbol. A constant of infinity is no limit."""
    closed: np.ndarray

    def __len__(self) -> int:
        return len(self.cell)

    def take(self, rows: np.ndarray) -> Regions:
        self.widen()
        return Regions(self.space, self.cell[rows], self.limit[rows], self.closed[rows])

    def append(self, other: Regions) -> None:
        self.widen()
        self.cell = np.concatenate([self.cell, other.cell])
        self.limit = np.concatenate([self.limit, other.limit])
        self.closed = np.concatenate([self.closed, other.closed])

    def widen(self) -> None:
        """Make room for lines that the space has gained."""
        if missing := 2 * len(self.space.lines) - self.limit.shape[1]:
            extra = np.zeros((len(self), missing, self.limit.shape[2]))
            extra[:, :, 0] = np.inf
            self.limit = np.concatenate([self.limit, extra], axis=1)
            self.closed = np.concatenate([self.closed, np.zeros(extra.shape[:2], dtype=bool)], axis=1)

    def halfspaces(self, row: int, latents: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """One region, for some latents, as normals @ u <= limits."""
        directions = self.space.directions(latents)
        directions = directions[np.isfinite(self.limit[row, directions, 0])]
        return self.space.vectors(directions)[:, latents], self.limit[row, directions]

    def cut(
        self, rows: np.ndarray, direction: int, limit: np.ndarray, strict: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cut regions by direction·u <= limit, or <, and append the parts that lie beyond.

        Returns, for each of `rows`: whether it now surely lies within, whether it may, and whether it was split.
        """
        self.widen()
        ties = self.space.may_tie(direction)
        sides = (direction, limit, ~strict & ties), (direction ^ 1, -limit, strict & ties)
        (may_within, may_beyond), (sure_within, sure_beyond) = self._survives(rows, sides, note=True)
        split = sure_within & sure_beyond
        if split.any():
            start = len(self)
            self.append(self.take(rows[split]))
            for where, (way, end, closed) in zip((rows[split], slice(start, None)), sides, strict=True):
                self.limit[where, way], self.closed[where, way] = end[split], closed[split]
        return split | ~may_beyond, may_within, split

    def meet(self, other: Regions, directions: np.ndarray) -> tuple[Regions, np.ndarray]:
        """Each region's intersection with the same row of `other` along some directions, and whether it may exist."""
        result, exists = self.take(np.arange(len(self))), np.ones(len(self), dtype=bool)
        for direction in directions:
            rows = np.flatnonzero(exists & np.isfinite(other.limit[:, direction, 0]))
            if len(rows):
                end, closed = other.limit[rows, direction], other.closed[rows, direction]
                exists[rows] = result._survives(rows, [(direction, end, closed)])[0][0]
                own = result.limit[rows, direction]
                unlimited = np.isinf(own[:, :1])
                excess = np.where(unlimited, np.eye(1, own.shape[1]), snapped(own - end, np.abs(end)))
                sign = self.space.symbols.signs(excess, self.cell[rows], np.zeros(len(rows), dtype=bool))[0]
                tighter = (sign > 0) | ((sign == 0) & ~closed & ~excess.any(axis=1))
                result.limit[rows[tighter], direction] = end[tighter]
                result.closed[rows[tighter], direction] = closed[tighter]
        return result, exists

    def _through(self, direction: int, limited: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The circuits through a direction, scaled to weigh it 1, on the other directions that have limits."""
        members, weights = self.space.circuits(direction)
        own = members == direction
        others = limited[members] & ~own
        usable = weights[:, own].any(axis=1) & ~weights[:, ~others & ~own].any(axis=1)
        weights = weights[usable] / weights[usable][:, own]
        others &= weights.any(axis=0)
        return members[others], weights[:, others]

    def _survives(self, rows: np.ndarray, sides: Sequence[Side], note: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """By side and region: whether it may, and whether it must, stay non-empty under one more limit.

        With `note`, what is open is noted for the regions that may survive on every side.
        """
        symbols = self.space.symbols
        may, must = np.ones((2, len(sides), len(rows)), dtype=bool)
        step = max(1, _CHUNK // (symbols.width * len(self.space.circuits(sides[0][0])[1])))
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            check_time()
            found = [self._room(rows[part], way, limit[part], closed[part]) for way, limit, closed in sides]
            side = np.repeat(np.arange(len(sides)), [len(region) for region, _, _ in found])
            region, room, touching = map(np.concatenate, zip(*found, strict=True))
            region += part.start
            cell = self.cell[rows[region]]
            low, high = symbols.signs(room, cell, touching)
            # Zero room is enough only where all the limits around it are closed.
            fails, may_fail = high + touching <= 0, low + touching <= 0
            may[side[fails], region[fails]], must[side[may_fail], region[may_fail]] = False, False
            if note and (is_open := may_fail & may[:, region].all(axis=0)).any():
                symbols.note(room[is_open], cell[is_open], touching[is_open])
        return may, must

    def _room(self, rows: np.ndarray, direction: int, limit: np.ndarray, closed: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each circuit that a new limit closes: its region, the room it leaves, and whether all of it is closed."""
        if len(self.space.circuits(direction)[0]) == 2:
            region = np.flatnonzero(self.limit[rows, direction ^ 1, 0] < np.inf)
            opposite, limit = (rows[region], direction ^ 1), limit[region]
            return region, snapped(self.limit[opposite] + limit, np.abs(limit)), closed[region] & self.closed[opposite]
        others, weights = self._through(direction, np.isfinite(self.limit[rows, :, 0]).any(axis=0))
        ends, used = self.limit[rows[:, None], others], (weights.T > 0).astype(np.float32)
        unlimited = np.isinf(ends[:, :, 0])
        ends[unlimited] = 0
        region, circuit = np.nonzero(unlimited.astype(np.float32) @ used == 0)
        total, size = (_weighted(weights, terms)[region, circuit] for terms in (ends, np.abs(ends)))
        touching = closed[region]
        if touching.any():
            touching &= ((~self.closed[rows[:, None], others]).astype(np.float32) @ used == 0)[region, circuit]
        return region, snapped(total + limit[region], size + np.abs(limit[region])), touching


def _weighted(weights: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return (ends[:, :, 0] @ weights.T)[:, :, None] if ends.shape[2] == 1 else weights @ ends


def _rounded(vector: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{entry:.13g}") for entry in vector.tolist())

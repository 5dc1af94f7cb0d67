"""Latents that matter only by the side on which they lie of some thresholds, whose order depends on θ."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from policybounds.compiler.arrays import distinct_rows, snapped

if TYPE_CHECKING:
    from policybounds.compiler.evaluation.table import Table

BELOW, ABOVE, UNASKED = 1, 0, -1


class HasNoOrders(Exception):
    """The model is not of that kind, or has too many responses to list. Each part of Θ is then compiled by itself."""


class Sides:
    """For each threshold that has come up, the side on which each of a table's rows has its latent.

    A row is split unless the sides that it has imply this one for all θ. So the rows serve every order at once.

    Attributes
    ----------
    latents : their numbers in the table's space.
    owner, forms : each threshold's latent, and its form in the symbols.
    """

    def __init__(self, table: Table, latents: Collection[int]) -> None:
        self._table, self.latents = table, sorted(latents)
        self.owner: list[int] = []
        self.forms: list[np.ndarray] = []
        self._sides: list[np.ndarray] = []
        self._numbers: dict[tuple[int, bytes], int] = {}
        for latent in self.latents:
            for end, side in zip(table.space.range(table.space.latents[latent]), (ABOVE, BELOW), strict=True):
                if np.isfinite(end):
                    self._sides[self._number(latent, end * np.eye(1, table.symbols.width)[0])][:] = side

    def of_rows(self) -> np.ndarray:
        """By threshold and row."""
        return np.array([self._table.align(sides) for sides in self._sides]).reshape(-1, len(self._table))

    def keep(self, rows: np.ndarray) -> None:
        self._sides = [self._table.align(sides)[rows] for sides in self._sides]

    def cut(self, rows: np.ndarray, direction: int, limits: np.ndarray) -> np.ndarray:
        """Whether each of `rows` now has direction·u <= its limit. The rows that are appended do not."""
        table = self._table
        latent, is_opposite = divmod(direction, 2)
        if latent not in self.latents or table.symbols.on_data(limits).any():
            raise HasNoOrders
        forms, within = (-limits, ABOVE) if is_opposite else (limits, BELOW)
        holds = np.zeros(len(rows), dtype=bool)
        which, first = distinct_rows(forms)
        for place, member in enumerate(first):
            number, own = self._number(latent, forms[member]), rows[which == place]
            sides = table.align(self._sides[number]).copy()
            sides[own] = self._implied(number)[own]
            undecided = own[sides[own] == UNASKED]
            sides[undecided] = within
            table.repeat(undecided)
            self._sides[number] = np.append(sides, np.full(len(undecided), 1 - within, dtype=np.int8))
            holds[which == place] = sides[own] == within
        return holds

    def gaps(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """The forms by which some thresholds exceed some others."""
        forms = np.array(self.forms)
        return snapped(forms[upper] - forms[lower], np.abs(forms[upper]))

    def _number(self, latent: int, form: np.ndarray) -> int:
        key = latent, (form + 0.0).tobytes()
        if key not in self._numbers:
            self._numbers[key] = len(self.forms)
            self.owner.append(latent)
            self.forms.append(form + 0.0)
            self._sides.append(np.full(len(self._table), UNASKED, dtype=np.int8))
        return self._numbers[key]

    def _implied(self, number: int) -> np.ndarray:
        """Each row's side of one threshold, as far as its sides of the latent's thresholds tell."""
        table = self._table
        others = np.flatnonzero(np.array(self.owner) == self.owner[number])
        gaps = self.gaps(others, np.full(len(others), number))
        low, high = table.symbols.signs(gaps, np.zeros(len(gaps), dtype=int), np.zeros(len(gaps), dtype=bool))
        sides = table.align(self._sides[number]).copy()
        for other, is_lower, is_higher in zip(others, low >= 0, high <= 0, strict=True):
            known = table.align(self._sides[other])
            if is_lower:
                sides[known == BELOW] = BELOW
            if is_higher:
                sides[known == ABOVE] = ABOVE
        return sides

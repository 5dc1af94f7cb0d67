"""A program's constraints in numbers, other than the cells' shares.

Beside the masses there are auxiliary variables, in this order: θ; the pools; the amounts by which moments fail; and
the stretch that those amounts need.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import summed
from policybounds.compiler.program import Program
from policybounds.programs.costs import Allowance
from policybounds.programs.shapes import Forms


class Triplets(NamedTuple):
    row: np.ndarray
    column: np.ndarray
    value: np.ndarray

    @classmethod
    def stack(cls, parts: Sequence[tuple[np.ndarray | float, ...]]) -> "Triplets":
        """Several sets of triplets as one. Within a set, a single number stands for all."""
        rows, columns, values = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
        return cls(np.concatenate(rows).astype(int), np.concatenate(columns).astype(int), np.concatenate(values))


class Constraints:
    """low <= masses @ x + auxiliary @ w <= high and lower <= w <= upper. The moments are the first rows.

    Parameters
    ----------
    shares : the cells' shares, which set the probabilities that moments divide by.
    extra : further restrictions on θ.

    Attributes
    ----------
    masses, centred_masses : entries that are affine in the continuous features; and in those less their offsets.
    """

    def __init__(self, program: Program, allowance: Allowance, shares: np.ndarray, extra: Forms) -> None:
        moments, domain = program.moments, program.domain
        entries, terms = moments.entries, moments.parameter_entries
        chance = moments.probabilities(shares)
        self.slots, pools = len(domain.lower), len(moments.pool_is_mass)
        pooled = np.flatnonzero(moments.pool >= 0)
        forms = domain.forms
        form, slot = np.nonzero(forms[:, 1:])
        parts: list[tuple[np.ndarray | float, ...]] = [
            summed(terms.row, terms.slot, terms.value * shares[terms.cell] / chance[terms.event]),
            (pooled, self.slots + moments.pool[pooled], -1.0),
            (len(moments) + form, slot, forms[form, 1 + slot]),
            (len(moments) + len(forms) + extra.row, extra.slot, extra.slope),
        ]
        low = [moments.low, -forms[:, 0], -extra.constants]
        high = [moments.high, domain.row_ends[1], np.full(len(extra.constants), inf)]
        lower, upper = (
            [domain.lower, np.where(moments.pool_is_mass, 0, -inf)],
            [domain.upper, np.where(moments.pool_is_mass, 1, inf)],
        )
        rows, self.first_failure = len(moments) + len(forms) + len(extra.constants), self.slots + pools
        self.extra_rows = slice(len(moments) + len(forms), rows)

        errors = np.zeros(len(moments))
        for statement, by_level in allowance.errors.items():
            errors[moments.statement == statement] = by_level[moments.level[moments.statement == statement]]
        self.soft = np.full(len(moments), True) if allowance.penalty is not None else errors > 0
        above, below = (np.flatnonzero(self.soft & np.isfinite(end)) for end in (moments.high, moments.low))
        failing, side = np.concatenate([above, below]), np.repeat([-1.0, 1.0], [len(above), len(below)])
        failure = self.first_failure + np.arange(len(failing))
        self.stretch = self.first_failure + len(failing)
        self.failure_weight = moments.paper_scale(shares)[failing] if len(failing) else np.zeros(0)
        parts.append((failing, failure, side))
        if allowance.penalty is not None:
            # A pool stays the mean over its levels, as in the paper's (2.20): their failures must cancel.
            own = np.flatnonzero(moments.pool[failing] >= 0)
            parts.append(
                (rows + moments.pool[failing[own]], failure[own], side[own] * chance[moments.own_event()[failing[own]]])
            )
            low.append(np.zeros(pools))
            high.append(np.zeros(pools))
        else:
            limits = rows + np.arange(len(failing))
            parts += [(limits, failure, 1.0), (limits, self.stretch, -errors[failing])]
            low.append(np.full(len(failing), -inf))
            high.append(np.zeros(len(failing)))
        self.low, self.high = np.concatenate([*low, [-inf]]), np.concatenate([*high, [allowance.release]])
        self.release_row = len(self.low) - 1
        self.lower = np.concatenate([*lower, np.zeros(len(failing) + 1)])
        self.upper = np.concatenate([*upper, np.full(len(failing), inf), [allowance.stretch]])
        self.auxiliary = Triplets.stack(parts)
        self.prices = np.zeros(len(self.lower))
        self.prices[failure] = (allowance.penalty or 0) * self.failure_weight

        self._entries, self._chance = entries, chance
        self.masses = self.centred_masses = self._on_masses(program, entries.values, chance)
        if (offsets := program.cells.offsets).any():
            # Dividing first would leave the rounding of the offsets in every entry.
            centred = entries.values.copy()
            centred[:, 0] += centred[:, 1:] @ offsets
            self.centred_masses = self._on_masses(program, centred, chance)

    def _on_masses(self, program: Program, values: np.ndarray, chance: np.ndarray) -> Triplets:
        moments, columns, entries = program.moments, program.columns, program.moments.entries
        scaled = entries.row, entries.column, values / chance[entries.event, None]
        is_pooled = moments.pool[entries.row] >= 0
        pooled = [part[is_pooled] for part in scaled]
        compared = summed(*(part[~is_pooled] for part in scaled))
        released = np.flatnonzero(columns.released & columns.is_point)
        unit = np.broadcast_to(np.eye(1, values.shape[1]), (len(released), values.shape[1]))
        release = np.full(len(released), self.release_row), released, unit
        return Triplets(*map(np.concatenate, zip(pooled, compared, release, strict=True)))

    def __len__(self) -> int:
        return len(self.low)

    def priced_masses(self, duals: np.ndarray, columns: int) -> np.ndarray:
        """duals @ masses, by column and feature."""
        row, column, value = self.masses
        terms = duals[row, None] * value
        return np.column_stack([np.bincount(column, part, columns) for part in terms.T])

    def priced_sizes(self, duals: np.ndarray, columns: int) -> np.ndarray:
        """The size of the terms in `priced_masses`, before any of them cancel.

        A level that holds nearly the whole sample has nearly the whole sample's mean. What is left of their difference
        carries the rounding of both.
        """
        entries = self._entries
        terms = np.abs(entries.values * (duals[entries.row] / self._chance[entries.event])[:, None])
        sizes = np.column_stack([np.bincount(entries.column, part, columns) for part in terms.T]).astype(float)
        row, column, _value = self.masses
        sizes[column[row == self.release_row], 0] += abs(duals[self.release_row])
        return sizes

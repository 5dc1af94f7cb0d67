"""A program's constraints in numbers, other than the cells' shares.

Beside the masses there are auxiliary variables, in this order: θ; the pools; the amounts by which moments fail
under a penalty; and the *moves*, which are those of the strata's shares, or else the misses of moments.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import summed
from policybounds.compiler.program import Moments, Program
from policybounds.programs.allowance import Allowance
from policybounds.programs.criteria import Criterion, Squares
from policybounds.programs.moving_events import exact_slopes, is_linear_in_shares, tangent_slopes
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
    soft : the moments that may fail or miss freely.
    moves, criterion : where the moves stand among the auxiliary variables, and what they cost in a fit.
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
        misses = _by_row(allowance.misses, moments)
        below, above = np.minimum(misses, 0), np.maximum(misses, 0)
        if allowance.misses_either_side:
            below, above = -np.abs(misses), np.abs(misses)
        if allowance.waives_moments:
            below, above = np.full(len(moments), -inf), np.full(len(moments), inf)
        least, most = moments.low + below, moments.high + above
        has_moving_event = np.isin(moments.statement, allowance.with_moving_events)
        is_curved = has_moving_event & ~is_linear_in_shares(moments, least, most)
        if allowance.tangent_at is None:
            least[is_curved], most[is_curved] = -inf, inf
        low = [least, -forms[:, 0], -extra.constants]
        high = [most, domain.row_ends[1], np.full(len(extra.constants), inf)]
        lower, upper = (
            [domain.lower, np.where(moments.pool_is_mass, 0, -inf)],
            [domain.upper, np.where(moments.pool_is_mass, 1, inf)],
        )
        rows, first_failure = len(moments) + len(forms) + len(extra.constants), self.slots + pools
        self.extra_rows = slice(len(moments) + len(forms), rows)

        errors = _by_row(allowance.errors, moments)
        self.soft = (errors > 0) | is_curved | (allowance.penalty is not None)
        self.failure_weight = np.zeros(0)
        if allowance.penalty is not None:
            too_high, too_low = (np.flatnonzero(np.isfinite(end)) for end in (moments.high, moments.low))
            failing, side = np.concatenate([too_high, too_low]), np.repeat([-1.0, 1.0], [len(too_high), len(too_low)])
            failure = first_failure + np.arange(len(failing))
            self.failure_weight = moments.paper_scale(shares)[failing] if len(failing) else np.zeros(0)
            parts.append((failing, failure, side))
            lower.append(np.zeros(len(failing)))
            upper.append(np.full(len(failing), inf))
            # A pool stays the mean over its levels, as in the paper's (2.20): their failures must cancel.
            own = np.flatnonzero(moments.pool[failing] >= 0)
            parts.append(
                (rows + moments.pool[failing[own]], failure[own], side[own] * chance[moments.own_event()[failing[own]]])
            )
            low.append(np.zeros(pools))
            high.append(np.zeros(pools))
        self.failures = slice(first_failure, first_failure + len(self.failure_weight))

        first_move = self.failures.stop
        self.criterion: Criterion | None = None
        if (ranges := allowance.shares) is not None:
            parts.append((rows + ranges.levels.row, first_move + ranges.levels.col, 1.0))
            least_margins, most_margins = ranges.margin_ends()
            low.append(least_margins)
            high.append(most_margins)
            lower.append(ranges.low)
            upper.append(ranges.high)
            self.criterion = ranges.criterion
            if has_moving_event.any():
                linear = np.flatnonzero(has_moving_event & ~is_curved)
                ends = np.where(np.isfinite(least), least, most)[linear]
                found = [exact_slopes(program, ranges, chance, linear, ends)]
                if allowance.tangent_at is not None:
                    found.append(tangent_slopes(allowance.tangent_at, ranges, shares, is_curved))
                row, stratum, slope = map(np.concatenate, zip(*found, strict=True))
                parts.append((row, first_move + stratum, slope))
                if ranges.base is not None:
                    # The events' shares were taken after these moves.
                    counted_twice = np.bincount(row, slope * ranges.base[stratum], len(moments))
                    low[0], high[0] = least + counted_twice, most + counted_twice
        elif len(missing := np.flatnonzero(errors > 0)):
            parts.append((missing, first_move + np.arange(len(missing)), -1.0))
            lower.append(np.full(len(missing), -inf))
            upper.append(np.full(len(missing), inf))
            self.criterion = Squares(errors=errors[missing], size=program.cells.features.effective_size)
        self.low, self.high = np.concatenate(low), np.concatenate(high)
        self.lower, self.upper = np.concatenate(lower), np.concatenate(upper)
        self.moves = slice(first_move, len(self.lower))
        self.auxiliary = Triplets.stack(parts)
        self._prices = np.zeros(len(self.lower))
        self._prices[self.failures] = (allowance.penalty or 0) * self.failure_weight

        self._entries, self._chance = entries, chance
        self.masses = self.centred_masses = self._on_masses(program, entries.values, chance)
        if (offsets := program.cells.offsets).any():
            # Dividing first would leave the rounding of the offsets in every entry.
            centred = entries.values.copy()
            centred[:, 0] += centred[:, 1:] @ offsets
            self.centred_masses = self._on_masses(program, centred, chance)

    def _on_masses(self, program: Program, values: np.ndarray, chance: np.ndarray) -> Triplets:
        moments, entries = program.moments, program.moments.entries
        scaled = entries.row, entries.column, values / chance[entries.event, None]
        is_pooled = moments.pool[entries.row] >= 0
        pooled = [part[is_pooled] for part in scaled]
        compared = summed(*(part[~is_pooled] for part in scaled))
        return Triplets(*map(np.concatenate, zip(pooled, compared, strict=True)))

    def __len__(self) -> int:
        return len(self.low)

    def costs(self, parameters: np.ndarray | float = 0.0) -> np.ndarray:
        """Of the auxiliary variables: some given for θ, and the penalty for failures."""
        costs = self._prices.copy()
        costs[: self.slots] = parameters
        return costs

    def priced_masses(self, duals: np.ndarray, columns: int) -> np.ndarray:
        """duals @ masses, by column and feature."""
        row, column, value = self.masses
        terms = duals[row, None] * value
        return np.column_stack([np.bincount(column, part, columns) for part in terms.T]).astype(float)

    def priced_sizes(self, duals: np.ndarray, columns: int) -> np.ndarray:
        """The size of the terms in `priced_masses`, before any of them cancel.

        A level that holds nearly the whole sample has nearly the whole sample's mean. What is left of their difference
        carries the rounding of both.
        """
        entries = self._entries
        terms = np.abs(entries.values * (duals[entries.row] / self._chance[entries.event])[:, None])
        return np.column_stack([np.bincount(entries.column, part, columns) for part in terms.T]).astype(float)


def _by_row(by_statement: dict[int, np.ndarray], moments: Moments) -> np.ndarray:
    values = np.zeros(len(moments))
    for statement, by_level in by_statement.items():
        is_own = moments.statement == statement
        values[is_own] = by_level[moments.level[is_own]]
    return values

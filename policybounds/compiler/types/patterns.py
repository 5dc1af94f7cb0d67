"""The atoms of a table whose latents are read by their sides: its rows, each joined with the patterns that it holds."""

from math import prod
from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import matches, number_groups
from policybounds.compiler.types.corners import CombinedTypes, Patterns, TypeGroup
from policybounds.compiler.types.orders import Orders
from policybounds.compiler.types.sides import ABOVE, BELOW, UNASKED, HasNoOrders
from policybounds.numerics import MAX_COLUMNS

# Each round of an LP prices all types, which at this many takes a fifth of a second.
_MOST_TYPES = 20_000_000


class Joined(NamedTuple):
    """The patterns, and each atom's row and pattern."""

    patterns: Patterns
    row: np.ndarray
    pattern: np.ndarray


def patterns_by_order(orders: Orders, sides: np.ndarray, level_of_row: np.ndarray, levels: int) -> Joined:
    """`sides` are by threshold and row."""
    counts = [len(responses.is_below) for responses in orders.responses]
    if not 0 < prod(counts) <= _MOST_TYPES:
        raise HasNoOrders
    local: list[list[np.ndarray]] = [[] for _ in counts]
    atom_rows, atom_patterns, sizes = [], [], list[int]()
    for level in range(levels):
        rows = np.flatnonzero(level_of_row == level)
        row, pattern, size = np.arange(len(rows)), np.zeros(len(rows), dtype=int), 1
        for own, (thresholds, is_below) in zip(local, orders.responses, strict=True):
            known = sides[np.ix_(thresholds, rows)]
            is_asked = (known != UNASKED).any(axis=1)
            number, example = number_groups(list(is_below.T[is_asked]), len(is_below))
            own.append(number)
            is_ruled_out = is_below[example] @ (known == ABOVE) | ~is_below[example] @ (known == BELOW)
            agreeing_row, response = np.nonzero(~is_ruled_out.T)
            atom, pair = matches(row, agreeing_row)
            row = row[atom]
            pattern = pattern[atom] * len(example) + response[pair]
            size *= len(example)
            if sum(sizes) + max(size, len(row)) > MAX_COLUMNS:
                raise HasNoOrders
        atom_rows.append(rows[row])
        atom_patterns.append(sum(sizes) + pattern)
        sizes.append(size)
    types = CombinedTypes(local=tuple(map(np.array, local)), alive=tuple(map(np.arange, counts)))
    patterns = Patterns(level=np.repeat(np.arange(levels), sizes), groups=(TypeGroup(np.arange(sum(sizes)), types),))
    return Joined(patterns, row=np.concatenate(atom_rows), pattern=np.concatenate(atom_patterns))

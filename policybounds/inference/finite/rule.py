"""The best affine rule against a polytope: min over rules of max over z of a cost after the rule.

A rule answers each z with Δ = D·[z, 1], and must meet some linear conditions at every z. Each "at every z" is replaced
by its dual, which leaves one LP: the affinely adjustable counterpart of robust optimisation. Blocks of variables that
nothing links are solved apart.
"""

from __future__ import annotations

from hashlib import blake2b
from math import inf
from time import monotonic
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.inference.finite.cells import Rows
from policybounds.inference.finite.polytope import Polytope
from policybounds.solvers.builder import Builder
from policybounds.solvers.highs import Highs

# The LP has a row for each pair of a condition and a variable of z. Past this many it takes seconds, and is skipped.
MAX_PAIRS = 2500
# Added to the solver's value, relative to the size of the cost, since its rule is feasible only to within 1e-9.
_MARGIN = 1e-7


class Conditions(NamedTuple):
    """low <= before @ z + after @ Δ <= high."""

    before: sparse.csr_array
    after: sparse.csr_array
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def stack(cls, parts: list[Conditions]) -> Conditions:
        before, after = (sparse.vstack([part[k] for part in parts], format="csr") for k in (0, 1))
        low, high = (np.concatenate([part[k] for part in parts]) for k in (2, 3))
        before.eliminate_zeros()
        after.eliminate_zeros()
        return cls(before, after, low, high).take(np.isfinite(low) | np.isfinite(high))

    def take(self, rows: np.ndarray) -> Conditions:
        return Conditions(*(part[rows] for part in self))


class Rules:
    """Solves for rules, and remembers the blocks: those of one policy often recur in another."""

    def __init__(self) -> None:
        self._known: dict[bytes, float] = {}

    def worst(
        self, source: Polytope, conditions: Conditions, cost: np.ndarray, gain: np.ndarray, can_idle: bool, end: float
    ) -> float:
        """An upper bound on cost @ z + gain @ Δ under some rule; inf if none is found by the deadline `end`.

        With `can_idle`, Δ = 0 is known to meet the conditions.
        """
        from scipy.sparse.csgraph import connected_components  # slow to import

        links = abs(sparse.block_array([[source.rows.matrix, None], conditions[:2]], format="csr"))
        # The variables are the first nodes of the graph, and each row points to its own.
        height, width = links.shape
        pointers = np.append(np.zeros(width, dtype=links.indptr.dtype), links.indptr)
        graph = sparse.csr_array((links.data, links.indices, pointers), shape=(width + height,) * 2)
        block = connected_components(graph, directed=False)[1][:width]
        is_blank = np.diff(links.indptr) == 0
        of_row = np.where(is_blank, -1, block[np.append(links.indices, 0)[links.indptr[:-1]]])
        of_source, of_condition = np.split(of_row, [len(source.rows.low)])
        if not can_idle and ((of_condition < 0) & ((conditions.low > 0) | (conditions.high < 0))).any():
            return inf
        total = 0.0
        for number in np.unique(block[np.append(cost, gain) != 0] if can_idle else block):
            z, delta = np.split(block == number, [len(cost)])
            rows, own = (
                Rows(*(part[of_source == number] for part in source.rows)),
                conditions.take(of_condition == number),
            )
            rows = rows._replace(matrix=rows.matrix[:, z])
            own = own._replace(before=own.before[:, z], after=own.after[:, delta])
            ends = source.lower[z], source.upper[z]
            key = _digest(*rows, *own, *ends, cost[z], gain[delta])
            value = self._known.get(key)
            if value is None:
                idle = -Polytope(rows, *ends).least(-cost[z], end - monotonic()) if can_idle and z.any() else inf
                value = min(idle, _best(rows, *ends, own, cost[z], gain[delta], end - monotonic()))
            if monotonic() <= end:
                self._known[key] = value
            if (total := total + value) == inf:
                break
        return total


def _best(
    source: Rows,
    lower: np.ndarray,
    upper: np.ndarray,
    conditions: Conditions,
    cost: np.ndarray,
    gain: np.ndarray,
    seconds: float,
) -> float:
    size, is_equality = len(cost) + 1, conditions.low == conditions.high
    if len(conditions.low) * size > MAX_PAIRS or seconds <= 0:
        return inf
    rows = Rows.stack([source, Rows(sparse.eye_array(size, size - 1, format="csr")[:-1], lower, upper)], len(cost))
    is_flat, is_signed = rows.low == rows.high, np.append(lower == 0, True)
    has_low, has_high = np.isfinite(rows.low), np.isfinite(rows.high) & ~is_flat
    has_low[len(source.low) :] &= ~is_signed[:-1] | is_flat[len(source.low) :]
    dense = rows.matrix.toarray()
    # The polytope, as forms in [z, 1] that are zero or not negative on it, beside the signs of z.
    forms = np.block([[dense[has_low], -rows.low[has_low, None]], [-dense[has_high], rows.high[has_high, None]]])
    forms /= _sizes(forms)
    is_zero = np.append(is_flat[has_low], np.zeros(has_high.sum(), dtype=bool))

    # Each condition must be a combination of those forms. The last inequality is value - cost >= 0.
    before, after = conditions.before.toarray(), conditions.after.toarray()
    above, below = np.isfinite(conditions.low) & ~is_equality, np.isfinite(conditions.high) & ~is_equality
    known = np.block(
        [
            [before[above], -conditions.low[above, None]],
            [-before[below], conditions.high[below, None]],
            [-cost[None], np.zeros((1, 1))],
            [before[is_equality], -conditions.low[is_equality, None]],
        ]
    )
    moved = np.vstack([after[above], -after[below], -gain, after[is_equality]])
    equalities, inequalities = int(is_equality.sum()), len(moved) - int(is_equality.sum())
    # With every form of size 1, so are the weights and the value.
    sizes = _sizes(np.hstack([known, moved]))
    known, moved, cost_unit = (known / sizes).ravel(), moved / sizes, sizes[inequalities - 1, 0]
    combined = sparse.block_diag([_repeated(forms.T, inequalities), _repeated(forms[is_zero].T, equalities)])
    has_room = np.append(np.tile(is_signed, inequalities), np.zeros(equalities * size, dtype=bool))
    is_free = np.append(np.tile(is_zero, inequalities), np.ones(equalities * int(is_zero.sum()), dtype=bool))

    builder = Builder()
    rule = builder.variables(moved.shape[1] * size, lower=-inf)
    weights = builder.variables(len(is_free), lower=np.where(is_free, -inf, 0.0))
    value = builder.variables(1, lower=-inf)
    identities = builder.rows(len(known), low=-known, high=np.where(has_room, inf, -known))
    builder.block(identities, rule, sparse.kron(sparse.coo_array(moved), sparse.eye_array(size), format="coo"))
    builder.block(identities, weights, -combined)
    builder.entries(identities[[inequalities * size - 1]], value, 1.0)
    outcome = Highs(builder.program()).minimise(builder.vector((value, 1.0)), seconds)
    if outcome.x is None or outcome.status == "unbounded":
        return inf
    return float(outcome.x[-1] * cost_unit + _MARGIN * np.abs(np.append(cost, gain)).max())


def _sizes(forms: np.ndarray) -> np.ndarray:
    """A column of each row's largest entry, or of 1 where it has none."""
    largest = np.abs(forms).max(axis=1, keepdims=True, initial=0)
    return np.where(largest > 0, largest, 1.0)


def _repeated(block: np.ndarray, times: int) -> sparse.coo_array:
    row, column = np.nonzero(block)
    shift = np.arange(times)[:, None]
    places = (row + shift * block.shape[0]).ravel(), (column + shift * block.shape[1]).ravel()
    return sparse.coo_array((np.tile(block[row, column], times), places), shape=tuple(times * n for n in block.shape))


def _digest(*arrays: np.ndarray | sparse.csr_array) -> bytes:
    digest = blake2b(digest_size=16)
    for array in arrays:
        for part in (array,) if isinstance(array, np.ndarray) else (array.data, array.indices, array.indptr):
            digest.update(repr(part.shape).encode() + part.tobytes())
    return digest.digest()

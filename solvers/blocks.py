"""Programs that fall into blocks which no row links, such as the levels of a covariate.

The simplex method's time grows faster than a program's size. Solving the blocks apart makes it grow with their number.
"""

from dataclasses import replace
from time import monotonic
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.runtime import check_time
from policybounds.solvers.highs import Highs
from policybounds.solvers.hulls import Mixture
from policybounds.solvers.linear import LinearProgram, Outcome
from policybounds.solvers.sifting import Sifting

# Below this many rows, setting up another solver costs more than it saves. Smaller blocks are solved in batches.
_BATCH_ROWS = 300
_MOST_ENTRIES_A_ROW = 1000


class Batch(NamedTuple):
    """Some whole blocks."""

    rows: np.ndarray
    columns: np.ndarray
    hulls: np.ndarray
    solver: Highs | Sifting


class Blocks:
    """One program, to be minimised under any number of costs, batch by batch."""

    def __init__(self, program: LinearProgram, row_batch: np.ndarray, column_batch: np.ndarray) -> None:
        self._shape, self._batches = program.matrix.shape, []
        units = np.ones(len(program.lower)) if program.units is None else program.units
        place = np.empty(len(row_batch), dtype=int)
        hull_batch = np.array([column_batch[hull.columns[0]] for hull in program.hulls], dtype=int)
        for batch, (rows, columns) in enumerate(zip(_members(row_batch), _members(column_batch), strict=True)):
            check_time()
            hulls = np.flatnonzero(hull_batch == batch)
            own_hulls = [program.hulls[hull] for hull in hulls]
            place[rows] = np.arange(len(rows))
            own = program.matrix[:, columns]
            part = replace(
                program,
                matrix=sparse.csc_array((own.data, place[own.indices], own.indptr), shape=(len(rows), len(columns))),
                row_lower=program.row_lower[rows],
                row_upper=program.row_upper[rows],
                lower=program.lower[columns],
                upper=program.upper[columns],
                units=units[columns],
                hulls=tuple(replace(hull, columns=np.searchsorted(columns, hull.columns)) for hull in own_hulls),
            )
            self._batches.append(Batch(rows, columns, hulls, _whole(part)))

    def move_columns(self, columns: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        """Give some columns new ends."""
        place = np.full(self._shape[1], -1)
        place[columns] = np.arange(len(columns))
        for _rows, own, _hulls, solver in self._batches:
            moved = np.flatnonzero(place[own] >= 0)
            solver.move_columns(moved, lower[place[own[moved]]], upper[place[own[moved]]])

    def minimise(self, cost: np.ndarray, time_limit: float = np.inf) -> Outcome:
        deadline = monotonic() + time_limit
        duals, x = np.zeros(self._shape[0]), np.full(self._shape[1], np.nan)
        outcomes, ray = [], np.zeros(self._shape[1])
        mixtures: dict[int, Mixture] = {}
        for rows, columns, hulls, solver in self._batches:
            outcome = solver.minimise(cost[columns], deadline - monotonic())
            if outcome.status == "infeasible":
                # One block's ray is a ray of the whole.
                duals[:] = 0
            if outcome.duals is not None:
                duals[rows] = outcome.duals
            if outcome.status == "infeasible":
                return Outcome("infeasible", duals=duals, bound=np.inf)
            if outcome.x is not None:
                x[columns] = outcome.x
                mixtures.update(zip(hulls.tolist(), outcome.mixtures, strict=True))
            if outcome.ray is not None:
                ray[columns] = outcome.ray
            outcomes.append(outcome)
        point = None if np.isnan(x).any() else x
        found = Outcome("stopped", point, duals, mixtures=tuple(mixtures[hull] for hull in sorted(mixtures)))
        statuses = {outcome.status for outcome in outcomes}
        if "unbounded" in statuses:
            return replace(found, status="unbounded", duals=None, ray=ray)
        if "stopped" in statuses:
            return found
        return replace(found, status="optimal", bound=sum(outcome.bound for outcome in outcomes))


Solver = Blocks | Highs | Sifting


def solver_for(program: LinearProgram) -> Solver:
    """One solver for a program without integers, or one for each batch of its blocks if it is large and has several."""
    matrix = program.matrix
    height = matrix.shape[0]
    # The search for blocks reads every entry, which sifting is there to avoid.
    if height < 2 * _BATCH_ROWS or matrix.nnz > _MOST_ENTRIES_A_ROW * height:
        return _whole(program)
    count, block = blocks_of(program)
    heights = np.bincount(block[:height], minlength=count)
    is_whole = (heights > 0) & (np.bincount(block[height:], minlength=count) > 0)
    # A row or a column without entries joins the first batch.
    rows_before = (np.cumsum(heights * is_whole) - heights) * is_whole
    batch = np.unique(rows_before // _BATCH_ROWS, return_inverse=True)[1][block]
    if not batch.any():
        return _whole(program)
    return Blocks(program, row_batch=batch[:height], column_batch=batch[height:])


def blocks_of(program: LinearProgram) -> tuple[int, np.ndarray]:
    """The number of blocks; and the block of each row, and then of each column."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    matrix, height = program.matrix, program.matrix.shape[0]
    # Rows are the first nodes of the graph, and each column points to its rows.
    pointers = np.concatenate([np.zeros(height, dtype=matrix.indptr.dtype), matrix.indptr])
    links = sparse.csr_array((np.ones(matrix.nnz), matrix.indices, pointers), shape=(sum(matrix.shape),) * 2)
    if program.hulls:
        own = height + np.concatenate([hull.columns for hull in program.hulls])
        first = height + np.concatenate([np.full(len(hull.columns), hull.columns[0]) for hull in program.hulls])
        links = links + sparse.csr_array((np.ones(len(own)), (own, first)), shape=links.shape)
    count, block = connected_components(links, directed=False)
    return int(count), block


def _whole(program: LinearProgram) -> Highs | Sifting:
    return Sifting(program) if Sifting.suits(program) else Highs(program)


def _members(batch: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(batch, kind="stable"), np.cumsum(np.bincount(batch))[:-1])

"""Equalities that nearly repeat each other, restated at right angles.

The integrals of a polynomial over neighbouring intervals are such rows. A solver that meets each of them within its
tolerance can still be far from where they all hold, or find that they hold nowhere.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from policybounds.runtime import check_time
from policybounds.solvers.blocks import blocks_of
from policybounds.solvers.linear import LinearProgram

# Below this share of the largest singular value, a usual tolerance of 1e-7 moves a solution's fifth digit.
_WEAK = 1e-2
# Below this share, a row repeats others up to rounding. Leaving it out can only widen a bound.
_REPEATED = 1e-11
# Entries this small in a row of length 1 are rounding. They would mislead a solver's own scaling.
_NOISE = 1e-10
# Restated rows are dense, so larger blocks stay as they are.
_MOST_ENTRIES = 250_000
# So do sparse ones, such as sums of masses. Their rows are exact, and dense ones in their place defeat simplex solvers.
_LEAST_DENSITY = 0.1


def with_orthogonal_equalities(program: LinearProgram) -> LinearProgram:
    """The same feasible set. The program must be scaled already."""
    equalities = np.flatnonzero(program.row_lower == program.row_upper)
    own = program.matrix[equalities]
    check_time()
    count, block = blocks_of(replace(program, matrix=own))
    check_time()
    row_block, column_block = block[: len(equalities)], block[len(equalities) :]
    heights, widths = np.bincount(row_block, minlength=count), np.bincount(column_block, minlength=count)

    is_kept = np.ones(program.matrix.shape[0], dtype=bool)
    new_rows, new_ends = [], []
    entries = np.bincount(column_block, np.diff(own.indptr), count)
    is_dense = entries >= _LEAST_DENSITY * heights * widths
    for number in np.flatnonzero((heights > 1) & (heights * widths <= _MOST_ENTRIES) & is_dense):
        check_time()
        places, columns = np.flatnonzero(row_block == number), np.flatnonzero(column_block == number)
        rows = equalities[places]
        left, strengths, directions = np.linalg.svd(own[:, columns][places].toarray(), full_matrices=False)
        is_real = strengths > _REPEATED * strengths[0]
        if strengths[is_real].min() > _WEAK * strengths[0]:
            continue
        is_kept[rows] = False
        directions[np.abs(directions) < _NOISE] = 0
        to_columns = sparse.eye_array(own.shape[1], format="csr")[columns]
        new_rows.append(sparse.csr_array(directions[is_real]) @ to_columns)
        new_ends.append(program.row_lower[rows] @ left[:, is_real] / strengths[is_real])
    if is_kept.all():
        return program
    return replace(
        program,
        matrix=sparse.vstack([program.matrix[is_kept], *new_rows], format="csc"),
        row_lower=np.concatenate([program.row_lower[is_kept], *new_ends]),
        row_upper=np.concatenate([program.row_upper[is_kept], *new_ends]),
    )

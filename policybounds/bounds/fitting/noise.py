"""Standard errors of the moments that involve no latents."""

import numpy as np

from policybounds.compiler.arrays import matches, number_groups
from policybounds.compiler.program import Program
from policybounds.numerics import ACCUMULATED_ROUNDING

# Each level's variance is shrunk toward its statement's by this many observations, so that none is zero.
_PRIOR_OBSERVATIONS = 2


def standard_errors(program: Program, theta: np.ndarray, prior: float = _PRIOR_OBSERVATIONS) -> np.ndarray:
    """Of each row of a program with one column a cell, at θ. They set the scale of a misfit, and prove nothing.

    With an infinite `prior`, all levels of a statement have the same variance.
    """
    moments, cells = program.moments, program.cells
    entries, terms, chance = moments.entries, moments.parameter_entries, moments.probabilities(cells.shares)
    on_theta = (terms.value * theta[terms.slot])[:, None] * np.eye(1, entries.values.shape[1])
    row, event = np.concatenate([entries.row, terms.row]), np.concatenate([entries.event, terms.event])
    cell, lines = (
        np.concatenate([program.columns.cell[entries.column], terms.cell]),
        np.vstack([entries.values, on_theta]),
    )
    lines = lines / chance[event, None]
    at_mean = lines[:, 0] + (lines[:, 1:] * cells.means[cell]).sum(axis=1)

    # A conditional mean's influence is its integrand less that mean, on the event, over the event's probability.
    term, example = number_groups([row, event], len(row))
    means = np.bincount(term, at_mean * cells.shares[cell], len(example))
    owner, member = matches(event[example], moments.event_cells[0])
    row, cell = np.concatenate([row, row[example][owner]]), np.concatenate([cell, moments.event_cells[1][member]])
    pair, first = number_groups([row, cell], len(row))
    between = np.bincount(pair, np.concatenate([at_mean, -(means / chance[event[example]])[owner]]), len(first)) ** 2
    within = np.zeros(len(first))
    if cells.continuous:
        slopes = np.column_stack([np.bincount(pair[: len(lines)], slope, len(first)) for slope in lines[:, 1:].T])
        values, weights = cells.sorted_rows
        for c in np.unique(cell[first]):
            rows, here = slice(*cells.starts[c : c + 2]), cell[first] == c
            spread = np.cov(values[rows].T, aweights=None if weights is None else weights[rows], ddof=0)
            within[here] = np.einsum("pf,fg,pg->p", slopes[here], np.atleast_2d(spread), slopes[here])
    size = cells.features.effective_size
    variances = np.bincount(row[first], (between + within) * cells.shares[cell[first]], len(moments)) / size

    observations = size * chance[moments.own_event()]
    own = variances * observations
    statement = number_groups([moments.statement], len(moments))[0]
    pooled = (np.bincount(statement, observations * own) / np.bincount(statement, observations))[statement]
    own_weight = observations / (observations + prior)
    errors = np.sqrt((own_weight * own + (1 - own_weight) * pooled) / observations)
    # A mean that shows no spread in the sample is still uncertain, by about one observation.
    ends = np.where(np.isfinite(moments.high), moments.high, np.nan_to_num(moments.low, neginf=0))
    magnitude = np.maximum(np.bincount(row[example], np.abs(means), len(moments)), np.abs(ends))
    # One that is zero throughout has no size of its own either, and borrows the others'.
    others = float(max(magnitude.max(), np.sqrt(own.max()))) or 1.0
    magnitude = np.where(np.maximum(magnitude, np.sqrt(own)) > ACCUMULATED_ROUNDING * others, magnitude, others)
    return np.where(errors > ACCUMULATED_ROUNDING * magnitude, errors, magnitude / observations)

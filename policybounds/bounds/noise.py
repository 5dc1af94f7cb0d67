"""Standard errors of the moments that involve no latents."""

import numpy as np

from policybounds.compiler.arrays import matches, number_groups
from policybounds.compiler.program import Program
from policybounds.compiler.sample.features import Features


def effective_size(features: Features) -> float:
    """Kish's effective number of observations."""
    counts = np.ones(features.rows) if features.counts is None else features.counts
    masses = counts if features.masses is None else features.masses
    return float(masses.sum() ** 2 / (masses**2 / counts).sum())


def standard_errors(program: Program, theta: np.ndarray) -> np.ndarray:
    """Of each row of a program with one column a cell, at θ. They set the scale of a misfit, and prove nothing."""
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
    size = effective_size(cells.features)
    errors = np.sqrt(np.bincount(row[first], (between + within) * cells.shares[cell[first]], len(moments)) / size)
    # A mean that shows no spread in the sample is still uncertain, by about one observation.
    magnitude = np.maximum(
        np.bincount(row[example], np.abs(means), len(moments)), np.abs(np.nan_to_num(moments.high, posinf=0))
    )
    return np.maximum(errors, magnitude / (size * chance[moments.own_event()]) if len(chance) else 0)

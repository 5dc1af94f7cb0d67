"""Moments whose events change their shares as a fit moves the sample.

A mean N / P is then no longer linear. A moment that compares one mean with a number still is, once it is multiplied by
P. Any other is replaced by its tangent at some state, where the mean is m: (N - m·ΔP) / P.
"""

from typing import NamedTuple

import numpy as np

from policybounds.compiler.arrays import matches, number_groups
from policybounds.compiler.program import Moments, Program
from policybounds.programs.allowance import ShareRanges
from policybounds.programs.costs import State


class Slopes(NamedTuple):
    """What each unit that moves into a stratum adds to a moment, beside its own value."""

    row: np.ndarray
    stratum: np.ndarray
    value: np.ndarray


def is_linear_in_shares(moments: Moments, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """By row: whether it compares the mean over one event with one number."""
    has_one_event = np.bincount(moments.row_events[0], minlength=len(moments)) == 1
    has_parameter = np.bincount(moments.parameter_entries.row, minlength=len(moments)) > 0
    has_one_end = (least == most) | (np.isfinite(least) != np.isfinite(most))
    return np.asarray(has_one_event & has_one_end & ~has_parameter)


def exact_slopes(
    program: Program, ranges: ShareRanges, chance: np.ndarray, rows: np.ndarray, ends: np.ndarray
) -> Slopes:
    """Of some linear rows, with the number that each compares its mean with."""
    event = program.moments.own_event()[rows]
    place, cell = _cells_in(event, program)
    return _by_stratum(rows[place], cell, -(ends / chance[event])[place], program, ranges)


def tangent_slopes(state: State, ranges: ShareRanges, shares: np.ndarray, is_wanted: np.ndarray) -> Slopes:
    """Of the wanted rows, at a state in which the cells have some shares."""
    program, moments = state.program, state.program.moments
    entries, terms, chance = moments.entries, moments.parameter_entries, moments.probabilities(shares)
    weighted = state.mass[:, None] * state.features
    by_column = np.column_stack([np.bincount(state.column, part, len(program.columns)) for part in weighted.T])
    on_theta = terms.value * state.theta[terms.slot]
    totals = np.append((entries.values * by_column[entries.column]).sum(axis=1), on_theta * shares[terms.cell])
    row, event = np.append(entries.row, terms.row), np.append(entries.event, terms.event)
    is_kept = is_wanted[row] & (totals != 0)
    row, event, totals = row[is_kept], event[is_kept], totals[is_kept]
    mean, first = number_groups([row, event], len(row))
    row, event = row[first], event[first]
    means = np.bincount(mean, totals, len(first)) / chance[event]

    place, cell = _cells_in(event, program)
    # Terms in θ stand for all of a cell's units, so they grow with its share.
    own = is_wanted[terms.row]
    return _by_stratum(
        row=np.append(row[place], terms.row[own]),
        cell=np.append(cell, terms.cell[own]),
        value=np.append(-(means / chance[event])[place], (on_theta / chance[terms.event])[own]),
        program=program,
        ranges=ranges,
    )


def _cells_in(events: np.ndarray, program: Program) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a place among some events and a cell that lies in that event."""
    event, cell = program.moments.event_cells
    place, pair = matches(events, event)
    return place, cell[pair]


def _by_stratum(row: np.ndarray, cell: np.ndarray, value: np.ndarray, program: Program, ranges: ShareRanges) -> Slopes:
    cell_of_stratum = np.zeros(len(ranges.shares), dtype=int)
    cell_of_stratum[ranges.stratum] = program.cells.of_row
    is_kept = value != 0
    entry, stratum = matches(cell[is_kept], cell_of_stratum)
    return Slopes(row[is_kept][entry], stratum, value[is_kept][entry])

"""How much the objective could differ for a kind of person that the model allows and the sample lacks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from policybounds.compiler.arrays import is_absent
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.cells import seen_only, with_most_empty_cells
from policybounds.compiler.empty.ranges import marks_empty_cells
from policybounds.compiler.empty.rows import extended
from policybounds.compiler.empty.scopes import FOR_LARGE_SAMPLES
from policybounds.compiler.empty.tails import in_empty_pieces
from policybounds.compiler.program import Payoff, Program, Query
from policybounds.compiler.sample.cells import Cells
from policybounds.errors import ModelError, TooLarge
from policybounds.inference.noise.beyond import beyond_each_cell
from policybounds.language.expressions import Expression


def with_unseen_kinds(compiler: Compiler) -> Compiler:
    return with_most_empty_cells(seen_only(compiler, FOR_LARGE_SAMPLES), FOR_LARGE_SAMPLES).compiler


def unseen_spreads(compiler: Compiler, queries: Sequence[Query], arms: Sequence[Expression]) -> list[float]:
    """For each query: how far an end of its range, for a row that nobody is in, passes that end in the same arm.

    A new kind, such as a noncomplier, may lose what the moments pin down for the others, so its whole range counts.
    """
    filled = with_unseen_kinds(compiler)
    with suppress(ModelError, TooLarge):
        filled = extended(filled, in_empty_pieces(filled, queries))
    wider = filled
    with suppress(TooLarge):
        wider = extended(filled, beyond_each_cell(filled))
    if not wider.sample.unseen:
        return [0.0] * len(queries)
    program, possible = (own.compile(own.domain, queries) for own in (filled, wider))
    is_new_kind = _is_new_kind(program.cells, program.cells.levels(arms)[0])
    return [
        max(_spread(program, possible, query, arms), _widest(program, program.payoffs[query], is_new_kind))
        for query in range(len(queries))
    ]


def _is_new_kind(cells: Cells, arm: np.ndarray) -> np.ndarray:
    """By cell: whether it is on a side of some yes or no that nobody in its arm is on."""
    is_new = np.zeros(len(cells), dtype=bool)
    for values in (cells.value(feature) for feature in cells.discrete if not marks_empty_cells(feature)):
        if len(np.unique(values)) == 2:
            is_new |= is_absent([arm, values], cells.is_seen)
    return is_new


def _widest(program: Program, payoff: Payoff, is_wanted: np.ndarray) -> float:
    option, column = np.nonzero(payoff.possible & program.columns.is_point & is_wanted[program.columns.cell])
    if not len(column):
        return 0.0
    cell = program.columns.cell[column]
    least = program.cells.range(payoff.low[option, column], cell)[0].min()
    return float(program.cells.range(payoff.high[option, column], cell)[1].max() - least)


def _spread(program: Program, possible: Program, query: int, arms: Sequence[Expression]) -> float:
    """How far the ends in the cells of `possible` pass those in the same arm's seen cells of `program`."""
    spread = 0.0
    for sign in (1, -1):
        own, every = (_ends(each, query, sign, arms) for each in (program, possible))
        seen = own[own["is_seen"]].groupby("arm").agg({"least": "min", "most": "max"}).reindex(every["arm"])
        beyond = np.fmax(seen["least"].to_numpy() - every["least"], every["most"] - seen["most"].to_numpy())
        spread = max(spread, float(np.nanmax(beyond.to_numpy(), initial=0)))
    return spread


def _ends(program: Program, query: int, sign: int, arms: Sequence[Expression]) -> pd.DataFrame:
    """By cell: the range, over its rows, of the least that a payoff times a sign can be."""
    cells, payoff = program.cells, program.payoffs[query]
    option, column = np.nonzero(payoff.possible & program.columns.is_point)
    cell, lines = program.columns.cell[column], payoff.low if sign > 0 else -payoff.high
    least, most = cells.range(lines[option, column], cell)
    # A row's end is that of its cheapest column.
    ends = pd.DataFrame({"least": least, "most": most}).groupby(cell).min()
    return ends.assign(arm=cells.levels(arms)[0][ends.index], is_seen=cells.is_seen[ends.index])

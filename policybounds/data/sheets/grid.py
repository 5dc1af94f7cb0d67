"""The table within rows of cells, as a CSV file or a sheet has them: below titles, above notes, around empty rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from policybounds.data.sample import Need
from policybounds.data.sheets.cells import Cells
from policybounds.data.sheets.headers import locate
from policybounds.data.sheets.notes import without_notes
from policybounds.data.sheets.parsing import parse_columns
from policybounds.data.sheets.totals import refuse_totals
from policybounds.errors import DataError


@dataclass(frozen=True)
class Grid:
    """Every row of a CSV file or a sheet, titles and empty rows too, cut or padded to one width."""

    columns: Sequence[Cells]
    lengths: np.ndarray
    """How many cells each row had before that."""


def read_grid(grid: Grid, header_row: int, needs: Mapping[str, Need], commas_likely: bool = False) -> pd.DataFrame:
    """The needed columns, indexed by row number from 1. `commas_likely` says that decimal commas would be usual."""
    names = [cells.text(header_row) for cells in grid.columns]
    positions = locate(names, needs)
    is_filled = [pc.binary_length(cells.texts).to_numpy() > 0 for cells in grid.columns]
    occupied = [position for position, filled in enumerate(is_filled) if filled[header_row:].any()]

    # In a table of one column an empty row is a missing value, and no row can be told for a note.
    rows = np.arange(header_row + 1, len(grid.lengths))
    if len(occupied) > 1:
        has_more = np.logical_or.reduce([is_filled[position] for position in occupied[1:]])
        has_more |= grid.lengths > len(grid.columns)
        is_blank = ~has_more & ~is_filled[occupied[0]]
        is_skipped = is_blank | _repeats_header(grid, header_row)
        rows = rows[~is_skipped[header_row + 1 :]]
        body = without_notes(rows, grid.columns[occupied[0]], has_more=has_more, lengths=grid.lengths)
        _refuse_notes_with_values([grid.columns[position] for position in occupied], notes=rows[len(body) :], body=body)
        rows = body
        if all(need.reads_gaps for need in needs.values()):
            _refuse_empty_rows(rows, is_blank, is_filled, read=list(positions.values()))

    width = grid.lengths[header_row]
    _refuse_long_rows(grid, rows, width, is_filled_beyond=is_filled[width:])
    _refuse_cut_row(grid, rows, width)
    is_unbroken = len(rows) > 0 and rows[-1] - rows[0] + 1 == len(rows)
    index = pd.RangeIndex(rows[0] + 1, rows[-1] + 2) if is_unbroken else pd.Index(rows + 1)
    table = {position: grid.columns[position].take(rows) for position in occupied}
    # pandas and R number the rows, a row of sums too, in a column without a name.
    variables = [cells for position, cells in table.items() if names[position] or not cells.readings]
    refuse_totals(variables, index)
    # Footnotes that could not be told from observations may stand below a total.
    if len(occupied) > 1 and len(rows) and not has_more[rows[-1]]:
        body = np.arange(len(np.trim_zeros(has_more[rows], "b")))
        refuse_totals([cells.take(body) for cells in variables], index[body])
    return parse_columns({name: table[position] for name, position in positions.items()}, index, needs, commas_likely)


def _repeats_header(grid: Grid, header_row: int) -> np.ndarray:
    repeats = np.ones(len(grid.lengths), dtype=bool)
    repeats[header_row] = False
    for cells in grid.columns:
        if repeats.any():
            repeats &= pc.equal(cells.texts, cells.text(header_row)).to_numpy()
    return repeats


def _refuse_notes_with_values(columns: Sequence[Cells], notes: np.ndarray, body: np.ndarray) -> None:
    """Under a column of text, "Note: revised" with numbers beside it may be an observation with a comment."""
    first, *others = columns
    for row in notes:
        texts = [cells.text(row) for cells in others]
        has_number = any(Cells.of([text]).readings for text in texts)
        if all(texts) and has_number and not first.take(body).readings:
            raise DataError(
                f'Row {row + 1} starts with "{first.text(row)}", like a note, but has a value in every column. '
                "If it is a note, delete it. If it is an observation, move it up."
            )


def _refuse_empty_rows(rows: np.ndarray, is_blank: np.ndarray, is_filled: list[np.ndarray], read: list[int]) -> None:
    """Where gaps are nonresponse, an empty row within the table may be somebody who answered nothing.

    It is not if those who left a gap all have something in one column, such as an identifier.
    """
    empty = rows[0] + np.flatnonzero(is_blank[rows[0] : rows[-1]]) if len(rows) else rows
    has_gaps = not all(is_filled[position][rows].all() for position in read)
    if len(empty) and not (has_gaps and any(filled[rows].all() for filled in is_filled)):
        raise DataError(
            f"The table has empty rows ({len(empty):,}, from row {empty[0] + 1} on). The model reads gaps as "
            "nonresponse, so they may be people. If so, add a column that numbers the rows. If not, delete them."
        )


def _refuse_long_rows(grid: Grid, rows: np.ndarray, width: int, is_filled_beyond: list[np.ndarray]) -> None:
    """The values of a row that is longer than the header may have slid into the wrong columns."""
    is_long = np.logical_or.reduce([grid.lengths > len(grid.columns), *is_filled_beyond])
    long_rows = rows[is_long[rows]]
    if len(long_rows):
        row = long_rows[0]
        raise DataError(
            f"Row {row + 1} has {grid.lengths[row]} cells, but the header has {width}. "
            "If a value contains the separator, as 1,234 does, remove it or put the value in quotes."
        )


def _refuse_cut_row(grid: Grid, rows: np.ndarray, width: int) -> None:
    """Some programs leave out a row's last cells when they are empty. A short last row alone is a sign of a cut."""
    is_short = grid.lengths[rows] < width
    if len(rows) > 1 and is_short[-1] and not is_short[:-1].any():
        row = rows[-1]
        raise DataError(
            f'The last row, {row + 1}, starts with "{grid.columns[0].text(row)}" and has only {grid.lengths[row]} of '
            f"{width} cells, so the file may be cut short. If so, copy or save it again. If the row is an observation, "
            "add the separators that it lacks; if it is a note, put an empty row above it."
        )

"""The table within rows of cells, as a CSV file or a sheet has them: below titles, above notes, around empty rows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import pandas as pd

from policybounds.data.cells import parse_columns
from policybounds.data.headers import Header, locate
from policybounds.data.sample import Need
from policybounds.errors import DataError

Row = Sequence[Any]

_TOTAL = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt)\s*:?\s*", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d]{3}")


def read_grid(
    rows: Iterable[Row], header: Header, needs: Mapping[str, Need], commas_likely: bool = False
) -> pd.DataFrame:
    """The needed columns, indexed by row number from 1. `commas_likely` says that decimal commas would be usual."""
    if not header.width:
        raise DataError("The file is empty. Check that it is the right one.")
    numbered = islice(enumerate(rows, start=1), header.position, None)
    _, names = next(numbered)
    positions = locate(names, needs)
    cells: dict[str, list] = {name: [] for name in needs}
    appends = [(cells[name].append, position) for name, position in positions.items()]
    numbers = []
    row: Row = ()
    for number, row in _rectangular(_records(numbered, names), len(names)):
        numbers.append(number)
        for append, position in appends:
            append(row[position])
    first_cell = next((str(cell) for cell in row if cell != ""), "")
    if _TOTAL.fullmatch(first_cell):
        raise DataError(
            f'The last row, {numbers[-1]}, starts with "{first_cell.strip()}" and seems to add up the others. '
            "Delete it; if it is an observation, move it up."
        )
    return parse_columns(cells, pd.Index(numbers, dtype="int64"), needs, commas_likely)


def _records(rows: Iterable[tuple[int, Row]], names: Row) -> Iterator[tuple[int, Row]]:
    """Leave out empty rows, repeats of the header, and notes below the table."""
    if len(names) == 1:
        # In a table of one column an empty cell is a missing value, and no row can be told for a note.
        yield from ((number, row) for number, row in rows if row)
        return
    notes: list[tuple[int, Row]] = []
    after_gap = False
    for number, row in rows:
        if len(row) < 2 or row[1] == "" or row[1] == " ":
            rest_is_blank = _is_blank(row[1:])
            if rest_is_blank and _is_blank(row[:1]):
                after_gap = True
                continue
            if rest_is_blank and (after_gap or len(row) == 1) and _WORD.search(str(row[0])):
                notes.append((number, row))
                continue
        if notes:  # The table goes on, so they were rows with missing values.
            yield from notes
            notes = []
        after_gap = False
        if row != names:
            yield number, row


def _rectangular(rows: Iterable[tuple[int, Row]], width: int) -> Iterator[tuple[int, Row]]:
    """Fill short rows with blanks, and refuse long ones, whose values may have slid into the wrong columns."""
    allowed = None
    for number, row in rows:
        if allowed is None:  # Some programs end every row but the header with a separator.
            allowed = max(width, len(row))
        if len(row) < width:
            row = [*row, *[""] * (width - len(row))]
        elif len(row) > width and (len(row) > allowed or not _is_blank(row[width:])):
            raise DataError(
                f"Row {number} has {len(row)} cells, but the header has {width}. "
                "If a value contains the separator, as 1,234 does, remove it or put the value in quotes."
            )
        yield number, row


def _is_blank(cells: Row) -> bool:
    return not any(str(cell).strip() for cell in cells)

"""Refuse a row that adds up the others, which would count as one more, very large, observation."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from policybounds.data.sheets.cells import Cells
from policybounds.data.sheets.numerals import is_numeral
from policybounds.errors import DataError

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt)\s*:?", re.IGNORECASE)
# These may also be an observation's label, as "total hip" is. Such a label would mostly occur again.
_LIKELY_TOTAL = re.compile(rf"{_TOTAL.pattern}|overall|(?-i:All)|sum of .*|(.*\W)?totals?([^a-z].*)?", re.IGNORECASE)
# A few more summaries, such as a mean and a count, may follow the total.
_SUMMARY_ROWS = 4
# Rounding could explain any gap in a long column of small numbers. Printed tables are not rounded so coarsely.
_LARGEST_RELATIVE_GAP = 0.05
# Whoever added the column may have done so in single precision.
_ADDING_ERROR = 1e-6
_MOST_DECIMALS = 15
# With no label beside it, the 3 below 1 and 2 is too slight a coincidence.
_FEWEST_UNLABELLED_TERMS = 3


def refuse_totals(columns: Sequence[Cells], index: pd.Index) -> None:
    """`columns` are all those of the table, used or not: each one that is no sum clears the row."""
    if len(index) == 0:
        return
    last = len(index) - 1
    first_text = next(filter(None, (cells.text(last) for cells in columns)), "")
    if _TOTAL.fullmatch(first_text) or _holds_sums(columns, is_first=False):
        raise DataError(
            f'The last row, {index[last]}, starts with "{first_text}" and seems to add up the others. Delete it. '
            "If it is an observation, move it up, or read the file with pandas and pass the frame."
        )
    if _holds_sums(columns, is_first=True):
        raise DataError(
            f"The first row, {index[0]}, seems to add up the others. Delete it. "
            "If it is an observation, move it down, or read the file with pandas and pass the frame."
        )
    for row in (0, *range(len(index))[-_SUMMARY_ROWS:]):
        for cells in columns:
            if _LIKELY_TOTAL.fullmatch(cells.text(row)) and not _is_repeated(cells, row):
                raise DataError(
                    f'Row {index[row]} says "{cells.text(row)}" and seems to add up the others. Delete it. '
                    "If it is an observation, read the file with pandas and pass the frame."
                )


def _holds_sums(columns: Sequence[Cells], is_first: bool) -> bool:
    """Whether the first row does, or else the last."""
    row, step = (0, -1) if is_first else (len(columns[0]) - 1, 1)
    terms = 0
    labelled = []
    for cells in columns:
        # A row of sums has a label, or nothing, under names and under numbers that make no sense to add.
        if not _is_number(cells.take(np.array([row]))):
            labelled.append(cells)
            continue
        summed = [values[::step] for values in _readings(cells) if _ends_in_sum(values[::step])]
        if not summed:
            return False
        terms += _telling_terms(summed[0])
    if not labelled:
        return terms >= _FEWEST_UNLABELLED_TERMS
    is_a_cell_of_the_table = all(cells.is_written[row] and _is_repeated(cells, row) for cells in labelled)
    return terms > 0 and not is_a_cell_of_the_table


def _is_repeated(cells: Cells, row: int) -> bool:
    return pc.sum(pc.equal(cells.texts, cells.text(row))).as_py() > 1


def _is_number(cell: Cells) -> bool:
    return any(not pd.isna(values[0]) for values in cell.readings.values())


def _readings(cells: Cells) -> Iterator[np.ndarray]:
    """A column's numbers under each decimal mark. Gaps and stray words are left out, as a spreadsheet's SUM does."""
    if not cells.readings:
        is_number = is_numeral(cells.texts, mark=".") | is_numeral(cells.texts, mark=",")
        cells = cells.take(np.flatnonzero(is_number))
    for values in cells.readings.values():
        if values.dtype.kind != "i":
            values = values[~pd.isna(values)].astype(float, copy=False)
        yield values


def _ends_in_sum(values: np.ndarray) -> bool:
    """Whether the last value is the sum of the others, up to the rounding of printed numbers."""
    above = values[:-1]
    size = np.abs(above).sum(dtype=float)
    if not np.isfinite(size):
        return False
    gap = abs(above.sum(dtype=float) - values[-1])
    if gap <= _ADDING_ERROR * size:
        return True
    if gap > _LARGEST_RELATIVE_GAP * size:
        return False
    # Errors of rounding mostly cancel: a unit times the root of their number is 3.5 standard deviations of their sum.
    return gap <= np.sqrt(len(above)) * _last_digit(above) + _last_digit(values[-1:]) / 2


def _last_digit(values: np.ndarray) -> float:
    """The unit that `values` are rounded to: 1, 0.1, 0.01, ..."""
    for decimals in range(_MOST_DECIMALS):
        if (np.round(values, decimals) == values).all():
            return 10.0**-decimals
    return 0.0


def _telling_terms(values: np.ndarray) -> int:
    """How many values add up to the last; or 0 where ordinary data would often end so, as data of 0 and 1 do."""
    above = values[:-1]
    last = values[-1]
    terms = int(np.count_nonzero(above))
    if last == 0 or last in above or terms <= 1:
        return 0
    # Values of both signs may add up to something of their own size, and then rounding would allow many a match.
    stands_out = abs(last) > np.abs(above).max()
    is_exact = np.isclose(above.sum(dtype=float), last, rtol=_ADDING_ERROR, atol=0)
    if stands_out or is_exact:
        return terms
    return 0

"""Decide whether each column of a CSV file or a sheet holds numbers or labels, and which cells are missing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from policybounds.data.labels import read_labels
from policybounds.data.numerals import is_numeral, read_numerals
from policybounds.data.sample import Need
from policybounds.errors import DataError

# "None" is not among them: it is as likely to mean zero.
_MISSING = r"(?i:|na|n/a|nan|null|<na>|\.[a-z]?|#n/a|#null!|#div/0!|#value!|#num!|#ref!)"


@dataclass(frozen=True)
class _Distinct:
    """A column as its distinct cells, so that each spelling is parsed once."""

    codes: np.ndarray
    cells: np.ndarray
    texts: pd.Series
    """The cells that are text, stripped, indexed by their position in `cells`."""
    present: pd.Series
    """Those that would not mean "missing" among numbers."""
    readings: dict[str, np.ndarray]
    """Their values under each decimal mark that reads them all."""


def parse_columns(
    cells: Mapping[str, list], index: pd.Index, needs: Mapping[str, Need], commas_likely: bool
) -> pd.DataFrame:
    """Columns of numbers where every cell is a number or missing; otherwise columns of labels."""
    columns = {name: _distinct(column, needs[name]) for name, column in cells.items()}
    marks = {mark for column in columns.values() if len(column.readings) == 1 for mark in column.readings}
    parsed = {}
    for name, column in columns.items():
        if column.readings:
            values = _numbers(column, _choose_reading(name, column, marks, commas_likely, index))
        elif needs[name].numeric:
            raise _not_numbers(name, column, index)
        else:
            values = read_labels(name, column.cells)
        parsed[name] = pd.Series(values[column.codes], index=index, dtype=values.dtype)
    return pd.DataFrame(parsed, index=index)


def _distinct(column: list, need: Need) -> _Distinct:
    codes, cells = pd.factorize(np.array(column, dtype=object))
    is_text = np.array([isinstance(cell, str) for cell in cells], dtype=bool)
    texts = pd.Series(cells[is_text], index=np.flatnonzero(is_text), dtype="string[pyarrow]").str.strip()
    present = texts[~texts.str.fullmatch(_MISSING)]
    has_dates = not all(isinstance(cell, int | float) for cell in cells[~is_text])
    return _Distinct(codes, cells, texts, present, {} if has_dates else read_numerals(present, need.numeric))


def _choose_reading(name: str, column: _Distinct, marks: set[str], commas_likely: bool, index: pd.Index) -> np.ndarray:
    if len(column.readings) == 1:
        return next(iter(column.readings.values()))
    point, comma = column.readings["."], column.readings[","]
    differing = np.flatnonzero(point != comma)
    if not len(differing):
        return point
    # Other columns settle it. But a comma elsewhere may be a list, "1,2": too little to make 1.234 a thousand.
    commas_plausible = commas_likely or column.present.str.contains(",").any()
    if marks == {"."} or not (marks or commas_plausible):
        return point
    if marks == {","} and commas_plausible:
        return comma
    at = differing[0]
    low, high = sorted([point[at], comma[at]], key=abs)
    raise DataError(
        f'Column "{name}" is ambiguous: {_cell_and_row(column, column.present.index[at], index)} is {high:.10g} with a '
        f"thousands separator, or {low:.10g} with a decimal mark. Save the file without thousands separators and "
        "with commas between cells, or pass pd.read_csv(path, sep=..., decimal=..., thousands=...)."
    )


def _numbers(column: _Distinct, reading: np.ndarray) -> np.ndarray:
    if len(reading) == len(column.cells):
        return reading
    cells = column.cells.copy()
    cells[column.texts.index] = np.nan
    values = cells.astype(float)
    values[column.present.index] = reading
    # A sheet stores every number as a float.
    is_whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
    return values.astype(np.int64) if is_whole else values


def _not_numbers(name: str, column: _Distinct, index: pd.Index) -> DataError:
    by_point, by_comma = (is_numeral(column.present, mark) for mark in ".,")
    dates = [i for i, cell in enumerate(column.cells) if not isinstance(cell, str | int | float)]
    if words := [*column.present.index[~by_point & ~by_comma], *dates]:
        return DataError(
            f'Column "{name}" must hold numbers, but has text in {np.isin(column.codes, words).sum():,} of its rows, '
            f"such as {_cell_and_row(column, words[0], index)}. Write plain numbers, and leave missing ones empty."
        )
    one, other = (_cell_and_row(column, column.present.index[~fits][0], index) for fits in (by_comma, by_point))
    return DataError(f'Column "{name}" mixes decimal points and commas: {one}, but {other}. Use one of them.')


def _cell_and_row(column: _Distinct, code: int, index: pd.Index) -> str:
    return f'"{column.cells[code]}" in row {index[np.argmax(column.codes == code)]}'

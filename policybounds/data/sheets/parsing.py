"""Decide whether each column of a CSV file or a sheet holds numbers or labels, and by which decimal mark."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from policybounds.data.sample import Need
from policybounds.data.sheets.cells import Cells
from policybounds.data.sheets.labels import read_labels
from policybounds.data.sheets.numerals import is_numeral, merges_codes
from policybounds.errors import DataError


def parse_columns(
    columns: Mapping[str, Cells], index: pd.Index, needs: Mapping[str, Need], commas_likely: bool
) -> pd.DataFrame:
    """Columns of numbers where every cell is a number or missing; otherwise columns of labels."""
    numeric = {name: cells for name, cells in columns.items() if _holds_numbers(cells, needs[name])}
    marks = {mark for cells in numeric.values() if len(cells.readings) == 1 for mark in cells.readings}
    parsed = {}
    for name, cells in columns.items():
        if name in numeric:
            values = _choose_reading(name, cells, marks, commas_likely, index)
        elif needs[name].numeric:
            raise _not_numbers(name, cells, index)
        else:
            values = read_labels(name, cells.texts)
        parsed[name] = pd.Series(values, index=index, dtype=values.dtype, copy=False)
    return pd.DataFrame(parsed, index=index, copy=False)


def _holds_numbers(cells: Cells, need: Need) -> bool:
    if not cells.readings:
        return False
    return need.numeric or not merges_codes(cells.texts)


def _choose_reading(name: str, cells: Cells, marks: set[str], commas_likely: bool, index: pd.Index) -> np.ndarray:
    if len(cells.readings) == 1:
        return next(iter(cells.readings.values()))
    point = cells.readings["."]
    comma = cells.readings[","]
    if point is comma:
        return point
    differs = (point != comma) & cells.is_written
    if not differs.any():
        return point
    # Other columns settle it. But a comma elsewhere may be a list, "1,2": too little to make 1.234 a thousand.
    commas_plausible = commas_likely or pc.any(pc.match_substring(cells.written, ",")).as_py()
    if marks == {"."} or not (marks or commas_plausible):
        return point
    if marks == {","} and commas_plausible:
        return comma
    first = int(differs.argmax())
    low, high = sorted([point[first], comma[first]], key=abs)
    raise DataError(
        f'Column "{name}" is ambiguous: {_cell_and_row(cells, first, index)} is {high:.10g} with a '
        f"thousands separator, or {low:.10g} with a decimal mark. Save the file without thousands separators and "
        "with commas between cells, or pass pd.read_csv(path, sep=..., decimal=..., thousands=...)."
    )


def _not_numbers(name: str, cells: Cells, index: pd.Index) -> DataError:
    fails_by_point = cells.is_written & ~is_numeral(cells.texts, mark=".")
    fails_by_comma = cells.is_written & ~is_numeral(cells.texts, mark=",")
    words = np.flatnonzero(fails_by_point & fails_by_comma)
    if len(words):
        return DataError(
            f'Column "{name}" must hold numbers, but has text in {len(words):,} of its rows, '
            f"such as {_cell_and_row(cells, words[0], index)}. Write plain numbers, and leave missing ones empty."
        )
    with_point = _cell_and_row(cells, int(fails_by_comma.argmax()), index)
    with_comma = _cell_and_row(cells, int(fails_by_point.argmax()), index)
    return DataError(
        f'Column "{name}" mixes decimal points and commas: {with_point}, but {with_comma}. Use one of them.'
    )


def _cell_and_row(cells: Cells, position: int, index: pd.Index) -> str:
    return f'"{cells.text(position)}" in row {index[position]}'

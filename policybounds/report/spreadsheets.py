"""A frame as a CSV or Excel file, in which no label can run as a formula."""

import math
import os
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from policybounds.errors import DataError
from policybounds.report.tables import label_text, one_line, shows_index


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Save a frame, with its numbers unrounded and its labels as text.

    Parameters
    ----------
    frame : DataFrame
        Its index is written too, unless it is an unnamed RangeIndex.
    path : str or path
        Ends in ``.csv`` or ``.xlsx``. CSV has no types, so there a label that a spreadsheet would run as a
        formula gets a leading apostrophe.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     write_table(pd.DataFrame({"arm": ["=1+1"], "lower": [-0.25]}), f"{folder}/bounds.csv")
    ...     print(Path(folder, "bounds.csv").read_text())
    arm,lower
    '=1+1,-0.25
    """
    path = Path(path).expanduser()
    writer = {".csv": _write_csv, ".xlsx": _write_excel}.get(path.suffix.lower())
    if writer is None:
        raise DataError(f'"{path}" is of an unknown kind. End its name in .csv or .xlsx.')
    try:
        writer(_rows(frame), path)
    except OSError as error:
        raise DataError(
            f'"{path}" cannot be written: {error.strerror}. Create its folder, or close it in other programs.'
        ) from error


def _rows(frame: pd.DataFrame) -> list[list[object]]:
    levels = range(frame.index.nlevels if shows_index(frame) else 0)
    names = [*(frame.index.names[level] for level in levels), *frame.columns]
    columns = [*(frame.index.get_level_values(level) for level in levels), *(column for _, column in frame.items())]
    return [[label_text(name) for name in names], *([*map(_value, row)] for row in zip(*columns, strict=True))]


def _value(cell: object) -> object:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    if isinstance(cell, np.number | np.bool_):
        return cell.item()
    return cell if isinstance(cell, Real) else one_line(str(cell))


def _write_csv(rows: list[list[object]], path: Path) -> None:
    table = pd.DataFrame([[_defused(cell) for cell in row] for row in rows], dtype=object)
    text = table.to_csv(header=False, index=False, lineterminator="\n")
    # Excel needs the byte-order mark to read anything but ASCII, and some other programs trip on it.
    path.write_text(text, encoding="ascii" if text.isascii() else "utf-8-sig")


def _defused(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _write_excel(rows: list[list[object]], path: Path) -> None:
    from openpyxl import Workbook

    workbook = Workbook()
    sheet = workbook.active
    for number, row in enumerate(rows, start=1):
        for column, value in enumerate(row, start=1):
            # A sheet has no infinity, and would show an empty cell.
            cell = sheet.cell(number, column, str(value) if value in (math.inf, -math.inf) else value)
            if isinstance(cell.value, str):
                cell.data_type = "s"
                cell.quotePrefix = True  # so that it stays text when someone edits it
    workbook.save(path)

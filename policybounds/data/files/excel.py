"""Excel and OpenDocument workbooks."""

from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from policybounds.data.files.formulas import uncomputed_formulas
from policybounds.data.sample import Need
from policybounds.data.sheets.cells import Cells
from policybounds.data.sheets.grid import Grid, read_grid
from policybounds.data.sheets.headers import SEARCHED_ROWS, find_header, locate, require_header
from policybounds.errors import DataError


def read_excel(path: Path, needs: Mapping[str, Need]) -> pd.DataFrame:
    """Read the visible sheet that has the needed columns."""
    sheets = _visible_sheets(path)
    headers = {name: find_header(rows[:SEARCHED_ROWS], needs) for name, rows in sheets.items()}
    complete = [name for name, header in headers.items() if needs and header.matches == len(needs)]
    if len(complete) > 1:
        raise DataError(
            f'The sheets "{complete[0]}" and "{complete[1]}" both have the columns that are needed. '
            f'Choose one: pass pd.read_excel(path, sheet_name="{complete[0]}").'
        )
    name = max(headers, key=lambda name: (headers[name].matches, headers[name].width))
    header = require_header(headers[name])
    rows = sheets[name]

    needed = {position: name for name, position in locate(rows[header.position], needs).items()}
    for row, column in uncomputed_formulas(path, name, rows):
        if row > header.position and column in needed:
            raise DataError(
                f'Column "{needed[column]}" has a formula in row {row + 1} whose value was never computed. '
                "Open the workbook in Excel or LibreOffice, recalculate it, and save it."
            )
        _mark_missing(rows, row, column)

    columns = [Cells.of(column) for column in zip_longest(*rows)]
    grid = Grid(columns=columns, lengths=np.full(len(rows), len(columns)))
    return read_grid(grid, header.position, needs)


def _visible_sheets(path: Path) -> dict[str, list[list[Any]]]:
    """Each sheet's rows. An empty cell is None, and every error is "#N/A"."""
    from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

    sheets = {}
    with CalamineWorkbook.from_path(path) as workbook:
        for metadata in workbook.sheets_metadata:
            if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
                sheets[metadata.name] = [
                    ["#N/A" if isinstance(cell, CellError) else cell for cell in row] for row in rows
                ]
    return sheets


def _mark_missing(rows: list[list[Any]], row: int, column: int) -> None:
    """Keep a row from passing for an empty one. The cell may lie beyond the last that has a value."""
    while len(rows) <= row:
        rows.append([])
    while len(rows[row]) <= column:
        rows[row].append(None)
    rows[row][column] = "#N/A"

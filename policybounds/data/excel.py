"""Excel and OpenDocument workbooks."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from policybounds.data.grid import read_grid
from policybounds.data.headers import SEARCHED_ROWS, find_header
from policybounds.data.sample import Need
from policybounds.errors import DataError


def read_excel(path: Path, needs: Mapping[str, Need]) -> pd.DataFrame:
    """Read the visible sheet that has the needed columns."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as workbook:
        sheets = {
            sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(skip_empty_area=False)
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
    headers = {name: find_header(rows[:SEARCHED_ROWS], needs) for name, rows in sheets.items()}
    complete = [name for name, header in headers.items() if needs and header.matches == len(needs)]
    if len(complete) > 1:
        raise DataError(
            f'The sheets "{complete[0]}" and "{complete[1]}" both have the columns that are needed. '
            f'Choose one: pass pd.read_excel(path, sheet_name="{complete[0]}").'
        )
    name = max(headers, key=lambda name: (headers[name].matches, headers[name].width))
    return read_grid(sheets[name], headers[name], needs)

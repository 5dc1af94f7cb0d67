"""Formulas that a program wrote into a workbook and no spreadsheet has computed. Readers see an empty cell, or 0."""

import re
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import ZipFile

_FORMULA = re.compile(rb"[<:]f[ />]")
_FORMULA_WITHOUT_VALUE = re.compile(rb"(?:[/:]f>|[<:]f\b[^<>]*/>)\s*+<(?!(?:\w+:)?v(?: [^>/]*)?>[^<])")
# A spreadsheet drops this request from the workbook once it has computed the formulas.
_ASKS_TO_COMPUTE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


def uncomputed_formulas(path: Path, sheet: str, rows: list[list[Any]]) -> list[tuple[int, int]]:
    """The row and column, from 0, of each such formula in a sheet whose values are `rows`."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return []
    with ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if name.endswith(".xml")]
        asks_to_compute = any(_ASKS_TO_COMPUTE.search(archive.read(name)) for name in parts if "workbook" in name)
        sign = _FORMULA if asks_to_compute else _FORMULA_WITHOUT_VALUE
        # Only openpyxl tells where formulas are, and it is slow, so most workbooks are cleared without it.
        if not any(sign.search(archive.read(name)) for name in parts if "worksheets" in name):
            return []

    uncomputed = []
    for row, column in _formula_cells(path, sheet):
        value = None
        if row < len(rows) and column < len(rows[row]):
            value = rows[row][column]
        # XlsxWriter, which pandas may write with, stores 0 in place of the value.
        if value is None or (asks_to_compute and value == 0):
            uncomputed.append((row, column))
    return uncomputed


def _formula_cells(path: Path, sheet: str) -> list[tuple[int, int]]:
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True)) as workbook:
        worksheet = workbook[sheet]
        worksheet.reset_dimensions()  # some programs state a wrong size, at which reading would stop
        return [(cell.row - 1, cell.column - 1) for row in worksheet.rows for cell in row if cell.data_type == "f"]

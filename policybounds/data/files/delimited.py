"""CSV and TSV files, with whatever separator and encoding they were saved in."""

import csv
import gzip
import io
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from policybounds.data.files.quotes import checked_quotes
from policybounds.data.sample import Need
from policybounds.data.sheets.cells import Cells
from policybounds.data.sheets.characters import trimmed
from policybounds.data.sheets.grid import Grid, read_grid
from policybounds.data.sheets.headers import SEARCHED_ROWS, find_header, require_header
from policybounds.errors import DataError

# The first wins a tie, as in a file of one column, where a comma can only be part of a value.
_SEPARATORS = "\t,;|"
_SEARCHED_CHARACTERS = 1_000_000


def read_delimited(path: Path, needs: Mapping[str, Need]) -> pd.DataFrame:
    """Read a file by the separator under which its header shows the most of the needed names."""
    text = _read_text(path)
    first_rows = {separator: _first_rows(text, separator) for separator in _SEPARATORS}
    headers = {separator: find_header(rows, needs) for separator, rows in first_rows.items()}
    separator = max(headers, key=lambda separator: (headers[separator].matches, headers[separator].width))
    header = require_header(headers[separator])

    # Some programs end every row but the header with a separator, so the first row below it has a say.
    filled_rows = [row for row in first_rows[separator][header.position :] if "".join(row).strip()]
    width = max(len(row) for row in filled_rows[:2])
    grid = _split(checked_quotes(text, separator), separator, width)
    return read_grid(grid, header.position, needs, commas_likely=separator == ";")


def _read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    content = path.read_bytes()
    if path.suffix.lower() == ".gz":
        content = gzip.decompress(content)
    if not content:
        return ""
    # It goes by the byte-order mark, then by this order. Statistical detectors misread the few accents in a
    # table of digits, even in valid UTF-8.
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise DataError("This is not text in a known encoding. Save it as CSV UTF-8, or give the file its true ending.")
    # Files that were joined end to end have a byte-order mark before each header.
    return text.replace("\N{BYTE ORDER MARK}", "")


def _first_rows(text: str, separator: str) -> list[list[str]]:
    lines = io.StringIO(text[:_SEARCHED_CHARACTERS], newline="")
    rows = []
    # A wrong separator can make one cell of everything. With the right one, checked_quotes reports the fault.
    with suppress(csv.Error):
        for row in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), SEARCHED_ROWS):
            rows.append(row)
    return rows


def _split(text: str, separator: str, width: int) -> Grid:
    """Every row's cells, as text: Arrow's own types would merge the codes 01 and 1, and long codes too."""
    from pyarrow import csv as arrow_csv

    # Arrow takes only the rows that have `width` cells. The others, such as titles, are set aside by position.
    uneven: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    names = [str(position) for position in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(text.encode()),
        read_options=arrow_csv.ReadOptions(column_names=names, use_threads=False),  # threads lose the rows' numbers
        parse_options=arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        convert_options=arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    lengths = np.full(table.num_rows + len(uneven), width)
    if uneven:
        rows = list(csv.reader(uneven.values(), delimiter=separator))
        for position, row in zip(uneven, rows, strict=True):
            if "".join(row).strip():
                lengths[position] = len(row)
        table = _insert(table, rows, positions=list(uneven))
    return Grid(columns=[Cells(trimmed(column)) for column in table.columns], lengths=lengths)


def _insert(table: pa.Table, rows: list[list[str]], positions: list[int]) -> pa.Table:
    """`table` with `rows`, cut or padded to its width, at `positions`."""
    padded = [row + [""] * table.num_columns for row in rows]
    inserted = pa.table({name: [row[position] for row in padded] for position, name in enumerate(table.column_names)})
    is_inserted = np.zeros(table.num_rows + len(rows), dtype=bool)
    is_inserted[positions] = True
    order = np.empty(len(is_inserted), dtype=np.int64)
    order[~is_inserted] = np.arange(table.num_rows)
    order[is_inserted] = table.num_rows + np.arange(len(rows))
    return pa.concat_tables([table, inserted]).take(order)

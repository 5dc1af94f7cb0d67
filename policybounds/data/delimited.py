"""CSV and TSV files, with whatever separator and encoding they were saved in."""

import csv
import gzip
import io
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import pandas as pd

from policybounds.data.grid import read_grid
from policybounds.data.headers import SEARCHED_ROWS, find_header
from policybounds.data.sample import Need
from policybounds.errors import DataError

# The first wins a tie, as in a file of one column, where a comma can only be part of a value.
_SEPARATORS = "\t,;|"
_SEARCHED_CHARACTERS = 1_000_000


def read_delimited(path: Path, needs: Mapping[str, Need]) -> pd.DataFrame:
    """Read a file by the separator under which its header shows the most of the needed names."""
    text = _decode(gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes())
    headers = {separator: find_header(_first_rows(text, separator), needs) for separator in _SEPARATORS}
    separator = max(headers, key=lambda separator: (headers[separator].matches, headers[separator].width))
    return read_grid(_rows(text, separator), headers[separator], needs, commas_likely=separator == ";")


def _decode(content: bytes) -> str:
    from bs4 import UnicodeDammit

    # It goes by the byte-order mark, then by this order. Statistical detectors misread the few accents in a
    # table of digits, even in valid UTF-8.
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup if content else ""
    if text is None or "\0" in text:
        raise DataError("This is not text in a known encoding. Save it as CSV UTF-8, or give the file its true ending.")
    return text


def _first_rows(text: str, separator: str) -> list[list[str]]:
    lines = io.StringIO(text[:_SEARCHED_CHARACTERS], newline="")
    rows = []
    try:
        for row in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), SEARCHED_ROWS):
            rows.append(row)
    except csv.Error:
        pass  # A wrong separator can make one cell of everything. With the right one, _rows reports the fault.
    return rows


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    # Without strict, a stray quote would swallow the rows after it in silence.
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    done = 0
    try:
        for row in reader:
            done += 1
            yield row
    except csv.Error as error:
        raise DataError(
            f"Row {done + 1} has a quotation mark that does not close at the end of its cell ({error}). "
            'Remove it, or write a quotation mark inside a quoted cell as "".'
        ) from error

"""Find the header among a file's first rows, and the needed columns among a table's names."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from policybounds.data.sheets.cells import cell_text
from policybounds.errors import DataError, did_you_mean

SEARCHED_ROWS = 200


class Header(NamedTuple):
    """A row that may be the header. The greater of two is the likelier."""

    matches: int
    width: int
    position: int


def find_header(rows: Sequence[Sequence[object]], wanted: Collection[str]) -> Header:
    """The first row that has the most of the `wanted` names, and among those the most cells."""
    keys = {_loose(name) for name in wanted}
    best, widest = Header(0, 0, 0), 0
    for position, row in enumerate(rows):
        cells = [_loose(cell) for cell in row if cell_text(cell)]
        matches = len(keys.intersection(cells))
        # Below a row as wide as itself, a lone match is a label in the data: "treated" under "arm".
        if matches == 1 and 1 < len(cells) <= widest:
            matches = 0
        if (matches, len(cells)) > (best.matches, best.width):
            best = Header(matches, len(cells), position)
        widest = max(widest, len(cells))
        if keys and best.matches == len(keys) > 1:
            break
    return best


def require_header(header: Header) -> Header:
    if not header.width:
        raise DataError("The file is empty. Check that it is the right one.")
    return header


def locate(names: Sequence[object], wanted: Collection[str]) -> dict[str, int]:
    """The position of each wanted column among a file's names: spelt exactly, or else up to case and spaces."""
    texts = [cell_text(name) for name in names]
    keys = [_loose(text) for text in texts]
    positions: dict[str, int] = {}
    for name in wanted:
        key = _loose(name)
        found = [i for i, text in enumerate(texts) if text == name] or [
            i for i, text in enumerate(texts) if keys[i] == key and text not in wanted and i not in positions.values()
        ]
        if not found:
            raise DataError(f'The file has no column "{name}". {did_you_mean(name, filter(None, texts))}')
        if len(found) > 1:
            spellings = " and ".join(f'"{texts[i]}" (column {i + 1})' for i in found)
            raise DataError(f'The file has {len(found)} columns named "{name}": {spellings}. Rename all but one.')
        positions[name] = found[0]
    return positions


def select(frame: pd.DataFrame, name: str) -> pd.Series:
    """The one column of a frame that has exactly this name."""
    if name not in frame.columns:
        if name in frame.index.names:
            raise DataError(f'"{name}" is the index of the data, not a column. Pass data.reset_index().')
        raise DataError(f'The data have no column "{name}". {did_you_mean(name, frame.columns)}')
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        if frame.columns.nlevels > 1:
            raise DataError(f'The columns have several levels of names, and "{name}" heads a group. Flatten them.')
        raise DataError(f'The data have {column.shape[1]} columns named "{name}". Rename or drop all but one.')
    return column


def _loose(name: object) -> str:
    folded = unicodedata.normalize("NFKC", cell_text(name)).casefold()
    words = re.sub(r"[\s_]+|(?<=[^\W\d])[-.](?=[^\W\d])", " ", folded)
    # A space between digits stays, since x1_1 is not x11.
    return re.sub(r"(?<!\d) | (?!\d)", "", words)

"""Tell the notes below a table from its last observations. In doubt a row is an observation, so that none is lost."""

import re

import numpy as np
import pyarrow.compute as pc

from policybounds.data.sheets.cells import Cells

_HEADING = re.compile(r"(sources?|notes?|quellen?)\s*:", re.IGNORECASE)
_FOOTNOTE = re.compile(r"[*#†]+\s")
_WORD = re.compile(r"[^\W\d]{3}")


def without_notes(rows: np.ndarray, first_column: Cells, has_more: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`rows` less the notes at their end.

    For each row of the file, `has_more` says whether it has text beyond `first_column`, and `lengths` counts its cells.
    """
    end = len(rows)
    while end > 1:
        text = first_column.text(rows[end - 1])
        is_lone_text = not has_more[rows[end - 1]] and _WORD.search(text)
        if not is_lone_text and not _HEADING.match(text):
            break
        end -= 1
    if end == len(rows):
        return rows

    above = first_column.take(rows[:end])
    for position in range(end, len(rows)):
        row = rows[position]
        text = first_column.text(row)
        if _is_like_a_value(text, above):
            continue
        is_marked = _HEADING.match(text) or _FOOTNOTE.match(text)
        follows_gap = row > rows[position - 1] + 1
        is_text_below_numbers = lengths[row] == 1 and above.readings
        if is_marked or is_text_below_numbers or (follows_gap and _is_longer_than_labels(text, above)):
            return rows[:position]
    return rows


def _is_longer_than_labels(text: str, above: Cells) -> bool:
    """Whether `text` has more words than the column's labels, if it has any."""
    if above.readings:
        return True
    return len(text.split()) > pc.max(pc.count_substring(above.texts, " ")).as_py() + 1


def _is_like_a_value(text: str, above: Cells) -> bool:
    """Whether `text` may be a value of the column, whole or cut short."""
    if Cells.of([text]).readings:
        return True
    heading = _HEADING.match(text)
    start = heading[0] if heading else text
    return pc.any(pc.starts_with(above.texts, start)).as_py()

"""Quotation marks in CSV text. Arrow takes any, so a stray one would swallow the rows after it in silence."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from policybounds.errors import DataError

_QUOTED = '"[^"]*(?:""[^"]*)*"'


def checked_quotes(text: str, separator: str) -> str:
    """`text` without the spaces before its quoted cells, which would hide the quotes from Arrow."""
    if '"' not in text:
        return text
    ends = f"{separator}\r\n"
    cell = f' *(?:{_QUOTED} *|[^ "{ends}][^{ends}]*)?'
    # Arrow's patterns run through a large file many times faster than Python's.
    whole_text = pa.scalar(text, type=pa.large_string())
    if not pc.match_substring_regex(whole_text, f"^{cell}(?:[{ends}]{cell})*$").as_py():
        raise DataError(
            f"Row {_first_faulty_row(text, cell, separator)} has a quotation mark that does not close at the end of "
            'its cell. Remove it, or write a quotation mark inside a quoted cell as "".'
        )
    if ' "' not in text:
        return text
    return re.sub(f"(^|[{ends}]) *({_QUOTED})", r"\1\2", text)


def _first_faulty_row(text: str, cell: str, separator: str) -> int:
    sound_row = re.compile(f"{cell}(?:[{separator}]{cell})*(?:\r\n|\r|\n)")
    number = 1
    start = 0
    while found := sound_row.match(text, start):
        number += 1
        start = found.end()
    return number

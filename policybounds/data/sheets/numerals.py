"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, TRUE; and the ways to write that one is missing."""

import re
import string
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from policybounds.data.precision import EXACT_BELOW
from policybounds.data.sheets.characters import may_contain

SHEET_ERRORS = ("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#SPILL!", "#CALC!")
FIRST_CELLS = 100
"""Most wrong readings fail within this many cells, which spares trying them on millions."""


# In lower case. "none" is not among them: it is as likely to mean zero.
_MISSING = [
    *["", "na", "n/a", "nan", "null", "<na>", "."],
    *[f".{letter}" for letter in string.ascii_lowercase],
    *[error.lower() for error in SHEET_ERRORS],
]
_OTHER_MARK = {".": ",", ",": "."}
_SPACES_IN_NUMBERS = " \u00a0\u202f'’"
_WHOLE_NUMBER = re.compile(r"([-+]?[0-9]+)(\.0*)?")


def is_missing(texts: pa.ChunkedArray) -> np.ndarray:
    """Which of `texts` mean "missing" among numbers."""
    # Looking a cell up is slow, and most are ruled out at a glance.
    is_short = pc.binary_length(texts).to_numpy() <= max(map(len, _MISSING))
    missing = is_short & ~pc.ascii_is_decimal(texts).to_numpy()
    candidates = texts if missing.all() else texts.filter(missing)
    spellings = candidates.unique()
    marks = spellings.filter(pc.is_in(pc.ascii_lower(spellings), value_set=pa.array(_MISSING)))
    missing[missing] = pc.is_in(candidates, value_set=marks).to_numpy() if len(marks) else False
    return missing


def is_numeral(texts: pa.ChunkedArray, mark: str) -> np.ndarray:
    """Which of `texts` are numbers when `mark` is the decimal mark."""
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_group_marks(mark)}[0-9]{{3}})+)"
    decimal = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+−]?[0-9]+)?"
    pattern = f"^(?:[-+−]?(?:{decimal}|inf|infinity)|true|false)$"
    return pc.match_substring_regex(texts, pattern, ignore_case=True).to_numpy()


def read_numerals(texts: pa.ChunkedArray) -> dict[str, np.ndarray]:
    """The values of `texts` under each decimal mark, "." or ",", that makes numbers of them all.

    They are integers if all are written as such, and Python objects if some have too many digits for a float.
    """
    if _are_digits(texts):
        with suppress(pa.ArrowInvalid):  # too long for 64 bits, or with a plus sign
            return dict.fromkeys(".,", texts.cast(pa.int64()).to_numpy())
    readings = {}
    encoded = None
    for mark in ".,":
        if not is_numeral(texts[:FIRST_CELLS], mark).all():
            continue
        if (values := _read_plain(texts, mark)) is not None:
            readings[mark] = values
            continue
        if encoded is None:
            encoded = texts.combine_chunks().dictionary_encode()
        spellings = pa.chunked_array([encoded.dictionary])
        if is_numeral(spellings, mark).all():
            readings[mark] = _parse(_plain(spellings, mark))[np.asarray(encoded.indices)]
            if not may_contain(spellings, ".") and not may_contain(spellings, ","):
                return dict.fromkeys(".,", readings[mark])
    return readings


def merges_codes(texts: pa.ChunkedArray) -> bool:
    """Whether strings of digits that differ, such as the codes 01 and 1, would become one number."""
    may_be_padded = pc.and_(pc.ascii_is_decimal(texts), pc.greater(pc.binary_length(texts), 1))
    if not pc.any(pc.starts_with(texts.filter(may_be_padded), "0")).as_py():
        return False
    codes = texts.filter(pc.ascii_is_decimal(texts)).unique()
    return len(pc.ascii_ltrim(codes, "0").unique()) < len(codes)


def _read_plain(texts: pa.ChunkedArray, mark: str) -> np.ndarray | None:
    """Arrow reads plain numbers, and refuses all others, many times faster than a pattern can check them."""
    if len(texts) > FIRST_CELLS and _read_plain(texts[:FIRST_CELLS], mark) is None:
        return None
    with suppress(pa.ArrowInvalid):
        if mark == ".":
            return _parse(texts)
        if not may_contain(texts, "."):
            return _parse(pc.replace_substring(texts, ",", "."))
    return None


def _plain(numerals: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Numerals as a program would write them."""
    plain = pc.replace_substring_regex(pc.ascii_lower(numerals), _group_marks(mark), "")
    for written, meant in {",": ".", "−": "-", "true": "1", "false": "0"}.items():
        plain = pc.replace_substring(plain, written, meant)
    return plain


def _parse(plain: pa.ChunkedArray) -> np.ndarray:
    # Arrow rounds correctly, where pd.to_numeric can be off in the last digit.
    values = plain.cast(pa.float64()).to_numpy()
    is_large = np.abs(values) >= EXACT_BELOW
    if is_large.any():
        values = values.astype(object)
        for position, text in zip(np.flatnonzero(is_large), plain.filter(is_large).to_pylist(), strict=True):
            if whole := _WHOLE_NUMBER.fullmatch(text):
                values[position] = int(whole[1])
        return values
    if _are_digits(plain):
        return values.astype(np.int64)
    return values


def _are_digits(texts: pa.ChunkedArray) -> bool:
    for part in (texts[:FIRST_CELLS], texts):
        is_digits = pc.ascii_is_decimal(pc.ascii_ltrim(part, "+-"))
        if not pc.all(is_digits, min_count=0).as_py():
            return False
    return True


def _group_marks(mark: str) -> str:
    return f"[{_OTHER_MARK[mark]}{_SPACES_IN_NUMBERS}]"

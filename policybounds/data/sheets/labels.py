"""Labels as a file has them, and checks that they mean what they say."""

import re
import unicodedata
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from policybounds.data.sheets.numerals import SHEET_ERRORS
from policybounds.errors import DataError

_MISSING_OR_LABEL = {"NA", "N/A", "NaN", "nan", "NULL", "<NA>", "."}

# Signs such as + < % * # are not here, and neither is a dash at a label's end, as in the grade A-.
_MARK = "[.,;:!?'\"‘’“”()]"
_DASH = "[-‐–—/]"
_LETTER = r"[^\W\d]"
_IDLE_PUNCTUATION = re.compile(
    rf"""(?=[\W_]) (?:
        (?<!\d)[\s_]+ | [\s_]+(?![\d\s_])           # a space, unless it parts two numbers
      | (?<!\d){_MARK}(?!\d) | {_MARK}(?!\s*\d)     # a mark, unless it starts a number or parts two: .5 or 1, 2
      | (?<={_LETTER}){_DASH}(?=\s*{_LETTER})       # a dash between words: north-east
      | (?<=\s){_DASH}(?=\s+{_LETTER})              # or north - east
    )""",
    re.VERBOSE,
)


def read_labels(name: str, texts: pa.ChunkedArray) -> pd.Categorical:
    """Each cell as a label, or as missing where it is empty or a sheet's error."""
    encoded = texts.combine_chunks().dictionary_encode()
    labels = pd.Series(encoded.dictionary, dtype="string[pyarrow]")
    if not pc.all(pc.string_is_ascii(encoded.dictionary)).as_py():
        labels = labels.map(_normalized)
    if doubtful := sorted(labels[labels.isin(_MISSING_OR_LABEL)]):
        warnings.warn(
            f'Column "{name}" holds text, so "{doubtful[0]}" is read as a label. If it means missing, empty those '
            "cells, or pass pd.read_csv(path).",
            stacklevel=2,
        )
    codes, categories = pd.factorize(labels.mask(labels.isin(["", *SHEET_ERRORS])), sort=True)
    return pd.Categorical.from_codes(codes[np.asarray(encoded.indices)], categories=categories)


def refuse_lookalikes(name: str, labels: Sequence[str]) -> None:
    """Refuse labels that differ only in case or punctuation: a model that names one would miss the other's rows."""
    seen: dict[str, str] = {}
    for label in _sharing_letters(labels):
        key = _IDLE_PUNCTUATION.sub("", _folded(label)) or label
        if seen.setdefault(key, label) != label:
            raise DataError(
                f'Column "{name}" has both "{seen[key]}" and "{label}", which differ only in case or punctuation. '
                "If they mean the same, spell them alike. If not, rename one, or read the file with pandas and pass "
                "the frame."
            )


def _sharing_letters(labels: Sequence[str]) -> list[str]:
    """The labels whose letters and digits are also those of another. Arrow finds them among millions."""
    texts = pa.array(labels, type=pa.large_string())
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pa.array(map(_folded, labels), type=pa.large_string())
    letters = pc.replace_substring_regex(pc.ascii_lower(texts), r"[^\pL\pN]+", "")
    group = np.asarray(letters.dictionary_encode().indices)
    return [labels[position] for position in np.flatnonzero(np.bincount(group)[group] > 1).tolist()]


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()


def _normalized(text: str) -> str:
    # A no-break space, or an é stored as two characters, looks like the label in a model and would not equal it.
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")

"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, TRUE."""

import numpy as np
import pandas as pd

_SPACES_IN_NUMBERS = " \u00a0\u202f'’"


def read_numerals(texts: pd.Series, must_be_numbers: bool) -> dict[str, np.ndarray]:
    """The values of `texts` under each decimal mark, "." or ",", that makes numbers of them all."""
    plain = _plain(texts)
    readings = {mark: _values(plain, mark) for mark in ".," if plain.str.fullmatch(_pattern(mark)).all()}
    if not must_be_numbers and any(_merges_names(plain, values) for values in readings.values()):
        return {}
    return readings


def is_numeral(texts: pd.Series, mark: str) -> np.ndarray:
    """Which of `texts` are numbers when `mark` is the decimal mark."""
    return _plain(texts).str.fullmatch(_pattern(mark)).to_numpy(dtype=bool)


def _plain(texts: pd.Series) -> pd.Series:
    lower = texts.str.lower().str.replace("−", "-").str.removeprefix("+")
    return lower.mask(lower == "true", "1").mask(lower == "false", "0")


def _group_marks(mark: str) -> str:
    return f"[{',' if mark == '.' else '.'}{_SPACES_IN_NUMBERS}]"


def _pattern(mark: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_group_marks(mark)}[0-9]{{3}})+)"
    return f"(?:-?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity))"


def _values(plain: pd.Series, mark: str) -> np.ndarray:
    digits = plain.str.replace(_group_marks(mark), "", regex=True).str.replace(",", ".")
    is_whole = digits.str.fullmatch("-?[0-9]{1,18}").all()
    # Arrow rounds correctly, where pd.to_numeric can be off in the last digit.
    return digits.astype("int64[pyarrow]" if is_whole else "double[pyarrow]").to_numpy(np.int64 if is_whole else float)


def _merges_names(plain: pd.Series, values: np.ndarray) -> bool:
    """Whether strings of digits that differ, such as the codes 01 and 1, would become one number."""
    is_digits = plain.str.isdigit().to_numpy(dtype=bool)
    return plain[is_digits].nunique() > len(np.unique(values[is_digits]))

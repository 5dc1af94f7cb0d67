"""One pandas column, of any dtype, to numbers. A missing value becomes NaN."""

from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from policybounds.data.messages import name_rows
from policybounds.data.sample import Column
from policybounds.errors import DataError

_NUMBERS = (Real, Decimal, np.bool_)


def to_column(name: str, series: pd.Series, numeric: bool) -> Column:
    """Convert `series`, without a copy where it already holds plain numbers."""
    if series.dtype.kind in "biuf":
        return Column(_numbers(series))
    codes, levels = _factorize(name, series)
    is_number = [isinstance(level, _NUMBERS) for level in levels]
    if all(is_number):
        return Column(_decode(codes, _level_numbers(levels)))
    if numeric:
        raise _not_numbers(name, series, codes, levels, is_number)
    # Levels that print alike, such as 1 and "1", must share a code: a model can name them only by label.
    texts = [str(level) for level in levels]
    labels = list(dict.fromkeys(texts)) if isinstance(series.dtype, pd.CategoricalDtype) else sorted(set(texts))
    code_of = {label: code for code, label in enumerate(labels)}
    values = _decode(codes, np.array([code_of[text] for text in texts]))
    return Column(values, dict(enumerate(labels)), is_text=True)


def _numbers(series: pd.Series) -> np.ndarray:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        values = series.to_numpy()
    elif series.hasnans:
        values = series.to_numpy(dtype=float, na_value=np.nan)
    else:
        values = series.to_numpy(dtype=getattr(dtype, "numpy_dtype", None))
    if values.dtype.kind == "b":
        return values.astype(np.int64)
    # The array may be the user's own memory.
    view = values.view()
    view.flags.writeable = False
    return view


def _factorize(name: str, series: pd.Series) -> tuple[np.ndarray, list]:
    """Each row's position among the distinct values, or -1 where it is missing; and those values."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.codes, series.array.categories.tolist()
    try:
        codes, levels = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise DataError(
            f'Column "{name}" holds lists or other containers. Give each of their elements a column of its own.'
        ) from error
    return codes, levels.tolist()


def _level_numbers(levels: list) -> np.ndarray:
    numbers = np.array(levels)
    if numbers.dtype.kind in "iuf":
        return numbers
    return numbers.astype(np.int64 if numbers.dtype.kind == "b" else float)


def _decode(codes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    if len(codes) and codes.min() < 0:
        numbers = np.append(numbers.astype(float), np.nan)
    return numbers[codes]


def _not_numbers(name: str, series: pd.Series, codes: np.ndarray, levels: list, is_number: list[bool]) -> DataError:
    # Among numbers stored as text, the stray word is the one to show.
    words = pd.to_numeric(pd.Series([str(level) for level in levels]), errors="coerce").isna().to_numpy()
    wrong = np.append(words & ~np.array(is_number), False)[codes]
    if not wrong.any():
        return DataError(
            f'Column "{name}" must hold numbers, but they are stored as text. '
            f'Convert it: data["{name}"] = pd.to_numeric(data["{name}"]).'
        )
    return DataError(
        f'Column "{name}" must hold numbers, but has text such as "{levels[codes[wrong.argmax()]]}" in '
        f"{name_rows(series.index, wrong)}. Recode it as numbers, or as missing values."
    )

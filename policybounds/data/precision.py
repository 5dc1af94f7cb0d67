"""Stored numbers to the float64 values that they stand for."""

from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from policybounds.errors import DataError

EXACT_BELOW = 2**53
"""A float64 holds every whole number below this, and only some above it."""

_EXACT_BELOW_IN_FLOAT32 = 2**24


def as_typed(values: np.ndarray) -> np.ndarray:
    """Floats as a new float64 array. A narrower float becomes the shortest decimal that it is the rounding of.

    Stata stores 0.1 in single precision, as 0.100000001. The user means 0.1, also when comparing.
    """
    if values.dtype.type is np.float16:
        # Arrow does not print these as the shortest decimal, and there are few enough for NumPy.
        distinct, codes = np.unique(values.astype(np.float32), return_inverse=True)
        return distinct.astype(np.float16).astype(str).astype(float)[codes]
    doubles = values.astype(float)
    if values.dtype.type is np.float32:
        is_exact = (values == np.rint(values)) & (np.abs(values) < _EXACT_BELOW_IN_FLOAT32)
        rounded = pa.array(values[~is_exact].astype(np.float32))  # in this machine's byte order
        doubles[~is_exact] = rounded.cast(pa.large_string()).cast(pa.float64())
    return doubles


def as_float(number: Any) -> float:
    """One number of any type as a float64."""
    if isinstance(number, np.float16 | np.float32):
        return float(str(number))
    if isinstance(number, int):
        # float() overflows on a whole number of hundreds of digits, which require_exact should get to name.
        return float(Decimal(number))
    return float(number)


def require_exact(name: str, numbers: np.ndarray) -> None:
    """Refuse whole numbers that a float64 would round, since models compute in floats."""
    is_large = (numbers > EXACT_BELOW) | (numbers < -EXACT_BELOW)
    for number in numbers[is_large].tolist():
        # Python compares its own integers with floats exactly, and NumPy's do not.
        exact = int(number) if isinstance(number, np.integer) else number
        if not isinstance(exact, np.floating) and as_float(exact) != exact:
            raise DataError(
                f'Column "{name}" has {exact}, which has too many digits to compute with: neighbouring values would '
                f'merge. If these are codes, make them text: data["{name}"].astype("string"), or pd.read_csv(path, '
                f'dtype={{"{name}": "string"}}), or a letter before each. If they are amounts, use larger units.'
            )

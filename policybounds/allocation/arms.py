"""The arms' labels, and arguments given arm by arm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from policybounds.data import Column, Sample
from policybounds.errors import DataError, ModelError, did_you_mean

_MOST_ARMS = 100


@dataclass(frozen=True)
class Arms:
    labels: tuple[Any, ...]

    @classmethod
    def of(cls, name: str, column: Column, rows: np.ndarray) -> tuple["Arms", np.ndarray]:
        """The arms that a treatment column holds, and each row's position among them."""
        values, codes = np.unique(column.values[rows], return_inverse=True)
        if len(values) > _MOST_ARMS:
            raise DataError(
                f'"{name}" takes {len(values):,} values, and a treatment has at most {_MOST_ARMS} arms. Group them.'
            )
        numbers = values.astype(np.int64) if np.all(values == np.round(values)) else values
        labels = tuple(column.labels.get(number, number) for number in numbers.tolist())
        if len(labels) < 2:
            raise DataError(f'Everyone has the single arm {labels[0]!r} in "{name}", so there is nothing to compare.')
        return cls(labels), codes

    def __len__(self) -> int:
        return len(self.labels)

    def position(self, label: Any, argument: str) -> int:
        """Labels match as they are, or else as they print: a file does not keep "1000" apart from 1000."""
        if np.ndim(label) == 0:
            for key, keys in ((label, self.labels), (str(label), [str(known) for known in self.labels])):
                if not pd.isna(key) and key in keys:
                    return keys.index(key)
        raise ModelError(f"{argument}= names {label!r}, which is not an arm. {did_you_mean(label, self.labels)}")

    def positions(self, labels: Any, argument: str) -> np.ndarray:
        codes, distinct = pd.factorize(np.asarray(labels, dtype=object), use_na_sentinel=False)
        return np.array([self.position(label, argument) for label in distinct])[codes]

    def ordered(self, given: Any, argument: str, default: Any = None) -> list:
        """The values of ``{arm: value}`` in the arms' order."""
        if not isinstance(given, Mapping | pd.Series):
            raise ModelError(f"{argument}= takes a dict of the form {{arm: value}}, not {given!r}.")
        values = [default] * len(self)
        for label, value in given.items():
            values[self.position(label, argument)] = value
        if absent := [label for label, value in zip(self.labels, values, strict=True) if value is None]:
            raise ModelError(f"{argument}= leaves out the arm {absent[0]!r}. Give every arm a value.")
        return values

    def series(self, positions: np.ndarray, index: pd.Index) -> pd.Series:
        return pd.Series(pd.Index(self.labels, tupleize_cols=False)[positions], index=index, name="arm")


def named_columns(given: Any) -> list[str]:
    """The columns that ``{arm: number or column}`` names."""
    return [value for value in given.values() if isinstance(value, str)] if isinstance(given, Mapping) else []


def known_values(values: Sequence[Any], sample: Sample, argument: str) -> np.ndarray:
    """A number or a column for each arm, as a matrix of rows by arms."""
    for value in values:
        if not isinstance(value, str) and not (isinstance(value, Real) and np.isfinite(float(value))):
            raise ModelError(f"{argument}= takes a finite number or a column's name for each arm, not {value!r}.")
    columns = [sample.columns[v].values if isinstance(v, str) else np.full(sample.rows, v) for v in values]
    return np.column_stack(columns).astype(float)

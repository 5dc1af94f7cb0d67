"""Covariates as learners take them: a matrix of numbers, or a frame with the user's names and text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from policybounds.data import Column, Need, Sample, load
from policybounds.errors import DataError

COVARIATE = Need(allow_missing=True)
_MOST_INDICATORS = 200


@dataclass(frozen=True, eq=False)
class Features:
    matrix: np.ndarray
    """Numbers as they are, NaN included; text as one indicator a level."""
    columns: Mapping[str, np.ndarray]

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.matrix[rows], {name: values[rows] for name, values in self.columns.items()})

    def with_arm(self, codes: np.ndarray | int) -> "Features":
        codes = np.broadcast_to(codes, len(self.matrix))
        return Features(np.column_stack([self.matrix, codes]), {**self.columns, "(arm)": codes})

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns)

    def incomplete(self) -> list[str]:
        return [name for name, values in self.columns.items() if values.dtype.kind == "f" and np.isnan(values).any()]


@dataclass(frozen=True, eq=False)
class Encoder:
    """The layout of the matrix, kept so that new rows get the same one."""

    levels: Mapping[str, Sequence[str] | None]
    """The levels that have an indicator, or None for a column of numbers."""
    notes: tuple[str, ...]

    @classmethod
    def of(cls, data: Any, sample: Sample, names: Sequence[str], rows: np.ndarray) -> "Encoder":
        levels: dict[str, Sequence[str] | None] = dict.fromkeys(names)
        notes = []
        # The sample holds numbered categories as plain numbers, but their order and spacing mean nothing to a learner.
        dtypes = dict(data.dtypes.items()) if isinstance(data, pd.DataFrame) else {}
        for name in names:
            if _is_labelled(sample.columns[name]) or isinstance(dtypes.get(name), pd.CategoricalDtype):
                seen = pd.Series(_text(sample.columns[name])[rows]).value_counts().sort_index()
                levels[name] = sorted(seen.nlargest(_MOST_INDICATORS).index)
                if len(seen) > _MOST_INDICATORS:
                    notes.append(
                        f'"{name}" has {len(seen):,} levels: all but the {_MOST_INDICATORS} commonest count as one, '
                        "except in a pipeline that encodes them itself."
                    )
        return cls(levels, tuple(notes))

    def encode(self, sample: Sample) -> Features:
        columns, blocks = {}, []
        for name, levels in self.levels.items():
            column = sample.columns[name]
            if levels is None:
                if column.is_text:
                    raise DataError(f'"{name}" held numbers when the rule was learned, and holds text now.')
                columns[name] = column.values
                blocks.append(column.values[:, None])
            else:
                columns[name] = _text(column)
                # A missing or unseen level has no indicator, which sets it apart from all the others.
                blocks.append(pd.Index(levels, dtype=object).get_indexer(columns[name])[:, None] == range(len(levels)))
        return Features(np.hstack(blocks, dtype=float), columns)

    def read(self, data: Any, more: Sequence[str] = ()) -> tuple[Features, Sample]:
        """New rows' covariates, and `more` columns of numbers."""
        sample = load(data, dict.fromkeys(self.levels, COVARIATE) | dict.fromkeys(more, Need(numeric=True)))
        return self.encode(sample), sample


def _is_labelled(column: Column) -> bool:
    """Text, or codes that all have labels. A number with a label or two, such as "90 or older", stays a number."""
    if column.is_text or not column.labels:
        return column.is_text
    return bool((np.isin(column.values, list(column.labels)) | np.isnan(column.values)).all())


def _text(column: Column) -> np.ndarray:
    # A file's reader turns a text column into numbers where the new rows' labels all happen to be digits.
    codes, values = pd.factorize(column.values)
    labels = [column.labels.get(value, str(int(value)) if value == int(value) else str(value)) for value in values]
    return np.array([*labels, np.nan], dtype=object)[codes]

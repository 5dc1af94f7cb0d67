"""The sample that a model needs, from a user's table."""

from dataclasses import replace
from typing import Any

import numpy as np

from policybounds.compiler.inspection import needs
from policybounds.compiler.sample.features import Features
from policybounds.data import Sample, load
from policybounds.errors import DataError, keyword
from policybounds.language.model import Model

# What a column reads as where it is missing.
MISSING = 0


def read(model: Model, data: Any, counts: str | None, weights: str | None, cluster: str | None, missing: str) -> Sample:
    """A column declared with `only_where=` may be missing where that condition fails, and reads as `MISSING`."""
    sample = load(data, needs(model), counts=counts, weights=weights, cluster=cluster, missing=missing)
    columns = dict(sample.columns)
    lacking = np.zeros(sample.rows, dtype=bool)
    for name, column in sample.columns.items():
        condition = model.variables[name].only_where
        if condition is not None and (gaps := np.isnan(column.values)).any():
            features = Features(Model(), replace(sample, counts=None, weights=None))
            lacking |= gaps & features.truth(condition)
            if lacking.any() and missing != "drop":
                remedy = f"Fill them in, or pass {keyword('missing', 'drop')}."
                features.fail(lacking, f"lack {name} although {condition} holds. {remedy}")
            columns[name] = replace(column, values=np.where(gaps, MISSING, column.values))
    if not lacking.any():
        return replace(sample, columns=columns)
    kept = (~lacking).astype(np.int64)
    if sample.counts is not None:
        kept *= sample.counts
    sample = replace(sample, columns=columns, counts=kept, dropped=sample.dropped + int(lacking.sum()))
    if not np.any(sample.masses()):
        raise DataError("No rows are left once those with missing values are dropped.")
    return sample

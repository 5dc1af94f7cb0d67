"""Stata files: codes stay numbers, and their value labels come along."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from policybounds.data.headers import locate
from policybounds.data.sample import Need

ValueLabels = Mapping[str, Mapping[float, str]]

_FIRST_MISSING_CODE = 2_147_483_621  # how a table of value labels stores "."; .a to .z follow it


def read_stata(path: Path, needs: Mapping[str, Need]) -> tuple[pd.DataFrame, ValueLabels]:
    with pd.read_stata(path, iterator=True, convert_categoricals=False, convert_dates=False) as reader:
        names = list(reader.variable_labels())
        positions = locate(names, needs)
        # pandas has no public way to tell which set of labels a variable uses, and its categoricals lose the codes.
        set_names = list(reader._lbllist)
        stored = reader.read(columns=[names[position] for position in positions.values()] or names[:1])
        label_sets = reader.value_labels()
    frame = pd.DataFrame(
        {name: _blank_as_missing(stored[names[position]]) for name, position in positions.items()}, index=stored.index
    )
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    labels: ValueLabels = {
        name: {int(code): label for code, label in label_sets[set_names[i]].items() if code < _FIRST_MISSING_CODE}
        for name, i in positions.items()
        if set_names[i] in label_sets
    }
    return frame, labels


def _blank_as_missing(column: pd.Series) -> pd.Series:
    return column if column.dtype.kind in "iuf" else column.mask(column == "")

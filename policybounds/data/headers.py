"""Find the columns that are needed among a table's names."""

import pandas as pd

from policybounds.errors import DataError, did_you_mean


def select(frame: pd.DataFrame, name: str) -> pd.Series:
    """The one column of a frame that has exactly this name."""
    if name not in frame.columns:
        if name in frame.index.names:
            raise DataError(f'"{name}" is the index of the data, not a column. Pass data.reset_index().')
        raise DataError(f'The data have no column "{name}". {did_you_mean(name, frame.columns)}')
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        if frame.columns.nlevels > 1:
            raise DataError(f'The columns have several levels of names, and "{name}" heads a group. Flatten them.')
        raise DataError(f'The data have {column.shape[1]} columns named "{name}". Rename or drop all but one.')
    return column

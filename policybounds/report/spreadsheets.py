"""A frame as a CSV or Excel file."""

import os

import pandas as pd


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    write = frame.to_excel if str(path).endswith(".xlsx") else frame.to_csv
    write(path, index=not isinstance(frame.index, pd.RangeIndex))

"""Parquet files."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from policybounds.data.frames import from_arrow
from policybounds.data.sample import Need
from policybounds.data.sheets.headers import locate


def read_parquet(path: Path, needs: Mapping[str, Need]) -> pd.DataFrame:
    from pyarrow.parquet import ParquetDataset

    dataset = ParquetDataset(path)
    names = dataset.schema.names
    table = dataset.read(columns=[names[position] for position in locate(names, needs).values()])
    if not needs:
        return pd.DataFrame(index=pd.RangeIndex(table.num_rows))
    # Without pandas' metadata, what was a frame's index is a column like the others.
    return from_arrow(table.rename_columns(list(needs)).replace_schema_metadata())

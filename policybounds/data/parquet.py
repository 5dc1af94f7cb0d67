"""Parquet files."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from policybounds.data.headers import locate
from policybounds.data.sample import Need


def read_parquet(path: Path, needs: Mapping[str, Need]) -> pd.DataFrame:
    from pyarrow.parquet import ParquetDataset

    dataset = ParquetDataset(path)
    names = dataset.schema.names
    table = dataset.read(columns=[names[position] for position in locate(names, needs).values()])
    columns = {name: column.to_pandas() for name, column in zip(needs, table.columns, strict=True)}
    return pd.DataFrame(columns, index=pd.RangeIndex(table.num_rows), copy=False)

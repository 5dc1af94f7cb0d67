"""Read the needed columns of a file."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from policybounds.data.sample import Need


def read_file(path: Path, needs: Mapping[str, Need]) -> tuple[pd.DataFrame, Mapping[str, Mapping[float, str]]]:
    return pd.read_csv(path), {}

"""Phrases that the errors about data share."""

import numpy as np
import pandas as pd


def name_rows(index: pd.Index, chosen: np.ndarray) -> str:
    """Count the rows that a mask chooses, and name the first few: ``4 rows (first: 17, 240, 981)``."""
    positions = np.flatnonzero(chosen)
    first = ", ".join(str(name) for name in index[positions[:3]].tolist())
    if len(positions) == 1:
        return f"1 row ({first})"
    return f"{len(positions):,} rows ({'first: ' if len(positions) > 3 else ''}{first})"

"""What a result shows, whatever the medium."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Summary:
    """What a result prints: a title with facts beside it, a table, and notes below."""

    title: str
    facts: tuple[str, ...] = ()
    table: pd.DataFrame | pd.Series | None = None
    """A Series prints as one name and value a line. A frame's index shows unless it is an unnamed RangeIndex."""
    notes: tuple[str, ...] = ()

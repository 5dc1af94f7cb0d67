"""Checked columns: what the rest of the package knows of a user's table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

# In a table of up to this many rows, a column may well have another value in most of them.
_SHORT_TABLE = 32


@dataclass(frozen=True)
class Need:
    """What the caller knows about a column before it is read."""

    numeric: bool = False
    """It must hold numbers. Otherwise numbers and text are both fine."""
    allow_missing: bool = False
    """Missing values stay, as NaN, and don't count against the row."""
    reads_gaps: bool = False
    """They are even data, so a row with nothing in it may be an observation."""
    allow_infinite: bool = False
    column: str | None = None
    """In a panel: the column of which it takes the rows of one `period`."""
    period: float | str | None = None


@dataclass(frozen=True)
class Column:
    """One column, as numbers. Text is coded 0, 1, ... in its categories' order, or else alphabetically."""

    values: np.ndarray
    """Float64, or integers that a float64 holds exactly. They share no memory with the user's table."""
    labels: Mapping[float, str] = field(default_factory=dict)
    """The label of each code, for text and for a labelled Stata or SPSS column."""
    is_text: bool = False
    """The codes are ours and mean nothing, so arithmetic on them is an error."""


@dataclass(frozen=True)
class Sample:
    """The rows that a computation uses."""

    columns: Mapping[str, Column]
    index: pd.Index
    """The user's name for each row, for error messages."""
    counts: np.ndarray | None = None
    """How many observations each row stands for: whole numbers, which may be 0."""
    weights: np.ndarray | None = None
    """The sampling weight of each of a row's observations."""
    clusters: np.ndarray | None = None
    """Each row's cluster, coded 0, 1, ..."""
    dropped: int = 0
    """Rows dropped for missing values, at the user's request."""
    is_panel: bool = False
    """Each row is a unit, with all its periods."""
    ids: pd.Index | None = None
    """Those of a panel's units, as it was read."""
    unseen: int = 0
    """How many of the last rows stand for cells that nobody is in, and have a negligible weight."""
    spread: frozenset[str] = frozenset()
    """Discrete columns to which those rows give values in between, so that they count as continuous."""
    has_empty_levels: bool = False
    """Whether statements hold at the levels that only those rows have, too."""
    first_labels: tuple[str, ...] = ()
    """Labels that get the first codes, in this order, so as to keep those that they had in another sample."""
    estimates: Mapping[bytes, np.ndarray] = field(default_factory=dict)
    """Columns that were computed from another sample and keep those values, by the key of their expression."""

    @property
    def output_index(self) -> pd.Index:
        """For a result with an entry a row, which the user can join to the data."""
        return self.index if self.ids is None else self.ids

    @property
    def rows(self) -> int:
        return len(self.index)

    @property
    def n(self) -> int:
        """The number of observations."""
        return self.rows if self.counts is None else int(self.counts[: self.rows - self.unseen].sum())

    @cached_property
    def is_table_of_shares(self) -> bool:
        """Whether the weights look like a table's shares: no counts, and few values, none in two like rows."""
        if self.weights is None or self.counts is not None or self.clusters is not None or not self.columns:
            return False
        columns = [column.values for column in self.columns.values()]
        if any(2 * len(np.unique(values)) > self.rows for values in columns) and self.rows > _SHORT_TABLE:
            return False
        return len(np.unique(np.column_stack(columns), axis=0)) == self.rows

    def masses(self) -> np.ndarray | None:
        """Each row's count times its weight, or None when all rows weigh the same."""
        if self.counts is None or self.weights is None:
            return self.weights if self.counts is None else self.counts.astype(float)
        return self.counts * self.weights

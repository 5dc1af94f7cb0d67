"""The base of every result: one tidy frame, shown as text, HTML or LaTeX."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Summary:
    """What a result prints: a title with facts beside it, a table, and notes below."""

    title: str
    facts: tuple[str, ...] = ()
    table: pd.DataFrame | pd.Series | None = None
    """A Series prints as one name and value a line. A frame's index shows unless it is a RangeIndex."""
    notes: tuple[str, ...] = ()


class Result(ABC):
    """Subclasses are frozen dataclasses, declared with ``repr=False``."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The result as a tidy frame."""

    @abstractmethod
    def summary(self) -> Summary:
        """What to print."""

    def __repr__(self) -> str:
        summary = self.summary()
        return "\n".join(["    ".join([summary.title, *summary.facts]), str(summary.table), *summary.notes])

"""The base of every result: one tidy frame, shown as text, HTML or LaTeX."""

from abc import ABC, abstractmethod

import pandas as pd

from policybounds.report.latex import as_latex
from policybounds.report.notebook import as_html
from policybounds.report.summary import Summary
from policybounds.report.text import as_text


class Result(ABC):
    """Subclasses are frozen dataclasses, declared with ``repr=False``.

    Examples
    --------
    >>> class Bounds(Result):
    ...     def to_frame(self):
    ...         return pd.DataFrame({"lower": [0.39134], "upper": [0.77921]})
    ...
    ...     def summary(self):
    ...         return Summary("Bounds", ("n = 337", "sharp"), self.to_frame().iloc[0], ("Assumes: outcome",))
    >>> Bounds()
    Bounds    n = 337    sharp
      lower  0.3913
      upper  0.7792
    Assumes: outcome
    """

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The result as a tidy frame."""

    @abstractmethod
    def summary(self) -> Summary:
        """What to print."""

    def to_latex(self) -> str:
        """The whole table, with its title and notes, as a LaTeX ``tabular``.

        Returns
        -------
        str
            It compiles in pdflatex with ``\\usepackage{booktabs}``, and goes inside a ``table`` of your own.
        """
        return as_latex(self.summary())

    def __repr__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        return as_html(self.summary())

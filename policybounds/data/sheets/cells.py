"""One column of a CSV file or a sheet, and the numbers that its cells may be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from policybounds.data.precision import EXACT_BELOW
from policybounds.data.sheets.numerals import FIRST_CELLS, is_missing, read_numerals


def cell_text(cell: object) -> str:
    """A cell as its sheet shows it, with all its digits."""
    if cell is None:
        return ""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell).strip()


@dataclass(frozen=True)
class Cells:
    """A column's cells, from the top down."""

    texts: pa.ChunkedArray
    """Each cell as text, without its outer spaces."""
    stored: np.ndarray | None = None
    """In a sheet, the cells that it stores as numbers, and NaN for the others. These need no decimal mark."""

    @classmethod
    def of(cls, cells: Sequence[object]) -> "Cells":
        """From a sheet's values: text, numbers, booleans, dates, or None."""
        texts = pa.chunked_array([[cell_text(cell) for cell in cells]], type=pa.string())
        stored = np.array([cell if isinstance(cell, int | float) else np.nan for cell in cells], dtype=float)
        return cls(texts, stored)

    def __len__(self) -> int:
        return len(self.texts)

    def text(self, position: int) -> str:
        return self.texts[position].as_py()

    def take(self, positions: np.ndarray) -> "Cells":
        """The cells at some positions, which must ascend."""
        if len(positions) and positions[-1] - positions[0] + 1 == len(positions):
            texts = self.texts[positions[0] : positions[-1] + 1]  # a slice copies nothing
        else:
            texts = self.texts.take(positions)
        if self.stored is None:
            return Cells(texts)
        return Cells(texts, self.stored[positions])

    @cached_property
    def is_written(self) -> np.ndarray:
        """Which cells have text to be read: those that are neither stored numbers nor marks for "missing"."""
        if self.stored is None:
            return ~is_missing(self.texts)
        return ~is_missing(self.texts) & np.isnan(self.stored)

    @cached_property
    def written(self) -> pa.ChunkedArray:
        if self.is_written.all():
            return self.texts
        return self.texts.filter(self.is_written)

    @cached_property
    def readings(self) -> dict[str, np.ndarray]:
        """The column's values under each decimal mark that makes every cell a number or missing."""
        if len(self) > FIRST_CELLS and not self.take(np.arange(FIRST_CELLS)).readings:
            return {}
        return {mark: self._fill_in(numbers) for mark, numbers in read_numerals(self.written).items()}

    def _fill_in(self, numbers: np.ndarray) -> np.ndarray:
        if len(numbers) == len(self):
            return numbers
        values = np.full(len(self), np.nan)
        if numbers.dtype != float and (np.abs(numbers) >= EXACT_BELOW).any():
            values = values.astype(object)  # floats would merge these integers
        if self.stored is not None:
            values[:] = self.stored
        values[self.is_written] = numbers
        # A sheet stores every number as a float.
        if values.dtype == float and (np.abs(values) < EXACT_BELOW).all() and (values == np.rint(values)).all():
            return values.astype(np.int64)
        return values

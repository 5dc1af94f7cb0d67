"""Tables in memory, whichever library made them, as pandas frames."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from policybounds.errors import DataError


def as_frame(data: Any) -> pd.DataFrame:
    """`data` as a frame, which may share its memory."""
    if isinstance(data, pd.DataFrame):
        return data
    frame = None
    # A lone column has Arrow's interface too, but no schema.
    if all(hasattr(data, attribute) for attribute in ("to_pandas", "__arrow_c_stream__", "schema")):
        frame = from_arrow(pa.table(data))
    elif hasattr(data, "to_pandas"):
        frame = data.to_pandas()
    if not isinstance(frame, pd.DataFrame):
        raise DataError(
            "The data must be a DataFrame, an object with to_pandas(), or the path of a file, "
            f"not a {type(data).__name__}. Wrap it in pd.DataFrame(...)."
        )
    return frame


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """An Arrow table as a frame. Left to itself, Arrow makes floats of integers with gaps, and long codes merge."""
    integer_types = {kind: pd.ArrowDtype(kind) for kind in (pa.int64(), pa.uint64())}
    return table.to_pandas(types_mapper=integer_types.get)


def copy_index(index: pd.Index) -> pd.Index:
    """The rows' names, in memory of their own."""
    if isinstance(index.dtype, pd.ArrowDtype):
        # Even a deep copy keeps Arrow's buffer, which may be a NumPy array of the user's.
        return pd.Index(index.array.take(np.arange(len(index))), name=index.name)
    return index.copy(deep=True)

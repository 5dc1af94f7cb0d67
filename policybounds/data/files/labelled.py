"""Stata, SPSS and SAS files: codes stay numbers, and their value labels come along."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from policybounds.data.sample import Need
from policybounds.data.sheets.headers import locate
from policybounds.errors import DataError

ValueLabels = Mapping[str, Mapping[float, str]]

_TRANSPORT_RECORD_BYTES = 80


def read_labelled(path: Path, needs: Mapping[str, Need]) -> tuple[pd.DataFrame, ValueLabels]:
    """The needed columns, with every kind of missing code as NaN, and the labels of the other codes."""
    import pyreadstat

    readers: dict[str, Any] = {
        ".dta": pyreadstat.read_dta,
        ".sav": pyreadstat.read_sav,
        ".zsav": pyreadstat.read_sav,
        ".sas7bdat": pyreadstat.read_sas7bdat,
        ".xpt": pyreadstat.read_xport,
    }
    read = readers[path.suffix.lower()]
    options = {}
    if read is pyreadstat.read_sav:
        options["user_missing"] = True  # or the description leaves out which codes the user declared missing
    # A transport file does not state its number of rows, so the reader cannot tell that some are gone.
    if read is pyreadstat.read_xport and path.stat().st_size % _TRANSPORT_RECORD_BYTES:
        raise DataError("The file ends within a record, so it is damaged or cut short. Copy or save it again.")

    # Opened here, since the reader would report a locked file as a damaged one.
    path.open("rb").close()
    _, description = read(path, metadataonly=True, **options)
    names = description.column_names
    stored_names = {name: names[position] for name, position in locate(names, needs).items()}
    stored, _ = read(path, usecols=list(stored_names.values()) or names[:1], disable_datetime_conversion=True)

    frame = pd.DataFrame(index=stored.index)
    labels = {}
    for name, stored_name in stored_names.items():
        stored_type = description.readstat_variable_types[stored_name]
        frame[name] = _restore(stored[stored_name], stored_type)
        if stored_type != "string" and stored_name in description.variable_value_labels:
            labels[name] = _labels_of_values(
                description.variable_value_labels[stored_name],
                missing_ranges=description.missing_ranges.get(stored_name, []),
            )
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    return frame, labels


def _restore(column: pd.Series, stored_type: str) -> pd.Series:
    """The column as its own program sees it."""
    if stored_type == "string":
        return column.mask(column == "")
    if stored_type == "float":
        # The reader widens single precision, and so hides that 0.100000001 stands for 0.1.
        return column.astype(np.float32)
    # Whole numbers with gaps come as Python objects.
    return pd.to_numeric(column)


def _labels_of_values(labels: Mapping[Any, str], missing_ranges: list[dict[str, float]]) -> dict[float, str]:
    """Leave out the labels of missing codes: no row answers to them, so a model that names one must be told."""
    kept = {}
    for code, label in labels.items():
        if isinstance(code, str):  # .a to .z
            continue
        if not any(bounds["lo"] <= code <= bounds["hi"] for bounds in missing_ranges):
            kept[code] = label
    return kept

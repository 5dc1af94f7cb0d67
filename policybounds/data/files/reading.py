"""Read the needed columns of a file, by the reader that its name calls for."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from policybounds.data.files.delimited import read_delimited
from policybounds.data.files.excel import read_excel
from policybounds.data.files.labelled import ValueLabels, read_labelled
from policybounds.data.files.parquet import read_parquet
from policybounds.data.sample import Need
from policybounds.errors import DataError, did_you_mean

_KINDS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".csv.gz", ".tsv.gz", ".tab.gz", ".txt.gz"], "CSV"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "Excel"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".sav", ".zsav"], "SPSS"),
    **dict.fromkeys([".sas7bdat", ".xpt"], "SAS"),
    ".dta": "Stata",
}
_READERS = {"CSV": read_delimited, "Excel": read_excel, "Parquet": read_parquet}


def read_file(path: Path, needs: Mapping[str, Need]) -> tuple[pd.DataFrame, ValueLabels]:
    """The columns in `needs`, under those names, with rows numbered as the file's own program shows them."""
    path = path.expanduser()
    kind = _kind(path)
    try:
        if kind in _READERS:
            return _READERS[kind](path, needs), {}
        return read_labelled(path, needs)
    except DataError as error:
        raise DataError(f"{path.name}: {error}") from None
    except (ImportError, MemoryError, Warning):
        raise
    except PermissionError as error:
        raise DataError(f'"{path}" cannot be opened. Close it in other programs, or check its permissions.') from error
    except Exception as error:  # On a damaged file the libraries raise anything from struct.error to KeyError.
        raise DataError(
            f'"{path}" cannot be read as {kind}: it is damaged, or in another format than its name says. '
            f"Save it again. The reader said: {error}"
        ) from error


def _kind(path: Path) -> str:
    try:
        if not path.exists():
            beside = [file.name for file in sorted(path.parent.glob("*")) if _kind_by_name(file)]
            hint = did_you_mean(path.name, beside) if beside else f'Relative paths start from "{Path.cwd()}".'
            raise DataError(f'There is no file "{path}". {hint}')
    except OSError as error:
        raise DataError(f"The data's path cannot be used: {error.strerror}. Pass a file's path or a frame.") from error
    kind = _kind_by_name(path)
    if path.is_dir() and kind != "Parquet":
        raise DataError(f'"{path}" is a folder. Name the file in it that holds the data.')
    if kind is None:
        raise DataError(
            f'"{path}" is of an unknown kind. Use .csv or .tsv (also with .gz), .xlsx, .xls, .parquet, .dta, '
            ".sav, .sas7bdat or .xpt; or read it with pandas, and pass the frame."
        )
    return kind


def _kind_by_name(path: Path) -> str | None:
    return next((kind for ending, kind in _KINDS.items() if path.name.lower().endswith(ending)), None)

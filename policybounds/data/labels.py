"""Labels as a file has them, with a warning where they may not mean what they say."""

import unicodedata
import warnings

import numpy as np

_MISSING_OR_LABEL = {"NA", "N/A", "NaN", "nan", "NULL", "<NA>", "#N/A", "."}


def read_labels(name: str, cells: np.ndarray) -> np.ndarray:
    """Each cell as text, or None where it is empty."""
    labels = [_label(cell) for cell in cells]
    if doubtful := sorted(_MISSING_OR_LABEL.intersection(labels)):
        warnings.warn(
            f'Column "{name}" holds text, so "{doubtful[0]}" is read as a label. If it means missing, empty those '
            "cells, or pass pd.read_csv(path).",
            stacklevel=2,
        )
    if pair := _lookalikes(labels):
        warnings.warn(
            f'Column "{name}" has both "{pair[0]}" and "{pair[1]}", which are read as different labels. '
            "If they mean the same, spell them alike.",
            stacklevel=2,
        )
    return np.array([label or None for label in labels], dtype=object)


def _label(cell: object) -> str:
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell)
    # A no-break space, or an é stored as two characters, looks like the label in a model and would not equal it.
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()


def _lookalikes(labels: list[str]) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for label in filter(None, labels):
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
        if seen.setdefault(key, label) != label:
            return seen[key], label
    return None

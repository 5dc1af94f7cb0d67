"""Digests by which a learned rule knows its own sample again, without keeping it."""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import pandas as pd

from policybounds.learning.scores import Design


@dataclass(frozen=True)
class Fingerprint:
    """Digests of a study's outcomes, arms and counts, and of its split into folds."""

    in_order: str
    in_any_order: str
    """With each row's index label."""
    split: str

    @classmethod
    def of(cls, design: Design) -> "Fingerprint":
        study = design.study
        table = np.column_stack([study.outcome, study.strata, study.people.counts])
        index = study.sample.index[study.rows]
        if not pd.api.types.is_numeric_dtype(index):
            # pandas cannot hash every label that it can hold.
            index = pd.Index([ascii(label) for label in index])
        labelled = pd.DataFrame(table, index=index)
        row_hashes = pd.util.hash_pandas_object(labelled).to_numpy()
        trained = [fold.train for fold in design.folds]
        scored = [fold.scored for fold in design.folds]
        return cls(
            in_order=_digest(table),
            in_any_order=_digest(np.sort(row_hashes)),
            split=_digest(study.outcome, *trained, *scored),
        )

    def has_the_people_of(self, other: "Fingerprint") -> bool:
        return self.in_order == other.in_order or self.in_any_order == other.in_any_order


def _digest(*arrays: np.ndarray) -> str:
    digest = sha256()
    for array in arrays:
        # Adding 0 gives -0.0 the bits of 0.0.
        digest.update((array + 0).tobytes())
    return digest.hexdigest()

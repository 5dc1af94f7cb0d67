"""A treatment study, read and checked: covariates, arms, and what was observed under each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from policybounds.data import Need, Sample, load
from policybounds.errors import DataError, ModelError
from policybounds.learning import options
from policybounds.learning.arms import Arms
from policybounds.learning.features import COVARIATE, Encoder, Features
from policybounds.learning.people import People


@dataclass(frozen=True, eq=False)
class Study:
    sample: Sample
    rows: np.ndarray
    """The sample's rows that stand for somebody. Every array below has one line for each."""
    people: People
    encoder: Encoder
    features: Features
    arms: Arms
    received: np.ndarray | None
    """Each row's arm, or None where every arm's outcome is observed."""
    outcome: np.ndarray
    """A vector, or rows by arms where every arm's outcome is observed."""

    @classmethod
    def read(
        cls, data: Any, outcome: Any, treatment: Any, covariates: Any, more: Sequence[str], **roles: Any
    ) -> "Study":
        """`more` names further columns of numbers, and `roles` are `load`'s keywords."""
        observed = isinstance(outcome, Mapping)
        if observed == (treatment is not None):
            raise ModelError(
                "Give either one outcome column with treatment=, or, where every arm's outcome is observed, "
                "outcome={arm: column} without it."
            )
        outcomes = [options.column("outcome", name) for name in (outcome.values() if observed else [outcome])]
        treatments = [] if observed else [options.column("treatment", treatment)]
        names = options.covariate_names(covariates, outcomes + treatments)
        needs = dict.fromkeys(names, COVARIATE) | dict.fromkeys(treatments, Need())
        sample = load(data, needs | dict.fromkeys([*outcomes, *more], Need(numeric=True)), **roles)
        rows, people = People.of(sample)
        y = np.column_stack([sample.columns[name].values[rows] for name in outcomes]).astype(float)
        if observed and len(outcomes) < 2:
            raise ModelError("outcome={arm: column} needs at least two arms.")
        if np.all(y == y[0, 0]):
            raise DataError(f'"{outcomes[0]}" takes the single value {y[0, 0]:g}, so no arm can differ from another.')
        arms, received = (
            (Arms(tuple(outcome)), None) if observed else Arms.of(treatment, sample.columns[treatment], rows)
        )
        encoder = Encoder.of(data, sample, names, rows)
        return cls(
            sample, rows, people, encoder, encoder.encode(sample).take(rows), arms, received, y if observed else y[:, 0]
        )

    @property
    def strata(self) -> np.ndarray:
        return np.zeros(len(self.rows), dtype=np.int64) if self.received is None else self.received

    def column(self, name: str) -> np.ndarray:
        return self.sample.columns[name].values[self.rows].astype(float)

    def notes(self) -> tuple[str, ...]:
        return (*self.encoder.notes, *dropped_notes(self.sample))


def dropped_notes(sample: Sample) -> tuple[str, ...]:
    return (f"Dropped {sample.dropped:,} rows with missing values.",) if sample.dropped else ()

"""Several folds' scores on one scale: each person's percentile within their fold, with ties spread evenly.

Raw scores cannot be pooled. Later models learn from an earlier fold's outcomes, so how many of that fold a common
threshold flags would depend on those very outcomes. On percentiles, a threshold flags the same share of every fold.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from policybounds.allocation import lottery
from policybounds.learning.features import Encoder
from policybounds.learning.learners import Predictor


@dataclass(frozen=True, eq=False)
class Percentiles:
    scores: np.ndarray
    below: np.ndarray
    """The share of the fold below each distinct score, and then 1."""

    @classmethod
    def of(cls, scores: np.ndarray, masses: np.ndarray) -> "Percentiles":
        distinct, group = np.unique(scores, return_inverse=True)
        # A score of negligible mass must still span something.
        cumulative = np.cumsum(np.maximum(np.bincount(group, masses) / masses.sum(), 1e-12))
        return cls(distinct, np.append(0, cumulative / cumulative[-1]))

    def spans(self, scores: np.ndarray) -> np.ndarray:
        """For each score, the shares of the fold below it and at or below it."""
        return self.below[
            np.column_stack([self.scores.searchsorted(scores), self.scores.searchsorted(scores, "right")])
        ]


@dataclass(frozen=True, eq=False)
class Scorer:
    """The folds' models, for new rows."""

    encoder: Encoder
    models: list[Predictor]
    scales: list[Percentiles]
    """Empty where there is a single model, whose scores need no common scale."""
    shares: np.ndarray
    seed: int

    def __call__(self, rows: Any) -> pd.Series:
        features, sample = self.encoder.read(rows)
        choice, tie_break = (lottery.uniforms(features, sample.index, self.seed, stream) for stream in (0, 1))
        scores = np.array([lottery.rounded(model(features)) for model in self.models])
        for own, scale in zip(scores, self.scales, strict=False):
            low, high = scale.spans(own).T
            own[:] = low + tie_break * (high - low)
        return pd.Series(scores[lottery.pick(self.shares, choice), range(sample.rows)], sample.index, name="score")

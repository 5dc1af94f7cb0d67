"""The rule φ_c that a gain is measured against."""

from typing import Any

import numpy as np
import pandas as pd

from policybounds.allocation.rules.fingerprints import Fingerprint
from policybounds.allocation.rules.learned_rule import LearnedRule
from policybounds.errors import ModelError
from policybounds.learning.scores import Design
from policybounds.learning.study import Study


def baseline_rule(baseline: Any, data: Any, design: Design) -> tuple[np.ndarray, str | None]:
    """The baseline's chance of each arm for each scored entry, and its name."""
    study = design.study
    indicators = np.eye(len(study.arms))
    if baseline is None:
        return np.zeros((1, len(study.arms))), None
    if isinstance(baseline, LearnedRule):
        order = indicators[study.arms.positions(list(baseline.arms), "baseline")]
        fingerprint = Fingerprint.of(design)
        if baseline._fingerprint.has_the_people_of(fingerprint):
            return _fold_by_fold(baseline, fingerprint) @ order, "another learned rule"
        chances = baseline.probabilities(_table(data, study)).to_numpy()
        return chances[study.rows[design.rows]] @ order, "another learned rule"
    if callable(rule := getattr(baseline, "predict", baseline)):
        chosen = np.asarray(rule(_table(data, study)))
        if chosen.shape not in ((), (study.sample.rows,)):
            raise ModelError(f"baseline= must give one arm for each of {study.sample.rows:,} rows, not {chosen.shape}.")
        chosen = np.broadcast_to(chosen, study.sample.rows)[study.rows[design.rows]]
        return indicators[study.arms.positions(chosen, "baseline")], "the given rule"
    if np.ndim(baseline):
        raise ModelError("baseline= takes an arm or a rule. For arms held in a column, pass lambda rows: rows[name].")
    arm = study.arms.position(baseline, "baseline")
    return indicators[[arm]], f"arm {study.arms.labels[arm]!r}"


def _fold_by_fold(baseline: LearnedRule, fingerprint: Fingerprint) -> np.ndarray:
    """A rule learned from these very people is fair only on those whom each of its folds did not see."""
    if baseline._fingerprint.split != fingerprint.split:
        raise ModelError(
            "baseline= was learned from this sample under another split, so it has seen the people it would be "
            "scored on. Give both calls the same rows, scheme=, folds=, holdout=, cluster= and seed=."
        )
    return baseline._assigned


def _table(data: Any, study: Study) -> pd.DataFrame:
    """The user's rows that the sample kept. Of a file, only the covariates were read."""
    frame = data if isinstance(data, pd.DataFrame) or not hasattr(data, "to_pandas") else data.to_pandas()
    if isinstance(frame, pd.DataFrame) and not study.sample.dropped:
        return frame.copy()
    if isinstance(frame, pd.DataFrame) and frame.index.is_unique:
        return frame.loc[study.sample.index]
    return study.encoder.encode(study.sample).frame().set_axis(study.sample.index)

"""Random splits of the people, and the schemes that say which block trains and which is scored.

Under the sequential scheme, block b is scored by a rule trained on blocks 1, ..., b − 1. The scores' errors then form
a martingale, so their mean is asymptotically normal however unstable the learner is. Cross-fitting has no such
structure: where arms tie, each fold's noise picks the rule that the others score.
"""

from dataclasses import dataclass

import numpy as np

from policybounds.errors import DataError
from policybounds.learning import options
from policybounds.learning.people import People
from policybounds.runtime import check_time, timed

SCHEMES = ("sequential", "holdout", "crossfit")
_HYPERGEOMETRIC_LIMIT = 10**9  # NumPy's


@dataclass(frozen=True, eq=False)
class Fold:
    """How many of each row's people train one model, and how many it scores."""

    train: np.ndarray
    scored: np.ndarray


def deal(people: People, shares: np.ndarray, strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deal the units of each stratum into blocks. Returns the counts by block and row."""
    if people.clusters is not None:
        # A cluster goes with the rarest stratum in it, which is the one that most needs spreading.
        rarity = np.argsort(np.argsort(np.bincount(strata, people.counts), kind="stable"))[strata]
        strata = np.full(people.units, rarity.max())
        np.minimum.at(strata, people.clusters, rarity)
    dealt = np.zeros((len(shares), len(strata)), dtype=np.int64)
    for stratum in timed(np.flatnonzero(np.bincount(strata))):
        members = np.flatnonzero(strata == stratum)
        left = people.unit_counts[members]
        total = int(left.sum())
        # Rounding up gives the first block, which every rule trains on, a member of even the rarest stratum.
        for block, edge in enumerate(np.ceil(np.cumsum(shares[:-1]) * total - 1e-9)):
            remaining = int(left.sum())
            size = int(np.clip(edge - (total - remaining), 0, remaining))
            if remaining < _HYPERGEOMETRIC_LIMIT:
                taken = rng.multivariate_hypergeometric(left, size)
            else:
                taken = rng.binomial(left, size / remaining)
            dealt[block, members] = taken
            left = left - taken
        dealt[-1, members] = left
    return dealt if people.clusters is None else dealt[:, people.clusters] * people.counts


def make_folds(people: People, strata: np.ndarray, scheme: str, folds: int, holdout: float, seed: int) -> list[Fold]:
    options.whole("folds", folds, 2)
    options.share("holdout", holdout)
    shares = np.array([1 - holdout, holdout]) if scheme == "holdout" else np.full(folds, 1 / folds)
    blocks = deal(people, shares, strata, np.random.default_rng([seed, 1]))
    check_time()
    made = _folds(people.counts - blocks, blocks) if scheme == "crossfit" else sequential_folds(blocks)
    if not made or scored_people(people, made)[2].units < 5:
        noun = "people" if people.clusters is None else "clusters"
        raise DataError(
            f"{people.units} {noun} are too few to learn on some and score at least 5 others. Use a larger sample."
        )
    return made


def sequential_folds(blocks: np.ndarray) -> list[Fold]:
    """Each block is scored by the blocks before it."""
    return _folds(np.cumsum(blocks, axis=0) - blocks, blocks)


def _folds(trains: np.ndarray, blocks: np.ndarray) -> list[Fold]:
    return [Fold(train, scored) for train, scored in zip(trains, blocks, strict=True) if train.any() and scored.any()]


def halves(people: People, counts: np.ndarray, strata: np.ndarray, seed: int) -> list[Fold]:
    """Part `counts` of each row's people in two, so that each half trains a model for the other."""
    rows = np.flatnonzero(counts)
    blocks = np.zeros((2, len(counts)), dtype=np.int64)
    blocks[:, rows] = deal(
        people.take(rows, counts[rows]), np.full(2, 0.5), strata[rows], np.random.default_rng([seed, 5])
    )
    if not blocks.any(axis=1).all():
        # So few units cannot be parted, and must train their own model.
        return [Fold(train=counts, scored=counts)]
    return [Fold(train=counts - block, scored=block) for block in blocks]


def scored_people(people: People, folds: list[Fold]) -> tuple[np.ndarray, np.ndarray, People]:
    """The fold, the row and the people of each scored entry. A row with a count may be scored in several folds."""
    scored = np.array([fold.scored for fold in folds])
    fold, rows = np.nonzero(scored)
    return fold, rows, people.take(rows, scored[fold, rows])


def scheme_notes(scheme: str, scored: People, everyone: People) -> tuple[str, ...]:
    if scheme == "crossfit":
        return ("Cross-fitted: intervals can undercover where the choices are nearly tied.",)
    return (
        f"{scheme.capitalize()} scheme: {scored.n:,} of {everyone.n:,} people scored, none by a model they trained.",
    )

"""The joint levels of what some statements condition on, by which a fit's moves are judged."""

from collections.abc import Sequence

import numpy as np

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.inspection import held_columns, unlinked_columns
from policybounds.compiler.sample.features import Features
from policybounds.language.expressions import Expression
from policybounds.language.model import Model
from policybounds.numerics import NEAR_FIT, ROUNDING
from policybounds.programs.costs import Solution
from policybounds.programs.criteria import Criterion

# A move of less than this share of its level is the rounding of the sample's shares.
_ROUNDING = 1e-12


class LevelsOfStrata:
    """
    Parameters
    ----------
    member, shares : a row of each stratum, and its share.

    Attributes
    ----------
    columns : those that make the levels.
    of_stratum : each one's level.
    shares, block : each level's share, and its block of linked levels.
    """

    def __init__(self, model: Model, features: Features, member: np.ndarray, shares: np.ndarray) -> None:
        def numbered_by(columns: Sequence[Expression]) -> np.ndarray:
            return number_groups([features[column][member] for column in columns], len(member))[0]

        self.columns = held_columns(model)
        self.of_stratum = numbered_by(self.columns)
        self.shares = np.bincount(self.of_stratum, shares)
        self.block = np.zeros(len(self.shares), dtype=int)
        self.block[self.of_stratum] = numbered_by(unlinked_columns(model))

    def moves_of(self, solution: Solution) -> np.ndarray:
        """By stratum, without those that are rounding."""
        assert solution.state is not None and solution.state.moves is not None
        moves = solution.state.moves
        rounding = np.maximum(_ROUNDING * self.shares[self.of_stratum], ROUNDING)
        return np.where(np.abs(moves) > rounding, moves, 0.0)

    def strain(self, moves: np.ndarray, criterion: Criterion) -> np.ndarray:
        """Each level's part of the criterion; zero where it fits."""
        moved = np.bincount(self.of_stratum, np.abs(moves)) / self.shares
        return np.bincount(self.of_stratum, criterion.costs(moves)) * (moved > NEAR_FIT)

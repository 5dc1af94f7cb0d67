"""The joint levels of all that a model conditions on, by which a fit's moves are judged."""

from collections.abc import Sequence

import numpy as np

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.inspection import held_columns
from policybounds.language.expressions import Expression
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
    of_stratum : each one's level.
    shares : each level's.
    """

    def __init__(self, compiler: Compiler, member: np.ndarray, shares: np.ndarray, criterion: Criterion) -> None:
        self._features, self._member, self._criterion = compiler.features, member, criterion
        self.of_stratum = self.numbered_by(held_columns(compiler.model))
        self.shares = np.bincount(self.of_stratum, shares)

    def numbered_by(self, columns: Sequence[Expression]) -> np.ndarray:
        """Each stratum's level of some columns."""
        return number_groups([self._features[column][self._member] for column in columns], len(self._member))[0]

    def moves_of(self, solution: Solution) -> np.ndarray:
        """By stratum, without those that are rounding."""
        assert solution.state is not None and solution.state.moves is not None
        moves = solution.state.moves
        rounding = np.maximum(_ROUNDING * self.shares[self.of_stratum], ROUNDING)
        return np.where(np.abs(moves) > rounding, moves, 0.0)

    def strain(self, moves: np.ndarray) -> np.ndarray:
        """Each level's part of the criterion; zero where it fits."""
        moved = np.bincount(self.of_stratum, np.abs(moves)) / self.shares
        return np.bincount(self.of_stratum, self._criterion.costs(moves)) * (moved > NEAR_FIT)

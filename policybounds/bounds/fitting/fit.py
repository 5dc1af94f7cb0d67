"""The states that bounds range over, and how far the sample is from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import inf, isnan, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from policybounds.compiler.arrays import number_groups, snapped
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.program import Moments, Query
from policybounds.numerics import NEGLIGIBLE
from policybounds.programs.costs import Solution
from policybounds.runtime import Runtime
from policybounds.search.tree import Node, Tree

DEFAULT_TOLERANCE = 2.0
# By default a model is rejected at this level, and only if the fit's own statistic is that unlikely too.
REJECTION_LEVEL = 0.001
# However the rest fall, no test at that level can reject a model that this few observations contradict.
_FEWEST_OBSERVATIONS = 7
# A statement is named as straining if its multipliers are at least this share of the largest.
_LEAST_STRAIN = 1e-3
_MOST_NAMED = 3


@dataclass(frozen=True, eq=False)
class Misfit:
    """How far the sample is from the nearest distribution that the model allows, as far as that was found."""

    size: float
    """The share of the sample that moves, or the largest miss in standard errors. NaN if no such was found."""
    finding: str = ""
    """The same in words, with what strains."""
    statistic: float = nan
    """The deviance, the χ² distance or the GMM statistic."""
    statistic_name: str = "deviance"
    degrees: int = 1
    """Of freedom, or more."""
    observations: float = inf
    """How many of them move."""
    theta: np.ndarray | None = None
    part: Domain | None = None
    """The part of Θ that `theta` lies in."""
    table: Callable[[], pd.DataFrame] | None = None
    """The sample beside what was fitted."""
    largest_misses: dict[int, np.ndarray] = field(default_factory=dict)
    """For moments without latents: how far each would miss, if it did by as many standard errors as the worst."""
    is_proven: bool = True
    """Otherwise the sample may fit at some θ that the search missed."""
    is_complete: bool = True
    """Otherwise time ran out."""

    @property
    def may_be_gross(self) -> bool:
        """Whether it is worth a test, which takes far longer than this."""
        if not self.size > 0 or self.observations < _FEWEST_OBSERVATIONS or self.statistic < self.degrees:
            return False
        from scipy.special import chdtrc  # slow to import

        # An inequality fails on one side only.
        return bool(chdtrc(self.degrees, self.statistic) / 2 < REJECTION_LEVEL)


@dataclass(frozen=True)
class Fit:
    """The states to bound over, and how they were widened to fit the sample."""

    tree: Tree
    tolerance: float
    misfits: tuple[Misfit, ...] = ()
    """That of the moments without latents, and then that of the cells' shares, if there is either."""
    hints: tuple[np.ndarray, ...] = ()
    """A θ that fits."""
    remarks: tuple[str, ...] = ()
    refit: Callable[[Sequence[Query], Runtime], Fit] | None = None
    """Gives the fit for some queries, where this one may not serve them."""

    def for_queries(self, queries: Sequence[Query], runtime: Runtime) -> Fit:
        """The fit whose tree has states in the queries' programs."""
        return self if self.refit is None else self.refit(queries, runtime)

    @property
    def relaxation(self) -> float:
        return next((misfit.size for misfit in reversed(self.misfits) if misfit.size != 0), 0.0)

    @property
    def has_missed_moments(self) -> bool:
        return bool(self.misfits) and bool(self.misfits[0].largest_misses)

    def with_equal_misses(self) -> Fit:
        """Every moment without latents may miss on either side, and by as many standard errors as the worst does."""
        if not self.has_missed_moments or not self.misfits[0].is_complete:
            return self
        misses = {place: self.tolerance * own for place, own in self.misfits[0].largest_misses.items()}
        allowance = replace(self.tree.allowance, misses=misses, misses_either_side=True)
        return replace(self, tree=Tree(self.tree.compiler, Node(self.tree.root.domain), allowance, by_pattern=True))

    @property
    def statistic(self) -> float:
        return float(sum(misfit.statistic for misfit in self.misfits if misfit.size != 0))

    @property
    def may_be_gross(self) -> bool:
        return any(misfit.may_be_gross for misfit in self.misfits)

    @property
    def may_be_needless(self) -> bool:
        """Whether the states may be farther from the sample than they need be."""
        return not self.is_complete or any(misfit.size != 0 and not misfit.is_proven for misfit in self.misfits)

    @property
    def is_complete(self) -> bool:
        return all(misfit.is_complete for misfit in self.misfits)

    @property
    def findings(self) -> tuple[str, ...]:
        """How far the sample is from the model."""
        return tuple(misfit.finding for misfit in self.misfits if misfit.size != 0)

    @property
    def notes(self) -> tuple[str, ...]:
        """The same, with what the bounds allow for it."""
        if not self.findings:
            return ()
        reach = f"up to {self.tolerance:g} times as far from the sample"
        if isnan(self.relaxation):
            allowed = "The bounds allow for any sample."
        elif not self.is_complete:
            allowed = f"The bounds allow for all data {reach}, in any direction."
        elif self.tolerance == 1:
            allowed = "The bounds are estimates, at the nearest data that fit."
        else:
            allowed = f"The bounds are estimates, over the data that fit and lie {reach}."
        return (*self.findings, allowed, *self.remarks)


class Likeliest(NamedTuple):
    """The maximum of a likelihood, as users are shown it."""

    theta: dict[str, Any]
    deviance: float
    relaxation: float
    table: pd.DataFrame
    verdict: str
    notes: tuple[str, ...]


UNDECIDED = Misfit(size=nan, finding="It is undecided whether the sample fits.", is_proven=False, is_complete=False)


def widest(fits: Iterable[Fit]) -> Fit:
    """The one to report for several policies that have a fit each."""
    return max(fits, key=lambda fit: (not fit.is_complete, fit.relaxation))


def strain_by_statement(solution: Solution, statements: int) -> np.ndarray:
    """The size of each one's multipliers; zero where those are slight beside the largest."""
    assert solution.state is not None
    if solution.multipliers is None:
        return np.zeros(statements)
    moments = solution.state.program.moments
    strain = np.bincount(moments.statement, np.abs(_without_totals(solution.multipliers, moments)), statements)
    return np.where(strain > _LEAST_STRAIN * strain.max(initial=0), strain, 0.0)


def _without_totals(multipliers: np.ndarray, moments: Moments) -> np.ndarray:
    """A level's types add up to its share, so a multiplier that they all have is the margin's, and no statement's."""
    is_type = moments.is_type_mass()
    level = number_groups([moments.statement[is_type], moments.own_event()[is_type]], int(is_type.sum()))[0]
    common = np.zeros(len(moments))
    common[is_type] = (np.bincount(level, multipliers[is_type]) / np.bincount(level))[level]
    return np.asarray(snapped(multipliers - common, np.abs(multipliers), NEGLIGIBLE))


def strain_text(by_statement: np.ndarray, statements: Sequence[str], levels: Sequence[str]) -> str:
    """Names the statements that strain, and the first of some levels."""
    strain = Counter[str]()
    for name, own in zip(statements, by_statement, strict=True):
        strain[name] += own
    names = [name for name, own in strain.most_common() if own]
    text = f" Under strain: {quoted(names) if names else 'the support'}"
    levels = [level for level in levels if level]
    if levels:
        text += f", {'most of all ' * (len(levels) > _MOST_NAMED)}where {'; '.join(levels[:_MOST_NAMED])}"
    return f"{text}."


def quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in dict.fromkeys(names))

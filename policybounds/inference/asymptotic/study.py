"""A problem made ready for inference: its possible cells, its sampling units, and the route for pinned parameters.

A pinned parameter, such as a propensity, is left free. Its moments then tie it to the data in every resample, and
orders of the thresholds that the sample cannot rule out are searched like any others. Only where that would need
halving is it substituted, and estimated again as a first stage.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.cells import FOR_LARGE_SAMPLES, seen_only, with_empty_cells
from policybounds.compiler.empty.pieces import around_compared_values
from policybounds.compiler.empty.rows import extended, in_new_cells
from policybounds.compiler.pinning import pinned_domain
from policybounds.compiler.program import Query
from policybounds.compiler.sample.features import Features
from policybounds.data import Sample
from policybounds.errors import ModelError, TooLarge, keyword
from policybounds.inference.asymptotic.first_stage import FirstStage, estimated_columns, reweighted
from policybounds.inference.asymptotic.lone_values import beside_lone_rows
from policybounds.inference.asymptotic.parameter_search import PinnedSlotHalved
from policybounds.inference.asymptotic.sampling import Draws, Sampling
from policybounds.inference.asymptotic.setting import Setting
from policybounds.inference.held_out.blocks import Blocks, are_thin, are_tiny
from policybounds.inference.levels import Levels
from policybounds.language.moments import Moment
from policybounds.programs.allowance import Allowance
from policybounds.runtime import Runtime
from policybounds.search.tree import Node, Tree

Found = TypeVar("Found")
# In standard errors of each row's weight.
_JITTER = 5e-3
_PREPARED: WeakKeyDictionary[Compiler, tuple[Compiler, bool, bool]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Route:
    """A fresh search space, which shares nothing that it learns with any other."""

    tree: Tree
    queries: Sequence[Query]
    setting: Setting
    is_pinned: Callable[[np.ndarray], bool]


class Study:
    def __init__(self, compiler: Compiler, draws: Draws) -> None:
        if compiler not in _PREPARED:
            _PREPARED[compiler] = _prepared(compiler)
        self.compiler, has_cells, has_pieces = _PREPARED[compiler]
        self.has_estimates = bool(estimated_columns(compiler.model))
        levels = Levels.of(self.compiler)
        self.sampling = Sampling(self.compiler.cells, Levels.every(self.compiler), draws)
        self.is_thin, self._is_just_identified = are_thin(levels), False
        self.blocks = Blocks.of(levels, draws.seed, has_cells) if self.is_thin else None
        self.has_tiny_levels = are_tiny(levels)
        self.notes = []
        if not has_cells:
            self.notes.append("There are too many possible cells to list, so those not seen are taken as impossible.")
        elif not has_pieces:
            self.notes.append("Outcomes of comparisons that no row shows are taken as impossible.")
        if compiler.sample.is_table_of_shares:
            self.notes.append(
                f"Each of the {compiler.sample.n} rows counts as one weighted observation. "
                f"If they are a table of a larger sample, pass its frequencies as {keyword('counts')}."
            )
        if self.sampling.is_clustered:
            self.notes.append(f"Resampled by cluster, of which there are {self.sampling.real:,}.")

    def for_a_point(self) -> Study:
        """For a sample that fits, and gives a single value.

        Thin levels would not, if equalities alone left any choice of multipliers. So none have to be held out or drawn.
        """
        bodies = [statement.body for statement in self.compiler.moments]
        has_inequalities = any(isinstance(body, Moment) and body.mean.terms and not body.equality for body in bodies)
        if has_inequalities or self.compiler.compared or not self.is_thin:
            return self
        study = copy(self)
        study.blocks, study._is_just_identified = None, True
        return study

    def run(
        self, task: Callable[[Route], Found], policy: np.ndarray | None, runtime: Runtime, substitute: bool = False
    ) -> Found:
        """With `substitute`, pinned parameters are a first stage even where they could be left free."""
        if substitute and len(self._pinned[0]):
            return task(self._route(policy, runtime, substitute=True))
        try:
            return task(self._route(policy, runtime, substitute=False))
        except (PinnedSlotHalved, TooLarge):
            if not len(self._pinned[0]):
                raise
            return task(self._route(policy, runtime, substitute=True))

    @cached_property
    def _pinned(self) -> tuple[np.ndarray, np.ndarray]:
        """The pinned slots, and their values."""
        domain = pinned_domain(self.compiler.twin())
        slots = np.flatnonzero(self.compiler.domain.free & ~domain.free)
        return slots, domain.lower[slots]

    def _route(self, policy: np.ndarray | None, runtime: Runtime, substitute: bool) -> Route:
        compiler = self.compiler.twin()
        queries = [] if policy is None else [compiler.query(policy)]
        slots, values = self._pinned if substitute else (np.arange(0), np.zeros(0))
        stage = (
            FirstStage(compiler, self.sampling, slots, queries, runtime) if substitute or self.has_estimates else None
        )
        return Route(
            Tree(compiler, Node(compiler.domain.with_ends(slots, values, values)), Allowance()),
            queries,
            Setting(compiler, self.sampling, stage, self.blocks, self._is_just_identified, runtime),
            lambda halved: not substitute and bool(np.isin(halved, self._pinned[0]).any()),
        )


def _prepared(original: Compiler) -> tuple[Compiler, bool, bool]:
    """With whether it has the empty cells, and the empty pieces of continuous columns."""
    compiler, has_cells, has_pieces = seen_only(original, FOR_LARGE_SAMPLES), False, False
    # Thin levels lack most of their cells, and a forecast needs them.
    is_thin = are_thin(Levels.of(compiler))
    scope = replace(FOR_LARGE_SAMPLES, most_growth=inf) if is_thin else FOR_LARGE_SAMPLES
    with suppress(TooLarge):
        compiler, has_cells = with_empty_cells(compiler, scope), True
        with suppress(ModelError):
            compiler, has_pieces = extended(compiler, in_new_cells(compiler, around_compared_values(compiler))), True
    if not is_thin:
        with suppress(TooLarge):
            compiler = extended(compiler, beside_lone_rows(compiler))
    if estimated_columns(compiler.model):
        # An estimator is the user's own and may fail in any way. Then so will its replicates, and the result says so.
        with suppress(Exception):
            compiler = _without_ties(compiler)
        _check_estimators(compiler)
    return compiler, has_cells, has_pieces


def _check_estimators(merged: Compiler) -> None:
    """An estimator that ignored its weights would never vary across resamples.

    It shows as one that repeating rows moves, while the same change in their weights does not.
    """
    sample, rows = merged.sample, np.arange(merged.sample.rows)
    assert sample.counts is not None and sample.weights is not None
    times = np.random.default_rng(0).integers(1, 4, len(rows))
    again = np.append(rows, np.repeat(rows, times - 1))
    columns = {name: replace(column, values=column.values[again]) for name, column in sample.columns.items()}
    repeated = Sample(columns, sample.index[again], sample.counts[again], sample.weights[again])
    try:
        by_weights, by_rows = reweighted(merged, times).features, Features(merged.model, repeated)
    except Exception:  # as in `_prepared`
        return
    for column in estimated_columns(merged.model):
        own = merged.features[column]
        if np.array_equal(by_weights[column], own) and not np.allclose(by_rows[column][: len(own)], own, 1e-9, 0):
            raise ModelError(
                f"{column} ignores its weights, so resamples cannot estimate it again. "
                "Use the estimator's first argument, as in np.average(x, weights=weights)."
            )


def _without_ties(compiler: Compiler) -> Compiler:
    """Estimates that are equal by chance would part in every replicate, and so change the program's structure."""
    counts = compiler.features.observations[compiler.features.is_seen]
    moved = reweighted(compiler, 1 + _JITTER * np.random.default_rng(1).uniform(-1, 1, len(counts)) / np.sqrt(counts))
    bins = [node for feature in compiler.features.all for node in feature.walk() if node.op == "bins"]
    same_bins = all(np.array_equal(compiler.features[node], moved.features[node]) for node in bins)
    return moved if same_bins and len(moved.policies) == len(compiler.policies) else compiler

"""A problem made ready for inference: its possible cells, its sampling units, and the route for pinned parameters.

A pinned parameter, such as a propensity, is left free. Its moments then tie it to the data in every resample, and
orders of the thresholds that the sample cannot rule out are searched like any others. Only where that would need
halving is it substituted, and estimated again as a first stage.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from policybounds.compiler.compiler import Compiler
from policybounds.compiler.pinning import pinned_domain
from policybounds.compiler.program import Query
from policybounds.compiler.sample.features import Features
from policybounds.data import Sample
from policybounds.errors import ModelError, TooLarge, keyword
from policybounds.inference.asymptotic.certificates import Setting
from policybounds.inference.asymptotic.first_stage import FirstStage, estimated_columns, reweighted
from policybounds.inference.asymptotic.parameter_search import PinnedSlotHalved
from policybounds.inference.asymptotic.sampling import Draws, Sampling
from policybounds.inference.empty_pieces import with_empty_pieces
from policybounds.inference.possible import Possible, possible, seen_only
from policybounds.programs.allowance import Allowance
from policybounds.runtime import Runtime
from policybounds.search.tree import Node, Tree

Found = TypeVar("Found")
# In standard errors of each row's weight.
_JITTER = 5e-3
_MOST_UNSEEN = 2000
_PREPARED: WeakKeyDictionary[Compiler, tuple[Possible, list[str]]] = WeakKeyDictionary()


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
        sample, notes = _PREPARED[compiler]
        self.compiler, self._is_seen, self.notes = sample.compiler, sample.counts > 0, list(notes)
        self.has_estimates = bool(estimated_columns(compiler.model))
        self.sampling = Sampling(sample, draws)
        if self.sampling.is_clustered:
            self.notes.append(f"Resampled by cluster, of which there are {self.sampling.real:,}.")

    def run(self, task: Callable[[Route], Found], policy: np.ndarray | None, runtime: Runtime) -> Found:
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
            Setting(self.sampling, self._is_seen, stage, runtime),
            lambda halved: not substitute and bool(np.isin(halved, self._pinned[0]).any()),
        )


def _prepared(compiler: Compiler) -> tuple[Possible, list[str]]:
    notes = []
    sample: Possible | None = None
    with suppress(TooLarge):
        sample = possible(compiler)
    if sample is None or (sample.counts == 0).sum() > max(_MOST_UNSEEN, np.count_nonzero(sample.counts)):
        sample = seen_only(compiler)
        notes.append("There are too many possible cells to list, so those not seen are taken as impossible.")
    else:
        try:
            sample = with_empty_pieces(sample)
        except (ModelError, TooLarge):
            notes.append("Outcomes of comparisons that no row shows are taken as impossible.")
    if estimated_columns(compiler.model):
        # An estimator is the user's own and may fail in any way. Then so will its replicates, and the result says so.
        with suppress(Exception):
            sample = replace(sample, compiler=_without_ties(sample.compiler, sample.counts[sample.counts > 0]))
        _check_estimators(sample.compiler)
    if compiler.sample.is_table_of_shares:
        notes.append(
            f"Each of the {compiler.sample.n} rows counts as one weighted observation. "
            f"If they are a table of a larger sample, pass its frequencies as {keyword('counts')}."
        )
    return sample, notes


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


def _without_ties(compiler: Compiler, counts: np.ndarray) -> Compiler:
    """Estimates that are equal by chance would part in every replicate, and so change the program's structure."""
    moved = reweighted(compiler, 1 + _JITTER * np.random.default_rng(1).uniform(-1, 1, len(counts)) / np.sqrt(counts))
    bins = [node for feature in compiler.features.all for node in feature.walk() if node.op == "bins"]
    same_bins = all(np.array_equal(compiler.features[node], moved.features[node]) for node in bins)
    return moved if same_bins and len(moved.policies) == len(compiler.policies) else compiler

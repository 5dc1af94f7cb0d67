"""A problem made ready for inference: its possible cells, its sampling units, and the route for pinned parameters.

A pinned parameter, such as a propensity, is left free. Its moments then tie it to the data in every resample, and
orders of the thresholds that the sample cannot rule out are searched like any others. Only where that would need
halving is it substituted, and estimated again as a first stage.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import Any, NamedTuple, TypeVar
from uuid import UUID, uuid4
from weakref import WeakKeyDictionary

import numpy as np

from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.cells import seen_only, with_most_empty_cells
from policybounds.compiler.empty.pieces import around_compared_values
from policybounds.compiler.empty.rows import extended, is_in_new_cell
from policybounds.compiler.empty.scopes import FOR_LARGE_SAMPLES
from policybounds.compiler.empty.tails import in_empty_pieces
from policybounds.compiler.pinning import pinned_domain
from policybounds.compiler.program import Query
from policybounds.compiler.sample.features import Features
from policybounds.data import Sample
from policybounds.errors import ModelError, TooLarge, keyword
from policybounds.inference.asymptotic.first_stage import FirstStage, estimated_columns, reweighted
from policybounds.inference.asymptotic.parameter_search import PinnedSlotHalved
from policybounds.inference.asymptotic.setting import Setting
from policybounds.inference.held_out.blocks import Blocks
from policybounds.inference.noise.beyond import beyond_each_cell
from policybounds.inference.noise.extremes import at_other_cells_extremes
from policybounds.inference.noise.levels import Levels
from policybounds.inference.noise.lone_values import beside_lone_rows
from policybounds.inference.noise.sampling import Draws, Sampling
from policybounds.journal import resumed
from policybounds.language.moments import Moment, Term
from policybounds.programs.allowance import Allowance
from policybounds.runtime import Runtime
from policybounds.search.tree import Node, Tree

Found = TypeVar("Found")
# In standard errors of each row's weight.
_JITTER = 5e-3


class Prepared(NamedTuple):
    """What all studies of one problem share."""

    compiler: Compiler
    has_cells: bool
    has_pieces: bool
    """Whether the empty cells are listed, and the empty pieces of continuous columns."""
    piece: np.ndarray
    """By row: its cell; or a number of its own, if it stands for an empty piece that only a program cuts off."""
    levels: list[Levels]
    identity: UUID
    """Names them in a journal."""


_PREPARED: WeakKeyDictionary[Compiler, tuple[Prepared, dict[tuple[bytes, ...], Prepared]]] = WeakKeyDictionary()
"""For no query, and for the latest ones."""


@dataclass(frozen=True)
class Route:
    """A fresh search space, which shares nothing that it learns with any other."""

    tree: Tree
    queries: Sequence[Query]
    setting: Setting
    is_pinned: Callable[[np.ndarray], bool]
    unfinished: dict[Hashable, Any]
    """What earlier calls found on the same route before their time ran out, and this one adds to."""


class Study:
    """`queries` are those that it will be asked about. Their thresholds decide which cells there are."""

    def __init__(self, compiler: Compiler, draws: Draws, queries: Sequence[Query] = ()) -> None:
        self.compiler, has_cells, has_pieces, piece, every_levels, identity = _prepared_for(compiler, queries)
        self.key = identity, draws
        self.has_estimates = bool(estimated_columns(compiler.model))
        self.levels = every_levels[0]
        self.sampling = Sampling(self.compiler.cells, piece, every_levels, draws)
        self._blocks = Blocks.of(self.levels, draws.seed, has_cells) if self.levels.are_thin else None
        self.notes = []
        if not has_cells:
            self.notes.append(
                "There are too many possible cells to list, so of those not seen only extreme ones count."
            )
        elif not has_pieces:
            self.notes.append("Outcomes of comparisons that no row shows are taken as impossible.")
        if compiler.sample.is_table_of_shares:
            self.notes.append(
                f"Each of the {compiler.sample.n} rows counts as one weighted observation. "
                f"If they are a table of a larger sample, pass its frequencies as {keyword('counts')}."
            )
        if self.sampling.is_clustered:
            self.notes.append(f"Resampled by cluster, of which there are {self.sampling.real:,}.")

    def run(
        self,
        task: Callable[[Route], Found],
        policy: np.ndarray | None,
        runtime: Runtime,
        substitute: bool = False,
        is_a_point: bool = False,
        term: Term | None = None,
    ) -> Found:
        """
        Parameters
        ----------
        substitute : pinned parameters are a first stage even where they could be left free.
        is_a_point : the sample fits, and gives a single value.
        term : a mean in place of the model's own objective.
        """
        route = partial(self._route, policy, term, runtime, is_a_point and self._leaves_no_choice())
        if substitute and len(self._pinned[0]):
            return task(route(substitute=True))
        try:
            return task(route(substitute=False))
        except (PinnedSlotHalved, TooLarge):
            if not len(self._pinned[0]):
                raise
            return task(route(substitute=True))

    def _leaves_no_choice(self) -> bool:
        """Thin levels would not fit and give a point, if equalities alone left any choice of multipliers."""
        bodies = [statement.body for statement in self.compiler.moments]
        has_inequalities = any(isinstance(body, Moment) and body.mean.terms and not body.equality for body in bodies)
        return self.levels.are_thin and not has_inequalities and not self.compiler.compared

    @cached_property
    def _pinned(self) -> tuple[np.ndarray, np.ndarray]:
        """The pinned slots, and their values."""
        domain = pinned_domain(self.compiler)
        slots = np.flatnonzero(self.compiler.domain.free & ~domain.free)
        return slots, domain.lower[slots]

    def _route(
        self, policy: np.ndarray | None, term: Term | None, runtime: Runtime, is_just_identified: bool, substitute: bool
    ) -> Route:
        compiler = self.compiler
        queries = [] if policy is None else [compiler.query(policy)]
        if term is not None:
            queries = [replace(query, term=term) for query in queries]
        slots, values = self._pinned if substitute else (np.arange(0), np.zeros(0))
        stage = None
        if substitute or self.has_estimates:
            stage = FirstStage(compiler, self.sampling, slots, queries, runtime)
        blocks = self._blocks if stage is None and not is_just_identified else None
        key = self.key, is_just_identified, substitute, *(query.key for query in queries)
        return Route(
            tree=Tree(compiler, Node(compiler.domain.with_ends(slots, values, values)), Allowance()),
            queries=queries,
            setting=Setting(compiler, self.sampling, stage, blocks, is_just_identified, runtime),
            is_pinned=lambda halved: not substitute and bool(np.isin(halved, self._pinned[0]).any()),
            unfinished=resumed(key, dict),
        )


def _prepared_for(original: Compiler, queries: Sequence[Query]) -> Prepared:
    if original not in _PREPARED:
        _PREPARED[original] = _prepared(original), {}
    uncut, latest = _PREPARED[original]
    key = tuple(query.key for query in queries)
    if key not in latest:
        cut = _with_empty_pieces(uncut, queries)
        latest.clear()
        latest[key] = cut
    return latest[key]


def _with_empty_pieces(uncut: Prepared, queries: Sequence[Query]) -> Prepared:
    try:
        rows = in_empty_pieces(uncut.compiler, queries)
    except (ModelError, TooLarge):
        return uncut._replace(has_pieces=False)
    if not len(rows.source):
        return uncut
    compiler, known = extended(uncut.compiler, rows), uncut.compiler.sample.rows
    piece = np.append(compiler.cells.of_row[:known], len(compiler.cells) + np.arange(len(rows.source)))
    piece = np.unique(piece, return_inverse=True)[1]
    return uncut._replace(compiler=compiler, piece=piece, levels=Levels.every(compiler), identity=uuid4())


def _prepared(original: Compiler) -> Prepared:
    compiler, scope, has_pieces = seen_only(original, FOR_LARGE_SAMPLES), FOR_LARGE_SAMPLES, False
    levels = Levels.every(compiler)[0]
    if is_thin := levels.are_thin:
        coarse = {column.key for column in levels.coarse_columns(compiler.sample.n)}
        # Thin levels lack most of their cells, and a forecast needs them.
        scope = replace(scope, most_growth=inf, thin=[own for own in levels.columns if own.key not in coarse])
    compiler, has_cells = with_most_empty_cells(compiler, scope)
    with suppress(ModelError, TooLarge):
        rows = around_compared_values(compiler)
        compiler, has_pieces = extended(compiler, rows.take(is_in_new_cell(compiler, rows))), True
    for unseen_rows in (*(() if is_thin else (beside_lone_rows, at_other_cells_extremes)), beyond_each_cell):
        with suppress(TooLarge):
            compiler = extended(compiler, unseen_rows(compiler))
    if estimated_columns(compiler.model):
        # An estimator is the user's own and may fail in any way. Then so will its replicates, and the result says so.
        with suppress(Exception):
            compiler = _without_ties(compiler)
        _check_estimators(compiler)
    return Prepared(compiler, has_cells, has_pieces, compiler.cells.of_row, Levels.every(compiler), identity=uuid4())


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

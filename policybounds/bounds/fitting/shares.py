"""The fit of a model with latents, by moving the sample's shares. Every statement stays exact.

1. The plain estimate is the nearest distribution that the model allows: by likelihood for a table, and in χ² where
   there are continuous columns. What the statements condition on keeps its shares, but see `margin_descent.py`.
2. Each block of levels that does not fit by itself gets two pseudo-observations, and a table is fitted again.
3. Each share may then lie anywhere between the sample's and `tolerance` times as far as the fit moved it.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import sqrt

import numpy as np

from policybounds.bounds.fitting.attempts import Attempt
from policybounds.bounds.fitting.conditioning import Conditioning
from policybounds.bounds.fitting.fit import UNDECIDED, Misfit, strain_by_statement, strain_text
from policybounds.bounds.fitting.levels import LevelsOfStrata
from policybounds.bounds.fitting.margin_descent import Fitted, MarginDescent
from policybounds.bounds.fitting.margins import Margins
from policybounds.bounds.fitting.searches import NearestSearch, nearest_in
from policybounds.bounds.fitting.tables import shares_table
from policybounds.bounds.fitting.widening import Widening
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.cells import seen_only, with_most_empty_cells
from policybounds.compiler.empty.rows import extended
from policybounds.compiler.empty.scopes import FOR_A_FIT, FOR_A_LAST_FIT
from policybounds.compiler.empty.tails import in_empty_pieces
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.program import Query
from policybounds.errors import ModelError, TooLarge
from policybounds.programs.allowance import Allowance, ShareRanges
from policybounds.programs.costs import Solution
from policybounds.programs.criteria import Criterion, Deviance, Squares
from policybounds.programs.grouping.strata import Strata
from policybounds.programs.minimiser import Minimiser
from policybounds.programs.states import theta_of
from policybounds.runtime import Runtime
from policybounds.search.tree import Node, Tree

# Without them, one row at a new level sets the bounds. With as many for every level, thin designs are badly biased.
PSEUDO_OBSERVATIONS = 2
# This many steps follow a normal column closely enough to keep 99% of its variance.
_STRATA_A_CELL = 32
# Each has a mass for every column of its cell. To keep those to about this many, there are fewer, down to four.
_MOST_MASSES, _FEWEST_STRATA = 5000, 4
# A cell that was seen keeps at least this much of its share, since the likelihood ends at zero.
_LEAST_KEPT = 1e-6
# A level is named as straining if it has at least this share of the largest level's misfit.
_NAMED_MISFIT = 0.01


class ShareFitter:
    """
    Parameters
    ----------
    allowance : what the moments without latents may miss by.
    """

    def __init__(
        self,
        original: Compiler,
        domain: Domain,
        allowance: Allowance,
        queries: Sequence[Query],
        hints: Sequence[np.ndarray],
        attempt: Attempt,
    ) -> None:
        self._original, self._conditioning = original, Conditioning.of(original.model, missed=allowance.misses)
        self._unmoved = allowance
        self._allowance = replace(allowance, with_moving_events=self._conditioning.linear, most_misfit=np.inf)
        scope = FOR_A_LAST_FIT if attempt.is_generous else FOR_A_FIT
        compiler, self.has_all_cells = with_most_empty_cells(seen_only(original, scope), scope)
        if attempt.is_generous:
            with suppress(ModelError, TooLarge):
                compiler = extended(compiler, in_empty_pieces(compiler, queries=()))
        self.compiler = compiler
        self._root = Node(domain)
        self._size = original.features.effective_size
        program = compiler.compile(domain, queries, by_pattern=True)
        rows = np.arange(compiler.features.rows)
        is_seen = compiler.features.is_seen
        # Among the rows of a continuous column, each one that was added moves by itself.
        within = np.where(is_seen, -1, rows) if program.cells.continuous else None
        most = int(np.clip(_MOST_MASSES // len(program.columns), _FEWEST_STRATA, _STRATA_A_CELL))
        strata = Strata(program, fine=True, within=within, most=most)
        self._member = number_groups([strata.of_row], len(rows))[1]
        self._is_seen = np.bincount(strata.of_row, is_seen) > 0

        shares = strata.shares * self._is_seen
        self._criterion: Criterion = Deviance(shares=shares, size=self._size)
        if program.cells.continuous:
            errors = np.sqrt(np.maximum(shares, min(1 / self._size, shares[self._is_seen].min())) / self._size)
            self._criterion = Squares(errors=errors, size=self._size)

        self._margins = Margins(
            model=compiler.model,
            program=program,
            member=self._member,
            never_held=self._conditioning.linear,
            keeps_slopes=not attempt.is_generous,
        )
        is_kept = self._is_seen & isinstance(self._criterion, Deviance)
        self._ranges = ShareRanges(
            stratum=strata.of_row,
            shares=strata.shares,
            margins=self._margins.but(Attempt()),
            low=-strata.shares * (1 - _LEAST_KEPT * is_kept),
            high=1 - strata.shares,
            criterion=self._criterion,
        )
        self._levels = LevelsOfStrata(compiler.model, compiler.features, self._member, strata.shares)
        self._widening = Widening(self._is_seen, self._levels, self._allowance)
        self.search = NearestSearch(self._tree(self._ranges), queries, hints)
        self._queries, self._hints = queries, hints
        self._for_margins: NearestSearch | None = None
        self._fit_of_margins: Solution | None = None
        self._smoothing: NearestSearch | None = None
        self._plain: MarginDescent | None = None
        self._smoothed: MarginDescent | None = None
        if attempt.statements:
            self._for_margins = NearestSearch(self._tree_freeing(attempt, self._ranges), queries, hints)
        self.has_given_up = False
        """Whether its search ended, by itself, without a state."""

    def fit(self, tolerance: float, runtime: Runtime, is_refuted: bool) -> tuple[Misfit | None, Tree]:
        """The misfit, if there is any, and the states that allow for it. `is_refuted` says that there must be one."""
        is_complete = self._move_margins(runtime) and self.search.run(runtime)
        plain = self.search.best
        self.has_given_up = is_complete and plain.state is None
        is_proven = is_refuted or self.search.bound > 0
        # Where every program was exact and none proves a misfit, what the solver found is its own inaccuracy.
        is_inaccuracy = is_complete and self.search.is_exhaustive and not is_proven
        if is_inaccuracy or (plain.state is not None and not self._levels.moves_of(plain).any() and not is_refuted):
            return None, Tree(self._original, self._root, self._unmoved, by_pattern=True)
        if plain.state is None:
            # What is held fixed here may be just what the moments rule out, and a later attempt would free.
            anywhere = replace(self._ranges, low=-self._ranges.shares, criterion=None)
            allowance = replace(self._allowance, shares=anywhere, waives_moments=True)
            return UNDECIDED, Tree(self.compiler, self._root, allowance, by_pattern=True)

        if is_complete:
            self._plain = self._plain or self._descent_from(plain, self._ranges, plain)
            is_complete = self._plain.run(runtime)
        nearest = fitted = Fitted(plain, self._ranges) if self._plain is None else self._plain.best
        levels = self._straining_levels(nearest.solution)
        misfit = self._misfit(nearest.solution, levels, is_proven)
        if is_complete and tolerance > 1 and misfit.size:
            smoothed = self._with_pseudo_observations(nearest, levels, runtime)
            is_complete, fitted = smoothed is not None, smoothed or nearest
        if not is_complete:
            return replace(misfit, is_complete=False), self._tree_of_any_fit(nearest.solution, tolerance)
        is_tied = fitted is nearest and isinstance(self._criterion, Deviance)
        ranges = self._widening.around(fitted, tolerance, ties_within=levels if is_tied else None)
        return misfit, self._tree_within(ranges)

    @property
    def hints(self) -> tuple[np.ndarray, ...]:
        """The θ that was fitted last."""
        found = [search.best.state for search in (self.search, self._smoothing) if search is not None]
        return tuple(theta_of(state, self.compiler) for state in found if state is not None)[-1:]

    def _tree_freeing(self, freed: Attempt, ranges: ShareRanges) -> Tree:
        """The states in which what some statements condition on may move. Those hold only as far as they are linear."""
        ranges = replace(ranges, margins=self._margins.but(freed))
        moving = (*self._conditioning.linear, *freed.statements)
        allowance = replace(self._allowance, shares=ranges, with_moving_events=moving)
        return Tree(self.compiler, Node(self._root.domain), allowance, by_pattern=True)

    def _descent_from(self, held: Solution, ranges: ShareRanges, plain: Solution) -> MarginDescent:
        steps = self._conditioning.steps(self._strain_at(plain))
        return MarginDescent(Fitted(held, ranges), steps, self._margins, self._allowance)

    def _strain_at(self, plain: Solution) -> np.ndarray:
        """By statement. Once the margins have moved, those that moved them may no longer show any."""
        fits = [plain] if self._fit_of_margins is None else [plain, self._fit_of_margins]
        return np.max([strain_by_statement(fit, len(self.compiler.moments)) for fit in fits], axis=0)

    def _straining_levels(self, plain: Solution) -> LevelsOfStrata:
        """A statement that does not strain neither splits the others' levels nor links their blocks."""
        moments = self.compiler.moments
        strain = self._strain_at(plain)
        if not strain.any() or len(set(self._conditioning.columns)) <= 1:
            return self._levels
        model = self.compiler.model.without()
        model.statements = [statement for statement, own in zip(moments, strain, strict=True) if own]
        return LevelsOfStrata(model, self.compiler.features, self._member, self._ranges.shares)

    def _move_margins(self, runtime: Runtime) -> bool:
        """To those of the fit without an attempt's statements, which they then keep. Returns False if time ran out."""
        if self._for_margins is None:
            return True
        if not self._for_margins.run(runtime):
            return False
        if (state := self._for_margins.best.state) is not None:
            self._fit_of_margins = self._for_margins.best
            self._ranges = self._ranges.taken_at(state)
            self.search = NearestSearch(self._tree(self._ranges), self._queries, self._hints)
        self._for_margins = None
        return True

    def _tree_of_any_fit(self, found: Solution, tolerance: float) -> Tree:
        """The final fit will be no farther than one found, and pseudo-observations add about twice their number."""
        reach = tolerance * self._criterion.radius(found.value**2 + 2 * PSEUDO_OBSERVATIONS / self._size)
        ranges = self._widening.between(self._ranges, -reach, reach)
        movable = self._conditioning.movable
        return self._tree_freeing(Attempt(movable), ranges) if movable else self._tree_within(ranges)

    def _tree_within(self, ranges: ShareRanges) -> Tree:
        """The search has shown how far parts of Θ are from the sample, but only under the margins that it held."""
        root = self._root if ranges.base is self._ranges.base else Node(self._root.domain)
        farthest = np.maximum(self._criterion.costs(ranges.low), self._criterion.costs(ranges.high)).sum()
        allowance = replace(self._allowance, shares=ranges, most_misfit=sqrt(farthest))
        return Tree(self.compiler, root, allowance, by_pattern=True)

    def _tree(self, ranges: ShareRanges) -> Tree:
        return Tree(self.compiler, self._root, replace(self._allowance, shares=ranges), by_pattern=True)

    def _with_pseudo_observations(self, nearest: Fitted, levels: LevelsOfStrata, runtime: Runtime) -> Fitted | None:
        """The fit on the same part of Θ. None if time ends."""
        plain = nearest.solution
        if not isinstance(self._criterion, Deviance) or self._original.sample.is_table_of_shares:
            return nearest
        if self._smoothed is None:
            criterion = replace(self._criterion, pseudo_shares=self._pseudo_shares(plain, levels))
            ranges = replace(nearest.ranges, criterion=criterion)
            if (held := self._near(plain, ranges, runtime)) is None:
                return None
            if held is plain:
                return nearest
            self._smoothed = self._descent_from(held, ranges, plain)
        return self._smoothed.best if self._smoothed.run(runtime) else None

    def _pseudo_shares(self, plain: Solution, levels: LevelsOfStrata) -> np.ndarray:
        """By stratum. A block's levels share them by their deviance, and a level's possible cells equally."""
        assert plain.state is not None
        program, level = plain.state.program, levels.of_stratum
        strain = levels.strain(self._levels.moves_of(plain), self._criterion)
        by_block = np.bincount(levels.block, strain)[levels.block]
        by_level = PSEUDO_OBSERVATIONS / self._size * strain / np.where(by_block > 0, by_block, 1)
        is_possible = (np.diff(program.columns.starts) > 0)[program.cells.of_row[self._member]]
        return np.asarray(is_possible * (by_level / np.maximum(np.bincount(level, is_possible), 1))[level])

    def _near(self, plain: Solution, ranges: ShareRanges, runtime: Runtime) -> Solution | None:
        """The fit under other ranges, from the plain one's θ; or the plain one, if there is none."""
        assert plain.state is not None
        allowance = replace(self._allowance, shares=ranges)
        if not self.search.tree.is_halving(self._queries):
            return nearest_in(Minimiser(plain.state.program, allowance), runtime, otherwise=plain)
        # Here the program is that of one θ, which may leave the shares no room.
        if self._smoothing is None:
            tree = Tree(self.compiler, Node(self._root.domain), allowance, by_pattern=True)
            self._smoothing = NearestSearch(tree, self._queries, hints=[plain.state.theta], is_local=True)
        if not self._smoothing.run(runtime):
            return None
        return plain if self._smoothing.best.state is None else self._smoothing.best

    def _misfit(self, plain: Solution, levels: LevelsOfStrata, is_proven: bool) -> Misfit:
        assert plain.state is not None
        program, moves = plain.state.program, self._levels.moves_of(plain)
        strain = levels.strain(moves, self._criterion)
        share = float(np.abs(moves).sum() / 2) if strain.any() else 0.0
        cell = np.zeros(len(strain), dtype=int)
        cell[levels.of_stratum] = program.cells.of_row[self._member]
        ranked = [level for level in np.argsort(-strain) if strain[level] > _NAMED_MISFIT * strain.max()]
        places = [program.cells.describe(cell[level], levels.columns) for level in ranked]
        finding = f"To fit the model, {100 * share:.3g}% of the sample moves to other outcomes."
        if not is_proven:
            finding = f"The nearest fit that was found moves {100 * share:.3g}% of the sample to other outcomes."
        is_straining = strain[levels.of_stratum] > 0
        degrees = int((is_straining & (moves != 0)).sum() - (strain > 0).sum())
        if plain.multipliers is not None:
            degrees = min(degrees, int(np.count_nonzero(plain.multipliers)))
        # However many strata a cell has, the statements see little more than its share and its means.
        moved_cells = len(np.unique(program.cells.of_row[self._member][moves != 0]))
        degrees = min(degrees, moved_cells * (1 + len(program.cells.continuous)))
        names = [statement.name for statement in self.compiler.moments]
        return Misfit(
            size=share,
            finding=finding + strain_text(self._strain_at(plain), names, places),
            statistic=self._size * float(self._criterion.costs(moves).sum()),
            statistic_name="deviance" if isinstance(self._criterion, Deviance) else "χ² distance",
            degrees=max(degrees, 1),
            observations=share * self._size,
            theta=theta_of(plain.state, self.compiler),
            part=program.domain,
            table=partial(
                shares_table, self._original, self.compiler, 1 + (moves / self._ranges.shares)[self._ranges.stratum]
            ),
            is_proven=is_proven,
        )

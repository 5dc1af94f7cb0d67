"""The fit of moments that involve no latents, by two-step GMM with diagonal weights.

Each moment may then miss by up to `tolerance` times what it misses at the nearest θ, on the same side.
"""

from __future__ import annotations

from dataclasses import replace
from math import inf

import numpy as np
import pandas as pd

from policybounds.bounds.fitting.fit import UNDECIDED, Misfit, quoted, strain_by_statement, strain_text
from policybounds.bounds.fitting.noise import standard_errors
from policybounds.bounds.fitting.searches import NearestSearch
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.inspection import terms_of
from policybounds.compiler.program import Program
from policybounds.errors import ModelRejected
from policybounds.numerics import NEAR_FIT, ROUNDING
from policybounds.programs.allowance import Allowance
from policybounds.programs.costs import State
from policybounds.programs.states import theta_of
from policybounds.runtime import Runtime
from policybounds.search.tree import Node, Tree

# A miss of fewer standard errors than this is the rounding of the sample's means.
_ROUNDING = 1e-10
# A moment is named as straining if it misses by at least this share of the largest miss.
_NAMED_MISS = 0.01


class MomentFitter:
    """
    Parameters
    ----------
    only : the places of those moments among the model's.
    """

    def __init__(self, compiler: Compiler, only: tuple[int, ...], tolerance: float) -> None:
        self.compiler, self._only, self._tolerance = compiler, only, tolerance
        # A moment that pins a parameter is as noisy as any other, so here all of Θ is open.
        self._first = self._search(compiler.domain.interior(np.arange(0)), is_pooled=True)
        self._second: NearestSearch | None = None

    def fit(self, runtime: Runtime) -> tuple[Misfit, Allowance] | None:
        """None if the moments hold after all."""
        if self._second is None and self._first.run(runtime) and (state := self._first.best.state) is not None:
            self._second = self._search(state.theta, is_pooled=False)
        is_complete = self._second is not None and self._second.run(runtime)
        search = self._second if self._second is not None and self._second.best.state is not None else self._first
        if search.bound == inf:
            names = [self.compiler.moments[place].name for place in self._only]
            raise ModelRejected(f"No value of the parameters meets {quoted(names)}.")
        errors, state = search.tree.allowance.errors, search.best.state
        is_proven = search.bound > 0
        # Where every program was exact and none proves a misfit, what the solver found is its own inaccuracy.
        if state is None and search.is_exhaustive and not is_proven and not runtime.is_spent():
            return None
        if state is None or state.moves is None or state.move_errors is None:
            anything = {place: np.full(len(own), inf) for place, own in errors.items()}
            return UNDECIDED, Allowance(misses=anything, misses_either_side=True)

        misses = _by_level(state.moves, state.program, errors)
        margins = _by_level(state.move_errors, state.program, errors)
        standardised = np.concatenate([np.zeros(1), *(misses[place] / errors[place] for place in errors)])
        largest = float(np.abs(standardised).max())
        if largest < _ROUNDING or (is_complete and search.is_exhaustive and not is_proven and largest < NEAR_FIT):
            return None

        table = self._table(state.program, misses, errors)
        ranked = table.assign(size=(table["miss"] / table["standard_error"]).abs()).sort_values("size", ascending=False)
        levels = ranked.loc[ranked["size"] > _NAMED_MISS * largest, "level"].unique().tolist()
        names = [statement.name for statement in self.compiler.moments]
        strain = strain_text(strain_by_statement(search.best, len(names)), names, levels)
        statistic = float(standardised @ standardised)
        size = self.compiler.features.effective_size
        unit = "standard errors" if self.compiler.sample.clusters is None else "unclustered standard errors"
        subject = "At the nearest parameters, the sample" if len(self.compiler.parameters) else "The sample"
        is_real = (largest > NEAR_FIT * np.sqrt(size) or is_proven) and not _is_rounding(state, errors)
        misfit = Misfit(
            size=largest if is_real else 0.0,
            finding=f"{subject} misses by up to {largest:.3g} {unit}.{strain}",
            statistic=statistic,
            statistic_name="GMM statistic",
            degrees=int((np.abs(standardised) > _NAMED_MISS * largest).sum()),
            theta=theta_of(state, self.compiler),
            table=table.copy,
            largest_misses={place: largest * own + margins[place] for place, own in errors.items()},
            is_proven=is_proven or search.is_exhaustive,
            is_complete=is_complete,
        )
        if not is_complete:
            farthest = {place: self._tolerance * np.sqrt(statistic) * own for place, own in errors.items()}
            return misfit, Allowance(misses=farthest, misses_either_side=True)
        allowed = {place: self._tolerance * own + np.sign(own) * margins[place] for place, own in misses.items()}
        return misfit, Allowance(misses=allowed)

    def _search(self, theta: np.ndarray, is_pooled: bool) -> NearestSearch:
        """With the standard errors at some θ. In the first step, a statement's levels differ only by their sizes."""
        compiler, domain = self.compiler, self.compiler.domain
        tree = Tree(compiler, Node(domain), Allowance(only=self._only))
        slots = np.flatnonzero(domain.free)
        point = tree.snap(tree.unsettled(domain, queries=()), theta)[slots]
        program = tree.program_on(domain.with_ends(slots, point, point), ())
        by_row = standard_errors(program, theta, prior=inf) if is_pooled else standard_errors(program, theta)
        errors = {}
        for place in self._only:
            if terms_of(compiler.moments[place]):
                is_own = program.moments.statement == place
                errors[place] = by_row[is_own][: program.moments.level[is_own].max() + 1]
        return NearestSearch(Tree(compiler, Node(domain), replace(tree.allowance, errors=errors)), hints=[theta])

    def _table(self, program: Program, misses: dict[int, np.ndarray], errors: dict[int, np.ndarray]) -> pd.DataFrame:
        parts = []
        for place, own in misses.items():
            statement = self.compiler.moments[place]
            given = statement.body.mean.levels
            levels = [program.cells.describe(cell, given) for cell in program.cells.levels(given)[1]]
            namesakes = [other for other in misses if self.compiler.moments[other].name == statement.name]
            name = f"{statement.name} ({namesakes.index(place) + 1})" if len(namesakes) > 1 else statement.name
            columns = {"statement": name, "level": levels, "miss": own + 0.0, "standard_error": errors[place]}
            parts.append(pd.DataFrame(columns))
        return pd.concat(parts, ignore_index=True)


def _is_rounding(state: State, errors: dict[int, np.ndarray]) -> bool:
    """Whether every miss is in the last digits of its terms in θ, as after a large offset."""
    assert state.moves is not None
    moments, shares = state.program.moments, state.program.cells.shares
    terms = moments.parameter_entries
    sizes = (
        np.abs(terms.value * state.theta[terms.slot]) * shares[terms.cell] / moments.probabilities(shares)[terms.event]
    )
    by_row = np.bincount(terms.row, sizes, len(moments))[np.isin(moments.statement, list(errors))]
    return bool((np.abs(state.moves) <= ROUNDING * by_row).all())


def _by_level(by_row: np.ndarray, program: Program, errors: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """A number for each row of the statements that have `errors`, added up by statement and level."""
    is_soft = np.isin(program.moments.statement, list(errors))
    statement, level = program.moments.statement[is_soft], program.moments.level[is_soft]
    return {
        place: np.bincount(level[statement == place], by_row[statement == place], len(own))
        for place, own in errors.items()
    }

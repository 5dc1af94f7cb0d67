"""Bounds, envelopes and intervals for an objective that is not one mean, or for each subgroup."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.decisions.choice.quantities import bounded
from policybounds.errors import ModelError, keyword
from policybounds.inference.asymptotic.limits import out_of_time
from policybounds.inference.asymptotic.study import Study
from policybounds.inference.intervals import ConfidenceInterval, Request
from policybounds.language.formulas import Formula
from policybounds.language.model import Model
from policybounds.laws.engine import LawEngine
from policybounds.objectives.ends import UNDEFINED, FormulaSolver, Found
from policybounds.objectives.evidence import Evidence, may_branch
from policybounds.objectives.means import COARSE, Means, Undefined, with_threshold
from policybounds.objectives.subgroups import Subgroups, subgroups_of
from policybounds.results.bounds import Bounds, Context, Envelopes


class Covered(NamedTuple):
    """One formula's bounds, and its confidence limits."""

    found: Found
    limits: tuple[float, float]
    notes: tuple[str, ...]


class Answers:
    """A problem's objective in the whole population, or in each level of the column `by`. All share one fit."""

    def __init__(self, model: Model, engine: Engine, by: Any = None) -> None:
        formula = model.objective_formula
        self._engine, self._by = engine, by
        self._what = f"The objective {formula}" if by is None else keyword("by")
        check_has_programs(engine, self._what)
        self._levels: list[Any] = []
        formulas: Sequence[Formula] = [formula]
        if by is not None:
            self._levels, events = subgroups_of(by, model, engine.compiler.features)
            formulas = [formula.among(event) for event in events]
        extended, threshold = with_threshold(model)
        self._solvers = [FormulaSolver(own, threshold) for own in formulas]
        terms = [term for solver in self._solvers for term in solver.terms]
        self._means = Means(extended, terms, engine.compiler.features, model.section("objective")[0].name)

    def bounds(self, policy: np.ndarray, options: Options) -> Bounds | Subgroups:
        every = self._bounds([(solver, policy) for solver in self._solvers], options)
        shown, context = self._engine.compiler.policies.show(policy), self._context(own.notes for own in every)
        if self._by is not None:
            table = pd.DataFrame([(own.lower, own.upper) for own in every], columns=["lower", "upper"])
            return self._subgroups(table, every, None, shown, context)
        found = every[0]
        return Bounds(found.lower, found.upper, found.attained, found.status, found.relaxation, shown, context)

    def envelopes(self, policies: np.ndarray, options: Options, notes: tuple[str, ...] = ()) -> Envelopes:
        every = self._bounds([(self._solvers[0], policy) for policy in policies], options)
        arrays = {
            name: np.array([getattr(own, name) for own in every]) for name in ("lower", "upper", "attained", "status")
        }
        for array in arrays.values():
            array.flags.writeable = False
        return Envelopes(
            policies=self._engine.space.frame(policies),
            relaxation=max(own.relaxation for own in every),
            context=self._context([notes, *(own.notes for own in every)]),
            **arrays,
        )

    def interval(self, policy: np.ndarray, request: Request) -> ConfidenceInterval | Subgroups:
        if request.method != "asymptotic":
            raise ModelError(f'{self._what} has no interval by method="{request.method}". Leave that out.')
        # What covers the whole set covers the true value too.
        request = replace(request, covers="set")
        turns = zip(self._solvers, in_turn(self._means, len(self._solvers), request.options), strict=True)
        every = [self._covered(solver, policy, replace(request, options=own)) for solver, own in turns]
        shown = self._engine.compiler.policies.show(policy)
        context = self._context([request.notes, *(own.notes for own in every)])
        if self._by is not None:
            rows = [(*own.limits, own.found.lower, own.found.upper) for own in every]
            table = pd.DataFrame(rows, columns=["lower", "upper", "estimate_lower", "estimate_upper"])
            return self._subgroups(table, [own.found for own in every], request.level, shown, context)
        found, limits, _notes = every[0]
        return ConfidenceInterval(
            level=request.level,
            method=request.method,
            status=found.status,
            context=context,
            lower=limits[0],
            upper=limits[1],
            estimate=(found.lower, found.upper),
            policy=shown,
            attained=limits,
        )

    def _bounds(self, jobs: Sequence[tuple[FormulaSolver, np.ndarray]], options: Options) -> list[Found]:
        if options.penalty is not None or options.solver is not None:
            name = "penalty" if options.penalty is not None else "solver"
            raise ModelError(f"{self._what} takes several programs, and {keyword(name)} is for one. Leave that out.")
        turns = zip(jobs, in_turn(self._means, len(jobs), options), strict=True)
        # A subgroup whose objective is undefined gets a row that says so, since the others have answers.
        return [
            self._found(solver, Evidence(self._means, policy, own), may_be_undefined=self._by is not None)
            for (solver, policy), own in turns
        ]

    def _found(self, solver: FormulaSolver, sample: Evidence, may_be_undefined: bool) -> Found:
        try:
            return solver.bounds(sample)
        except Undefined as reason:
            if not may_be_undefined:
                raise
            return Found.undefined(str(reason))

    def _covered(self, solver: FormulaSolver, policy: np.ndarray, request: Request) -> Covered:
        sample = Evidence(self._means, policy, request.options)
        found = self._found(solver, sample.within(request.for_estimates.runtime), may_be_undefined=True)
        if found.status == UNDEFINED:
            # The population may have the people whom the sample lacks, and then nothing limits their value.
            return Covered(found, limits=(-inf, inf), notes=found.notes)
        with request.options.runtime.stoppable():
            compiler = sample.compiler
            if solver.has_thresholds and sample.is_binned:
                compiler = self._means.coarse.compiler
                sample.remark(COARSE)
            study = Study(compiler, request.draws, self._means.fixed_queries(policy))
            limits = solver.interval(sample, found, study, request)
            return Covered(found, limits, notes=(*sample.remarks, *found.notes))
        return Covered(found, limits=(-inf, inf), notes=(out_of_time(), *found.notes))

    def _context(self, notes: Iterable[Sequence[str]]) -> Context:
        return Context.of(self._engine, tuple(dict.fromkeys(note for own in notes for note in own)))

    def _subgroups(
        self, table: pd.DataFrame, every: Sequence[Found], level: float | None, policy: dict[str, Any], context: Context
    ) -> Subgroups:
        table["status"] = [own.status for own in every]
        table.insert(0, str(self._by), self._levels, allow_duplicates=True)
        return Subgroups(table, level, max(own.relaxation for own in every), policy, context)


def check_has_programs(engine: Engine, what: str) -> None:
    if isinstance(engine, LawEngine):
        raise ModelError(
            f"{what} is not available for this model: its known law gives it a likelihood, which bounds one mean at a "
            "time. Make each mean or probability the objective in turn, with where= for a subgroup of a column in of=."
        )


def in_turn(means: Means, count: int, options: Options) -> Iterator[Options]:
    """For each of some jobs, its share of the time that is then left."""
    runtime = bounded(options.runtime) if may_branch(means.engine.compiler) else options.runtime
    for done in range(count):
        yield replace(options, runtime=runtime.share(1 / (count - done)))

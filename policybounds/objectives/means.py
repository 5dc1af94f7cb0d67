"""The least that a signed sum of means can be, over the states that fit. Every other objective is built from this.

The means may read a *threshold*, as P(e <= t) and E[a - t·b] do. It is one more policy variable, the last, so that one
compiler and one fit serve all of its values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from policybounds.bounds import coherence
from policybounds.bounds.brackets import Brackets
from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.bounds.thin_levels import selection_notes
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.inspection import nodes
from policybounds.compiler.program import Payoff, Query
from policybounds.compiler.sample.features import Features
from policybounds.compiler.sample.reading import check_gaps_are_guarded
from policybounds.decisions.choice.quantities import Total
from policybounds.errors import DataError
from policybounds.journal import resumed
from policybounds.language.expressions import Expression
from policybounds.language.model import Model, Statement
from policybounds.language.moments import Term
from policybounds.language.operators import COMPARISONS
from policybounds.numerics import NEGLIGIBLE
from policybounds.objectives.bins import with_one_bin, with_plain_bins
from policybounds.programs.costs import Cost, Solution, State
from policybounds.programs.goals import Mean
from policybounds.programs.minimiser import Minimiser
from policybounds.programs.real_states import Reached
from policybounds.search.best_first import run
from policybounds.search.minimum import Search

THRESHOLD = "threshold of the objective"
COARSE = "The limits impose independence at each threshold alone. Give pb.independent bins= to use more, and more time."


class Undefined(DataError):
    """An objective has no value in any state that fits, as a mean among nobody or a ratio over zero has none."""


class Signed(NamedTuple):
    """One mean, at a value of the threshold, times 1 or -1."""

    sign: int
    term: Term
    threshold: float = 0.0


class Least(NamedTuple):
    """bound <= a minimum <= value, and what the result must say about it.

    Attributes
    ----------
    value : what a state reached; +inf if none is known to meet the model.
    is_binned : the state meets some statement on bins only.
    is_final : time cut nothing short, and the sample was moved no farther than it need be.
    """

    bound: float
    value: float
    scale: float
    is_sharp: bool
    is_binned: bool
    is_final: bool
    relaxation: float
    has_missed_moments: bool
    notes: tuple[str, ...]
    notes_unless_a_point: tuple[str, ...]


def with_threshold(model: Model) -> tuple[Model, Expression]:
    """A copy without its objective, and the threshold."""
    copy = model.without()
    copy.statements = [statement for statement in copy.statements if statement.section != "objective"]
    copy.formula = None
    return copy, copy.policy(THRESHOLD, bounds=(-inf, inf))


def _is_cut_by_threshold(term: Term) -> bool:
    compared = (node.variables for node in nodes(term.expressions()) if node.op in COMPARISONS)
    return any(variable.name == THRESHOLD for variables in compared for variable in variables)


class Means:
    """A model from `with_threshold` on a sample, compiled for all the terms that will be asked about."""

    def __init__(self, model: Model, terms: Sequence[Term], features: Features, name: str) -> None:
        model = with_plain_bins(model, features) if any(map(_is_cut_by_threshold, terms)) else model.without()
        model.statements += [Statement("objective", name, term) for term in terms]
        check_gaps_are_guarded(model)
        self.engine, self._terms, self.name = Engine(Compiler(model, features.sample)), terms, name
        self._identity = uuid4()

    @cached_property
    def coarse(self) -> Engine:
        """With independence imposed on no bins but those that the threshold makes, unless `bins=` asks for some.

        That assumes less, so its confidence limits hold. Resampling all the bins at each threshold takes minutes.
        """
        compiler = self.engine.compiler
        return Engine(Compiler(with_one_bin(compiler.model), compiler.sample))

    def query(self, signed: Signed, policy: np.ndarray) -> Query:
        extended = np.append(policy, signed.threshold)
        return Query(signed.term, (extended, extended), self.name)

    def fixed_queries(self, policy: np.ndarray) -> list[Query]:
        """Those that cut the columns alike at any threshold. A quantile allows for its own tails."""
        fixed = (term for term in self._terms if not _is_cut_by_threshold(term))
        return [self.query(Signed(sign=1, term=term, threshold=1.0), policy) for term in fixed]

    def least(self, summed: Sequence[Signed], policy: np.ndarray, options: Options) -> Least:
        queries = [self.query(signed, policy) for signed in summed]
        goal = InOneState(tuple(signed.sign for signed in summed))
        settings = options.tolerance, options.equal_misses, options.runtime.seed
        key = self._identity, goal, settings, *(query.key for query in queries)
        return options.runtime.remembered(key, partial(self._least, goal, queries, options))

    def _least(self, goal: InOneState, queries: Sequence[Query], options: Options) -> Least:
        for where in (query.term.where for query in queries):
            if where is not None and where.is_data and not self.engine.compiler.features.truth(where).any():
                raise Undefined(f"No row has `{where}`, so {self.name} is undefined.")
        found = self.engine.near_and_far(partial(_searched, goal, queries), 1, options)
        if found.bound[0, 0] == inf:
            events = [f"`{query.term.where}`" for query in queries if query.term.where is not None]
            cause = f"No state that fits gives {' and '.join(events)} any probability" if events else "No state fits"
            raise Undefined(f"{cause}, so {self.name} is undefined.")
        is_final = found.is_complete and not found.fit.may_be_needless
        is_state = not found.weakened and not found.fit.may_be_needless
        return Least(
            bound=float(found.bound[0, 0]),
            value=float(found.value[0, 0]) if is_state else inf,
            scale=float(found.scale[0, 0]),
            is_sharp=bool(found.is_sharp[0, 0]),
            is_binned=bool(found.binned),
            is_final=is_final,
            relaxation=found.fit.relaxation,
            has_missed_moments=found.fit.has_missed_moments,
            notes=found.notes,
            notes_unless_a_point=selection_notes(found.solutions[:1]),
        )


@dataclass(frozen=True)
class InOneState:
    """The goal of a signed sum of a program's payoffs.

    Means on events whose probabilities differ from state to state have no common denominator, so their sum is no LP.
    Its bound is then the sum of theirs, which is sharp only if one state reaches them all.
    """

    signs: tuple[int, ...]

    def __call__(self, minimiser: Minimiser) -> Solution:
        if len(self.signs) == 1:
            return Mean(self.signs[0])(minimiser)
        payoffs = minimiser.program.payoffs
        # Each payoff picks its own counterfactual outcome, whereas a state has one for all.
        has_one_outcome = all(payoff.possible.sum(axis=0).max(initial=0) <= 1 for payoff in payoffs)
        if all(payoff.counted is None for payoff in payoffs) or _share_their_event(payoffs):
            solution = Total(self.signs)(minimiser)
            return solution if has_one_outcome else Solution(solution.bound)
        each = [Mean(sign, payoff=place)(minimiser) for place, sign in enumerate(self.signs)]
        if any(solution.bound == inf for solution in each):
            return Solution(inf)
        best = Solution(sum(solution.bound for solution in each), scale=sum(solution.scale for solution in each))
        for solution in each if has_one_outcome else ():
            if solution.state is not None and (value := self._value_in(solution.state)) < best.value:
                best = replace(best, value=value, state=solution.state)
        return best

    def _value_in(self, state: State) -> float:
        """Infinite where it is undefined."""
        program, total = state.program, 0.0
        for sign, payoff in zip(self.signs, program.payoffs, strict=True):
            outcome = payoff.possible.argmax(axis=0)[state.column]
            mean = state._replace(option=outcome).total(Cost.of_payoff(program, payoff, sign))
            if payoff.counted is not None:
                chance = state.mass @ (payoff.counted[outcome, state.column] & program.columns.is_point[state.column])
                mean = mean / chance if chance > NEGLIGIBLE else inf
            total += mean
        return total if np.isfinite(total) else inf


def _share_their_event(payoffs: Sequence[Payoff]) -> bool:
    first = payoffs[0].counted
    if first is None or len(first) > 1:
        return False
    return all(payoff.counted is not None and np.array_equal(payoff.counted, first) for payoff in payoffs)


def _searched(goal: InOneState, queries: Sequence[Query], engine: Engine, options: Options) -> Brackets:
    """The one minimum stands for both ends."""
    fit = engine.fit(options, queries)
    checked = coherence.Checked(Reached(goal), fit.tree.compiler, [query.policy[0] for query in queries])
    start = partial(Search, fit.tree, checked, queries, hints=fit.hints, descends=len(queries) == 1)
    search = resumed((fit.tree.key_of(queries), goal), start)
    return Brackets.of(fit, [search, search], run([search], options.runtime))

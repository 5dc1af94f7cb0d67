"""From policies to their bounds: fit the sample, pick the cheapest exact route, and judge the status."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from policybounds.compiler.compiler import Compiler
from policybounds.compiler.program import Query
from policybounds.envelopes import additive, coherence
from policybounds.envelopes.brackets import Brackets
from policybounds.envelopes.budget import Budget
from policybounds.envelopes.costs import Allowance
from policybounds.envelopes.export import exported
from policybounds.envelopes.fit import DEFAULT_TOLERANCE, Fit, Fitter, Misfit
from policybounds.envelopes.goals import Mean, Slot
from policybounds.envelopes.options import SIGNS, Options
from policybounds.envelopes.per_policy import search_policies
from policybounds.envelopes.policies import PolicySpace
from policybounds.envelopes.search import Search, run
from policybounds.envelopes.tree import Node, Tree
from policybounds.errors import DataError, ModelRejected, TooLarge
from policybounds.solvers.linear import NamedProgram


class Engine:
    """
    Attributes
    ----------
    on_misfit : called before bounds are given for a sample that does not fit, unless the caller chose a tolerance or
        a penalty. It may raise.
    """

    def __init__(self, compiler: Compiler) -> None:
        self.compiler, self.space = compiler, PolicySpace(compiler.policies)
        self.on_misfit: Callable[[Fit, Budget], None] | None = None
        self._fitters: dict[tuple[object, ...], Fitter] = {}
        self._penalized: Fit | None = None

    def fit(self, options: Options, queries: Sequence[Query] = ()) -> Fit:
        """The states that bounds range over. Takes up to a third of the budget."""
        if options.penalty is not None:
            if self._penalized is None or self._penalized.tree.allowance.penalty != options.penalty:
                tree = Tree(self.compiler, Node(self.compiler.domain), Allowance(penalty=options.penalty))
                self.compiler.check_explained(tree.minimiser(tree.root, queries).program)
                self._penalized = Fit(tree, 1.0)
            return self._penalized
        fitter = self._fitter(options)
        fitter = self._fitter(options, queries) if fitter.depends_on(queries) else fitter
        fit = fitter.fit(options.budget.share(1 / 3), queries)
        if options.tolerance is None and self.on_misfit and fit.may_be_gross:
            self.on_misfit(fit, options.budget.share(1 / 3))
        return fit

    def brackets(self, policies: np.ndarray, options: Options) -> Brackets:
        """Both ends for each policy, a row."""
        if options.solver is not None:
            found = self._by_other_solver(policies, options)
        else:
            found = self._together(policies, options) or self._one_by_one(policies, options)
        if (found.bound == inf).any():
            where = self.compiler.model.target.where
            cause = "No state fits" if where is None else f"No state that fits gives `{where}` any probability"
            raise DataError(f"{cause}, so {self.compiler.model.target} is undefined.")
        if options.penalty is not None and not found.is_sharp.all():
            try:
                misfit = self.fit(Options(DEFAULT_TOLERANCE, budget=options.budget))
                found = replace(found, fit=replace(found.fit, release=misfit.release, stretch=misfit.stretch))
            except ModelRejected:  # the moments conflict, so that releasing the whole sample is not enough
                found = replace(found, fit=replace(found.fit, release=Misfit(1.0, 1.0)))
        return found

    def parameter_brackets(self, slots: Sequence[int], options: Options) -> Brackets:
        """Both ends of Θ*'s projection on each slot."""
        fit = self.fit(options)
        searches = [
            Search(fit.tree, Slot(sign, slot), hints=fit.hints, descends=True) for slot in slots for sign in SIGNS
        ]
        return Brackets.of(fit, searches, run(searches, options.budget))

    def program(self, policy: np.ndarray, sign: int, options: Options) -> tuple[NamedProgram, set[str]]:
        query = self.compiler.query(policy)
        goal = coherence.Checked(Mean(sign), self.compiler, [policy])
        return exported(self.fit(options, [query]).tree, query, goal, sign, options.budget)

    def _fitter(self, options: Options, queries: Sequence[Query] = ()) -> Fitter:
        tolerance = options.tolerance or DEFAULT_TOLERANCE
        if (key := (tolerance, *(query.key for query in queries))) not in self._fitters:
            self._fitters[key] = Fitter(self.compiler, tolerance, queries)
        return self._fitters[key]

    def _together(self, policies: np.ndarray, options: Options) -> Brackets | None:
        """All policies on one program, if their payoffs add up and that saves work."""
        compiler = self.compiler
        if len(policies) == 1 or options.penalty is not None or compiler.cells.continuous:
            return None
        if (groups := additive.Groups.of(compiler)) is None:
            return None
        scenarios, choice = groups.scenarios(compiler, policies)
        # Each scenario's thresholds cut the regions of all, which pays only if scenarios are shared.
        if len(scenarios) >= len(policies) and any(latent.bounds for latent in compiler.model.of_role("latent")):
            return None
        if self.fit(options, [compiler.query(scenarios[0])]).tree.is_branching():
            return None
        queries = [compiler.query(scenario) for scenario in scenarios]
        fit = self.fit(options, queries)
        minimiser = fit.tree.minimiser(fit.tree.root, queries)
        program = minimiser.program
        if not additive.is_additive(program) or minimiser.has_no_state:
            return None
        if any(payoff.incoherent.any() for payoff in program.payoffs):
            return None
        costs, cells = [additive.scenario_costs(program, sign) for sign in SIGNS], groups.of_cells(program.cells)
        budgets = options.budget.share(1 / 2), options.budget
        ends = [
            additive.minimise_all(minimiser, cost, cells, choice, budget)
            for cost, budget in zip(costs, budgets, strict=True)
        ]
        bound, value = (np.column_stack(part) for part in zip(*ends, strict=True))
        meets = value - bound <= 1e-7 * np.abs(costs[0]).max()
        is_exact = not (program.binned or program.weakened)
        return Brackets(
            fit,
            bound,
            value,
            meets & is_exact,
            not options.budget.is_spent() or bool(meets.all()),
            program.binned,
            program.weakened,
        )

    def _one_by_one(self, policies: np.ndarray, options: Options) -> Brackets:
        first = [self.compiler.query(policies[0])]
        if len(policies) == 1 or options.penalty is not None or not self._fitter(options).depends_on(first):
            return search_policies(self.fit(options, first), policies, options)
        found = [
            self._one_by_one(policy[None], replace(options, budget=options.budget.share(1 / (len(policies) - done))))
            for done, policy in enumerate(policies)
        ]
        return Brackets.stacked(
            max((part.fit for part in found), key=lambda fit: (not fit.is_complete, fit.relaxation)), found
        )

    def _by_other_solver(self, policies: np.ndarray, options: Options) -> Brackets:
        from policybounds.solvers import pyomo  # slow to import

        ends, partial = [], set[str]()
        for policy in policies:
            for sign in SIGNS:
                try:
                    program, statements = self.program(policy, sign, options)
                except TooLarge:
                    if not options.budget.is_spent():
                        raise
                    # Time ran out while the orders were being listed. The search has a bound at any time.
                    return replace(self._one_by_one(policies, options), is_complete=False)
                ends.append(pyomo.solve(program, str(options.solver), options.budget.seconds))
                partial |= statements
        bound, value = np.array(ends).reshape(len(policies), 2, 2).transpose(2, 0, 1)
        meets = np.isclose(bound, value, rtol=1e-7, atol=1e-9 * np.abs(program.cost).max(initial=0))
        # The solver does not say whether its penalized solution meets the moments.
        value = value if options.penalty is None else np.full_like(value, inf)
        return Brackets(
            self.fit(options, [self.compiler.query(policies[0])]),
            bound,
            value,
            meets & np.isfinite(value) & (not partial),
            True,
            (),
            tuple(sorted(partial)),
        )

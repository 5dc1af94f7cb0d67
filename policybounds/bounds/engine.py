"""From policies to their bounds: fit the sample, pick the cheapest exact method, and judge the status."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, isclose
from typing import Literal

import numpy as np

from policybounds.bounds import additive, coherence
from policybounds.bounds.brackets import Brackets
from policybounds.bounds.export import exported
from policybounds.bounds.fitting.fit import DEFAULT_TOLERANCE, UNDECIDED, Fit, Likeliest, Misfit, widest
from policybounds.bounds.fitting.fits import BorrowedFit, Fits
from policybounds.bounds.fitting.searches import ExactSearch
from policybounds.bounds.options import SIGNS, Options
from policybounds.bounds.other_solvers import confirmed
from policybounds.bounds.per_policy import search_policies
from policybounds.bounds.policies import PolicySpace
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.program import Query
from policybounds.compiler.sample.collinearity import check_collinearity
from policybounds.compiler.scales import fineness, offset_of
from policybounds.errors import DataError, ModelRejected
from policybounds.journal import resumed
from policybounds.numerics import SHARP_GAP
from policybounds.programs.allowance import Allowance
from policybounds.programs.goals import Mean, Slot
from policybounds.programs.real_states import Reached, has_stuck_atoms
from policybounds.runtime import Runtime
from policybounds.search.best_first import run
from policybounds.search.minimum import Search
from policybounds.search.tree import Node, Tree
from policybounds.solvers.linear import NamedProgram

# Two fits whose misfits agree this nearly moved the sample alike.
_SAME_FIT = 1e-4

Method = Callable[["Engine", Options], Brackets]


class Engine:
    """One model on one sample, with the fits that have been found."""

    def __init__(self, compiler: Compiler, fits: Fits | None = None) -> None:
        check_collinearity(compiler.model, compiler.features)
        self.compiler, self.space = compiler, PolicySpace(compiler.policies)
        self.fits = fits or Fits(compiler)

    def fit(self, options: Options, queries: Sequence[Query] = (), share: float = 1 / 2) -> Fit:
        """The states that bounds range over. Takes up to a share of the time."""
        return self.fits.fit(options, queries, share)

    def fit_in_time(self, options: Options) -> Fit | None:
        """None if time ends, or the user interrupts, before there is a program."""
        with options.runtime.stoppable():
            return self.fit(options)
        return None

    def likeliest(self, runtime: Runtime) -> Likeliest | None:
        """The fit of a model that has a likelihood of its own. See `laws/engine.py`."""
        return None

    def fit_of_bounds(self, options: Options) -> Fit | None:
        """The fit that bounds rest on, given all the time. That may be the one without the far ends."""
        near = None if self.unranged is None else self.unranged._fit_of_objective(options, share=1 / 2)
        far = self._fit_of_objective(options, share=1)
        return near if near is not None and (far is None or self._choice_between(near, far, options) == "near") else far

    @cached_property
    def unranged(self) -> Engine | None:
        """The engine of the same model with its far declared ends at infinity, if it has any."""
        compiler = self.compiler
        if not compiler.far_ranges:
            return None
        opened = {variable: far.opened for variable, far in compiler.far_ranges.items()}
        return Engine(Compiler(compiler.model, compiler.sample, opened))

    def brackets(self, policies: np.ndarray, options: Options) -> Brackets:
        """Both ends for each policy, a row."""
        if options.solver is not None:
            own = self.brackets(policies, replace(options, solver=None, runtime=options.runtime.share(1 / 3)))
            return confirmed(
                own, lambda row, sign: self.program(policies[row], sign, options), options.solver, options.runtime
            )
        found = self.near_and_far(lambda engine, own: engine._of_policies(policies, own), len(policies), options)
        if (found.bound == inf).any():
            where = self.compiler.model.target.where
            cause = "No state fits" if where is None else f"No state that fits gives `{where}` any probability"
            raise DataError(f"{cause}, so {self.compiler.model.target} is undefined.")
        if options.penalty is not None and found.is_complete and not found.is_sharp.all():
            try:
                misfit = self.fit_in_time(Options(DEFAULT_TOLERANCE, runtime=options.runtime))
                misfits = (UNDECIDED,) if misfit is None else misfit.misfits
                found = replace(found, fit=replace(found.fit, misfits=misfits))
            except ModelRejected:  # the moments conflict, so that no sample could meet them
                found = replace(found, fit=replace(found.fit, misfits=(Misfit(size=1.0),)))
        return found

    def parameter_brackets(self, slots: Sequence[int], options: Options) -> Brackets:
        """Both ends of Θ*'s projection on each slot."""
        found = self.near_and_far(lambda engine, own: engine._projections(slots, own), len(slots), options)
        if (found.bound == inf).any():
            raise DataError("No state fits, so the parameters have no identified set.")
        return found

    def program(self, policy: np.ndarray, sign: int, options: Options) -> NamedProgram:
        if self.unranged is not None and self._is_set_by_data(policy, SIGNS.index(sign), options):
            return self.unranged.program(policy, sign, options)
        query = self.compiler.query(policy)
        goal = coherence.Checked(Mean(sign), self.compiler, [policy])
        return exported(self.fit(options, [query]).tree, query, goal, sign, options.runtime)

    def _of_policies(self, policies: np.ndarray, options: Options) -> Brackets:
        found = self._together(policies, options) or self._one_by_one(policies, options)
        if self.unranged is not None and self.compiler.model.target.where is None and (found.bound == inf).any():
            # The fit had a state, so it was lost to the rounding that far ends bring. The bounds without them stand.
            return replace(Brackets.unknown(found.fit, len(policies)), is_complete=found.is_complete)
        return found

    def _in_time(self, method: Method, objectives: int, options: Options) -> Brackets:
        """What a method finds; or no bounds at all, if time ends or the user interrupts before it has a program."""
        with options.runtime.stoppable():
            return method(self, options)
        return self.unknown(objectives, options)

    def unknown(self, objectives: int, options: Options) -> Brackets:
        """No bounds at all."""
        tree = Tree(self.compiler, Node(self.compiler.domain), Allowance(penalty=options.penalty))
        return Brackets.unknown(Fit(tree, DEFAULT_TOLERANCE, misfits=(UNDECIDED,)), objectives)

    def near_and_far(self, method: Method, objectives: int, options: Options) -> Brackets:
        """Without far ends the data are resolved, and with them the bounds that they set. Each holds for the model."""
        if self.unranged is None:
            return self._in_time(method, objectives, options)
        near = self.unranged._in_time(method, objectives, replace(options, runtime=options.runtime.share(1 / 2)))
        far = self._in_time(method, objectives, options)
        choice = self._choice_between(near.fit, far.fit, options)
        if choice == "both":
            return near.tightened(far)
        if choice == "far":
            return far
        # A misfit that the far ends may yet remove is no final answer.
        is_final = not (far.fit.may_be_needless and near.fit.relaxation)
        if (near.bound == -inf).any():
            if is_final and near.fit.relaxation:
                far = self._with_declared_ends(near.fit)._in_time(method, objectives, options)
            is_final = is_final and far.is_complete
        return replace(near.limited_by(far), is_complete=near.is_complete and is_final)

    def _choice_between(self, near: Fit, far: Fit, options: Options) -> Literal["near", "far", "both"]:
        """Between the fits with far ends at infinity and as declared; both, if they are about the same states.

        Beside the far ends, the solver can miss a fit, or the nearest one. Otherwise the one that saw the greater
        misfit allows for more.
        """
        if far.may_be_needless and not near.may_be_needless:
            return "near"
        if isclose(near.statistic, far.statistic, rel_tol=_SAME_FIT):
            return "both"
        if not far.statistic > near.statistic:
            return "near"
        if near.relaxation and not near.may_be_needless:
            with options.runtime.stoppable():
                within_ends = ExactSearch(self._with_declared_ends(near).fit(options).tree, hints=near.hints)
                within_ends.run(options.runtime)
                return "near" if within_ends.is_found else "far"
        return "far"

    def _with_declared_ends(self, near: Fit) -> Engine:
        """For the data that a fit without the far ends allows."""
        opened = near.tree.compiler
        compiler = Compiler(opened.model, opened.sample)
        tree = Tree(compiler, Node(near.tree.root.domain), near.tree.allowance, by_pattern=True)
        return Engine(self.compiler, BorrowedFit(replace(near, tree=tree)))

    def _is_set_by_data(self, policy: np.ndarray, end: int, options: Options) -> bool:
        """Whether one end is the same with the far ends at infinity."""
        assert self.unranged is not None
        own = replace(options, solver=None)
        near, both = self.unranged.brackets(policy[None], own), self.brackets(policy[None], own)
        return bool(both.is_sharp[0, end] and near.bound[0, end] == both.bound[0, end])

    def _projections(self, slots: Sequence[int], options: Options) -> Brackets:
        fit = self.fit(options)
        goals = [Reached(Slot(sign, slot)) for slot in slots for sign in SIGNS]
        searches = resumed(
            ("projections", fit.tree.identity, tuple(slots), options.runtime.seed),
            lambda: [Search(fit.tree, goal, hints=fit.hints, descends=True) for goal in goals],
        )
        return Brackets.of(fit, searches, run(searches, options.runtime))

    def _fit_of_objective(self, options: Options, share: float) -> Fit | None:
        """With the objective's thresholds among the bins, unless a policy has yet to set those."""
        compiler = self.compiler
        with options.runtime.stoppable():
            is_one_mean = compiler.model.section("objective") and compiler.model.formula is None
            has_one_query = is_one_mean and not len(compiler.policies)
            is_needed = has_one_query and self.fits.are_approximate(options)
            return self.fit(options, [compiler.query(np.zeros(0))] if is_needed else [], share)
        return None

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
        queries = [compiler.query(scenario) for scenario in scenarios]
        if self.fit(options, queries[:1]).tree.is_branching(queries[:1]):
            return None
        fit = self.fit(options, queries)
        minimiser = fit.tree.minimiser(fit.tree.root, queries)
        program = minimiser.program
        if not additive.is_additive(minimiser) or minimiser.has_no_state:
            return None
        if any(payoff.incoherent.any() for payoff in program.payoffs) or has_stuck_atoms(minimiser):
            return None
        costs, cells = [additive.scenario_costs(program, sign) for sign in SIGNS], groups.of_cells(program.cells)
        # Policies differ by far less than an offset, so that must not set the tolerances.
        offsets = np.array(SIGNS) * offset_of(costs[0].min(), -costs[1].min())
        costs = [cost - offset for cost, offset in zip(costs, offsets, strict=True)]
        # Nor must one scenario's huge cost, which other policies do not pay.
        if fineness(costs[0], offsets[0]) < SHARP_GAP:
            return None

        def minimised(cost: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
            return additive.minimise_all(minimiser, cost, cells, choice, runtime, program_key=fit.tree.key_of(queries))

        first_half = options.runtime.share(1 / 2)
        lower, is_cut_short = minimised(costs[0], first_half), first_half.is_spent()
        upper = minimised(costs[1], options.runtime)
        if is_cut_short and not options.runtime.is_spent():
            lower = minimised(costs[0], options.runtime)
        bound, value = (np.column_stack(part) for part in zip(lower, upper, strict=True))
        scale = np.full(bound.shape, np.abs(costs).max())
        meets = value - bound <= SHARP_GAP / 10 * scale
        return Brackets(
            fit=fit,
            bound=bound + offsets,
            value=value + offsets,
            is_sharp=meets & (not program.binned and not program.weakened),
            scale=scale,
            is_complete=not options.runtime.is_spent() or bool(meets.all()),
            binned=program.binned,
            weakened=program.weakened,
        )

    def _one_by_one(self, policies: np.ndarray, options: Options) -> Brackets:
        first = [self.compiler.query(policies[0])]
        if len(policies) == 1 or self.fits.is_common_to(first, options):
            return search_policies(self.fit(options, first), policies, options)
        found = [
            self._one_by_one(policy[None], replace(options, runtime=options.runtime.share(1 / (len(policies) - done))))
            for done, policy in enumerate(policies)
        ]
        return Brackets.stacked(widest(part.fit for part in found), found)

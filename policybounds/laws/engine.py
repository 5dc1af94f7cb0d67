"""The engine of a model whose shocks have a known law.

Its bounds, identified sets and fit come from the likelihood. Other calls, and objectives that are no function of the
shocks' regions, still go to the programs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from policybounds.bounds.brackets import Brackets
from policybounds.bounds.engine import Engine
from policybounds.bounds.fitting.fit import DEFAULT_TOLERANCE, REJECTION_LEVEL, UNDECIDED, Fit, Likeliest, quoted
from policybounds.bounds.fitting.fits import Fits
from policybounds.bounds.options import SIGNS, Options
from policybounds.compiler.compiler import Compiler
from policybounds.errors import DataError, ModelRejected, how_to_drop, keyword
from policybounds.language.laws import Normal, Uniform
from policybounds.laws.brackets import LawBrackets, bare_tree, fit_of, impossible_rows, likeliest, remarks_on
from policybounds.laws.ends import at_state, attained, proven
from policybounds.laws.noise import p_value
from policybounds.laws.proof.choice import floor_of
from policybounds.laws.smooth.estimate import Estimate
from policybounds.laws.smooth.sets import Goal
from policybounds.laws.structure.design import Design
from policybounds.laws.structure.likelihood import Likelihood
from policybounds.laws.structure.objective import Objective
from policybounds.laws.unsuitable import Unsuitable
from policybounds.numerics import HALVING_GAP, SHARP_GAP
from policybounds.runtime import Runtime

# With more shocks than this, one program holds too many regions even at a single θ.
_FEW_SHOCKS = 3
_ESTIMATED = "These are estimates, at the likeliest parameters that a local search found. Report an interval too."


def engine_for(compiler: Compiler) -> Engine:
    """For a model that has a law."""
    with _or_programs(compiler):
        likelihood = Likelihood(Design(compiler))
        if _gains(likelihood):
            return LawEngine(compiler, likelihood)
    return Engine(compiler)


class LawEngine(Engine):
    def __init__(self, compiler: Compiler, likelihood: Likelihood) -> None:
        super().__init__(compiler, Fits(compiler, hints=self._likeliest_theta))
        self.likelihood, self.estimate = likelihood, Estimate(likelihood)

    def brackets(self, policies: np.ndarray, options: Options) -> Brackets:
        if options.penalty is None and options.solver is None:
            with self.or_programs():
                return self.bracketed(lambda: self.goals_of_policies(policies), len(policies), options)
        return super().brackets(policies, options)

    def parameter_brackets(self, slots: Sequence[int], options: Options) -> Brackets:
        with self.or_programs():
            return self.bracketed(lambda: self.goals_of_slots(slots), len(slots), options)
        return super().parameter_brackets(slots, options)

    def likeliest(self, runtime: Runtime) -> Likeliest | None:
        with self.or_programs():
            with runtime.stoppable():
                return likeliest(self.estimate)
            table = pd.DataFrame(columns=["sample_share", "fitted_share"])
            return Likeliest({}, np.nan, np.nan, table, "undecided", ("Time ran out before any fit.",))
        return None

    def _likeliest_theta(self) -> tuple[np.ndarray, ...]:
        """The programs try it first, so that their fit is the same one."""
        with self.or_programs():
            return (self.likelihood.coordinates.declared(self.estimate.state.theta),)
        return ()

    def or_programs(self) -> AbstractContextManager[None]:
        return _or_programs(self.compiler)

    def goals_of_policies(self, policies: np.ndarray) -> list[Goal]:
        objectives = [Objective(self.likelihood, policy) for policy in policies]
        return [Goal(sign, objective=objective) for objective in objectives for sign in SIGNS]

    def goals_of_slots(self, slots: Sequence[int]) -> list[Goal]:
        axes = np.eye(len(self.compiler.parameters))
        return [Goal(sign, direction=axes[slot]) for slot in slots for sign in SIGNS]

    def bracketed(
        self, goals_of: Callable[[], list[Goal]], count: int, options: Options, proves: bool = True
    ) -> Brackets:
        """Both ends of `count` quantities. Without `proves`, the bounds are only those of the declarations."""
        goals: list[Goal] = []
        with options.runtime.stoppable():
            goals = goals_of()
            return self._searched(goals, options, proves)
        unknown = Brackets.unknown(Fit(bare_tree(self.compiler), DEFAULT_TOLERANCE, misfits=(UNDECIDED,)), count)
        if not goals:
            return unknown
        return replace(unknown, bound=self.declared(goals, [floor_of(self.likelihood, goal) for goal in goals]))

    def declared(self, goals: Sequence[Goal], values: Sequence[float]) -> np.ndarray:
        """The goals' values as two columns, with a correlation in place of its angle."""
        angle = self.likelihood.coordinates.angle_slot
        is_angle = [angle is not None and goal.direction is not None and goal.direction[angle] != 0 for goal in goals]
        shown = np.array(values, dtype=float)
        shown[is_angle & np.isfinite(shown)] = np.sin(shown[is_angle & np.isfinite(shown)])
        return shown.reshape(-1, 2)

    def least_possible(self, goal: Goal) -> float:
        """Whatever the levels' shares are."""
        return floor_of(self.likelihood, goal, is_at_any_shares=True)

    @cached_property
    def p_value(self) -> float:
        """Of a table that does not fit."""
        return p_value(self.estimate)

    def _searched(self, goals: list[Goal], options: Options, proves: bool) -> LawBrackets:
        estimate, runtime, is_estimate = self.estimate, options.runtime, self.likelihood.is_sparse
        fit = fit_of(estimate, options.tolerance or DEFAULT_TOLERANCE)
        if options.tolerance is None and estimate.relaxation:
            self._reject_a_gross_misfit(fit)
        if options.tolerance is None and (rows := impossible_rows(estimate)):
            raise ModelRejected(
                f"The data reject the model. {rows}\nLook there for an outlier or a code for a missing value, or use a "
                f"law with heavier tails. Pass {keyword('tolerance')} for bounds all the same."
            )
        # All that reads the rows comes before the searches, which may use up the time.
        remarks, scales = remarks_on(estimate), self._scales(goals)
        inside, member = estimate.states_for(fit.tolerance)
        if is_estimate and estimate.is_one_point:
            minima = at_state(estimate, member, goals)
        else:
            minima = attained(estimate, [inside] * len(goals), member, goals, runtime)
        is_complete = all(own.is_searched for own in minima)
        if is_estimate and is_complete:
            minima = [own._replace(bound=own.found.value) for own in minima]
        elif proves and not is_estimate:
            minima, is_complete = proven(
                estimate, [inside] * len(goals), goals, minima, (HALVING_GAP * scales).tolist(), runtime
            )
        bound, value = (
            self.declared(goals, own) for own in zip(*((m.bound, m.found.value) for m in minima), strict=True)
        )
        return LawBrackets(
            fit=fit,
            bound=bound,
            value=value,
            is_sharp=value - bound <= SHARP_GAP * scales.reshape(-1, 2),
            scale=scales.reshape(-1, 2),
            is_complete=is_complete,
            remarks=(*[_ESTIMATED][:is_estimate], *remarks),
            remarks_on_fit=remarks,
            estimate=estimate,
            inside=inside,
            member=member,
            goals=tuple(goals),
            minima=tuple(minima),
            is_estimate=is_estimate and is_complete,
        )

    def _scales(self, goals: Sequence[Goal]) -> np.ndarray:
        """The size against which each goal's gap is judged: a parameter's unit, or the range of the payoffs."""
        units, scales = self.likelihood.coordinates.units, []
        for goal in goals:
            if goal.objective is None:
                scales.append(np.abs(goal.direction * units).sum())
                continue
            objective = goal.objective
            spread = np.nan_to_num(-objective.least(-1) - objective.least(1), posinf=0)
            scales.append(float(np.mean(spread + np.abs(objective.cases.on_parameters[:, 1:]) @ units)))
        return np.array(scales)

    def _reject_a_gross_misfit(self, fit: Fit) -> None:
        if self.compiler.sample.is_table_of_shares or self.p_value > REJECTION_LEVEL:
            return
        raise ModelRejected(
            f"The data reject the model (p = {max(self.p_value, 1e-300):.1g}). {fit.findings[0]}\n"
            f"Its statements are {quoted(self.compiler.model.assumptions)}.\n"
            f"Drop one with {how_to_drop()}, or pass {keyword('tolerance')} for bounds all the same."
        )


@contextmanager
def _or_programs(compiler: Compiler) -> Iterator[None]:
    """Work that finds the model unsuitable is broken off, and left to the programs; or refused, if they must too."""
    try:
        yield
    except Unsuitable as reason:
        if compiler.refusal is not None:
            raise DataError(f"{compiler.refusal}\nA law's likelihood would not need that, but here {reason}.") from None


def _gains(likelihood: Likelihood) -> bool:
    """Otherwise the programs are exact, and the likelihood is not needed."""
    design, coordinates, regions = likelihood.design, likelihood.coordinates, likelihood.regions
    if design.compiler.refusal is not None or design.mixed:
        return True
    if isinstance(design.law, Uniform):
        return False
    moves = regions.thresholds.forms[:, :, 1:].any(axis=(0, 1)) | (
        np.arange(len(coordinates.free)) == coordinates.angle_slot
    )
    has_matrix = isinstance(design.law, Normal) and design.law.has_unequal_correlations
    return (
        bool((moves & coordinates.free).any())
        or len(design.shocks) > _FEW_SHOCKS
        or not regions.cases.is_separate
        or has_matrix
    )

"""Brackets that come from a likelihood, and the words that go with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from policybounds.bounds.brackets import Brackets
from policybounds.bounds.fitting.fit import Fit, Likeliest, Misfit
from policybounds.bounds.reached import StateParts
from policybounds.compiler.compiler import Compiler
from policybounds.data.messages import name_rows
from policybounds.errors import ModelError
from policybounds.laws.ends import Minimum
from policybounds.laws.outline import outline
from policybounds.laws.smooth.estimate import Estimate
from policybounds.laws.smooth.local import Found, means_at
from policybounds.laws.smooth.sets import Goal, StateSet
from policybounds.laws.smooth.states import State, states_at
from policybounds.laws.structure.likelihood import LEAST_CHANCE, Likelihood
from policybounds.programs.allowance import Allowance
from policybounds.report.plots.parameters import Polygons
from policybounds.search.tree import Node, Tree

LOCAL_SEARCH = "The attained ends rest on a local search. The proven ones hold whatever it missed."
# A parameter this near an end of its range, in its units, is at it.
_AT_AN_END = 1e-4
# A level is named as straining if it has this share of the largest one's deviance. At most so many are.
_NAMED_STRAIN, _MOST_NAMED = 0.01, 3


@dataclass(frozen=True, kw_only=True)
class LawBrackets(Brackets):
    """
    Attributes
    ----------
    inside, member : the set of states, and one in it.
    goals, minima : those behind `value`, in order.
    is_estimate : the ends are those at the fitted parameters, and are not proven.
    """

    estimate: Estimate
    inside: StateSet
    member: State
    goals: tuple[Goal, ...]
    minima: tuple[Minimum, ...]
    is_estimate: bool
    remarks_on_fit: tuple[str, ...]

    @property
    def is_closed(self) -> np.ndarray:
        return np.asarray(np.reshape([minimum.is_closed for minimum in self.minima], (-1, 2)).all(axis=1))

    @property
    def status(self) -> np.ndarray:
        if self.is_estimate:
            return np.full(len(self.bound), "estimated")
        return np.where(self.is_closed, super().status, "outer")

    @property
    def rests_on_local_search(self) -> bool:
        return not self.is_estimate and not self.is_closed.all()

    def outline(self, slots: Sequence[int]) -> Callable[..., Polygons]:
        return partial(outline, self.estimate, self.inside, self.member, slots, self.ends)

    def states(self) -> list[StateParts | None]:
        pairs = zip(self.goals, self.minima, strict=True)
        return [None if own.found.state is None else _parts(self.estimate, goal, own.found) for goal, own in pairs]

    @property
    def notes(self) -> tuple[str, ...]:
        return (*[LOCAL_SEARCH][: self.rests_on_local_search], *super().notes)


def fit_of(estimate: Estimate, tolerance: float) -> Fit:
    """It only describes the fit. Its tree is not searched."""
    likelihood, compiler = estimate.likelihood, estimate.likelihood.design.compiler
    theta = likelihood.coordinates.declared(estimate.state.theta)
    misfits: tuple[Misfit, ...] = ()
    if estimate.relaxation:
        finding = (
            f"The nearest fit that was found moves {100 * estimate.relaxation:.3g}% of the sample to other outcomes."
        )
        misfits = (
            Misfit(size=estimate.relaxation, finding=finding + _strain_text(estimate), statistic=estimate.deviance),
        )
    return Fit(bare_tree(compiler), tolerance, misfits, hints=(theta,))


def likeliest(estimate: Estimate) -> Likeliest:
    fit, likelihood = fit_of(estimate, tolerance=1), estimate.likelihood
    theta = likelihood.design.compiler.parameters.show(fit.hints[0])
    deviance = estimate.deviance if likelihood.is_sparse or estimate.relaxation else 0.0
    verdict = f"deviance {deviance:.6g}" if deviance else "fits exactly"
    notes = (*fit.findings, *remarks_on(estimate))
    if likelihood.is_sparse and not estimate.is_one_point:
        notes = (*notes, "Other parameters fit as well as these. See identified_set().")
    return Likeliest(theta, deviance, estimate.relaxation, _shares_frame(estimate), verdict, notes)


def bare_tree(compiler: Compiler) -> Tree:
    return Tree(compiler, Node(compiler.domain), Allowance())


def remarks_on(estimate: Estimate) -> tuple[str, ...]:
    """Which likelihood a sparse sample has, and which parameters the data push against a declared limit."""
    likelihood, remarks = estimate.likelihood, []
    coordinates, theta = likelihood.coordinates, estimate.state.theta
    if likelihood.counts.shape[1] == 1:
        remarks.append(
            "The levels are too thin to show which outcome is selected, and the model links every outcome to every "
            "other. So this likelihood says nothing of θ. Group the covariates or instruments first, as with pb.bins."
        )
    elif likelihood.is_coarsened:
        remarks.append(
            "The levels are too thin to show which equilibrium is played. So the likelihood is of what all equilibria "
            f"share, which sorts the {len(likelihood.component):,} outcomes into {likelihood.counts.shape[1]:,} "
            "groups, and any selection is allowed."
        )
    if rows := impossible_rows(estimate):
        remarks.append(f"{rows} Such a row counts as if its chance were at least {likelihood.least_chance:g}.")
    room = np.minimum(theta - coordinates.lower, coordinates.upper - theta) / coordinates.units
    at_ends = np.flatnonzero(coordinates.free & (room < _AT_AN_END))
    if len(at_ends) and (likelihood.is_sparse or estimate.relaxation):
        names, values = likelihood.design.compiler.parameters.names, coordinates.declared(theta)
        listed = ", ".join(f"{names[slot]} = {round(values[slot], 3) + 0.0:g}" for slot in at_ends)
        remarks.append(f"The fit ends on a declared limit: {listed}. Unless that limit is an assumption, widen it.")
    return tuple(remarks)


def impossible_rows(estimate: Estimate) -> str:
    """Names those of a sparse sample that the fit all but rules out. A true model practically never has any."""
    likelihood, design = estimate.likelihood, estimate.likelihood.design
    chances = estimate.chances(estimate.state)[design.level, likelihood.component[design.outcome]]
    is_impossible = (chances < LEAST_CHANCE) & (design.masses > 0)
    if not likelihood.is_sparse or not is_impossible.any():
        return ""
    rows = name_rows(design.compiler.features.index, is_impossible)
    return f"At the best fit, the outcome has a chance under {LEAST_CHANCE:g} in {rows}."


def _shares_frame(estimate: Estimate) -> pd.DataFrame:
    """The sample's and the fitted shares: of each cell of a table, or of each group of outcomes in a sparse sample."""
    likelihood, design = estimate.likelihood, estimate.likelihood.design
    sizes = likelihood.sizes[:, None] / likelihood.sizes.sum()
    if not likelihood.is_sparse:
        frame = design.frame(*np.indices(likelihood.counts.shape).reshape(2, -1))
        fitted = (likelihood.shares + estimate.moves) * sizes
        frame = frame.assign(sample_share=(likelihood.shares * sizes).ravel(), fitted_share=fitted.ravel())
        return frame[(frame["sample_share"] > 0) | (frame["fitted_share"] > 0)].reset_index(drop=True)
    # One outcome stands for each group.
    example = np.unique(likelihood.component, return_index=True)[1]
    frame = design.frame(np.zeros(len(example), dtype=int), example).iloc[:, len(design.conditions) :]
    if len(example) < len(likelihood.component):
        frame["outcomes_alike"] = np.bincount(likelihood.component)
    fitted = (sizes * likelihood.every_chance(estimate.state.theta)).sum(axis=0)
    return frame.assign(sample_share=(likelihood.shares * sizes).sum(axis=0), fitted_share=fitted)


def _parts(estimate: Estimate, goal: Goal, found: Found) -> StateParts:
    assert found.state is not None
    theta = partial(estimate.likelihood.coordinates.declared, found.state.theta)
    masses = partial(_masses_frame, estimate.likelihood, goal, found.state)
    return StateParts(goal.sign * found.value + 0.0, theta, masses, multipliers=_no_multipliers)


def _masses_frame(likelihood: Likelihood, goal: Goal, state: State) -> pd.DataFrame:
    """By level and outcome, with the objective's mean at the level. A sparse sample's has levels only."""
    design, sizes = likelihood.design, likelihood.sizes / likelihood.sizes.sum()
    means = goal.sign * means_at(likelihood, goal, state) + 0.0
    if likelihood.is_sparse:
        frame = design.frame(np.arange(len(sizes)), np.zeros(len(sizes), dtype=int)).iloc[:, : len(design.conditions)]
        return frame.assign(objective=means, mass=sizes)
    states = states_at(likelihood, goal.objective, state.theta)
    chances = states.cells(states.vector(state)).value
    level, outcome = np.nonzero(chances > LEAST_CHANCE)
    return design.frame(level, outcome).assign(objective=means[level], mass=sizes[level] * chances[level, outcome])


def _no_multipliers() -> pd.DataFrame:
    raise ModelError(
        "A state that a search of the likelihood found has no multipliers. Those of problem.at(theta) may."
    )


def _strain_text(estimate: Estimate) -> str:
    design, strain = estimate.likelihood.design, estimate.strain()
    ranked = [level for level in np.argsort(-strain) if strain[level] > _NAMED_STRAIN * strain.max()]
    cells = design.compiler.cells
    levels = [cells.describe(cells.of_row[design.member[level]], design.conditions) for level in ranked[:_MOST_NAMED]]
    text = f' Under strain: "{design.compiler.moments[design.statement].name}"'
    if any(levels):
        text += f", {'most of all ' * (len(ranked) > _MOST_NAMED)}where {'; '.join(levels)}"
    return f"{text}."

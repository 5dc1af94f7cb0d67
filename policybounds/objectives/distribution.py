"""Bounds on a distribution function at some thresholds, with bands that hold at all of them at once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import SIGNS, Options
from policybounds.compiler.inspection import needs
from policybounds.errors import ModelError
from policybounds.inference.asymptotic.limits import out_of_time
from policybounds.inference.asymptotic.study import Study
from policybounds.inference.intervals import ConfidenceBands, Request
from policybounds.language.model import Model
from policybounds.language.moments import E
from policybounds.objectives.answers import check_has_programs
from policybounds.objectives.evidence import Evidence, Limits
from policybounds.objectives.means import COARSE, Means, with_threshold
from policybounds.objectives.parts import event_of
from policybounds.report import Result, Summary
from policybounds.report.plots.inference import plot_distribution
from policybounds.results.bounds import Context, Envelopes, policy_text


@dataclass(frozen=True, repr=False, eq=False)
class Distribution(Result):
    """Proven bounds on P(value <= t). Each array has one entry a threshold.

    Attributes
    ----------
    status : each threshold's own. No one state need reach a bound at all of them.
    bands : two columns, which cover the identified sets at all thresholds at once with probability `level`; or None.
    """

    at: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    status: np.ndarray
    bands: np.ndarray | None
    level: float | None
    policy: dict[str, Any]
    context: Context

    @classmethod
    def of(
        cls,
        model: Model,
        engine: Engine,
        value: Any,
        where: Any,
        at: Iterable[float],
        policy: np.ndarray,
        level: float | None,
        draws: int,
        options: Options,
    ) -> Distribution:
        check_has_programs(engine, "A distribution function")
        request = None if level is None else Request.of(level, "asymptotic", draws, options)
        thresholds = _checked(at)
        means = _means_for(model, engine, value, where)
        policies = np.array([np.append(policy, threshold) for threshold in thresholds])
        found = Envelopes.of(means.engine, policies, options if request is None else request.for_estimates)
        ends, bands, notes = np.column_stack([found.lower, found.upper]), None, found.context.notes
        if request is not None:
            is_binned = False
            with options.runtime.stoppable():
                is_binned = means.engine.fits.are_approximate(options)
            drawn = ConfidenceBands.of(means.coarse if is_binned else means.engine, policies, request)
            bands, remarks = _beyond_the_rows(drawn, Evidence(means, policy, options), request)
            notes = tuple(dict.fromkeys([*notes, *remarks, *([COARSE] if is_binned else [])]))
            bands = _increasing(bands)
            bands = np.column_stack([np.minimum(bands[:, 0], ends[:, 0]), np.maximum(bands[:, 1], ends[:, 1])])
            bands = np.clip(bands, 0, 1)
        lower, upper = np.clip(ends, 0, 1).T
        context = replace(found.context, notes=notes)
        return cls(thresholds, lower, upper, found.status, bands, level, engine.compiler.policies.show(policy), context)

    def to_frame(self) -> pd.DataFrame:
        """One row a threshold: t, the bounds lower and upper, any ci_lower and ci_upper, and status."""
        table = pd.DataFrame({"t": self.at, "lower": self.lower, "upper": self.upper})
        if self.bands is not None:
            table[["ci_lower", "ci_upper"]] = self.bands
        return table.assign(status=self.status)

    def summary(self) -> Summary:
        notes = [f"Policy: {policy_text(self.policy)}"] if self.policy else []
        if self.level is not None:
            notes.append(f"The {100 * self.level:g}% bands hold at all thresholds at once.")
        table = self.to_frame().rename(columns={"ci_lower": "band lower", "ci_upper": "band upper"})
        title = f"Bounds on {self.context.objective}"
        return Summary(title, (self.context.size,), table, (*notes, *self.context.footer))

    def plot(self, ax: Any = None) -> Any:
        """Draw the bounds and any bands, as steps that hold between the thresholds too. Returns the axes."""
        label = "" if self.level is None else f"{100 * self.level:g}% band"
        ends = np.column_stack([self.lower, self.upper])
        return plot_distribution(self.at, ends, self.bands, self.context.objective, label, ax)


def _checked(at: Any) -> np.ndarray:
    given = list(at) if isinstance(at, Iterable) else [at]
    if not given or not all(isinstance(value, Real) and isfinite(value) for value in given):
        raise ModelError(f"at= takes the thresholds as finite numbers, such as range(0, 101, 10), but got {at!r}.")
    return np.unique(np.array(given, dtype=float))


def _means_for(model: Model, engine: Engine, value: Any, where: Any) -> Means:
    """Its engine's own objective is P(value <= threshold | where)."""
    term = E(value, where=where).terms[0]
    extended, threshold = with_threshold(model)
    checked = extended.without()
    checked.objective(term.integrand <= threshold, where=term.where)
    sample = engine.compiler.sample
    if unread := sorted(needs(checked).keys() - sample.columns.keys()):
        raise ModelError(f'The model does not use "{unread[0]}", so it was not read. Put it in the objective first.')
    condition = "" if term.where is None else f" | {term.where}"
    name = f"P({term.integrand} <= t{condition})"
    return Means(extended, [checked.target, *event_of(term)], engine.compiler.features, name)


def _beyond_the_rows(drawn: ConfidenceBands, sample: Evidence, request: Request) -> tuple[np.ndarray, tuple[str, ...]]:
    """The bands and their notes, with room for the share that lies where the sample has no row."""
    tail = (1 - request.level) / (len(SIGNS) * len(drawn.lower))
    unseen, notes = 1.0, (*drawn.context.notes, out_of_time())
    with request.options.runtime.stoppable():
        limits = Limits(sample, Study(sample.compiler, request.draws), tail, sign_tail=tail)
        unseen, notes = limits.unseen_share(event_of(sample.compiler.model.target)), drawn.context.notes
    return np.column_stack([np.minimum(drawn.lower, 1 - unseen), np.maximum(drawn.upper, unseen)]), notes


def _increasing(bands: np.ndarray) -> np.ndarray:
    """A distribution function rises, so each limit holds at the thresholds on one side of its own too."""
    return np.column_stack([np.maximum.accumulate(bands[:, 0]), np.minimum.accumulate(bands[::-1, 1])[::-1]])

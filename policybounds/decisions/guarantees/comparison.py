"""Large-sample limits on the regrets of some listed policies."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

import numpy as np

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.decisions.choice.in_time import all_feasible_among
from policybounds.decisions.choice.rules import Policies
from policybounds.decisions.guarantees.candidates import CONSTRAINED, Candidates, distinct
from policybounds.errors import ModelError
from policybounds.inference.asymptotic.contrasts import Regrets, regret_limits
from policybounds.inference.asymptotic.study import Study
from policybounds.inference.intervals import ConfidenceBands, Request, check_policy_count
from policybounds.inference.noise.sampling import Draws
from policybounds.results.bounds import Context, Envelopes

_FROM_BANDS = "Conservative: the policies could not be compared draw by draw, so this rests on their confidence bands."


@dataclass(frozen=True)
class Comparison:
    """
    Attributes
    ----------
    least, most : by policy, limits on its regret that all hold at once.
    span : the range of φ.
    """

    policies: np.ndarray
    envelopes: Envelopes
    least: np.ndarray
    most: np.ndarray
    span: float
    context: Context

    @classmethod
    def of(cls, engine: Engine, policies: Policies, level: float, options: Options) -> Comparison:
        if options.penalty is not None or options.solver is not None:
            raise ModelError('method="asymptotic" is about the sharp envelope: it takes no penalty= or solver=.')
        request = Request.of(level, "asymptotic", Draws.count, options)
        listed = distinct(engine.space.listed(policies))
        check_policy_count(listed)
        listed = all_feasible_among(engine, listed, options)
        envelopes = Envelopes.of(engine, listed, request.for_estimates)
        candidates = Candidates(engine, listed)
        study, regrets = Study(engine.compiler, request.draws, candidates.queries()), None
        # This needs compiling, so it comes before the draws use up the time.
        low, high = candidates.objective_range(study.compiler)
        notes = [*study.notes, *envelopes.context.notes]
        if (envelopes.status == "sharp").all():
            with options.runtime.stoppable():
                regrets = regret_limits(study, listed, envelopes.lower, 1 - level, options.runtime.share(1 / 2))
        if regrets is None:
            bands = ConfidenceBands.of(engine, listed, request)
            regrets = regrets_within(bands.lower, bands.upper, highest_of_others(bands.upper))
            notes = [_FROM_BANDS, *bands.context.notes]

        if candidates.is_constrained:
            notes.append(CONSTRAINED)
        if policies is None and not engine.space.is_finite:
            notes.append("Compares the points of a grid. Pass policies= for others.")
        return cls(listed, envelopes, regrets.least, regrets.most, high - low, Context.of(engine, tuple(notes)))


def highest_of_others(values: np.ndarray) -> np.ndarray:
    second, first = np.sort(np.append(values, -inf))[-2:]
    return np.where(np.arange(len(values)) == values.argmax(), float(second), float(first))


def regrets_within(low: np.ndarray, high: np.ndarray, rivals: np.ndarray) -> Regrets:
    """The least and most regret, if each lower envelope lies in [low, high], and no other is above `rivals`."""
    with np.errstate(invalid="ignore"):
        most = np.where(rivals == -inf, 0.0, np.maximum(rivals - low, 0))
        return Regrets(np.nan_to_num(np.maximum(low.max() - high, 0), nan=0.0), most)

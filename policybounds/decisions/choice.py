"""Policy choice over listed policies: the eME rule of Russell's Definition 5.1, and its mirror image for a loss."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from policybounds.envelopes.engine import Engine, Options
from policybounds.envelopes.results import Bounds, Envelopes, policy_text
from policybounds.errors import ModelError, did_you_mean
from policybounds.report import Result, Summary

RULES = ("maximin", "minimax")


@dataclass(frozen=True, repr=False, eq=False)
class Choice(Result):
    """The policy that a rule picks.

    Attributes
    ----------
    value : its criterion: the lower envelope for "maximin", the upper for "minimax".
    ties : the policies whose criterion is within `epsilon` of it, best first, itself included.
    """

    rule: str
    policy: dict[str, Any]
    value: float
    bounds: Bounds
    ties: tuple[dict[str, Any], ...]
    epsilon: float

    def to_frame(self) -> pd.DataFrame:
        return self.bounds.to_frame().assign(value=self.value)

    def summary(self) -> Summary:
        context, table = self.bounds.context, pd.Series({"lower": self.bounds.lower, "upper": self.bounds.upper})
        others = [policy_text(tie) for tie in self.ties[1:4]]
        ties = (f"Tied with {len(self.ties) - 1:,} more: {'; '.join(others)}",) if others else ()
        return Summary(
            f"{self.rule.capitalize()} choice: {policy_text(self.policy)}",
            (context.size, self.bounds.status),
            table,
            (*ties, *context.footer),
        )


def choose(engine: Engine, rule: str, epsilon: float, policies: np.ndarray, options: Options) -> Choice:
    if rule not in RULES:
        raise ModelError(f"There is no rule {rule!r}. {did_you_mean(rule, RULES)}")
    if not isinstance(epsilon, Real) or not epsilon >= 0:
        raise ModelError(f"epsilon= must be 0 or more, but is {epsilon!r}.")
    envelopes = Envelopes.of(engine, policies, options)
    merit = envelopes.lower if rule == "maximin" else -envelopes.upper
    rounding = 1e-9 * np.abs(merit[np.isfinite(merit)]).max(initial=0)
    best = int(np.argmax(merit >= merit.max() - rounding))
    tied = [k for k in np.argsort(-merit, kind="stable") if k != best and merit[k] >= merit.max() - epsilon - rounding]
    ties = tuple(engine.compiler.policies.show(policies[k]) for k in [best, *tied])
    bounds = Bounds.of(engine, policies[best], options)
    return Choice(rule, ties[0], bounds.lower if rule == "maximin" else bounds.upper, bounds, ties, epsilon)

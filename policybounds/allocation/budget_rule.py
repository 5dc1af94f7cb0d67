"""The rule behind a budget curve, applied to new rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from policybounds.allocation import lottery, options
from policybounds.allocation.arm_models import ArmModels
from policybounds.allocation.arms import known_values
from policybounds.allocation.budget_path import Path, Ranks, Stops
from policybounds.allocation.study import Study
from policybounds.errors import ModelError


@dataclass(frozen=True, eq=False)
class BudgetRule:
    study: Study
    order: list[int]
    """The positions of the control and the treated arm."""
    known_costs: list | None
    models: list[tuple[ArmModels, ArmModels | None]]
    """Each fold's models of the outcome and, unless it is known, the cost."""
    fold_shares: np.ndarray
    path: Path
    masses: np.ndarray
    seed: int

    def stops(self, budgets: np.ndarray) -> Stops:
        stops = self.path.stops(budgets, self.masses)
        if not stops.feasible.all():
            lowest = int(np.argmin(budgets))
            advice = " If the cost column is a price known for everyone, pass cost={control: 0, treated: column}."
            raise ModelError(
                f"A budget of {budgets[lowest]:g} is impossible: the cheapest rule costs {stops.spent[lowest]:.6g} "
                f"a person. Raise it.{advice if self.known_costs is None else ''}"
            )
        return stops

    def loadings(self, stops: Stops, less_untargeted: bool) -> Iterator[np.ndarray]:
        """For each budget, the sample's chances of each arm; or their excess over the no-targeting line's."""
        for threshold, fraction, share in zip(stops.threshold, stops.fraction, stops.untargeted_share, strict=True):
            treated = self.path.ranks.chances(self.path.blanket, threshold, fraction)
            pair = (share - treated, treated - share) if less_untargeted else (1 - treated, treated)
            yield np.column_stack(pair)[:, self.order]

    def chances(self, rows: Any, budget: float) -> tuple[pd.Series, np.ndarray]:
        """Each row's chance of treatment, and the uniform number that settles its lottery."""
        budgets = options.numbers("budget", budget)
        if len(budgets) != 1:
            raise ModelError("budget= takes one number.")
        stop = self.stops(budgets)
        features, sample = self.study.encoder.read(rows, [c for c in self.known_costs or [] if isinstance(c, str)])
        chances = np.zeros(sample.rows)
        for share, (outcome, cost) in zip(self.fold_shares, self.models, strict=True):
            costs = known_values(self.known_costs or [], sample, "cost") if cost is None else cost(features)
            ranks = Ranks.of(outcome(features)[:, self.order], costs[:, self.order])
            chances += share * ranks.chances(self.path.blanket, stop.threshold[0], stop.fraction[0])
        # The shares add up to 1 only up to rounding.
        return pd.Series(chances.round(12), sample.index, name="treated"), lottery.uniforms(
            features, sample.index, self.seed, 0
        )

"""The rule behind a budget curve, applied to new rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from policybounds.allocation import lottery, options
from policybounds.allocation.arm_models import ArmModels
from policybounds.allocation.arms import known_values
from policybounds.allocation.budget_path import Path, Ranks, Spending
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
    paths: list[Path]
    masses: np.ndarray
    seed: int

    def arm_costs(self) -> np.ndarray:
        return np.average(np.concatenate([path.costs for path in self.paths]), 0, self.masses)

    def spend(self, budgets: np.ndarray) -> Spending:
        spending = Spending.of(self.paths, self.masses, budgets)
        if budgets.min() < spending.least - 1e-10 * np.abs([spending.least, *self.arm_costs()]).max():
            advice = " If the cost column is a price known for everyone, pass cost={control: 0, treated: column}."
            raise ModelError(
                f"A budget of {budgets.min():g} is impossible: the cheapest rule costs {spending.least:.6g} "
                f"a person. Raise it.{advice if self.known_costs is None else ''}"
            )
        return spending

    def loadings(self, spending: Spending, less_untargeted: bool) -> Iterator[np.ndarray]:
        """For each budget, the sample's chances of each arm; or their excess over the no-targeting line's."""
        for at in range(len(spending.folds[0].value)):
            parts = []
            for path, stops in zip(self.paths, spending.folds, strict=True):
                treated = path.ranks.chances(path.blanket, stops.threshold[at], stops.fraction[at])
                share = stops.untargeted_share[at]
                parts.append((share - treated, treated - share) if less_untargeted else (1 - treated, treated))
            yield np.hstack(parts).T[:, self.order]

    def chances(self, rows: Any, budget: float) -> tuple[pd.Series, np.ndarray]:
        """Each row's chance of treatment, and the uniform number that settles its lottery."""
        budgets = options.numbers("budget", budget)
        if len(budgets) != 1:
            raise ModelError("budget= takes one number.")
        spending = self.spend(budgets)
        features, sample = self.study.encoder.read(rows, [c for c in self.known_costs or [] if isinstance(c, str)])
        by_fold = []
        for (outcome, cost), path, stops in zip(self.models, self.paths, spending.folds, strict=True):
            costs = known_values(self.known_costs or [], sample, "cost") if cost is None else cost(features)
            ranks = Ranks.of(outcome(features)[:, self.order], costs[:, self.order])
            by_fold.append(ranks.chances(path.blanket, stops.threshold[0], stops.fraction[0]))
        # The shares add up to 1 only up to rounding.
        chances = pd.Series((spending.shares @ np.array(by_fold)).round(12), sample.index, name="treated")
        return chances, lottery.uniforms(features, sample.index, self.seed, 0)

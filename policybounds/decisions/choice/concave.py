"""A worst case as a function of the binaries that pick a scenario for each group.

It is a sum of table entries where groups do not interact, which makes a budget a knapsack. Otherwise it is the optimum
of an LP whose costs are linear in the binaries, and so the largest value of that LP's dual.
"""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.decisions.choice.scenarios import Scenarios
from policybounds.inference.finite.cells import Rows, matrix
from policybounds.runtime import Runtime
from policybounds.solvers.checks import Checks


class Concave(NamedTuple):
    """A worst case, as the largest on_picks @ picks + on_own @ own + constant with on [picks, own] `rows` met."""

    on_picks: np.ndarray
    constant: float
    on_own: np.ndarray = np.zeros(0)
    lower: np.ndarray = np.zeros(0)
    rows: Rows | None = None

    @classmethod
    def of(cls, scenarios: Scenarios | None, runtime: Runtime) -> Concave | None:
        if scenarios is None:
            return None
        if (table := scenarios.table(runtime)) is not None:
            return cls(table.ravel(), scenarios.constant)
        return _dual(scenarios) if scenarios.is_plain else None

    def from_the_best(self, groups: int) -> Concave:
        """The same, with each group's best pick worth zero. The solver then sees only the differences."""
        table = self.on_picks.reshape(groups, -1)
        best = table.max(axis=1, keepdims=True)
        return self._replace(on_picks=(table - best).ravel(), constant=self.constant + float(best.sum()))

    def as_constraint(self, groups: int, allowance: float) -> Concave:
        """One that is not negative for the same picks as this plus an allowance, and has no needlessly large entry."""
        own = self._replace(constant=self.constant + allowance).from_the_best(groups)
        if own.rows is not None or not own.on_picks.any():
            return own
        # A pick that costs more than all the room is ruled out just as well at twice the room.
        least_cost = -own.on_picks[own.on_picks < 0].max()
        return own._replace(on_picks=np.maximum(own.on_picks, -max(2 * own.constant, least_cost)))


def _dual(scenarios: Scenarios) -> Concave:
    """A multiplier for each finite end of a row or variable, which together price each variable at its cost."""
    minimiser, (groups, count) = scenarios.minimiser, scenarios.menu.shape
    linear, program = minimiser.linear, minimiser.linear.reduced.listed()
    group, prices = scenarios.group[minimiser.program.columns.cell], minimiser.constraints.costs()
    by_column = scenarios.by_column()
    scenario, column = np.nonzero(by_column)
    pick = group[column] * count + scenario
    by_pick = linear.costs(matrix(pick, column, by_column[scenario, column], (groups * count, len(group))))
    # Listing has added variables, which cost nothing.
    by_pick.resize(groups * count, len(program.lower))
    fixed = program.padded(linear.cost(np.zeros(len(group)), prices)[1])
    # The solver's tolerances are absolute. With rows, variables and costs of size 1, the multipliers are too.
    checks, unit = Checks(program), scenarios.spread or 1.0
    by_pick, fixed = by_pick @ sparse.diags_array(checks.units / unit), fixed * checks.units / unit
    forms, low, high = checks.forms_in_units()
    has_low, has_high = np.isfinite(low), np.isfinite(high) & (low != high)
    whole = sparse.vstack([-by_pick, forms[has_low], -forms[has_high]]).T.tocsr()
    return Concave(
        np.zeros(groups * count),
        scenarios.constant,
        unit * np.append(low[has_low], -high[has_high]),
        np.append(np.where(low == high, -inf, 0)[has_low], np.zeros(has_high.sum())),
        Rows(whole, fixed, fixed),
    )

"""Many policies on one program.

A cell's payoff depends on the policy only through the values that the policy takes at the cell's own levels: its
*scenario*. So one program with a payoff for each scenario serves all policies, and only its costs change. Any state
is then a state for every policy, any multipliers bound every policy, and both values add up over groups of cells. A
few hundred solves settle tens of thousands of policies.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import reduce
from hashlib import blake2b
from math import inf

import numpy as np

from policybounds.compiler.arrays import least_in_runs, number_groups, product
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.inspection import expressions_of, nodes
from policybounds.compiler.program import Program
from policybounds.compiler.sample.cells import Cells
from policybounds.compiler.sample.slots import reads_elsewhere
from policybounds.journal import resumed
from policybounds.numerics import NEGLIGIBLE
from policybounds.programs.costs import Cost
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Runtime


@dataclass(frozen=True)
class Groups:
    """Cells that read the same slots of the policy form a group."""

    slots: np.ndarray
    """By group and policy variable: the slot that it reads."""
    of_cells: Callable[[Cells], np.ndarray]

    @classmethod
    def of(cls, compiler: Compiler) -> Groups | None:
        """None if the model reads a policy at other levels than a row's own."""
        layout = compiler.policies
        every_node = nodes(expressions_of(compiler.model), into_data=False)
        if not layout.variables or any(reads_elsewhere(n) and n.payload.role == "policy" for n in every_node):
            return None
        by = [column for variable in layout.variables for column in variable.by]
        member = compiler.cells.levels(by)[1]
        read = [
            layout.locate(
                compiler.model[v.name], [compiler.cells.value(column)[member] for column in v.by], len(member)
            )
            for v in layout.variables
        ]
        return cls(np.column_stack(read), lambda cells: cells.levels(by)[0])

    def scenarios(self, compiler: Compiler, policies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scenarios that some policies use, as constant policies; and each policy's scenario in each group."""
        values = [policies[:, slots].ravel() for slots in self.slots.T]
        number, example = number_groups(values, len(values[0]))
        layout = compiler.policies
        constant = np.column_stack([values[layout.variables.index(owner)][example] for owner in layout.owner])
        return constant, number.reshape(len(policies), len(self.slots))


def is_additive(minimiser: Minimiser) -> bool:
    """Whether each payoff is one fixed cost a column, in one LP."""
    program = minimiser.program
    is_plain = (
        minimiser.is_by_cell
        and not (program.is_relaxation or program.shapes or program.is_fine)
        and program.columns.is_point.all()
    )
    return bool(is_plain) and all(
        payoff.counted is None
        and not len(payoff.low_parameters.slot)
        and payoff.low is payoff.high
        and np.isfinite(payoff.low).all()
        for payoff in program.payoffs
    )


def scenario_costs(program: Program, sign: int) -> np.ndarray:
    """By scenario and column."""
    return np.array([Cost.of_payoff(program, payoff, sign).lines[:, :, 0].min(axis=0) for payoff in program.payoffs])


def minimise_all(
    minimiser: Minimiser,
    costs: np.ndarray,
    group_of_cell: np.ndarray,
    choice: np.ndarray,
    runtime: Runtime,
    program_key: Hashable,
) -> tuple[np.ndarray, np.ndarray]:
    """For each policy, a row of `choice`: the proven bound on its minimum, and the least value that a state reached."""
    program, columns = minimiser.program, minimiser.program.columns
    (scenarios, _), groups, group = costs.shape, choice.shape[1], group_of_cell[columns.cell]
    place_in_table = (groups * np.arange(scenarios)[:, None] + group_of_cell).ravel()
    least = most = program.cells.shares
    if (ranges := minimiser.allowance.shares) is not None:
        stratum = ranges.stratum[program.cells.member]
        least, most = (ranges.shares + ranges.low)[stratum], (ranges.shares + ranges.high)[stratum]
    tolerance, everywhere = 0.1 * NEGLIGIBLE * np.abs(costs).max(), np.arange(len(columns))
    entry = np.ascontiguousarray((choice * groups + np.arange(groups)).T)
    nothing = Cost.of_columns(program)

    def totals(table: np.ndarray) -> np.ndarray:
        return sum(table.ravel().take(part) for part in entry)  # type: ignore[return-value]

    def proven(duals: np.ndarray) -> np.ndarray:
        outside, prices = minimiser.proof.priced(nothing, duals)
        cheapest = least_in_runs(costs + prices[0, :, 0], columns.starts)
        # A cell without columns has no mass in any state.
        cheapest[cheapest == inf] = 0
        by_cell = product(cheapest, np.where(cheapest > 0, least, most))
        return outside + totals(np.bincount(place_in_table, by_cell.ravel(), scenarios * groups))

    def start() -> tuple[np.ndarray, np.ndarray]:
        # Where shares may move far, each cell's worst share adds up to much more than the whole sample.
        least_cost = np.full((groups, scenarios), inf)
        np.minimum.at(least_cost, group, costs.T)
        floor = reduce(np.minimum, (least_cost.T.take(part) for part in entry))
        return np.maximum(proven(np.zeros(len(minimiser.constraints))), floor), np.full(len(choice), inf)

    digest = blake2b(costs.tobytes() + entry.tobytes()).digest()
    bound, value = resumed(("additive", program_key, digest), start)
    pending = np.flatnonzero(~(value - bound <= tolerance))
    low, high, entry = bound[pending], value[pending], entry.take(pending, axis=1)
    with runtime.stoppable(), minimiser.until(runtime.deadline):
        while len(pending) and not runtime.is_spent():
            widest = (high - low).argmax()
            _, duals, found = minimiser.solve(Cost(costs[choice[pending[widest], group], everywhere][None, :, None]))
            if duals is not None and found.state is not None:
                state = found.state
                reached = np.zeros((groups, scenarios))
                np.add.at(reached, group[state.column], (costs[:, state.column] * state.mass).T)
                low, high = np.maximum(low, proven(duals)), np.minimum(high, totals(reached.T))
            settled = high - low <= tolerance
            settled[widest] = True
            bound[pending[settled]], value[pending[settled]] = low[settled], high[settled]
            left = np.flatnonzero(~settled)
            pending, low, high, entry = pending[left], low[left], high[left], entry.take(left, axis=1)
    if len(pending) == len(low):
        bound[pending], value[pending] = low, high
    return np.minimum(bound, value), value.copy()

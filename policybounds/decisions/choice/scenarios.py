"""A quantity under all policies at once, where a cell's payoff depends only on the policy at its own level.

As in `bounds.additive`, one program has a payoff for each scenario, and a policy is a scenario for each group of
cells. If no constraint links the groups, a policy's worst case is a sum of entries of one table.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from itertools import product
from math import inf, prod

import numpy as np

from policybounds.bounds import additive
from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.scales import fineness, offset_of
from policybounds.decisions.choice.quantities import SHIFT_SCALE, Quantity, Total
from policybounds.numerics import FINE, NEGLIGIBLE, SHARP_GAP
from policybounds.programs.costs import Cost, Solution
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Runtime, timed
from policybounds.solvers.blocks import blocks_of

_MOST_SCENARIOS = 64


class Menu:
    """The scenarios: every combination of the policy variables' values.

    Attributes
    ----------
    values : by scenario and variable, as codes.
    """

    def __init__(self, compiler: Compiler, groups: additive.Groups) -> None:
        self.groups, layout = groups, compiler.policies
        self.values = np.array(list(product(*(compiler.features.codes(v) for v in layout.variables))))
        self.constant_policies = self.values[:, [layout.variables.index(owner) for owner in layout.owner]]

    @classmethod
    def of(cls, engine: Engine) -> Menu | None:
        variables = engine.compiler.policies.variables
        if not engine.space.is_finite or prod(len(v.values or ()) for v in variables) > _MOST_SCENARIOS:
            return None
        groups = additive.Groups.of(engine.compiler)
        return None if groups is None else cls(engine.compiler, groups)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.groups.slots), len(self.values)

    def picks(self, policies: np.ndarray) -> np.ndarray:
        """Each policy's scenario in each group."""
        read = policies[:, self.groups.slots].reshape(-1, self.values.shape[1])
        number = number_groups(list(np.vstack([self.values, read]).T), len(self.values) + len(read))[0]
        return np.argsort(number[: len(self.values)])[number[len(self.values) :]].reshape(len(policies), -1)

    def policy(self, picks: np.ndarray) -> np.ndarray:
        policy = np.empty(self.constant_policies.shape[1])
        policy[self.groups.slots] = self.values[picks]
        return policy


class Scenarios:
    """A quantity's cost in each scenario, on one program, which `key` names.

    Attributes
    ----------
    costs, constant : any large offset that all the costs share is moved to the constant.
    spread : the size of the costs.
    scale : the size against which rounding is judged, unless each solution needs its own.
    is_uneven : some costs are so large that a solver's tolerance on them would hide differences among the others.
    """

    def __init__(
        self, minimiser: Minimiser, menu: Menu, costs: list[np.ndarray], constant: float, key: Hashable
    ) -> None:
        self.minimiser, self.menu, self._stated_costs, self._key = minimiser, menu, costs, key
        self.group = menu.groups.of_cells(minimiser.program.cells)
        # A slope on a continuous column has other units than the values that it gives.
        values = [minimiser.program.columns.extremes(lines, np.isfinite(lines[:, :, 0])) for lines in timed(costs)]
        numbers = np.unique(np.concatenate([end for ends in values for end in ends]))
        low, high = numbers.min(initial=inf), numbers.max(initial=-inf)
        offset = float(offset_of(low, high))
        on_constants = offset * np.eye(1, costs[0].shape[2])
        self.costs = [lines - on_constants for lines in costs] if offset else costs
        self.constant = constant + offset
        self.spread = float(max(high - offset, offset - low, 0))
        self.scale_of_shift = SHIFT_SCALE * max(abs(constant), abs(offset))
        self.scale = max(self.spread, self.scale_of_shift)
        # Each scenario's costs may be even, as they are unless the program is fine, and yet not those of all.
        self.is_uneven = fineness(numbers - offset, offset) < (FINE if minimiser.program.is_fine else SHARP_GAP)
        self._needs_own_scales = minimiser.program.is_fine or self.is_uneven

    @classmethod
    def of(
        cls, engine: Engine, menu: Menu | None, quantity: Quantity, options: Options, is_room: bool = False
    ) -> Scenarios | None:
        """None unless the quantity is linear in the masses of one LP. `is_room` says that it is a constraint's."""
        if menu is None:
            return None
        by_scenario = [quantity.queries((policy, policy)) for policy in menu.constant_policies]
        queries = [query for own in by_scenario for query in own]
        # Under moving thresholds the joint program would be large, and of no use.
        tree = engine.fit(options, by_scenario[0] if engine.compiler.compared else queries).tree
        if tree.is_branching(queries):
            return None
        minimiser = tree.minimiser(tree.root, queries)
        program = minimiser.program
        if program.is_relaxation or program.shapes or minimiser.has_no_state or not program.columns.is_point.all():
            return None
        for payoff in program.payoffs:
            is_linear = payoff.counted is None and not len(payoff.low_parameters.slot) and payoff.low is payoff.high
            if not is_linear or payoff.incoherent.any() or not np.isfinite(payoff.low).all():
                return None
        total = Total(tuple(part.sign for part in quantity.parts))
        costs = [total.cost(program, first).lines for first in range(0, len(queries), len(quantity.parts))]
        found = cls(minimiser, menu, costs, quantity.constant, key=tree.key_of(queries))
        # A room is proven again for each policy, but a comparison of merits would pass over the small ones.
        return None if found.is_uneven and not is_room else found

    @property
    def is_plain(self) -> bool:
        """Whether it has one cost a column, and one tolerance for all scenarios passes over nothing that matters."""
        return self.minimiser.is_by_cell and not self.minimiser.program.is_fine

    @property
    def has_one_outcome(self) -> bool:
        return all((payoff.possible.sum(axis=0) == 1).all() for payoff in self.minimiser.program.payoffs)

    def leads(self) -> Scenarios:
        """From the objective: the lead of each scenario over each other. Pair (s, r) has the number s·S + r."""
        program, payoffs = self.minimiser.program, range(len(self.costs))
        behind = [Cost.of_payoff(program, program.payoffs[rival], -1).lines for rival in payoffs]
        pairs = timed(product(self._stated_costs, behind))
        costs = [(own[:, None] + other).reshape(-1, *own.shape[1:]) for own, other in pairs]
        return Scenarios(self.minimiser, self.menu, costs, constant=0.0, key=self._key)

    def by_column(self) -> np.ndarray:
        """By scenario and column, for discrete data."""
        return np.array([lines[:, :, 0].min(axis=0) for lines in timed(self.costs)])

    def worst_cases(self, picks: np.ndarray, runtime: Runtime) -> np.ndarray:
        """Rows of floor, ceiling and scale."""
        scales = np.full(len(picks), self.scale)
        if self.is_plain and not self._needs_own_scales and self.minimiser.allowance.penalty is None:
            ends = additive.minimise_all(self.minimiser, self.by_column(), self.group, picks, runtime, self._key)
        else:
            with self.minimiser.until(runtime.deadline):
                found = [self.minimiser.minimise(self._cost(row)) for row in picks]
            ends = np.array([solution.bound for solution in found]), np.array([solution.value for solution in found])
            scales = np.array([self._scale_of(solution) for solution in found])
        return np.column_stack([ends[0] + self.constant, ends[1] + self.constant, scales])

    def _scale_of(self, solution: Solution) -> float:
        """A cost that the solution does not pay may be far larger than those that it does."""
        return max(solution.scale, self.scale_of_shift) if self._needs_own_scales else self.scale

    def table(self, runtime: Runtime) -> np.ndarray | None:
        """By group and scenario: what a state reaches, and is proven least up to rounding. None if groups interact."""
        minimiser, groups = self.minimiser, len(self.menu.groups.slots)
        cells, columns = minimiser.program.cells, minimiser.program.columns
        if minimiser.is_by_cell and minimiser.allowance.penalty is None and minimiser.allowance.shares is None:
            costs = self.by_column()
            by_cell = costs[:, columns.starts[:-1]]
            if (costs == by_cell[:, columns.cell]).all():
                return np.column_stack([np.bincount(self.group, row * cells.shares, groups) for row in timed(by_cell)])
        with minimiser.until(runtime.deadline):
            return self._solved_table()

    def _solved_table(self) -> np.ndarray | None:
        minimiser, groups, table = self.minimiser, len(self.menu.groups.slots), []
        for cost in map(Cost, timed(self.costs)):
            if self._owners() is None or (proof := minimiser.minimise(cost)).bound == -inf:
                return None
            x, linear = minimiser.solve(cost)[0].x, minimiser.linear
            if x is None or (owner := self._owners()) is None:
                return None
            prices = linear.cost(minimiser.column_costs(cost)[1], minimiser.constraints.costs(cost.parameters))[1]
            if abs(prices @ x - proof.bound) > NEGLIGIBLE * self._scale_of(proof):
                return None
            table.append(np.bincount(owner, prices * x, groups))
        return np.column_stack(table)

    def _owners(self) -> np.ndarray | None:
        """The group that each variable of the LP belongs to, if no row links two groups."""
        program = self.minimiser.linear.reduced
        links = program.matrix.copy()
        links.eliminate_zeros()
        count, block = blocks_of(replace(program, matrix=links))
        group, owner = self.group[self.minimiser.groups.cell], np.zeros(count, dtype=int)
        owner[block[: len(group)]] = group
        return owner[block[links.shape[0] :]] if (owner[block[: len(group)]] == group).all() else None

    def _cost(self, picks: np.ndarray) -> Cost:
        scenario = picks[self.group[self.minimiser.program.columns.cell]]
        lines = np.zeros((max(map(len, self.costs)), *self.costs[0].shape[1:]))
        lines[:, :, 0] = inf
        for number, own in enumerate(self.costs):
            lines[: len(own), scenario == number] = own[:, scenario == number]
        return Cost(lines)

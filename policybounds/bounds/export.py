"""One end of the bounds as a single program, for Pyomo, CVXPY or another solver.

Where parameters move thresholds, mass between two thresholds needs them in that order: a complementarity condition.
This MPEC is written in Balas's disjunctive form. Each order that some state realises has a binary variable and its own
copy of the LP, scaled by that variable, so no big-M constant is needed. A ratio is scaled likewise, after Charnes and
Cooper.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np
from scipy import sparse

from policybounds.compiler.program import Query
from policybounds.errors import ModelError, TooLarge
from policybounds.numerics import FINE, MAX_COLUMNS, check_size
from policybounds.programs.costs import Cost
from policybounds.programs.goals import Goal, any_state
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import OutOfTime, Runtime, check_time
from policybounds.search.boundary import forced_wall
from policybounds.search.tree import Tree
from policybounds.solvers.builder import Builder
from policybounds.solvers.checks import Checks
from policybounds.solvers.linear import LinearProgram, NamedProgram

MAX_ORDERS = 5000
# Most solvers meet a row to within this share of its size. The nearly parallel rows of a shape cost them more digits.
_LEAST_FINENESS = 1e-6


def exported(tree: Tree, query: Query, goal: Goal, sign: int, runtime: Runtime) -> NamedProgram:
    blocks, size = [], 0
    for shared in _exact_minimisers(tree, query, runtime):
        # Solving first drops empty orders, and refines the groups of a continuous outcome as far as the optimum needs.
        minimiser = Minimiser(shared.program, shared.allowance, keeps_groups=True)
        if (solution := goal(minimiser)).bound < inf:
            blocks.append(_Block(minimiser, sign, solution.value))
            check_size(size := size + len(blocks[-1].cost), MAX_COLUMNS, "columns", query.name)
    if not blocks:
        raise ModelError(f"No state gives {query.name} a value.")
    names, is_ratio = tree.compiler.parameters.names, blocks[0].denominator is not None
    if len(blocks) == 1 and not is_ratio:
        program, cost, theta = blocks[0].program, blocks[0].cost, blocks[0].parameters
        others = np.delete(np.arange(len(cost)), theta)
        return NamedProgram(program, sign * cost, sign < 0, {"theta": (theta, names), "x": (others, None)})

    builder = Builder()
    total, sums = builder.rows(1, low=1.0, high=1.0), builder.rows(len(names), low=0.0, high=0.0)
    copies, scales = [], []
    for block in blocks:
        copies.append(_cone_variables(builder, block.program, block.units))
        scales.append(builder.variables(1, is_integer=not is_ratio))
        _add_cone_rows(builder, block.program, copies[-1], scales[-1])
        builder.entries(sums, copies[-1][block.parameters], 1.0)
        if block.denominator is None:
            builder.entries(total, scales[-1], 1.0)
        else:
            builder.block(total, copies[-1], block.denominator[None])
    theta = builder.variables(len(names), lower=-inf, units=blocks[0].units[blocks[0].parameters])
    builder.entries(sums, theta, -1.0)
    cost = builder.vector(*((copy, block.cost) for copy, block in zip(copies, blocks, strict=True)))
    variables = {
        "scaled_theta" if is_ratio else "theta": (theta, names),
        "scale" if is_ratio else "order": (np.concatenate(scales), None),
        "x": (np.concatenate(copies), None),
    }
    return NamedProgram(builder.program(), sign * cost, sign < 0, variables)


class _Block:
    def __init__(self, minimiser: Minimiser, sign: int, value: float) -> None:
        program = minimiser.program
        cost, counted = Cost.of_payoff(program, program.payoffs[0], sign), program.payoffs[0].counted
        if (cost.lines == -inf).any():
            raise ModelError("The objective is infinite for some outcomes, which no solver's program can state.")
        if program.shapes and counted is None:
            minimiser.drop_slack_shapes(cost)
        linear = minimiser.linear
        self.program, self.parameters, self.denominator = (
            linear.reduced.listed(),
            linear.places(slice(minimiser.constraints.slots)),
            None,
        )
        check_time()
        self.units = Checks(self.program).units
        auxiliary, costs = minimiser.constraints.costs(cost.parameters), minimiser.column_costs(cost)[1]
        if counted is not None:
            ratio, event = value if np.isfinite(value) else 0.0, counted & program.columns.is_point
            shift = ratio * event[:, :, None] * np.eye(1, cost.lines.shape[2])
            option, costs = minimiser.column_costs(replace(cost, lines=cost.lines - shift))
            costs = costs + ratio * event[option, linear.column]
            self.denominator = self.program.padded(linear.cost(1.0 * event[option, linear.column], 0 * auxiliary)[1])
        self.cost = self.program.padded(linear.cost(costs, auxiliary)[1])


def _exact_minimisers(tree: Tree, query: Query, runtime: Runtime) -> Iterator[Minimiser]:
    stack, visited = [tree.root], 0
    while stack:
        node = stack.pop()
        if tree.excludes(node):
            continue
        minimiser = tree.minimiser(node, [query])
        program = minimiser.program
        if program.fineness < (FINE if program.shapes else _LEAST_FINENESS):
            raise ModelError(
                "The differences that matter are tiny beside this program's numbers, so another solver would "
                "miss them. Subtract any large offset from the data, and declare a range near the data's, or math.inf."
            )
        if any(tree.compiler.parameters.owner[slot].bounds for slot in program.open_slots):
            raise ModelError(
                f"{tree.compiler.parameters.names[program.open_slots[0]]} enters nonlinearly, so this is no MILP. "
                "Only the default search can bound it: leave out solver=, or give the parameter values=."
            )
        if runtime.is_interrupted:
            raise OutOfTime
        if (visited := visited + 1) > MAX_ORDERS or (visited > 1 and runtime.is_spent()):
            raise TooLarge(
                "The thresholds have too many orders to write out as one program. The default search can bound it."
            )
        if (solution := any_state(minimiser)).bound == inf:
            continue
        if program.is_relaxation:
            stack += tree.children(node, program.branching_hyperplane, program.open_slots)
        elif (wall := forced_wall(minimiser, solution, tree.compiler)) is not None and wall.is_proven:
            stack += tree.face(node, wall.form)
        else:
            yield minimiser


def _cone_variables(builder: Builder, program: LinearProgram, units: np.ndarray) -> np.ndarray:
    """A program's variables times a scale. Only an end of zero stays an end."""
    lower, upper = np.where(program.lower == 0, 0, -inf), np.where(program.upper == 0, 0, inf)
    return builder.variables(len(units), lower, upper, units)


def _add_cone_rows(builder: Builder, program: LinearProgram, variables: np.ndarray, scale: np.ndarray) -> None:
    """A program's rows and its variables' other ends, with every constant times the scale."""
    has_end = (np.isfinite(program.lower) & (program.lower != 0)) | (np.isfinite(program.upper) & (program.upper != 0))
    matrix = sparse.vstack([program.matrix, sparse.eye_array(len(has_end), format="csr")[has_end]], format="csr")
    low = np.append(program.row_lower, program.lower[has_end])
    high = np.append(program.row_upper, program.upper[has_end])
    has_high, has_low = np.isfinite(high), np.isfinite(low) & (low != high)
    below_high = builder.rows(has_high.sum(), low=np.where(low == high, 0, -inf)[has_high], high=0.0)
    above_low = builder.rows(has_low.sum(), low=0.0)
    for rows, is_chosen, end in ((below_high, has_high, high), (above_low, has_low, low)):
        builder.block(rows, variables, matrix[is_chosen])
        builder.block(rows, scale, -end[is_chosen, None])

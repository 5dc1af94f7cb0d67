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
from policybounds.runtime import Runtime
from policybounds.search.boundary import forced_wall
from policybounds.search.tree import Tree
from policybounds.solvers.checks import Checks
from policybounds.solvers.linear import LinearProgram, NamedProgram

MAX_ORDERS = 5000
# Most solvers meet a row to within this share of its size. The nearly parallel rows of a shape cost them more digits.
_LEAST_FINENESS = 1e-6


def exported(tree: Tree, query: Query, goal: Goal, sign: int, runtime: Runtime) -> NamedProgram:
    blocks, size = [], 0
    for minimiser in _exact_minimisers(tree, query, runtime):
        # Solving first drops empty orders, and refines the groups of a continuous outcome as far as the optimum needs.
        minimiser.keeps_groups = True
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

    scaled = [_scaled(block.program) for block in blocks]
    starts = np.cumsum([0, *(len(part.lower) for part in scaled)])
    scales, width = starts[1:] - 1, starts[-1] + len(names)
    total = np.zeros(width)
    for block, start in zip(blocks, starts[:-1], strict=True):
        total[start : start + len(block.cost) + 1] = (
            np.append(0 * block.cost, 1) if block.denominator is None else np.append(block.denominator, 0)
        )
    copies = np.concatenate(
        [
            *(start + block.parameters for block, start in zip(blocks, starts[:-1], strict=True)),
            np.arange(starts[-1], width),
        ]
    )
    weights = np.repeat([1.0, -1.0], [len(copies) - len(names), len(names)])
    sums = sparse.csc_array(
        (weights, (np.tile(np.arange(len(names)), len(blocks) + 1), copies)), shape=(len(names), width)
    )
    body = sparse.block_diag([*(part.matrix for part in scaled), sparse.csc_array((0, len(names)))])
    ends = np.append(1, np.zeros(len(names)))
    program = LinearProgram(
        sparse.vstack([body, sparse.csc_array(total[None]), sums], format="csc"),
        np.concatenate([*(part.row_lower for part in scaled), ends]),
        np.concatenate([*(part.row_upper for part in scaled), ends]),
        np.concatenate([*(part.lower for part in scaled), np.full(len(names), -inf)]),
        np.concatenate([*(part.upper for part in scaled), np.full(len(names), inf)]),
        units=np.concatenate([*(np.append(block.units, 1) for block in blocks), blocks[0].units[blocks[0].parameters]]),
        integer=None if is_ratio else np.isin(np.arange(width), scales),
    )
    cost = np.concatenate([*(np.append(block.cost, 0) for block in blocks), np.zeros(len(names))])
    variables = {
        "scaled_theta" if is_ratio else "theta": (np.arange(starts[-1], width), names),
        "scale" if is_ratio else "order": (scales, None),
        "x": (np.delete(np.arange(starts[-1]), scales), None),
    }
    return NamedProgram(program, sign * cost, sign < 0, variables)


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
        self.units = Checks(self.program).units
        auxiliary, costs = minimiser.auxiliary_cost(cost), minimiser.column_costs(cost)[1]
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
        if (visited := visited + 1) > MAX_ORDERS or runtime.is_spent():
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


def _scaled(program: LinearProgram) -> LinearProgram:
    """The cone over a program's feasible set: one more variable, which multiplies every constant."""
    has_end = (np.isfinite(program.lower) & (program.lower != 0)) | (np.isfinite(program.upper) & (program.upper != 0))
    matrix = sparse.vstack([program.matrix, sparse.eye_array(len(has_end), format="csr")[has_end]], format="csr")
    low, high = (
        np.append(program.row_lower, program.lower[has_end]),
        np.append(program.row_upper, program.upper[has_end]),
    )
    above, below = np.isfinite(high), np.isfinite(low) & (low != high)
    rows = sparse.hstack(
        [sparse.vstack([matrix[above], matrix[below]]), -np.append(high[above], low[below])[:, None]], format="csc"
    )
    return LinearProgram(
        rows,
        np.append(np.where(low == high, 0, -inf)[above], np.zeros(below.sum())),
        np.append(np.zeros(above.sum()), np.full(below.sum(), inf)),
        np.append(np.where(program.lower == 0, 0, -inf), 0),
        np.append(np.where(program.upper == 0, 0, inf), inf),
    )

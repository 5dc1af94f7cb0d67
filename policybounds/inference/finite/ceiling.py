"""Upper bounds on the lower envelope, over the whole confidence region.

The lower envelope is convex in the cells' probabilities, so the sample's own multipliers do not bound it above. It is
at most φ in any one state, though, so it is enough to have a rule that gives a state for whichever distribution is the
true one (see `rule`). There are two kinds.

*From the cells.* The rule maps each distribution in the region to a state of one part of Θ. It is small, and exists
where all of the region fits that part. An equality over several levels has unknown weights. Either the rule makes the
mean the same at all those levels; or it can aim the mean at the reference weights anywhere within the slack, and then,
by Brouwer's theorem, some aim meets the equality at the true weights.

*From a state.* The population has some state in X, and the rule changes it into another with the same cells. Changing
nothing is such a rule, and gives the upper envelope. It shifts a mean by the same amount at all levels of its event.

Both move mass only between columns that depend alike on the continuous features, so any units may be the ones moved.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.program import Payoff, Query
from policybounds.inference.finite.cells import Rows, matrix
from policybounds.inference.finite.polytope import Polytope
from policybounds.inference.finite.rule import Conditions, Rules
from policybounds.inference.finite.states import RegionStates

# A rule's θ stays this far inside its part, relative to a wall's size: on a wall some regions of latents are empty.
ON_WALL = 1e-6
_BISECTIONS, _ROUNDING = 12, 1e-9


class Ceiling:
    """The rules of one exact program. A rule sets, or changes, the columns' masses, θ and the pools."""

    def __init__(self, compiler: Compiler, states: RegionStates, lines: np.ndarray, rules: Rules) -> None:
        self._compiler, self._rules, self._fine = compiler, rules, states
        program, payoff = states.program, states.program.payoffs[0]
        self._end = states.deadline
        if program.cells.continuous:
            states = RegionStates(compiler, program, states.region, pieces=1)
        self._states, self._columns = states, len(program.columns)
        first, others = states.first_slot, np.arange(states.first_product - states.first_slot)
        self._width = self._columns + len(others)
        self._onto = matrix(first + others, self._columns + others, 1.0, (states.width, self._width))
        (part, column, values), terms = states.column_entries, states.terms
        self._parts = matrix(part, column, values[:, 0], (len(terms.mean), self._width)) + terms.parts @ self._onto
        self._moments = states.combination @ self._parts + states.on_pools @ self._onto

        # Columns with equal random combinations of their slopes have equal slopes.
        random = np.random.default_rng(0).random(len(terms.mean))
        slopes = [np.bincount(column, random[part] * slope, self._columns) for slope in values[:, 1:].T]
        self._kind = number_groups([program.columns.cell, *slopes], self._columns)[0]
        self._lines = lines = _parallel(lines, self._kind, states)
        means = states.means(lines[None], payoff.high_parameters, payoff)
        self._cost = means.weight @ means.parts
        weight = np.bincount(means.level, means.weight, states.region.levels)[states.region.level[program.columns.cell]]
        self._gain = np.append(lines[:, 0] * weight, self._cost[first : states.first_product])
        self._kinds = matrix(self._kind, np.arange(self._columns), 1.0, (self._kind.max() + 1, self._width))
        self._totals = matrix(states.masses.column, np.arange(first), 1.0, (self._columns, states.width))

    @classmethod
    def of(cls, compiler: Compiler, states: RegionStates, rules: Rules, query: Query) -> Ceiling | RatioCeiling | None:
        """None where no rule applies."""
        program, payoff = states.program, states.program.payoffs[0]
        # A rule that keeps only some consequences of the model need not give a state of the model.
        if program.is_relaxation or program.binned or set(program.weakened) - {query.name}:
            return None
        if not program.columns.is_point.all():
            return None
        if payoff.counted is not None:
            # Over a range of policies the event is only enclosed, and a ratio is not monotone in who counts.
            is_exact = np.array_equal(*query.policy) and query.name not in program.weakened
            is_plain = np.isfinite(payoff.high).all() and not len(payoff.high_parameters.cell)
            return RatioCeiling(compiler, states, rules) if is_exact and is_plain else None
        lines = _assured(payoff, program.cells.means[program.columns.cell])
        return None if lines is None else cls(compiler, states, lines, rules)

    def from_cells(self) -> float:
        """A bound that holds wherever in Θ the population's states are."""
        states, program = self._states, self._states.program
        is_explained = np.diff(program.columns.starts).all()
        if not is_explained or len(states.product_slot) or program.shapes or np.isinf(states.slack).any():
            return inf
        is_unsure = (states.moments.low == states.moments.high) & (states.slack > 0)
        bound = self._from_cells(is_unsure)
        return self._plus_error(self._from_cells(is_unsure & False) if bound == inf and is_unsure.any() else bound)

    def from_state(self) -> float:
        """A bound that holds if the population has a state strictly inside this part of Θ."""
        states, program = self._states, self._states.program
        low, high, slack = states.moments.low, states.moments.high, states.slack
        # Shapes and products are only enclosed, so the rule leaves their parameters alone.
        held = np.arange(len(program.domain.lower)) if program.shapes else np.unique(states.product_slot)
        held_rows = matrix(np.arange(len(held)), self._columns + held, 1.0, (len(held), self._width))
        kept = sparse.vstack(
            [self._kinds, self._unequal(np.isfinite(low) | np.isfinite(high)), held_rows], format="csr"
        )
        # Where the room under a moment is unknown, the rule may only add to it.
        has_room, theta = (slack == 0) & (low != high), self._on_theta(0.0)
        ends = (np.where(has_room | np.isinf(end), end, 0) for end in (low, high))
        conditions = [
            Conditions(sparse.csr_array((kept.shape[0], states.width)), kept, *np.zeros((2, kept.shape[0]))),
            Conditions(states.moments.matrix.multiply(has_room[:, None]).tocsr(), self._moments, *ends),
            Conditions(theta.matrix, theta.matrix @ self._onto, theta.low, theta.high),
            self._signs(self._totals),
        ]
        found = Conditions.stack(conditions)
        return self._plus_error(self._rules.worst(states.polytope, found, self._cost, self._gain, True, self._end))

    def _from_cells(self, is_aimed: np.ndarray) -> float:
        """z is the mass at each node of each cell, then the aims."""
        states, masses = self._states, self._states.masses
        aims = np.flatnonzero(is_aimed)
        nodes, slack = masses.on_nodes.matrix.shape[1], states.slack
        width = nodes + len(aims)
        source = Polytope(
            Rows.stack([masses.on_nodes], width),
            np.append(np.zeros(nodes), -slack[aims]),
            np.append(np.full(nodes, inf), slack[aims]),
        )
        # Each cell uses its commonest kind of column. One of these stands for the slopes of all.
        columns = states.program.columns
        example = np.lexsort((-np.bincount(self._kind)[self._kind], columns.cell))[columns.starts[:-1]]
        chosen = np.flatnonzero(np.isin(masses.column, example))
        placed = matrix(chosen, masses.node[chosen], 1.0, (states.width, width))
        first = matrix(masses.column[chosen], masses.node[chosen], 1.0, (self._width, width))
        on_data = states.moments.matrix @ placed - self._moments @ first
        aimed = matrix(aims, nodes + np.arange(len(aims)), -1.0, (len(slack), width))

        low, high, theta = states.moments.low, states.moments.high, self._on_theta(ON_WALL)
        room = np.where(low == high, 0, slack)
        unequal = self._unequal((low == high) & (slack > 0) & ~is_aimed)
        unequal_data = (
            self._unequal((low == high) & (slack > 0) & ~is_aimed, states.terms.parts @ placed) - unequal @ first
        )
        conditions = [
            Conditions(-self._kinds @ first, self._kinds, *np.zeros((2, self._kinds.shape[0]))),
            Conditions(on_data + aimed, self._moments, low + room, high - room),
            Conditions(unequal_data, unequal, *np.zeros((2, unequal.shape[0]))),
            Conditions(sparse.csr_array((len(theta.low), width)), theta.matrix @ self._onto, theta.low, theta.high),
            self._signs(sparse.csr_array((self._columns, width))),
        ]
        cost = self._cost @ placed - self._gain @ first
        return self._rules.worst(source, Conditions.stack(conditions), cost, self._gain, False, self._end)

    def _signs(self, before: sparse.csr_array) -> Conditions:
        after = sparse.eye_array(self._columns, self._width, format="csr")
        return Conditions(before, after, np.zeros(self._columns), np.full(self._columns, inf))

    def _unequal(self, rows: np.ndarray, parts: sparse.csr_array | None = None) -> sparse.csr_array:
        """For the means in some moment rows: each level's part, less the first level's."""
        terms, parts = self._states.terms, self._parts if parts is None else parts
        first = np.searchsorted(terms.mean, terms.mean)
        later = np.flatnonzero((first != np.arange(len(first))) & rows[self._states.term_row[terms.mean]])
        return parts[later] - parts[first[later]]

    def _on_theta(self, margin: float) -> Rows:
        states, domain = self._states, self._states.program.domain
        slots = np.arange(len(domain.lower))
        box = Rows(
            matrix(slots, states.first_slot + slots, 1.0, (len(slots), states.width)), domain.lower, domain.upper
        )
        found = [box, states.on_theta()]
        # Where θ only orders the thresholds, any point inside the part serves.
        moving = domain.free & self._compiler.parameters.mask(self._compiler.compared)
        used = states.program.moments.parameter_entries.slot, states.program.payoffs[0].high_parameters.slot
        if margin and moving[np.concatenate(used)].any():
            inside = walls(self._compiler, states)
            found.append(Rows(sparse.csr_array(inside[:, 1:]), margin - inside[:, 0], np.full(len(inside), inf)))
        return Rows.stack(found, states.width)

    def _plus_error(self, bound: float) -> float:
        """A rule gives a state of X, so X's allowance for the levels' weights covers it."""
        payoff, fine = self._fine.program.payoffs[0], self._fine
        return bound + fine.error(fine.means(self._lines[None], payoff.high_parameters, payoff)) if bound < inf else inf


class RatioCeiling:
    """The same for a mean on a latent event.

    If a rule makes the mean of (φ - t)·1{event} negative, its state gives the event some mass, and a ratio below t.
    """

    def __init__(self, compiler: Compiler, states: RegionStates, rules: Rules) -> None:
        self._compiler, self._states, self._rules = compiler, states, rules

    def from_cells(self) -> float:
        return self._least(Ceiling.from_cells)

    def from_state(self) -> float:
        return self._least(Ceiling.from_state)

    def _least(self, bound: Callable[[Ceiling], float]) -> float:
        program, payoff = self._states.program, self._states.program.payoffs[0]
        assert payoff.counted is not None
        event = payoff.counted[:, :, None] * np.eye(1, payoff.high.shape[2])

        # An event without mass gives exactly zero, which rounding must not turn into a proof.
        margin = _ROUNDING * np.abs(payoff.high).max()

        def is_above(t: float) -> bool:
            lines = _assured(replace(payoff, high=payoff.high - t * event), program.cells.means[program.columns.cell])
            return lines is not None and bound(Ceiling(self._compiler, self._states, lines, self._rules)) < -margin

        option, column = np.nonzero(payoff.counted & payoff.possible)
        least, most = program.cells.range(payoff.high[option, column], program.columns.cell[column])
        if not len(column) or not is_above(high := float(most.max())):
            return inf
        low = float(least.min())
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (low, middle) if is_above(middle) else (middle, high)
        return high


def walls(compiler: Compiler, states: RegionStates) -> np.ndarray:
    """The forms in [1, z], of size one, that are positive strictly inside the part of Θ."""
    domain = states.program.domain
    moving = np.flatnonzero(domain.free & compiler.parameters.mask(compiler.compared))
    axes = np.eye(len(domain.lower))[moving]
    sides = np.column_stack([-domain.lower[moving], axes]), np.column_stack([domain.upper[moving], -axes])
    forms = np.vstack([domain.forms, *sides]) + 0.0
    forms = forms[[bool(np.isfinite(form[0]) and domain.signs(form, False)[1] > 0) for form in forms]]
    forms = forms / (np.abs(forms[:, 0]) + np.abs(forms[:, 1:]) @ domain.units)[:, None]
    full = np.zeros((len(forms), 1 + states.width))
    full[:, 0], full[:, 1 + states.first_slot : 1 + states.first_pool] = forms[:, 0], forms[:, 1:]
    return full


def _assured(payoff: Payoff, means: np.ndarray) -> np.ndarray | None:
    """For each column, an affine function that is at least φ under some outcome that G* allows."""
    if not np.isfinite(payoff.high).all():
        return None
    typical = payoff.high[:, :, 0] + (payoff.high[:, :, 1:] * means).sum(axis=2)
    has_certain = payoff.certain.any(axis=0)
    if means.shape[1] and (~has_certain & (payoff.possible.sum(axis=0) > 1)).any():
        return None
    lowest = np.where(payoff.certain, typical, inf).argmin(axis=0)
    option = np.where(has_certain, lowest, np.where(payoff.possible, typical, -inf).argmax(axis=0))
    return payoff.high[option, np.arange(len(option))]


def _parallel(lines: np.ndarray, kind: np.ndarray, states: RegionStates) -> np.ndarray:
    """Lines that are nowhere lower, and have the same slopes within each kind of column."""
    if lines.shape[1] == 1:
        return lines
    program, masses = states.program, states.masses
    typical = lines[:, 0] + (lines[:, 1:] * program.cells.means[program.columns.cell]).sum(axis=1)
    order = np.lexsort((typical, kind))
    common = lines[order[np.searchsorted(kind[order], kind)]] * (np.arange(lines.shape[1]) > 0)
    constant = np.full(len(lines), -inf)
    np.maximum.at(constant, masses.column, ((lines - common)[masses.column] * masses.features).sum(axis=1))
    return np.column_stack([constant, common[:, 1:]])

"""Choice among policies that are too many to list, as one MILP with a binary for each group and scenario."""

from __future__ import annotations

from math import inf

import numpy as np
from scipy import sparse

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.compiler.scales import fineness
from policybounds.decisions.choice.concave import Concave
from policybounds.decisions.choice.constraints import ROUNDING, fitting, is_met, none_feasible, rooms
from policybounds.decisions.choice.listed import Found
from policybounds.decisions.choice.quantities import Quantity, bounded
from policybounds.decisions.choice.scenarios import Menu, Scenarios
from policybounds.inference.finite.cells import Rows, matrix
from policybounds.numerics import FINE, NEGLIGIBLE, SHARP_GAP
from policybounds.runtime import OutOfTime, Runtime
from policybounds.solvers.builder import Builder
from policybounds.solvers.highs import Highs

# Before an integer program's word is taken that nothing is feasible, its constraints get this share more room.
_WIDER_ROOM = 1e-6


class Assignment:
    """The feasible policies, as constraints on the binaries."""

    def __init__(self, engine: Engine, menu: Menu, limits: list[tuple[Scenarios, Concave]], runtime: Runtime) -> None:
        """`runtime` is the whole choice's."""
        self._engine, self.menu, self._limits, self._runtime = engine, menu, limits, runtime
        self._known: np.ndarray | None = None
        """The latest picks that were proven feasible."""
        self._has_wider_room = False
        groups, scenarios = menu.shape
        self._size, every = groups * scenarios, np.arange(groups * scenarios)
        self._rows = [Rows(matrix(every // scenarios, every, 1.0, (groups, self._size)), *np.ones((2, groups)))]
        # Groups that read the same slot must give it the same value.
        for slots, values in zip(menu.groups.slots.T, menu.values.T, strict=True):
            _, first, number = np.unique(slots, return_index=True, return_inverse=True)
            if len(later := np.flatnonzero(first[number] != np.arange(groups))):
                identity = sparse.eye_array(groups, format="csr")
                has_value = sparse.csr_array(1.0 * (values == np.unique(values)[:, None]))
                same = sparse.kron(identity[later] - identity[first[number][later]], has_value, format="csr")
                self._rows.append(Rows(same, *np.zeros((2, same.shape[0]))))

    @classmethod
    def of(cls, engine: Engine, menu: Menu, options: Options) -> Assignment | None:
        limits = []
        for room in rooms(engine.compiler):
            scenarios = Scenarios.of(engine, menu, room, fitting(options), is_room=True)
            if scenarios is None or (concave := Concave.of(scenarios, options.runtime)) is None:
                return None
            stated = concave.as_constraint(menu.shape[0], allowance=0.0)
            if scenarios.is_uneven and (stated.rows is not None or fineness(stated.on_picks) < FINE):
                return None
            limits.append((scenarios, concave))
        return cls(engine, menu, limits, options.runtime)

    @property
    def is_free(self) -> bool:
        """Whether each group may choose by itself."""
        return not self._limits and len(self._rows) == 1

    def best(self, merits: list[Concave], runtime: Runtime) -> tuple[np.ndarray, float]:
        """Feasible picks that maximise the least of some merits, and a ceiling on that maximum."""
        if self.is_free and len(merits) == 1 and merits[0].rows is None:
            table = merits[0].on_picks.reshape(self.menu.shape)
            return table.argmax(axis=1), float(table.max(axis=1).sum() + merits[0].constant)
        while True:
            picks, ceiling = self._solve(merits, runtime)
            if picks is not None and self._is_feasible(picks):
                self._known = picks
                return picks, ceiling
            if picks is None or runtime.is_spent():
                self._known = self.any_feasible() if self._known is None else self._known
                return self._known, ceiling
            chosen = np.arange(len(picks)) * self.menu.shape[1] + picks
            barred = matrix(0 * chosen, chosen, 1.0, (1, self._size))
            self._rows.append(Rows(barred, np.array([-inf]), np.array([len(picks) - 1.0])))

    def _is_feasible(self, picks: np.ndarray) -> bool:
        # The solver's tolerance is not ours, so each constraint is proven again, even past the deadline.
        runtime = self._runtime.until_cutoff()
        is_feasible = all(is_met(limit.worst_cases(picks[None], runtime)[0]) for limit, _ in self._limits)
        if not is_feasible and (runtime.is_interrupted or runtime.seconds_to_cutoff <= 0):
            raise OutOfTime
        return is_feasible

    def any_feasible(self) -> np.ndarray:
        """One scenario for every group, such as treating nobody; or else the first picks that the solver finds."""
        groups, scenarios = self.menu.shape
        for scenario in range(scenarios):
            if self._is_feasible(picks := np.full(groups, scenario)):
                return picks
        found, _ceiling = self._solve([Concave(np.zeros(self._size), 0.0)], bounded(self._runtime))
        if found is not None and self._is_feasible(found):
            return found
        raise OutOfTime

    def _solve(self, merits: list[Concave], runtime: Runtime) -> tuple[np.ndarray | None, float]:
        """The variables are the picks, the least merit, and then each worst case's own."""
        builder, groups = Builder(), self.menu.shape[0]
        merits = [merit.from_the_best(groups) for merit in merits]
        picks = builder.variables(self._size, upper=1.0, is_integer=True)
        least_merit = builder.variables(1, lower=-inf)
        for rows in self._rows:
            builder.block(builder.rows(len(rows.low), rows.low, rows.high), picks, rows.matrix)

        def stated(function: Concave) -> tuple[np.ndarray, np.ndarray]:
            """Its variables, and its coefficients on them."""
            variables = np.append(picks, builder.variables(len(function.on_own), lower=function.lower))
            if (own := function.rows) is not None:
                builder.block(builder.rows(len(own.low), own.low, own.high), variables, own.matrix)
            return variables, np.append(function.on_picks, function.on_own)

        def not_negative(function: Concave) -> np.ndarray:
            variables, coefficients = stated(function)
            row = builder.rows(1, low=-function.constant)
            builder.block(row, variables, coefficients[None])
            return row

        if len(merits) == 1:
            (gaining, gains), shift = stated(merits[0]), merits[0].constant
        else:
            unit = max(np.abs(np.append(merit.on_picks, merit.on_own)).max() for merit in merits) or 1.0
            gaining, gains, shift = least_merit, np.array([unit]), 0.0
            for merit in merits:
                builder.entries(not_negative(merit), least_merit, -unit)
        for scenarios, room in self._limits:
            not_negative(room.as_constraint(groups, self._allowance(scenarios)))
        # Even when time is up, a moment is spent on finding some policy.
        outcome = Highs(builder.program()).minimise(builder.vector((gaining, -gains)), max(runtime.seconds, 0.5))
        if outcome.status == "infeasible" and not self._has_wider_room:
            self._has_wider_room = True
            return self._solve(merits, runtime)
        if outcome.status == "infeasible":
            raise none_feasible(self._engine.compiler)
        if outcome.x is None:
            return None, shift - outcome.bound
        return outcome.x[picks].reshape(self.menu.shape).argmax(axis=1), shift - outcome.bound

    def _allowance(self, room: Scenarios) -> float:
        """Rounding must not rule out a policy that meets a constraint exactly, as all do that meet an equality."""
        budget = max(abs(room.constant), room.scale_of_shift)
        if self._has_wider_room:
            return _WIDER_ROOM * (budget if room.is_uneven else room.scale)
        return ROUNDING / 2 * budget


def best_assignment(assignment: Assignment, objective: Scenarios, merit: Concave, runtime: Runtime) -> Found:
    picks, ceiling = assignment.best([merit], bounded(runtime).share(0.9))
    merit_found = objective.worst_cases(picks[None], runtime.until_cutoff())[0, 0]
    # The ceiling is the solver's word. One that lies below a proven merit is worth nothing.
    is_refuted = ceiling < merit_found - SHARP_GAP * objective.scale
    return Found(assignment.menu.policy(picks), merit_found, inf if is_refuted else ceiling, objective.spread)


def least_regret_assignment(
    assignment: Assignment, objective: Scenarios, epsilon: float, runtime: Runtime
) -> Found | None:
    """None unless regret adds over groups. Under constraints, rivals are added until none beats the choice by more."""
    leads, (groups, scenarios), runtime = objective.leads(), assignment.menu.shape, bounded(runtime)
    if not objective.has_one_outcome or (flat := leads.table(runtime)) is None:
        return None
    table, every = flat.reshape(groups, scenarios, scenarios), np.arange(groups)
    picks, ceiling = assignment.best([Concave(table.min(axis=2).ravel(), 0.0)], runtime.share(1 / 4))
    ceiling, cuts, best = ceiling if assignment.is_free else 0.0, list[Concave](), (-inf, picks, picks)
    while True:
        rival, regret = assignment.best([Concave(-table[every, picks].ravel(), 0.0)], runtime.share(1 / 2))
        best = max(best, (-regret, picks, rival), key=lambda entry: entry[0])
        if ceiling - best[0] <= max(epsilon, NEGLIGIBLE * leads.scale) or runtime.is_spent():
            policy, worst_rival = map(assignment.menu.policy, best[1:])
            return Found(policy, best[0], ceiling, leads.spread, rival=worst_rival)
        cuts.append(Concave(table[every, :, rival].ravel(), 0.0))
        picks, highest = assignment.best(cuts, runtime.share(1 / 2))
        ceiling = min(ceiling, highest)


def objective_scenarios(engine: Engine, menu: Menu | None, sign: int, options: Options) -> Scenarios | None:
    return Scenarios.of(engine, menu, Quantity.objective(engine.compiler, sign), options)

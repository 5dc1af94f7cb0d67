"""What a search minimises on each program."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, sqrt

import numpy as np

from policybounds.compiler.program import Payoff, Program
from policybounds.compiler.scales import offset_of
from policybounds.numerics import ACCUMULATED_ROUNDING, LAST_DIGITS, NEGLIGIBLE, SHARP_GAP
from policybounds.programs.costs import Cost, Solution
from policybounds.programs.minimiser import Minimiser

Goal = Callable[[Minimiser], Solution]
# An event that is proven to be rarer than this has no probability, up to rounding.
_IMPOSSIBLE = 1e-14
# The criterion errs by the square of the moves' error. These are enough to prune a part of Θ, and to rank two.
_ROUGH_PRECISION, _SEARCH_PRECISION = 3e-2, 1e-3
# In a fit, rows of a continuous column are told apart until that could gain only this share of the criterion.
_FIT_GAP = 1e-2


@dataclass(frozen=True)
class Mean:
    """The mean of one of the program's payoffs, times a sign: 1 for the lower envelope and -1 for the upper."""

    sign: int
    payoff: int = 0

    def __call__(self, minimiser: Minimiser) -> Solution:
        program = minimiser.program
        payoff, offset = centred(program, program.payoffs[self.payoff])
        cost = Cost.of_payoff(program, payoff, self.sign)
        if payoff.counted is not None:
            solution = lowest_ratio(minimiser, cost, payoff.counted)
        else:
            solution = minimiser.minimise(cost)
        if program.is_fine and payoff.event_cells is not None:
            # Such a program's scale is the spread of its costs, which dividing by the event's share has inflated.
            scale = solution.scale * program.cells.shares[payoff.event_cells].sum()
            value = abs(solution.value) if np.isfinite(solution.value) else 0.0
            solution = replace(solution, scale=max(scale, LAST_DIGITS / SHARP_GAP * value))
        return shifted(solution, self.sign * offset)


@dataclass(frozen=True)
class Slot:
    """One slot of θ, times a sign."""

    sign: int
    slot: int

    def __call__(self, minimiser: Minimiser) -> Solution:
        weights = self.sign * np.eye(1, len(minimiser.program.domain.lower), self.slot)[0]
        return minimiser.minimise(Cost.of_columns(minimiser.program, parameters=weights))


@dataclass(frozen=True)
class Nearest:
    """The distance from the sample to the model: the root of the allowance's criterion, for each observation."""

    precision: float = _SEARCH_PRECISION

    def __call__(self, minimiser: Minimiser) -> Solution:
        precision = _ROUGH_PRECISION if minimiser.program.is_relaxation else self.precision
        solution = minimiser.minimise(replace(Cost.of_columns(minimiser.program), precision=precision, gap=_FIT_GAP))
        bound = sqrt(solution.bound) if solution.bound > LAST_DIGITS else 0.0
        return replace(solution, bound=bound, value=sqrt(max(solution.value, 0)), scale=1.0)


def any_state(minimiser: Minimiser) -> Solution:
    return replace(minimiser.minimise(Cost.of_columns(minimiser.program)), scale=1.0)


def centred(program: Program, payoff: Payoff) -> tuple[Payoff, float]:
    """The payoff less any large part that all counted units share, and that part, which their mean has too.

    Left in, it would set the scale against which gaps are judged, and real differences would pass for rounding.
    """
    columns = program.columns
    is_paid = payoff.possible & columns.is_point
    if payoff.counted is not None:
        is_paid &= payoff.counted
    if payoff.event_cells is not None:
        is_paid &= payoff.event_cells[columns.cell]
    low, high = columns.extremes(payoff.low, is_paid & np.isfinite(payoff.low[:, :, 0]))
    offset = float(offset_of(low.min(initial=inf), high.max(initial=-inf)))
    if not offset:
        return payoff, 0.0
    common = np.zeros_like(payoff.low)
    common[is_paid, 0] = offset
    return replace(payoff, low=payoff.low - common, high=payoff.high - common), offset


def shifted(solution: Solution, offset: float) -> Solution:
    """The solution for a goal that is higher by a constant."""
    scale = max(solution.scale, LAST_DIGITS / SHARP_GAP * abs(offset))
    return replace(solution, bound=solution.bound + offset, value=solution.value + offset, scale=scale)


def lowest_ratio(minimiser: Minimiser, numerator: Cost, counted: np.ndarray) -> Solution:
    """The least numerator / P(counted), over the states that give the event mass, by Dinkelbach's iteration."""
    event = np.zeros_like(numerator.lines)
    event[:, :, 0] = counted & minimiser.program.columns.is_point
    barred = np.where(numerator.lines == inf, inf, 0)
    penalty = minimiser.allowance.penalty or 0.0

    def ratio(solution: Solution) -> float:
        state = solution.state
        if state is None or (chance := state.total(Cost(event))) <= NEGLIGIBLE:
            return inf
        return (state.total(numerator) + penalty * state.violation) / chance

    best = minimiser.minimise(Cost(barred - event))
    if best.bound >= -_IMPOSSIBLE and not penalty:
        return Solution(inf)
    floor = _lowest_counted(minimiser, numerator, counted)
    value = ratio(best)
    while np.isfinite(value):
        step = minimiser.minimise(replace(numerator, lines=numerator.lines - value * event, gap=ACCUMULATED_ROUNDING))
        if step.value == -inf:
            return step
        if not ratio(step) < value - ACCUMULATED_ROUNDING * abs(value):
            break
        best, value = step, ratio(step)
    else:
        return Solution(floor, value, best.state if value < inf else None)
    # Every state has numerator - value·P >= step.bound, so its ratio is at least value + step.bound / P.
    least = minimiser.minimise(Cost(barred + event)).bound if step.bound < 0 and not penalty else 0.0
    rounding = 10 * ACCUMULATED_ROUNDING * step.scale
    if not minimiser.program.is_fine:
        # Where the event can vanish, so can the step's own terms, but not the rounding of the costs.
        rounding = max(rounding, LAST_DIGITS * np.abs(numerator.lines[np.isfinite(numerator.lines)]).max(initial=0))
    is_rounding = step.bound >= -rounding
    bound = value + step.bound / least if least > NEGLIGIBLE else value if is_rounding else floor
    # In a fine program the value may be mostly an offset, which says nothing of how near the bound must come.
    size = abs(value) * (LAST_DIGITS / SHARP_GAP if minimiser.program.is_fine else 1)
    return Solution(min(value, max(bound, floor)), value, best.state, step.multipliers, max(step.scale, size))


def _lowest_counted(minimiser: Minimiser, numerator: Cost, counted: np.ndarray) -> float:
    """The least value that any counted unit can have."""
    columns = minimiser.program.columns
    option, column = np.nonzero(counted & (numerator.lines[:, :, 0] < inf))
    lowest = minimiser.program.cells.range(numerator.lines[option, column], columns.cell[column])[0]
    if np.any(numerator.parameters) or (lowest[~columns.is_point[column]] < 0).any():
        return -inf
    return float(lowest[columns.is_point[column]].min(initial=inf))

"""Assumptions. Each is read off the population, or proposed and kept only if the population satisfies it."""

import numpy as np

from generator.case import Case, Quantity, Variable, require
from generator.population import OUTCOMES
from generator.quantities import draw_condition, draw_quantity, draw_where
from generator.restrictions import Independence, MeanBound, MeanIndependence, MeanOrder, Restriction
from generator.units import LEVEL, constant

# A multiple of this is exact in floating point at any offset. Other means are rounded outward to it, under an offset.
EXACT_STEP = 2.0**-10
SLACKS = (0, 0, 1 / 8)


def draw_assumptions(case: Case) -> None:
    for _ in range(case.pick([1, 2, 2, 3, 4])):
        case.use_one(ASSUMPTIONS)


def joint_independence(case: Case) -> None:
    _assume_independent(case, [name for name in case.exogenous if name in case.variables])


def independence_of_some_latents(case: Case) -> None:
    latents = [name for name in case.exogenous if name in case.variables]
    _assume_independent(case, [name for name in latents if case.chance(0.5)])


def mean_independence(case: Case) -> None:
    values = case.pick([OUTCOMES, ("y1",), (draw_quantity(case).text,)])
    given = _covariates(case)
    _assume(case, *(MeanIndependence(value, of="z", given=given) for value in values))


def ordered_means(case: Case) -> None:
    """Monotone selection, or a monotone instrument."""
    column = case.pick(["d", "z"])
    value = draw_quantity(case).text
    first, second = (f"{column} == {level!r}" for level in case.levels(column)[:2])
    order = MeanOrder(value, smaller=first, larger=second)
    if not case.satisfies(order):
        order = MeanOrder(value, smaller=second, larger=first)
    _assume(case, order)


def ordered_outcomes(case: Case) -> None:
    proposals = ["y1 >= y0", "abs(y1 - y0) <= gap(1)", "y1 - y0 >= gap(-1)", "y1 > y0 - gap(1)", "y1 == y0"]
    true = [text for text in proposals if text not in case.support and case.people.evaluate(text).all()]
    require(true)
    case.support.append(case.pick([true[0], case.pick(true)]))


def impossible_event(case: Case) -> None:
    """Nobody is in some event. As a moment, this leaves limit points that no state reaches."""
    event = draw_condition(case)
    require(not case.people.evaluate(event).any())
    if case.chance(0.5):
        case.support.append(f"~({event})")
    else:
        _assume(case, MeanBound(event, relation="<=", bound="0"))


def bounded_mean(case: Case) -> None:
    quantity = draw_quantity(case)
    where = draw_where(case)
    given = () if where else case.pick([(), (), ("z",), ("x",), ("d",)])
    means = _true_means(case, quantity, given=given, where=where)
    lowest = means.min()
    highest = means.max()
    if case.units_by_name[quantity.unit].offset:
        lowest = np.floor(lowest / EXACT_STEP) * EXACT_STEP
        highest = np.ceil(highest / EXACT_STEP) * EXACT_STEP
    slack = case.pick(SLACKS)
    options = [("<=", highest + slack), (">=", lowest - slack)]
    if lowest == highest:
        options.append(("==", lowest))
    relation, bound = case.pick(options)
    _assume(case, MeanBound(quantity.text, relation, constant(bound, quantity.unit), given=given, where=where))


def affine_parameter(case: Case) -> None:
    """A parameter that equals or bounds a mean, at each level of its by=."""
    require("mu" not in case.variables)
    quantity = draw_quantity(case)
    by = case.pick([None, None, "x", "z"])
    given = (by,) if by else ()
    means = _true_means(case, quantity, given=given, where=None)
    narrow = (float(np.floor(means.min())), float(np.ceil(means.max() + EXACT_STEP)))
    bounds = case.pick([narrow, ("-far", "far"), (narrow[0], "far")])
    parameter = Variable("mu", role="parameter", unit=quantity.unit, bounds=bounds, by=by)
    case.declare(parameter)
    case.theta.update(zip(case.entries(parameter), means.tolist(), strict=True))
    case.restrictions.append(MeanBound(quantity.text, case.pick(["==", "==", "<=", ">="]), "mu", given=given))


def median_parameter(case: Case) -> None:
    """The median of an outcome: a threshold that a parameter moves, and that has a point mass on it."""
    require(case.outcome_kind in ("finite", "few") and "median" not in case.variables)
    name = case.pick(OUTCOMES)
    median = np.quantile(case.columns[name], 0.5, weights=case.weights, method="inverted_cdf")
    case.theta["median"] = float(median)
    parameter = Variable("median", role="parameter", unit=LEVEL)
    if case.chance(0.5):
        parameter.values = list(range(case.top + 1))
        parameter.candidates = [{"median": value} for value in parameter.values]
    else:
        parameter.bounds = (0, case.top)
        parameter.candidates = [{"median": halves / 2} for halves in range(2 * case.top + 1)]
    case.declare(parameter)
    case.restrictions.append(MeanBound(f"{name} <= median", relation=">=", bound="0.5"))
    case.restrictions.append(MeanBound(f"{name} < median", relation="<=", bound="0.5"))


def _assume(case: Case, *restrictions: Restriction) -> None:
    require(all(restriction not in case.restrictions and case.satisfies(restriction) for restriction in restrictions))
    case.restrictions += restrictions


def _assume_independent(case: Case, latents: list[str]) -> None:
    require(latents)
    _assume(case, Independence(tuple(latents), of="z", given=_covariates(case)))


def _covariates(case: Case) -> tuple[str, ...]:
    if len(case.levels("x")) == 1:
        return ()
    case.features.add("conditional independence")
    return ("x",)


def _true_means(case: Case, quantity: Quantity, given: tuple[str, ...], where: str | None) -> np.ndarray:
    people = case.people
    weights = case.weights * people.evaluate(where or "1")
    level = people.levels(given)
    return np.bincount(level, weights * people.evaluate(quantity.text)) / np.bincount(level, weights)


ASSUMPTIONS = {
    joint_independence: 4,
    independence_of_some_latents: 4,
    mean_independence: 4,
    ordered_means: 2,
    ordered_outcomes: 4,
    impossible_event: 2,
    bounded_mean: 5,
    affine_parameter: 2,
    median_parameter: 0.7,
}
